//! The rule of each operator: one row in [`table`], and a function in its family's file.

mod attention;
mod convolution;
mod create;
mod elementwise;
mod fraction;
mod gather;
mod layout;
mod linear;
mod ml;
mod network;
mod quantized;
mod reduce;
mod reshape;
mod resize;
mod scalar;
mod sequence;
mod signal;
mod slice;
mod table;

use std::ops::RangeInclusive;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::contents::Element;
use crate::element::ElementType;
use crate::infer::{Context, Step, refuse};
use crate::value::Type;
pub use table::find;

/// The versions of the standard operator set that the rules were written for.
pub const OPSETS: RangeInclusive<i64> = 7..=29;

/// Where an output's element type comes from.
#[derive(Clone, Copy)]
enum Of {
    Input(usize),
    Fixed(ElementType),
    /// That of an optional input, if it is there.
    InputOr(usize, &'static Of),
    /// The type that an attribute names, if it is set.
    AttributeOr(&'static str, &'static Of),
    /// The rule's function sets the type itself.
    Rule,
}

impl Of {
    fn dtype(self, cx: &Context) -> Option<ElementType> {
        match self {
            Of::InputOr(index, otherwise) if !cx.has(index) => otherwise.dtype(cx),
            Of::Input(index) | Of::InputOr(index, _) => cx.input(index).dtype(),
            Of::Fixed(dtype) => Some(dtype),
            Of::AttributeOr(name, otherwise) => match cx.int_or(name, 0) {
                0 => otherwise.dtype(cx),
                code => ElementType::from_code(code),
            },
            Of::Rule => None,
        }
    }
}

/// How to infer one operator's outputs.
pub struct Rule {
    /// One for each output; the last stands for all that follow.
    types: &'static [Of],
    shapes: fn(&mut Context) -> Step,
}

impl Rule {
    /// Types come first, so they are known even where the shapes are not.
    pub fn apply(&self, cx: &mut Context) -> Step {
        for at in 0..cx.outputs.len() {
            match self.types[at.min(self.types.len() - 1)] {
                Of::Rule => {}
                of => cx.outputs[at].ty = Type::Tensor(of.dtype(cx), None),
            }
        }
        (self.shapes)(cx)
    }
}

/// Gives an output of a rule whose row says [`Of::Rule`] its element type.
fn set_dtype(cx: &mut Context, index: usize, dtype: Option<ElementType>) {
    if let Some(output) = cx.outputs.get_mut(index) {
        output.ty = Type::Tensor(dtype, None);
    }
}

/// Requires all inputs from `first` on to have one element type, and gives it.
fn common_dtype(cx: &Context, first: usize) -> Step<Option<ElementType>> {
    let mut dtypes = cx.inputs().skip(first).filter_map(|input| input.dtype());
    let common = dtypes.next();
    match common.zip(dtypes.find(|&dtype| Some(dtype) != common)) {
        Some((a, b)) => refuse!("its inputs must have one element type, not {a} and {b}"),
        None => Ok(common),
    }
}

type Counts = SmallVec<[usize; 6]>;
type Strides = SmallVec<[i64; 6]>;

/// The lengths of a tensor that has contents, which are all integers.
fn counts(shape: &[dimwise_shape::Size]) -> Counts {
    shape.iter().map(|length| length.as_int().unwrap_or(0) as usize).collect()
}

/// How far apart the neighbours along each axis lie in row-major order.
fn strides(counts: &[usize]) -> Strides {
    let mut strides: Strides = counts
        .iter()
        .rev()
        .scan(1i64, |next, &count| Some(std::mem::replace(next, next.wrapping_mul(count as i64))))
        .collect();
    strides.reverse();
    strides
}

/// The strides of `from`, seen as broadcast to `rank` axes.
fn broadcast_strides(from: &[dimwise_shape::Size], rank: usize) -> Strides {
    let from = counts(from);
    let own = strides(&from)
        .into_iter()
        .zip(&from)
        .map(|(stride, &count)| if count == 1 { 0 } else { stride });
    std::iter::repeat_n(0, rank - from.len()).chain(own).collect()
}

/// The position in a source of each element of a view that has `counts`, in row-major order.
fn positions(
    counts: &[usize],
    strides: &[i64],
    first: i64,
) -> impl ExactSizeIterator<Item = usize> {
    let total = if counts.contains(&0) { 0 } else { counts.iter().product() };
    let (mut index, mut position): (Counts, _) = (counts.iter().map(|_| 0).collect(), first);
    (0..total).map(move |_| {
        let current = position;
        for axis in (0..counts.len()).rev() {
            index[axis] += 1;
            position = position.wrapping_add(strides[axis]);
            if index[axis] < counts[axis] {
                break;
            }
            position = position.wrapping_sub(strides[axis].wrapping_mul(counts[axis] as i64));
            index[axis] = 0;
        }
        current as usize
    })
}

/// Whether a rule that moves the first input's elements should follow them into its output.
///
/// Unknown integers are followed too, so that each use of one finds the same symbol.
fn follows_elements(cx: &Context) -> bool {
    let input = cx.input(0);
    cx.small_count().is_some()
        && (input.contents.is_some()
            || input.dtype() == Some(ElementType::Int64)
                && input.count().is_some_and(|count| count <= crate::infer::SMALL))
}

/// The first input's elements at `positions`.
fn picked(cx: &Context, positions: impl Iterator<Item = usize>) -> Arc<[Element]> {
    let input = cx.input(0);
    positions.map(|at| input.element(at)).collect()
}
