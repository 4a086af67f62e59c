//! `evc check`

use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, ValueHint};
use evc::for_command::{Checked, Page, Persona};
use evc::{Machine, Target};

use crate::events::Events;
use crate::input::Tables;
use crate::metrics::{MetricChoice, or_metrics};
use crate::output::{self, Failure, Outcome};

#[derive(Args)]
#[command(mut_group("Events", |events| or_metrics(events).required(false)))]
#[command(after_help = "Without events or metrics, it says what this user can measure on the machine.")]
pub struct Check {
    #[command(flatten)]
    events: Events,
    /// A snapshot file, a name from `evc list machines`, or `all` for every model; may be repeated
    #[arg(long, value_name = "FILE|NAME", value_hint = ValueHint::FilePath)]
    machine: Vec<PathBuf>,
    #[command(flatten)]
    tables: Tables,
    /// Print an equivalent expression in few groups that all fit
    #[arg(long, requires = "Events")]
    split: bool,
    /// Also try each group on the running kernel
    #[arg(long, conflicts_with = "machine")]
    probe: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    metrics: MetricChoice,
}

impl Check {
    /// `None` stands for the live machine.
    fn machine_names(&self) -> Vec<Option<PathBuf>> {
        let expand = |name: &PathBuf| match name.to_str() {
            Some("all") => Machine::models().map(|model| Some(model.into())).collect(),
            _ => vec![Some(name.clone())],
        };
        if self.machine.is_empty() { vec![None] } else { self.machine.iter().flat_map(expand).collect() }
    }

    /// The machine, with the name that pages call it by.
    fn load(&self, name: Option<PathBuf>) -> Outcome<(String, Machine)> {
        let machine = self.tables.machine(name.as_deref())?;
        Ok((name.map_or("live".into(), |name| name.to_string_lossy().into_owned()), machine))
    }

    fn survey(&self) -> Outcome {
        let machines =
            self.machine_names().into_iter().map(|name| self.load(name)).collect::<Outcome<Vec<_>>>()?;
        output::print(&Page::survey(&machines), output::form(self.json, false))?;
        Ok(ExitCode::SUCCESS)
    }

    fn check(&self, text: &[evc::Input], name: Option<PathBuf>, persona: &Persona) -> Outcome<Checked> {
        let (name, machine) = self.load(name)?;
        let compiled = self.metrics.compile(text, &machine, &Target::system(), persona);
        let metrics = compiled.as_ref().ok().and_then(|compiled| compiled.metrics.clone());
        let checked = Checked::new(&name, &machine, compiled.map(|compiled| compiled.events), self.probe)
            .with_metrics(metrics);
        Ok(if self.split { checked.with_split() } else { checked })
    }

    pub fn run(&self, persona: &Persona) -> Outcome {
        if self.events.is_empty() && self.metrics.is_empty(persona) {
            return self.survey();
        }
        let text = self.events.read()?;
        let checks = self
            .machine_names()
            .into_iter()
            .map(|name| self.check(&text, name, persona))
            .collect::<Outcome<Vec<_>>>()?;
        if let ([only], false) = (&checks[..], self.json)
            && let Some(error) = only.error()
        {
            return Err(Failure::Evc(error.clone()));
        }
        let page = Page::checks(&checks);
        match output::print(&page, output::form(self.json, false)) {
            Ok(()) if !self.json => output::report(page.notes()),
            // The exit status is the answer, whether or not the rest was read.
            Err(error) if error.kind() != ErrorKind::BrokenPipe => return Err(error.into()),
            _ => {}
        }
        Ok(if checks.iter().all(Checked::can_run) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
