//! The page through which a thread reads its own counter, and the instructions that go with it.
//!
//! The kernel rewrites the page whenever the event goes onto or off a counter. It does so on the thread's own CPU,
//! while the thread is interrupted, so it is enough to see the same `lock` before and after a read.

use std::io;
use std::marker::PhantomData;
use std::os::fd::BorrowedFd;
use std::sync::atomic::{Ordering, compiler_fence};

use super::mapping::Mapping;
use super::page_size;

/// The start of `struct perf_event_mmap_page`.
#[repr(C)]
struct Fields {
    _versions: [u32; 2],
    lock: u32,
    /// One more than the counter's number, or 0 if there is none that the thread may read.
    index: u32,
    offset: u64,
    time_enabled: u64,
    time_running: u64,
    capabilities: u64,
    pmc_width: u16,
    time_shift: u16,
    time_mult: u32,
    time_offset: u64,
    _time_zero_and_size: [u64; 2],
    time_cycles: u64,
    time_mask: u64,
}

const CAN_READ_COUNTER: u64 = 1 << 2;
const CAN_READ_TIME: u64 = 1 << 3;
/// The clock has fewer than 64 bits.
const HAS_SHORT_TIME: u64 = 1 << 5;

macro_rules! field {
    ($page:expr, $name:ident) => {
        // SAFETY: the mapping is a whole page, which starts with these fields and lives as long as `$page`.
        unsafe { (&raw const (*$page.mapping.start.as_ptr().cast::<Fields>()).$name).read_volatile() }
    };
}

/// The page of an event that follows the calling thread. On another thread it would name the wrong CPU's counter.
pub(crate) struct UserPage {
    mapping: Mapping,
    /// Whether the thread can be moved to a CPU with fewer counters.
    is_hybrid: bool,
    _stays_on_its_thread: PhantomData<*const ()>,
}

impl UserPage {
    /// It fails if the thread may not read the event.
    ///
    /// Map it before the event is enabled: for one that has been read while it runs, the kernel's first `offset` is
    /// not sign-extended.
    pub(crate) fn new(event: BorrowedFd<'_>, is_hybrid: bool) -> io::Result<Self> {
        if !cpu::HAS_INSTRUCTIONS {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let mapping = Mapping::new(event, 0, page_size(), false)?;
        let page = UserPage { mapping, is_hybrid, _stays_on_its_thread: PhantomData };
        // Whether a thread may read an event is settled when that is opened.
        let is_allowed = field!(page, capabilities) & CAN_READ_COUNTER != 0;
        if is_allowed { Ok(page) } else { Err(io::ErrorKind::PermissionDenied.into()) }
    }

    /// A number that changes whenever the kernel rewrites the page.
    #[inline]
    pub(crate) fn version(&self) -> u32 {
        compiler_fence(Ordering::SeqCst);
        let version = field!(self, lock);
        compiler_fence(Ordering::SeqCst);
        version
    }

    /// Whether the event is on no counter.
    pub(crate) fn is_idle(&self) -> bool {
        field!(self, index) == 0
    }

    /// The event's count. `None` if it is on no counter that the thread may read, or the page changed meanwhile.
    #[inline]
    pub(crate) fn count(&self) -> Option<u64> {
        let version = self.version();
        let counter = field!(self, index).checked_sub(1)?;
        if self.is_hybrid && !cpu::is_on_all_core_types(counter) {
            return None;
        }
        // SAFETY: the kernel has given this thread leave to read this counter, which each of its CPUs has.
        let value = unsafe { cpu::counter(counter) };
        let count = field!(self, offset).wrapping_add(sign_extended(value, field!(self, pmc_width)));
        (self.version() == version).then_some(count)
    }

    /// The times enabled and running of an event that is on a counter. They hold only if the
    /// [`version`](Self::version) is the same before and after. `None` if the kernel does not share its clock.
    #[inline]
    pub(crate) fn times(&self) -> Option<[u64; 2]> {
        let capabilities = field!(self, capabilities);
        if capabilities & CAN_READ_TIME == 0 {
            return None;
        }
        let mut ticks = cpu::ticks();
        if capabilities & HAS_SHORT_TIME != 0 {
            let recent = field!(self, time_cycles);
            ticks = recent.wrapping_add(ticks.wrapping_sub(recent) & field!(self, time_mask));
        }
        let product = u128::from(ticks).wrapping_mul(field!(self, time_mult).into());
        let nanoseconds = product.wrapping_shr((field!(self, time_shift) & 63).into()) as u64;
        let age = field!(self, time_offset).wrapping_add(nanoseconds);
        Some([field!(self, time_enabled).wrapping_add(age), field!(self, time_running).wrapping_add(age)])
    }
}

/// The kernel starts a counter below zero, so that it interrupts on passing it.
#[inline]
fn sign_extended(value: u64, width: u16) -> u64 {
    let spare_bits = 64u32.wrapping_sub(width.into());
    value.cast_signed().wrapping_shl(spare_bits).wrapping_shr(spare_bits).cast_unsigned()
}

#[cfg(any(target_arch = "x86_64", target_arch = "x86"))]
mod cpu {
    use std::arch::asm;

    pub(super) const HAS_INSTRUCTIONS: bool = true;

    /// The thread can be moved between its look at the page and its `rdpmc`, which faults if the new core lacks the
    /// counter. Every core of Intel's hybrid CPUs has six general counters and three fixed ones.
    #[inline]
    pub(super) fn is_on_all_core_types(counter: u32) -> bool {
        const FIXED: u32 = 1 << 30;
        counter < 6 || counter.wrapping_sub(FIXED) < 3
    }

    /// # Safety
    /// The CPU must have the counter, and the thread must have leave to read it.
    #[inline]
    pub(super) unsafe fn counter(counter: u32) -> u64 {
        let (low, high): (u32, u32);
        // SAFETY: as the caller promises. It writes only these two registers.
        unsafe { asm!("rdpmc", in("ecx") counter, out("eax") low, out("edx") high, options(nostack)) };
        u64::from(high) << 32 | u64::from(low)
    }

    /// The clock, once all earlier instructions are done.
    #[inline]
    pub(super) fn ticks() -> u64 {
        let (low, high): (u32, u32);
        // SAFETY: they write only these two registers.
        unsafe { asm!("lfence", "rdtsc", out("eax") low, out("edx") high, options(nostack)) };
        u64::from(high) << 32 | u64::from(low)
    }
}

#[cfg(target_arch = "aarch64")]
mod cpu {
    use std::arch::asm;

    pub(super) const HAS_INSTRUCTIONS: bool = true;

    /// With several core types, the kernel's leave holds only for a thread that never moves between them.
    #[inline]
    pub(super) fn is_on_all_core_types(_: u32) -> bool {
        false
    }

    /// # Safety
    /// The CPU must have the counter, and the thread must have leave to read it.
    #[inline]
    pub(super) unsafe fn counter(counter: u32) -> u64 {
        let value: u64;
        // A register's number is part of the instruction. The kernel keeps the instruction counter, 32, to itself.
        macro_rules! read_one_of {
            ($($number:literal)*) => {
                match counter {
                    $($number => asm!(concat!("mrs {}, pmevcntr", $number, "_el0"), out(reg) value, options(nostack)),)*
                    _ => asm!("mrs {}, pmccntr_el0", out(reg) value, options(nostack)),
                }
            };
        }
        // SAFETY: as the caller promises. It writes only `value`.
        unsafe {
            read_one_of!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30);
        }
        value
    }

    /// The clock, once all earlier instructions are done.
    #[inline]
    pub(super) fn ticks() -> u64 {
        let ticks: u64;
        // SAFETY: Linux lets every thread read this register. It writes only `ticks`.
        unsafe { asm!("isb", "mrs {}, cntvct_el0", out(reg) ticks, options(nostack)) };
        ticks
    }
}

/// No page is ever made here.
#[cfg(not(any(target_arch = "x86_64", target_arch = "x86", target_arch = "aarch64")))]
mod cpu {
    pub(super) const HAS_INSTRUCTIONS: bool = false;

    pub(super) fn is_on_all_core_types(_: u32) -> bool {
        false
    }

    pub(super) unsafe fn counter(_: u32) -> u64 {
        0
    }

    pub(super) fn ticks() -> u64 {
        0
    }
}

#[cfg(test)]
mod tests {
    use super::sign_extended;

    #[test]
    fn a_counter_is_signed_at_its_own_width() {
        assert_eq!(sign_extended(0xffff_ffff_fffe, 48).cast_signed(), -2);
        assert_eq!(sign_extended(0x7fff_ffff_ffff, 48), 0x7fff_ffff_ffff);
        // A 64-bit register that serves as a 32-bit counter has ones above.
        assert_eq!(sign_extended(0xffff_ffff_0000_0005, 32), 5);
        assert_eq!(sign_extended(u64::MAX - 1, 64), u64::MAX - 1);
    }
}
