//! Decodes an attr's type and config words into terms and event names.

use crate::base::attr::abi::kind;
use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Error, Kind, Result};
use crate::base::generic::Generic;
use crate::base::sorting;
use crate::compile::lower::explain::unknown_pmu;
use crate::compile::lower::names::{BUILT_IN, define, raw_code};
use crate::machine::Machine;
use crate::machine::format::{Bits, WORDS};
use crate::machine::named::Named;
use crate::machine::names::Pattern;
use crate::machine::pmu::{Pmu, Role};
use crate::machine::tables::row::number;

/// What an encoding means on one PMU.
#[derive(Clone, Debug, Default)]
pub struct Decoded {
    pmu: String,
    expression: String,
    terms: Vec<(String, u64)>,
    uncovered: [u64; 5],
    names: Vec<String>,
    variants: Vec<String>,
}

impl Decoded {
    /// The PMU's name.
    pub fn pmu(&self) -> &str {
        &self.pmu
    }

    /// An expression with this encoding, such as `cpu/event=0xd1,umask=0x20/`.
    pub fn expression(&self) -> &str {
        &self.expression
    }

    /// The format fields that are not zero. A field that is split over several ranges of bits is put together.
    pub fn terms(&self) -> impl Iterator<Item = (&str, u64)> {
        self.terms.iter().map(|(name, value)| (name.as_str(), *value))
    }

    /// For each config word, the set bits that no field covers.
    pub fn uncovered(&self) -> [u64; 5] {
        self.uncovered
    }

    /// The events with exactly this encoding.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// If no event has exactly this encoding, the events that have it with extra terms, such as
    /// `cpu/inst_retired.any_p,cmask=0x2/`.
    pub fn variants(&self) -> &[String] {
        &self.variants
    }
}

/// Config words split into format fields, and the bits that no field covers.
pub(crate) struct FieldValues<'a> {
    pub fields: Vec<(&'a str, u64)>,
    pub rest: [u64; 5],
}

impl<'a> FieldValues<'a> {
    /// Where fields overlap, this takes the one that the term list `hint` names, or else the widest.
    pub(crate) fn new(pmu: &'a Pmu, words: [u64; 5], hint: &str) -> Self {
        let is_hinted = |name: &str| hint.split(',').any(|term| term.split('=').next() == Some(name));
        // A built-in term hides a field of its name.
        let mut usable: Vec<(usize, (&str, Bits))> = pmu.fields().into_iter().enumerate().collect();
        usable.retain(|(_, (name, _))| !BUILT_IN.contains(name) && !WORDS.contains(name) && is_word(name));
        sorting::sort_by_key(&mut usable, |&(place, (name, bits))| {
            (!is_hinted(name), bits.mask.count_zeros(), place)
        });
        let (mut taken, mut chosen) = ([0; 5], Vec::new());
        for (place, (name, bits)) in usable {
            if words[bits.word] & bits.mask != 0 && taken[bits.word] & bits.mask == 0 {
                taken[bits.word] |= bits.mask;
                chosen.push((place, (name, bits.extract(&words))));
            }
        }
        sorting::sort(&mut chosen);
        let rest = std::array::from_fn(|word| words[word] & !taken[word]);
        FieldValues { fields: chosen.into_iter().map(|(_, field)| field).collect(), rest }
    }

    pub(crate) fn words_only(rest: [u64; 5]) -> Self {
        FieldValues { fields: Vec::new(), rest }
    }

    pub(crate) fn terms(&self) -> Vec<String> {
        let rest = WORDS.into_iter().zip(self.rest).filter(|&(_, bits)| bits != 0);
        rest.chain(self.fields.iter().copied()).map(|(name, value)| format!("{name}={value:#x}")).collect()
    }

    /// Like [`terms`](Self::terms), with `config=0` added where `pmu` would otherwise apply a default.
    pub(crate) fn complete_terms(&self, pmu: &Pmu) -> Vec<String> {
        let mut terms = self.terms();
        if terms.is_empty() || pmu.role == Role::Trace && self.rest[0] == 0 {
            terms.insert(0, "config=0".into());
        }
        terms
    }
}

/// Whether the lexer reads `name` as one word that is not a glob.
pub(crate) fn is_word(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'-'))
}

/// Every event that `pmu` has by name.
fn named_events(pmu: &Pmu) -> Vec<Named<'_>> {
    sorting::distinct(pmu.event_names()).into_iter().filter_map(|name| pmu.event(name).ok()?).collect()
}

fn on_pmu(pmu: &Pmu, words: [u64; 5]) -> Decoded {
    // These fields select the event. An event that differs in one of them is another event, not a variant.
    let mut selecting = [0; 5];
    for bits in ["event", "umask"].into_iter().filter_map(|name| pmu.field(name).ok()?) {
        selecting[bits.word] |= bits.mask;
    }
    let (mut exact, mut close) = (Vec::new(), Vec::new());
    for named in named_events(pmu) {
        let Ok(definition) = define(pmu, &named) else { continue };
        let differing: [u64; 5] = std::array::from_fn(|word| definition.bits.values[word] ^ words[word]);
        if differing == [0; 5] {
            exact.push(named);
        } else if selecting != [0; 5] && (0..5).all(|word| differing[word] & selecting[word] == 0) {
            let kept = (0..5).all(|word| differing[word] & definition.bits.masks[word] == 0);
            close.push((named, kept.then_some(differing)));
        }
    }
    let longest = || close.iter().map(|(named, _)| named.wording.terms()).max_by_key(String::len);
    let hint = &exact.first().map(|named| named.wording.terms()).or_else(longest).unwrap_or_default();
    let values = FieldValues::new(pmu, words, hint);
    let variant = |(named, extra): &(Named<'_>, Option<[u64; 5]>)| {
        let terms = FieldValues::new(pmu, (*extra)?, hint).terms().join(",");
        Some(format!("{}/{},{terms}/", pmu.name, named.wording.name()))
    };
    Decoded {
        pmu: pmu.name.clone(),
        expression: format!("{}/{}/", pmu.name, values.complete_terms(pmu).join(",")),
        terms: values.fields.iter().map(|&(name, value)| (name.to_owned(), value)).collect(),
        uncovered: values.rest,
        variants: if exact.is_empty() { close.iter().filter_map(variant).collect() } else { Vec::new() },
        names: exact.iter().map(|named| named.wording.name()).collect(),
    }
}

/// Decodes one of the kernel's fixed types, whose configs are plain numbers without fields.
fn by_number(pmu: &str, kind: u32, mut words: [u64; 5], names: Vec<String>) -> Decoded {
    let config = std::mem::take(&mut words[0]);
    let terms = FieldValues::words_only(words).terms().join(",");
    let expression =
        if terms.is_empty() { format!("{kind}:{config:#x}") } else { format!("{kind}:{config:#x}/{terms}/") };
    Decoded { pmu: pmu.to_owned(), expression, names, ..Decoded::default() }
}

fn generic_names(kind: u32, config: u64) -> Vec<String> {
    let Some(generic) = Generic::from_encoding(kind, config) else { return Vec::new() };
    [generic.name()]
        .into_iter()
        .chain(generic.spellings().iter().skip(1).map(|&name| name.to_owned()))
        .collect()
}

impl Machine {
    /// Decodes `code`. `r20d1` or a lone number is decoded for each core PMU. Otherwise `code` is a type or a PMU's
    /// name with up to five config words, as in `4:0x20d1` or `uncore_imc 0x304`.
    ///
    /// # Errors
    /// If `code` has none of those forms, or the machine has no such PMU.
    pub fn decode(&self, code: &str) -> Result<Vec<Decoded>> {
        let wrong = || {
            Error::error(Kind::Syntax, format!("{} is not a code to decode", quote(code)))
                .with_help("write `r20d1`, or a type or a PMU and up to five config words: `4 0x1b7 0x10001`")
        };
        let parts: Vec<&str> =
            code.split([' ', '\t', '\n', '\r', ':', ',']).filter(|part| !part.is_empty()).collect();
        let read = |word: &str| {
            raw_code(&word.to_ascii_lowercase(), Default::default()).and_then(Result::ok).or(number(word))
        };
        let (owner, given) = match parts[..] {
            [first, ..] if parts.len() == 1 || first.starts_with(['r', 'R']) && read(first).is_some() => {
                (None, &parts[..])
            }
            [first, ref rest @ ..] => (Some(first), rest),
            [] => return Err(wrong()),
        };
        let mut words = [0; 5];
        for (index, word) in given.iter().enumerate() {
            // Only the first word may be a raw code: a second raw code would be another event, not a `config1`.
            let value = if index == 0 { read(word) } else { number(word) };
            *words.get_mut(index).ok_or_else(wrong)? = value.ok_or_else(wrong)?;
        }
        let mut pmus: Vec<&Pmu> = self.pmus().map(|pmu| &**pmu).collect();
        match owner.map(|owner| (owner, number(owner))) {
            Some((_, Some(kind))) => {
                return Ok(vec![self.decode_attr(kind.try_into().map_err(|_| wrong())?, words)?]);
            }
            Some((name, None)) if pmus.iter().any(|pmu| pmu.name == name) => {
                pmus.retain(|pmu| pmu.name == name)
            }
            Some((name, None)) => pmus.retain(|pmu| Pattern::new(name).matches(&pmu.name)),
            None => pmus.retain(|pmu| pmu.role == Role::Core),
        }
        pmus.dedup_by(|next, kept| next.family() == kept.family() && next.role != Role::Core);
        if pmus.is_empty() {
            return Err(unknown_pmu(self, owner.unwrap_or("cpu")));
        }
        pmus.into_iter().map(|pmu| self.decode_attr(pmu.kind, words)).collect()
    }

    /// Decodes an attr's `type` and its `config` to `config4`.
    ///
    /// # Errors
    /// If the machine has no PMU of that type.
    pub fn decode_attr(&self, type_: u32, config_words: [u64; 5]) -> Result<Decoded> {
        let config = config_words[0];
        let of_type = |wanted: u32| self.pmus().find(|pmu| pmu.kind == wanted && wanted != u32::MAX);
        let first_core =
            || self.pmus().filter(|pmu| pmu.role == Role::Core).min_by_key(|pmu| pmu.cpus.first());
        let core = || of_type(kind::RAW).or_else(first_core);
        let missing =
            |wanted: u32| Error::error(Kind::UnknownPmu, format!("this machine has no PMU of type {wanted}"));
        Ok(match type_ {
            kind::SOFTWARE => by_number("software", type_, config_words, generic_names(type_, config)),
            kind::HARDWARE | kind::CACHE => {
                let pmu = match (config >> 32) as u32 {
                    0 => core().map_or("cpu", |pmu| &pmu.name),
                    extension => &of_type(extension).ok_or_else(|| missing(extension))?.name,
                };
                by_number(pmu, type_, config_words, generic_names(type_, config))
            }
            kind::TRACEPOINT => {
                let name = self.tracepoint_with_id(config)?.map(|(system, name)| format!("{system}:{name}"));
                by_number("tracepoint", type_, config_words, Vec::from_iter(name))
            }
            kind::BREAKPOINT => {
                let name = format!("mem:{:#x}/{}", config_words[1], config_words[2]);
                by_number("breakpoint", type_, config_words, vec![name])
            }
            kind::RAW => on_pmu(core().ok_or_else(|| unknown_pmu(self, "cpu"))?, config_words),
            _ => on_pmu(of_type(type_).ok_or_else(|| missing(type_))?, config_words),
        })
    }
}
