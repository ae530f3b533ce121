//! The order in which one loop visits its elements, once all sizes and strides are known.
//!
//! A tile is a line along one axis, or a [sheet](crate::sheet) that also spans the axes inside that.
//! Each other axis is a level of the nest, and so are the tiles themselves.

use dimwise_graph::Strides;
use smallvec::SmallVec;

use crate::in_place::{LONG_TILE, needs_no_registers};
use crate::place::IndexStrides;
use crate::program::Program;
use crate::sheet::{STRIP, Sheet, UNEVEN, Uneven, Way};
use crate::threads::PARALLEL_FROM;

/// Short inner axes are looped over within a tile's reach only up to this many positions.
const MAX_INNER: usize = 64;
/// What an instruction costs for a tile of any length, and a strided move for each element, in
/// units of one addition.
pub(crate) const DISPATCH_COST: usize = 60;
pub(crate) const STRIDED_COST: usize = 5;
const CACHE_LINE: usize = 64;
const MAX_CHUNKS: usize = 128;
/// A result of this many bytes leaves the caches before it is read, so its stores may as well pass
/// them by, if a tile has enough whole cache lines.
const STREAMED_FROM: usize = 16 << 20;
const MIN_STREAMED_TILE: usize = 16 * CACHE_LINE;
/// The most elements between the tiles of a transposed operand that share a strip.
const MAX_STRIP_STEP: usize = 4;
/// A steady fold takes up to this many terms one after another. More go in tiles of a fixed length,
/// which every program has room for.
const MAX_STEADY_CHAIN: usize = 32;
const STEADY_TILE: usize = 256;

/// What a loop does with an operand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Use {
    Read,
    /// Each element is written once.
    Write,
    /// Tiles are folded into a contiguous result with this many elements.
    Reduce(usize),
    /// Any element may be written at any time.
    Scatter,
}

/// One operand of a loop.
pub(crate) struct Operand {
    pub region: Option<usize>,
    pub width: usize,
    pub usage: Use,
    pub offset: isize,
    pub index_strides: IndexStrides,
    /// The stride within a tile.
    pub lane_stride: isize,
    pub uneven: Option<Uneven>,
    /// A bit for each level along which the offset stays the same.
    pub still_levels: u64,
}

/// An axis or a level: its length, and each operand's stride along it.
#[derive(Clone)]
pub(crate) struct Run {
    pub length: usize,
    pub strides: SmallVec<[isize; 8]>,
    /// Whether the order of writes along it decides which one wins.
    is_ordered: bool,
}

/// How a loop is cut into tasks. It depends on sizes alone, so results do not depend on threads.
#[derive(Clone, Copy)]
pub(crate) struct Split {
    pub level: usize,
    pub chunks: usize,
}

pub(crate) struct Nest {
    pub operands: Vec<Operand>,
    /// Outermost first.
    pub levels: Vec<Run>,
    /// The level that steps from tile to tile, unless there is just one.
    pub tile_level: Option<usize>,
    /// The elements of the axes that tiles run along, of a full tile, and of a row of a sheet.
    pub lanes: usize,
    pub tile: usize,
    pub columns: usize,
    pub split: Option<Split>,
    /// Whether it pays to ask for memory ahead of the current tile, and to stream results.
    pub reads_ahead: bool,
    pub streams: bool,
    pub work: usize,
}

impl Nest {
    /// Plans a loop over `shape`, which has elements. `strides` has each operand's strides.
    pub fn new(
        program: &Program,
        shape: &[usize],
        ordered: &[bool],
        mut operands: Vec<Operand>,
        strides: &[Strides],
    ) -> Nest {
        let mut levels = arranged(runs(shape, ordered, strides), &operands);
        let line = best_tile_axis(program, &levels);
        let beats_line =
            |sheet: &Sheet| line.is_none_or(|at| sheet.cost < line_cost(program, &levels[at]));

        let (axis, size) = match (Sheet::best(program, &levels, &operands).filter(beats_line), line)
        {
            (Some(sheet), _) => {
                sheet.assign(program, &levels, &mut operands);
                levels.truncate(sheet.axis + 1);
                (Some(sheet.axis), [sheet.rows, sheet.columns])
            }
            (None, Some(axis)) => {
                let axis = transpose_in_strips(&mut levels, axis, &mut operands);
                let is_long = needs_no_registers(program, &operands, |at| {
                    Way::Even(levels[axis].strides[at])
                });
                (Some(axis), [if is_long { LONG_TILE } else { program.tile }, 1])
            }
            (None, None) => (None, [1, 1]),
        };
        let mut nest = Nest::tiled(program, shape, levels, axis, size, operands);
        nest.split = best_split(&nest.levels, &nest.operands, count(shape), nest.work);
        nest
    }

    /// Plans a loop whose folds take their terms in an order that the folded lengths alone decide.
    pub fn steady(
        program: &Program,
        shape: &[usize],
        mut operands: Vec<Operand>,
        strides: &[Strides],
    ) -> Nest {
        let is_fold = |operand: &Operand| matches!(operand.usage, Use::Reduce(_));
        let fold = operands.iter().position(is_fold).unwrap_or_default();
        let all = runs(shape, &vec![false; shape.len()], strides);
        let (folded, kept): (Vec<_>, _) = all.into_iter().partition(|run| run.strides[fold] == 0);
        let mut levels = arranged(kept, &operands);
        let terms = folded.iter().fold(1usize, |count, run| count.saturating_mul(run.length));
        let (axis, tile) = if terms <= MAX_STEADY_CHAIN {
            (best_tile_axis(program, &levels), program.tile)
        } else {
            let longest = (0..folded.len()).max_by_key(|&at| folded[at].length);
            (longest.map(|at| levels.len() + at), STEADY_TILE.min(program.tile))
        };
        // A tile of one element must not pass for one that runs along the terms.
        operands.iter_mut().filter(|x| is_fold(x)).for_each(|fold| fold.lane_stride = 1);
        levels.extend(folded);
        let mut nest = Nest::tiled(program, shape, levels, axis, [tile, 1], operands);
        let kept = nest.levels.iter().take_while(|level| level.strides[fold] != 0).count();
        nest.split = best_split(&nest.levels[..kept], &nest.operands, count(shape), nest.work);
        nest
    }

    /// The nest, not yet split, whose tiles take up to `rows` rows of `columns` along level `axis`.
    fn tiled(
        program: &Program,
        shape: &[usize],
        mut levels: Vec<Run>,
        axis: Option<usize>,
        [rows, columns]: [usize; 2],
        mut operands: Vec<Operand>,
    ) -> Nest {
        let (mut lanes, mut tile, mut tile_level) = (1, 1, None);
        if let Some(axis) = axis {
            let rows = levels[axis].length.min(rows);
            (lanes, tile) = (levels[axis].length * columns, rows * columns);
            for (operand, stride) in operands.iter_mut().zip(&mut levels[axis].strides) {
                if columns == 1 && operand.uneven.is_none() {
                    operand.lane_stride = *stride;
                }
                *stride *= rows as isize;
            }
            levels[axis].length = lanes.div_ceil(tile);
            if lanes > tile {
                tile_level = Some(axis);
            } else {
                levels.remove(axis);
            }
        }
        for (at, operand) in operands.iter_mut().enumerate() {
            let still = levels.iter().enumerate().filter(|(_, level)| level.strides[at] == 0);
            operand.still_levels = still.map(|(level, _)| 1 << level).sum();
        }
        let work = count(shape).saturating_mul(program.cost);
        // A scatter may write one place twice.
        let streams = operands.iter().all(|operand| operand.usage != Use::Scatter)
            && operands.iter().any(|operand| {
                operand.usage == Use::Write
                    && count(shape).saturating_mul(operand.width) >= STREAMED_FROM
                    && tile * operand.width >= MIN_STREAMED_TILE
            });
        // What lies past a tile is of no use if the next one starts elsewhere.
        let is_transposed = |x: &Operand| matches!(x.uneven, Some(Uneven::Transposed { .. }));
        let reads_ahead = count(shape) >= program.level.reads_ahead_from()
            && (tile_level.is_none() || !operands.iter().any(is_transposed));
        Nest {
            operands,
            levels,
            tile_level,
            lanes,
            tile,
            columns,
            split: None,
            reads_ahead,
            streams,
            work,
        }
    }
}

fn count(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count, &length| count.saturating_mul(length))
}

/// The axes that are longer than 1.
fn runs(shape: &[usize], ordered: &[bool], strides: &[Strides]) -> Vec<Run> {
    let run = |axis: usize| Run {
        length: shape[axis],
        strides: strides.iter().map(|strides| strides[axis]).collect(),
        is_ordered: ordered[axis],
    };
    (0..shape.len()).filter(|&axis| shape[axis] > 1).map(run).collect()
}

/// The axes in the order of memory, where that is allowed, and merged where they can be.
fn arranged(mut levels: Vec<Run>, operands: &[Operand]) -> Vec<Run> {
    if levels.iter().filter(|run| run.is_ordered).count() < 2 {
        let span = |run: &Run| {
            run.strides.iter().zip(operands).fold(0usize, |sum, (stride, operand)| {
                sum.saturating_add(stride.unsigned_abs().saturating_mul(operand.width))
            })
        };
        levels.sort_by_cached_key(|run| std::cmp::Reverse(span(run)));
    }
    levels.dedup_by(merge_into_outer);
    levels
}

/// Merges two axes along which every operand moves evenly.
fn merge_into_outer(inner: &mut Run, outer: &mut Run) -> bool {
    let is_even = |(a, b): (&isize, &isize)| b.checked_mul(inner.length as isize) == Some(*a);
    let merges = outer.strides.iter().zip(&inner.strides).all(is_even);
    if merges {
        *outer = Run {
            length: outer.length * inner.length,
            is_ordered: outer.is_ordered || inner.is_ordered,
            ..inner.clone()
        };
    }
    merges
}

/// What tiles along `axis` add to the time for one element.
fn line_cost(program: &Program, axis: &Run) -> f64 {
    let strided = axis.strides.iter().filter(|stride| !matches!(stride, 0 | 1)).count();
    (program.body.len() * DISPATCH_COST) as f64 / axis.length.min(program.tile) as f64
        + (strided * STRIDED_COST) as f64
}

/// The innermost axis, unless it is so short that a longer one pays for its strided moves.
fn best_tile_axis(program: &Program, axes: &[Run]) -> Option<usize> {
    let cost = |axis: &Run| line_cost(program, axis);
    let is_candidate = |&at: &usize| {
        let inner = &axes[at + 1..];
        inner
            .iter()
            .try_fold(1usize, |count, axis| count.checked_mul(axis.length))
            .is_some_and(|count| count <= MAX_INNER)
            && !(axes[at].is_ordered && inner.iter().any(|axis| axis.is_ordered))
    };
    (0..axes.len())
        .rev()
        .take_while(is_candidate)
        .min_by(|&a, &b| cost(&axes[a]).total_cmp(&cost(&axes[b])))
}

/// Whether a line with the stride `along` takes one element from each cache line of an operand, and the
/// line that starts `down` elements on uses the same cache lines.
pub(crate) fn is_crosswise(operand: &Operand, down: isize, along: isize) -> bool {
    operand.region.is_some()
        && (1..=MAX_STRIP_STEP).contains(&down.unsigned_abs())
        && along.unsigned_abs() * operand.width >= CACHE_LINE
}

/// Where a tile takes one element from each cache line of an operand, moves the axis along those lines
/// inside the tile's, so that the next tiles use the rest. Gives the tile axis's position.
fn transpose_in_strips(axes: &mut [Run], tile_axis: usize, operands: &mut [Operand]) -> usize {
    let crosses = |outer: &Run| {
        let mut strides = outer.strides.iter().zip(&axes[tile_axis].strides).zip(&*operands);
        !outer.is_ordered && strides.any(|((&down, &along), x)| is_crosswise(x, down, along))
    };
    let Some(outer) = axes[..tile_axis].iter().position(crosses) else { return tile_axis };
    axes[outer..=tile_axis].rotate_left(1);
    if let [.., lanes, inner] = &*axes
        && tile_axis + 1 == axes.len()
        && lanes.length.min(inner.length) >= STRIP
    {
        for (at, operand) in operands.iter_mut().enumerate() {
            let (down, along) = (inner.strides[at], lanes.strides[at]);
            let is_loaded = operand.usage == Use::Read && operand.index_strides.is_empty();
            if is_loaded && down > 0 && is_crosswise(operand, down, along) {
                operand.uneven = Some(Uneven::Transposed { down: down as usize, along });
                operand.lane_stride = UNEVEN;
            }
        }
    }
    tile_axis - 1
}

/// The outermost level that gives enough tasks whose writes stay apart.
///
/// Where the level is one that a reduction folds, each task gets a result of its own.
fn best_split(levels: &[Run], operands: &[Operand], count: usize, work: usize) -> Option<Split> {
    let wanted = (4 * work.min(usize::MAX / 4) / PARALLEL_FROM).min(MAX_CHUNKS);
    // An uneven result is written in contiguous stretches.
    let gap = |operand: &Operand| {
        if operand.lane_stride == UNEVEN { 1 } else { operand.lane_stride.unsigned_abs() }
    };
    let chunks = |level: &Run| {
        let limits =
            operands.iter().zip(&level.strides).map(|(operand, stride)| match operand.usage {
                Use::Read => usize::MAX,
                Use::Scatter => 1,
                Use::Reduce(results) if *stride == 0 => count / 16 / results,
                Use::Write | Use::Reduce(_) if stride.unsigned_abs() > gap(operand) => usize::MAX,
                Use::Write | Use::Reduce(_) => 1,
            });
        limits.fold(wanted.min(level.length), usize::min)
    };
    let splits =
        levels.iter().map(chunks).enumerate().map(|(level, chunks)| Split { level, chunks });
    splits
        .rev()
        .max_by_key(|split| split.chunks.min(16))
        .filter(|split| work >= PARALLEL_FROM && split.chunks > 1)
}
