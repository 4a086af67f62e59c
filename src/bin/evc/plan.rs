//! `evc plan`

use std::process::ExitCode;

use clap::Args;
use evc::Measurement;
use evc::for_command::{Page, Persona};

use crate::events::Events;
use crate::input::MachineChoice;
use crate::metrics::{MetricChoice, or_metrics};
use crate::output::{self, Outcome};
use crate::sampling::SamplingChoice;
use crate::target::TargetChoice;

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
        let target = self.target.target(true, persona)?;
        let (plan, metrics) = if self.sample {
            (evc::Plan::sampling(&machine.compile_inputs(text)?, &target, &self.sampling.options())?, None)
        } else {
            let mut measurement = Measurement::new(&machine).inputs(text);
            if !self.metrics.is_empty(persona) {
                measurement = measurement.metrics(self.metrics.request(persona));
            }
            measurement.options.skips_trial_opens = true;
            let compiled = measurement.compile(&target)?;
            (evc::Plan::counting(&compiled.events, &compiled.target)?, compiled.metrics)
        };
        let page = Page::plan(&plan).with_metrics(metrics.as_ref());
        output::print(&page, output::form(self.json, self.verbose))?;
        output::report(page.notes());
        Ok(ExitCode::SUCCESS)
    }
}
