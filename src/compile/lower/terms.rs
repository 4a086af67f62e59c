//! Reads the built-in terms of a term list, which mean the same on every PMU. `encode` reads the others.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Lowering;
use super::names::BUILT_IN;
use crate::base::attr::abi::{self, branch};
use crate::base::cpus::CpuSet;
use crate::base::diagnostic::words::{either, nearest, quote};
use crate::base::diagnostic::{Diagnostic, Error, Kind, Result, Span};
use crate::base::generic::Generic;
use crate::base::limits;
use crate::compile::ir::{CallGraph, Rate, Settings};
use crate::compile::syntax::ast::Term;
use crate::machine::format::Bits;
use crate::machine::names::Pattern;
use crate::machine::tables::row::number;

/// The largest dump of the user stack, in bytes, that fits in a sample record with its header.
pub(crate) const MAX_STACK_DUMP: u32 = 65_528;

#[derive(Clone, Default)]
pub(super) struct Terms {
    /// The values of the terms `config` to `config4`.
    pub words: [Option<u64>; 5],
    /// The event that `legacy-hardware-config` or `legacy-cache-config` selects.
    pub generic: Option<Generic>,
    pub settings: Option<Arc<Settings>>,
    /// Fields, event names and raw codes, which each PMU reads in its own way.
    pub own: SmallVec<[Term; 6]>,
}

/// Parses the number at `span`.
pub(super) fn number_at(text: &str, span: Span) -> Result<u64> {
    number(span.of(text)).ok_or_else(|| not_a_number(span.of(text)).at(span))
}

fn not_a_number(word: &str) -> Error {
    let digits = word.strip_prefix("0x").or(word.strip_prefix("0X"));
    let is_hex = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    if digits.is_some_and(is_hex) || word.bytes().all(|byte| byte.is_ascii_digit()) {
        return Error::error(Kind::Term, format!("{} does not fit in 64 bits", quote(word)))
            .with_help("the largest number is 0xffffffffffffffff");
    }
    Error::error(Kind::Term, format!("{} is not a number", quote(word)))
        .suggesting(is_hex(word).then(|| format!("0x{word}")))
        .with_help("write decimal digits, or hexadecimal ones after `0x`")
}

pub(super) fn too_large(name: &str, max: u64, span: Span) -> Error {
    let message =
        format!("the value is too large for {}: the largest that fits is {max:#x} ({max})", quote(name));
    Error::error(Kind::Term, message).at(span)
}

/// One term with the text that its spans point into.
#[derive(Clone, Copy)]
struct TermText<'a> {
    text: &'a str,
    term: Term,
}

impl<'a> TermText<'a> {
    fn name(self) -> &'a str {
        self.term.name.of(self.text)
    }

    fn value_span(self) -> Span {
        self.term.value.unwrap_or(self.term.name)
    }

    /// The term's value as a number up to `max`. A term without a value means 1.
    fn number(self, max: u64) -> Result<u64> {
        let value = self.term.value.map_or(Ok(1), |span| number_at(self.text, span))?;
        if value > max { Err(too_large(self.name(), max, self.value_span())) } else { Ok(value) }
    }

    fn switch(self) -> Result<bool> {
        Ok(self.number(u64::MAX)? != 0)
    }

    fn value(self) -> Result<&'a str> {
        let missing =
            || Error::error(Kind::Term, format!("`{}` needs a value", self.name())).at(self.term.name);
        self.term
            .value
            .map(|span| span.of(self.text))
            .ok_or_else(|| missing().with_help(format!("write `{}=...`", self.name())))
    }

    fn word(self) -> Result<&'a str> {
        let (word, span) = (self.value()?, self.value_span());
        let is_quoted = self.text[..span.start as usize].ends_with(['\'', '"']);
        if number(word).is_some() && !is_quoted {
            let message = format!("`{}` takes a word, not a number", self.name());
            return Err(Error::error(Kind::Term, message).at(span).suggesting([format!("'{word}'")]));
        }
        Ok(word)
    }

    /// The position of `word` among the space-separated `choices`.
    fn choice(self, word: &str, choices: &str) -> Result<usize> {
        choices.split(' ').position(|choice| choice.eq_ignore_ascii_case(word)).ok_or_else(|| {
            Error::error(Kind::Term, format!("{} is not a value of `{}`", quote(word), self.name()))
                .at(self.value_span())
                .suggesting(nearest(word, choices.split(' ')))
                .with_help(format!("it takes {}", either(choices.split(' '))))
        })
    }

    fn branches(self) -> Result<u64> {
        if self.value()? == "no" {
            return Ok(0);
        }
        let bit = |word: &str| Ok(1 << self.choice(word.trim(), branch::NAMES)?);
        let bits = self.value()?.split(',').try_fold(0, |bits, word| bit(word).map(|bit: u64| bits | bit))?;
        Ok(branch::with_default_kind(bits))
    }

    /// Reads `fp`, `dwarf`, `lbr` or `no`. In quotes, a depth or a stack size may follow a comma.
    fn call_graph(self, settings: &mut Settings) -> Result<()> {
        let (mode, size) =
            self.value()?.split_once(',').map_or((self.value()?, None), |(mode, size)| (mode, Some(size)));
        let modes = [Some(CallGraph::FramePointer), Some(CallGraph::Dwarf), Some(CallGraph::Lbr), None];
        let mode = modes[self.choice(mode, "fp dwarf lbr no")?];
        settings.call_graph = Some(mode);
        if let Some(size) = size {
            let end = self.value_span().end;
            let value = Some(Span { start: end - size.len() as u32, end });
            let size = TermText { term: Term { value, ..self.term }, ..self };
            match mode {
                Some(CallGraph::Dwarf) => {
                    settings.stack_size = Some(size.number(MAX_STACK_DUMP.into())? as u32)
                }
                _ => settings.max_stack = Some(size.number(u16::MAX.into())? as u16),
            }
        }
        Ok(())
    }

    fn ratio(self) -> Result<f64> {
        self.value()?.parse().ok().filter(|ratio: &f64| ratio.is_finite() && *ratio > 0.0).ok_or_else(|| {
            Error::error(Kind::Term, "`ratio-to-prev` takes a number above zero, such as `0.5`")
                .at(self.value_span())
        })
    }

    fn generic(self, kind: u32) -> Result<Generic> {
        Generic::from_encoding(kind, self.number(u32::MAX.into())?).ok_or_else(|| {
            Error::error(Kind::Term, "no generic event has this number")
                .at(self.value_span())
                .with_help("write the event's name")
        })
    }
}

impl Lowering<'_> {
    pub(super) fn read_terms(&mut self, list: &[Term], terms: &mut Terms) -> Result<()> {
        if let Some(first_extra) = list.get(limits::TERMS_PER_EVENT) {
            let message = format!("this event has more terms than the limit of {}", limits::TERMS_PER_EVENT);
            return Err(Error::error(Kind::Limit, message).at(first_extra.span()));
        }
        for &term in list {
            let written = TermText { text: self.text, term };
            match written.name() {
                "legacy-hardware-config" => terms.generic = Some(written.generic(abi::kind::HARDWARE)?),
                "legacy-cache-config" => terms.generic = Some(written.generic(abi::kind::CACHE)?),
                name if BUILT_IN.contains(&name) || name.starts_with('@') => {
                    self.apply(written, Arc::make_mut(terms.settings.get_or_insert_default()))?;
                }
                name => match Bits::word(name) {
                    Some(bits) => {
                        self.set_word(terms.words[bits.word].replace(written.number(u64::MAX)?), term)
                    }
                    None => terms.own.push(term),
                },
            }
        }
        Ok(())
    }

    /// Warns if `term` replaced an `earlier` value for a whole config word.
    pub(super) fn set_word(&mut self, earlier: Option<u64>, term: Term) {
        if let Some(earlier) = earlier {
            let message = format!(
                "this replaces the value {earlier:#x} that an earlier term gave the same config word"
            );
            self.notes.add_once(
                Diagnostic::warning(Kind::Term, message).at(term.span()).with_help("keep one of them"),
            );
        }
    }

    fn apply(&mut self, written: TermText<'_>, settings: &mut Settings) -> Result<()> {
        match written.name() {
            "name" => {
                settings.name.get_or_insert(written.word()?.to_owned());
                return Ok(());
            }
            "cpu" => {
                let cpus = self.cpus_named(written)?;
                settings.cpus = Some(settings.cpus.take().unwrap_or_default().union(&cpus));
                return Ok(());
            }
            "period" => settings.rate = Some(Rate::Period(written.number(u64::MAX)?)),
            "freq" => settings.rate = Some(Rate::Frequency(written.number(u64::MAX)?)),
            "branch_type" => settings.branches = Some(written.branches()?),
            "time" => settings.time = Some(written.number(1)? == 1),
            "call-graph" => written.call_graph(settings)?,
            "stack-size" => settings.stack_size = Some(written.number(MAX_STACK_DUMP.into())? as u32),
            "max-stack" => settings.max_stack = Some(written.number(u16::MAX.into())? as u16),
            "nr" => settings.max_samples = Some(written.number(u64::MAX)?),
            "inherit" => settings.inherit = Some(written.switch()?),
            "no-inherit" => settings.inherit = Some(!written.switch()?),
            "overwrite" => settings.overwrite = Some(written.switch()?),
            "no-overwrite" => settings.overwrite = Some(!written.switch()?),
            "percore" => settings.per_core = written.number(1)? == 1,
            "aux-output" => settings.aux_output = written.switch()?,
            "aux-action" => settings.aux_action = 1 << written.choice(written.value()?, abi::AUX_ACTIONS)?,
            "aux-sample-size" => settings.aux_sample_size = Some(written.number(u32::MAX.into())? as u32),
            "ratio-to-prev" => settings.ratio_to_previous = Some(written.ratio()?),
            "metric-id" => drop(written.word()?),
            // A driver term sets nothing, and is only recorded in `kept`.
            _ => {}
        }
        settings
            .kept
            .push((written.name().to_owned(), written.term.value.map(|span| span.of(self.text).to_owned())));
        Ok(())
    }

    /// The value of a `cpu` term: a number, a range, a quoted list, or the name of PMUs.
    fn cpus_named(&mut self, written: TermText<'_>) -> Result<CpuSet> {
        let value = written.value()?;
        if value.starts_with(|c: char| c.is_ascii_digit()) {
            let list = number(value).map_or_else(|| value.to_owned(), |cpu| cpu.to_string());
            return list.parse().map_err(|error: Error| error.at(written.value_span()));
        }
        let (machine, pattern) = (self.machine, Pattern::new(value));
        self.spend_on_glob(value, machine.devices()?.len(), written.value_span())?;
        let mut cpus = None;
        for device in machine.devices()?.iter().filter(|device| pattern.matches(&device.name)) {
            cpus = Some(machine.load(device)?.cpus.union(&cpus.unwrap_or_default()));
        }
        cpus.ok_or_else(|| super::explain::unknown_pmu(machine, value).at(written.value_span()))
    }
}
