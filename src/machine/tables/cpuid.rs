//! Matches a CPU's id against the patterns of a mapfile, as perf does.

use regex_lite::Regex;

use super::cpu_facts;

const MAP: &str = include_str!("../../../pmu-events/cpus.txt");

/// The variant and the revision in an arm64 id.
pub(super) const MIDR_VERSION: u64 = 0x00f0_000f;

/// The name of the embedded table for `cpuid`.
pub(crate) fn table_for(cpuid: &str) -> Option<&'static str> {
    let known_as = cpu_facts::same_as(cpuid);
    let cpuid = known_as.as_deref().unwrap_or(cpuid);
    let mut entries = MAP.lines().filter_map(|line| line.split_once('\t'));
    entries
        .find(|(table, pattern)| !table.starts_with('#') && matches(pattern, cpuid))
        .map(|(table, _)| table)
}

/// Whether `cpuid` matches the `pattern` of a mapfile's row.
pub(crate) fn matches(pattern: &str, cpuid: &str) -> bool {
    if let (Some(wanted), Some(found)) = (midr(pattern), midr(cpuid)) {
        // An Arm pattern matches its own core, from its variant and revision on.
        return wanted & !MIDR_VERSION == found & !MIDR_VERSION
            && found & MIDR_VERSION >= wanted & MIDR_VERSION;
    }
    // An x86 id ends in a stepping, which only some patterns name.
    let is_x86 = cpuid.starts_with(|c: char| c.is_ascii_alphabetic()) && cpuid.matches('-').count() == 3;
    match cpuid.rsplit_once('-') {
        Some((model, _)) if is_x86 && dashes_outside_classes(pattern) == 2 => is_full_match(pattern, model),
        _ => is_full_match(pattern, cpuid),
    }
}

/// Counts the dashes of `pattern`, except those in a character class such as `[0-9]`.
fn dashes_outside_classes(pattern: &str) -> usize {
    let mut pieces = pattern.split('[');
    let before_first_class = pieces.next();
    let after_classes = pieces.filter_map(|piece| Some(piece.rsplit_once(']')?.1));
    after_classes.chain(before_first_class).map(|text| text.matches('-').count()).sum()
}

/// An arm64 id: the MIDR register, in 16 hexadecimal digits.
pub(super) fn midr(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x").filter(|digits| digits.len() == 16)?, 16).ok()
}

/// Whether the regular expression `pattern` matches all of `text`, in any letter case.
pub(crate) fn is_full_match(pattern: &str, text: &str) -> bool {
    // Every start of evc tries a hundred patterns, so those that their literal prefix rules out are not compiled.
    let prefix = required_prefix(pattern);
    let has_prefix = text.get(..prefix.len()).is_some_and(|head| head.eq_ignore_ascii_case(prefix));
    has_prefix && matches_regex(pattern, text)
}

fn matches_regex(pattern: &str, text: &str) -> bool {
    Regex::new(&format!("(?i)^(?:{pattern})$")).is_ok_and(|regex| regex.is_match(text))
}

/// Literal text that every match of `pattern` starts with. It is empty for a pattern with an alternative or a group,
/// and for one whose literal text is followed by anything but a character class, such as a `?`.
fn required_prefix(pattern: &str) -> &str {
    let prefix = pattern.split('[').next().unwrap_or_default();
    let is_literal = prefix.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_');
    if is_literal && !pattern.contains(['|', ')']) { prefix } else { "" }
}

/// The maker of the CPUs of an embedded table, with its article.
pub(crate) fn maker(table: &str) -> &'static str {
    match table.split('/').next() {
        _ if table.starts_with("x86/amd") => "an AMD",
        Some("x86") => "an Intel",
        Some("arm64") => "an Arm",
        Some("powerpc") => "an IBM POWER",
        Some("s390") => "an IBM Z",
        _ => "a RISC-V",
    }
}

/// The CPU of an embedded table, in words: "an AMD Zen 4".
pub(crate) fn describe(table: &str) -> String {
    let model = table.rsplit('/').next().unwrap_or(table);
    match model.strip_prefix("amdzen") {
        Some(generation) => format!("an AMD Zen {generation}"),
        None => format!("{} {model}", maker(table)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::machine::tables::packed::Packed;

    #[test]
    fn each_line_of_the_map_has_a_table_and_a_pattern() {
        for line in MAP.lines().filter(|line| !line.starts_with('#')) {
            let (table, pattern) = line.split_once('\t').expect(line);
            assert!(Packed::named(table).is_some() && Regex::new(pattern).is_ok(), "{line}");
        }
    }

    #[test]
    fn a_later_alternative_may_start_otherwise_than_the_first() {
        assert!(matches("AuthenticAMD-25-(1)|GenuineIntel-6-8F-([0-9A-F]+)", "GenuineIntel-6-8F-8"));
    }

    #[test]
    fn the_prefix_check_agrees_with_the_regular_expression() {
        let rows = MAP.lines().skip(1).map(|line| line.split_once('\t').expect(line).1);
        let unusual = [
            "AuthenticAMD-25-(1)|GenuineIntel-6-8F-([0-9A-F]+)",
            "AuthenticAMD-2[35]|GenuineIntel-6-8F",
            "GenuineIntel-6-8FF?",
            "GenuineIntel-6-8FX*[0-9]*",
            "GenuineIntel-6-8FX{0}",
            "GenuineIntel-6-8F[0-9]?",
            "X[0-9])?(GenuineIntel-6-8F",
            "genuineintel-6-8f",
        ];
        // Each pattern is tried on its own literal text with each of these endings, and on the other ids.
        let endings = ["", "0", "1", "5", "A", "c", "E", "-8", "11", "0200", "b0200"];
        let others = [
            "GenuineIntel-6-8F-8",
            "AuthenticAMD-25-1",
            "IBM,3931,704,A01,3.7,002f",
            "0x489-0x8000000000000107-0x7a",
            "0x489-0x8000000000000107-0xd1",
            "0x489-0x8000000000000108-0x90",
            "0x67e-0x80000000db000080-0x1",
            "GenuineIntel-6-8F",
            "é",
            "",
        ];
        for pattern in rows.chain(unusual) {
            let stem = pattern.split(['[', '(']).next().unwrap();
            let near = endings.iter().map(|ending| format!("{stem}{ending}"));
            for id in near.chain(others.map(String::from)) {
                assert_eq!(is_full_match(pattern, &id), matches_regex(pattern, &id), "{pattern} on {id}");
            }
        }
    }
}
