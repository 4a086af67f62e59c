//! Migrates a thread from CPU to CPU, under a watchdog that pulls it back if that takes too long.
//!
//! A thread that migrates to a busy CPU waits to be scheduled there, which a real-time task may never allow.

use std::io;
use std::marker::PhantomData;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

use rustix::thread::{CpuSet, Pid, gettid, sched_getaffinity, sched_setaffinity};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime,
};

use crate::sys::affinity::{current_cpu, pin_thread};

/// The watchdog fires again at this period, since the thread may have been just about to migrate the first time.
const WATCHDOG_PERIOD: Duration = Duration::from_millis(1);

/// Migrates the thread that made it.
pub(super) struct Migrator {
    watch: Arc<Watch>,
    watchdog: Option<JoinHandle<()>>,
    _stays_with_its_thread: PhantomData<*const ()>,
}

/// What the thread and its watchdog share.
struct Watch {
    thread: Pid,
    /// Setting a timerfd wakes nobody, so a round that ends in time costs the watchdog nothing.
    timer: OwnedFd,
    state: Mutex<RoundState>,
}

#[derive(Default)]
struct RoundState {
    /// The thread's affinity when the round began.
    allowed: CpuSet,
    /// The CPU that the thread is pinned to, or on its way to.
    destination: Option<usize>,
    is_late: bool,
    is_dropped: bool,
}

impl Migrator {
    pub(super) fn new() -> io::Result<Migrator> {
        let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
        let watch = Arc::new(Watch { thread: gettid(), timer, state: Mutex::default() });
        let copy = Arc::clone(&watch);
        let watchdog = Builder::new().spawn(move || copy.run_watchdog())?;
        Ok(Migrator { watch, watchdog: Some(watchdog), _stays_with_its_thread: PhantomData })
    }

    /// Starts a round that may last for `limit`. It stays within the affinity that the thread has now.
    pub(super) fn start_round(&mut self, limit: Duration) -> Round<'_> {
        let allowed = sched_getaffinity(None).unwrap_or_default();
        *self.watch.state() = RoundState { allowed, ..RoundState::default() };
        if self.watch.set_timer(limit).is_err() {
            self.watch.state().is_late = true;
        }
        Round(&self.watch)
    }
}

impl Drop for Migrator {
    fn drop(&mut self) {
        self.watch.state().is_dropped = true;
        if self.watch.set_timer(Duration::from_nanos(1)).is_ok() {
            drop(self.watchdog.take().map(JoinHandle::join));
        }
    }
}

impl Watch {
    fn state(&self) -> MutexGuard<'_, RoundState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A `delay` of zero stops the timer.
    fn set_timer(&self, delay: Duration) -> io::Result<()> {
        let timespec = |time: Duration| time.try_into().map_err(io::Error::other);
        let times = Itimerspec { it_value: timespec(delay)?, it_interval: timespec(WATCHDOG_PERIOD)? };
        timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &times)?;
        Ok(())
    }

    fn run_watchdog(&self) {
        while rustix::io::retry_on_intr(|| rustix::io::read(&self.timer, &mut [0; 8])).is_ok() {
            let mut state = self.state();
            if state.is_dropped {
                return;
            }
            state.is_late = true;
            if let Some(destination) = state.destination {
                // Only an affinity without the busy CPU makes the kernel move the thread off it.
                let mut elsewhere = state.allowed;
                elsewhere.unset(destination);
                let _ = sched_setaffinity(Some(self.thread), &elsewhere);
                let _ = sched_setaffinity(Some(self.thread), &state.allowed);
            }
        }
    }
}

/// Dropping this gives the thread its affinity back.
pub(super) struct Round<'a>(&'a Watch);

impl Round<'_> {
    /// Does nothing if the round is late, or the thread's affinity excludes `cpu`.
    pub(super) fn move_to(&self, cpu: u32) {
        let mut state = self.0.state();
        let is_allowed = (cpu as usize) < CpuSet::MAX_CPU && state.allowed.is_set(cpu as usize);
        if state.is_late || !is_allowed || current_cpu() == cpu {
            return;
        }
        state.destination = Some(cpu as usize);
        drop(state);
        // The CPU may have gone offline.
        let _ = pin_thread(cpu);
    }

    pub(super) fn is_late(&self) -> bool {
        self.0.state().is_late
    }
}

impl Drop for Round<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state();
        if let Some(destination) = state.destination.take() {
            // Any other affinity than the pin was set by `taskset -p` during the round, and stays.
            let is_pinned = |now: CpuSet| now.count() == 1 && now.is_set(destination);
            if sched_getaffinity(None).is_ok_and(is_pinned) {
                let _ = sched_setaffinity(None, &state.allowed);
            }
        }
        let _ = self.0.set_timer(Duration::ZERO);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const AN_HOUR: Duration = Duration::from_secs(3600);

    fn allowed_cpus() -> Vec<u32> {
        let allowed = sched_getaffinity(None).unwrap();
        (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).map(|cpu| cpu as u32).collect()
    }

    /// The CPUs that this thread may run on, if there are two or more.
    fn several_cpus() -> Option<Vec<u32>> {
        let cpus = allowed_cpus();
        if cpus.len() < 2 {
            assert!(std::env::var_os("EVC_REQUIRE_KERNEL").is_none(), "this test needs two CPUs");
            eprintln!("skipped: this test needs two CPUs");
            return None;
        }
        Some(cpus)
    }

    /// A free thread may be on `cpu` already, and is then not pinned. So it is sent to and fro.
    fn pin_through(round: &Round<'_>, other: u32, cpu: u32) {
        while allowed_cpus() != [cpu] {
            round.move_to(other);
            round.move_to(cpu);
        }
    }

    #[test]
    fn a_round_visits_cpus_and_gives_the_affinity_back() {
        let Some(cpus) = several_cpus() else { return };
        let mut migrator = Migrator::new().unwrap();
        let round = migrator.start_round(AN_HOUR);
        pin_through(&round, cpus[0], cpus[1]);
        for cpu in [cpus[0], cpus[1]] {
            round.move_to(cpu);
            assert_eq!((current_cpu(), allowed_cpus()), (cpu, vec![cpu]));
        }
        round.move_to(5000);
        assert_eq!(allowed_cpus(), [cpus[1]]);
        drop(round);
        assert_eq!(allowed_cpus(), cpus);
    }

    #[test]
    fn an_affinity_that_is_set_from_outside_is_kept() {
        let Some(cpus) = several_cpus() else { return };
        let mut migrator = Migrator::new().unwrap();
        let round = migrator.start_round(AN_HOUR);
        pin_through(&round, cpus[0], cpus[1]);
        pin_thread(cpus[0]).unwrap();
        drop(round);
        assert_eq!(allowed_cpus(), [cpus[0]]);

        migrator.start_round(AN_HOUR).move_to(cpus[1]);
        assert_eq!((current_cpu(), allowed_cpus()), (cpus[0], vec![cpus[0]]));
    }

    #[test]
    fn the_watchdog_frees_a_late_thread_which_then_migrates_no_more() {
        let Some(cpus) = several_cpus() else { return };
        let mut migrator = Migrator::new().unwrap();
        let round = migrator.start_round(AN_HOUR);
        pin_through(&round, cpus[0], cpus[1]);
        round.0.set_timer(Duration::from_nanos(1)).unwrap();
        assert!((0..60_000).any(|_| {
            std::thread::sleep(Duration::from_millis(1));
            allowed_cpus() == cpus
        }));
        assert!(round.is_late());
        round.move_to(cpus[0]);
        assert_eq!(round.0.state().destination, Some(cpus[1] as usize));
    }
}
