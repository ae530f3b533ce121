//! A bounded memo of what was worked out from patterns.

use std::cell::RefCell;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

type Generation<T> = FxHashMap<Box<[u8]>, Arc<T>>;

/// Keeps the values that were used lately. It belongs in a thread-local, where it needs no lock.
pub struct Cache<T> {
    generation_size: usize,
    /// The young and the old. When the young are too many, they take the place of the old.
    generations: RefCell<[Generation<T>; 2]>,
}

/// All that a key feeds to a hasher, so that a lookup can borrow the key's parts.
#[derive(Default)]
struct Spelling(SmallVec<[u8; 256]>);

impl Hasher for Spelling {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        self.0.len() as u64
    }
}

impl<T> Cache<T> {
    /// A cache of at most `capacity` values.
    pub fn new(capacity: usize) -> Cache<T> {
        Cache { generation_size: capacity / 2, generations: RefCell::default() }
    }

    /// The value for `key`, made now if it is not kept. Keys that differ must hash different bytes.
    pub fn get<E>(&self, key: impl Hash, make: impl FnOnce() -> Result<T, E>) -> Result<Arc<T>, E> {
        let mut spelling = Spelling::default();
        key.hash(&mut spelling);
        let key = &spelling.0[..];
        if let Some(value) = self.generations.borrow()[0].get(key) {
            return Ok(value.clone());
        }
        let kept = self.generations.borrow_mut()[1].remove(key);
        let value = kept.map_or_else(|| make().map(Arc::new), Ok)?;
        let [young, old] = &mut *self.generations.borrow_mut();
        if young.len() >= self.generation_size {
            *old = std::mem::take(young);
        }
        young.insert(key.into(), value.clone());
        Ok(value)
    }
}
