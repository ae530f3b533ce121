//! What the walk over a model has to tell the user.

use dimwise_shape::Size;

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
        if !value.is_present() || self.symbols.agrees(declared, &value.ty) {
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
        let is_vague = |id: &ValueId| !self.values[id.index()].ty.is_resolved();
        if self.all_inputs(node, Type::is_resolved)
            && node.outputs.iter().filter(|id| id.is_present()).any(is_vague)
        {
            let message = format!(
                "the length {} depends on data, or cannot be computed exactly",
                self.solver.unknowns[first].symbol
            );
            self.solver.report(Severity::Note, message);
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
