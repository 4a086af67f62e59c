//! Which CPUs a thread may run on.

use std::io;

use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};

/// The CPU that the calling thread is on.
pub(crate) fn current_cpu() -> u32 {
    sched_getcpu() as u32
}

/// Keeps the calling thread on `cpu`.
pub(crate) fn pin_thread(cpu: u32) -> io::Result<()> {
    if cpu as usize >= CpuSet::MAX_CPU {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    let mut only = CpuSet::new();
    only.set(cpu as usize);
    Ok(sched_setaffinity(None, &only)?)
}
