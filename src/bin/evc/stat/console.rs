//! Prints what the runs of `evc stat` give, as they give it.

use std::ops::ControlFlow;
use std::os::fd::BorrowedFd;

use evc::for_command::{Invocation, Series, StatPrinter, Told};
use evc::{Counts, Diagnostic, Kind, Observer, Run, Severity, Stop};

use super::options::{Format, OutputChoice};
use super::sink::Sink;
use crate::output;
use crate::signals::Signals;

pub struct Console<'a> {
    pub choice: &'a OutputChoice,
    pub printer: StatPrinter,
    pub sink: Sink,
    /// `Some` if a table is to end with its top-down bottleneck, and with the commands to run next.
    pub invocation: Option<Invocation>,
    pub signals: Signals,
    /// perf says nothing of default events that the machine lacks.
    pub hides_missing_events: bool,
    pub told: Told,
}

impl Console<'_> {
    /// Prints the totals, unless there were intervals in their place, and then the warnings.
    pub fn summarise(&mut self, series: &Series, subject: &str) {
        let summary = &series.summary;
        // The counters of a Prometheus file have the totals already.
        let follows_intervals = self.choice.summary && self.choice.format != Some(Format::Prometheus);
        if summary.runs() > 0 && (self.choice.interval_print == 0 || follows_intervals) {
            let mut text = self.printer.summary(summary, subject);
            if let Some(invocation) = &mut self.invocation {
                invocation.has_failed = series.code != 0;
                text += &invocation.conclusion(summary);
            }
            self.sink.write(&text, &mut self.signals);
        }
        let doubts = self.printer.take_notes();
        self.notes(&[summary.notes(), &doubts].concat());
        output::report(summary.failure());
    }

    fn matters(&self, note: &Diagnostic) -> bool {
        match note.kind() {
            _ if self.choice.verbose > 0 => true,
            Kind::Unsupported | Kind::Regrouped if self.hides_missing_events => false,
            kind => note.severity() > Severity::Note || kind == Kind::Fallback,
        }
    }

    fn go_on_while_read(&self) -> ControlFlow<()> {
        if self.sink.has_failed() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

impl Observer for Console<'_> {
    fn notes(&mut self, notes: &[Diagnostic]) {
        let relevant = Vec::from_iter(notes.iter().filter(|note| self.matters(note)));
        output::report(&self.told.news(relevant));
    }

    fn interval(&mut self, interval: &Run) -> ControlFlow<()> {
        const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J\n";
        let clear = if self.choice.interval_clear { CLEAR_SCREEN } else { "" };
        self.sink.write(&[clear, &self.printer.interval(interval)].concat(), &mut self.signals);
        let doubts = self.printer.take_notes();
        self.notes(&[&doubts, interval.notes()].concat());
        self.go_on_while_read()
    }

    fn run(&mut self, run: &Run) -> ControlFlow<()> {
        if self.choice.verbose > 0 {
            for total in run.counts().iter().flat_map(Counts::totals) {
                let (name, reading) = (total.name(), total.reading());
                output::remark(format!(
                    "{name}: {} {} {}",
                    reading.raw(),
                    reading.time_enabled(),
                    reading.time_running()
                ));
            }
        }
        self.go_on_while_read()
    }

    fn stop_request(&mut self) -> Option<Stop> {
        self.signals.stop_request()
    }

    fn wakeup(&self) -> Option<BorrowedFd<'_>> {
        self.signals.wakeup()
    }

    fn remark(&mut self, line: &str) {
        self.signals.remark(line);
    }

    fn command_lingers(&mut self, process: u32) {
        self.signals.command_lingers(process);
    }
}
