//! Chooses the rows to show and their layout, for each interval and for the summary.

use std::fmt;
use std::time::SystemTime;

use super::options::{StatFormat, StatOptions};
use super::page::{RowPage, Stamp};
use super::records::Period;
use super::tree_rows::TreeRows;
use super::{
    doubts, footer, metric_only, metric_table, perf_table, prometheus, records, script, table, tree_rows,
};
use crate::backend::count::reading::State;
use crate::base::diagnostic::Diagnostic;
use crate::base::sorting;
use crate::base::text::printable;
use crate::measure::rows::Rows;
use crate::measure::rows::count_row::CountRow;
use crate::measure::rows::running_totals::RunningTotals;
use crate::measure::rows::tree::by_place;
use crate::measure::run::{Run, Summary};
use crate::metric::list::MetricList;

/// perf repeats the titles of its table after this many intervals.
const INTERVALS_PER_PAGE: u64 = 26;

/// Prints the intervals and summaries of one measurement.
#[derive(Debug)]
pub struct StatPrinter {
    options: StatOptions,
    intervals: u64,
    /// For Prometheus, whose counters go on from one interval to the next.
    totals: RunningTotals,
    notes: Vec<Diagnostic>,
    /// The heading above the last lines of top-down.
    topdown_heading: String,
}

impl StatPrinter {
    /// A printer that has printed nothing yet.
    pub fn new(options: StatOptions) -> Self {
        StatPrinter {
            options,
            intervals: 0,
            totals: RunningTotals::default(),
            notes: Vec::new(),
            topdown_heading: String::new(),
        }
    }

    /// Warnings about the metrics that were printed since the last call, if the layout has no room for them.
    pub fn take_notes(&mut self) -> Vec<Diagnostic> {
        std::mem::take(&mut self.notes)
    }

    /// The lines of one interval.
    pub fn interval(&mut self, interval: &Run) -> String {
        if self.options.format == StatFormat::Prometheus {
            self.totals.add(&interval.rows);
        }
        let text = self.lay_out(&interval.rows, Some(Stamp(interval.end)), &period_of_run(interval));
        self.intervals += 1;
        text
    }

    /// The lines of `summary`. A table's heading says that they are for `subject`.
    pub fn summary(&mut self, summary: &Summary, subject: &str) -> String {
        if self.options.format == StatFormat::Prometheus {
            self.totals = RunningTotals::default();
            self.totals.add(&summary.rows);
        }
        let body = self.lay_out(&summary.rows, None, &period_of_summary(summary));
        if self.options.format != StatFormat::Table {
            return body;
        }
        let gap = if body.is_empty() { "" } else { "\n" };
        let heading = self.heading(&printable(subject), summary.runs());
        format!("{heading}{body}{gap}{}", footer::footer(summary, &self.options))
    }

    fn heading(&self, subject: &str, runs: usize) -> String {
        match (self.options.persona.has_perf_layout, self.options.shows_spread) {
            (true, _) if self.intervals > 0 => String::new(),
            (true, true) => format!("\n Performance counter stats for {subject} ({runs} runs):\n\n"),
            (true, false) => format!("\n Performance counter stats for {subject}:\n\n"),
            (false, true) => format!("\n Counts for {subject} (mean of {runs} runs):\n\n"),
            (false, false) => format!("\n Counts for {subject}:\n\n"),
        }
    }

    /// The rows that are not hidden, in the order in which they are shown.
    fn page<'a>(options: &'a StatOptions, all: &'a Rows, stamp: Option<Stamp>) -> RowPage<'a> {
        let (mut rows, mut metrics) = (Vec::from_iter(&all.counts), Vec::from_iter(&all.values));
        if options.hides_zeros {
            let is_nonzero = |row: &CountRow| row.mean().is_some_and(|mean| mean.value != 0.0);
            rows.retain(|row| row.state() == State::Unsupported || is_nonzero(row));
            metrics.retain(|metric| !metric.is_idle());
        }
        if rows.iter().any(|row| row.place.shows_counters()) {
            sorting::sort_by_key(&mut rows, |row| row.place);
        }
        RowPage { all, rows, metrics, stamp, options }
    }

    fn lay_out(&mut self, rows: &Rows, stamp: Option<Stamp>, period: &Period) -> String {
        let (options, page) = (&self.options, Self::page(&self.options, rows, stamp));
        let starts_page = stamp.is_some() && self.intervals.is_multiple_of(INTERVALS_PER_PAGE);
        if starts_page || stamp.is_none() || options.clears_screen {
            self.topdown_heading.clear();
        }
        let only_metrics =
            rows.metrics.as_ref().filter(|list| options.metrics_only && !list.metrics().is_empty());
        let mut text = match (&options.format, only_metrics) {
            _ if options.has_own_table() => {
                own_table(&page, only_metrics.is_none(), &mut self.topdown_heading)
            }
            (StatFormat::JsonLines, _) => records::lines(&page, period, only_metrics.is_none()),
            (StatFormat::Prometheus, _) => prometheus::file(rows, &self.totals, only_metrics.is_none()),
            (format, Some(list)) => {
                let has_titles = self.intervals == 0 || starts_page && *format == StatFormat::Table;
                metric_only::lines(&page, list.metrics(), has_titles)
            }
            (StatFormat::Csv(separator), _) => script::csv(&page, separator),
            (StatFormat::Json, _) => script::json(&page),
            (StatFormat::Table, _) if starts_page => perf_table::titles(&page) + &perf_table::rows(&page),
            (StatFormat::Table, _) => perf_table::rows(&page),
        };
        // CSV has no column for it, and the warning on standard error does not reach the file's reader.
        if options.comments_on_implausible && matches!(options.format, StatFormat::Csv(_)) {
            text.extend(doubts::implausible(&page.metrics).map(|doubt| format!("# {}\n", doubt.to_line())));
        }
        let tells_all = match options.format {
            StatFormat::Table => options.has_own_table(),
            StatFormat::Json => only_metrics.is_none(),
            StatFormat::JsonLines => true,
            StatFormat::Csv(_) | StatFormat::Prometheus => false,
        };
        if !tells_all && (only_metrics.is_some() || !rows.has_default_events) {
            let doubts =
                doubts::all(&page, only_metrics.is_none() || options.format == StatFormat::Prometheus);
            self.notes.extend(doubts);
        }
        text
    }
}

fn period_of_run(run: &Run) -> Period {
    Period { end: run.timestamp, length: run.elapsed() }
}

fn period_of_summary(summary: &Summary) -> Period {
    Period { end: summary.timestamp.unwrap_or_else(SystemTime::now), length: summary.elapsed() }
}

/// `last_heading` is the heading of top-down lines that is still in sight, and so is not repeated.
fn own_table(page: &RowPage<'_>, shows_counts: bool, last_heading: &mut String) -> String {
    let counts = if shows_counts { table::rows(page) } else { String::new() };
    let has_many_rows =
        page.stamp.is_some() || page.some_place().is_some() || by_place(&page.metrics).count() > 1;
    let values = match page.all.metrics.as_ref().and_then(MetricList::topdown) {
        Some(topdown) if page.options.folds_topdown && has_many_rows => {
            let TreeRows { heading, lines } = tree_rows::lay_out(page, topdown);
            if lines.is_empty() || !shows_counts && heading == *last_heading {
                lines
            } else {
                last_heading.clone_from(&heading);
                heading + &lines
            }
        }
        topdown => metric_table::lines(page, topdown),
    };
    let is_apart = page.stamp.is_none() && !counts.is_empty() && !values.is_empty();
    [counts, values].join(if is_apart { "\n" } else { "" })
}

/// The rows as the table of `evc stat`, without its heading.
impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&StatPrinter::new(StatOptions::default()).lay_out(&self.rows, None, &period_of_run(self)))
    }
}

/// The rows as the table of `evc stat`, without its heading.
impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let options = StatOptions { shows_spread: self.runs() > 1, ..StatOptions::default() };
        f.write_str(&StatPrinter::new(options).lay_out(&self.rows, None, &period_of_summary(self)))
    }
}
