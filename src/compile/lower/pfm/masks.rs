//! The config words of an event in libpfm4's spelling: its unit masks, and the modifiers that set fields.

use super::attributes::{FieldValue, needs_value};
use super::names;
use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Error, Kind, Result};
use crate::compile::lower::encode::Encoded;
use crate::compile::lower::names::define;
use crate::compile::lower::terms::too_large;
use crate::machine::Machine;
use crate::machine::format::Bits;
use crate::machine::named::Named;
use crate::machine::pmu::Pmu;
use crate::machine::tables::row::number;

/// The least latency that the hardware takes, which is libpfm4's default.
const LEAST_LATENCY: u64 = 3;

fn encoded(pmu: &Pmu, named: Named<'_>) -> Result<Encoded> {
    let definition = define(pmu, &named)?;
    if let Some((parameter, _)) = definition.parameters.first() {
        let name = named.wording.name();
        let message = format!("{} needs a value for {}", quote(&name), quote(parameter));
        let help = format!("give it to `-e`: `{}/{name},{parameter}=.../`", pmu.name);
        return Err(Error::error(Kind::Term, message).with_help(help));
    }
    Ok(Encoded::of_definition(pmu, named, &definition))
}

/// Encodes `event` with its unit masks. Returns `None` if `pmu` lacks the event, or one of the masks.
pub(super) fn encode(machine: &Machine, pmu: &Pmu, event: &str, masks: &[String]) -> Result<Option<Encoded>> {
    let whole = masks.join(".");
    if let Some(named) = names::find(machine, pmu, event, &whole)? {
        let mut encoded = encoded(pmu, named)?;
        if let Some(bits) = pmu.field("ldlat")?
            && names::is_load_latency(event, &whole)
        {
            replace(&mut encoded, bits, bits.place(LEAST_LATENCY).unwrap_or(0));
        }
        return Ok(Some(encoded));
    }
    let Some(umask) = pmu.field("umask")? else { return Ok(None) };
    if whole.starts_with("0x")
        && let Some(value) = number(&whole)
    {
        return with_number(pmu, event, umask, value);
    }
    let mut parts = Vec::new();
    for mask in masks {
        let Some(named) = names::find(machine, pmu, event, mask)? else { return Ok(None) };
        parts.push(encoded(pmu, named)?);
    }
    if parts.len() > 1 && !can_be_ored(&parts, umask, &all_encodings(pmu, event)) {
        let example: Vec<String> =
            masks.iter().map(|mask| format!("{event}:{mask}").to_ascii_uppercase()).collect();
        let message =
            "these unit masks are not single bits of one field, so together they would count something else";
        return Err(Error::error(Kind::Term, message)
            .with_help(format!("count each apart: {}", quote(&example.join(",")))));
    }
    Ok(parts.into_iter().reduce(|mut sum, part| {
        sum.words[umask.word] |= part.words[umask.word];
        sum
    }))
}

fn all_encodings(pmu: &Pmu, event: &str) -> Vec<[u64; 5]> {
    let words = |name: &str| Some(define(pmu, &pmu.event(name).ok()??).ok()?.bits.values);
    names::relatives(pmu, event).iter().filter_map(|(_, vendors)| words(vendors)).collect()
}

/// Masks add up if each is one bit of `umask`, and they agree in all else. That is not so for `L2_RQSTS`, whose masks
/// pair a request with an outcome, or where masks are numbered: AMD's 1 (add) and 2 (subtract) make 3 (multiply).
fn can_be_ored(parts: &[Encoded], umask: Bits, all_masks: &[[u64; 5]]) -> bool {
    let mask_of = |words: &[u64; 5]| words[umask.word] & umask.mask;
    let rest_of = |part: &Encoded| {
        let mut words = part.words;
        words[umask.word] &= !umask.mask;
        words
    };
    let exists = |value: u64| all_masks.iter().any(|words| Some(mask_of(words)) == umask.place(value));
    let is_numbered = [1, 16].iter().any(|step| (1..=5).all(|count| exists(count * step)));
    !is_numbered
        && parts
            .iter()
            .all(|part| mask_of(&part.words).is_power_of_two() && rest_of(part) == rest_of(&parts[0]))
}

/// Encodes a numeric mask, as in `EVENT:0x21`. All named masks of the event must share one event code.
fn with_number(pmu: &Pmu, event: &str, umask: Bits, value: u64) -> Result<Option<Encoded>> {
    let Some(code) = pmu.field("event")? else { return Ok(None) };
    let mut codes: Vec<u64> =
        all_encodings(pmu, event).iter().map(|words| words[code.word] & code.mask).collect();
    // Intel's fixed counters have the code 0.
    codes.retain(|&code| code != 0);
    codes.dedup();
    let mut encoded = Encoded { kind: pmu.kind, ..Encoded::default() };
    match codes[..] {
        [] => return Ok(None),
        [only] => replace(&mut encoded, code, only),
        _ => {
            let message = format!("{} has several event codes, so its mask cannot be a number", quote(event));
            return Err(Error::error(Kind::Term, message)
                .with_help("name the mask, or write a raw code such as `r21d1`"));
        }
    }
    let too_wide = || Error::error(Kind::Term, format!("the largest unit mask is {:#x}", umask.max()));
    replace(&mut encoded, umask, umask.place(value).ok_or_else(too_wide)?);
    Ok(Some(encoded))
}

fn replace(encoded: &mut Encoded, bits: Bits, placed: u64) {
    encoded.words[bits.word] = encoded.words[bits.word] & !bits.mask | placed;
}

/// As in libpfm4, a modifier cannot change what the mask has set, since the event would no longer be what it is called.
/// The exception is `ldlat`, for which the caller sets `may_override`.
pub(super) fn set_field(
    text: &str,
    pmu: &Pmu,
    field: &FieldValue,
    may_override: bool,
    encoded: &mut Encoded,
) -> Result<()> {
    let (term, name) = (field.term, field.term.name.of(text));
    let bits = field.names.iter().find_map(|name| pmu.field(name).transpose()).transpose()?;
    let refusal = |message: String| Error::error(Kind::Modifier, message).at(term.span());
    let bits = match bits {
        Some(bits) if encoded.kind == pmu.kind => bits,
        // libpfm4 writes out every modifier in a full name, also those that this kernel has no field for.
        _ if field.value == Some(0) => return Ok(()),
        _ => {
            let message = format!("this event has no field for {} on `{}`", quote(name), pmu.name);
            return Err(refusal(message).with_help("remove it"));
        }
    };
    let value = field.value.or((bits.max() == 1).then_some(1)).ok_or_else(|| needs_value(text, term))?;
    let placed = bits.place(value).ok_or_else(|| too_large(name, bits.max(), term.span()))?;
    let own = encoded.words[bits.word] & bits.mask;
    if own != 0 && own != placed && !may_override {
        let help = "remove the modifier, or use a unit mask that does not set this field";
        return Err(refusal(format!("the unit mask gives {} another value", quote(name))).with_help(help));
    }
    replace(encoded, bits, placed);
    Ok(())
}
