//! Replaces a file whole or not at all, so that no reader ever sees a part of it.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// The file that `path` names, so that a symbolic link stays one.
fn resolved(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| path.to_owned())
}

/// Whether `path` is a pipe or a device such as `/dev/stdout`, which cannot be replaced.
fn is_stream(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| !file.is_file() && !file.is_dir())
}

/// An empty file beside `path`, with the permissions of `path` or of a new file.
fn draft_for(path: &Path) -> io::Result<NamedTempFile> {
    if path.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    let draft = tempfile::Builder::new()
        .prefix(".evc-")
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(folder)?;
    if let Ok(old) = path.metadata() {
        draft.as_file().set_permissions(old.permissions())?;
    }
    Ok(draft)
}

/// Fails now if [`replace`] could not create its file.
///
/// # Errors
/// If the folder is missing or cannot be written.
pub fn check_replaceable(path: &Path) -> io::Result<()> {
    if is_stream(path) { Ok(()) } else { draft_for(&resolved(path)).map(drop) }
}

/// Makes `bytes` the contents of `path`.
///
/// # Errors
/// If the file cannot be written. It is then as it was.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    replace_after(path, bytes, |_| Ok(()))
}

/// As [`replace`], but the new contents are on the disk first, so that a crash cannot lose both.
pub(crate) fn replace_durably(path: &Path, bytes: &[u8]) -> io::Result<()> {
    replace_after(path, bytes, File::sync_data)
}

fn replace_after(path: &Path, bytes: &[u8], settle: fn(&File) -> io::Result<()>) -> io::Result<()> {
    if is_stream(path) {
        return fs::write(path, bytes);
    }
    let path = resolved(path);
    let mut draft = draft_for(&path)?;
    draft.write_all(bytes)?;
    settle(draft.as_file())?;
    draft.persist(path)?;
    Ok(())
}
