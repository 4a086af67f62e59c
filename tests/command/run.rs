//! Running the `evc` command.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::common::needs::can_count;

/// The event that counts exactly N for the workload `stores N`, and needs no privileges.
pub const STORES: &str = "mem:0x10000000:w:u";
const STORES_SOURCE: &str = include_str!("../workloads/stores.c");

/// The path of `evc`. The variable wins at run time too, so that these tests can run outside the checkout.
pub fn program() -> PathBuf {
    std::env::var_os("CARGO_BIN_EXE_evc").map_or(env!("CARGO_BIN_EXE_evc").into(), PathBuf::from)
}

/// Compiles the C program `source` to `output`.
pub fn build(source: &str, output: &Path, flags: &[&str]) {
    let mut compiler = Command::new("cc");
    compiler.args(["-x", "c", "-", "-o"]).arg(output).args(flags);
    let mut compiler = compiler.stdin(Stdio::piped()).spawn().unwrap();
    compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    assert!(compiler.wait().unwrap().success());
}

/// Puts the workload `stores` into `folder`.
pub fn build_stores(folder: &Path) {
    build(STORES_SOURCE, &folder.join("stores"), &[]);
}

pub struct Ran {
    pub status: i32,
    pub out: String,
    pub err: String,
}

pub fn evc(arguments: &[&str]) -> Command {
    let mut command = Command::new(program());
    command.args(arguments).env_remove("EVC_EVENTS_DIR").env_remove("CLICOLOR_FORCE");
    command
}

pub fn finish(command: &mut Command) -> Ran {
    let output = command.output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ran { status: output.status.code().unwrap(), out, err }
}

/// Runs `evc` with the arguments in `line`, which is split at spaces.
pub fn run(line: &str) -> Ran {
    finish(&mut evc(&line.split(' ').collect::<Vec<_>>()))
}

/// Runs a shell script in an empty folder, with `evc`, a link to it called `perf`, and `stores` on the path.
pub fn shell(script: &str) -> Ran {
    let (folder, links) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    for name in ["evc", "perf"] {
        std::os::unix::fs::symlink(program(), links.path().join(name)).unwrap();
    }
    if script.contains("stores ") {
        build_stores(links.path());
    }
    let path = format!("{}:{}", links.path().display(), std::env::var("PATH").unwrap());
    let mut shell = Command::new("sh");
    shell.args(["-c", script]).env("PATH", path).env("LC_ALL", "C").env_remove("EVC_EVENTS_DIR");
    finish(shell.current_dir(folder.path()))
}

/// Runs a script that must succeed, and gives its standard error. `None` means that this system forbids counting.
pub fn said(script: &str) -> Option<String> {
    let ran = can_count().then(|| shell(script))?;
    assert_eq!(ran.status, 0, "{script}: {}", ran.err);
    Some(ran.err)
}

/// One column of the output of `stat -x,`, without the warnings.
pub fn column(csv: &str, index: usize) -> Vec<&str> {
    csv.lines()
        .filter(|line| !line.starts_with('#'))
        .map(|line| line.split(',').nth(index).unwrap())
        .collect()
}
