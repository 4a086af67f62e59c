//! x86's time stamp counter, by which Intel PT tells the time. Other architectures get zeros.

#[cfg(target_arch = "x86")]
use std::arch::x86 as cpu;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64 as cpu;

pub(crate) fn now() -> u64 {
    #[cfg(any(target_arch = "x86_64", target_arch = "x86"))]
    // SAFETY: every x86 CPU that Linux runs on has the instruction, which touches no memory.
    return unsafe { cpu::_rdtsc() };
    #[cfg(not(any(target_arch = "x86_64", target_arch = "x86")))]
    0
}

/// The numerator and the denominator of the counter's ticks for each tick of the crystal clock.
pub(crate) fn crystal_ratio() -> [u32; 2] {
    #[cfg(any(target_arch = "x86_64", target_arch = "x86"))]
    if cpu::__cpuid(0).eax >= 0x15 {
        let leaf = cpu::__cpuid(0x15);
        return [leaf.ebx, leaf.eax];
    }
    [0, 0]
}
