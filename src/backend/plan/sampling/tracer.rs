//! The `aux-` terms, by which the members of a group use the hardware trace of its leader.

use super::options::Sampling;
use crate::base::attr::abi::sample;
use crate::base::attr::{Attr, Field};
use crate::base::diagnostic::{Diagnostic, Error, Kind, Notes, Result};
use crate::compile::class::Class;
use crate::compile::events::EventList;
use crate::compile::id::EventId;
use crate::compile::ir::Resolved;

/// Whether `event` has a term that works only in the group of a tracer.
fn needs_tracer(event: &Resolved) -> bool {
    const START_PAUSED: u32 = 1;
    let Some(settings) = event.settings.as_deref() else { return false };
    let samples_trace = settings.aux_sample_size.is_some_and(|size| size > 0);
    let uses_trace = settings.aux_output || samples_trace || settings.aux_action > START_PAUSED;
    uses_trace && event.class != Class::Tracer
}

/// The whole groups of `list`. An ungrouped event that needs a tracer joins the last tracer's group before it.
pub(in crate::backend::plan) fn whole_groups(
    list: &EventList,
    options: &Sampling,
    notes: &mut Notes,
) -> Result<Vec<Vec<EventId>>> {
    let is_traced = |whole_group: &[EventId]| list[whole_group[0]].class == Class::Tracer;
    let mut whole_groups: Vec<Vec<EventId>> = Vec::new();
    let mut last_traced: Option<usize> = None;
    for whole_group in list.whole_groups() {
        match (last_traced, &whole_group[..]) {
            (Some(traced), &[lone]) if needs_tracer(&list[lone]) => {
                let message = "this joins the group of the tracer before it, as its `aux-` term needs";
                notes.merge(list.point(Diagnostic::note(Kind::Regrouped, message), lone));
                whole_groups[traced].push(lone);
            }
            _ => {
                if is_traced(&whole_group) {
                    last_traced = Some(whole_groups.len());
                }
                whole_groups.push(whole_group);
            }
        }
    }
    let has_traced_group =
        whole_groups.iter().any(|whole_group| whole_group.len() > 1 && is_traced(whole_group));
    if options.aux_sample_size.is_some() && !has_traced_group {
        return Err(Error::error(Kind::Term, "AUX sampling needs a group that a hardware tracer leads")
            .with_help("write a group such as `{intel_pt//,cycles}:u`"));
    }
    Ok(whole_groups)
}

/// `is_traced` says whether a tracer leads the event's group.
pub(super) fn fill(attr: &mut Attr, event: &Resolved, options: &Sampling, is_traced: bool) -> Result<()> {
    if needs_tracer(event) && !is_traced {
        return Err(Error::error(Kind::Term, "this `aux-` term needs a hardware trace").with_help(
            "put it in a group that a tracer leads: `{intel_pt//,cycles/aux-sample-size=4096/}`",
        ));
    }
    let settings = event.settings.as_deref();
    attr.set(Field::AUX_ACTION, settings.map_or(0, |settings| settings.aux_action));
    if is_traced && event.class != Class::Tracer {
        attr.set(Field::AUX_OUTPUT, settings.is_some_and(|settings| settings.aux_output));
        if let Some(size @ 1..) =
            event.setting(|settings| settings.aux_sample_size).or(options.aux_sample_size)
        {
            attr.add_bits(Field::SAMPLE_TYPE, sample::AUX);
            attr.set(Field::AUX_SAMPLE_SIZE, size);
        }
    }
    Ok(())
}
