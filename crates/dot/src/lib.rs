//! Writes pictures of dataflow in Graphviz's DOT language. Whatever a label holds stays text.
//!
//! ```
//! use dimwise_dot::{Dot, Look};
//!
//! let mut dot = Dot::default();
//! dot.node(0, Look::Input, ["x", "float64[n]"]);
//! dot.cluster("fused", |dot| dot.node(1, Look::Operation, ["exp"]));
//! dot.edge(0, 1, "");
//! assert!(dot.to_string().contains("n0 -> n1"));
//! ```

use std::fmt;

use dimwise_shape::printable;

/// A longer line of a label loses its middle.
const MAX_LINE: usize = 96;
/// A longer label loses its last lines. With `MAX_LINE`, this keeps a label below the 16,384 bytes
/// that Graphviz reads as one string.
const MAX_LINES: usize = 24;

const DEFAULTS: &str = r##"  graph [fontname="Helvetica", fontsize=10, labeljust=l, style="rounded,filled", color="#9aa5b1", fillcolor="#9aa5b120", nodesep=0.25, ranksep=0.3]
  node [fontname="Helvetica", fontsize=10, shape=box, style="rounded,filled", color="#616e7c", fillcolor=white, margin="0.12,0.05", width=0, height=0]
  edge [fontname="Helvetica", fontsize=9, color="#616e7c", arrowsize=0.6]
"##;

/// What a node stands for, which decides how it is drawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Look {
    /// A value that comes from outside.
    Input,
    /// A value that is fixed.
    Constant,
    /// A computation.
    Operation,
    /// A computation that deserves attention.
    Marked,
    /// A result.
    Output,
    /// A part that is left out.
    Elided,
}

impl Look {
    fn attributes(self) -> &'static str {
        match self {
            Look::Input => r##", fillcolor="#d6e9fb""##,
            Look::Constant => r##", style=filled, fillcolor="#eceff2""##,
            Look::Operation => "",
            Look::Marked => r##", fillcolor="#fdebc4""##,
            Look::Output => r##", fillcolor="#d9f2dd""##,
            Look::Elided => r##", style="rounded,dashed", fontcolor="#616e7c""##,
        }
    }
}

/// A picture in the making, which prints as a DOT file. The caller numbers the nodes.
#[derive(Debug, Default)]
pub struct Dot {
    nodes: String,
    /// Kept apart, because an edge inside a cluster would draw both of its ends into it.
    edges: String,
    clusters: usize,
}

impl Dot {
    /// Adds a node with these lines of text, of which empty ones are left out.
    pub fn node(&mut self, id: usize, look: Look, lines: impl IntoIterator<Item: AsRef<str>>) {
        self.nodes += &format!("  n{id} [label={}{}]\n", label(lines), look.attributes());
    }

    /// Adds an arrow, with `text` beside it unless that is empty. Its ends may be added later.
    pub fn edge(&mut self, from: usize, to: usize, text: &str) {
        self.edges += &match text {
            "" => format!("  n{from} -> n{to}\n"),
            _ => format!("  n{from} -> n{to} [label={}]\n", label([text])),
        };
    }

    /// Draws a frame around the nodes and clusters that `fill` adds, if there are any.
    pub fn cluster<T>(&mut self, title: &str, fill: impl FnOnce(&mut Dot) -> T) -> T {
        self.clusters += 1;
        self.nodes +=
            &format!("  subgraph cluster{} {{\n  label={}\n", self.clusters, label([title]));
        let result = fill(self);
        self.nodes += "  }\n";
        result
    }
}

impl fmt::Display for Dot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "digraph {{\n{DEFAULTS}{}{}}}\n", self.nodes, self.edges)
    }
}

/// A quoted string that Graphviz shows as these lines.
fn label(lines: impl IntoIterator<Item: AsRef<str>>) -> String {
    let mut lines = lines.into_iter().filter(|line| !line.as_ref().is_empty());
    let mut shown: Vec<_> = lines.by_ref().take(MAX_LINES).map(|it| escape(it.as_ref())).collect();
    shown.extend(lines.next().map(|_| "…".into()));
    format!("\"{}\"", shown.join("\\n"))
}

fn escape(line: &str) -> String {
    let mut chars: Vec<_> = printable(line).to_string().chars().collect();
    if chars.len() > MAX_LINE {
        chars.splice(MAX_LINE / 2..=chars.len() - MAX_LINE / 2, ['…']);
    }
    let mut escaped = String::new();
    for c in chars {
        match c {
            '"' | '\\' => escaped.extend(['\\', c]),
            // Graphviz reads HTML entities even in a plain label.
            '&' => escaped += "&amp;",
            // An SVG file may not hold these.
            '\u{fffe}' | '\u{ffff}' => escaped.push(char::REPLACEMENT_CHARACTER),
            _ => escaped.push(c),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text() {
        assert_eq!(label([r#""] \N &lt;"#, "", "é\n\\"]), r#""\"] \\N &amp;lt;\né\\n\\""#);
    }

    #[test]
    fn long_labels_are_cut() {
        let line = format!("a{}z", "&".repeat(10_000));
        assert_eq!(escape(&line).replace("&amp;", "&").chars().count(), MAX_LINE);
        assert!(escape(&line).starts_with('a') && escape(&line).ends_with('z'));
        assert!(label(vec![line; 1000]).len() < 16_384);
    }

    #[test]
    fn edges_stay_out_of_clusters() {
        let mut dot = Dot::default();
        dot.cluster("loop", |dot| {
            dot.node(1, Look::Operation, ["exp"]);
            dot.edge(0, 1, "x");
        });
        let end = "label=\"loop\"\n  n1 [label=\"exp\"]\n  }\n  n0 -> n1 [label=\"x\"]\n}\n";
        assert!(dot.to_string().ends_with(end));
    }
}
