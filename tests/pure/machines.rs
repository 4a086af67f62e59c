//! Derived machines, CPUs that are newer than perf's tables, and the corrections to those tables.

use std::fs;

use evc::{Error, Machine, MetricList, MetricRequest, Target};

use crate::common::{altered, compile, intel_guest, model, with_cpuid};

fn metrics(machine: &Machine, request: MetricRequest) -> Result<MetricList, Error> {
    machine.compile_metrics(&request, &Target::system())
}

fn config(machine: &Machine, expression: &str) -> u64 {
    machine.compile(expression).unwrap().event(0).attr().unwrap().config()
}

fn help(error: &Error) -> String {
    error.help().collect::<Vec<_>>().join("\n")
}

#[test]
fn a_derived_machine_has_its_own_id_and_only_its_own_pmus() {
    assert_eq!(Machine::models().count(), 7);
    let raptor = model("Raptor Lake");
    assert_eq!(raptor.cpuid(), Some("GenuineIntel-6-B7-1"));
    assert!(raptor.is_model() && raptor.description().contains("derived from alderlake"));
    assert_eq!(model("AuthenticAMD-25-21-0").cpuid(), Some("AuthenticAMD-25-21-0"));
    for (name, lacking) in [
        ("amdzen3", "amd_umc/event=1/"),
        ("grace", "arm_cmn/type=1/"),
        ("skylake", "uncore_cha/event=1/"),
        ("haswell", "intel_pt//"),
        ("graniterapids", "uncore_m2m/event=1/"),
        ("sierraforest", "slots"),
        ("icelakex", "topdown-heavy-ops"),
    ] {
        assert!(model(name).compile(lacking).is_err(), "{name} has {lacking}");
    }
    assert_eq!(Vec::from_iter(Machine::model("graviton44").unwrap_err().suggestions()), ["graviton4"]);
}

#[test]
fn a_core_without_the_vendors_top_down_has_the_levels_of_sysfs() {
    let unknown = with_cpuid("lunarlake", "GenuineIntel-19-7F-0");
    for machine in [model("pantherlake"), model("novalake"), unknown] {
        let list = metrics(&machine, MetricRequest::new().topdown(2)).unwrap();
        let on = |core| list.metrics().iter().filter(|metric| metric.core_type() == Some(core)).count();
        assert_eq!((on("cpu_core"), on("cpu_atom")), (12, 4));
        assert!(list.metrics().iter().all(|metric| metric.problem().is_none()));
        assert!(list.events().check().groups().iter().all(|group| group.can_run()));
    }
    let server = with_cpuid("sapphirerapids", "GenuineIntel-19-1-0");
    assert_eq!(metrics(&server, MetricRequest::new().topdown(2)).unwrap().events().groups().count(), 1);
}

#[test]
fn a_guest_opens_no_hidden_event_and_is_told_who_hides_it() {
    let guest = intel_guest("sapphirerapids");
    let list = metrics(&guest, MetricRequest::new().topdown(2)).unwrap();
    assert!(list.metrics().iter().all(|metric| metric.problem().is_none()));
    assert!(list.events().events().all(|event| event.attr().unwrap().config() & 0xff != 0));
    assert!(help(&guest.compile("topdown-be-bound").unwrap_err()).contains("hypervisor"));
}

#[test]
fn cobalt_100_has_the_erratum_of_the_first_neoverse_n2() {
    let formula = |name| {
        metrics(&model(name), MetricRequest::new().metrics("frontend_bound")).unwrap().metrics()[0].formula()
    };
    assert_eq!(formula("cobalt100"), formula("0x00000000410fd490"));
    assert_ne!(formula("cobalt100"), formula("0x00000000410fd493"));
}

#[test]
fn an_extended_umask_reaches_the_attr() {
    for (name, event, expected) in [
        ("arrowlake", "cpu_core/br_inst_retired.cond_taken_fwd/", 0x100_0000_00c4),
        ("pantherlake", "cpu_core/mem_store_retired.memside_cache/", 0x400_0000_0044),
        ("novalake", "cpu_core/mem_load_retired.l2_miss/", 0x8000_0000_00d1),
        ("novalake", "cpu_atom/uops_retired.x87/", 0x100_0000_00c2),
    ] {
        assert_eq!(config(&model(name), event), expected, "{name} {event}");
    }
    // perf's own files have the same fault.
    let folder = tempfile::tempdir().unwrap();
    let event =
        r#"[{"EventName": "BR_INST_RETIRED.COND_TAKEN_FWD", "EventCode": "0xc4", "Unit": "cpu_core"}]"#;
    fs::write(folder.path().join("pipeline.json"), event).unwrap();
    let machine = model("arrowlake").with_events_dir(folder.path()).unwrap();
    assert_eq!(config(&machine, "cpu_core/br_inst_retired.cond_taken_fwd/"), 0x100_0000_00c4);
}

#[test]
fn the_filter_of_a_cha_is_where_the_driver_reads_it() {
    for name in ["cascadelakex", "skylakex"] {
        let filters = |names| {
            let list = metrics(&model(name), MetricRequest::new().metrics(names)).unwrap();
            let on_chas = list.events().events().filter(|event| event.pmu().starts_with("uncore_cha"));
            let attrs = on_chas.filter_map(|event| event.attr()?.get("config1"));
            Vec::from_iter(std::collections::BTreeSet::from_iter(attrs.filter(|&filter| filter != 0)))
        };
        assert_eq!(filters("numa_reads_addressed_to_local_dram"), [0x40431 << 32, 0x40432 << 32]);
        assert_eq!(
            filters("tma_info_system_mem_parallel_reads,tma_info_system_mem_read_latency"),
            [0x40433 << 32]
        );
        assert!(filters("all").iter().all(|&filter| filter as u32 == 0));
    }
    let dropped = compile("cascadelakex", "unc_cha_tor_inserts.ia_miss_drd");
    assert!(help(&dropped.notes()[0]).contains("config1=0x4043300000000"));
    let mended = compile("cascadelakex", "unc_cha_tor_inserts.ia_miss_drd/config1=0x4043300000000/");
    assert_eq!(mended.event(0).attr().unwrap().get("config1").unwrap() >> 32, 0x40433);
    assert!(mended.notes().is_empty());
}

#[test]
fn an_entry_without_an_encoding_adds_only_its_text() {
    let folder = tempfile::tempdir().unwrap();
    let listed = r#"[
      {"Unit": "cpu", "EventName": "mem_load_retired.l3_miss", "BriefDescription": "Missed.", "Encoding": "cpu/event=0xd1/"},
      {"Unit": "cpu", "EventName": "novel.thing", "BriefDescription": "Unknown."},
      {"MetricName": "twice", "MetricExpr": "cycles", "MetricGroup": "First"},
      {"MetricName": "twice", "MetricExpr": "cycles", "MetricGroup": "Second"},
      {"EventName": "cpu-cycles OR cycles", "EventType": "Hardware event"},
      {"Unit": "CHA", "EventName": "UNC_CHA_NOVEL_TICKS", "PerPkg": "1"}
    ]"#;
    fs::write(folder.path().join("perf.json"), listed).unwrap();
    let machine = model("sapphirerapids").with_events_dir(folder.path()).unwrap();
    assert_eq!(config(&machine, "mem_load_retired.l3_miss"), 0x20d1);
    assert_eq!(machine.list("mem_load_retired.l3_miss").unwrap().events()[0].description(), "Missed.");
    assert!(machine.compile("novel.thing").is_err());
    let list = metrics(&machine, MetricRequest::new().metrics("twice")).unwrap();
    assert_eq!(Vec::from_iter(list.metrics()[0].groups()), ["First", "Second"]);
    // perf's tables leave out a code of 0.
    assert_eq!(config(&machine, "unc_cha_novel_ticks"), 0);
}

#[test]
fn a_fifo_in_an_events_directory_is_refused() {
    for name in ["pipe.json", "mapfile.csv"] {
        let folder = tempfile::tempdir().unwrap();
        assert!(
            std::process::Command::new("mkfifo").arg(folder.path().join(name)).status().unwrap().success()
        );
        let error = model("amdzen4").with_events_dir(folder.path()).unwrap_err();
        assert!(error.message().ends_with(&format!("{name}: this is not a regular file")), "{error}");
    }
}

#[test]
fn a_missing_pmu_is_named_with_its_module() {
    let bare = altered("sapphirerapids", &[("cpu/", None), ("power", None), ("cstate_", None)]);
    for (name, module) in [("package_power", "rapl"), ("C6_Pkg_Residency", "intel-cstate")] {
        let error = metrics(&bare, MetricRequest::new().metrics(name)).unwrap_err();
        assert!(help(&error).contains(&format!("modprobe {module}")), "{error}");
    }
    assert!(help(&bare.compile("energy-pkg").unwrap_err()).contains("modprobe rapl"));
    for (name, cores) in
        [("sapphirerapids", "cpu/"), ("amdzen4", "cpu/"), ("alderlake", "cpu_"), ("grace", "armv8")]
    {
        let error = metrics(&altered(name, &[(cores, None)]), MetricRequest::new().topdown(1)).unwrap_err();
        assert!(error.message().contains("no core PMU"), "{error}");
    }
}

#[test]
fn an_older_name_suggests_the_present_one() {
    let error = model("icelakex").compile("mem_load_uops_retired.l3_miss").unwrap_err();
    assert_eq!(Vec::from_iter(error.suggestions()), ["mem_load_retired.l3_miss"]);
    let error = metrics(&model("icelakex"), MetricRequest::new().metrics("Kernel_Utilization")).unwrap_err();
    assert_eq!(Vec::from_iter(error.suggestions()), ["tma_info_system_kernel_utilization"]);
}
