//! Finds the folder of a cgroup.

use std::fs::File;
use std::path::{Path, PathBuf};

use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Error, Kind, Result};

/// Where the `perf_event` controller is: in a hierarchy of its own, or else in the unified one.
fn mount(mounts: &str) -> Option<PathBuf> {
    let entries =
        || mounts.lines().map(|line| line.split(' ').collect::<Vec<_>>()).filter(|cells| cells.len() > 3);
    let own = entries()
        .find(|cells| cells[2] == "cgroup" && cells[3].split(',').any(|option| option == "perf_event"));
    own.or_else(|| entries().find(|cells| cells[2] == "cgroup2"))
        .map(|cells| cells[1].replace("\\040", " ").into())
}

/// `name` is the folder itself, or its path below the mount.
pub(super) fn open(name: &Path) -> Result<File> {
    let folder = if name.is_absolute() && name.join("cgroup.procs").exists() {
        name.to_owned()
    } else {
        let mounts = std::fs::read_to_string("/proc/mounts")
            .map_err(|error| Error::system("read /proc/mounts", &error))?;
        let root = mount(&mounts).ok_or_else(|| {
            Error::error(Kind::Target, "no cgroup file system is mounted")
                .with_help("mount one: `sudo mount -t cgroup2 none /sys/fs/cgroup`")
        })?;
        root.join(name.strip_prefix("/").unwrap_or(name))
    };
    File::open(&folder).map_err(|error| {
        let message = format!(
            "cannot open the cgroup {} at {}: {error}",
            quote(&name.to_string_lossy()),
            folder.display()
        );
        Error::error(Kind::Target, message).caused_by(&error)
    })
}
