//! Reads each CPU's counters while running on that CPU. A read from another CPU sends an IPI and waits for it.

mod migrator;

use std::time::Duration;

use migrator::Migrator;

use super::counters::Counters;
use super::counts::Counts;
use crate::backend::plan::Plan;
use crate::base::diagnostic::Result;
use crate::base::sorting;
use crate::sys::affinity::current_cpu;

/// A migration costs about as much as five remote reads.
const READS_WORTH_A_MIGRATION: usize = 8;
/// A round is given up after this long, plus `LIMIT_PER_READ` for each read.
const LIMIT: Duration = Duration::from_micros(500);
const LIMIT_PER_READ: Duration = Duration::from_micros(10);
/// A late round means that some CPU is busy, which blurs when the counts were taken. This many rounds are then read
/// remotely, and twice as many after each further late one.
const SHORTEST_BACKOFF: u32 = 4;
const LONGEST_BACKOFF: u32 = 1024;

/// For system-wide counters that are read again and again. It migrates the calling thread, and starts a watchdog thread.
pub(crate) struct LocalReader {
    /// `None` if migrating would gain nothing.
    migrator: Option<Migrator>,
    remote_rounds_left: u32,
    next_backoff: u32,
}

/// A group's leader, and the CPU that the group counts on.
struct GroupOnCpu {
    cpu: u32,
    leader: usize,
}

/// The groups of `plan`, sorted by CPU and starting at the caller's.
fn groups_by_cpu(plan: &Plan) -> Vec<GroupOnCpu> {
    let here = current_cpu();
    let leaders = plan.calls.iter().enumerate().filter(|(_, call)| call.leader.is_none());
    let mut groups =
        Vec::from_iter(leaders.map(|(leader, call)| GroupOnCpu { cpu: call.cpu.unwrap_or(here), leader }));
    sorting::sort_by_key(&mut groups, |group| group.cpu.wrapping_sub(here));
    groups
}

fn each_cpu(groups: &[GroupOnCpu]) -> impl Iterator<Item = &[GroupOnCpu]> {
    groups.chunk_by(|one, other| one.cpu == other.cpu)
}

impl LocalReader {
    /// A reader that migrates only if some CPU of `plan` has enough groups to pay for it.
    pub(crate) fn new(plan: &Plan) -> Self {
        let gains = plan.target.is_system()
            && each_cpu(&groups_by_cpu(plan)).any(|groups| groups.len() >= READS_WORTH_A_MIGRATION);
        let migrator = if gains { Migrator::new().ok() } else { None };
        LocalReader { migrator, remote_rounds_left: 0, next_backoff: SHORTEST_BACKOFF }
    }

    /// As [`Counters::read`].
    pub(crate) fn read(&mut self, counters: &mut Counters) -> Result<Counts> {
        let (Some(migrator), 0) = (&mut self.migrator, self.remote_rounds_left) else {
            self.remote_rounds_left = self.remote_rounds_left.saturating_sub(1);
            return counters.read();
        };
        counters.read_by(&mut |counters| {
            let all_groups = groups_by_cpu(counters.plan());
            let round = migrator.start_round(LIMIT + LIMIT_PER_READ * all_groups.len() as u32);
            for groups in each_cpu(&all_groups) {
                if groups.len() >= READS_WORTH_A_MIGRATION {
                    round.move_to(groups[0].cpu);
                }
                for group in groups {
                    counters.read_calls(counters.plan().group_at(group.leader))?;
                }
            }
            if round.is_late() {
                self.remote_rounds_left = self.next_backoff;
                self.next_backoff = LONGEST_BACKOFF.min(2 * self.next_backoff);
            } else {
                self.next_backoff = SHORTEST_BACKOFF.max(self.next_backoff - 1);
            }
            Ok(())
        })
    }
}
