//! Reports for people.

use dimwise_onnx::{Entry, Inference, NodeLabel, Simplified};
use dimwise_shape::printable;

/// A longer first column does not push the other rows' second columns to the right.
const MAX_COLUMN: usize = 56;

/// A heading and its rows in two columns, or nothing if there are no rows.
fn section(title: &str, rows: impl Iterator<Item = (String, String)>) -> String {
    let rows: Vec<_> = rows.collect();
    let widths = rows.iter().map(|(first, _)| first.chars().count());
    let width = widths.filter(|&width| width <= MAX_COLUMN).max().unwrap_or(0);
    let line = |(first, second): &(String, String)| {
        format!("  {first:width$}  {second}").trim_end().to_owned() + "\n"
    };
    if rows.is_empty() {
        String::new()
    } else {
        format!("{title}\n{}", rows.iter().map(line).collect::<String>())
    }
}

fn row(entry: Entry<'_>) -> (String, String) {
    let name = format!("{}{}", "  ".repeat(entry.depth), printable(entry.name));
    (name, entry.value.to_string())
}

pub fn report(inference: &Inference, lists_all: bool) -> String {
    let requirements = inference.requirements().iter().map(|requirement| {
        let verb = if requirement.is_assumption { "assumed at" } else { "demanded by" };
        (requirement.to_string(), format!("{verb} {}", requirement.node))
    });
    let source = |node: &Option<NodeLabel>| {
        node.as_ref().map_or(String::new(), |node| format!("from {node}"))
    };
    let unknowns = inference.unknown_lengths().iter().map(|it| (it.to_string(), source(&it.node)));
    let diagnostics = inference.diagnostics().iter().map(|it| (it.to_string(), String::new()));
    let (resolved, total) = inference.resolved();
    // Rounded down, so that 100% means every value.
    let share = (1000 * resolved).checked_div(total).unwrap_or(1000) as f64 / 10.0;
    [
        section("Inputs", inference.inputs().map(row)),
        section("Outputs", inference.outputs().map(row)),
        section("Values", inference.values().filter(|_| lists_all).map(row)),
        section("Requirements", requirements),
        section("Lengths that the inputs' sizes do not determine", unknowns),
        section("Diagnostics", diagnostics),
        format!("Resolved {resolved} of {total} values ({share:.1}%)\n"),
    ]
    .concat()
}

pub fn simplified(simplified: &Simplified<'_>) -> String {
    let diagnostics = simplified.diagnostics().map(|it| (it.to_string(), String::new()));
    let (before, after) = (simplified.nodes_before(), simplified.nodes_after());
    format!("{}Nodes: {before} before, {after} after\n", section("Diagnostics", diagnostics))
}
