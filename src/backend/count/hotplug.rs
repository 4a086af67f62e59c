//! Notices when the CPUs and cgroups that events are open on go away, and when they come.
//!
//! The kernel stops an event for good when its CPU goes offline, and leaves one on a removed cgroup at its last count.
//! Neither shows in what the event reads.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::moment::ReadResult;
use crate::backend::cgroup;
use crate::backend::open::request::{OpenFunction, OpenRequest};
use crate::backend::plan::Plan;
use crate::backend::plan::batch::Call;
use crate::base::attr::abi::read;
use crate::base::attr::{Attr, Field};
use crate::base::cpus::CpuSet;
use crate::base::sorting;
use crate::machine::Machine;

/// A CPU or cgroup on which events have missed something since the last poll.
#[derive(Clone)]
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
        let mut buffer = [0; ReadResult::size(2)];
        let answer = ReadResult::read(&self.0[0], Self::FORMAT, &mut buffer);
        matches!(answer, Ok(Some(answer)) if answer.members().is_ok_and(|members| members == 1))
    }
}

struct Cpu {
    number: u32,
    watch: Watch,
}

enum Watch {
    Tripwire(Tripwire),
    /// No event is open on the CPU. This is its softirq count at the last poll.
    Absent(u64),
}

struct Cgroup {
    name: Arc<Path>,
    folder: PathBuf,
    /// The inode of the folder that the events are open on. A cgroup that is made again has another.
    inode: Option<u64>,
}

fn inode_of(folder: &Path) -> Option<u64> {
    folder.metadata().ok().map(|metadata| metadata.ino())
}

pub(super) struct Hotplug {
    machine: Machine,
    /// In rising order.
    cpus: Vec<Cpu>,
    cgroups: Vec<Cgroup>,
    /// `Some` for a member of a fleet, which watches nothing itself: the changes that the fleet has seen.
    reported: Option<Vec<Change>>,
}

impl Hotplug {
    /// Watches nothing.
    pub(super) fn none(machine: &Machine) -> Self {
        Hotplug { machine: machine.clone(), cpus: Vec::new(), cgroups: Vec::new(), reported: None }
    }

    pub(super) fn watch(plan: &Plan, function: &mut OpenFunction<'_>) -> io::Result<Self> {
        let machine = &plan.events.machine;
        let mut hotplug = Hotplug::none(machine);
        if plan.target.fleet_mount.is_some() {
            return Ok(Hotplug { reported: Some(Vec::new()), ..hotplug });
        }
        if plan.calls.iter().all(|call| call.cpu.is_none()) || !machine.is_live() {
            return Ok(hotplug);
        }
        // A task's events are its own, and outlast their CPU's absence.
        let system_wide = plan.calls.iter().filter(|call| call.thread.is_none());
        for cpu in system_wide.filter_map(|call| call.cpu).collect::<CpuSet>().iter() {
            hotplug.set(cpu, Watch::Tripwire(Tripwire::open(cpu, function)?));
        }
        // Events that follow a task to any CPU miss nothing when one comes online.
        if !plan.target.is_system()
            && plan.calls.iter().all(|call| call.thread.is_none() || call.cpu.is_none())
        {
            return Ok(hotplug);
        }
        let platform = machine.platform();
        let planned = machine.online_cpus()?.intersection(&platform.online_now().unwrap_or_default());
        let offline = platform.present_cpus().unwrap_or_default().without(&planned);
        let wanted =
            plan.target.cpus.as_ref().map_or(offline.clone(), |wanted| wanted.intersection(&offline));
        if !wanted.is_empty() {
            let work = Softirqs::now(machine);
            wanted.iter().for_each(|cpu| hotplug.set(cpu, Watch::Absent(work.of(cpu))));
        }
        let names = sorting::distinct(plan.batches.iter().filter_map(|batch| batch.cgroup.as_ref()));
        let mut finder = cgroup::Finder::default();
        for name in names {
            let folder = finder.folder(name)?;
            hotplug.cgroups.push(Cgroup { name: Arc::clone(name), inode: inode_of(&folder), folder });
        }
        Ok(hotplug)
    }

    fn set(&mut self, number: u32, watch: Watch) {
        match self.cpus.binary_search_by_key(&number, |cpu| cpu.number) {
            Ok(position) => self.cpus[position].watch = watch,
            Err(position) => self.cpus.insert(position, Cpu { number, watch }),
        }
    }

    fn cgroup(&mut self, name: &Path) -> Option<&mut Cgroup> {
        self.cgroups.iter_mut().find(|cgroup| *cgroup.name == *name)
    }

    /// A place stays among the changes until it is [resumed](Self::resume), unless it is a CPU that stays offline.
    pub(super) fn changes(&mut self) -> Vec<Change> {
        if let Some(reported) = &mut self.reported {
            return std::mem::take(reported);
        }
        let mut changes = self.cpu_changes();
        for cgroup in &self.cgroups {
            let inode = inode_of(&cgroup.folder);
            if inode != cgroup.inode || inode.is_none() {
                changes.push(Change::Cgroup { name: Arc::clone(&cgroup.name), exists: inode.is_some() });
            }
        }
        changes
    }

    /// Tells a member of a fleet of a change.
    pub(super) fn report(&mut self, change: Change) {
        self.reported.get_or_insert_default().push(change);
    }

    fn cpu_changes(&mut self) -> Vec<Change> {
        let (mut changes, mut now) = (Vec::new(), None);
        let look =
            || (self.machine.platform().online_now().unwrap_or_default(), Softirqs::now(&self.machine));
        for &mut Cpu { number: cpu, ref mut watch } in &mut self.cpus {
            let earlier_work = match watch {
                Watch::Tripwire(tripwire) if !tripwire.is_tripped() => continue,
                Watch::Tripwire(_) => None,
                Watch::Absent(work) => Some(*work),
            };
            let (online, work) = now.get_or_insert_with(look);
            *watch = Watch::Absent(work.of(cpu));
            if earlier_work != Some(work.of(cpu)) || online.contains(cpu) {
                changes.push(Change::Cpu { cpu, is_online: online.contains(cpu) });
            }
        }
        changes
    }

    /// Watches the place of `change` afresh. Call it just before the events are opened there again.
    pub(super) fn resume(&mut self, change: &Change) -> io::Result<()> {
        match change {
            _ if self.reported.is_some() => {}
            &Change::Cpu { cpu, .. } => {
                self.set(cpu, Watch::Tripwire(Tripwire::open(cpu, &mut |request| request.open())?));
            }
            Change::Cgroup { name, .. } => {
                if let Some(cgroup) = self.cgroup(name) {
                    cgroup.inode = inode_of(&cgroup.folder);
                }
            }
        }
        Ok(())
    }

    /// Takes back [`resume`](Self::resume), since the events could not be opened.
    pub(super) fn give_up(&mut self, change: &Change) {
        match change {
            &Change::Cpu { cpu, .. } => self.set(cpu, Watch::Absent(0)),
            Change::Cgroup { name, .. } => {
                if let Some(cgroup) = self.cgroup(name) {
                    cgroup.inode = None;
                }
            }
        }
    }

    pub(super) fn is_watching(&self) -> bool {
        !(self.cpus.is_empty() && self.cgroups.is_empty())
    }
}

/// Each CPU's softirq count, which grows whenever the CPU runs. `/proc/softirqs` has a column even for one that is offline,
/// so this shows a CPU that came and went between two polls.
struct Softirqs(Vec<(u32, u64)>);

impl Softirqs {
    fn now(machine: &Machine) -> Self {
        let table = machine.platform().source.text("proc/softirqs").unwrap_or_default();
        let mut lines = table.lines();
        let titles = lines.next().unwrap_or_default().split_whitespace();
        let mut work =
            Vec::from_iter(titles.filter_map(|title| Some((title.strip_prefix("CPU")?.parse().ok()?, 0))));
        for line in lines {
            for ((_, sum), count) in work.iter_mut().zip(line.split_whitespace().skip(1)) {
                *sum += count.parse::<u64>().unwrap_or(0);
            }
        }
        Softirqs(work)
    }

    fn of(&self, cpu: u32) -> u64 {
        self.0.iter().find(|&&(number, _)| number == cpu).map_or(0, |&(_, work)| work)
    }
}
