//! The purity of every sampler, and the law of the normal one under fixed seeds.

use bytemuck::{cast_slice, cast_slice_mut};
use dimwise_kernels::{Kernel, Level, stream_key};
use dimwise_scalar::{DType, Sampler};

use crate::support::Source;

fn draw(level: Level, keys: &[u64], positions: &[i64]) -> Vec<f64> {
    let mut out = vec![f64::NAN; keys.len()];
    let args = [cast_slice(keys), cast_slice(positions)];
    Kernel::sample(level, Sampler::Normal).run(&args, cast_slice_mut(&mut out)).unwrap();
    out
}

fn stream(key: u64, len: usize) -> Vec<f64> {
    draw(Level::best(), &vec![key; len], &(0..len as i64).collect::<Vec<_>>())
}

#[test]
fn a_draw_depends_on_its_key_and_position_alone() {
    let mut source = Source(3);
    for start in [0, 1, 1 << 33, -100, -101, i64::MAX - 50] {
        for len in [1, 2, 8, 9, 16, 17, 129, 255, 256] {
            let positions: Vec<i64> = (0..len as i64).map(|i| start.wrapping_add(i)).collect();
            let mut keys = vec![source.bits(); len];
            for _ in 0..2 {
                let alone = |i| draw(Level::best(), &keys[i..=i], &positions[i..=i])[0];
                let expected: Vec<f64> = (0..len).map(alone).collect();
                for level in Level::available() {
                    assert_eq!(draw(level, &keys, &positions), expected, "{}", level.name());
                }
                keys[source.below(len)] = source.bits();
            }
        }
    }
}

#[test]
fn the_first_point_is_box_muller_on_the_published_philox_block() {
    let (radial, angular) = (0xe169_c58d_6627_e8d5_u64, 0x9b00_dbd8_bc57_ac4c_u64);
    let unit = |bits: u64| bits as f64 / 2f64.powi(64);
    let radius = (-2.0 * unit(radial).ln()).sqrt();
    let (sin, cos) = ((unit(angular) - 0.5) * std::f64::consts::FRAC_PI_2).sin_cos();
    let got = stream(0, 2);
    assert!((got[0] - radius * cos).abs() < 1e-15 && (got[1] - radius * sin).abs() < 1e-15);
}

/// Users' seeded results depend on these bits, on every architecture.
#[test]
fn the_bits_of_a_stream_never_change() {
    let draws = stream(stream_key(1, "normal", 2), 100_000);
    let digest = draws.iter().fold(0u64, |digest, x| digest.rotate_left(7) ^ x.to_bits());
    assert_eq!(digest, 13_793_738_738_859_063_743);
}

/// Asserts that `counts` are within five standard deviations of equal, by the chi-squared test.
fn assert_uniform(counts: &[u32]) {
    let expected = f64::from(counts.iter().sum::<u32>()) / counts.len() as f64;
    let statistic: f64 = counts.iter().map(|&n| (f64::from(n) - expected).powi(2) / expected).sum();
    let freedom = counts.len() as f64 - 1.0;
    assert!((statistic - freedom).abs() < 5.0 * (2.0 * freedom).sqrt(), "{statistic} on {freedom}");
}

#[test]
fn draws_are_normal_out_to_the_tails() {
    let draws = stream(stream_key(1, "normal", 0), 2_000_000);
    let mut counts = [0; 1000];
    draws.iter().for_each(|&x| counts[(xsf::ndtr(x) * 1000.0) as usize] += 1);
    assert_uniform(&counts);
    for bound in [-4.0, -3.0, 3.0, 4.0] {
        let expected = draws.len() as f64 * xsf::ndtr(-f64::abs(bound));
        let beyond = draws.iter().filter(|&&x| x / bound > 1.0).count() as f64;
        assert!((beyond - expected).abs() < 4.0 * expected.sqrt(), "{beyond} beyond {bound}");
    }
}

#[test]
fn neighbouring_positions_and_streams_are_independent() {
    let cells = |stream_number| -> Vec<usize> {
        let draws = stream(stream_key(2, "normal", stream_number), 400_000);
        draws.into_iter().map(|x| (xsf::ndtr(x) * 20.0) as usize).collect()
    };
    let (first, second) = (cells(0), cells(1));
    for (a, b) in [(&first[..], &first[1..]), (&first[1..], &first[2..]), (&first, &second)] {
        let mut counts = [0; 400];
        a.iter().zip(b).step_by(2).for_each(|(a, b)| counts[20 * a + b] += 1);
        assert_uniform(&counts);
    }
}

#[test]
fn stream_keys_are_stable_and_distinct() {
    assert_eq!(stream_key(0, "", 0), 0xe169_c58d_6627_e8d5);
    let names = ["", "\0", "a", "b", "a\0", "generator one", "generator two"];
    let mut keys = std::collections::HashSet::new();
    for (seed, stream) in (0..20).flat_map(|seed| (0..20).map(move |stream| (seed, stream))) {
        assert!(names.iter().all(|name| keys.insert(stream_key(seed, name, stream))));
    }
}

/// Valid or not, parameters must neither hang a sampler nor reach another lane.
#[test]
fn every_sampler_is_pure_for_any_parameters() {
    let floats = [0.0, 1e-320, 0.01, 0.5, 0.9, 1.0, 1.5, 7.0, 30.0, 1e6, 1e19, f64::MAX];
    let floats = [floats, floats.map(|x| -x)].concat();
    let floats = [&floats[..], &[f64::NAN, f64::INFINITY, f64::NEG_INFINITY]].concat();
    let integers = [0, 1, 2, 9, 60, 1000, 1 << 40, (1 << 62) + 1, i64::MAX, -1, i64::MIN];
    let mut source = Source(5);
    for (&sampler, len) in Sampler::ALL.iter().flat_map(|sampler| [(sampler, 9), (sampler, 600)]) {
        let mut columns = vec![vec![source.bits(); len], (len as u64..2 * len as u64).collect()];
        for &dtype in sampler.parameters() {
            let pick = |_| match dtype {
                DType::F64 => floats[source.below(floats.len())].to_bits(),
                _ => integers[source.below(integers.len())] as u64,
            };
            columns.push((0..len).map(pick).collect());
        }
        let run = |level, lanes: std::ops::Range<usize>, positions: usize| {
            let mut args: Vec<&[u8]> =
                columns.iter().map(|c| cast_slice(&c[lanes.clone()])).collect();
            args[1] = &args[1][..8 * positions];
            let mut out = vec![0u64; lanes.len()];
            Kernel::sample(level, sampler).run(&args, cast_slice_mut(&mut out)).unwrap();
            let is_nan = |bits| sampler.result() == DType::F64 && f64::from_bits(bits).is_nan();
            out.into_iter().map(|bits| (!is_nan(bits)).then_some(bits)).collect::<Vec<_>>()
        };
        let alone: Vec<_> =
            (0..len).flat_map(|lane| run(Level::best(), lane..lane + 1, 1)).collect();
        for level in Level::available() {
            assert_eq!(run(level, 0..len, len), alone, "{} at {}", sampler.name(), level.name());
            assert_eq!(run(level, 0..len, 1), alone, "{} from a lone position", sampler.name());
        }
    }
}
