//! Families whose draws are vectors or matrices.

mod cells;
mod elliptical;
mod kept;
mod matrices;
mod methods;
mod orderings;

use dimwise_scalar::DType;
pub(super) use kept::appended;
pub use methods::Choice;

use super::Family;
use super::family::{Constraint, Definition, Parameter};
use crate::{Result, Tensor};

pub(super) static ALL: &[&Joint] = &[
    &elliptical::NORMAL,
    &elliptical::NORMAL_FROM_FACTOR,
    &elliptical::STUDENT_T,
    &elliptical::MATRIX_NORMAL,
    &cells::DIRICHLET,
    &cells::MULTINOMIAL,
    &cells::DIRICHLET_MULTINOMIAL,
    &cells::HYPERGEOMETRIC,
    &matrices::WISHART,
    &matrices::INVERSE_WISHART,
    &matrices::LKJ,
    &orderings::PERMUTATION,
    &orderings::WEIGHTED_PERMUTATION,
];

/// A rule, or the reason why there is none.
pub(crate) type Rule<T> = std::result::Result<T, &'static str>;

/// Draws from a family with these parameters, for each batch element.
type Sampler<'a> = &'a dyn Fn(Family, &[Tensor]) -> Result<Tensor>;
/// Takes a value that is 0 where it was not observed, the mask that says where, and the parameters.
type ObservedDensity = fn(&Tensor, &Tensor, &[Tensor]) -> Result<Tensor>;
/// Takes the same, and a sampler that it calls once. Only its entries that were not observed count.
type Conditional = fn(Sampler, &Tensor, &Tensor, &[Tensor]) -> Result<Tensor>;
/// A family and its parameters.
type Law = (Family, Vec<Tensor>);

/// Everything about a family whose draws have entries that depend on each other.
pub(crate) struct Joint {
    pub definition: Definition,
    pub marginal: Rule<Marginal>,
    /// The log-density of the observed entries alone, given valid parameters.
    pub observed_density: Rule<ObservedDensity>,
    /// A draw of the other entries, given the observed ones.
    pub conditional: Rule<Conditional>,
}

/// The law of a part of the support.
#[derive(Clone, Copy)]
pub(crate) struct Marginal {
    /// Takes the parameters, and the distinct positions that are kept along each support axis.
    /// Those may have batch axes before their own.
    pub rule: fn(&[Tensor], &[Tensor]) -> Result<Law>,
    /// Whether rows and columns must keep the same positions, which the rule then gets once.
    pub is_principal: bool,
    /// Whether the new draw ends in one more cell, which stands for all that is left out.
    pub adds_rest: bool,
    /// Whether the rule multiplies out rows of a factor, at a cost that grows with the support.
    pub multiplies_out: bool,
}

impl Marginal {
    const fn of(rule: fn(&[Tensor], &[Tensor]) -> Result<Law>) -> Marginal {
        Marginal { rule, is_principal: false, adds_rest: false, multiplies_out: false }
    }
}

impl Joint {
    const fn family(&'static self) -> Family {
        Family(&self.definition)
    }
}

impl Family {
    /// The further rules of a family whose draws are not scalars.
    pub(crate) fn joint(self) -> Option<&'static Joint> {
        ALL.iter().copied().find(|joint| joint.family() == self)
    }

    /// How to draw only a part of the support.
    pub(crate) fn marginal(self) -> Rule<Marginal> {
        self.joint().map_or(Err("a scalar has no parts"), |joint| joint.marginal)
    }
}

/// An `int64` parameter with `rank` core axes.
const fn integers(name: &'static str, rank: usize) -> Parameter {
    Parameter { dtype: DType::I64, ..Parameter::real(name, rank) }
}

fn no_limits(_: &[Tensor]) -> Result<Vec<Constraint>> {
    Ok(Vec::new())
}

fn require(holds: Tensor, message: &'static str) -> Constraint {
    Constraint { holds, message }
}
