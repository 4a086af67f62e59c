//! Gathers what `evc explain` says of a name. The structs are also its JSON.

use serde::Serialize;

use super::descriptions::{Description, Descriptions, meaning_of};
use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Diagnostic, Error, Kind, Result};
use crate::base::generic::Generic;
use crate::base::limits;
use crate::machine::Machine;
use crate::machine::pmu::Role;
use crate::machine::tables::meanings::Meaning;
use crate::machine::tracepoints::TracepointField;
use crate::metric::lookup::MetricLookup;
use crate::metric::resolved::Metric;
use crate::query::list::listing::{Listed, Source};

#[derive(Serialize)]
pub(super) struct Explanation {
    pub name: String,
    #[serde(flatten)]
    pub facts: Facts,
    /// evc's own lines, which a language model wrote.
    pub meaning: Option<&'static str>,
    pub advice: Option<&'static str>,
    pub description: Option<String>,
    pub description_source: Option<&'static str>,
    /// The names of the events to sample to find the code.
    pub sample_with: Vec<String>,
    /// An expression for those of them that this machine has.
    pub sample_expression: Option<String>,
    pub problem: Option<Diagnostic>,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub(super) enum Facts {
    Metric(MetricFacts),
    Group(GroupFacts),
    Event(EventFacts),
}

#[derive(Serialize)]
pub(super) struct MetricFacts {
    pub core_type: Option<String>,
    pub formula: Option<String>,
    pub written_formula: String,
    pub scale: f64,
    pub unit: String,
    pub threshold: Option<String>,
    pub groups: Vec<String>,
    pub level: Option<u32>,
    pub parent: Option<String>,
    pub children: Vec<String>,
}

#[derive(Serialize)]
pub(super) struct GroupFacts {
    /// The top-down metric whose children the group holds.
    pub parent: Option<String>,
    pub metrics: Vec<Member>,
}

#[derive(Serialize)]
pub(super) struct Member {
    pub name: String,
    pub core_type: Option<String>,
    /// evc's meaning, or else the vendor's description.
    pub summary: Option<String>,
    pub available: bool,
}

#[derive(Default, Serialize)]
pub(super) struct EventFacts {
    pub source: &'static str,
    pub pmu: Option<String>,
    pub aliases: Vec<&'static str>,
    pub encoding: String,
    pub unit: String,
    pub topic: String,
    pub counters: String,
    pub deprecated: bool,
    /// `None` unless it is a tracepoint whose format can be read.
    pub fields: Option<Vec<TracepointField>>,
    /// The metrics whose formulas name it.
    pub metrics: Vec<String>,
}

impl Explanation {
    fn new(name: &str, facts: Facts, meaning: Option<Meaning>, description: Option<Description<'_>>) -> Self {
        Explanation {
            name: name.into(),
            facts,
            meaning: meaning.map(|meaning| meaning.text),
            advice: meaning.map(|meaning| meaning.advice),
            description: description.map(|found| found.text.into()),
            description_source: description.map(|found| found.source),
            sample_with: Vec::new(),
            sample_expression: None,
            problem: None,
        }
    }
}

pub(super) fn all(
    machine: &Machine,
    names: &[String],
    descriptions: &Descriptions,
) -> Result<Vec<Explanation>> {
    let explainer = Explainer { machine, descriptions, metrics: MetricLookup::new(machine)? };
    let mut all = Vec::new();
    for name in names.iter().map(|name| name.trim()) {
        if name.is_empty() || name.len() > limits::NAME_BYTES {
            return Err(Error::error(Kind::Syntax, format!("{} is not a name", quote(name))));
        }
        let mut own =
            Vec::from_iter(explainer.metrics.named(name)?.iter().map(|metric| explainer.metric(metric)));
        own.extend(explainer.group(name)?);
        own.extend(explainer.events(name)?);
        if own.is_empty() {
            return Err(explainer.unknown(name));
        }
        all.extend(own);
    }
    Ok(all)
}

struct Explainer<'a> {
    machine: &'a Machine,
    descriptions: &'a Descriptions,
    metrics: MetricLookup,
}

impl Explainer<'_> {
    fn metric(&self, metric: &Metric) -> Explanation {
        let hierarchy = &self.metrics.hierarchy;
        let facts = MetricFacts {
            core_type: metric.core_type().map(Into::into),
            formula: metric.formula(),
            written_formula: metric.written_formula().into(),
            scale: metric.scale(),
            unit: metric.unit().into(),
            threshold: metric.threshold().map(Into::into),
            groups: metric.groups().map(Into::into).collect(),
            level: metric.level(),
            parent: hierarchy.lineage(metric).and_then(|names| names.into_iter().nth_back(1)).map(Into::into),
            children: hierarchy.children(metric).map(Into::into).collect(),
        };
        let description = self.descriptions.of_metric(self.machine, metric);
        let expressions = metric.sampling_expressions(self.machine);
        Explanation {
            sample_with: metric.sample_with(),
            sample_expression: (!expressions.is_empty()).then(|| expressions.join(",")),
            problem: metric.problem().cloned(),
            ..Explanation::new(metric.name(), Facts::Metric(facts), metric.meaning(), description)
        }
    }

    fn group(&self, name: &str) -> Result<Option<Explanation>> {
        let members = self.metrics.members(name)?;
        let Some(name) =
            members.iter().flat_map(Metric::groups).find(|group| group.eq_ignore_ascii_case(name))
        else {
            return Ok(None);
        };
        let member = |metric: &Metric| {
            let ours = metric.meaning().map(|meaning| meaning.text);
            let summary = ours.or_else(|| Some(self.descriptions.of_metric(self.machine, metric)?.text));
            Member {
                name: metric.name().into(),
                core_type: metric.core_type().map(Into::into),
                summary: summary.map(Into::into),
                available: metric.problem().is_none(),
            }
        };
        let parents = self.metrics.named(name.strip_suffix("_group").unwrap_or_default())?;
        let parent = parents.first().map(|parent| parent.name().to_owned());
        let facts = Facts::Group(GroupFacts { parent, metrics: members.iter().map(member).collect() });
        let description =
            self.machine.platform().table().group_description(name).and_then(Description::of_directory);
        Ok(Some(Explanation::new(name, facts, None, description)))
    }

    /// The events called `text`. It may have a PMU and modifiers, as the rows of `evc stat` do.
    fn events(&self, text: &str) -> Result<Vec<Explanation>> {
        let (pmu, name) = match text.split('/').collect::<Vec<_>>()[..] {
            [pmu, name, _] => (Some(pmu), name),
            _ => (None, text),
        };
        let mut found = self.events_named(name, pmu)?;
        if let Some((bare, _modifiers)) = name.rsplit_once(':')
            && found.is_empty()
            && self.machine.assuming_core_pmu().compile(text).is_ok()
        {
            found = self.events_named(bare, pmu)?;
        }
        Ok(found)
    }

    fn events_named(&self, name: &str, pmu: Option<&str>) -> Result<Vec<Explanation>> {
        let generic = Generic::named(name);
        let mut spellings = vec![name.to_owned()];
        spellings.extend(generic.map(Generic::name));
        spellings
            .extend(generic.iter().flat_map(|generic| generic.spellings()).map(|&other| other.to_owned()));
        let spellings = Vec::from_iter(spellings.iter().map(String::as_str));

        let listing = self.machine.list(if generic.is_some() { "" } else { name })?;
        let is_meant = |event: &&Listed<'_>| {
            spellings.iter().any(|spelling| spelling.eq_ignore_ascii_case(event.name()))
                && pmu.is_none_or(|pmu| pmu == event.pmu() || crate::machine::names::family(pmu) == event.pmu())
                // As in an expression, a generic name without a PMU is not an uncore PMU's event.
                && (generic.is_none() || pmu.is_some() || meaning_of(self.machine, event).is_some())
        };
        let mut found: Vec<&Listed<'_>> = Vec::new();
        for event in listing.events().iter().filter(is_meant) {
            // A PMU may list a generic event under two of its spellings.
            if found.iter().all(|known| known.pmu() != event.pmu()) {
                found.push(event);
            }
        }
        let readers = self.metrics.readers_of(&spellings);
        Ok(match generic {
            Some(generic) if found.is_empty() && pmu.is_none() => {
                vec![self.missing_generic(generic, readers)]
            }
            _ => found.into_iter().map(|event| self.event(event, readers.clone())).collect(),
        })
    }

    fn event(&self, event: &Listed<'_>, readers: Vec<String>) -> Explanation {
        let is_tracepoint = event.source() == Source::Tracepoint;
        let facts = EventFacts {
            source: event.source().as_str(),
            pmu: Some(event.pmu().into()),
            aliases: event.aliases().to_vec(),
            encoding: event.encoding().into(),
            unit: event.unit().into(),
            topic: event.topic().into(),
            counters: event.counters().into(),
            deprecated: event.is_deprecated(),
            fields: if is_tracepoint { self.machine.tracepoint_fields(event.name()).ok() } else { None },
            metrics: readers,
        };
        let (meaning, description) =
            (meaning_of(self.machine, event), self.descriptions.of_event(self.machine, event));
        let sample_expression = self.sampling_expression(event);
        Explanation {
            sample_with: sample_expression.iter().map(|_| event.name().to_owned()).collect(),
            sample_expression,
            ..Explanation::new(event.name(), Facts::Event(facts), meaning, description)
        }
    }

    /// `None` for an event that belongs to no instruction, such as an uncore event or one of Intel's top-down shares.
    fn sampling_expression(&self, event: &Listed<'_>) -> Option<String> {
        let list = self.machine.compile(&event.expression()).ok()?;
        let own = list.events().find(|own| !own.is_added())?;
        match event.source() {
            Source::Software if ["dummy", "bpf-output"].contains(&event.name()) => None,
            Source::Software | Source::Tracepoint => Some(event.expression()),
            _ if own.resolved().pmu.role == Role::Core && !own.class().is_topdown() => {
                Some(event.expression() + "P")
            }
            _ => None,
        }
    }

    /// A generic event means the same on a machine that lacks it.
    fn missing_generic(&self, generic: Generic, readers: Vec<String>) -> Explanation {
        let name = generic.name();
        let facts = Facts::Event(EventFacts { source: "generic", metrics: readers, ..EventFacts::default() });
        let lacking = || Error::error(Kind::Unsupported, "the driver of this CPU does not have it");
        Explanation {
            problem: Some(self.machine.compile_untyped(&name).err().unwrap_or_else(lacking)),
            ..Explanation::new(&name, facts, Meaning::of_event(&name), None)
        }
    }

    fn unknown(&self, name: &str) -> Error {
        let message = format!("this machine has no metric, group or named event {}", quote(name));
        let as_event = match self.machine.compile(name) {
            Ok(_) => {
                return Error::error(Kind::UnknownEvent, message).with_help(
                    "`evc parse` shows what an expression opens, and `evc decode` names a raw code",
                );
            }
            Err(error) if matches!(error.kind(), Kind::Permission | Kind::File) => return error,
            Err(error) => error,
        };
        let suggestions =
            self.metrics.suggestions(name).into_iter().chain(as_event.suggestions().map(str::to_owned));
        let mut error = Error::error(Kind::UnknownMetric, message).suggesting(suggestions);
        if let Some(model) = MetricLookup::machine_with(name) {
            error = error.with_help(format!("other CPUs have it: try `--machine {model}`"));
        } else if error.suggestions().next().is_none() {
            // The compiler knows why an event is missing, and which CPUs have it.
            error = as_event.help().fold(error.with_help(as_event.message()), Error::with_help);
        }
        error.with_help("`evc list` finds names by words, such as \"tlb miss\"")
    }
}
