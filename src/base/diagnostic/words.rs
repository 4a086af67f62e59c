//! Pieces of messages: short quotations, lists, and the nearest names.

use std::fmt::Display;

/// `text` in backquotes, cut short if it is long.
pub(crate) fn quote(text: &str) -> String {
    match text.char_indices().nth(100) {
        Some((cut, _)) => format!("`{}...`", &text[..cut]),
        None => format!("`{text}`"),
    }
}

fn joined(items: impl IntoIterator<Item = impl Display>, last_word: &str) -> String {
    const SHOWN: usize = 24;
    let mut items = items.into_iter();
    let mut shown: Vec<String> = items.by_ref().take(SHOWN).map(|item| item.to_string()).collect();
    match items.count() {
        0 => {}
        more => shown.push(format!("{more} more")),
    }
    match shown.split_last() {
        None => "none".into(),
        Some((only, [])) => only.clone(),
        Some((last, rest)) => format!("{} {last_word} {last}", rest.join(", ")),
    }
}

/// "a, b and c"
pub(crate) fn all(items: impl IntoIterator<Item = impl Display>) -> String {
    joined(items, "and")
}

/// "a, b or c"
pub(crate) fn either(items: impl IntoIterator<Item = impl Display>) -> String {
    joined(items, "or")
}

/// "1 counter", "2 counters"
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Up to three `candidates` that `typed` could be a typo for, all at the smallest edit distance.
pub(crate) fn nearest<S: AsRef<str>>(typed: &str, candidates: impl IntoIterator<Item = S>) -> Vec<String> {
    // No real name is this long, and edit distance is quadratic.
    if typed.len() > 128 {
        return Vec::new();
    }
    let typed = typed.to_ascii_lowercase();
    let mut limit = (typed.len() / 3).clamp(1, 4);
    let mut best: Vec<String> = Vec::new();
    for candidate in candidates {
        let candidate = candidate.as_ref();
        if candidate.len().abs_diff(typed.len()) > limit {
            continue;
        }
        let distance = strsim::osa_distance(&typed, &candidate.to_ascii_lowercase());
        if distance < limit {
            limit = distance;
            best.clear();
        }
        if distance == limit && best.len() < 3 && !best.iter().any(|known| known == candidate) {
            best.push(candidate.to_owned());
        }
    }
    best
}
