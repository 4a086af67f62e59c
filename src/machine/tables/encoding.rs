//! Turns the fields of a vendor's event into terms.
//!
//! No field that changes an encoding is ignored. An error in a key of perf's own format refuses the whole file. An
//! error in any other key only makes its event [unusable](UNUSABLE), because directories with such errors must keep
//! loading.

use super::object::VendorObject;
use super::row::UNUSABLE;

/// The JSON keys that map directly to a term, each with its term.
const FIELDS: [(&str, &str); 12] = [
    ("countermask", "cmask"),
    ("invert", "inv"),
    ("edgedetect", "edge"),
    ("anythread", "any"),
    ("portmask", "ch_mask"),
    ("fcmask", "fc_mask"),
    ("nodetype", "type"),
    ("rdwrmask", "rdwrmask"),
    ("enallcores", "enallcores"),
    ("enallslices", "enallslices"),
    ("sliceid", "sliceid"),
    ("threadmask", "threadmask"),
];

/// The JSON keys that hold an event's code, each with its term.
const CODES: [(&str, &str); 3] =
    [("configcode", "config"), ("eventidcode", "eventid"), ("eventcode", "event")];

/// The other keys that change an encoding.
const OTHER_KEYS: [&str; 8] =
    ["umask", "umaskext", "umask2", "extsel", "equal", "filter_value", "msrindex", "msrvalue"];

/// The code by which Linux opens an uncore unit's fixed and free-running counters.
const FIXED_CODE: &str = "event=0xff";

fn is_encoding_key(key: &str) -> bool {
    encoding_keys().any(|known| known == key)
}

fn encoding_keys() -> impl Iterator<Item = &'static str> {
    CODES.iter().chain(&FIELDS).map(|&(key, _)| key).chain(OTHER_KEYS)
}

/// Refuses a key that is one typo away from a key in `meant`. A missing field is 0, so the typo would silently give
/// another event.
pub(crate) fn check_spelling<'a>(
    object: &VendorObject,
    meant: impl IntoIterator<Item = &'a str>,
) -> Result<(), String> {
    for meant in meant {
        let is_typo = |key: &&str| {
            key.len().abs_diff(meant.len()) <= 1
                && !is_encoding_key(key)
                && strsim::osa_distance(key, meant) == 1
        };
        if let Some(key) = object.keys().find(is_typo) {
            return Err(format!("{key:?} is not a key; did you mean {meant:?}?"));
        }
    }
    Ok(())
}

/// Whether any field says how to count the event. The output of `perf list --json` has none. perf's tables leave out a
/// code of 0, and then still name the event's counters or its package.
pub(crate) fn is_present(object: &VendorObject) -> bool {
    let implies_code_0 =
        |key| ["counter", "countertype", "perpkg", "filter", "sampleaftervalue"].contains(&key);
    object.keys().any(|key| is_encoding_key(key) || implies_code_0(key) || key == "archstdevent")
}

/// Whether the fields are too few to encode the event for Linux. Intel gives no code for an uncore unit's fixed and
/// free-running counters, and names some filters without a value.
pub(crate) fn is_incomplete(object: &VendorObject) -> bool {
    let names_a_filter = object.text("filter").is_some_and(is_filter_register);
    is_special_counter(object) || names_a_filter && object.field("filter_value") == Ok(0)
}

pub(crate) fn is_free_running(object: &VendorObject) -> bool {
    is_special_counter(object) && object.is("countertype", "freerun")
}

fn is_special_counter(object: &VendorObject) -> bool {
    let is_special = object.is("counter", "fixed") || object.is("countertype", "freerun");
    let is_core = |unit: &str| ["cpu", "core"].iter().any(|word| unit.to_ascii_lowercase().starts_with(word));
    is_special && object.text("unit").is_some_and(|unit| !is_core(unit)) && object.field("eventcode") == Ok(0)
}

/// Whether `filter` only names a register, as `CBoFilter0[23:17]` does, rather than setting it like `filter_state=1`.
fn is_filter_register(filter: &str) -> bool {
    filter.to_ascii_lowercase().contains("filter") && !filter.contains('=')
}

/// The terms of the event `name`. `standard` has the terms of the `ArchStdEvent` that it refers to, if any.
pub(crate) fn terms(object: &VendorObject, name: &str, standard: Option<&str>) -> Result<String, String> {
    match encode(object, name, standard) {
        Err(reason) if standard.is_some() => Ok(unusable(&reason)),
        outcome => outcome,
    }
}

pub(crate) fn unusable(reason: &str) -> String {
    format!("{UNUSABLE}{}", reason.replace(',', ";"))
}

fn encode(object: &VendorObject, name: &str, standard: Option<&str>) -> Result<String, String> {
    let mut terms = Vec::new();
    let mut umask = object.field("umask")?;
    let (code, extension) = (object.field("eventcode"), object.field("extsel"));
    for (key, term) in CODES {
        match object.number(key) {
            Ok(None) => {}
            Ok(Some(code)) if term == "event" => {
                terms.push(format!("event={:#x}", code | extension.clone()? << 8));
            }
            Ok(Some(code)) => terms.push(format!("{term}={code:#x}")),
            Err(reason) if terms.is_empty() => return Err(reason),
            Err(reason) => return Ok(unusable(&reason)),
        }
    }
    if terms.is_empty() {
        terms.push(standard.map_or(format!("event={:#x}", extension? << 8), str::to_owned));
    }
    let architectural = architectural_code(name, code.unwrap_or(0), umask);
    if is_free_running(object) {
        // The umask selects the counter, and only the driver knows the numbering.
        (terms, umask) = (vec![format!("{FIXED_CODE},umask=?")], 0);
    } else if is_special_counter(object) {
        (terms, umask) = (vec![FIXED_CODE.into()], 0);
    } else if let Some(code) = architectural {
        (terms, umask) = (vec![code.into()], 0);
    }

    let after_umask = terms.len();
    for (key, term) in FIELDS {
        if let value @ 1.. = object.field(key)? {
            terms.push(format!("{term}={value:#x}"));
        }
    }
    if name == "cpu_clk_unhalted.thread_any" && architectural.is_some() && object.field("anythread")? == 0 {
        terms.push("any=0x1".into());
    }
    if let Some(filter) = object.text("filter").filter(|filter| !is_note(filter)) {
        terms.push(filter.replace(' ', "").to_ascii_lowercase());
    }
    if let register @ 1.. = object.field("msrindex")? {
        let term = match register {
            0x1a6 | 0x1a7 | 0x3e0..=0x3e3 => "offcore_rsp",
            0x3f6 => "ldlat",
            0x3f7 => "frontend",
            _ => return Ok(unusable(&format!("no term is known for MSRIndex {register:#x}"))),
        };
        terms.push(format!("{term}={:#x}", object.field("msrvalue")?));
    }
    if let Err(reason) = add_intel_fields(object, &mut umask, &mut terms) {
        return Ok(unusable(&reason));
    }
    if umask != 0 {
        terms.insert(after_umask, format!("umask={umask:#x}"));
    }
    Ok(terms.join(","))
}

/// Whether a `Filter` holds one of Intel's remarks rather than terms.
fn is_note(filter: &str) -> bool {
    let words = ["na", "null", "0", "chnl", "fc, chnl"];
    let names_bits = filter.contains('[') && !filter.contains('=');
    words.iter().any(|word| filter.eq_ignore_ascii_case(word)) || names_bits || is_filter_register(filter)
}

/// Adds the fields that only Intel's own files have. perf's tables fold them into other fields.
fn add_intel_fields(object: &VendorObject, umask: &mut u64, terms: &mut Vec<String>) -> Result<(), String> {
    check_spelling(object, encoding_keys())?;
    let half = |key: &str| match object.field(key)? {
        value if value >> 32 == 0 => Ok(value),
        _ => Err(format!("the value of {key} has more than 32 bits")),
    };

    let extension = half("umaskext")? | half("umask2")?;
    // An IIO unit has its port and flow masks where others have the rest of the umask, and Intel states them twice.
    let masks = object.field("portmask")? << 4 | object.field("fcmask")? << 16;
    if masks == 0 {
        *umask |= extension << 8;
    } else if extension & !masks != 0 {
        terms.push(format!("config={:#x}", (extension & !masks) << 32));
    }

    if let value @ 1.. = object.field("equal")? {
        terms.push(format!("eq={value:#x}"));
    }
    if let value @ 1.. = half("filter_value")? {
        // Linux writes the low half of `config1` to the first filter register, and the high half to the second.
        let register = object.text("filter").unwrap_or_default().to_ascii_lowercase();
        match (register.contains("filter0"), register.contains("filter1")) {
            (true, false) => terms.push(format!("config1={value:#x}")),
            (false, true) => terms.push(format!("config1={:#x}", value << 32)),
            _ => return Err("it has a FILTER_VALUE, and its Filter does not name one register".into()),
        }
    }
    if object.field("msrindex")? == 0 && object.field("msrvalue")? != 0 {
        return Err("it has an MSRValue and no MSRIndex".into());
    }
    Ok(())
}

/// Intel gives its fixed-counter events pseudo-codes. perf opens them by their architectural codes instead.
pub(crate) fn architectural_code(name: &str, code: u64, umask: u64) -> Option<&'static str> {
    let (own_code, terms) = match name {
        "inst_retired.any" | "inst_retired.any_p" => (0xc0, "event=0xc0"),
        "cpu_clk_unhalted.thread" | "cpu_clk_unhalted.core" | "cpu_clk_unhalted.thread_any" => {
            (0x3c, "event=0x3c")
        }
        "cpu_clk_unhalted.ref" => (0x3c, "event=0x0,umask=0x3"),
        _ => return None,
    };
    // Bonnell's pseudo-code is 0xa. Any other code is meant as it stands.
    ([0, 0xa, own_code].contains(&code) && umask <= 3).then_some(terms)
}
