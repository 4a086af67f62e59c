//! `evc compare`: how often it raises a false alarm, and its figures beside hyperfine's.

use std::fs;

use serde_json::Value;

use crate::floors;
use crate::timing::{SCRATCH, evc, median, peer, with};

fn document(arguments: &[&str]) -> Value {
    let mut command = with(evc(&["compare", "--json"]), arguments);
    serde_json::from_slice(&command.env_remove("LD_LIBRARY_PATH").output().unwrap().stdout).unwrap()
}

pub fn false_alarms() {
    let has_alarm = |_: &usize| {
        let changes = document(&["-r", "20", "/bin/true", "/bin/true"])["changes"].take();
        changes.as_array().unwrap().iter().any(|change| change["verdict"] != "unclear")
    };
    let alarms = (0..200).filter(has_alarm).count() as f64;
    println!(
        "200 comparisons of /bin/true with itself: {alarms} with an alarm{}",
        floors::at_most(alarms, floors::FALSE_ALARMS)
    );
}

/// hyperfine's mean for `/bin/true` in seconds, if it is installed.
fn hyperfine_mean() -> Option<f64> {
    let file = format!("{SCRATCH}/hyperfine.json");
    let mut hyperfine = with(
        peer("EVC_BENCH_HYPERFINE", "hyperfine"),
        &["-N", "-r", "200", "--export-json", &file, "/bin/true"],
    );
    hyperfine.env_remove("LD_LIBRARY_PATH").output().ok().filter(|output| output.status.success())?;
    serde_json::from_slice::<Value>(&fs::read(file).ok()?).ok()?["results"][0]["mean"].as_f64()
}

pub fn beside_hyperfine() {
    let (mut ours, mut theirs, mut memory) = (Vec::new(), Vec::new(), Value::Null);
    for _ in 0..9 {
        let mut measures = document(&["-r", "200", "/bin/true"])["commands"][0]["measures"].take();
        ours.extend(measures[0]["mean"].as_f64());
        memory = measures[3].take();
        theirs.extend(hyperfine_mean());
    }
    let (ours, kibibytes) = (median(ours), memory["mean"].as_f64().unwrap() / 1024.0);
    print!(
        "evc compare /bin/true: {:.0} µs and {kibibytes:.0} KiB ({}), ",
        ours * 1e6,
        memory["state"].as_str().unwrap()
    );
    if theirs.is_empty() {
        return println!("hyperfine skipped");
    }
    let theirs = median(theirs);
    let apart = 100.0 * (ours / theirs - 1.0).abs();
    println!(
        "hyperfine {:.0} µs, {apart:.0}% apart{}",
        theirs * 1e6,
        floors::at_most(apart, floors::PERCENT_FROM_HYPERFINE)
    );
}
