//! Probes that are defined in tracefs, and the three ways in which they are removed again.
//!
//! A definition outlives its process. Dropping removes it. If the process is killed, a shell (the janitor) does. If the
//! janitor is killed too, as with a whole container, the next process that opens a probe does.

use std::fs::{self, File, OpenOptions};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::machine::Machine;
use crate::machine::pmu::Probes;

const SYSTEM: &str = "evc";
/// The start of the names whose owners take part in the locking of [`Sweep`].
const PREFIX: &str = "p_";

/// Waits for the end of its input, and then removes the definition `$2` from the file `$1` as soon as no event uses it.
/// The shell itself exits at once, and leaves that to an orphan, so the host program has no child to wait for.
const JANITOR: &str = r#"trap '' HUP INT TERM; exec 3<&0
{ read -r _ <&3; while [ -d "${1%/*}/events/$2" ] && ! echo "-:$2" >>"$1"; do sleep 1 || exit; done; } &"#;

fn list_path(machine: &Machine, kind: Probes) -> io::Result<PathBuf> {
    let name = if kind == Probes::Uprobes { "uprobe_events" } else { "kprobe_events" };
    Ok(machine.tracing_path(name).ok_or(io::ErrorKind::NotFound)?)
}

fn open_list(path: &Path) -> io::Result<File> {
    // Opening this file without `O_APPEND` could remove everyone's probes.
    OpenOptions::new().append(true).open(path)
}

/// The kernel refuses this while an event uses the probe.
fn remove(mut list: &File, name: &str) -> io::Result<()> {
    list.write_all(format!("-:{SYSTEM}/{name}\n").as_bytes())
}

/// Removes the definitions that dead processes have left, and keeps other processes from doing so until it is dropped.
///
/// A definition that no event uses is either left over, or so new that its events are not open yet. A process id cannot
/// tell which, as it means nothing in another container. So a process holds a shared lock on the list from before it
/// defines a probe until the events are open, and sweeps only under the exclusive lock.
pub(super) struct Sweep(Vec<File>);

impl Sweep {
    pub(super) fn new(machine: &Machine) -> Sweep {
        let swept = |kind| sweep_and_lock(&list_path(machine, kind)?);
        Sweep([Probes::Uprobes, Probes::Kprobes].into_iter().flat_map(swept).collect())
    }
}

fn sweep_and_lock(path: &Path) -> io::Result<File> {
    let list = open_list(path)?;
    if list.try_lock().is_ok() {
        let definitions = fs::read(path)?;
        for line in String::from_utf8_lossy(&definitions).lines() {
            let whole_name = line.split([':', ' ']).nth(1).unwrap_or_default();
            if let Some((SYSTEM, name)) = whole_name.split_once('/')
                && name.starts_with(PREFIX)
            {
                let _ = remove(&list, name);
            }
        }
    }
    // A process that was stopped while it swept must not hold this one up for ever.
    for _ in 0..200 {
        match list.try_lock_shared() {
            Err(fs::TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(10)),
            _ => break,
        }
    }
    Ok(list)
}

impl Drop for Sweep {
    fn drop(&mut self) {
        // Closing is not enough, since a child that was forked meanwhile shares the lock.
        self.0.iter().for_each(|list| drop(list.unlock()));
    }
}

/// A probe in tracefs, which is removed on drop. If an event still uses it then, the janitor removes it later.
pub(super) struct Definition {
    list: File,
    name: String,
    /// The janitor's input.
    janitor: Option<UnixStream>,
    /// The process that defined the probe. A forked child must not remove it.
    owner: u32,
    /// The id of the probe's tracepoint.
    pub id: u64,
}

impl Definition {
    /// `letter` and `place` are as tracefs writes them: `r` and `do_exit+0` for a return probe on `do_exit`.
    pub(super) fn new(machine: &Machine, kind: Probes, letter: &str, place: &str) -> io::Result<Definition> {
        // Two definitions of one name would become one event. Process ids repeat between containers.
        let name = format!("{PREFIX}{:016x}", RandomState::new().hash_one(()));
        let path = list_path(machine, kind)?;
        let list = open_list(&path)?;
        let janitor = start_janitor(&path, &name).ok().flatten();
        let mut definition = Definition { list, name, janitor, owner: std::process::id(), id: 0 };
        definition.list.write_all(format!("{letter}:{SYSTEM}/{} {place}\n", definition.name).as_bytes())?;
        let id = machine.tracepoint_id(SYSTEM, &definition.name).map_err(io::Error::other)?;
        definition.id = id.ok_or(io::ErrorKind::NotFound)?;
        Ok(definition)
    }

    /// How often the kernel could not run this kprobe, for any task.
    pub(super) fn misses(&self, machine: &Machine) -> Option<u64> {
        let profile = fs::read_to_string(machine.tracing_path("kprobe_profile")?).ok()?;
        profile.lines().find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [name, _hits, misses] if name == self.name => misses.parse().ok(),
            _ => None,
        })
    }
}

/// `None` if this process adopts orphans, so that the janitor would be its child after all.
fn start_janitor(list: &Path, name: &str) -> io::Result<Option<UnixStream>> {
    if std::process::id() == 1 || rustix::process::child_subreaper()?.is_some() {
        return Ok(None);
    }
    let (own_end, input) = UnixStream::pair()?;
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", JANITOR, "evc-probe-janitor"]).arg(list).arg(format!("{SYSTEM}/{name}"));
    shell.stdin(OwnedFd::from(input)).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
    // The wait fails if the host program reaps its children in some other way.
    let _ = shell.spawn()?.wait();
    Ok(Some(own_end))
}

impl Drop for Definition {
    fn drop(&mut self) {
        if self.owner != std::process::id() {
            return;
        }
        let _ = remove(&self.list, &self.name);
        if let Some(janitor) = &self.janitor {
            // Unlike a close, this ends the janitor's input even if a forked child has a copy of the socket.
            let _ = janitor.shutdown(Shutdown::Write);
        }
    }
}
