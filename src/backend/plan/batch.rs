//! A batch is a group with the CPUs and the cgroup where it opens. It expands to calls.

use std::path::Path;
use std::sync::Arc;

use super::target::Target;
use crate::base::attr::abi::{read, sample};
use crate::base::attr::{Attr, Field};
use crate::base::cpus::CpuSet;
use crate::compile::events::EventList;
use crate::compile::id::EventId;
use crate::compile::ir::Rate;

/// One call of `perf_event_open`.
#[derive(Clone, Debug)]
pub struct Call {
    pub(crate) event: EventId,
    pub(crate) attr: Arc<Attr>,
    pub(crate) thread: Option<u32>,
    pub(crate) cpu: Option<u32>,
    pub(crate) cgroup: Option<Arc<Path>>,
    pub(crate) leader: Option<usize>,
}

impl Call {
    /// The position of its event in [`Plan::events`](crate::Plan::events).
    pub fn event(&self) -> usize {
        self.event.index()
    }

    /// The whole attr.
    pub fn attr(&self) -> &Attr {
        &self.attr
    }

    /// The thread that it follows, or `None` for all that run on its CPU.
    pub fn thread(&self) -> Option<u32> {
        self.thread
    }

    /// Its CPU, or `None` for wherever its thread runs.
    pub fn cpu(&self) -> Option<u32> {
        self.cpu
    }

    /// The cgroup that it is limited to, as the target named it.
    pub fn cgroup(&self) -> Option<&Path> {
        self.cgroup.as_deref()
    }

    /// The position of the leader's call, whose descriptor is the `group_fd`. The leader has the same thread and CPU.
    pub fn leader(&self) -> Option<usize> {
        self.leader
    }
}

#[derive(Clone)]
pub(crate) struct Member {
    pub event: EventId,
    /// The attr, without the fields that depend on whether the member leads.
    pub attr: Attr,
    /// Under `:S`, the rate at which this member samples on CPUs where it has no leader.
    pub rate_alone: Option<Rate>,
    /// `None` follows a task to any CPU.
    pub cpus: Option<CpuSet>,
}

/// A group. Its first member leads, on the CPUs that it is on.
#[derive(Clone)]
pub(crate) struct Batch {
    pub members: Vec<Member>,
    pub cgroup: Option<Arc<Path>>,
}

pub(super) fn set_rate(attr: &mut Attr, rate: Rate) {
    let (Rate::Period(value) | Rate::Frequency(value)) = rate;
    attr.set(Field::PERIOD, value);
    attr.set(Field::FREQ, matches!(rate, Rate::Frequency(_)));
    // With the period in its samples, a software event ignores a fixed one and samples every time.
    attr.clear_bits(Field::SAMPLE_TYPE, sample::PERIOD);
    if matches!(rate, Rate::Frequency(_) | Rate::Period(1)) {
        attr.add_bits(Field::SAMPLE_TYPE, sample::PERIOD);
    }
}

impl Member {
    fn is_on(&self, cpu: Option<u32>) -> bool {
        cpu.zip(self.cpus.as_ref()).is_none_or(|(cpu, cpus)| cpus.contains(cpu))
    }

    /// `attr` for this member in a group that another leads.
    pub(crate) fn behind_leader(&self, attr: &Attr) -> Attr {
        let mut attr = attr.clone();
        // The kernel takes precision only with a period.
        if self.rate_alone.is_some() && !attr.has(Field::PERIOD) {
            attr.set(Field::PRECISE_IP, 0u8);
        }
        attr
    }

    /// `attr` for this member when it leads others, or stands alone.
    pub(crate) fn at_front(
        &self,
        attr: &Attr,
        has_members: bool,
        events: &EventList,
        target: &Target,
    ) -> Attr {
        let mut attr = attr.clone();
        events[self.event].set_leading(&mut attr, true);
        attr.set(Field::DISABLED, true);
        attr.set(
            Field::ENABLE_ON_EXEC,
            target.starts_at_exec() && !target.leaves_to_system(&events[self.event]),
        );
        if has_members {
            attr.add_bits(Field::READ_FORMAT, read::GROUP);
        }
        if let Some(rate) = self.rate_alone {
            set_rate(&mut attr, rate);
        }
        // The AUX fields are valid only under a tracer as leader.
        attr.clear_bits(Field::SAMPLE_TYPE, sample::AUX);
        attr.set(Field::AUX_SAMPLE_SIZE, 0u32);
        attr.set(Field::AUX_OUTPUT, false);
        attr.set(Field::AUX_ACTION, attr.value(Field::AUX_ACTION) & 1);
        attr
    }
}

impl Batch {
    pub(crate) fn is_system_wide(&self, events: &EventList, target: &Target) -> bool {
        target.is_system() || target.leaves_to_system(&events[self.members[0].event])
    }

    pub(crate) fn call_count(&self, target: &Target) -> usize {
        let on_one_thread: usize =
            self.members.iter().map(|member| member.cpus.as_ref().map_or(1, CpuSet::len)).sum();
        on_one_thread.saturating_mul(target.tasks().len().max(1))
    }

    /// The batch's calls for each thread and CPU, each leader followed by its members. `first` is the position that the
    /// first call will have in the plan.
    pub(crate) fn calls(&self, events: &EventList, target: &Target, first: usize) -> Vec<Call> {
        let (mut leading_attrs, mut member_attrs) = (Vec::new(), Vec::new());
        for (index, member) in self.members.iter().enumerate() {
            let has_members = index == 0 && self.members.len() > 1;
            leading_attrs.push(Arc::new(member.at_front(&member.attr, has_members, events, target)));
            member_attrs.push(Arc::new(member.behind_leader(&member.attr)));
        }
        let cpus =
            self.members.iter().filter_map(|member| member.cpus.clone()).reduce(|all, cpus| all.union(&cpus));
        let cpus: Vec<Option<u32>> = cpus.map_or(vec![None], |cpus| cpus.iter().map(Some).collect());
        let threads: Vec<Option<u32>> = match self.is_system_wide(events, target) {
            true => vec![None],
            false => target.tasks().iter().copied().map(Some).collect(),
        };

        let mut calls = Vec::new();
        for (thread, &cpu) in threads.into_iter().flat_map(|thread| cpus.iter().map(move |cpu| (thread, cpu)))
        {
            // A member finds its leader by CPU number, never by position in a list of CPUs.
            let leader_here = self.members[0].is_on(cpu).then_some(first + calls.len());
            for (index, member) in self.members.iter().enumerate().filter(|(_, member)| member.is_on(cpu)) {
                let leader = if index == 0 { None } else { leader_here };
                let attr =
                    Arc::clone(if leader.is_some() { &member_attrs[index] } else { &leading_attrs[index] });
                let cgroup = self.cgroup.clone();
                calls.push(Call { event: member.event, attr, thread, cpu, cgroup, leader });
            }
        }
        calls
    }
}
