//! `evc list`

use std::process::ExitCode;

use clap::Args;
use evc::for_command::{Descriptions, Form, ListOptions, Page, Persona};

use crate::input::MachineChoice;
use crate::output::{self, Outcome};
use crate::real_perf;

#[derive(Args)]
#[command(infer_long_args = true)]
pub struct List {
    /// A glob, a part of a name, or words such as "tlb miss"; or a PMU, a topic, or one of hardware, cache, software, tool, sysfs, vendor, pmu, tracepoint, metrics, metricgroups, machines
    #[arg(value_name = "PATTERN")]
    patterns: Vec<String>,
    #[command(flatten)]
    machine: MachineChoice,
    /// Print JSON
    #[arg(short, long)]
    pub json: bool,
    /// Print only the names, on one line
    #[arg(long, conflicts_with = "json")]
    raw_dump: bool,
    /// Describe each event and metric; with --raw-dump, name each unit of a PMU
    #[arg(short = 'v', long)]
    long_desc: bool,
    // perf's options for how much it says of each event.
    #[arg(short, long, hide = true, aliases = ["no-desc", "details", "deprecated"])]
    desc: bool,
}

impl List {
    /// perf counts its tool events as software events and generic ones as a PMU's, and lists metrics unasked.
    fn words(&self, persona: &Persona) -> Vec<&str> {
        if persona.lists_as_perf && self.patterns.is_empty() {
            return vec!["", "metrics"];
        }
        let meaning = |word| match word {
            "sw" | "software" if persona.lists_as_perf => vec!["software", "tool"],
            "hw" if persona.lists_as_perf => vec!["hardware"],
            "pmu" if persona.lists_as_perf => vec!["pmu", "hardware", "cache", "tool"],
            _ => vec![word],
        };
        self.patterns.iter().map(String::as_str).flat_map(meaning).collect()
    }

    fn form(&self, persona: &Persona) -> Form {
        match (self.json, self.raw_dump) {
            (true, _) if persona.lists_as_perf => Form::PerfJson,
            (true, _) => Form::Json,
            (_, true) if self.long_desc => Form::NamesByUnit,
            (_, true) => Form::Names,
            _ => Form::Text,
        }
    }

    pub fn run(&self, persona: &Persona) -> Outcome {
        let machine = self.machine.load()?;
        let is_for_people = !persona.lists_as_perf && !self.raw_dump;
        let descriptions = (is_for_people && self.long_desc).then(|| Descriptions::new(real_perf::find()));
        let options = ListOptions { is_for_people, descriptions: descriptions.as_ref() };
        let page = Page::list(&machine, &self.words(persona), options)?;
        output::print(&page, self.form(persona))?;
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
