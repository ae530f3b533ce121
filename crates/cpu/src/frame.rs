//! Running the plan of one graph, be it a function's or a body's.

use std::cell::{Ref, RefCell};
use std::sync::atomic::{AtomicU64, Ordering};

use dimwise_graph::{Array, Bindings, Buffer, Result, Tensor};

use crate::action::Action;
use crate::context::Context;
use crate::memory::{Memory, Region};
use crate::place::Place;
use crate::plan::{Ending, Output, Planner, Segment, Slot};
use crate::schedule::Schedule;

/// Larger scratch goes back to the shared pool after each use, so idle functions hold little.
const MAX_KEPT_BYTES: usize = 1 << 20;

/// From this much scratch on, it pays to look for a plan with less: fresh memory takes longer to get
/// than most values take to compute again.
const LEAN_FROM: usize = 64 << 20;

/// The constants with their values' numbers. Their regions follow those of the arguments.
fn constants(schedule: &Schedule) -> impl Iterator<Item = (usize, &Array)> {
    let nodes = schedule.values.nodes.iter().enumerate();
    nodes.filter_map(|(value, node)| Some((value, node.as_constant()?)))
}

/// A plan, in segments that end where a size is read from the data.
pub(crate) struct Stages {
    /// Tells plans apart.
    serial: u64,
    /// The slots of the first segment that a run may hand over.
    escaping: Vec<Slot>,
    /// The first holds for every run. The others are the last run's, and hold while its sizes do.
    segments: RefCell<Vec<Segment>>,
    /// The sizes that those were planned for.
    measured: RefCell<Vec<i64>>,
    /// The planner where the first segment ends, if more follow.
    rest: Option<Planner>,
    /// A guess at the time of those actions of the first segment that allow one, in additions.
    pub work: usize,
    /// Whether that is all the work.
    pub is_bounded: bool,
    /// Whether it follows the [lean](Schedule::lean) schedule.
    is_lean: bool,
}

impl Stages {
    /// Plans `schedule`. Each of `inputs` has the layout of its place, in the region of its number.
    pub fn new(
        schedule: &Schedule,
        bindings: Bindings,
        inputs: &[Tensor],
        layouts: impl Iterator<Item = Place>,
    ) -> Result<Stages> {
        let inputs = inputs.iter().map(|input| schedule.values.find(input)).zip(layouts);
        let constants =
            constants(schedule).map(|(value, array)| (Some(value), Place::of(&array.view())));
        let leaves: Vec<_> = inputs.chain(constants).collect();
        let used = leaves.iter().filter(|(value, _)| value.is_some());
        let given = used.map(|(_, place)| place.count().saturating_mul(place.width));
        let given = given.fold(0, usize::saturating_add);
        let mut planner = Planner::new(schedule, bindings, &leaves);
        let (mut first, mut is_lean) = (planner.next_segment(schedule)?, false);
        let scratch = first.bytes(false);
        if scratch >= LEAN_FROM.max(given.saturating_add(first.bytes(true)) / 16) {
            let mut other = Planner::new(schedule, planner.bindings.clone(), &leaves);
            let segment = other.next_segment(schedule.lean()?)?;
            if segment.bytes(false) < scratch - scratch / 4 {
                (planner, first, is_lean) = (other, segment, true);
            }
        }
        let rest = matches!(first.ending, Ending::Measure(..)).then_some(planner);
        let (mut work, mut is_bounded) = (0usize, rest.is_none());
        for guess in first.actions.iter().map(Action::work) {
            work = work.saturating_add(guess.unwrap_or(0));
            is_bounded &= guess.is_some();
        }
        static NEXT_SERIAL: AtomicU64 = AtomicU64::new(0);
        Ok(Stages {
            serial: NEXT_SERIAL.fetch_add(1, Ordering::Relaxed),
            escaping: first.slots.iter().filter(|slot| slot.escapes).copied().collect(),
            segments: vec![first].into(),
            measured: RefCell::default(),
            rest,
            work,
            is_bounded,
            is_lean,
        })
    }

    /// Whether each run must plan on.
    pub fn is_open(&self) -> bool {
        self.rest.is_some()
    }

    /// The number of actions in the first segment.
    pub fn actions(&self) -> usize {
        self.segments.borrow()[0].actions.len()
    }

    /// Where a run that has just succeeded left its results.
    #[inline]
    pub fn outputs(&self) -> Ref<'_, [Output]> {
        Ref::map(self.segments.borrow(), |segments| match segments.last() {
            Some(Segment { ending: Ending::Return(outputs), .. }) => &outputs[..],
            _ => unreachable!("a run ends in a return"),
        })
    }

    /// The planner as it stands at the end of the last of `segments`.
    fn resume(
        &self,
        schedule: &Schedule,
        segments: &[Segment],
        measured: &[i64],
    ) -> Result<Planner> {
        let mut planner = self.rest.clone().expect("a plan that stops can go on");
        for (segment, &value) in segments.iter().zip(measured) {
            if let Ending::Measure(symbol, _) = &segment.ending {
                planner.bindings.measure(symbol, value);
            }
            planner.next_segment(schedule)?;
        }
        Ok(planner)
    }
}

/// The memory of one graph, which is kept from one run to the next.
#[derive(Default)]
pub(crate) struct Frame {
    /// The arguments come first.
    pub regions: Vec<Region>,
    pub buffers: Vec<Option<Buffer>>,
    has_large: bool,
    /// The serial number of the plan whose scratch is all in place.
    ready_for: Option<u64>,
}

impl Frame {
    pub fn new(schedule: &Schedule, arguments: usize) -> Frame {
        let constants = constants(schedule).map(|(_, array)| Region::reading(array.bytes()));
        let regions = std::iter::repeat_n(Region::EMPTY, arguments).chain(constants).collect();
        Frame { regions, ..Frame::default() }
    }

    /// Runs a plan, which then knows where its outputs are. `check` sees each new size that is measured.
    ///
    /// # Safety
    /// The frame and the plan must be those of `schedule`. The regions of the arguments must be alive,
    /// and nothing may write to them meanwhile.
    #[allow(unsafe_code)]
    #[inline]
    pub unsafe fn run(
        &mut self,
        stages: &Stages,
        schedule: &Schedule,
        context: &Context,
        check: impl Fn(&Bindings) -> Result<()>,
    ) -> Result<()> {
        let (mut segments, mut at) = (stages.segments.borrow_mut(), 0);
        let mut planner: Option<Box<Planner>> = None;
        loop {
            let segment = &segments[at];
            let is_ready = self.ready_for.take() == Some(stages.serial);
            for slot in if is_ready { &stages.escaping } else { &segment.slots } {
                if !(is_ready && self.holds(slot)) {
                    self.allocate(*slot)?;
                }
            }
            self.ready_for = (!self.has_large && !stages.is_open()).then_some(stages.serial);
            for action in &segment.actions {
                // SAFETY: a plan uses only the arguments, the schedule's constants and the slots that it
                // has listed, and all of those are entered in `regions` and outlive this call.
                let mut memory = unsafe { Memory::new(&self.regions) };
                match action {
                    // The most common by far, and so short that the way to it counts.
                    Action::Short(short) => short.run(&mut memory)?,
                    action => {
                        if let Some((number, region)) = action.run(context, &mut memory)? {
                            self.enter(number, region);
                        }
                    }
                }
            }
            let Ending::Measure(symbol, place) = &segment.ending else { return Ok(()) };
            // SAFETY: as above.
            let value = unsafe { Memory::new(&self.regions) }
                .read_integer(place.region.unwrap_or_default(), place.offset);
            let mut measured = stages.measured.borrow_mut();
            if measured.get(at) != Some(&value) {
                let schedule = if stages.is_lean { schedule.lean()? } else { schedule };
                let planner = match &mut planner {
                    Some(planner) => planner,
                    none => {
                        none.insert(stages.resume(schedule, &segments, &measured[..at])?.into())
                    }
                };
                planner.bindings.measure(symbol, value);
                check(&planner.bindings)?;
                let next = planner.next_segment(schedule)?;
                segments.splice(at + 1.., [next]);
                measured.splice(at.., [value]);
            }
            at += 1;
        }
    }

    fn enter(&mut self, number: usize, region: Region) {
        self.regions.resize(self.regions.len().max(number + 1), Region::EMPTY);
        self.regions[number] = region;
    }

    /// Whether the buffer of `slot` is still the one that its region stands for.
    #[inline]
    fn holds(&self, slot: &Slot) -> bool {
        self.buffers[slot.region].is_some()
    }

    fn allocate(&mut self, Slot { region, bytes, escapes }: Slot) -> Result<()> {
        let Frame { buffers, has_large, .. } = self;
        *has_large |= bytes > MAX_KEPT_BYTES;
        if buffers.len() <= region {
            buffers.resize_with(region + 1, || None);
        }
        buffers[region].take_if(|buffer| buffer.len() < bytes || (escapes && buffer.len() > bytes));
        let buffer = match &mut buffers[region] {
            Some(buffer) => buffer,
            empty => empty.insert(Buffer::new(bytes)?),
        };
        let memory = Region::writing(&mut buffer[..bytes]);
        self.enter(region, memory);
        Ok(())
    }

    /// Gives back the large buffers.
    #[inline]
    pub fn trim(&mut self) {
        if std::mem::take(&mut self.has_large) {
            for buffer in &mut self.buffers {
                buffer.take_if(|buffer| buffer.len() > MAX_KEPT_BYTES);
            }
        }
    }
}
