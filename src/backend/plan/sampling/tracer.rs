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
    let Some(settings) = event.settings.as_deref().filter(|_| event.class != Class::Tracer) else {
        return false;
    };
    let samples_trace = settings.aux_sample_size.is_some_and(|size| size > 0);
    settings.aux_output || samples_trace || settings.aux_action > START_PAUSED
}

/// The families of `list`, with each lone event that needs a tracer moved into the group of the last one before it.
pub(in crate::backend::plan) fn families(
    list: &EventList,
    options: &Sampling,
    notes: &mut Notes,
) -> Result<Vec<Vec<EventId>>> {
    let is_traced = |family: &[EventId]| list[family[0]].class == Class::Tracer;
    let mut families: Vec<Vec<EventId>> = Vec::new();
    let mut last_traced: Option<usize> = None;
    for family in list.whole_groups() {
        match (last_traced, &family[..]) {
            (Some(traced), &[lone]) if needs_tracer(&list[lone]) => {
                let message = "this joins the group of the tracer before it, as its `aux-` term needs";
                notes.merge(list.point(Diagnostic::note(Kind::Regrouped, message), lone));
                families[traced].push(lone);
            }
            _ => {
                if is_traced(&family) {
                    last_traced = Some(families.len());
                }
                families.push(family);
            }
        }
    }
    let has_traced_group = families.iter().any(|family| family.len() > 1 && is_traced(family));
    if options.aux_sample_size.is_some() && !has_traced_group {
        return Err(Error::error(Kind::Term, "AUX sampling needs a group that a hardware tracer leads")
            .with_help("write a group such as `{intel_pt//,cycles}:u`"));
    }
    Ok(families)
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
