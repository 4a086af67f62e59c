//! Finds the PMUs that libpfm4's `pmu::` prefix selects.

use std::sync::Arc;

use crate::base::diagnostic::words::{all, quote};
use crate::base::diagnostic::{Error, Kind, Result};
use crate::machine::names::Pattern;
use crate::machine::pmu::{Pmu, Role};
use crate::machine::{Device, Machine};

/// libpfm4's names for CPUs, each with the vendor tables of the CPUs that it is used on.
const CPUS: [(&str, &str); 51] = [
    ("atom", "bonnell"),
    ("slm", "silvermont"),
    ("glm", "goldmont goldmontplus"),
    ("tmt", "snowridgex elkhartlake"),
    ("knl", "knightslanding"),
    ("knm", "knightslanding"),
    ("nhm", "nehalemep"),
    ("nhm_ex", "nehalemex"),
    ("wsm", "westmereep-sp"),
    ("wsm_dp", "westmereep-dp westmereex"),
    ("snb", "sandybridge"),
    ("snb_ep", "jaketown"),
    ("snbep", "jaketown"),
    ("ivb", "ivybridge"),
    ("ivb_ep", "ivytown"),
    ("ivbep", "ivytown"),
    ("hsw", "haswell"),
    ("hsw_ep", "haswellx"),
    ("hswep", "haswellx"),
    ("bdw", "broadwell"),
    ("bdw_ep", "broadwellx broadwellde"),
    ("bdx", "broadwellx broadwellde"),
    ("skl", "skylake"),
    ("skx", "skylakex cascadelakex"),
    ("clx", "cascadelakex"),
    ("icl", "icelake tigerlake rocketlake"),
    ("icx", "icelakex"),
    ("spr", "sapphirerapids emeraldrapids"),
    ("emr", "emeraldrapids"),
    ("gnr", "graniterapids"),
    ("adl", "alderlake alderlaken"),
    ("amd64_fam17h", "amdzen1"),
    ("amd64_fam17h_zen1", "amdzen1"),
    ("amd64_fam17h_zen2", "amdzen2"),
    ("amd64_fam19h_zen3", "amdzen3"),
    ("amd64_fam19h_zen4", "amdzen4"),
    ("amd64_fam1ah_zen5", "amdzen5"),
    ("arm_ac53", "cortex-a53"),
    ("arm_ac57", "cortex-a57-a72"),
    ("arm_ac72", "cortex-a57-a72"),
    ("arm_ac76", "cortex-a76"),
    ("arm_n1", "neoverse-n1"),
    ("arm_n2", "neoverse-n2-v2"),
    ("arm_v1", "neoverse-v1"),
    ("arm_v2", "neoverse-n2-v2"),
    ("arm_a64fx", "a64fx"),
    ("arm_thunderx2", "thunderx2"),
    ("arm_kunpeng", "hip08"),
    ("power8", "power8"),
    ("power9", "power9"),
    ("power10", "power10"),
];

/// libpfm4's suffix for each core type of a hybrid CPU, and the kernel's name for that core type.
const CORE_TYPES: [(&str, &str); 2] = [("_glc", "cpu_core"), ("_grt", "cpu_atom")];

/// The last part of the name of the PMU's vendor table, such as `amdzen4`.
pub(super) fn model_of(pmu: &Pmu) -> &str {
    pmu.table().model.name.rsplit('/').next().unwrap_or_default()
}

pub(super) fn is_intel(machine: &Machine) -> bool {
    machine.cpuid().is_some_and(|id| id.starts_with("GenuineIntel"))
}

fn is_of_cpu(pmu: &Pmu, cpu: &str) -> bool {
    CPUS.iter().any(|(name, models)| *name == cpu && models.split(' ').any(|model| model == model_of(pmu)))
}

/// Whether `device` is libpfm4's `unit`: `uncore_cbox_3` is `cbo3`, and a lone `uncore_pcu` is `pcu` or `pcu0`.
fn is_unit(device: &Device, unit: &str) -> bool {
    let kind = unit.trim_end_matches(|c: char| c.is_ascii_digit());
    let number = &unit[kind.len()..];
    let family = if kind.ends_with("bo") { format!("uncore_{kind}x") } else { format!("uncore_{kind}") };
    match device.name.strip_prefix(&family) {
        Some("") => ["", "0"].contains(&number),
        Some(suffix) => suffix.strip_prefix('_') == Some(if number.is_empty() { "0" } else { number }),
        None => false,
    }
}

/// The PMUs for `prefix`, in lower case. It is libpfm4's name for a PMU, or any name that `name/terms/` takes.
pub(super) fn pmus<'a>(machine: &'a Machine, prefix: &str) -> Result<Vec<&'a Arc<Pmu>>> {
    let mut found = Vec::new();
    for device in machine.devices()? {
        let is_core = machine.cores().any(|core| core.name == device.name);
        let core_type = CORE_TYPES.iter().find_map(|(end, pmu)| Some((prefix.strip_suffix(end)?, *pmu)));
        let is_meant = match (prefix, prefix.split_once("_unc_"), core_type) {
            ("rapl" | "amd64_rapl", ..) => device.name == "power",
            ("ix86arch", ..) => is_core && is_intel(machine),
            (_, Some((cpu, unit)), _) => is_unit(device, unit) && is_of_cpu(machine.load(device)?, cpu),
            (_, _, Some((cpu, own))) => {
                let is_that_type =
                    device.name == own || device.name == "cpu" && is_sole_type(machine.load(device)?, own);
                is_that_type && is_of_cpu(machine.load(device)?, cpu)
            }
            _ => {
                Pattern::new(prefix).matches(&device.name)
                    || is_core && is_of_cpu(machine.load(device)?, prefix)
            }
        };
        if is_meant {
            found.push(machine.load(device)?);
        }
    }
    if found.is_empty() { Err(absent(machine, prefix)) } else { Ok(found) }
}

/// Whether `pmu`, on an Alder Lake with only one core type, is the type that a hybrid one calls `core_type`.
fn is_sole_type(pmu: &Pmu, core_type: &str) -> bool {
    (model_of(pmu) == "alderlaken") == (core_type == "cpu_atom")
}

fn absent(machine: &Machine, prefix: &str) -> Error {
    let cores = || machine.pmus().filter(|pmu| pmu.role == Role::Core);
    let own = CPUS.iter().map(|(name, _)| *name).filter(|name| cores().any(|pmu| is_of_cpu(pmu, name)));
    let names: Vec<String> = own.chain(machine.core_pmus()).map(quote).collect();
    let error =
        Error::error(Kind::UnknownPmu, format!("libpfm4's PMU {} is not on this machine", quote(prefix)));
    match names.is_empty() {
        true => error.with_help(crate::compile::lower::explain::NO_CORE),
        false => error.with_help(format!(
            "leave the prefix out to search every PMU; the core PMUs here are {}",
            all(names)
        )),
    }
}
