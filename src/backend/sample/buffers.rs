//! Decides which events share a ring, and maps the rings.

use std::io;

use super::index::ANY_CPU;
use super::ring::Ring;
use crate::backend::count::counters::Counters;
use crate::backend::plan::Plan;
use crate::backend::plan::sampling::aux_area::Reading;
use crate::base::attr::Field;
use crate::base::cpus::CpuSet;
use crate::base::diagnostic::{Error, Kind, Result};
use crate::base::sorting;
use crate::compile::class::Class;
use crate::sys;

/// The default of `kernel.perf_event_mlock_kb`, less the header page: what any user may lock for each CPU.
pub(super) const DEFAULT_SIZE: usize = 512 << 10;

pub(super) struct Buffer {
    pub ring: Ring,
    pub cpu: u32,
    /// The calls that write to the ring. The first one mapped it.
    pub calls: Vec<usize>,
    /// How many of `calls` have reported POLLHUP, which means that their task has ended.
    pub ended: usize,
}

/// The rings of all of `counters`, and the size of each.
pub(super) struct Buffers {
    pub all: Vec<Buffer>,
    pub size: usize,
    /// The size of each tracer's AUX area.
    pub aux_size: usize,
}

impl Buffers {
    /// The largest rings and AUX areas up to the default sizes that this user may lock.
    pub(super) fn as_large_as_allowed(counters: &Counters) -> Result<Buffers> {
        let area = counters.plan().aux_area;
        let (mut size, mut aux_size) = (DEFAULT_SIZE, area.size);
        loop {
            match (Buffers::map(counters, size, aux_size.unwrap_or(size)), &mut aux_size) {
                (Err(error), Some(aux_size))
                    if error.kind() == Kind::Resources && !area.is_fixed && *aux_size > size =>
                {
                    *aux_size /= 2;
                }
                (Err(error), _) if error.kind() == Kind::Resources && size > sys::page_size() => size /= 2,
                (outcome, _) => return outcome,
            }
        }
    }

    pub(super) fn with_size(counters: &Counters, bytes: usize) -> Result<Buffers> {
        let size = bytes.max(sys::page_size()).checked_next_power_of_two().filter(|&size| size <= 1 << 30);
        let size = size.ok_or_else(|| Error::error(Kind::Limit, "a ring buffer may have 1 GiB at most"))?;
        let area = counters.plan().aux_area;
        let planned = area.size.unwrap_or(0);
        Buffers::map(counters, size, if area.is_fixed { planned } else { planned.max(size) })
    }

    fn map(counters: &Counters, size: usize, aux_size: usize) -> Result<Buffers> {
        let plan = counters.plan();
        if !plan.is_sampling {
            return Err(Error::error(
                Kind::Target,
                "these counters were planned for counting, and take no samples",
            ));
        }
        let mut buffers = Buffers { all: Vec::new(), size, aux_size };
        buffers.add(counters, share_rings(plan))?;
        Ok(buffers)
    }

    /// The calls of each ring.
    pub(super) fn calls(&self) -> impl Iterator<Item = &[usize]> {
        self.all.iter().map(|buffer| &buffer.calls[..])
    }

    /// Gives `cpus` new rings, for events that were opened there since.
    pub(super) fn map_again(&mut self, counters: &Counters, cpus: &CpuSet) -> Result<()> {
        self.all.retain(|buffer| !cpus.contains(buffer.cpu));
        let mut rings = share_rings(counters.plan());
        rings.retain(|calls| counters.plan().calls[calls[0]].cpu.is_some_and(|cpu| cpus.contains(cpu)));
        self.add(counters, rings)
    }

    fn add(&mut self, counters: &Counters, rings: Vec<Vec<usize>>) -> Result<()> {
        let (plan, first) = (counters.plan(), self.all.len());
        for calls in rings {
            let ring = self.map_ring(counters, calls[0])?;
            self.all.push(Buffer { ring, cpu: plan.calls[calls[0]].cpu.unwrap_or(ANY_CPU), calls, ended: 0 });
        }
        for Buffer { calls, .. } in &self.all[first..] {
            for &call in &calls[1..] {
                sys::set_output(counters.descriptor(call), counters.descriptor(calls[0]))
                    .map_err(|error| counters.failure("share a ring buffer with", call, &error))?;
            }
        }
        Ok(())
    }

    fn map_ring(&self, counters: &Counters, owner: usize) -> Result<Ring> {
        let (plan, descriptor) = (counters.plan(), counters.descriptor(owner));
        let aux_size = is_tracer(plan, owner).then_some(self.aux_size);
        let failure = |error: io::Error| mapping_failure(counters, owner, self.size, aux_size, &error);
        let is_overwritten = plan.calls[owner].attr.has(Field::WRITE_BACKWARD);
        let mut ring = Ring::new(descriptor, self.size, is_overwritten).map_err(failure)?;
        if let Some(size) = aux_size {
            ring.map_trace(descriptor, size, plan.aux_area.reading != Reading::Whole).map_err(failure)?;
        }
        Ok(ring)
    }
}

pub(super) fn is_tracer(plan: &Plan, call: usize) -> bool {
    plan.events[plan.calls[call].event].class == Class::Tracer
}

/// The calls that share each ring, the one that maps it first. A tracer must map its own, to get its AUX area.
fn share_rings(plan: &Plan) -> Vec<Vec<usize>> {
    let can_join = |call: usize, owner: usize| {
        let (own, other) = (&plan.calls[call], &plan.calls[owner]);
        let writes_alike = own.attr.has(Field::WRITE_BACKWARD) == other.attr.has(Field::WRITE_BACKWARD);
        writes_alike && (!is_tracer(plan, call) || own.event == other.event)
    };
    // A ring serves one CPU, or else one thread.
    let place = |call: usize| plan.calls[call].cpu.ok_or(plan.calls[call].thread);
    let mut order: Vec<usize> = (0..plan.calls.len()).collect();
    sorting::sort_by_key(&mut order, |&call| (place(call), !is_tracer(plan, call), call));
    let mut rings: Vec<Vec<usize>> = Vec::new();
    for in_one_place in order.chunk_by(|&a, &b| place(a) == place(b)) {
        let first = rings.len();
        for &call in in_one_place {
            match rings[first..].iter_mut().find(|ring| can_join(call, ring[0])) {
                Some(ring) => ring.push(call),
                None => rings.push(vec![call]),
            }
        }
    }
    rings
}

fn mapping_failure(
    counters: &Counters,
    call: usize,
    size: usize,
    aux_size: Option<usize>,
    error: &io::Error,
) -> Error {
    if !matches!(error.raw_os_error(), Some(libc::EPERM | libc::ENOMEM)) {
        return counters.failure("map a ring buffer for", call, error);
    }
    let area = aux_size.map(|size| format!(" and {} KiB for its AUX area", size >> 10)).unwrap_or_default();
    Error::error(
        Kind::Resources,
        format!("cannot lock {} KiB for each ring buffer{area}: {error}", size >> 10),
    )
    .with_help("use smaller buffers (`-m`), or raise kernel.perf_event_mlock_kb or `ulimit -l`")
    .caused_by(error)
}
