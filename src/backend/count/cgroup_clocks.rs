//! Keeps the kernel's time of cgroups going while their events are disabled.
//!
//! The kernel keeps that time on a CPU only while an event of some cgroup is enabled there. The first one that is
//! enabled can be booked all the time since the last, or since boot, as enabled and as running. If it shared a counter,
//! it would then hardly be scaled. So a `dummy` event comes first, and stays enabled.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::Path;

use crate::backend::cgroup;
use crate::backend::open::request::{OpenFunction, OpenRequest};
use crate::backend::plan::Plan;
use crate::base::attr::Attr;
use crate::base::cpus::CpuSet;

#[derive(Default)]
pub(super) struct CgroupClocks {
    /// The root cgroup, which is never removed. `None` if no event is in a cgroup.
    root: Option<File>,
    by_cpu: HashMap<u32, File>,
}

impl CgroupClocks {
    pub(super) fn open(plan: &Plan, function: &mut OpenFunction<'_>) -> io::Result<Self> {
        let in_cgroups = plan.calls.iter().filter(|call| call.cgroup.is_some());
        let cpus: CpuSet = in_cgroups.filter_map(|call| call.cpu).collect();
        let mut clocks = CgroupClocks::default();
        if !cpus.is_empty() && plan.events.machine.is_live() && plan.target.fleet_mount.is_none() {
            clocks.root = Some(cgroup::Finder::default().open(Path::new("/")).map_err(io::Error::other)?);
            cpus.iter().try_for_each(|cpu| clocks.start_on(cpu, function))?;
        }
        Ok(clocks)
    }

    /// A CPU that comes online needs this before its events.
    pub(super) fn start_on(&mut self, cpu: u32, function: &mut OpenFunction<'_>) -> io::Result<()> {
        let Some(root) = &self.root else { return Ok(()) };
        let clock = function(&OpenRequest::alone(&Attr::dummy(), None, Some(cpu)).in_cgroup(root))?;
        self.by_cpu.insert(cpu, clock.into());
        Ok(())
    }
}
