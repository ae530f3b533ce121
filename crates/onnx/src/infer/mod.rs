//! Walks a model in dependency order, and applies each node's rule.

mod broadcast;
mod context;
mod control;
mod declared;
mod diagnose;
mod loops;
mod solver;
mod store;

use std::sync::Arc;

use dimwise_shape::{Facts, Size};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::contents::Element;
use crate::error::{Error, ErrorKind, Result};
use crate::file::Folder;
use crate::proto::{
    AttributeValue, Declared, Function, Graph, MAX_DEPTH, MAX_RANK, ModelProto, Node, Opsets,
    ValueId,
};
use crate::report::{Diagnostic, Requirement, Severity, UnknownLength};
use crate::rules;
use crate::value::{Type, Value};
pub use context::*;
pub use declared::fixed_part;
use declared::{Doubt, Symbols};
pub(crate) use solver::refuse;
pub use solver::{Solver, Step, Stop};
pub use store::{SMALL, Store};

/// Function calls and loops visit nodes again. Past this many visits on top of 16 for each value
/// in the file, the model is refused.
const EXTRA_VISITS: usize = 2_000_000;

pub struct Settings<'m> {
    pub sizes: &'m [(&'m str, i64)],
    pub may_assume: bool,
    /// Whether the findings are for the user. A rewrite needs no notes and no tidy requirements.
    pub is_reported: bool,
    /// The most elements that a computed constant may have.
    pub fold_limit: usize,
}

/// All that one pass over a model finds.
pub struct Findings {
    /// By id. A value in a branch that is never taken is not present.
    pub values: Vec<Value>,
    pub requirements: Vec<Requirement>,
    pub diagnostics: Vec<Diagnostic>,
    pub unknowns: Vec<UnknownLength>,
    pub spellings: FxHashMap<Size, String>,
    pub set_names: Vec<String>,
    /// What holds for every input that the model runs on, given the assumptions.
    pub facts: Facts,
    /// The values whose annotations are false, each with the axes that show it.
    pub refuted: FxHashMap<ValueId, Vec<usize>>,
}

pub fn run<'m>(
    model: &'m ModelProto<'m>,
    folder: Option<&'m Folder>,
    settings: &Settings<'m>,
) -> Result<Findings> {
    let mut engine = Engine::new(model, folder, settings);
    match engine.main_graph() {
        Ok(()) => Ok(engine.finish()),
        // It may be only an assumption that the model contradicts.
        Err(error) if error.kind() == ErrorKind::Contradiction && engine.has_assumed() => {
            run(model, folder, &Settings { may_assume: false, ..*settings })
        }
        Err(error) => Err(engine.with_first_cause(error)),
    }
}

/// The function call, or the main graph, that the nodes at hand belong to.
struct Frame<'m> {
    opsets: &'m Opsets<'m>,
    standard_opset: Option<i64>,
    arguments: Vec<(&'m str, &'m AttributeValue<'m>)>,
}

impl<'m> Frame<'m> {
    fn new(opsets: &'m Opsets<'m>, arguments: Vec<(&'m str, &'m AttributeValue<'m>)>) -> Self {
        Self { opsets, standard_opset: opsets.version(""), arguments }
    }
}

struct Engine<'m> {
    model: &'m ModelProto<'m>,
    functions: FxHashMap<[&'m str; 3], &'m Function<'m>>,
    frame: Frame<'m>,
    values: Vec<Value>,
    annotations: Vec<Option<&'m Declared<'m>>>,
    doubts: Vec<Doubt>,
    solver: Solver<'m>,
    store: Store<'m>,
    symbols: Symbols<'m>,
    /// Inputs without a shape that no node has used yet.
    shapeless: FxHashSet<ValueId>,
    unknown_operators: FxHashSet<[&'m str; 2]>,
    /// Room for the outputs of one node.
    scratch: Vec<Value>,
    depth: usize,
    visits_left: usize,
    is_reported: bool,
    /// What to say of a node that runs only on an empty input, should a later one fail.
    needs_empty_input: Option<Error>,
}

impl<'m> Engine<'m> {
    fn new(model: &'m ModelProto<'m>, folder: Option<&'m Folder>, settings: &Settings<'m>) -> Self {
        let mut solver = Solver::new(&model.names, settings.may_assume);
        let symbols =
            Symbols::new(&model.graph.inputs, &model.graph.outputs, settings.sizes, &mut solver);
        Self {
            model,
            functions: model
                .functions
                .iter()
                .map(|f| ([f.domain, f.name, f.overload], f))
                .collect(),
            frame: Frame::new(&model.opsets, Vec::new()),
            values: std::iter::repeat_with(Value::default).take(model.names.len()).collect(),
            annotations: vec![None; model.names.len()],
            doubts: Vec::new(),
            solver,
            store: Store::new(folder, settings.fold_limit),
            symbols,
            shapeless: FxHashSet::default(),
            unknown_operators: FxHashSet::default(),
            scratch: Vec::new(),
            depth: 0,
            is_reported: settings.is_reported,
            needs_empty_input: None,
            visits_left: EXTRA_VISITS + 16 * model.names.len(),
        }
    }

    fn has_assumed(&self) -> bool {
        self.solver.requirements.iter().any(|requirement| requirement.is_assumption)
    }

    fn new_value(&mut self, ty: Type) -> Value {
        Value { ty, source: self.solver.new_source(), ..Value::default() }
    }

    fn main_graph(&mut self) -> Result<()> {
        let graph = &self.model.graph;
        if let Some(opset) =
            self.frame.standard_opset.filter(|opset| !rules::OPSETS.contains(opset))
        {
            let message = format!(
                "the model uses opset {opset}, but the rules are those of {:?}",
                rules::OPSETS
            );
            self.solver.report(Severity::Warning, message);
        }
        self.load_initializers(graph);
        for input in graph.inputs.iter().filter(|input| input.id.is_present()) {
            if self.values[input.id.index()].is_present()
                && !self.model.inputs_override_initializers()
            {
                continue;
            }
            let ty = self.symbols.input_type(input, &mut self.solver);
            let is_lost = matches!(ty, Type::Unknown | Type::Tensor(_, None));
            self.shapeless.extend(is_lost.then_some(input.id));
            self.values[input.id.index()] = Value { is_lost, ..self.new_value(ty) };
        }
        self.symbols.check_set()?;
        self.nodes(graph)
    }

    fn load_initializers(&mut self, graph: &'m Graph<'m>) {
        for (id, tensor) in graph.initializers.iter().filter(|(id, _)| id.is_present()) {
            self.values[id.index()] = self.store.value(tensor, self.solver.new_source());
        }
    }

    /// Infers a subgraph or a function's body on `inputs`, and gives its outputs.
    fn subgraph(&mut self, graph: &'m Graph<'m>, inputs: Vec<Value>) -> Result<Vec<Value>> {
        if self.depth == 2 * MAX_DEPTH {
            return Err(Error::invalid(format!(
                "calls and subgraphs nest more than {} deep",
                self.depth
            )));
        }
        let node = self.solver.node;
        graph.inputs.iter().for_each(|input| self.values[input.id.index()] = Value::default());
        self.load_initializers(graph);
        for (input, mut value) in
            graph.inputs.iter().zip(inputs).filter(|(input, _)| input.id.is_present())
        {
            if value.is_lost {
                self.symbols.fill(&mut value.ty, &input.declared, &mut self.solver);
                self.name_unknown_lengths(&mut value.ty);
            }
            self.values[input.id.index()] = value;
        }
        self.depth += 1;
        let outcome = self.nodes(graph);
        (self.depth, self.solver.node) = (self.depth - 1, node);
        outcome.map(|()| {
            graph.outputs.iter().map(|output| self.values[output.id.index()].clone()).collect()
        })
    }

    fn nodes(&mut self, graph: &'m Graph<'m>) -> Result<()> {
        for info in graph.value_info.iter().chain(&graph.outputs) {
            let says_more = matches!(info.declared, Declared::Tensor(_, Some(_)))
                || self.annotations[info.id.index()].is_none();
            if says_more && !matches!(info.declared, Declared::Missing) {
                self.annotations[info.id.index()] = Some(&info.declared);
            }
        }
        let visits = 1 + graph.nodes.len() + graph.initializers.len() + graph.inputs.len();
        self.visits_left = self.visits_left.checked_sub(visits).ok_or_else(|| {
            Error::invalid(format!(
                "its functions and loops unfold to more than {EXTRA_VISITS} nodes"
            ))
        })?;
        if self.depth == 0 {
            // An output that no node makes is an input or an initializer.
            graph.outputs.iter().for_each(|output| self.check_annotation(output.id));
        }
        graph.nodes.iter().try_for_each(|node| self.node(node))
    }

    fn node(&mut self, node: &'m Node<'m>) -> Result<()> {
        self.solver.node = Some(node);
        if !self.shapeless.is_empty() {
            self.report_shapeless(node);
        }
        let mut outputs = std::mem::take(&mut self.scratch);
        let mut is_lost = node.inputs.iter().any(|id| self.values[id.index()].is_lost);
        let (unknowns, requirements) = (self.solver.unknowns.len(), self.solver.requirements.len());
        let function = self.functions.get(&[node.domain, node.op, node.overload]).copied();
        let outcome = if node.outputs.is_empty() {
            Ok(())
        } else if let Some(function) = function {
            self.call(node, function, &mut outputs)?
        } else if let Some(rule) = rules::find(node.domain, node.op) {
            self.store.prepare(&mut self.values, node.inputs.iter().map(|id| id.index()));
            outputs.resize_with(node.outputs.len(), Value::default);
            rule.apply(&mut self.context(node, &mut outputs))
        } else if let Some(control) = control::find(node) {
            control(self, node, &mut outputs)?
        } else {
            if self.unknown_operators.insert([node.domain, node.op]) || !is_lost {
                let domain = if node.domain.is_empty() { "ai.onnx" } else { node.domain };
                let message = format!(
                    "unknown operator {domain}.{}: only annotations tell of its outputs",
                    node.op
                );
                self.solver.report(Severity::Warning, message);
            }
            is_lost = true;
            Ok(())
        };
        match outcome {
            Ok(()) => {}
            Err(Stop::Contradiction(why)) => return Err(self.contradiction(node, &why)),
            Err(Stop::AbsurdRank) => return Err(self.past_limit()),
            Err(Stop::Unknown(why))
                if !is_lost && self.all_inputs(node, |ty| ty.innermost().shape().is_some()) =>
            {
                self.solver
                    .report(Severity::Warning, format!("the rank of its output is unknown: {why}"));
            }
            Err(Stop::Unknown(_)) => {}
        }
        outputs.resize_with(node.outputs.len(), Value::default);
        for (&id, output) in
            node.outputs.iter().zip(outputs.drain(..)).filter(|(id, _)| id.is_present())
        {
            self.define(node, id, Value { is_lost: is_lost || output.is_lost, ..output })?;
        }
        self.scratch = outputs;
        if self.solver.unknowns.len() > unknowns && !is_lost && self.is_reported {
            self.report_unknown_length(node, unknowns);
        }
        if self.solver.requirements.len() > requirements && self.depth == 0 {
            self.note_need_of_empty_input(node, requirements);
        }
        Ok(())
    }

    fn context<'v>(&'v mut self, node: &'m Node<'m>, outputs: &'v mut [Value]) -> Context<'v, 'm> {
        let opset = if node.domain.is_empty() {
            self.frame.standard_opset
        } else {
            self.frame.opsets.version(node.domain)
        };
        Context {
            solver: &mut self.solver,
            store: &mut self.store,
            values: &self.values,
            node,
            arguments: &self.frame.arguments,
            opset: opset.unwrap_or(*rules::OPSETS.end()),
            outputs,
        }
    }

    /// Checks and completes what a rule gave.
    fn define(&mut self, node: &'m Node<'m>, id: ValueId, mut value: Value) -> Result<()> {
        if value.source == 0 {
            value.source = self.solver.new_source();
        }
        if let (true, Some(declared)) = (value.is_lost, self.annotations[id.index()]) {
            self.symbols.fill(&mut value.ty, declared, &mut self.solver);
        }
        let shape = value.shape().unwrap_or(&[]);
        if shape.len() > MAX_RANK || value.ty.depth() > MAX_DEPTH {
            return Err(self.past_limit());
        }
        if let Some(length) = shape.iter().find(|length| length.bounds().max < 0) {
            return Err(self.contradiction(node, &format!("a length would be {length}")));
        }
        self.name_unknown_lengths(&mut value.ty);
        if let Some(contents) =
            value.contents.as_mut().filter(|contents| contents.contains(&Element::UNKNOWN))
        {
            let anonymous = Arc::make_mut(contents)
                .iter_mut()
                .enumerate()
                .filter(|(_, it)| **it == Element::UNKNOWN);
            anonymous.for_each(|(at, element)| *element = Element::unknown(value.source, at));
        }
        self.store.charge(&value);
        self.values[id.index()] = value;
        self.check_annotation(id);
        Ok(())
    }

    /// Puts a new symbol for each invalid length of a tensor.
    fn name_unknown_lengths(&mut self, ty: &mut Type) {
        if ty.shape().is_some_and(|shape| !shape.iter().all(Size::is_valid)) {
            *ty = ty.map_lengths(&mut |length| {
                if length.is_valid() { length.clone() } else { self.solver.unknown(None) }
            });
        }
    }

    /// Rewrites each length that was unknown at first, but that a later node has pinned down.
    fn drop_pinned_unknowns(&mut self) {
        let Solver { facts, unknowns, .. } = &mut self.solver;
        let before = unknowns.len();
        unknowns
            .retain(|it| facts.simplify(&it.symbol.clone().into()).as_symbol() == Some(&it.symbol));
        if unknowns.len() == before {
            return;
        }
        let mut rewrite =
            |size: &Size| if size.depends_on_data() { facts.simplify(size) } else { size.clone() };
        unknowns.iter_mut().flat_map(|it| &mut it.at_most).for_each(|most| *most = rewrite(most));
        for value in &mut self.values {
            if !value.ty.is_resolved() {
                value.ty = value.ty.map_lengths(&mut rewrite);
            }
            if let Some(contents) =
                value.contents.as_mut().filter(|all| all.iter().any(Element::depends_on_data))
            {
                *contents =
                    contents.iter().map(|element| element.map_sizes(&mut rewrite)).collect();
            }
        }
    }

    /// Shortens the outputs' lengths by what later nodes have demanded.
    fn restate_outputs(&mut self) {
        let Graph { inputs, outputs, .. } = &self.model.graph;
        let last_input = inputs.last().map_or(ValueId::ABSENT, |input| input.id);
        for output in outputs.iter().filter(|output| output.id > last_input) {
            let ty = &mut self.values[output.id.index()].ty;
            *ty = ty.map_lengths(&mut |it| it.simpler(&self.solver.facts.simplify(it)).clone());
        }
    }

    fn finish(mut self) -> Findings {
        self.solver.node = None;
        if let Some(error) = self.store.failure.take() {
            self.solver.report(
                Severity::Warning,
                format!("small constants are taken as unknown: {error}"),
            );
        }
        self.drop_pinned_unknowns();
        let requirements = if self.is_reported {
            self.restate_outputs();
            self.solver.distinct_requirements()
        } else {
            std::mem::take(&mut self.solver.requirements)
        };
        let refuted = declared::judge(self.doubts, &self.values, &requirements, &mut self.solver);
        Findings {
            values: self.values,
            requirements,
            diagnostics: self.solver.diagnostics,
            unknowns: self.solver.unknowns,
            set_names: self.symbols.set.iter().map(|(name, _)| name.to_string()).collect(),
            facts: self.solver.facts,
            spellings: self.symbols.spellings,
            refuted,
        }
    }
}
