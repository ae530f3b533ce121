//! One chain of `nuts-rs` on a compiled function. No other file knows that library.

use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use cpu_time::ThreadTime;
use nuts_rs::rand::rngs::ChaCha8Rng;
use nuts_rs::rand::{Rng, SeedableRng};
use nuts_rs::{
    Chain as _, CpuLogpFunc, CpuMath, CpuMathError, DiagNutsSettings, HasDims, LogpError,
    NutsError, Settings as _,
};

use super::{Chain, Progress, Settings, Stats};
use crate::{ArrayView, Error, ErrorKind, Function, Result};

/// `nuts-rs` refuses to tune from a point where a slope is exactly zero, as that of a flat prior is
/// everywhere. This stands in for zero, and is too small to move anything.
const FLAT: f64 = 1e-150;

/// Why the log-density gave no value.
#[derive(Debug)]
enum Halt {
    Stopped,
    Failed { error: Error, is_divergence: bool },
}

impl fmt::Display for Halt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Halt::Stopped => f.write_str("sampling was stopped"),
            Halt::Failed { error, .. } => error.fmt(f),
        }
    }
}

impl std::error::Error for Halt {}

impl LogpError for Halt {
    fn is_recoverable(&self) -> bool {
        matches!(self, Halt::Failed { is_divergence: true, .. })
    }
}

struct Density<'a> {
    function: &'a Function,
    length: usize,
    is_divergence: fn(&Error) -> bool,
    stop: &'a AtomicBool,
    /// What stands in for a slope of zero in the next gradient.
    flat: f64,
}

impl Density<'_> {
    fn evaluate(&self, position: &[f64], gradient: &mut [f64], flat: f64) -> Result<f64> {
        let results = self.function.call(&[ArrayView::from(position)])?;
        match &results[..] {
            [logp, slopes] if logp.shape().is_empty() && slopes.shape() == [self.length] => {
                for (out, &slope) in gradient.iter_mut().zip(slopes.elements::<f64>()?) {
                    *out = if slope == 0.0 { flat } else { slope };
                }
                Ok(logp.elements::<f64>()?[0])
            }
            _ => Err(Error::shape(format!(
                "a log-density must give a scalar and a gradient of length {}, not shapes {:?}",
                self.length,
                results.iter().map(|result| result.shape()).collect::<Vec<_>>()
            ))),
        }
    }

    fn check_start(&self, chain: usize, start: &[f64]) -> Result<()> {
        let mut gradient = vec![0.0; self.length];
        let logp = self.evaluate(start, &mut gradient, FLAT)?;
        let not_finite = |values: &[f64]| values.iter().position(|value| !value.is_finite());
        let problem = match (not_finite(start), not_finite(&gradient)) {
            (Some(at), _) => format!("element {at} is {}", start[at]),
            _ if !logp.is_finite() => format!("the log-density is {logp}"),
            (_, Some(at)) => format!("element {at} of the gradient is {}", gradient[at]),
            _ => return Ok(()),
        };
        Err(Error::value(format!("chain {chain} cannot start where {problem}")))
    }
}

impl HasDims for Density<'_> {
    fn dim_sizes(&self) -> HashMap<String, u64> {
        HashMap::new()
    }
}

impl CpuLogpFunc for Density<'_> {
    type LogpError = Halt;
    type FlowParameters = ();
    type ExpandedVector = Vec<f64>;

    fn dim(&self) -> usize {
        self.length
    }

    fn logp(&mut self, position: &[f64], gradient: &mut [f64]) -> std::result::Result<f64, Halt> {
        // One draw may take a thousand gradients, which is too long to wait for.
        if self.stop.load(Relaxed) {
            return Err(Halt::Stopped);
        }
        let flat = std::mem::replace(&mut self.flat, FLAT);
        self.evaluate(position, gradient, flat)
            .map_err(|error| Halt::Failed { is_divergence: (self.is_divergence)(&error), error })
    }

    fn expand_vector<R: Rng + ?Sized>(
        &mut self,
        _: &mut R,
        _: &[f64],
    ) -> std::result::Result<Vec<f64>, CpuMathError> {
        Ok(Vec::new())
    }
}

/// Runs chain number `chain` until it has its draws or `stop` is raised.
pub(super) fn run_chain(
    function: &Function,
    chain: usize,
    start: &[f64],
    settings: &Settings,
    stop: &AtomicBool,
    report: impl Fn(Progress),
) -> Result<Chain> {
    // The first gradient only sets the first scales, as its inverse: where it is flat, they are 1.
    let (length, is_divergence) = (start.len(), settings.is_divergence);
    let density = Density { function, length, is_divergence, stop, flat: 1.0 };
    density.check_start(chain, start)?;

    let mut options = DiagNutsSettings {
        num_tune: settings.tune as u64,
        maxdepth: settings.max_tree_depth.into(),
        ..DiagNutsSettings::default()
    };
    options.adapt_options.step_size_settings.target_accept = settings.target_accept;
    let mut rng = ChaCha8Rng::seed_from_u64(settings.seed);
    rng.set_stream(chain as u64);

    let started = Instant::now();
    let mut kept = Chain { started: Some(started), ..Chain::default() };
    let run = || {
        let mut sampler = options.new_chain(chain as u64, CpuMath::new(density), &mut rng)?;
        sampler.set_position(start)?;
        let (mut last, mut cpu_clock) = (Stats::default(), ThreadTime::now());
        for draw in 0..settings.tune.saturating_add(settings.draws) {
            let (position, _, stats, _) = sampler.expanded_draw()?;
            let (point, steps) = (stats.point, stats.adapt.step_size);
            let (is_tuned, diverging) = (draw >= settings.tune, stats.divergence.diverging);
            let cpu_before = std::mem::replace(&mut cpu_clock, ThreadTime::now());
            last = Stats {
                lp: point.logp,
                // The library's own energy includes the determinant of the mass matrix.
                energy: point.kinetic_energy - point.logp,
                energy_error: point.energy_error,
                max_energy_error: steps.max_energy_error,
                acceptance_rate: steps.mean_tree_accept,
                step_size: stats.hamiltonian.step_size,
                step_size_bar: steps.step_size_bar,
                n_steps: steps.n_steps,
                tree_depth: u64::BITS - steps.n_steps.leading_zeros(),
                reached_max_treedepth: stats.maxdepth_reached,
                index_in_trajectory: point.index_in_trajectory,
                diverging,
                divergences: last.divergences + u64::from(is_tuned && diverging),
                started: last.started + last.elapsed,
                elapsed: started.elapsed() - last.started - last.elapsed,
                cpu_time: cpu_clock.duration_since(cpu_before),
            };
            if is_tuned {
                kept.push(&position, last)?;
            }
            report(Progress { finished: draw + 1, latest: last });
            if stop.load(Relaxed) {
                break;
            }
        }
        anyhow::Ok(())
    };
    match run().err().and_then(cause) {
        Some(error) => Err(error),
        None => Ok(kept),
    }
}

/// The error that ended a chain, unless it was asked to stop.
fn cause(failure: anyhow::Error) -> Option<Error> {
    let halt = match failure.downcast_ref() {
        Some(NutsError::LogpFailure(halt)) => halt.downcast_ref(),
        _ => None,
    };
    match halt {
        Some(Halt::Stopped) => None,
        Some(Halt::Failed { error, .. }) => Some(error.clone()),
        None => Some(failure.downcast().unwrap_or_else(|other| Error::value(other.to_string()))),
    }
}

impl Chain {
    /// Memory is taken as the draws come, since a run may be meant to be stopped early.
    fn push(&mut self, position: &[f64], stats: Stats) -> Result<()> {
        let room = self.positions.try_reserve(position.len()).and(self.stats.try_reserve(1));
        room.map_err(|_| Error::new(ErrorKind::Memory, "the draws do not fit in memory"))?;
        self.positions.extend_from_slice(position);
        self.stats.push(stats);
        Ok(())
    }
}
