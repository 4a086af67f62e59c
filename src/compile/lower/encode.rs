//! Turns a named event and written terms into one PMU's type and config words.

use std::borrow::Cow;
use std::sync::Arc;

use super::terms::{Terms, number_at, too_large};
use super::{Lowering, explain, lower_case, raw_code};
use crate::base::attr::abi::kind;
use crate::base::diagnostic::words::{all, quote};
use crate::base::diagnostic::{Diagnostic, Error, Kind, Result, Span};
use crate::base::generic::{Generic, Tool};
use crate::base::text::cut;
use crate::compile::syntax::ast::Term;
use crate::machine::format::Bits;
use crate::machine::pmu::{Measure, Named, Pmu, Role, TOOL};
use crate::machine::tables::Name;
use crate::machine::tables::row::number;

/// What a name stands for on one PMU.
pub(super) enum Base<'a> {
    Named(Named<'a>),
    Generic(Generic),
    Tool(Tool),
}

#[derive(Default)]
pub(crate) struct Encoded {
    pub kind: u32,
    pub words: [u64; 5],
    pub default_period: u32,
    pub measure: Option<Arc<Measure>>,
    pub tool: Option<Tool>,
}

/// Values for some bits of the config words.
#[derive(Default)]
pub(crate) struct Layer {
    pub values: [u64; 5],
    pub masks: [u64; 5],
}

impl Layer {
    fn add(&mut self, bits: Bits, placed: u64) {
        self.values[bits.word] |= placed;
        self.masks[bits.word] |= bits.mask;
    }
}

/// What a PMU's own list says of one event.
#[derive(Default)]
pub(crate) struct Definition<'a> {
    pub bits: Layer,
    pub period: u32,
    /// The fields that it leaves to the user, with `=?`.
    pub parameters: Vec<(&'a str, Bits)>,
}

/// What `name`, in lower case, stands for on `pmu`. The PMU's own entry wins over the generic encoding.
#[inline]
pub(super) fn base<'a>(pmu: &'a Pmu, name: Name<'_>) -> Result<Option<Base<'a>>> {
    Ok(match pmu.role {
        Role::Software if pmu.kind == kind::SOFTWARE => Generic::software(name.text).map(Base::Generic),
        Role::Software if pmu.name == TOOL => {
            Tool::named(name.text).filter(|tool| tool.exists_on(|| pmu.arch())).map(Base::Tool)
        }
        role => match pmu.event(name)? {
            Some(named) => Some(Base::Named(named)),
            None if role == Role::Core => Generic::on_core(name.text).map(Base::Generic),
            None => None,
        },
    })
}

/// Puts the terms of a vendor's or sysfs's event into `pmu`'s bits.
#[inline]
pub(crate) fn define<'a>(pmu: &Pmu, named: &Named<'a>) -> Result<Definition<'a>> {
    let mut definition = Definition { period: named.period, ..Definition::default() };
    let unusable = |reason: String| {
        let message = format!("{} cannot be encoded for `{}`: {reason}", quote(named.name), pmu.name);
        Error::error(Kind::File, message).with_help(format!("it is defined as {}", quote(named.terms)))
    };
    let mut rest = named.terms;
    while !rest.is_empty() {
        let term;
        (term, rest) = cut(rest, b',').unwrap_or((rest, ""));
        let (name, value) = cut(term, b'=').unwrap_or((term, "1"));
        let Some(bits) = pmu.field(name)?.or_else(|| Bits::word(name)) else {
            match (name, number(value)) {
                ("period", Some(period)) => definition.period = period.try_into().unwrap_or(u32::MAX),
                // An older kernel may lack a field that the event does not use.
                (_, Some(0)) => {}
                _ => {
                    return Err(unusable(format!("the PMU has no field {}", quote(name)))
                        .with_help("a newer kernel may have it"));
                }
            }
            continue;
        };
        match number(value) {
            Some(value) => match bits.place(value) {
                Some(placed) => definition.bits.add(bits, placed),
                None => return Err(unusable(format!("the largest `{name}` here is {:#x}", bits.max()))),
            },
            None if value == "?" => definition.parameters.push((name, bits)),
            None => return Err(unusable(format!("{} is not a number", quote(value)))),
        }
    }
    Ok(definition)
}

/// What Intel PT traces unless told otherwise: all branches, with the timing packets that the CPU has.
fn intel_pt_default(pmu: &Pmu) -> Result<u64> {
    let capability =
        |name| pmu.file(&format!("caps/{name}")).and_then(|text| u64::from_str_radix(&text, 16).ok());
    // The allowed period that is nearest to 3, from below if there is one.
    let period =
        |allowed: u64| (allowed & 0xf).checked_ilog2().unwrap_or(allowed.trailing_zeros() % 64).into();
    let mut fields = vec![("tsc", 1), ("pt", 1), ("branch", 1)];
    let mtc_periods = capability("mtc_periods").filter(|_| capability("mtc") == Some(1));
    if let Some(allowed) = mtc_periods {
        fields.extend([("mtc", 1), ("mtc_period", period(allowed))]);
    }
    if let Some(allowed) =
        capability("psb_periods").filter(|_| capability("psb_cyc") == Some(1) && mtc_periods.is_some())
    {
        fields.push(("psb_period", period(allowed)));
    }
    let place = |(name, value)| Ok(pmu.field(name)?.and_then(|bits| bits.place(value)).unwrap_or(0));
    fields.into_iter().map(place).try_fold(0, |config, bits: Result<u64>| Ok(config | bits?))
}

/// The state of one event's encoding, as its terms are read.
struct Draft<'p> {
    base: Option<(Base<'p>, Span)>,
    words: [Option<u64>; 5],
    written: Layer,
}

impl<'a> Lowering<'a> {
    /// `base` is the event named outside the term list, if one was.
    #[inline]
    pub(super) fn encode<'p>(
        &mut self,
        pmu: &'p Pmu,
        base: Option<(Base<'p>, Span)>,
        terms: &Terms,
        span: Span,
    ) -> Result<Encoded> {
        let mut draft = Draft { base, words: terms.words, written: Layer::default() };
        if let (None, Some(generic)) = (&draft.base, terms.generic) {
            draft.base = Some((Base::Generic(generic), span));
        }
        for (index, &term) in terms.own.iter().enumerate() {
            self.read_own_term(pmu, term, &terms.own[..index], &mut draft)?;
        }
        let Draft { base, words, written } = draft;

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
                return Err(Error::error(Kind::Term, "name a figure, such as `duration_time`"));
            }
            None => {}
            Some((Base::Tool(tool), _)) => encoded.tool = Some(tool),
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
                    Base::Tool(_) => unreachable!("matched above"),
                };
                let definition = define(pmu, &event).map_err(|error| error.or_at(span))?;
                require_parameters(pmu, &event, &definition, &written).map_err(|error| error.at(span))?;
                for (index, word) in encoded.words.iter_mut().enumerate() {
                    let (named, unwritten) = (&definition.bits, !written.masks[index]);
                    *word = *word & !(named.masks[index] & unwritten & overrides)
                        | named.values[index] & unwritten;
                }
                (encoded.default_period, encoded.measure) = (definition.period, event.measure);
            }
        }
        Ok(encoded)
    }

    /// A term is a field if the PMU has one of that name, else an event's name, else a raw code.
    #[inline]
    fn read_own_term<'p>(
        &mut self,
        pmu: &'p Pmu,
        term: Term,
        earlier: &[Term],
        draft: &mut Draft<'p>,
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
        let found = self.base_in_terms(pmu, lower_case(event_name), event_name)?;
        match (found, &draft.base) {
            (Some(_), Some((_, first))) => {
                let message =
                    format!("{} and {} both name an event", quote(first.of(text)), quote(event_name));
                let help = format!("write each as an event of its own: `{}/{event_name}/`", pmu.name);
                return Err(Error::error(Kind::Term, message).at(event_span).at(*first).with_help(help));
            }
            (Some(base), None) => draft.base = Some((base, event_span)),
            (None, _) => match raw_code(event_name, event_span).filter(|_| term.value.is_none()) {
                Some(code) => self.set_word(draft.words[0].replace(code?), term),
                None if event_span != term.name
                    && event_name.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'x') =>
                {
                    number_at(text, event_span)?;
                }
                None => {
                    return Err(explain::unknown_term(self.machine, pmu, event_name, false).at(event_span));
                }
            },
        }
        Ok(())
    }

    fn base_in_terms<'p>(&self, pmu: &'p Pmu, lower: Cow<'_, str>, name: &str) -> Result<Option<Base<'p>>> {
        match name.split_once(':').filter(|_| pmu.kind == kind::TRACEPOINT) {
            Some((system, name)) => {
                let id = self.machine.tracepoint_id(system, name)?;
                Ok(id.map(|config| Base::Generic(Generic { kind: kind::TRACEPOINT, config })))
            }
            None => base(pmu, Name::from(&*lower)),
        }
    }

    #[inline]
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

/// The PMU's own entry for a generic event. Fields have no meaning in the generic encoding.
pub(crate) fn own_spelling(pmu: &Pmu, generic: Generic) -> Result<Named<'_>> {
    generic.spellings().iter().find_map(|name| pmu.event(*name).transpose()).unwrap_or_else(|| {
        let message = format!("the generic event `{}` has no fields in `config` to set", generic.name());
        Err(Error::error(Kind::Term, message)
            .with_help(format!("use one of `{}`'s own events, or drop the term", pmu.name)))
    })
}

fn require_parameters(
    pmu: &Pmu,
    event: &Named<'_>,
    definition: &Definition<'_>,
    written: &Layer,
) -> Result<()> {
    let missing =
        || definition.parameters.iter().filter(|(_, bits)| written.masks[bits.word] & bits.mask != bits.mask);
    if missing().next().is_none() {
        return Ok(());
    }
    let names = all(missing().map(|(name, _)| quote(name)));
    let example: String = missing().map(|(name, _)| format!(",{name}=...")).collect();
    Err(Error::error(Kind::Term, format!("{} needs a value for {names}", quote(event.name)))
        .with_help(format!("write `{}/{}{example}/`", pmu.name, event.name)))
}
