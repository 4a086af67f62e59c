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
    join(&mut items.into_iter().map(|item| item.to_string()), last_word)
}

fn join(items: &mut dyn Iterator<Item = String>, last_word: &str) -> String {
    const SHOWN: usize = 24;
    let mut shown: Vec<String> = items.take(SHOWN).collect();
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
    let mut search =
        Search { typed: typed.to_ascii_lowercase(), limit: (typed.len() / 3).clamp(1, 4), best: Vec::new() };
    // No real name is this long, and edit distance is quadratic.
    if typed.len() <= 128 {
        for candidate in candidates {
            search.consider(candidate.as_ref());
        }
    }
    search.best
}

struct Search {
    typed: String,
    /// The edit distance of `best`, or the largest acceptable distance while `best` is empty.
    limit: usize,
    best: Vec<String>,
}

impl Search {
    fn consider(&mut self, candidate: &str) {
        if candidate.len().abs_diff(self.typed.len()) > self.limit {
            return;
        }
        let distance = strsim::osa_distance(&self.typed, &candidate.to_ascii_lowercase());
        if distance < self.limit {
            self.limit = distance;
            self.best.clear();
        }
        if distance == self.limit && self.best.len() < 3 && !self.best.iter().any(|known| known == candidate)
        {
            self.best.push(candidate.to_owned());
        }
    }
}
