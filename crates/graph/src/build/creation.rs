//! Tensors from nothing.

use dimwise_scalar::DType;
use dimwise_shape::{Axes, Axis, Condition, ErrorKind, Requirements, Size, rules};
use smallvec::smallvec;

use super::{Operand, broadcast_arrays, result_type, where_};
use crate::ops::{Constant, Input, Positions};
use crate::{Array, Error, Result, Tensor, Type, operation};

/// An argument for a function.
#[track_caller]
pub fn input(name: &str, ty: Type) -> Result<Tensor> {
    operation("tensor", || Input::declare(name, ty))
}

/// A tensor whose value is known now.
#[track_caller]
pub fn constant(array: Array) -> Result<Tensor> {
    operation("asarray", || Constant::of(array))
}

/// A tensor with `value` everywhere.
#[track_caller]
pub fn full(axes: Axes, value: impl Into<Operand>, dtype: DType) -> Result<Tensor> {
    operation("full", || value.into().to_dtype(dtype)?.broadcast_to(axes))
}

/// A tensor of zeros.
#[track_caller]
pub fn zeros(axes: Axes, dtype: DType) -> Result<Tensor> {
    operation("zeros", || full(axes, 0, dtype))
}

/// A tensor of ones.
#[track_caller]
pub fn ones(axes: Axes, dtype: DType) -> Result<Tensor> {
    operation("ones", || full(axes, 1, dtype))
}

impl Tensor {
    /// A tensor with this one's axes and `value` everywhere.
    #[track_caller]
    pub fn full_like(&self, value: impl Into<Operand>, dtype: DType) -> Result<Tensor> {
        operation("full_like", || {
            let value = value.into().to_dtype(dtype)?;
            let by_name = self.is_by_name() || value.is_by_name();
            let filled = value.with_by_name(by_name).broadcast_to(self.ty().axes.clone())?;
            if self.inputs().is_empty() && self.demands().is_empty() {
                return Ok(filled);
            }
            // The shape holds only if this tensor's requirements do, so it stays until rewriting.
            let checked = where_(false, self.by_position().astype(dtype)?, filled.by_position())?;
            Ok(checked.with_by_name(by_name))
        })
    }
}

/// Evenly spaced numbers from `start` to `stop` along the new first axis `axis`, and their spacing.
///
/// `stop` is the last of them if `endpoint`, and else the one after. An integer `dtype` rounds down.
#[track_caller]
pub fn linspace(
    start: impl Into<Operand>,
    stop: impl Into<Operand>,
    axis: impl Into<Axis>,
    endpoint: bool,
    dtype: Option<DType>,
) -> Result<[Tensor; 2]> {
    let (start, stop, axis) = (start.into(), stop.into(), axis.into());
    operation("linspace", || {
        let working = result_type([&start, &stop, &Operand::Float(0.0)]);
        let ends = broadcast_arrays(&[start.to_dtype(working)?, stop.to_dtype(working)?])?;
        let (start, stop) = (ends[0].by_position(), ends[1].by_position());
        let intervals = axis.size() - i64::from(endpoint);
        let counts = positions(axis)?.along_axis(0, start.rank() + 1)?;
        let step = stop.subtract(&start)?.divide(intervals.max(1))?;
        let mut values = counts.astype(working)?.multiply(&step)?.add(&start)?;
        if endpoint {
            values = where_(counts.equal(intervals.max(1))?, &stop, values)?;
        }
        let dtype = dtype.unwrap_or(working);
        let values = if dtype.is_integer() { values.floor()? } else { values }.astype(dtype)?;
        let step = where_(Operand::from(intervals).to_tensor()?.greater(0)?, step, f64::NAN)?;
        Ok([values, step].map(|result| result.with_by_name(ends[0].is_by_name())))
    })
}

/// Each vector along an axis of its own, in order, and stretched over the others unless `sparse`.
#[track_caller]
pub fn meshgrid(vectors: &[Tensor], sparse: bool) -> Result<Vec<Tensor>> {
    operation("meshgrid", || {
        let place = |(at, vector): (usize, &Tensor)| {
            vector
                .by_position()
                .ravel()?
                .along_axis(at, vectors.len())?
                .at_least_rank(vectors.len())
        };
        let grids = vectors.iter().enumerate().map(place).collect::<Result<Vec<_>>>()?;
        if sparse { Ok(grids) } else { broadcast_arrays(&grids) }
    })
}

/// The positions along `axis`, from 0 up. Those of a dim are declared to index it.
#[track_caller]
pub fn positions(axis: impl Into<Axis>) -> Result<Tensor> {
    operation("arange", || {
        let (axis, mut needs) = (axis.into(), Requirements::default());
        needs.length(axis.size())?;
        let ty = Type { indexes: axis.whole_dim().cloned(), ..Type::new(DType::I64, [axis]) };
        Tensor::new(Positions, [], ty, needs)
    })
}

/// The numbers from `start` up to but not including `stop`, `step` apart.
#[track_caller]
pub fn arange(
    start: impl Into<Operand>,
    stop: impl Into<Operand>,
    step: impl Into<Operand>,
) -> Result<Tensor> {
    let bounds = [start.into(), stop.into(), step.into()];
    operation("arange", || {
        if bounds.iter().any(|bound| matches!(bound, Operand::Tensor(x) if x.rank() > 0)) {
            return Err(Error::shape("start, stop and step must be scalars"));
        }
        if result_type(&bounds).is_float() { float_range(&bounds) } else { integer_range(&bounds) }
    })
}

const ZERO_STEP: &str = "step may not be zero";

fn integer_range([start, stop, step]: &[Operand; 3]) -> Result<Tensor> {
    // Unlike the bounds of a slice, these may not be clamped.
    for bound in [start, stop, step].into_iter().filter(|bound| matches!(bound, Operand::Int(_))) {
        bound.to_dtype(DType::I64)?;
    }
    let (start, stop, step) = (start.to_size()?, stop.to_size()?, step.to_size()?);
    let mut needs = Requirements::default();
    needs
        .require(Condition::AtMost(Size::ONE, step.abs()), ErrorKind::Value, || ZERO_STEP.into())?;
    let counts = Positions::of(smallvec![rules::range_length(&start, &stop, &step).into()], needs)?;
    let scaled = if step.is(1) { counts } else { counts.multiply(step)? };
    if start.is(0) { Ok(scaled) } else { scaled.add(start) }
}

fn float_range(bounds: &[Operand; 3]) -> Result<Tensor> {
    const NO_LENGTH: &str = "the bounds must be finite, and step may not be zero";
    let [start, stop, step] = bounds.each_ref().map(|bound| bound.to_dtype(DType::F64));
    let (start, stop, step) = (start?, stop?, step?);
    let length = match (start.as_number(), stop.as_number(), step.as_number()) {
        (Some(start), Some(stop), Some(step)) => {
            let length = Some(((stop - start) / step).ceil()).filter(|length| length.is_finite());
            Size::from(length.ok_or_else(|| Error::value(NO_LENGTH))? as i64)
        }
        _ => {
            let length = stop.subtract(&start)?.divide(&step)?.ceil()?;
            length.check(&length.isfinite()?, NO_LENGTH)?.astype(DType::I64)?.to_size()?
        }
    };
    let counts = Positions::of(smallvec![length.max(0).into()], Requirements::default())?;
    // NumPy steps by the distance between its first two elements, which may be rounded.
    let second = start.add(&step)?;
    let stepped = counts.multiply(second.subtract(&start)?)?.add(&start)?;
    where_(counts.equal(1)?, second, stepped)
}
