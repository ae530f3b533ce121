//! Runs a graph once for each lane of a new leading axis.

use dimwise_shape::{Axes, Axis, Requirements, describe_shape, trusting_names};
use smallvec::smallvec;

use crate::contract::distinct_demands;
use crate::ops::{Op, Positions};
use crate::random::fold_into_key;
use crate::tensor::Inputs;
use crate::{
    Coordinate, Error, Graph, IndexMap, NodeMap, NodeSet, Result, Selection, Tensor, Variable,
    operation,
};

/// One node of a graph that is being mapped.
pub(crate) struct Batch<'a> {
    pub node: &'a Tensor,
    /// Its operands, with the lane axis first where they differ between lanes.
    pub inputs: Inputs,
    pub lanes: &'a Axis,
    /// If the node picks a result of one that was mapped, what all of those have become.
    pub results: Option<&'a [Tensor]>,
    is_shared: &'a dyn Fn(&Tensor) -> bool,
}

impl Batch<'_> {
    /// Operand number `at`, if it has the lane axis.
    pub fn operand(&self, at: usize) -> Option<&Tensor> {
        Some(&self.inputs[at]).filter(|new| new.rank() > self.node.inputs()[at].rank())
    }

    /// Operand number `at` with the lane axis, along which it may be a mere broadcast.
    pub fn stretched(&self, at: usize) -> Result<Tensor> {
        self.operand(at)
            .map_or_else(|| stretch(&self.inputs[at], self.lanes), |operand| Ok(operand.clone()))
    }

    /// The node's axes after the lane axis.
    pub fn result_axes(&self) -> Axes {
        with_lanes(self.lanes, self.node.axes())
    }

    /// Runs `build` if any operand has the lane axis.
    pub fn when_batched(&self, build: impl FnOnce() -> Result<Tensor>) -> Result<Option<Tensor>> {
        (0..self.inputs.len()).any(|at| self.operand(at).is_some()).then(build).transpose()
    }

    /// Operand number `at`, with any lane axis moved out to stand just before `rank` others.
    fn padded(&self, at: usize, rank: usize) -> Result<Tensor> {
        let Some(operand) = self.operand(at) else { return Ok(self.inputs[at].clone()) };
        let gap = (operand.rank()..=rank).map(|_| None);
        operand.arrange([Some(0)].into_iter().chain(gap).chain((1..operand.rank()).map(Some)))
    }

    /// The rule for any op with a signature: the lane axis is one more batch axis.
    pub fn by_signature(&self) -> Result<Option<Tensor>> {
        let Some(signature) = self.node.signature() else { return Ok(None) };
        self.when_batched(|| {
            let batch_rank = self.node.rank() - signature.output.len();
            let operands = signature
                .inputs
                .iter()
                .enumerate()
                .map(|(at, cores)| self.padded(at, batch_rank + cores.len()));
            let op = self
                .node
                .op()
                .with_cores(signature.inputs[0].iter().map(|axis| axis + 1).collect());
            let ty = self.node.ty().with_axes(self.result_axes());
            Tensor::new(op, operands.collect::<Result<Inputs>>()?, ty, Requirements::default())
        })
    }

    /// The selection of a node whose index tensors start at operand `first_index`, lane by lane.
    pub fn selection(
        &self,
        map: &IndexMap,
        axes: &[Axis],
        first_index: usize,
        source_has_lanes: bool,
    ) -> Result<Selection> {
        let shift = |variable| match variable {
            Variable::Axis(axis) => Variable::Axis(axis + 1),
            index => index,
        };
        let lane = source_has_lanes.then(|| Coordinate::along(0));
        let coordinates = lane
            .into_iter()
            .chain(map.coordinates.iter().map(|coordinate| coordinate.renumbered(shift)));
        let indices = (first_index..self.inputs.len()).map(|at| self.padded(at, axes.len()));
        Ok(Selection {
            indices: indices.collect::<Result<_>>()?,
            ..Selection::affine(coordinates, with_lanes(self.lanes, axes))
        })
    }

    /// The rule for a key: each lane gets its own, unless the draw is shared.
    pub fn key_for_each_lane(&self) -> Result<Option<Tensor>> {
        let fold = || {
            fold_into_key(
                self.node,
                &Positions::of(smallvec![self.lanes.clone()], Requirements::default())?,
            )
        };
        (!(self.is_shared)(self.node)).then(fold).transpose()
    }
}

fn with_lanes(lanes: &Axis, axes: &[Axis]) -> Axes {
    [lanes].into_iter().chain(axes).cloned().collect()
}

pub(crate) fn stretch(x: &Tensor, lanes: &Axis) -> Result<Tensor> {
    Selection::stretching(x.axes(), with_lanes(lanes, x.axes())).apply(x)
}

impl Graph {
    /// The outputs for each lane of the second tensors of `pairs`, which stand for the first ones and
    /// have one more leading axis. The results have that axis too.
    ///
    /// Each lane draws anew, except for the draws in `shared`.
    #[track_caller]
    pub fn vmap(&self, pairs: &[(Tensor, Tensor)], shared: &[Tensor]) -> Result<Vec<Tensor>> {
        operation("vmap", || {
            if let Some(other) = shared.iter().find(|draw| !draw.is_random()) {
                return Err(Error::value(format!("{other:?} is no draw, so it cannot be shared")));
            }
            let keys: NodeSet = shared.iter().flat_map(own_keys).collect();
            self.map_lanes(pairs, &|key| keys.contains(&key.id()))
        })
    }

    /// As [`Graph::vmap`], with a test for the keys that all lanes share.
    pub(crate) fn map_lanes(
        &self,
        pairs: &[(Tensor, Tensor)],
        is_shared: &dyn Fn(&Tensor) -> bool,
    ) -> Result<Vec<Tensor>> {
        let (lanes, given) = lane_inputs(pairs)?;
        let mut mapped: NodeMap<Tensor> =
            given.iter().zip(pairs).map(|(new, (old, _))| (old.id(), new.clone())).collect();
        map_nodes(self.nodes().iter(), &lanes, &mut mapped, is_shared)?;
        if let Some((symbol, value)) =
            self.measures().iter().find(|(_, value)| mapped.contains_key(&value.id()))
        {
            return Err(Error::shape(format!(
                "the length {symbol}, from {}, would vary from lane to lane",
                value.site()
            )));
        }
        let demands = distinct_demands(self.nodes().iter().chain(&given));
        let finish = |output: &Tensor| {
            let mut new = mapped.get(&output.id()).unwrap_or(output).clone();
            if new.rank() == output.rank() {
                new = trusting_names(|| stretch(&new, &lanes))?;
            }
            let ty = output.ty().with_axes(with_lanes(&lanes, output.axes()));
            Ok(new.restated(ty, &demands).with_by_name(output.is_by_name()))
        };
        self.outputs().iter().map(finish).collect()
    }
}

/// Adds to `mapped` what each of `nodes` becomes if it depends on one that is listed there. That has
/// the lane axis first, or else is the same in every lane and keeps its rank.
pub(crate) fn map_nodes<'a>(
    nodes: impl Iterator<Item = &'a Tensor>,
    lanes: &Axis,
    mapped: &mut NodeMap<Tensor>,
    is_shared: &dyn Fn(&Tensor) -> bool,
) -> Result<()> {
    let mut several: NodeMap<Vec<Tensor>> = NodeMap::default();
    for node in nodes {
        if mapped.contains_key(&node.id()) {
            continue;
        }
        let inputs =
            node.inputs().iter().map(|input| mapped.get(&input.id()).unwrap_or(input).clone());
        let results = node.inputs().first().and_then(|maker| several.get(&maker.id()));
        let step = Batch {
            node,
            inputs: inputs.collect(),
            lanes,
            results: results.map(Vec::as_slice),
            is_shared,
        };
        let has_lanes = (0..step.inputs.len()).any(|at| step.operand(at).is_some());
        let (results, new) = node.shared_site().enter(|| {
            trusting_names(|| match node.op() {
                Op::Scan(scan) if has_lanes => Ok((Some(scan.batch_results(&step)?), None)),
                Op::Cond(cond) if has_lanes => Ok((Some(cond.batch_results(&step)?), None)),
                Op::Callback(callback) if has_lanes => {
                    Ok((Some(callback.batch_results(&step)?), None))
                }
                op => Ok((None, op.primitive().batch(&step)?)),
            })
        })?;
        let new = new.unwrap_or_else(|| node.with_inputs(step.inputs));
        match results {
            Some(results) => _ = several.insert(node.id(), results),
            None if new.id() != node.id() => _ = mapped.insert(node.id(), new.by_position()),
            None => {}
        }
    }
    Ok(())
}

/// The keys of the draws nearest to `x`: its own, if it is one.
fn own_keys(x: &Tensor) -> Vec<usize> {
    let (mut stack, mut seen, mut keys) = (vec![x], NodeSet::default(), Vec::new());
    while let Some(node) = stack.pop() {
        match node.op() {
            _ if !node.is_random() || !seen.insert(node.id()) => {}
            Op::Key(_) => keys.push(node.id()),
            Op::Draw(_) => stack.push(&node.inputs()[0]),
            _ => stack.extend(node.inputs()),
        }
    }
    keys
}

/// The lane axis, and each mapped tensor required to be that axis followed by those of its original.
fn lane_inputs(pairs: &[(Tensor, Tensor)]) -> Result<(Axis, Vec<Tensor>)> {
    let mut lanes: Option<Axis> = None;
    for (old, new) in pairs {
        if new.rank() != old.rank() + 1 {
            let (old, new) = (describe_shape(old.axes()), describe_shape(new.axes()));
            return Err(Error::shape(format!(
                "to map over {old}, a tensor needs one more leading axis, but has {new}"
            )));
        }
        if new.dtype() != old.dtype() {
            return Err(Error::dtype(format!("{} cannot stand for {}", new.ty(), old.ty())));
        }
        lanes = Some(
            lanes
                .as_ref()
                .unwrap_or(&new.axes()[0])
                .pair(&new.axes()[0], &mut Requirements::default())?,
        );
    }
    let lanes = lanes.ok_or_else(|| Error::value("at least one tensor must be mapped"))?;
    let conform = |(old, new): &(Tensor, Tensor)| {
        let (axes, mut needs) = (with_lanes(&lanes, old.axes()), Requirements::default());
        axes.iter()
            .zip(new.axes())
            .try_for_each(|(wanted, own)| wanted.pair(own, &mut needs).map(drop))?;
        Selection::identity(axes).apply_requiring(&new.by_position(), needs)
    };
    let given = pairs.iter().map(conform).collect::<Result<_>>()?;
    Ok((lanes, given))
}
