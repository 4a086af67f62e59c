//! Shares out work that is mostly system calls among a few threads.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};
use std::thread::{Builder, JoinHandle};

use super::affinity::{Affinity, current_cpu};

/// They contend for the kernel's locks on the process, so more would gain little.
const MOST_HELPERS: usize = 3;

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
    // To move a thread that has ended would move the caller. So none ends while this is held.
    let starting = Mutex::new(());
    let help = || {
        take_jobs();
        drop(starting.lock());
    };
    let mut crew = Crew(Vec::new());
    if helpers > 0
        && let Some((allowed, here)) = Affinity::of_this_thread().zip(current_cpu())
    {
        let elsewhere = allowed.without(here);
        let _starting = starting.lock();
        for _ in 0..helpers.min(elsewhere.count()).min(MOST_HELPERS) {
            // SAFETY: the thread borrows only what was made before `crew`, which joins it when it is dropped.
            let helper = unsafe { Builder::new().spawn_unchecked(help) };
            // One that cannot be started leaves its share to the others.
            let Ok(helper) = helper else { continue };
            // Some kernels queue a new thread behind its parent for longer than all the work takes. This moves it at
            // once, and leaves it as free to move again as it was.
            elsewhere.apply_to(&helper);
            allowed.apply_to(&helper);
            crew.0.push(helper);
        }
    }
    take_jobs();
}

/// Threads that are waited for when this is dropped. Unlike scoped threads, they can be moved from outside.
struct Crew(Vec<JoinHandle<()>>);

impl Drop for Crew {
    fn drop(&mut self) {
        let panics: Vec<_> = self.0.drain(..).filter_map(|helper| helper.join().err()).collect();
        if let Some(panic) = panics.into_iter().next().filter(|_| !std::thread::panicking()) {
            std::panic::resume_unwind(panic);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_come_in_order() {
        let jobs = Vec::from_iter(0..1000);
        for count in [0, 1, 1000] {
            assert_eq!(map(&jobs[..count], 3, |job| 2 * job), Vec::from_iter((0..count).map(|job| 2 * job)));
        }
    }

    #[test]
    #[should_panic(expected = "job 700")]
    fn a_job_that_panics_is_not_left_out_in_silence() {
        map(&Vec::from_iter(0..1000), 3, |&job| assert!(job != 700, "job {job}"));
    }
}
