//! The `evc` command, as a user or a script meets it.
#![cfg(feature = "cli")]

mod common;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use common::command::{can_count, evc, finish, run};
use serde_json::{Value, json};

const WRITES: &str = "-e syscalls:sys_enter_write dd if=/dev/zero of=/dev/null count=50 status=none";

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
    let haswell =
        include_str!("../machines/cascadelakex.json").replace("GenuineIntel-6-55-7", "GenuineIntel-6-3F-2");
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
fn results_serialize() {
    let list = common::compile("amdzen4", "cycles");
    assert_eq!(serde_json::to_value(list.check()).unwrap()["groups"][0]["verdict"], "fits");
    let mut attr = list.event(0).attr().unwrap().clone();
    [("sig_data", 16), ("wakeup_events", 3), ("sigtrap", 1)]
        .iter()
        .for_each(|(name, value)| attr.try_set(name, *value).unwrap());
    let expected =
        json!({"type": 0, "config": "0x0", "sig_data": "0x10", "wakeup_events": 3, "sigtrap": true});
    assert_eq!(serde_json::to_value(attr).unwrap(), expected);

    let Some(mut counters) = common::open_live("task-clock:u", &evc::Target::this_thread()) else { return };
    let total = &serde_json::to_value(counters.read().unwrap()).unwrap()["totals"][0];
    assert_eq!(
        (&total["state"], &total["count"], &total["unit"]),
        (&json!("never-scheduled"), &Value::Null, &json!("msec"))
    );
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
    let snapshot: Value = serde_json::from_str(include_str!("fixtures/snapshot-v1.json")).unwrap();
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
fn stat_has_perfs_columns_and_keys() {
    if !can_count() {
        return;
    }
    let cells = |line: &str| run(line).err.trim_end().split(',').map(String::from).collect::<Vec<_>>();
    let plain = cells(&format!("stat -x, {WRITES}"));
    assert_eq!([&plain[..3], &plain[4..]].concat(), ["50", "", "syscalls:sys_enter_write", "100.00", "", ""]);
    assert_eq!(
        cells(&format!("stat -x, -r 3 {WRITES}"))[..4],
        ["50", "", "syscalls:sys_enter_write", "0.00%"]
    );
    assert!(cells(&format!("stat -x, --per-thread {WRITES}"))[0].starts_with("dd-"));

    let mut row: Value = serde_json::from_str(&run(&format!("stat -j {WRITES}")).err).unwrap();
    assert!(row["event-runtime"].take().as_u64() > Some(0));
    let expected = json!({
        "counter-value": "50.000000", "unit": "", "event": "syscalls:sys_enter_write", "event-runtime": null,
        "pcnt-running": 100.0, "state": "exact"
    });
    assert_eq!(row, expected);
}

#[test]
fn stat_keeps_names_as_text() {
    if can_count() {
        let name = |format, name| {
            finish(&mut evc(&["stat", format, "-e", &format!("cs/name='{name}'/"), "true"])).err
        };
        assert!(name("-x,", "=1,\"a\"").contains(",\"'=1,\"\"a\"\"\","));
        assert!(name("-j", "a\\\u{9b}").contains(r#""a\\\u009b""#));
        assert!(name("-i", "a\u{9b}").contains("a\\u{9b}"));
    }
}

#[test]
fn stat_gives_back_the_commands_status_and_output() {
    if !can_count() {
        return;
    }
    let shell = |script| finish(&mut evc(&["stat", "sh", "-c", script]));
    let ran = shell("echo own; exit 7");
    assert_eq!((ran.status, &*ran.out, ran.err.contains("page-faults")), (7, "own\n", true));
    assert_eq!(shell("kill -KILL $$").status, 137);
    assert_eq!(run("stat /no/such/program").status, 127);
    assert_eq!(run("stat --timeout 50 sleep 100").status, 0);
    assert_eq!(
        finish(&mut evc(&[
            "stat",
            "-x,",
            "-i",
            "-e",
            "syscalls:sys_enter_write",
            "sh",
            "-c",
            "/bin/echo child; :"
        ]))
        .err[..2],
        *"0,"
    );
}

#[test]
fn stat_prints_intervals_and_stops_at_ctrl_c() {
    if !can_count() {
        return;
    }
    let mut child = evc(&["stat", "-a", "-I", "20", "-x,", "-e", "duration_time"])
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut rows = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    let mut seen: Vec<String> = rows.by_ref().take(3).collect();
    assert!(
        Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap().success()
    );
    seen.extend(rows);
    assert!(child.wait().unwrap().success() && seen.len() > 3);
    // The intervals add up to the last one's time.
    let cell =
        |row: &String, index| row.split(',').nth(index).unwrap().replace('.', "").parse::<u64>().unwrap();
    assert_eq!(seen.iter().map(|row| cell(row, 1)).sum::<u64>(), cell(seen.last().unwrap(), 0));
}

#[test]
fn stat_raises_its_descriptor_limit_but_not_the_commands() {
    if can_count() {
        let script = format!(
            "ulimit -Sn 40; exec {} stat -r 2 -e {} sh -c 'ulimit -Sn'",
            env!("CARGO_BIN_EXE_evc"),
            "cs,".repeat(100)
        );
        let ran = finish(Command::new("sh").args(["-c", &script]));
        assert_eq!((ran.status, &*ran.out), (0, "40\n40\n"), "{}", ran.err);
    }
}

#[test]
fn a_lone_cgroup_is_for_the_events_before_it() {
    if !can_count() {
        return;
    }
    let ran = run("stat -x, -a -e cs,migrations -G / -e faults true");
    if ran.status != 0 {
        return common::skip("EVC_REQUIRE_KERNEL", ran.err);
    }
    assert_eq!(ran.err.lines().map(|row| row.split(',').nth(3).unwrap()).collect::<Vec<_>>(), ["/", "/", ""]);
}

#[test]
fn record_keeps_the_old_file_and_counts_its_samples() {
    if !can_count() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("perf.data"), "earlier").unwrap();
    assert_eq!(finish(evc(&["record", "/no/such/program"]).current_dir(folder.path())).status, 127);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    let ran =
        finish(evc(&format!("record {WRITES}").split(' ').collect::<Vec<_>>()).current_dir(folder.path()));
    assert!(
        ran.status == 0 && ran.err.contains(": 50 samples") && ran.err.contains(" 0 lost"),
        "{}",
        ran.err
    );
    assert_eq!(fs::read(folder.path().join("perf.data.old")).unwrap(), b"earlier");
    assert!(fs::read(folder.path().join("perf.data")).unwrap().starts_with(b"PERFILE2"));
}

#[test]
fn a_raw_list_names_each_unit_on_request() {
    let names = |options: &str| run(&format!("list --machine sapphirerapids {options} cas_count_read")).out;
    assert_eq!(names("--raw"), "uncore_imc/cas_count_read/\n");
    assert!(names("-v --raw-dump").starts_with("uncore_imc_0/cas_count_read/ uncore_imc_1/cas_count_read/ "));
}
