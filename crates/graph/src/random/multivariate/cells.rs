//! Families that share out a total among weighted cells. Cells may be lumped together, which adds
//! their weights, and that gives both the marginal and the conditional laws.

use dimwise_scalar::DType;
use dimwise_shape::{Axes, Requirements};
use smallvec::smallvec;

use super::kept::{appended, entries, sum_of_rest};
use super::{Joint, Law, Marginal, Rule, Sampler, integers, no_limits, require};
use crate::build::{Along, Operand, where_};
use crate::ops::Partition;
use crate::random::Noise;
use crate::random::family::{Constraint, Definition, Parameter};
use crate::{Result, Tensor};

/// How far from 1 the shares of a Dirichlet value may add up. `float32` data pass.
const SHARE_SLACK: f64 = 1e-6;
/// How far above 1 probabilities may add up, as in NumPy.
const PROBABILITY_SLACK: f64 = 1e-12;
/// Below this concentration, the logarithm of a gamma variate would overflow.
const LEAST_CONCENTRATION: f64 = 1e-300;

const TRIALS: Parameter = integers("n", 0);

pub(super) static DIRICHLET: Joint = Joint {
    definition: Definition {
        name: "dirichlet",
        parameters: &[Parameter::real("alpha", 1).rough()],
        dtype: DType::F64,
        support_rank: 1,
        support: |p, needs| cell_support(&p[0], needs),
        constraints: |p| Ok(vec![concentrations(&p[0])?]),
        limits: no_limits,
        sample: |noise, p| shares(noise, &p[0]),
        log_density: |x, p| Cells::dirichlet(p)?.density(x, None),
    },
    marginal: lumping(|p, kept| Ok((DIRICHLET.family(), vec![lumped(&p[0], &kept[0])?]))),
    observed_density: Ok(|x, observed, p| Cells::dirichlet(p)?.density(x, Some(observed))),
    conditional: Ok(|sample, x, observed, p| {
        let (total, alpha) = Cells::dirichlet(p)?.unobserved(x, observed)?;
        sample(DIRICHLET.family(), &[alpha])? * total.expand_dims(-1)?
    }),
};

pub(super) static MULTINOMIAL: Joint = Joint {
    definition: Definition {
        name: "multinomial",
        parameters: &[TRIALS, Parameter::real("pvals", 1)],
        dtype: DType::I64,
        support_rank: 1,
        support: |p, needs| cell_support(&p[1], needs),
        constraints: |p| {
            Ok(vec![
                trials(&p[0])?,
                require(
                    are_probabilities(&p[1])?,
                    "pvals must be from 0 to 1, and all but the last may add up to at most 1",
                ),
            ])
        },
        limits: no_limits,
        sample: |noise, p| Partition::apply(noise, &p[0], &completed(&p[1])?),
        log_density: |x, p| Cells::multinomial(p)?.density(x, None),
    },
    marginal: lumping(|p, kept| {
        let all = completed(&p[1])?;
        let rest = sum_of_rest(&all, &kept[0])?.minimum(1)?;
        let pvals = appended(&entries(&all, &[&kept[0]])?, rest)?;
        let pvals = where_(are_probabilities(&p[1])?.expand_dims(-1)?, pvals, f64::NAN)?;
        Ok((MULTINOMIAL.family(), vec![p[0].clone(), pvals]))
    }),
    observed_density: Ok(|x, observed, p| Cells::multinomial(p)?.density(x, Some(observed))),
    conditional: Ok(|sample, x, observed, p| {
        let (total, weights) = Cells::multinomial(p)?.unobserved(x, observed)?;
        let pvals = (&weights / weights.sum(Along::keeping(-1))?)?;
        sample(MULTINOMIAL.family(), &[total, pvals])
    }),
};

pub(super) static DIRICHLET_MULTINOMIAL: Joint = Joint {
    definition: Definition {
        name: "dirichlet_multinomial",
        parameters: &[Parameter::real("alpha", 1).rough(), TRIALS],
        dtype: DType::I64,
        support_rank: 1,
        support: |p, needs| cell_support(&p[0], needs),
        constraints: |p| Ok(vec![concentrations(&p[0])?, trials(&p[1])?]),
        limits: no_limits,
        sample: |noise, p| Partition::apply(noise, &p[1], &shares(&noise.part(0)?, &p[0])?),
        log_density: |x, p| Cells::counts(p, polya_term)?.density(x, None),
    },
    marginal: lumping(|p, kept| {
        Ok((DIRICHLET_MULTINOMIAL.family(), vec![lumped(&p[0], &kept[0])?, p[1].clone()]))
    }),
    observed_density: Ok(|x, observed, p| Cells::counts(p, polya_term)?.density(x, Some(observed))),
    conditional: Ok(|sample, x, observed, p| {
        Cells::counts(p, polya_term)?.redraw(sample, &DIRICHLET_MULTINOMIAL, x, observed)
    }),
};

pub(super) static HYPERGEOMETRIC: Joint = Joint {
    definition: Definition {
        name: "multivariate_hypergeometric",
        parameters: &[integers("colors", 1), integers("nsample", 0)],
        dtype: DType::I64,
        support_rank: 1,
        support: |p, needs| cell_support(&p[0], needs),
        constraints: |p| {
            let fits = p[0].astype(DType::F64)?.sum(-1)?.less(i64::MAX as f64)?;
            let is_within = p[1].greater_equal(0)?.bitwise_and(p[1].less_equal(p[0].sum(-1)?)?)?;
            Ok(vec![
                require(
                    p[0].greater_equal(0)?.all(-1)?.bitwise_and(fits)?,
                    "colors may not be negative, and their sum must fit in int64",
                ),
                require(is_within, "nsample must be from 0 to the sum of colors"),
            ])
        },
        limits: no_limits,
        sample: |noise, p| Partition::apply(noise, &p[1], &p[0]),
        log_density: |x, p| Cells::counts(p, urn_term)?.density(x, None),
    },
    marginal: lumping(|p, kept| {
        Ok((HYPERGEOMETRIC.family(), vec![lumped(&p[0], &kept[0])?, p[1].clone()]))
    }),
    observed_density: Ok(|x, observed, p| Cells::counts(p, urn_term)?.density(x, Some(observed))),
    conditional: Ok(|sample, x, observed, p| {
        Cells::counts(p, urn_term)?.redraw(sample, &HYPERGEOMETRIC, x, observed)
    }),
};

const fn lumping(rule: fn(&[Tensor], &[Tensor]) -> Result<Law>) -> Rule<Marginal> {
    Ok(Marginal { adds_rest: true, ..Marginal::of(rule) })
}

/// The weights that are kept, and then one for all the rest, which is negative if any of them is.
fn lumped(weights: &Tensor, kept: &Tensor) -> Result<Tensor> {
    let rest = where_(weights.less(0)?.any(-1)?, -1, sum_of_rest(weights, kept)?)?;
    appended(&entries(weights, &[kept])?, rest)
}

fn cell_support(weights: &Tensor, needs: &mut Requirements) -> Result<Axes> {
    let cells = weights.split_last_axis()?.0;
    needs.at_most(1, cells.size(), || "there must be at least one cell".into())?;
    Ok(smallvec![cells.clone()])
}

fn concentrations(alpha: &Tensor) -> Result<Constraint> {
    // One sum tells all, since a negative entry makes it NaN.
    let total = where_(alpha.less(0)?, f64::NAN, alpha)?.sum(-1)?;
    let holds = total.greater(0)?.bitwise_and(total.isfinite()?)?;
    Ok(require(holds, "alpha must be finite, may not be negative, and may not be all 0"))
}

fn trials(n: &Tensor) -> Result<Constraint> {
    Ok(require(n.greater_equal(0)?, "n may not be negative"))
}

/// What all probabilities but the last leave over.
fn remainder(pvals: &Tensor) -> Result<Tensor> {
    1.0 - pvals.index_along(pvals.rank() - 1, ..-1)?.sum(Along::keeping(-1))?
}

fn are_probabilities(pvals: &Tensor) -> Result<Tensor> {
    let each = pvals.greater_equal(0)?.bitwise_and(pvals.less_equal(1)?)?;
    each.bitwise_and(remainder(pvals)?.greater_equal(-PROBABILITY_SLACK)?)?.all(-1)
}

/// As in NumPy, the last cell takes the remainder. Where it does so up to rounding, its own digits
/// are the better ones.
fn completed(pvals: &Tensor) -> Result<Tensor> {
    let (last, remainder) = (pvals.rank() - 1, remainder(pvals)?);
    let is_last = pvals.positions_along(last)?.equal(pvals.length(last)? - 1)?;
    let is_off = (&remainder - pvals.index_along(last, -1)?.expand_dims(-1)?)?
        .abs()?
        .greater(PROBABILITY_SLACK)?;
    where_(is_last.bitwise_and(is_off)?, remainder.maximum(0)?, pvals)
}

/// A Dirichlet draw. In logarithms, since the variates of tiny concentrations all underflow.
fn shares(noise: &Noise, alpha: &Tensor) -> Result<Tensor> {
    let cells = noise.within(&alpha.axes()[alpha.rank() - 1..])?;
    let logs = cells.log_gamma(&alpha.maximum(LEAST_CONCENTRATION)?)?;
    where_(alpha.equal(0)?, f64::NEG_INFINITY, logs)?.softmax(-1)
}

/// The logarithm of one cell's factor of the density, for an amount and a weight.
type Term = fn(&Tensor, &Tensor) -> Result<Tensor>;

fn dirichlet_term(share: &Tensor, alpha: &Tensor) -> Result<Tensor> {
    let empty = where_(share.equal(0)?, 0.0, f64::NEG_INFINITY)?;
    where_(alpha.equal(0)?, empty, ((alpha - 1)?.xlogy(share)? - alpha.gammaln()?)?)
}

fn multinomial_term(count: &Tensor, p: &Tensor) -> Result<Tensor> {
    count.xlogy(p)? - (count + 1)?.gammaln()?
}

fn polya_term(count: &Tensor, alpha: &Tensor) -> Result<Tensor> {
    where_(count.equal(0)?, 0, (count.log()? + alpha.betaln(count)?)?.negative()?)
}

fn urn_term(count: &Tensor, items: &Tensor) -> Result<Tensor> {
    let others = (items - count)?;
    let ways = (items.log1p()? + (&others + 1)?.betaln((count + 1)?)?)?.negative()?;
    where_(others.less(0)?, f64::NEG_INFINITY, ways)
}

/// The density is the product of a term for each cell, over the term for all cells as one.
struct Cells {
    /// An `int64` count, or else 1.0.
    total: Tensor,
    weights: Tensor,
    whole_weight: Tensor,
    term: Term,
}

impl Cells {
    fn dirichlet(p: &[Tensor]) -> Result<Cells> {
        Cells::counts(&[p[0].clone(), Operand::from(1.0).to_tensor()?], dirichlet_term)
    }

    fn multinomial(p: &[Tensor]) -> Result<Cells> {
        let (weights, whole_weight) = (completed(&p[1])?, Operand::from(1.0).to_tensor()?);
        Ok(Cells { total: p[0].clone(), weights, whole_weight, term: multinomial_term })
    }

    /// From the weights and the total.
    fn counts(p: &[Tensor], term: Term) -> Result<Cells> {
        Ok(Cells { total: p[1].clone(), weights: p[0].clone(), whole_weight: p[0].sum(-1)?, term })
    }

    fn term(&self, amount: &Tensor, weight: &Tensor) -> Result<Tensor> {
        (self.term)(&amount.astype(DType::F64)?, &weight.astype(DType::F64)?)
    }

    /// What `x` leaves of the total for cells of weight `rest`, and whether `x` is impossible.
    fn leftover(&self, x: &Tensor, rest: &Tensor) -> Result<(Tensor, Tensor)> {
        let (mut left, mut is_bad) = ((&self.total - x.sum(-1)?)?, x.less(0)?);
        if self.total.dtype().is_float() {
            let is_rounding = rest.equal(0)?.bitwise_or(left.less(0)?)?;
            left = where_(is_rounding.bitwise_and(left.abs()?.less(SHARE_SLACK)?)?, 0, &left)?;
        } else {
            is_bad = is_bad.bitwise_or(x.greater(x.floor()?)?)?;
        }
        let is_outside = is_bad.any(-1)?.bitwise_or(left.less(0)?)?;
        Ok((left, is_outside))
    }

    fn density(&self, x: &Tensor, observed: Option<&Tensor>) -> Result<Tensor> {
        let terms = self.term(x, &self.weights)?;
        let (sum, is_outside) = match observed {
            None => {
                let (left, is_outside) = self.leftover(x, &Operand::from(0).to_tensor()?)?;
                (terms.sum(-1)?, is_outside.bitwise_or(left.greater(0)?)?)
            }
            Some(observed) => {
                let rest = where_(observed, 0, &self.weights)?.sum(-1)?;
                let (left, is_outside) = self.leftover(x, &rest)?;
                ((where_(observed, terms, 0)?.sum(-1)? + self.term(&left, &rest)?)?, is_outside)
            }
        };
        where_(is_outside, f64::NEG_INFINITY, (sum - self.term(&self.total, &self.whole_weight)?)?)
    }

    /// The total that is left for the cells that were not observed, and their weights.
    fn unobserved(&self, x: &Tensor, observed: &Tensor) -> Result<(Tensor, Tensor)> {
        let weights = where_(observed, 0, &self.weights)?;
        let rest = weights.sum(-1)?;
        let ((left, is_outside), has_none) = (self.leftover(x, &rest)?, rest.equal(0)?);
        let fits = where_(&has_none, left.equal(0)?, left.greater_equal(0)?)?;
        let is_possible = fits.bitwise_and(is_outside.invert()?)?.bitwise_or(observed.all(-1)?)?;
        let left = where_(&has_none, 0, left)?
            .check(&is_possible, "the observed entries are impossible under these parameters")?;
        // Where nothing is left to draw, any valid weights will do.
        Ok((left.astype(self.total.dtype())?, where_(has_none.expand_dims(-1)?, 1, weights)?))
    }

    /// The conditional draw of a family whose parameters are the weights and the total.
    fn redraw(
        &self,
        sample: Sampler,
        joint: &'static Joint,
        x: &Tensor,
        observed: &Tensor,
    ) -> Result<Tensor> {
        let (total, weights) = self.unobserved(x, observed)?;
        sample(joint.family(), &[weights, total])
    }
}
