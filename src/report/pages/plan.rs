//! The page of `evc plan`: every `perf_event_open` call.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::Serialize;

use super::parts::{label_model, other_fields, write_attr};
use crate::backend::plan::Plan;
use crate::backend::plan::batch::Call;
use crate::base::attr::Attr;
use crate::base::diagnostic::words::counted;
use crate::base::text::printable;
use crate::metric::list::MetricList;
use crate::report::json::JsonWriter;
use crate::report::schema::events::{MachineShape, MetricShape, hex};
use crate::report::table;

#[derive(Serialize)]
struct CallShape<'a> {
    attr: &'a Attr,
    cgroup: Option<Cow<'a, str>>,
    cpu: Option<u32>,
    event: usize,
    leader: Option<usize>,
    name: String,
    pmu: &'a str,
    thread: Option<u32>,
}

fn shape<'a>(plan: &'a Plan, call: &'a Call) -> CallShape<'a> {
    let event = plan.events().event(call.event());
    CallShape {
        attr: call.attr(),
        cgroup: call.cgroup().map(|path| path.to_string_lossy()),
        cpu: call.cpu(),
        event: call.event(),
        leader: call.leader(),
        name: event.name(),
        pmu: event.pmu(),
        thread: call.thread(),
    }
}

pub(super) fn write_json(
    json: &mut JsonWriter<'_>,
    plan: &Plan,
    metrics: Option<&MetricList>,
) -> io::Result<()> {
    json.value("machine", &MachineShape::of(plan.events().machine()))?;
    json.value("expression", plan.events().expression())?;
    json.value("descriptors", &plan.calls().len())?;
    json.list("calls", plan.calls().iter().map(|call| shape(plan, call)))?;
    metrics.map_or(Ok(()), |metrics| json.list("metrics", MetricShape::all(metrics)))
}

pub(super) fn write_text(out: &mut dyn Write, plan: &Plan, is_verbose: bool) -> io::Result<()> {
    label_model(out, plan.events().machine())?;
    if is_verbose {
        write_attrs(out, plan)?;
    } else {
        write_table(out, plan)?;
    }
    writeln!(out, "\n{}", counted(plan.calls().len(), "descriptor"))
}

fn tasks(call: &Call) -> String {
    match (call.thread(), call.cgroup()) {
        (Some(0), _) => "command".into(),
        (Some(thread), _) => thread.to_string(),
        (None, Some(cgroup)) => format!("cgroup {}", cgroup.display()),
        (None, None) => "all".into(),
    }
}

fn cpu(call: &Call) -> String {
    call.cpu().map_or("any".into(), |cpu| cpu.to_string())
}

fn write_table(out: &mut dyn Write, plan: &Plan) -> io::Result<()> {
    let row = |(number, call): (usize, &Call)| {
        [
            number.to_string(),
            plan.events().event(call.event()).name(),
            tasks(call),
            cpu(call),
            call.leader().map_or("-".into(), |leader| leader.to_string()),
            call.attr().type_().to_string(),
            hex(call.attr().config()),
            other_fields(call.attr()),
        ]
    };
    let titles = ["CALL", "EVENT", "TASKS", "CPU", "LEADER", "TYPE", "CONFIG", "OTHER"];
    table::write_titled(out, titles, plan.calls().iter().enumerate().map(row))
}

fn write_attrs(out: &mut dyn Write, plan: &Plan) -> io::Result<()> {
    for (number, call) in plan.calls().iter().enumerate() {
        let name = plan.events().event(call.event()).name();
        let leader = call.leader().map(|leader| format!(", led by call {leader}")).unwrap_or_default();
        let heading = format!("call {number}: {name}, tasks {}, CPU {}{leader}", tasks(call), cpu(call));
        writeln!(out, "{}", printable(&heading))?;
        write_attr(out, call.attr())?;
    }
    Ok(())
}
