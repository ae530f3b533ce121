//! Maps a model so that its weights take no memory.
//!
//! Touching one byte of a mapped file brings in its neighbours, up to megabytes of them, and a
//! tensor's header lies right next to its elements. So in a large file, all but the weights is
//! first read into the pages of a private mapping, which then never needs to be faulted in.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

use memmap2::{Mmap, MmapMut, MmapOptions};

use crate::proto::field::Kind;
use crate::proto::wire::{MAX_HEADER, header};

/// A smaller file is simply mapped.
const LARGE_FILE: u64 = 8 << 20;
const PAGE: usize = 4096;
/// Deeper messages are left to be faulted in.
const MAX_LEVELS: usize = 12;

#[allow(unsafe_code)]
pub fn map(file: &File) -> io::Result<Mmap> {
    // SAFETY: as with any mapped file, no other program may change it during a call. Results own
    // their text, and later calls first check that the file is unchanged.
    unsafe { Mmap::map(file) }
}

#[allow(unsafe_code)]
pub fn map_model(file: &File, length: u64) -> io::Result<Mmap> {
    if length < LARGE_FILE {
        return map(file);
    }
    // SAFETY: as in `map`. Writes to a private mapping never reach the file.
    let bytes = unsafe { MmapOptions::new().no_reserve_swap().map_copy(file)? };
    let mut loader = Loader { file, bytes, loaded: 0, run_start: 0 };
    loader.message(Kind::Model, 0..loader.bytes.len(), 0)?;
    loader.bytes.make_read_only()
}

struct Loader<'f> {
    file: &'f File,
    bytes: MmapMut,
    /// Where the last read ended, and where the reads without a gap before it began.
    loaded: usize,
    run_start: usize,
}

impl Loader<'_> {
    /// Reads whole pages, and further ahead the longer it has read without a gap.
    fn load(&mut self, range: Range<usize>) -> io::Result<()> {
        if range.end <= self.loaded {
            return Ok(());
        }
        let start = self.loaded.max(range.start / PAGE * PAGE);
        if start > self.loaded {
            self.run_start = start;
        }
        let ahead = (start - self.run_start) / 2;
        self.loaded = (range.end + ahead).next_multiple_of(PAGE).min(self.bytes.len());
        self.file.seek(SeekFrom::Start(start as u64))?;
        self.file.read_exact(&mut self.bytes[start..self.loaded])
    }

    /// Stops quietly at damage, which the parser reports.
    fn message(
        &mut self,
        kind: Kind,
        Range { mut start, end }: Range<usize>,
        level: usize,
    ) -> io::Result<()> {
        while start < end {
            self.load(start..end.min(start + MAX_HEADER))?;
            let Some((number, payload)) = header(&self.bytes[start..end]) else { break };
            let payload = start + payload.start..start + payload.end;
            start = payload.end;
            match kind.child(number) {
                _ if payload.len() < PAGE => self.load(payload)?,
                Some(child) if level < MAX_LEVELS => self.message(child, payload, level + 1)?,
                _ => {}
            }
        }
        Ok(())
    }
}
