//! The recorder's own CPU time, and the samples that it loses.

use std::fs::{self, File};
use std::io::BufReader;
use std::process::{Child, Command, Stdio};

use linux_perf_data::linux_perf_event_reader::EventRecord;
use linux_perf_data::{PerfFileReader, PerfFileRecord};

use crate::floors;
use crate::timing::{HERE, SCRATCH, compare, cpu_time, evc, median, numbers, perf};

/// A workload that is killed on drop. The recorders attach to it, so its time is not among their children's.
struct Workload(Child);

impl Drop for Workload {
    fn drop(&mut self) {
        _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

struct Turn {
    milliseconds: f64,
    samples: u64,
    lost: u64,
}

fn turn(mut recorder: Command, file: &str) -> Option<Turn> {
    // Both recorders keep programs in a build-id cache under the home folder.
    recorder.env("HOME", SCRATCH);
    _ = fs::remove_file(file);
    let mut turn = Turn { milliseconds: cpu_time(recorder)?, samples: 0, lost: 0 };
    let PerfFileReader { mut perf_file, mut record_iter } =
        PerfFileReader::parse_file(BufReader::new(File::open(file).ok()?)).ok()?;
    while let Some(record) = record_iter.next_record(&mut perf_file).ok()? {
        let PerfFileRecord::EventRecord { record, .. } = record else { continue };
        match record.parse() {
            Ok(EventRecord::Sample(_)) => turn.samples += 1,
            Ok(EventRecord::Lost(loss)) => turn.lost += loss.count,
            _ => {}
        }
    }
    Some(turn)
}

pub fn record() {
    const WHAT: &str = "CPU time of record -g -F 20000, for 2 s";
    let (spin, file) = (format!("{SCRATCH}/spin"), format!("{SCRATCH}/bench.data"));
    let source = format!("{HERE}/../../tests/workloads/spin.c");
    let built = numbers(Command::new("cc").args(["-O1", "-fno-omit-frame-pointer", &source, "-o", &spin]));
    let start = |_| Command::new(&spin).arg("300000000000").stdin(Stdio::null()).spawn().ok();
    let Some(workload) = built.and_then(start).map(Workload) else {
        return println!("{WHAT}: skipped, since the workload cannot be built");
    };
    let process = workload.0.id().to_string();
    let arguments =
        ["record", "-g", "-F", "20000", "-e", "cpu-clock", "-o", &file, "-p", &process, "sleep", "2"];
    let rounds: Vec<[Option<Turn>; 2]> =
        (0..5).map(|_| [evc(&arguments), perf(&arguments)].map(|recorder| turn(recorder, &file))).collect();

    let turns =
        [0, 1].map(|who| rounds.iter().map(|round| round[who].as_ref()).collect::<Option<Vec<&Turn>>>());
    let time = |turns: &Vec<&Turn>| median(turns.iter().map(|turn| turn.milliseconds).collect());
    compare(WHAT, turns.each_ref().map(|turns| turns.as_ref().map(time)), Some(floors::RECORD));
    for (name, turns) in ["evc", "perf"].into_iter().zip(turns) {
        let Some(turns) = turns else { continue };
        let total = |count: fn(&&Turn) -> u64| turns.iter().map(count).sum::<u64>();
        println!(
            "  {name} wrote {} samples and lost {}",
            total(|turn| turn.samples),
            total(|turn| turn.lost)
        );
    }
}
