//! `evc parse`

use std::io::Write;
use std::process::ExitCode;

use clap::{Args, ValueEnum};
use evc::for_command::{Form, Page, Persona};
use evc::{Target, printable};

use crate::events::Events;
use crate::input::MachineChoice;
use crate::metrics::{Compiled, MetricChoice, or_metrics};
use crate::output::{self, Outcome};

#[derive(Args)]
#[command(mut_group("Events", or_metrics))]
pub struct Parse {
    #[command(flatten)]
    events: Events,
    #[command(flatten)]
    machine: MachineChoice,
    /// Print each whole attr, with symbolic names
    #[arg(short, long, group = "format")]
    verbose: bool,
    /// Print JSON
    #[arg(long, group = "format")]
    pub json: bool,
    /// Print the resolved and regrouped expression for another tool
    #[arg(long, value_name = "TOOL", group = "format")]
    emit: Option<Emit>,
    #[command(flatten)]
    metrics: MetricChoice,
}

#[derive(Clone, Copy, ValueEnum)]
enum Emit {
    /// Plain terms, which a perf too old for the CPU can open
    Perf,
}

impl Parse {
    pub fn run(&self, persona: &Persona) -> Outcome {
        let Compiled { events, metrics } =
            self.metrics.compile(&self.events.read()?, &self.machine.load()?, &Target::system(), persona)?;
        let page = Page::events(&events).with_metrics(metrics.as_ref());
        let (form, mut out) = (output::form(self.json, self.verbose), output::stdout());
        match self.emit {
            Some(Emit::Perf) => writeln!(out, "{}", printable(&events.to_perf()))?,
            None => page.write(&mut out, form)?,
        }
        if !page.notes().is_empty() && self.emit.is_none() && form != Form::Json {
            writeln!(out)?;
        }
        out.flush()?;
        output::report(page.notes());
        Ok(ExitCode::SUCCESS)
    }
}
