//! The arguments of `evc stat` that shape its output, and those of perf's that it refuses.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum, ValueHint};
use evc::for_command::Persona;
use evc::{Aggregation, PmuRows, StatFormat, StatOptions};

use crate::output::{Failure, Outcome};

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct OutputChoice {
    /// Print the counts of each interval
    #[arg(short = 'I', long, value_name = "MILLISECONDS", default_value = "0", hide_default_value = true)]
    pub interval_print: u32,
    /// Stop after this many intervals
    #[arg(long, value_name = "N", default_value = "0", hide_default_value = true)]
    pub interval_count: u64,
    /// Clear the terminal before each interval
    #[arg(long)]
    pub interval_clear: bool,
    /// Print the totals after the intervals
    #[arg(long)]
    pub summary: bool,
    /// Leave the word `summary` out of those in CSV
    #[arg(long, overrides_with = "csv_summary")]
    no_csv_summary: bool,
    /// Write the counts here, not to standard error
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    output: Option<PathBuf>,
    /// Add to that file
    #[arg(long)]
    pub append: bool,
    /// Write the counts to this descriptor
    #[arg(
        long,
        value_name = "N",
        default_value = "0",
        hide_default_value = true,
        allow_negative_numbers = true
    )]
    pub log_fd: i32,
    /// Print perf's CSV columns, with this between them
    #[arg(short = 'x', long, value_name = "SEPARATOR", allow_hyphen_values = true)]
    field_separator: Option<String>,
    /// Print perf's JSON, one object a line
    #[arg(short, long, alias = "json")]
    pub json_output: bool,
    /// Print a plain JSON record for each row; or replace the file of -o at each interval, for Prometheus
    #[arg(long, value_name = "FORMAT", conflicts_with_all = ["field_separator", "json_output"])]
    pub format: Option<Format>,
    /// With -r, list the time of each run
    #[arg(long)]
    table: bool,
    /// Put no commas between thousands
    #[arg(long, overrides_with = "big_num")]
    no_big_num: bool,
    /// Put commas between thousands, as is the default
    #[arg(short = 'B', long)]
    big_num: bool,
    /// Do not scale multiplexed counts up
    #[arg(long, overrides_with = "scale")]
    no_scale: bool,
    /// Leave out rows of 0
    #[arg(long)]
    hide_zero_events: bool,
    /// Print nothing but errors
    #[arg(long)]
    pub quiet: bool,
    /// Also print notes, each raw count with its times, and the whole top-down tree
    #[arg(short, long, action = clap::ArgAction::Count)]
    pub verbose: u8,

    /// A row for each CPU and PMU
    #[arg(short = 'A', long, help_heading = "Rows", overrides_with = "aggr")]
    no_aggr: bool,
    /// A row for each thread of the target
    #[arg(long, help_heading = "Rows")]
    per_thread: bool,
    /// A row for each core
    #[arg(long, help_heading = "Rows")]
    per_core: bool,
    /// A row for each cache of this level, L1 to L4, or of the highest
    #[arg(long, help_heading = "Rows", value_name = "LEVEL", num_args = 0..=1, require_equals = true, value_parser = cache_level)]
    per_cache: Option<Option<u8>>,
    /// A row for each cluster
    #[arg(long, help_heading = "Rows")]
    per_cluster: bool,
    /// A row for each die
    #[arg(long, help_heading = "Rows")]
    per_die: bool,
    /// A row for each socket
    #[arg(long, help_heading = "Rows")]
    per_socket: bool,
    /// A row for each NUMA node
    #[arg(long, help_heading = "Rows")]
    per_node: bool,
    /// With -A, show the sum of a `percore` event for each thread of its core
    #[arg(long, help_heading = "Rows")]
    percore_show_thread: bool,
    /// A row for each PMU: do not sum uncore units
    #[arg(long, help_heading = "Rows", overrides_with = "merge")]
    no_merge: bool,
    /// One row for all core types of a hybrid machine
    #[arg(long, help_heading = "Rows")]
    pub hybrid_merge: bool,

    // These undo an earlier option.
    #[arg(long, hide = true)]
    csv_summary: bool,
    #[arg(long, hide = true)]
    scale: bool,
    #[arg(long, hide = true)]
    aggr: bool,
    #[arg(long, hide = true)]
    merge: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Jsonl,
    Prometheus,
}

/// perf groups digits as the locale does, and the C locale does not group them.
fn is_c_locale() -> bool {
    let mut names = ["LC_ALL", "LC_NUMERIC", "LANG"].into_iter().filter_map(|name| std::env::var(name).ok());
    names
        .find(|name| !name.is_empty())
        .is_none_or(|name| matches!(name.split('.').next(), Some("C" | "POSIX")))
}

fn cache_level(text: &str) -> Result<u8, &'static str> {
    let level = text.strip_prefix(['L', 'l']).and_then(|level| level.parse().ok());
    level.filter(|level| (1..=4).contains(level)).ok_or("write L1, L2, L3 or L4")
}

impl OutputChoice {
    pub fn is_for_scripts(&self) -> bool {
        self.field_separator.is_some() || self.json_output || self.format.is_some()
    }

    /// The file of `-o`, unless that is `-`.
    pub fn file(&self) -> Option<&Path> {
        self.output.as_deref().filter(|&path| path != Path::new("-"))
    }

    /// For each option that can be without effect: whether it is, and what to say then.
    pub fn idle_options(&self) -> [(bool, &'static str); 5] {
        let has_intervals = self.interval_print > 0;
        [
            (self.append && self.output.is_none(), "--append does nothing without -o"),
            (self.interval_clear && !has_intervals, "--interval-clear does nothing without -I"),
            (self.no_csv_summary && !self.summary, "--no-csv-summary does nothing without --summary"),
            (self.percore_show_thread && !self.no_aggr, "--percore-show-thread does nothing without -A"),
            (self.no_merge && self.hybrid_merge, "--no-merge keeps no PMUs apart beside --hybrid-merge"),
        ]
    }

    /// Of several, the finest wins. As in perf, `--no-merge` also keeps CPUs apart.
    pub fn aggregation(&self, is_system: bool) -> Aggregation {
        let choices = [
            (self.no_aggr, Aggregation::Cpu),
            (self.per_thread, Aggregation::Thread),
            (self.per_core, Aggregation::Core),
            (self.per_cache.is_some(), Aggregation::Cache(self.per_cache.flatten())),
            (self.per_cluster, Aggregation::Cluster),
            (self.per_die, Aggregation::Die),
            (self.per_socket, Aggregation::Socket),
            (self.per_node, Aggregation::Node),
            (self.no_merge && is_system, Aggregation::Cpu),
        ];
        choices.into_iter().find(|(is_chosen, _)| *is_chosen).map_or(Aggregation::Whole, |(_, choice)| choice)
    }

    pub fn options(&self, is_system: bool, is_repeated: bool, persona: &Persona) -> Outcome<StatOptions> {
        let is_unquotable =
            self.field_separator.as_ref().is_some_and(|text| text.contains(['"', '\r', '\n']));
        let is_prometheus = self.format == Some(Format::Prometheus);
        let conflicts = [
            (
                is_prometheus && self.file().is_none(),
                "--format prometheus needs -o, with the file to replace",
            ),
            (is_prometheus && self.append, "--format prometheus replaces its file, and cannot --append"),
            (is_unquotable && persona.quotes_csv, "a separator holds no quote or line break"),
            (self.field_separator.is_some() && self.json_output, "-x and -j cannot be used together"),
            (self.field_separator.is_some() && self.big_num, "-B is not for -x, whose numbers are plain"),
            (self.output.is_some() && self.log_fd != 0, "-o and --log-fd cannot be used together"),
            (self.table && !is_repeated, "--table needs -r with 2 or more"),
            (self.interval_count > 0 && self.interval_print == 0, "--interval-count needs -I"),
        ];
        if let Some((_, problem)) = conflicts.into_iter().find(|(is_so, _)| *is_so) {
            return Err(Failure::Usage(problem.into()));
        }
        let mut options = StatOptions::default();
        options.format = match &self.field_separator {
            Some(separator) if separator == "\\t" => StatFormat::Csv("\t".into()),
            Some(separator) => StatFormat::Csv(separator.clone()),
            None if is_prometheus => StatFormat::Prometheus,
            None if self.format == Some(Format::Jsonl) => StatFormat::JsonLines,
            None if self.json_output => StatFormat::Json,
            None => StatFormat::Table,
        };
        options.aggregation = self.aggregation(is_system);
        options.pmu_rows = match (self.hybrid_merge, self.no_merge || self.no_aggr) {
            (true, _) => PmuRows::Merged,
            (false, true) => PmuRows::All,
            (false, false) => PmuRows::CoreTypes,
        };
        options.persona = *persona;
        options.shows_spread = is_repeated;
        options.comments_on_implausible =
            persona.adds_warnings && (self.output.is_some() || self.log_fd != 0);
        options.folds_topdown = self.verbose == 0;
        options.clears_screen = self.interval_clear;
        options.lists_runs = self.table;
        options.plain_numbers = self.no_big_num || persona.has_perf_layout && is_c_locale();
        options.unscaled = self.no_scale;
        options.hides_zeros =
            self.hide_zero_events || persona.has_perf_layout && self.per_thread && is_system;
        options.repeats_core_sums = self.percore_show_thread;
        options.labels_summary = self.summary && !self.no_csv_summary;
        Ok(options)
    }
}

// The options of `perf stat` that need what evc does not have.
#[derive(Args)]
pub struct RefusedOptions {
    #[arg(long, hide = true, num_args = 0..=1, require_equals = true)]
    iostat: Option<Option<String>>,
    #[arg(long, hide = true)]
    record_tpebs: bool,
    #[arg(long, hide = true)]
    tpebs_mode: Option<String>,
    #[arg(short, long, hide = true)]
    bpf_prog: Option<String>,
    #[arg(long, hide = true)]
    bpf_counters: bool,
    #[arg(long, hide = true)]
    bpf_attr_map: Option<String>,
}

impl RefusedOptions {
    pub fn check(&self) -> Outcome<()> {
        const LATENCIES: &str = "samples retire latencies for metrics in a second process; leave it out, and evc uses the vendor's means";
        const SHARING: &str =
            "shares counters through BPF, which evc does not use; leave it out, and the counts are the same";
        let refusals = [
            (
                self.iostat.is_some(),
                "--iostat",
                "reports the traffic of PCIe root ports; count their events instead, which `evc list uncore_iio` shows",
            ),
            (self.record_tpebs, "--record-tpebs", LATENCIES),
            (self.tpebs_mode.is_some(), "--tpebs-mode", LATENCIES),
            (
                self.bpf_prog.is_some(),
                "--bpf-prog",
                "counts while a BPF program runs; use `bpftool prog profile`",
            ),
            (self.bpf_counters, "--bpf-counters", SHARING),
            (self.bpf_attr_map.is_some(), "--bpf-attr-map", SHARING),
        ];
        match refusals.into_iter().find(|(is_given, ..)| *is_given) {
            Some((_, option, reason)) => {
                Err(Failure::Usage(format!("evc has no {option}. In perf it {reason}")))
            }
            None => Ok(()),
        }
    }
}
