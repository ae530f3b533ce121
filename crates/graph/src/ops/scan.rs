use dimwise_shape::{Axis, Size};

use super::{Primitive, call};
use crate::control::Body;
use crate::derive::{Backward, Pulled};
use crate::vmap::Batch;
use crate::{Result, Signature, Tensor, Type};

/// How many steps a loop takes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Steps {
    /// One for each position along an axis.
    Along {
        /// The first axis of the sequences and of the stacked results.
        axis: Axis,
        /// Whether the last position comes first.
        reverse: bool,
    },
    /// Until the first carry, a boolean, is false. The second carry counts the steps.
    While,
}

impl Steps {
    pub(crate) fn length(&self) -> Option<&Size> {
        match self {
            Steps::Along { axis, .. } => Some(axis.size()),
            Steps::While => None,
        }
    }
}

/// A loop.
///
/// Its operands, and so its body's parameters, are the carries, the sequences of which each step gets
/// one slice, and the invariants. The body gives the next carries and then any other outputs.
///
/// Its results are the last carries and then, if it runs along an axis, those other outputs stacked,
/// and the history of each carry: its values at the start of each step.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Scan {
    /// One step.
    pub body: Body,
    /// How many steps there are.
    pub steps: Steps,
    /// The number of carries.
    pub carries: usize,
    /// The number of sequences.
    pub sequences: usize,
}

impl Scan {
    /// The number of carries that a `while` loop has for its own use.
    pub(crate) const WHILE_CARRIES: usize = 2;

    /// The number of steps, if it is known before the first.
    pub fn length(&self) -> Option<&Size> {
        self.steps.length()
    }

    /// Whether it merely runs its body once.
    pub fn is_region(&self) -> bool {
        self.carries + self.sequences == 0 && self.length().is_some_and(|length| length.is(1))
    }

    pub(crate) fn result_types(&self) -> Vec<Type> {
        let carries = &self.body.parameters()[..self.carries];
        let mut types: Vec<Type> = carries.iter().map(|carry| carry.ty().clone()).collect();
        if let Steps::Along { axis, .. } = &self.steps {
            let stacked = |x: &Tensor| x.ty().with_axes([axis].into_iter().chain(x.axes()).cloned().collect());
            types.extend(self.body.outputs()[self.carries..].iter().chain(carries).map(stacked));
        }
        types
    }
}

impl Primitive for Scan {
    fn name(&self) -> &'static str {
        match self.steps {
            _ if self.is_region() => "region",
            Steps::Along { .. } => "scan",
            Steps::While => "while_loop",
        }
    }

    fn signature(&self, _: &Tensor) -> Option<Signature> {
        None
    }

    fn describe(&self, operands: &[String]) -> String {
        if self.is_region() {
            return call(self.name(), operands, []);
        }
        let (carries, rest) = operands.split_at(self.carries);
        let (sequences, invariants) = rest.split_at(self.sequences);
        let groups = [("carries", carries), ("xs", sequences), ("invariants", invariants)];
        let groups = groups.into_iter().filter(|(_, group)| !group.is_empty());
        let mut parts: Vec<_> = groups.map(|(name, group)| format!("{name}=[{}]", group.join(", "))).collect();
        if let Steps::Along { axis, reverse } = &self.steps {
            parts.push(format!("length={axis}"));
            parts.extend(reverse.then(|| "reverse".into()));
        }
        call(self.name(), &parts, [])
    }

    fn backward(&self, step: &Backward) -> Result<Pulled> {
        match &self.steps {
            Steps::Along { axis, reverse } => self.pull_back_along(step, axis, *reverse),
            Steps::While => self.pull_back_while(step),
        }
    }

    /// The sweep asks for all results at once, through `batch_results`.
    fn batch(&self, _: &Batch) -> Result<Option<Tensor>> {
        Ok(None)
    }
}
