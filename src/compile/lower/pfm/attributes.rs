//! Sorts the attributes after an event's name in libpfm4's spelling into unit masks and modifiers.

use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Error, Kind, Result, Span};
use crate::compile::ir::{Rate, Settings};
use crate::compile::lower::terms::{number_at, too_large};
use crate::compile::syntax::ast::Term;
use crate::compile::syntax::modifiers::{Modifier, Modifiers};

/// The modifiers that perf has a letter for.
const SWITCHES: [(&str, Modifier); 7] = [
    ("u", Modifier::User),
    ("k", Modifier::Kernel),
    ("h", Modifier::Hypervisor),
    ("mg", Modifier::Guest),
    ("mh", Modifier::Host),
    ("excl", Modifier::Exclusive),
    ("pinned", Modifier::Pinned),
];

/// The modifiers that set a format field, with the names that PMUs have for it. `t` is "any thread" on a core, and
/// the threshold elsewhere.
const FIELDS: [(&str, &[&str]); 7] = [
    ("c", &["cmask", "thresh"]),
    ("i", &["inv"]),
    ("e", &["edge"]),
    ("t", &["any", "thresh"]),
    ("ldlat", &["ldlat"]),
    ("intx", &["in_tx"]),
    ("intxcp", &["in_tx_cp"]),
];

const NUMBERS: [&str; 4] = ["period", "freq", "precise", "cpu"];

pub(super) const MODIFIER_LIST: &str = "the modifiers are u, k, h, mg, mh, excl, pinned, i, e, t, intx, intxcp, c=, ldlat=, period=, freq=, precise= and cpu=";

pub(super) struct FieldValue {
    pub names: &'static [&'static str],
    /// `None` if the modifier has no value.
    pub value: Option<u64>,
    pub term: Term,
}

#[derive(Default)]
pub(super) struct Attributes {
    /// The unit masks, in lower case.
    pub masks: Vec<String>,
    pub modifiers: Modifiers,
    pub fields: Vec<FieldValue>,
    pub settings: Option<Settings>,
}

pub(super) fn is_modifier(word: &str) -> bool {
    SWITCHES.iter().any(|(name, _)| *name == word)
        || FIELDS.iter().any(|(name, _)| *name == word)
        || NUMBERS.contains(&word)
}

/// A number as C writes it, or a letter for yes or no.
fn value_at(text: &str, span: Span) -> Result<u64> {
    match span.of(text) {
        "y" | "Y" | "t" | "T" => Ok(1),
        "n" | "N" | "f" | "F" => Ok(0),
        word => {
            let octal = word.strip_prefix('0').and_then(|digits| u64::from_str_radix(digits, 8).ok());
            octal.map_or_else(|| number_at(text, span), Ok)
        }
    }
}

pub(super) fn needs_value(text: &str, term: Term) -> Error {
    let name = term.name.of(text);
    Error::error(Kind::Modifier, format!("{} needs a value", quote(name)))
        .at(term.name)
        .with_help(format!("write `{name}=...`"))
}

impl Attributes {
    /// `is_mask` says whether the event has a unit mask that is named like a modifier, as `L2_LINES_IN:I` is.
    pub(super) fn read(text: &str, terms: &[Term], is_mask: impl Fn(&str) -> bool) -> Result<Self> {
        let mut attributes = Attributes::default();
        let mut seen: Vec<(String, u64, Term)> = Vec::new();
        for &term in terms {
            let word = term.name.of(text).to_ascii_lowercase();
            if term.value.is_none() && (!is_modifier(&word) || is_mask(&word)) {
                attributes.masks.push(word);
                continue;
            }
            let value = term.value.map(|span| value_at(text, span)).transpose()?;
            match seen.iter().find(|(earlier, ..)| *earlier == word) {
                None => attributes.apply(text, &word, value, term)?,
                Some(&(_, earlier, _)) if value.unwrap_or(1) == earlier => {}
                Some(_) => {
                    let error = Error::error(Kind::Modifier, format!("`{word}` is given two values"));
                    return Err(error.at(term.span()).with_help("remove one"));
                }
            }
            seen.push((word, value.unwrap_or(1), term));
        }
        // libpfm4 counts only what is switched on, so `k=0` alone counts nothing.
        for (offs, ons, example) in [(&["u", "k"][..], &["u", "k", "h"][..], "u"), (&["mh"], &["mg"], "mg")] {
            let off = seen.iter().find(|(word, value, _)| offs.contains(&word.as_str()) && *value == 0);
            let any_is_on = seen.iter().any(|(word, value, _)| ons.contains(&word.as_str()) && *value == 1);
            if !any_is_on && let Some((.., term)) = off {
                return Err(Error::error(Kind::Modifier, "this leaves nothing switched on to count")
                    .at(term.span())
                    .with_help(format!("name what is to be counted, as in `:{example}`")));
            }
        }
        Ok(attributes)
    }

    fn apply(&mut self, text: &str, word: &str, value: Option<u64>, term: Term) -> Result<()> {
        let up_to = |max: u64| match value {
            None if max == 1 => Ok(1),
            None => Err(needs_value(text, term)),
            Some(value) if value > max => Err(too_large(word, max, term.span())),
            Some(value) => Ok(value),
        };
        if let Some(&(_, modifier)) = SWITCHES.iter().find(|(name, _)| *name == word) {
            self.modifiers.set(modifier, up_to(1)? == 1);
            return Ok(());
        }
        if let Some(&(_, names)) = FIELDS.iter().find(|(name, _)| *name == word) {
            self.fields.push(FieldValue { names, value, term });
            return Ok(());
        }
        match word {
            "precise" => self.modifiers.precise = up_to(3)? as u8,
            "cpu" => {
                let cpus = up_to(u32::MAX.into())?.to_string().parse();
                self.settings.get_or_insert_default().cpus =
                    Some(cpus.map_err(|error: Error| error.at(term.span()))?);
            }
            "period" | "freq" => {
                let (settings, value) = (self.settings.get_or_insert_default(), up_to(u64::MAX)?);
                let rate = if word == "period" { Rate::Period(value) } else { Rate::Frequency(value) };
                if settings.rate.replace(rate).is_some() {
                    let error =
                        Error::error(Kind::Modifier, "an event has a period or a frequency, not both");
                    return Err(error.at(term.span()).with_help("remove one"));
                }
                settings.kept.push((word.to_owned(), Some(value.to_string())));
            }
            _ => {
                return Err(Error::error(
                    Kind::Modifier,
                    format!("evc has no libpfm4 modifier {}", quote(word)),
                )
                .at(term.name)
                .with_help(MODIFIER_LIST)
                .with_help("`-e` sets any field of a PMU: `pmu/event,field=value/`"));
            }
        }
        Ok(())
    }
}
