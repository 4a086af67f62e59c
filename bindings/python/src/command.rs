//! A command as `perf_evc.run` describes it.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::os::fd::RawFd;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use evc::for_command::inherited_file;
use pyo3::prelude::*;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Invocation {
    program: PathBuf,
    arguments: Vec<OsString>,
    cwd: Option<PathBuf>,
    env: Option<HashMap<OsString, OsString>>,
    /// The descriptors of its standard input, output and error, unless they are inherited. The caller keeps them open.
    streams: [Option<RawFd>; 3],
}

impl Invocation {
    pub(crate) fn command(&self) -> io::Result<Command> {
        let mut command = Command::new(&self.program);
        command.args(&self.arguments);
        if let Some(cwd) = &self.cwd {
            command.current_dir(cwd);
        }
        if let Some(env) = &self.env {
            command.env_clear().envs(env);
        }
        let copy = |number| inherited_file(number).map(Stdio::from);
        let [input, output, error] = self.streams.map(|number| number.map_or(Ok(Stdio::inherit()), copy));
        command.stdin(input?).stdout(output?).stderr(error?);
        Ok(command)
    }
}
