//! What defines a family of distributions, and the list of them all.

use std::fmt;
use std::hash::{Hash, Hasher};

use dimwise_scalar::DType;
use dimwise_shape::{Axes, Requirements};

use super::{Noise, multivariate, univariate};
use crate::{Error, Result, Tensor};

/// One parameter of a family.
pub(crate) struct Parameter {
    pub name: &'static str,
    /// The number of its core axes.
    pub rank: usize,
    /// What it is converted to.
    pub dtype: DType,
    /// Whether a float draw, with its noise held fixed, moves with it without jumps.
    pub is_smooth: bool,
}

impl Parameter {
    /// A `float64` parameter with `rank` core axes.
    pub const fn real(name: &'static str, rank: usize) -> Parameter {
        Parameter { name, rank, dtype: DType::F64, is_smooth: true }
    }

    /// The same parameter, in which a draw has no derivative.
    pub const fn rough(self) -> Parameter {
        Parameter { is_smooth: false, ..self }
    }
}

/// A condition that the parameters must meet.
pub(crate) struct Constraint {
    /// Whether it holds, for each batch element.
    pub holds: Tensor,
    /// What to say if it does not. It names the parameter.
    pub message: &'static str,
}

/// Everything about one family, in one place. All its tensors broadcast by position.
pub(crate) struct Definition {
    /// NumPy's name for it, or else SciPy's.
    pub name: &'static str,
    pub parameters: &'static [Parameter],
    pub dtype: DType,
    /// The number of axes of one draw.
    pub support_rank: usize,
    /// Those axes.
    pub support: fn(&[Tensor], &mut Requirements) -> Result<Axes>,
    /// A draw whose parameters break one of these is an error, and a log-density is minus infinity.
    pub constraints: fn(&[Tensor]) -> Result<Vec<Constraint>>,
    /// What a draw needs besides, though the log-density is known without it.
    pub limits: fn(&[Tensor]) -> Result<Vec<Constraint>>,
    /// A draw, spelled out in ops that a back end runs. It must end for any parameters at all.
    pub sample: fn(&Noise, &[Tensor]) -> Result<Tensor>,
    /// The log-density of a value for each batch element, given valid parameters: minus infinity
    /// outside the support.
    pub log_density: fn(&Tensor, &[Tensor]) -> Result<Tensor>,
}

/// A family of distributions.
#[derive(Clone, Copy)]
pub struct Family(pub(crate) &'static Definition);

impl Family {
    /// Every family.
    pub fn all() -> impl Iterator<Item = Family> {
        let joint = multivariate::ALL.iter().map(|joint| &joint.definition);
        univariate::ALL.iter().copied().chain(joint).map(Family)
    }

    /// The family of this name.
    pub fn named(name: &str) -> Result<Family> {
        let found = Family::all().find(|family| family.name() == name);
        found.ok_or_else(|| Error::value(format!("there is no distribution {name:?}")))
    }

    /// NumPy's name for the family, or else SciPy's.
    pub fn name(self) -> &'static str {
        self.0.name
    }

    /// The names of the parameters, in order.
    pub fn parameter_names(self) -> impl Iterator<Item = &'static str> {
        self.0.parameters.iter().map(|parameter| parameter.name)
    }

    /// The number of core axes of each parameter.
    pub(crate) fn parameter_ranks(self) -> Vec<usize> {
        self.0.parameters.iter().map(|parameter| parameter.rank).collect()
    }

    /// All that a draw needs of its parameters.
    pub(super) fn conditions(self, parameters: &[Tensor]) -> Result<Vec<Constraint>> {
        let mut conditions = (self.0.constraints)(parameters)?;
        conditions.extend((self.0.limits)(parameters)?);
        Ok(conditions)
    }

    /// A draw, with its parameters checked, spelled out in ops that a back end runs.
    pub(crate) fn sample(self, noise: &Noise, parameters: &[Tensor]) -> Result<Tensor> {
        self.checked(&(self.0.sample)(noise, parameters)?, parameters)
    }

    /// `draw`, which fails the call where its parameters are not valid.
    pub(super) fn checked(self, draw: &Tensor, parameters: &[Tensor]) -> Result<Tensor> {
        self.conditions(parameters)?.into_iter().try_fold(
            draw.clone(),
            |draw, Constraint { holds, message }| {
                let support = (0..self.0.support_rank).map(|_| None);
                draw.check(&holds.arrange((0..holds.rank()).map(Some).chain(support))?, message)
            },
        )
    }
}

impl PartialEq for Family {
    fn eq(&self, other: &Family) -> bool {
        self.name() == other.name()
    }
}

impl Eq for Family {}

impl Hash for Family {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name().hash(state);
    }
}

impl fmt::Debug for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
