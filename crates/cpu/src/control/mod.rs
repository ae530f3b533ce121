//! Loops, branches and callbacks.
//!
//! A body has a schedule, a plan and a frame of its own, and reads its arguments where they are.

mod callback;
mod looping;

use std::cell::{OnceCell, RefCell};
use std::sync::Arc;

pub(crate) use callback::Foreign;
use dimwise_graph::control::Body;
use dimwise_graph::{Bindings, Result};
use dimwise_kernels::Level;
pub(crate) use looping::Looping;

use crate::context::Context;
use crate::frame::{Frame, Stages};
use crate::memory::{Memory, Region};
use crate::place::Place;
use crate::schedule::Schedule;
use crate::{native, steady};

/// What an action costs however little it does, and what planning one costs, in additions.
const ACTION_COST: usize = 150;
const PLANNING_COST: usize = 10_000;

/// A body, ready to be planned for any sizes.
pub(crate) struct Compiled {
    pub body: Body,
    pub schedule: Schedule,
    /// `None` if the body may not become machine code.
    pub native: Option<native::Cache>,
}

impl Compiled {
    pub fn new(
        body: &Body,
        level: Level,
        native: native::Use,
        is_steady: bool,
    ) -> Result<Compiled> {
        let schedule = Schedule::new(body.graph(), level, native, is_steady)?;
        let may_unroll = native != native::Use::Never
            && native::may_unroll(body)
            && !(is_steady && steady::needs_plan(body));
        Ok(Compiled {
            body: body.clone(),
            schedule,
            native: may_unroll.then(native::Cache::default),
        })
    }
}

/// A body with known sizes. It is planned when it first runs, so one that never does cannot fail.
struct Invocation {
    compiled: Arc<Compiled>,
    bindings: Bindings,
    /// Where in its region each argument is.
    layouts: Vec<Place>,
    planned: OnceCell<Result<(Stages, RefCell<Frame>)>>,
}

impl Invocation {
    fn new(compiled: &Arc<Compiled>, bindings: &Bindings, layouts: Vec<Place>) -> Invocation {
        Invocation {
            compiled: compiled.clone(),
            bindings: bindings.clone(),
            layouts,
            planned: OnceCell::new(),
        }
    }

    fn check(&self, bindings: &Bindings) -> Result<()> {
        self.compiled.body.demands().iter().try_for_each(|demand| bindings.check(demand))
    }

    fn planned(&self) -> Result<&(Stages, RefCell<Frame>)> {
        let Compiled { body, schedule, .. } = &*self.compiled;
        let plan = || {
            self.check(&self.bindings)?;
            let stages = Stages::new(
                schedule,
                self.bindings.clone(),
                body.parameters(),
                self.layouts.iter().cloned(),
            )?;
            Ok((stages, RefCell::new(Frame::new(schedule, self.layouts.len()))))
        };
        self.planned.get_or_init(plan).as_ref().map_err(Clone::clone)
    }

    /// A guess at the time of one run, or `None` if there is no telling.
    fn work(&self) -> Option<usize> {
        let Ok((stages, _)) = self.planned() else { return Some(0) };
        stages.is_bounded.then(|| stages.work.saturating_add(ACTION_COST * (1 + stages.actions())))
    }

    /// Runs the body, and copies each output to the region that `target` gives for its number.
    ///
    /// # Safety
    /// The regions must be alive, and nothing else may use the targets or write to the arguments. A
    /// target may be an argument.
    #[allow(unsafe_code)]
    unsafe fn run(
        &self,
        context: &Context,
        arguments: impl Iterator<Item = Region>,
        target: impl Fn(usize) -> Option<Region>,
    ) -> Result<()> {
        let (stages, frame) = self.planned()?;
        let mut frame = frame.borrow_mut();
        frame.regions.iter_mut().zip(arguments).for_each(|(region, argument)| *region = argument);
        // SAFETY: the plan and the frame were made together, and the caller vouches for the rest.
        unsafe { frame.run(stages, &self.compiled.schedule, context, |sizes| self.check(sizes)) }?;
        for (at, output) in stages.outputs().iter().enumerate() {
            if let Some(target) = target(at) {
                // SAFETY: the body is done, and an output is all of a slot of the frame's own.
                unsafe { target.copy_from(frame.regions[output.region]) };
            }
        }
        let planning =
            if stages.is_open() { PLANNING_COST * self.compiled.schedule.steps.len() } else { 0 };
        context.spend(stages.work.saturating_add(ACTION_COST * (1 + stages.actions()) + planning))
    }

    fn trim(&self) {
        if let Some(Ok((_, frame))) = self.planned.get() {
            frame.borrow_mut().trim();
        }
    }
}

fn region_of(place: &Place, memory: &Memory) -> Region {
    place.region.map_or(Region::EMPTY, |region| memory.region(region))
}

/// Runs one of two bodies.
pub(crate) struct Branching {
    holds: Place,
    branches: [Invocation; 2],
    /// Where each result goes, if it is used.
    results: Vec<Option<Place>>,
}

impl Branching {
    pub fn new(
        bodies: &[Arc<Compiled>],
        bindings: &Bindings,
        mut operands: Vec<Place>,
        results: Vec<Option<Place>>,
    ) -> Branching {
        let holds = operands.remove(0);
        let branches = [0, 1].map(|at| Invocation::new(&bodies[at], bindings, operands.clone()));
        Branching { holds, branches, results }
    }

    pub fn work(&self) -> Option<usize> {
        Some(self.branches[0].work()?.max(self.branches[1].work()?))
    }

    #[allow(unsafe_code)]
    pub fn run(&self, context: &Context, memory: &mut Memory) -> Result<()> {
        // SAFETY: the regions of `memory` are alive, and actions run one at a time.
        let holds =
            unsafe { region_of(&self.holds, memory).elements(self.holds.offset, 1, 1).read() }[0];
        let branch = &self.branches[usize::from(holds == 0)];
        let arguments = branch.layouts.iter().map(|place| region_of(place, memory));
        let target = |at: usize| self.results[at].as_ref().map(|place| region_of(place, memory));
        // SAFETY: as above.
        let outcome = unsafe { branch.run(context, arguments, target) };
        branch.trim();
        outcome
    }
}
