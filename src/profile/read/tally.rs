//! Adds up samples, which come in the order of time, by row and by stack.

use std::rc::Rc;

use linux_perf_event_reader::CpuMode;
use linux_perf_event_reader::constants::{PERF_CONTEXT_KERNEL, PERF_CONTEXT_MAX, PERF_CONTEXT_USER};

use super::Map;
use super::description::Description;
use super::happening::{Change, Happening, MemberCount, Sample};
use super::options::{GroupBy, ReadOptions};
use super::programs::{Code, Location, ProgramId, Programs};
use super::sums::GroupSums;
use super::tables::{Seat, Tables};
use super::tasks::{AddressSpace, Mapping, Tasks};

/// What tells rows apart. A part that the profile is not grouped by is `None`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct RowKey {
    pub command: Option<Rc<str>>,
    pub code: Option<Code>,
    pub line: Option<Rc<str>>,
}

#[derive(Default)]
pub(super) struct RowSums {
    pub samples: u64,
    /// The sum of the samples' periods.
    pub weight: u64,
    /// For each group of the table that has sampled this row.
    pub groups: Vec<GroupSums>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct StackKey {
    pub table: usize,
    pub command: Rc<str>,
    /// Innermost first.
    pub frames: Vec<Code>,
}

/// What a group had counted at its last sample, and where that was.
#[derive(Default)]
pub(super) struct LastSample {
    totals: Vec<u64>,
    row: Option<RowKey>,
    /// How many gaps there had been.
    gaps: u64,
}

pub(super) struct Tally<'a> {
    pub options: &'a ReadOptions,
    pub programs: Programs,
    pub tables: Tables,
    /// By table.
    pub rows: Vec<Map<RowKey, RowSums>>,
    pub stacks: Map<StackKey, u64>,
    /// For each event that a metric reads, whether it ever counted.
    pub has_counted: Map<usize, bool>,
    finest: GroupBy,
    tasks: Tasks,
    kernel: AddressSpace,
    lines: Map<Location, Option<Rc<str>>>,
    /// By id, the last sample of each group that counts for whatever thread runs.
    last_samples: Map<u64, LastSample>,
    gaps: u64,
}

impl<'a> Tally<'a> {
    pub(super) fn new(options: &'a ReadOptions, programs: Programs) -> Self {
        let (tables, rows, stacks, has_counted, tasks, kernel, lines, last_samples) = Default::default();
        let finest = options.finest();
        Tally {
            options,
            programs,
            tables,
            rows,
            stacks,
            has_counted,
            finest,
            tasks,
            kernel,
            lines,
            last_samples,
            gaps: 0,
        }
    }

    pub(super) fn add(&mut self, happening: Happening, description: &Description) {
        match happening {
            Happening::Sample(sample) => self.add_sample(&sample, description),
            Happening::Change(change) => self.apply(*change, description),
            Happening::Gap => self.gaps += 1,
        }
    }

    fn apply(&mut self, change: Change, description: &Description) {
        match change {
            Change::Name { task, name, is_exec } => self.tasks.rename(task, &name, is_exec),
            Change::Fork { task, parent, was_running } => self.tasks.fork(task, parent, was_running),
            Change::Exit(task) => self.tasks.exit(task),
            Change::Mapping { task, start, length, offset, file } => {
                let is_kernel = file.is_kernel;
                let Location { program, offset } = self.programs.add(file, start, offset, description);
                let mapping = Mapping { start, end: start.saturating_add(length), offset, program };
                match is_kernel {
                    true => self.kernel.map(mapping),
                    false => self.tasks.thread(task).space.borrow_mut().map(mapping),
                }
            }
        }
    }

    fn add_sample(&mut self, sample: &Sample, description: &Description) {
        let seat = self.seat(sample.event, description);
        if seat.is_none() && sample.counts.len() < 2 {
            return;
        }
        let thread = self.tasks.thread(sample.task);
        let needs_command = self.options.has_commands() || self.options.gathers_stacks;
        let command = needs_command
            .then(|| thread.name.clone().unwrap_or_else(|| format!(":{}", sample.task.thread).into()));
        let space = Rc::clone(&thread.space);
        let mut location = self.locate(&space.borrow(), sample.mode, sample.ip);
        if location.program == ProgramId::UNKNOWN_KERNEL && description.events[sample.event].excludes_kernel {
            location.program = ProgramId::KERNEL_ENTRY;
        }
        let row = self.row_of(location, command.clone(), description);
        let stack = command.filter(|_| self.options.gathers_stacks).map(|command| StackKey {
            table: 0,
            command,
            frames: self.frames(sample, location, &space.borrow(), description),
        });

        if !sample.counts.is_empty() {
            let (differences, follows_own) = self.differences(sample, &row, description);
            if let Some(Seat { table, group: Some(group) }) = seat {
                self.note_what_counted(table, group, sample, &differences, description);
                let count =
                    |(member, &difference): (&MemberCount, &u64)| match description.event_of(member.id) {
                        Some(event) if description.events[event].cannot_fire => f64::NAN,
                        _ => difference as f64,
                    };
                let differences = Vec::from_iter(sample.counts.iter().zip(&differences).map(count));
                let groups = &mut self.rows[table].entry(row.clone()).or_default().groups;
                groups.resize_with(groups.len().max(group + 1), GroupSums::default);
                // With a member missing, the formula's positions would be of other events.
                if self.tables.plans[table].groups[group][0].group_size == differences.len() {
                    groups[group].add(sample.period, &differences, follows_own);
                }
            } else if description.events[sample.event].metrics.is_empty() {
                // As in perf, each member of a plain `:S` group gets a table, in which a sample weighs what it counted.
                for (member, &difference) in
                    sample.counts.iter().zip(&differences).filter(|&(_, &count)| count > 0)
                {
                    let other = description.event_of(member.id).filter(|&event| event != sample.event);
                    if let Some(seat) = other.and_then(|event| self.seat(event, description)) {
                        self.count(seat.table, row.clone(), stack.clone(), difference);
                    }
                }
            }
        }
        if let Some(seat) = seat {
            self.count(seat.table, row, stack, sample.period);
        }
    }

    fn seat(&mut self, event: usize, description: &Description) -> Option<Seat> {
        let seat = self.tables.seat(event, description, self.options.event.as_deref());
        self.rows.resize_with(self.tables.plans.len(), Map::default);
        seat
    }

    fn count(&mut self, table: usize, row: RowKey, stack: Option<StackKey>, weight: u64) {
        let sums = self.rows[table].entry(row).or_default();
        sums.samples += 1;
        sums.weight = sums.weight.saturating_add(weight);
        if let Some(stack) = stack {
            let sum = self.stacks.entry(StackKey { table, ..stack }).or_default();
            *sum = sum.saturating_add(weight);
        }
    }

    /// Notes which of the events that the group's metrics read have counted.
    fn note_what_counted(
        &mut self,
        table: usize,
        group: usize,
        sample: &Sample,
        differences: &[u64],
        description: &Description,
    ) {
        for member in self.tables.plans[table].groups[group].iter().flat_map(|metric| metric.members()) {
            if let Some(event) = sample.counts.get(member).and_then(|count| description.event_of(count.id)) {
                *self.has_counted.entry(event).or_default() |= differences[member] > 0;
            }
        }
    }

    fn locate(&self, space: &AddressSpace, mode: CpuMode, address: u64) -> Location {
        let unmapped = |program| Location { program, offset: address };
        match mode {
            // A precise sample from the edge of a system call can have the mode of one side and an address of the other.
            CpuMode::Kernel => self
                .kernel
                .locate(address)
                .or_else(|| space.locate(address))
                .unwrap_or(unmapped(ProgramId::UNKNOWN_KERNEL)),
            CpuMode::GuestKernel | CpuMode::GuestUser | CpuMode::Hypervisor => unmapped(ProgramId::GUEST),
            _ => space.locate(address).unwrap_or(unmapped(ProgramId::UNKNOWN)),
        }
    }

    fn row_of(&mut self, location: Location, command: Option<Rc<str>>, description: &Description) -> RowKey {
        let code = match self.finest {
            GroupBy::Command => None,
            GroupBy::Library => Some(Code::Whole(location.program)),
            GroupBy::Function | GroupBy::Line => Some(self.programs.code_at(location, description)),
        };
        let line = match self.finest {
            GroupBy::Line => self
                .lines
                .entry(location)
                .or_insert_with(|| self.programs.line_at(location).map(Rc::from))
                .clone(),
            _ => None,
        };
        RowKey { command: command.filter(|_| self.options.has_commands()), code, line }
    }

    /// The functions of a sample's call graph, innermost first.
    fn frames(
        &mut self,
        sample: &Sample,
        leaf: Location,
        space: &AddressSpace,
        description: &Description,
    ) -> Vec<Code> {
        let mut frames = Vec::with_capacity(sample.call_chain.len() + 1);
        frames.push(self.programs.code_at(leaf, description));
        let (mut mode, mut is_first_of_mode, mut is_first) = (sample.mode, true, true);
        for &address in &sample.call_chain {
            if address >= PERF_CONTEXT_MAX {
                mode = match address {
                    PERF_CONTEXT_KERNEL => CpuMode::Kernel,
                    PERF_CONTEXT_USER => CpuMode::User,
                    _ => CpuMode::Hypervisor,
                };
                is_first_of_mode = true;
                continue;
            }
            // A return address is behind its call, which may have been the last instruction of its function.
            let location = self.locate(space, mode, address.wrapping_sub(u64::from(!is_first_of_mode)));
            // Code without frame pointers leads to words that are no addresses, and each would make a stack of its own.
            let code = match location.program {
                ProgramId::UNKNOWN => Code::Whole(ProgramId::UNKNOWN),
                _ => self.programs.code_at(location, description),
            };
            let repeats_leaf = is_first && (address == sample.ip || code == frames[0]);
            let repeats_unknown = matches!(code, Code::Whole(_)) && frames.last() == Some(&code);
            if !repeats_leaf && !repeats_unknown {
                frames.push(code);
            }
            (is_first_of_mode, is_first) = (false, false);
        }
        frames
    }

    /// What each member has counted since the group's last sample, and whether that sample was of `row` too.
    fn differences(&mut self, sample: &Sample, row: &RowKey, description: &Description) -> (Vec<u64>, bool) {
        let last_samples = match description.counts_each_thread(sample.event, sample.id) {
            true => &mut self.tasks.thread(sample.task).last_samples,
            false => &mut self.last_samples,
        };
        let last = last_samples.entry(sample.id).or_default();
        last.totals.resize(sample.counts.len(), 0);
        let since_last = |(count, last): (&MemberCount, &mut u64)| {
            count.total.saturating_sub(std::mem::replace(last, count.total))
        };
        let differences = sample.counts.iter().zip(&mut last.totals).map(since_last).collect();
        let follows_own = last.row.as_ref() == Some(row) && last.gaps == self.gaps;
        (last.row, last.gaps) = (Some(row.clone()), self.gaps);
        (differences, follows_own)
    }
}
