//! `evc plan`

use std::process::ExitCode;

use clap::Args;
use evc::for_command::{Page, Persona};

use crate::events::Events;
use crate::input::MachineChoice;
use crate::metrics::{MetricChoice, or_metrics};
use crate::output::{self, Outcome};
use crate::sampling::SamplingChoice;
use crate::target::TargetChoice;

/// Stands for the id of a command that has not been started.
const COMMAND: u32 = 0;

#[derive(Args)]
#[command(mut_group("sampling", |group| group.requires("sample")))]
#[command(mut_group("Events", or_metrics))]
pub struct Plan {
    #[command(flatten)]
    events: Events,
    #[command(flatten)]
    machine: MachineChoice,
    /// Plan what `evc record` opens, not what `evc stat` does
    #[arg(long, conflicts_with = "MetricChoice")]
    sample: bool,
    /// Print each whole attr, with symbolic names
    #[arg(short, long, conflicts_with = "json")]
    verbose: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    target: TargetChoice,
    #[command(flatten)]
    sampling: SamplingChoice,
    #[command(flatten)]
    metrics: MetricChoice,
}

impl Plan {
    pub fn run(&self, persona: &Persona) -> Outcome {
        let (text, machine) = (self.events.read()?, self.machine.load()?);
        // Events and metrics that cannot follow a command are for the whole system.
        let mut target = self.target.target(None, persona)?;
        let mut compiled = self.metrics.compile(&text, &machine, &target, persona)?;
        if !self.target.is_attached()
            && !self.target.is_system()
            && (self.sample || !compiled.is_all_uncore())
        {
            target = self.target.target(Some(COMMAND), persona)?;
            if compiled.metrics.is_some() {
                compiled = self.metrics.compile(&text, &machine, &target, persona)?;
            }
        }
        let plan = match self.sample {
            true => evc::Plan::sampling(&compiled.events, &target, &self.sampling.options())?,
            false => evc::Plan::counting(&compiled.events, &target)?,
        };
        let page = Page::plan(&plan).with_metrics(compiled.metrics.as_ref());
        output::print(&page, output::form(self.json, self.verbose))?;
        output::report(page.notes());
        Ok(ExitCode::SUCCESS)
    }
}
