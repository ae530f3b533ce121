//! Picks without replacement. The last parameter of each family is the positions along the result,
//! of which only the axis counts.

use dimwise_scalar::DType;
use smallvec::smallvec;

use super::kept::{entries, sum_of_rest};
use super::{Joint, Marginal, integers, no_limits, require};
use crate::build::{Operand, positions, where_};
use crate::ops::{SearchSorted, Shuffle};
use crate::random::family::{Definition, Parameter};
use crate::{Result, Selection, Tensor};

/// How far from 1 probabilities may add up. `float32` data pass.
const SLACK: f64 = 1e-6;
pub(super) const TOO_MANY: &str = "size may not exceed the population when replace is false";
const ORDERED: &str = "a weighted pick depends on all picks before it, so a part of them has no \
                       law in closed form";
const SLOTS: Parameter = integers("size", 1);

/// The first entries of a permutation of the integers below `n`, at a cost that `n` has no part in.
pub(super) static PERMUTATION: Joint = Joint {
    definition: Definition {
        name: "permutation",
        parameters: &[integers("n", 0), SLOTS],
        dtype: DType::I64,
        support_rank: 1,
        support: |p, _| Ok(smallvec![p[1].split_last_axis()?.0.clone()]),
        constraints: |p| Ok(vec![require(p[0].greater_equal(p[1].length(-1)?)?, TOO_MANY)]),
        limits: no_limits,
        sample: |noise, p| {
            let slots = positions(p[1].length(-1)?)?;
            let most = (p[0].expand_dims(-1)? - 1 - slots.clone())?.astype(DType::U64)?;
            let steps = noise.within(slots.axes())?.up_to(&most)?.astype(DType::I64)?;
            Shuffle::apply(&(steps + slots)?)
        },
        log_density: |x, p| {
            let all = Operand::from(true)
                .to_tensor()?
                .broadcast_to(p[1].axes()[p[1].rank() - 1..].into())?;
            uniform_density(x, &all, p)
        },
    },
    // The entries are exchangeable, so any of them are as good as the first.
    marginal: Ok(Marginal::of(|p, kept| {
        let n = where_(p[0].greater_equal(p[1].length(-1)?)?, &p[0], -1)?;
        Ok((PERMUTATION.family(), vec![n, positions(kept[0].length(-1)?)?]))
    })),
    observed_density: Ok(uniform_density),
    conditional: Ok(|sample, x, observed, p| {
        // Deal out the numbers of a new draw that were not observed, in order, to the gaps.
        let (prior, slots) = (sample(PERMUTATION.family(), p)?, positions(p[1].length(-1)?)?);
        let is_possible = is_ordering(x, observed, &p[0])?.expand_dims(-1)?;
        let x = x.check(&is_possible, "the observed entries must be distinct and in range")?;
        let taken = where_(observed, x.astype(DType::I64)?, -1)?.sort(-1)?;
        let search = SearchSorted { right: false };
        let place = search.apply(&taken.expand_dims(-2)?, &prior)?.minimum(slots.size() - 1)?;
        let order = entries(&taken, &[&place])?.equal(&prior)?.argsort(-1)?;
        let gap = (observed.invert()?.cumsum(-1)? - 1)?.maximum(0)?;
        entries(&prior, &[&entries(&order, &[&gap])?])
    }),
};

/// Each pick is in proportion to `p` among the positions that are left.
pub(super) static WEIGHTED_PERMUTATION: Joint = Joint {
    definition: Definition {
        name: "weighted_permutation",
        parameters: &[Parameter::real("p", 1), SLOTS],
        dtype: DType::I64,
        support_rank: 1,
        support: |p, needs| {
            let slots = p[1].split_last_axis()?.0;
            needs.at_most(slots.size(), &p[0].length(-1)?, || TOO_MANY.into())?;
            Ok(smallvec![slots.clone()])
        },
        constraints: |p| {
            let is_enough = p[0].greater(0)?.sum(-1)?.greater_equal(p[1].length(-1)?)?;
            Ok(vec![
                require(add_up_to_one(&p[0])?, "p must add up to 1, and may not be negative"),
                require(is_enough, "p has fewer entries above 0 than size asks for"),
            ])
        },
        limits: no_limits,
        // The order in which exponential clocks with these rates ring.
        sample: |noise, p| {
            let uniform = noise.within(&p[0].axes()[p[0].rank() - 1..])?.uniform()?;
            let order = (uniform.log()?.negative()?.log()? - p[0].log()?)?.argsort(-1)?;
            let mut first = Selection::identity(order.ty().axes.clone());
            first.axes[order.rank() - 1] = p[1].split_last_axis()?.0.clone();
            first.apply(&order)
        },
        log_density: |x, p| {
            let (n, all) = (p[0].length(-1)?, Operand::from(true).to_tensor()?);
            let is_possible = is_ordering(x, &all, &Operand::from(&n).to_tensor()?)?;
            let picks = where_(is_possible.expand_dims(-1)?, x, 0)?.astype(DType::I64)?;
            let own = entries(&p[0], &[&picks])?;
            let left = own.flip(-1)?.cumsum(-1)?.flip(-1)?;
            let left = (left + sum_of_rest(&p[0], &picks)?.expand_dims(-1)?)?;
            let terms = (own.log()? - where_(left.equal(0)?, 1, &left)?.log()?)?;
            where_(is_possible, terms.sum(-1)?, f64::NEG_INFINITY)
        },
    },
    marginal: Err(ORDERED),
    observed_density: Err(ORDERED),
    conditional: Err(ORDERED),
};

fn add_up_to_one(p: &Tensor) -> Result<Tensor> {
    (where_(p.less(0)?, f64::NAN, p)?.sum(-1)? - 1)?.abs()?.less_equal(SLACK)
}

/// Whether the observed entries are distinct integers from 0 to below `n`.
fn is_ordering(x: &Tensor, observed: &Tensor, n: &Tensor) -> Result<Tensor> {
    let is_within = x.greater_equal(0)?.bitwise_and(x.less(n.expand_dims(-1)?)?)?;
    let is_valid = is_within.bitwise_and(x.equal(x.floor()?)?)?.bitwise_or(observed.invert()?)?;
    let stand_ins = (-1 - positions(x.length(-1)?)?)?;
    is_valid.all(-1)?.bitwise_and(where_(observed, x, stand_ins)?.are_distinct()?)
}

fn uniform_density(x: &Tensor, observed: &Tensor, p: &[Tensor]) -> Result<Tensor> {
    let options = ((p[0].expand_dims(-1)? - observed.cumsum(-1)?)? + 1)?.astype(DType::F64)?;
    let density = where_(observed, options.log()?, 0)?.sum(-1)?.negative()?;
    where_(is_ordering(x, observed, &p[0])?, density, f64::NEG_INFINITY)
}
