//! Products against triple loops, and factors against what they multiply back to.

use dimwise_kernels::{Level, Matrix, cholesky, matmul};
use dimwise_scalar::DType;
use proptest::prelude::*;

use crate::support::{Array, Source, config};

/// A view of `array`, which has room for twice `shape`, in one of five layouts.
fn view(array: &Array, [_, rows, columns]: [usize; 3], layout: u8) -> Matrix<'_> {
    let (rows, columns) = (rows as isize, columns as isize);
    let [batch_stride, row_stride, column_stride] = match layout {
        0 => [rows * columns, columns, 1],
        1 => [rows * columns, 1, rows],
        2 => [0, columns, 1],
        3 => [2 * rows * columns, 2 * columns, 2],
        _ => [-rows * columns, -columns, -1],
    };
    let offset = if layout > 3 { array.len.saturating_sub(1) } else { 0 };
    Matrix { bytes: array.bytes(), offset, batch_stride, row_stride, column_stride }
}

fn place(matrix: Matrix, index: [usize; 3]) -> usize {
    let strides = [matrix.batch_stride, matrix.row_stride, matrix.column_stride];
    matrix.offset.wrapping_add_signed((0..3).map(|axis| index[axis] as isize * strides[axis]).sum())
}

fn product(
    level: Level,
    dtype: DType,
    shape: [usize; 4],
    a: Matrix,
    b: Matrix,
    parallel: bool,
) -> Array {
    let mut out = Array::blank(dtype, shape[0] * shape[1] * shape[3]);
    matmul(level, dtype, shape, a, b, out.bytes_mut(), parallel);
    out
}

fn check_product(dtype: DType, shape @ [batch, m, k, n]: [usize; 4], layouts: [u8; 2], seed: u64) {
    let mut source = Source(seed);
    let mut operand = |len| match dtype {
        DType::Bool => Array::of_integers(dtype, (0..len).map(|_| (source.below(4) == 0).into())),
        DType::F32 | DType::F64 => source.small(dtype, len, 50),
        _ => source.any(dtype, len),
    };
    let (left, right) = (operand(2 * batch * m * k), operand(2 * batch * k * n));
    let (a, b) = (view(&left, [batch, m, k], layouts[0]), view(&right, [batch, k, n], layouts[1]));
    let (left, right) = (left.integers(), right.integers());
    let expected = (0..batch * m * n).map(|at| {
        let (z, i, j) = (at / (m * n), at / n % m, at % n);
        let terms =
            (0..k).map(|l| left[place(a, [z, i, l])].wrapping_mul(right[place(b, [z, l, j])]));
        let sum = terms.fold(0, i128::wrapping_add);
        if dtype == DType::Bool { sum.min(1) } else { sum }
    });
    let expected = Array::of_integers(dtype, expected).exact();
    for level in Level::available() {
        let got = product(level, dtype, shape, a, b, true).exact();
        assert!(got == expected, "{shape:?} {layouts:?} {dtype} at {}", level.name());
    }
}

fn lengths() -> impl Strategy<Value = usize> {
    prop_oneof![2 => Just(1), 3 => 0..10usize, 3 => 10..80usize]
}

proptest! {
    #![proptest_config(config(600))]

    #[test]
    fn products_match_triple_loops(
        dtype in prop_oneof![prop::sample::select(DType::ALL), Just(DType::F64)],
        batch in 0..4usize,
        [m, k, n] in [lengths(), lengths(), lengths()],
        layouts in [0..5u8, 0..5u8],
        seed: u64,
    ) {
        check_product(dtype, [batch, m, k, n], layouts, seed);
    }
}

#[test]
fn products_of_many_blocks_match_triple_loops() {
    check_product(DType::F32, [2, 1100, 34, 33], [0, 1], 1);
    check_product(DType::F64, [1, 30_000, 5, 1], [1, 0], 2);
    check_product(DType::U8, [2, 1, 1500, 7], [0, 1], 4);
    check_product(DType::I16, [9000, 2, 3, 4], [0, 1], 3);
}

fn noise(len: usize, seed: u64) -> Array {
    let mut source = Source(seed << 32);
    Array::of_floats(DType::F64, (0..len).map(|_| source.between(-1.0, 1.0)))
}

#[test]
fn a_row_of_a_small_product_has_the_same_bits_however_it_is_asked_for() {
    for (level, d) in
        Level::available().into_iter().flat_map(|l| [1, 2, 4, 7, 16, 32].map(|d| (l, d)))
    {
        let (rows, square) = (noise(101 * d, 1), noise(d * d, 2));
        let (a, b) = (view(&rows, [101, 1, d], 0), view(&square, [1, d, d], 1));
        let shared = Matrix { batch_stride: 0, ..b };
        let all = product(level, DType::F64, [101, 1, d, d], a, shared, false);
        let copies = Array::of_floats(DType::F64, square.floats().repeat(101).into_iter());
        let apart =
            product(level, DType::F64, [101, 1, d, d], a, view(&copies, [101, d, d], 1), false);
        assert_eq!(apart.bytes(), all.bytes());
        let one =
            product(level, DType::F64, [1, 1, d, d], Matrix { offset: 50 * d, ..a }, b, false);
        assert_eq!(one.bytes(), all.part(50 * d, d).bytes());
    }
}

#[test]
fn threads_change_no_bit_of_a_product() {
    let (shape, left, right) = ([1, 1300, 70, 40], noise(1300 * 70, 1), noise(70 * 40, 2));
    let (a, b) = (view(&left, [1, 1300, 70], 0), view(&right, [1, 70, 40], 0));
    let [serial, parallel] =
        [false, true].map(|p| product(Level::best(), DType::F64, shape, a, b, p));
    assert_eq!(serial.bytes(), parallel.bytes());
}

/// `x xᵀ` for the `n` rows of `x`.
fn gram(n: usize, x: &[f64]) -> Vec<f64> {
    let row = |i: usize| &x[i * x.len() / n..][..x.len() / n];
    (0..n * n).map(|at| row(at / n).iter().zip(row(at % n)).map(|(a, b)| a * b).sum()).collect()
}

fn factors(level: Level, dtype: DType, n: usize, matrices: &[f64], semidefinite: bool) -> Vec<f64> {
    let (a, batch) = (Array::of_floats(dtype, matrices.iter().copied()), matrices.len() / (n * n));
    let mut out = Array::blank(dtype, a.len);
    cholesky(
        level,
        dtype,
        [batch, n],
        view(&a, [batch, n, n], 0),
        out.bytes_mut(),
        semidefinite,
        true,
    );
    out.floats()
}

fn assert_square_root(dtype: DType, n: usize, factor: &[f64], matrix: &[f64]) {
    let epsilon = if dtype == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON };
    for (at, (got, expected)) in gram(n, factor).into_iter().zip(matrix).enumerate() {
        let scale = (matrix[at / n * (n + 1)] * matrix[at % n * (n + 1)]).sqrt();
        assert!((got - expected).abs() <= 16.0 * n as f64 * epsilon * scale, "{n} {dtype} at {at}");
    }
}

fn cases() -> impl Iterator<Item = (Level, DType, usize)> {
    let levels = Level::available().into_iter();
    let typed = levels.flat_map(|level| [(level, DType::F32), (level, DType::F64)]);
    typed.flat_map(|(level, dtype)| [1, 2, 3, 4, 9, 32, 33, 50].map(|n| (level, dtype, n)))
}

#[test]
fn cholesky_reads_the_lower_triangle_and_marks_failures_alone() {
    for (level, dtype, n) in cases() {
        let matrices: Vec<_> =
            (0..19).map(|seed| gram(n, &noise(3 * n * n, seed).floats())).collect();
        let mut given = matrices.concat();
        (0..given.len()).filter(|at| at % n > at / n % n).for_each(|at| given[at] = f64::NAN);
        let flaws = [(3, -1.0), (8, f64::NAN), (17, 0.0)];
        flaws.iter().for_each(|&(index, value)| given[(index + 1) * n * n - 1] = value);
        for (index, factor) in factors(level, dtype, n, &given, false).chunks(n * n).enumerate() {
            if flaws.iter().any(|flaw| flaw.0 == index) {
                assert!(factor.iter().all(|x| x.is_nan()));
            } else {
                assert_square_root(dtype, n, factor, &matrices[index]);
                assert!((0..n * n).all(|at| at % n <= at / n || factor[at] == 0.0));
                assert_eq!(factor, factors(level, dtype, n, &matrices[index], true));
            }
        }
    }
}

#[test]
fn singular_covariances_of_any_scale_have_square_roots() {
    for (level, dtype, n) in cases() {
        for rank in [0, 1, n / 2, n - 1] {
            let scale = |at: usize| [1.0, 1e-6, 0.0, 1e5, 1.0][at / rank % 5];
            let x = noise(n * rank, 5).floats();
            let matrix =
                gram(n, &x.iter().enumerate().map(|(at, x)| x * scale(at)).collect::<Vec<_>>());
            assert_square_root(dtype, n, &factors(level, dtype, n, &matrix, true), &matrix);
        }
    }
}

#[test]
fn what_is_no_covariance_gives_nan() {
    let (nan, inf) = (f64::NAN, f64::INFINITY);
    for matrix in [
        [1.0, 2.0, 2.0, 1.0],
        [1e10, 1.001, 1.001, 1e-10],
        [1.0, 0.5, 0.0, 1.0],
        [1.0, 0.0, 0.0, -1e-20],
        [0.0, 1e-9, 1e-9, 1.0],
        [1.0, nan, 0.0, 1.0],
        [inf, 0.0, 0.0, 1.0],
    ] {
        let factor = factors(Level::best(), DType::F64, 2, &matrix, true);
        assert!(factor.iter().all(|x| x.is_nan()), "{matrix:?}");
    }
}
