//! Whether chunks would each do much the same work.

use dimwise_shape::{Axis, printable};

use super::{Chunking, bind_chunk};
use crate::ops::Op;
use crate::rewrite::Guess;
use crate::{Graph, Tensor};

/// Many chunks may repeat this many additions in all, and it goes unnoticed.
const UNNOTICED: f64 = 1e7;

impl Chunking {
    /// A sentence for each dim along which chunks repeat most of the work.
    pub fn repeated_work(&self) -> Vec<String> {
        (0..self.cuts.len()).filter_map(|at| self.repeated_along(at)).collect()
    }

    fn repeated_along(&self, at: usize) -> Option<String> {
        let mut chunk: Vec<_> = self.cuts.iter().map(|cut| 0..cut.length).collect();
        let whole =
            total(&self.graph, Guess::knowing(&self.whole, &bind_chunk(&self.whole, &chunk)));
        // What an empty chunk does, every chunk does.
        chunk[at] = 0..0;
        let empty = bind_chunk(&self.whole, &chunk);
        let (guess, cut) = (Guess::knowing(&self.whole, &empty), &self.cuts[at]);
        let (shared, chunks) = (total(&self.graph, guess), cut.length.div_ceil(cut.longest));
        let repeated = shared * (chunks - 1) as f64;
        if shared == 0.0 || (2.0 * shared < whole && repeated < whole.max(UNNOTICED)) {
            return None;
        }
        let nodes = self.graph.nodes().iter();
        let costliest = nodes.max_by(|a, b| work(a, guess).total_cmp(&work(b, guess)))?;
        Some(format!(
            "the {chunks} chunks along dim {} repeat most of the work, and do about {:.1} times \
             that of one call: each needs all of {}",
            printable(&cut.dim),
            1.0 + repeated / whole,
            costliest.site()
        ))
    }
}

fn is_view(node: &Tensor) -> bool {
    match node.op() {
        Op::Select(_) => node.inputs().len() == 1,
        Op::Reshape(_) | Op::Output(_) => true,
        op => node.inputs().is_empty() && !op.has_results(),
    }
}

fn count(axes: &[Axis], guess: Guess) -> f64 {
    guess.count(axes, axes, false)
}

/// The work of every node, and of copying out the results that are views.
fn total(graph: &Graph, guess: Guess) -> f64 {
    let copies = graph.outputs().iter().filter(|x| is_view(x)).map(|x| count(x.axes(), guess));
    graph.nodes().iter().map(|node| work(node, guess)).chain(copies).sum()
}

/// A guess at the time that `node` takes, in additions.
fn work(node: &Tensor, guess: Guess) -> f64 {
    let own = count(node.axes(), guess);
    let operands = || node.inputs().iter().map(|x| count(x.axes(), guess)).fold(0.0, f64::max);
    let bodies = || node.op().bodies().iter().map(|body| total(body.graph(), guess)).sum::<f64>();
    match node.op() {
        _ if is_view(node) => 0.0,
        Op::Map(_) | Op::Check(_) | Op::Select(_) | Op::Concatenate(_) => own,
        Op::Sample(sample) => own * sample.0.cost() as f64,
        Op::MatMul(_) | Op::Cholesky(_) | Op::Solve(_) | Op::Lu(_) | Op::Decompose(_) => {
            let matrix = node.inputs()[0].axes();
            own * (1.0 + count(&matrix[matrix.len() - 1..], guess) / 4.0)
        }
        Op::Scan(scan) => {
            scan.length().map_or(1.0, |steps| count(&[steps.into()], guess)) * bodies()
        }
        Op::Cond(_) => bodies(),
        _ => own.max(operands()),
    }
}
