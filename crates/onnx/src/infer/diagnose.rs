//! What the walk over a model has to tell the user.

use dimwise_shape::{Condition, Size};

use super::Engine;
use super::declared::{self, Doubt};
use crate::contents::Element;
use crate::error::{Error, ErrorKind};
use crate::proto::{MAX_RANK, Node, ValueId};
use crate::report::Severity;
use crate::value::Type;

impl Engine<'_> {
    pub(super) fn check_annotation(&mut self, id: ValueId) {
        // A function's annotations cannot be meant for every call.
        let Some(declared) =
            self.annotations[id.index()].filter(|_| self.solver.callers.is_empty())
        else {
            return;
        };
        let value = &self.values[id.index()];
        // Without assumptions many lengths are unknown, and those seldom refute anything.
        let is_judged = |length: &Size| self.is_reported || !length.depends_on_data();
        if !value.is_present() || self.symbols.agrees(declared, &value.ty, is_judged) {
            return;
        }
        let stated = self.symbols.stated_type(declared);
        // Within a subgraph, more may be known than when the doubts are judged.
        let mut compare = |a: &Size, b: &Size| {
            (self.depth == 0 || self.solver.is_equal(a, b) != Some(true)).then_some(Severity::Note)
        };
        if declared::mismatch(&stated, &value.ty, &mut compare).is_some() {
            self.doubts.push(Doubt { id, stated, node: self.solver.label() });
        }
    }

    pub(super) fn all_inputs(&self, node: &Node<'_>, test: impl Fn(&Type) -> bool) -> bool {
        node.inputs
            .iter()
            .map(|id| &self.values[id.index()])
            .all(|input| !input.is_present() || test(&input.ty))
    }

    pub(super) fn report_shapeless(&mut self, node: &Node<'_>) {
        for id in node.inputs.iter().filter(|id| self.shapeless.remove(id)) {
            let message =
                format!("the input {:?} has no declared shape", self.model.names[id.index()]);
            self.solver.report(Severity::Warning, message);
        }
    }

    pub(super) fn report_unknown_length(&mut self, node: &Node<'_>, first: usize) {
        let outputs = node.outputs.iter().filter(|id| id.is_present());
        let types: Vec<_> = outputs.map(|id| &self.values[id.index()].ty).collect();
        if !self.all_inputs(node, Type::is_resolved) || types.iter().all(|ty| ty.is_resolved()) {
            return;
        }
        // A subgraph's own lengths come first, and the node's outputs need not have them.
        let lengths = types.iter().filter_map(|ty| ty.innermost().shape()).flat_map(|it| it.iter());
        let used: Vec<_> = lengths.flat_map(Size::symbols).collect();
        let new = &self.solver.unknowns[first..];
        let symbol = &new.iter().find(|it| used.contains(&it.symbol)).unwrap_or(&new[0]).symbol;
        let message = format!("the length {symbol} depends on data, or cannot be computed exactly");
        self.solver.report(Severity::Note, message);
    }

    pub(super) fn note_need_of_empty_input(&mut self, node: &Node<'_>, first: usize) {
        let is_zero = |it: &Condition| matches!(it, Condition::Equal(a, b) if a.is(0) || b.is(0));
        let mut new = self.solver.requirements[first..].iter();
        if self.needs_empty_input.is_none()
            && let Some(need) = new.find(|it| !it.is_assumption && it.any_of.iter().all(is_zero))
        {
            let why = format!("it can run only if {need}");
            self.needs_empty_input = Some(self.contradiction(node, &why));
        }
    }

    /// A node that fits only an empty input is the likelier fault when a later one fails.
    pub(super) fn with_first_cause(&self, error: Error) -> Error {
        match &self.needs_empty_input {
            Some(first) if error.kind() == ErrorKind::Contradiction => {
                Error::new(ErrorKind::Contradiction, format!("{first}\nand then {error}"))
            }
            _ => error,
        }
    }

    pub(super) fn past_limit(&self) -> Error {
        let node = self.solver.label().map_or(String::new(), |label| format!("{label}: "));
        Error::invalid(format!(
            "{node}the rank or nesting of a value is past the limit of {MAX_RANK}"
        ))
    }

    pub(super) fn contradiction(&self, node: &Node<'_>, why: &str) -> Error {
        let mut message = self.solver.label().map_or(String::new(), |label| format!("{label}: "));
        message += &dimwise_shape::printable(why).to_string();
        for id in node.inputs.iter().filter(|id| id.is_present()).take(16) {
            let value = &self.values[id.index()];
            message += &format!("\n  input {:?}: {}", self.model.names[id.index()], value.ty);
            if let Some(contents) = value
                .contents()
                .filter(|all| all.len() <= 16 && all.iter().any(|it| it.as_size().is_some()))
            {
                message += &format!(
                    " = [{}]",
                    contents.iter().map(Element::to_string).collect::<Vec<_>>().join(", ")
                );
            }
        }
        Error::new(ErrorKind::Contradiction, message)
    }
}
