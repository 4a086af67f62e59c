//! A command that is held until its events are open.

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Command;

use pyo3::prelude::*;

use crate::counting::Target;
use crate::error::Result;

#[pyclass(module = "perf_evc._native")]
pub(crate) struct Workload {
    /// `None` once it is closed.
    workload: Option<evc::Workload>,
    #[pyo3(get)]
    pid: u32,
}

#[pymethods]
impl Workload {
    #[new]
    fn new(
        py: Python<'_>,
        program: PathBuf,
        arguments: Vec<OsString>,
        cwd: Option<PathBuf>,
        env: Option<HashMap<OsString, OsString>>,
    ) -> Result<Self> {
        let mut command = Command::new(program);
        command.args(arguments);
        if let Some(cwd) = cwd {
            command.current_dir(cwd);
        }
        if let Some(env) = env {
            command.env_clear().envs(env);
        }
        let workload = py.detach(|| evc::Workload::new(command))?;
        Ok(Workload { pid: workload.id(), workload: Some(workload) })
    }

    fn target(&self) -> Target {
        Target(evc::Target::command(self.pid))
    }

    fn start(&mut self, py: Python<'_>) -> Result<()> {
        Ok(py.detach(|| self.workload.as_mut().map_or(Ok(()), evc::Workload::start))?)
    }

    fn kill(&mut self) {
        if let Some(child) = self.workload.as_mut().and_then(evc::Workload::child) {
            // It may have ended already.
            let _ = child.kill();
        }
    }

    /// Waits for the end of a command that has started, and gives its status as `subprocess` would. One that has not
    /// started never runs.
    fn close(&mut self, py: Python<'_>) -> Result<Option<i32>> {
        let workload = self.workload.take();
        py.detach(|| {
            let Some(mut workload) = workload else { return Ok(None) };
            if workload.child().is_none() {
                return Ok(None);
            }
            let status = workload.wait()?;
            Ok(status.code().or(status.signal().map(|signal| -signal)))
        })
    }
}
