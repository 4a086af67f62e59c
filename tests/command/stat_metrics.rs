//! Metrics in `evc stat`, on the running kernel. Their event is a breakpoint, whose true count is known.

use serde_json::Value;

use crate::common::needs::{can_count, can_count_system_wide};
use crate::run::{STORES, column, said, shell};

const FIFTY: &str = "stores 50";

/// The output of `evc stat`, or `None` after a skip. `W` in `options` stands for the event `STORES`.
fn stat(options: &str, command: &str) -> Option<String> {
    let ran = can_count().then(|| shell(&format!("evc stat {} {command}", options.replace('W', STORES))))?;
    assert_eq!(ran.status, 0, "{options}: {}", ran.err);
    Some(ran.err)
}

/// The objects of `-j` that have a metric.
fn metrics(options: &str, command: &str) -> Option<Vec<Value>> {
    let text = stat(&format!("-j {options}"), command)?;
    let rows =
        text.lines().filter(|line| line.starts_with('{')).map(|line| serde_json::from_str(line).unwrap());
    Some(rows.filter(|row: &Value| row.get("metric-state").is_some()).collect())
}

#[test]
fn a_metric_is_in_perfs_columns_beside_its_event() {
    let Some(csv) = stat("-x, --define 'half[B]=W / 2' --define 'twice=4 * half'", FIFTY) else { return };
    let rows: Vec<Vec<&str>> = csv.lines().map(|line| line.split(',').collect()).collect();
    assert_eq!([&rows[0][..3], &rows[0][4..]].concat(), ["50", "", STORES, "100.00", "25.000", "B  half"]);
    assert_eq!(rows[1..], [["", "", "", "", "", "100.000", "twice"]]);
}

#[test]
fn without_a_value_there_is_a_cause() {
    let options = "--define 'a=1 / (W - 50)' --define 'b=d_ratio(W, 0)' --define c=no_such_event --define 'd=W * 1e308'";
    let Some(rows) = metrics(options, FIFTY) else { return };
    assert!(rows.iter().all(|row| row["metric-value"] == "none"), "{rows:?}");
    let cause =
        |name: &str| rows.iter().find(|row| row["metric-unit"] == name).unwrap()["metric-cause"].to_string();
    assert!(cause("a").contains("- 50` is zero") && cause("b").contains("is zero"));
    assert!(cause("c").contains("no_such_event") && cause("d").contains("too large"));
    assert!(stat(&format!("-x, {options}"), FIFTY).unwrap().contains("no value for `b`"));
    assert_eq!(shell("evc stat --strict --define a=cs --define b=no_such_event true").status, 1);
}

#[test]
fn a_branch_that_is_not_taken_may_divide_by_zero() {
    let Some(rows) = metrics("--define 'a=W % 7 if W > 1 else W / 0'", FIFTY) else { return };
    assert_eq!([&rows[0]["metric-value"], &rows[0]["metric-state"]], ["1.000000", "exact"]);
}

#[test]
fn a_share_past_100_is_printed_and_marked() {
    let Some(table) = stat("--metric-only --define 'fair[%]=W' --define 'odd[%]=3 * W'", FIFTY) else {
        return;
    };
    let lines: Vec<&str> = table.lines().map(str::trim).filter(|line| line.contains('%')).collect();
    assert_eq!(lines, ["50.0 % fair", "150.0 % odd  (implausible: it is outside 0 to 100%)"]);
}

#[test]
fn runs_are_averaged_and_intervals_add_up() {
    // The three runs make 10, 20 and 30 stores. The standard error of their mean is 10 / sqrt(3).
    let growing = "sh -c 'echo >>runs; stores $(($(wc -l <runs) * 10))'";
    let Some(csv) = stat("-x, -r 3 --metric-only --define 'a=W'", growing) else { return };
    assert_eq!(csv, "a,a variance,\n20.000,28.87%,\n");

    let rows = metrics("-I 20 --define 'a=W'", &format!("sh -c '{FIFTY}; sleep 0.1; {FIFTY}'")).unwrap();
    let value = |row: &Value| row["metric-value"].as_str().unwrap().parse::<f64>().unwrap();
    assert!(rows.len() > 2);
    assert_eq!(rows.iter().map(value).sum::<f64>(), 100.0);
}

#[test]
fn literals_describe_the_row() {
    if !can_count_system_wide() {
        return;
    }
    let Some(rows) = metrics("-a -A --define 'a=#num_cpus_online + 0 * cs'", "true") else { return };
    assert_eq!(rows.len(), evc::Machine::live().unwrap().online_cpus().unwrap().len());
    assert!(rows.iter().all(|row| row["metric-value"] == "1.000000"), "{rows:?}");
}

#[test]
fn an_event_of_a_formula_is_listed_once_and_one_written_twice_twice() {
    let Some(csv) = stat("-x, -e W,W --define 'a=W + 1' -M a", FIFTY) else { return };
    let values: Vec<&str> = csv.lines().map(|line| line.split(',').nth(5).unwrap()).collect();
    assert_eq!(values, ["51.000", ""]);
}

#[test]
fn passes_need_a_command_and_no_intervals() {
    for options in ["-a --no-multiplex", "--no-multiplex -I 10 true", "-M CPUs_utilized -e cs,cs -G a,b true"]
    {
        assert_eq!(shell(&format!("evc stat {options}")).status, 2, "{options}");
    }
}

#[test]
fn an_implausible_value_is_marked_in_every_file() {
    let script = |layout| {
        format!(
            "evc stat {layout} --metric-only -o log --define 'a[%]=150 + 0 * faults:u' true 2>/dev/null; cat log >&2"
        )
    };
    let Some(json) = said(&script("-j")) else { return };
    let line: Value = serde_json::from_str(&json).unwrap();
    assert_eq!((&line["state"], &line["implausible"][0]), (&"implausible".into(), &"%  a".into()));
    let csv = said(&script("-x,")).unwrap();
    assert!(csv.starts_with("%  a,\n150.000,\n# warning: implausible"), "{csv}");
}

#[test]
fn each_cpu_has_its_own_user_time() {
    if !can_count_system_wide() {
        return;
    }
    let cpus = Vec::from_iter(evc::Machine::live().unwrap().online_cpus().unwrap().iter());
    let csv = said("evc stat -x, -a -A -e user_time sleep 0.05").unwrap();
    assert_eq!(column(&csv, 0), Vec::from_iter(cpus.iter().map(|cpu| format!("CPU{cpu}"))));
}
