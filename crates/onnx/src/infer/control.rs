//! Function calls and `If`.

use dimwise_shape::{Condition, Size};

use super::{Engine, Frame, Step, Stop, resolve};
use crate::contents::Element;
use crate::error::{Error, ErrorKind, Result};
use crate::proto::{AttributeValue, Function, Graph, Node};
use crate::report::{Requirement, Severity};
use crate::value::{Type, Value};

/// An error ends the whole run; a [`Stop`] is about the node itself.
pub(super) type Control<'m> = fn(&mut Engine<'m>, &'m Node<'m>, &mut Vec<Value>) -> Result<Step>;

/// The rule of an operator that runs a subgraph.
pub(super) fn find<'m>(node: &Node<'_>) -> Option<Control<'m>> {
    Some(match (node.domain, node.op) {
        ("", "If") => Engine::branch,
        ("", "Loop") => Engine::repeat,
        ("", "Scan") => Engine::scan,
        ("", "SequenceMap") => Engine::map_sequence,
        _ => return None,
    })
}

/// The subgraph in the attribute `name`, which must fit the node.
pub(super) fn body<'m>(
    node: &'m Node<'m>,
    name: &str,
    inputs: usize,
    outputs: usize,
) -> Step<&'m Graph<'m>> {
    match node.attribute(name) {
        Some(AttributeValue::Graph(graph))
            if graph.inputs.len() >= inputs && graph.outputs.len() >= outputs =>
        {
            Ok(graph)
        }
        Some(AttributeValue::Reference(_)) => {
            Err(Stop::Unknown("its subgraph is an argument of the function"))
        }
        _ => Err(Stop::Contradiction(format!(
            "its {name} must be a graph with {inputs} inputs and {outputs} outputs"
        ))),
    }
}

/// Unwraps a [`Step`] in a function that gives `Result<Step>`.
macro_rules! step {
    ($step:expr) => {
        match $step {
            Ok(value) => value,
            Err(stop) => return Ok(Err(stop)),
        }
    };
}
pub(super) use step;

/// What one branch of an `If` gives if it runs, and what it needs for that.
type Branch = (Vec<Value>, Vec<Requirement>);

impl<'m> Engine<'m> {
    pub(super) fn input_values(&self, node: &Node<'_>) -> Vec<Value> {
        node.inputs.iter().map(|id| self.values[id.index()].clone()).collect()
    }

    pub(super) fn call(
        &mut self,
        node: &'m Node<'m>,
        function: &'m Function<'m>,
        outputs: &mut Vec<Value>,
    ) -> Result<Step> {
        let is_same = |caller: &&Node<'_>| {
            (caller.domain, caller.op, caller.overload) == (node.domain, node.op, node.overload)
        };
        if self.solver.callers.iter().any(is_same) {
            return Err(Error::invalid(format!(
                "the function {:?} calls itself, which makes a cycle",
                function.name
            )));
        }
        let given = node
            .attributes
            .iter()
            .filter_map(|it| Some((it.name, resolve(&it.value, &self.frame.arguments)?)));
        let arguments =
            given.chain(function.defaults.iter().map(|it| (it.name, &it.value))).collect();
        let mut frame = Frame::new(&function.opsets, arguments);
        frame.standard_opset = frame.standard_opset.or(self.frame.standard_opset);
        let caller = std::mem::replace(&mut self.frame, frame);
        self.solver.callers.push(node);
        let results = self.subgraph(&function.body, self.input_values(node));
        self.solver.callers.pop();
        self.frame = caller;
        *outputs = results?;
        Ok(Ok(()))
    }

    fn branch(&mut self, node: &'m Node<'m>, outputs: &mut Vec<Value>) -> Result<Step> {
        let when_true = step!(body(node, "then_branch", 0, node.outputs.len()));
        let when_false = step!(body(node, "else_branch", 0, node.outputs.len()));
        let truth = self.values[node.input(0).index()].as_size().cloned();
        let is = |value: i64| truth.clone().map(|truth| Condition::Equal(truth, value.into()));
        if let Some(is_true) = is(1).and_then(|condition| self.solver.facts.decide(&condition)) {
            *outputs = self.subgraph(if is_true { when_true } else { when_false }, Vec::new())?;
            return Ok(Ok(()));
        }
        match (self.try_branch(when_true, is(1))?, self.try_branch(when_false, is(0))?) {
            (Err(error), Err(_)) => return Err(error),
            (Ok((yes, mut needs)), Ok((no, other_needs))) => {
                needs.retain(|need| other_needs.iter().any(|other| other.any_of == need.any_of));
                self.solver.requirements.extend(needs);
                *outputs = yes
                    .iter()
                    .zip(&no)
                    .map(|(yes, no)| self.merge(truth.as_ref(), yes, no))
                    .collect();
            }
            (yes, no) => {
                let (viable, error) =
                    if yes.is_ok() { (when_true, no.err()) } else { (when_false, yes.err()) };
                let taken = i64::from(std::ptr::eq(viable, when_true));
                match is(taken) {
                    Some(condition) => {
                        step!(self.solver.require(&condition, || "neither branch can run".into()))
                    }
                    None => self.warn_of_dead_end("one branch", error),
                }
                *outputs = self.subgraph(viable, Vec::new())?;
            }
        }
        Ok(Ok(()))
    }

    pub(super) fn warn_of_dead_end(&mut self, what: &str, error: Option<Error>) {
        let why = error.map_or(String::new(), |error| error.to_string().replace("\n ", ";"));
        self.solver.report(Severity::Warning, format!("{what} fails if it runs: {why}"));
    }

    /// Infers a branch that may not be taken. The inner error says that it cannot run.
    fn try_branch(
        &mut self,
        graph: &'m Graph<'m>,
        condition: Option<Condition>,
    ) -> Result<Result<Branch>> {
        let (scope, doubts) = (self.solver.enter(), self.doubts.len());
        if let Some(condition) = condition {
            self.solver.facts.assume(&condition);
        }
        match self.subgraph(graph, Vec::new()) {
            Ok(outputs) => Ok(Ok((outputs, self.solver.leave(scope)))),
            Err(error) if error.kind() == ErrorKind::Contradiction => {
                self.solver.discard(scope);
                self.forget(graph, doubts);
                Ok(Err(error))
            }
            Err(error) => Err(error),
        }
    }

    /// Drops what a pass over `graph` found, along with the doubts raised since there were `doubts`.
    pub(super) fn forget(&mut self, graph: &Graph<'_>, doubts: usize) {
        self.doubts.truncate(doubts);
        graph.inputs.iter().for_each(|input| self.values[input.id.index()] = Value::default());
        for node in &graph.nodes {
            node.outputs.iter().for_each(|id| self.values[id.index()] = Value::default());
            node.subgraphs().for_each(|inner| self.forget(inner, doubts));
        }
    }

    /// What is known of a value that is `yes` where `truth` is 1, and `no` where it is 0.
    fn merge(&mut self, truth: Option<&Size>, yes: &Value, no: &Value) -> Value {
        let solver = &mut self.solver;
        let ty = yes.ty.join(&no.ty, &mut |a, b| match truth {
            _ if a == b => a.clone(),
            Some(truth) if !a.depends_on_data() && !b.depends_on_data() => {
                solver.select(truth, a, b)
            }
            _ if a.is_valid() && b.is_valid() => solver.unknown(Some(a.max(b))),
            _ => Size::INVALID,
        });
        if matches!(ty, Type::Tensor(_, None)) && yes.shape().is_some() && no.shape().is_some() {
            let message = format!(
                "the rank of an output is unknown: its branches give {} and {}",
                yes.ty, no.ty
            );
            solver.report(Severity::Warning, message);
        }
        let pairs = yes.contents.as_ref().zip(no.contents.as_ref()).filter(|_| yes.ty == no.ty);
        let contents = pairs.map(|(yes, no)| {
            let pick = |pair: (&Element, &Element)| match (pair, truth) {
                ((a, b), _) if a == b => a.clone(),
                ((Element::Int(a), Element::Int(b)), Some(truth)) => {
                    Element::int(solver.select(truth, a, b))
                }
                _ => Element::UNKNOWN,
            };
            yes.iter().zip(&**no).map(pick).collect()
        });
        Value { ty, contents, is_lost: yes.is_lost || no.is_lost, ..Value::default() }
    }
}
