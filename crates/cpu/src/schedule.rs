//! The steps of a function in order, and how long each value lives. It holds for all sizes.

use std::sync::{Arc, OnceLock};

use dimwise_graph::ops::Op;
use dimwise_graph::{Graph, Result, Tensor};
use dimwise_kernels::Level;
use dimwise_shape::Symbol;
use rustc_hash::FxHashMap;

use crate::control::Compiled;
use crate::fusion::{Fusion, Group, Role, Sink, Value, Values};
use crate::native::{Use, with_regions};
use crate::program::{Access, Program};

pub(crate) enum Step {
    /// Gives a leaf or a view its place, or runs a routine.
    Whole(Value),
    /// Reads the value of a size that depends on data.
    Measure(Symbol, Value),
    Loop(Group, Arc<Program>),
}

#[derive(Clone, Default)]
pub(crate) struct Control {
    pub bodies: Vec<Arc<Compiled>>,
    /// The number of a result, and a value that picks it.
    pub outputs: Vec<(usize, Value)>,
}

pub(crate) struct Schedule {
    pub level: Level,
    /// The graph as it runs.
    pub graph: Graph,
    pub is_random: bool,
    pub values: Values,
    /// For each node with several results, its bodies and the values that pick its results.
    pub controls: FxHashMap<Value, Control>,
    pub steps: Vec<Step>,
    pub outputs: Vec<Value>,
    /// For each step, the values whose memory is free after it.
    pub dying: Vec<Vec<Value>>,
    /// Whether a value's memory may leave the function as a result.
    pub escapes: Vec<bool>,
    /// The values that are stored over another, with that one.
    pub replaced: FxHashMap<Value, Value>,
    lean: OnceLock<Box<Schedule>>,
}

impl Schedule {
    pub fn new(graph: &Graph, level: Level, native: Use, is_steady: bool) -> Result<Schedule> {
        let graph =
            &if native == Use::LoopsAndRegions { with_regions(graph)? } else { graph.clone() };
        let values = Values::new(graph, is_steady);
        let controls = compile_controls(&values, level, native)?;
        Schedule::of_values(graph, level, values, controls)
    }

    /// The schedule of the same graph that stores less: it computes values again, and writes over
    /// what it has no more use for. It is made when it is first needed.
    pub fn lean(&self) -> Result<&Schedule> {
        if let Some(lean) = self.lean.get() {
            return Ok(lean);
        }
        // Nothing is locked meanwhile, which a forked child would wait on for ever.
        let mut values = self.values.clone();
        values.is_lean = true;
        let lean = Schedule::of_values(&self.graph, self.level, values, self.controls.clone())?;
        Ok(self.lean.get_or_init(|| lean.into()))
    }

    fn of_values(
        graph: &Graph,
        level: Level,
        values: Values,
        controls: FxHashMap<Value, Control>,
    ) -> Result<Schedule> {
        let Fusion { stages, groups } = Fusion::new(graph, &values);

        // Within a stage, loops come last, and the rest keep the graph's order.
        let mut steps = Vec::new();
        for (value, &role) in values.roles.iter().enumerate() {
            if role == Role::Whole {
                steps.push(((stages[value], value), Step::Whole(value)));
            }
        }
        for (symbol, node) in graph.measures() {
            let value = values.number(node);
            let stage = Fusion::stored_by(&stages, &values, value);
            steps.push(((stage, value), Step::Measure(symbol.clone(), value)));
        }
        for group in groups {
            let program = Arc::new(Program::new(&group, &values, level)?);
            steps.push(((group.stage, usize::MAX), Step::Loop(group, program)));
        }
        steps.sort_by_key(|(order, _)| *order);

        let mut schedule = Schedule {
            level,
            graph: graph.clone(),
            is_random: graph.roots().any(Tensor::is_random),
            controls,
            outputs: graph.outputs().iter().map(|output| values.number(output)).collect(),
            dying: vec![Vec::new(); steps.len()],
            steps: steps.into_iter().map(|(_, step)| step).collect(),
            escapes: vec![false; values.nodes.len()],
            replaced: FxHashMap::default(),
            lean: OnceLock::new(),
            values,
        };
        if schedule.values.is_lean {
            schedule.find_replacements();
        }
        schedule.find_lifetimes();
        Ok(schedule)
    }

    /// Calls `visit` with the number of each step and each value whose memory that step uses.
    fn for_each_use(&self, mut visit: impl FnMut(usize, Value)) {
        let inputs = &self.values.inputs;
        for (at, step) in self.steps.iter().enumerate() {
            match step {
                Step::Whole(value) => {
                    inputs[*value].iter().chain([value]).for_each(|&used| visit(at, used))
                }
                Step::Measure(_, value) => visit(at, *value),
                Step::Loop(_, program) => {
                    for access in &program.operands {
                        match *access {
                            Access::Load(value)
                            | Access::Panels(value, _)
                            | Access::Whole(value) => visit(at, value),
                            Access::Gather(value) | Access::Write(Sink::Scatter(value)) => {
                                [inputs[value][0], value]
                                    .into_iter()
                                    .for_each(|used| visit(at, used))
                            }
                            Access::Write(sink) => visit(at, sink.target()),
                        }
                    }
                }
            }
        }
    }

    /// Lets a loop that stores one value store it over a reduction of the same size that only it reads.
    fn find_replacements(&mut self) {
        let mut uses = vec![0; self.values.nodes.len()];
        self.for_each_use(|_, value| uses[value] += 1);
        self.outputs.iter().for_each(|&output| uses[output] += 1);
        for step in &mut self.steps {
            let Step::Loop(Group { sinks, .. }, program) = step else { continue };
            let &[Sink::Store(value)] = &sinks[..] else { continue };
            let fits = |old: Value| {
                let (old, new) = (&self.values.nodes[old], &self.values.nodes[value]);
                matches!(old.op(), Op::Reduce(_))
                    && old.dtype().bytes() == new.dtype().bytes()
                    && old.ty().sizes().eq(new.ty().sizes())
            };
            // One use is the write.
            let old = program.operands.iter().find_map(|access| match *access {
                Access::Load(old) if uses[old] == 2 && fits(old) => Some(old),
                _ => None,
            });
            if let (Some(old), Some(program)) = (old, Arc::get_mut(program)) {
                program.compute_in_registers();
                self.replaced.insert(value, old);
            }
        }
    }

    fn find_lifetimes(&mut self) {
        let inputs = &self.values.inputs;
        let mut last_use = vec![0; inputs.len()];
        self.for_each_use(|at, value| last_use[value] = at);
        self.outputs.iter().for_each(|&output| self.escapes[output] = true);
        for (value, node) in self.values.nodes.iter().enumerate().rev() {
            let is_view = self.values.roles[value] == Role::Whole
                && matches!(node.op(), Op::Select(_) | Op::Reshape(_));
            let shared = (is_view || self.values.is_in_place(value)).then(|| inputs[value][0]);
            if let Some(source) = shared.or_else(|| self.replaced.get(&value).copied()) {
                last_use[source] = last_use[source].max(last_use[value]);
                self.escapes[source] |= self.escapes[value];
            }
            if !self.escapes[value] {
                self.dying[last_use[value]].push(value);
            }
        }
    }
}

fn compile_controls(
    values: &Values,
    level: Level,
    native: Use,
) -> Result<FxHashMap<Value, Control>> {
    let mut controls: FxHashMap<Value, Control> = FxHashMap::default();
    for (value, node) in values.nodes.iter().enumerate() {
        if let Op::Output(output) = node.op() {
            controls.entry(values.inputs[value][0]).or_default().outputs.push((output.0, value));
        }
        let is_region = matches!(node.op(), Op::Scan(scan) if scan.is_region());
        let native = if is_region && native != Use::Never { Use::Loops } else { native };
        for body in node.op().bodies() {
            controls.entry(value).or_default().bodies.push(Arc::new(Compiled::new(
                body,
                level,
                native,
                values.is_steady,
            )?));
        }
    }
    Ok(controls)
}
