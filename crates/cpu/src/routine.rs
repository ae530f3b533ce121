//! Ops that work on whole arrays and not tile by tile.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut, pod_read_unaligned};
use dimwise_graph::ops::{Categorize, Decomposition, Op, Solve};
use dimwise_graph::{Buffer, Lengths, Strides, Tensor, contiguous_strides};
use dimwise_kernels::{self as kernels, Factors, Halt, Level, Matrix, Strided};
use rayon::prelude::*;

use crate::memory::Memory;
use crate::place::{Place, for_each_offset};
use crate::steady;
use crate::threads::with_threads;

/// About how many elements are worth a task of their own.
const TASK_ELEMENTS: usize = 1 << 14;

/// One such op, with the places of its operands and its contiguous result.
pub(crate) struct Routine {
    pub node: Tensor,
    pub operands: Vec<Place>,
    pub result: Place,
    /// The part of each row of the result that is read. A sort leaves the rest out of order.
    pub wanted: Range<usize>,
    /// Whether it must round in the [steady](crate::steady) way.
    pub is_steady: bool,
}

/// Whether the op's kernel takes any strides. The others get contiguous copies where need be.
pub(crate) fn takes_strides(op: &Op) -> bool {
    is_linear_algebra(op) || matches!(op, Op::ArgExtreme(_))
}

fn is_linear_algebra(op: &Op) -> bool {
    matches!(
        op,
        Op::MatMul(_)
            | Op::Cholesky(_)
            | Op::CholeskyInverse(_)
            | Op::Solve(_)
            | Op::Lu(_)
            | Op::Decompose(_)
    )
}

impl Routine {
    /// A guess at the time, in units of one addition.
    pub fn work(&self) -> usize {
        let first = &self.operands[0];
        let factor = match self.node.op() {
            Op::MatMul(_) | Op::Solve(_) => {
                let inner = first.shape.last().map_or(1, |inner| inner / 4 + 1);
                let read = self.operands.iter().map(Place::count).max().unwrap_or(0);
                return self.result.count().saturating_mul(inner).max(read);
            }
            Op::Sort(_) => 64,
            Op::Decompose(_) => first.shape.last().map_or(1, |inner| 4 * inner + 16),
            op if is_linear_algebra(op) => first.shape.last().map_or(1, |inner| inner / 4 + 1),
            _ => 16,
        };
        self.result.count().max(first.count()).saturating_mul(factor)
    }

    pub fn run(&self, level: Level, memory: &mut Memory) {
        let bytes = self.result.count() * self.result.width;
        let (Some(target), 1..) = (self.result.region, bytes) else { return };
        if let Op::Partition(_) = self.node.op() {
            let sources = [0, 1, 2, 3].map(|at| self.operands[at].region.unwrap_or(target));
            let work = |sources: [&[u8]; 4], out: &mut [u8]| {
                self.partition(level, sources, &mut out[..bytes])
            };
            return memory.lend(sources, target, work);
        }
        let last = self.operands.len() - 1;
        let sources = [0, last].map(|at| self.operands[at].region.unwrap_or(target));
        memory
            .lend(sources, target, |sources, out| self.compute(level, sources, &mut out[..bytes]));
    }

    fn compute(&self, level: Level, sources: [&[u8]; 2], out: &mut [u8]) {
        let (first, dtype) = (&self.operands[0], self.node.inputs()[0].dtype());
        let elements =
            || &sources[0][first.offset as usize * first.width..][..first.count() * first.width];
        let len = first.shape.last().copied().unwrap_or(1);
        match self.node.op() {
            op if is_linear_algebra(op) => with_threads(self.work(), |parallel| {
                self.compute_matrices(level, sources, out, parallel)
            }),
            Op::Sort(op) => {
                self.share_rows(len, elements(), out, |rows, out| match op.gives_positions {
                    true => kernels::argsort(level, dtype, len, rows, cast_slice_mut(out)),
                    false => kernels::sort(level, dtype, len, self.wanted.clone(), rows, out),
                })
            }
            Op::ArgExtreme(op) => {
                let (batch, along) = (&self.result.shape, first.strides[first.strides.len() - 1]);
                let batches = Batches::new(batch, [first.strides.clone(), first.strides.clone()]);
                let (mut runs, strides) = (
                    cast_slice_mut(out).chunks_exact_mut(batches.run),
                    &[batches.run_strides[0], along],
                );
                for_each_offset(&batches.outer, [&first.strides], [first.offset], |[offset]| {
                    let rows = Strided { bytes: sources[0], offset: offset as usize, strides };
                    kernels::arg_extreme(
                        level,
                        op.greatest,
                        dtype,
                        len,
                        rows,
                        runs.next().unwrap_or_default(),
                    );
                });
            }
            Op::Shuffle(_) => kernels::shuffle(len, cast_slice(elements()), cast_slice_mut(out)),
            Op::Nonzero(_) => kernels::nonzero(level, elements(), cast_slice_mut(out)),
            Op::Cumulate(op) => {
                let (outer, inner) = (&first.shape[..op.axis], &first.shape[op.axis + 1..]);
                let shape = [outer.iter().product(), first.shape[op.axis], inner.iter().product()];
                kernels::cumulate(level, op.reduction, dtype, shape, elements(), out);
            }
            Op::Recurrence(_) => {
                let (batch, width) =
                    (&self.result.shape[..self.result.shape.len() - 1], first.width);
                let strides = [0, 1].map(|at| self.operands[at].strides_in(batch.len() + 1));
                let mut rows = out.chunks_exact_mut(len * width);
                for_each_offset(
                    batch,
                    [&strides[0], &strides[1]],
                    [first.offset, self.operands[1].offset],
                    |offsets| {
                        let [factors, terms] = [0, 1]
                            .map(|at| &sources[at][offsets[at] as usize * width..][..len * width]);
                        kernels::recur(dtype, factors, terms, rows.next().unwrap_or_default());
                    },
                );
            }
            Op::SearchSorted(op) => {
                self.for_each_lookup(false, sources, out, |sorted, values, out| {
                    kernels::search_sorted(dtype, sorted, values, op.right, out);
                })
            }
            Op::Categorize(_) if len == 0 => cast_slice_mut(out).fill(Categorize::REFUSAL),
            Op::Categorize(_) => {
                let mut categorizer = kernels::Categorizer::new(
                    level,
                    len,
                    Categorize::TOLERANCE,
                    Categorize::REFUSAL,
                );
                self.for_each_lookup(true, sources, out, |chances, uniforms, out| {
                    categorizer.run(cast_slice(chances), cast_slice(uniforms), out);
                });
            }
            op => unreachable!("{} is not a routine", op.name()),
        }
    }

    /// Runs `kernel` on rows of `len` elements, and on several threads if there are many.
    fn share_rows(
        &self,
        len: usize,
        rows: &[u8],
        out: &mut [u8],
        kernel: impl Fn(&[u8], &mut [u8]) + Sync,
    ) {
        with_threads(self.work(), |parallel| {
            if !parallel {
                return kernel(rows, out);
            }
            let count = TASK_ELEMENTS.next_multiple_of(len);
            let tasks = rows
                .par_chunks(count * self.operands[0].width)
                .zip(out.par_chunks_mut(count * self.result.width));
            tasks.for_each(|(rows, out)| kernel(rows, out));
        });
    }

    /// Runs an op of linear algebra, in the order that puts systems that share a matrix together.
    fn compute_matrices(&self, level: Level, sources: [&[u8]; 2], out: &mut [u8], parallel: bool) {
        let (shape, width) = (&self.result.shape, self.result.width);
        let operands = [&self.operands[0], &self.operands[self.operands.len() - 1]];
        let mut strides = operands.map(|place| place.strides_in(shape.len()));
        let mut batch = Lengths::from(&shape[..shape.len() - 2]);
        let run = |batches, out: &mut [u8]| {
            self.for_each_stack(batches, sources, out, |count, matrices, out| {
                self.compute_stack(level, count, matrices, out, parallel);
            });
        };
        let mut batches = Batches::new(&batch, strides.clone());
        if self.is_steady && steady::solves_alone(&self.node, shape[batch.len()]) {
            batches.break_run();
            return run(batches, out);
        }
        let shared = usize::from(matches!(self.node.op(), Op::MatMul(_)));
        // Sharing saves more the larger the matrix is, and a long run is worth keeping.
        let is_better = |&axis: &usize| {
            let gain = batch[axis].saturating_mul(shape[batch.len()]);
            strides[shared][axis] == 0 && batch[axis] > 1 && gain > 4 * batches.run
        };
        let best = (0..batches.outer.len()).filter(is_better).max_by_key(|&axis| batch[axis]);
        let Some(axis) =
            best.filter(|&axis| batches.run_strides[shared] != 0 || batch[axis] > batches.run)
        else {
            return run(batches, out);
        };
        let moved = axis..batch.len();
        batch[moved.clone()].rotate_left(1);
        strides.iter_mut().for_each(|strides| strides[moved.clone()].rotate_left(1));
        let bytes =
            &mut *Buffer::new(out.len()).unwrap_or_else(|_| Halt::OutOfMemory(out.len()).raise());
        run(Batches::new(&batch, strides), bytes);
        batch.extend_from_slice(&shape[moved.end..]);
        let strides = &mut contiguous_strides(&batch);
        strides[moved].rotate_right(1);
        kernels::copy_strided(
            level,
            width,
            shape,
            Strided { bytes, offset: 0, strides },
            out,
            parallel,
        );
    }

    /// Runs an op of linear algebra on `batch` evenly spaced matrices.
    fn compute_stack(
        &self,
        level: Level,
        batch: usize,
        [a, b]: [Matrix; 2],
        out: &mut [u8],
        parallel: bool,
    ) {
        let last_two = |place: &Place| [2, 1].map(|back| place.shape[place.shape.len() - back]);
        let ([m, n], packed @ [_, k]) = (last_two(&self.operands[0]), last_two(&self.result));
        let dtype = self.node.dtype();
        match self.node.op() {
            Op::MatMul(_) if self.is_steady => {
                steady::multiply(level, dtype, [batch, m, n, k], [a, b], out, parallel)
            }
            Op::MatMul(_) => kernels::matmul(level, dtype, [batch, m, n, k], a, b, out, parallel),
            Op::Cholesky(op) => {
                kernels::cholesky(level, dtype, [batch, n], a, out, op.semidefinite, parallel)
            }
            Op::CholeskyInverse(_) => kernels::cholesky_inverse(dtype, n, a, out),
            Op::Lu(_) => kernels::lu(level, dtype, [batch, n], a, out, parallel),
            Op::Decompose(op) => {
                let kind = match op.kind {
                    Decomposition::Qr => kernels::Decomposition::Qr,
                    Decomposition::Eigen => kernels::Decomposition::Eigen,
                    Decomposition::Singular => kernels::Decomposition::Singular,
                };
                kernels::decompose(level, kind, [batch, m, n], a, packed, out, parallel)
            }
            Op::Solve(solve) => {
                let factors = match *solve {
                    Solve::Triangular { lower, unit } => Factors::Triangle { lower, unit },
                    Solve::Factored { transposed } => Factors::Lu { transposed },
                    Solve::General => unreachable!("a general system is factored first"),
                };
                kernels::solve(level, dtype, factors, [batch, n, k], [a, b], out, parallel)
            }
            op => unreachable!("{} does not work on matrices", op.name()),
        }
    }

    /// Calls `kernel` for each run of matrices that every operand spaces evenly.
    fn for_each_stack(
        &self,
        Batches { outer, outer_strides, run, run_strides }: Batches,
        sources: [&[u8]; 2],
        out: &mut [u8],
        mut kernel: impl FnMut(usize, [Matrix; 2], &mut [u8]),
    ) {
        let operands = [&self.operands[0], &self.operands[self.operands.len() - 1]];
        let matrix = &self.result.shape[self.result.shape.len() - 2..];
        let mut stacks = out.chunks_exact_mut(run * matrix[0] * matrix[1] * self.result.width);
        for_each_offset(
            &outer,
            [&outer_strides[0], &outer_strides[1]],
            operands.map(|place| place.offset),
            |offsets| {
                let matrices = [0, 1].map(|at| {
                    let core = &operands[at].strides[operands[at].strides.len() - 2..];
                    Matrix {
                        bytes: sources[at],
                        offset: offsets[at] as usize,
                        batch_stride: run_strides[at],
                        row_stride: core[0],
                        column_stride: core[1],
                    }
                });
                kernel(run, matrices, stacks.next().unwrap_or_default());
            },
        );
    }

    /// Shares out the count of each batch element. Every operand has elements of 8 bytes.
    fn partition(&self, level: Level, sources: [&[u8]; 4], out: &mut [u8]) {
        let Some((&cells, batch)) = self.result.shape.split_last() else { return };
        let strides =
            [0, 1, 2, 3].map(|at| self.operands[at].strides_in(batch.len() + usize::from(at == 3)));
        let row = |mut number: usize| {
            let mut offsets = [0, 1, 2, 3].map(|at| self.operands[at].offset);
            for (axis, &length) in batch.iter().enumerate().rev() {
                for (offset, strides) in offsets.iter_mut().zip(&strides) {
                    *offset += (number % length) as isize * strides[axis];
                }
                number /= length;
            }
            let read =
                |at: usize, count: usize| &sources[at][offsets[at] as usize * 8..][..count * 8];
            kernels::Share {
                key: pod_read_unaligned(read(0, 1)),
                position: pod_read_unaligned(read(1, 1)),
                count: pod_read_unaligned(read(2, 1)),
                weights: read(3, cells),
            }
        };
        let dtype = self.node.inputs()[3].dtype();
        with_threads(self.work(), |parallel| {
            kernels::partition(level, dtype, cells, &row, out, parallel)
        });
    }

    /// Calls `kernel` for each run of values, with the one row that they are all looked up in. With
    /// `takes_rows`, it may get a row for each value instead.
    fn for_each_lookup(
        &self,
        takes_rows: bool,
        sources: [&[u8]; 2],
        out: &mut [u8],
        mut kernel: impl FnMut(&[u8], &[u8], &mut [i64]),
    ) {
        let (rows, values, shape) = (&self.operands[0], &self.operands[1], &self.result.shape);
        let (len, width) = (rows.shape[rows.shape.len() - 1], rows.width);
        let mut batches =
            Batches::new(shape, [rows.strides_in(shape.len() + 1), values.strides_in(shape.len())]);
        let has_rows = takes_rows && batches.run_strides == [len as isize, 1];
        if !has_rows && batches.run_strides != [0, 1] {
            batches.break_run();
        }
        let mut runs = cast_slice_mut(out).chunks_exact_mut(batches.run);
        let strides = [&batches.outer_strides[0][..], &batches.outer_strides[1]];
        for_each_offset(&batches.outer, strides, [rows.offset, values.offset], |offsets| {
            let run = |at: usize, count: usize| {
                &sources[at][offsets[at] as usize * width..][..count * width]
            };
            let rows = run(0, if has_rows { len * batches.run } else { len });
            kernel(rows, run(1, batches.run), runs.next().unwrap_or_default());
        });
    }
}

/// Batch axes, as the longest innermost run that two operands space evenly, and the axes outside it.
struct Batches {
    outer: Lengths,
    outer_strides: [Strides; 2],
    run: usize,
    run_strides: [isize; 2],
}

impl Batches {
    /// `strides` may go on past the axes of `shape`.
    fn new(shape: &[usize], strides: [Strides; 2]) -> Batches {
        let mut batches =
            Batches { outer: shape.into(), outer_strides: strides, run: 1, run_strides: [0; 2] };
        while let Some(&length) = batches.outer.last() {
            let strides =
                batches.outer_strides.each_ref().map(|strides| strides[batches.outer.len() - 1]);
            if batches.run == 1 {
                batches.run_strides = strides;
            } else if length > 1
                && strides != batches.run_strides.map(|stride| stride * batches.run as isize)
            {
                break;
            }
            batches.run *= length;
            batches.outer.pop();
        }
        batches
    }

    /// Makes the run one more outer axis.
    fn break_run(&mut self) {
        for (strides, stride) in self.outer_strides.iter_mut().zip(self.run_strides) {
            strides.insert(self.outer.len(), stride);
        }
        self.outer.push(std::mem::replace(&mut self.run, 1));
    }
}
