//! Attrs for a program that calls `perf_event_open` itself, and a note for all that was written and that no attr holds.

use std::ffi::CString;
use std::os::unix::ffi::OsStringExt;

use crate::backend::plan::Plan;
use crate::backend::plan::sampling::options::Sampling;
use crate::backend::plan::target::Target;
use crate::base::attr::abi::read;
use crate::base::attr::{Attr, Field};
use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Diagnostic, Kind, Notes, Result};
use crate::compile::class::Class;
use crate::compile::events::{Event, EventList};
use crate::compile::ir::Location;
use crate::compile::lower::names::BUILT_IN;
use crate::compile::syntax::modifiers::Modifier;

/// The attr and the leader of each event of a list.
#[derive(Debug)]
pub struct Attrs {
    /// `None` for a tool event.
    attrs: Vec<Option<Attr>>,
    leaders: Vec<usize>,
    notes: Vec<Diagnostic>,
    /// The paths and the functions that the attrs of probes point to.
    probe_names: Vec<CString>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Counting,
    Sampling,
}

impl Attrs {
    /// The attrs as the expression gives them.
    pub fn for_counting(list: &EventList) -> Result<Attrs> {
        Attrs::as_written(list).completed(list, Purpose::Counting)
    }

    /// The attrs of a sampling plan, with every sampling term applied.
    pub fn for_sampling(list: &EventList) -> Result<Attrs> {
        let plan = Plan::sampling(list, &Target::system(), &Sampling::new())?;
        let mut own = Attrs { notes: plan.notes().to_vec(), ..Attrs::as_written(list) };
        // A member stands alone on CPUs that its leader does not cover. Its calls behind the leader are taken last.
        let (members, leaders): (Vec<_>, Vec<_>) =
            plan.calls().iter().partition(|call| call.leader().is_some());
        for call in leaders.into_iter().chain(members) {
            let mut attr = call.attr().clone();
            attr.set(Field::DISABLED, false);
            // Kernels before 6.0 refuse this bit, and nothing will fall back.
            attr.clear_bits(Field::READ_FORMAT, read::LOST);
            own.attrs[call.event()] = Some(attr);
            own.leaders[call.event()] = call.leader().map_or(call, |leader| &plan.calls()[leader]).event();
        }
        own.completed(list, Purpose::Sampling)
    }

    fn as_written(list: &EventList) -> Attrs {
        Attrs {
            attrs: list.events().map(|event| event.attr().cloned()).collect(),
            leaders: list.events().map(Event::leader).collect(),
            notes: Vec::new(),
            probe_names: Vec::new(),
        }
    }

    /// Adds what opening would: a probe's place, and inheritance.
    fn completed(mut self, list: &EventList, purpose: Purpose) -> Result<Attrs> {
        let mut notes = Notes::default();
        for event in list.events() {
            let Some(attr) = &mut self.attrs[event.index()] else { continue };
            if let Some(name) = probe_name(event)? {
                attr.set(Field::CONFIG1, name.as_ptr().expose_provenance() as u64);
                self.probe_names.push(name);
            }
            let is_inherited = is_inherited(list, &self.leaders, event);
            attr.set(Field::INHERIT, is_inherited);
            for note in left_out(event, is_inherited, purpose) {
                notes.merge(list.point(note, event.id()));
            }
        }
        self.notes.extend(notes.0);
        Ok(self)
    }

    /// The attr of the event at `index`. A probe's attr points into `self`.
    pub fn attr(&self, index: usize) -> Option<&Attr> {
        self.attrs.get(index)?.as_ref()
    }

    /// The position of the leader of the event at `index`.
    pub fn leader(&self, index: usize) -> usize {
        self.leaders[index]
    }

    /// What the attrs leave out.
    pub fn notes(&self) -> &[Diagnostic] {
        &self.notes
    }
}

/// The file of a uprobe, or the function of a kprobe. `None` for a kprobe on an address, and for any other event.
fn probe_name(event: Event<'_>) -> Result<Option<CString>> {
    Ok(match event.resolved().site().map(|site| &site.location) {
        Some(Location::Program { name, .. }) => {
            let program = name.open().map_err(|error| event.list().point(error, event.id()))?;
            CString::new(program.path.into_os_string().into_vec()).ok()
        }
        Some(Location::Kernel(name)) if !name.is_empty() => Some(name.clone()),
        _ => None,
    })
}

fn inherit_term(event: Event<'_>) -> Option<bool> {
    event.resolved().setting(|settings| settings.inherit)
}

/// The leader's term decides for its group. A group with a probe is never inherited: the kernel would follow the
/// probe's pointer again at each fork, and the fork would fail.
fn is_inherited(list: &EventList, leaders: &[usize], event: Event<'_>) -> bool {
    let leader = leaders[event.index()];
    let is_probe_in_group =
        |other: Event<'_>| other.class() == Class::Probe && leaders[other.index()] == leader;
    inherit_term(list.event(leader)) == Some(true) && !list.events().any(is_probe_in_group)
}

/// A note for each term and modifier of `event` that its attr does not carry out.
fn left_out(event: Event<'_>, is_inherited: bool, purpose: Purpose) -> Vec<Diagnostic> {
    const SAMPLE: &str = "it is for sampling: compile with EVC_COMPILE_SAMPLING";
    let is_sampling = purpose == Purpose::Sampling;
    let for_sampling = (!is_sampling).then_some(SAMPLE);
    let of_term = |name: &str| match name {
        "period" | "freq" | "metric-id" => None,
        "inherit" | "no-inherit" if inherit_term(event) == Some(is_inherited) => None,
        "inherit" | "no-inherit" => {
            Some("a group follows its leader's term, and is never inherited if it has a probe")
        }
        "nr" => Some("stop after that many samples"),
        "percore" => Some("add up the counts of each core's threads"),
        _ if name.starts_with('@') => Some("it is for the PMU's driver"),
        _ if BUILT_IN.contains(&name) => for_sampling,
        _ => None,
    };
    let lower_precision = "`precise_ip` is 3: lower it until the kernel accepts the attr";
    let modifiers = [
        (Modifier::MostPrecise, ":P", for_sampling.or(Some(lower_precision))),
        (Modifier::SampleRead, ":S", for_sampling),
        (Modifier::Weak, ":W", Some("open the members apart if the kernel refuses the group")),
        (Modifier::Bpf, ":b", Some("it asks perf to count through BPF")),
        (Modifier::RetireLatency, ":R", Some("it asks perf for a latency in place of the count")),
    ];

    let note = |kind, written: &str, help: Option<&str>| {
        let message = format!("an attr from `evc_events_attr` does not carry out {}", quote(written));
        Some(Diagnostic::note(kind, message).with_help(help?))
    };
    let terms = event.terms().map(|(name, _)| note(Kind::Term, name, of_term(name)));
    let written_modifiers = modifiers.into_iter().filter(|&(modifier, ..)| event.resolved().has(modifier));
    let modifiers = written_modifiers.map(|(_, written, help)| note(Kind::Modifier, written, help));
    let filter =
        event.filter().map(|filter| note(Kind::Term, filter, Some("set it with PERF_EVENT_IOC_SET_FILTER")));
    terms.chain(modifiers).chain(filter).flatten().collect()
}
