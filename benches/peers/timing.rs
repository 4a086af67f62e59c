//! Runs and times evc and its peers.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, fs};

use evc::Machine;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use crate::floors;

pub const MODEL: &str = "sapphirerapids";
pub const EVC: &str = env!("CARGO_BIN_EXE_evc");
pub const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/peers");
pub const SCRATCH: &str = env!("CARGO_TARGET_TMPDIR");

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Nanoseconds for each call of `work`, in the best of some rounds.
pub fn best(rounds: usize, calls: usize, mut work: impl FnMut()) -> f64 {
    let round = |_| {
        let start = Instant::now();
        (0..calls).for_each(|_| work());
        start.elapsed().as_nanos() as f64 / calls as f64
    };
    (0..rounds).map(round).fold(f64::INFINITY, f64::min)
}

/// The command in an environment variable, or else `default`.
pub fn peer(variable: &str, default: &str) -> Command {
    let words = env::var(variable).unwrap_or(default.into());
    let mut command = Command::new(words.split(' ').next().unwrap());
    command.args(words.split(' ').skip(1));
    command
}

/// Makes `command` read the model in place of this machine.
pub fn on_model(mut command: Command) -> Command {
    let cpuid = Machine::model(MODEL).unwrap().cpuid().unwrap().to_owned();
    command
        .env("SYSFS_PATH", format!("{SCRATCH}/sys"))
        .env("TRACEFS_PATH", format!("{SCRATCH}/sys/kernel/tracing"))
        .env("PERF_CPUID", cpuid);
    command
}

pub fn with(mut command: Command, arguments: &[&str]) -> Command {
    command.args(arguments);
    command
}

pub fn numbers(command: &mut Command) -> Option<Vec<f64>> {
    let output = command.stderr(Stdio::null()).output().ok().filter(|output| output.status.success())?;
    String::from_utf8(output.stdout).ok()?.split_whitespace().map(|word| word.parse().ok()).collect()
}

/// The median milliseconds of each command. The commands alternate, so that noise affects them equally.
pub fn processes<const N: usize>(runs: usize, mut commands: [Command; N]) -> [Option<f64>; N] {
    let mut times = [(); N].map(|()| Some(Vec::new()));
    for _ in 0..runs {
        for (command, times) in commands.iter_mut().zip(&mut times) {
            let start = Instant::now();
            // Cargo's library path would send the loader through several folders for each library.
            match command.env_remove("LD_LIBRARY_PATH").stdout(Stdio::null()).stderr(Stdio::null()).status() {
                Ok(status) if status.success() => {
                    times.iter_mut().for_each(|times| times.push(start.elapsed().as_secs_f64() * 1e3))
                }
                _ => *times = None,
            }
        }
    }
    times.map(|times| times.map(median))
}

/// The milliseconds of CPU time that `command` takes.
pub fn cpu_time(mut command: Command) -> Option<f64> {
    let so_far = || {
        let usage = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap();
        (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e3
    };
    let before = so_far();
    let status = command.stdout(Stdio::null()).stderr(Stdio::null()).status().ok()?;
    status.success().then(|| so_far() - before)
}

/// Words the peer's time and evc's speed-up, and judges the speed-up if it has a floor.
pub fn against(ours: f64, peer: &str, theirs: Option<f64>, unit: &str, floor: Option<f64>) -> String {
    let Some(theirs) = theirs else { return format!("{peer} skipped") };
    let speed_up = theirs / ours;
    let verdict = floor.map_or(String::new(), |floor| floors::at_least(speed_up, floor));
    format!("{peer} {theirs:.2} {unit} (evc is {speed_up:.1}x as fast){verdict}")
}

pub fn write_model() {
    let snapshot: serde_json::Value =
        serde_json::from_str(&Machine::model(MODEL).unwrap().snapshot().unwrap().0).unwrap();
    for (path, content) in snapshot["files"].as_object().unwrap() {
        let path = Path::new(SCRATCH).join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content.as_str().unwrap()).unwrap();
    }
}

pub fn evc(arguments: &[&str]) -> Command {
    with(Command::new(EVC), arguments)
}

pub fn perf(arguments: &[&str]) -> Command {
    with(peer("EVC_BENCH_PERF", "perf"), arguments)
}

/// Prints how evc's time compares with perf's.
pub fn compare(what: &str, times: [Option<f64>; 2], floor: Option<f64>) {
    match times {
        [Some(ours), theirs] => {
            println!("{what}: {ours:.2} ms, {}", against(ours, "perf", theirs, "ms", floor))
        }
        _ => println!("{what}: skipped, since it fails here"),
    }
}
