//! Notices when the CPUs and cgroups that events are open on go away, and when they come.
//!
//! The kernel stops an event for good when its CPU goes offline, and leaves one on a removed cgroup at its last count.
//! Neither shows in what the event reads.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::moment::Answer;
use crate::backend::cgroup;
use crate::backend::open::request::{OpenFunction, OpenRequest};
use crate::backend::plan::Plan;
use crate::backend::plan::batch::Call;
use crate::base::attr::abi::read;
use crate::base::attr::{Attr, Field};
use crate::base::cpus::CpuSet;
use crate::base::sorting;
use crate::machine::Machine;

/// A place at which events have missed something since the last look.
pub(crate) enum Change {
    Cpu { cpu: u32, is_online: bool },
    Cgroup { name: Arc<Path>, exists: bool },
}

impl Change {
    pub(super) fn affects(&self, call: &Call) -> bool {
        match self {
            Change::Cpu { cpu, .. } => call.cpu == Some(*cpu),
            Change::Cgroup { name, .. } => call.cgroup.as_ref() == Some(name),
        }
    }

    /// Whether events can be opened there now.
    pub(super) fn is_back(&self) -> bool {
        matches!(self, Change::Cpu { is_online: true, .. } | Change::Cgroup { exists: true, .. })
    }
}

/// A group of two events that count nothing. The kernel takes every group on a CPU apart when that goes offline, so
/// this shows even the shortest absence.
struct Tripwire([File; 2]);

impl Tripwire {
    const FORMAT: u64 = read::TIMES | read::GROUP;

    fn open(cpu: u32, function: &mut OpenFunction<'_>) -> io::Result<Self> {
        let mut attr = Attr::dummy();
        attr.set(Field::READ_FORMAT, Self::FORMAT);
        attr.set(Field::DISABLED, true);
        let request = OpenRequest::alone(&attr, None, Some(cpu));
        let leader = File::from(function(&request)?);
        let member = File::from(function(&request.led_by(&leader))?);
        Ok(Tripwire([leader, member]))
    }

    fn is_tripped(&self) -> bool {
        let mut buffer = [0; Answer::size(2)];
        let answer = Answer::read(&self.0[0], Self::FORMAT, &mut buffer);
        matches!(answer, Ok(Some(answer)) if answer.members().is_ok_and(|members| members == 1))
    }
}

struct Cgroup {
    folder: PathBuf,
    /// The inode of the folder that the events are open on. A cgroup that is made again has another.
    inode: Option<u64>,
}

fn inode_of(folder: &Path) -> Option<u64> {
    folder.metadata().ok().map(|metadata| metadata.ino())
}

pub(super) struct Places {
    machine: Machine,
    tripwires: BTreeMap<u32, Tripwire>,
    /// The target's CPUs on which nothing counts, with the work that each had done at the last look.
    absent: BTreeMap<u32, u64>,
    cgroups: BTreeMap<Arc<Path>, Cgroup>,
}

impl Places {
    /// Watches nothing.
    pub(super) fn none(machine: &Machine) -> Self {
        Places {
            machine: machine.clone(),
            tripwires: BTreeMap::new(),
            absent: BTreeMap::new(),
            cgroups: BTreeMap::new(),
        }
    }

    pub(super) fn watch(plan: &Plan, function: &mut OpenFunction<'_>) -> io::Result<Self> {
        let machine = &plan.events.machine;
        let mut places = Places::none(machine);
        let covered: CpuSet = plan.calls.iter().filter_map(|call| call.cpu).collect();
        if covered.is_empty() || !machine.is_live() {
            return Ok(places);
        }
        // A task's events are its own, and outlast their CPU's absence.
        for cpu in covered.iter().filter(|_| plan.target.is_system()) {
            places.tripwires.insert(cpu, Tripwire::open(cpu, function)?);
        }
        let host = machine.host();
        let planned = machine.online_cpus()?.intersection(&host.online_now().unwrap_or_default());
        let offline = host.present_cpus().unwrap_or_default().without(&planned);
        let wanted =
            plan.target.cpus.as_ref().map_or(offline.clone(), |wanted| wanted.intersection(&offline));
        if !wanted.is_empty() {
            let work = work_done(machine);
            places.absent.extend(wanted.iter().map(|cpu| (cpu, work.get(&cpu).copied().unwrap_or(0))));
        }
        let names = sorting::distinct(plan.batches.iter().filter_map(|batch| batch.cgroup.as_ref()));
        let mut finder = cgroup::Finder::default();
        for name in names {
            let folder = finder.folder(name)?;
            places.cgroups.insert(Arc::clone(name), Cgroup { inode: inode_of(&folder), folder });
        }
        Ok(places)
    }

    /// A place stays among the changes until it is [resumed](Self::resume), unless it is a CPU that stays offline.
    pub(super) fn changes(&mut self) -> Vec<Change> {
        let mut changes = self.cpu_changes();
        for (name, cgroup) in &self.cgroups {
            let inode = inode_of(&cgroup.folder);
            if inode != cgroup.inode || inode.is_none() {
                changes.push(Change::Cgroup { name: Arc::clone(name), exists: inode.is_some() });
            }
        }
        changes
    }

    fn cpu_changes(&mut self) -> Vec<Change> {
        let tripped = self.tripwires.extract_if(.., |_, tripwire| tripwire.is_tripped());
        let tripped: Vec<u32> = tripped.map(|(cpu, _)| cpu).collect();
        self.absent.extend(tripped.iter().map(|&cpu| (cpu, 0)));
        if self.absent.is_empty() {
            return Vec::new();
        }
        let (online, work) = (self.machine.host().online_now().unwrap_or_default(), work_done(&self.machine));
        let mut changes = Vec::new();
        for (&cpu, earlier_work) in &mut self.absent {
            let now = work.get(&cpu).copied().unwrap_or(0);
            let has_worked = std::mem::replace(earlier_work, now) != now;
            if has_worked || online.contains(cpu) || tripped.contains(&cpu) {
                changes.push(Change::Cpu { cpu, is_online: online.contains(cpu) });
            }
        }
        changes
    }

    /// Watches the place of `change` afresh. Call it just before the events are opened there again.
    pub(super) fn resume(&mut self, change: &Change) -> io::Result<()> {
        match change {
            &Change::Cpu { cpu, .. } => {
                self.tripwires.insert(cpu, Tripwire::open(cpu, &mut |request| request.open())?);
                self.absent.remove(&cpu);
            }
            Change::Cgroup { name, .. } => {
                if let Some(cgroup) = self.cgroups.get_mut(name) {
                    cgroup.inode = inode_of(&cgroup.folder);
                }
            }
        }
        Ok(())
    }

    /// Takes back [`resume`](Self::resume), since the events could not be opened.
    pub(super) fn give_up(&mut self, change: &Change) {
        match change {
            &Change::Cpu { cpu, .. } => {
                self.tripwires.remove(&cpu);
                self.absent.insert(cpu, 0);
            }
            Change::Cgroup { name, .. } => {
                if let Some(cgroup) = self.cgroups.get_mut(name) {
                    cgroup.inode = None;
                }
            }
        }
    }

    pub(super) fn is_watching(&self) -> bool {
        !(self.tripwires.is_empty() && self.absent.is_empty() && self.cgroups.is_empty())
    }
}

/// A number for each CPU that grows whenever that runs. `/proc/softirqs` has a column even for one that is offline,
/// so this shows a CPU that came and went between two looks.
fn work_done(machine: &Machine) -> BTreeMap<u32, u64> {
    let table = machine.host().source.text("proc/softirqs").unwrap_or_default();
    let mut lines = table.lines();
    let titles = lines.next().unwrap_or_default().split_whitespace();
    let cpus: Vec<u32> = titles.filter_map(|title| title.strip_prefix("CPU")?.parse().ok()).collect();
    let mut work = BTreeMap::new();
    for line in lines {
        for (&cpu, count) in cpus.iter().zip(line.split_whitespace().skip(1)) {
            *work.entry(cpu).or_default() += count.parse::<u64>().unwrap_or(0);
        }
    }
    work
}
