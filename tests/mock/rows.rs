//! A measurement's rows: which events are one, what they are called, and which marks they carry.

use evc::{Aggregation, Machine, Measurement, MetricRequest, PmuRows, Row, Run, State, Summary, Target};

use crate::common::{altered, model};
use crate::kernel::{has, plan, reading, task};
use crate::steady::{Kernel, measure};

fn measurement(machine: &Machine, events: &str, formulas: &[&str]) -> Measurement {
    let mut measurement = Measurement::new(machine);
    if !events.is_empty() {
        measurement = measurement.events(&machine.compile(events).unwrap());
    }
    match formulas {
        [] => measurement,
        _ => measurement
            .metrics(formulas.iter().fold(MetricRequest::new(), |request, text| request.define(text))),
    }
}

fn names(run: &Run) -> Vec<&str> {
    run.rows().map(Row::name).collect()
}

fn value(run: &Run, name: &str) -> f64 {
    run.get(name).and_then(Row::value).unwrap_or_else(|| panic!("no value for {name} in {run:?}"))
}

/// The names of each group's events.
fn groups(machine: &str, events: &str, formula: &str) -> Vec<String> {
    let machine = model(machine);
    let request = MetricRequest::new().events(&machine.compile(events).unwrap()).define(formula);
    let list = machine.compile_metrics(&request, &task()).unwrap();
    let name = |index| list.events().event(index).name();
    list.events().groups().map(|group| Vec::from_iter(group.map(name)).join(" ")).collect()
}

const IPC: &str = "ipc=instructions / cycles";

#[test]
fn events_that_differ_outside_their_attrs_are_not_taken_for_each_other() {
    for formula in
        [r"x=faults + faults@no\-inherit@", r"x=kprobe@symbol\=ksys_read@ + kprobe@symbol\=ksys_write@"]
    {
        let list =
            model("alderlake").compile_metrics(&MetricRequest::new().define(formula), &task()).unwrap();
        assert_eq!(list.events().events().len(), 2, "{formula}");
    }
}

#[test]
fn an_event_is_shared_with_a_formula_where_the_metrics_group_stays_whole() {
    assert_eq!(groups("amdzen4", "cycles", IPC), ["instructions cycles"]);
    assert_eq!(groups("amdzen4", "cycles,cycles", IPC), ["cycles", "instructions cycles"]);
    assert_eq!(groups("amdzen4", "{branches,cycles,instructions}", IPC), ["branches cycles instructions"]);
    assert_eq!(groups("amdzen4", "{branches,cycles}", IPC), ["branches cycles", "instructions cycles"]);
    assert_eq!(groups("amdzen4", "cycles:u,cycles:D", IPC), ["cycles:u", "cycles:D", "instructions cycles"]);
    // In the user's group, the faults would be multiplexed.
    assert_eq!(groups("amdzen4", "{cycles,faults}", "f=faults"), ["cycles faults", "faults"]);
    assert_eq!(
        groups("alderlake", "cycles", IPC),
        ["cpu_atom/instructions/ cpu_atom/cycles/", "cpu_core/instructions/ cpu_core/cycles/"]
    );
}

#[test]
fn a_shared_event_keeps_its_row_and_gives_each_core_type_its_part() {
    let machine = model("alderlake");
    let run = measure(&machine, &measurement(&machine, "cycles", &[IPC]), &task());
    assert_eq!(names(&run), ["cycles", "cpu_atom/instructions/", "cpu_core/instructions/", "ipc", "ipc"]);
    // 160 ms on big cores at 2 GHz, and 80 ms on small ones at 1 GHz.
    assert_eq!(value(&run, "cycles"), 400e6);
    assert_eq!([value(&run, "cpu_core/ipc/"), value(&run, "cpu_atom/ipc/")], [1.5, 0.752]);
    assert_eq!(value(&run, "instructions"), 320e6 * 1.5 + 80e6 * 0.752);
    assert!(run.get("ipc").is_none() && run.get("instructions").unwrap().core_type().is_none());
}

#[test]
fn the_plain_name_of_a_metrics_event_is_never_one_core_types_part() {
    let list =
        model("alderlake").compile_metrics(&MetricRequest::new().define("i=instructions"), &task()).unwrap();
    let plan = evc::Plan::counting(list.events(), &task()).unwrap();
    let is_big =
        |request: &evc::OpenRequest<'_>| request.attr().type_() == 4 || request.attr().config() >> 32 == 4;
    let answer = |request: &evc::OpenRequest<'_>| match request.cpu() {
        None if is_big(request) => [500, 10, 10],
        None if request.attr().type_() == 1 => [0, 10, 10],
        _ => [0, 10, 0],
    };
    let counts = plan.open_with(|request| reading(&answer(request))).unwrap().read().unwrap();
    assert_eq!(
        Vec::from_iter(counts.totals().map(|total| total.name())),
        ["cpu_atom/instructions/", "cpu_core/instructions/"]
    );
    assert_eq!(counts.get("instructions").unwrap().reading().count(), Some(500));
}

#[test]
fn a_rate_divides_by_the_time_on_the_same_cpus() {
    let machine = model("alderlake");
    let run = measure(&machine, &measurement(&machine, "cycles", &[r"f=cycles / task\-clock"]), &task());
    // 400 million cycles in 240 ms.
    assert!(run.to_string().lines().next().unwrap().ends_with("1.667 GHz"), "{run}");
}

#[test]
fn a_groups_modifiers_tell_namesakes_apart() {
    let machine = model("amdzen4");
    let run = measure(&machine, &measurement(&machine, "{cycles}:u,{cycles}:k,{faults}:u", &[]), &task());
    assert_eq!(names(&run), ["cycles:u", "cycles:k", "faults"]);
    assert_eq!(value(&run, "cycles:u"), 3.0 * value(&run, "cycles:k"));
}

#[test]
fn a_metric_whose_events_fell_back_says_so() {
    let (machine, mut kernel) = (model("amdzen4"), Kernel::default());
    kernel.is_paranoid = true;
    let measurement =
        measurement(&machine, "", &[IPC, "user=cycles:u / cycles", r"own=cycles:u / task\-clock"]);
    let run = kernel.open(&machine, &measurement, &task(), &[1]).read().unwrap();
    let metrics = run.rows().filter(|row| row.readings().is_empty()).map(|row| (row.name(), row.state()));
    assert_eq!(
        Vec::from_iter(metrics),
        [("ipc:u", State::Exact), ("user:u", State::Partial), ("own", State::Exact)]
    );
    assert_eq!(value(&run, "ipc"), 1.5);
}

#[test]
fn a_thread_that_some_runs_lack_keeps_its_own_count() {
    let machine = model("amdzen4");
    let measurement = measurement(&machine, "task-clock", &[]).aggregation(Aggregation::Thread);
    let run = |threads: [u32; 2], seconds| {
        Kernel::default().open(&machine, &measurement, &Target::threads(threads), &[seconds]).read().unwrap()
    };
    let (first, second) = (run([900_001, 900_002], 1), run([900_002, 900_003], 3));
    let (unit, summary) = (first.rows().next().unwrap().value().unwrap(), Summary::of([&first, &second]));
    let rows = summary.rows().map(|row| (row.place().unwrap(), row.value().unwrap() / unit, row.state()));
    let expected =
        [(900_001, 1.0, State::Estimated), (900_002, 2.0, State::Exact), (900_003, 3.0, State::Estimated)];
    assert_eq!(
        Vec::from_iter(rows),
        expected.map(|(id, value, state)| (format!("unknown-{id}"), value, state))
    );
}

#[test]
fn a_packages_events_are_counted_for_the_system_beside_a_tasks() {
    let (machine, mut kernel) = (model("alderlake"), Kernel::default());
    let energy = r"power@energy\-cores@";
    let formulas = [&format!("e={energy}")[..], IPC, &format!("mixed={energy} / faults")];
    let measurement = measurement(&machine, "{power/energy-pkg/,faults},cycles", &formulas);
    let run = kernel.open(&machine, &measurement, &task(), &[1]).read().unwrap();
    let system_wide = run.rows().filter(|row| row.is_system_wide() && row.value().is_some()).map(Row::name);
    assert_eq!(Vec::from_iter(system_wide), ["power/energy-pkg/", "power/energy-cores/", "e"]);
    assert_eq!(
        Vec::from_iter(kernel.opens.iter().filter(|open| open.2.is_none())),
        [&(31, 2, None, Some(0)), &(31, 1, None, Some(0))]
    );
    assert!(run.get("mixed").unwrap().problem().unwrap().contains("whole package"));
    assert!(run.to_string().lines().next().unwrap().ends_with("(whole system)"), "{run}");
}

#[test]
fn strict_mode_reads_the_finished_rows() {
    let machine = model("amdzen4");
    let refusal = |formula| {
        let measurement = measurement(&machine, "", &[formula]).pmu_rows(PmuRows::All).strict();
        Kernel::default()
            .open(&machine, &measurement, &task(), &[1])
            .read()
            .err()
            .map(|error| error.message().to_owned())
    };
    assert_eq!(refusal(IPC), None);
    assert!(refusal("share[%]=200 * instructions / cycles").unwrap().contains("implausible"));
    let never_enabled = measurement(&machine, "faults", &[]).strict();
    let error = Kernel::default().open(&machine, &never_enabled, &task(), &[0]).read().unwrap_err();
    assert!(error.message().contains("`faults` was not counted"), "{error}");
}

#[test]
fn a_tasks_clock_leaves_guests_out_if_its_event_does() {
    // The task spends half of its time in a guest, where the time of an event that excludes guests stands still.
    let answer = |request: &evc::OpenRequest<'_>| {
        if has(request, "exclude_guest") { [70, 5, 5] } else { [90, 10, 10] }
    };
    let counts = plan("amdzen4", "cycles:H,cycles", &task())
        .open_with(|request| reading(&answer(request)))
        .unwrap()
        .read()
        .unwrap();
    let totals = counts.totals().map(|total| (total.reading().state(), total.reading().count()));
    assert_eq!(Vec::from_iter(totals), [(State::Exact, Some(70)), (State::Exact, Some(90))]);
}

#[test]
fn time_on_a_cpu_of_a_core_type_that_had_none_online_is_not_scaled_for() {
    let machine = altered(
        "alderlake",
        &[
            ("cpu_atom/cpus", Some("")),
            ("sys/devices/system/cpu/online", Some("0-15")),
            ("sys/devices/system/cpu/present", Some("0-23")),
        ],
    );
    let plan = evc::Plan::counting(&machine.compile("cycles").unwrap(), &task()).unwrap();
    let answer = |request: &evc::OpenRequest<'_>| match (request.attr().type_(), request.cpu()) {
        (1, None) => [0, 1000, 1000],
        (1, Some(cpu)) => [0, 1000, if cpu == 20 { 400 } else { 0 }],
        _ => [1200, 1000, 600],
    };
    let counts = plan.open_with(|request| reading(&answer(request))).unwrap().read().unwrap();
    let total = counts.get("cycles").unwrap().reading();
    assert_eq!((total.state(), total.count()), (State::Partial, Some(1200)));
}
