//! Reads each CPU's counters while running on that CPU. To read one from elsewhere interrupts the CPU, and waits for it.

use std::time::Duration;

use super::counters::Counters;
use super::counts::Counts;
use crate::backend::plan::Plan;
use crate::base::diagnostic::Result;
use crate::base::sorting;
use crate::sys::affinity::current_cpu;
use crate::sys::tour::Traveller;

/// A move costs about as much as five reads from afar.
const READS_WORTH_A_MOVE: usize = 8;
/// A tour is given up when it has taken this long, and `LIMIT_PER_READ` more for each read.
const LIMIT: Duration = Duration::from_micros(500);
const LIMIT_PER_READ: Duration = Duration::from_micros(10);
/// Some CPU is busy then, and would blur when the counts were taken. So the next readings are taken from afar, twice as
/// many each time.
const SHORTEST_REST: u32 = 4;
const LONGEST_REST: u32 = 1024;

/// For counters of the whole system that are read again and again. It moves the calling thread, and starts another.
pub struct Tour {
    traveller: Option<Traveller>,
    rest_left: u32,
    next_rest: u32,
}

/// A group, and the CPU that it counts on.
struct Stop {
    cpu: u32,
    leader: usize,
}

/// The groups of `plan`, CPU by CPU, from the caller's on.
fn stops(plan: &Plan) -> Vec<Stop> {
    let here = current_cpu().unwrap_or_default();
    let leaders = plan.calls.iter().enumerate().filter(|(_, call)| call.leader.is_none());
    let mut stops =
        Vec::from_iter(leaders.map(|(leader, call)| Stop { cpu: call.cpu.unwrap_or(here), leader }));
    sorting::sort_by_key(&mut stops, |stop| stop.cpu.wrapping_sub(here));
    stops
}

fn by_cpu(stops: &[Stop]) -> impl Iterator<Item = &[Stop]> {
    stops.chunk_by(|one, other| one.cpu == other.cpu)
}

impl Tour {
    /// One that stays at home, unless it would gain by moving.
    pub fn new(plan: &Plan) -> Tour {
        let gains =
            plan.target.is_system() && by_cpu(&stops(plan)).any(|stops| stops.len() >= READS_WORTH_A_MOVE);
        Tour { traveller: gains.then(Traveller::new).flatten(), rest_left: 0, next_rest: SHORTEST_REST }
    }

    /// As [`Counters::read`].
    ///
    /// # Errors
    /// The same.
    pub fn read(&mut self, counters: &mut Counters) -> Result<Counts> {
        let Some(traveller) = self.traveller.as_mut().filter(|_| self.rest_left == 0) else {
            self.rest_left = self.rest_left.saturating_sub(1);
            return counters.read();
        };
        counters.read_by(&mut |counters| {
            let stops = stops(counters.plan());
            let trip = traveller.set_out(LIMIT + LIMIT_PER_READ * stops.len() as u32);
            for stops in by_cpu(&stops) {
                if stops.len() >= READS_WORTH_A_MOVE {
                    trip.move_to(stops[0].cpu);
                }
                for stop in stops {
                    counters.read_calls(counters.plan().group_at(stop.leader))?;
                }
            }
            if trip.is_late() {
                self.rest_left = self.next_rest;
                self.next_rest = LONGEST_REST.min(2 * self.next_rest);
            } else {
                self.next_rest = SHORTEST_REST.max(self.next_rest - 1);
            }
            Ok(())
        })
    }
}
