//! Turns what a closure builds into a body, by finding all that it takes from outside.

use dimwise_shape::{Requirements, describe_shape};

use super::Body;
use crate::ops::{Input, Op};
use crate::random::fold_into_key;
use crate::replace::Rebuilder;
use crate::tensor::next_id;
use crate::{Error, Graph, NodeSet, Result, Selection, Site, Tensor};

/// Bodies may lie this deep in one another. Each level multiplies the size of a derivative.
const MAX_DEPTH: usize = 16;
/// A constant of up to this many elements is copied into a body, where rewrites can see it.
const MAX_LITERAL: i64 = 64;

/// A parameter of a body, and the operand that it stands for.
#[derive(Clone)]
pub(crate) struct Argument {
    pub parameter: Tensor,
    pub value: Tensor,
}

impl Argument {
    /// A parameter for all of `value`.
    pub fn whole(name: &str, value: &Tensor) -> Argument {
        Argument {
            parameter: Input::parameter(name, value.ty().clone()),
            value: value.by_position(),
        }
    }

    /// A parameter for one position along the first axis of `value`.
    pub fn slice(name: &str, value: &Tensor) -> Argument {
        let ty = value.ty().with_axes(value.axes()[1..].into());
        Argument { parameter: Input::parameter(name, ty), value: value.by_position() }
    }
}

/// The moment at which a closure starts to build. What it makes from then on belongs to its body.
pub(super) struct Trace(usize);

impl Trace {
    /// Runs `build` with the user's own lines as the sites of its nodes.
    pub fn run<T>(build: impl FnOnce() -> Result<T>) -> Result<(Trace, T)> {
        Ok((Trace(next_id()), Site::suspend(build)?))
    }

    fn made(&self, node: &Tensor) -> bool {
        let maker = if matches!(node.op(), Op::Output(_)) { &node.inputs()[0] } else { node };
        maker.id() > self.0
    }

    /// `outputs` in terms of `parameters` and of one more for each tensor that they close over.
    ///
    /// In a loop, `step` is the parameter to fold into the keys of the closure's own draws.
    pub fn close(
        &self,
        parameters: &[Tensor],
        outputs: &[Tensor],
        step: Option<&Tensor>,
    ) -> Result<(Vec<Tensor>, Vec<Argument>)> {
        let own: NodeSet = parameters.iter().map(Tensor::id).collect();
        let is_fresh_key =
            |node: &Tensor| step.is_some() && matches!(node.op(), Op::Key(_)) && self.made(node);
        let graph = Graph::since(outputs, self.0).measuring_only(|node| {
            own.contains(&node.id()) || is_fresh_key(node) || (self.made(node) && node.may_fail())
        });
        let (mut rebuilder, mut captures) = (Rebuilder::new(&graph), Vec::new());
        for node in graph.nodes().iter().filter(|node| !own.contains(&node.id())) {
            let is_inside = self.made(node) && !matches!(node.op(), Op::Input(_) | Op::Key(_));
            let new = if is_inside {
                rebuilder.rebuild(node)
            } else if node.is_literal() || node.op().has_results() {
                continue;
            } else {
                captures.push(Argument::whole(node.name().unwrap_or("outer"), node));
                let parameter = &captures[captures.len() - 1].parameter;
                match step.filter(|_| is_fresh_key(node)) {
                    Some(step) => fold_into_key(parameter, step)?,
                    None => parameter.clone(),
                }
            };
            rebuilder.record(node, new);
        }
        let depths = graph.nodes().iter().flat_map(|node| node.op().bodies()).map(Body::depth);
        if depths.max().is_some_and(|depth| depth >= MAX_DEPTH) {
            return Err(Error::value(format!("loops and branches may nest {MAX_DEPTH} deep")));
        }
        Ok((outputs.iter().map(|output| rebuilder.get(output).by_position()).collect(), captures))
    }
}

impl Tensor {
    /// Whether this is a small constant, a size or a range of positions, or a view of one.
    pub(crate) fn is_literal(&self) -> bool {
        let source = match (self.op(), self.inputs()) {
            (Op::Select(_), [source]) => source,
            _ => self,
        };
        match source.op() {
            Op::Constant(_) => source.is_tiny(),
            op => matches!(op, Op::SizeValue(_) | Op::Positions(_)),
        }
    }

    /// Whether the tensor is known to have few elements.
    pub(crate) fn is_tiny(&self) -> bool {
        self.size().as_int().is_some_and(|count| count <= MAX_LITERAL)
    }
}

/// The axes that `a` and `b` have in common. They are two values for `what`, which must agree.
pub(super) fn common_type(what: &str, [a, b]: [(&str, &Tensor); 2]) -> Result<crate::Type> {
    let problem = format!("{what} is {} {}, but {} {}", a.1.ty(), a.0, b.1.ty(), b.0);
    let (a, b) = (a.1, b.1);
    if a.dtype() != b.dtype() {
        return Err(Error::dtype(format!("{problem}; convert one with astype")));
    }
    if a.rank() != b.rank() {
        return Err(Error::shape(problem));
    }
    let paired =
        a.axes().iter().zip(b.axes()).map(|(a, b)| a.pair(b, &mut Requirements::default()));
    let axes = paired.collect::<std::result::Result<_, _>>();
    let mut ty =
        a.ty().with_axes(axes.map_err(|error| Error::shape(format!("{problem}: {error}")))?);
    ty.indexes.take_if(|dim| b.ty().indexes.as_ref() != Some(dim));
    Ok(ty)
}

/// `value` under the axes of `ty`, whose lengths it is required to have.
pub(super) fn conform(what: &str, value: &Tensor, ty: &crate::Type) -> Result<Tensor> {
    let mut needs = Requirements::default();
    for (own, wanted) in value.ty().sizes().zip(ty.sizes()) {
        needs.equal(own, wanted, || {
            let (own, wanted) = (describe_shape(value.axes()), describe_shape(&ty.axes));
            format!("{what} has shape {own}, but must have shape {wanted}")
        })?;
    }
    let fitted =
        Selection::identity(ty.axes.clone()).apply_requiring(&value.by_position(), needs)?;
    Ok(fitted.restated(ty.clone(), &[]))
}
