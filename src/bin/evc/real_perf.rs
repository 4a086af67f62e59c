//! Hands a command that evc does not stand in for to the real perf, which a link named `perf` would otherwise hide.

use std::env;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::{CommandExt, parent_id};
use std::path::{Path, PathBuf};

use clap::CommandFactory;
use evc::for_command::on_path;
use rustix::fs::{Access, access};

use crate::Command;
use crate::output::Failure;

/// A process id, and then the programs that this process has handed the command to. One of them may be another copy of
/// evc, or a script that runs evc, and must not hand the command back.
const TRIED: &str = "EVC_TRIED_PERF";

/// Becomes the next perf on `PATH` if the command is one of its own. It returns `Ok` if the command is evc's, or there
/// is no other perf.
pub fn run_if_needed() -> Result<(), Failure> {
    let words: Vec<OsString> = env::args_os().skip(1).collect();
    if !is_for_perf(&words) {
        return Ok(());
    }
    let mut tried = already_tried();
    let Some(perf) = first_except(&tried) else {
        return Ok(());
    };
    tried.insert(0, std::process::id().to_string().into());
    tried.push(perf.clone());
    let error = std::process::Command::new(&perf)
        .args(words)
        .env(TRIED, env::join_paths(tried).unwrap_or_default())
        .exec();
    Err(Failure::Io(format!("run {}", perf.display()), error))
}

/// The first perf on `PATH` that is not evc.
pub fn find() -> Option<PathBuf> {
    first_except(&[])
}

fn first_except(tried: &[PathBuf]) -> Option<PathBuf> {
    // An empty entry of `PATH` gives a bare name, which would be searched for again.
    let mut candidates = on_path("perf".as_ref()).map(|perf| Path::new(".").join(perf));
    candidates.find(|perf| !tried.contains(perf) && is_other_program(perf))
}

fn is_for_perf(words: &[OsString]) -> bool {
    const WITH_VALUE: [&str; 4] = ["--debug", "--debug-file", "--buildid-dir", "--debugfs-dir"];
    let words: Vec<_> = words.iter().map(|word| word.to_string_lossy()).collect();
    let mut rest = &words.iter().map(AsRef::as_ref).collect::<Vec<&str>>()[..];
    loop {
        rest = match rest {
            [option, _, later @ ..] if WITH_VALUE.contains(option) => later,
            ["--list-cmds" | "--list-opts" | "--exec-path" | "--html-path", ..] => return true,
            [option, later @ ..] if option.starts_with('-') => later,
            ["report", ..] | ["stat", "record" | "report", ..] | ["check", "feature", ..] => return true,
            ["help", later @ ..] => later,
            [name, ..] => return *name != "version" && Command::command().find_subcommand(name).is_none(),
            [] => return false,
        };
    }
}

/// The list counts only in the process that made it and in its child. A later `perf` inherits it too, and starts afresh.
fn already_tried() -> Vec<PathBuf> {
    let list = env::var_os(TRIED).unwrap_or_default();
    let mut entries = env::split_paths(&list);
    let maker = entries.next().and_then(|id| id.to_str()?.parse().ok());
    let is_ours = maker.is_some_and(|id: u32| id == std::process::id() || id == parent_id());
    if is_ours { entries.collect() } else { Vec::new() }
}

fn is_other_program(path: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    let is_evc = identity(path) == env::current_exe().ok().and_then(|own| identity(&own))
        || path.canonicalize().is_ok_and(|target| target.ends_with("evc"));
    access(path, Access::EXEC_OK).is_ok() && !is_evc
}
