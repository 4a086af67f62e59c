//! The options of `perf record` that evc does not have, each with what it is and what to do instead.

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};

use crate::output::{Failure, Outcome};

#[derive(Clone, Copy)]
enum Value {
    None,
    Optional,
    Required,
}

struct Refusal {
    long: &'static str,
    short: Option<char>,
    value: Value,
    /// It continues "In perf it".
    reason: &'static str,
}

const fn refusal(long: &'static str, short: Option<char>, value: Value, reason: &'static str) -> Refusal {
    Refusal { long, short, value, reason }
}

const ROTATION: &str =
    "spreads a recording over several files; record again for each, with --timeout or --max-size";
const OFF_CPU: &str = "samples waiting threads through BPF; use `--switch-events -e sched:sched_switch -g`";
const SYNTHESIS: &str =
    "tunes how running processes are read from /proc; leave it out, and evc reads them at the start";
const FLUSHING: &str = "says how soon records are written; leave it out, and evc writes four times a second";
const ONE_SIDE: &str =
    "keeps one half of each call graph; leave it out, or sample one side with --all-user or --all-kernel";

#[rustfmt::skip]
const REFUSALS: &[Refusal] = &[
    refusal("no-samples", Some('n'), Value::None, "records everything but samples; use `-e dummy`"),
    refusal("realtime", Some('r'), Value::Required, "gives the recorder a real-time priority; run evc under `chrt --fifo --reset-on-fork`"),
    refusal("stat", Some('s'), Value::None, "records each thread's counts; use `evc stat --per-thread`"),
    refusal("uid", Some('u'), Value::Required, "samples one user's processes; name them with -p, or their cgroup with -G"),
    refusal("affinity", None, Value::Required, "moves the recorder to each buffer's CPU; leave it out, or run evc under `taskset`"),
    refusal("all-cgroups", None, Value::None, "records each sample's cgroup; sample the cgroups that matter with -G"),
    refusal("debuginfod", None, Value::Optional, "downloads debug information for the cache; run `perf buildid-cache --debuginfod` afterwards"),
    refusal("exclude-perf", None, Value::None, "filters out the recorder's own tracepoints; use `--filter 'comm != \"evc\"'`"),
    refusal("kcore", None, Value::None, "copies the kernel's code; run `perf buildid-cache --kcore /proc/kcore` afterwards"),
    refusal("kernel-callchains", None, Value::None, ONE_SIDE),
    refusal("user-callchains", None, Value::None, ONE_SIDE),
    refusal("mmap-flush", None, Value::Required, FLUSHING),
    refusal("no-buffering", None, Value::None, FLUSHING),
    refusal("namespaces", None, Value::None, "records each task's namespaces; leave it out, and programs in containers still get their build ids"),
    refusal("num-thread-synthesize", None, Value::Required, SYNTHESIS),
    refusal("proc-map-timeout", None, Value::Required, SYNTHESIS),
    refusal("synth", None, Value::Required, SYNTHESIS),
    refusal("tail-synthesize", None, Value::None, SYNTHESIS),
    refusal("off-cpu", None, Value::None, OFF_CPU),
    refusal("off-cpu-thresh", None, Value::Required, OFF_CPU),
    refusal("overwrite", None, Value::None, "keeps only the latest samples; give the event the term, as in `-e cycles/overwrite/`"),
    refusal("setup-filter", None, Value::Required, "installs a BPF program that filters samples; filter them when you read them"),
    refusal("strict-freq", None, Value::None, "fails if the frequency is too high; use --strict, which refuses every fallback"),
    refusal("switch-max-files", None, Value::Required, ROTATION),
    refusal("switch-output", None, Value::Optional, ROTATION),
    refusal("switch-output-event", None, Value::Required, ROTATION),
    refusal("threads", None, Value::Optional, "writes a folder of files from several threads; leave it out, and use a larger -m if records are lost"),
    refusal("timestamp-filename", None, Value::None, "puts the time into the file's name; use `-o perf.data.$(date +%s)`"),
    refusal("vmlinux", None, Value::Required, "names the kernel's image; give it to `perf report --vmlinux`"),
];

/// Flags that ask for what evc does anyway.
const ALWAYS_SO: [&str; 5] =
    ["sample-identifier", "running-time", "timestamp-boundary", "buildid-mmap", "no-bpf-event"];

/// The first such option that was given.
pub struct RefusedOptions(Option<&'static Refusal>);

impl RefusedOptions {
    pub fn check(&self) -> Outcome<()> {
        let Some(Refusal { long, reason, .. }) = self.0 else { return Ok(()) };
        Err(Failure::Usage(format!("evc has no --{long}. In perf it {reason}")))
    }
}

impl Args for RefusedOptions {
    fn augment_args(command: Command) -> Command {
        let hidden = |long| Arg::new(long).long(long).hide(true);
        let refused = REFUSALS.iter().map(|refusal| {
            let option = hidden(refusal.long).short(refusal.short);
            match refusal.value {
                Value::None => option.num_args(0).default_missing_value(""),
                Value::Optional => option.num_args(0..=1).require_equals(true).default_missing_value(""),
                Value::Required => option,
            }
            .action(ArgAction::Set)
        });
        command.args(refused).args(ALWAYS_SO.map(|long| hidden(long).action(ArgAction::SetTrue)))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for RefusedOptions {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(RefusedOptions(REFUSALS.iter().find(|refusal| matches.contains_id(refusal.long))))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|given| *self = given)
    }
}
