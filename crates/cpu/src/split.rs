//! Functions that compute their outputs chunk by chunk.

use std::ops::Range;

use dimwise_graph::rewrite::Optimize;
use dimwise_graph::split::{Chunking, Cut, Region};
use dimwise_graph::{ArrayView, Error, Result};

use crate::{Call, Function, Options};

/// Those outputs of a function that are cut alike, ready to be computed one chunk at a time.
///
/// A chunk is a range of at least one position along each of the [`cuts`](Chunks::cuts).
pub struct Chunks {
    chunking: Chunking,
    function: Function,
    shapes: Vec<Vec<Option<usize>>>,
}

impl Function {
    /// Splits the call on inputs of these `shapes`, and with these `sizes`, along named dims of
    /// the outputs. `longest` has the most positions in a chunk for each such dim.
    ///
    /// Each output is in one of the results. Its chunks have the very bits that one call under
    /// [`Optimize::SameDraws`] gives for the same seed, wherever and in whatever order they run.
    pub fn split(
        &self,
        shapes: &[&[usize]],
        sizes: &[(&str, i64)],
        longest: &[(&str, usize)],
    ) -> Result<Vec<Chunks>> {
        let (inputs, outputs) = (self.contract.inputs(), self.outputs());
        if shapes.len() != inputs.len() {
            return Err(Error::dtype(format!(
                "{} inputs need as many shapes, not {}",
                inputs.len(),
                shapes.len()
            )));
        }
        let whole = self.contract.bind(shapes, sizes)?;
        let options = Options { optimize: Optimize::SameDraws, level: self.schedule.level };
        let recompile = || Function::with_options(inputs, outputs, options);
        let recompiled = (!self.schedule.values.is_steady).then(recompile).transpose()?;
        let steady = recompiled.as_ref().unwrap_or(self);
        let compile = |chunking: Chunking| {
            let function = steady.for_part(&chunking.contract, &chunking.graph)?;
            let shape = |&at: &usize| {
                outputs[at].ty().sizes().map(|size| whole.get(size)?.try_into().ok()).collect()
            };
            Ok(Chunks { shapes: chunking.outputs.iter().map(shape).collect(), chunking, function })
        };
        Chunking::of(&self.contract, outputs, &steady.schedule.graph, &whole, longest)?
            .into_iter()
            .map(compile)
            .collect()
    }
}

impl Chunks {
    /// The numbers of the outputs.
    pub fn outputs(&self) -> &[usize] {
        &self.chunking.outputs
    }

    /// The whole shape of each output, with `None` for a length that depends on data.
    pub fn shapes(&self) -> &[Vec<Option<usize>>] {
        &self.shapes
    }

    /// The dims along which the outputs are cut: those that they have and that one chunk cannot hold.
    pub fn cuts(&self) -> &[Cut] {
        &self.chunking.cuts
    }

    /// A sentence for each dim along which chunks repeat most of the work.
    pub fn repeated_work(&self) -> Vec<String> {
        self.chunking.repeated_work()
    }

    /// The parts of the inputs that `chunk` reads. An input may have none, or several.
    pub fn regions(&self, chunk: &[Range<usize>]) -> Result<Vec<Region>> {
        self.chunking.regions(chunk)
    }

    /// The call that computes `chunk` of each output, from the elements in each of its
    /// [`regions`](Chunks::regions). Run all chunks with one seed.
    pub fn prepare<'a>(
        &'a self,
        chunk: &[Range<usize>],
        parts: &'a [ArrayView<'a>],
    ) -> Result<Call<'a>> {
        let sizes = self.chunking.sizes(chunk)?;
        let sizes: Vec<_> = sizes.iter().map(|(name, value)| (name.as_str(), *value)).collect();
        self.function.prepare(parts, &sizes)
    }
}
