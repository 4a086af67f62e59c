//! Values on guests and on machines with an unusual topology, each derived from a model.

use evc::{Aggregation, Machine, Measurement, MetricRequest, OpenRequest, Run, Target};

use crate::common::{altered, arm_guest, intel_guest, model};
use crate::kernel::reading;

/// Measures the whole system, on a kernel where each descriptor reads as `count` says.
fn measure(measurement: Measurement, count: impl Fn(&OpenRequest<'_>) -> u64) -> Run {
    let mut meter =
        measurement.open_with(&Target::system(), |request| reading(&[count(request), 10, 10])).unwrap();
    meter.read().unwrap()
}

fn metrics(machine: &Machine, request: MetricRequest) -> Measurement {
    Measurement::new(machine).metrics(request.grouped(false))
}

fn events(machine: &Machine, expression: &str) -> Measurement {
    Measurement::new(machine).events(&machine.compile(expression).unwrap())
}

/// Level 1, where each config has the count beside it, and any other 0.
fn topdown(machine: &Machine, counts: &[(u64, u64)]) -> Run {
    let count = |request: &OpenRequest<'_>| {
        counts.iter().find(|(config, _)| *config == request.attr().config()).map_or(0, |&(_, count)| count)
    };
    measure(metrics(machine, MetricRequest::new().topdown(1)), count)
}

/// The shares of the frontend, bad speculation, the backend and retiring, to a tenth of a percent.
fn shares(run: &Run, prefix: &str) -> [Option<f64>; 4] {
    ["frontend_bound", "bad_speculation", "backend_bound", "retiring"].map(|name| {
        run.get(&format!("{prefix}{name}")).unwrap().value().map(|value| (value * 10.0).round() / 10.0)
    })
}

fn by_place(run: &Run, name: &str) -> Vec<(String, Option<f64>)> {
    run.rows().filter(|row| row.name() == name).map(|row| (row.place().unwrap(), row.value())).collect()
}

fn places<const N: usize>(rows: [(&str, f64); N]) -> Vec<(String, Option<f64>)> {
    rows.map(|(place, value)| (place.to_owned(), Some(value))).into()
}

/// Slots, those of the backend and the frontend, and retired ones.
const INTEL: [(u64, u64); 4] = [(0x1a4, 1000), (0x2a4, 300), (0x19c, 210), (0x2c2, 400)];

#[test]
fn an_intel_guest_has_all_four_shares_from_general_purpose_events() {
    let dropped = [&INTEL[..], &[(0x10ad, 10)]].concat();
    for name in ["sapphirerapids", "emeraldrapids", "graniterapids"] {
        let run = topdown(&intel_guest(name), &dropped);
        assert_eq!(shares(&run, "tma_"), [20.0, 10.0, 30.0, 40.0].map(Some), "{name}");
        assert!(run.notes().iter().any(|note| note.message().contains("general-purpose events")));
    }
    // On Ice Lake, each of 4 clears adds 5 slots to the backend.
    let cleared = [&INTEL[..], &[(0x100d, 10), (0x104_010d, 4)]].concat();
    assert_eq!(
        shares(&topdown(&intel_guest("icelakex"), &cleared), "tma_"),
        [20.0, 8.0, 32.0, 40.0].map(Some)
    );
}

#[test]
fn an_arm_guest_has_the_documented_width() {
    for (name, width) in
        [("graviton3", 8), ("graviton4", 8), ("neoverse-n2", 5), ("neoverse-n3", 5), ("neoverse-v3", 10)]
    {
        // In 100 cycles: stalled slots, those of the backend and the frontend, and operations issued and retired.
        let counts = [
            (0x11, 100),
            (0x3f, 50 * width),
            (0x3d, 30 * width),
            (0x3e, 20 * width),
            (0x3b, 100),
            (0x3a, 80),
        ];
        assert_eq!(
            shares(&topdown(&arm_guest(name), &counts), ""),
            [20.0, 10.0, 30.0, 40.0].map(Some),
            "{name}"
        );
    }
}

#[test]
fn slot_events_that_read_0_throughout_give_no_value() {
    let run = topdown(&arm_guest("graviton4"), &[(0x11, 100), (0x3b, 100), (0x3a, 80)]);
    assert_eq!(shares(&run, ""), [None; 4]);
    assert!(run.get("retiring").unwrap().problem().unwrap().contains("hypervisor"));

    let run = topdown(&intel_guest("sapphirerapids"), &[INTEL[0], INTEL[2], INTEL[3]]);
    assert_eq!(shares(&run, "tma_"), [Some(21.0), None, None, Some(40.0)]);

    // Where nothing ran, no hypervisor is to blame.
    let idle = topdown(&arm_guest("graviton4"), &[]);
    assert!(idle.get("backend_bound").unwrap().problem().unwrap().contains("is zero"));
}

#[test]
fn clearwater_forest_has_eight_slots_in_a_cycle() {
    let counts = [(0x3c, 100), (0x19c, 160), (0x73, 80), (0x2a4, 240), (0x2c2, 320)];
    assert_eq!(
        shares(&topdown(&model("clearwaterforest"), &counts), "tma_"),
        [20.0, 10.0, 30.0, 40.0].map(Some)
    );
}

#[test]
fn the_cores_of_different_clusters_stay_apart() {
    let clusters: Vec<String> =
        (0..8).map(|cpu| format!("sys/devices/system/cpu/cpu{cpu}/topology/cluster_id")).collect();
    let older_snapshot =
        altered("biglittle", &Vec::from_iter(clusters.iter().map(|path| (path.as_str(), None))));
    // Where a snapshot has no clusters, a core's first thread stands in.
    for (machine, clusters) in
        [(model("biglittle"), [0, 0, 0, 0, 1, 1, 2, 2]), (older_snapshot, [0, 1, 2, 3, 4, 5, 6, 7])]
    {
        let run = measure(events(&machine, "faults").aggregation(Aggregation::Core), |open| {
            open.cpu().unwrap().into()
        });
        let cores = [0, 1, 2, 3, 0, 1, 0, 1].into_iter().zip(clusters).zip(0..);
        let expected =
            cores.map(|((core, cluster), cpu)| (format!("S0-D0-CLS{cluster}-C{core}"), Some(f64::from(cpu))));
        assert_eq!(by_place(&run, "faults"), Vec::from_iter(expected));

        let request = MetricRequest::new().define("literal=#num_cores").define("event=num_cores");
        let run = measure(metrics(&machine, request), |_| 1);
        assert_eq!(["literal", "event"].map(|name| run.get(name).unwrap().value()), [Some(8.0); 2]);
    }
}

#[test]
fn a_package_is_read_once_whatever_its_cpumask_lists() {
    for (name, cpumask, packages) in
        [("amdzen4", "0-31", 1.0), ("amdzen4", "0,8", 1.0), ("sapphirerapids", "0-31", 2.0)]
    {
        let machine = altered(name, &[("power/cpumask", Some(cpumask))]);
        let run = measure(events(&machine, "power/energy-pkg/"), |_| 1 << 32);
        assert_eq!(run.get("power/energy-pkg/").unwrap().value(), Some(packages), "{name} {cpumask}");
    }
}

#[test]
fn a_packages_energy_is_not_divided_by_one_dies_instructions() {
    let values = |formula: &str, aggregation| {
        let request = MetricRequest::new().define(&format!("ratio={formula} / instructions"));
        by_place(&measure(metrics(&model("amdzen4"), request).aggregation(aggregation), |_| 64), "ratio")
    };
    assert_eq!(values(r"power@energy\-pkg@", Aggregation::Die), [("S0-D0".to_owned(), None)]);
    assert_eq!(values(r"power@energy\-pkg@", Aggregation::Socket), places([("S0", 1.0 / 32.0)]));
    // Each die has its own L3.
    assert_eq!(
        values(r"amd_l3@event\=4@", Aggregation::Die),
        places([("S0-D0", 1.0 / 16.0), ("S0-D1", 1.0 / 16.0)])
    );
}

#[test]
fn each_sub_numa_node_has_its_own_memory_controllers() {
    let nodes = ["0-3,16-19", "4-7,20-23", "8-11,24-27", "12-15,28-31"];
    let paths = [0, 1, 2, 3].map(|node| format!("sys/devices/system/node/node{node}/cpulist"));
    let changes = Vec::from_iter(paths.iter().zip(nodes).map(|(path, cpus)| (path.as_str(), Some(cpus))));
    let machine = altered("graniterapids", &changes);
    let cpus = |machine: &Machine, unit: &str| {
        machine.compile(&format!("uncore_{unit}/event=1/")).unwrap().event(0).cpus().to_string()
    };
    // perf's source gives the units these nodes.
    let units = ["imc_0", "imc_2", "imc_5", "imc_7", "cha_5", "cha_6"];
    assert_eq!(units.map(|unit| cpus(&machine, unit)), ["4,12", "0,8", "4,12", "0,8", "0,8", "4,12"]);
    assert_eq!(cpus(&model("graniterapids"), "imc_0"), "0,8");

    let request = MetricRequest::new().define("reads=UNC_M_CAS_COUNT_SCH0.RD");
    let run = measure(metrics(&machine, request).aggregation(Aggregation::Node), |_| 5);
    assert_eq!(by_place(&run, "reads"), places([("N0", 20.0), ("N1", 20.0), ("N2", 20.0), ("N3", 20.0)]));
}

#[test]
fn the_uncore_frequency_is_the_same_in_each_kind_of_row() {
    for aggregation in [Aggregation::Whole, Aggregation::Socket, Aggregation::Cpu] {
        let request = MetricRequest::new().metrics("uncore_frequency").define("duration_time=1");
        let run = measure(metrics(&model("skylakex"), request).aggregation(aggregation), |_| 2_000_000_000);
        let mut values: Vec<_> =
            run.rows().filter(|row| row.name() == "uncore_frequency").map(|row| row.value()).collect();
        values.dedup();
        assert_eq!(values, [Some(2.0)], "{aggregation:?}");
    }
}
