//! einops on arrays, at once. Plans and compiled functions are cached by pattern and shape.

use std::hash::Hash;
use std::sync::Arc;

use dimwise_graph::build::einops::{self, Fold, Operation, Plan};
use dimwise_graph::build::input;
use dimwise_graph::{
    Array, ArrayView, Buffer, Lengths, Result, Strides, Tensor, Type, contiguous_strides,
};
use dimwise_kernels::{Level, Strided};
use dimwise_scalar::DType;
use dimwise_shape::einops::{Cache, Packing, Unpacking};
use dimwise_shape::{Axes, Axis, Size};
use smallvec::{SmallVec, smallvec};

use crate::Function;
use crate::place::{check_view, copy_elements, reshaped_strides};

/// The lengths that go with a pattern's words.
pub type Given<'a> = [(&'a str, i64)];

/// A result that shares its operand's memory where it can.
#[derive(Debug)]
pub enum Arranged<'a> {
    /// The operand's own elements.
    View(ArrayView<'a>),
    /// A contiguous copy.
    Owned(Array),
}

impl Arranged<'_> {
    /// Borrows the result.
    pub fn view(&self) -> ArrayView<'_> {
        match self {
            Arranged::View(view) => view.clone(),
            Arranged::Owned(array) => array.view(),
        }
    }
}

fn axes_of(shape: &[usize]) -> Axes {
    shape.iter().map(|&length| length.into()).collect()
}

fn as_axes<'a>(lengths: &Given<'a>) -> Vec<(&'a str, Axis)> {
    lengths.iter().map(|&(word, length)| (word, length.into())).collect()
}

/// The value of a size in a plan for arrays. Only one that is never used can have overflowed.
fn known(size: &Size) -> usize {
    size.as_int().unwrap_or(0) as usize
}

fn lengths_of(axes: &[Axis]) -> Lengths {
    axes.iter().map(|axis| known(axis.size())).collect()
}

/// What a pattern that only moves elements does to arrays of one shape, of whatever dtype.
#[derive(Debug)]
pub struct Movement {
    /// The length of each word of the result.
    lengths: Lengths,
    /// A step along one of those words moves along an axis of the operand, this far.
    steps: Vec<(usize, usize, isize)>,
    shape: Lengths,
    repeats: bool,
}

impl Movement {
    /// The cached movement for an operand of this shape, or `None` if the pattern folds axes.
    pub fn of(
        operation: Operation,
        pattern: &str,
        shape: &[usize],
        lengths: &Given,
    ) -> Result<Arc<Option<Movement>>> {
        thread_local! {
            static MOVEMENTS: Cache<Option<Movement>> = Cache::new(2048);
        }
        let make = || {
            let plan = Plan::new(operation, pattern, &[&axes_of(shape)], &as_axes(lengths))?;
            Ok(plan.reduced().is_empty().then(|| Movement::new(&plan)))
        };
        MOVEMENTS.with(|cache| cache.get((operation, pattern, shape, lengths), make))
    }

    fn new(plan: &Plan) -> Movement {
        let (words, mut steps) = (plan.kept(), Vec::new());
        for (axis, group) in plan.inputs[0].iter().enumerate() {
            for (word, step) in plan.steps(group) {
                let place = words.iter().position(|&kept| kept == word);
                steps.extend(place.map(|place| (place, axis, known(&step) as isize)));
            }
        }
        let lengths = words.iter().map(|&word| known(plan.axes[word].size())).collect();
        Movement {
            lengths,
            steps,
            shape: lengths_of(&plan.result),
            repeats: !plan.repeated().is_empty(),
        }
    }

    /// The shape of the result.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn word_strides(&self, source: &[isize]) -> SmallVec<[isize; 8]> {
        let mut strides: SmallVec<[isize; 8]> = smallvec![0; self.lengths.len()];
        for &(place, axis, step) in &self.steps {
            strides[place] = strides[place].wrapping_add(source[axis].wrapping_mul(step));
        }
        strides
    }

    /// The result's strides, in the unit of the operand's, if it can be a view. A repeat never is.
    pub fn view_strides(&self, source: &[isize]) -> Option<Strides> {
        if self.repeats {
            return None;
        }
        reshaped_strides(&self.lengths, &self.word_strides(source), &self.shape)
    }

    /// Fills `out` with the result, for an operand whose elements each span `count` of `source`'s.
    ///
    /// With `source` in bytes, this copies elements of any size and alignment.
    pub fn copy(&self, source: &ArrayView, count: usize, out: &mut [u8]) -> Result<()> {
        check_view(source)?;
        let mut shape = SmallVec::<[usize; 8]>::from_slice(&self.lengths);
        let mut strides = self.word_strides(&source.strides);
        shape.push(count);
        strides.push(1);
        let from = Strided { bytes: source.bytes, offset: source.offset, strides: &strides };
        copy_elements(Level::best(), source.dtype.bytes(), &shape, from, out);
        Ok(())
    }

    fn apply<'a>(&self, source: &ArrayView<'a>) -> Result<Arranged<'a>> {
        check_view(source)?;
        if let Some(strides) = self.view_strides(&source.strides) {
            return Ok(Arranged::View(ArrayView {
                shape: self.shape.clone(),
                strides,
                ..source.clone()
            }));
        }
        let mut buffer = Buffer::new(Array::bytes_needed(source.dtype, &self.shape)?)?;
        self.copy(source, 1, &mut buffer)?;
        Array::from_buffer(source.dtype, &self.shape, buffer).map(Arranged::Owned)
    }
}

/// The cached function that `build` makes of inputs like `operands`. `key` tells builders apart.
fn compiled(
    key: impl Hash,
    operands: &[ArrayView],
    build: impl FnOnce(&[Tensor]) -> Result<Tensor>,
) -> Result<Arc<Function>> {
    thread_local! {
        static FUNCTIONS: Cache<Function> = Cache::new(128);
    }
    let types: SmallVec<[(DType, &[usize]); 4]> =
        operands.iter().map(|x| (x.dtype, &x.shape[..])).collect();
    let make = || {
        let declare = |(at, &(dtype, shape)): (usize, &(DType, &[usize]))| {
            input(&format!("x{at}"), Type::new(dtype, axes_of(shape)))
        };
        let inputs = types.iter().enumerate().map(declare).collect::<Result<Vec<_>>>()?;
        Function::new(&inputs, &[build(&inputs)?])
    };
    FUNCTIONS.with(|cache| cache.get((key, &types), make))
}

/// The function that [`reduce`] calls.
pub fn reduce_function(
    x: &ArrayView,
    pattern: &str,
    fold: Fold,
    lengths: &Given,
) -> Result<Arc<Function>> {
    compiled(("reduce", fold, pattern, lengths), std::slice::from_ref(x), |inputs| {
        inputs[0].reduce_pattern(pattern, fold, &as_axes(lengths))
    })
}

/// The function that [`einsum`] calls.
pub fn einsum_function(
    form: Operation,
    operands: &[ArrayView],
    pattern: &str,
    lengths: &Given,
) -> Result<Arc<Function>> {
    compiled(("einsum", form, pattern, lengths), operands, |inputs| {
        einops::einsum_as(form, inputs, pattern, &as_axes(lengths))
    })
}

fn call(function: &Function, operands: &[ArrayView]) -> Result<Array> {
    Ok(function.call(operands)?.swap_remove(0))
}

fn move_by<'a>(
    operation: Operation,
    x: &ArrayView<'a>,
    pattern: &str,
    lengths: &Given,
) -> Result<Arranged<'a>> {
    let movement = Movement::of(operation, pattern, &x.shape, lengths)?;
    movement.as_ref().as_ref().expect("only a reduction or an einsum folds axes").apply(x)
}

/// [`Tensor::rearrange`] on an array. The result is a view unless merging axes needs a copy.
pub fn rearrange<'a>(x: &ArrayView<'a>, pattern: &str, lengths: &Given) -> Result<Arranged<'a>> {
    move_by(Operation::Rearrange, x, pattern, lengths)
}

/// [`Tensor::repeat_pattern`] on an array.
pub fn repeat<'a>(x: &ArrayView<'a>, pattern: &str, lengths: &Given) -> Result<Arranged<'a>> {
    move_by(Operation::Repeat, x, pattern, lengths)
}

/// [`Tensor::reduce_pattern`] on an array.
pub fn reduce(x: &ArrayView, pattern: &str, fold: Fold, lengths: &Given) -> Result<Array> {
    call(&*reduce_function(x, pattern, fold, lengths)?, std::slice::from_ref(x))
}

/// [`einops::einsum`] on arrays.
pub fn einsum(operands: &[ArrayView], pattern: &str, lengths: &Given) -> Result<Array> {
    call(&*einsum_function(Operation::Einsum, operands, pattern, lengths)?, operands)
}

/// [`einops::pack`] on arrays.
pub fn pack(arrays: &[ArrayView], pattern: &str) -> Result<(Array, Vec<Axes>)> {
    let shapes: Vec<Axes> = arrays.iter().map(|x| axes_of(&x.shape)).collect();
    let packing = Packing::new(pattern, &shapes.iter().map(|axes| &axes[..]).collect::<Vec<_>>())?;
    let function =
        compiled(("pack", pattern), arrays, |inputs| Ok(einops::pack(inputs, pattern)?.0))?;
    Ok((call(&function, arrays)?, packing.packed))
}

/// [`einops::unpack`] on an array. Each piece is a view.
pub fn unpack<'a>(x: &ArrayView<'a>, packed: &[Axes], pattern: &str) -> Result<Vec<ArrayView<'a>>> {
    check_view(x)?;
    let Unpacking { axis, pieces, needs } = Unpacking::new(pattern, &axes_of(&x.shape), packed)?;
    if !needs.is_empty() {
        return Err(dimwise_graph::Error::shape("the packed lengths of an array must be numbers"));
    }
    let cut = |(start, _, axes): &(Size, Size, Axes)| {
        let (shape, stride) = (lengths_of(axes), x.strides[axis]);
        let within = contiguous_strides(&shape[axis..axis + shape.len() + 1 - x.shape.len()]);
        let mut strides = x.strides.clone();
        strides.remove(axis);
        strides.insert_many(axis, within.iter().map(|step| step.wrapping_mul(stride)));
        let offset = x.offset.wrapping_add_signed((known(start) as isize).wrapping_mul(stride));
        ArrayView { offset, shape, strides, ..x.clone() }
    };
    Ok(pieces.iter().map(cut).collect())
}
