//! Calling a function: checking the arguments, finding their plan, and handing over the results.

use std::sync::OnceLock;

use dimwise_graph::{Array, ArrayView, Buffer, Error, Result};
use dimwise_scalar::DType;
use dimwise_shape::printable;

use crate::context::{Context, Interrupt};
use crate::frame::{Frame, Stages};
use crate::function::{Function, Options};
use crate::memory::Region;
use crate::place::{Place, check_view, is_aligned};
use crate::worker::Home;

/// How many sets of shapes keep their plan.
const MAX_PLANS: usize = 8;

/// What a call leaves behind for the next.
#[derive(Default)]
pub(crate) struct Workspace {
    /// The most recently used first.
    plans: Vec<Plan>,
    frame: Frame,
}

/// All that follows from the inputs' layouts and the sizes given.
struct Plan {
    layouts: Vec<Layout>,
    sizes: Vec<(String, i64)>,
    stages: Stages,
}

/// An argument that has passed its checks, but for its memory.
struct Layout {
    dtype: DType,
    bytes: usize,
    offset: usize,
    /// The length and the stride of each axis.
    axes: Vec<(usize, isize)>,
}

impl Function {
    /// Calls the function with one array for each input. Any draws are fresh.
    pub fn call(&self, arguments: &[ArrayView]) -> Result<Vec<Array>> {
        self.prepare(arguments, &[])?.run(None)
    }

    /// Checks a call's arguments and plans it. `sizes` binds the symbols that no input carries.
    // Here and below, inlining keeps the call in registers. To copy it stalls the processor.
    #[inline(always)]
    pub fn prepare<'a>(
        &'a self,
        arguments: &'a [ArrayView<'a>],
        sizes: &[(&str, i64)],
    ) -> Result<Call<'a>> {
        let (workspace, home) = self.workspaces.take();
        let mut workspace = workspace.unwrap_or_else(|| self.new_workspace());
        if !matches!(&workspace.plans[..], [plan, ..] if plan.fits(arguments, sizes))
            && let Err(error) = self.put_plan_first(&mut workspace.plans, arguments, sizes)
        {
            self.workspaces.put_back(workspace, home);
            return Err(error);
        }
        Ok(Call { function: self, arguments, workspace: Some(workspace), home, interrupt: None })
    }

    #[inline(never)]
    fn put_plan_first(
        &self,
        plans: &mut Vec<Plan>,
        arguments: &[ArrayView],
        sizes: &[(&str, i64)],
    ) -> Result<()> {
        match plans.iter().position(|plan| plan.fits(arguments, sizes)) {
            Some(at) => plans[..=at].rotate_right(1),
            None => {
                plans.insert(0, self.plan(arguments, sizes)?);
                plans.truncate(MAX_PLANS);
            }
        }
        Ok(())
    }

    fn new_workspace(&self) -> Box<Workspace> {
        let frame = Frame::new(&self.schedule, self.contract.inputs().len());
        Box::new(Workspace { frame, plans: Vec::new() })
    }

    fn plan(&self, arguments: &[ArrayView], sizes: &[(&str, i64)]) -> Result<Plan> {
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
        let shapes: Vec<&[usize]> = arguments.iter().map(|argument| &argument.shape[..]).collect();
        let bindings = self.contract.bind(&shapes, sizes)?;
        let layouts = arguments.iter().map(Place::of);
        Ok(Plan {
            layouts: arguments.iter().map(Layout::of).collect(),
            sizes: sizes.iter().map(|(name, value)| (name.to_string(), *value)).collect(),
            stages: Stages::new(&self.schedule, bindings, self.contract.inputs(), layouts)?,
        })
    }
}

impl Layout {
    fn of(view: &ArrayView) -> Layout {
        let axes = view.shape.iter().copied().zip(view.strides.iter().copied()).collect();
        Layout { dtype: view.dtype, bytes: view.bytes.len(), offset: view.offset, axes }
    }

    /// Whether `view` would pass the same checks, and get the same plan.
    #[inline]
    fn fits(&self, view: &ArrayView) -> bool {
        let (shape, strides) = (&view.shape[..], &view.strides[..]);
        (self.dtype, self.offset, self.axes.len(), self.axes.len())
            == (view.dtype, view.offset, shape.len(), strides.len())
            && self
                .axes
                .iter()
                .zip(shape.iter().zip(strides))
                .all(|(axis, (&length, &stride))| *axis == (length, stride))
            && self.bytes <= view.bytes.len()
            && (view.bytes.is_empty() || is_aligned(view))
    }
}

impl Plan {
    #[inline(always)]
    fn fits(&self, arguments: &[ArrayView], sizes: &[(&str, i64)]) -> bool {
        for (layout, view) in self.layouts.iter().zip(arguments) {
            if !layout.fits(view) {
                return false;
            }
        }
        self.layouts.len() == arguments.len()
            && (self.sizes.is_empty() && sizes.is_empty()
                || self
                    .sizes
                    .iter()
                    .map(|(name, value)| (name.as_str(), *value))
                    .eq(sizes.iter().copied()))
    }
}

/// A call whose arguments have been checked. See [`Function::prepare`].
pub struct Call<'a> {
    function: &'a Function,
    arguments: &'a [ArrayView<'a>],
    /// Its first plan is this call's. `None` only while the call is dropped.
    workspace: Option<Box<Workspace>>,
    home: Home<'a, Workspace>,
    interrupt: Option<Interrupt>,
}

impl<'a> Call<'a> {
    /// Whether the call may take more than some microseconds.
    #[inline]
    pub fn is_long(&self) -> bool {
        let stages = self.workspace.as_ref().map(|workspace| &workspace.plans[0].stages);
        stages.is_some_and(|stages| !stages.is_bounded || stages.work > 100_000)
    }

    /// Has a long call run `interrupt` every few tens of milliseconds, and stop with its error.
    #[inline]
    pub fn interruptible(mut self, interrupt: Interrupt) -> Self {
        self.interrupt = Some(interrupt);
        self
    }

    /// Computes the outputs. The same `seed` gives the same draws, and `None` gives fresh ones.
    pub fn run(self, seed: Option<u64>) -> Result<Vec<Array>> {
        self.compute(seed)?.into_arrays()
    }

    /// As [`Call::run`], but the results stay in the function's memory. If they are only read, the
    /// next call with these shapes allocates nothing.
    #[inline(always)]
    pub fn compute(mut self, seed: Option<u64>) -> Result<Results<'a>> {
        Ok(self.attempt(seed)?.map_or(Results(self), |careful| *careful))
    }

    /// As [`Call::compute`] and then [`Results::for_each`], which is quicker for a tiny function.
    #[inline(always)]
    pub fn for_each<E: From<Error>>(
        &mut self,
        seed: Option<u64>,
        visit: impl FnMut(Held) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let mut careful = self.attempt(seed)?;
        let call = careful.as_mut().map_or(self, |results| &mut results.0);
        call.workspace.get_or_insert_default().visit_results(visit)
    }

    /// Runs the plan. If its results do not count, gives those of the careful function.
    #[inline(always)]
    fn attempt(&mut self, seed: Option<u64>) -> Result<Option<Box<Results<'a>>>> {
        let Call { function, arguments, interrupt, .. } = *self;
        let workspace = self.workspace.get_or_insert_default();
        workspace.run(function, arguments, seed, interrupt)?;
        match &function.careful {
            Some(careful) if !workspace.has_finite_results() => {
                let sizes = &workspace.plans[0].sizes;
                Call::compute_carefully(function, careful, (arguments, sizes), seed, interrupt)
                    .map(Some)
            }
            _ => Ok(None),
        }
    }

    #[cold]
    fn compute_carefully(
        function: &Function,
        careful: &'a OnceLock<Box<Function>>,
        (arguments, sizes): (&'a [ArrayView<'a>], &[(String, i64)]),
        seed: Option<u64>,
        interrupt: Option<Interrupt>,
    ) -> Result<Box<Results<'a>>> {
        let Function { contract, outputs, optimize, schedule, .. } = function;
        let options = Options { optimize: *optimize, level: schedule.level };
        // Nothing is locked while it compiles, which a forked child would wait on for ever.
        let careful = match careful.get() {
            Some(compiled) => compiled,
            None => {
                let compiled = Function::compile(contract.inputs(), outputs, options, false)?;
                careful.get_or_init(|| compiled.into())
            }
        };
        let sizes: Vec<_> = sizes.iter().map(|(name, value)| (name.as_str(), *value)).collect();
        let mut call = careful.prepare(arguments, &sizes)?;
        call.interrupt = interrupt;
        call.compute(seed).map(Box::new)
    }
}

impl Workspace {
    fn has_finite_results(&mut self) -> bool {
        self.visit_results(|result| result.is_finite().then_some(()).ok_or(())).is_ok()
    }

    /// The first plan must have run.
    #[inline(always)]
    fn visit_results<E>(
        &mut self,
        mut visit: impl FnMut(Held) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        for output in self.plans[0].stages.outputs().iter() {
            let buffer = &mut self.frame.buffers[output.region];
            visit(Held { dtype: output.dtype, shape: &output.shape, buffer })?;
        }
        Ok(())
    }

    /// Runs the first plan, which `function` made for these arguments.
    #[allow(unsafe_code)]
    fn run(
        &mut self,
        Function { contract, schedule, .. }: &Function,
        arguments: &[ArrayView],
        seed: Option<u64>,
        interrupt: Option<Interrupt>,
    ) -> Result<()> {
        let seed = match seed {
            None if schedule.is_random => getrandom::u64()
                .map_err(|cause| Error::value(format!("cannot get a fresh seed: {cause}")))?,
            seed => seed.unwrap_or(0),
        };
        let Workspace { plans, frame } = self;
        let arguments = frame.regions.iter_mut().zip(arguments);
        arguments.for_each(|(region, view)| *region = Region::reading(view.bytes));
        let context = Context::new(schedule.level, seed, interrupt);
        // SAFETY: the workspace is this function's, and the arguments are borrowed for the call.
        unsafe { frame.run(&plans[0].stages, schedule, &context, |sizes| contract.check(sizes)) }
    }
}

/// The results of a call. See [`Call::compute`].
pub struct Results<'a>(Call<'a>);

impl Results<'_> {
    /// Takes them all over from the function.
    pub fn into_arrays(self) -> Result<Vec<Array>> {
        let mut arrays = Vec::new();
        self.for_each(|result| result.into_array().map(|array| arrays.push(array)))?;
        Ok(arrays)
    }

    /// Shows `visit` each result in turn, until it fails.
    #[inline(always)]
    pub fn for_each<E>(
        mut self,
        visit: impl FnMut(Held) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        self.0.workspace.get_or_insert_default().visit_results(visit)
    }
}

/// A result that its function still holds.
pub struct Held<'a> {
    /// The dtype of the elements.
    pub dtype: DType,
    /// The length of each axis.
    pub shape: &'a [usize],
    buffer: &'a mut Option<Buffer>,
}

impl Held<'_> {
    /// The elements' bytes, in row-major order.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        self.buffer.as_deref().unwrap_or_default()
    }

    fn is_finite(&self) -> bool {
        self.buffer.as_ref().is_none_or(|buffer| buffer.is_finite(self.dtype))
    }

    /// Takes the memory over from the function.
    #[inline]
    pub fn into_array(self) -> Result<Array> {
        Array::from_buffer(
            self.dtype,
            self.shape,
            self.buffer.take().map_or_else(|| Buffer::new(0), Ok)?,
        )
    }
}

impl Drop for Call<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        let Some(mut workspace) = self.workspace.take() else { return };
        workspace.frame.trim();
        self.function.workspaces.put_back(workspace, self.home.take());
    }
}
