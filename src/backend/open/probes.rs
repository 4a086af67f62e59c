//! Prepares a plan's kprobes and uprobes for opening.
//!
//! The kernel's `uprobe` and `kprobe` PMUs make a probe that lasts as long as its descriptor, from a string that the
//! attr points to. But such an event must never be inherited: the kernel would follow the pointer again in each task
//! that forks, and the fork would fail. So a probe that is to count new threads and children is defined in tracefs
//! instead, and opened as a tracepoint. Without tracefs it is not inherited, and its count is marked.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::fs::{File, OpenOptions};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use crate::backend::plan::Plan;
use crate::backend::plan::batch::Batch;
use crate::base::attr::abi::kind;
use crate::base::attr::{Attr, Field};
use crate::base::diagnostic::{Diagnostic, Kind};
use crate::compile::events::EventList;
use crate::compile::id::EventId;
use crate::compile::ir::{Resolved, Site};
use crate::machine::Machine;
use crate::machine::pmu::Probes;

const SYSTEM: &str = "evc";

/// Waits for the end of its input, and then removes the definition `$2` from the file `$1` as soon as no event uses it.
const JANITOR: &str = r#"trap '' HUP INT TERM; read -r _
while [ -d "${1%/*}/events/$2" ] && ! echo "-:$2" >>"$1"; do sleep 1 || exit; done"#;

/// A probe in tracefs, which is removed on drop. If this process is killed or an event still uses the probe, a shell
/// process (the janitor) removes it later.
pub(crate) struct TracefsProbe {
    list: File,
    name: String,
    janitor: Child,
    /// The process that defined the probe. A forked child must not remove it.
    owner: u32,
}

impl TracefsProbe {
    /// Defines the probe, and gives the id of its tracepoint too.
    fn new(machine: &Machine, event: &Resolved, site: &Site) -> io::Result<(TracefsProbe, u64)> {
        let (text, offset) = (OsStr::from_bytes(site.name.as_bytes()), event.attr.value(Field::CONFIG2));
        let is_uprobe = event.pmu.probes() == Some(Probes::Uprobes);
        // tracefs has no way to quote a path, so the file is named by its descriptor.
        let program = if is_uprobe { Some(File::open(text)?) } else { None };
        let place = match (&program, event.attr.config() >> 32) {
            (Some(file), 0) => format!("/proc/self/fd/{}:{offset:#x}", file.as_raw_fd()),
            (Some(file), semaphore) => {
                format!("/proc/self/fd/{}:{offset:#x}({semaphore:#x})", file.as_raw_fd())
            }
            (None, _) if text.is_empty() => format!("{offset:#x}"),
            (None, _) => format!("{}+{offset}", text.display()),
        };
        // Two definitions of one name would become one event. Process ids repeat between containers.
        let own_name = format!("probe_{:016x}", RandomState::new().hash_one(()));
        let list = if is_uprobe { "uprobe_events" } else { "kprobe_events" };
        let path = machine.tracing_path(list).ok_or(io::ErrorKind::NotFound)?;
        let mut definition = TracefsProbe::reserve(path, format!("{SYSTEM}/{own_name}"))?;
        let kind = if site.is_return { 'r' } else { 'p' };
        definition.list.write_all(format!("{kind}:{} {place}\n", definition.name).as_bytes())?;
        let id = machine.tracepoint_id(SYSTEM, &own_name).map_err(io::Error::other)?;
        Ok((definition, id.ok_or(io::ErrorKind::NotFound)?))
    }

    fn reserve(path: PathBuf, name: String) -> io::Result<TracefsProbe> {
        // Opening this file without `O_APPEND` could remove everyone's probes.
        let list = OpenOptions::new().append(true).open(&path)?;
        let mut janitor = Command::new("/bin/sh");
        janitor.args(["-c", JANITOR, "evc-probe-janitor"]).arg(path).arg(&name);
        janitor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        Ok(TracefsProbe { list, name, janitor: janitor.spawn()?, owner: std::process::id() })
    }
}

impl Drop for TracefsProbe {
    fn drop(&mut self) {
        if self.owner != std::process::id() {
            return;
        }
        let removal = self.list.write_all(format!("-:{}\n", self.name).as_bytes());
        let is_in_use = removal.is_err_and(|error| error.raw_os_error() == Some(libc::EBUSY));
        if !is_in_use && self.janitor.kill().is_ok() {
            drop(self.janitor.wait());
        }
    }
}

/// A plan whose probes can be opened, and the tracefs definitions that must outlive their descriptors.
pub(super) struct Prepared<'a> {
    pub plan: Cow<'a, Plan>,
    pub definitions: Vec<TracefsProbe>,
}

pub(super) fn prepare(plan: &Plan) -> Prepared<'_> {
    if plan.events.ir.events.iter().all(|event| event.site().is_none()) {
        return Prepared { plan: Cow::Borrowed(plan), definitions: Vec::new() };
    }
    let (events, mut amended, mut definitions) = (&*plan.events, plan.clone(), Vec::new());
    for batch in &mut amended.batches {
        let is_inherited = batch.members[0].attr.has(Field::INHERIT);
        let mut ids = Vec::new();
        if is_inherited && let Err((event, cause)) = define_all(events, batch, &mut ids, &mut definitions) {
            amended.notes.push(events.point(not_inherited(&cause), event));
            amended.uninherited.extend(batch.members.iter().map(|member| member.event));
            batch.members.iter_mut().for_each(|member| member.attr.set(Field::INHERIT, false));
        }
        for member in &mut batch.members {
            match (ids.iter().find(|&&(event, _)| event == member.event), events[member.event].site()) {
                (Some(&(_, id)), _) => as_tracepoint(&mut member.attr, id),
                // The string lives as long as the plan's events.
                (None, Some(site)) if !site.name.is_empty() => {
                    member.attr.set(Field::CONFIG1, site.name.as_ptr().expose_provenance() as u64);
                }
                _ => {}
            }
        }
    }
    Prepared { plan: Cow::Owned(amended.retargeted(plan.target.clone())), definitions }
}

fn define_all(
    events: &EventList,
    batch: &Batch,
    ids: &mut Vec<(EventId, u64)>,
    definitions: &mut Vec<TracefsProbe>,
) -> Result<(), (EventId, io::Error)> {
    for member in &batch.members {
        let event = &events[member.event];
        let Some(site) = event.site() else { continue };
        let (definition, id) =
            TracefsProbe::new(&events.machine, event, site).map_err(|cause| (member.event, cause))?;
        definitions.push(definition);
        ids.push((member.event, id));
    }
    Ok(())
}

fn as_tracepoint(attr: &mut Attr, id: u64) {
    attr.set(Field::TYPE, kind::TRACEPOINT);
    attr.set(Field::CONFIG, id);
    attr.set(Field::CONFIG2, 0u64);
}

fn not_inherited(cause: &io::Error) -> Diagnostic {
    let message =
        format!("new threads and children are left out, since tracefs does not take this probe: {cause}");
    Diagnostic::warning(Kind::Fallback, message).with_help(
        "run as root with tracefs mounted; or count a cgroup or the whole system; or ask for `no-inherit`",
    )
}
