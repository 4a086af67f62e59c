//! The top-down table of `evc stat`, on the running kernel. An events directory supplies a hierarchy of known shares.

use serde_json::{Value, json};

use crate::common::needs::{can_count, can_count_system_wide};
use crate::run::{Ran, shell};

/// Each node's name, parent and share. A share past 20% is flagged. The names are Intel's, which evc has words for.
const NODES: [(&str, &str, f64); 13] = [
    ("tma_backend_bound", "", 0.6),
    ("tma_bad_speculation", "", 0.1),
    ("tma_frontend_bound", "", 0.12),
    ("tma_retiring", "", 0.18),
    ("tma_core_bound", "tma_backend_bound", 0.15),
    ("tma_memory_bound", "tma_backend_bound", 0.45),
    ("tma_fetch_bandwidth", "tma_frontend_bound", 0.04),
    ("tma_fetch_latency", "tma_frontend_bound", 0.08),
    ("tma_divider", "tma_core_bound", 0.05),
    ("tma_dram_bound", "tma_memory_bound", 0.4),
    ("tma_l1_bound", "tma_memory_bound", 0.25),
    ("tma_mem_latency", "tma_dram_bound", 0.15),
    ("some_latency", "tma_mem_latency", 0.1),
];

fn level(name: &str) -> usize {
    NODES.iter().find(|node| node.0 == name).map_or(0, |node| 1 + level(node.1))
}

/// Runs `script` on a CPU that has no table but `NODES`, with `changes` to their shares. `None` after a skip.
fn with_shares(changes: &[(&str, f64)], script: &str) -> Option<Ran> {
    let metric = |&(name, parent, share): &(&str, &str, f64)| {
        let share = changes.iter().find(|change| change.0 == name).map_or(share, |change| change.1);
        json!({
            "MetricName": name,
            "MetricExpr": format!("{share} + 0 * faults:u"),
            "MetricGroup": format!("TopdownL{};{parent}_group", level(name)),
            "MetricThreshold": format!("{name} > 0.2"),
            "ScaleUnit": "100%",
            "PublicDescription": if name == "tma_dram_bound" { "Sample with: FAULTS_PS;NO.SUCH_EVENT. Related" } else { "" },
        })
    };
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(
        folder.path().join("metrics.json"),
        Value::from_iter(NODES.iter().map(metric)).to_string(),
    )
    .unwrap();
    let setting = format!("export PERF_CPUID=NoVendor-1-1-1 EVC_EVENTS_DIR={}", folder.path().display());
    let ran = can_count().then(|| shell(&format!("{setting}; {script}")))?;
    assert_eq!(ran.status, 0, "{script}: {}", ran.err);
    Some(ran)
}

fn table(options: &str) -> Option<String> {
    Some(with_shares(&[], &format!("evc stat {options}"))?.err)
}

/// The indented names in a tree, each with its `<==` if it has one.
fn outline(table: &str) -> Vec<String> {
    let nodes = table
        .lines()
        .filter(|line| line.contains("..") || line.contains("####") || line.contains("(not measured)"));
    let node = |line: &str| {
        let name_end = line.len() - line.trim_start().len() + line.trim_start().find(' ').unwrap();
        format!("{}{}", &line[3..name_end], if line.contains("<==") { " <==" } else { "" })
    };
    nodes.map(node).collect()
}

fn line_after<'a>(table: &'a str, heading: &str) -> &'a str {
    table
        .lines()
        .skip_while(|line| !line.contains(heading))
        .nth(1)
        .unwrap_or_else(|| panic!("{table}"))
        .trim()
}

#[test]
fn the_children_of_unflagged_nodes_are_folded_away() {
    let Some(folded) = table("--td-level 5 true") else { return };
    let expected = [
        "tma_backend_bound <==",
        "  tma_core_bound",
        "  tma_memory_bound <==",
        "    tma_dram_bound <==",
        "      tma_mem_latency",
        "    tma_l1_bound",
        "tma_bad_speculation",
        "tma_frontend_bound",
        "tma_retiring",
    ];
    assert_eq!(outline(&folded), expected, "{folded}");
    assert!(folded.contains("-v shows 4 more nodes"), "{folded}");
    assert_eq!(outline(&table("-v --td-level 5 true").unwrap()).len(), NODES.len());
}

#[test]
fn a_node_is_drawn_below_its_own_ancestors_even_if_they_are_not_measured() {
    let Some(table) = table("--topdown -M tma_core_bound_group true") else { return };
    assert_eq!(
        outline(&table)[..4],
        ["tma_backend_bound <==", "  tma_core_bound", "    tma_divider", "tma_bad_speculation"]
    );
    assert!(table.lines().any(|line| line.contains("tma_core_bound") && line.ends_with("(not measured)")));
}

#[test]
fn the_arrow_stops_before_an_implausible_share() {
    let Some(deep) = with_shares(&[("tma_dram_bound", 1.4)], "evc stat --td-level 3 true") else { return };
    let arrows = Vec::from_iter(outline(&deep.err).into_iter().filter(|node| node.ends_with("<==")));
    assert_eq!(arrows, ["tma_backend_bound <==", "  tma_memory_bound <=="]);
    assert!(deep.err.contains("the share of tma_dram_bound is implausible"), "{}", deep.err);

    let top = with_shares(&[("tma_backend_bound", 0.9)], "evc stat --topdown true").unwrap().err;
    assert!(!top.contains("<==") && top.contains("No bottleneck can be named"), "{top}");
}

#[test]
fn without_thresholds_the_arrow_needs_all_siblings() {
    let script = |formula: &str| {
        format!(
            r#"sed -i 's/MetricThreshold/Unused/g; s/0.12 + 0/{formula}/' $EVC_EVENTS_DIR/metrics.json; evc stat --topdown true"#
        )
    };
    let Some(whole) = with_shares(&[], &script("0.12 + 0")) else { return };
    assert!(whole.err.contains("Largest loss: tma_backend_bound 60.0%"), "{}", whole.err);
    let lacking = with_shares(&[], &script(r"1 \/ 0")).unwrap().err;
    assert!(
        !lacking.contains("<==") && lacking.contains("some shares of level 1 have no value"),
        "{lacking}"
    );
}

#[test]
fn the_table_ends_with_the_bottleneck_and_the_next_commands() {
    let Some(three) = table("--topdown --td-level=3 --no-inherit sleep 0") else { return };
    assert!(
        three.contains("Bottleneck: tma_backend_bound 60.0% > tma_memory_bound 45.0% > tma_dram_bound 40.0%"),
        "{three}"
    );
    assert!(line_after(&three, "Bottleneck").contains("came from memory"));
    assert_eq!(line_after(&three, "go deeper"), "evc stat --no-inherit --td-level 4 -- sleep 0");
    assert_eq!(
        line_after(&three, "find the code"),
        "evc record -e faults:P -F 4000 --no-inherit -- sleep 0 && evc report"
    );

    // Level 5 would be folded away below a node that is not flagged.
    let four = table("--td-level 4 true").unwrap();
    let deeper = line_after(&four, "go deeper");
    assert_eq!(deeper, "evc stat --td-level 4 -M tma_mem_latency_group -- true");
    let five = with_shares(&[], deeper).unwrap().err;
    assert!(
        outline(&five).contains(&"        some_latency".into()) && five.contains("No deeper level"),
        "{five}"
    );
}

#[test]
fn the_printed_commands_give_the_program_the_same_arguments() {
    let script = r#"
        echo 'printf "[%s]" "$@" >>seen; echo >>seen; exit 3' >program
        evc stat -o table --td-level 3 sh program '' "it's" '$HOME *' -- "$(printf -- '-a\033[2J\n%%\377b')"
        grep -q "$(printf '\033')" table && exit 1
        grep '^   evc record' table | grep -q '; evc report$' || exit 1
        grep '^   evc ' table | sed 's/; evc report$//' >commands
        sh commands
        echo $(grep -ac HOME seen) $(sort -u seen | grep -ac HOME) $(sort -u seen | wc -l)"#;
    let Some(ran) = with_shares(&[], script) else { return };
    assert_eq!(ran.out, "3 1 2\n", "{}", ran.err);
}

#[test]
fn intervals_and_cpus_have_a_line_each_under_one_heading() {
    let Some(intervals) = table("--td-level 2 -I 20 --interval-count 3 sleep 0.2") else { return };
    let lines =
        Vec::from_iter(intervals.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")));
    assert_eq!(
        lines[0],
        "time tma_backend_bound tma_bad_speculation tma_frontend_bound tma_retiring bottleneck"
    );
    assert_eq!(lines.len(), 4, "{intervals}");
    let values = " 60.0% ! 10.0% 12.0% 18.0% tma_backend_bound 60.0% > tma_memory_bound 45.0%";
    assert!(lines[1..].iter().all(|line| line.ends_with(values)), "{intervals}");

    if can_count_system_wide() {
        let cpus = evc::Machine::live().unwrap().online_cpus().unwrap().len();
        let rows = table("--td-level 2 -a -A true").unwrap();
        assert_eq!(rows.lines().filter(|line| line.starts_with(" CPU")).count(), cpus, "{rows}");
        assert_eq!(rows.matches("tma_retiring").count(), 1);
    }
}

#[test]
fn scripts_and_perf_get_every_node_and_no_advice() {
    for command in ["evc stat -x,", "evc stat -j", "evc stat --format jsonl", "perf stat"] {
        let Some(ran) = with_shares(&[], &format!("{command} --topdown --td-level 5 true")) else { return };
        assert!(
            NODES.iter().all(|node| ran.err.contains(node.0)) && !ran.err.contains("evc record"),
            "{}",
            ran.err
        );
    }
}
