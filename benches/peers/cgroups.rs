//! Many cgroups, which need root.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{fs, thread};

use crate::floors;
use crate::timing::{compare, cpu_time, evc, median, perf, processes};

const COUNT: usize = 200;

/// Cgroups that are removed on drop.
struct Cgroups {
    root: PathBuf,
    /// The number of the oldest.
    first: usize,
}

fn name(number: usize) -> String {
    format!("evc-bench-{number}")
}

impl Cgroups {
    fn make() -> Option<Cgroups> {
        let mounts = fs::read_to_string("/proc/mounts").ok()?;
        let root = mounts.lines().find(|line| line.contains(" cgroup2 "))?.split(' ').nth(1)?;
        let made = Cgroups { root: root.into(), first: 0 };
        (0..COUNT).all(|number| fs::create_dir_all(made.root.join(name(number))).is_ok()).then_some(made)
    }

    fn replace_oldest(&mut self) {
        fs::remove_dir(self.root.join(name(self.first))).unwrap();
        fs::create_dir(self.root.join(name(self.first + COUNT))).unwrap();
        self.first += 1;
    }
}

impl Drop for Cgroups {
    fn drop(&mut self) {
        (self.first..self.first + COUNT)
            .for_each(|number| drop(fs::remove_dir(self.root.join(name(number)))));
    }
}

pub fn fixed() {
    let Some(_made) = Cgroups::make() else {
        return println!("200 cgroups: skipped, since this user cannot make them");
    };
    let names = Vec::from_iter((0..COUNT).map(name)).join(",");
    let arguments = ["stat", "-a", "-e", "sched:sched_switch", "--for-each-cgroup", &names, "true"];
    compare("a tracepoint on 200 cgroups", processes(11, [evc(&arguments), perf(&arguments)]), None);
}

/// The descriptors and the anonymous KiB of a process.
fn footprint(process: u32) -> (usize, String) {
    let folder = Path::new("/proc").join(process.to_string());
    let status = fs::read_to_string(folder.join("status")).unwrap();
    let memory = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap().trim().to_owned();
    (fs::read_dir(folder.join("fd")).unwrap().count(), memory)
}

pub fn coming_and_going() {
    let Some(mut made) = Cgroups::make() else {
        return println!("changing cgroups: skipped, since this user cannot make them");
    };
    let watch = |program: fn(&[&str]) -> Command, period: &str, intervals: &str| {
        let events = ["-e", "cpu-clock,cs,faults,migrations", "--for-each-cgroup", "^evc-bench-"];
        program(&[&["stat", "-a", "-x,", "-I", period, "--interval-count", intervals], &events[..]].concat())
    };
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..3 {
        theirs.push(cpu_time(watch(perf, "1000", "10")));
        let timed = thread::spawn(move || cpu_time(watch(evc, "1000", "10")));
        while !timed.is_finished() {
            made.replace_oldest();
            thread::sleep(Duration::from_millis(100));
        }
        ours.push(timed.join().unwrap());
    }
    let times = [ours, theirs].map(|times| times.into_iter().collect::<Option<_>>().map(median));
    compare(
        "CPU time for 10 s of 200 cgroups, ten replaced each second under evc only",
        times,
        Some(floors::CGROUPS),
    );

    let mut child = watch(evc, "100", "0").stderr(Stdio::null()).spawn().unwrap();
    let mut replace = |count| {
        for _ in 0..count {
            made.replace_oldest();
            thread::sleep(Duration::from_millis(5));
        }
        thread::sleep(Duration::from_millis(250));
        footprint(child.id())
    };
    println!(
        "  descriptors and memory after 400 replacements: {:?}; after 2,000: {:?}",
        replace(400),
        replace(1600)
    );
    child.kill().and_then(|()| child.wait()).unwrap();
}
