//! Transcendental functions.
//!
//! Each has a vector formula for the arguments that real work has, and a scalar function for all.
//! A formula gives up on a lane by making it NaN, and the scalar function then redoes that lane.

mod coefficients;
pub(crate) mod exponential;
pub(crate) mod gamma;
pub(crate) mod gaussian;
pub(crate) mod logarithm;
mod pair;
pub(crate) mod remainder;
pub(crate) mod scalar;
pub(crate) mod trigonometric;
pub(crate) mod vector;

use fearless_simd::Simd;

use crate::element::{Float, cast, cast_mut};
use vector::Vector;

/// The code of a function of floats, from its vector formula, its scalar function and the names
/// of its one or two operands.
macro_rules! formula {
    ($dtype:ident, $vector:path, $scalar:path, $x:ident $(, $y:ident)?) => {
        typed!(float $dtype, T => |level, args, out| {
            let args = [args[0], args[args.len() - 1]];
            let unfinished = dispatch!(
                level,
                simd => $crate::math::apply::<_, T>(
                    simd,
                    args,
                    out,
                    #[inline(always)] |[$x, $($y,)? ..]| $vector($x $(, $y)?),
                ),
                else {
                    out.fill($crate::math::NAN_BYTE);
                    true
                }
            );
            if unfinished {
                $crate::math::finish::<T>(args, out, |[$x, $($y,)? ..]| $scalar($x $(, $y)?));
            }
            Ok(())
        })
    };
}
pub(crate) use formula;

/// A float of either width that is made of this byte is NaN.
pub(crate) const NAN_BYTE: u8 = 0xff;

/// Runs `formula` over a tile, and tells whether any result is NaN.
#[inline(always)]
pub(crate) fn apply<S: Simd, T: Float>(
    simd: S,
    [x, y]: [&[u8]; 2],
    out: &mut [u8],
    formula: impl Fn([Vector<S, T>; 2]) -> Vector<S, T>,
) -> bool {
    let out = cast_mut::<T>(out);
    let (x, y) = (&cast::<T>(x)[..out.len()], &cast::<T>(y)[..out.len()]);
    let nothing = Vector::<S, T>::load(simd, &[]);
    let (mut unfinished, mut start) = (nothing.ne(nothing), 0);
    while start < out.len() {
        let result = formula([Vector::load(simd, &x[start..]), Vector::load(simd, &y[start..])]);
        unfinished = unfinished | result.ne(result);
        result.store(&mut out[start..]);
        start += Vector::<S, T>::LEN;
    }
    unfinished.any_true()
}

/// Redoes with `scalar`, in `f64`, the lanes of `out` that are NaN.
#[inline(never)]
pub(crate) fn finish<T: Float>([x, y]: [&[u8]; 2], out: &mut [u8], scalar: fn([f64; 2]) -> f64) {
    for ((out, x), y) in cast_mut::<T>(out).iter_mut().zip(cast::<T>(x)).zip(cast::<T>(y)) {
        if out.is_nan() {
            *out = T::narrow(scalar([x.widen(), y.widen()]));
        }
    }
}
