//! Copying by transposes in registers.
//!
//! The copy is seen as a batch of matrices. Their rows are the axes that are contiguous in the
//! source, and their columns the axes that are contiguous in the output.

use super::Job;
use super::block::{MOST, Panel};
use super::channels::{Channels, word_bytes};
use super::layout::{Axes, Axis, Layout, walk};
use crate::Level;
use crate::element::step;
use crate::level::dispatch;
use crate::simd::{LINE, Streamed};

/// The bytes of each output row that one sweep down the rows writes.
const SWEEP: usize = 256;
/// The rows that are swept before moving on, which bounds the pages in use.
const ROWS: usize = 1024;

pub(super) struct Transpose {
    width: usize,
    /// The bytes from row to row in the source: those of one element, or of two.
    pitch: usize,
    outer: Axes,
    /// Innermost first, as are the columns.
    rows: Axes,
    columns: Axes,
    /// The quicker way for a matrix with one short side.
    channels: Option<Channels>,
    pub(super) cost: f32,
}

fn count(axes: &[Axis]) -> usize {
    axes.iter().map(|axis| axis.len).product()
}

impl Transpose {
    pub(super) fn plan(level: Level, layout: &Layout) -> Option<Transpose> {
        let width = layout.width;
        if width > 8 || !(width.is_power_of_two() || level.shuffles_bytes()) {
            return None;
        }
        let mut outer = layout.axes.clone();
        let (mut rows, mut columns) = (Axes::new(), Axes::new());
        let has_gaps =
            matches!(width, 4 | 8) && outer.iter().all(|axis| axis.from != width as isize);
        let pitch = if has_gaps { 2 * width } else { width };
        // Grow the shorter side by the axis that continues it, while either has one.
        loop {
            let (high, wide) = (count(&rows) * width, count(&columns) * width);
            let row = outer.iter().position(|axis| axis.from == (count(&rows) * pitch) as isize);
            let column = outer.iter().position(|axis| axis.to == wide);
            match (row, column) {
                (Some(i), None) => rows.push(outer.remove(i)),
                (Some(i), _) if high < wide => rows.push(outer.remove(i)),
                (_, Some(i)) => columns.push(outer.remove(i)),
                (None, None) => break,
            }
            if count(&rows).min(count(&columns)) * width >= 512 {
                break;
            }
        }
        let lanes = level.register_bytes() / width.next_power_of_two();
        let padding = |len: usize| len.next_multiple_of(lanes) as f32 / len as f32;
        let waste = padding(count(&rows)) * padding(count(&columns));
        let mut cost = 5.0 * waste / (lanes * width) as f32;

        let words = level.register_bytes() / word_bytes(width);
        let (high, wide) = (count(&rows), count(&columns));
        let fits = |channels, pixels| {
            width.is_power_of_two()
                && !has_gaps
                && level.shuffles_bytes()
                && channels <= words
                && pixels >= lanes
        };
        let channels = match (&rows[..], &columns[..]) {
            ([row], _) if row.to == wide * width && fits(wide, high) => {
                Some(Channels::new(width, wide, high, true))
            }
            (_, [column]) if column.from == (high * width) as isize && fits(high, wide) => {
                Some(Channels::new(width, high, wide, false))
            }
            _ => None,
        };
        if let Some(plan) = &channels {
            cost = (5 * words) as f32 / (plan.channels * lanes * width) as f32;
        }
        (!rows.is_empty()).then_some(Transpose {
            width,
            pitch,
            outer,
            rows,
            columns,
            channels,
            cost,
        })
    }

    pub(super) fn copy(&self, job: Job, out: &mut [u8]) {
        match &self.channels {
            Some(plan) => self.copy_channels(plan, job, out),
            None => self.copy_panels(job, out),
        }
    }

    fn copy_channels(&self, plan: &Channels, job: Job, out: &mut [u8]) {
        walk(&self.outer, job.start, 0, &mut |from, to| {
            let (base, mixed) = if plan.interleaving { (from, to) } else { (to, from) };
            let mut planes = [base; MOST];
            if plan.interleaving {
                places(&self.columns, |axis| axis.from, 0, base, &mut planes[..plan.channels]);
            } else {
                places(&self.rows, |axis| axis.to as isize, 0, base, &mut planes[..plan.channels]);
            }
            dispatch!(job.level, simd => match self.width {
            8 => plan.copy::<_, u64>(simd, &planes, mixed, job.src, out),
            _ => plan.copy::<_, u32>(simd, &planes, mixed, job.src, out),
        }, else unreachable!("this level makes no such plans"));
        });
    }

    fn copy_panels(&self, job: Job, out: &mut [u8]) {
        let (rows, columns, width) = (count(&self.rows), count(&self.columns), self.width);
        // Streaming needs whole cache lines, so every row must meet them at the same column.
        let lead = out.as_ptr().addr().wrapping_neg() % LINE;
        let stream = job.stream
            && width.is_power_of_two()
            && (columns * width).is_multiple_of(LINE)
            && lead.is_multiple_of(width)
            && (lead == 0 || columns * width >= 16 * LINE);
        let lead = if stream { lead / width } else { 0 };
        let sweep = SWEEP / width.next_power_of_two();

        let dense = !stream
            && columns <= sweep
            && self.rows.len() == 1
            && self.rows[0].to == columns * width;

        let mut out = Streamed::new(out);
        let (mut row_places, mut column_places) = ([0; ROWS], [0; SWEEP]);
        walk(&self.outer, job.start, 0, &mut |from, to| {
            for row in (0..rows).step_by(ROWS) {
                let row_places = &mut row_places[..ROWS.min(rows - row)];
                places(&self.rows, |axis| axis.to as isize, row, to, row_places);
                let mut column = 0;
                while column < columns {
                    let len = if column < lead { lead } else { sweep.min(columns - column) };
                    let (used, rest) = column_places.split_at_mut(len);
                    places(&self.columns, |axis| axis.from, column, from + row * self.pitch, used);
                    rest[..len.next_multiple_of(LINE) - len].fill(used[0]);
                    let panel = Panel {
                        src: job.src,
                        width,
                        pitch: self.pitch,
                        row_places,
                        shift: column * width,
                        column_places: &column_places,
                        columns: len,
                        dense,
                        stream,
                    };
                    copy_panel(job.level, &panel, &mut out);
                    column += len;
                }
            }
        });
    }
}

fn copy_panel(level: Level, panel: &Panel, out: &mut Streamed) {
    match panel.width {
        1 => dispatch!(level, simd => panel.copy::<_, u8, u32, 4, false>(simd, out)),
        2 => dispatch!(level, simd => panel.copy::<_, u16, u32, 2, false>(simd, out)),
        4 => dispatch!(level, simd => panel.copy::<_, u32, u32, 1, false>(simd, out)),
        8 => dispatch!(level, simd => panel.copy::<_, u64, u64, 1, false>(simd, out)),
        3 => {
            dispatch!(level, simd => panel.copy::<_, u32, u32, 1, true>(simd, out), else unreachable!())
        }
        _ => {
            dispatch!(level, simd => panel.copy::<_, u64, u64, 1, true>(simd, out), else unreachable!())
        }
    }
}

/// Fills `table` with the places of the indices from `first` on, over `axes` (innermost first).
fn places(
    axes: &[Axis],
    stride: impl Fn(&Axis) -> isize,
    mut first: usize,
    base: usize,
    mut table: &mut [usize],
) {
    while !table.is_empty() {
        let (mut place, mut rest) = (base, first);
        for axis in axes {
            (place, rest) = (step(place, rest % axis.len, stride(axis)), rest / axis.len);
        }
        let (run, after) = table.split_at_mut(table.len().min(axes[0].len - first % axes[0].len));
        for entry in run.iter_mut() {
            (*entry, place) = (place, step(place, 1, stride(&axes[0])));
        }
        (first, table) = (first + run.len(), after);
    }
}
