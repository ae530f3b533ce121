//! Machine code for loops whose tensors are tiny, and for regions of scalar work.
//!
//! `unroll` turns a body into a `tape` of scalar operations, once its sizes are known, and `emit`
//! turns that into a loop with Cranelift. Whatever is not plain arithmetic calls the same kernel that
//! the tile machine does. The code only notices faults: it is the body's plan that explains them.

mod emit;
mod linalg;
mod tape;
mod unroll;

use std::sync::{Arc, Mutex};

use dimwise_graph::control::Body;
use dimwise_graph::ops::{Map, Op};
use dimwise_graph::rewrite::gather_regions;
use dimwise_graph::{Bindings, Graph, Lengths, Result, Strides, Tensor};
use dimwise_kernels::Level;
use dimwise_scalar::{DType, ScalarOp};
pub(crate) use emit::{Code, Cursor};

use crate::threads::lock_soon;

/// How many sets of shapes keep the code of one body.
const MAX_CACHED: usize = 8;
/// The most elements in a node of a region. Longer vectors fill the tile machine's registers.
const MAX_REGION_ELEMENTS: i64 = 16;
/// A region with less work than this many nodes saves less than calling it costs.
const MIN_REGION_NODES: usize = 6;
/// Each region takes a while to compile, so a larger graph asks more of them.
const NODES_PER_REGION_NODE: usize = 256;
const MAX_ASKED_NODES: usize = 24;
/// Allocating registers takes time for each value that lives across each call of a kernel.
const MAX_NODES_TIMES_CALLS: usize = 50_000;

/// Which parts of a graph may become machine code.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Use {
    Never,
    Loops,
    LoopsAndRegions,
}

/// How a loop passes a parameter to its body.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Carry,
    /// A slice of a sequence.
    Slice,
    /// An element of a range of positions. Its cursor holds the number itself.
    Number,
    Invariant,
}

/// All that the code of a loop takes for granted, besides its body's sizes.
#[derive(PartialEq, Eq)]
pub(crate) struct Interface {
    pub parameters: Vec<(Role, Lengths, Strides)>,
    /// For each output after the carries and then each carry's history, whether it is stored.
    pub is_stacked: Vec<bool>,
    /// Whether the loop ends when its first carry is false.
    pub is_while: bool,
}

/// An element of a boolean carry.
#[derive(Clone, Copy)]
pub(crate) struct Flag {
    pub carry: usize,
    pub element: usize,
}

/// The machine code of a loop.
pub(crate) struct Versions {
    pub general: Code,
    /// Flags that stay set once they all are, and the shorter code for from then on. A derivative's
    /// masks are such flags, and most are set after a step or two.
    pub settled: Option<(Vec<Flag>, Code)>,
}

impl Versions {
    fn new(
        body: &Body,
        interface: &Interface,
        bindings: &Bindings,
        level: Level,
    ) -> Option<Versions> {
        let unroll = |set: &[Flag]| unroll::step(body, interface, set, bindings, level);
        let general = Code::new(unroll(&[])?, interface)?;
        let mut set = Vec::new();
        for (carry, ((role, shape, _), parameter)) in
            interface.parameters.iter().zip(body.parameters()).enumerate()
        {
            if *role == Role::Carry && parameter.dtype() == DType::Bool && !interface.is_while {
                set.extend((0..shape.iter().product()).map(|element| Flag { carry, element }));
            }
        }
        while let Some(step) = (!set.is_empty()).then(|| unroll(&set)).flatten() {
            if step.kept.len() == set.len() {
                return Some(Versions {
                    general,
                    settled: Code::new(step, interface).map(|code| (set, code)),
                });
            }
            set = step.kept;
        }
        Some(Versions { general, settled: None })
    }
}

type Entry = (Interface, Vec<Option<i64>>, Option<Arc<Versions>>);

/// The code of one body for each set of shapes, or the finding that it should have none.
#[derive(Default)]
pub(crate) struct Cache(Mutex<Vec<Entry>>);

impl Cache {
    pub fn get(
        &self,
        body: &Body,
        interface: Interface,
        bindings: &Bindings,
        level: Level,
    ) -> Option<Arc<Versions>> {
        let sizes: Vec<_> =
            body.symbols().iter().map(|symbol| bindings.get(&symbol.clone().into())).collect();
        if let Some(entries) = lock_soon(&self.0)
            && let Some((.., code)) =
                entries.iter().find(|entry| entry.0 == interface && entry.1 == sizes)
        {
            return code.clone();
        }
        let code = Versions::new(body, &interface, bindings, level).map(Arc::new);
        if let Some(mut entries) = lock_soon(&self.0) {
            entries.insert(0, (interface, sizes, code.clone()));
            entries.truncate(MAX_CACHED);
        }
        code
    }
}

/// Whether `body` can become machine code, should its tensors turn out to be tiny.
pub(crate) fn may_unroll(body: &Body) -> bool {
    let is_large = |node: &Tensor| {
        !is_view(node)
            && node.size().as_int().is_some_and(|count| count > unroll::MAX_ELEMENTS as i64)
    };
    let fits = |node: &Tensor| {
        unroll::knows(node.op()) && !is_large(node) && node.op().bodies().iter().all(may_unroll)
    };
    body.graph().measures().is_empty() && body.graph().nodes().iter().all(fits)
}

/// Whether a node takes no work.
fn is_view(node: &Tensor) -> bool {
    match node.op() {
        Op::Select(_) => node.inputs().len() == 1,
        Op::Reshape(_) | Op::Output(_) => true,
        _ => node.inputs().is_empty(),
    }
}

/// The graph with each large enough set of tiny nodes as one region.
pub(crate) fn with_regions(graph: &Graph) -> Result<Graph> {
    let is_tiny =
        |node: &Tensor| node.size().as_int().is_some_and(|count| count <= MAX_REGION_ELEMENTS);
    let may_join = |node: &Tensor| {
        !matches!(node.op(), Op::Output(_))
            && !node.op().has_results()
            && unroll::knows(node.op())
            && node.inputs().iter().chain([node]).all(is_tiny)
            && node.fresh_symbols().is_empty()
    };
    let least =
        (graph.nodes().len() / NODES_PER_REGION_NODE).clamp(MIN_REGION_NODES, MAX_ASKED_NODES);
    let is_worth = |members: &[Tensor]| {
        let count = members.iter().filter(|node| !is_view(node)).count();
        let is_call = |node: &&Tensor| matches!(node.op(), Op::Map(Map(op)) if node.dtype().is_float() && !op.domain().contains(DType::I64) && *op != ScalarOp::Divide);
        count >= least && count * members.iter().filter(is_call).count() <= MAX_NODES_TIMES_CALLS
    };
    gather_regions(graph, may_join, is_worth)
}
