//! Where a recording goes, and what becomes of the file that was there.
//!
//! Invariant: only regular files are ever renamed or replaced. A link stays a link, and a device a device.

use std::fs::{self, File, OpenOptions};
use std::io::{self, IsTerminal, Seek};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use crate::base::diagnostic::{Error, Kind, Result};

pub(super) struct Destination {
    /// As the user named it.
    pub name: PathBuf,
    /// The regular file to replace or create. `None` if `name` is written in place, as a device is.
    target: Option<PathBuf>,
    /// The new file's path until it is renamed to `target`. The file is removed if that never happens.
    temporary: Option<PathBuf>,
}

pub(super) fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// The regular file that a recording called `name` takes the place of.
fn file_to_replace(name: &Path) -> Option<PathBuf> {
    let Ok(found) = fs::symlink_metadata(name) else { return Some(name.to_owned()) };
    if found.is_file() {
        return Some(name.to_owned());
    }
    // An empty file behind a link has nothing to keep, and may be one that the caller holds open: `-o /dev/stdout >out`.
    let behind_link = fs::canonicalize(name).ok()?;
    fs::metadata(&behind_link).is_ok_and(|file| file.is_file() && file.len() > 0).then_some(behind_link)
}

/// The `.old` name for the file at `target`, if that file exists.
fn old_name(target: &Path) -> io::Result<Option<PathBuf>> {
    if !target.exists() {
        return Ok(None);
    }
    let old = with_suffix(target, ".old");
    if fs::symlink_metadata(&old).is_ok_and(|found| !found.is_file()) {
        return Err(io::Error::other(format!(
            "it would be kept as {}, which is not a regular file",
            old.display()
        )));
    }
    Ok(Some(old))
}

impl Destination {
    /// Opens a file for writing, and leaves an existing one alone until [`put_in_place`](Self::put_in_place).
    pub(super) fn open(name: &Path) -> Result<(Destination, File)> {
        let mut destination =
            Destination { name: name.to_owned(), target: file_to_replace(name), temporary: None };
        // Only its owner may read it, since samples hold addresses and perhaps stacks.
        let mut options = OpenOptions::new();
        options.write(true).mode(0o600);
        let file = match &destination.target {
            Some(target) => {
                old_name(target).map_err(destination.failure("replace"))?;
                let temporary = with_suffix(target, &format!(".{}.new", std::process::id()));
                // A killed run with the same pid may have left this file behind.
                if fs::symlink_metadata(&temporary).is_ok_and(|found| found.is_file()) {
                    let _ = fs::remove_file(&temporary);
                }
                let file =
                    options.create_new(true).open(&temporary).map_err(destination.failure("create"))?;
                destination.temporary = Some(temporary);
                file
            }
            None => destination.open_in_place(&mut options)?,
        };
        Ok((destination, file))
    }

    pub(super) fn standard_output() -> Result<(Destination, File)> {
        let destination = Destination { name: "standard output".into(), target: None, temporary: None };
        if io::stdout().is_terminal() {
            return Err(Error::error(Kind::File, "cannot record to standard output: it is a terminal")
                .with_help("send it to a reader, as in `evc record -o - COMMAND | perf script -i -`"));
        }
        let file = io::stdout().as_fd().try_clone_to_owned().map_err(destination.failure("write to"))?;
        Ok((destination, file.into()))
    }

    fn open_in_place(&self, options: &mut OpenOptions) -> Result<File> {
        // Without `O_NONBLOCK`, opening a FIFO blocks until it has a reader.
        options.create(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY);
        let opened = options.open(&self.name).and_then(|mut file| file.rewind().map(|()| file));
        opened.map_err(|error| match error.raw_os_error() {
            Some(libc::ESPIPE | libc::ENXIO) => {
                let message =
                    format!("cannot record to {}: it is a pipe, a socket or a terminal", self.name.display());
                Error::error(Kind::File, message)
                    .with_help("name a file, or write perf's pipe format to standard output with `-o -`")
                    .caused_by(&error)
            }
            _ => self.failure("create")(error),
        })
    }

    /// The path beside which other files of the recording may be made. There is none for a device.
    pub(super) fn regular_path(&self) -> Option<PathBuf> {
        self.target.clone().or_else(|| fs::canonicalize(&self.name).ok().filter(|path| path.is_file()))
    }

    /// Gives the new file its name, and keeps the old one as `NAME.old`. A second call does nothing.
    pub(super) fn put_in_place(&mut self) -> Result<()> {
        let (Some(target), Some(temporary)) = (&self.target, &self.temporary) else { return Ok(()) };
        let replace = || {
            if let Some(old) = old_name(target)? {
                fs::rename(target, old)?;
            }
            fs::rename(temporary, target)
        };
        replace().map_err(self.failure("replace"))?;
        self.temporary = None;
        Ok(())
    }

    /// Wraps an I/O error in a message that names `action` and the file.
    pub(super) fn failure(&self, action: &str) -> impl FnOnce(io::Error) -> Error {
        move |error| {
            let message = format!("cannot {action} {}: {error}", self.name.display());
            Error::error(Kind::File, message).caused_by(&error)
        }
    }
}

impl Drop for Destination {
    fn drop(&mut self) {
        if let Some(temporary) = &self.temporary {
            let _ = fs::remove_file(temporary);
        }
    }
}
