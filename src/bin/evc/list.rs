//! `evc list`

use std::process::ExitCode;

use clap::Args;
use evc::Page;

use crate::input::MachineChoice;
use crate::output::{self, Outcome};

#[derive(Args)]
pub struct List {
    /// A glob or a part of a name; or a PMU, a topic, or one of hardware, cache, software, tool, sysfs, vendor, pmu, tracepoint, metrics, metricgroups
    #[arg(value_name = "PATTERN")]
    patterns: Vec<String>,
    #[command(flatten)]
    machine: MachineChoice,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl List {
    pub fn run(&self) -> Outcome {
        let machine = self.machine.load()?;
        let page = Page::list(&machine, &self.patterns)?;
        output::print(&page, output::form(self.json, false))?;
        output::report(page.notes());
        if page.is_empty() {
            output::say(format!("nothing on this machine matches `{}`", self.patterns.join(" ")));
            if machine.core_pmus().next().is_none() {
                output::say("it exposes no core PMU, so it has no hardware events");
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
