//! Elementwise kernels over tiles.

mod cast;
mod division;
mod logistic;
mod table;

use bytemuck::Pod;
use dimwise_scalar::{DType, Sampler, ScalarOp};
use fearless_simd::Simd;

pub use logistic::Logistic;

use crate::Level;
use crate::element::{self, cast_mut};
use crate::level::dispatch;
use crate::simd::{register_bytes, true_lanes};

/// An element that an operation refuses, such as an index out of range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The position of the first such element in its tile.
    pub lane: usize,
}

/// The code of a [`Kernel`].
pub(crate) type Function = fn(Level, &[&[u8]], &mut [u8]) -> Result<(), Fault>;

/// An elementwise function of tiles. A lane's result depends on that lane's operands alone.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    level: Level,
    function: Function,
}

impl Kernel {
    /// The kernel of `op` whose last operand is of `dtype`, if that is in the op's domain.
    pub fn map(level: Level, op: ScalarOp, dtype: DType) -> Option<Kernel> {
        op.domain().contains(dtype).then(|| Kernel { level, function: table::function(op, dtype) })
    }

    /// The kernel of `part` for a float `dtype`.
    pub fn logistic(level: Level, part: Logistic, dtype: DType) -> Kernel {
        Kernel { level, function: logistic::function(part, dtype) }
    }

    /// Writes just one `int64`: how many of a tile of booleans are true.
    pub fn count(level: Level) -> Kernel {
        let function: Function = |level, args, out| {
            cast_mut::<i64>(out)[0] = dispatch!(level, simd => count_true(simd, args[0]));
            Ok(())
        };
        Kernel { level, function }
    }

    /// The variates of `sampler`, from `uint64` keys, `int64` positions and its parameters. They
    /// are the same at every level. A lone position stands for all that count up from it, under one key.
    pub fn sample(level: Level, sampler: Sampler) -> Kernel {
        Kernel { level, function: crate::random::function(sampler) }
    }

    /// Fills `out` from `args`, which hold as many elements each.
    ///
    /// # Errors
    /// If the op refuses an element. The contents of `out` then mean nothing.
    #[inline]
    pub fn run(&self, args: &[&[u8]], out: &mut [u8]) -> Result<(), Fault> {
        (self.function)(self.level, args, out)
    }
}

#[inline(always)]
fn count_true<S: Simd>(simd: S, mask: &[u8]) -> i64 {
    let registers = mask.chunks_exact(register_bytes::<S>());
    let mut count = true_lanes(simd, registers.remainder()).count_ones() as i64;
    for register in registers {
        count += true_lanes(simd, register).count_ones() as i64;
    }
    count
}

/// The loop of every simple kernel, shaped so that the compiler vectorises its body and its tail.
/// Operands that `lane` does not have are stood in for by the first.
#[inline(always)]
fn each_lane<A: Pod, B: Pod, C: Pod, R: Pod>(
    [a, b, c]: [&[u8]; 3],
    out: &mut [u8],
    mut lane: impl FnMut(A, B, C) -> R,
) {
    let out = cast_mut::<R>(out);
    let len = out.len();
    let (a, b, c) = (&element::cast(a)[..len], &element::cast(b)[..len], &element::cast(c)[..len]);
    for i in 0..len {
        out[i] = lane(a[i], b[i], c[i]);
    }
}

/// Runs a closure of one to three typed operands over a tile.
macro_rules! lanewise {
    ($args:ident, $out:ident, |$a:ident: $A:ty| $body:expr) => {
        $crate::map::each_lane(
            [$args[0]; 3],
            $out,
            #[inline(always)]
            |$a: $A, _: $A, _: $A| $body,
        )
    };
    ($args:ident, $out:ident, |$a:ident: $A:ty, $b:ident: $B:ty| $body:expr) => {
        $crate::map::each_lane(
            [$args[0], $args[1], $args[0]],
            $out,
            #[inline(always)]
            |$a: $A, $b: $B, _: $A| $body,
        )
    };
    ($args:ident, $out:ident, |$a:ident: $A:ty, $b:ident: $B:ty, $c:ident: $C:ty| $body:expr) => {
        $crate::map::each_lane(
            [$args[0], $args[1], $args[2]],
            $out,
            #[inline(always)]
            |$a: $A, $b: $B, $c: $C| $body,
        )
    };
}
use lanewise;

/// The [`Function`] of a closure on elements, vectorised for each level.
macro_rules! vectorised {
    ($($closure:tt)*) => {
        (|level, args, out| {
            $crate::level::dispatch!(level, _ => $crate::map::lanewise!(args, out, $($closure)*));
            Ok(())
        }) as $crate::map::Function
    };
}
use vectorised;

/// The [`Function`] of a closure that no level has instructions for, compiled once.
macro_rules! serial {
    ($($closure:tt)*) => {
        (|_, args, out| {
            $crate::map::lanewise!(args, out, $($closure)*);
            Ok(())
        }) as $crate::map::Function
    };
}
use serial;
