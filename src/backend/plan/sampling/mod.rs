//! Fills in the fields that sampling needs.

use super::batch::{Batch, Member, set_rate};
use crate::base::arch::Arch;
use crate::base::attr::abi::{self, branch, kind, read, sample};
use crate::base::attr::{Attr, Field};
use crate::base::diagnostic::{Diagnostic, Error, Kind, Notes, Result};
use crate::compile::class::Class;
use crate::compile::events::EventList;
use crate::compile::id::EventId;
use crate::compile::ir::{CallGraph, Rate, Resolved};
use crate::compile::lower::terms::MAX_STACK_DUMP;
use crate::compile::syntax::modifiers::Modifier;
use crate::machine::Machine;
use crate::machine::pmu::Role;

const DEFAULT_FREQUENCY: u64 = 4000;
const DEFAULT_STACK_DUMP: u32 = 8192;

/// How to sample. An event's own terms win over these options, and these over its vendor's default period.
#[derive(Clone, Debug, Default)]
pub struct Sampling {
    rate: Option<Rate>,
    call_graph: Option<CallGraph>,
    stack_size: Option<u32>,
    max_stack: Option<u16>,
    aux_sample_size: Option<u32>,
    fields: u64,
    pub(super) side_band: bool,
}

impl Sampling {
    /// Each event's default period, or else 4,000 samples a second; no call graphs.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes about this many samples a second.
    #[must_use]
    pub fn frequency(self, hertz: u64) -> Self {
        Sampling { rate: Some(Rate::Frequency(hertz)), ..self }
    }

    /// Takes a sample each time that an event has happened this often.
    #[must_use]
    pub fn period(self, events: u64) -> Self {
        Sampling { rate: Some(Rate::Period(events)), ..self }
    }

    /// Records call graphs.
    #[must_use]
    pub fn call_graph(self, method: CallGraph) -> Self {
        Sampling { call_graph: Some(method), ..self }
    }

    /// How much user stack [`CallGraph::Dwarf`] copies: 8,192 bytes unless set.
    #[must_use]
    pub fn stack_size(self, bytes: u32) -> Self {
        Sampling { stack_size: Some(bytes), ..self }
    }

    /// The most frames that the kernel records of one call graph.
    #[must_use]
    pub fn max_stack(self, frames: u16) -> Self {
        Sampling { max_stack: Some(frames), ..self }
    }

    /// Puts this much of the leader's hardware trace into each sample of a member of its group.
    #[must_use]
    pub fn aux_sample_size(self, bytes: u32) -> Self {
        Sampling { aux_sample_size: Some(bytes), ..self }
    }

    /// Adds these `PERF_SAMPLE_*` bits to every event's `sample_type`, such as `ADDR`, `WEIGHT` and `DATA_SRC`.
    /// Every sample has its id, instruction pointer, task, time and CPU anyway.
    #[must_use]
    pub fn extra_fields(self, sample_type: u64) -> Self {
        Sampling { fields: sample_type, ..self }
    }

    /// Adds a `dummy` event that reports forks, exits, names and executable mappings, which symbols need.
    #[must_use]
    pub fn side_band(self, wanted: bool) -> Self {
        Sampling { side_band: wanted, ..self }
    }
}

/// What every record of every event holds, so that it can be told whose it is and put in order.
fn identify(attr: &mut Attr) {
    attr.add_bits(
        Field::SAMPLE_TYPE,
        sample::IDENTIFIER | sample::IP | sample::TID | sample::TIME | sample::CPU,
    );
    attr.add_bits(Field::READ_FORMAT, read::TIMES | read::ID | read::LOST);
    attr.set(Field::SAMPLE_ID_ALL, true);
}

pub(super) fn side_band(attr: &mut Attr) {
    identify(attr);
    set_rate(attr, Rate::Period(1));
    for field in [Field::MMAP, Field::MMAP2, Field::COMM, Field::COMM_EXEC, Field::TASK] {
        attr.set(field, true);
    }
}

/// Whether `event` has a term that works only in the group of a tracer.
pub(super) fn needs_tracer(event: &Resolved) -> bool {
    let asks = |settings: &crate::compile::ir::Settings| {
        settings.aux_output
            || settings.aux_sample_size.is_some_and(|size| size > 0)
            || settings.aux_action > 1
    };
    event.class != Class::Tracer && event.settings.as_deref().is_some_and(asks)
}

pub(super) struct Filling<'a> {
    pub list: &'a EventList,
    pub options: &'a Sampling,
    pub notes: &'a mut Notes,
}

impl Filling<'_> {
    fn event(&self, member: &Member) -> &Resolved {
        &self.list[member.event]
    }

    fn refuse(&self, member: &Member, message: &str, help: &str) -> Error {
        self.list.point(Error::error(Kind::Term, message).with_help(help), member.event)
    }

    /// Whether the options ask for trace data in samples.
    pub(super) fn samples_trace(&self) -> bool {
        self.options.aux_sample_size.is_some()
    }

    pub(super) fn fill(&mut self, batch: &mut Batch) -> Result<()> {
        let is_traced = self.event(&batch.members[0]).class == Class::Tracer;
        for member in &mut batch.members {
            self.fill_member(member).map_err(|error| self.list.point(error, member.event))?;
            self.fill_aux(member, is_traced)?;
        }
        self.sample_by_leader(batch);
        let is_read = batch.members.iter().any(|member| {
            member.attr.has(Field::PERIOD) && member.attr.value(Field::SAMPLE_TYPE) & sample::READ != 0
        });
        for member in batch.members.iter().filter(|member| !member.attr.has(Field::PERIOD) && !is_read) {
            let note =
                Diagnostic::warning(Kind::Term, "with a period or frequency of 0, this takes no samples");
            self.notes.merge(self.list.point(note, member.event));
        }
        self.apply_ratios(batch)
    }

    fn rate(&mut self, index: EventId) -> Result<Rate> {
        let event = &self.list[index];
        let default = match event.pmu.role {
            Role::Trace => Rate::Period(event.pmu.capability("min_interval").unwrap_or(1)),
            _ if matches!(event.class, Class::Tracepoint | Class::Breakpoint) => Rate::Period(1),
            _ if event.default_period != 0 => Rate::Period(event.default_period.into()),
            _ => Rate::Frequency(DEFAULT_FREQUENCY),
        };
        // A tracer has no frequency.
        let option =
            self.options.rate.filter(|rate| event.class != Class::Tracer || matches!(rate, Rate::Period(_)));
        if let Some(Rate::Period(0) | Rate::Frequency(0)) = option {
            return Err(Error::error(Kind::Term, "a period or frequency of 0 takes no samples")
                .with_help("give one above 0"));
        }
        let rate = event.setting(|settings| settings.rate).or(option).unwrap_or(default);
        let most = || {
            self.list
                .machine
                .host()
                .setting("perf_event_max_sample_rate")
                .and_then(|most| u64::try_from(most).ok())
        };
        match rate {
            Rate::Frequency(wanted) => {
                Ok(Rate::Frequency(most().filter(|&most| most < wanted).map_or(wanted, |most| {
                    let message =
                        format!("sampling at {most} Hz, not {wanted}, because the kernel allows no more");
                    let note = Diagnostic::warning(Kind::Fallback, message)
                        .with_help("raise kernel.perf_event_max_sample_rate");
                    self.notes.merge(self.list.point(note, index));
                    most
                })))
            }
            period => Ok(period),
        }
    }

    fn fill_member(&mut self, member: &mut Member) -> Result<()> {
        let rate = self.rate(member.event)?;
        let (event, attr) = (&self.list[member.event], &mut member.attr);
        let settings = event.settings.as_deref().cloned().unwrap_or_default();
        identify(attr);
        set_rate(attr, rate);
        attr.add_bits(Field::SAMPLE_TYPE, self.options.fields);
        if event.class == Class::Tracepoint {
            attr.add_bits(Field::SAMPLE_TYPE, sample::RAW);
        }
        if event.has(Modifier::MostPrecise) {
            attr.set(Field::PRECISE_IP, 3u8);
        }
        if settings.time == Some(false) {
            attr.clear_bits(Field::SAMPLE_TYPE, sample::TIME);
        }
        attr.set(Field::WRITE_BACKWARD, settings.overwrite == Some(true));
        if let Some(branches @ 1..) = settings.branches {
            attr.add_bits(Field::SAMPLE_TYPE, sample::BRANCH_STACK);
            attr.set(Field::BRANCH_SAMPLE_TYPE, branches);
        }

        let option = self.options.call_graph.filter(|_| event.class != Class::Tracer);
        let implied =
            option.or(settings.max_stack.filter(|&frames| frames > 0).map(|_| CallGraph::FramePointer));
        let Some(method) = settings.call_graph.unwrap_or(implied) else { return Ok(()) };
        attr.add_bits(Field::SAMPLE_TYPE, sample::CALLCHAIN);
        // The kernel's frames need the privilege to measure it, even where no sample is taken there.
        attr.set(Field::EXCLUDE_CALLCHAIN_KERNEL, attr.has(Field::EXCLUDE_KERNEL));
        attr.set(Field::SAMPLE_MAX_STACK, settings.max_stack.or(self.options.max_stack).unwrap_or(0));
        match method {
            CallGraph::FramePointer => {}
            CallGraph::Dwarf => {
                let size = settings.stack_size.or(self.options.stack_size).unwrap_or(DEFAULT_STACK_DUMP);
                if size == 0 || size > MAX_STACK_DUMP {
                    return Err(Error::error(
                        Kind::Term,
                        format!("the stack size must be from 1 to {MAX_STACK_DUMP} bytes"),
                    ));
                }
                attr.add_bits(Field::SAMPLE_TYPE, sample::REGS_USER | sample::STACK_USER);
                attr.set(Field::SAMPLE_REGS_USER, user_registers(&self.list.machine)?);
                attr.set(Field::SAMPLE_STACK_USER, size.next_multiple_of(8));
                attr.set(Field::EXCLUDE_CALLCHAIN_USER, true);
                attr.set(Field::MMAP_DATA, true);
            }
            CallGraph::Lbr if attr.has(Field::BRANCH_SAMPLE_TYPE) || attr.has(Field::EXCLUDE_USER) => {
                let message =
                    "`lbr` call graphs are of user space, and take the place of other branch records";
                return Err(Error::error(Kind::Term, message).with_help("use `fp` or `dwarf` for this event"));
            }
            CallGraph::Lbr => {
                attr.add_bits(Field::SAMPLE_TYPE, sample::BRANCH_STACK);
                let calls = branch::USER
                    | branch::CALL_STACK
                    | branch::NO_FLAGS
                    | branch::NO_CYCLES
                    | branch::HW_INDEX;
                attr.set(Field::BRANCH_SAMPLE_TYPE, calls);
            }
        }
        Ok(())
    }

    fn fill_aux(&self, member: &mut Member, is_traced: bool) -> Result<()> {
        let event = &self.list[member.event];
        if needs_tracer(event) && !is_traced {
            let help = "put it in a group that a tracer leads: `{intel_pt//,cycles/aux-sample-size=4096/}`";
            return Err(self.refuse(member, "this `aux-` term needs a hardware trace", help));
        }
        member.attr.set(Field::AUX_ACTION, event.setting(|settings| Some(settings.aux_action)).unwrap_or(0));
        if is_traced && event.class != Class::Tracer {
            member
                .attr
                .set(Field::AUX_OUTPUT, event.setting(|settings| Some(settings.aux_output)).unwrap_or(false));
            if let Some(size @ 1..) =
                event.setting(|settings| settings.aux_sample_size).or(self.options.aux_sample_size)
            {
                member.attr.add_bits(Field::SAMPLE_TYPE, sample::AUX);
                member.attr.set(Field::AUX_SAMPLE_SIZE, size);
            }
        }
        Ok(())
    }

    /// `:S`: one member takes the samples, and each holds the counts of all.
    fn sample_by_leader(&self, batch: &mut Batch) {
        let leader = self.event(&batch.members[0]);
        let is_helper = matches!(leader.class, Class::Tracer | Class::Slots | Class::LoadLatencyHelper);
        let can_sample = |member: &Member| !self.event(member).class.is_topdown();
        let sampler =
            batch.members.iter().skip(1).position(can_sample).filter(|_| is_helper).map_or(0, |at| at + 1);
        let reads_all = self.event(&batch.members[sampler]).has(Modifier::SampleRead);
        let is_group = batch.members.len() > 1;
        for (index, member) in batch.members.iter_mut().enumerate() {
            let event = &self.list[member.event];
            if event.has(Modifier::SampleRead) {
                member.attr.add_bits(Field::SAMPLE_TYPE, sample::READ);
                member.attr.add_bits(Field::READ_FORMAT, if is_group { read::GROUP } else { 0 });
            }
            if reads_all && index != sampler && event.class != Class::Tracer {
                let period = member.attr.value(Field::PERIOD);
                let own =
                    if member.attr.has(Field::FREQ) { Rate::Frequency(period) } else { Rate::Period(period) };
                member.rate_alone = Some(own).filter(|_| index > 0 && !event.class.is_topdown());
                set_rate(
                    &mut member.attr,
                    event.setting(|settings| settings.rate).unwrap_or(Rate::Period(0)),
                );
                member.attr.set(Field::WRITE_BACKWARD, false);
            }
        }
    }

    /// `ratio-to-prev`: the event overflows only if it outruns the one before it, which reloads both counters.
    fn apply_ratios(&self, batch: &mut Batch) -> Result<()> {
        for index in 0..batch.members.len() {
            let member = &batch.members[index];
            let event = self.event(member);
            let Some(ratio) = event.setting(|settings| settings.ratio_to_previous) else { continue };
            let Some(previous) = index
                .checked_sub(1)
                .filter(|&previous| self.event(&batch.members[previous]).pmu.name == event.pmu.name)
            else {
                let help = "write `{instructions,cycles/period=100000,ratio-to-prev=0.5/}`";
                return Err(self.refuse(
                    member,
                    "`ratio-to-prev` needs an event of the same PMU before it in its group",
                    help,
                ));
            };
            let Some(bits) = event.pmu.field("acr_mask")? else {
                let message =
                    format!("`ratio-to-prev` needs auto counter reload, which `{}` lacks", event.pmu.name);
                return Err(self.refuse(member, &message, "drop the term"));
            };
            // The earlier event's period decides, if it has one.
            let period_of = |event: &Resolved| match event.setting(|settings| settings.rate) {
                Some(Rate::Period(period)) => Some(period as f64),
                _ => None,
            };
            let option = self
                .options
                .rate
                .and_then(|rate| if let Rate::Period(period) = rate { Some(period as f64) } else { None });
            let periods = match (period_of(self.event(&batch.members[previous])), period_of(event), option) {
                (Some(period), ..) | (None, None, Some(period)) => [period, period * ratio],
                (None, Some(period), _) => [period / ratio, period],
                (None, None, None) => {
                    return Err(self.refuse(member, "`ratio-to-prev` needs a period", "add a `period` term"));
                }
            };
            let (own, other) = (1u64.unbounded_shl(index as u32), 1u64.unbounded_shl(previous as u32));
            let (Some(for_previous), Some(for_own)) =
                (bits.place(own), bits.place(own | other).filter(|_| own != 0))
            else {
                return Err(self.refuse(
                    member,
                    "this group is too large for `ratio-to-prev`",
                    "put the two events first",
                ));
            };
            for (member, period) in batch.members[previous..=index].iter_mut().zip(periods) {
                set_rate(&mut member.attr, Rate::Period((period as u64).max(1)));
            }
            batch.members[previous].attr.add_bits(Field::CONFIGS[bits.word], for_previous);
            batch.members[index].attr.add_bits(Field::CONFIGS[bits.word], for_own);
        }
        Ok(())
    }
}

/// The registers that an unwinder needs: all general ones that the kernel gives for user space.
fn user_registers(machine: &Machine) -> Result<u64> {
    Ok(match machine.architecture() {
        Arch::X86_64 => 0xff_0fff,
        Arch::X86_32 => 0xffff,
        Arch::Arm64 => (1 << 33) - 1,
        Arch::RiscV => (1 << 32) - 1,
        Arch::S390 => (1 << 34) - 1,
        Arch::PowerPc => (1 << 43) - 1,
        _ => {
            return Err(Error::error(
                Kind::Unsupported,
                format!("evc does not know the registers of {}", machine.arch()),
            )
            .with_help("use `fp`"));
        }
    })
}

/// The encoding of the side-band event: it counts nothing, and needs no privilege.
pub(super) fn dummy() -> Attr {
    let mut attr = Attr::new(kind::SOFTWARE, [abi::DUMMY, 0, 0, 0, 0]);
    attr.set(Field::EXCLUDE_KERNEL, true);
    attr.set(Field::EXCLUDE_HV, true);
    attr
}
