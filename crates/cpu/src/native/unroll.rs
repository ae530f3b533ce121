//! One step of a loop as scalar operations.

use std::rc::Rc;

use dimwise_graph::control::Body;
use dimwise_graph::ops::{Cond, Map, Op, Scan, Steps, Update, combining};
use dimwise_graph::{AxisSet, Bindings, IndexMap, Lengths, NodeMap, Tensor};
use dimwise_kernels::Level;
use dimwise_scalar::{DType, Reduction, ScalarOp};

use super::tape::{Id, Scalar, Tape};
use super::{Flag, Interface, Role, is_view, linalg};
use crate::place::{Place, for_each_offset};
use crate::program::kernel_of;

/// The most elements in a node that is computed.
pub(super) const MAX_ELEMENTS: usize = 64;
/// The longest tape, which takes some milliseconds to compile.
const MAX_SCALARS: usize = 6000;
/// The tile machine takes about as long for one node as this many scalar operations do.
const SCALARS_PER_NODE: usize = 64;

/// One step of a loop.
pub(super) struct Step {
    pub tape: Tape,
    /// Which scalars are needed.
    pub needed: Vec<bool>,
    /// Each element of each carry, before the step and after it.
    pub carries: Vec<(Id, Id)>,
    /// The elements of each stack that is stored.
    pub stacks: Vec<Vec<Id>>,
    /// Those of the flags that were taken to be set which the step is sure to leave set.
    pub kept: Vec<Flag>,
}

/// Whether [`step`] has a rule for the op.
pub(super) fn knows(op: &Op) -> bool {
    use Op::*;
    matches!(
        op,
        Input(_) | Constant(_) | SizeValue(_) | Positions(_) | Select(_) | Reshape(_) | Output(_)
    ) || matches!(
        op,
        Map(_) | Check(_) | Sample(_) | Scatter(_) | Concatenate(_) | Reduce(_) | Cumulate(_)
    ) || matches!(op, MatMul(_) | Cond(_))
        || matches!(op, Scan(scan) if scan.length().is_some())
        || linalg::knows(op)
}

/// The step, or `None` if it is too large to be quicker as scalar code. It takes `set` for true.
pub(super) fn step(
    body: &Body,
    interface: &Interface,
    set: &[Flag],
    bindings: &Bindings,
    level: Level,
) -> Option<Step> {
    let mut tape = Tape::new(level);
    let guard = tape.number(1.0, DType::Bool);
    let mut unroller = Unroller { tape, bindings, guard, nodes: 0 };
    let parameters = interface.parameters.iter().zip(body.parameters()).enumerate();
    let (mut arguments, mut before) = (Vec::new(), Vec::new());
    for (at, ((role, shape, strides), parameter)) in parameters {
        let place = Place { shape: shape.clone(), strides: strides.clone(), ..Place::default() };
        let mut view = View { source: Source::Parameter(at, parameter.dtype()), place };
        if matches!(role, Role::Carry | Role::Number) {
            // These are in registers, where no index can reach them.
            let mut elements = unroller.elements(&view)?;
            set.iter()
                .filter(|flag| flag.carry == at)
                .for_each(|flag| elements[flag.element] = guard);
            before.extend((*role == Role::Carry).then(|| elements.clone()));
            view = View::of(elements, shape);
        }
        arguments.push(view);
    }
    let outputs = unroller.body(body, &arguments)?;
    let mut after: Vec<_> =
        outputs.iter().map(|view| unroller.elements(view)).collect::<Option<_>>()?;
    let stacks =
        after.split_off(before.len()).into_iter().chain(before.clone()).zip(&interface.is_stacked);
    let stacks: Vec<_> =
        stacks.filter_map(|(elements, is_stacked)| is_stacked.then_some(elements)).collect();
    let kept =
        set.iter().copied().filter(|flag| after[flag.carry][flag.element] == guard).collect();
    let mut carries: Vec<_> = before.concat().into_iter().zip(after.concat()).collect();
    carries.retain(|(before, _)| *before != guard);

    let Unroller { tape, nodes, .. } = unroller;
    let needed = tape.needed_by(carries.iter().map(|(_, next)| *next).chain(stacks.concat()));
    let pays =
        needed.iter().filter(|is_needed| **is_needed).count() <= SCALARS_PER_NODE * (nodes + 1);
    pays.then_some(Step { tape, needed, carries, stacks, kept })
}

#[derive(Clone)]
enum Source {
    Scalars(Rc<[Id]>),
    /// The memory of this parameter of the loop.
    Parameter(usize, DType),
    /// Each element is its own offset.
    Positions,
}

/// The elements of a node.
#[derive(Clone)]
struct View {
    source: Source,
    place: Place,
}

impl View {
    fn of(elements: Vec<Id>, shape: &[usize]) -> View {
        View {
            source: Source::Scalars(elements.into()),
            place: Place::contiguous(None, 0, shape.into()),
        }
    }
}

/// The offset of each element of `place` when it is broadcast to `shape`, if there are few.
fn offsets(place: &Place, shape: &[usize]) -> Option<Vec<isize>> {
    let count = shape.iter().try_fold(1usize, |count, &length| count.checked_mul(length));
    let mut all = Vec::with_capacity(count.filter(|&count| count <= MAX_ELEMENTS)?);
    for_each_offset(shape, [&place.strides_in(shape.len())], [place.offset], |[offset]| {
        all.push(offset)
    });
    Some(all)
}

struct Unroller<'a> {
    tape: Tape,
    bindings: &'a Bindings,
    /// Whether the branches around the current node are all taken.
    guard: Id,
    /// How many nodes that take work were unrolled.
    nodes: usize,
}

impl Unroller<'_> {
    fn body(&mut self, body: &Body, arguments: &[View]) -> Option<Vec<View>> {
        body.demands().iter().try_for_each(|demand| self.bindings.check(demand)).ok()?;
        let mut views: NodeMap<View> =
            body.parameters().iter().map(Tensor::id).zip(arguments.iter().cloned()).collect();
        let mut results: NodeMap<Vec<View>> = NodeMap::default();
        for node in body.graph().nodes().iter().filter(|node| node.name().is_none()) {
            let inputs: Vec<View> =
                node.inputs().iter().filter_map(|x| views.get(&x.id())).cloned().collect();
            match node.op() {
                Op::Cond(cond) => _ = results.insert(node.id(), self.cond(cond, &inputs)?),
                Op::Scan(scan) => _ = results.insert(node.id(), self.scan(scan, &inputs)?),
                Op::Output(output) => {
                    _ = views
                        .insert(node.id(), results[&node.inputs()[0].id()].get(output.0)?.clone())
                }
                _ => _ = views.insert(node.id(), self.node(node, &inputs)?),
            }
            self.nodes += usize::from(!is_view(node));
            if self.tape.scalars.len().max(self.nodes) > MAX_SCALARS {
                return None;
            }
        }
        Some(body.outputs().iter().map(|output| views[&output.id()].clone()).collect())
    }

    fn element(&mut self, source: &Source, offset: isize) -> Option<Id> {
        Some(match source {
            Source::Scalars(all) => *all.get(offset as usize)?,
            Source::Parameter(at, dtype) => self.tape.push(Scalar::Element(*at, offset), *dtype),
            Source::Positions => self.tape.integer(offset as i64),
        })
    }

    fn elements(&mut self, view: &View) -> Option<Vec<Id>> {
        self.broadcast(view, &view.place.shape)
    }

    fn broadcast(&mut self, view: &View, shape: &[usize]) -> Option<Vec<Id>> {
        offsets(&view.place, shape)?
            .into_iter()
            .map(|offset| self.element(&view.source, offset))
            .collect()
    }

    fn broadcast_all(&mut self, views: &[View], shape: &[usize]) -> Option<Vec<Vec<Id>>> {
        views.iter().map(|view| self.broadcast(view, shape)).collect()
    }

    /// For each position along the other axes of `view`, its elements along `axes`.
    fn groups(&mut self, view: &View, axes: AxisSet) -> Option<Vec<Vec<Id>>> {
        let part = |axes: Vec<usize>, offset| {
            let (shape, strides) =
                axes.into_iter().map(|at| (view.place.shape[at], view.place.strides[at])).unzip();
            Place { shape, strides, offset, ..Place::default() }
        };
        let outer = part(axes.others(view.place.shape.len()).collect(), view.place.offset);
        let group = |offset| {
            self.elements(&View {
                source: view.source.clone(),
                place: part(axes.iter().collect(), offset),
            })
        };
        offsets(&outer, &outer.shape)?.into_iter().map(group).collect()
    }

    fn node(&mut self, node: &Tensor, inputs: &[View]) -> Option<View> {
        let (shape, dtype) = (self.bindings.lengths(node).ok()?, node.dtype());
        let elements = match (node.op(), inputs) {
            (Op::Positions(_), _) => {
                return Some(View {
                    source: Source::Positions,
                    place: Place::contiguous(None, 0, shape),
                });
            }
            (Op::Select(select), [source]) => {
                let place = source.place.select(&select.0, shape, 0, self.bindings).ok()?.0;
                return Some(View { place, ..source.clone() });
            }
            _ if shape.iter().try_fold(1usize, |count, &length| count.checked_mul(length))?
                > MAX_ELEMENTS =>
            {
                return None;
            }
            _ if shape.contains(&0) => Vec::new(),
            (Op::Constant(constant), _) => constant
                .0
                .bytes()
                .chunks(dtype.bytes())
                .map(|bytes| self.tape.constant(bytes, dtype))
                .collect(),
            (Op::SizeValue(size), _) => vec![self.tape.integer(self.bindings.get(&size.0)?)],
            (Op::Reshape(_), [source]) => self.elements(source)?,
            (Op::Select(select), [source, indices @ ..]) => {
                let offsets = self.indexed(&source.place, &select.0, indices, &shape)?;
                offsets
                    .into_iter()
                    .map(|offset| self.gather(source, offset))
                    .collect::<Option<_>>()?
            }
            (Op::Map(Map(ScalarOp::WrapIndex)), [index, length]) => {
                let pairs =
                    self.broadcast(index, &shape)?.into_iter().zip(self.broadcast(length, &shape)?);
                pairs.map(|(index, length)| self.wrap(index, length)).collect()
            }
            (Op::Map(Map(op)), _) => {
                let arguments = self.broadcast_all(inputs, &shape)?;
                self.tape.map(*op, &arguments)
            }
            (Op::Sample(_), _) => {
                let arguments = self.broadcast_all(inputs, &shape)?;
                self.tape.call(kernel_of(node, self.tape.level)?.0, &arguments, dtype)
            }
            (Op::Check(_), [value, holds]) => {
                self.elements(holds)?
                    .into_iter()
                    .for_each(|holds| self.tape.check(holds, self.guard));
                self.broadcast(value, &shape)?
            }
            (Op::Scatter(scatter), [target, values, indices @ ..]) => {
                let mut all = self.elements(target)?;
                let whole = Place::contiguous(None, 0, shape.clone());
                let offsets = self.indexed(&whole, &scatter.map, indices, &values.place.shape)?;
                for (offset, value) in offsets.into_iter().zip(self.elements(values)?) {
                    self.write(&mut all, offset, value, scatter.update)?;
                }
                all
            }
            (Op::Concatenate(join), _) => {
                let inner: AxisSet = (join.axis..shape.len()).collect();
                let pieces: Vec<_> =
                    inputs.iter().map(|piece| self.groups(piece, inner)).collect::<Option<_>>()?;
                (0..pieces[0].len())
                    .flat_map(|row| pieces.iter().flat_map(move |piece| &piece[row]))
                    .copied()
                    .collect()
            }
            (Op::Reduce(reduce), [x]) => {
                let identity =
                    self.tape.number(f64::from(reduce.reduction == Reduction::Product), dtype);
                let groups = self.groups(x, reduce.axes)?;
                groups
                    .iter()
                    .map(|group| {
                        self.tape.fold(combining(reduce.reduction), group).unwrap_or(identity)
                    })
                    .collect()
            }
            (Op::Cumulate(op), [x]) => {
                let (mut all, inner) =
                    (self.elements(x)?, shape[op.axis + 1..].iter().product::<usize>());
                for at in (0..all.len()).filter(|at| at / inner % shape[op.axis] > 0) {
                    all[at] = self.tape.apply(combining(op.reduction), &[all[at - inner], all[at]]);
                }
                all
            }
            _ => self.by_cores(node, inputs, &shape)?,
        };
        Some(View::of(elements, &shape))
    }

    /// An op with trailing core axes, for each batch element in turn.
    fn by_cores(&mut self, node: &Tensor, inputs: &[View], shape: &[usize]) -> Option<Vec<Id>> {
        let signature = node.signature()?;
        let batch = &shape[..shape.len() - signature.output.len()];
        let (mut stacks, mut shapes) = (Vec::new(), Vec::new());
        for (view, cores) in inputs.iter().zip(&signature.inputs) {
            shapes.push(&view.place.shape[view.place.shape.len() - cores.len()..]);
            let whole: Lengths = batch.iter().chain(shapes[shapes.len() - 1]).copied().collect();
            let place = Place {
                strides: view.place.strides_in(whole.len()),
                shape: whole,
                ..view.place.clone()
            };
            let cores = (batch.len()..place.shape.len()).collect();
            stacks.push(self.groups(&View { place, ..view.clone() }, cores)?);
        }
        let mut all = Vec::new();
        for at in 0..batch.iter().product() {
            let operands: Vec<_> =
                stacks.iter().map(|stack| &stack[at][..]).zip(shapes.iter().copied()).collect();
            all.extend(linalg::compute(&mut self.tape, node, &operands)?);
        }
        Some(all)
    }

    /// The offset in `place` of each element of a selection that has this shape.
    fn indexed(
        &mut self,
        place: &Place,
        map: &IndexMap,
        indices: &[View],
        shape: &[usize],
    ) -> Option<Vec<Id>> {
        let (affine, scales) =
            place.select(map, shape.into(), indices.len(), self.bindings).ok()?;
        let mut all: Vec<Id> =
            offsets(&affine, shape)?.into_iter().map(|at| self.tape.integer(at as i64)).collect();
        for (index, scale) in indices.iter().zip(scales) {
            let scale = self.tape.integer(scale);
            for (offset, index) in all.iter_mut().zip(self.broadcast(index, shape)?) {
                let moved = self.tape.apply(ScalarOp::Multiply, &[index, scale]);
                *offset = self.tape.apply(ScalarOp::Add, &[*offset, moved]);
            }
        }
        Some(all)
    }

    /// `value` if it is from `low` to `high`. Else the step fails, and until then it is `low`.
    fn within(&mut self, value: Id, low: Id, high: Id) -> Id {
        let bounds =
            [[low, value], [value, high]].map(|pair| self.tape.apply(ScalarOp::LessEqual, &pair));
        let holds = self.tape.apply(ScalarOp::BitwiseAnd, &bounds);
        self.tape.check(holds, self.guard);
        self.tape.apply(ScalarOp::Where, &[holds, value, low])
    }

    fn wrap(&mut self, index: Id, length: Id) -> Id {
        let [zero, one] = [0, 1].map(|value| self.tape.integer(value));
        let is_negative = self.tape.apply(ScalarOp::Less, &[index, zero]);
        let from_end = self.tape.apply(ScalarOp::Add, &[index, length]);
        let wrapped = self.tape.apply(ScalarOp::Where, &[is_negative, from_end, index]);
        let last = self.tape.apply(ScalarOp::Subtract, &[length, one]);
        self.within(wrapped, zero, last)
    }

    fn gather(&mut self, view: &View, offset: Id) -> Option<Id> {
        let Place { shape, strides, offset: start, .. } = &view.place;
        if shape.contains(&0) {
            return None;
        }
        let spans =
            shape.iter().zip(strides).map(|(&length, stride)| (length as isize - 1) * stride);
        let low = start + spans.clone().map(|span| span.min(0)).sum::<isize>();
        let high = start + spans.map(|span| span.max(0)).sum::<isize>();
        let [least, most] = [low, high].map(|bound| self.tape.integer(bound as i64));
        let offset = self.within(offset, least, most);
        Some(match (&view.source, self.tape.as_integer(offset)) {
            (source, Some(known)) => self.element(source, known as isize)?,
            (Source::Positions, None) => offset,
            (Source::Parameter(at, dtype), None) => {
                self.tape.push(Scalar::Gathered(*at, offset), *dtype)
            }
            (Source::Scalars(all), None) => {
                (low + 1..=high).fold(all[low as usize], |other, at| {
                    let is_here = self.is_at(offset, at as usize);
                    self.tape.apply(ScalarOp::Where, &[is_here, all[at as usize], other])
                })
            }
        })
    }

    fn is_at(&mut self, offset: Id, at: usize) -> Id {
        let at = self.tape.integer(at as i64);
        self.tape.apply(ScalarOp::Equal, &[offset, at])
    }

    /// Updates the one of `all` that is at `offset`.
    fn write(&mut self, all: &mut [Id], offset: Id, value: Id, update: Update) -> Option<()> {
        let known = self.tape.as_integer(offset).map(|at| at as usize);
        for at in known.map_or(0..all.len(), |at| at..at.saturating_add(1)) {
            let old = *all.get(at)?;
            let new = if update == Update::Add {
                self.tape.apply(ScalarOp::Add, &[old, value])
            } else {
                value
            };
            let is_here = self.is_at(offset, at);
            all[at] = self.tape.apply(ScalarOp::Where, &[is_here, new, old]);
        }
        Some(())
    }

    /// Computes both branches and picks. The checks of the one that is not taken do not count.
    fn cond(&mut self, cond: &Cond, inputs: &[View]) -> Option<Vec<View>> {
        let (holds, outer) = (self.elements(&inputs[0])?[0], self.guard);
        let fails = self.tape.apply(ScalarOp::Invert, &[holds]);
        let mut sides = Vec::new();
        for (body, is_taken) in cond.branches.iter().zip([holds, fails]) {
            self.guard = self.tape.apply(ScalarOp::BitwiseAnd, &[outer, is_taken]);
            sides.push(self.body(body, &inputs[1..])?);
        }
        self.guard = outer;
        let pick = |(a, b): (&View, &View)| {
            let (first, second) = (self.elements(a)?, self.elements(b)?);
            let picked = self.tape.map(ScalarOp::Where, &[vec![holds; first.len()], first, second]);
            Some(View::of(picked, &a.place.shape))
        };
        sides[0].iter().zip(&sides[1]).map(pick).collect()
    }

    /// Writes out every step of a short scan.
    fn scan(&mut self, scan: &Scan, inputs: &[View]) -> Option<Vec<View>> {
        let Steps::Along { axis, reverse } = &scan.steps else { return None };
        let length = usize::try_from(self.bindings.get(axis.size())?)
            .ok()
            .filter(|n| (1..=MAX_ELEMENTS).contains(n))?;
        let (mut arguments, mut rows) = (inputs.to_vec(), Vec::new());
        for step in 0..length {
            let position = if *reverse { length - 1 - step } else { step };
            for at in scan.carries..scan.carries + scan.sequences {
                let View { source, mut place } = inputs[at].clone();
                place.shape.remove(0);
                place.offset += place.strides.remove(0) * position as isize;
                arguments[at] = View { source, place };
            }
            let mut outputs = self.body(&scan.body, &arguments)?;
            outputs[..scan.carries].swap_with_slice(&mut arguments[..scan.carries]);
            outputs.rotate_left(scan.carries);
            rows.insert(if *reverse { 0 } else { step }, outputs);
        }
        arguments.truncate(scan.carries);
        for (at, first) in rows[0].iter().enumerate() {
            let elements: Vec<_> =
                rows.iter().map(|row| self.elements(&row[at])).collect::<Option<_>>()?;
            arguments
                .push(View::of(elements.concat(), &[&[length], &first.place.shape[..]].concat()));
        }
        Some(arguments)
    }
}
