//! Reads the running processes and threads from `/proc`.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use crate::sys;

fn numbered_entries(folder: &str) -> io::Result<Vec<u32>> {
    let names = fs::read_dir(folder)?.filter_map(|entry| Some(entry.ok()?.file_name()));
    Ok(names.filter_map(|name| name.to_str()?.parse().ok()).collect())
}

pub(crate) fn all_processes() -> Vec<u32> {
    numbered_entries("/proc").unwrap_or_default()
}

pub(crate) fn threads_of(process: u32) -> io::Result<Vec<u32>> {
    numbered_entries(&format!("/proc/{process}/task"))
}

/// Whether `process` has children that it has not reaped.
pub(crate) fn has_children(process: u32) -> bool {
    let children = |thread| fs::read(format!("/proc/{process}/task/{thread}/children")).unwrap_or_default();
    threads_of(process).unwrap_or_default().into_iter().any(|thread| !children(thread).is_empty())
}

pub(crate) fn name_of(thread: u32) -> Option<String> {
    let name = fs::read(format!("/proc/{thread}/comm")).ok()?;
    Some(String::from_utf8_lossy(name.trim_ascii_end()).into_owned())
}

fn kernel_setting(name: &str) -> Option<u32> {
    fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().parse().ok()
}

/// The pid that the kernel allocated last.
pub(crate) fn newest_id() -> Option<u32> {
    kernel_setting("ns_last_pid")
}

/// Whether a task can ever have had this id.
pub(crate) fn is_possible_id(id: u32) -> bool {
    id > 0 && kernel_setting("pid_max").is_none_or(|limit| id < limit)
}

/// Whether `thread` is another user's, or has changed its user as a set-user-id program does.
pub(crate) fn is_foreign(thread: u32) -> bool {
    let owner = |path: &str| fs::metadata(path).map(|metadata| metadata.uid());
    matches!((owner(&format!("/proc/{thread}/stat")), owner("/proc/self")), (Ok(its), Ok(ours)) if its != ours)
}

/// The real, effective, saved and file-system ids of a process's user and group.
#[derive(PartialEq, Eq)]
pub(crate) struct Credentials(Vec<u32>);

impl Credentials {
    pub(crate) fn of(process: u32) -> Option<Credentials> {
        let status = fs::read(format!("/proc/{process}/status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let lines = status.lines().filter_map(|line| line.strip_prefix("Uid:").or(line.strip_prefix("Gid:")));
        lines
            .flat_map(str::split_whitespace)
            .map(|id| id.parse().ok())
            .collect::<Option<_>>()
            .map(Credentials)
    }

    /// Whether the ids are unprivileged and all alike, so that only a set-user-id or set-group-id exec can change them.
    pub(crate) fn are_plain(&self) -> bool {
        self.0.chunks(4).all(|ids| ids.iter().all(|&id| id == ids[0] && id != 0))
    }
}

/// A task's `stat` file from the third field on. The second field is a name, which may contain anything.
pub(crate) struct ProcStat(String);

impl ProcStat {
    fn read(path: &str) -> Option<ProcStat> {
        let bytes = fs::read(path).ok()?;
        Some(ProcStat(String::from_utf8_lossy(&bytes).rsplit_once(") ")?.1.to_owned()))
    }

    /// The process's `stat`, whose times cover all its threads.
    pub(crate) fn of_process(id: u32) -> Option<ProcStat> {
        ProcStat::read(&format!("/proc/{id}/stat"))
    }

    pub(crate) fn of_thread(id: u32) -> Option<ProcStat> {
        ProcStat::read(&format!("/proc/{id}/task/{id}/stat"))
    }

    /// The user time in `field`, numbered as in proc(5), and the system time in the next field.
    fn times_at(&self, field: usize) -> Option<[Duration; 2]> {
        let mut fields = self.0.split(' ').skip(field - 3);
        let mut next = || Some(sys::clock_tick().mul_f64(fields.next()?.parse().ok()?));
        Some([next()?, next()?])
    }

    pub(crate) fn own_times(&self) -> Option<[Duration; 2]> {
        self.times_at(14)
    }

    /// The user and system time, including those of reaped children.
    pub(crate) fn times_with_children(&self) -> Option<[Duration; 2]> {
        let (own, children) = (self.own_times()?, self.times_at(16)?);
        Some([own[0] + children[0], own[1] + children[1]])
    }
}

pub(crate) fn is_running(thread: u32) -> bool {
    ProcStat::of_thread(thread).is_some_and(|stat| !stat.0.starts_with(['Z', 'X']))
}

/// Whether all threads of these processes have ended.
pub(crate) fn have_ended(processes: &[u32]) -> bool {
    !processes.iter().flat_map(|&id| threads_of(id).unwrap_or_default()).any(is_running)
}
