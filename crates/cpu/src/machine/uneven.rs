//! Loads and folds of the operands whose tiles are not lines in memory.

use bytemuck::cast_slice_mut;
use dimwise_kernels::{Mover, Picks, Reducer, Strided, add_scaled, copy_strided, ramp};

use super::{Cursor, MAX_PENDING, Machine, Pending};
use crate::memory::Region;
use crate::program::{Register, TILE_STRIDE};
use crate::sheet::{STRIP, Uneven};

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
        let (source, pending) = (self.cursors[operand].memory(), self.cursors[operand].pending);
        let own = || self.own_tile(to.number, to.width);
        self.registers[to.number] = match *self.uneven(operand) {
            Uneven::Copied(ref copiers) => {
                let tile = self.own_tile(pending.tile, to.width);
                if pending.offset != offset || pending.count == 0 || pending.len < self.len {
                    let copier = &copiers[usize::from(self.len < self.nest.tile)];
                    copier.copy(source.read(), offset as usize, tile.write());
                    self.cursors[operand].pending =
                        Pending { count: 1, len: self.len, offset, ..pending };
                }
                tile
            }
            Uneven::Transposed { down, along } => {
                self.load_transposed(operand, offset, down, along)
            }
            Uneven::Picked { down: 1, .. } => source.elements(offset, self.rows, to.width),
            Uneven::Picked { down, .. } => {
                let rows = own().elements(0, self.rows, to.width);
                mover.load(source.read(), offset as usize, down, rows.write());
                rows
            }
            _ if self.cursors[operand].region.is_none() => {
                self.uneven_offsets(operand, offset, cast_slice_mut(own().write()));
                own()
            }
            _ => {
                let offsets = cast_slice_mut(self.spare_tile(8).write());
                self.uneven_offsets(operand, offset, offsets);
                Picks::at(offsets)
                    .gather(self.program.level, to.width, source.read(), own().write())
                    .expect("a plan stays in its memory");
                own()
            }
        };
    }

    /// The current tile of a transposed operand. The next tiles are copied with it,
    /// as far as the innermost level goes on.
    unsafe fn load_transposed(
        &mut self,
        operand: usize,
        offset: isize,
        down: usize,
        along: isize,
    ) -> Region {
        let (source, width) = (self.cursors[operand].memory(), self.nest.operands[operand].width);
        let pending = &mut self.cursors[operand].pending;
        let (strip, bytes) = (self.storage.skip(pending.tile * TILE_STRIDE), self.len * width);
        let ahead = offset.wrapping_sub(pending.offset) as usize;
        if ahead >= pending.count * down || !ahead.is_multiple_of(down) || pending.len != self.len {
            let count = STRIP.min(self.steps_left + 1);
            *pending = Pending { count, len: self.len, offset, ..*pending };
            let view = Strided {
                bytes: source.read(),
                offset: offset as usize,
                strides: &[down as isize, along],
            };
            let out = strip.slice(0..count * bytes).write();
            copy_strided(self.program.level, width, &[count, self.len], view, out, false);
        }
        strip.elements((offset - pending.offset) / down as isize, 1, bytes)
    }

    /// Writes the offset of each element of the current tile.
    pub(super) fn uneven_offsets(&self, operand: usize, offset: isize, offsets: &mut [i64]) {
        let Uneven::Offsets(distances) = self.uneven(operand) else {
            unreachable!("only positions and indexed operands have offsets")
        };
        ramp(self.program.level, offset as i64, 0, offsets);
        add_scaled(self.program.level, offsets, distances, 1);
    }

    /// Folds the rows or the columns of `tile` into a result. A chain may have folded the rows already.
    pub(super) unsafe fn accumulate_uneven(
        &mut self,
        tile: &[u8],
        operand: usize,
        reducer: &Reducer,
        overwrites: bool,
    ) {
        let (offset, pending) = (self.cursors[operand].offset, self.cursors[operand].pending);
        let (columns, width) = (self.nest.columns, self.nest.operands[operand].width);
        if let Uneven::RowFolds = self.uneven(operand) {
            let result = self.cursors[operand].memory().elements(offset, self.rows, width).write();
            return match (tile.len() == result.len(), overwrites) {
                (true, true) => result.copy_from_slice(tile),
                (true, false) => reducer.accumulate(result, tile),
                (false, true) => reducer.fold_rows(tile, columns, result),
                (false, false) => {
                    let folds = self.own_bytes(self.program.registers, result.len()).write();
                    reducer.fold_rows(tile, columns, folds);
                    reducer.accumulate(result, folds)
                }
            };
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
