//! Whether chains have converged, after Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021),
//! "Rank-normalization, folding, and localization".

use rustfft::FftPlanner;
use rustfft::num_complex::Complex64;

use crate::{Error, Result};

/// Up to this lag, sums of products are quicker than a Fourier transform. Most chains need no more.
const DIRECT_LAGS: usize = 128;

/// The diagnostics of one quantity. Both are NaN if a draw is, or with fewer than four draws.
#[derive(Clone, Copy, Debug)]
pub struct Convergence {
    /// The rank-normalised split R-hat: the larger of those of the draws and of their distances
    /// from the median. It is NaN for a single chain, and for a quantity that never changes.
    pub rhat: f64,
    /// The bulk effective sample size.
    pub ess: f64,
}

/// The diagnostics of each quantity in `values`, whose shape is `[chains, draws, quantities]`.
pub fn convergence(values: &[f64], shape: [usize; 3]) -> Result<Vec<Convergence>> {
    let [chains, draws, quantities] = shape;
    if chains.checked_mul(draws).and_then(|rows| rows.checked_mul(quantities)) != Some(values.len())
    {
        return Err(Error::shape(format!("{} values do not have shape {shape:?}", values.len())));
    }
    let unknown = Convergence { rhat: f64::NAN, ess: f64::NAN };
    if values.is_empty() || draws < 4 {
        return Ok(vec![unknown; quantities]);
    }
    // Each chain is split in two, and loses its middle draw if it has one.
    let half = draws / 2;
    let firsts = (0..chains).flat_map(|chain| [chain * draws, (chain + 1) * draws - half]);
    let rows: Vec<usize> = firsts.flat_map(|first| first..first + half).collect();
    let (mut scores, mut planner) = (Scores::new(rows.len()), FftPlanner::new());
    let diagnose = |quantity: usize| {
        if values[quantity..].iter().step_by(quantities).any(|value| value.is_nan()) {
            return unknown;
        }
        let column = rows.iter().map(|row| values[row * quantities + quantity]);
        let mut sorted: Vec<(f64, usize)> = column.zip(0..).collect();
        sorted.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let bulk = Halves::new(scores.of(&sorted), half);
        let (rhat, ess) = (bulk.rhat(), bulk.ess(&mut planner));

        let median = sorted[rows.len() / 2 - 1].0.midpoint(sorted[rows.len() / 2].0);
        sorted.iter_mut().for_each(|(value, _)| *value = (*value - median).abs());
        // These are two sorted runs, which a stable sort only merges.
        sorted.sort_by(|a, b| a.0.total_cmp(&b.0));
        let tail = Halves::new(scores.of(&sorted), half).rhat();
        Convergence { rhat: if chains > 1 { rhat.max(tail) } else { f64::NAN }, ess }
    };
    Ok((0..quantities).map(diagnose).collect())
}

/// Replaces draws by the normal quantiles of their ranks.
struct Scores {
    /// In steps of half a rank, since tied draws share the mean of theirs.
    quantiles: Vec<f64>,
    scores: Vec<f64>,
}

impl Scores {
    fn new(count: usize) -> Scores {
        let quantile = |step| xsf::ndtri((step as f64 / 2.0 + 0.625) / (count as f64 + 0.25));
        Scores { quantiles: (0..2 * count - 1).map(quantile).collect(), scores: vec![0.0; count] }
    }

    /// The scores in the order of drawing, given the sorted draws with their places in that order.
    fn of(&mut self, sorted: &[(f64, usize)]) -> &mut [f64] {
        let mut below = 0;
        for tied in sorted.chunk_by(|a, b| a.0 == b.0) {
            let score = self.quantiles[2 * below + tied.len() - 1];
            tied.iter().for_each(|&(_, place)| self.scores[place] = score);
            below += tied.len();
        }
        &mut self.scores
    }
}

/// Half chains, each less its own mean.
struct Halves<'a> {
    centred: &'a [f64],
    length: usize,
    /// The mean of their variances.
    within: f64,
    /// An estimate of the variance of one draw, which also counts the spread of their means.
    pooled: f64,
}

impl<'a> Halves<'a> {
    fn new(scores: &'a mut [f64], length: usize) -> Halves<'a> {
        let mut means: Vec<f64> = scores.chunks_mut(length).map(centre).collect();
        centre(&mut means);
        let between = dot(&means, &means) / (means.len() - 1) as f64;
        let squares = dot(scores, scores);
        let within = squares / (scores.len() - means.len()) as f64;
        Halves { within, pooled: squares / scores.len() as f64 + between, centred: scores, length }
    }

    fn rhat(&self) -> f64 {
        (self.pooled / self.within).sqrt()
    }

    /// Sums the autocorrelations in pairs, for as long as those are positive, and never lets a pair
    /// exceed the one before (Geyer's initial monotone sequence).
    fn ess(&self, planner: &mut FftPlanner<f64>) -> f64 {
        let count = self.centred.len() as f64;
        if self.pooled == 0.0 {
            return count;
        }
        let mut all_lags = None;
        let mut correlation = |lag: usize| {
            let products = match lag {
                ..DIRECT_LAGS => self.halves().map(|half| dot(half, &half[lag..])).sum(),
                _ => all_lags.get_or_insert_with(|| self.lagged_products(planner))[lag],
            };
            1.0 - (self.within - products / count) / self.pooled
        };
        let (mut even, mut odd) = (1.0, correlation(1));
        let (mut lag, mut total, mut least) = (2, 0.0, f64::INFINITY);
        while lag + 2 < self.length && even + odd > 0.0 {
            least = least.min(even + odd);
            total += least;
            (even, odd) = (correlation(lag), correlation(lag + 1));
            lag += 2;
        }
        let last = if even > 0.0 || even + odd >= 0.0 { even } else { 0.0 };
        count / (2.0 * total + last - 1.0).max(count.log10().recip())
    }

    fn halves(&self) -> impl Iterator<Item = &[f64]> {
        self.centred.chunks(self.length)
    }

    /// For every lag, the sum of the products of the draws that lie so far apart.
    fn lagged_products(&self, planner: &mut FftPlanner<f64>) -> Vec<f64> {
        let padded = (2 * self.length).next_power_of_two();
        let forward = planner.plan_fft_forward(padded);
        let mut power = vec![Complex64::ZERO; padded];
        for half in self.halves() {
            let mut spectrum: Vec<Complex64> = half.iter().map(Complex64::from).collect();
            spectrum.resize(padded, Complex64::ZERO);
            forward.process(&mut spectrum);
            power.iter_mut().zip(spectrum).for_each(|(sum, term)| sum.re += term.norm_sqr());
        }
        // The power is real and even, so its forward transform is also its inverse.
        forward.process(&mut power);
        power.iter().map(|sum| sum.re / padded as f64).collect()
    }
}

/// Subtracts the mean, and returns it.
fn centre(values: &mut [f64]) -> f64 {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    values.iter_mut().for_each(|value| *value -= mean);
    mean
}

/// The sum of products over the length of `b`, in independent sums so that it vectorises.
fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a[..b.len()].as_chunks::<8>(), b.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (a, b) in a.iter().zip(b) {
        sums = std::array::from_fn(|lane| sums[lane] + a[lane] * b[lane]);
    }
    sums.into_iter().chain(a_rest.iter().zip(b_rest).map(|(a, b)| a * b)).sum()
}
