//! Where a machine's files come from. Paths are those of a snapshot: `sys/...` and `proc/...`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Error, Kind, Result};
use crate::base::sorting;
use crate::base::text::decode;

pub(crate) const DEVICES: &str = "sys/bus/event_source/devices";
pub(crate) const CPUS: &str = "sys/devices/system/cpu";
pub(crate) const NODES: &str = "sys/devices/system/node";
pub(crate) const TRACING: &str = "sys/kernel/tracing";

/// The path of one of a PMU's files or folders.
pub(super) fn pmu_path(pmu: &str, file: &str) -> String {
    format!("{DEVICES}/{pmu}/{file}")
}

/// Trims white space and NUL bytes. Intel's driver pads the event files of hybrid CPUs with NULs.
fn trimmed(content: &str) -> &str {
    content.trim_matches(|c: char| c.is_whitespace() || c == '\0')
}

pub(crate) enum FileSource {
    Live(Mounts),
    Stored(StoredFiles),
}

pub(crate) struct Mounts {
    sysfs: PathBuf,
    procfs: PathBuf,
    tracefs: OnceLock<PathBuf>,
}

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

impl Mounts {
    const SYSFS: &str = "/sys";

    pub(crate) fn from_env() -> Self {
        Mounts {
            sysfs: variable("SYSFS_PATH").unwrap_or_else(|| Self::SYSFS.into()),
            procfs: variable("PROCFS_PATH").unwrap_or_else(|| "/proc".into()),
            tracefs: variable("TRACEFS_PATH").map_or_else(OnceLock::new, OnceLock::from),
        }
    }

    /// Whether sysfs is read from somewhere else, and may be another machine's.
    pub(crate) fn is_redirected(&self) -> bool {
        self.sysfs != Path::new(Self::SYSFS)
    }

    fn tracefs(&self) -> &Path {
        self.tracefs.get_or_init(|| {
            let [own, in_debugfs] =
                ["kernel/tracing", "kernel/debug/tracing"].map(|path| self.sysfs.join(path));
            if !own.join("events").exists() && in_debugfs.join("events").exists() { in_debugfs } else { own }
        })
    }

    fn resolve(&self, path: &str) -> PathBuf {
        let (root, rest) = match path.strip_prefix(TRACING) {
            Some(rest) => (self.tracefs(), rest),
            None if path.starts_with("proc") => (&*self.procfs, &path["proc".len()..]),
            None => (&*self.sysfs, path.strip_prefix("sys").unwrap_or(path)),
        };
        root.join(rest.trim_start_matches('/'))
    }
}

/// The files of a snapshot or a model in one string, sorted by path: path, content, path, content.
pub(crate) struct StoredFiles {
    pub text: Cow<'static, str>,
    /// The offset at which each path and content starts, and then the end of the text.
    pub bounds: Cow<'static, [u32]>,
}

impl StoredFiles {
    pub(crate) fn new(files: &BTreeMap<String, String>) -> Self {
        let (mut text, mut bounds) = (String::new(), vec![0]);
        for piece in files.iter().flat_map(|(path, content)| [path, content]) {
            text.push_str(piece);
            bounds.push(text.len() as u32);
        }
        StoredFiles { text: text.into(), bounds: bounds.into() }
    }

    fn between(&self, start: u32, end: u32) -> &str {
        &self.text[start as usize..end as usize]
    }

    /// The path and the content of the first file for whose path `is_before` is false.
    fn first_from(&self, is_before: impl Fn(&str) -> bool) -> Option<(&str, &str)> {
        let paths = self.bounds.as_chunks::<2>().0;
        let at = paths.partition_point(|&[start, end]| is_before(self.between(start, end)));
        let &[start, end] = paths.get(at)?;
        Some((self.between(start, end), self.between(end, self.bounds[2 * at + 2])))
    }

    /// Each file's path and content.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let files = self.bounds.windows(3).step_by(2);
        files.map(|bounds| (self.between(bounds[0], bounds[1]), self.between(bounds[1], bounds[2])))
    }

    fn read(&self, path: &str) -> Option<&str> {
        self.first_from(|known| known < path).filter(|&(found, _)| found == path).map(|(_, content)| content)
    }

    fn list(&self, folder: &str) -> Vec<String> {
        let folder = format!("{folder}/");
        let mut names = Vec::new();
        let mut next = self.first_from(|path| *path < *folder);
        while let Some((path, rest)) = next.and_then(|(path, _)| Some((path, path.strip_prefix(&folder)?))) {
            let name = rest.split('/').next().unwrap_or(rest);
            let inside = path.get(..=folder.len() + name.len());
            next = self
                .first_from(|later| later <= path || inside.is_some_and(|inside| later.starts_with(inside)));
            names.push(name.to_owned());
        }
        names
    }
}

impl FileSource {
    /// The path as a message should show it.
    pub(crate) fn show(&self, path: &str) -> String {
        match self {
            FileSource::Live(mounts) => mounts.resolve(path).display().to_string(),
            FileSource::Stored(_) => format!("{path} (in the snapshot)"),
        }
    }

    /// The real path of a file, unless this is a snapshot or a model.
    pub(crate) fn locate(&self, path: &str) -> Option<PathBuf> {
        match self {
            FileSource::Live(mounts) => Some(mounts.resolve(path)),
            FileSource::Stored(_) => None,
        }
    }

    fn absent_or_error<T>(&self, path: &str, outcome: io::Result<T>) -> Result<Option<T>> {
        match outcome {
            Ok(found) => Ok(Some(found)),
            Err(error) => match error.kind() {
                ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::InvalidFilename => Ok(None),
                _ => Err(Error::error(Kind::File, format!("cannot read {}: {error}", self.show(path)))
                    .caused_by(&error)),
            },
        }
    }

    /// A file's content, or `None` if there is no such file.
    pub(crate) fn read(&self, path: &str) -> Result<Option<Cow<'_, str>>> {
        match self {
            FileSource::Live(mounts) => {
                self.absent_or_error(path, File::open(mounts.resolve(path)).and_then(decode).map(Cow::Owned))
            }
            FileSource::Stored(tree) => Ok(tree.read(path).map(Cow::Borrowed)),
        }
    }

    /// Reads a file and passes its trimmed content to `parse`. `expected` describes a valid content, for the error.
    pub(crate) fn parse<T>(
        &self,
        path: &str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(content) = self.read(path)? else { return Ok(None) };
        let content = trimmed(&content);
        let malformed = || format!("{} holds {}, which is not {expected}", self.show(path), quote(content));
        parse(content).map(Some).ok_or_else(|| Error::error(Kind::File, malformed()))
    }

    /// As [`parse`](Self::parse), for a file that must exist.
    pub(crate) fn require<T>(
        &self,
        path: &str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<T> {
        self.parse(path, expected, parse)?
            .ok_or_else(|| Error::error(Kind::File, format!("{} is missing", self.show(path))))
    }

    /// A file's trimmed content, if it can be read.
    pub(crate) fn text(&self, path: &str) -> Option<String> {
        Some(trimmed(&self.read(path).ok()??).to_owned())
    }

    /// The sorted names in a folder. A missing folder counts as empty.
    pub(crate) fn list(&self, folder: &str) -> Result<Vec<String>> {
        let mut names = match self {
            FileSource::Live(mounts) => {
                let names = std::fs::read_dir(mounts.resolve(folder)).and_then(|entries| {
                    entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
                });
                self.absent_or_error(folder, names)?.unwrap_or_default()
            }
            FileSource::Stored(tree) => tree.list(folder),
        };
        sorting::sort(&mut names);
        names.dedup();
        Ok(names)
    }
}
