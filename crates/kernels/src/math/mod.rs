//! Transcendental functions.

pub(crate) mod scalar;

use crate::Fault;
use crate::element::{Float, cast, cast_mut};

/// Applies `scalar` to each lane.
#[inline(never)]
pub(crate) fn serial<T: Float, const N: usize>(
    scalar: fn([f64; N]) -> f64,
    args: &[&[u8]],
    out: &mut [u8],
) -> Result<(), Fault> {
    let args: [&[T]; N] = std::array::from_fn(|i| cast(args[i]));
    for (lane, out) in cast_mut::<T>(out).iter_mut().enumerate() {
        *out = T::narrow(scalar(args.map(|arg| arg[lane].widen())));
    }
    Ok(())
}
