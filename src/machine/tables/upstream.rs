//! Reads event tables in the JSON format of perf's `pmu-events/arch`.
//!
//! The importer and `--events-dir` both read through this file, which the importer compiles on its own
//! beside `row.rs` and `text.rs`.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use serde_json::Value;
use serde_json::value::RawValue;

use super::row::{ANY_CORE, Row, number};
use crate::base::text::read_text;

/// A file that cannot be used, and why.
#[derive(Debug)]
pub(crate) struct Fault {
    pub path: PathBuf,
    pub line: Option<usize>,
    pub reason: String,
}

impl Fault {
    pub(crate) fn new(path: &Path, line: Option<usize>, reason: impl ToString) -> Self {
        Fault { path: path.to_owned(), line, reason: reason.to_string() }
    }
}

/// An architecture's standard events by name, which a model's file refers to with `ArchStdEvent`.
pub(crate) type Standard = HashMap<String, Row<String>>;

/// The JSON keys that become terms, with the term of each.
const FIELDS: [(&str, &str); 13] = [
    ("umask", "umask"),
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

/// The pairs of CPU id pattern and model folder in a `mapfile.csv`, in the file's order.
pub(crate) fn read_map(path: &Path) -> Result<Vec<(String, String)>, Fault> {
    let text = read_text(path).map_err(|error| Fault::new(path, None, error))?;
    let mut reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .comment(Some(b'#'))
        .trim(csv::Trim::All)
        .from_reader(text.as_bytes());
    let mut map = Vec::new();
    for record in reader.records() {
        let record = record.map_err(|error| Fault::new(path, None, error))?;
        let fault = |reason: String| Fault::new(path, record.position().map(|at| at.line() as usize), reason);
        match record.iter().collect::<Vec<_>>()[..] {
            ref cells if cells.iter().all(|cell| cell.is_empty()) => {}
            [title, ..] if title.eq_ignore_ascii_case("family-model") => {}
            [pattern, _, folder, ..] => {
                regex_lite::Regex::new(pattern)
                    .map_err(|error| fault(format!("bad CPU id pattern: {error}")))?;
                map.push((pattern.to_owned(), folder.to_owned()));
            }
            _ => {
                return Err(fault(
                    "expected a CPU id pattern, a version and a folder, with commas between".into(),
                ));
            }
        }
    }
    Ok(map)
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>, Fault> {
    let list =
        || std::fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>();
    let mut paths = list().map_err(|error| Fault::new(folder, None, error))?;
    // Editors and archivers leave hidden files such as `._cache.json` beside the real ones.
    paths.retain(|path| !path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")));
    paths.sort_unstable();
    Ok(paths)
}

/// The folders named `sys` below an architecture's, which hold the events of system PMUs.
pub(crate) fn system_folders(folder: &Path) -> Result<Vec<PathBuf>, Fault> {
    let mut found = Vec::new();
    for path in entries(folder)?.into_iter().filter(|path| path.is_dir() && !path.is_symlink()) {
        if path.ends_with("sys") { found.push(path) } else { found.extend(system_folders(&path)?) }
    }
    Ok(found)
}

/// The events in the JSON files directly inside `folder`, sorted. Of two with one name and PMU, the first stays.
pub(crate) fn read_folder(folder: &Path, standard: &Standard) -> Result<Vec<Row<String>>, Fault> {
    let mut rows = Vec::new();
    for path in entries(folder)? {
        let is_json = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
        let topic = path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase().replace('-', " ");
        if is_json && !topic.ends_with("metricgroups") {
            let text = read_text(&path).map_err(|error| Fault::new(&path, None, error))?;
            let read = read_events(&text, &topic, standard);
            rows.extend(read.map_err(|(line, reason)| Fault::new(&path, Some(line), reason))?);
        }
    }
    rows.sort_by(|a, b| a.borrowed().order().cmp(&b.borrowed().order()));
    rows.dedup_by(|a, b| a.borrowed().order() == b.borrowed().order());
    Ok(rows)
}

/// The events in one file's text, or the line and cause of its first fault.
pub(crate) fn read_events(
    text: &str,
    topic: &str,
    standard: &Standard,
) -> Result<Vec<Row<String>>, (usize, String)> {
    let objects: Vec<&RawValue> =
        serde_json::from_str(text).map_err(|error| (error.line(), error.to_string()))?;
    let mut rows = Vec::new();
    for object in objects {
        let row = Object::parse(object.get()).and_then(|object| object.row(topic, standard));
        rows.extend(row.map_err(|reason| {
            let offset = object.get().as_ptr().addr() - text.as_ptr().addr();
            (text[..offset].matches('\n').count() + 1, reason)
        })?);
    }
    Ok(rows)
}

/// One JSON object, with its keys in lower case and its values as text.
struct Object(BTreeMap<String, String>);

impl Object {
    fn parse(json: &str) -> Result<Self, String> {
        let members: BTreeMap<String, Value> =
            serde_json::from_str(json).map_err(|_| "each entry of the list must be a JSON object")?;
        let texts = members.into_iter().filter_map(|(key, value)| {
            let text = match value {
                Value::Null => return None,
                Value::String(text) => text.trim().to_owned(),
                Value::Bool(flag) => u8::from(flag).to_string(),
                other => other.to_string(),
            };
            (!text.is_empty()).then(|| (key.trim().to_ascii_lowercase(), text))
        });
        Ok(Object(texts.collect()))
    }

    fn text(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    /// Intel lists alternatives, as in `0xB7, 0xBB`. The kernel swaps to the others by itself.
    fn number(&self, key: &str) -> Result<Option<u64>, String> {
        let Some(text) = self.text(key) else { return Ok(None) };
        let has_alternatives = ["eventcode", "umask", "msrindex"].contains(&key);
        let first = text.split_once(',').filter(|_| has_alternatives).map_or(text, |(first, _)| first);
        number(first.trim()).map(Some).ok_or_else(|| format!("the value {text:?} of {key} is not a number"))
    }

    fn terms(&self) -> Result<String, String> {
        let mut terms = if let Some(config) = self.number("configcode")? {
            format!("config={config:#x}")
        } else if let Some(id) = self.number("eventidcode")? {
            format!("eventid={id:#x}")
        } else {
            let code = self.number("eventcode")?.unwrap_or(0) | self.number("extsel")?.unwrap_or(0) << 8;
            format!("event={code:#x}")
        };
        for (key, term) in FIELDS {
            if let Some(value @ 1..) = self.number(key)? {
                terms += &format!(",{term}={value:#x}");
            }
        }
        if let Some(filter) = self.text("filter") {
            terms += &format!(",{}", filter.replace(' ', "").to_ascii_lowercase());
        }
        if let Some(register @ 1..) = self.number("msrindex")? {
            let term = match register {
                0x1a6 | 0x1a7 | 0x3e0..=0x3e3 => "offcore_rsp",
                0x3f6 => "ldlat",
                0x3f7 => "frontend",
                _ => return Err(format!("no term is known for MSRIndex {register:#x}")),
            };
            terms += &format!(",{term}={:#x}", self.number("msrvalue")?.unwrap_or(0));
        }
        Ok(terms)
    }

    /// `None` for an object that is no event, such as a metric or a count of counters.
    fn row(&self, topic: &str, standard: &Standard) -> Result<Option<Row<String>>, String> {
        // A missing code means 0, so a slip in one of these keys would silently give another event.
        for meant in ["eventcode", "configcode", "umask"] {
            if let Some(key) = self.0.keys().find(|key| strsim::osa_distance(key, meant) == 1) {
                return Err(format!("{key:?} is not a key; did you mean {meant:?}?"));
            }
        }
        let is_metric = self.0.keys().any(|key| key.starts_with("metric"));
        let mut row = match (self.text("archstdevent"), self.text("eventname")) {
            (Some(name), _) => match standard.get(&name.to_ascii_lowercase()) {
                Some(row) => row.clone(),
                None if is_metric || topic.contains("metric") => return Ok(None),
                None => return Err(format!("the architecture has no standard event {name:?}")),
            },
            (None, Some(_)) => Row { pmu: ANY_CORE.into(), terms: self.terms()?, ..Row::default() },
            (None, None) if self.text("eventcode").is_some() => {
                return Err("an event has no EventName".into());
            }
            (None, None) => return Ok(None),
        };
        row.topic = topic.into();
        if let Some(name) = self.text("eventname") {
            row.name = name.to_ascii_lowercase();
        }
        if let Some(unit) = self.text("unit") {
            row.pmu = pmu_of_unit(unit);
        }
        if let Some(period) = self.number("sampleaftervalue")? {
            row.period = period.try_into().map_err(|_| "SampleAfterValue is too large")?;
        }
        if let Some(counters) = self.text("counter") {
            row.counters = counters.to_ascii_lowercase().replace("counter", "").replace(' ', "");
        }
        if let Some(text) = self.text("scaleunit") {
            let is_number = |end: &usize| text.get(..*end).is_some_and(|scale| scale.parse::<f64>().is_ok());
            let end =
                (1..=text.len().min(64)).rev().find(is_number).ok_or("ScaleUnit must start with a number")?;
            (row.scale, row.unit) = (text[..end].into(), text[end..].trim().into());
        }
        if let Some(compat) = self.text("compat") {
            regex_lite::Regex::new(compat).map_err(|error| format!("bad Compat pattern: {error}"))?;
            row.compat = compat.into();
        }
        if let Some(description) = self.text("briefdescription").or(self.text("publicdescription")) {
            row.description = description.into();
        }
        row.per_package |= self.number("perpkg")?.is_some_and(|flag| flag != 0);
        row.deprecated |= self.number("deprecated")?.is_some_and(|flag| flag != 0);
        if let Some(terms) = architectural_terms(&row.name) {
            (row.terms, row.period) = (terms.into(), 2_000_003);
        }
        row.borrowed().validate()?;
        Ok(Some(row))
    }
}

/// Intel gives its fixed-counter events pseudo-codes. perf opens them by their architectural codes instead.
fn architectural_terms(name: &str) -> Option<&'static str> {
    match name {
        "inst_retired.any" | "inst_retired.any_p" => Some("event=0xc0"),
        "cpu_clk_unhalted.thread" | "cpu_clk_unhalted.core" => Some("event=0x3c"),
        "cpu_clk_unhalted.thread_any" => Some("event=0x3c,any=0x1"),
        "cpu_clk_unhalted.ref" => Some("event=0x0,umask=0x3"),
        _ => None,
    }
}

/// The kernel's name for the PMU that a vendor calls `unit`.
fn pmu_of_unit(unit: &str) -> String {
    let unit = unit.to_ascii_lowercase();
    let known = match unit.as_str() {
        "core" | "cpu" | "default_core" => ANY_CORE,
        "cbo" => "uncore_cbox",
        "sbo" => "uncore_sbox",
        "qpi ll" => "uncore_qpi",
        "upi ll" => "uncore_upi",
        "imph-u" => "uncore_arb",
        "l3pmc" => "amd_l3",
        "dfpmc" => "amd_df",
        "umcpmc" => "amd_umc",
        "cpu-m-cf" => "cpum_cf",
        "cpu-m-sf" => "cpum_sf",
        "pai-crypto" => "pai_crypto",
        "pai-ext" => "pai_ext",
        name if ["cpu_", "hisi_", "imx", "ali_", "arm_", "uncore_"].iter().any(|p| name.starts_with(p)) => {
            name
        }
        name => return format!("uncore_{name}"),
    };
    known.into()
}
