//! What a test needs from the system. A test that cannot run prints the reason and returns.
//!
//! CI sets the variables below, so that a test cannot skip where it is known to be able to run.

use std::fmt::Display;
use std::io::Write;
use std::process::Command;

use evc::{Counters, Error, Kind, Plan, Target};

/// A skip is a failure if the test needs only what a plain user has at `perf_event_paranoid` 2.
pub const KERNEL: &str = "EVC_REQUIRE_KERNEL";
/// A skip is a failure if the test needs tracepoints or system-wide counts.
pub const PRIVILEGES: &str = "EVC_REQUIRE_PRIVILEGES";
/// A skip is a failure if the test needs a hardware PMU.
pub const PMU: &str = "EVC_REQUIRE_PMU";

/// Reports that this test is skipped, or fails it if the environment has `variable`.
pub fn skip(variable: &str, reason: impl Display) {
    assert!(std::env::var_os(variable).is_none(), "{variable} is set, and this test cannot run: {reason}");
    report_skip(reason);
}

/// Reports that this test is skipped. Call it directly only where the test is for another kind of machine.
pub fn report_skip(reason: impl Display) {
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    // The test harness captures `eprintln!`, but not a direct write.
    std::io::stderr().write_all(format!("skipped {test}: {reason}\n").as_bytes()).unwrap();
}

/// Unwraps `outcome`, unless the system forbids the operation. Then it skips the test and gives `None`.
pub fn permitted<T>(variable: &str, outcome: Result<T, Error>) -> Option<T> {
    let is_forbidden = |error: &Error| {
        error.kind() == Kind::Permission
            || error.raw_os_error() == Some(libc::ENOSYS)
            || error.message().contains("tracefs")
    };
    match outcome {
        Err(error) if is_forbidden(&error) => {
            skip(variable, error.message());
            None
        }
        outcome => Some(outcome.unwrap()),
    }
}

fn open(expression: &str, target: &Target) -> Result<Counters, Error> {
    Plan::counting(&expression.parse()?, target)?.open()
}

/// Opens events that need no privileges on the running kernel.
pub fn open_live(expression: &str, target: &Target) -> Option<Counters> {
    permitted(KERNEL, open(expression, target))
}

/// Whether this user may count their own tasks in user mode.
pub fn can_count() -> bool {
    open_live("task-clock:u", &Target::this_thread()).is_some()
}

pub fn can_count_system_wide() -> bool {
    permitted(PRIVILEGES, open("cpu-clock", &Target::system())).is_some()
}

pub fn can_count_tracepoints() -> bool {
    permitted(PRIVILEGES, open("syscalls:sys_enter_write:k", &Target::this_thread())).is_some()
}

pub fn has_strace() -> bool {
    let runs = Command::new("strace")
        .args(["-o", "/dev/null", "true"])
        .status()
        .is_ok_and(|status| status.success());
    if !runs {
        skip(KERNEL, "strace cannot run");
    }
    runs
}
