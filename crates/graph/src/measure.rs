//! Sizes that come from tensors.
//!
//! A length that depends on data is a fresh symbol whose origin is an integer scalar in the graph.
//! Whatever uses the symbol depends on that scalar.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use dimwise_scalar::{DType, Reduction, ScalarOp};
use dimwise_shape::{Bounds, Condition, Size, Symbol};

use crate::ops::{Map, Op, SizeValue};
use crate::tensor::release;
use crate::{Error, Result, Tensor, operation};

/// The most nodes and elements that are read to recover a symbolic size from a tensor.
const MAX_TRACED: usize = 256;

const FAR: i64 = 1 << 60;
/// No array in memory has a longer axis.
const REACH: i64 = 1 << 48;

struct Measure(Option<Tensor>);

impl Drop for Measure {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(release);
    }
}

/// The `int64` scalar whose value a fresh symbol stands for.
pub(crate) fn measured_by(symbol: &Symbol) -> Option<&Tensor> {
    symbol.origin()?.downcast_ref::<Measure>()?.0.as_ref()
}

/// The name of a fresh symbol, without its number.
pub(crate) fn stem_of(symbol: &Symbol) -> &str {
    symbol.name().rsplit_once('_').map_or("value", |(stem, _)| stem)
}

/// A symbol for `value`, which is the same symbol whenever `stem` and `subject` are the same.
pub(crate) fn measure(
    stem: &str,
    subject: &Tensor,
    value: Tensor,
    bounds: Bounds,
    ceiling: Option<Size>,
) -> Size {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    let serial = subject.serial().get_or_init(|| NEXT.fetch_add(1, Ordering::Relaxed));
    let origin = Arc::new(Measure(Some(value.by_position())));
    Symbol::fresh(&format!("{stem}_{serial}"), bounds, ceiling, Some(origin)).into()
}

/// A symbol for `size` if that mentions symbols more than `most` times, and else `size` itself.
pub(crate) fn abbreviated(
    size: Size,
    most: usize,
    stem: &str,
    ceiling: Option<&Size>,
) -> Result<Size> {
    let mut count = 0;
    size.for_each_symbol(&mut |_| count += 1);
    if count <= most {
        return Ok(size);
    }
    let value = SizeValue::of(&size, Default::default())?;
    Ok(measure(stem, &value, value.clone(), size.bounds(), ceiling.cloned()))
}

impl Tensor {
    /// The number of true elements of a mask.
    pub(crate) fn true_count(&self) -> Result<Size> {
        if let Some(mask) = self.as_constant() {
            return Ok(mask.bytes().iter().filter(|&&byte| byte != 0).count().into());
        }
        Ok(measure("count", self, self.sum(..)?, Bounds::LENGTH, Some(self.size())))
    }

    /// This integer scalar as a size, to slice by or to give a new tensor its length.
    ///
    /// Arithmetic on sizes stays symbolic. Any other value becomes a fresh symbol.
    #[track_caller]
    pub fn to_size(&self) -> Result<Size> {
        operation("size", || {
            let range = self.dtype().integer_range().filter(|_| self.dtype().is_integer());
            let (Some((min, max)), 0) = (range, self.rank()) else {
                return Err(Error::dtype(format!("a size must be an integer, not {}", self.ty())));
            };
            if let Some(size) = self.symbolic_scalar() {
                return Ok(size);
            }
            if let Some(mask) = self.counted_mask() {
                return mask.true_count();
            }
            let stem = match self.op() {
                Op::Input(input) => &input.name,
                _ => "value",
            };
            let bounds = Bounds { min: min as i64, max: max.min(i64::MAX.into()) as i64 };
            // No axis is nearly this long, and the clamp leaves room for arithmetic on the size.
            let value = match self.dtype() {
                DType::U64 => self.minimum(FAR)?,
                DType::I64 => self.minimum(FAR)?.maximum(-FAR)?,
                _ => self.clone(),
            };
            Ok(measure(stem, self, value.astype(DType::I64)?, bounds, None))
        })
    }

    /// A new symbol for this `int64` scalar, within the bounds that follow from how it is computed.
    pub(crate) fn measured_as(&self, stem: &str) -> Size {
        if let Some(mask) = self.counted_mask() {
            return measure(stem, mask, self.clone(), Bounds::LENGTH, Some(mask.size()));
        }
        let widened = self.operands_of::<1>(ScalarOp::Cast(DType::I64));
        let range = widened.and_then(|[narrow]| narrow.dtype().integer_range());
        let bounds = range.and_then(|(min, max)| {
            Some(Bounds { min: min.try_into().ok()?, max: max.try_into().ok()? })
        });
        measure(stem, self, self.clone(), bounds.unwrap_or(Bounds::ANY), None)
    }

    /// The mask whose sum this is.
    fn counted_mask(&self) -> Option<&Tensor> {
        let Op::Reduce(reduce) = self.op() else { return None };
        let cast = &self.inputs()[0];
        let is_count = reduce.reduction == Reduction::Sum
            && *cast.op() == Op::Map(Map(ScalarOp::Cast(DType::I64)))
            && cast.inputs()[0].dtype() == DType::Bool;
        is_count.then(|| &cast.inputs()[0])
    }

    /// The value of a scalar that is computed from sizes and constants alone.
    pub(crate) fn symbolic_scalar(&self) -> Option<Size> {
        self.traced_scalar(Size::is_valid)
    }

    /// The same, unless a step of it might wrap around, where a size would be an error.
    pub(crate) fn unwrapped_scalar(&self) -> Option<Size> {
        self.traced_scalar(|size| {
            let within_reach = |symbol: &Symbol| {
                let Bounds { min, max } = symbol.bounds();
                let [min, max] = [min, max].map(|end| end.clamp(-REACH, REACH));
                Some(Symbol::bounded(symbol.name(), Bounds { min, max }).into())
            };
            let size = size.substitute(&within_reach);
            let Bounds { min, max } = size.bounds();
            size.is_valid() && (min == max || (min > i64::MIN && max < i64::MAX))
        })
    }

    fn traced_scalar(&self, admits: fn(&Size) -> bool) -> Option<Size> {
        let contents = trace(self, &mut { MAX_TRACED }, admits).filter(|_| self.rank() == 0)?;
        contents.into_iter().next()
    }
}

/// The elements of a short integer vector or scalar, as sizes. A truth value must be decided,
/// and `admits` must hold of every step.
fn trace(tensor: &Tensor, fuel: &mut usize, admits: fn(&Size) -> bool) -> Option<Vec<Size>> {
    let count = usize::try_from(tensor.size().as_int()?).ok()?;
    *fuel = fuel.checked_sub(count.max(1))?;
    if tensor.rank() > 1 || !tensor.demands().is_empty() || tensor.dtype().is_float() {
        return None;
    }
    if let Some(constant) = tensor.as_constant() {
        return constant
            .integers()
            .map(|value| i64::try_from(value).ok().map(Size::from))
            .collect();
    }
    // Narrower integers wrap around, which sizes do not.
    let is_truth = tensor.dtype() == DType::Bool;
    if tensor.dtype() != DType::I64 && !is_truth {
        return None;
    }
    let inputs: Vec<_> =
        tensor.inputs().iter().map(|x| trace(x, fuel, admits)).collect::<Option<_>>()?;
    let elements: Option<Vec<Size>> = match tensor.op() {
        Op::SizeValue(value) => Some(vec![value.0.clone()]),
        Op::Concatenate(_) => Some(inputs.concat()),
        Op::Check(_) if inputs[1].iter().all(|holds| holds.is(1)) && inputs[0].len() == count => {
            inputs.into_iter().next()
        }
        Op::Reduce(reduce) if tensor.rank() == 0 => {
            let all = inputs[0].iter();
            Some(vec![match reduce.reduction {
                Reduction::Sum if is_truth => all.fold(Size::ZERO, |a, b| a.max(b)),
                Reduction::Sum => all.sum(),
                Reduction::Product => all.product(),
                Reduction::Max => all.cloned().reduce(|a, b| a.max(&b))?,
                Reduction::Min => all.cloned().reduce(|a, b| a.min(&b))?,
            }])
        }
        Op::Select(select) if inputs.len() == 1 => (0..count as i64)
            .map(|at| {
                let Some(coordinate) = select.0.coordinates.first() else {
                    return inputs[0].first().cloned();
                };
                let position = &coordinate.start
                    + coordinate.steps.iter().map(|(_, step)| step * at).sum::<Size>();
                inputs[0].get(usize::try_from(position.as_int()?).ok()?).cloned()
            })
            .collect(),
        Op::Map(map) => (0..count)
            .map(|at| {
                let operand = |n: usize| inputs[n].get(at).or(inputs[n].first());
                let (first, last) = (operand(0)?, operand(inputs.len() - 1)?);
                match map.0 {
                    ScalarOp::Where => Some(if first.is(1) { operand(1)? } else { last }.clone()),
                    op if is_truth => decide(op, first, last).map(|holds| i64::from(holds).into()),
                    op => size_arithmetic(op, first, last),
                }
            })
            .collect(),
        _ => None,
    };
    elements.filter(|elements| elements.iter().all(admits))
}

/// The truth value that `op` gives, if it is the same for all sizes.
fn decide(op: ScalarOp, a: &Size, b: &Size) -> Option<bool> {
    let at_most = |a: &Size, b: &Size| Condition::AtMost(a.clone(), b.clone()).decide();
    let equal = |b: &Size| Condition::Equal(a.clone(), b.clone()).decide();
    match op {
        ScalarOp::Equal => equal(b),
        ScalarOp::NotEqual => equal(b).map(|holds| !holds),
        ScalarOp::Cast(_) => equal(&Size::ZERO).map(|holds| !holds),
        ScalarOp::LessEqual => at_most(a, b),
        ScalarOp::GreaterEqual => at_most(b, a),
        ScalarOp::Less => at_most(b, a).map(|holds| !holds),
        ScalarOp::Greater => at_most(a, b).map(|holds| !holds),
        ScalarOp::BitwiseAnd => Some(a.is(1) && b.is(1)),
        ScalarOp::BitwiseOr => Some(a.is(1) || b.is(1)),
        ScalarOp::Invert => Some(a.is(0)),
        _ => None,
    }
}

fn size_arithmetic(op: ScalarOp, a: &Size, b: &Size) -> Option<Size> {
    // A tensor divided by zero is zero, but a size divided by zero is invalid.
    let divides = b.bounds().min > 0 || b.bounds().max < 0;
    Some(match op {
        ScalarOp::Add => a + b,
        ScalarOp::Subtract => a - b,
        ScalarOp::Multiply => a * b,
        ScalarOp::FloorDivide if divides => a.floor_div(b),
        ScalarOp::Remainder if divides => a.modulo(b),
        ScalarOp::Minimum => a.min(b),
        ScalarOp::Maximum => a.max(b),
        ScalarOp::Negative => -a,
        ScalarOp::Abs => a.abs(),
        ScalarOp::Cast(_) => a.clone(),
        _ => return None,
    })
}
