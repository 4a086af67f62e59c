//! What `evc stat` prints, and where.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::common::needs::can_count;
use crate::run::{STORES, column, evc, finish, said};

#[test]
fn columns_and_keys_are_perfs() {
    if !can_count() {
        return;
    }
    let stat = |options| said(&format!("evc stat {options} -e {STORES} stores 50")).unwrap();
    let cells = |options| stat(options).trim_end().split(',').map(String::from).collect::<Vec<_>>();
    let plain = cells("-x,");
    assert_eq!([&plain[..3], &plain[4..]].concat(), ["50", "", STORES, "100.00", "", ""]);
    assert_eq!(cells("-x, -r 3")[..4], ["50", "", STORES, "0.00%"]);
    assert!(cells("-x, --per-thread")[0].starts_with("stores-"));

    let mut row: Value = serde_json::from_str(&stat("-j")).unwrap();
    assert!(row["event-runtime"].take().as_u64() > Some(0));
    let expected = json!({
        "counter-value": "50.000000", "unit": "", "event": STORES, "event-runtime": null,
        "pcnt-running": 100.0, "state": "exact"
    });
    assert_eq!(row, expected);
}

#[test]
fn names_stay_text() {
    if can_count() {
        let name = |format, name| {
            finish(&mut evc(&["stat", format, "-e", &format!("faults/name='{name}'/u"), "true"])).err
        };
        assert!(name("-x,", "=1,\"a\"").contains(",\"'=1,\"\"a\"\"\","));
        assert!(name("-j", "a\\\u{9b}").contains(r#""a\\\u009b""#));
        assert!(name("-i", "a\u{9b}").contains("a\\u{9b}"));
    }
}

#[test]
fn intervals_are_printed_until_ctrl_c() {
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
fn rates_go_by_what_an_event_is() {
    let events = "faults/name=task-clock,no-inherit/u,task-clock/no-inherit/u,faults:u";
    let Some(csv) = said(&format!("evc stat -x, -e {events} true")) else { return };
    let labels = column(&csv, 6);
    assert!(labels[0].ends_with("/sec") && labels[1] == "CPUs utilized", "{csv}");
    assert_eq!(labels[2], "", "the faults of children have no rate by a clock without children");
}

#[test]
fn counts_go_where_they_are_sent() {
    let script = "evc stat -x:: -e cpu-clock:u -o log true; evc stat -x:: -e faults:u -o log --append true
        evc stat -x:: -e task-clock:u --log-fd 7 true 7>>log; evc stat --quiet -e faults:u true; evc stat -x:: -e dummy:u -o - true; ls >&2; cat log >&2";
    let Some(text) = said(script) else { return };
    let names: Vec<_> = text.lines().map(|line| line.split("::").nth(2).unwrap_or(line)).collect();
    assert_eq!(names, ["dummy:u", "log", "cpu-clock:u", "faults:u", "task-clock:u"]);
}

#[test]
fn intervals_can_be_counted_and_summed_up() {
    let Some(csv) = said("evc stat -x, -a -I 10 --interval-count 3 --summary -e duration_time") else {
        return;
    };
    let times: Vec<u64> = column(&csv, 1).iter().map(|time| time.parse().unwrap()).collect();
    assert_eq!((column(&csv, 0)[3], times[..3].iter().sum::<u64>(), times.len()), ("summary", times[3], 4));
    let csv = said("evc stat -x, --hide-zero-events -e dummy:u,faults:u true").unwrap();
    assert_eq!(column(&csv, 2), ["faults:u"]);
}

#[test]
fn the_table_ends_with_the_times_that_scripts_search_for() {
    let Some(table) = said("evc stat -e cs true") else { return };
    let words: Vec<_> =
        table.lines().filter_map(|line| line.split_once(" seconds ")).map(|(_, words)| words).collect();
    assert_eq!(words, ["time elapsed", "user", "sys"]);
}
