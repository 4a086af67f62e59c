//! The tracepoints in tracefs.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::Machine;
use super::source::{FileSource, TRACING};
use crate::base::diagnostic::{Error, Kind, Result};

/// A cache of tracefs's folders. It lasts for one compilation, because tracepoints come and go with modules, kprobes
/// and uprobes.
#[derive(Default)]
pub(crate) struct Listings(HashMap<String, Arc<[String]>>);

/// A field of a tracepoint, which `--filter` can test.
#[cfg(feature = "cli")]
#[derive(serde::Serialize)]
pub(crate) struct TracepointField {
    pub name: String,
    /// Its type in C, such as `pid_t` or `char[16]`.
    #[serde(rename = "type")]
    pub c_type: String,
}

#[cfg(feature = "cli")]
impl TracepointField {
    /// Parses `char comm[16]`, `const char * buf` or `__data_loc char[] path`.
    fn parse(declaration: &str) -> Option<Self> {
        let declaration =
            declaration.trim().trim_start_matches("__data_loc ").trim_start_matches("__rel_loc ");
        let length_at = declaration.rfind('[').filter(|_| declaration.ends_with(']'));
        let (head, length) = declaration.split_at(length_at.unwrap_or(declaration.len()));
        let (base, name) = head.split_at(head.rfind([' ', '*'])? + 1);
        Some(TracepointField { name: name.into(), c_type: format!("{}{length}", base.trim_end()) })
    }
}

impl Machine {
    fn tracefs_unreadable(&self, cause: Option<Error>) -> Error {
        if let FileSource::Stored(_) = *self.platform().source {
            return Error::error(Kind::UnknownEvent, "this snapshot has no tracepoints").with_help(
                "tracefs was not mounted or not readable where it was taken; take it again as root",
            );
        }
        let place = self.platform().source.show(TRACING);
        let is_denied = cause.is_some_and(|cause| cause.raw_os_error() == Some(libc::EACCES));
        let message = format!("tracefs is not mounted or not readable at {}", place.trim_end_matches('/'));
        if is_denied {
            let help = "run as root, or open it to a group: `sudo mount -o remount,gid=GROUP,mode=750 /sys/kernel/tracing`";
            return Error::error(Kind::Permission, message).with_help(help);
        }
        Error::error(Kind::File, message)
            .with_help("mount it with `sudo mount -t tracefs nodev /sys/kernel/tracing`, or set TRACEFS_PATH")
    }

    /// The names in tracefs's `events`, or in one of its systems. Not all of them are folders.
    pub(crate) fn tracing_names(
        &self,
        listings: &mut Listings,
        system: Option<&str>,
    ) -> Result<Arc<[String]>> {
        let folder =
            system.map_or_else(|| format!("{TRACING}/events"), |system| format!("{TRACING}/events/{system}"));
        let known = &mut listings.0;
        if let Some(names) = known.get(&folder) {
            return Ok(Arc::clone(names));
        }
        let names =
            self.platform().source.list(&folder).map_err(|cause| self.tracefs_unreadable(Some(cause)))?;
        if names.is_empty() && system.is_none() {
            return Err(self.tracefs_unreadable(None));
        }
        Ok(Arc::clone(known.entry(folder).or_insert(names.into())))
    }

    pub(crate) fn tracepoint_id(&self, system: &str, name: &str) -> Result<Option<u64>> {
        let id = self.platform().source.parse(
            &format!("{TRACING}/events/{system}/{name}/id"),
            "a number",
            |text| text.parse().ok(),
        );
        id.map_err(
            |error| if error.raw_os_error().is_some() { self.tracefs_unreadable(Some(error)) } else { error },
        )
    }

    pub(crate) fn tracepoint_with_id(&self, id: u64) -> Result<Option<(String, String)>> {
        let has_id = |(system, name): &(String, String)| {
            self.tracepoint_id(system, name).is_ok_and(|own| own == Some(id))
        };
        Ok(self.tracepoint_names()?.into_iter().find(has_id))
    }

    /// Reads a file of tracefs, wherever that is mounted. To decode a tracepoint's samples, read its format, such as
    /// `events/sched/sched_switch/format`.
    ///
    /// # Errors
    /// If the file cannot be read. Snapshots hold no formats.
    pub fn tracing_file(&self, path: &str) -> Result<String> {
        let (source, path) = (&self.platform().source, format!("{TRACING}/{path}"));
        let missing = || Error::error(Kind::File, format!("{} is missing", source.show(&path)));
        source.read(&path)?.map(Into::into).ok_or_else(missing)
    }

    /// The fields of the tracepoint `name`, such as `sched:sched_switch`, without those that all tracepoints have.
    #[cfg(feature = "cli")]
    pub(crate) fn tracepoint_fields(&self, name: &str) -> Result<Vec<TracepointField>> {
        let format = self.tracing_file(&format!("events/{}/format", name.replacen(':', "/", 1)))?;
        let declarations =
            format.lines().filter_map(|line| line.trim_start().strip_prefix("field:")?.split(';').next());
        Ok(declarations
            .filter_map(TracepointField::parse)
            .filter(|field| !field.name.starts_with("common_"))
            .collect())
    }

    /// The real path of tracefs's file `name`, unless this is a snapshot.
    pub(crate) fn tracing_path(&self, name: &str) -> Option<PathBuf> {
        self.platform().source.locate(&format!("{TRACING}/{name}"))
    }

    /// Every name that may be a system of tracepoints.
    pub(crate) fn tracing_systems(&self) -> Result<Arc<[String]>> {
        self.tracing_names(&mut Listings::default(), None)
    }

    /// Every name that may be a tracepoint of `system`.
    pub(crate) fn tracepoints_of(&self, system: &str) -> Result<Vec<String>> {
        let mut names = self.tracing_names(&mut Listings::default(), Some(system))?.to_vec();
        names.retain(|name| !["enable", "filter"].contains(&name.as_str()));
        Ok(names)
    }

    /// Every `system` and `name` that may be a tracepoint.
    pub(crate) fn tracepoint_names(&self) -> Result<Vec<(String, String)>> {
        let mut all = Vec::new();
        for system in self.tracing_systems()?.iter() {
            all.extend(self.tracepoints_of(system)?.into_iter().map(|name| (system.clone(), name)));
        }
        Ok(all)
    }
}
