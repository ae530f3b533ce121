//! Turns a schedule into actions, for known sizes and strides.
//!
//! Planning stops at each size that depends on data, and goes on once the actions so far have run.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use dimwise_graph::ops::{Op, Update};
use dimwise_graph::{Array, Bindings, Error, IndexMap, Lengths, Result, Strides, Type};
use dimwise_kernels::Reducer;
use dimwise_scalar::DType;
use dimwise_shape::Symbol;
use rustc_hash::FxHashMap;
use smallvec::smallvec;

use crate::action::{Action, Wrapping};
use crate::control::{Branching, Foreign, Looping};
use crate::fusion::{Group, Sink, Value};
use crate::nest::{Nest, Operand, Use};
use crate::place::{IndexStrides, Place};
use crate::pool::Pool;
use crate::program::{Access, Program};
use crate::routine::{Routine, takes_strides};
use crate::schedule::{Schedule, Step};
use crate::short::Short;
use crate::steady::Order;

/// A region that the call must allocate.
#[derive(Clone, Copy)]
pub(crate) struct Slot {
    pub region: usize,
    pub bytes: usize,
    /// Whether it may become a result, and so must have exactly this size.
    pub escapes: bool,
}

/// A result of the function: all of one slot.
pub(crate) struct Output {
    pub region: usize,
    pub dtype: DType,
    pub shape: Lengths,
}

pub(crate) enum Ending {
    Return(Vec<Output>),
    /// Read this symbol's value from this place, and plan on.
    Measure(Symbol, Place),
}

/// Actions that can be planned without looking at any more data.
pub(crate) struct Segment {
    pub slots: Vec<Slot>,
    pub actions: Vec<Action>,
    pub ending: Ending,
}

impl Segment {
    /// The bytes of the slots that may become results, or else of the others.
    pub fn bytes(&self, escapes: bool) -> usize {
        let slots = self.slots.iter().filter(|slot| slot.escapes == escapes);
        slots.fold(0, |sum, slot| sum.saturating_add(slot.bytes))
    }
}

#[derive(Clone)]
pub(crate) struct Planner {
    pub bindings: Bindings,
    next_step: usize,
    places: Vec<Option<Place>>,
    /// The slot that each value gives back when it dies.
    owned: Vec<Option<Slot>>,
    /// Slots that are not in use, as their size and region.
    free: BTreeSet<(usize, usize)>,
    next_region: usize,
    /// The slots that may still become results, by their regions.
    escaping: FxHashMap<usize, Slot>,
}

impl Planner {
    /// Starts a plan whose first regions hold `leaves`: each a layout, and its value if that is used.
    pub fn new(
        schedule: &Schedule,
        bindings: Bindings,
        leaves: &[(Option<Value>, Place)],
    ) -> Planner {
        let mut places = vec![None; schedule.values.nodes.len()];
        for (region, (value, place)) in leaves.iter().enumerate() {
            if let Some(value) = *value {
                places[value] =
                    Some(Place { region: place.region.map(|_| region), ..place.clone() });
            }
        }
        let owned = vec![None; places.len()];
        Planner {
            bindings,
            next_step: 0,
            places,
            owned,
            free: BTreeSet::new(),
            next_region: leaves.len(),
            escaping: FxHashMap::default(),
        }
    }

    pub fn next_segment(&mut self, schedule: &Schedule) -> Result<Segment> {
        let mut pass = Pass {
            schedule,
            state: self,
            slots: Vec::new(),
            actions: Vec::new(),
            temporary: Vec::new(),
            piece_starts: FxHashMap::default(),
        };
        let ending = pass.plan_steps()?;
        Ok(Segment { slots: pass.slots, actions: pass.actions, ending })
    }
}

struct Pass<'a> {
    schedule: &'a Schedule,
    state: &'a mut Planner,
    slots: Vec<Slot>,
    actions: Vec<Action>,
    /// Slots that only the current step needs.
    temporary: Vec<Slot>,
    piece_starts: FxHashMap<Value, Vec<usize>>,
}

impl Pass<'_> {
    fn plan_steps(&mut self) -> Result<Ending> {
        let schedule = self.schedule;
        while let Some(step) = schedule.steps.get(self.state.next_step) {
            let mut ending = None;
            match step {
                Step::Whole(value) => self
                    .plan_whole(*value)
                    .map_err(|error| error.at(schedule.values.nodes[*value].site()))?,
                Step::Loop(group, program) => self.plan_loop(group, program)?,
                Step::Measure(symbol, value) => {
                    ending = Some(Ending::Measure(symbol.clone(), self.in_memory(*value, false)?))
                }
            }
            let dead = schedule.dying[self.state.next_step]
                .iter()
                .filter_map(|&value| self.state.owned[value]);
            self.state
                .free
                .extend(dead.chain(self.temporary.drain(..)).map(|slot| (slot.bytes, slot.region)));
            self.state.next_step += 1;
            if let Some(ending) = ending {
                return Ok(ending);
            }
        }
        schedule
            .outputs
            .iter()
            .map(|&value| self.plan_output(value))
            .collect::<Result<_>>()
            .map(Ending::Return)
    }

    fn lengths(&self, value: Value) -> Result<Lengths> {
        self.state.bindings.lengths(&self.schedule.values.nodes[value])
    }

    fn place(&self, value: Value) -> &Place {
        self.state.places[value].as_ref().expect("a schedule computes each value before its use")
    }

    /// A slot for the elements of `value`, and a contiguous place in it with the given shape.
    fn reserve(&mut self, value: Value, shape: Lengths, escapes: bool) -> Result<(Slot, Place)> {
        let node = &self.schedule.values.nodes[value];
        let needed =
            Array::bytes_needed(node.dtype(), &shape).map_err(|error| error.at(node.site()))?;
        let slot = self.reserve_bytes(needed, escapes);
        Ok((slot, Place::contiguous(Some(slot.region), node.dtype().bytes(), shape)))
    }

    fn reserve_bytes(&mut self, needed: usize, escapes: bool) -> Slot {
        // Scratch is a whole number of the widest elements, so that it can hold any dtype.
        let bytes = if escapes { needed } else { needed.next_multiple_of(8) };
        let fitting = self.state.free.range((bytes, 0)..).next().copied().filter(|_| !escapes);
        match fitting {
            Some((bytes, region)) => {
                self.state.free.remove(&(bytes, region));
                Slot { region, bytes, escapes }
            }
            None => {
                let slot = Slot { region: self.state.next_region, bytes, escapes };
                self.state.next_region += 1;
                self.slots.push(slot);
                slot
            }
        }
    }

    /// Gives `value` memory of its own, and returns the region.
    fn allocate(&mut self, value: Value) -> Result<usize> {
        let (slot, place) =
            self.reserve(value, self.lengths(value)?, self.schedule.escapes[value])?;
        self.state.escaping.extend(slot.escapes.then_some((slot.region, slot)));
        (self.state.owned[value], self.state.places[value]) = (Some(slot), Some(place));
        Ok(slot.region)
    }

    /// Gives `value` memory of its own that starts as a copy of `source`.
    fn allocate_copy(&mut self, value: Value, source: Value) -> Result<()> {
        let region = self.allocate(value)?;
        self.actions.push(Action::Copy(region, self.place(source).clone()));
        Ok(())
    }

    /// The place of `value`, or of a copy for this step if it is not in memory or not as contiguous
    /// as it must be.
    fn in_memory(&mut self, value: Value, must_be_contiguous: bool) -> Result<Place> {
        let place = self.place(value).clone();
        if place.region.is_some() && (!must_be_contiguous || place.is_contiguous()) {
            return Ok(place);
        }
        let copy = self.temporary(value)?;
        self.actions.extend(copy.region.map(|region| Action::Copy(region, place)));
        Ok(copy)
    }

    /// Room for the elements of `value`, for this step alone.
    fn temporary(&mut self, value: Value) -> Result<Place> {
        let (slot, place) = self.reserve(value, self.place(value).shape.clone(), false)?;
        self.temporary.push(slot);
        Ok(place)
    }

    fn select(
        &self,
        source: Value,
        map: &IndexMap,
        shape_of: Value,
        indices: usize,
    ) -> Result<(Place, IndexStrides)> {
        self.place(source).select(map, self.lengths(shape_of)?, indices, &self.state.bindings)
    }

    fn plan_whole(&mut self, value: Value) -> Result<()> {
        let (node, inputs) =
            (&self.schedule.values.nodes[value], &self.schedule.values.inputs[value]);
        match node.op() {
            Op::Input(_) | Op::Constant(_) | Op::Output(_) => {}
            op if op.has_results() => self.plan_control(value)?,
            Op::SizeValue(size) => {
                let action =
                    Action::Size(self.allocate(value)?, self.state.bindings.eval(&size.0)?);
                self.actions.push(action);
            }
            Op::Key(key) => {
                let action = Action::Key(self.allocate(value)?, key.clone());
                self.actions.push(action);
            }
            Op::Positions(_) => {
                let shape = self.lengths(value)?;
                require_countable(&shape)?;
                self.state.places[value] = Some(Place::contiguous(None, 8, shape));
            }
            Op::Select(select) => {
                self.state.places[value] = Some(self.select(inputs[0], &select.0, value, 0)?.0)
            }
            Op::Reshape(_) => match self.place(inputs[0]).reshaped(&self.lengths(value)?) {
                Some(view) => self.state.places[value] = Some(view),
                None => self.allocate_copy(value, inputs[0])?,
            },
            Op::Draw(_) | Op::Barrier(_) => {
                return Err(Error::value("this op must be spelled out before it is scheduled"));
            }
            op => {
                let is_steady = self.schedule.values.is_steady && node.dtype().is_float();
                let packs = !takes_strides(op) || (is_steady && matches!(op, Op::Solve(_)));
                let operands = inputs.iter().map(|&input| self.in_memory(input, packs));
                let operands = operands.collect::<Result<_>>()?;
                self.allocate(value)?;
                self.actions.push(Action::Routine(Routine {
                    node: node.clone(),
                    operands,
                    result: self.place(value).clone(),
                    wanted: self.part_read(value).unwrap_or(0..usize::MAX),
                    is_steady,
                }));
            }
        }
        Ok(())
    }

    /// The positions along the last axis of a sort that its sole reader takes, if they are known yet.
    fn part_read(&self, sort: Value) -> Option<Range<usize>> {
        let (values, bindings) = (&self.schedule.values, &self.state.bindings);
        let reader = &values.nodes[*values.sole_readers.get(&sort)?];
        let Op::Select(select) = reader.op() else { return None };
        let length = |axis: usize| bindings.get(reader.axes()[axis].size());
        let [first, last] = select.0.coordinates.last()?.ends(length, |size| bindings.get(size))?;
        Some(first.try_into().ok()?..last.checked_add(1)?.try_into().ok()?)
    }

    /// Plans a node with several results, and gives the values that pick them their places.
    fn plan_control(&mut self, value: Value) -> Result<()> {
        let schedule = self.schedule;
        let (node, inputs, control) = (
            &schedule.values.nodes[value],
            &schedule.values.inputs[value],
            &schedule.controls[&value],
        );
        let types = node.op().result_types();
        let (mut results, mut repeats) = (vec![None::<Place>; types.len()], Vec::new());
        for &(at, output) in &control.outputs {
            let region = self.allocate(output)?;
            match &results[at] {
                Some(first) => repeats.push(Action::Copy(region, first.clone())),
                None => results[at] = Some(self.place(output).clone()),
            }
        }
        let (carries, sequences) = match node.op() {
            Op::Scan(scan) => (scan.carries, scan.carries..scan.carries + scan.sequences),
            _ => (0, 0..0),
        };
        let mut operands = Vec::new();
        for (at, &input) in inputs.iter().enumerate() {
            let place = self.place(input).clone();
            operands.push(if at < carries {
                let carry = results[at].take().map_or_else(|| self.temporary(input), Ok)?;
                self.actions.extend(carry.region.map(|region| Action::Copy(region, place)));
                carry
            } else if sequences.contains(&at) && place.shape.len() == 1 {
                place
            } else {
                self.in_memory(input, false)?
            });
        }
        let bindings = &self.state.bindings;
        self.actions.push(match node.op() {
            Op::Scan(scan) => {
                let stacks = results.split_off(carries);
                Action::Looping(
                    Looping::new(scan, &control.bodies[0], bindings, operands, stacks)?.into(),
                )
            }
            Op::Callback(callback) => {
                let shape =
                    |ty: &Type| ty.sizes().map(|size| Ok(bindings.eval(size)? as usize)).collect();
                let shapes = types.iter().map(shape).collect::<Result<_>>()?;
                Action::Foreign(
                    Foreign {
                        node: node.clone(),
                        callback: callback.clone(),
                        operands,
                        shapes,
                        results,
                    }
                    .into(),
                )
            }
            _ => Action::Branching(
                Branching::new(&control.bodies, bindings, operands, results).into(),
            ),
        });
        self.actions.extend(repeats);
        Ok(())
    }

    fn plan_loop(&mut self, group: &Group, program: &Arc<Program>) -> Result<()> {
        let values = &self.schedule.values;
        let shape = self.lengths(group.space)?;
        require_countable(&shape).map_err(|error| error.at(values.nodes[group.space].site()))?;
        let order = Order::of_loop(group, values);
        let mut ordered = vec![matches!(order, Order::Adding(_)); shape.len()];
        let (mut operands, mut strides) = (Vec::new(), Vec::<Strides>::new());
        for &access in &program.operands {
            let (place, index_strides, usage) = self.plan_access(access, shape.contains(&0))?;
            strides.push(place.strides_in(shape.len()));
            let Place { region, width, offset, .. } = place;
            operands.push(Operand {
                region,
                width,
                usage,
                offset,
                index_strides,
                lane_stride: 0,
                uneven: None,
                still_levels: 0,
            });

            if let Access::Write(Sink::Scatter(value)) = access
                && matches!(values.nodes[value].op(), Op::Scatter(scatter) if scatter.update == Update::Set)
            {
                for index in &values.nodes[value].inputs()[2..] {
                    ordered
                        .iter_mut()
                        .rev()
                        .zip(index.axes().iter().rev())
                        .for_each(|(ordered, axis)| *ordered |= !axis.is_unit());
                }
            }
        }
        if let (Order::Folding(_), false) = (order, shape.contains(&0)) {
            self.actions.push(Action::Loop(
                program.clone(),
                Nest::steady(program, &shape, operands, &strides),
            ));
        } else if let ([Sink::Reduce(result)], false) = (&group.sinks[..], shape.contains(&0))
            && let Some(pool) =
                Pool::of(program, &values.nodes[*result], &shape, &operands, &strides)
        {
            self.actions.push(Action::Pool(Box::new(pool)));
        } else if !shape.contains(&0) {
            let mut nest = Nest::new(program, &shape, &ordered, operands, &strides);
            // A strided load borrows all of its operand, which no other task may then store over.
            let is_strided =
                |operand: &Operand| operand.usage == Use::Write && operand.lane_stride != 1;
            if self.schedule.replaced.contains_key(&group.sinks[0].target())
                && nest.operands.iter().any(is_strided)
            {
                nest.split = None;
            }
            let short = Short::scratch(program, &nest).and_then(|bytes| {
                let scratch = self.reserve_bytes(bytes, false);
                self.temporary.push(scratch);
                Short::of(program, &nest, scratch.region)
            });
            let action = match short {
                Some(short) => Action::Short(short),
                None => self.unless_needless(group, Action::Loop(program.clone(), nest)),
            };
            self.actions.push(action);
        }
        Ok(())
    }

    /// The action of `group`. If all that it does is wrap contiguous indices, it runs only where that
    /// changes some.
    fn unless_needless(&mut self, group: &Group, action: Action) -> Action {
        let values = &self.schedule.values;
        let (&[value], &[Sink::Store(stored)]) = (&group.members[..], &group.sinks[..]) else {
            return action;
        };
        let (true, &[indices, length]) =
            (stored == value && values.wraps(value), &values.inputs[value][..])
        else {
            return action;
        };
        let [indices, length, wrapped] = [indices, length, value].map(|x| self.place(x).clone());
        if self.schedule.escapes[value]
            || !indices.is_contiguous()
            || length.count() > 1
            || indices.count() < wrapped.count()
        {
            return action;
        }
        let view = self.state.next_region;
        self.state.next_region += 1;
        self.state.places[value] = Some(Place { region: Some(view), ..wrapped.clone() });
        Action::Wrapping(Wrapping { indices, length, wrapped, action, view }.into())
    }

    /// The place of one operand of a loop, under the loop's axes.
    fn plan_access(
        &mut self,
        access: Access,
        is_empty: bool,
    ) -> Result<(Place, IndexStrides, Use)> {
        let value = match access {
            Access::Load(value) | Access::Gather(value) => value,
            Access::Write(sink) => return self.plan_sink(sink, is_empty),
            Access::Panels(value, rows) => {
                let panels = self.place(value);
                let (shape, strides) = (smallvec![rows], smallvec![panels.shape[1] as isize]);
                return Ok((Place { shape, strides, ..*panels }, IndexStrides::new(), Use::Read));
            }
            Access::Whole(value) => {
                let (shape, strides) = Default::default();
                let place = Place { shape, strides, ..self.in_memory(value, true)? };
                return Ok((place, IndexStrides::new(), Use::Read));
            }
        };
        let inputs = &self.schedule.values.inputs[value];
        let (place, index_strides) = match (access, self.schedule.values.nodes[value].op()) {
            (Access::Gather(_), Op::Select(select)) => {
                self.select(inputs[0], &select.0, value, inputs.len() - 1)?
            }
            _ => (self.place(value).clone(), IndexStrides::new()),
        };
        Ok((place, index_strides, Use::Read))
    }

    fn plan_sink(&mut self, sink: Sink, is_empty: bool) -> Result<(Place, IndexStrides, Use)> {
        let value = sink.target();
        let (node, inputs) =
            (&self.schedule.values.nodes[value], &self.schedule.values.inputs[value]);
        match sink {
            _ if self.state.places[value].is_some() => {}
            Sink::Scatter(_) => self.prepare_scatter(value)?,
            _ => match self.schedule.replaced.get(&value) {
                Some(&old) => self.state.places[value] = Some(self.place(old).clone()),
                None => _ = self.allocate(value)?,
            },
        }
        let mut place = self.place(value).clone();
        let usage = match (sink, node.op()) {
            (Sink::Scatter(_), Op::Scatter(scatter)) => {
                let (place, index_strides) =
                    self.select(value, &scatter.map, inputs[1], inputs.len() - 2)?;
                return Ok((place, index_strides, Use::Scatter));
            }
            (Sink::Piece(_, at), Op::Concatenate(join)) => {
                place.shape = self.lengths(inputs[at])?;
                place.offset +=
                    self.piece_start(value, join.axis, at)? as isize * place.strides[join.axis];
                Use::Write
            }
            (Sink::Reduce(_), Op::Reduce(reduce)) => {
                if let (Some(region), true) = (place.region, is_empty) {
                    let reducer = Reducer::new(self.schedule.level, reduce.reduction, node.dtype());
                    self.actions.push(Action::Identity(region, reducer));
                }
                for axis in reduce.axes.iter() {
                    place.shape.insert(axis, 1);
                    place.strides.insert(axis, 0);
                }
                Use::Reduce(place.count())
            }
            (Sink::Reduce(_), _) => {
                let columns = place.count();
                (place.shape, place.strides) = Default::default();
                Use::Reduce(columns)
            }
            _ => Use::Write,
        };
        Ok((place, IndexStrides::new(), usage))
    }

    /// Gives a scatter its place, holding its target, along with the scatters that it shares it with.
    fn prepare_scatter(&mut self, value: Value) -> Result<()> {
        let values = &self.schedule.values;
        let (mut sharing, mut owner) = (Vec::new(), value);
        while self.state.places[owner].is_none() && values.is_in_place(owner) {
            sharing.push(owner);
            owner = values.inputs[owner][0];
        }
        if self.state.places[owner].is_none() {
            self.allocate_copy(owner, values.inputs[owner][0])?;
        }
        sharing
            .into_iter()
            .for_each(|value| self.state.places[value] = self.state.places[owner].clone());
        Ok(())
    }

    /// Where operand number `at` of a concatenation starts along its axis.
    fn piece_start(&mut self, value: Value, axis: usize, at: usize) -> Result<usize> {
        if !self.piece_starts.contains_key(&value) {
            let mut starts = vec![0];
            for &piece in &self.schedule.values.inputs[value] {
                starts.push(starts[starts.len() - 1] + self.lengths(piece)?[axis]);
            }
            self.piece_starts.insert(value, starts);
        }
        Ok(self.piece_starts[&value][at])
    }

    /// Hands over the slot that holds `value`, or else a copy.
    fn plan_output(&mut self, value: Value) -> Result<Output> {
        let place = self.place(value).clone();
        let is_all_of = |slot: &Slot| {
            place.is_contiguous() && Some(slot.bytes) == place.count().checked_mul(place.width)
        };
        let shape = place.shape.clone();
        let whole =
            place.region.filter(|region| self.state.escaping.get(region).is_some_and(is_all_of));
        let region = match whole.and_then(|region| self.state.escaping.remove(&region)) {
            Some(slot) => slot.region,
            None => {
                let region = self.reserve(value, shape.clone(), true)?.0.region;
                self.actions.push(Action::Copy(region, place));
                region
            }
        };
        Ok(Output { region, dtype: self.schedule.values.nodes[value].dtype(), shape })
    }
}

/// Fails if offsets cannot reach all the elements, though they may never be stored.
fn require_countable(shape: &[usize]) -> Result<usize> {
    Array::bytes_needed(DType::U8, shape).map_err(|error| {
        let shape = dimwise_shape::describe_shape(shape);
        dimwise_graph::Error::new(error.kind(), format!("an array of shape {shape} is too large"))
    })
}
