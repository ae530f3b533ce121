//! Copying any strided view into a contiguous buffer.
//!
//! A view is first reduced to its fewest axes and widest element. The cheapest of three engines
//! then copies it: plain moves, byte shuffles, or transposes in registers.

mod block;
mod channels;
mod layout;
mod moves;
pub(crate) mod shuffle;
mod transpose;

use crate::Level;
use crate::element::step;
use crate::parallel::for_chunks;
use layout::Layout;
use shuffle::Shuffle;
use transpose::Transpose;

/// Fewer elements than this are moved before a better plan could be made.
const PLANNED: usize = 512;
/// The bytes that are worth a task of their own.
const TASK: usize = 1 << 20;
/// An output this large will not stay in the caches, so stores may as well pass them by.
const STREAMED: usize = 8 << 20;

/// A view of an array. Its offset and strides count elements.
#[derive(Clone, Copy, Debug)]
pub struct Strided<'a> {
    /// The memory that holds every element of the view.
    pub bytes: &'a [u8],
    /// Where the first element is.
    pub offset: usize,
    /// The distance between neighbours along each axis.
    pub strides: &'a [isize],
}

/// Copies `src`, of this `shape` and with elements of any `width` in bytes, to `out` in C order.
///
/// Neither buffer need be aligned. With `parallel`, large work is split over the current pool.
pub fn copy_strided(
    level: Level,
    width: usize,
    shape: &[usize],
    src: Strided,
    out: &mut [u8],
    parallel: bool,
) {
    assert_eq!(shape.len(), src.strides.len(), "a view needs one stride for each axis");
    let size = shape.iter().fold(width, |size, &len| size.saturating_mul(len));
    assert_eq!(out.len(), size, "the output is not of the view's size");
    if size == 0 {
        return;
    }
    let layout = Layout::new(width, shape, src.strides);
    let job = Job { level, src: src.bytes, start: src.offset * width, stream: size >= STREAMED };
    if parallel && size >= 2 * TASK {
        job.split(&layout, out, TASK.max(size / (4 * rayon::current_num_threads())));
    } else {
        job.run(&layout, out);
    }
}

/// What a copy needs besides its layout and its output.
#[derive(Clone, Copy)]
struct Job<'a> {
    level: Level,
    src: &'a [u8],
    /// The first element's place in `src`, in bytes.
    start: usize,
    stream: bool,
}

impl Job<'_> {
    /// Cuts the outer axes into tasks of about `task` bytes.
    fn split(self, layout: &Layout, out: &mut [u8], task: usize) {
        let Some(&outer) = layout.axes.first() else {
            return for_chunks(out, task, true, &|index, out| {
                out.copy_from_slice(&self.src[self.start + index * task..][..out.len()]);
            });
        };
        // Neighbours in one cache line of the source belong in one task.
        let together = if outer.from.unsigned_abs() < 64 && outer.len > 64 { 64 } else { 1 };
        let count = task.div_ceil(outer.to).next_multiple_of(together);
        for_chunks(out, count * outer.to, true, &|index, out| {
            let job = Job { start: step(self.start, index * count, outer.from), ..self };
            let part = layout.with_outer_len(out.len() / outer.to);
            if count == 1 { job.split(&part, out, task) } else { job.run(&part, out) }
        });
    }

    fn run(self, layout: &Layout, out: &mut [u8]) {
        if out.len() < PLANNED * layout.width {
            Engine::Moves.copy(self, layout, out);
        } else {
            Engine::choose(self.level, layout).copy(self, layout, out);
        }
    }
}

enum Engine {
    Moves,
    Shuffle(Shuffle),
    Transpose(Transpose),
}

impl Engine {
    fn choose(level: Level, layout: &Layout) -> Engine {
        let (Some(line), ..=16) = (layout.axes.last(), layout.width) else { return Engine::Moves };
        // Costs are rough cycles for each byte.
        let moving = (1.5 + 8.0 / line.len as f32) / layout.width as f32;
        let transpose = Transpose::plan(level, layout).filter(|plan| plan.cost < moving);
        let best = transpose.as_ref().map_or(moving, |plan| plan.cost);
        match (Shuffle::plan(level, layout, best), transpose) {
            (Some(shuffle), _) => Engine::Shuffle(shuffle),
            (None, Some(transpose)) => Engine::Transpose(transpose),
            (None, None) => Engine::Moves,
        }
    }

    fn copy(&self, job: Job, layout: &Layout, out: &mut [u8]) {
        match self {
            _ if layout.axes.is_empty() => out.copy_from_slice(&job.src[job.start..][..out.len()]),
            Engine::Moves => moves::copy(job, layout, out),
            Engine::Shuffle(shuffle) => shuffle.copy(job, layout, out),
            Engine::Transpose(transpose) => transpose.copy(job, out),
        }
    }
}

/// A small copy that is planned once, and made from many offsets.
pub struct Copier {
    level: Level,
    width: usize,
    layout: Layout,
    engine: Engine,
}

impl Copier {
    /// Plans what [`copy_strided`] would do for a view with elements.
    pub fn new(level: Level, width: usize, shape: &[usize], strides: &[isize]) -> Copier {
        let layout = Layout::new(width, shape, strides);
        Copier { level, width, engine: Engine::choose(level, &layout), layout }
    }

    /// Fills `out`, which is of the view's size, from the view that starts at element `offset` of `src`.
    pub fn copy(&self, src: &[u8], offset: usize, out: &mut [u8]) {
        let job = Job { level: self.level, src, start: offset * self.width, stream: false };
        self.engine.copy(job, &self.layout, out);
    }
}
