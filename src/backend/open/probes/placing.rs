//! Finds where each probe goes, and what is known against its count before it runs.

use std::ffi::CString;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::sync::Arc;

use super::files::{self, Choice, Inode, ProbedFile};
use super::trials;
use crate::backend::open::request::OpenFunction;
use crate::backend::plan::Plan;
use crate::base::attr::{Attr, Field};
use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Diagnostic, Error, Kind, Result};
use crate::compile::id::EventId;
use crate::compile::ir::{Location, Resolved};
use crate::machine::pmu::Probes;
use crate::machine::symbols::lookup::Namesake;
use crate::machine::symbols::probe_point::NamedPoint;
use crate::machine::symbols::program::path_of;

/// The bit of `config` that makes a return probe, on both PMUs.
const RETURN_BIT: u64 = 1;

/// What was learnt of a probe before it was opened.
#[derive(Debug, Default)]
pub(crate) struct Findings {
    /// The probed function and its file, for messages: "`f` in `/bin/p`".
    pub subject: String,
    /// The file's path in quotes. It is empty for a kprobe.
    pub file: String,
    /// A uprobe's offset in its file.
    pub offset: u64,
    pub namesakes: Vec<Namesake>,
    /// `None` if no debug information tells.
    pub is_inlined: Option<bool>,
    /// Whether the probed instruction may run several times for one call.
    pub may_run_again: bool,
    pub process_with_other_file: Option<u32>,
    pub is_disarmed: bool,
}

/// A probe as the kernel takes it.
pub(super) struct Place {
    pub kind: Probes,
    pub is_return: bool,
    pmu: u32,
    config: u64,
    /// A kernel function, or a path to `file`. It is empty if `offset` is an address in the kernel.
    name: CString,
    offset: u64,
    pub file: Option<ProbedFile>,
    pub findings: Arc<Findings>,
    /// Why the kernel will not run this probe.
    pub refusal: Option<Error>,
    /// How this probe can harm the program.
    pub danger: Option<Diagnostic>,
}

/// All that decides a [`Place`].
#[derive(PartialEq)]
struct PlaceKey {
    location: Location,
    config: u64,
    inode: Option<Inode>,
    process_with_other_file: Option<u32>,
}

/// The places of one plan. An event that is repeated for each cgroup has its file read and its instruction tried once.
#[derive(Default)]
pub(super) struct Places {
    known: Vec<(PlaceKey, Arc<Place>)>,
    are_kprobes_disarmed: Option<bool>,
}

impl Places {
    /// `None` if `event` is no probe.
    pub(super) fn find(
        &mut self,
        plan: &Plan,
        event: EventId,
        cgroup: Option<&Path>,
        function: &mut OpenFunction<'_>,
    ) -> Result<Option<Arc<Place>>> {
        let (event, is_live) = (&plan.events[event], plan.events.machine.is_live());
        let Some(site) = event.site() else { return Ok(None) };
        let (name, point) = match &site.location {
            Location::Program { name, point } => (name, point),
            Location::Kernel(name) => {
                let ask = || is_live && trials::are_kprobes_disarmed(event.pmu.kind, function);
                let is_disarmed = *self.are_kprobes_disarmed.get_or_insert_with(ask);
                return Ok(Some(Arc::new(Place::in_kernel(event, name, site.is_return, is_disarmed))));
            }
        };
        let choice = files::choose(name, plan, cgroup)?;
        let key = PlaceKey {
            location: site.location.clone(),
            config: event.attr.config(),
            inode: Inode::of(&choice.program),
            process_with_other_file: choice.process_with_other_file,
        };
        if let Some((_, place)) = self.known.iter().find(|(known, _)| *known == key) {
            return Ok(Some(Arc::clone(place)));
        }
        let mut place = Place::in_program(event, choice, point, site.is_return)?;
        if is_live {
            place.refusal = place.try_instruction(function);
        }
        let place = Arc::new(place);
        self.known.push((key, Arc::clone(&place)));
        Ok(Some(place))
    }
}

impl Place {
    fn in_kernel(event: &Resolved, name: &CString, is_return: bool, is_disarmed: bool) -> Place {
        let subject = match name.is_empty() {
            true => format!("{:#x} in the kernel", event.attr.value(Field::CONFIG2)),
            false => format!("{} in the kernel", quote(&name.to_string_lossy())),
        };
        // An address names an instruction, and not a function.
        let is_inlined = name.is_empty().then_some(false);
        Place {
            kind: Probes::Kprobes,
            is_return,
            pmu: event.pmu.kind,
            config: event.attr.config(),
            name: name.clone(),
            offset: event.attr.value(Field::CONFIG2),
            file: None,
            findings: Arc::new(Findings { subject, is_inlined, is_disarmed, ..Findings::default() }),
            refusal: None,
            danger: None,
        }
    }

    fn in_program(event: &Resolved, choice: Choice, named: &NamedPoint, is_return: bool) -> Result<Place> {
        let file = ProbedFile::new(choice.program);
        let mut point = named.find(&file.program, is_return)?;
        let function = named.symbol.as_deref().map_or(format!("offset {:#x}", named.offset), quote);
        let findings = Findings {
            subject: format!("{function} in {}", file.program.shown()),
            file: file.program.shown(),
            offset: point.offset,
            namesakes: point.namesakes().to_vec(),
            is_inlined: point.is_inlined(),
            may_run_again: point.may_run_again,
            process_with_other_file: choice.process_with_other_file,
            is_disarmed: false,
        };
        // The path may lead to a new file at any moment, and tracefs has no way to quote one.
        let name = CString::new(path_of(&file.program.file).into_os_string().into_vec()).unwrap_or_default();
        Ok(Place {
            kind: Probes::Uprobes,
            is_return,
            pmu: event.pmu.kind,
            config: event.attr.config(),
            name,
            offset: point.offset,
            file: Some(file),
            refusal: None,
            danger: (is_return && point.may_be_unwound()).then(|| aborts_on_unwinding(&findings)),
            findings: Arc::new(findings),
        })
    }

    fn try_instruction(&self, function: &mut OpenFunction<'_>) -> Option<Error> {
        let program = &self.file.as_ref()?.program;
        if program.file.metadata().is_ok_and(|file| self.offset >= file.len()) {
            return Some(Error::error(
                Kind::Unsupported,
                format!("{} is past the file's end", self.findings.subject),
            ));
        }
        let mut attr = Attr::dummy();
        self.encode(&mut attr, false);
        let cause = trials::refusal_of_instruction(program, &attr, function)?;
        let message =
            format!("the kernel cannot put a probe on the instruction at {}", self.findings.subject);
        let help = "it refuses some, such as those with a `lock` prefix; \
                    give the `offset` of a later one that runs once for each call, from `objdump -d`";
        Some(Error::error(Kind::Unsupported, message).caused_by(&cause).with_help(help))
    }

    /// Makes `attr` open this probe through its PMU. The attr then points into `self`.
    pub(super) fn encode(&self, attr: &mut Attr, is_return: bool) {
        let name = if self.name.is_empty() { 0 } else { self.name.as_ptr().expose_provenance() };
        attr.set(Field::TYPE, self.pmu);
        attr.set(Field::CONFIG, if is_return { self.config } else { self.config & !RETURN_BIT });
        attr.set(Field::CONFIG1, name as u64);
        attr.set(Field::CONFIG2, self.offset);
    }

    /// The place as a definition in tracefs writes it.
    pub(super) fn in_tracefs(&self) -> String {
        let (name, offset) = (self.name.to_string_lossy(), self.offset);
        match (self.kind, self.config >> 32) {
            (Probes::Uprobes, 0) => format!("{name}:{offset:#x}"),
            (Probes::Uprobes, semaphore) => format!("{name}:{offset:#x}({semaphore:#x})"),
            (Probes::Kprobes, _) if name.is_empty() => format!("{offset:#x}"),
            (Probes::Kprobes, _) => format!("{name}+{offset}"),
        }
    }
}

fn aborts_on_unwinding(findings: &Findings) -> Diagnostic {
    let message =
        format!("the program will abort if an exception or a panic passes through {}", findings.subject);
    Diagnostic::warning(Kind::Term, message)
        .with_help("a return probe replaces the return address, which unwinding needs; without `retprobe` there is no such risk")
}
