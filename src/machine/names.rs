//! How PMUs' names match what users and vendor tables call them.

/// `name` without the suffix that tells its units apart: `uncore_imc` for `uncore_imc_3`.
pub(crate) fn family(name: &str) -> &str {
    match name.rsplit_once('_') {
        Some((family, suffix)) if is_unit_number(suffix) => family,
        _ => name,
    }
}

/// Whether the two are units of one uncore PMU. The kernel's drivers give all of those the same fields and events, and a
/// server has a hundred.
pub(crate) fn are_twins(one: &str, other: &str) -> bool {
    one.starts_with("uncore_") && family(one) == family(other)
}

/// What the PMUs of one kind have in common, even if they are numbered in several places: `hisi_sccl_ddrc`.
pub(crate) fn without_numbers(name: &str) -> String {
    let words = family(name).split('_').map(|word| word.trim_end_matches(|c: char| c.is_ascii_digit()));
    words.collect::<Vec<_>>().join("_")
}

/// Digits, or an address. Two hexadecimal letters are a word: `amd_df`, `cpum_cf`.
fn is_unit_number(text: &str) -> bool {
    let is_decimal = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    is_decimal || text.len() > 2 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn is_unit_of(prefix: &str, name: &str) -> bool {
    name.strip_prefix(prefix).is_some_and(|rest| {
        let continues_number = prefix.ends_with(|c: char| c.is_ascii_digit()) && !rest.starts_with('_');
        rest.is_empty() || !continues_number && is_unit_suffix(rest)
    })
}

/// `3` or `_3`, or a unit and a part of it, as in `hisi_sccl1_ddrc0_1`.
fn is_unit_suffix(text: &str) -> bool {
    match text.split_once('_') {
        Some((unit, part)) => (unit.is_empty() || is_unit_number(unit)) && is_unit_number(part),
        None => is_unit_number(text),
    }
}

pub(crate) fn is_glob(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

/// A PMU's name as a user wrote it, which may stand for many.
pub(crate) enum Pattern<'a> {
    Prefix(&'a str),
    Glob(String),
}

impl<'a> Pattern<'a> {
    pub(crate) fn new(written: &'a str) -> Self {
        if is_glob(written) { Pattern::Glob(format!("{written}*")) } else { Pattern::Prefix(written) }
    }

    pub(crate) fn matches(&self, name: &str) -> bool {
        [Some(name), name.strip_prefix("uncore_")].into_iter().flatten().any(|name| match self {
            Pattern::Prefix(prefix) => is_unit_of(prefix.strip_prefix("uncore_").unwrap_or(prefix), name),
            Pattern::Glob(glob) => fast_glob::glob_match(glob, name),
        })
    }
}

/// Whether the PMU `name` is one of those that a vendor table calls `unit`. `hisi_sccl,ddrc` stands for names
/// such as `hisi_sccl3_ddrc0`.
pub(crate) fn is_table_unit(unit: &str, name: &str) -> bool {
    fn bare(name: &str) -> &str {
        name.strip_prefix("uncore_").unwrap_or(name)
    }
    let Some((outer, inner)) = unit.split_once(',') else { return is_unit_of(bare(unit), bare(name)) };
    let past = |prefix, text| {
        str::strip_prefix(text, prefix).map(|rest: &str| rest.trim_start_matches(is_numbering))
    };
    past(outer, name).and_then(|rest| past(inner, rest)) == Some("")
}

fn is_numbering(c: char) -> bool {
    c.is_ascii_digit() || c == '_'
}
