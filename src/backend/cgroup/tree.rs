//! The cgroups that exist, and inotify's word of those that come and go.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use crate::base::diagnostic::{Error, Result};
use crate::base::sorting;

/// Calls `visit` on the cgroup at `path` below `mount`, and if it returns true, then on those below that.
fn walk(mount: &Path, path: PathBuf, visit: &mut dyn FnMut(&Path) -> bool) {
    if !visit(&path) {
        return;
    }
    // One that has just been removed has no children.
    let entries = std::fs::read_dir(mount.join(&path)).into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    for child in sorting::distinct(folders.map(|entry| entry.file_name())) {
        walk(mount, path.join(child), visit);
    }
}

/// The path of each cgroup below `mount`, parents first. The root's is empty.
pub(super) fn all_cgroups(mount: &Path) -> Vec<PathBuf> {
    let mut all = Vec::new();
    walk(mount, PathBuf::new(), &mut |path| {
        all.push(path.to_owned());
        true
    });
    all
}

/// What happened to the cgroup at a path below the mount point.
pub(crate) enum TreeChange {
    Created(PathBuf),
    Removed(PathBuf),
}

/// Watches every cgroup of one hierarchy for new and removed children.
pub(crate) struct CgroupTree {
    mount: PathBuf,
    inotify: OwnedFd,
    watches: BTreeMap<PathBuf, i32>,
    paths: HashMap<i32, PathBuf>,
    changes: Vec<TreeChange>,
    failure: Option<Errno>,
}

fn cannot_watch(error: Errno) -> Error {
    Error::system("watch the cgroups", &io::Error::from(error))
        .with_help("evc needs one inotify instance, and a watch for each cgroup: see /proc/sys/fs/inotify")
}

impl CgroupTree {
    /// The first [`changes`](Self::changes) have every cgroup that exists.
    pub(crate) fn watch(mount: &Path) -> Result<CgroupTree> {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).map_err(cannot_watch)?;
        let (watches, paths, changes) = Default::default();
        let mut tree =
            CgroupTree { mount: mount.to_owned(), inotify, watches, paths, changes, failure: None };
        tree.add(PathBuf::new());
        Ok(tree)
    }

    /// Readable when there are changes.
    pub(crate) fn descriptor(&self) -> BorrowedFd<'_> {
        self.inotify.as_fd()
    }

    /// Each cgroup is watched before it is listed, so that no child can come unseen in between.
    fn add(&mut self, top: PathBuf) {
        const EVENTS: WatchFlags =
            WatchFlags::CREATE.union(WatchFlags::DELETE).union(WatchFlags::MOVE).union(WatchFlags::ONLYDIR);
        let mount = self.mount.clone();
        walk(&mount, top, &mut |path| {
            if self.watches.contains_key(path) {
                return false;
            }
            match inotify::add_watch(&self.inotify, mount.join(path), EVENTS) {
                Ok(watch) => {
                    self.watches.insert(path.to_owned(), watch);
                    self.paths.insert(watch, path.to_owned());
                    self.changes.push(TreeChange::Created(path.to_owned()));
                }
                Err(Errno::NOENT | Errno::NODEV) => {}
                Err(error) => self.failure = Some(error),
            }
            true
        });
    }

    fn remove(&mut self, top: &Path) {
        let below = self.watches.range(top.to_owned()..).take_while(|(path, _)| path.starts_with(top));
        for (path, watch) in Vec::from_iter(below.map(|(path, &watch)| (path.clone(), watch))) {
            // Some kernels keep the watch of a removed cgroup, and others have dropped it already.
            let _ = inotify::remove_watch(&self.inotify, watch);
            self.paths.remove(&watch);
            self.watches.remove(&path);
            self.changes.push(TreeChange::Removed(path));
        }
    }

    /// What has happened since the last call, in its order. It does not wait.
    pub(crate) fn changes(&mut self) -> Vec<TreeChange> {
        let (mut buffer, mut events) = ([MaybeUninit::uninit(); 4096], Vec::new());
        let mut reader = inotify::Reader::new(&self.inotify, &mut buffer);
        while let Ok(event) = reader.next() {
            let name = event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()).to_owned());
            events.push((event.wd(), event.events(), name.unwrap_or_default()));
        }
        for (watch, flags, name) in events {
            if flags.contains(ReadFlags::QUEUE_OVERFLOW) {
                // Any cgroup may have been replaced unseen.
                self.remove(Path::new(""));
                self.add(PathBuf::new());
            } else if let (true, Some(parent)) = (flags.contains(ReadFlags::ISDIR), self.paths.get(&watch)) {
                let path = parent.join(name);
                if flags.intersects(ReadFlags::CREATE | ReadFlags::MOVED_TO) {
                    self.add(path)
                } else {
                    self.remove(&path)
                }
            }
        }
        std::mem::take(&mut self.changes)
    }

    /// Why some cgroup is not watched, if one has been left out since the last call.
    pub(crate) fn take_failure(&mut self) -> Option<Error> {
        self.failure.take().map(cannot_watch)
    }
}
