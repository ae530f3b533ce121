//! Compiling a function.

use std::sync::OnceLock;

use dimwise_graph::rewrite::{self, Log, Optimize};
use dimwise_graph::save::Structure;
use dimwise_graph::{Array, Contract, Graph, Result, Tensor};
use dimwise_kernels::Level;

use crate::call::Workspace;
use crate::native::Use;
use crate::schedule::Schedule;
use crate::steady::has_named_axis;
use crate::worker::Workspaces;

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
    pub(crate) log: Log,
    pub(crate) schedule: Schedule,
    pub(crate) outputs: Vec<Tensor>,
    /// If the schedule holds for finite results alone, the function for all others. It is compiled
    /// when it is first needed.
    pub(crate) careful: Option<OnceLock<Box<Function>>>,
    pub(crate) optimize: Optimize,
    pub(crate) structure: Structure,
    pub(crate) workspaces: Workspaces<Workspace>,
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
        Function::compile(inputs, outputs, options, true)
    }

    pub(crate) fn compile(
        inputs: &[Tensor],
        outputs: &[Tensor],
        options: Options,
        may_assume_finite: bool,
    ) -> Result<Function> {
        let graph = Graph::new(outputs);
        let contract = Contract::new(inputs, &graph)?;
        let mut log = Log::default();
        let lowered = rewrite::lower(
            &graph,
            options.optimize,
            may_assume_finite,
            evaluate_constants,
            &mut log,
        )?;
        let is_steady = options.optimize == Optimize::SameDraws && has_named_axis(outputs);
        let native = match options.optimize {
            Optimize::None => Use::Never,
            _ if is_steady => Use::Loops,
            _ => Use::LoopsAndRegions,
        };
        let schedule = Schedule::new(&lowered.graph, options.level, native, is_steady)?;
        Ok(Function {
            contract,
            log,
            schedule,
            outputs: outputs.to_vec(),
            careful: lowered.assumes_finite.then(OnceLock::new),
            optimize: options.optimize,
            structure: Structure::List,
            workspaces: Workspaces::default(),
        })
    }

    /// The inputs, and what they must satisfy.
    #[inline]
    pub fn contract(&self) -> &Contract {
        &self.contract
    }

    /// The outputs, as they were built.
    pub fn outputs(&self) -> &[Tensor] {
        &self.outputs
    }

    /// A function that runs `graph`, which is lowered already, with the arithmetic of this one.
    pub(crate) fn for_part(&self, contract: &Contract, graph: &Graph) -> Result<Function> {
        let Schedule { level, values, .. } = &self.schedule;
        Ok(Function {
            contract: contract.clone(),
            log: Log::default(),
            schedule: Schedule::new(graph, *level, Use::Loops, values.is_steady)?,
            outputs: graph.outputs().to_vec(),
            careful: None,
            optimize: self.optimize,
            structure: Structure::List,
            workspaces: Workspaces::default(),
        })
    }
}
