//! The parts of the inputs that a chunk reads.

use dimwise_shape::{Axis, Size, Symbol};

use super::Region;
use crate::ops::Input;
use crate::rewrite::substitute;
use crate::{Bindings, Graph, NodeMap, NodeSet, Result, Selection, Tensor, Variable};

/// An input that is read in more places is passed once, as the box around them all.
const MAX_READS: usize = 8;

/// The first position along an axis that is read, and the one after the last. Either may lie
/// anywhere if nothing is read.
type Span = [Size; 2];

/// One argument of a chunk: a box within an input.
pub(super) struct Read {
    input: usize,
    /// The input of the chunk's graph that stands for it.
    pub argument: Tensor,
    /// For each axis, its length in the whole.
    lengths: Vec<Size>,
    /// For each axis that is not passed whole, the symbols for the start and the length of the part,
    /// and the spans that it must hold.
    parts: Vec<Option<([Symbol; 2], Vec<Span>)>>,
}

impl Read {
    /// The read, which is argument `number` of a chunk, of the box around `boxes`.
    fn around(number: usize, input: usize, whole: &Tensor, boxes: &[Vec<Option<Span>>]) -> Read {
        let part = |axis: usize| {
            let symbol =
                |what| Symbol::named(&format!("<{what} of argument {number} along {axis}>"));
            let spans = boxes.iter().map(|spans| spans[axis].clone()).collect::<Option<_>>()?;
            Some((["start", "length"].map(symbol), spans))
        };
        let parts: Vec<_> = (0..whole.rank()).map(part).collect();
        let axes = parts.iter().zip(whole.axes()).map(|(part, axis)| match part {
            Some(([_, length], _)) => Axis::from(Size::from(length.clone())),
            None => axis.clone(),
        });
        let argument = if parts.iter().all(Option::is_none) {
            whole.clone()
        } else {
            Input::parameter(whole.name().unwrap_or_default(), whole.ty().with_axes(axes.collect()))
        };
        Read { input, argument, lengths: whole.shape(), parts }
    }

    pub fn region(&self, sizes: &Bindings) -> Result<Region> {
        let mut ranges = Vec::new();
        for (part, length) in self.parts.iter().zip(&self.lengths) {
            let length = sizes.eval(length)?;
            let (mut first, mut end) = if part.is_some() { (length, 0) } else { (0, length) };
            for [low, high] in part.iter().flat_map(|(_, spans)| spans) {
                let (low, high) = (sizes.eval(low)?.max(0), sizes.eval(high)?.min(length));
                if low < high {
                    (first, end) = (first.min(low), end.max(high));
                }
            }
            ranges.push(first.min(end) as usize..end as usize);
        }
        Ok(Region { input: self.input, ranges })
    }

    /// The values of this read's symbols.
    pub fn sizes(&self, region: &Region) -> impl Iterator<Item = (Symbol, i64)> {
        self.parts.iter().zip(&region.ranges).flat_map(|(part, range)| {
            let symbols = part.iter().flat_map(|(symbols, _)| symbols.clone());
            symbols.zip([range.start as i64, range.len() as i64])
        })
    }

    /// What `selection` takes from the whole input, taken from the argument.
    fn select(&self, mut selection: Selection) -> Result<Tensor> {
        for (coordinate, part) in selection.map.coordinates.iter_mut().zip(&self.parts) {
            if let Some(([start, _], _)) = part {
                coordinate.start = &coordinate.start - Size::from(start.clone());
            }
        }
        selection.apply(&self.argument)
    }
}

/// For each axis of `source`, the span that `selection` reads, if that is known before the call
/// and is not plainly all.
fn spans(selection: &Selection, source: &Tensor) -> Vec<Option<Span>> {
    let span = |(at, axis): (usize, &Axis)| {
        let coordinate = &selection.map.coordinates[at];
        let (mut low, mut high) = (coordinate.start.clone(), &coordinate.start + 1);
        for (variable, step) in &coordinate.steps {
            let Variable::Axis(along) = variable else { return None };
            let last = selection.axes[*along].size() - 1;
            (low, high) = (low + step.min(0) * &last, high + step.max(0) * &last);
        }
        let is_known = [&low, &high].iter().all(|size| size.is_valid() && !size.depends_on_data());
        (is_known && !(low.is(0) && high == *axis.size())).then_some([low, high])
    };
    source.axes().iter().enumerate().map(span).collect()
}

/// The graph on parts of `inputs`, and those parts.
pub(super) fn narrow_inputs(graph: &Graph, inputs: &[Tensor]) -> Result<(Graph, Vec<Read>)> {
    let mut used_whole: NodeSet = graph.roots().map(Tensor::id).collect();
    let mut users: NodeMap<Vec<(&Tensor, Selection)>> = NodeMap::default();
    for node in graph.nodes() {
        let selected = Selection::of(node).filter(|(source, _)| source.name().is_some());
        used_whole.extend(node.inputs()[usize::from(selected.is_some())..].iter().map(Tensor::id));
        if let Some((source, selection)) = selected {
            users.entry(source.id()).or_default().push((node, selection));
        }
    }
    let (mut reads, mut replacements) = (Vec::new(), NodeMap::default());
    for (number, input) in inputs.iter().enumerate() {
        let users = users.remove(&input.id()).unwrap_or_default();
        let taken: Vec<_> = users.iter().map(|(_, selection)| spans(selection, input)).collect();
        let all = vec![None; input.rank()];
        if used_whole.contains(&input.id()) || taken.contains(&all) {
            reads.push(Read::around(reads.len(), number, input, &[all]));
            continue;
        }
        let mut distinct = Vec::new();
        for spans in &taken {
            if distinct.len() <= MAX_READS && !distinct.contains(spans) {
                distinct.push(spans.clone());
            }
        }
        let first = reads.len();
        if distinct.len() > MAX_READS {
            distinct.clear();
            reads.push(Read::around(first, number, input, &taken));
        }
        for spans in distinct.chunks(1) {
            reads.push(Read::around(reads.len(), number, input, spans));
        }
        for ((user, selection), spans) in users.into_iter().zip(&taken) {
            let read = &reads[first + distinct.iter().position(|own| own == spans).unwrap_or(0)];
            replacements.insert(user.id(), user.shared_site().enter(|| read.select(selection))?);
        }
    }
    Ok((substitute(graph, &replacements)?, reads))
}
