//! Turns each format of vendors' JSON files into a list of objects with perf's keys.
//!
//! | Publisher | Shape |
//! |---|---|
//! | perf | `[{"EventName": ...}]` |
//! | Intel's `perfmon` | `{"Header": ..., "Events": [{"EventName": ...}]}` |
//! | Arm's `data` | `{"cpuid": ..., "events": [{"name": ..., "code": ...}]}` |
//! | Arm's telemetry solution | `{"product_configuration": ..., "events": {NAME: {"code": ...}}, "metrics": ...}` |

use serde_json::value::RawValue;

use super::object::{Members, VendorObject};
use super::row::{ANY_CORE, number};

/// The CPUs that a file is for, as far as its content tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Audience {
    Any,
    /// An Intel CPU. Only the file's name and Intel's map say which.
    Intel,
    /// Any core of 64-bit Arm.
    ArmCommon,
    /// One Arm core, from this variant and revision on.
    ArmCore {
        implementer: u64,
        part: u64,
        version: u64,
    },
    /// The file has no events, or only those of CPUs that evc does not support.
    Nobody,
}

impl Audience {
    /// How well one of Arm's files suits the core whose id register is `midr`; the largest is best. Returns `None` for
    /// any other file.
    pub(crate) fn closeness(self, midr: Option<u64>) -> Option<i64> {
        let midr = midr?;
        match self {
            Audience::ArmCommon => Some(i64::MIN),
            Audience::ArmCore { implementer, part, version }
                if (implementer, part) == (midr >> 24 & 0xff, midr >> 4 & 0xfff) =>
            {
                let own = midr >> 16 & 0xf0 | midr & 0xf;
                Some(if version <= own { version as i64 } else { -(version as i64) })
            }
            _ => None,
        }
    }
}

pub(crate) struct Document {
    pub audience: Audience,
    /// The objects, each with its offset in the text.
    pub entries: Vec<(usize, VendorObject)>,
}

/// A line number, and what is wrong in that line.
pub(crate) struct LineError {
    pub line: usize,
    pub reason: String,
}

struct DocumentReader<'a> {
    text: &'a str,
}

pub(crate) fn parse(text: &str) -> Result<Document, LineError> {
    let reader = DocumentReader { text };
    if !text.trim_start().starts_with('{') {
        return Ok(Document { audience: Audience::Any, entries: reader.list(text)? });
    }
    let mut members = Members::new();
    for (key, &value) in &reader.decode::<Members<'_>>(text)? {
        members.insert(key.trim().to_ascii_lowercase(), value);
    }
    let has = |key: &str| members.contains_key(key);
    match members.get("events") {
        Some(events) if has("product_configuration") => reader.telemetry(&members, events),
        Some(events) if has("cpuid") || has("_type") || has("architecture") => reader.arm(events),
        Some(events) => Ok(Document { audience: Audience::Intel, entries: reader.list(events.get())? }),
        // Vendors keep other files beside their events: Intel's own metrics and latencies, and Arm's schemas.
        None if has("header") || has("platform") || has("$schema") => {
            Ok(Document { audience: Audience::Nobody, entries: Vec::new() })
        }
        None => Err(LineError {
            line: 1,
            reason: "expected a list of events, or an object with one under `Events`".into(),
        }),
    }
}

impl<'a> DocumentReader<'a> {
    /// In this method and those below, `part` must be a slice of `self.text`.
    fn offset(&self, part: &str) -> usize {
        part.as_ptr().addr() - self.text.as_ptr().addr()
    }

    fn lines_before(&self, part: &str) -> usize {
        self.text[..self.offset(part)].matches('\n').count()
    }

    fn decode<T: serde::Deserialize<'a>>(&self, part: &'a str) -> Result<T, LineError> {
        serde_json::from_str(part).map_err(|error| LineError {
            line: self.lines_before(part) + error.line(),
            reason: error.to_string(),
        })
    }

    fn object(&self, part: &str) -> Result<(usize, VendorObject), LineError> {
        let object = VendorObject::parse(part)
            .map_err(|reason| LineError { line: self.lines_before(part) + 1, reason })?;
        Ok((self.offset(part), object))
    }

    fn list(&self, part: &'a str) -> Result<Vec<(usize, VendorObject)>, LineError> {
        let objects: Vec<&RawValue> = self.decode(part)?;
        objects.into_iter().map(|object| self.object(object.get())).collect()
    }

    fn arm(&self, events: &'a RawValue) -> Result<Document, LineError> {
        let (_, head) = self.object(self.text)?;
        let audience = match head.number("cpuid").map_err(|reason| LineError { line: 1, reason })? {
            Some(id) => Audience::ArmCore { implementer: id >> 12, part: id & 0xfff, version: 0 },
            None if head.text("architecture").is_some_and(|name| name.starts_with("armv7")) => {
                Audience::Nobody
            }
            None => Audience::ArmCommon,
        };
        let mut entries = Vec::new();
        for (offset, event) in self.list(events.get())? {
            entries
                .extend(event.text("name").and_then(|name| arm_event(name, &event)).map(|new| (offset, new)));
        }
        Ok(Document { audience, entries })
    }

    fn telemetry(&self, members: &Members<'a>, events: &'a RawValue) -> Result<Document, LineError> {
        let (_, product) = self.object(members["product_configuration"].get())?;
        let id = |key| product.text(key).and_then(number);
        let Some((implementer, part)) = id("implementer").zip(id("part_num")) else {
            return Ok(Document { audience: Audience::Nobody, entries: Vec::new() });
        };
        let nibble = |key| id(key).unwrap_or(0) & 0xf;
        let version = nibble("major_revision") << 4 | nibble("minor_revision");

        let mut entries = Vec::new();
        for (name, event) in &self.decode::<Members<'_>>(events.get())? {
            let (offset, event) = self.object(event.get())?;
            entries.extend(arm_event(name, &event).map(|new| (offset, new)));
        }
        let groups = metric_groups(members);
        let metrics: Option<Members<'_>> =
            members.get("metrics").map(|all| self.decode(all.get())).transpose()?;
        for (name, metric) in &metrics.unwrap_or_default() {
            let (offset, metric) = self.object(metric.get())?;
            entries.push((offset, arm_metric(name, &metric, &groups)));
        }
        Ok(Document { audience: Audience::ArmCore { implementer, part, version }, entries })
    }
}

/// Converts one of Arm's events. Returns `None` for a signal that has no code, and so cannot be counted.
fn arm_event(name: &str, event: &VendorObject) -> Option<VendorObject> {
    let mut new = VendorObject::default();
    new.set("eventcode", event.text("code")?);
    new.set("eventname", &name.trim().replace(' ', "_"));
    new.set("briefdescription", event.text("title").or(event.text("description")).unwrap_or_default());
    Some(new)
}

/// The metric groups of a telemetry file, each with the names of its metrics. A malformed group is skipped.
fn metric_groups(file: &Members<'_>) -> Vec<(String, Vec<String>)> {
    fn inside<'a>(value: Option<&&'a RawValue>) -> Members<'a> {
        value.and_then(|value| serde_json::from_str(value.get()).ok()).unwrap_or_default()
    }
    let names_in = |group| {
        let members: Vec<&RawValue> = serde_json::from_str(inside(Some(group)).get("metrics")?.get()).ok()?;
        Some(members.into_iter().filter_map(|name| serde_json::from_str(name.get()).ok()).collect())
    };
    let groups = inside(inside(file.get("groups")).get("metrics"));
    groups.iter().filter_map(|(name, group)| Some((name.clone(), names_in(group)?))).collect()
}

fn arm_metric(name: &str, metric: &VendorObject, groups: &[(String, Vec<String>)]) -> VendorObject {
    let groups = groups.iter().filter(|(_, metrics)| metrics.iter().any(|member| member == name));
    let mut new = VendorObject::default();
    new.set("metricname", name);
    new.set("metricexpr", metric.text("formula").unwrap_or_default());
    new.set("metricgroup", &groups.map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(";"));
    new.set("scaleunit", &format!("1{}", metric.text("units").unwrap_or_default()));
    new.set("briefdescription", metric.text("title").unwrap_or_default());
    new
}

/// The PMU of the core events in Intel's file `stem`. The events do not name it, and a hybrid CPU has a file for each
/// core type. `role` from Intel's map decides, or else the core's name in the file name: `alderlake_gracemont_core`.
pub(crate) fn intel_core_pmu(stem: &str, role: Option<&str>) -> &'static str {
    match role.map(str::to_ascii_lowercase).as_deref() {
        Some("core") => "cpu_core",
        Some("atom") => "cpu_atom",
        Some("lowpower_atom") => "cpu_lowpower",
        Some(_) => ANY_CORE,
        None => match stem.split('_').collect::<Vec<_>>()[..] {
            ["arrowlake", "crestmont", ..] => "cpu_lowpower",
            [_, core, _, ..] if core.ends_with("cove") => "cpu_core",
            [_, core, _, ..] if core.ends_with("mont") || core.ends_with("wolf") => "cpu_atom",
            _ => ANY_CORE,
        },
    }
}
