//! `evc plan`

use std::borrow::Cow;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::Args;
use evc::{Call, Kind, printable};
use serde_json::{Value, json};

use crate::input::{Events, MachineChoice};
use crate::output::{self, Document, Outcome};
use crate::sampling::SamplingChoice;
use crate::target::TargetChoice;

/// Stands for the id of a command that has not been started.
const COMMAND: u32 = 0;

#[derive(Args)]
#[command(mut_group("sampling", |group| group.requires("sample")))]
pub struct Plan {
    #[command(flatten)]
    events: Events,
    #[command(flatten)]
    machine: MachineChoice,
    /// Plan what `evc record` opens, not what `evc stat` does
    #[arg(long)]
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
}

impl Plan {
    pub fn run(&self) -> Outcome {
        let list = self.events.read()?.compile(&self.machine.load()?)?;
        let is_command = !self.target.is_attached() && (self.sample || !crate::stat::is_all_uncore(&list));
        let target = self.target.target(is_command.then_some(COMMAND))?;
        let plan = match self.sample {
            true => evc::Plan::sampling(&list, &target, &self.sampling.options())?,
            false => evc::Plan::counting(&list, &target)?,
        };
        let notes = || {
            list.notes()
                .iter()
                .filter(|note| !self.sample || note.kind() != Kind::OtherCpus)
                .chain(plan.notes())
        };
        let mut out = output::stdout();
        if self.json {
            Document::start(&mut out)?
                .value("machine", output::machine_json(list.machine()))?
                .value("expression", list.expression())?
                .value("descriptors", plan.calls().len())?
                .list("calls", plan.calls().iter().map(|call| call_json(&plan, call)))?
                .list("notes", notes().map(output::diagnostic_json))?
                .finish()?;
        } else {
            output::label_model(&mut out, list.machine())?;
            if self.verbose {
                write_attrs(&mut out, &plan)?
            } else {
                write_table(&mut out, &plan)?
            }
            let count = plan.calls().len();
            writeln!(out, "\n{count} descriptor{}", if count == 1 { "" } else { "s" })?;
        }
        out.flush()?;
        output::report(notes());
        Ok(ExitCode::SUCCESS)
    }
}

fn tasks(call: &Call) -> String {
    match (call.thread(), call.cgroup()) {
        (Some(COMMAND), _) => "command".into(),
        (Some(thread), _) => thread.to_string(),
        (None, Some(cgroup)) => format!("cgroup {}", cgroup.display()),
        (None, None) => "all".into(),
    }
}

fn cpu(call: &Call) -> String {
    call.cpu().map_or("any".into(), |cpu| cpu.to_string())
}

fn write_table(out: &mut impl Write, plan: &evc::Plan) -> io::Result<()> {
    let rows = plan.calls().iter().enumerate().map(|(number, call)| {
        let (attr, leader) = (call.attr(), call.leader().map_or("-".into(), |leader| leader.to_string()));
        let name = plan.events().event(call.event()).name();
        [
            number.to_string(),
            name,
            tasks(call),
            cpu(call),
            leader,
            attr.type_().to_string(),
            output::hex(attr.config()),
            output::other_fields(attr),
        ]
        .map(Cow::from)
    });
    let titles = ["CALL", "EVENT", "TASKS", "CPU", "LEADER", "TYPE", "CONFIG", "OTHER"].map(Cow::from);
    output::table(out, [titles].into_iter().chain(rows))
}

fn write_attrs(out: &mut impl Write, plan: &evc::Plan) -> io::Result<()> {
    for (number, call) in plan.calls().iter().enumerate() {
        let leader = call.leader().map(|leader| format!(", led by call {leader}")).unwrap_or_default();
        let heading = format!(
            "call {number}: {}, tasks {}, CPU {}{leader}",
            plan.events().event(call.event()).name(),
            tasks(call),
            cpu(call)
        );
        writeln!(out, "{}", printable(&heading))?;
        output::write_attr(out, call.attr())?;
    }
    Ok(())
}

fn call_json(plan: &evc::Plan, call: &Call) -> Value {
    let event = plan.events().event(call.event());
    json!({
        "event": call.event(),
        "name": event.name(),
        "pmu": event.pmu(),
        "attr": output::attr_json(call.attr()),
        "thread": call.thread(),
        "cpu": call.cpu(),
        "cgroup": call.cgroup().map(|path| path.to_string_lossy()),
        "leader": call.leader(),
    })
}
