//! The one place where work meets threads.

use rayon::prelude::*;

use crate::Stop;

/// Calls `work(index, chunk)` on each `size` bytes of `out`, over the current pool if `parallel`.
pub(crate) fn for_chunks(
    out: &mut [u8],
    size: usize,
    parallel: bool,
    work: &(dyn Fn(usize, &mut [u8]) + Sync),
) {
    let task = |(index, chunk): (usize, &mut [u8])| {
        Stop::checkpoint();
        work(index, chunk)
    };
    if parallel && out.len() > size {
        out.par_chunks_mut(size).enumerate().for_each(task);
    } else {
        out.chunks_mut(size).enumerate().for_each(task);
    }
}

/// Calls `work` on each of `tasks`, over the current pool if `parallel`.
pub(crate) fn for_each<T: Send>(tasks: Vec<T>, parallel: bool, work: impl Fn(T) + Sync) {
    let task = |task| {
        Stop::checkpoint();
        work(task)
    };
    if parallel { tasks.into_par_iter().for_each(task) } else { tasks.into_iter().for_each(task) }
}
