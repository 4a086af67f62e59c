//! Looks up an event's name on one PMU, and encodes the event into that PMU's config bits.

use crate::base::attr::abi::kind;
use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Error, Kind, Result, Span};
use crate::base::generic::{Generic, Tool};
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
        Terms::Numbers(terms) => {
            for (name, value) in terms {
                define_term(pmu, named, name, Ok(value), &mut definition)?;
            }
        }
        Terms::Text(terms) => {
            if let Some(reason) = terms.strip_prefix(UNUSABLE) {
                return Err(cannot_encode(pmu, named, reason));
            }
            for term in terms.split_terminator(',') {
                let (name, value) = term.split_once('=').unwrap_or((term, "1"));
                define_term(pmu, named, name, number(value).ok_or(value), &mut definition)?;
            }
        }
    }
    Ok(definition)
}

/// Adds one term of `named` to `definition`. `value` is the term's number, or its text if it is not a number.
fn define_term<'a>(
    pmu: &Pmu,
    named: &Named<'a>,
    name: &'a str,
    value: std::result::Result<u64, &str>,
    definition: &mut EventBits<'a>,
) -> Result<()> {
    let unusable = |reason: String| {
        cannot_encode(pmu, named, &reason)
            .with_help(format!("it is defined as {}", quote(&named.wording.terms())))
    };
    match (pmu.field(name)?.or_else(|| Bits::word(name)), value) {
        (None, Ok(period)) if name == "period" => definition.period = period.try_into().unwrap_or(u32::MAX),
        // An older kernel may lack a field that the event does not use.
        (None, Ok(0)) => {}
        (None, _) => {
            let error = unusable(format!("the PMU has no field {}", quote(name)));
            return Err(error.with_help("a newer kernel may have it"));
        }
        (Some(bits), Ok(value)) => {
            let too_large = || unusable(format!("the largest `{name}` here is {:#x}", bits.max()));
            definition.bits.add(bits, bits.place(value).ok_or_else(too_large)?);
        }
        (Some(bits), Err("?")) => definition.parameters.push((name, bits)),
        (Some(_), Err(text)) => return Err(unusable(format!("{} is not a number", quote(text)))),
    }
    Ok(())
}

fn cannot_encode(pmu: &Pmu, named: &Named<'_>, reason: &str) -> Error {
    let name = quote(&named.wording.name());
    Error::error(Kind::File, format!("{name} cannot be encoded for `{}`: {reason}", pmu.name))
}

/// The PMU's own entry for a generic event. Format fields can be set on this, but not on the generic encoding.
pub(crate) fn own_spelling(pmu: &Pmu, generic: Generic) -> Result<Named<'_>> {
    generic.spellings().iter().find_map(|name| pmu.event(name).transpose()).unwrap_or_else(|| {
        let message = format!("the generic event `{}` has no fields in `config` to set", generic.name());
        Err(Error::error(Kind::Term, message)
            .with_help(format!("use one of `{}`'s own events, or drop the term", pmu.name)))
    })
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
