//! The metric compiler: formulas, their resolution for a machine, and the packing of their events.

use std::fmt::Write;

use evc::{Error, Kind, Machine, MetricList, MetricRequest, Target, Verdict};

use crate::common::{altered, model, with_cpuid};

fn compile(machine: &Machine, request: &MetricRequest) -> Result<MetricList, Error> {
    machine.compile_metrics(request, &Target::system())
}

fn named(machine: &str, names: &str) -> MetricList {
    compile(&model(machine), &MetricRequest::new().metrics(names)).unwrap()
}

fn defined(machine: &Machine, definitions: &[&str]) -> Result<MetricList, Error> {
    compile(machine, &definitions.iter().fold(MetricRequest::new(), |request, text| request.define(text)))
}

fn groups(list: &MetricList) -> Vec<String> {
    let events = list.events();
    events
        .groups()
        .map(|group| group.map(|index| events.event(index).name()).collect::<Vec<_>>().join(","))
        .collect()
}

/// The groups that compete for the counters of a core.
fn core_groups(list: &MetricList) -> usize {
    list.events().groups().filter(|group| list.events().event(group.start).pmu().starts_with("cpu")).count()
}

fn show(outcome: Result<MetricList, Error>) -> String {
    let list = match outcome {
        Ok(list) => list,
        Err(error) => return format!("{error}\n"),
    };
    let mut text = String::new();
    for metric in list.metrics() {
        let core = metric.core_type().map(|core| format!(" on {core}")).unwrap_or_default();
        writeln!(text, "{}{core} = {}", metric.name(), metric.formula().unwrap_or("none".into())).unwrap();
    }
    groups(&list).iter().for_each(|group| writeln!(text, "  {{{group}}}").unwrap());
    list.notes().iter().for_each(|note| writeln!(text, "{note}").unwrap());
    text
}

/// Metric definitions are separated by `;`.
fn explain(machine: &str, cases: &[&str]) -> String {
    let machine = model(machine);
    let one = |case: &&str| {
        format!("> {case}\n{}\n", show(defined(&machine, &case.split(';').collect::<Vec<_>>())))
    };
    cases.iter().map(one).collect()
}

#[test]
fn grammar() {
    insta::assert_snapshot!(explain(
        "sapphirerapids",
        &[
            "a=1 + 2 * 3 - 8 / 4 % 3",
            "a=10 - 3 - 2",
            "a=1 | 1 ^ 1 & 0 < 1",
            "a=1 if 0 else 2 if 0 else 3",
            "a=-2 * -1.5e1 + .5 + 1. + 1e-1",
            "a=min(cycles, 2) + max(instructions, 3) + d_ratio(cs, faults)",
            "a=cs - (faults - 1) if cs > 1 & faults < 2 else cs / (faults * 2)",
            r"a=cpu@UOPS_ISSUED.ANY\,cmask\=1@u + cpu@uops_issued.any,cmask=1@u + branch\-misses:k",
            "a=cs if #SMT_on else nothing_of_the_kind",
            "a=cs if has_event(nothing_of_the_kind) | has_event(slots) else faults",
            "a=1 if strcmp_cpuid_str(GenuineIntel\\-6\\-8F) else 2",
            "a=UNC_CHA_CLOCKTICKS if 0 else source_count(uncore_pcu@event=1@) * aggr_nr(cs) * #num_packages",
            "a=#system_tsc_freq * #target_cpu * #core_wide",
            "a=B * 2;b=Tma_Info_Thread_IPC",
            "cycles=cycles / 2",
        ]
    ));
}

#[test]
fn errors() {
    insta::assert_snapshot!(explain(
        "sapphirerapids",
        &[
            "cycles / 2",
            "1x y=2",
            "a=",
            "a=1 +",
            "a=(cs + 1",
            "a=cs + 1)",
            "a=cs faults",
            "a=cs if faults",
            "a=cs else 1",
            "a=mn(cs, 1)",
            "a=min(cs)",
            "a=has_event(1 + 1)",
            "a=cs >= 1",
            "a=cs && 1",
            "a=cs × 2",
            "a=cpu/cycles/",
            "a=cpu@cycles",
            "a=branch-instructions",
            "a=instructons / cycles",
            "a=tma_retirng",
            r"a=cpu@cycles\,cmsk\=1@",
            "a=#num_core",
            "a=1e999",
            "a=b;b=c + 1;c=a",
            "a=cs;b=cs_typo",
        ]
    ));
}

#[test]
fn each_core_type_has_its_own_events() {
    insta::assert_snapshot!(explain(
        "alderlake",
        &[
            "a=instructions / cycles",
            "a=cycles / msr@tsc@",
            "a=cpu_atom@cycles@ + cs",
            "a=tma_info_thread_clks",
            "a=cs"
        ]
    ));
}

#[test]
fn on_arm_a_core_formula_leaves_out_the_dsu() {
    let list = defined(&model("neoverse-n1"), &["a=bus_cycles"]).unwrap();
    assert_eq!(list.events().events().map(|event| event.pmu()).collect::<Vec<_>>(), ["armv8_pmuv3_0"]);
}

#[test]
fn size_and_depth_are_refused() {
    let machine = model("sapphirerapids");
    let doubling: Vec<String> =
        (0..60).map(|n| format!("m{n}=m{0} + m{0}", n + 1)).chain(["m60=cs".into()]).collect();
    let chain: Vec<String> = (0..5000).map(|n| format!("m{n}=m{}", n + 1)).collect();
    let nested = vec![format!("a={}cs", "-".repeat(50_000))];
    let long = vec![format!("a=1{}", "+1".repeat(1 << 20))];
    for definitions in [doubling, chain, nested, long] {
        let error =
            defined(&machine, &definitions.iter().map(String::as_str).collect::<Vec<_>>()).unwrap_err();
        assert_eq!(error.kind(), Kind::Limit, "{error}");
    }
}

#[test]
fn names_are_metrics_or_groups_in_any_case() {
    let names = |list: &str| {
        named("amdzen4", list).metrics().iter().map(|one| one.name().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(names(" RETIRING , retiring,"), ["retiring"]);
    assert_eq!(
        names("pipelinel1"),
        ["backend_bound", "bad_speculation", "frontend_bound", "retiring", "smt_contention"]
    );
    let error = compile(&model("sapphirerapids"), &MetricRequest::new().metrics("cpi,TopdownL")).unwrap_err();
    assert_eq!((error.kind(), error.span()), (Kind::UnknownMetric, Some(4..12)));
    assert!(error.suggestions().any(|name| name == "TopdownL1"), "{error}");
}

#[test]
fn a_definition_wins_over_the_vendors_even_in_other_formulas() {
    let request = MetricRequest::new().metrics("retiring").define("TOTAL_dispatch_slots=7");
    let list = compile(&model("amdzen4"), &request).unwrap();
    assert_eq!(list.metrics()[0].formula().unwrap(), "ex_ret_ops / 7");
}

#[test]
fn a_metric_without_its_event_spoils_no_other() {
    let machine = altered("sapphirerapids", &[("power/", None)]);
    let list = compile(&machine, &MetricRequest::new().metrics("package_power,cpi")).unwrap();
    assert_eq!(
        list.metrics().iter().map(|metric| metric.problem().is_some()).collect::<Vec<_>>(),
        [true, false]
    );
    assert!(compile(&machine, &MetricRequest::new().metrics("package_power")).is_err());

    let request = MetricRequest::new().metrics("dram_bandwidth,cpi");
    let list = machine.compile_metrics(&request, &Target::command(1)).unwrap();
    assert_eq!(list.metrics()[0].problem().unwrap().kind(), Kind::Target);
    assert!(list.events().events().all(|event| !event.is_uncore()));
}

#[test]
fn topdown_takes_few_groups() {
    for (names, most) in [("TopdownL1", 1), ("TopdownL2", 1), ("TopdownL3", 12), ("TopdownL4", 20)] {
        let list = named("sapphirerapids", names);
        assert!(list.events().groups().count() <= most, "{names}: {:#?}", groups(&list));
        assert!(list.metrics().iter().all(|metric| metric.problem().is_none()));
        assert_eq!(list.events().check().verdict(), Verdict::Fits);
    }
}

#[test]
fn thresholds_add_no_groups() {
    for names in ["tma_dram_bound", "tma_fp_vector_512b,tma_lcp", "TopdownL5"] {
        let request = MetricRequest::new().metrics(names);
        let [with, without] = [true, false]
            .map(|on| compile(&model("sapphirerapids"), &request.clone().thresholds(on)).unwrap());
        assert_eq!(core_groups(&with), core_groups(&without));
    }
}

#[test]
fn perfs_options_undo_grouping_and_sharing() {
    let request = MetricRequest::new().define("a=instructions / cycles").define("b=branches / cycles");
    let of = |request: MetricRequest| groups(&compile(&model("amdzen4"), &request).unwrap());
    assert_eq!(of(request.clone()), ["instructions,cycles,branches"]);
    assert_eq!(of(request.clone().shared(false)), ["instructions,cycles", "branches,cycles"]);
    assert_eq!(of(request.clone().grouped(false)), ["instructions", "cycles", "branches"]);
    assert_eq!(of(request.counters(2)), ["instructions,cycles", "branches,cycles"]);
}

#[test]
fn without_facts_groups_are_small_and_it_is_said() {
    let haswell = with_cpuid("cascadelakex", "GenuineIntel-6-3F-2");
    let list = compile(&haswell, &MetricRequest::new().metrics("TopdownL2")).unwrap();
    assert!(list.events().groups().all(|group| group.len() <= 4));
    assert!(list.notes().iter().any(|note| note.message().contains("guesses")), "{:?}", list.notes());
}

#[test]
fn in_a_pass_no_group_waits_for_another() {
    for name in ["sapphirerapids", "alderlake", "amdzen4"] {
        let machine = model(name);
        let own = machine.compile("{branches,branch-misses},cs").unwrap();
        let list =
            compile(&machine, &MetricRequest::new().topdown(3).events(&own).multiplexed(false)).unwrap();
        assert!(list.passes().len() > 1);
        for pass in list.passes() {
            assert!(pass.check().groups().iter().all(|group| group.share() == Some(1.0)), "{name} {pass:?}");
        }
    }
}

#[test]
fn whatever_is_listed_compiles_and_fits() {
    for name in Machine::models() {
        let machine = model(name);
        let listed = machine.metrics().unwrap();
        assert!(listed.iter().any(|metric| metric.name() == "insn_per_cycle"), "{name}");
        let names: Vec<&str> = listed.iter().map(|metric| metric.name()).collect();
        let list = compile(&machine, &MetricRequest::new().metrics(&names.join(","))).unwrap();
        for metric in &listed {
            let is_it = |other: &&evc::Metric| {
                (other.name(), other.core_type()) == (metric.name(), metric.core_type())
            };
            assert!(list.metrics().iter().find(is_it).unwrap().problem().is_none(), "{name} {metric:?}");
        }
        for group in list.events().check().groups() {
            assert_ne!(group.verdict(), Verdict::DoesNotFit, "{name} {}", group.reason());
        }
    }
}

#[test]
fn power_and_bandwidth_have_one_name_everywhere() {
    for name in ["alderlake", "lunarlake", "cascadelakex", "sapphirerapids", "amdzen4"] {
        let list = named(name, "package_power,dram_bandwidth");
        let units: Vec<_> =
            list.metrics().iter().map(|metric| (metric.unit(), metric.problem().is_none())).collect();
        assert_eq!(units, [("W", true), ("MB/s", true)], "{name}");
    }
}

#[test]
fn residency_is_of_the_tsc_on_the_same_cpus() {
    let list = named("sapphirerapids", "C2_Pkg_Residency");
    let [residency, tsc] = [0, 1].map(|index| list.events().event(index));
    assert_eq!((tsc.pmu(), tsc.cpus()), ("msr", residency.cpus()));
}

#[test]
fn an_erratum_goes_by_the_cores_revision() {
    // Neoverse N2 counts one stalled slot too many in each cycle before r0p3.
    let formula = |midr| {
        let machine = altered("neoverse-n1", &[("armv8_pmuv3_0/caps/slots", Some("0x5"))]);
        let (snapshot, _) = machine.snapshot().unwrap();
        let snapshot = snapshot.replace(machine.cpuid().unwrap(), midr);
        let machine = Machine::from_snapshot(snapshot.as_bytes()).unwrap();
        compile(&machine, &MetricRequest::new().metrics("retiring")).unwrap().metrics()[0].formula().unwrap()
    };
    assert!(formula("0x00000000410fd490").contains("STALL_SLOT - CPU_CYCLES"));
    assert!(!formula("0x00000000410fd493").contains("STALL_SLOT - CPU_CYCLES"));
}

#[test]
fn an_events_directory_adds_and_describes_metrics() {
    let folder = tempfile::tempdir().unwrap();
    let text = r#"[
      {"MetricName": "mine", "MetricExpr": "x:R * cs", "MetricGroup": "Ours", "ScaleUnit": "1e3things", "BriefDescription": "Mine."},
      {"MetricName": "broken", "MetricExpr": "1 +", "MetricGroup": "Ours"},
      {"EventName": "x", "EventCode": "1", "RetirementLatencyMean": 2.5}]"#;
    std::fs::write(folder.path().join("metrics.json"), text).unwrap();
    let machine = model("sapphirerapids").with_events_dir(folder.path()).unwrap();
    let list = compile(&machine, &MetricRequest::new().metrics("ours")).unwrap();
    let [broken, mine] = list.metrics() else { panic!("{list:?}") };
    assert_eq!(broken.problem().unwrap().kind(), Kind::Syntax);
    assert_eq!((mine.formula().unwrap().as_str(), mine.description()), ("2.5 * cs", "Mine."));
    assert_eq!((mine.scale(), mine.unit()), (1e3, "things"));
}

#[test]
fn a_directory_of_metrics_alone_serves_the_cpu() {
    let folder = tempfile::tempdir().unwrap();
    let notes = |text: &str| {
        std::fs::write(folder.path().join("metrics.json"), text).unwrap();
        model("sapphirerapids").with_events_dir(folder.path()).unwrap().list("mine").unwrap().notes().len()
    };
    assert_eq!(notes(r#"[{"MetricName": "mine", "MetricExpr": "cs"}]"#), 0);
    assert_eq!(notes(r#"[{"MetricName": "mine", "MetricExpr": "cs", "Compat": "0x01"}]"#), 1);
}

/// A random formula over `leaves`, with every operation in brackets, and its value if the leaves are numbers.
fn random_formula(random: &mut fastrand::Rng, leaves: &[&str], depth: u32) -> (String, Option<f64>) {
    if depth == 0 || random.u8(..5) == 0 {
        let leaf = leaves[random.usize(..leaves.len())];
        return (leaf.into(), leaf.parse().ok());
    }
    let [(a, x), (b, y), (c, z)] = [(); 3].map(|()| random_formula(random, leaves, depth - 1));
    let both = |operation: fn(f64, f64) -> f64| x.zip(y).map(|(x, y)| operation(x, y));
    match random.u8(..11) {
        0 => (format!("({a} + {b})"), both(|x, y| x + y)),
        1 => (format!("({a} - {b})"), both(|x, y| x - y)),
        2 => (format!("({a} * {b})"), both(|x, y| x * y)),
        3 => (format!("({a} / (1 + {b} * {b}))"), both(|x, y| x / (1.0 + y * y))),
        4 => (format!("({a} < {b})"), both(|x, y| f64::from(x < y))),
        5 => (format!("({a} | {b})"), both(|x, y| f64::from(x != 0.0 || y != 0.0))),
        6 => (format!("({a} & {b})"), both(|x, y| f64::from(x != 0.0 && y != 0.0))),
        7 => (format!("({a} ^ {b})"), both(|x, y| f64::from((x != 0.0) != (y != 0.0)))),
        8 => (format!("max({a}, {b})"), both(f64::max)),
        9 => (format!("-{a}"), x.map(|x| -x)),
        _ => (format!("({a} if {b} else {c})"), if y == Some(0.0) { z } else { x }),
    }
}

fn resolved(machine: &Machine, formula: &str) -> String {
    defined(machine, &[&format!("a={formula}")]).unwrap().metrics()[0].formula().unwrap()
}

#[test]
fn a_formulas_own_privilege_level_is_never_overridden() {
    let request = MetricRequest::new().define("a=cycles:k / cycles").define("b=cycles:u").in_user_space();
    let list = compile(&model("amdzen4"), &request).unwrap();
    let problems: Vec<_> = list.metrics().iter().map(|metric| metric.problem().map(Error::kind)).collect();
    assert_eq!(problems, [Some(Kind::Modifier), None]);
}

#[test]
fn constants_fold_to_their_value() {
    let (machine, mut random) = (model("biglittle"), fastrand::Rng::with_seed(1));
    for _ in 0..300 {
        let (formula, value) = random_formula(&mut random, &["0", "1", "2", "0.5", "7"], 4);
        assert_eq!(resolved(&machine, &formula).parse().ok(), value, "{formula}");
    }
}

#[test]
fn a_resolved_formula_resolves_to_itself() {
    let (machine, mut random) = (model("neoverse-n1"), fastrand::Rng::with_seed(2));
    for _ in 0..300 {
        let leaves = ["cs", r"page\-faults:u", r"armv8_pmuv3_0@event\=3@", "0", "2.5", "#num_cores"];
        let once = resolved(&machine, &random_formula(&mut random, &leaves, 4).0);
        assert_eq!(resolved(&machine, &once), once);
    }
}

#[test]
fn every_group_fits_and_holds_each_small_metric_whole() {
    let mut random = fastrand::Rng::with_seed(3);
    for name in ["sapphirerapids", "cascadelakex", "amdzen4"].repeat(15) {
        let sets: Vec<Vec<u64>> = (0..12)
            .map(|_| (0..random.usize(1..4)).map(|_| random.u64(1..16) << 8 | 0x2e).collect())
            .collect();
        let definition = |(index, set): (usize, &Vec<u64>)| {
            format!(
                "m{index}={}",
                set.iter().map(|code| format!("r{code:x}")).collect::<Vec<_>>().join(" + ")
            )
        };
        let definitions: Vec<String> = sets.iter().enumerate().map(definition).collect();
        let list =
            defined(&model(name), &definitions.iter().map(String::as_str).collect::<Vec<_>>()).unwrap();
        let events = list.events();
        assert_eq!(events.check().verdict(), Verdict::Fits);
        let groups: Vec<Vec<u64>> = events
            .groups()
            .map(|group| group.map(|index| events.event(index).attr().unwrap().config()).collect())
            .collect();
        assert!(
            sets.iter().all(|set| groups.iter().any(|group| set.iter().all(|code| group.contains(code))))
        );
        assert!(
            groups.iter().all(|group| group.iter().all(|code| group
                .iter()
                .filter(|other| *other == code)
                .count()
                == 1))
        );
    }
}

#[test]
fn a_metric_that_is_defined_twice_is_reported() {
    let request = MetricRequest::new().define("a=1").define("b=2").define("A=3");
    let list = model("alderlake").compile_metrics(&request, &Target::system()).unwrap();
    let notes: Vec<&str> = list.notes().iter().map(|note| note.message()).collect();
    assert_eq!(notes, ["`a` is defined more than once, and the last definition holds"]);
    assert!(list.metrics().iter().all(|metric| metric.name() != "a"));
}
