//! Fills in the fields that sampling needs: first those of each event, and then what its group changes.

pub(crate) mod aux_area;
mod call_graph;
mod event;
mod group;
pub(super) mod load_latency;
pub(crate) mod options;
mod registers;
pub(super) mod side_band;
pub(super) mod tracer;

use options::Sampling;

use super::batch::Batch;
use crate::base::diagnostic::{Notes, Result};
use crate::compile::class::Class;
use crate::compile::events::EventList;

pub(super) fn fill(batch: &mut Batch, list: &EventList, options: &Sampling, notes: &mut Notes) -> Result<()> {
    let is_traced = list[batch.members[0].event].class == Class::Tracer;
    for member in &mut batch.members {
        event::fill(member, list, options, notes)
            .and_then(|()| tracer::fill(&mut member.attr, &list[member.event], options, is_traced))
            .map_err(|error| list.point(error, member.event))?;
    }
    group::sample_by_one(batch, list);
    group::warn_of_idle_members(batch, list, notes);
    group::apply_ratios(batch, list, options)
}
