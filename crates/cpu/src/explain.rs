//! What a function checks, rewrote and runs, in words.

use dimwise_shape::describe_shape;

use crate::Function;
use crate::control::Compiled;
use crate::fusion::{Sink, Value};
use crate::schedule::{Schedule, Step};
use dimwise_graph::NodeMap;
use dimwise_graph::ops::Op;

fn section(title: &str, body: &str) -> String {
    let lines: Vec<_> = body.lines().map(|line| format!("  {line}\n")).collect();
    format!("{title}:\n{}", if lines.is_empty() { "  none\n".into() } else { lines.concat() })
}

impl Function {
    /// The requirements, the rewrites done and declined, the graph that runs, its kernels and the
    /// memory that they write.
    pub fn explain(&self) -> String {
        let demands = self.contract.demands().iter();
        let demands: Vec<_> = demands
            .map(|demand| format!("{}  ({})", demand.requirement.condition, demand.site))
            .collect();

        let has_rerun = self.careful.as_ref().is_some_and(|careful| careful.get().is_some());
        let rerun =
            if has_rerun { "some call was not finite, and ran again with every mask" } else { "" };
        let (kernels, memory) = self.schedule.explain(&self.schedule.graph.names());
        [
            section("Requirements", &demands.join("\n")),
            section("Rewrites", &format!("{}{rerun}", self.log)),
            section("Graph", &self.schedule.graph.to_string()),
            section(&format!("Kernels ({})", self.schedule.level.name()), &kernels.join("\n")),
            section("Memory", &memory.join("\n")),
        ]
        .concat()
    }
}

impl Compiled {
    /// How body number `at` of `op` runs, indented.
    fn explain(&self, op: &Op, at: usize) -> String {
        let (body, graph) = (&self.body, &self.schedule.graph);
        let is_static = || body.graph().nodes().iter().all(|node| node.size().as_int().is_some());
        let title = match (op, at) {
            (Op::Cond(_), 0) => "if true",
            (Op::Cond(_), _) => "if false",
            _ if self.native.is_none() => "at each step",
            _ if is_static() => "as machine code where that pays, and else",
            _ => "as machine code if the sizes are tiny, and else",
        };
        let demands = body.demands().iter().filter(|_| matches!(op, Op::Cond(_)));
        let demands = demands
            .map(|demand| format!("require {}  ({})", demand.requirement.condition, demand.site));
        let lines: Vec<_> = demands.chain(self.schedule.explain(&graph.names()).0).collect();
        let lines: Vec<_> =
            section(title, &lines.join("\n")).lines().map(|line| format!("  {line}")).collect();
        lines.join("\n")
    }
}

impl Schedule {
    /// The kernels, and the memory that they write.
    fn explain(&self, names: &NodeMap<String>) -> (Vec<String>, Vec<String>) {
        let nodes = &self.values.nodes;
        let name = |value: Value| &names[&nodes[value].id()];
        let (mut kernels, mut stored) = (Vec::new(), Vec::new());
        for step in &self.steps {
            match step {
                Step::Measure(symbol, _) => {
                    kernels.push(format!("read {symbol}, and check what depends on it"))
                }
                Step::Whole(value) if nodes[*value].inputs().is_empty() => {}
                Step::Whole(value) => match nodes[*value].op() {
                    Op::Select(_) => {}
                    Op::Output(_) => stored.push(*value),
                    op if op.has_results() => {
                        kernels.push(format!("{} to {}", op.name(), name(*value)));
                        kernels.extend(
                            self.controls[value]
                                .bodies
                                .iter()
                                .enumerate()
                                .map(|(at, body)| body.explain(op, at)),
                        );
                    }
                    Op::Reshape(_) => kernels.push(format!(
                        "reshape to {}, copying only if the strides need it",
                        name(*value)
                    )),
                    op => {
                        kernels.push(format!("{} to {}", op.name(), name(*value)));
                        stored.push(*value);
                    }
                },
                Step::Loop(group, program) => {
                    let is_collected = |sink: &&Sink| !matches!(sink, Sink::Store(_));
                    let values =
                        group.members.iter().copied().chain(
                            group.sinks.iter().filter(is_collected).map(|sink| sink.target()),
                        );
                    let ops: Vec<_> = values.map(|value| nodes[value].op().name()).collect();
                    let shape = describe_shape(nodes[group.space].axes());
                    kernels.push(format!(
                        "loop over {shape} in {} registers: {}",
                        program.registers,
                        ops.join(", ")
                    ));
                    stored.extend(
                        group
                            .sinks
                            .iter()
                            .map(|sink| sink.target())
                            .filter(|&value| !self.values.is_in_place(value)),
                    );
                }
            }
        }
        stored.sort_unstable();
        stored.dedup();
        let usage = |value: Value| if self.escapes[value] { "for a result" } else { "scratch" };
        let memory: Vec<_> = stored
            .into_iter()
            .map(|value| format!("{}: {}, {}", name(value), nodes[value].ty(), usage(value)))
            .collect();

        (kernels, memory)
    }
}
