//! `evc explain`, and what `evc list` and `-M` find by words and globs.

use serde_json::{Value, json};

use crate::run::{evc, finish, run, shell};

fn document(arguments: &[&str]) -> Value {
    // Without a `PATH`, no installed perf adds its texts.
    let ran = finish(evc(arguments).arg("--json").env("PATH", ""));
    serde_json::from_str(&ran.out).unwrap()
}

fn explained(machine: &str, name: &str) -> Vec<Value> {
    let document = document(&["explain", "--machine", machine, name]);
    document["explanations"].as_array().unwrap_or_else(|| panic!("{document}")).clone()
}

fn names(document: &Value, key: &str) -> Vec<String> {
    document[key]
        .as_array()
        .into_iter()
        .flatten()
        .map(|own| own["name"].as_str().unwrap().to_owned())
        .collect()
}

fn found(machine: &str, pattern: &str) -> Vec<String> {
    let document = document(&["list", "--machine", machine, pattern]);
    [names(&document, "events"), names(&document, "metrics")].concat()
}

#[test]
fn a_metric_has_its_place_in_the_tree_and_its_events_to_sample() {
    let [metric] = &explained("sapphirerapids", "TMA_L3_Bound")[..] else { panic!() };
    assert_eq!([&metric["kind"], &metric["parent"]], ["metric", "tma_memory_bound"]);
    assert_eq!(
        metric["children"],
        json!(["tma_contested_accesses", "tma_data_sharing", "tma_l3_hit_latency", "tma_sq_full"])
    );
    // Intel writes "Sample with: MEM_LOAD_RETIRED.L3_HIT_PS".
    assert_eq!(metric["sample_with"], json!(["mem_load_retired.l3_hit"]));
    assert!(metric["threshold"].as_str().unwrap().starts_with("tma_l3_bound > 0.05"));
    assert!(metric["meaning"].is_string() && metric["advice"].is_string());

    let text = run("explain --machine sapphirerapids tma_l3_bound").out;
    assert!(text.contains("evc record -e mem_load_retired.l3_hit:P -- COMMAND && evc report"), "{text}");
    assert!(text.contains("MEMORY_ACTIVITY.STALLS_L2_MISS") && text.contains("A language model wrote"));
}

#[test]
fn each_core_type_has_its_own_explanation() {
    let [small, big] = &explained("alderlake", "tma_icache_misses")[..] else { panic!() };
    assert_eq!([&small["parent"], &big["parent"]], ["tma_ifetch_latency", "tma_fetch_latency"]);
    assert_eq!(small["sample_expression"], Value::Null);
    assert_eq!(
        big["sample_expression"],
        "cpu_core/frontend_retired.l2_miss/P,cpu_core/frontend_retired.l1i_miss/P"
    );
}

#[test]
fn a_group_has_its_members() {
    let [group] = &explained("amdzen4", "backend_bound_group")[..] else { panic!() };
    assert_eq!(group["parent"], "backend_bound");
    assert_eq!(names(group, "metrics"), ["backend_bound_cpu", "backend_bound_memory"]);
}

#[test]
fn an_event_is_found_in_any_spelling_that_stat_takes() {
    for (machine, spelling, name) in [
        ("sapphirerapids", "cpu-cycles:u", "cycles"),
        ("sapphirerapids", "l1d-read-miss", "L1-dcache-load-misses"),
        ("alderlake", "cpu_atom/cycles/u", "cycles"),
        ("amdzen4", "CS", "context-switches"),
        ("amdzen4", "duration_time", "duration_time"),
    ] {
        let [event] = &explained(machine, spelling)[..] else { panic!("{spelling}") };
        assert!(event["meaning"].is_string() && event["problem"].is_null(), "{event}");
        assert!(event["name"] == name || event["name"] == "cpu-cycles", "{event}");
    }
    let lacking = &explained("sapphirerapids", "stalled-cycles-backend")[0];
    assert!(lacking["meaning"].is_string() && lacking["problem"].is_object());
    assert_eq!(explained("sapphirerapids", "unc_m_cas_count.rd")[0]["sample_expression"], Value::Null);
}

#[test]
fn an_unknown_name_leads_on() {
    for (line, hint) in [
        ("explain --machine amdzen4 cylces", "did you mean `cycles`"),
        ("explain --machine amdzen4 tma_l3_bound", "--machine alderlake"),
        ("explain --machine amdzen4 mem_load_retired.l3_miss", "an Intel name"),
        ("explain --machine amdzen4 r20d1", "evc decode"),
        ("explain --machine amdzen4 ipc", "did you mean `insn_per_cycle`"),
        ("parse --machine cascadelakex -M ipc", "did you mean `insn_per_cycle`"),
        ("parse --machine amdzen4 -M IPC", "did you mean `insn_per_cycle`"),
    ] {
        let ran = run(line);
        assert!(ran.status == 1 && ran.err.contains(hint) && !ran.err.contains("HPC"), "{line}: {}", ran.err);
    }
    assert_eq!(document(&["explain", "no_such_name"])["error"]["kind"], "unknown-metric");
}

#[test]
fn the_vendors_text_comes_from_an_events_directory_or_else_from_another_perf() {
    let script = r#"
        mkdir bin events
        cat >bin/perf <<'END'
#!/bin/sh
echo "$PERF_CPUID $*" >>calls
printf %s '[{"Unit": "cpu", "EventName": "ex_ret_ops", "BriefDescription": "Ops by perf\u001b[2J"},
    {"Unit": "cpu", "EventName": "ex_ret_cond", "BriefDescription": "Branches by perf"},
    {"MetricName": "macro_ops_retired", "BriefDescription": "Metric by perf"}]'
END
        chmod +x bin/perf
        echo '[{"EventName": "ex_ret_cond", "BriefDescription": "Branches by directory"}]' >events/core.json
        echo '{"PipelineL1": "Group by directory"}' >events/metricgroups.json
        # The first perf on the path stays evc itself.
        PATH=${PATH%%:*}:$PWD/bin:$PATH
        on='--machine amdzen4 --events-dir events'
        evc explain $on cycles ex_ret_cond PipelineL1; evc list $on ex_ret_ops; perf list -v $on ex_ret_ops
        test -e calls && exit 1
        echo ===; evc explain $on ex_ret_ops macro_ops_retired
        echo ===; evc list -v $on ex_ret_ macro_ops_retired cs
        echo ===; cat calls"#;
    let ran = shell(script);
    let [without, explain, list, calls] = ran.out.split("===\n").collect::<Vec<_>>()[..] else {
        panic!("{}", ran.err)
    };
    assert!(without.contains("Branches by directory") && without.contains("Group by directory"), "{without}");
    assert!(explain.contains("Ops by perf") && explain.contains("Metric by perf (from perf)"), "{explain}");
    for text in ["Ops by perf", "Metric by perf", "Branches by directory", "left its CPU"] {
        assert!(list.contains(text), "{text}: {list}");
    }
    assert!(!ran.out.contains('\x1b'));
    assert_eq!(
        calls
            .lines()
            .filter(|call| call.starts_with("AuthenticAMD-25") && call.ends_with(" list --json"))
            .count(),
        2
    );
}

#[test]
fn list_finds_things_by_words() {
    for (machine, words, wanted, unwanted) in [
        ("sapphirerapids", "false sharing", "tma_false_sharing", "unc_cha_hitme_hit.ex_rds"),
        ("sapphirerapids", "False  Sharing", "ocr.demand_rfo.l3_hit.snoop_hitm", "tma_data_sharing"),
        ("sapphirerapids", "tlb miss", "dtlb_load_misses.walk_completed", "dTLB-loads"),
        ("sapphirerapids", "misses tlb", "dTLB-load-misses", "cache-misses"),
        ("neoverse-n1", "tlb miss", "l1d_tlb_refill", "l1d_tlb"),
        ("sapphirerapids", "mispredict", "br_misp_retired.all_branches", "br_inst_retired.all_branches"),
        ("amdzen4", "mispredicted", "branch-misses", "ex_ret_brn"),
        ("neoverse-n1", "mispredict", "br_mis_pred", "br_pred"),
        ("amdzen4", "preempted", "context-switches", "page-faults"),
        // A word that is in some name is not looked for in texts.
        ("amdzen4", "page", "page-faults", "minor-faults"),
    ] {
        let found = found(machine, words);
        assert!(found.contains(&wanted.into()) && !found.contains(&unwanted.into()), "{words}: {found:?}");
    }
    assert!(!shell("perf list --machine amdzen4 mispredict").out.contains("ex_ret_brn_misp"));
}

#[test]
fn a_tracepoint_shows_its_fields() {
    let folder = tempfile::tempdir().unwrap();
    let tracepoint = folder.path().join("events/fs/open");
    std::fs::create_dir_all(&tracepoint).unwrap();
    let fields =
        ["int common_pid", "char comm[16]", "const char * buf", "__data_loc char[] path", "nonsense"];
    let format = fields.map(|field| format!("\tfield:{field};\toffset:8;\tsize:4;\n")).concat();
    std::fs::write(tracepoint.join("format"), format).unwrap();
    std::fs::write(tracepoint.join("id"), "7\n").unwrap();
    let output = |arguments: &[&str]| finish(evc(arguments).env("TRACEFS_PATH", folder.path())).out;

    assert!(output(&["list", "fs:open"]).contains("[fields: comm buf path]"));
    assert!(!output(&["list", "tracepoint"]).contains("fields"));
    let document: Value = serde_json::from_str(&output(&["explain", "--json", "fs:open"])).unwrap();
    let types = Vec::from_iter(
        document["explanations"][0]["fields"].as_array().unwrap().iter().map(|field| &field["type"]),
    );
    assert_eq!(types, ["char[16]", "const char *", "char[]"]);
}

#[test]
fn a_glob_takes_metrics_and_else_groups() {
    let chosen = |machine, glob| names(&document(&["parse", "--machine", machine, "-M", glob]), "metrics");
    assert_eq!(
        chosen("sapphirerapids", "TMA_L[12]_bound,package_*"),
        ["tma_l1_bound", "tma_l2_bound", "package_power"]
    );
    assert!(chosen("sapphirerapids", "*icmiss*,*dsbmiss").contains(&"tma_mite".into()));
    assert!(chosen("sapphirerapids", "*miss*").iter().all(|name| name.to_lowercase().contains("miss")));
    assert_eq!(run("parse --machine amdzen4 -M zz*").status, 1);
}
