//! Cotangents, and the masks that keep an untaken branch's NaN out of them.

use dimwise_scalar::DType;
use dimwise_shape::{Axes, Requirements};

use crate::build::{Along, where_, zeros};
use crate::ops::{Op, Scatter, Update};
use crate::{AxisSet, Coordinate, Result, Selection, Tensor, Variable};

/// The derivative of an output with respect to a node: `where(mask, value, 0)`.
///
/// The mask marks the elements that the output uses. It is kept apart for as long as it can be, since
/// a zero that is multiplied by an unused element's NaN would not stay zero.
#[derive(Clone)]
pub(crate) struct Cotangent {
    value: Tensor,
    mask: Option<Tensor>,
    /// Whether the value is zero outside the mask already.
    is_clean: bool,
}

impl Cotangent {
    /// A cotangent that counts only where `mask` holds.
    pub fn within(value: Tensor, mask: Option<Tensor>) -> Cotangent {
        Cotangent { value, is_clean: mask.is_none(), mask }
    }

    /// Which elements count, or `None` for all. In a rule, it has the shape of the node.
    pub fn mask(&self) -> Option<&Tensor> {
        self.mask.as_ref()
    }

    /// The cotangent as one tensor.
    pub fn cleaned(&self) -> Result<Tensor> {
        match self.mask.as_ref().filter(|_| !self.is_clean) {
            Some(mask) => where_(mask, &self.value, 0),
            None => Ok(self.value.clone()),
        }
    }

    /// This cotangent where `keep` holds.
    pub fn masked(&self, keep: &Tensor) -> Result<Cotangent> {
        let mask =
            self.mask.as_ref().map_or_else(|| Ok(keep.clone()), |mask| mask.bitwise_and(keep))?;
        Ok(Cotangent::within(self.value.clone(), Some(mask)))
    }

    /// This cotangent after elementwise work, which may make a NaN of a zero.
    pub fn scaled(&self, scale: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Cotangent> {
        Ok(Cotangent::within(scale(&self.value)?, self.mask.clone()))
    }

    /// This cotangent after elementwise work that keeps a zero.
    pub fn converted(&self, convert: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Cotangent> {
        Ok(Cotangent { value: convert(&self.value)?, ..self.clone() })
    }

    /// This cotangent with its elements moved about.
    pub fn moved(&self, by: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Cotangent> {
        Ok(Cotangent {
            value: by(&self.value)?,
            mask: self.mask.as_ref().map(&by).transpose()?,
            ..*self
        })
    }

    pub fn plus(&self, other: &Cotangent) -> Result<Cotangent> {
        let mask = match (&self.mask, &other.mask) {
            (Some(a), Some(b)) if a.id() == b.id() => {
                let is_clean = self.is_clean && other.is_clean;
                return Ok(Cotangent {
                    value: add(&self.value, &other.value)?,
                    is_clean,
                    ..self.clone()
                });
            }
            (Some(a), Some(b)) => Some(a.bitwise_or(b)?),
            _ => None,
        };
        Ok(Cotangent { value: add(&self.cleaned()?, &other.cleaned()?)?, mask, is_clean: true })
    }

    /// The sum along `axes`, which stay with length 1.
    fn summed(&self, axes: AxisSet) -> Result<Cotangent> {
        if axes.is_empty() {
            return Ok(self.clone());
        }
        let mask = self.mask.as_ref().map(|mask| mask.any(Along::keeping(axes))).transpose()?;
        Ok(Cotangent { value: self.cleaned()?.sum(Along::keeping(axes))?, mask, is_clean: true })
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
        let scatter = |values: &Tensor| {
            let target = zeros(source.ty().axes.clone(), values.dtype())?;
            Scatter::apply(Update::Add, &target, selection.clone(), values, Requirements::default())
        };
        let used =
            summed.mask.clone().map_or_else(|| crate::build::ones(Axes::new(), DType::Bool), Ok)?;
        let covers_all = summed.mask.is_none() && is_reshape(&selection, source);
        let mask = (!covers_all).then(|| scatter(&used)).transpose()?;
        Ok(Cotangent { value: scatter(&summed.cleaned()?)?, mask, is_clean: true })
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

/// Whether a selection only splits axes, and so takes every element once.
fn is_reshape(selection: &Selection, source: &Tensor) -> bool {
    let splits = |(coordinate, axis): (&Coordinate, &dimwise_shape::Axis)| {
        let covered = coordinate.steps.iter().rev().try_fold(
            dimwise_shape::Size::ONE,
            |covered, (variable, step)| match variable {
                Variable::Axis(place) if *step == covered => {
                    Some(covered * selection.axes[*place].size())
                }
                _ => None,
            },
        );
        covered.as_ref() == Some(axis.size())
    };
    selection.map.variables().count() == selection.moving_axes().len()
        && selection.map.coordinates.iter().zip(source.axes()).all(splits)
}
