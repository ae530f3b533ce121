//! The graph that a function runs as a picture, with a frame around each fused loop.

use dimwise_graph::save::Structure;
use dimwise_graph::{Picture, Tensor};
use dimwise_shape::{Label, describe_shape};

use crate::Function;
use crate::schedule::{Schedule, Step};

impl Function {
    /// The graph as it runs: rewritten, and with the nodes of each fused loop in one frame.
    pub fn picture(&self) -> Picture {
        let title = |key: &Label| match key {
            Label::Text(text) => text.to_string(),
            other => other.to_string(),
        };
        match self.structure() {
            Structure::Keyed(keys) => self.schedule.picture().titled(keys.iter().map(title)),
            _ => self.schedule.picture(),
        }
    }
}

impl Schedule {
    fn picture(&self) -> Picture {
        let nodes = &self.values.nodes;
        let groups = self.steps.iter().filter_map(|step| {
            let Step::Loop(group, _) = step else { return None };
            let values =
                group.members.iter().copied().chain(group.sinks.iter().map(|x| x.target()));
            let title = format!("loop over {}", describe_shape(nodes[group.space].axes()));
            Some((title, values.map(|value| nodes[value].clone()).collect()))
        });
        Picture::new(&self.graph, groups.collect(), &|node: &Tensor, at, _| {
            self.controls[&self.values.number(node)].bodies[at].schedule.picture()
        })
    }
}
