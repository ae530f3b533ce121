//! Transcendental functions.
//!
//! Each has a vector formula for the arguments that real work has, and a scalar function for all.
//! A formula gives up on a lane by making it NaN, and the scalar function then redoes that lane.

pub(crate) mod bessel;
mod coefficients;
mod dual;
pub(crate) mod exponential;
pub(crate) mod factorial;
pub(crate) mod gamma;
pub(crate) mod gaussian;
pub(crate) mod incomplete;
pub(crate) mod logarithm;
mod pair;
mod pieces;
pub(crate) mod power;
pub(crate) mod remainder;
pub(crate) mod scalar;
mod scaled;
pub(crate) mod trigonometric;
pub(crate) mod vector;

use fearless_simd::Simd;

use crate::element::{Float, cast, cast_mut};
use crate::simd::{LINE, read_ahead};
use vector::Vector;

/// Three tiles of operands. A function of fewer gets its last one again.
pub(crate) type Operands<'a> = [&'a [u8]; 3];

#[inline(always)]
pub(crate) fn operands<'a>(args: &[&'a [u8]]) -> Operands<'a> {
    [args[0], args[args.len() / 2], args[args.len() - 1]]
}

/// Fills a tile of `$T` from a vector formula and a scalar function of `$operands`. The baseline
/// has only the scalar function, unless the formula is marked to run `everywhere`.
macro_rules! evaluate {
    (@apply $T:ty, $simd:ident, $args:ident, $out:ident, $operands:pat, $vector:expr) => {
        $crate::math::apply::<_, $T>($simd, $args, $out, #[inline(always)] |$operands| $vector)
    };
    ($T:ty, $level:ident, $args:ident, $out:ident, |$operands:pat_param| everywhere $vector:expr, $scalar:expr) => {
        if dispatch!($level, simd => $crate::math::evaluate!(@apply $T, simd, $args, $out, $operands, $vector)) {
            $crate::math::finish::<$T>($args, $out, &|$operands| $scalar);
        }
    };
    ($T:ty, $level:ident, $args:ident, $out:ident, |$operands:pat_param| $vector:expr, $scalar:expr) => {
        if dispatch!(
            $level,
            simd => $crate::math::evaluate!(@apply $T, simd, $args, $out, $operands, $vector),
            else {
                $out.fill($crate::math::NAN_BYTE);
                true
            }
        ) {
            $crate::math::finish::<$T>($args, $out, &|$operands| $scalar);
        }
    };
}
pub(crate) use evaluate;

/// The code of a function of floats, from its vector formula, its scalar function and the names
/// of its one or two operands.
macro_rules! formula {
    ($dtype:ident, $vector:path, $scalar:path, $($x:ident),+) => {
        typed!(float $dtype, T => |level, args, out| {
            let args = $crate::math::operands(args);
            $crate::math::evaluate!(T, level, args, out, |[$($x,)+ ..]| $vector($($x),+), $scalar($($x),+));
            Ok(())
        })
    };
}
pub(crate) use formula;

/// The code of a function that is computed in `f64` for both precisions. It is either a scalar
/// closure, or a function of tiles with the options that follow its level, operands and output.
macro_rules! in_double {
    (@tiles $dtype:ident, $level:pat_param => $work:expr) => {
        typed!(float $dtype, T => |$level, args, out| {
            $crate::math::widened::<T>($crate::math::operands(args), out, &$work);
            Ok(())
        })
    };
    ($dtype:ident, |$operands:pat_param| $scalar:expr) => {
        in_double!(@tiles $dtype, _ => |args, out| {
            out.fill($crate::math::NAN_BYTE);
            $crate::math::finish::<f64>(args, out, &|$operands| $scalar);
        })
    };
    ($dtype:ident, $module:ident::$function:ident($($option:expr),*)) => {
        in_double!(@tiles $dtype, level => |args, out| $module::$function(level, args, out $(, $option)*))
    };
}
pub(crate) use in_double;

/// A float of either width that is made of this byte is NaN.
pub(crate) const NAN_BYTE: u8 = 0xff;

/// Runs `formula` over a tile, and tells whether a result may be NaN.
#[inline(always)]
pub(crate) fn apply<S: Simd, T: Float>(
    simd: S,
    [x, y, z]: Operands,
    out: &mut [u8],
    formula: impl Fn([Vector<S, T>; 3]) -> Vector<S, T>,
) -> bool {
    let out = cast_mut::<T>(out);
    let len = out.len();
    let (x, y, z) = (&cast::<T>(x)[..len], &cast::<T>(y)[..len], &cast::<T>(z)[..len]);
    let (mut unfinished, mut start) = (false, 0);
    while start < len {
        for line in (start..start + Vector::<S, T>::LEN).step_by(LINE / size_of::<T>()) {
            read_ahead(x, line);
        }
        let result = formula([
            Vector::load(simd, &x[start..]),
            Vector::load(simd, &y[start..]),
            Vector::load(simd, &z[start..]),
        ]);
        unfinished |= result.may_hold_nan();
        result.store(&mut out[start..]);
        start += Vector::<S, T>::LEN;
    }
    unfinished
}

/// Redoes with `scalar`, in `f64`, the lanes of `out` that are NaN.
#[inline(never)]
pub(crate) fn finish<T: Float>(args: Operands, out: &mut [u8], scalar: &dyn Fn([f64; 3]) -> f64) {
    let args = args.map(cast::<T>);
    for (at, out) in cast_mut::<T>(out).iter_mut().enumerate() {
        if out.is_nan() {
            *out = T::narrow(scalar(args.map(|arg| arg[at].widen())));
        }
    }
}

/// Runs `work`, which takes tiles of `f64`, on tiles of `T`.
#[inline(never)]
pub(crate) fn widened<T: Float>(
    args: Operands,
    out: &mut [u8],
    work: &dyn Fn(Operands, &mut [u8]),
) {
    const CHUNK: usize = 64;
    if T::DOUBLE {
        return work(args, out);
    }
    let (mut wide, mut results) = ([[0.0; CHUNK]; 3], [0.0; CHUNK]);
    for (at, out) in cast_mut::<T>(out).chunks_mut(CHUNK).enumerate() {
        for (wide, arg) in wide.iter_mut().zip(args) {
            wide.iter_mut().zip(&cast::<T>(arg)[at * CHUNK..]).for_each(|(to, x)| *to = x.widen());
        }
        let tiles = wide.each_ref().map(|wide| bytemuck::cast_slice(&wide[..out.len()]));
        work(tiles, bytemuck::cast_slice_mut(&mut results[..out.len()]));
        out.iter_mut().zip(results).for_each(|(to, result)| *to = T::narrow(result));
    }
}
