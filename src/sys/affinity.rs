//! Which CPUs a thread may run on.

use std::io;
use std::os::unix::thread::JoinHandleExt;
use std::thread::JoinHandle;

use super::checked;

const SET_BYTES: usize = size_of::<libc::cpu_set_t>();

/// The CPU that the calling thread is on.
pub(crate) fn current_cpu() -> Option<u32> {
    // SAFETY: the call takes no argument.
    unsafe { libc::sched_getcpu() }.try_into().ok()
}

/// Keeps the calling thread on `cpu`.
pub(crate) fn pin_thread(cpu: u32) -> io::Result<()> {
    let mut mask: Vec<libc::c_ulong> = vec![0; (cpu / libc::c_ulong::BITS) as usize + 1];
    mask[(cpu / libc::c_ulong::BITS) as usize] = 1 << (cpu % libc::c_ulong::BITS);
    // SAFETY: the kernel reads no more of the mask than the size that is given.
    checked(unsafe { libc::sched_setaffinity(0, size_of_val(&mask[..]), mask.as_ptr().cast()) }).map(drop)
}

/// Where a thread may run. To apply one is only ever for speed, so a refusal is passed over.
#[derive(Clone, Copy)]
pub(super) struct Affinity(libc::cpu_set_t);

impl Affinity {
    /// `None` on a machine with more CPUs than the C library's set holds.
    pub(super) fn of_this_thread() -> Option<Affinity> {
        // SAFETY: all zeros is the empty set, and the kernel writes one set.
        unsafe {
            let mut set = std::mem::zeroed();
            checked(libc::sched_getaffinity(0, SET_BYTES, &raw mut set)).ok().map(|_| Affinity(set))
        }
    }

    pub(super) fn has(&self, cpu: u32) -> bool {
        // SAFETY: `cpu` is checked to lie within the set.
        (cpu as usize) < 8 * SET_BYTES && unsafe { libc::CPU_ISSET(cpu as usize, &self.0) }
    }

    pub(super) fn without(mut self, cpu: u32) -> Affinity {
        if self.has(cpu) {
            // SAFETY: `cpu` is in the set.
            unsafe { libc::CPU_CLR(cpu as usize, &mut self.0) };
        }
        self
    }

    pub(super) fn count(&self) -> usize {
        // SAFETY: it only reads the set.
        unsafe { libc::CPU_COUNT(&self.0) as usize }
    }

    /// `thread` must not have ended, or the caller is moved in its place.
    pub(super) fn apply_to(&self, thread: &JoinHandle<()>) {
        // SAFETY: the handle shows that the thread has not been joined, and the call reads one set.
        unsafe { libc::pthread_setaffinity_np(thread.as_pthread_t() as _, SET_BYTES, &self.0) };
    }

    #[cfg(feature = "cli")]
    pub(super) fn apply_to_id(&self, thread: u32) {
        // SAFETY: the call reads one set.
        unsafe { libc::sched_setaffinity(thread as libc::pid_t, SET_BYTES, &self.0) };
    }
}
