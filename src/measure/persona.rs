//! What differs when evc is started through a link named `perf`. `docs/perf-stat.md` lists the same facts for users.

use std::path::Path;

use crate::base::diagnostic::{Error, Kind};

/// Whose conventions the command follows. The library's are evc's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Persona {
    /// What `--version` prints, if not evc's own line. Tools take the third word for perf's version.
    pub version: Option<&'static str>,
    /// Whether perf's other commands, and `stat record`, are explained and not taken for typing errors.
    pub knows_perf_commands: bool,
    /// Whether `list` takes perf's categories, lists metrics unasked, and prints perf's JSON.
    pub lists_as_perf: bool,
    /// Whether the default events, their order and their rates are perf's. No other event then has a rate.
    pub has_perf_defaults: bool,
    /// Whether `-d` adds its events to those of `-e` and `-M` too.
    pub details_any_events: bool,
    /// Whether `--td-level` alone asks for top-down.
    pub level_implies_topdown: bool,
    /// Whether `-C` narrows `-p` and `-t`.
    pub cpus_narrow_tasks: bool,
    /// Whether uncore events beside a task's are counted for the whole system, and not left to the kernel to refuse.
    pub counts_uncore_beside_tasks: bool,
    /// Whether an event that is both named and in a formula is opened once.
    pub shares_events_with_metrics: bool,
    /// Whether `--for-each-cgroup` under `-I` follows cgroups as they come and go.
    pub follows_cgroups: bool,
    /// Whether a run is refused if the kernel has none of its events, or none of its CPUs is online.
    pub needs_an_open_event: bool,
    /// Whether tables have perf's headings and columns, numbers its decimals, and rows its order.
    pub has_perf_layout: bool,
    /// Whether warnings say more than perf's would: of options without effect, and in `-o` of implausible metrics.
    pub adds_warnings: bool,
    /// Whether JSON has keys beyond perf's, such as `state`.
    pub extends_json: bool,
    /// Whether CSV cells are quoted where they need it, and kept from starting a spreadsheet's formula.
    pub quotes_csv: bool,
    /// Whether a command that `--timeout` ends counts as a success.
    pub timeout_is_success: bool,
    /// Whether repeats end with the last failure's status, and not with the last run's.
    pub remembers_failed_runs: bool,
    /// Whether a signal that ends a run without a command gives that signal's status, and not 0.
    pub signal_is_failure: bool,
    /// The exit statuses of evc's own errors.
    pub statuses: Statuses,
}

/// The exit status for each kind of error. Any other error gives 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Statuses {
    /// An option does not exist, or has a bad value.
    pub bad_option: u8,
    /// Options do not go together.
    pub bad_usage: u8,
    bad_event: u8,
    unknown_metric: u8,
    bad_target: u8,
    command_not_found: u8,
    command_not_runnable: u8,
}

impl Persona {
    /// evc under its own name.
    pub const EVC: Persona = Persona {
        version: None,
        knows_perf_commands: false,
        lists_as_perf: false,
        has_perf_defaults: false,
        details_any_events: true,
        level_implies_topdown: true,
        cpus_narrow_tasks: true,
        counts_uncore_beside_tasks: true,
        shares_events_with_metrics: true,
        follows_cgroups: true,
        needs_an_open_event: false,
        has_perf_layout: false,
        adds_warnings: true,
        extends_json: true,
        quotes_csv: true,
        timeout_is_success: true,
        remembers_failed_runs: true,
        signal_is_failure: false,
        statuses: Statuses {
            bad_option: 2,
            bad_usage: 2,
            bad_event: 1,
            unknown_metric: 1,
            bad_target: 1,
            command_not_found: 127,
            command_not_runnable: 126,
        },
    };

    /// evc standing in for perf.
    pub const PERF: Persona = Persona {
        version: Some(concat!("perf version 7.3.8 (evc ", env!("CARGO_PKG_VERSION"), ")")),
        knows_perf_commands: true,
        lists_as_perf: true,
        has_perf_defaults: true,
        details_any_events: false,
        level_implies_topdown: false,
        cpus_narrow_tasks: false,
        counts_uncore_beside_tasks: false,
        shares_events_with_metrics: false,
        follows_cgroups: false,
        needs_an_open_event: true,
        has_perf_layout: true,
        adds_warnings: false,
        extends_json: false,
        quotes_csv: false,
        timeout_is_success: false,
        remembers_failed_runs: false,
        signal_is_failure: true,
        statuses: Statuses {
            bad_option: 129,
            bad_usage: 22,
            bad_event: 129,
            unknown_metric: 2,
            bad_target: 22,
            command_not_found: 1,
            command_not_runnable: 1,
        },
    };

    /// The persona of a program that was started as `program`.
    pub fn of_program(program: &Path) -> Persona {
        if program.file_name().is_some_and(|name| name == "perf") { Persona::PERF } else { Persona::EVC }
    }
}

impl Default for Persona {
    fn default() -> Self {
        Persona::EVC
    }
}

impl Statuses {
    /// The status for an error of the library.
    pub fn of_error(self, error: &Error) -> u8 {
        match error.kind() {
            Kind::Syntax | Kind::Modifier | Kind::Term | Kind::UnknownEvent | Kind::UnknownPmu => {
                self.bad_event
            }
            Kind::UnknownMetric => self.unknown_metric,
            Kind::Target | Kind::Ended => self.bad_target,
            _ => 1,
        }
    }

    /// The status for a command whose exec failed with `error`.
    pub fn of_failed_exec(self, error: &Error) -> u8 {
        if error.raw_os_error() == Some(libc::ENOENT) {
            self.command_not_found
        } else {
            self.command_not_runnable
        }
    }
}
