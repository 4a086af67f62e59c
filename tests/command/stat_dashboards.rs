//! `evc stat --format`: JSON records, and the file for Prometheus.

use std::time::SystemTime;

use serde_json::{Value, json};

use crate::common::needs::{can_count, can_count_system_wide};
use crate::run::{STORES, said, shell};

fn records(options: &str) -> Option<Vec<Value>> {
    let text = said(&format!("evc stat --format jsonl {options}"))?;
    Some(
        text.lines()
            .filter(|line| !line.starts_with('#'))
            .map(|line| serde_json::from_str(line).unwrap())
            .collect(),
    )
}

#[test]
fn a_record_has_plain_keys_and_numbers() {
    let Some(rows) = records(&format!("-e {STORES},cs:u --define 'half[x]={STORES} / 2' stores 7")) else {
        return;
    };
    let cells = |row: &Value| json!(["name", "kind", "value", "count", "unit", "state"].map(|key| &row[key]));
    assert_eq!(
        Vec::from_iter(rows.iter().map(cells)),
        [
            json!([STORES, "event", 7.0, 7, "", "exact"]),
            json!(["cs:u", "event", null, null, "", "never-scheduled"]),
            json!(["half", "metric", 3.5, null, "x", "exact"]),
        ]
    );
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    assert!((now - 600.0..now).contains(&rows[0]["timestamp"].as_f64().unwrap()));
}

#[test]
fn a_record_has_its_place() {
    if !can_count_system_wide() {
        return;
    }
    let first = evc::Machine::live().unwrap().online_cpus().unwrap().iter().next().unwrap();
    assert_eq!(records("-a -A -e cs true").unwrap()[0]["cpu"], first);
    assert!(records("-a --per-socket -e cs true").unwrap()[0]["socket"].as_str().unwrap().starts_with('S'));
}

#[test]
fn a_prometheus_counter_goes_on_from_one_interval_to_the_next() {
    let options = format!("--format prometheus -o file -I 20 -e {STORES} --define 'last={STORES}'");
    let Some(text) =
        said(&format!("evc stat {options} sh -c 'stores 5; sleep 0.1; stores 6; sleep 0.3'; cat file >&2"))
    else {
        return;
    };
    let samples =
        Vec::from_iter(text.lines().filter(|line| line.contains("_total{") || line.contains("_value{")));
    assert_eq!(
        samples,
        [&format!(r#"evc_event_total{{event="{STORES}"}} 11"#), r#"evc_metric_value{metric="last"} 0"#]
    );
}

#[test]
fn a_prometheus_file_that_cannot_be_written_stops_the_run_before_it_starts() {
    if !can_count() {
        return;
    }
    for (options, status) in [("", 2), ("-o absent/file", 1), ("-o .", 1), ("-o file --append", 2)] {
        let ran = shell(&format!("evc stat --format prometheus {options} echo started"));
        assert_eq!((ran.status, &*ran.out), (status, ""), "{options}: {}", ran.err);
    }
}
