//! Running the plan of one graph, be it a function's or a body's.

use dimwise_graph::{Array, Bindings, Buffer, Result, Tensor};

use crate::action::Action;
use crate::context::Context;
use crate::memory::{Memory, Region};
use crate::place::Place;
use crate::plan::{Ending, Output, Planner, Segment, Slot};
use crate::schedule::Schedule;

/// Larger scratch goes back to the shared pool after each use, so idle functions hold little.
const MAX_KEPT_BYTES: usize = 1 << 20;

/// The constants with their values' numbers. Their regions follow those of the arguments.
fn constants(schedule: &Schedule) -> impl Iterator<Item = (usize, &Array)> {
    let nodes = schedule.values.nodes.iter().enumerate();
    nodes.filter_map(|(value, node)| Some((value, node.as_constant()?)))
}

/// As much of a plan as can be made before any data is read.
pub(crate) struct Stages {
    first: Segment,
    /// The planner where the first segment ends, if more follow.
    rest: Option<Planner>,
    /// A guess at the time of those actions of the first segment that allow one, in additions.
    pub work: usize,
    /// Whether that is all the work.
    pub is_bounded: bool,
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
        let (mut places, mut regions) = (vec![None; schedule.values.nodes.len()], 0);
        for (value, place) in inputs.chain(constants) {
            if let Some(value) = value {
                places[value] = Some(Place { region: place.region.map(|_| regions), ..place });
            }
            regions += 1;
        }
        let mut planner = Planner::new(bindings, places, regions);
        let first = planner.next_segment(schedule)?;
        let rest = matches!(first.ending, Ending::Measure(..)).then_some(planner);
        let works: Vec<_> = first.actions.iter().map(Action::work).collect();
        let work = works.iter().flatten().fold(0usize, |sum, work| sum.saturating_add(*work));
        Ok(Stages { is_bounded: rest.is_none() && !works.contains(&None), first, rest, work })
    }

    /// Whether each run must plan on.
    pub fn is_open(&self) -> bool {
        self.rest.is_some()
    }

    /// The number of actions in the first segment.
    pub fn actions(&self) -> usize {
        self.first.actions.len()
    }
}

/// The memory of one graph, which is kept from one run to the next.
#[derive(Default)]
pub(crate) struct Frame {
    /// The arguments come first.
    pub regions: Vec<Region>,
    pub buffers: Vec<Option<Buffer>>,
}

impl Frame {
    pub fn new(schedule: &Schedule, arguments: usize) -> Frame {
        let constants = constants(schedule).map(|(_, array)| Region::reading(array.bytes()));
        let regions = std::iter::repeat_n(Region::EMPTY, arguments).chain(constants).collect();
        Frame { regions, buffers: Vec::new() }
    }

    /// Runs a plan, and hands its outputs to `finish`. `check` sees each size that is measured.
    ///
    /// # Safety
    /// The frame and the plan must be those of `schedule`. The regions of the arguments must be alive,
    /// and nothing may write to them before `finish` is called.
    #[allow(unsafe_code)]
    pub unsafe fn run<T>(
        &mut self,
        stages: &Stages,
        schedule: &Schedule,
        context: &Context,
        check: impl Fn(&Bindings) -> Result<()>,
        finish: impl FnOnce(&[Output], &mut Frame) -> Result<T>,
    ) -> Result<T> {
        let (mut planner, mut later) = (None, None);
        loop {
            let segment: &Segment = later.as_ref().unwrap_or(&stages.first);
            segment.slots.iter().try_for_each(|slot| self.allocate(*slot))?;
            // SAFETY: a plan uses only the arguments, the schedule's constants and the slots that it
            // has listed, and all of those are entered in `regions` and outlive this call.
            let mut memory = unsafe { Memory::new(&self.regions) };
            segment.actions.iter().try_for_each(|action| action.run(context, &mut memory))?;
            match &segment.ending {
                Ending::Return(outputs) => return finish(outputs, self),
                Ending::Measure(symbol, place) => {
                    let value = memory.read_integer(place.region.unwrap_or_default(), place.offset);
                    let planner: &mut Planner = planner.get_or_insert_with(|| {
                        stages.rest.clone().expect("a plan that stops can go on")
                    });
                    planner.bindings.measure(symbol, value);
                    check(&planner.bindings)?;
                    later = Some(planner.next_segment(schedule)?);
                }
            }
        }
    }

    fn allocate(&mut self, Slot { region, bytes, escapes }: Slot) -> Result<()> {
        let Frame { regions, buffers } = self;
        if buffers.len() <= region {
            regions.resize(regions.len().max(region + 1), Region::EMPTY);
            buffers.resize_with(region + 1, || None);
        }
        buffers[region].take_if(|buffer| buffer.len() < bytes || (escapes && buffer.len() > bytes));
        let buffer = match &mut buffers[region] {
            Some(buffer) => buffer,
            empty => empty.insert(Buffer::new(bytes)?),
        };
        regions[region] = Region::writing(&mut buffer[..bytes]);
        Ok(())
    }

    /// Gives back the large buffers.
    pub fn trim(&mut self) {
        for buffer in &mut self.buffers {
            buffer.take_if(|buffer| buffer.len() > MAX_KEPT_BYTES);
        }
    }
}
