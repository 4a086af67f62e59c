//! Matches a CPU's id against the patterns of a map, as perf does.

use regex_lite::Regex;

const MAP: &str = include_str!("../../../pmu-events/cpus.txt");

/// The name of the embedded table for `cpuid`.
pub(crate) fn table_for(cpuid: &str) -> Option<&'static str> {
    let mut entries = MAP.lines().filter_map(|line| line.split_once('\t'));
    entries
        .find(|(table, pattern)| !table.starts_with('#') && matches(pattern, cpuid))
        .map(|(table, _)| table)
}

pub(crate) fn matches(pattern: &str, cpuid: &str) -> bool {
    if let (Some(wanted), Some(found)) = (midr(pattern), midr(cpuid)) {
        // The same core, of the pattern's variant and revision or a later one.
        const VERSION: u64 = 0x00f0_000f;
        return wanted & !VERSION == found & !VERSION && found & VERSION >= wanted & VERSION;
    }
    if starts_otherwise(pattern, cpuid) {
        return false;
    }
    // An x86 id ends in a stepping, which only some patterns name.
    let dashes = |text: &str| {
        text.split('[').enumerate().map(|(index, part)| outside_class(index, part)).sum::<usize>()
    };
    let is_x86 = cpuid.starts_with(|c: char| c.is_ascii_alphabetic()) && cpuid.matches('-').count() == 3;
    match cpuid.rsplit_once('-') {
        Some((model, _)) if is_x86 && dashes(pattern) == 2 => is_full_match(pattern, model),
        _ => is_full_match(pattern, cpuid),
    }
}

/// The dashes outside a character class, in the `index`th piece of a pattern that was split at each `[`.
fn outside_class(index: usize, piece: &str) -> usize {
    let outside = if index == 0 { piece } else { piece.rsplit_once(']').map_or("", |(_, rest)| rest) };
    outside.matches('-').count()
}

/// An arm64 id: the MIDR register, in 16 hexadecimal digits.
pub(super) fn midr(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x").filter(|digits| digits.len() == 16)?, 16).ok()
}

/// Whether the regular expression `pattern` matches all of `text`.
pub(crate) fn is_full_match(pattern: &str, text: &str) -> bool {
    if pattern.bytes().all(is_plain) {
        return pattern.eq_ignore_ascii_case(text);
    }
    !starts_otherwise(pattern, text)
        && Regex::new(&format!("(?i)^(?:{pattern})$")).is_ok_and(|regex| regex.is_match(text))
}

fn is_plain(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_'
}

/// Compiling a pattern takes longer than all the rest of a look-up, and most are ruled out by how they start.
fn starts_otherwise(pattern: &str, text: &str) -> bool {
    let (start, rest) = pattern.split_at(pattern.bytes().take_while(|&byte| is_plain(byte)).count());
    let must_start_so =
        rest.is_empty() || rest.starts_with(['[', '(']) && (rest.ends_with(')') || !rest.contains('|'));
    must_start_so && !text.get(..start.len()).is_some_and(|head| head.eq_ignore_ascii_case(start))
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
}
