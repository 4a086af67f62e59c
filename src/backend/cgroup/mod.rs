//! Finds and opens a cgroup's directory. `patterns` chooses cgroups by name, and `tree` follows them as they come and go.

pub(crate) mod patterns;
pub(crate) mod tree;

use std::fs::File;
use std::path::{Path, PathBuf};

use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Error, Kind, Result};

/// Looks for the cgroup file system once, however many cgroups there are.
#[derive(Default)]
pub(crate) struct Finder {
    root: Option<PathBuf>,
}

impl Finder {
    /// With the mount point, if that is known already. A host of containers has thousands of mounts to search.
    pub(crate) fn below(mount: Option<&Path>) -> Finder {
        Finder { root: mount.map(Path::to_owned) }
    }

    /// The mount point of the `perf_event` controller: its own cgroup v1 hierarchy, or else the unified one.
    pub(crate) fn root(&mut self) -> Result<&Path> {
        let root = match self.root.take() {
            Some(root) => root,
            None => find_mount()?,
        };
        Ok(self.root.insert(root))
    }

    /// The directory of the cgroup `name`, which is an absolute path or one below the mount point.
    pub(crate) fn folder(&mut self, name: &Path) -> Result<PathBuf> {
        if name.is_absolute() && name.join("cgroup.procs").exists() {
            return Ok(name.to_owned());
        }
        Ok(self.root()?.join(name.strip_prefix("/").unwrap_or(name)))
    }

    pub(crate) fn open(&mut self, name: &Path) -> Result<File> {
        let folder = self.folder(name)?;
        File::open(&folder).map_err(|error| {
            let name = quote(&name.to_string_lossy());
            let message = format!("cannot open the cgroup {name} at {}: {error}", folder.display());
            Error::error(Kind::Target, message).caused_by(&error)
        })
    }
}

fn find_mount() -> Result<PathBuf> {
    let table = std::fs::read("/proc/mounts").map_err(|error| Error::system("read /proc/mounts", &error))?;
    let mut unified = None;
    for line in String::from_utf8_lossy(&table).lines() {
        let [_device, folder, kind, options, ..] = line.split(' ').collect::<Vec<_>>()[..] else { continue };
        let folder = PathBuf::from(folder.replace("\\040", " "));
        match kind {
            "cgroup" if options.split(',').any(|option| option == "perf_event") => return Ok(folder),
            "cgroup2" => unified = unified.or(Some(folder)),
            _ => {}
        }
    }
    unified.ok_or_else(|| {
        Error::error(Kind::Target, "no cgroup file system is mounted")
            .with_help("mount one: `sudo mount -t cgroup2 none /sys/fs/cgroup`")
    })
}
