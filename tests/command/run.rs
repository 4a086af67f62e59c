//! Running the `evc` command.

use std::process::Command;

pub struct Ran {
    pub status: i32,
    pub out: String,
    pub err: String,
}

pub fn evc(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_evc"));
    command.args(arguments).env_remove("EVC_EVENTS_DIR").env_remove("CLICOLOR_FORCE");
    command
}

pub fn finish(command: &mut Command) -> Ran {
    let output = command.output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ran { status: output.status.code().unwrap(), out, err }
}

/// `line` is split at spaces.
pub fn run(line: &str) -> Ran {
    finish(&mut evc(&line.split(' ').collect::<Vec<_>>()))
}

/// Runs a shell script in an empty folder, with `evc` on the path and a link to it called `perf`.
pub fn shell(script: &str) -> Ran {
    let (folder, links) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    for name in ["evc", "perf"] {
        std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_evc"), links.path().join(name)).unwrap();
    }
    let path = format!("{}:{}", links.path().display(), std::env::var("PATH").unwrap());
    let mut shell = Command::new("sh");
    shell.args(["-c", script]).env("PATH", path).env("LC_ALL", "C").env_remove("EVC_EVENTS_DIR");
    finish(shell.current_dir(folder.path()))
}

pub fn can_count() -> bool {
    crate::common::open_live("task-clock,syscalls:sys_enter_write", &evc::Target::system()).is_some()
}

/// What the script wrote to standard error, if it can be run here. It must succeed.
pub fn said(script: &str) -> Option<String> {
    let ran = can_count().then(|| shell(script))?;
    assert_eq!(ran.status, 0, "{script}: {}", ran.err);
    Some(ran.err)
}

pub fn column(csv: &str, index: usize) -> Vec<&str> {
    csv.lines()
        .filter(|line| !line.starts_with('#'))
        .map(|line| line.split(',').nth(index).unwrap())
        .collect()
}
