//! Plans made from other plans: with other attrs, other threads, or one more CPU.

use std::sync::Arc;

use super::Plan;
use super::batch::{Batch, Member};
use super::target::Target;
use crate::base::attr::{Attr, Field};
use crate::base::cpus::CpuSet;
use crate::base::diagnostic::{Error, Kind, Result};
use crate::compile::events::Event;
use crate::machine::pmu::Role;

impl Plan {
    /// Calls `adjust` on the attr of each event, to set fields that perf's syntax cannot, such as `wakeup_events`. See
    /// [`Attr::try_set`].
    ///
    /// What depends on an event's place in its group, such as `disabled` and `pinned`, is filled in afterwards.
    ///
    /// # Errors
    /// If `adjust` fails, changes `read_format` or clears a bit of `sample_type`. evc needs both to read results.
    pub fn adjust_attrs(
        mut self,
        mut adjust: impl FnMut(Event<'_>, &mut Attr) -> Result<()>,
    ) -> Result<Plan> {
        for member in self.batches.iter_mut().flat_map(|batch| &mut batch.members) {
            let before = member.attr.clone();
            adjust(self.events.view(member.event), &mut member.attr)?;
            let is_readable = member.attr.value(Field::READ_FORMAT) == before.value(Field::READ_FORMAT)
                && before.value(Field::SAMPLE_TYPE) & !member.attr.value(Field::SAMPLE_TYPE) == 0;
            if !is_readable {
                let message =
                    "evc could not read this event with another `read_format`, or fewer `sample_type` bits";
                return Err(self.events.point(Error::error(Kind::Unsupported, message), member.event));
            }
        }
        Ok(self.retargeted(self.target.clone()))
    }

    /// A plan with the same groups for another target.
    pub(crate) fn retargeted(&self, target: Target) -> Plan {
        let mut calls = Vec::new();
        for batch in &self.batches {
            calls.extend(batch.calls(&self.events, &target, calls.len()));
        }
        Plan { calls: Arc::new(calls), target, ..self.clone() }
    }

    /// This plan with calls appended for a CPU that has come online. `None` if the CPU's core type had no online CPU
    /// before, since no event was compiled for that type.
    pub(crate) fn with_cpu(&self, cpu: u32) -> Option<Plan> {
        let machine = &self.events.machine;
        let mut cores = machine.cores().filter_map(|core| machine.load(core).ok());
        if cores.any(|pmu| pmu.cpus.is_empty() && pmu.cpus_now().is_some_and(|cpus| cpus.contains(cpu))) {
            return None;
        }
        let mut plan = self.clone();
        for batch in &self.batches {
            let members = batch.members.iter().filter(|member| self.extends_to(batch, member, cpu));
            let on_cpu = |member: &Member| Member { cpus: Some(CpuSet::from_iter([cpu])), ..member.clone() };
            let batch = Batch { members: members.map(on_cpu).collect(), cgroup: batch.cgroup.clone() };
            if !batch.members.is_empty() {
                let calls = batch.calls(&self.events, &self.target, plan.calls.len());
                Arc::make_mut(&mut plan.calls).extend(calls);
            }
        }
        Some(plan)
    }

    fn extends_to(&self, batch: &Batch, member: &Member, cpu: u32) -> bool {
        let event = &self.events[member.event];
        if event.setting(|settings| settings.cpus.clone()).is_some_and(|wanted| !wanted.contains(cpu)) {
            return false;
        }
        let Some(now) = event.pmu.cpus_now() else { return true };
        // An uncore event that the kernel migrated to this CPU already counts there. Only a new package needs a call.
        let opened =
            self.calls.iter().filter(|call| call.event == member.event && call.cgroup == batch.cgroup);
        now.contains(cpu) && (event.pmu.role != Role::Uncore || now.len() > opened.count())
    }
}
