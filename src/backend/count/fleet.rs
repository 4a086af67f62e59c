//! Counts in each cgroup that some patterns choose, as those come and go.
//!
//! Each cgroup has counters of its own, which are opened when inotify reports it and closed when it is removed. One
//! further `dummy` event for each CPU, the anchor, keeps the time and watches for CPU hotplug on behalf of all.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::counters::Counters;
use super::counts::Counts;
use super::hotplug::Change;
use crate::backend::cgroup::Finder;
use crate::backend::cgroup::patterns::{self, CgroupPattern};
use crate::backend::cgroup::tree::{CgroupTree, TreeChange};
use crate::backend::plan::Plan;
use crate::backend::plan::target::Target;
use crate::base::cpus::CpuSet;
use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Diagnostic, Error, Kind, Result, Severity};
use crate::compile::events::EventList;

/// Sorts cgroups by the first pattern that chooses them, and then by path.
type Position = (usize, PathBuf);

struct Member {
    counters: Counters,
    /// Its counts at the end of the last interval.
    earlier: Option<Counts>,
}

pub(crate) struct Fleet {
    events: EventList,
    /// Gives the CPUs of every member.
    target: Target,
    is_strict: bool,
    mount: Arc<Path>,
    patterns: Vec<CgroupPattern>,
    has_matched: Vec<bool>,
    tree: CgroupTree,
    anchor: Counters,
    /// The CPUs that have come online since the events were compiled.
    late_cpus: CpuSet,
    members: BTreeMap<Position, Member>,
    /// What the cgroups that have gone in this interval counted in it.
    last_counts: BTreeMap<Position, Counts>,
    /// What the cgroups that have gone counted in all. `None` if no summary is wanted, so that memory stays flat.
    departed: Option<BTreeMap<Position, Counts>>,
    notes: Vec<Diagnostic>,
}

/// Adds `counts` to those of an earlier cgroup of the same name, if there was one.
fn joined(earlier: Option<&Counts>, counts: Counts) -> Counts {
    earlier.and_then(|earlier| earlier.checked_add(&counts)).unwrap_or(counts)
}

fn add_to(all: &mut BTreeMap<Position, Counts>, position: Position, counts: Counts) {
    let sum = joined(all.get(&position), counts);
    all.insert(position, sum);
}

impl Member {
    /// The counts since the last call.
    fn interval(&mut self) -> Result<Counts> {
        let counts = self.counters.read()?;
        let own = self.earlier.as_ref().map_or_else(|| counts.clone(), |earlier| counts.since(earlier));
        self.earlier = Some(counts);
        Ok(own)
    }

    /// Marks the current interval, in which the cgroup has come or gone, as partial.
    fn mark_partial(&mut self, path: &Path) {
        self.counters.hotplug.report(Change::Cgroup { name: patterns::name_of(path).into(), exists: false });
        self.counters.follow();
    }
}

impl Fleet {
    /// Opens `events`, disabled, in each cgroup that `list` chooses now. There need be none.
    pub(crate) fn open(
        events: &EventList,
        target: &Target,
        list: &OsStr,
        is_strict: bool,
        keeps_totals: bool,
    ) -> Result<Fleet> {
        let mount = Finder::default().root()?.to_owned();
        let patterns = CgroupPattern::parse_list(list, &mount)?;
        let root = target.one_cgroup(Path::new("/"));
        // This trial open finds a wrong event or a fallback now, and not when the first cgroup comes.
        let trial = Plan::counting(events, &root)?;
        let notes = if is_strict { trial.strict() } else { trial }.open()?.notes().to_vec();
        let mut fleet = Fleet {
            events: events.clone(),
            target: target.clone(),
            is_strict,
            mount: mount.as_path().into(),
            has_matched: vec![false; patterns.len()],
            patterns,
            tree: CgroupTree::watch(&mount)?,
            anchor: Plan::counting(&events.machine().compile_untyped("dummy")?, &root)?.open()?,
            late_cpus: CpuSet::default(),
            members: BTreeMap::new(),
            last_counts: BTreeMap::new(),
            departed: keeps_totals.then(BTreeMap::new),
            notes,
        };
        for change in fleet.tree.changes() {
            fleet.apply(change)?;
        }
        fleet.tree.take_failure().map_or(Ok(fleet), Err)
    }

    /// A plan that has the fleet's machine and CPUs.
    pub(crate) fn anchor_plan(&self) -> &Plan {
        self.anchor.plan()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// Readable when [`follow`](Self::follow) has cgroups to open or close.
    pub(crate) fn descriptor(&self) -> BorrowedFd<'_> {
        self.tree.descriptor()
    }

    pub(crate) fn follow_period(&self) -> Option<Duration> {
        self.anchor.follow_period()
    }

    /// The warnings since the last call.
    pub(crate) fn take_notes(&mut self) -> Vec<Diagnostic> {
        std::mem::take(&mut self.notes)
    }

    /// A warning for each pattern that has chosen no cgroup so far.
    pub(crate) fn idle_patterns(&self) -> Vec<Diagnostic> {
        let idle = self.patterns.iter().zip(&self.has_matched).filter(|(_, has_matched)| !**has_matched);
        idle.map(|(pattern, _)| pattern.never_matched()).collect()
    }

    pub(crate) fn set_enabled(&mut self, on: bool) -> Result<()> {
        self.follow()?;
        let members = self.members.values_mut().map(|member| &mut member.counters);
        [&mut self.anchor].into_iter().chain(members).try_for_each(if on {
            Counters::enable
        } else {
            Counters::disable
        })
    }

    /// Catches up with the CPUs and cgroups that have come and gone.
    pub(crate) fn follow(&mut self) -> Result<()> {
        let changes = self.anchor.note_changes();
        self.anchor.resume(changes.clone());
        for change in changes {
            if let Change::Cpu { cpu, is_online: true } = change {
                self.late_cpus = self.late_cpus.union(&CpuSet::from_iter([cpu]));
            }
            for member in self.members.values_mut() {
                member.counters.hotplug.report(change.clone());
                member.counters.follow();
            }
        }
        for change in self.tree.changes() {
            match self.apply(change) {
                Err(error) if self.is_strict => return Err(error),
                // One cgroup that cannot be counted costs no other its count.
                outcome => {
                    self.notes.extend(outcome.err().map(|error| error.with_severity(Severity::Warning)))
                }
            }
        }
        self.notes.extend(self.tree.take_failure().map(|error| error.with_severity(Severity::Warning)));
        Ok(())
    }

    fn apply(&mut self, change: TreeChange) -> Result<()> {
        let (TreeChange::Created(path) | TreeChange::Removed(path)) = &change;
        let mut first = None;
        for (number, _) in self.patterns.iter().enumerate().filter(|(_, pattern)| pattern.matches(path)) {
            self.has_matched[number] = true;
            first.get_or_insert(number);
        }
        match (first, change) {
            (None, _) => Ok(()),
            (Some(pattern), TreeChange::Created(path)) => self.add((pattern, path)),
            (Some(pattern), TreeChange::Removed(path)) => self.remove((pattern, path)),
        }
    }

    fn add(&mut self, position: Position) -> Result<()> {
        let name = patterns::name_of(&position.1);
        let mut target = self.target.one_cgroup(name);
        target.fleet_mount = Some(Arc::clone(&self.mount));
        let mut counters = match Plan::counting(&self.events, &target)?.open() {
            // It has been removed again.
            Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ENODEV)) => return Ok(()),
            Err(error) => {
                let message = format!(
                    "the cgroup {} is not counted: {}",
                    quote(&name.to_string_lossy()),
                    error.message()
                );
                return Err(error.help().fold(Error::error(error.kind(), message), Error::with_help));
            }
            Ok(counters) => counters,
        };
        // In a cgroup that is being removed, the kernel refuses events as if it did not have them.
        if counters.notes().iter().any(|note| note.kind() == Kind::Unsupported)
            && !Finder::default().folder(name)?.exists()
        {
            return Ok(());
        }
        self.late_cpus.iter().for_each(|cpu| counters.hotplug.report(Change::Cpu { cpu, is_online: true }));
        counters.follow();
        let mut member = Member { counters, earlier: None };
        if self.anchor.is_enabled() {
            member.counters.enable()?;
            member.mark_partial(&position.1);
        }
        self.members.insert(position, member);
        Ok(())
    }

    fn remove(&mut self, position: Position) -> Result<()> {
        let Some(mut member) = self.members.remove(&position) else { return Ok(()) };
        member.mark_partial(&position.1);
        add_to(&mut self.last_counts, position.clone(), member.interval()?);
        if let (Some(departed), Some(total)) = (&mut self.departed, member.earlier) {
            add_to(departed, position, total);
        }
        Ok(())
    }

    /// For how long the events have been enabled.
    pub(crate) fn elapsed(&mut self) -> Result<Duration> {
        self.follow()?;
        self.anchor.advance_time();
        Ok(self.anchor.latest.times.elapsed)
    }

    /// Each cgroup's counts since the last call. One that has gone since then is among them for the last time.
    pub(crate) fn interval(&mut self) -> Result<Vec<Counts>> {
        let mut gone = std::mem::take(&mut self.last_counts).into_iter().peekable();
        let mut all = Vec::with_capacity(self.members.len() + gone.len());
        // Both maps are sorted, so one walk merges them.
        for (position, member) in &mut self.members {
            while let Some((_, counts)) = gone.next_if(|(other, _)| other < position) {
                all.push(counts);
            }
            let namesake = gone.next_if(|(other, _)| other == position).map(|(_, counts)| counts);
            all.push(joined(namesake.as_ref(), member.interval()?));
        }
        all.extend(gone.map(|(_, counts)| counts));
        Ok(all)
    }

    /// Each cgroup's counts up to the last interval.
    pub(crate) fn totals(&self) -> Vec<Counts> {
        let mut all = self.departed.clone().unwrap_or_default();
        for (position, member) in &self.members {
            member.earlier.iter().for_each(|total| add_to(&mut all, position.clone(), total.clone()));
        }
        all.into_values().collect()
    }
}
