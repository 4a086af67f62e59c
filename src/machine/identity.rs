//! CPU ids that are made from files of `/proc`, in the forms that `pmu-events/cpus.txt` expects.

/// The value of the first `key: value` line.
fn value<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.lines()
        .filter_map(|line| line.split_once(':'))
        .find(|(name, _)| name.trim() == key)
        .map(|(_, value)| value.trim())
}

/// `vendor-architecture-implementation`, from `cpuinfo`.
pub(super) fn riscv(cpuinfo: &str) -> Option<String> {
    Some([value(cpuinfo, "mvendorid")?, value(cpuinfo, "marchid")?, value(cpuinfo, "mimpid")?].join("-"))
}

/// The processor version register, from `cpuinfo`. A guest that runs in an older architecture's compatibility mode gets
/// the id of the `compat` table, because it has only the architected events.
pub(super) fn powerpc(cpuinfo: &str) -> Option<String> {
    let (_, register) = value(cpuinfo, "revision")?.split_once("(pvr ")?;
    let digits: String = register.chars().filter(char::is_ascii_hexdigit).collect();
    let generation = match digits.get(..4)? {
        "004e" => "POWER9",
        "0080" => "POWER10",
        "0082" => "POWER11",
        _ => "POWER",
    };
    let is_compatible = !value(cpuinfo, "cpu")?.to_ascii_uppercase().starts_with(generation);
    Some(if is_compatible { "0x00ffffff".into() } else { format!("0x{digits}") })
}

/// `maker,type,model,counter facility's version,its authorisation`, from `sysinfo` and `service_levels`.
pub(super) fn s390(sysinfo: &str, levels: &str) -> Option<String> {
    let facility = levels.lines().find(|line| line.starts_with("CPU-MF: Counter facility"))?;
    let setting = |name| facility.split_whitespace().find_map(|word| word.strip_prefix(name));
    let mut parts = vec![value(sysinfo, "Manufacturer")?, value(sysinfo, "Type")?];
    parts.extend(value(sysinfo, "Model")?.split_whitespace());
    parts.extend([setting("version=")?, setting("authorization=")?]);
    Some(parts.join(","))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::machine::tables::cpuid::table_for;

    fn table(id: Option<String>) -> Option<&'static str> {
        table_for(&id?)
    }

    #[test]
    fn ids_from_proc_find_their_tables() {
        let sifive =
            "processor\t: 0\nmvendorid\t: 0x489\nmarchid\t\t: 0x8000000000000007\nmimpid\t\t: 0x4210427\n";
        assert_eq!(table(riscv(sifive)), Some("riscv/sifive/bullet"));

        let power =
            |cpu, pvr| powerpc(&format!("cpu\t\t: {cpu}, altivec supported\nrevision\t: 2.0 (pvr {pvr})\n"));
        assert_eq!(table(power("POWER9 (architected)", "004e 1202")), Some("powerpc/power9"));
        assert_eq!(table(power("POWER10 (architected)", "0082 0200")), Some("powerpc/compat"));

        let sysinfo =
            "Manufacturer:         IBM\nType:                 3931\nModel:                704      A01\n";
        let levels = "CPU-MF: Counter facility: version=3.7 authorization=002f\n";
        assert_eq!(table(s390(sysinfo, levels)), Some("s390/cf_z16"));
    }
}
