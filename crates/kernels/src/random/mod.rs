//! Samplers on counter-based streams.
//!
//! A lane's variate depends on its key, its position and its parameters alone. The low half of a
//! Philox counter is half the position, so two neighbours share a block. The high half is a round
//! number, which a sampler counts up whenever it needs more bits.

mod categorical;
mod chosen;
mod continuous;
mod counts;
mod lanes;
mod long_tailed;
mod normal;
mod philox;
mod rejection;
mod sequences;
mod truncated;

pub use categorical::Categorizer;
use dimwise_scalar::Sampler;
use lanes::{CHUNK, Lanes};
use long_tailed::{Geometric, LogSeries, Zipf};
pub use philox::stream_key;
pub use sequences::{Share, partition, shuffle};

use crate::element::{cast, cast_mut};
use crate::map::Function;
use crate::simd::{LINE, prefetch_near};

/// The [`Function`] that runs `$body` on each chunk, with its lanes, parameters and output.
macro_rules! chunked {
    (|$lanes:ident, [$($parameter:ident),*], $out:ident| $body:expr) => {
        |level, args, out| {
            let [keys, positions, $($parameter),*] = args else {
                panic!("a sampler takes keys, positions and its parameters");
            };
            for (number, $out) in cast_mut(out).chunks_mut(CHUNK).enumerate() {
                let span = number * CHUNK..number * CHUNK + $out.len();
                $(let $parameter = &cast($parameter)[span.clone()];
                ask_for_next($parameter);)*
                let (keys, positions, first) = (cast::<u64>(keys), cast::<u64>(positions), &mut 0);
                let $lanes = &if let ([key, ..], [start]) = (keys, positions) {
                    *first = start + span.start as u64;
                    Lanes::counting(level, key, first, span.len())
                } else {
                    Lanes::new(level, &keys[span.clone()], &positions[span])
                };
                $body;
            }
            Ok(())
        }
    };
}

/// Asks for the memory after a chunk, which then arrives while that is drawn.
fn ask_for_next<T>(chunk: &[T]) {
    (chunk.len()..2 * chunk.len())
        .step_by(LINE / size_of::<T>())
        .for_each(|at| prefetch_near(chunk, at));
}

/// The code of `sampler`.
pub(crate) fn function(sampler: Sampler) -> Function {
    match sampler {
        Sampler::UpTo => chunked!(|lanes, [most], out| lanes.up_to(most, out)),
        Sampler::Uniform => chunked!(|lanes, [], out| lanes.uniform(0, out)),
        Sampler::Normal => chunked!(|lanes, [], out| lanes.normal(0, out)),
        Sampler::TruncatedNormal => {
            chunked!(|lanes, [low, high], out| truncated::normal(lanes, low, high, out))
        }
        Sampler::Gamma => {
            chunked!(|lanes, [shape], out| continuous::gamma(lanes, shape, false, out))
        }
        Sampler::LogGamma => {
            chunked!(|lanes, [shape], out| continuous::gamma(lanes, shape, true, out))
        }
        Sampler::VonMises => {
            chunked!(|lanes, [kappa], out| continuous::von_mises(lanes, kappa, out))
        }
        Sampler::Poisson => chunked!(|lanes, [mean], out| counts::poisson(lanes, mean, out)),
        Sampler::Binomial => chunked!(|lanes, [n, p], out| counts::binomial(lanes, n, p, out)),
        Sampler::Hypergeometric => chunked!(|lanes, [good, bad, sample], out| {
            counts::hypergeometric(lanes, [good, bad, sample], out)
        }),
        Sampler::Geometric => {
            chunked!(|lanes, [p], out| long_tailed::draw::<Geometric>(lanes, p, out))
        }
        Sampler::LogSeries => {
            chunked!(|lanes, [p], out| long_tailed::draw::<LogSeries>(lanes, p, out))
        }
        Sampler::Zipf => chunked!(|lanes, [a], out| long_tailed::draw::<Zipf>(lanes, a, out)),
    }
}
