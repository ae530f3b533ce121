//! Gathers and scatters.

use bytemuck::{cast_slice, cast_slice_mut};
use dimwise_graph::ops::{Map, Op};
use dimwise_graph::{Error, Result, Tensor};
use dimwise_kernels::{Fault, Level, Mover, Picks, Runs, Spacing, add_scaled, are_in_range, ramp};
use dimwise_scalar::{DType, ScalarOp};

use super::{Cursor, Machine};
use crate::nest::Operand;
use crate::program::{IndexRuns, IndexTile, Register};
use crate::sheet::{UNEVEN, Uneven};

// These need what the other methods of a machine do.
#[allow(unsafe_op_in_unsafe_fn)]
impl Machine<'_> {
    pub(super) unsafe fn gather(
        &mut self,
        to: Register,
        stored_in: Option<usize>,
        operand: usize,
        mover: &Mover,
        indices: &[IndexTile],
        runs: &IndexRuns,
    ) -> Result<()> {
        let (level, cursor) = (self.program.level, &self.cursors[operand]);
        // Indices that stay the same along the tile pick a whole row, which is a plain load.
        if indices.iter().all(|index| index.operand.is_some_and(|at| self.cursors[at].stride == 0))
        {
            let scaled = indices.iter().zip(&self.nest.operands[operand].index_strides);
            let shift = scaled.map(|(index, scale)| self.index_tile(index)[0] * scale);
            let (shift, ends) = (shift.sum::<i64>() as isize, [0, self.len as i64 - 1]);
            let stride = if cursor.stride == UNEVEN { 0 } else { cursor.stride };
            if !cursor.reaches(shift, stride, ends, to.width) {
                return Err(out_of_range(Fault { lane: 0 }));
            }
            self.load(to, operand, shift, mover);
            return Ok(());
        }
        let tile = self.destination(to, stored_in);
        self.registers[to.number] = tile;
        let (source, tile) = (self.cursors[operand].memory().read(), tile.write());
        if let Some((runs, dtype, first, spacing)) = self.along_runs(operand, indices, runs) {
            runs.gather(level, dtype, first, source, spacing, tile);
            return Ok(());
        }
        let picks = self.picks(operand, indices);
        if self.cursors[operand].region.is_none() {
            tile.copy_from_slice(cast_slice(picks.offsets()));
            return Ok(());
        }
        picks.gather(level, to.width, source, tile).map_err(out_of_range)
    }

    pub(super) unsafe fn scatter(
        &mut self,
        from: Register,
        operand: usize,
        indices: &[IndexTile],
        adds: Option<DType>,
        runs: &IndexRuns,
    ) -> Result<()> {
        let (level, tile) = (self.program.level, self.read(from));
        let target = self.cursors[operand].memory().write();
        if let Some((runs, dtype, first, spacing)) = self.along_runs(operand, indices, runs) {
            runs.scatter_add(level, dtype, first, tile, spacing, target);
            return Ok(());
        }
        scatter(level, self.picks(operand, indices), adds, from.width, tile, target)
    }

    /// Whether `node` would only copy a tile of indices out of an input.
    #[inline]
    pub(super) unsafe fn needs_no_wrapping(&self, node: &Tensor, arguments: &[Register]) -> bool {
        let (&[indices, lengths], Op::Map(Map(ScalarOp::WrapIndex))) = (arguments, node.op())
        else {
            return false;
        };
        let (tile, length) = (self.read(indices), cast_slice(self.read(lengths))[0]);
        lengths.is_uniform
            && self.registers[indices.number].is_read_only()
            && are_in_range(self.program.level, cast_slice(tile), length)
    }

    unsafe fn index_tile<'t>(&self, index: &IndexTile) -> &'t [i64] {
        cast_slice(self.read(index.register))
    }

    /// The runs of an index, where the current tile starts in it, and the spacing of what it picks,
    /// if the tile runs along the index and along nothing else.
    #[inline(always)]
    fn along_runs<'r>(
        &self,
        operand: usize,
        indices: &[IndexTile],
        runs: &'r IndexRuns,
    ) -> Option<(&'r Runs, DType, usize, Spacing)> {
        let (found, dtype) = runs.as_ref()?;
        let (runs, extremes) = &**found;
        let (own, index) = (&self.cursors[operand], &self.cursors[indices[0].operand?]);
        let spacing = Spacing {
            offset: own.offset,
            stride: self.nest.operands[operand].index_strides[0] as isize,
        };
        // An index that is out of range is left to the general way, which reports it.
        let is_in_range = own.reaches(0, spacing.stride, *extremes, dtype.bytes());
        (own.stride == 0 && index.stride == 1 && is_in_range).then_some((
            runs,
            *dtype,
            index.offset as usize,
            spacing,
        ))
    }

    /// Where the elements or the rows of the current tile are.
    #[inline(always)]
    unsafe fn picks<'t>(&self, operand: usize, indices: &[IndexTile]) -> Picks<'t> {
        let &Cursor { ref region, offset, stride, .. } = &self.cursors[operand];
        let Operand { index_strides: scales, uneven, .. } = &self.nest.operands[operand];
        let (level, offset) = (self.program.level, offset as i64);
        let (count, step, [columns, gap]) = match *uneven {
            Some(Uneven::Picked { down, along }) => (self.rows, down, [self.nest.columns, along]),
            _ => (self.len, stride, [1, 1]),
        };
        if let (Some(_), 0, &[scale @ (1..)]) = (region, step, &scales[..]) {
            let index = &self.index_tile(&indices[0])[..count];
            return Picks::scaled(offset as usize, index, scale).of_rows(columns, gap);
        }
        let offsets = &mut cast_slice_mut(self.spare_tile(8).write())[..count];
        if step == UNEVEN {
            self.uneven_offsets(operand, offset as isize, offsets);
        } else {
            ramp(level, offset, step as i64, offsets);
        }
        for (index, &scale) in indices.iter().zip(scales) {
            add_scaled(level, offsets, self.index_tile(index), scale);
        }
        Picks::at(offsets).of_rows(columns, gap)
    }
}

impl Cursor {
    /// Whether the region holds the elements at `shift` plus `stride` times each of `counts` from
    /// here. The builder checks its indices, but a graph from a file may not.
    #[inline]
    fn reaches(&self, shift: isize, stride: isize, counts: [i64; 2], width: usize) -> bool {
        let first = self.offset as i128 + shift as i128;
        let offsets = counts.map(|count| first + i128::from(count) * stride as i128);
        self.region.is_none_or(|region| offsets.iter().all(|&at| region.holds(at, width)))
    }
}

/// Writes `tile` to the `picks` of `target`, or `adds` it as elements of that dtype.
#[inline]
pub(crate) fn scatter(
    level: Level,
    picks: Picks,
    adds: Option<DType>,
    width: usize,
    tile: &[u8],
    target: &mut [u8],
) -> Result<()> {
    let written = match adds {
        Some(dtype) => picks.scatter_add(level, dtype, tile, target),
        None => picks.scatter(level, width, tile, target),
    };
    written.map_err(out_of_range)
}

pub(crate) fn out_of_range(_: Fault) -> Error {
    Error::index("an index is out of range")
}
