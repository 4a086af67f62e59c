//! Tells the thread that opened some counters from all others, without a system call.
//!
//! Only that thread may read their pages. Another would read the wrong CPU's counter, and a forked child has no pages.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::Once;

extern "C" {
    fn pthread_atfork(
        prepare: Option<extern "C" fn()>,
        parent: Option<extern "C" fn()>,
        child: Option<extern "C" fn()>,
    ) -> c_int;
}

thread_local! {
    /// The number of this thread, or 0 until it needs one. Unlike a thread's id, a number is never used again.
    static NUMBER: Cell<u64> = const { Cell::new(0) };
}

/// One thread of one process.
#[derive(Clone, Copy)]
pub(crate) struct OwnThread(u64);

extern "C" fn forget_number() {
    NUMBER.set(0);
}

impl OwnThread {
    pub(crate) fn calling() -> OwnThread {
        static WATCH_FORKS: Once = Once::new();
        static NEXT: AtomicU64 = AtomicU64::new(1);
        WATCH_FORKS.call_once(|| {
            // SAFETY: the handler only writes a thread-local, and the C library drops it if this one is unloaded.
            let status = unsafe { pthread_atfork(None, None, Some(forget_number)) };
            assert_eq!(status, 0, "there is no memory for a fork handler");
        });
        if NUMBER.get() == 0 {
            NUMBER.set(NEXT.fetch_add(1, Ordering::Relaxed));
        }
        OwnThread(NUMBER.get())
    }

    #[inline]
    pub(crate) fn is_calling(self) -> bool {
        NUMBER.get() == self.0
    }
}
