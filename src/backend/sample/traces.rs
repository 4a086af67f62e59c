//! Reads hardware traces from their AUX areas.

use super::Sampler;
use super::buffers::is_tracer;
use super::index::IdEntry;
use super::ring::TimeConversion;
use crate::backend::plan::sampling::aux_area::Reading;
use crate::base::diagnostic::Result;
use crate::sys;

impl Sampler {
    /// Hands the new bytes of each hardware trace to `take`, with the entry of its tracer, which has its CPU.
    ///
    /// # Errors
    /// If a tracer cannot be started again.
    pub fn drain_traces(&mut self, mut take: impl FnMut(&IdEntry, &[u8])) -> Result<()> {
        for ring in 0..self.buffers.all.len() {
            self.scratch.clear();
            self.buffers.all[ring].ring.take_trace(&mut self.scratch);
            if !self.scratch.is_empty() {
                take(self.owner_of(ring), &self.scratch);
                // The kernel disables a tracer whose area is full.
                self.switch_tracer(ring, self.is_running())?;
            }
        }
        Ok(())
    }

    /// Like [`drain_traces`](Self::drain_traces) for tracers that overwrite their areas. They all stop meanwhile, so
    /// that their snapshots end at the same moment.
    pub(crate) fn snapshot_traces(&mut self, mut take: impl FnMut(&IdEntry, &[u8])) -> Result<()> {
        let Reading::Snapshots(limit) = self.plan().aux_area.reading else { return Ok(()) };
        let rings = 0..self.buffers.all.len();
        rings.clone().try_for_each(|ring| self.switch_tracer(ring, false))?;
        for ring in rings.clone() {
            self.buffers.all[ring].ring.take_snapshot(limit, &mut self.scratch);
            if !self.scratch.is_empty() {
                take(self.owner_of(ring), &self.scratch);
            }
        }
        rings.into_iter().try_for_each(|ring| self.switch_tracer(ring, self.is_running()))
    }

    /// How the times in a trace become those of the records.
    pub(crate) fn time_conversion(&self) -> Option<TimeConversion> {
        let traced = self.buffers.all.iter().find(|buffer| is_tracer(self.plan(), buffer.calls[0]))?;
        traced.ring.time_conversion()
    }

    fn owner_of(&self, ring: usize) -> &IdEntry {
        &self.index.entries[self.buffers.all[ring].calls[0]]
    }

    fn is_running(&self) -> bool {
        self.counters.is_enabled() && !self.is_paused
    }

    fn switch_tracer(&self, ring: usize, on: bool) -> Result<()> {
        for &call in self.buffers.all[ring].calls.iter().filter(|&&call| is_tracer(self.plan(), call)) {
            sys::set_enabled(self.counters.descriptor(call), on).map_err(|error| {
                self.counters.failure(if on { "enable" } else { "disable" }, call, &error)
            })?;
        }
        Ok(())
    }
}
