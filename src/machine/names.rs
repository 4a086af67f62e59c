//! How PMUs' names match what users and vendor tables call them.

/// A PMU's name without its unit number: `uncore_imc` for `uncore_imc_3`.
pub(crate) fn family(name: &str) -> &str {
    match name.rsplit_once('_') {
        Some((family, suffix)) if is_unit_number(suffix) => family,
        _ => name,
    }
}

/// Whether the two names are units of one uncore PMU. The kernel gives all such units the same fields and events, so
/// only one of a server's many needs to be read.
pub(crate) fn are_twins(one: &str, other: &str) -> bool {
    one.starts_with("uncore_") && family(one) == family(other)
}

/// `name` without any of its numbers: `hisi_sccl_ddrc` for `hisi_sccl3_ddrc0`.
pub(crate) fn without_numbers(name: &str) -> String {
    let words = family(name).split('_').map(|word| word.trim_end_matches(|c: char| c.is_ascii_digit()));
    words.collect::<Vec<_>>().join("_")
}

/// Whether `text` is a decimal number or an address. Two hexadecimal letters are a word, as in `amd_df` and `cpum_cf`.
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

/// Whether `text` is like `3`, `_3`, or the `0_1` of `hisi_sccl1_ddrc0_1`.
fn is_unit_suffix(text: &str) -> bool {
    match text.split_once('_') {
        Some((unit, part)) => (unit.is_empty() || is_unit_number(unit)) && is_unit_number(part),
        None => is_unit_number(text),
    }
}

pub(crate) fn is_glob(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

/// A PMU's name as a user wrote it, which may match many PMUs.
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
