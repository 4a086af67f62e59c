//! Takes a thread from CPU to CPU, and fetches it back if that takes too long.
//!
//! A thread that moves to a busy CPU waits for its turn there, which a real-time task may never give it.

use std::fs::File;
use std::io::{self, Read};
use std::marker::PhantomData;
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

use super::affinity::{Affinity, current_cpu, pin_thread};
use super::{checked, thread_id};

/// The thread that made this, with another that sleeps until it has to be fetched back.
pub(crate) struct Traveller {
    shared: Arc<Shared>,
    rescuer: Option<JoinHandle<()>>,
    _stays_with_its_thread: PhantomData<*const ()>,
}

struct Shared {
    thread: u32,
    allowed: Affinity,
    alarm: Alarm,
    destination: AtomicU32,
    is_late: AtomicBool,
    is_dropped: AtomicBool,
}

impl Traveller {
    /// `None` if the calling thread has nowhere to go, or the system refuses something.
    pub(crate) fn new() -> Option<Traveller> {
        let shared = Arc::new(Shared {
            thread: thread_id(),
            allowed: Affinity::of_this_thread().filter(|allowed| allowed.count() > 1)?,
            alarm: Alarm::new().ok()?,
            destination: AtomicU32::default(),
            is_late: AtomicBool::new(false),
            is_dropped: AtomicBool::new(false),
        });
        let copy = Arc::clone(&shared);
        let rescuer = Builder::new().spawn(move || copy.rescue()).ok()?;
        Some(Traveller { shared, rescuer: Some(rescuer), _stays_with_its_thread: PhantomData })
    }

    /// Starts a trip that may last for `limit`.
    pub(crate) fn set_out(&mut self, limit: Duration) -> Trip<'_> {
        let shared = &*self.shared;
        shared.is_late.store(false, SeqCst);
        if shared.alarm.set(limit).is_err() {
            shared.is_late.store(true, SeqCst);
        }
        Trip(shared)
    }
}

impl Drop for Traveller {
    fn drop(&mut self) {
        self.shared.is_dropped.store(true, SeqCst);
        if self.shared.alarm.set(Duration::from_nanos(1)).is_ok() {
            drop(self.rescuer.take().map(JoinHandle::join));
        }
    }
}

impl Shared {
    fn rescue(&self) {
        while self.alarm.wait().is_ok() && !self.is_dropped.load(SeqCst) {
            self.is_late.store(true, SeqCst);
            // To be allowed elsewhere again would not move it.
            self.allowed.without(self.destination.load(SeqCst)).apply_to_id(self.thread);
            self.allowed.apply_to_id(self.thread);
        }
    }
}

/// When this is dropped, the thread is as free to run anywhere as it was.
pub(crate) struct Trip<'a>(&'a Shared);

impl Trip<'_> {
    /// Stays where it is if it is late, or may not run on `cpu`.
    pub(crate) fn move_to(&self, cpu: u32) {
        if !self.is_late() && self.0.allowed.has(cpu) && current_cpu() != Some(cpu) {
            self.0.destination.store(cpu, SeqCst);
            // The CPU may have gone offline.
            let _ = pin_thread(cpu);
        }
    }

    pub(crate) fn is_late(&self) -> bool {
        self.0.is_late.load(SeqCst)
    }
}

impl Drop for Trip<'_> {
    fn drop(&mut self) {
        self.0.allowed.apply_to_id(self.0.thread);
        let _ = self.0.alarm.set(Duration::ZERO);
    }
}

/// A timer that one thread sets and another waits for. To set it wakes nobody.
struct Alarm(File);

impl Alarm {
    /// How often it rings again, since the traveller may have been just about to move when it first rang.
    const REPEAT: Duration = Duration::from_millis(1);

    fn new() -> io::Result<Alarm> {
        // SAFETY: the call takes no pointer.
        let timer = checked(unsafe { libc::timerfd_create(libc::CLOCK_MONOTONIC, libc::TFD_CLOEXEC) })?;
        // SAFETY: the descriptor is new, and nothing else owns it.
        Ok(Alarm(unsafe { File::from_raw_fd(timer) }))
    }

    /// It rings after `delay`, and goes on ringing. Zero turns it off.
    fn set(&self, delay: Duration) -> io::Result<()> {
        // SAFETY: it is a C struct of numbers, for which all zeros is a value.
        let mut times: libc::itimerspec = unsafe { std::mem::zeroed() };
        for (field, time) in [(&mut times.it_value, delay), (&mut times.it_interval, Self::REPEAT)] {
            (field.tv_sec, field.tv_nsec) = (time.as_secs() as _, time.subsec_nanos() as _);
        }
        // SAFETY: the call reads one struct, and may be given null for the old times.
        checked(unsafe { libc::timerfd_settime(self.0.as_raw_fd(), 0, &times, std::ptr::null_mut()) })
            .map(drop)
    }

    fn wait(&self) -> io::Result<()> {
        (&self.0).read_exact(&mut [0; 8])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allowed_cpus() -> Vec<u32> {
        let allowed = Affinity::of_this_thread().unwrap();
        (0..1024).filter(|&cpu| allowed.has(cpu)).collect()
    }

    #[test]
    fn a_trip_comes_to_each_cpu_and_leaves_the_thread_free() {
        let cpus = allowed_cpus();
        let Some(mut traveller) = Traveller::new() else { return assert_eq!(cpus.len(), 1) };
        let trip = traveller.set_out(Duration::from_secs(3600));
        for _ in 0..100 {
            for &cpu in &cpus[..2] {
                trip.move_to(cpu);
                // Until its first move, the thread is still free.
                assert!(allowed_cpus() == cpus || allowed_cpus() == [cpu] && current_cpu() == Some(cpu));
            }
        }
        assert_eq!(allowed_cpus(), [cpus[1]]);
        trip.move_to(5000);
        assert_eq!(allowed_cpus(), [cpus[1]]);
        drop(trip);
        assert_eq!(allowed_cpus(), cpus);
    }

    #[test]
    fn a_late_traveller_is_set_free_and_moves_no_more() {
        let cpus = allowed_cpus();
        let Some(mut traveller) = Traveller::new() else { return assert_eq!(cpus.len(), 1) };
        let trip = traveller.set_out(Duration::from_millis(1));
        // As if it had been about to move when the alarm first rang.
        while !trip.is_late() {
            std::thread::yield_now();
        }
        pin_thread(cpus[0]).unwrap();
        assert!((0..60_000).any(|_| {
            std::thread::sleep(Duration::from_millis(1));
            allowed_cpus() == cpus
        }));
        trip.0.destination.store(5000, SeqCst);
        cpus.iter().for_each(|&cpu| trip.move_to(cpu));
        assert_eq!(trip.0.destination.load(SeqCst), 5000);
    }
}
