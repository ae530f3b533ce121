//! Loads and folds of the operands that move unevenly through a [sheet](crate::sheet).

use bytemuck::cast_slice_mut;
use dimwise_kernels::{Mover, Picks, Reducer, add_scaled, ramp};

use super::{Cursor, MAX_PENDING, Machine, Pending};
use crate::memory::Region;
use crate::program::{Register, TILE_STRIDE};
use crate::sheet::Uneven;

// These need what the other methods of a machine do.
#[allow(unsafe_op_in_unsafe_fn)]
impl Machine<'_> {
    fn uneven(&self, operand: usize) -> &Uneven {
        self.nest.operands[operand].uneven.as_ref().expect("an uneven operand has a plan")
    }

    /// Loads the current tile of an operand, which starts at `offset`.
    pub(super) unsafe fn load_uneven(
        &mut self,
        to: Register,
        operand: usize,
        offset: isize,
        mover: &Mover,
    ) {
        let Cursor { region, pending, .. } = self.cursors[operand];
        let (source, mut tile) =
            (region.unwrap_or(Region::EMPTY).read(), self.own_tile(to.number, to.width));
        match self.uneven(operand) {
            Uneven::Copied(copiers) => {
                tile = self.own_tile(pending.tile, to.width);
                if pending.offset != offset || pending.count == 0 || pending.len < self.len {
                    copiers[usize::from(self.len < self.nest.tile)].copy(
                        source,
                        offset as usize,
                        tile.write(),
                    );
                    self.cursors[operand].pending =
                        Pending { count: 1, len: self.len, offset, ..pending };
                }
            }
            Uneven::Picked { down, .. } => {
                let rows = tile.elements(0, self.len / self.nest.columns, to.width);
                mover.load(source, offset as usize, *down, rows.write());
            }
            _ if region.is_none() => _ = self.uneven_offsets(operand, offset, tile),
            _ => {
                let offsets = self.uneven_offsets(operand, offset, self.spare_tile(8));
                let picks = Picks::elements(0, offsets);
                picks
                    .gather(self.program.level, to.width, source, tile.write())
                    .expect("a plan stays in its memory");
            }
        }
        self.registers[to.number] = tile;
    }

    /// The offset of each element of the current tile, or of each row if whole rows are picked. They
    /// are worked out in `room`.
    pub(super) unsafe fn uneven_offsets<'t>(
        &self,
        operand: usize,
        offset: isize,
        room: Region,
    ) -> &'t mut [i64] {
        let (level, offsets) = (self.program.level, cast_slice_mut(room.write()));
        match self.uneven(operand) {
            Uneven::Picked { down, .. } => {
                let offsets = &mut offsets[..self.len / self.nest.columns];
                ramp(level, offset as i64, *down as i64, offsets);
                offsets
            }
            Uneven::Offsets(distances) => {
                ramp(level, offset as i64, 0, offsets);
                add_scaled(level, offsets, distances, 1);
                offsets
            }
            _ => unreachable!("only positions and indexed operands have offsets"),
        }
    }

    /// Folds the rows or the columns of `tile` into a result.
    pub(super) unsafe fn accumulate_uneven(
        &mut self,
        tile: &[u8],
        operand: usize,
        reducer: &Reducer,
        overwrites: bool,
    ) {
        let (Cursor { region, offset, pending, .. }, columns) =
            (self.cursors[operand], self.nest.columns);
        let width = self.nest.operands[operand].width;
        if let Uneven::RowFolds = self.uneven(operand) {
            let result =
                region.unwrap_or(Region::EMPTY).elements(offset, self.len / columns, width).write();
            if overwrites {
                return reducer.fold_rows(tile, columns, result);
            }
            let folds = &mut self.spare_tile(width).write()[..result.len()];
            reducer.fold_rows(tile, columns, folds);
            return reducer.accumulate(result, folds);
        }
        // Whole tiles are combined while they are bound for the same place.
        if pending.count > 0
            && (pending.offset != offset || pending.count == MAX_PENDING || pending.len < self.len)
        {
            self.flush_columns(operand, reducer, width);
        }
        let (held, len) = (self.own_tile(pending.tile, width).write(), self.len);
        let pending = &mut self.cursors[operand].pending;
        if pending.count == 0 {
            *pending = Pending { offset, overwrites, len, ..*pending };
            held.copy_from_slice(tile);
        } else {
            reducer.accumulate(held, tile);
        }
        pending.count += 1;
    }

    /// Folds the columns of an operand's pending tile into the result.
    pub(super) unsafe fn flush_columns(&mut self, operand: usize, reducer: &Reducer, width: usize) {
        let (Cursor { region, pending, .. }, columns) = (self.cursors[operand], self.nest.columns);
        self.cursors[operand].pending.count = 0;
        let held =
            self.storage.skip(pending.tile * TILE_STRIDE).elements(0, pending.len, width).write();
        let result =
            region.unwrap_or(Region::EMPTY).elements(pending.offset, columns, width).write();
        let row = fold_by_halves(reducer, held, result.len());
        if pending.overwrites {
            result.copy_from_slice(row)
        } else {
            reducer.accumulate(result, row)
        }
    }
}

/// Folds rows of `bytes` bytes into the first, and gives that.
pub(super) fn fold_by_halves<'r>(reducer: &Reducer, rows: &'r mut [u8], bytes: usize) -> &'r [u8] {
    let mut left = rows.len() / bytes;
    while left > 1 {
        let (low, high) = rows[..left * bytes].split_at_mut(left.div_ceil(2) * bytes);
        reducer.accumulate(&mut low[..high.len()], high);
        left = left.div_ceil(2);
    }
    &rows[..bytes]
}
