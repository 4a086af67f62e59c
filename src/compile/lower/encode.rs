//! Turns a named event and written terms into one PMU's type and config words.

use std::sync::Arc;

use super::names::{Base, EventBits, Layer, base, define, own_spelling, raw_code};
use super::terms::{Terms, number_at, too_large};
use super::{Lowering, explain};
use crate::base::attr::abi::kind;
use crate::base::diagnostic::words::{all, quote};
use crate::base::diagnostic::{Diagnostic, Error, Kind, Result, Span};
use crate::base::generic::Tool;
use crate::compile::syntax::ast::Term;
use crate::machine::format::Bits;
use crate::machine::named::{ListedCounters, Measure, Named};
use crate::machine::pmu::{Pmu, Role, TOOL};
use crate::machine::tables::Name;
use crate::machine::tables::row::number;

#[derive(Default)]
pub(crate) struct Encoded {
    pub kind: u32,
    pub words: [u64; 5],
    pub default_period: u32,
    pub measure: Option<Arc<Measure>>,
    pub counters: ListedCounters,
    pub tool: Option<Tool>,
}

impl Encoded {
    /// Encodes a named event that has no written terms.
    pub(super) fn of_definition(pmu: &Pmu, event: Named<'_>, definition: &EventBits<'_>) -> Self {
        Encoded {
            kind: pmu.kind,
            words: definition.bits.values,
            default_period: definition.period,
            measure: event.measure,
            counters: event.counters,
            tool: None,
        }
    }
}

/// What Intel PT traces unless told otherwise: all branches, with the timing packets that the CPU has.
fn intel_pt_default(pmu: &Pmu) -> Result<u64> {
    let capability =
        |name| pmu.file(&format!("caps/{name}")).and_then(|text| u64::from_str_radix(&text, 16).ok());
    // The allowed period that is nearest to 3, from below if there is one.
    let period =
        |allowed: u64| (allowed & 0xf).checked_ilog2().unwrap_or(allowed.trailing_zeros() % 64).into();
    let mut fields = vec![("tsc", 1), ("pt", 1), ("branch", 1)];
    if let (Some(1), Some(allowed)) = (capability("mtc"), capability("mtc_periods")) {
        fields.extend([("mtc", 1), ("mtc_period", period(allowed))]);
        if let (Some(1), Some(allowed)) = (capability("psb_cyc"), capability("psb_periods")) {
            fields.push(("psb_period", period(allowed)));
        }
    }
    let place = |(name, value)| Ok(pmu.field(name)?.and_then(|bits| bits.place(value)).unwrap_or(0));
    fields.into_iter().map(place).try_fold(0, |config, bits: Result<u64>| Ok(config | bits?))
}

/// The state of one event's encoding, as its terms are read.
struct PartialEncoding<'p> {
    base: Option<(Base<'p>, Span)>,
    words: [Option<u64>; 5],
    written: Layer,
}

impl<'a> Lowering<'a> {
    /// Encodes `terms` for `pmu`. `base` is the event named before the term list: `cycles` in `cycles/period=9/`.
    pub(super) fn encode<'p>(
        &mut self,
        pmu: &'p Pmu,
        base: Option<(Base<'p>, Span)>,
        terms: &Terms,
        span: Span,
    ) -> Result<Encoded> {
        let mut draft = PartialEncoding { base, words: terms.words, written: Layer::default() };
        if let (None, Some(generic)) = (&draft.base, terms.generic) {
            if pmu.role != Role::Core {
                return Err(Error::error(
                    Kind::Term,
                    format!("only a core PMU has generic events, and `{}` is not one", pmu.name),
                ));
            }
            draft.base = Some((Base::Generic(generic), span));
        }
        for (index, &term) in terms.own.iter().enumerate() {
            self.read_own_term(pmu, term, &terms.own[..index], &mut draft)?;
        }
        let PartialEncoding { base, words, written } = draft;

        let mut encoded =
            Encoded { kind: pmu.kind, words: words.map(|word| word.unwrap_or(0)), ..Encoded::default() };
        if pmu.role == Role::Trace && pmu.name == "intel_pt" && words[0].is_none() {
            encoded.words[0] = intel_pt_default(pmu)?;
        }
        // A tracer has settings by default, so a term must be able to turn one off.
        let overrides = if pmu.role == Role::Trace { u64::MAX } else { 0 };
        for (index, word) in encoded.words.iter_mut().enumerate() {
            *word = *word & !(written.masks[index] & overrides) | written.values[index];
        }
        match base {
            None if pmu.name == TOOL => {
                return Err(Error::error(Kind::Term, "name a tool event, such as `duration_time`"));
            }
            None => {}
            Some((Base::Tool(tool), _)) => encoded.tool = Some(tool),
            Some((Base::Tracepoint(_), span)) if words[0].is_some() => {
                return Err(config_of_tracepoint().at(span));
            }
            Some((Base::Tracepoint(id), _)) => encoded.words[0] = id,
            Some((Base::Generic(generic), _)) if written.values[0] == 0 && words[0].is_none() => {
                let extension = if pmu.role == Role::Core && self.machine.is_hybrid() { pmu.kind } else { 0 };
                (encoded.kind, encoded.words[0]) =
                    (generic.kind, generic.config | u64::from(extension) << 32);
            }
            Some((base, span)) => {
                let event = match base {
                    Base::Generic(generic) => {
                        own_spelling(pmu, generic).map_err(|error| error.or_at(span))?
                    }
                    Base::Named(event) => event,
                    Base::Tool(_) | Base::Tracepoint(_) => unreachable!("matched above"),
                };
                let definition = define(pmu, &event).map_err(|error| error.or_at(span))?;
                require_parameters(pmu, &event, &definition, &written).map_err(|error| error.at(span))?;
                for (index, word) in encoded.words.iter_mut().enumerate() {
                    let (named, unwritten) = (&definition.bits, !written.masks[index]);
                    *word = *word & !(named.masks[index] & unwritten & overrides)
                        | named.values[index] & unwritten;
                }
                (encoded.default_period, encoded.measure) = (definition.period, event.measure);
                encoded.counters = event.counters;
            }
        }
        Ok(encoded)
    }

    /// A term is a field if the PMU has one of that name, else an event's name, else a raw code.
    fn read_own_term<'p>(
        &mut self,
        pmu: &'p Pmu,
        term: Term,
        earlier: &[Term],
        draft: &mut PartialEncoding<'p>,
    ) -> Result<()> {
        let text = self.text;
        let name = term.name.of(text);
        let value = term.value.and_then(|span| number(span.of(text)));
        let event_span = match (term.value, value, pmu.field(name)?) {
            (Some(span), None, _) if name == "event" => span,
            (_, _, Some(bits)) => return self.set_field(bits, term, value, earlier, &mut draft.written),
            (None, ..) | (_, Some(1), _) => term.name,
            _ => return Err(explain::unknown_term(self.machine, pmu, name, true).at(term.name)),
        };
        let event_name = event_span.of(text);
        let found = self.base_in_terms(pmu, event_name)?;
        match (found, &draft.base) {
            (Some(_), Some((_, first))) => {
                let message =
                    format!("{} and {} both name an event", quote(first.of(text)), quote(event_name));
                let help = format!("write each as an event of its own: `{}/{event_name}/`", pmu.name);
                return Err(Error::error(Kind::Term, message).at(event_span).at(*first).with_help(help));
            }
            (Some(base), None) => draft.base = Some((base, event_span)),
            (None, _) => match raw_code(event_name, event_span) {
                Some(code) if term.value.is_none() => self.set_word(draft.words[0].replace(code?), term),
                _ if event_span != term.name
                    && event_name.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'x') =>
                {
                    number_at(text, event_span)?;
                }
                _ => {
                    return Err(explain::unknown_term(self.machine, pmu, event_name, false).at(event_span));
                }
            },
        }
        Ok(())
    }

    fn base_in_terms<'p>(&self, pmu: &'p Pmu, name: &str) -> Result<Option<Base<'p>>> {
        match name.split_once(':') {
            Some((system, name)) if pmu.kind == kind::TRACEPOINT => {
                let id = self.machine.tracepoint_id(system, name)?;
                Ok(id.map(Base::Tracepoint))
            }
            _ => base(pmu, Name::from(&*name.to_ascii_lowercase())),
        }
    }

    fn set_field(
        &mut self,
        bits: Bits,
        term: Term,
        value: Option<u64>,
        earlier: &[Term],
        written: &mut Layer,
    ) -> Result<()> {
        let text = self.text;
        let name = || term.name.of(text);
        let value = match (value, term.value) {
            (Some(value), _) => value,
            (None, Some(span)) => number_at(text, span)?,
            (None, None) if bits.max() == 1 => 1,
            (None, None) => {
                let message = format!("{} needs a value, up to {:#x}", quote(name()), bits.max());
                return Err(Error::error(Kind::Term, message)
                    .at(term.name)
                    .with_help(format!("write `{}=...`", name())));
            }
        };
        let placed = bits
            .place(value)
            .ok_or_else(|| too_large(name(), bits.max(), term.value.unwrap_or(term.name)))?;
        if written.masks[bits.word] & bits.mask != 0 {
            let cause = match earlier.iter().any(|other| other.name.of(text) == name()) {
                true => "is given twice",
                false => "shares bits with an earlier term",
            };
            let message = format!("{} {cause}; the values are ORed together, as perf does", quote(name()));
            self.notes.add_once(
                Diagnostic::warning(Kind::Term, message).at(term.span()).with_help("keep one of them"),
            );
        }
        written.add(bits, placed);
        Ok(())
    }
}

pub(super) fn config_of_tracepoint() -> Error {
    Error::error(Kind::Term, "a tracepoint's `config` is its id, and cannot be set")
}

fn require_parameters(
    pmu: &Pmu,
    event: &Named<'_>,
    definition: &EventBits<'_>,
    written: &Layer,
) -> Result<()> {
    let missing =
        || definition.parameters.iter().filter(|(_, bits)| written.masks[bits.word] & bits.mask != bits.mask);
    if missing().next().is_none() {
        return Ok(());
    }
    let event = event.wording.name();
    let names = all(missing().map(|(name, _)| quote(name)));
    let example: String = missing().map(|(name, _)| format!(",{name}=...")).collect();
    Err(Error::error(Kind::Term, format!("{} needs a value for {names}", quote(&event)))
        .with_help(format!("write `{}/{event}{example}/`", pmu.name)))
}
