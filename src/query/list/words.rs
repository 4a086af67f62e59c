//! Finds events and metrics by words, such as "tlb miss", whatever their order and the vendor's abbreviations.

use crate::machine::names::is_glob;

const SPELLINGS: &str = include_str!("../../../pmu-events/words/search.txt");

/// The parts of names that stand for `text`, which is a word or a phrase.
fn spellings(text: &str) -> Vec<&'static str> {
    let lines =
        SPELLINGS.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once('\t'));
    lines
        .filter(|(glob, _)| fast_glob::glob_match(glob, text))
        .flat_map(|(_, parts)| parts.split(' '))
        .collect()
}

/// `text` in lower case, with `_` for all punctuation and at both ends.
fn normalised(text: &str) -> String {
    let inner = text.chars().map(|c| if c.is_alphanumeric() { c.to_ascii_lowercase() } else { '_' });
    ['_'].into_iter().chain(inner).chain(['_']).collect()
}

struct Word {
    /// The word without the ending of a plural.
    stem: String,
    spellings: Vec<&'static str>,
}

impl Word {
    fn new(word: &str) -> Self {
        let is_plural = word.len() > 3 && word.ends_with('s') && !word.ends_with("ss");
        let stem = match word.strip_suffix("es") {
            Some(stem) if stem.ends_with("ss") || stem.ends_with("ch") && stem != "cach" => stem,
            _ if is_plural => &word[..word.len() - 1],
            _ => word,
        };
        Word { stem: normalised(stem).trim_matches('_').to_owned(), spellings: spellings(word) }
    }

    fn is_in_name(&self, name: &str) -> bool {
        name.contains(&self.stem) || self.spellings.iter().any(|part| name.contains(part))
    }
}

pub(crate) struct Words {
    words: Vec<Word>,
    /// The parts of names that stand for the whole phrase.
    spellings: Vec<&'static str>,
    /// Whether a word may also start a word of a description.
    pub searches_texts: bool,
}

impl Words {
    /// The words of `pattern`, which is in lower case. `None` if it is a glob, or has the punctuation of a name.
    pub(crate) fn of(pattern: &str) -> Option<Self> {
        let words = Vec::from_iter(pattern.split_whitespace());
        let is_name = words.len() == 1 && !pattern.chars().all(char::is_alphanumeric);
        let own = Vec::from_iter(words.iter().map(|word| Word::new(word)));
        let is_usable =
            !is_glob(pattern) && !is_name && !own.is_empty() && own.iter().all(|word| !word.stem.is_empty());
        is_usable.then(|| Words { words: own, spellings: spellings(&words.join(" ")), searches_texts: true })
    }

    pub(crate) fn is_single(&self) -> bool {
        self.words.len() == 1
    }

    pub(crate) fn has_other_spellings(&self) -> bool {
        !self.spellings.is_empty()
    }

    /// Whether each word is in `name`, or in the text that `describe` gives.
    pub(crate) fn are_in(&self, name: &str, describe: impl FnOnce() -> String) -> bool {
        let name = normalised(name);
        let missing = Vec::from_iter(self.words.iter().filter(|word| !word.is_in_name(&name)));
        if missing.is_empty() || !self.is_single() && self.spellings.iter().any(|part| name.contains(part)) {
            return true;
        }
        self.searches_texts && {
            let text = normalised(&describe());
            missing.iter().all(|word| text.contains(&format!("_{}", word.stem)))
        }
    }
}
