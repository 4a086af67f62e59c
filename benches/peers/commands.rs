//! Whole runs of the command.

use std::process::{Command, Stdio};
use std::{env, fs};

use nix::sys::resource::{UsageWho, getrusage};

use crate::floors;
use crate::timing::{
    EVC, HERE, MODEL, SCRATCH, compare, cpu_time, evc, median, numbers, on_model, perf, processes,
};

pub fn parse() {
    const EVENT: &str = "mem_load_retired.l3_miss";
    let by_model = ["parse", "--machine", MODEL, EVENT];
    let commands = [Command::new("/bin/true"), evc(&by_model), on_model(evc(&["parse", EVENT]))];
    let [nothing, model, sysfs] = processes(1000, commands).map(Option::unwrap);
    let mut parent = Command::new(env::current_exe().unwrap());
    let kibibytes = numbers(parent.arg("memory-of").arg(EVC).args(by_model)).unwrap()[0];
    println!(
        "evc parse: {model:.2} ms ({:.2}x as long as /bin/true), from sysfs {sysfs:.2} ms ({:.2}x){}, {:.1} MiB",
        model / nothing,
        sysfs / nothing,
        floors::at_most(sysfs / nothing, floors::PARSE_OVER_TRUE),
        kibibytes / 1024.0
    );
}

/// In a fresh process: prints a command's peak resident size in KiB.
pub fn memory_of(program: &str, arguments: &[&str]) {
    Command::new(program).args(arguments).stdout(Stdio::null()).status().unwrap();
    println!("{}", getrusage(UsageWho::RUSAGE_CHILDREN).unwrap().max_rss());
}

pub fn stat() {
    let arguments = ["stat", "-e", "task-clock", "true"];
    compare("evc stat", processes(300, [evc(&arguments), perf(&arguments)]), Some(floors::STAT));
}

pub fn list() {
    let commands = [evc(&["list", "--machine", MODEL]), on_model(evc(&["list"])), on_model(perf(&["list"]))];
    let [model, sysfs, theirs] = processes(51, commands);
    compare("evc list --machine", [model, theirs], Some(floors::LIST));
    compare("evc list from sysfs", [sysfs, theirs], Some(floors::LIST));
}

pub fn topdown() {
    let (source, kernel) =
        (format!("{HERE}/../../tests/lab/fake_kernel.c"), format!("{SCRATCH}/fake_kernel.so"));
    if numbers(Command::new("cc").args(["-O1", "-shared", "-fPIC", &source, "-ldl", "-o", &kernel])).is_none()
    {
        return println!("stat -M TopdownL3: skipped, since the fake kernel cannot be built");
    }
    let arguments = ["stat", "-a", "-M", "TopdownL3", "true"];
    let mut commands = [evc(&arguments), perf(&arguments)].map(on_model);
    commands.iter_mut().for_each(|command| _ = command.env("LD_PRELOAD", &kernel));
    compare("stat -a -M TopdownL3 over the fake kernel", processes(21, commands), Some(floors::TOPDOWN));
}

pub fn intervals() {
    let events = ["cs,faults,migrations,minor-faults,cpu-clock"; 4].join(",");
    let arguments = ["stat", "-a", "-I", "10", "-e", &events, "sleep", "2"];
    let turns: Vec<[Option<f64>; 2]> =
        (0..5).map(|_| [evc(&arguments), perf(&arguments)].map(cpu_time)).collect();
    let times = [0, 1].map(|who| turns.iter().map(|turn| turn[who]).collect::<Option<_>>().map(median));
    compare("CPU time of stat -a -I 10 with 20 events, for 2 s", times, None);
}

pub fn split() {
    let commands = [5000, 50_000].map(|count| {
        let file = format!("{SCRATCH}/{count}.events");
        let codes: Vec<String> = (0..count).map(|number| format!("r{:x}c4", number % 255 + 1)).collect();
        fs::write(&file, format!("{{{}}}", codes.join(","))).unwrap();
        evc(&["check", "--split", "--machine", MODEL, "-f", &file])
    });
    let [few, many] = processes(5, commands).map(Option::unwrap);
    println!("check --split of 50,000 events: {many:.0} ms, {:.1}x the time of 5,000", many / few);
}
