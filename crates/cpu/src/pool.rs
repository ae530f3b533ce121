//! Reductions over small windows of a dense array, such as pooling.
//!
//! A tile would hold few elements of such a reduction. Here a block that fits the cache is folded
//! along one axis after another, outermost first, so that the slower inner folds see the least data.

use dimwise_graph::ops::{Map, Op};
use dimwise_graph::{Buffer, Lengths, Result, Strides, Tensor, contiguous_strides};
use dimwise_kernels::{Kernel, Level, Reducer, Strided};
use dimwise_scalar::{DType, Reduction, ScalarOp};
use rayon::prelude::*;

use crate::memory::Memory;
use crate::nest::Operand;
use crate::place::copy_elements;
use crate::program::{Instruction, Program};
use crate::threads::with_threads;

/// Fewer elements than this are folded before a block could be set up.
const MIN_ELEMENTS: usize = 2048;
const BLOCK_BYTES: usize = 16 << 10;
const TASK_BYTES: usize = 512 << 10;
/// The most bytes that one stage may hand to the next. A block is at least one slice.
const MAX_HANDED_BYTES: usize = 512 << 10;
/// The most elements that are folded one after another. Tiles do well beyond it, and sum more
/// accurately.
const MAX_CHAIN: usize = 64;
/// A fold reads this many places at once, or else stays within a block's reach.
const MAX_STREAMS: usize = 8;
/// A longer contiguous window is folded as a row.
const MAX_SHIFTS: usize = 4;

/// One pass over a block.
enum Stage {
    Cast(Kernel),
    /// A window's length, and the elements between its members.
    Windows([usize; 2]),
    Rows(usize),
}

pub(crate) struct Pool {
    level: Level,
    reducer: Reducer,
    /// Each with the bytes that it makes of one slice, which is a position of the outermost axis.
    stages: Vec<(Stage, usize)>,
    slices: usize,
    slice_bytes: usize,
    slices_in_block: usize,
    /// The source's region and first byte.
    source: (usize, usize),
    /// The result's region, and the width of its elements.
    target: (usize, usize),
    /// How to read the folded elements in the result's order, unless they come in it.
    reordering: Option<(Lengths, Strides)>,
    pub work: usize,
}

/// An axis, with its strides in the source and in the result.
#[derive(Clone, Copy)]
struct Run {
    length: usize,
    from: isize,
    to: isize,
}

/// The axes in the order of the source's memory, if they fill it without gaps.
fn dense_runs(shape: &[usize], from: &[isize], to: &[isize]) -> Option<Vec<Run>> {
    let run = |axis: usize| Run { length: shape[axis], from: from[axis], to: to[axis] };
    let mut runs: Vec<Run> = (0..shape.len()).map(run).filter(|run| run.length > 1).collect();
    runs.sort_by_key(|run| std::cmp::Reverse(run.from));
    runs.iter()
        .rev()
        .try_fold(1, |step, run| (run.from == step).then(|| step * run.length as isize))?;
    runs.dedup_by(|inner, outer| {
        let merges = outer.to == inner.to * inner.length as isize;
        if merges {
            *outer = Run { length: outer.length * inner.length, ..*inner };
        }
        merges
    });
    Some(runs)
}

/// The narrowest dtype that holds any sum of `count` elements of `source`, if `wanted` is wider.
fn sum_dtype(source: DType, wanted: DType, count: usize) -> DType {
    let range = if source == DType::Bool { Some((0, 1)) } else { source.integer_range() };
    let holds = |dtype: &DType| {
        range.zip(dtype.integer_range()).is_some_and(|((low, high), (least, most))| {
            least <= low * count as i128 && high * count as i128 <= most
        })
    };
    let narrower = [DType::U16, DType::I16, DType::I32].into_iter().find(holds);
    narrower.filter(|dtype| wanted.is_integer() && dtype.bytes() < wanted.bytes()).unwrap_or(wanted)
}

impl Pool {
    /// The pool that does what a loop does, if it only casts and folds small windows.
    pub fn of(
        program: &Program,
        result: &Tensor,
        shape: &[usize],
        operands: &[Operand],
        strides: &[Strides],
    ) -> Option<Pool> {
        let (Op::Reduce(reduce), [source, target], true) =
            (result.op(), operands, program.prologue.is_empty())
        else {
            return None;
        };
        let given = match &program.body[..] {
            [Instruction::Load { .. }, Instruction::Accumulate { .. }] => result.dtype(),
            [
                Instruction::Load { .. },
                Instruction::Apply { node, .. },
                Instruction::Accumulate { .. },
            ] if matches!(node.op(), Op::Map(Map(ScalarOp::Cast(_)))) => node.inputs()[0].dtype(),
            _ => return None,
        };
        let (level, region) = (program.level, source.region?);
        let runs = dense_runs(shape, &strides[0], &strides[1])?;
        let outer = runs.first().filter(|run| run.to != 0)?;
        let window: usize = runs.iter().filter(|run| run.to == 0).map(|run| run.length).product();
        let dtype = match reduce.reduction {
            Reduction::Sum => sum_dtype(given, result.dtype(), window),
            _ => result.dtype(),
        };
        let mut count = outer.from as usize;
        let work = count * outer.length;
        if window == 1 || work < MIN_ELEMENTS {
            return None;
        }

        let cast = |from, to| Kernel::map(level, ScalarOp::Cast(to), from).map(Stage::Cast);
        let (width, mut stages) = (dtype.bytes(), Vec::new());
        if given != dtype {
            stages.push((cast(given, dtype)?, count * width));
        }
        for run in runs.iter().filter(|run| run.to == 0) {
            let (length, inner) = (run.length, run.from as usize);
            let is_row =
                inner == 1 && length > MAX_SHIFTS && length * width <= MAX_CHAIN * Reducer::LINE;
            let is_far = length > MAX_STREAMS && length * inner * width > 4 * BLOCK_BYTES;
            if !is_row && (length > MAX_CHAIN || is_far) {
                return None;
            }
            count /= length;
            stages.push((
                if is_row { Stage::Rows(length) } else { Stage::Windows([length, inner]) },
                count * width,
            ));
        }
        if dtype != result.dtype() {
            stages.push((cast(dtype, result.dtype())?, count * target.width));
        }
        if stages.iter().rev().skip(1).any(|(_, bytes)| *bytes > MAX_HANDED_BYTES) {
            return None;
        }
        let slice_bytes = outer.from as usize * source.width;
        let largest = stages.iter().map(|(_, bytes)| *bytes).fold(slice_bytes, usize::max);
        Some(Pool {
            level,
            reducer: Reducer::new(level, reduce.reduction, dtype),
            stages,
            slices: outer.length,
            slice_bytes,
            slices_in_block: (BLOCK_BYTES / largest).clamp(1, outer.length),
            source: (region, source.offset as usize * source.width),
            target: (target.region?, target.width),
            reordering: reordering(&runs),
            work,
        })
    }

    pub fn run(&self, memory: &mut Memory) -> Result<()> {
        let bytes = self.slices * self.result_bytes();
        memory.lend([self.source.0], self.target.0, |[source], out| {
            let (source, out) = (&source[self.source.1..], &mut out[..bytes]);
            let Some((shape, strides)) = &self.reordering else { return self.fold(source, out) };
            let mut folded = Buffer::new(bytes)?;
            self.fold(source, &mut folded)?;
            copy_elements(
                self.level,
                self.target.1,
                shape,
                Strided { bytes: &folded, offset: 0, strides },
                out,
            );
            Ok(())
        })
    }

    /// The bytes of the result that come from one slice.
    fn result_bytes(&self) -> usize {
        self.stages.last().map_or(0, |(_, bytes)| *bytes)
    }

    fn fold(&self, source: &[u8], out: &mut [u8]) -> Result<()> {
        let slices = TASK_BYTES.div_ceil(self.slice_bytes);
        let task = |(at, out): (usize, &mut [u8])| {
            self.fold_blocks(&source[at * slices * self.slice_bytes..], out)
        };
        with_threads(self.work, |parallel| {
            if parallel {
                out.par_chunks_mut(slices * self.result_bytes()).enumerate().try_for_each(task)
            } else {
                task((0, out))
            }
        })
    }

    fn fold_blocks(&self, mut source: &[u8], out: &mut [u8]) -> Result<()> {
        let (last, earlier) = self.stages.split_last().expect("a pool folds some axis");
        let largest = earlier.iter().map(|(_, bytes)| *bytes).max().unwrap_or(0);
        // The slack lets whole registers be read and written at the end of a block.
        let room = (largest * self.slices_in_block).next_multiple_of(Reducer::LINE) + Reducer::LINE;
        let mut scratch = Buffer::new(2 * room)?;
        let (mut held, mut spare) = scratch.split_at_mut(room);
        for out in out.chunks_mut(self.slices_in_block * last.1) {
            let (slices, mut size) = (out.len() / last.1, self.slice_bytes);
            for (at, (stage, bytes)) in self.stages.iter().enumerate() {
                let from = if at == 0 { source } else { &*held };
                let to = if at == earlier.len() { &mut *out } else { &mut spare[..slices * bytes] };
                match stage {
                    Stage::Cast(kernel) => {
                        kernel.run(&[&from[..slices * size]], to).expect("no cast fails")
                    }
                    Stage::Windows(window) => self.reducer.fold_windows(from, *window, to),
                    Stage::Rows(length) => self.reducer.fold_rows(from, *length, to),
                }
                (held, spare, size) = (spare, held, *bytes);
            }
            source = &source[slices * self.slice_bytes..];
        }
        Ok(())
    }
}

/// The kept axes in the result's order with their strides once folded, unless that is their order.
fn reordering(runs: &[Run]) -> Option<(Lengths, Strides)> {
    let kept: Vec<&Run> = runs.iter().filter(|run| run.to != 0).collect();
    if kept.is_sorted_by_key(|run| std::cmp::Reverse(run.to)) {
        return None;
    }
    let strides = contiguous_strides(&kept.iter().map(|run| run.length).collect::<Lengths>());
    let mut axes: Vec<_> = kept.into_iter().zip(strides).collect();
    axes.sort_by_key(|(run, _)| std::cmp::Reverse(run.to));
    Some(axes.into_iter().map(|(run, stride)| (run.length, stride)).unzip())
}
