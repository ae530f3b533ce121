//! The one table of all live sizes, which stays usable after a fork.

use std::sync::{Mutex, MutexGuard, PoisonError, Weak};

use hashbrown::HashTable;

use super::polynomial::Polynomial;

/// Holds its entries weakly, with their hashes, so a size lives no longer than its users.
type Table = HashTable<(u64, Weak<Polynomial>)>;

static TABLE: Mutex<Table> = Mutex::new(HashTable::new());

pub(super) fn lock() -> MutexGuard<'static, Table> {
    #[cfg(unix)]
    hold_across_forks();
    TABLE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A child has only the thread that forked, so no other may have the lock at that moment.
#[cfg(unix)]
#[allow(unsafe_code)]
fn hold_across_forks() {
    use std::cell::Cell;
    use std::sync::atomic::{AtomicBool, Ordering};

    static IS_REGISTERED: AtomicBool = AtomicBool::new(false);
    thread_local! {
        static HELD: Cell<Option<MutexGuard<'static, Table>>> = const { Cell::new(None) };
    }
    extern "C" fn before() {
        HELD.set(Some(lock()));
    }
    extern "C" fn after() {
        HELD.set(None);
    }
    if !IS_REGISTERED.load(Ordering::Relaxed) && !IS_REGISTERED.swap(true, Ordering::Relaxed) {
        // SAFETY: the handlers are plain functions, which only take and release the lock.
        unsafe { libc::pthread_atfork(Some(before), Some(after), Some(after)) };
    }
}
