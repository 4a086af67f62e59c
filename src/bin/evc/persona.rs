//! What differs when the program is started through a link named `perf`, apart from the layout of counts.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::LazyLock;

use evc::Kind;
use nix::sys::signal::Signal;

/// Tools take the third word for perf's version.
pub const VERSION: &str = concat!("perf version 7.3.8 (evc ", env!("CARGO_PKG_VERSION"), ")");

pub fn is_perf() -> bool {
    static IS_PERF: LazyLock<bool> = LazyLock::new(|| {
        std::env::args_os()
            .next()
            .is_some_and(|name| Path::new(&name).file_name().is_some_and(|name| name == "perf"))
    });
    *IS_PERF
}

/// What to say if perf was called with no command, or with one that only perf itself has. It then exits with 1.
pub fn without_command(error: &clap::Error) -> Option<String> {
    use clap::error::ErrorKind::{DisplayHelpOnMissingArgumentOrSubcommand, InvalidSubcommand};
    const OWN: &str = "this `perf` is evc, which stands in for `perf stat`, `perf record` and `perf list`";
    match (error.kind(), std::env::args_os().nth(1)) {
        _ if !is_perf() => None,
        (DisplayHelpOnMissingArgumentOrSubcommand, None) => {
            Some(format!("usage: perf COMMAND [ARGS]; {OWN}"))
        }
        (InvalidSubcommand, Some(word)) => {
            Some(format!("error: there is no `perf {}` here: {OWN}", word.to_string_lossy()))
        }
        _ => None,
    }
}

/// For an option that does not exist or has a bad value.
pub fn status_of_bad_option() -> u8 {
    if is_perf() { 129 } else { 2 }
}

/// For options that do not go together.
pub fn status_of_bad_usage() -> u8 {
    if is_perf() { 22 } else { 2 }
}

pub fn status_of_error(error: &evc::Error) -> u8 {
    match error.kind() {
        _ if !is_perf() => 1,
        Kind::Syntax | Kind::Modifier | Kind::Term | Kind::UnknownEvent | Kind::UnknownPmu => 129,
        Kind::UnknownMetric => 2,
        Kind::Target | Kind::Ended => 22,
        _ => 1,
    }
}

/// For a command that could not be run. evc gives what a shell would.
pub fn status_of_unrunnable(error: &evc::Error) -> u8 {
    match error.raw_os_error().map(|errno| std::io::Error::from_raw_os_error(errno).kind()) {
        _ if is_perf() => 1,
        Some(ErrorKind::NotFound) => 127,
        _ => 126,
    }
}

/// perf dies of the signal that ended its run.
pub fn status_without_command(stop: Option<Signal>) -> u8 {
    stop.filter(|_| is_perf()).map_or(0, |signal| 128 + signal as u8)
}

/// The line for a command that a signal has ended.
pub fn death(program: &str, signal: i32) -> String {
    let description = evc::for_command::describe_signal(signal);
    match is_perf() {
        true => format!("{program}: {description}"),
        false => format!("warning: `{program}` was ended by signal {signal} ({description})"),
    }
}

/// perf groups digits as the locale does, and that of C does not.
pub fn has_plain_numbers() -> bool {
    let locale = || {
        ["LC_ALL", "LC_NUMERIC", "LANG"]
            .into_iter()
            .filter_map(|name| std::env::var(name).ok())
            .find(|value| !value.is_empty())
    };
    is_perf() && locale().is_none_or(|name| matches!(name.split('.').next(), Some("C" | "POSIX")))
}
