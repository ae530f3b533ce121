//! The memory of one call, as numbered regions.
//!
//! The borrow checker cannot follow a plan, so this module and the tile machine hold raw pointers.
//! Every access is checked against its region's bounds. What the plan must see to is aliasing:
//!
//! - only slots are written, never inputs or constants;
//! - no action reads a region that it writes, other than through that same write, or in a tile that
//!   it is done with before it stores that tile;
//! - tasks that run at the same time write to ranges that do not overlap.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ops::Range;

/// A span of bytes that outlives the call.
#[derive(Clone, Copy)]
pub(crate) struct Region {
    start: *mut u8,
    len: usize,
    permission: Permission,
}

/// A whole word, since copying a struct with padding in pieces stalls the processor.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(usize)]
enum Permission {
    Read,
    Write,
}

// SAFETY: a region is only an address; the rules above govern what is done with it.
unsafe impl Send for Region {}
// SAFETY: as for `Send`.
unsafe impl Sync for Region {}

impl Region {
    /// No bytes, at an address that is aligned for every dtype.
    pub const EMPTY: Region = Region {
        start: std::ptr::dangling_mut::<u64>().cast(),
        len: 0,
        permission: Permission::Write,
    };

    pub fn reading(bytes: &[u8]) -> Region {
        if bytes.is_empty() {
            Region::EMPTY
        } else {
            Region {
                start: bytes.as_ptr().cast_mut(),
                len: bytes.len(),
                permission: Permission::Read,
            }
        }
    }

    pub fn writing(bytes: &mut [u8]) -> Region {
        Region { start: bytes.as_mut_ptr(), len: bytes.len(), permission: Permission::Write }
    }

    /// Some of the bytes.
    #[inline]
    pub fn slice(self, range: Range<usize>) -> Region {
        assert!(
            range.start <= range.end && range.end <= self.len,
            "a plan reached outside its memory"
        );
        Region { start: self.start.wrapping_add(range.start), len: range.len(), ..self }
    }

    /// The first `bytes` bytes, or all if there are fewer.
    #[inline]
    pub fn at_most(self, bytes: usize) -> Region {
        Region { len: self.len.min(bytes), ..self }
    }

    /// `count` elements of `width` bytes, from the one at `offset` on.
    #[inline]
    pub fn elements(self, offset: isize, count: usize, width: usize) -> Region {
        let start = (offset as usize).wrapping_mul(width);
        self.slice(start..start.wrapping_add(count * width))
    }

    /// Whether there is an element of `width` bytes at `offset`.
    #[inline]
    pub fn holds(self, offset: i128, width: usize) -> bool {
        usize::try_from(offset).is_ok_and(|offset| offset.saturating_mul(width) < self.len)
    }

    /// All but the first `bytes` bytes.
    pub fn skip(self, bytes: usize) -> Region {
        self.slice(bytes..self.len)
    }

    /// The bytes of a number, to read.
    pub fn of_cell(cell: &Cell<i64>) -> Region {
        Region { start: cell.as_ptr().cast(), len: 8, permission: Permission::Read }
    }

    /// Where the bytes start, for machine code.
    pub fn address(self) -> usize {
        self.start.expose_provenance()
    }

    /// Overwrites the first bytes with all of `source`.
    ///
    /// # Safety
    /// As for [`Region::write`] and, of `source`, [`Region::read`].
    pub unsafe fn copy_from(self, source: Region) {
        // SAFETY: the caller vouches for both.
        unsafe { self.slice(0..source.len).write().copy_from_slice(source.read()) }
    }

    /// Whether these are bytes of an input or of a constant.
    #[inline]
    pub fn is_read_only(self) -> bool {
        self.permission == Permission::Read
    }

    #[inline]
    pub fn contains(self, address: *const u8) -> bool {
        address.addr().wrapping_sub(self.start.addr()) < self.len
    }

    /// Whether `address` is that of the element of `width` bytes at `offset`.
    #[inline]
    pub fn is_at(self, offset: isize, width: usize, address: *const u8) -> bool {
        self.start.cast_const().wrapping_add((offset as usize).wrapping_mul(width)) == address
    }

    /// # Safety
    /// The memory must be alive, and nothing may write to it while the slice is in use.
    #[inline]
    pub unsafe fn read<'a>(self) -> &'a [u8] {
        // SAFETY: the span came from a slice, and the caller vouches for the rest.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }

    /// # Safety
    /// The memory must be alive, and nothing else may touch it while the slice is in use.
    #[inline]
    pub unsafe fn write<'a>(self) -> &'a mut [u8] {
        assert!(self.permission == Permission::Write, "a plan wrote to an input or a constant");
        // SAFETY: the span came from a mutable slice, and the caller vouches for the rest.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.len) }
    }
}

/// The regions of a call that is under way, all of which are alive.
#[derive(Clone, Copy)]
pub(crate) struct Memory<'a>(&'a [Region]);

impl<'a> Memory<'a> {
    /// # Safety
    /// Every region must stay alive for `'a`, no two writable ones may overlap, and nothing else may
    /// touch a writable one or write to any.
    pub unsafe fn new(regions: &'a [Region]) -> Memory<'a> {
        Memory(regions)
    }

    pub fn region(self, number: usize) -> Region {
        self.0[number]
    }

    /// Lends one region to write and some others to read, for as long as `work` runs.
    pub fn lend<const N: usize, T>(
        &mut self,
        sources: [usize; N],
        target: usize,
        work: impl FnOnce([&[u8]; N], &mut [u8]) -> T,
    ) -> T {
        assert!(!sources.contains(&target), "a plan reads what it writes");
        // SAFETY: the regions are alive and distinct, and actions run one at a time.
        unsafe { work(sources.map(|source| self.0[source].read()), self.0[target].write()) }
    }

    /// The `int64` at `offset` of a region.
    pub fn read_integer(&mut self, region: usize, offset: isize) -> i64 {
        // SAFETY: the region is alive, and actions run one at a time.
        bytemuck::pod_read_unaligned(unsafe { self.0[region].elements(offset, 1, 8).read() })
    }
}
