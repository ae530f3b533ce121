//! The exact elementwise ops.

use dimwise_kernels::{Fault, Kernel, Level};
use dimwise_scalar::ScalarOp::{self, *};
use dimwise_scalar::{DType, Kind};

use crate::support::{Array, Source, run};

fn operands(op: ScalarOp, dtype: DType, len: usize) -> Vec<Array> {
    let mut source = Source(7);
    let operand = |position| match (op, position) {
        (Where, 0) => source.any(DType::Bool, len),
        (Power, 1) if dtype.is_integer() => source.small(dtype, len, 100),
        (WrapIndex, 0) => Array::of_integers(dtype, (0..len).map(|i| i as i128 % 10 - 5)),
        (WrapIndex, 1) => Array::of_integers(dtype, (0..len).map(|i| 5 + i as i128 % 3)),
        _ => source.any(dtype, len),
    };
    (0..op.arity()).map(operand).collect()
}

fn apply(level: Level, op: ScalarOp, args: &[Array]) -> Result<Array, Fault> {
    let dtype = args[args.len() - 1].dtype;
    run(Kernel::map(level, op, dtype).unwrap(), args, op.result(dtype))
}

fn every_op() -> impl Iterator<Item = (ScalarOp, DType)> {
    let ops = ScalarOp::ALL.iter().copied().chain(DType::ALL.iter().map(|&dtype| Cast(dtype)));
    ops.flat_map(|op| DType::ALL.iter().map(move |&dtype| (op, dtype)))
}

#[test]
fn a_lane_depends_on_neither_its_position_nor_its_neighbours() {
    for level in Level::available() {
        for (op, dtype) in every_op() {
            assert_eq!(Kernel::map(level, op, dtype).is_some(), op.domain().contains(dtype));
            if !op.domain().contains(dtype) {
                continue;
            }
            let args = operands(op, dtype, 400);
            let whole = apply(level, op, &args).unwrap().exact();
            let mut start = 0;
            for len in [0, 1, 1, 1, 2, 3, 5, 7, 8, 9, 15, 17, 31, 33, 63, 65, 130] {
                let parts: Vec<_> = args.iter().map(|arg| arg.part(start, len)).collect();
                let part = apply(level, op, &parts).unwrap().exact();
                assert_eq!(part, whole[start..start + len], "{op:?} {dtype} {}", level.name());
                start += len;
            }
        }
    }
}

/// The op on unbounded integers, before wrapping.
fn on_integers(op: ScalarOp, dtype: DType, [a, b, c]: [i128; 3]) -> i128 {
    let floor = || if b < 0 { (-a).div_euclid(-b) } else { a.div_euclid(b) };
    let shift = if (0..8 * dtype.bytes() as i128).contains(&b) { b } else { 64 };
    match op {
        Add if dtype == DType::Bool => a | b,
        Add => a + b,
        Subtract => a - b,
        Multiply => a.wrapping_mul(b),
        FloorDivide | Remainder | Fmod if b == 0 => 0,
        FloorDivide => floor(),
        Remainder => a - b * floor(),
        Fmod => a % b,
        Power => a.wrapping_pow(b as u32),
        Negative => -a,
        Abs => a.abs(),
        Sign => a.signum(),
        Reciprocal => 1i128.checked_div(a).unwrap_or(0),
        Maximum => a.max(b),
        Minimum => a.min(b),
        Equal => (a == b).into(),
        NotEqual => (a != b).into(),
        Less => (a < b).into(),
        LessEqual => (a <= b).into(),
        Greater => (a > b).into(),
        GreaterEqual => (a >= b).into(),
        Where => [c, b][a as usize],
        BitwiseAnd => a & b,
        BitwiseOr => a | b,
        BitwiseXor => a ^ b,
        Invert => !a,
        LeftShift => a << shift,
        RightShift => a >> shift,
        WrapIndex => a.rem_euclid(b),
        Cast(DType::Bool) => (a != 0).into(),
        Cast(DType::F32) => a as f32 as i128,
        Cast(_) => a,
        _ => panic!("{op:?} has no integer reference"),
    }
}

/// The op in `f64`, if rounding that to the result's dtype gives the exact answer.
fn on_floats(op: ScalarOp, [a, b, c]: [f64; 3]) -> Option<f64> {
    Some(match op {
        Add => a + b,
        Subtract => a - b,
        Multiply => a * b,
        Divide => a / b,
        Fmod => libm::fmod(a, b),
        Negative => -a,
        Abs => a.abs(),
        Sign if a == 0.0 => 0.0,
        Sign => a.signum(),
        Reciprocal => 1.0 / a,
        Maximum | Minimum if a.is_nan() || b.is_nan() => f64::NAN,
        Maximum | Minimum if a == b => b,
        Maximum => a.max(b),
        Minimum => a.min(b),
        Equal => (a == b).into(),
        NotEqual => (a != b).into(),
        Less => (a < b).into(),
        LessEqual => (a <= b).into(),
        Greater => (a > b).into(),
        GreaterEqual => (a >= b).into(),
        IsNan => a.is_nan().into(),
        IsInf => a.is_infinite().into(),
        IsFinite => a.is_finite().into(),
        SignBit => a.is_sign_negative().into(),
        Where => [c, b][a as usize],
        Floor => libm::floor(a),
        Ceil => libm::ceil(a),
        Trunc => libm::trunc(a),
        Rint => libm::rint(a),
        CopySign => a.copysign(b),
        Sqrt => libm::sqrt(a),
        Cast(DType::Bool) => (a != 0.0).into(),
        Cast(target) if target.is_float() || a.abs() < 1e9 => a,
        _ => return None,
    })
}

#[test]
fn exact_ops_match_their_definitions() {
    const LEN: usize = 1000;
    fn lane<T: Copy>(args: &[Vec<T>], i: usize) -> [T; 3] {
        [0, 1, 2].map(|position| args[position % args.len()][i])
    }
    for (op, dtype) in every_op().filter(|&(op, dtype)| op.domain().contains(dtype)) {
        let (args, result) = (operands(op, dtype, LEN), op.result(dtype));
        let (known, expected): (Vec<bool>, Array) = if dtype.kind() == Kind::Float {
            let args: Vec<_> = args.iter().map(Array::floats).collect();
            let values: Vec<_> = (0..LEN).map(|i| on_floats(op, lane(&args, i))).collect();
            let expected = Array::of_floats(result, values.iter().map(|x| x.unwrap_or(0.0)));
            (values.iter().map(Option::is_some).collect(), expected)
        } else {
            let args: Vec<_> = args.iter().map(Array::integers).collect();
            let values = (0..LEN).map(|i| on_integers(op, dtype, lane(&args, i)));
            (vec![true; LEN], Array::of_integers(result, values))
        };
        for level in Level::available() {
            let got = apply(level, op, &args).unwrap().exact();
            for (i, (got, expected)) in got.into_iter().zip(expected.exact()).enumerate() {
                assert!(!known[i] || got == expected, "{op:?} {dtype} {} at {i}", level.name());
            }
        }
    }
}

#[test]
fn float_division_rounds_down_as_in_numpy() {
    let (inf, nan) = (f64::INFINITY, f64::NAN);
    let rows = [
        [7.0, 2.0, 3.0, 1.0],
        [-7.0, 2.0, -4.0, 1.0],
        [7.0, -2.0, -4.0, -1.0],
        [4.0, -2.0, -2.0, -0.0],
        [-0.0, 2.0, -0.0, 0.0],
        [1.0, 0.1, 9.0, 0.09999999999999995],
        [1.0, 0.0, inf, nan],
        [0.0, 0.0, nan, nan],
        [inf, 2.0, nan, nan],
        [1.0, inf, 0.0, 1.0],
        [-1.0, inf, -1.0, inf],
    ];
    let column = |i: usize| Array::of_floats(DType::F64, rows.iter().map(|row| row[i]));
    for level in Level::available() {
        for (op, answers) in [(FloorDivide, column(2)), (Remainder, column(3))] {
            assert_eq!(apply(level, op, &[column(0), column(1)]).unwrap().exact(), answers.exact());
        }
    }
}

#[test]
fn division_in_registers_matches_the_scalar_code_of_the_baseline() {
    let mut source = Source(5);
    let mut spread = |dtype: DType, bits: f64| {
        let mut value = |_| {
            (source.between(-9.0, 9.0).round() / 10.0) * source.between(0.0, bits).floor().exp2()
        };
        Array::of_floats(dtype, (0..5000).map(&mut value))
    };
    for dtype in [DType::F32, DType::F64, DType::I64, DType::I32] {
        for args in [
            [spread(dtype, 52.0), spread(dtype, 30.0)],
            [1, 2].map(|seed| Source(seed << 32).any(dtype, 5000)),
        ] {
            for op in [FloorDivide, Remainder, Fmod] {
                let results = Level::available().into_iter().map(|level| apply(level, op, &args));
                let results: Vec<_> = results.map(|result| result.unwrap().exact()).collect();
                assert!(results.iter().all(|result| *result == results[0]), "{op:?} {dtype}");
            }
        }
    }
}

#[test]
fn faults_name_the_first_bad_lane() {
    let with = |usual: i64, odd: i64| {
        let lanes = (0..100).map(|i| if i == 37 || i == 90 { odd } else { usual }.into());
        Array::of_integers(DType::I64, lanes)
    };
    for level in Level::available() {
        let fault = |op, args: [Array; 2]| apply(level, op, &args).err();
        assert_eq!(fault(Power, [with(2, 2), with(3, -1)]), Some(Fault { lane: 37 }));
        assert_eq!(fault(WrapIndex, [with(0, 0), with(1, 0)]), Some(Fault { lane: 37 }));
        for index in [5, -6, i64::MAX, i64::MIN] {
            assert_eq!(fault(WrapIndex, [with(-5, index), with(5, 5)]), Some(Fault { lane: 37 }));
        }
    }
}

#[test]
fn a_cast_normalises_booleans_and_reaches_the_top_of_uint64() {
    let mut bytes = Array::blank(DType::Bool, 3);
    bytes.bytes_mut().copy_from_slice(&[0, 2, 255]);
    let large = [Array::of_floats(DType::F64, [1e19, 9e18].into_iter())];
    for level in Level::available() {
        assert_eq!(apply(level, Cast(DType::Bool), &[bytes.clone()]).unwrap().bytes(), [0, 1, 1]);
        let cast = apply(level, Cast(DType::U64), &large).unwrap();
        assert_eq!(cast.integers(), [10i128.pow(19), 9 * 10i128.pow(18)]);
    }
}
