//! Poisson, binomial and hypergeometric variates.
//!
//! All are drawn as offsets from their modes. That keeps the low bits of counts that a
//! float cannot hold, and lets the tests of acceptance be written without huge terms that cancel.

use std::f64::consts::TAU;

use fearless_simd::Simd;

use super::lanes::{CHUNK, Lanes};
use super::rejection::{Method, Reals, accepted};
use crate::level::dispatch;
use crate::math::exponential::exp;
use crate::math::gamma::gammaln;
use crate::math::logarithm::{log_of_ordinary, log1p};

/// Below this mean, summing the probabilities from 0 is quicker than rejection.
const SMALL_MEAN: f64 = 24.0;
/// Two to the power 63.
pub(super) const INT64_END: f64 = -(i64::MIN as f64);

/// `1 / k` for each count that a small mean can reach with a chance above 1e-30.
const RECIPROCALS: [f64; 108] = {
    let (mut table, mut at) = ([0.0; 108], 0);
    while at < table.len() {
        table[at] = 1.0 / (at + 1) as f64;
        at += 1;
    }
    table
};

/// The least count whose cumulative probability reaches `u`, or NaN if rounding leaves none.
///
/// The probability of 0 is `first`, and that of `k + 1` is `(top - k * step) * factor / (k + 1)`
/// times that of `k`.
#[inline(always)]
fn search<S: Simd>(
    u: Reals<S>,
    first: Reals<S>,
    factor: Reals<S>,
    mut top: Reals<S>,
    step: f64,
) -> Reals<S> {
    // The count is kept in the bits of a float, which grow by the sign of the surplus.
    let whole = 1.0 / f64::EPSILON;
    let (mut term, mut surplus, mut count) = (first, first - u, u.constant(whole));
    for reciprocals in RECIPROCALS.as_chunks::<4>().0 {
        if !surplus.lt(0.0).any_true() {
            break;
        }
        for &reciprocal in reciprocals {
            count = count.add_bits(surplus.shift_right(63));
            term = term * (top * factor * reciprocal);
            (surplus, top) = (surplus + term, top - step);
        }
    }
    (count - whole).unless(surplus.lt(0.0), f64::NAN)
}

/// What `gammaln(x)` has beyond Stirling's formula, for `x` from 1 up.
#[inline(always)]
fn stirling_error<S: Simd>(x: Reals<S>) -> Reals<S> {
    const SERIES: [f64; 6] =
        [-691.0 / 360_360.0, 1.0 / 1188.0, -1.0 / 1680.0, 1.0 / 1260.0, -1.0 / 360.0, 1.0 / 12.0];
    let inverse = 1.0 / x;
    let mut sum = x.constant(1.0 / 156.0);
    for coefficient in SERIES {
        sum = sum.fma(inverse * inverse, coefficient);
    }
    let (series, small) = (sum * inverse, x.lt(8.0) & x.ge(1.0));
    if !small.any_true() {
        return series;
    }
    series.unless(small, gammaln(x) - (x - 0.5).fma(log_of_ordinary(x), 0.5 * TAU.ln() - x))
}

/// `gammaln(x + d) - gammaln(x) - d * log(x)`.
#[inline(always)]
fn gammaln_bend<S: Simd>(x: Reals<S>, d: Reals<S>) -> Reals<S> {
    (x + d - 0.5).fma(log1p(d / x), -d) + (stirling_error(x + d) - stirling_error(x))
}

/// Hörmann's transformation of a uniform into a bell with heavy tails, and its slope.
#[inline(always)]
fn bell<S: Simd>(u: Reals<S>, a: Reals<S>, b: Reals<S>) -> (Reals<S>, Reals<S>) {
    let inverse = 1.0 / u.at_most(1.0 - u);
    ((a * 2.0).fma(inverse, b) * (u - 0.5), (a * inverse).fma(inverse, b))
}

/// Inversion for small means, else transformed rejection (Hörmann's PTRS, 1993).
struct Poisson;

impl Method<1> for Poisson {
    const HAS_SHORTCUT: bool = true;

    #[inline(always)]
    fn shortcut<S: Simd>([u, _]: [Reals<S>; 2], [mean]: [Reals<S>; 1]) -> Reals<S> {
        let (small, one) = (mean.lt(SMALL_MEAN), u.constant(1.0));
        if !small.any_true() {
            return u.constant(f64::NAN);
        }
        (search(u, one.unless(small, exp(-mean)), mean, one, 0.0) - mean.floor()).only_if(small)
    }

    #[inline(always)]
    fn attempt<S: Simd>([u, v]: [Reals<S>; 2], [mean]: [Reals<S>; 1]) -> Reals<S> {
        let (small, mut offset) = (mean.lt(SMALL_MEAN), u);
        if mean.ge(SMALL_MEAN).any_true() {
            let mean = mean.unless(small, SMALL_MEAN);
            let (spread, past_mode) = (mean.sqrt(), mean - mean.floor());
            let b = spread.fma(2.53, 0.931);
            let (shift, slope) = bell(u, b.fma(0.02483, -0.059), b);
            // With the usual 0.43, the hat would dip below the law by up to half a percent.
            offset = (shift + (past_mode + 0.445)).floor();
            let (next, gap) = (mean.floor() + offset + 1.0, offset + (1.0 - past_mode));
            let height =
                v * (b - 3.4).fma(1.1239, 1.1328) * spread * TAU.sqrt() / ((b - 3.4) * slope);
            let bound = (0.5 - next).fma(log1p(gap / mean), gap) - stirling_error(next);
            offset = offset.only_if(next.ge(1.0) & log_of_ordinary(height).lt(bound));
        }
        offset.unless(small, Self::shortcut([u, v], [mean]))
    }
}

/// `value` within `[0, most]`, or 0 if it is NaN.
#[inline(always)]
fn confined(value: f64, most: f64) -> f64 {
    if value > 0.0 { value.min(most) } else { 0.0 }
}

/// A whole number that is at most 2 to the power 51 in size, in a way that vectorises.
#[inline(always)]
fn small_integer(whole: f64) -> i64 {
    const SHIFT: f64 = 1.5 / f64::EPSILON;

    ((whole + SHIFT).to_bits() as i64).wrapping_sub(SHIFT.to_bits() as i64)
}

/// The count that is `offset` past `mode`.
#[inline(always)]
fn count_at(mode: f64, offset: f64) -> i64 {
    const WORD: f64 = (1u64 << 32) as f64;
    let high = (mode / WORD).floor();
    let low = small_integer(mode - high * WORD + offset);
    // A count that passes the greatest integer wraps to a negative one.
    let count = (small_integer(high) << 32).wrapping_add(low);
    if count < 0 { i64::MAX } else { count }
}

pub(super) fn poisson(lanes: &Lanes, mean: &[f64], out: &mut [i64]) {
    let [means, offsets] = &mut [[0.0; CHUNK]; 2];
    let (means, offsets) = (&mut means[..out.len()], &mut offsets[..out.len()]);
    dispatch!(lanes.level, _ => for (to, &mean) in means.iter_mut().zip(mean) {
        *to = confined(mean, INT64_END.next_down());
    });
    accepted::<Poisson, 1>(lanes, [means], offsets);
    dispatch!(lanes.level, _ => for ((out, mean), &offset) in out.iter_mut().zip(&*means).zip(&*offsets) {
        *out = count_at(mean.floor(), offset);
    });
}

/// Inversion for small means, else transformed rejection (Hörmann's BTRS, 1993). The probability
/// is at most a half.
struct Binomial;

impl Method<2> for Binomial {
    const HAS_SHORTCUT: bool = true;

    #[inline(always)]
    fn shortcut<S: Simd>([u, _]: [Reals<S>; 2], [n, p]: [Reals<S>; 2]) -> Reals<S> {
        let small = (n * p).lt(SMALL_MEAN);
        if !small.any_true() {
            return u.constant(f64::NAN);
        }
        let first = u.constant(1.0).unless(small, exp(n * log1p(-p)));
        (search(u, first, p / (1.0 - p), n, 1.0) - ((n + 1.0) * p).floor()).only_if(small)
    }
    #[inline(always)]
    fn attempt<S: Simd>([u, v]: [Reals<S>; 2], [n, p]: [Reals<S>; 2]) -> Reals<S> {
        let (mean, mode, odds) = (n * p, ((n + 1.0) * p).floor(), p / (1.0 - p));
        let (small, large, mut offset) = (mean.lt(SMALL_MEAN), mean.ge(SMALL_MEAN), u);
        if large.any_true() {
            let spread = (mean * (1.0 - p)).sqrt();
            let b = spread.fma(2.53, 1.15);
            let (shift, slope) = bell(u, b.fma(0.0248, p.fma(0.01, -0.0873)), b);
            offset = (shift + (n.fma(p, -mode) + 0.5)).floor();
            // Lanes that will be searched must not send the others down the path for small counts.
            let (wins, losses) =
                ((mode + 1.0).unless(small, 1e9), (n - mode + 1.0).unless(small, 1e9));
            let bound = offset * log_of_ordinary(losses * odds / wins)
                - (gammaln_bend(wins, offset) + gammaln_bend(losses, -offset));
            let height = v * b.fma(2.83, 5.1) * spread / (b * slope);
            let inside = offset.gt(-wins) & offset.lt(losses);
            offset = offset.only_if(inside & log_of_ordinary(height).lt(bound));
        }
        offset.unless(small, Self::shortcut([u, v], [n, p]))
    }
}

pub(super) fn binomial(lanes: &Lanes, n: &[i64], p: &[f64], out: &mut [i64]) {
    let len = out.len();
    let [trials, chances, offsets] = &mut [[0.0; CHUNK]; 3];
    let (trials, chances, offsets) = (&mut trials[..len], &mut chances[..len], &mut offsets[..len]);
    let (n, p) = (&n[..len], &p[..len]);
    dispatch!(lanes.level, _ => for ((trials, chance), (&n, &p)) in trials.iter_mut().zip(&mut *chances).zip(n.iter().zip(p)) {
        (*trials, *chance) = (n.max(0) as f64, confined(if p > 0.5 { 1.0 - p } else { p }, 0.5));
    });
    accepted::<Binomial, 2>(lanes, [trials, chances], offsets);
    dispatch!(lanes.level, _ => {
        let (given, drawn) = (n.iter().zip(p), trials.iter().zip(&*chances).zip(&*offsets));
        for ((out, (n, &p)), ((trials, chance), &offset)) in out.iter_mut().zip(given).zip(drawn) {
            let rarer = count_at(((trials + 1.0) * chance).floor(), offset);
            *out = if p > 0.5 { n.wrapping_sub(rarer) } else { rarer };
        }
    });
}

/// The ratio of uniforms (Stadlober, 1989). At most half the items are marked, and at most half
/// are taken.
struct Hypergeometric;

impl Method<4> for Hypergeometric {
    #[inline(always)]
    fn attempt<S: Simd>(
        [u, v]: [Reals<S>; 2],
        [marked, taken, total, mode]: [Reals<S>; 4],
    ) -> Reals<S> {
        /// `2 sqrt(2 / e)` and `3 - 2 sqrt(3 / e)`.
        const WIDTH: [f64; 2] = [1.715_527_769_921_413_5, 0.898_916_162_058_898_8];
        let share = marked / total.at_least(1.0);
        let variance =
            taken * share * (1.0 - share) * (total - taken) / (total - 1.0).at_least(1.0);
        let width = (variance + 0.5).sqrt().fma(WIDTH[0], WIDTH[1]);
        let offset = (width * (v - 0.5) / u + (taken.fma(share, -mode) + 0.5)).floor();
        // One more than each cell of the two-by-two table at the mode. Two grow with the count.
        let growing = [mode + 1.0, total - marked - taken + mode + 1.0];
        let shrinking = [marked - mode + 1.0, taken - mode + 1.0];
        let odds = shrinking[0] * shrinking[1] / (growing[0] * growing[1]);
        let mut bound = offset * log_of_ordinary(odds);
        for cell in 0..2 {
            bound = bound
                - gammaln_bend(growing[cell], offset)
                - gammaln_bend(shrinking[cell], -offset);
        }
        let inside = offset.gt(-growing[0]) & offset.lt(shrinking[0]) & offset.lt(shrinking[1]);
        offset.only_if(inside & (log_of_ordinary(u) * 2.0).lt(bound))
    }
}

pub(super) fn hypergeometric(lanes: &Lanes, parameters: [&[i64]; 3], out: &mut [i64]) {
    let urn = |at: usize| {
        let [good, bad, sample] = parameters.map(|column| column[at].max(0) as u64);
        let sample = sample.min(good + bad);
        (good, bad, sample, sample.min(good + bad - sample))
    };
    let (mut columns, mut modes, mut offsets) = ([[0.0; CHUNK]; 4], [0; CHUNK], [0.0; CHUNK]);
    for (at, mode) in modes[..out.len()].iter_mut().enumerate() {
        let (good, bad, _, taken) = urn(at);
        let (marked, total) = (good.min(bad), good + bad);
        *mode = (u128::from(marked + 1) * u128::from(taken + 1) / (u128::from(total) + 2)) as u64;
        for (column, value) in columns.iter_mut().zip([marked, taken, total, *mode]) {
            column[at] = value as f64;
        }
    }
    let columns = columns.each_ref().map(|column| &column[..out.len()]);
    accepted::<Hypergeometric, 4>(lanes, columns, &mut offsets[..out.len()]);
    for (at, out) in out.iter_mut().enumerate() {
        let (good, bad, sample, taken) = urn(at);
        let marked = modes[at].wrapping_add_signed(offsets[at] as i64);
        let good_taken = if good > bad { taken.wrapping_sub(marked) } else { marked };
        *out = if taken < sample { good.wrapping_sub(good_taken) } else { good_taken } as i64;
    }
}
