//! Looks up an event's name on one PMU, and encodes the event into that PMU's config bits.

use std::borrow::Cow;

use crate::base::attr::abi::kind;
use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Error, Kind, Result, Span};
use crate::base::generic::{Generic, Tool};
use crate::base::text::cut;
use crate::machine::format::Bits;
use crate::machine::named::Named;
use crate::machine::pmu::{Pmu, Role, TOOL};
use crate::machine::tables::Name;
use crate::machine::tables::packed::Terms;
use crate::machine::tables::row::{UNUSABLE, number};

/// The terms that every event takes, besides the config words.
pub(crate) const BUILT_IN: [&str; 20] = [
    "name",
    "period",
    "freq",
    "branch_type",
    "time",
    "call-graph",
    "stack-size",
    "max-stack",
    "nr",
    "inherit",
    "no-inherit",
    "overwrite",
    "no-overwrite",
    "percore",
    "aux-output",
    "aux-action",
    "aux-sample-size",
    "metric-id",
    "cpu",
    "ratio-to-prev",
];

/// The terms that locate a kprobe or a uprobe.
pub(super) const PROBE_TERMS: [&str; 3] = ["path", "symbol", "offset"];

/// The event that a name selects on one PMU, before written terms are applied to it.
pub(super) enum Base<'a> {
    Named(Named<'a>),
    Generic(Generic),
    Tool(Tool),
    /// A tracepoint's id.
    Tracepoint(u64),
}

/// Values for some bits of the config words.
#[derive(Default)]
pub(crate) struct Layer {
    pub values: [u64; 5],
    pub masks: [u64; 5],
}

impl Layer {
    pub(super) fn add(&mut self, bits: Bits, placed: u64) {
        self.values[bits.word] |= placed;
        self.masks[bits.word] |= bits.mask;
    }
}

/// The terms of a vendor or sysfs event, encoded for one PMU.
#[derive(Default)]
pub(crate) struct EventBits<'a> {
    pub bits: Layer,
    pub period: u32,
    /// The fields that the event marks `=?`, which the user must give.
    pub parameters: Vec<(&'a str, Bits)>,
}

/// Looks up `name`, in lower case, on `pmu`. The PMU's own entry wins over the generic encoding.
pub(super) fn base<'a>(pmu: &'a Pmu, name: Name<'_>) -> Result<Option<Base<'a>>> {
    Ok(match pmu.role {
        Role::Software if pmu.kind == kind::SOFTWARE => Generic::software(name.text).map(Base::Generic),
        Role::Software if pmu.name == TOOL => {
            Tool::named(name.text).filter(|tool| tool.exists_on(|| pmu.architecture())).map(Base::Tool)
        }
        role => match pmu.event_called(name)? {
            Some(named) => Some(Base::Named(named)),
            None if role == Role::Core => Generic::on_core(name.text).map(Base::Generic),
            None => None,
        },
    })
}

/// Encodes the terms of a vendor or sysfs event with the format fields of `pmu`.
pub(crate) fn define<'a>(pmu: &Pmu, named: &Named<'a>) -> Result<EventBits<'a>> {
    let mut definition = EventBits { period: named.period, ..EventBits::default() };
    match named.wording.stored_terms() {
        Terms::Text(terms) => define_by_text(pmu, named, terms, &mut definition)?,
        Terms::Numbers(terms) => {
            for (name, value) in terms {
                match pmu.field(name)?.and_then(|bits| Some((bits, bits.place(value)?))) {
                    Some((bits, placed)) => definition.bits.add(bits, placed),
                    None => define_unusual(pmu, named, name, &value.to_string(), &mut definition)?,
                }
            }
        }
    }
    Ok(definition)
}

/// Whether [`define`] succeeds. A list asks this of thousands.
pub(crate) fn can_define(pmu: &Pmu, named: &Named<'_>) -> bool {
    let fits = |(name, value)| matches!(pmu.field(name), Ok(Some(bits)) if value <= bits.max());
    let is_plain = match named.wording.stored_terms() {
        Terms::Numbers(mut terms) => terms.all(fits),
        Terms::Text(_) => false,
    };
    is_plain || define(pmu, named).is_ok()
}

fn define_by_text<'a>(
    pmu: &Pmu,
    named: &Named<'a>,
    mut rest: &'a str,
    definition: &mut EventBits<'a>,
) -> Result<()> {
    while !rest.is_empty() {
        let term;
        (term, rest) = cut(rest, b',').unwrap_or((rest, ""));
        let (name, value) = cut(term, b'=').unwrap_or((term, "1"));
        match pmu.field(name)?.and_then(|bits| Some((bits, bits.place(number(value)?)?))) {
            Some((bits, placed)) => definition.bits.add(bits, placed),
            None => define_unusual(pmu, named, name, value, definition)?,
        }
    }
    Ok(())
}

/// A term that is not a field with a number that fits.
#[cold]
fn define_unusual<'a>(
    pmu: &Pmu,
    named: &Named<'a>,
    name: &'a str,
    value: &str,
    definition: &mut EventBits<'a>,
) -> Result<()> {
    let terms = named.wording.terms();
    let cannot_encode = |reason: String| {
        let message =
            format!("{} cannot be encoded for `{}`: {reason}", quote(&named.wording.name()), pmu.name);
        Error::error(Kind::File, message)
    };
    let unusable = |reason| cannot_encode(reason).with_help(format!("it is defined as {}", quote(&terms)));
    if let Some(reason) = terms.strip_prefix(UNUSABLE) {
        return Err(cannot_encode(reason.into()));
    }
    match (pmu.field(name)?.or_else(|| Bits::word(name)), number(value)) {
        (None, Some(period)) if name == "period" => definition.period = period.try_into().unwrap_or(u32::MAX),
        // An older kernel may lack a field that the event does not use.
        (None, Some(0)) => {}
        (None, _) => {
            let error = unusable(format!("the PMU has no field {}", quote(name)));
            return Err(error.with_help("a newer kernel may have it"));
        }
        (Some(bits), Some(value)) => {
            let too_large = || unusable(format!("the largest `{name}` here is {:#x}", bits.max()));
            definition.bits.add(bits, bits.place(value).ok_or_else(too_large)?);
        }
        (Some(bits), None) if value == "?" => definition.parameters.push((name, bits)),
        (Some(_), None) => return Err(unusable(format!("{} is not a number", quote(value)))),
    }
    Ok(())
}

/// The PMU's own entry for a generic event. Format fields can be set on this, but not on the generic encoding.
pub(crate) fn own_spelling(pmu: &Pmu, generic: Generic) -> Result<Named<'_>> {
    generic.spellings().iter().find_map(|name| pmu.event(name).transpose()).unwrap_or_else(|| {
        let message = format!("the generic event `{}` has no fields in `config` to set", generic.name());
        Err(Error::error(Kind::Term, message)
            .with_help(format!("use one of `{}`'s own events, or drop the term", pmu.name)))
    })
}

pub(super) fn lower_case(name: &str) -> Cow<'_, str> {
    let has_capital = name.bytes().fold(false, |found, byte| found | byte.is_ascii_uppercase());
    if has_capital { name.to_ascii_lowercase().into() } else { name.into() }
}

/// The value of `rNNN`, if `word` has that form.
pub(crate) fn raw_code(word: &str, span: Span) -> Option<Result<u64>> {
    let digits = word.strip_prefix('r')?;
    let digits = digits.strip_prefix("0x").or(digits.strip_prefix("0X")).unwrap_or(digits);
    let too_long = |_| {
        Error::error(Kind::Term, "this raw code does not fit in 64 bits")
            .at(span)
            .with_help("it may have 16 hexadecimal digits")
    };
    let is_hex = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_hex.then(|| u64::from_str_radix(digits, 16).map_err(too_long))
}
