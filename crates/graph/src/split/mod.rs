//! Cutting a function into chunks along named dims of its outputs.
//!
//! A chunk is a slice of the outputs, whose start and length are symbols. It is lifted through the
//! graph as that runs, by rewrites that move elements and never round. Sizes and positions stay
//! those of the whole, so a chunk draws the numbers that it has there.

mod reads;
mod work;

use std::ops::Range;

use dimwise_shape::{Size, Symbol, printable};
use reads::Read;

use crate::rewrite::{Guess, lift_exactly};
use crate::{Bindings, Contract, Coordinate, Error, Graph, Result, Selection, Tensor};

/// A dim along which some outputs are cut.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cut {
    /// The name of the dim.
    pub dim: String,
    /// The length of the outputs' axes of that name.
    pub length: usize,
    /// The most positions in one chunk.
    pub longest: usize,
}

/// The elements of one input that a chunk takes as one argument.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    /// The number of the input.
    pub input: usize,
    /// The positions along each of its axes.
    pub ranges: Vec<Range<usize>>,
}

/// How to compute any chunk of the outputs that are cut alike.
pub struct Chunking {
    /// The numbers of those outputs.
    pub outputs: Vec<usize>,
    /// The dims along which they are cut. A chunk is one range for each.
    pub cuts: Vec<Cut>,
    /// The graph of one chunk.
    pub graph: Graph,
    /// Its contract, which has one input for each region that a chunk reads.
    pub contract: Contract,
    reads: Vec<Read>,
    /// The sizes of the whole.
    whole: Bindings,
    symbols: Vec<Symbol>,
}

/// The symbols for where a chunk starts along cut number `at`, and for how many positions follow
/// its first. So its length is known to be positive.
fn chunk_symbols(at: usize) -> [Symbol; 2] {
    ["start", "rest"].map(|what| Symbol::named(&format!("<{what} of chunk along {at}>")))
}

impl Chunking {
    /// The chunkings of `outputs`, which `lowered` computes, in a call with the sizes `whole`.
    /// `longest` has the most positions in a chunk for each dim that is to be cut.
    pub fn of(
        contract: &Contract,
        outputs: &[Tensor],
        lowered: &Graph,
        whole: &Bindings,
        longest: &[(&str, usize)],
    ) -> Result<Vec<Chunking>> {
        check_dims(outputs, longest)?;
        let mut groups: Vec<(Vec<Cut>, Vec<usize>, Vec<Tensor>)> = Vec::new();
        for (number, (output, lowered)) in outputs.iter().zip(lowered.outputs()).enumerate() {
            let (cuts, chunk) =
                output.shared_site().enter(|| chunk_of(output, lowered, whole, longest))?;
            match groups.iter_mut().find(|(own, ..)| *own == cuts) {
                Some((_, numbers, chunks)) => {
                    numbers.push(number);
                    chunks.push(chunk);
                }
                None => groups.push((cuts, vec![number], vec![chunk])),
            }
        }
        let chunking = |(cuts, outputs, chunks): (Vec<Cut>, _, _)| {
            let graph = lowered.with_outputs(chunks);
            let first: Vec<_> = cuts.iter().map(|cut| 0..cut.longest).collect();
            let graph = lift_exactly(&graph, Guess::knowing(whole, &bind_chunk(whole, &first)))?;
            let (graph, reads) = reads::narrow_inputs(&graph, contract.inputs())?;
            let mut own = contract.clone();
            own.inputs = reads.iter().map(|read| read.argument.clone()).collect();
            let (whole, symbols) = (whole.clone(), contract.symbols.clone());
            Ok(Chunking { outputs, cuts, graph, contract: own, reads, whole, symbols })
        };
        groups.into_iter().map(chunking).collect()
    }

    /// What `chunk` reads, with one region for each argument of its call.
    pub fn regions(&self, chunk: &[Range<usize>]) -> Result<Vec<Region>> {
        let fits = |(range, cut): (&Range<usize>, &Cut)| {
            range.start < range.end && range.end <= cut.length
        };
        if chunk.len() != self.cuts.len() || !chunk.iter().zip(&self.cuts).all(fits) {
            let lengths: Vec<_> = self.cuts.iter().map(|cut| cut.length).collect();
            return Err(Error::index(format!(
                "{chunk:?} is no chunk of dims of lengths {lengths:?}"
            )));
        }
        let sizes = bind_chunk(&self.whole, chunk);
        self.reads.iter().map(|read| read.region(&sizes)).collect()
    }

    /// The value of every symbol in the call of `chunk`.
    pub fn sizes(&self, chunk: &[Range<usize>]) -> Result<Vec<(String, i64)>> {
        let mut sizes = Vec::new();
        for symbol in &self.symbols {
            sizes.push((symbol.clone(), self.whole.eval(&symbol.clone().into())?));
        }
        sizes.extend(chunk_sizes(chunk));
        for (read, region) in self.reads.iter().zip(self.regions(chunk)?) {
            sizes.extend(read.sizes(&region));
        }
        Ok(sizes.into_iter().map(|(symbol, value)| (symbol.name().into(), value)).collect())
    }
}

fn chunk_sizes(chunk: &[Range<usize>]) -> impl Iterator<Item = (Symbol, i64)> {
    chunk.iter().enumerate().flat_map(|(at, range)| {
        chunk_symbols(at).into_iter().zip([range.start as i64, range.len() as i64 - 1])
    })
}

fn bind_chunk(whole: &Bindings, chunk: &[Range<usize>]) -> Bindings {
    let mut sizes = whole.clone();
    chunk_sizes(chunk).for_each(|(symbol, value)| sizes.measure(&symbol, value));
    sizes
}

fn check_dims(outputs: &[Tensor], longest: &[(&str, usize)]) -> Result<()> {
    let mut names: Vec<_> =
        outputs.iter().flat_map(Tensor::axes).filter_map(|x| x.name()).collect();
    names.sort_unstable();
    names.dedup();
    for (at, &(name, count)) in longest.iter().enumerate() {
        let dim = printable(name);
        if !names.contains(&name) {
            return Err(Error::shape(format!("no output has dim {dim}; their dims are {names:?}")));
        }
        if count == 0 {
            return Err(Error::value(format!("the chunks of dim {dim} may not be empty")));
        }
        if longest[..at].iter().any(|(other, _)| *other == name) {
            return Err(Error::value(format!("the chunks of dim {dim} are given twice")));
        }
    }
    Ok(())
}

/// The cuts of `output`, and one chunk of `lowered`, which computes it.
fn chunk_of(
    output: &Tensor,
    lowered: &Tensor,
    whole: &Bindings,
    longest: &[(&str, usize)],
) -> Result<(Vec<Cut>, Tensor)> {
    let (mut cuts, mut chunk) = (Vec::new(), Selection::identity(lowered.ty().axes.clone()));
    for &(name, longest) in longest
        .iter()
        .filter(|(name, _)| output.axes().iter().any(|axis| axis.name() == Some(name)))
    {
        let at = output.axis_position(name)?;
        let size = output.axes()[at].size();
        if size.depends_on_data() {
            let axis = output.axes()[at].describe();
            return Err(Error::shape(format!(
                "{axis} depends on data, so it cannot be cut into chunks"
            )));
        }
        let length = whole.eval(size)? as usize;
        if longest < length {
            let [start, rest] = chunk_symbols(cuts.len()).map(Size::from);
            chunk.axes[at] = chunk.axes[at].resized(rest + 1);
            chunk.map.coordinates[at] = Coordinate::stepping(start, at, Size::ONE);
            cuts.push(Cut { dim: name.into(), length, longest });
        }
    }
    Ok((cuts, chunk.apply(&lowered.by_position())?))
}
