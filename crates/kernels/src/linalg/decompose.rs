//! QR, eigenvalue and singular value decompositions of a batch of `f64` matrices.

use faer::MatMut;

use super::across::matrices_per_task;
use super::orthogonal::decompose_across;
use super::{Matrix, large, spectrum, tridiagonal};
use crate::Level;
use crate::element::cast_mut;
use crate::halt::{abandonable, zeroed};
use crate::level::dispatch;
use crate::parallel::for_chunks;

/// A decomposition, and the blocks of rows in which its parts are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decomposition {
    /// The transpose of `R`, then `Q`.
    Qr,
    /// Of a symmetric matrix, from its lower triangle: a row of ascending values, then `V`.
    Eigen,
    /// A row of descending values, then `U`, then `V`.
    Singular,
}

/// The shapes of an operand and of its result.
#[derive(Clone, Copy, Debug)]
pub(super) struct Layout {
    pub kind: Decomposition,
    pub rows: usize,
    pub columns: usize,
    pub height: usize,
    pub width: usize,
}

impl Layout {
    pub fn size(self) -> usize {
        self.height * self.width
    }

    /// The rows before the orthogonal factors.
    fn head(self) -> usize {
        if self.kind == Decomposition::Qr { self.columns } else { 1 }
    }

    pub fn has_vectors(self) -> bool {
        self.height > self.head()
    }

    /// Whether `batch` matrices are done sooner side by side than one by one.
    fn is_small(self, batch: usize) -> bool {
        let (order, elements) = (self.rows.min(self.columns), self.rows * self.columns);
        let limit = match (self.kind, batch) {
            (Decomposition::Qr, ..4) => 12,
            (_, ..4) => 4,
            (Decomposition::Qr, _) => 40,
            _ => 20,
        };
        order <= limit && elements + self.size() <= if batch < 4 { 512 } else { 8192 }
    }
}

/// Decomposes `batch` matrices of `rows` by `columns` into results of `height` by `width`.
///
/// The orthogonal factors are left out if `height` has no room for them. They are square if `width`
/// allows it, and each part is padded with zeros to that width. The first sizeable element of each
/// column of `V` is positive. A matrix that is not finite gives all NaN.
pub fn decompose(
    level: Level,
    kind: Decomposition,
    [batch, rows, columns]: [usize; 3],
    a: Matrix,
    [height, width]: [usize; 2],
    out: &mut [u8],
    parallel: bool,
) {
    let layout = Layout { kind, rows, columns, height, width };
    let size = layout.size() * size_of::<f64>();
    assert_eq!(out.len(), batch * size, "the output is not of the factors' size");
    if out.is_empty() {
        return;
    }
    let is_small = layout.is_small(batch);
    let matrices = if is_small { matrices_per_task(8 * layout.size()) } else { 1 };
    for_chunks(out, matrices * size, parallel, &|chunk, out| {
        let (a, out) = (a.starting_at(chunk * matrices, 0, 0), cast_mut::<f64>(out));
        if rows == 0 || columns == 0 {
            // The only factor with any elements is an identity.
            out.fill(0.0);
            for out in out.chunks_exact_mut(layout.size()) {
                out[layout.head() * width..].iter_mut().step_by(width + 1).for_each(|x| *x = 1.0);
            }
            return;
        }
        if is_small || !decompose_large(level, layout, a, out) {
            dispatch!(level, simd => decompose_across(simd, layout, a, out));
        }
        if layout.has_vectors() && kind != Decomposition::Qr {
            out.chunks_exact_mut(layout.size())
                .for_each(|out| fix_signs(layout, &mut out[width..]));
        }
    });
}

/// Tells whether faer converged. Rotations, which are slower, always do.
fn decompose_large(level: Level, layout: Layout, a: Matrix, out: &mut [f64]) -> bool {
    let Layout { kind, rows, columns, height, width } = layout;
    let is_flipped = kind == Decomposition::Singular && !layout.has_vectors() && rows < columns;
    let (a, rows, columns) =
        if is_flipped { (a.transposed(), columns, rows) } else { (a, rows, columns) };
    let mut elements = a.transposed().packed::<f64>(level, columns, rows);
    if kind == Decomposition::Eigen {
        elements.chunks_exact_mut(rows).enumerate().for_each(|(j, column)| column[..j].fill(0.0));
    }
    // The bits of magnitudes are in their order, with NaN last.
    let greatest = elements.iter().fold(0, |greatest, x| x.abs().to_bits().max(greatest));
    let scale = f64::from_bits(greatest & f64::INFINITY.to_bits()).max(f64::MIN_POSITIVE);
    if !scale.is_finite() {
        out.fill(f64::NAN);
        return true;
    }
    elements.iter_mut().for_each(|x| *x *= scale.recip());

    let multiplications = (4 * rows * columns).saturating_mul(rows.min(columns).max(width));
    let Some([values, bases]) = abandonable(multiplications, move || {
        factors(level, Layout { rows, columns, ..layout }, elements)
    }) else {
        return false;
    };
    let (head, vectors) = out.split_at_mut(values.len());
    head.iter_mut().zip(values).for_each(|(out, x)| *out = x * scale);
    let tall = height - layout.head();
    Matrix::from_rows(&bases, tall).transposed().pack_into(level, [1, tall, width], vectors);
    true
}

/// The head of the result and its orthogonal factors, if faer converges. Those and `elements` are
/// in column-major order.
fn factors(level: Level, layout: Layout, mut elements: Vec<f64>) -> Option<[Vec<f64>; 2]> {
    let Layout { kind, rows, columns, height, width } = layout;
    let a = MatMut::from_column_major_slice_mut(&mut elements, rows, columns);
    let (head, tall, k) = (layout.head(), height - layout.head(), rows.min(columns));
    let (mut values, mut bases) = (zeroed::<f64>(head * width), zeroed::<f64>(tall * width));
    let basis =
        layout.has_vectors().then(|| MatMut::from_column_major_slice_mut(&mut bases, tall, width));
    let converged = match (kind, basis) {
        (Decomposition::Eigen, Some(basis)) => large::eigen(a.as_ref(), &mut values, basis),
        (Decomposition::Singular, Some(basis)) => {
            large::singular(a.as_ref(), &mut values[..k], basis)
        }
        (Decomposition::Eigen, None) => {
            spectrum::eigenvalues(
                level,
                tridiagonal::reduce(level, rows, &mut elements).into_iter(),
                &mut values,
            );
            true
        }
        (Decomposition::Singular, None) => {
            large::singular_values(level, a, &mut values[..k]);
            true
        }
        (Decomposition::Qr, basis) => {
            large::qr(a, basis);
            for (j, (to, from)) in
                values.chunks_exact_mut(width).zip(elements.chunks_exact(rows)).enumerate()
            {
                to[..k.min(j + 1)].copy_from_slice(&from[..k.min(j + 1)]);
            }
            true
        }
    };
    (converged && values.iter().chain(&bases).all(|x| x.is_finite())).then_some([values, bases])
}

/// Flips columns of `vectors`, which end in `V`, so that their signs do not depend on the method.
fn fix_signs(Layout { rows, columns, width, .. }: Layout, vectors: &mut [f64]) {
    // Some element of a unit vector reaches this, and no tidy matrix has one just at it.
    let sizeable = std::f64::consts::FRAC_1_PI / (columns as f64).sqrt();
    let start = vectors.len() - columns * width;
    for first in (0..rows.min(columns)).step_by(64) {
        let mut signs = [1.0; 64];
        let signs = &mut signs[..64.min(rows.min(columns) - first)];
        for (j, sign) in signs.iter_mut().enumerate() {
            let mut column = vectors[start + first + j..].iter().step_by(width);
            *sign = column.find(|x| x.abs() > sizeable).map_or(1.0, |x| 1f64.copysign(*x));
        }
        for row in vectors.chunks_exact_mut(width) {
            row[first..].iter_mut().zip(&*signs).for_each(|(x, sign)| *x *= sign);
        }
    }
}
