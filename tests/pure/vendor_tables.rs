//! Vendor tables, events directories, `list` and `decode`.

use std::fs;

use evc::{Kind, Machine, Source};

use crate::common::{altered, compile, model, with_cpuid};

fn config(machine: &Machine, name: &str) -> u64 {
    machine.compile(name).unwrap().event(0).attr().unwrap().config()
}

#[test]
fn the_cpu_id_chooses_the_table() {
    // Model 0x55 is Skylake-X up to stepping 4. Only Cascade Lake has persistent memory events.
    let name = "mem_load_retired.local_pmm";
    assert_eq!(config(&with_cpuid("cascadelakex", "GenuineIntel-6-55-7"), name), 0x80d1);
    assert!(with_cpuid("cascadelakex", "GenuineIntel-6-55-4").compile(name).is_err());
    // Family 0x19 is Zen 3 or Zen 4 by its model, and only Zen 4 counts dispatch slots.
    let name = "de_no_dispatch_per_slot.backend_stalls";
    assert_eq!(config(&with_cpuid("amdzen4", "AuthenticAMD-25-11-1"), name), 0x1_0000_1ea0);
    assert!(with_cpuid("amdzen4", "AuthenticAMD-25-21-0").compile(name).is_err());
}

#[test]
fn each_core_type_of_big_little_has_its_own_table() {
    let pmus =
        |name| compile("biglittle", name).events().map(|event| event.pmu().to_owned()).collect::<Vec<_>>();
    assert_eq!(pmus("stall_frontend_cache"), ["armv8_cortex_a55"]);
    assert_eq!(pmus("l1d_cache_refill_rd"), ["armv8_cortex_a55", "armv8_cortex_a76"]);
}

#[test]
fn a_system_pmu_has_the_events_of_its_identifier() {
    assert!(model("neoverse-n1").compile("hnf_cache_miss").is_ok());
    let other =
        altered("neoverse-n1", &[("arm_cmn_0/identifier", Some("99900")), ("arm_cmn_0/events/", None)]);
    assert_eq!(other.compile("hnf_cache_miss").unwrap_err().kind(), Kind::UnknownEvent);
}

const EVENTS: &str = r#"[
  {"EventName": "NOVEL.THING", "EventCode": "0x12", "UMask": "0x34", "CounterMask": "2", "BriefDescription": "Counts things."},
  {"EventName": "BACLEARS.ANY", "EventCode": "0x99"}
]"#;

#[test]
fn an_events_directory_adds_overrides_and_describes() {
    let root = tempfile::tempdir().unwrap();
    fs::create_dir_all(root.path().join("x86/new")).unwrap();
    fs::write(
        root.path().join("x86/mapfile.csv"),
        "Family-model,Version,Filename,EventType\nGenuineIntel-6-(8F|FE),v1,new,core\n",
    )
    .unwrap();
    fs::write(root.path().join("x86/new/other.json"), EVENTS).unwrap();
    for folder in ["", "x86", "x86/new"] {
        for machine in [model("sapphirerapids"), with_cpuid("sapphirerapids", "GenuineIntel-6-FE-0")] {
            let machine = machine.with_events_dir(root.path().join(folder)).unwrap();
            assert_eq!(
                (config(&machine, "novel.thing"), config(&machine, "baclears.any")),
                (0x200_3412, 0x99)
            );
            assert_eq!(machine.list("novel").unwrap().events()[0].description(), "Counts things.");
            let listing = machine.list("baclears.any").unwrap();
            assert_eq!((listing.events().len(), listing.notes().len()), (1, 0));
        }
    }
    let unmapped = model("cascadelakex").with_events_dir(root.path()).unwrap();
    let cause = format!("has no events for this CPU's id ({})", unmapped.cpuid().unwrap());
    assert!(unmapped.compile("novel.thing").unwrap_err().to_string().contains(&cause));
    assert!(unmapped.list("novel").unwrap().notes()[0].message().contains(&cause));
}

#[test]
fn an_events_directory_may_be_saved_any_way() {
    let saved = [
        format!("\u{feff}{EVENTS}"),
        EVENTS.replace('\n', "\r\n\r\n"),
        EVENTS.replace("EventName", "eventname").replace("0x", "0X"),
    ];
    for text in saved {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("Other.JSON"), text).unwrap();
        assert_eq!(
            config(&model("sapphirerapids").with_events_dir(folder.path()).unwrap(), "novel.thing"),
            0x200_3412
        );
    }
}

#[test]
fn a_bad_events_file_is_named_with_its_line() {
    for (text, line) in [
        (EVENTS.replace("0x99", "ninety"), 3),
        (EVENTS.replace("UMask", "UMsk"), 2),
        (EVENTS.replace("\"0x12\",", "\"0x12\""), 2),
    ] {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("cache.json"), text).unwrap();
        let error = model("alderlake").with_events_dir(folder.path()).unwrap_err();
        assert!(error.message().contains(&format!("cache.json:{line}: ")), "{error}");
    }
}

fn with_files(machine: &Machine, files: &[(&str, &str)]) -> Machine {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    machine.with_events_dir(folder.path()).unwrap()
}

/// A file in Intel's shape, with one event.
fn intel(fields: &str) -> String {
    format!(r#"{{"Header": {{"Version": "1"}}, "Events": [{{"Errata": "null", {fields}}}]}}"#)
}

#[test]
fn every_field_of_intels_reaches_the_attr() {
    // The bits are those of the drivers' `format/` files.
    for (machine, fields, config, config1) in [
        (
            "sapphirerapids",
            r#""Unit": "CHA", "EventCode": "0x35", "UMask": "0x01", "UMaskExt": "0x00c817fe", "Filter": "na""#,
            0xc817fe00000135,
            0,
        ),
        ("sapphirerapids", r#""Unit": "CHA", "EventCode": "0x35", "UMaskExt": "0x1""#, 0x1_0000_0035, 0),
        (
            "sapphirerapids",
            r#""Unit": "IIO", "EventCode": "0xc0", "UMask": "2", "UMaskExt": "0x70010", "PortMask": "1", "FCMask": "7""#,
            0x7_0010_0000_02c0,
            0,
        ),
        ("lunarlake", r#""Unit": "cpu_core", "EventCode": "0xc4", "UMaskExt": "1""#, 1 << 40 | 0xc4, 0),
        ("lunarlake", r#""Unit": "cpu_core", "EventCode": "0xc4", "UMask2": "1""#, 1 << 40 | 0xc4, 0),
        ("lunarlake", r#""Unit": "cpu_core", "EventCode": "0xc4", "Equal": "1""#, 1 << 36 | 0xc4, 0),
        ("cascadelakex", r#""Unit": "iMC", "EventCode": "0", "UMask": "1", "Counter": "FIXED""#, 0xff, 0),
        (
            "cascadelakex",
            r#""Unit": "CHA", "EventCode": "0x35", "Filter": "Filter1", "FILTER_VALUE": "0x40033""#,
            0x35,
            0x40033 << 32,
        ),
    ] {
        let text = intel(&format!(r#""EventName": "x", {fields}"#));
        let list = with_files(&model(machine), &[("a.json", &text)]).compile("x").unwrap();
        let attr = list.event(0).attr().unwrap();
        assert_eq!((attr.config(), attr.config_words()[1]), (config, config1), "{fields}");
    }
}

#[test]
fn fields_beside_a_standard_or_architectural_name_count() {
    let own_code = r#"[{"ArchStdEvent": "CPU_CYCLES", "EventName": "x", "EventCode": "0x4004"}]"#;
    assert_eq!(config(&with_files(&model("biglittle"), &[("a.json", own_code)]), "x"), 0x4004);
    let masked = r#"[{"EventName": "INST_RETIRED.ANY_P", "EventCode": "0xc0", "CounterMask": "2"}]"#;
    let machine = with_files(&model("sapphirerapids"), &[("a.json", masked)]);
    assert_eq!(config(&machine, "inst_retired.any_p"), 0x200_00c0);
}

#[test]
fn an_event_that_cannot_be_encoded_loads_and_is_refused() {
    for (fields, cause) in [
        (r#""UMaskExt": "lots""#, "lots"),
        (r#""MSRValue": "0x10001""#, "no MSRIndex"),
        (r#""CounterMsk": "2""#, "countermask"),
        (r#""FILTER_VALUE": "3""#, "FILTER_VALUE"),
    ] {
        let text = format!(
            r#"[{{"EventName": "x", "EventCode": "1", {fields}}}, {{"EventName": "y", "EventCode": "2"}}]"#
        );
        let machine = with_files(&model("sapphirerapids"), &[("a.json", &text)]);
        assert_eq!(config(&machine, "y"), 2);
        let error = machine.compile("x").unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_free_running_counter_is_never_taken_for_event_0() {
    let event = |name| {
        intel(&format!(
            r#""EventName": "{name}", "Unit": "IIO", "EventCode": "0", "Counter": "1", "CounterType": "FREERUN""#
        ))
    };
    let known = "unc_iio_bandwidth_in.part0_freerun";
    let machine = with_files(&model("sapphirerapids"), &[("a.json", &event(known)), ("b.json", &event("x"))]);
    assert_eq!(config(&machine, known), 0x20ff);
    assert!(machine.compile("x").is_err());
}

#[test]
fn each_of_intels_hybrid_files_goes_to_its_core_type() {
    let [big, small] = [1, 2].map(|code| intel(&format!(r#""EventName": "x", "EventCode": "{code}""#)));
    let map = "Family-model,Version,Filename,EventType,Core Type,Native Model ID,Core Role Name\n\
               GenuineIntel-6-97,V1,/A/small.json,hybridcore,0x20,0x1,Atom\n\
               GenuineIntel-6-97,V1,/A/big.json,hybridcore,0x40,0x1,Core\n\
               GenuineIntel-6-8F,V1,/B/absent.json,core,,,\n";
    let by_map = [("mapfile.csv", map), ("A/big.json", &big), ("A/small.json", &small)];
    let by_name = [("alderlake_goldencove_core.json", &*big), ("alderlake_gracemont_core.json", &small)];
    for files in [&by_map[..], &by_name] {
        let machine = with_files(&model("alderlake"), files);
        assert_eq!((config(&machine, "cpu_core/x/"), config(&machine, "cpu_atom/x/")), (1, 2));
    }
    let unsure = with_files(&model("alderlake"), &[("one.json", &big), ("other.json", &small)]);
    assert!(unsure.compile("x").unwrap_err().to_string().contains("different CPUs"));
}

#[test]
fn each_of_arms_files_goes_to_its_core() {
    let a55 = r#"{"cpuid": "0x41d05", "events": [{"name": "X", "code": 193}, {"description": "no code"}]}"#;
    let a76 = |revision: u32, code: &str| {
        format!(
            r#"{{"product_configuration": {{"implementer": "0x41", "part_num": "0xd0b", "major_revision": "{revision}"}},
                "events": {{"X": {{"code": "{code}", "title": "Things"}}}}}}"#
        )
    };
    let files = [
        ("a.json", a55),
        ("b.json", &a76(15, "0xc3")),
        ("c.json", &a76(0, "0xc2")),
        ("s.json", r#"{"$schema": ""}"#),
    ];
    let machine = with_files(&model("biglittle"), &files);
    assert_eq!(
        (config(&machine, "armv8_cortex_a55/x/"), config(&machine, "armv8_cortex_a76/x/")),
        (0xc1, 0xc2)
    );
    let error = with_files(&model("neoverse-n1"), &files).compile("x").unwrap_err();
    assert!(error.to_string().contains("has no events for this CPU's id"), "{error}");
}

#[test]
fn an_odd_member_of_one_of_arms_groups_costs_no_other() {
    let file = r#"{"product_configuration": {"implementer": "0x41", "part_num": "0xd0c"}, "events": {},
        "metrics": {"mine": {"formula": "CPU_CYCLES"}}, "groups": {"metrics": {"Mixed": {"metrics": [null, "mine"]}}}}"#;
    let metrics = with_files(&model("neoverse-n1"), &[("n1.json", file)]).metrics().unwrap();
    let mine = metrics.iter().find(|metric| metric.name() == "mine").unwrap();
    assert_eq!(mine.groups().collect::<Vec<_>>(), ["Mixed"]);
}

#[test]
fn units_of_a_snapshot_may_have_different_events() {
    let file = "sys/bus/event_source/devices/uncore_imc_1/events/odd";
    let list = crate::common::altered("sapphirerapids", &[(file, Some("event=0x5"))]).compile("odd").unwrap();
    assert_eq!(list.events().map(|event| event.pmu()).collect::<Vec<_>>(), ["uncore_imc_1"]);
}

#[test]
fn every_listed_event_compiles_on_as_many_units_as_it_says() {
    for name in Machine::models() {
        let machine = model(name);
        let listing = machine.list("").unwrap();
        assert!(listing.notes().is_empty());
        for event in listing.events().iter().filter(|event| !event.encoding().contains('?')) {
            let list = machine.compile(&event.expression()).unwrap();
            assert_eq!(
                list.events().filter(|event| !event.is_added()).count(),
                event.unit_count(),
                "{name} {}",
                event.expression()
            );
        }
    }
}

#[test]
fn a_vendors_name_means_the_same_with_and_without_an_empty_term_list() {
    for model in Machine::models() {
        let machine = Machine::model(model).unwrap();
        let meaning = |text: &str| {
            let list = machine.compile(text).unwrap();
            let plan = evc::Plan::sampling(&list, &evc::Target::system(), &evc::Sampling::default()).ok();
            let sampled = plan.and_then(|plan| Some(plan.calls().first()?.attr().clone()));
            let facts =
                |event: evc::Event<'_>| (event.pmu().to_owned(), event.attr().cloned(), event.scale());
            (list.events().map(facts).collect::<Vec<_>>(), sampled)
        };
        for event in machine.list("vendor").unwrap().events().iter().filter(|event| event.unit_count() == 1) {
            assert_eq!(meaning(event.name()), meaning(&format!("{}//", event.name())), "{model}");
        }
    }
}

#[test]
fn a_list_is_filtered_and_folds_units() {
    let machine = model("cascadelakex");
    let found = |pattern| {
        machine.list(pattern).unwrap().events().iter().map(|event| event.expression()).collect::<Vec<_>>()
    };
    assert_eq!(found("CAS_COUNT_*"), ["uncore_imc/cas_count_read/", "uncore_imc/cas_count_write/"]);
    assert_eq!(found("sched:*_w*p"), ["sched:sched_wakeup"]);
    assert!(
        machine
            .list("sw")
            .unwrap()
            .events()
            .iter()
            .any(|event| event.source() == Source::Software && event.aliases() == ["cs"])
    );
    let listing = machine.list("cas_count_read").unwrap();
    let [pmu] = listing.pmus() else { panic!("{:?}", listing.pmus()) };
    assert_eq!(
        (pmu.name(), pmu.units().len(), pmu.fields().nth(1)),
        ("uncore_imc", 6, Some(("umask", "config:8-15")))
    );
}

#[test]
fn decoding_gives_terms_names_and_stray_bits() {
    let only = |machine, code| model(machine).decode(code).unwrap().remove(0);
    let miss = only("sapphirerapids", "r20d1");
    assert_eq!(
        (miss.expression(), miss.names()),
        ("cpu/event=0xd1,umask=0x20/", &["mem_load_retired.l3_miss".to_owned()][..])
    );
    // AMD's event number continues in bits 32-35, and bit 22 enables the counter.
    let split = only("amdzen4", "4:0x1004000c2");
    assert_eq!((split.terms().collect::<Vec<_>>(), split.uncovered()[0]), (vec![("event", 0x1c2)], 1 << 22));
    // Three fields share config1, and the event code selects the field.
    assert_eq!(only("cascadelakex", "cpu 0x1cd 0x33").expression(), "cpu/event=0xcd,umask=0x1,ldlat=0x33/");
    assert!(
        only("cascadelakex", "r30000c0").variants().contains(&"cpu/inst_retired.any_p,cmask=0x3/".to_owned())
    );
    assert_eq!(only("alderlake", "3 0x800010002").names(), ["LLC-load-misses"]);
    assert_eq!(only("alderlake", "2:300").names(), ["sched:sched_switch"]);
    assert_eq!(
        model("alderlake").decode("0xc0").unwrap().iter().map(|meaning| meaning.pmu()).collect::<Vec<_>>(),
        ["cpu_atom", "cpu_core"]
    );
    assert_eq!(model("alderlake").decode("999:1").unwrap_err().kind(), Kind::UnknownPmu);
    assert_eq!(model("alderlake").decode("cycles").unwrap_err().kind(), Kind::Syntax);
}

#[test]
fn an_events_directorys_counters_reach_the_check() {
    let folder = tempfile::tempdir().unwrap();
    let events = r#"[{"EventName": "narrow", "EventCode": "0x77", "Counter": "0,1"}]"#;
    std::fs::write(folder.path().join("new.json"), events).unwrap();
    let unknown_cpu = crate::common::with_cpuid("sapphirerapids", "GenuineIntel-6-FE-0");
    for (machine, of_two) in
        [(model("sapphirerapids"), evc::Verdict::Fits), (unknown_cpu, evc::Verdict::Unknown)]
    {
        let verdict =
            |group| machine.with_events_dir(folder.path()).unwrap().compile(group).unwrap().check().verdict();
        assert_eq!(
            [verdict("{narrow,narrow}"), verdict("{narrow,narrow,narrow}")],
            [of_two, evc::Verdict::DoesNotFit]
        );
    }
}
