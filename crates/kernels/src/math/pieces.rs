//! Odd functions that level off, as sixteen short polynomials in `f32`.
//!
//! Each coefficient of all sixteen fits one cache line, which a shuffle looks up in.

use fearless_simd::Simd;

use super::vector::Vector;
use crate::element::Float;

/// A piece is a quarter of an octave of `slope * |x| + 2`.
pub(super) struct Pieces<const N: usize> {
    pub(super) slope: f64,
    /// From here on, the function rounds to 1.
    pub(super) limit: f64,
    /// The centres, and then the coefficients from the constant term on. The first two pieces give
    /// only what the function adds to `x`, which keeps small results accurate.
    pub(super) rows: [[f32; 16]; N],
}

impl<const N: usize> Pieces<N> {
    /// The function's value. `T` is `f32`.
    #[inline(always)]
    pub(super) fn at<S: Simd, T: Float>(&self, x: Vector<S, T>) -> Vector<S, T> {
        let a = x.abs().at_most(self.limit);
        let spread = a.fma(self.slope, 2.0);
        let piece = spread.shift_right(21);
        let (t, mut sum) = (a - piece.look_up(&self.rows[0]), piece.look_up(&self.rows[N - 1]));
        for row in self.rows[1..N - 1].iter().rev() {
            sum = sum.fma(t, piece.look_up(row));
        }
        sum.unless(spread.lt(3.0), sum + a).times_sign(x)
    }
}
