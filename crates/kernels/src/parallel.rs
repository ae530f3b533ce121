//! The one place where work meets threads.

use rayon::prelude::*;

/// Calls `work(index, chunk)` on each `size` bytes of `out`, over the current pool if `parallel`.
pub(crate) fn for_chunks(
    out: &mut [u8],
    size: usize,
    parallel: bool,
    work: &(dyn Fn(usize, &mut [u8]) + Sync),
) {
    if parallel && out.len() > size {
        out.par_chunks_mut(size).enumerate().for_each(|(index, chunk)| work(index, chunk));
    } else {
        out.chunks_mut(size).enumerate().for_each(|(index, chunk)| work(index, chunk));
    }
}
