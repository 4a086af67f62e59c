//! Counts, metrics' values, and the answers of a check.

use std::borrow::Cow;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

use crate::backend::count::counts::{Counts, Total};
use crate::backend::count::reading::{Reading, State};
use crate::base::diagnostic::Diagnostic;
use crate::metric::value::MetricValue;
use crate::query::fit::answer::{Fit, GroupFit, Verdict};

serialize_as!(State, |state: &State| state.as_str());
serialize_as!(Verdict, |verdict: &Verdict| verdict.as_str());
serialize_as!(Reading, ReadingShape::of);
serialize_as!(Total<'_>, TotalShape::of);
serialize_as!(Counts, CountsShape::of);
serialize_as!(MetricValue, ValueShape::of);
serialize_as!(GroupFit, GroupFitShape::of);
serialize_as!(Fit, FitShape::of);

#[derive(Serialize, Deserialize)]
struct ReadingShape {
    count: Option<u64>,
    /// Earlier releases did not write this key.
    parts: Option<usize>,
    raw: u64,
    state: State,
    time_enabled: u64,
    time_running: u64,
    value: Option<f64>,
}

impl ReadingShape {
    fn of(reading: &Reading) -> Self {
        ReadingShape {
            count: reading.count(),
            parts: Some(reading.parts()),
            raw: reading.raw(),
            state: reading.state(),
            time_enabled: reading.time_enabled(),
            time_running: reading.time_running(),
            value: reading.value(),
        }
    }
}

impl<'de> Deserialize<'de> for Reading {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let ReadingShape { count, parts, raw, state, time_enabled, time_running, value } =
            ReadingShape::deserialize(deserializer)?;
        Reading::restored(state, raw, count.zip(value), [time_enabled, time_running], parts.unwrap_or(1))
            .ok_or_else(|| D::Error::custom(format!("a reading that is {state} needs a count and a value")))
    }
}

#[derive(Serialize)]
struct TotalShape<'a> {
    cgroup: Option<Cow<'a, str>>,
    name: String,
    #[serde(flatten)]
    reading: Reading,
    unit: &'a str,
}

impl<'a> TotalShape<'a> {
    fn of(&total: &Total<'a>) -> Self {
        TotalShape {
            cgroup: total.parts().find_map(|part| part.cgroup()).map(|path| path.to_string_lossy()),
            name: total.name(),
            reading: total.reading(),
            unit: total.event().unit(),
        }
    }
}

#[derive(Serialize)]
struct CountsShape<'a> {
    elapsed: f64,
    notes: Vec<Diagnostic>,
    totals: Vec<Total<'a>>,
}

impl<'a> CountsShape<'a> {
    fn of(counts: &'a Counts) -> Self {
        CountsShape {
            elapsed: counts.elapsed().as_secs_f64(),
            notes: counts.notes(),
            totals: counts.totals().collect(),
        }
    }
}

#[derive(Serialize)]
struct ValueShape<'a> {
    cause: Option<&'a str>,
    core_type: Option<&'a str>,
    exceeds_threshold: Option<bool>,
    implausibility: Option<&'a str>,
    name: String,
    state: State,
    unit: &'a str,
    value: Option<f64>,
}

impl<'a> ValueShape<'a> {
    fn of(value: &'a MetricValue) -> Self {
        ValueShape {
            cause: value.cause(),
            core_type: value.metric().core_type(),
            exceeds_threshold: value.exceeds_threshold(),
            implausibility: value.implausibility(),
            name: value.name(),
            state: value.state(),
            unit: value.metric().unit(),
            value: value.value(),
        }
    }
}

#[derive(Serialize)]
struct GroupFitShape<'a> {
    can_run: bool,
    reason: &'a Diagnostic,
    share: Option<f64>,
    verdict: Verdict,
}

impl<'a> GroupFitShape<'a> {
    fn of(group: &'a GroupFit) -> Self {
        GroupFitShape {
            can_run: group.can_run(),
            reason: group.reason(),
            share: group.share(),
            verdict: group.verdict(),
        }
    }
}

#[derive(Serialize)]
struct FitShape<'a> {
    groups: &'a [GroupFit],
    notes: &'a [Diagnostic],
    verdict: Verdict,
}

impl<'a> FitShape<'a> {
    fn of(fit: &'a Fit) -> Self {
        FitShape { groups: fit.groups(), notes: fit.notes(), verdict: fit.verdict() }
    }
}
