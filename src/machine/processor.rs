//! Asks the running x86 processor, with CPUID, for what sysfs does not have.
//!
//! Outside `sys`, only this file depends on the architecture that evc was built for.

/// `vendor-family-model-stepping`, as perf writes it.
#[cfg(any(target_arch = "x86_64", target_arch = "x86"))]
pub(crate) fn x86_cpuid() -> Option<String> {
    #[cfg(target_arch = "x86")]
    use std::arch::x86::__cpuid;
    #[cfg(target_arch = "x86_64")]
    use std::arch::x86_64::__cpuid;

    let (maker, signature) = (__cpuid(0), __cpuid(1).eax);
    let vendor = String::from_utf8([maker.ebx, maker.edx, maker.ecx].map(u32::to_le_bytes).concat()).ok()?;
    let nibble = |index: u32| signature >> (4 * index) & 0xf;
    let family = nibble(2) + if nibble(2) == 0xf { signature >> 20 & 0xff } else { 0 };
    let model = nibble(1) | if family >= 6 { nibble(4) << 4 } else { 0 };
    Some(format!("{vendor}-{family}-{model:X}-{:X}", nibble(0)))
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "x86")))]
pub(crate) fn x86_cpuid() -> Option<String> {
    None
}

/// The time stamp counter's frequency in hertz, if the CPU reports it.
#[cfg(target_arch = "x86_64")]
pub(crate) fn tsc_frequency() -> Option<u64> {
    use std::arch::x86_64::__cpuid;

    // Leaf 0x15 has the crystal's frequency, and the counter's ratio to it.
    if __cpuid(0).eax < 0x15 {
        return None;
    }
    let leaf = __cpuid(0x15);
    (u64::from(leaf.ecx) * u64::from(leaf.ebx)).checked_div(leaf.eax.into()).filter(|&hertz| hertz > 0)
}

#[cfg(not(target_arch = "x86_64"))]
pub(crate) fn tsc_frequency() -> Option<u64> {
    None
}
