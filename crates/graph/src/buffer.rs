//! Aligned memory for arrays.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::Mutex;

use bytemuck::cast_slice;
use dimwise_scalar::DType;
use dimwise_shape::ErrorKind;
use memmap2::MmapMut;

use crate::{Error, Result};

const CACHE_LINE: usize = 64;
const HUGE_PAGE: usize = 2 << 20;

/// Fresh memory costs more to clear than to fill, so buffers of this size and up are recycled.
const RECYCLED_FROM: usize = 1 << 10;
const MAX_RECYCLED_BYTES: usize = 320 << 20;
const MAX_RECYCLED_BUFFERS: usize = 32;

/// Oldest first.
static RECYCLED: Mutex<Vec<Storage>> = Mutex::new(Vec::new());

enum Storage {
    Heap(Box<[u8]>),
    Mapped(MmapMut),
}

impl Storage {
    #[inline]
    fn bytes(&self) -> &[u8] {
        match self {
            Storage::Heap(bytes) => bytes,
            Storage::Mapped(bytes) => bytes,
        }
    }

    fn allocate(bytes: usize) -> Option<Storage> {
        if bytes < HUGE_PAGE {
            return bytemuck::try_zeroed_slice_box(bytes).ok().map(Storage::Heap);
        }
        let pages = MmapMut::map_anon(bytes.checked_next_multiple_of(HUGE_PAGE)?).ok()?;
        // Only a hint: without huge pages the memory is slower to touch, and no less right.
        #[cfg(target_os = "linux")]
        let _ = pages.advise(memmap2::Advice::HugePage);
        Some(Storage::Mapped(pages))
    }

    fn reuse(bytes: usize) -> Option<Storage> {
        // Never waiting for the lock keeps a forked child from hanging on it.
        let mut recycled = RECYCLED.try_lock().ok()?;
        let slack = bytes / 8 + if bytes < HUGE_PAGE { 0 } else { HUGE_PAGE };
        let fits = |old: &Storage| old.bytes().len().checked_sub(bytes).is_some_and(|d| d <= slack);
        recycled.iter().rposition(fits).map(|at| recycled.remove(at))
    }

    fn recycle(self) {
        let wanted = (RECYCLED_FROM..=MAX_RECYCLED_BYTES).contains(&self.bytes().len());
        let Some(mut recycled) = wanted.then(|| RECYCLED.try_lock().ok()).flatten() else { return };
        recycled.push(self);
        while recycled.len() > MAX_RECYCLED_BUFFERS
            || recycled.iter().map(|old| old.bytes().len()).sum::<usize>() > MAX_RECYCLED_BYTES
        {
            recycled.remove(0);
        }
    }
}

/// Bytes that start on a cache line.
pub struct Buffer {
    storage: Storage,
    start: usize,
    len: usize,
}

impl Buffer {
    /// A buffer of `len` bytes with arbitrary contents, which the caller must overwrite.
    pub fn new(len: usize) -> Result<Buffer> {
        let storage = len.checked_add(CACHE_LINE).and_then(|padded| {
            let reused = (padded >= RECYCLED_FROM).then(|| Storage::reuse(padded)).flatten();
            reused.or_else(|| Storage::allocate(padded)).or_else(|| {
                RECYCLED.try_lock().ok()?.clear();
                Storage::allocate(padded)
            })
        });
        let storage = storage.ok_or_else(|| {
            Error::new(ErrorKind::Memory, format!("cannot allocate an array of {len} bytes"))
        })?;
        let start = storage.bytes().as_ptr().addr().wrapping_neg() % CACHE_LINE;
        Ok(Buffer { storage, start, len })
    }

    /// Whether no element is infinite or NaN, if they are of `dtype`.
    pub fn is_finite(&self, dtype: DType) -> bool {
        // Zero times a finite number has no bit but its sign. With no early exit, this is vectorised.
        let stray: u64 = match dtype {
            DType::F32 => cast_slice(self)
                .iter()
                .fold(0u32, |bits, x: &f32| bits | (x * 0.0).to_bits() << 1)
                .into(),
            DType::F64 => {
                cast_slice(self).iter().fold(0, |bits, x: &f64| bits | (x * 0.0).to_bits() << 1)
            }
            _ => 0,
        };
        stray == 0
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.storage.bytes()[self.start..][..self.len]
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        let bytes: &mut [u8] = match &mut self.storage {
            Storage::Heap(bytes) => bytes,
            Storage::Mapped(bytes) => bytes,
        };
        &mut bytes[self.start..][..self.len]
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        std::mem::replace(&mut self.storage, Storage::Heap(Box::default())).recycle();
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} bytes)", self.len)
    }
}
