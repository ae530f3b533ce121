//! Positive numbers that are kept as `factor * exp(exponent)`, so that they cannot overflow.

use fearless_simd::Simd;

use super::exponential::exp_of_pair;
use super::logarithm::{LN_2, log_of_ordinary};
use super::pair::Pair;
use super::vector::{Doubles, Mask};

/// `factor * exp(exponent)`. A lane whose factor is not ordinary is given up.
#[derive(Clone, Copy)]
pub(super) struct Scaled<S: Simd> {
    pub(super) factor: Doubles<S>,
    pub(super) exponent: Pair<S, f64>,
}

impl<S: Simd> Scaled<S> {
    #[inline(always)]
    pub(super) fn times(self, factor: Doubles<S>) -> Self {
        Scaled { factor: self.factor * factor, ..self }
    }

    #[inline(always)]
    pub(super) fn times_exp(self, exponent: Pair<S, f64>) -> Self {
        Scaled { exponent: self.exponent.plus_pair(exponent), ..self }
    }

    #[inline(always)]
    pub(super) fn reciprocal(self) -> Self {
        Scaled { factor: 1.0 / self.factor, exponent: self.exponent.negated() }
    }

    /// `other` where `mask` is true, and `self` elsewhere.
    #[inline(always)]
    pub(super) fn unless(self, mask: Mask<S, f64>, other: Self) -> Self {
        Scaled {
            factor: self.factor.unless(mask, other.factor),
            exponent: self.exponent.unless(mask, other.exponent),
        }
    }

    /// The same number, with a factor near 1.
    #[inline(always)]
    fn normalised(self) -> Self {
        let (factor, e) = self.factor.split_exponent();
        let moved = Pair { high: e.constant(LN_2.0), low: e.constant(LN_2.1) }.times(e);
        let Pair { high, low } = self.exponent.plus_pair(moved);
        Scaled { factor, exponent: Pair::sum(high, low) }
    }

    #[inline(always)]
    pub(super) fn value(self) -> Doubles<S> {
        let Scaled { factor, exponent } = self.normalised();
        let (m, n) = exp_of_pair(exponent);
        m.high.fma(factor, m.low * factor).scale(n).only_if(self.factor.is_ordinary())
    }

    #[inline(always)]
    pub(super) fn log(self) -> Doubles<S> {
        let Scaled { factor, exponent } = self.normalised();
        exponent.plus(log_of_ordinary(factor)).rounded().only_if(self.factor.is_ordinary())
    }
}
