//! A target that ends in the middle of a read, on the running kernel.

use std::io::Write;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

use super::reading::State;
use crate::backend::plan::Plan;
use crate::backend::plan::target::Target;
use crate::base::diagnostic::Kind;

#[test]
fn a_task_that_runs_and_ends_during_a_read_is_counted() {
    let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    let id = Pid::from_child(&child);
    // A stopped task keeps its events' times at 0.
    kill_process(id, Signal::STOP).unwrap();
    waitpid(Some(id), WaitOptions::UNTRACED).unwrap();
    let plan = Plan::counting(&"task-clock:u".parse().unwrap(), &Target::threads([child.id()])).unwrap();
    let mut end_child = || {
        kill_process(id, Signal::CONT).unwrap();
        // `wait` closes the input of `cat`, which then exits.
        child.wait().unwrap();
    };
    let mut counters = match plan.open() {
        Err(error) if error.kind() == Kind::Permission || error.raw_os_error() == Some(libc::ENOSYS) => {
            end_child();
            assert!(std::env::var_os("EVC_REQUIRE_KERNEL").is_none(), "{error}");
            // The test harness captures `eprintln!`, but not a direct write.
            writeln!(std::io::stderr(), "skipped {}: {}", module_path!(), error.message()).unwrap();
            return;
        }
        outcome => outcome.unwrap(),
    };
    counters.enable().unwrap();

    let mut after_first_read = Some(end_child);
    let counts = counters.read_by(&mut |counters| {
        counters.read_calls(0..plan.calls().len())?;
        if let Some(mut end_child) = after_first_read.take() {
            end_child();
        }
        Ok(())
    });
    let counts = counts.unwrap();
    let reading = counts.totals().next().unwrap().reading();
    assert_eq!(reading.state(), State::Exact);
    assert!(reading.count().is_some_and(|nanoseconds| nanoseconds > 0), "{reading:?}");
}
