//! Cotangents, and the masks that keep an untaken branch's NaN out of them.

use dimwise_scalar::DType;
use dimwise_shape::{Axes, Requirements};

use crate::build::{Along, Operand, where_, zeros};
use crate::ops::{Op, Scatter, Update};
use crate::{AxisSet, Coordinate, Result, Selection, Tensor, Variable};

/// The derivative of an output with respect to a node: `where(mask, factor * value, 0)`.
///
/// The mask marks the elements that the output uses. It is kept apart for as long as it can be, since
/// a zero that is multiplied by an unused element's NaN would not stay zero. The factor is a scalar,
/// kept apart so that it multiplies sums and not each of their terms.
#[derive(Clone)]
pub(crate) struct Cotangent {
    value: Tensor,
    factor: Option<Tensor>,
    mask: Option<Tensor>,
    /// Whether the value is zero outside the mask already.
    is_clean: bool,
}

/// The scalar that `x` is a broadcast of, or is.
fn as_scalar(x: &Tensor) -> Option<&Tensor> {
    let source = if matches!((x.op(), x.inputs()), (Op::Select(_), [_])) && x.rank() > 0 {
        &x.inputs()[0]
    } else {
        x
    };
    (source.rank() == 0).then_some(source)
}

impl Cotangent {
    /// A cotangent that counts only where `mask` holds.
    pub fn within(value: Tensor, mask: Option<Tensor>) -> Cotangent {
        Cotangent { value, factor: None, is_clean: mask.is_none(), mask }
    }

    /// A cotangent whose value is zero already wherever `mask` does not hold.
    pub fn clean(value: Tensor, mask: Option<Tensor>) -> Cotangent {
        Cotangent { is_clean: true, ..Cotangent::within(value, mask) }
    }

    /// Which elements count, or `None` for all. In a rule, it has the shape of the node.
    pub fn mask(&self) -> Option<&Tensor> {
        self.mask.as_ref()
    }

    /// The value without the factor, zero outside the mask.
    fn cleaned_value(&self) -> Result<Tensor> {
        match self.mask.as_ref().filter(|_| !self.is_clean) {
            Some(mask) => where_(mask, &self.value, 0),
            None => Ok(self.value.clone()),
        }
    }

    /// This cotangent with its factor multiplied in.
    fn multiplied_out(&self) -> Result<Cotangent> {
        let Some(factor) = &self.factor else { return Ok(self.clone()) };
        let is_clean = self.is_clean && (self.mask.is_none() || factor.is_finite_constant());
        Ok(Cotangent {
            value: self.value.multiply(factor)?,
            factor: None,
            mask: self.mask.clone(),
            is_clean,
        })
    }

    /// The cotangent as one tensor.
    pub fn cleaned(&self) -> Result<Tensor> {
        self.multiplied_out()?.cleaned_value()
    }

    /// This cotangent where `keep` holds.
    pub fn masked(&self, keep: &Tensor) -> Result<Cotangent> {
        let mask =
            self.mask.as_ref().map_or_else(|| Ok(keep.clone()), |mask| mask.bitwise_and(keep))?;
        Ok(Cotangent { mask: Some(mask), is_clean: false, ..self.clone() })
    }

    /// This cotangent after linear, elementwise work, which may make a NaN of a zero.
    pub fn scaled(&self, scale: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Cotangent> {
        Ok(Cotangent { value: scale(&self.value)?, is_clean: self.mask.is_none(), ..self.clone() })
    }

    /// This cotangent after linear, elementwise work that keeps a zero.
    pub fn converted(&self, convert: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Cotangent> {
        let whole = self.multiplied_out()?;
        Ok(Cotangent { value: convert(&whole.value)?, ..whole })
    }

    /// Two unknown scalars may overflow together where the chain rule, taking them in turn, does not.
    fn might_overflow_with(&self, scalar: &Tensor) -> bool {
        fn is_literal(x: &Tensor, depth: u32) -> bool {
            let is_arithmetic = depth > 0 && matches!(x.op(), Op::Map(_));
            x.as_constant().is_some()
                || (is_arithmetic && x.inputs().iter().all(|x| is_literal(x, depth - 1)))
        }
        self.factor.as_ref().is_some_and(|factor| !is_literal(factor, 6) && !is_literal(scalar, 2))
    }

    /// This cotangent times `other`.
    pub fn times(&self, other: &Tensor) -> Result<Cotangent> {
        let with_factor = |scalar: &Tensor| {
            self.factor.as_ref().map_or(Ok(scalar.clone()), |factor| factor.multiply(scalar))
        };
        match (as_scalar(&self.value), as_scalar(other)) {
            _ if self.value.rank() == 0 => self.scaled(|value| value.multiply(other)),
            (_, Some(scalar)) if self.might_overflow_with(scalar) => {
                self.multiplied_out()?.times(other)
            }
            (_, Some(scalar)) => {
                Ok(Cotangent { factor: Some(with_factor(scalar)?), ..self.clone() })
            }
            (Some(scalar), _) => {
                let value = Selection::stretching(other.axes(), self.value.ty().axes.clone())
                    .apply(other)?;
                Ok(Cotangent { factor: Some(with_factor(scalar)?), ..self.scaled(|_| Ok(value))? })
            }
            _ => self.scaled(|value| value.multiply(other)),
        }
    }

    /// This cotangent divided by `other`.
    pub fn over(&self, other: &Tensor) -> Result<Cotangent> {
        match as_scalar(other).filter(|_| self.value.rank() > 0) {
            Some(scalar) if self.might_overflow_with(scalar) => self.multiplied_out()?.over(other),
            Some(scalar) => {
                let factor = self
                    .factor
                    .as_ref()
                    .map_or_else(|| scalar.reciprocal(), |factor| factor.divide(scalar))?;
                Ok(Cotangent { factor: Some(factor), ..self.clone() })
            }
            None => self.scaled(|value| value.divide(other)),
        }
    }

    /// This cotangent with the other sign.
    pub fn negated(&self) -> Result<Cotangent> {
        match &self.factor {
            Some(factor) => Ok(Cotangent { factor: Some(factor.negative()?), ..self.clone() }),
            None => self.converted(Tensor::negative),
        }
    }

    /// This cotangent with its elements moved about.
    pub fn moved(&self, by: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Cotangent> {
        Ok(Cotangent {
            value: by(&self.value)?,
            mask: self.mask.as_ref().map(&by).transpose()?,
            ..self.clone()
        })
    }

    pub fn plus(&self, other: &Cotangent) -> Result<Cotangent> {
        let is_same = |a: &Option<Tensor>, b: &Option<Tensor>| {
            a.as_ref().map(Tensor::id) == b.as_ref().map(Tensor::id)
        };
        let same_mask = is_same(&self.mask, &other.mask);
        if let (Some(a), Some(b), true) =
            (&self.factor, &other.factor, same_mask && self.value.id() == other.value.id())
        {
            return Ok(Cotangent { factor: Some(a.add(b)?), ..self.clone() });
        }
        if !is_same(&self.factor, &other.factor) {
            return self.multiplied_out()?.plus(&other.multiplied_out()?);
        }
        if same_mask {
            let is_clean = self.is_clean && other.is_clean;
            return Ok(Cotangent {
                value: add(&self.value, &other.value)?,
                is_clean,
                ..self.clone()
            });
        }
        let mask = self
            .mask
            .as_ref()
            .zip(other.mask.as_ref())
            .map(|(a, b)| a.bitwise_or(b))
            .transpose()?;
        Ok(Cotangent {
            value: add(&self.cleaned_value()?, &other.cleaned_value()?)?,
            mask,
            is_clean: true,
            ..self.clone()
        })
    }

    /// The sum along `axes`, which stay with length 1.
    fn summed(&self, axes: AxisSet) -> Result<Cotangent> {
        if axes.is_empty() {
            return Ok(self.clone());
        }
        let mask = self.mask.as_ref().map(|mask| mask.any(Along::keeping(axes))).transpose()?;
        let sum = Cotangent {
            value: self.cleaned_value()?.sum(Along::keeping(axes))?,
            mask,
            is_clean: true,
            ..self.clone()
        };
        // A sum of nothing is zero, whatever the factor.
        let count = self.value.count_along(axes);
        if self.factor.is_some() && self.mask.is_none() && count.bounds().min < 1 {
            return sum.masked(
                &Operand::from(count)
                    .to_tensor()?
                    .greater(0)?
                    .broadcast_to(sum.value.ty().axes.clone())?,
            );
        }
        Ok(sum)
    }

    /// The cotangent of `operand`, given this one for what it was broadcast to.
    pub fn fitted(&self, operand: &Tensor) -> Result<Cotangent> {
        let fit = |x: &Tensor, axes: &Axes| Selection::stretching(x.axes(), axes.clone()).apply(x);
        let mut whole = self.value.ty().axes.clone();
        for other in self.mask.iter().chain([operand]) {
            whole = dimwise_shape::rules::broadcast(
                [&whole[..], other.axes()].into_iter(),
                &mut Requirements::default(),
            )?;
        }
        let extra = whole.len() - operand.rank();
        let is_stretched = |&at: &usize| {
            !whole[at].is_unit() && (at < extra || operand.axes()[at - extra].is_unit())
        };
        let summed = self
            .moved(|x| fit(x, &whole))?
            .summed((0..whole.len()).filter(is_stretched).collect())?;
        summed.moved(|x| fit(&x.arrange((extra..whole.len()).map(Some))?, &operand.ty().axes))
    }

    /// The cotangent of `source`, given this one for a selection from it.
    pub fn spread(&self, selection: &Selection, source: &Tensor) -> Result<Cotangent> {
        let (moving, mut selection) = (selection.moving_axes(), selection.clone());
        let still: AxisSet = moving
            .others(selection.axes.len())
            .filter(|&at| !selection.axes[at].is_unit())
            .collect();
        let summed = self.summed(still)?;
        selection.axes = summed.value.ty().axes.clone();
        if let Some(inverse) = invert(&selection, source) {
            return summed.moved(|x| inverse.clone().apply(x));
        }
        // The factor costs less on whichever side is shorter, and a slice is no longer than its source.
        let summed = if selection.indices.is_empty() { summed.multiplied_out()? } else { summed };
        let scatter = |values: &Tensor| {
            let target = zeros(source.ty().axes.clone(), values.dtype())?;
            Scatter::apply(Update::Add, &target, selection.clone(), values, Requirements::default())
        };
        let used =
            summed.mask.clone().map_or_else(|| crate::build::ones(Axes::new(), DType::Bool), Ok)?;
        let covers_all = summed.mask.is_none() && selection.covers(source);
        let mask = (!covers_all).then(|| scatter(&used)).transpose()?;
        Ok(Cotangent { value: scatter(&summed.cleaned_value()?)?, mask, is_clean: true, ..summed })
    }
}

/// A sum in which scatters into zeros pile up on one target, so that many small slices of a large
/// tensor do not each cost its whole size.
fn add(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    for (sparse, other) in [(b, a), (a, b)] {
        if matches!(sparse.op(), Op::Scatter(Scatter { update: Update::Add, .. }))
            && sparse.inputs()[0].uniform_value() == Some(0.0)
        {
            return Ok(sparse
                .with_inputs([other].into_iter().chain(&sparse.inputs()[1..]).cloned().collect()));
        }
    }
    a.add(b)
}

/// The selection that undoes one that only transposes and reverses axes.
fn invert(selection: &Selection, source: &Tensor) -> Option<Selection> {
    let mut coordinates = vec![None; selection.axes.len()];
    for (at, (coordinate, axis)) in selection.map.coordinates.iter().zip(source.axes()).enumerate()
    {
        match &coordinate.steps[..] {
            [] if axis.is_unit() => {}
            [(Variable::Axis(place), step)]
                if selection.axes[*place].size() == axis.size() && (step.is(1) || step.is(-1)) =>
            {
                let start = if step.is(1) { 0.into() } else { axis.size() - 1 };
                if coordinates[*place]
                    .replace(Coordinate::stepping(start, at, step.clone()))
                    .is_some()
                {
                    return None;
                }
            }
            _ => return None,
        }
    }
    let coordinates =
        coordinates.into_iter().map(|coordinate| coordinate.unwrap_or(Coordinate::at(0)));
    selection.indices.is_empty().then(|| Selection::affine(coordinates, source.ty().axes.clone()))
}
