//! `evc decode`

use std::process::ExitCode;

use clap::Args;
use evc::for_command::Page;

use crate::input::MachineChoice;
use crate::output::{self, Outcome};

#[derive(Args)]
pub struct Decode {
    /// A raw code such as r20d1; or a type or a PMU, and then config, config1 and so on
    #[arg(required = true)]
    code: Vec<String>,
    #[command(flatten)]
    machine: MachineChoice,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Decode {
    pub fn run(&self) -> Outcome {
        let machine = self.machine.load()?;
        output::print(&Page::code(&machine, &self.code.join(" "))?, output::form(self.json, false))?;
        Ok(ExitCode::SUCCESS)
    }
}
