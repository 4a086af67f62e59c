//! Plans for counting and sampling. The sampling fields are those that perf 7.3's `record` sets.

use evc::{CallGraph, CpuSet, Kind, Plan, Sampling, Target};

use crate::common::{altered, compile, fields};

fn on(cpus: &str) -> Target {
    Target::system().on_cpus(cpus.parse().unwrap())
}

/// For each call: its event, its CPU, and its leader's event and CPU.
fn places(plan: &Plan) -> Vec<String> {
    let place = |call: &evc::Call| {
        format!(
            "{}@{}",
            plan.events().event(call.event()).name(),
            call.cpu().map_or("any".into(), |cpu| cpu.to_string())
        )
    };
    let led = |call: &evc::Call| {
        place(call)
            + &call.leader().map(|leader| format!(" < {}", place(&plan.calls()[leader]))).unwrap_or_default()
    };
    plan.calls().iter().map(led).collect()
}

fn counting(machine: &str, expression: &str, target: &Target) -> Plan {
    Plan::counting(&compile(machine, expression), target).unwrap()
}

fn sampling(machine: &str, expression: &str, target: &Target, options: Sampling) -> Plan {
    Plan::sampling(&compile(machine, expression), target, &options).unwrap()
}

#[test]
fn events_go_only_to_cpus_that_their_pmu_covers() {
    assert_eq!(
        places(&counting("alderlake", "cycles", &on("15-16"))),
        ["cpu_atom/cycles/@16", "cpu_core/cycles/@15"]
    );
    assert_eq!(places(&counting("alderlake", "cycles", &on("3"))), ["cpu_core/cycles/@3"]);
    assert_eq!(
        places(&counting("cascadelakex", "power/energy-pkg/", &Target::system())),
        ["power/energy-pkg/@0", "power/energy-pkg/@18"]
    );
    assert_eq!(
        places(&counting("alderlake", "cycles", &Target::command(1))),
        ["cpu_atom/cycles/@any", "cpu_core/cycles/@any"]
    );

    let some_offline = altered("biglittle", &[("sys/devices/system/cpu/online", Some("0,2,7"))]);
    let plan = Plan::counting(&some_offline.compile("cycles").unwrap(), &Target::system()).unwrap();
    assert_eq!(plan.calls().iter().filter_map(evc::Call::cpu).collect::<CpuSet>().to_string(), "0,2,7");
}

#[test]
fn a_target_that_misses_an_event_is_explained() {
    let cases = [
        ("cpu_core/cycles/", on("20")),
        ("cs", on("99")),
        ("cs", Target::threads([])),
        ("{cs,faults}", Target::cgroups([Some("a".into()), Some("b".into())])),
        ("cs", Target::cgroups([Some("a".into()), Some("b".into())])),
        ("cs,faults", Target::threads(1..2_000_000)),
        ("cs,cpu_core/cycles/,cpu_atom/cycles/", on("0,99")),
        ("{cpu_core/cycles/,faults}", Target::command(1)),
        ("uncore_arb/event=1/", Target::command(1)),
    ];
    let explain = |(expression, target): &(&str, Target)| match Plan::counting(
        &compile("alderlake", expression),
        target,
    ) {
        Ok(plan) => plan.notes().iter().map(|note| format!("{note}\n\n")).collect(),
        Err(error) => format!("{error}\n\n"),
    };
    insta::assert_snapshot!(cases.iter().map(explain).collect::<String>());
}

#[test]
fn each_written_event_gets_its_cgroup() {
    let plan = counting(
        "sapphirerapids",
        "topdown-retiring,cs,faults",
        &Target::cgroups([Some("a".into()), None, Some("b".into())]).on_cpus("0".parse().unwrap()),
    );
    let cgroups: Vec<_> =
        plan.calls().iter().map(|call| call.cgroup().and_then(|path| path.to_str())).collect();
    assert_eq!(cgroups, [Some("a"), Some("a"), None, Some("b")]);
}

#[test]
fn counting_sets_only_what_counting_needs() {
    let plan = counting("amdzen4", "{cycles/period=5/,cs}:D", &Target::command(1));
    let attrs: Vec<String> = plan.calls().iter().map(|call| fields(call.attr())).collect();
    let leader = "type=0x0 config=0x0 read_format=0xb disabled=0x1 inherit=0x1 pinned=0x1 enable_on_exec=0x1";
    assert_eq!(attrs, [leader, "type=0x1 config=0x3 read_format=0x3 inherit=0x1"]);
}

#[test]
fn a_member_gets_the_leader_on_its_own_cpu() {
    let options = || Sampling::new().aux_sample_size(4096);
    let plan = sampling("alderlake", "{intel_pt//,cpu_atom/cycles/}:u", &Target::system(), options());
    let members: Vec<String> = places(&plan).into_iter().filter(|place| place.contains('<')).collect();
    assert_eq!(
        members,
        (16..24).map(|cpu| format!("cpu_atom/cycles/@{cpu} < intel_pt//@{cpu}")).collect::<Vec<_>>()
    );

    let sparse = sampling(
        "cascadelakex",
        "{cs/name=a/,faults/cpu=0,cpu=18,name=b/}",
        &on("0-1,17-18"),
        Sampling::new(),
    );
    assert_eq!(places(&sparse), ["a@0", "b@0 < a@0", "a@1", "a@17", "a@18", "b@18 < a@18"]);

    let absent =
        sampling("alderlake", "{intel_pt/cpu=17,name=a/,cpu_atom/cycles,name=b/}", &on("16-18"), options());
    assert_eq!(places(&absent), ["b@16", "a@17", "b@17 < a@17", "b@18"]);
    // The kernel refuses AUX sampling for an event whose leader is not an AUX event.
    assert_eq!(
        absent.calls().iter().map(|call| call.attr().get("aux_sample_size").unwrap()).collect::<Vec<_>>(),
        [0, 0, 4096, 0]
    );
}

#[test]
fn a_member_without_its_sampling_leader_takes_its_own_samples() {
    let plan = sampling("amdzen4", "{cycles/cpu=0/,faults}:S", &on("0-1"), Sampling::new().period(9));
    assert_eq!(
        plan.calls().iter().map(|call| call.attr().get("sample_period").unwrap()).collect::<Vec<_>>(),
        [9, 0, 9]
    );
}

#[test]
fn a_term_beats_an_option_which_beats_the_vendors_period() {
    let rates = |options| {
        let plan = sampling(
            "sapphirerapids",
            "cycles,baclears.any,baclears.any/period=7/,cs/freq=9/,sched:sched_switch",
            &on("0"),
            options,
        );
        plan.calls()
            .iter()
            .map(|call| ["sample_period", "freq"].map(|field| call.attr().get(field).unwrap()))
            .collect::<Vec<_>>()
    };
    assert_eq!(rates(Sampling::new()), [[4000, 1], [100_003, 0], [7, 0], [9, 1], [1, 0]]);
    assert_eq!(rates(Sampling::new().period(5)), [[5, 0], [5, 0], [7, 0], [9, 1], [5, 0]]);
}

#[test]
fn sampling_terms() {
    let cases = [
        (
            "cycles:P,cycles/call-graph=no,time=0,overwrite/",
            Sampling::new().call_graph(CallGraph::FramePointer),
        ),
        (
            "cycles/call-graph=dwarf,stack-size=1001/,cycles/call-graph=lbr/,cycles/max-stack=4/",
            Sampling::new(),
        ),
        ("cycles/branch_type='any_call,u'/,cycles/no-inherit/", Sampling::new()),
        ("{cycles,instructions}:S", Sampling::new()),
        ("{slots,topdown-retiring,cycles,instructions}:S", Sampling::new()),
        (
            "intel_pt/aux-action=start-paused/,cycles/aux-output/,cs/aux-action=resume/,faults/aux-sample-size=64/",
            Sampling::new(),
        ),
        ("{instructions,cycles/period=1000,ratio-to-prev=0.5/}", Sampling::new()),
        ("{instructions/period=1000/,cycles/ratio-to-prev=0.5/},cs/period=0/", Sampling::new()),
        ("cs", Sampling::new().side_band(true).period(10)),
        ("cycles/aux-output/", Sampling::new()),
        ("cycles", Sampling::new().aux_sample_size(64)),
        ("cycles/period=1,ratio-to-prev=2/", Sampling::new()),
        ("{instructions,cycles/ratio-to-prev=2/}", Sampling::new()),
        ("cycles/call-graph=lbr/k", Sampling::new()),
        ("duration_time", Sampling::new()),
        ("cycles/freq=9000/", Sampling::new()),
    ];
    let one_cpu = [
        ("sys/devices/system/cpu/online", Some("0")),
        ("cpu/format/acr_mask", Some("config2:0-63")),
        ("proc/sys/kernel/perf_event_max_sample_rate", Some("5000")),
    ];
    let machine = altered("sapphirerapids", &one_cpu);
    let show = |(expression, options): &(&str, Sampling)| match Plan::sampling(
        &machine.compile(expression).unwrap(),
        &Target::threads([1]),
        options,
    ) {
        Ok(plan) => {
            let call = |call: &evc::Call| {
                format!(
                    "  {}{}\n",
                    if call.leader().is_some() { "+ " } else { "" },
                    fields(call.attr()).replace(" sample_id_all=0x1", "")
                )
            };
            let notes = plan.notes().iter().map(|note| format!("  {}\n", note.message()));
            format!("{expression}\n{}\n", plan.calls().iter().map(call).chain(notes).collect::<String>())
        }
        Err(error) => format!("{error}\n\n"),
    };
    insta::assert_snapshot!(cases.iter().map(show).collect::<String>());
}

#[test]
fn a_plan_for_another_machine_is_not_opened_here() {
    assert_eq!(counting("alderlake", "cs", &Target::this_thread()).open().unwrap_err().kind(), Kind::Target);
}

#[test]
fn attrs_can_be_adjusted_as_long_as_they_stay_readable() {
    let plan =
        Plan::counting(&crate::common::compile("amdzen4", "{cycles,cs}"), &Target::threads([1])).unwrap();
    let set = |field, value| plan.clone().adjust_attrs(|_, attr| attr.try_set(field, value));
    assert!(
        set("inherit_thread", 1)
            .unwrap()
            .calls()
            .iter()
            .all(|call| fields(call.attr()).contains("inherit_thread"))
    );
    assert_eq!(set("read_format", 0).unwrap_err().kind(), Kind::Unsupported);
    assert_eq!(set("precise_ip", 4).unwrap_err().kind(), Kind::Term);
    assert_eq!(set("watermrk", 1).unwrap_err().suggestions().next(), Some("watermark"));
}

#[test]
fn a_member_that_takes_no_samples_has_no_precision() {
    let precisions = |expression, cpus: &str| {
        let target = Target::system().on_cpus(cpus.parse().unwrap());
        let plan = Plan::sampling(&compile("alderlake", expression), &target, &Sampling::new()).unwrap();
        plan.calls().iter().map(|call| call.attr().precise_ip()).collect::<Vec<_>>()
    };
    assert_eq!(precisions("{cycles,instructions}:SP", "0"), [3, 0]);
    assert_eq!(precisions("{slots,cycles,branches}:Spp", "0"), [0, 2, 0]);
    // On CPU 1 the member has no leader, so it takes its own samples.
    assert_eq!(precisions("{cpu_core/cycles,cpu=0/,cpu_core/branches/}:Sp", "0-1"), [1, 0, 1]);
}

#[test]
fn intel_pt_is_set_up_for_the_way_its_area_is_read() {
    let tracer = |expression, options| {
        let attr = sampling("lunarlake", expression, &on("4"), options).calls()[0].attr().clone();
        (attr.get("aux_watermark").unwrap(), attr.config() >> 24 & 0xf)
    };
    assert_eq!(tracer("intel_pt//u", Sampling::new()), (1 << 20, 3));
    assert_eq!(tracer("intel_pt//u", Sampling::new().trace_area(1 << 19)), (1 << 17, 3));
    assert_eq!(tracer("intel_pt//u", Sampling::new().trace_snapshots(true)), (0, 3));
    let sampled = || Sampling::new().aux_sample_size(4096);
    assert_eq!(tracer("{intel_pt//,cpu_atom/cycles/}:u", sampled()), (0, 0));
    assert_eq!(tracer("{intel_pt/psb_period=3/,cpu_atom/cycles/}:u", sampled()), (0, 3));
}

#[test]
fn mem_loads_gets_its_helper_only_where_the_kernel_needs_one() {
    let calls = |machine, expression, has_sources| {
        let plan = sampling(machine, expression, &on("0"), Sampling::new().data_addresses(has_sources));
        plan.calls().iter().map(|call| (call.attr().config(), call.leader())).collect::<Vec<_>>()
    };
    let helped = [(0x8203, None), (0x1cd, Some(0))];
    assert_eq!(calls("sapphirerapids", "mem-loads:P", true), helped);
    assert_eq!(calls("sapphirerapids", "{mem-loads-aux,mem-loads}:P", true), helped);
    assert_eq!(calls("sapphirerapids", "mem-loads:P", false), [(0x1cd, None)]);
    assert_eq!(calls("cascadelakex", "mem-loads:P", true), [(0x1cd, None)]);
}

#[test]
fn a_buffer_for_each_thread_has_no_cpu_and_no_children() {
    let options = Sampling::new().per_thread(true).side_band(true);
    let plan = sampling("amdzen4", "cs", &Target::threads([7, 8]), options.clone());
    assert_eq!(places(&plan), ["cs@any", "cs@any", "dummy:u@any", "dummy:u@any"]);
    assert!(plan.calls().iter().all(|call| call.attr().get("inherit") == Some(0)));
    let refusal = Plan::sampling(plan.events(), &Target::system(), &options).unwrap_err();
    assert_eq!(refusal.kind(), Kind::Target);
}
