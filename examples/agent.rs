//! A monitoring agent: `agent EVENT_FILE PARENT_CGROUP SECONDS [LINES]`
//!
//! It counts the file's events in each child of the parent cgroup, such as `/sys/fs/cgroup/system.slice`, as those
//! come and go, and prints one line of JSON an interval. An event that this machine lacks costs only itself, so one
//! file serves a whole fleet.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use evc::{Counters, Counts, EventList, Input, Machine, Plan, Target};

struct Watched {
    counters: Counters,
    earlier: Counts,
}

impl Watched {
    fn start(events: &EventList, cgroup: &Path) -> Result<Watched, evc::Error> {
        let mut counters = Plan::counting(events, &Target::cgroup(cgroup))?.open()?;
        counters.notes().iter().for_each(|note| eprintln!("{note}"));
        counters.enable()?;
        Ok(Watched { earlier: counters.read()?, counters })
    }

    /// What was counted since the last call.
    fn interval(&mut self) -> Result<Counts, evc::Error> {
        let now = self.counters.read()?;
        let interval = now.since(&self.earlier);
        self.earlier = now;
        Ok(interval)
    }
}

/// Starts on the cgroups that are new in `parent`, and lets go of those that are gone.
fn update(
    watched: &mut BTreeMap<PathBuf, Watched>,
    events: &EventList,
    parent: &Path,
) -> Result<(), Box<dyn Error>> {
    watched.retain(|cgroup, _| cgroup.is_dir());
    for entry in fs::read_dir(parent)? {
        let cgroup = entry?.path();
        if cgroup.is_dir() && !watched.contains_key(&cgroup) {
            match Watched::start(events, &cgroup) {
                Ok(new) => drop(watched.insert(cgroup, new)),
                // It went away while it was being opened.
                Err(_) if !cgroup.is_dir() => {}
                Err(error) => return Err(error.into()),
            }
        }
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [file, parent, seconds, rest @ ..] = &arguments[..] else {
        return Err("usage: agent EVENT_FILE PARENT_CGROUP SECONDS [LINES]".into());
    };
    let period = Duration::try_from_secs_f64(seconds.parse()?)?;
    let lines: u32 = rest.first().map_or(Ok(u32::MAX), |lines| lines.parse())?;

    let (events, errors) = Machine::live()?.compile_leniently([Input::file(file, File::open(file)?)?]);
    errors.iter().for_each(|error| eprintln!("{error}"));
    let events = events.ok_or("this machine has none of the events")?;

    let (mut watched, start) = (BTreeMap::new(), Instant::now());
    for line in 1..=lines {
        update(&mut watched, &events, Path::new(parent))?;
        std::thread::sleep((period * line).saturating_sub(start.elapsed()));
        let mut cgroups = BTreeMap::new();
        for (cgroup, own) in &mut watched {
            cgroups.insert(cgroup.to_string_lossy(), own.interval()?);
        }
        let report = serde_json::json!({ "seconds": start.elapsed().as_secs_f64(), "cgroups": cgroups });
        writeln!(io::stdout(), "{report}")?;
    }
    Ok(())
}
