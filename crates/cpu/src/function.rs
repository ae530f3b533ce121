//! Compiled functions, and calls to them.

use std::sync::{Mutex, PoisonError};

use dimwise_graph::rewrite::{self, Log, Optimize};
use dimwise_graph::{
    Array, ArrayView, Buffer, Contract, Error, Graph, Lengths, Result, Strides, Tensor,
};
use dimwise_kernels::Level;
use dimwise_shape::printable;

use crate::memory::{Memory, Region};
use crate::place::{Place, check_view};
use crate::plan::{Ending, Planner, Segment, Slot};
use crate::schedule::Schedule;

/// How many sets of shapes keep their plan.
const MAX_PLANS: usize = 8;
/// Larger scratch goes back to the shared pool after each call, so idle functions hold little.
const MAX_KEPT_BYTES: usize = 1 << 20;

/// How to compile a function.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Which rewrites run.
    pub optimize: Optimize,
    /// Which SIMD kernels run.
    pub level: Level,
}

impl Default for Options {
    fn default() -> Options {
        Options { optimize: Optimize::default(), level: Level::best() }
    }
}

/// A compiled graph. It serves all sizes, and may be called from many threads at once.
pub struct Function {
    pub(crate) contract: Contract,
    pub(crate) lowered: Graph,
    pub(crate) log: Log,
    pub(crate) schedule: Schedule,
    outputs: Vec<Tensor>,
    /// One for each call that has run at the same time.
    #[allow(
        clippy::vec_box,
        reason = "a call moves its workspace in and out, and that must be cheap"
    )]
    workspaces: Mutex<Vec<Box<Workspace>>>,
}

/// What a call leaves behind for the next.
#[derive(Default)]
struct Workspace {
    /// The most recently used first.
    plans: Vec<Plan>,
    regions: Vec<Region>,
    buffers: Vec<Option<Buffer>>,
}

/// All that follows from the inputs' layouts and the sizes given.
struct Plan {
    layouts: Vec<(Lengths, Strides, usize)>,
    sizes: Vec<(String, i64)>,
    first: Segment,
    /// The planner where the first segment ends, if more follow.
    rest: Option<Planner>,
    work: usize,
}

fn evaluate_constants(tensors: &[Tensor]) -> Result<Vec<Array>> {
    Function::with_options(
        &[],
        tensors,
        Options { optimize: Optimize::None, ..Options::default() },
    )?
    .call(&[])
}

/// `outputs` as a function would rewrite them, with the same types and requirements.
pub fn rewrite(outputs: &[Tensor], optimize: Optimize) -> Result<Vec<Tensor>> {
    let graph = Graph::new(outputs);
    Ok(rewrite::restore_outputs(
        &graph,
        &rewrite::optimize(&graph, optimize, evaluate_constants, &mut Log::default())?,
    ))
}

impl Function {
    /// Compiles a function from `inputs` to `outputs`, with every rewrite.
    pub fn new(inputs: &[Tensor], outputs: &[Tensor]) -> Result<Function> {
        Function::with_options(inputs, outputs, Options::default())
    }

    /// Compiles a function from `inputs` to `outputs`.
    pub fn with_options(
        inputs: &[Tensor],
        outputs: &[Tensor],
        options: Options,
    ) -> Result<Function> {
        let graph = Graph::new(outputs);
        let contract = Contract::new(inputs, &graph)?;
        let mut log = Log::default();
        let lowered = rewrite::lower(&graph, options.optimize, evaluate_constants, &mut log)?;
        let schedule = Schedule::new(&lowered, options.level)?;
        Ok(Function {
            contract,
            lowered,
            log,
            schedule,
            outputs: outputs.to_vec(),
            workspaces: Mutex::default(),
        })
    }

    /// The inputs, and what they must satisfy.
    pub fn contract(&self) -> &Contract {
        &self.contract
    }

    /// The outputs, as they were built.
    pub fn outputs(&self) -> &[Tensor] {
        &self.outputs
    }

    /// Calls the function with one array for each input. Any draws are fresh.
    pub fn call(&self, arguments: &[ArrayView]) -> Result<Vec<Array>> {
        self.prepare(arguments, &[])?.run(None)
    }

    /// Checks a call's arguments and plans it. `sizes` binds the symbols that no input carries.
    pub fn prepare<'a>(
        &'a self,
        arguments: &'a [ArrayView<'a>],
        sizes: &[(&str, i64)],
    ) -> Result<Call<'a>> {
        let inputs = self.contract.inputs();
        if arguments.len() != inputs.len() {
            return Err(Error::dtype(format!(
                "the function takes {} inputs, not {}",
                inputs.len(),
                arguments.len()
            )));
        }
        for (input, argument) in inputs.iter().zip(arguments) {
            if input.dtype() != argument.dtype {
                let name = printable(input.name().unwrap_or_default());
                return Err(Error::dtype(format!(
                    "{name} is declared as {}, but holds {}",
                    input.ty(),
                    argument.dtype
                )));
            }
            check_view(argument)?;
        }
        let workspace = self.workspaces.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let mut call = Call { function: self, arguments, workspace: None };
        let workspace = call.workspace.insert(workspace.unwrap_or_else(|| self.new_workspace()));
        match workspace.plans.iter().position(|plan| plan.fits(arguments, sizes)) {
            Some(0) => {}
            Some(at) => workspace.plans[..=at].rotate_right(1),
            None => {
                workspace.plans.insert(0, self.plan(arguments, sizes)?);
                workspace.plans.truncate(MAX_PLANS);
            }
        }
        Ok(call)
    }

    /// The constants with their values' numbers. Their regions follow those of the inputs.
    fn constants(&self) -> impl Iterator<Item = (usize, &Array)> {
        let nodes = self.schedule.values.nodes.iter().enumerate();
        nodes.filter_map(|(value, node)| Some((value, node.as_constant()?)))
    }

    fn new_workspace(&self) -> Box<Workspace> {
        let inputs = self.contract.inputs().iter().map(|_| Region::EMPTY);
        let regions =
            inputs.chain(self.constants().map(|(_, array)| Region::reading(array.bytes())));
        Box::new(Workspace { regions: regions.collect(), ..Workspace::default() })
    }

    fn plan(&self, arguments: &[ArrayView], sizes: &[(&str, i64)]) -> Result<Plan> {
        let shapes: Vec<&[usize]> = arguments.iter().map(|argument| &argument.shape[..]).collect();
        let bindings = self.contract.bind(&shapes, sizes)?;

        let values = &self.schedule.values;
        let mut places = vec![None; values.nodes.len()];
        let inputs = self
            .contract
            .inputs()
            .iter()
            .map(|input| values.find(input))
            .zip(arguments.iter().cloned());
        let mut regions = 0;
        for (value, view) in
            inputs.chain(self.constants().map(|(value, array)| (Some(value), array.view())))
        {
            let ArrayView { dtype, offset, shape, strides, .. } = view;
            let offset = if shape.contains(&0) { 0 } else { offset as isize };
            if let Some(value) = value {
                places[value] = Some(Place {
                    region: Some(regions),
                    width: dtype.bytes(),
                    offset,
                    shape,
                    strides,
                });
            }
            regions += 1;
        }
        let mut planner = Planner::new(bindings, places, regions);
        let first = planner.next_segment(&self.schedule)?;
        let rest = matches!(first.ending, Ending::Measure(..)).then_some(planner);
        let known =
            first.actions.iter().fold(0usize, |sum, action| sum.saturating_add(action.work()));
        Ok(Plan {
            layouts: arguments
                .iter()
                .map(|view| (view.shape.clone(), view.strides.clone(), view.offset))
                .collect(),
            sizes: sizes.iter().map(|(name, value)| (name.to_string(), *value)).collect(),
            work: if rest.is_some() { usize::MAX } else { known },
            first,
            rest,
        })
    }
}

impl Plan {
    fn fits(&self, arguments: &[ArrayView], sizes: &[(&str, i64)]) -> bool {
        let same_layout =
            |((shape, strides, offset), view): (&(Lengths, Strides, usize), &ArrayView)| {
                *offset == view.offset
                    && shape.iter().eq(&view.shape)
                    && strides.iter().eq(&view.strides)
            };
        self.layouts.iter().zip(arguments).all(same_layout)
            && self
                .sizes
                .iter()
                .map(|(name, value)| (name.as_str(), *value))
                .eq(sizes.iter().copied())
    }
}

/// A call whose arguments have been checked. See [`Function::prepare`].
pub struct Call<'a> {
    function: &'a Function,
    arguments: &'a [ArrayView<'a>],
    /// Its first plan is this call's. `None` only while the call is made or dropped.
    workspace: Option<Box<Workspace>>,
}

impl Call<'_> {
    /// Whether the call may take more than some microseconds.
    pub fn is_long(&self) -> bool {
        self.workspace.as_ref().is_some_and(|workspace| workspace.plans[0].work > 100_000)
    }

    /// Computes the outputs. The same `seed` gives the same draws, and `None` gives fresh ones.
    #[allow(unsafe_code)]
    pub fn run(mut self, seed: Option<u64>) -> Result<Vec<Array>> {
        let Function { contract, schedule, lowered, .. } = self.function;
        let seed = match seed {
            None if lowered.roots().any(Tensor::is_random) => getrandom::u64()
                .map_err(|cause| Error::value(format!("cannot get a fresh seed: {cause}")))?,
            seed => seed.unwrap_or(0),
        };
        let Workspace { plans, regions, buffers } = &mut **self.workspace.get_or_insert_default();
        regions
            .iter_mut()
            .zip(self.arguments)
            .for_each(|(region, view)| *region = Region::reading(view.bytes));

        let (mut planner, mut later) = (None, None);
        loop {
            let segment: &Segment = later.as_ref().unwrap_or(&plans[0].first);
            segment.slots.iter().try_for_each(|slot| allocate(*slot, regions, buffers))?;
            // SAFETY: a plan uses only the arguments, the function's constants and the slots that it
            // has listed, and all of those were just entered in `regions` and outlive this call.
            let mut memory = unsafe { Memory::new(regions) };
            segment
                .actions
                .iter()
                .try_for_each(|action| action.run(schedule.level, seed, &mut memory))?;
            match &segment.ending {
                Ending::Return(outputs) => {
                    let results = outputs.iter().map(|output| {
                        let buffer =
                            buffers[output.region].take().map_or_else(|| Buffer::new(0), Ok)?;
                        Array::from_buffer(output.dtype, &output.shape, buffer)
                    });
                    return results.collect();
                }
                Ending::Measure(symbol, place) => {
                    let value = memory.read_integer(place.region.unwrap_or_default(), place.offset);
                    let planner: &mut Planner = planner.get_or_insert_with(|| {
                        plans[0].rest.clone().expect("a plan that stops can go on")
                    });
                    planner.bindings.measure(symbol, value);
                    contract.check(&planner.bindings)?;
                    later = Some(planner.next_segment(schedule)?);
                }
            }
        }
    }
}

fn allocate(
    Slot { region, bytes, escapes }: Slot,
    regions: &mut Vec<Region>,
    buffers: &mut Vec<Option<Buffer>>,
) -> Result<()> {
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

impl Drop for Call<'_> {
    fn drop(&mut self) {
        let Some(mut workspace) = self.workspace.take() else { return };
        for buffer in &mut workspace.buffers {
            buffer.take_if(|buffer| buffer.len() > MAX_KEPT_BYTES);
        }
        self.function.workspaces.lock().unwrap_or_else(PoisonError::into_inner).push(workspace);
    }
}
