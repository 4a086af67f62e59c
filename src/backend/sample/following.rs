//! Resumes sampling on a CPU or cgroup that has come back, and reports what was missed.

use super::Sampler;
use super::index::{IdEntry, Index};
use super::record::Record;
use crate::backend::count::layout::cannot_fire;
use crate::backend::open::permission;
use crate::base::attr::Field;
use crate::base::cpus::CpuSet;
use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Diagnostic, Kind, Notes, Result};
use crate::base::sorting;

impl Sampler {
    /// Reopens events on CPUs and cgroups that have come back, and returns their new ids. Those CPUs get new rings, so
    /// the old rings are first drained into `take`.
    pub(crate) fn follow(&mut self, mut take: impl FnMut(Record<'_>)) -> Result<Vec<IdEntry>> {
        let returned = self.counters.returned_places();
        if returned.is_empty() {
            return Ok(Vec::new());
        }
        let losses = self.open_losses()?;
        self.drain_overwritten(&mut take)?;
        self.drain(&mut take)?;
        self.counters.open_again(returned);

        let ids = Index::new(&self.counters, std::iter::empty())?;
        let is_new = |entry: &&IdEntry| self.index.call_of(entry.id()).is_none();
        let cpus: CpuSet = ids.entries.iter().filter(is_new).map(IdEntry::cpu).collect();
        self.buffers.map_again(&self.counters, &cpus)?;
        let index = Index::new(&self.counters, self.buffers.calls())?;
        let new_ids = index.entries.iter().filter(is_new).copied().collect();

        self.closed_losses
            .extend(losses.into_iter().filter(|(entry, _)| index.call_of(entry.id()).is_none()));
        self.index = index;
        Ok(new_ids)
    }

    /// A warning for the CPUs, for each cgroup and for the threads that were not sampled all the time, and for the events
    /// that could take no sample.
    pub(crate) fn gaps(&self) -> Vec<Diagnostic> {
        let plan = self.plan();
        let warning = |message: String, help| Diagnostic::warning(Kind::Partial, message).with_help(help);
        let mut gaps = Vec::new();

        let mut cpus = self.counters.interrupted_cpus();
        // The side-band event is also on CPUs outside the target.
        if let Some(wanted) = &plan.target.cpus {
            cpus = cpus.intersection(wanted);
        }
        if !cpus.is_empty() {
            let message = format!("CPUs {cpus} were not sampled all the time");
            gaps.push(warning(message, "they went offline, or came online, during the run"));
        }
        for name in sorting::distinct(self.counters.interrupted_cgroups()) {
            let message = format!("the cgroup {} was removed", quote(&name.to_string_lossy()));
            gaps.push(warning(message, "if it is re-created, sampling resumes as soon as evc notices"));
        }
        if plan.may_miss_threads {
            let message = "the process starts threads so fast that some may not be sampled";
            gaps.push(warning(message.into(), "sample it from its start, or in a cgroup"));
        }
        gaps.extend(self.silenced_events());
        gaps
    }

    /// A warning for the events that have no samples because they happen only in the kernel.
    fn silenced_events(&self) -> Vec<Diagnostic> {
        let (plan, mut notes) = (self.plan(), Notes::default());
        for call in plan.calls.iter().filter(|call| call.attr.has(Field::PERIOD)) {
            let event = plan.events.view(call.event);
            if self.tally.samples[call.event.index()] > 0 || !cannot_fire(event, call) {
                continue;
            }
            let (kind, help) = match event.resolved().attr.has(Field::EXCLUDE_KERNEL) {
                true => (Kind::Modifier, "sample it without `:u`".into()),
                false => (Kind::Permission, permission::help_for_kernel(plan)),
            };
            let message = "this happens only in the kernel, so it took no samples in user space";
            notes.merge(plan.events.point(Diagnostic::warning(kind, message).with_help(help), call.event));
        }
        notes.0
    }
}
