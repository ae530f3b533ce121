//! The reductions of `scipy.special`, written in their stable forms.

use dimwise_scalar::{DType, Reduction};

use super::{Along, broadcast_arrays, where_};
use crate::{AxisSet, Result, Tensor, operation};

impl Tensor {
    /// The greatest element along `axes` where that is finite, else 0, with the axes kept.
    fn finite_peak(&self, axes: AxisSet) -> Result<Tensor> {
        // The shift cancels, so it has no part in a derivative.
        let peak =
            self.reduce_or_identity(Reduction::Max, Along::keeping(axes))?.stop_gradient()?;
        where_(peak.isfinite()?, &peak, 0)
    }

    /// `log(sum(exp(x)))`, without overflow. That of nothing is minus infinity.
    #[track_caller]
    pub fn logsumexp(&self, along: impl Into<Along>) -> Result<Tensor> {
        operation("logsumexp", || {
            self.to_real()?.positionally(|x| {
                x.folding(along.into(), |axes| {
                    let peak = x.finite_peak(axes)?;
                    let shifted = x.subtract(&peak)?;
                    // The peak's own term, 1, is kept out of the sum, where it would drown the rest.
                    let is_peak = shifted.equal(0)?.astype(x.dtype())?;
                    let rest = shifted.exp()?.subtract(&is_peak)?.sum(axes)?;
                    rest.add(is_peak.sum(axes)?.subtract(1)?)?.log1p()?.add(peak.squeeze(axes)?)
                })
            })
        })
    }

    /// The logarithm of `sum(weights * exp(x))`, or of its magnitude if `is_signed`, and its sign.
    #[track_caller]
    pub fn weighted_logsumexp(
        &self,
        weights: &Tensor,
        along: impl Into<Along>,
        is_signed: bool,
    ) -> Result<[Tensor; 2]> {
        operation("logsumexp", || {
            let dtype =
                Some(self.dtype().promote(weights.dtype())).filter(|dtype| dtype.is_float());
            let dtype = dtype.unwrap_or(DType::F64);
            let both = broadcast_arrays(&[self.astype(dtype)?, weights.astype(dtype)?])?;
            let (x, weights) = (both[0].by_position(), both[1].by_position());
            let along = along.into();
            let axes = x.axis_set(&along)?;
            // An element of weight zero counts for nothing, however large it is.
            let is_idle = weights.equal(0)?;
            let peak = where_(&is_idle, f64::NEG_INFINITY, &x)?.finite_peak(axes)?;
            let terms = x.subtract(&peak)?.exp()?;
            let is_dropped = is_idle.bitwise_and(terms.isfinite()?.invert()?)?;
            let total = where_(is_dropped, 0, terms)?.multiply(&weights)?.sum(axes)?;
            let magnitude = if is_signed { total.abs()? } else { total.clone() };
            let magnitude = magnitude.log()?.add(peak.squeeze(axes)?)?;
            let finish = |result: Tensor| {
                Ok::<_, crate::Error>(
                    x.folding(along.clone(), |_| Ok(result))?.with_by_name(both[0].is_by_name()),
                )
            };
            Ok([finish(magnitude)?, finish(total.sign()?)?])
        })
    }

    /// `exp(x) / sum(exp(x))`, without overflow.
    #[track_caller]
    pub fn softmax(&self, along: impl Into<Along>) -> Result<Tensor> {
        operation("softmax", || {
            self.astype(self.dtype().to_float())?.positionally(|x| {
                let along = Along::keeping(along);
                let terms = x
                    .subtract(
                        x.reduce_or_identity(Reduction::Max, along.clone())?.stop_gradient()?,
                    )?
                    .exp()?;
                terms.divide(terms.sum(along)?)
            })
        })
    }

    /// The logarithm of [`softmax`](Tensor::softmax), which stays finite where that is 0.
    #[track_caller]
    pub fn log_softmax(&self, along: impl Into<Along>) -> Result<Tensor> {
        operation("log_softmax", || {
            self.astype(self.dtype().to_float())?.positionally(|x| {
                let axes = x.axis_set(&along.into())?;
                let shifted = x.subtract(x.finite_peak(axes)?)?;
                shifted.subtract(shifted.exp()?.sum(Along::keeping(axes))?.log()?)
            })
        })
    }
}
