//! Prints the nanoseconds that kernels take for each element, on one thread.
//!
//! Usage: `throughput [math|tiles|copies|linalg|lanes]`. `DIMWISE_SIMD` picks the level.

use std::hint::black_box;
use std::time::{Duration, Instant};

use bytemuck::{cast_slice, cast_slice_mut};
use dimwise_kernels::*;
use dimwise_scalar::{DType, Reduction, ScalarOp};

/// The best time of `work` in nanoseconds, over `elements`.
fn time(elements: usize, mut work: impl FnMut()) -> f64 {
    let repeats = (50_000 / elements).clamp(1, 1000);
    let (begun, mut best, mut rounds) = (Instant::now(), Duration::MAX, 0);
    while rounds < 4 || begun.elapsed() < Duration::from_millis(5) {
        let start = Instant::now();
        (0..repeats).for_each(|_| work());
        (best, rounds) = (best.min(start.elapsed()), rounds + 1);
    }
    best.as_nanos() as f64 / (repeats * elements) as f64
}

/// Memory in huge pages where the system has them, as NumPy's large arrays are.
struct Buffer(memmap2::MmapMut);

impl Buffer {
    fn new(bytes: usize) -> Buffer {
        let mut memory = memmap2::MmapMut::map_anon(bytes).unwrap();
        #[cfg(target_os = "linux")]
        memory.advise(memmap2::Advice::HugePage).ok();
        memory.fill(1);
        Buffer(memory)
    }

    /// Random numbers from `low` to `high`.
    fn random(dtype: DType, len: usize, low: f64, high: f64) -> Buffer {
        let unit = |i| stream_key(1, "", i as u64) as f64 / u64::MAX as f64;
        let values: Vec<f64> = (0..len).map(|i| low + (high - low) * unit(i)).collect();
        let mut buffer = Buffer::new(len * dtype.bytes());
        let cast = Kernel::map(Level::best(), ScalarOp::Cast(dtype), DType::F64).unwrap();
        cast.run(&[cast_slice(&values)], buffer.bytes()).unwrap();
        buffer
    }

    fn bytes(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

fn map(op: ScalarOp, dtype: DType, len: usize) -> f64 {
    use ScalarOp::*;
    let (low, high) = match op {
        Arcsin | Arccos | Arctanh | Logit | Ndtri | ErfInv | ErfcInv => (0.0, 1.0),
        Log1mExp => (-4.0, 0.0),
        Log | Log2 | Log10 | Log1p | Sqrt | Arccosh | Power | XLogY | XLog1pY => (1.0, 9.0),
        GammaLn | Digamma | BetaLn | Gamma | Trigamma | I0 | I1 | I0e | I1e => (0.0, 16.0),
        _ => (-4.0, 4.0),
    };
    let (mut x, mut y) =
        (Buffer::random(dtype, len, low, high), Buffer::random(dtype, len, high, low));
    let mut out = Buffer::new(len * op.result(dtype).bytes());
    let (args, out) = ([&*x.bytes(), &*y.bytes()], out.bytes());
    let args = &[args[0], args[1], args[0]][..op.arity()];
    let kernel = Kernel::map(Level::best(), op, dtype).unwrap();
    time(len, || kernel.run(black_box(args), out).unwrap())
}

fn math(_: Level) {
    println!("op | float64 | float32 | one float64");
    for &op in ScalarOp::ALL.iter().filter(|op| op.domain().contains(DType::F64)) {
        let times = [(DType::F64, 256), (DType::F32, 512), (DType::F64, 1)];
        let [double, single, one] = times.map(|(dtype, len)| map(op, dtype, len));
        println!("{} | {double:.2} | {single:.2} | {one:.1}", op.name());
    }
}

fn tiles(level: Level) {
    let (keys, mut out) = ([7u64; 256], Buffer::new(2048));
    let out = out.bytes();
    for (step, len) in [(1, 256), (3, 256), (1, 1)] {
        let positions: Vec<i64> = (0..len as i64).map(|i| i * step).collect();
        let args = [cast_slice(&keys[..len]), cast_slice(&positions)];
        let normal = Kernel::sample(level, dimwise_scalar::Sampler::Normal);
        let taken = time(len, || normal.run(&args, &mut out[..8 * len]).unwrap());
        println!("{len} normals, positions {step} apart: {taken:.2}");
    }
    for dtype in [DType::U8, DType::I32, DType::I64, DType::F32, DType::F64] {
        let (len, mut src) = (2048 / dtype.bytes(), Buffer::random(dtype, 1 << 15, 0.0, 1.0));
        let src = &*src.bytes();
        print!("{dtype}:");
        for reduction in [Reduction::Sum, Reduction::Max] {
            let reducer = Reducer::new(level, reduction, dtype);
            print!(" {} {:.3}", reduction.name(), time(len, || reducer.fold(&src[..2048], out)));
        }
        let mover = Mover::new(level, dtype.bytes());
        for stride in [-1, 2, 3, 4, 6, 8] {
            print!(" stride{stride} {:.3}", time(len, || mover.load(src, 2048, stride, out)));
        }
        let mut dst = Buffer::new(3 * 2048);
        print!(" store3 {:.3}", time(len, || mover.store(&src[..2048], dst.bytes(), 0, 3)));
        let ops = [ScalarOp::Add, ScalarOp::Less, ScalarOp::Where, ScalarOp::FloorDivide];
        for op in ops {
            print!(" {} {:.3}", op.name(), map(op, dtype, len));
        }
        println!();
    }
}

fn copies(level: Level) {
    let cases: [(&str, &[usize], &[usize]); 14] = [
        ("transpose 4096", &[4096, 4096], &[1, 0]),
        ("transpose 3001 x 4999", &[3001, 4999], &[1, 0]),
        ("transpose 1000 x 1500", &[1000, 1500], &[1, 0]),
        ("transpose 200 x 300", &[200, 300], &[1, 0]),
        ("3 channels last", &[32, 3, 224, 224], &[0, 2, 3, 1]),
        ("3 channels first", &[32, 224, 224, 3], &[0, 3, 1, 2]),
        ("10 channels last", &[8, 10, 200, 200], &[0, 2, 3, 1]),
        ("10 channels first", &[8, 200, 200, 10], &[0, 3, 1, 2]),
        ("64 channels first", &[16, 56, 56, 64], &[0, 3, 1, 2]),
        ("patchify channels last", &[32, 14, 16, 14, 16, 3], &[0, 1, 3, 2, 4, 5]),
        ("patchify channels first", &[32, 3, 14, 16, 14, 16], &[0, 2, 4, 3, 5, 1]),
        ("space to depth", &[32, 3, 112, 2, 112, 2], &[0, 1, 3, 5, 2, 4]),
        ("swap height and width", &[8, 500, 400, 3], &[0, 2, 1, 3]),
        ("tiny", &[2, 3, 4], &[2, 0, 1]),
    ];
    println!("copy | microseconds (times memcpy) for widths 1, 4, 8");
    for (name, source, order) in cases {
        let len: usize = source.iter().product();
        let shape: Vec<usize> = order.iter().map(|&axis| source[axis]).collect();
        let stride = |&axis: &usize| source[axis + 1..].iter().product::<usize>() as isize;
        let strides: &[isize] = &order.iter().map(stride).collect::<Vec<_>>();
        print!("{name}");
        for width in [1, 4, 8] {
            let (mut src, mut out) = (Buffer::new(len * width), Buffer::new(len * width));
            let (view, out) = (Strided { bytes: src.bytes(), offset: 0, strides }, out.bytes());
            let taken = time(len, || copy_strided(level, width, &shape, view, out, false));
            let plain = time(len, || black_box(&mut *out).copy_from_slice(view.bytes));
            print!(" | {:.2} ({:.2})", taken * len as f64 / 1e3, taken / plain);
        }
        println!();
    }
}

fn linalg(level: Level) {
    fn matrix(bytes: &[u8], rows: usize, columns: usize) -> Matrix<'_> {
        let (batch_stride, row_stride) = ((rows * columns) as isize, columns as isize);
        Matrix { bytes, offset: 0, batch_stride, row_stride, column_stride: 1 }
    }
    let random = |len| Buffer::random(DType::F64, len, 0.0, 1.0);
    for shape @ [batch, m, k, n] in [
        [1, 100_000, 4, 4],
        [10_000, 1, 4, 4],
        [10_000, 4, 4, 4],
        [1, 10_000, 32, 32],
        [1, 100_000, 5, 1],
        [1, 10_000, 30, 1],
        [1, 1000, 1000, 1],
        [1, 1, 1000, 1000],
        [1, 1, 100_000, 1],
        [1, 1024, 1024, 1024],
    ] {
        let (mut a, mut b, mut out) =
            (random(batch * m * k), random(batch * k * n), random(batch * m * n));
        let (a, b) = (matrix(a.bytes(), m, k), matrix(b.bytes(), k, n));
        let taken = time(1 << 20, || matmul(level, DType::F64, shape, a, b, out.bytes(), false));
        println!("matmul {shape:?}: {:.1} microseconds", taken * 1048.576);
    }
    for shape @ [batch, n] in [[10_000, 4], [1000, 16], [1, 1000]] {
        let (mut a, mut out) = (random(batch * n * n), random(batch * n * n));
        for matrix in cast_slice_mut::<u8, f64>(a.bytes()).chunks_mut(n * n) {
            matrix.iter_mut().step_by(n + 1).for_each(|x| *x += n as f64);
        }
        let a = matrix(a.bytes(), n, n);
        let taken =
            time(1 << 20, || cholesky(level, DType::F64, shape, a, out.bytes(), false, false));
        println!("cholesky {shape:?}: {:.1} microseconds", taken * 1048.576);
    }
}

fn lanes(level: Level) {
    let total = 1 << 20;
    let mut mask = Buffer::random(DType::U8, total, 0.0, 2.0);
    let mut places = vec![0; mask.bytes().iter().filter(|&&byte| byte != 0).count()];
    println!(
        "nonzero, half true: {:.2}",
        time(total, || nonzero(level, mask.bytes(), &mut places))
    );
    for (dtype, high) in
        [(DType::U8, 255.0), (DType::I32, 1e9), (DType::F32, 1.0), (DType::F64, 1.0)]
    {
        let (mut rows, mut out) =
            (Buffer::random(dtype, total, 0.0, high), Buffer::new(total * dtype.bytes()));
        let (rows, mut places) = (&*rows.bytes(), vec![0; total]);
        for len in [16, 1024, total] {
            let sorting = time(total, || sort(level, dtype, len, 0..len, rows, out.bytes()));
            let ranking = time(total, || argsort(level, dtype, len, rows, &mut places));
            let best = time(total, || {
                let rows = Strided { bytes: rows, offset: 0, strides: &[len as isize, 1] };
                arg_extreme(level, true, dtype, len, rows, &mut places[..total / len])
            });
            println!(
                "{dtype} rows of {len}: sort {sorting:.2} argsort {ranking:.2} argmax {best:.3}"
            );
        }
    }
}

fn main() {
    let wanted = std::env::args().nth(1);
    let groups = [math, tiles, copies, linalg, lanes];
    for (name, group) in ["math", "tiles", "copies", "linalg", "lanes"].into_iter().zip(groups) {
        if wanted.as_deref().is_none_or(|wanted| wanted == name) {
            group(Level::best());
        }
    }
}
