//! The arguments that say how to sample, which `plan` and `record` share.

use clap::Args;
use evc::for_command::SamplingExtras;
use evc::{BranchFilter, CallGraph, Sampling};

#[derive(Args)]
#[command(next_help_heading = "Sampling")]
#[group(id = "sampling")]
pub struct SamplingChoice {
    /// Samples a second, or `max` [default: the event's own period, or 4000]
    #[arg(short = 'F', long, value_name = "HERTZ", value_parser = frequency)]
    freq: Option<u64>,
    /// Events between samples
    #[arg(short, long, value_name = "PERIOD", conflicts_with = "freq", value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// Record call graphs by frame pointers
    #[arg(short = 'g')]
    frame_pointers: bool,
    /// Record call graphs: fp[,DEPTH], dwarf[,STACK_BYTES] or lbr
    #[arg(long, value_name = "METHOD", value_parser = call_graph)]
    call_graph: Option<(CallGraph, Option<u16>)>,
    /// Record the address and the source of the data that each sample touched
    #[arg(short, long)]
    data: bool,
    /// Record each sample's cost, such as a load's latency
    #[arg(short = 'W', long)]
    weight: bool,
    /// Record the last taken branches before each sample
    #[arg(short, long, conflicts_with = "branch_filter")]
    branch_any: bool,
    /// The same, for some kinds of branch, such as any_call,u
    #[arg(short = 'j', long, value_name = "KINDS", value_parser = branch_filter)]
    branch_filter: Option<BranchFilter>,
    /// Take times from this clock: monotonic, monotonic_raw, realtime, boottime, tai, or its number
    #[arg(short = 'k', long, value_name = "CLOCK", value_parser = clock)]
    clockid: Option<i32>,
    /// Put this much of the group leader's hardware trace into each sample
    #[arg(long, value_name = "BYTES", num_args = 0..=1, require_equals = true, default_missing_value = "4096")]
    aux_sample: Option<u32>,
    /// Keep only the end of an Intel PT trace, at each SIGUSR2 or else at the end: -S[e][BYTES], with e for the end too
    #[arg(short = 'S', long, value_name = "HOW", num_args = 0..=1, require_equals = true, default_missing_value = "",
          value_parser = snapshot)]
    pub snapshot: Option<Snapshot>,
    /// Give each thread a buffer, and not each CPU; new threads and children are left out
    #[arg(long)]
    per_thread: bool,
    /// Record context switches
    #[arg(long, alias = "latency")]
    switch_events: bool,
    /// Record the user's registers: all, or a list such as ax,bp
    #[arg(long, value_name = "NAMES", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    user_regs: Option<String>,
    /// The same, for the registers at the moment of the sample
    #[arg(short = 'I', long, value_name = "NAMES", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    intr_regs: Option<String>,
    /// Record each sample's period, even if it is fixed
    #[arg(short = 'P', long)]
    period: bool,
    /// Record each sample's time, as evc always does
    #[arg(short = 'T', long)]
    timestamp: bool,
    /// Record each sample's CPU, as evc always does
    #[arg(long)]
    sample_cpu: bool,
    /// Record each sample's raw data, which tracepoints always have
    #[arg(short = 'R', long)]
    raw_samples: bool,
    /// Record the source of the data, without its address
    #[arg(long)]
    sample_mem_info: bool,
    /// Record the physical address of the data
    #[arg(long)]
    phys_data: bool,
    /// Record the page size of the data
    #[arg(long)]
    data_page_size: bool,
    /// Record the page size of the code
    #[arg(long)]
    code_page_size: bool,
    /// Record why a hardware transaction was aborted
    #[arg(long)]
    transaction: bool,
    /// Record the mappings of data, as -d does
    #[arg(long)]
    data_mmap: bool,
}

#[derive(Clone, Copy)]
pub struct Snapshot {
    /// Whether the end of the recording takes one even after others.
    pub at_end: bool,
    size: Option<usize>,
}

/// A number with B, K, M or G, or a bare number of `bare_unit` bytes each.
pub fn byte_size(text: &str, bare_unit: usize) -> Option<usize> {
    let (digits, suffix) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let unit = match &*suffix.to_ascii_uppercase() {
        "" => bare_unit,
        "B" => 1,
        "K" => 1 << 10,
        "M" => 1 << 20,
        "G" => 1 << 30,
        _ => return None,
    };
    digits.parse::<usize>().ok()?.checked_mul(unit)
}

fn snapshot(text: &str) -> Result<Snapshot, &'static str> {
    let rest = text.strip_prefix('e');
    let size = match rest.unwrap_or(text) {
        "" => None,
        size => {
            let hexadecimal =
                size.strip_prefix("0x").and_then(|digits| usize::from_str_radix(digits, 16).ok());
            let bytes = hexadecimal.or(byte_size(size, 1)).filter(|&bytes| bytes > 0);
            Some(bytes.ok_or("write e, a size, or both, as in -Se64K")?)
        }
    };
    Ok(Snapshot { at_end: rest.is_some(), size })
}

fn frequency(text: &str) -> Result<u64, &'static str> {
    let most = || std::fs::read_to_string("/proc/sys/kernel/perf_event_max_sample_rate").unwrap_or_default();
    let number = if text == "max" { most().trim().parse() } else { text.parse() };
    number.ok().filter(|&hertz| hertz > 0).ok_or("write a number above 0, or `max`")
}

fn call_graph(text: &str) -> Result<(CallGraph, Option<u16>), String> {
    let (method, size) = text.split_once(',').map_or((text, None), |(method, size)| (method, Some(size)));
    let size = size.map(str::parse).transpose().map_err(|_| "the size must be a number below 65536")?;
    match method {
        "fp" => Ok((CallGraph::FramePointer, size)),
        "dwarf" => Ok((CallGraph::Dwarf, size)),
        "lbr" => Ok((CallGraph::Lbr, size)),
        _ => Err("the methods are fp, dwarf and lbr".into()),
    }
}

fn branch_filter(text: &str) -> Result<BranchFilter, String> {
    let words =
        |error: evc::Error| error.help().fold(error.message().to_owned(), |all, help| all + "; " + help);
    text.parse().map_err(words)
}

fn clock(text: &str) -> Result<i32, &'static str> {
    let name = text.to_ascii_lowercase();
    match name.strip_prefix("clock_").unwrap_or(&name) {
        "monotonic" | "mono" => Ok(libc::CLOCK_MONOTONIC),
        "monotonic_raw" | "raw" => Ok(libc::CLOCK_MONOTONIC_RAW),
        "realtime" | "real" => Ok(libc::CLOCK_REALTIME),
        "boottime" | "boot" => Ok(libc::CLOCK_BOOTTIME),
        "tai" => Ok(libc::CLOCK_TAI),
        _ => text.parse().map_err(|_| "the clocks are monotonic, monotonic_raw, realtime, boottime and tai"),
    }
}

impl SamplingChoice {
    /// The `PERF_SAMPLE_*` bits that have a flag of their own.
    fn extra_fields(&self) -> u64 {
        let bits = [
            (self.raw_samples, 10),
            (self.sample_mem_info, 15),
            (self.transaction, 17),
            (self.phys_data, 19),
            (self.data_page_size, 22),
            (self.code_page_size, 23),
        ];
        bits.into_iter().map(|(is_wanted, bit)| u64::from(is_wanted) << bit).sum()
    }

    pub fn options(&self) -> Sampling {
        let mut options = Sampling::new().side_band(true).build_ids(true);
        options = options.data_addresses(self.data).weights(self.weight).extra_fields(self.extra_fields());
        options = options.per_thread(self.per_thread).trace_snapshots(self.snapshot.is_some());
        options.extras = SamplingExtras {
            periods: self.period,
            switch_events: self.switch_events,
            data_mappings: self.data_mmap,
            user_registers: self.user_regs.clone(),
            interrupt_registers: self.intr_regs.clone(),
            snapshot_size: self.snapshot.and_then(|snapshot| snapshot.size),
        };
        if let Some(hertz) = self.freq {
            options = options.frequency(hertz);
        }
        if let Some(events) = self.count {
            options = options.period(events);
        }
        if let Some(filter) = self.branch_filter.or(self.branch_any.then_some(BranchFilter::ANY)) {
            options = options.branches(filter);
        }
        if let Some(clock) = self.clockid {
            options = options.clock(clock);
        }
        if let Some(bytes) = self.aux_sample {
            options = options.aux_sample_size(bytes);
        }
        match self.call_graph.or(self.frame_pointers.then_some((CallGraph::FramePointer, None))) {
            None => options,
            Some((method, None)) => options.call_graph(method),
            Some((CallGraph::Dwarf, Some(bytes))) => {
                options.call_graph(CallGraph::Dwarf).stack_size(bytes.into())
            }
            Some((method, Some(frames))) => options.call_graph(method).max_stack(frames),
        }
    }
}
