//! Shares out work that is mostly system calls.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

/// `work` for each of `jobs`, in their order. The caller's thread takes part, beside up to `helpers` others.
pub(crate) fn map<T: Sync, R: Send + Sync>(
    jobs: &[T],
    helpers: usize,
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let results: Vec<OnceLock<R>> = jobs.iter().map(|_| OnceLock::new()).collect();
    share(jobs.len(), helpers, &|job| _ = results[job].set(work(&jobs[job])));
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}

fn share(jobs: usize, helpers: usize, work: &(dyn Fn(usize) + Sync)) {
    let next = AtomicUsize::new(0);
    let take_jobs = || {
        let taken = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        taken.take_while(|&job| job < jobs).for_each(work);
    };
    std::thread::scope(|scope| {
        for _ in 0..helpers {
            // One that cannot be started leaves its share to the others.
            drop(std::thread::Builder::new().spawn_scoped(scope, take_jobs));
        }
        take_jobs();
    });
}
