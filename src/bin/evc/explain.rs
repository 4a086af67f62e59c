//! `evc explain`

use std::process::ExitCode;

use clap::Args;
use evc::for_command::{Descriptions, Page};

use crate::input::MachineChoice;
use crate::output::{self, Outcome};
use crate::real_perf;

#[derive(Args)]
pub struct Explain {
    /// Metrics, metric groups or events, in any letter case
    #[arg(required = true, value_name = "NAME")]
    names: Vec<String>,
    #[command(flatten)]
    machine: MachineChoice,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Explain {
    pub fn run(&self) -> Outcome {
        let machine = self.machine.load()?;
        let page = Page::explain(&machine, &self.names, &Descriptions::new(real_perf::find()))?;
        output::print(&page, output::form(self.json, false))?;
        Ok(ExitCode::SUCCESS)
    }
}
