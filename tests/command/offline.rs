//! The subcommands that open no event: `parse`, `list`, `decode`, `plan`, `check`, `snapshot` and the manual.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::run::{evc, finish, run};

#[test]
fn what_each_command_prints() {
    let lines = [
        "parse --machine alderlake {instructions,slots},faults,topdown-retiring",
        "parse --machine alderlake -v cpu_atom/LLC-loads/uD,duration_time",
        "parse --machine sapphirerapids --json main{topdown-retiring,mem:0x10:w}:u",
        "parse --machine alderlake --json cylces",
        "parse --machine alderlake --emit perf {cycles,mem_load_retired.l3_miss}:uW",
        "list --machine amdzen4 energy",
        "list --machine amdzen4 --json ex_ret_instr",
        "decode --machine cascadelakex r20d1",
        "decode --machine amdzen4 --json 4 0x1004000c2",
        "plan --machine alderlake -C 15-16 {cycles,instructions}",
        "plan --machine lunarlake --sample --aux-sample -C 3-4 {intel_pt//,cpu_atom/cycles/}:u",
        "plan --machine amdzen4 --json {cycles,cs}",
        "check --machine sapphirerapids {r1d1,r2d1,r4d1,r8d1,r10d1},cs",
        "check --machine sapphirerapids --split {r1d1,r2d1,r4d1,r8d1,r10d1},cs",
        "check --machine all {cycles,instructions,branches,branches,branches,branches},msr/tsc/",
        "check --machine amdzen4 --json cycles",
        "list --machine amdzen4 package_power energy-core",
        "parse --machine amdzen4 -e cs -M retiring,package_power",
        "parse --machine amdzen4 --json -M retiring",
        "plan --machine amdzen4 -M package_power",
        "check --machine all -M insn_per_cycle,dram_bandwidth",
    ];
    let transcript = lines.map(|line| {
        let ran = run(line);
        format!("$ evc {line}\n{}{}[exit {}]\n\n", ran.out, ran.err, ran.status)
    });
    insta::assert_snapshot!(transcript.concat());
}

#[test]
fn bad_usage_exits_with_2() {
    for line in [
        "parse",
        "parse --json -v cs",
        "stat -A true",
        "stat -C 0 --per-thread true",
        "stat -x, -j true",
        "record",
        "plan -F 9 cs",
        "plan -C x cs",
    ] {
        assert_eq!(run(line).status, 2, "{line}");
    }
}

#[test]
fn a_split_says_what_it_left_whole() {
    let haswell = include_str!("../../machines/cascadelakex.json")
        .replace("GenuineIntel-6-55-7", "GenuineIntel-6-3F-2");
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, haswell).unwrap();
    let ran = finish(evc(&["check", "--split", "{r1,r2,r3,r4,r5},r6", "--machine"]).arg(file.path()));
    assert_eq!(
        (ran.status, ran.out.trim(), ran.err.matches("left whole").count()),
        (0, "{r1,r2,r3,r4,r5},r6", 1)
    );
}

#[test]
fn list_takes_several_words_and_perfs_categories() {
    let list = |words: &str| {
        serde_json::from_str::<Value>(&run(&format!("list --json --machine amdzen4 {words}")).out).unwrap()
    };
    let sources = |words| {
        let mut sources: Vec<Value> =
            list(words)["events"].as_array().unwrap().iter().map(|event| event["source"].clone()).collect();
        sources.dedup();
        sources
    };
    assert_eq!(sources("pmu"), ["sysfs", "vendor"]);
    assert_eq!(sources("tracepoint tool tool"), ["tracepoint", "tool"]);
    assert_eq!(list("metrics")["events"], json!([]));
    let groups = list("metricgroups");
    let level_1 =
        groups["metric_groups"].as_array().unwrap().iter().find(|group| group["name"] == "TopdownL1");
    assert_eq!(level_1.unwrap()["metrics"].as_array().unwrap().len(), 5);
}

#[test]
fn a_closed_pipe_is_no_error() {
    let mut child = evc(&["list", "--machine", "sapphirerapids"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
}

#[test]
fn a_snapshot_and_an_event_file_are_used_elsewhere() {
    let folder = tempfile::tempdir().unwrap();
    let snapshot = folder.path().join("machine.json");
    fs::write(&snapshot, run("snapshot --machine biglittle").out).unwrap();
    let mut child = evc(&["parse", "--json", "-f", "-", "--machine"])
        .arg(&snapshot)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(b"# both core types\r\ncycles\r\n").unwrap();
    let parsed: Value = serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!([&parsed["events"][0]["cpus"], &parsed["events"][1]["cpus"]], ["0-3", "4-7"]);
}

#[test]
fn the_live_machine_honours_perfs_variables() {
    let root = tempfile::tempdir().unwrap();
    let snapshot: Value = serde_json::from_str(include_str!("../fixtures/snapshot-v1.json")).unwrap();
    for (path, content) in snapshot["files"].as_object().unwrap() {
        let path = root.path().join(path.replace("sys/kernel/tracing", "elsewhere"));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content.as_str().unwrap()).unwrap();
    }
    fs::write(root.path().join("new.json"), r#"[{"EventName": "novel", "EventCode": "0x77"}]"#).unwrap();
    let mut command = evc(&["parse", "--json", "ex_ret_instr,sched:sched_switch,novel"]);
    command
        .env("SYSFS_PATH", root.path().join("sys"))
        .env("PERF_CPUID", "AuthenticAMD-25-11-1")
        .env("EVC_EVENTS_DIR", root.path());
    assert!(finish(&mut command).err.contains("tracefs is not mounted or not readable"));
    let parsed: Value =
        serde_json::from_str(&finish(command.env("TRACEFS_PATH", root.path().join("elsewhere"))).out)
            .unwrap();
    assert_eq!([0, 1, 2].map(|index| &parsed["events"][index]["attr"]["config"]), ["0xc0", "0x141", "0x77"]);
}

#[test]
fn completions_and_manual_pages_have_the_options() {
    assert!(run("completions bash").out.contains("--hybrid-merge"));
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(finish(evc(&["man", "--output"]).arg(folder.path())).status, 0);
    assert!(fs::read_to_string(folder.path().join("evc-stat.1")).unwrap().contains("hybrid\\-merge"));
    assert!(run("man").out.contains("per\\-socket"));
    assert!(run("parse -h").out.starts_with("Show what an expression means"));
}

#[test]
fn a_raw_list_names_each_unit_on_request() {
    let names = |options: &str| run(&format!("list --machine sapphirerapids {options} cas_count_read")).out;
    assert_eq!(names("--raw"), "uncore_imc/cas_count_read/\n");
    assert!(names("-v --raw-dump").starts_with("uncore_imc_0/cas_count_read/ uncore_imc_1/cas_count_read/ "));
}

/// The attrs that `evc record OPTIONS -e EVENT` would open on a model: the event's, and the side-band event's.
fn planned(machine: &str, options: &str, event: &str) -> [Value; 2] {
    let mut plan = evc(&[]);
    plan.args(["plan", "--json", "--sample", "-C0", "--machine", machine, event]).args(options.split(' '));
    let document: Value = serde_json::from_slice(&plan.output().unwrap().stdout).unwrap();
    let calls = document["calls"].as_array().unwrap();
    [&calls[0], &calls[calls.len() - 1]].map(|call| call["attr"].clone())
}

/// The values are those that `perf record -vv` 7.3 prints.
#[test]
fn sampling_options_set_the_fields_that_perf_sets() {
    const COMMON: u64 = 0x10187;
    let fields = |extra: u64| json!(format!("{:#x}", COMMON | extra));
    let [event, side_band] = planned("cascadelakex", "-d", "cycles");
    assert_eq!((&event["sample_type"], &side_band["mmap_data"]), (&fields(0x8008), &json!(true)));
    assert_eq!(side_band["build_id"], true);
    assert_eq!(planned("cascadelakex", "-W", "cycles")[0]["sample_type"], fields(1 << 24));
    assert_eq!(planned("neoverse-n1", "-W", "cycles")[0]["sample_type"], fields(1 << 14));
    for (option, branches) in [("-b", "0x8"), ("-j any_call,u", "0x11"), ("-j ANY_RET", "0x20")] {
        let [event, side_band] = planned("cascadelakex", option, "cycles");
        assert_eq!((&event["sample_type"], &event["branch_sample_type"]), (&fields(0x800), &json!(branches)));
        assert_eq!(side_band["branch_sample_type"], Value::Null);
    }
    assert_eq!(planned("cascadelakex", "-b", "cycles/branch_type=no/")[0]["sample_type"], fields(0));
    for (clock, id) in [("mono", 1), ("4", 4), ("CLOCK_BOOTTIME", 7), ("tai", 11)] {
        for attr in planned("cascadelakex", &format!("-k {clock}"), "cycles") {
            assert_eq!((&attr["use_clockid"], &attr["clockid"]), (&json!(true), &json!(id)));
        }
    }
    let [function, _] = planned("cascadelakex", "--call-graph dwarf", "2:1");
    assert_eq!(
        (&function["exclude_callchain_user"], &function["sample_stack_user"]),
        (&json!(true), &Value::Null)
    );
}

#[test]
fn check_without_events_says_what_can_be_measured() {
    let guest = tempfile::NamedTempFile::new().unwrap();
    let mut snapshot: Value = serde_json::from_str(&run("snapshot --machine sapphirerapids").out).unwrap();
    let hidden = ["/cpu/events/slots", "/events/topdown-", "/uncore_", "/power/", "/intel_", "/caps/"];
    snapshot["files"]
        .as_object_mut()
        .unwrap()
        .retain(|path, _| !hidden.iter().any(|part| path.contains(part)));
    fs::write(&guest, snapshot.to_string()).unwrap();
    let text = finish(evc(&["check", "--machine", "graviton4", "--machine"]).arg(guest.path()));
    assert_eq!((text.status, text.err.as_str()), (0, ""));
    insta::assert_snapshot!(text.out.replace(guest.path().to_str().unwrap(), "guest.json"));

    let document: Value = serde_json::from_str(&run("check --json --machine pantherlake").out).unwrap();
    let machine = &document["machines"][0];
    assert_eq!(
        (&machine["topdown_level"], &machine["machine"]["derived_from"]),
        (&json!(2), &json!("lunarlake"))
    );
    assert_eq!(machine["counters"][1], json!({"pmu": "cpu_core", "general": 10, "fixed": 4, "usable": null}));
    let power =
        machine["abilities"].as_array().unwrap().iter().find(|ability| ability["name"] == "power").unwrap();
    assert_eq!((&power["available"], &power["cause"]), (&json!(false), &json!("no `power` PMU")));
    assert_eq!(run("check --split").status, 2);
}

#[test]
fn the_list_of_machines_has_the_models_and_what_is_derived() {
    let document: Value = serde_json::from_str(&run("list --json machines").out).unwrap();
    let find =
        |name: &str| document["machines"].as_array().unwrap().iter().find(|machine| machine["name"] == name);
    assert_eq!(find("alderlake").unwrap()["derived_from"], Value::Null);
    let expected = json!({
        "name": "neoverse-v1", "aliases": ["graviton3"], "arch": "aarch64", "cpuid": "0x00000000411fd401",
        "derived_from": "neoverse-n1", "pmus": ["arm_spe", "armv8_pmuv3_0"], "topdown_level": 1,
    });
    assert_eq!(find("neoverse-v1"), Some(&expected));
}

#[test]
fn a_named_machine_says_that_it_ignores_perfs_cpu_id_and_yields_to_a_snapshot() {
    let ran = finish(evc(&["parse", "--machine", "amdzen4", "cs"]).env("PERF_CPUID", "AuthenticAMD-26-2-1"));
    assert!(ran.status == 0 && ran.err.contains("write `--machine AuthenticAMD-26-2-1`"), "{}", ran.err);

    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("grace"), run("snapshot --machine amdzen4").out).unwrap();
    assert_eq!(finish(evc(&["parse", "--machine", "grace", "ex_ret_instr"]).current_dir(&folder)).status, 0);
}

#[test]
fn events_directories_add_up_and_the_later_one_wins() {
    let [first, second] = [
        r#"[{"EventName": "one", "EventCode": "0x11"}, {"EventName": "both", "EventCode": "0x12"}]"#,
        r#"[{"EventName": "both", "EventCode": "0x22"}, {"EventName": "one", "BriefDescription": "Text."}]"#,
    ]
    .map(|events| {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("events.json"), events).unwrap();
        folder
    });
    let mut command = evc(&["parse", "--json", "--machine", "amdzen4", "one,both"]);
    command.arg("--events-dir").arg(first.path()).arg("--events-dir").arg(second.path());
    let parsed: Value = serde_json::from_str(&finish(&mut command).out).unwrap();
    assert_eq!([0, 1].map(|index| &parsed["events"][index]["attr"]["config"]), ["0x11", "0x22"]);
}

#[test]
fn details_without_a_core_pmu_are_refused_under_strict() {
    let sysfs = tempfile::tempdir().unwrap();
    fs::create_dir_all(sysfs.path().join("devices/system/cpu")).unwrap();
    fs::write(sysfs.path().join("devices/system/cpu/online"), "0").unwrap();
    let ran = finish(evc(&["stat", "-d", "--strict", "true"]).env("SYSFS_PATH", sysfs.path()));
    assert!(ran.status == 1 && ran.err.contains("no core PMU"), "{}", ran.err);
}
