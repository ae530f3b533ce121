use dimwise_scalar::DType;
use dimwise_shape::{Axis, Size};

use super::{Op, Primitive, Scan, Steps};
use crate::control::Body;
use crate::derive::{Backward, Pulled};
use crate::vmap::Batch;
use crate::{Result, Signature, Tensor, Type};

/// One result of its operand, which is a loop, a branch or a callback.
///
/// Such a node has several results and no value of its own. Nothing but this op may use it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Output(pub usize);

/// The type that a node with several results has itself.
pub(crate) fn no_value() -> Type {
    Type::scalar(DType::Bool)
}

impl Primitive for Output {
    fn name(&self) -> &'static str {
        "output"
    }

    fn signature(&self, _: &Tensor) -> Option<Signature> {
        None
    }

    fn describe(&self, operands: &[String]) -> String {
        format!("{}.{}", operands[0], self.0)
    }

    /// The sweep hands the cotangents of all results to their node at once.
    fn backward(&self, _: &Backward) -> Result<Pulled> {
        Ok(Pulled::new())
    }

    fn batch(&self, step: &Batch) -> Result<Option<Tensor>> {
        Ok(step.results.map(|results| results[self.0].clone()))
    }
}

impl Op {
    /// Whether the op has several results, which [`Output`] nodes pick out.
    pub fn has_results(&self) -> bool {
        matches!(self, Op::Scan(_) | Op::Cond(_) | Op::Callback(_))
    }

    /// The type of each result of an op that has several.
    pub fn result_types(&self) -> Vec<Type> {
        match self {
            Op::Scan(scan) => scan.result_types(),
            Op::Cond(cond) => cond.branches[0].outputs().iter().map(|x| x.ty().clone()).collect(),
            Op::Callback(callback) => callback.types.clone(),
            _ => Vec::new(),
        }
    }

    /// The graphs within the op.
    pub fn bodies(&self) -> &[Body] {
        match self {
            Op::Scan(scan) => std::slice::from_ref(&scan.body),
            Op::Cond(cond) => &cond.branches,
            _ => &[],
        }
    }

    pub(crate) fn bodies_mut(&mut self) -> &mut [Body] {
        match self {
            Op::Scan(scan) => std::slice::from_mut(&mut scan.body),
            Op::Cond(cond) => &mut cond.branches,
            _ => &mut [],
        }
    }

    /// Visits the sizes that an op with several results takes from outside.
    pub(super) fn for_each_inner_size(&self, visit: &mut dyn FnMut(&Size)) {
        self.bodies().iter().flat_map(Body::symbols).for_each(|symbol| visit(&symbol.clone().into()));
        match self {
            Op::Scan(scan) => scan.length().into_iter().for_each(visit),
            Op::Callback(callback) => callback.types.iter().flat_map(Type::sizes).for_each(visit),
            _ => {}
        }
    }

    /// Replaces the sizes that an op with several results takes from outside.
    pub(super) fn replace_inner_sizes(&mut self, replace: &dyn Fn(&Size) -> Size) {
        self.bodies_mut().iter_mut().for_each(|body| *body = body.with_sizes(replace));
        let restate = |axis: &mut Axis| *axis = axis.restated(replace(axis.size()));
        match self {
            Op::Scan(Scan { steps: Steps::Along { axis, .. }, .. }) => restate(axis),
            Op::Callback(callback) => callback.types.iter_mut().flat_map(|ty| &mut ty.axes).for_each(restate),
            _ => {}
        }
    }
}

impl Tensor {
    /// Every result of a node that has several.
    pub(crate) fn results(&self) -> Vec<Tensor> {
        self.op().result_types().into_iter().enumerate().map(|(at, ty)| self.output(at, ty)).collect()
    }

    /// One result of a node that has several.
    pub(crate) fn result(&self, at: usize) -> Tensor {
        self.output(at, self.op().result_types().swap_remove(at))
    }

    fn output(&self, at: usize, ty: Type) -> Tensor {
        let inputs = [self.by_position()].into_iter().collect();
        Tensor::assemble(Output(at).into(), inputs, ty, Vec::new(), self.shared_site())
    }
}
