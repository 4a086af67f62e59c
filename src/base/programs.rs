//! Finds programs on `PATH`.

use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// Each executable file called `name` in the folders of `PATH`, in their order.
pub fn on_path(name: &OsStr) -> impl Iterator<Item = PathBuf> {
    let folders = Vec::from_iter(std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()));
    folders.into_iter().map(move |folder| folder.join(name)).filter(|path| is_executable(path))
}

/// The file that a shell would run for `name`.
pub(crate) fn find_program(name: &OsStr) -> Option<PathBuf> {
    if name.as_encoded_bytes().contains(&b'/') { Some(name.into()) } else { on_path(name).next() }
}
