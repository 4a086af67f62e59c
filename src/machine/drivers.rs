//! Which kernel module brings a PMU, for advice on one that is missing.

use super::Machine;
use crate::base::arch::Arch;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Maker {
    Intel,
    Amd,
    Arm,
    Other,
}

/// The start of a PMU's name, the makers whose CPUs have it, and its module.
const MODULES: [(&str, &[Maker], &str); 10] = [
    ("power", &[Maker::Intel, Maker::Amd], "rapl"),
    ("cstate_", &[Maker::Intel], "intel-cstate"),
    ("uncore_", &[Maker::Intel], "intel-uncore"),
    ("amd_l3", &[Maker::Amd], "amd-uncore"),
    ("amd_df", &[Maker::Amd], "amd-uncore"),
    ("amd_umc", &[Maker::Amd], "amd-uncore"),
    ("arm_spe", &[Maker::Arm], "arm_spe_pmu"),
    ("arm_cmn", &[Maker::Arm], "arm-cmn"),
    ("arm_dsu", &[Maker::Arm], "arm_dsu_pmu"),
    ("cs_etm", &[Maker::Arm], "coresight-etm4x"),
];

impl Machine {
    pub(crate) fn maker(&self) -> Maker {
        match self.cpuid().and_then(|id| id.split('-').next()) {
            _ if self.architecture() == Arch::Arm64 => Maker::Arm,
            Some("GenuineIntel") => Maker::Intel,
            Some("AuthenticAMD" | "HygonGenuine") => Maker::Amd,
            _ => Maker::Other,
        }
    }

    /// How to get the missing PMU `name`, or why this machine cannot have it. `None` if its driver is unknown, or has
    /// brought other PMUs and so is loaded.
    pub(crate) fn advice_on_missing_pmu(&self, name: &str) -> Option<String> {
        let &(prefix, makers, module) = MODULES.iter().find(|(prefix, ..)| name.starts_with(prefix))?;
        if self.devices().unwrap_or_default().iter().any(|device| device.name.starts_with(prefix)) {
            return None;
        }
        Some(match self.maker() {
            maker if maker != Maker::Other && !makers.contains(&maker) => {
                format!("it comes from the kernel module `{module}`, which is for another maker's CPUs")
            }
            _ if self.derived_from().is_some() => format!(
                "a derived machine leaves out the PMUs that its CPU may lack; on a real one, this comes from the kernel module `{module}`"
            ),
            _ => format!(
                "load its kernel module with `sudo modprobe {module}`; most virtual machines hide this PMU"
            ),
        })
    }
}
