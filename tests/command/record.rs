//! `evc record` on the running kernel, with its files read by linux-perf-data.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
use std::path::Path;
use std::process::{Command, Output};

use linux_perf_data::linux_perf_event_reader::{EventRecord, Mmap2FileId, RecordType};
use linux_perf_data::{PerfFileReader, PerfFileRecord};
use tempfile::TempDir;

use crate::common::needs::{KERNEL, can_count, can_count_tracepoints, has_strace, skip};
use crate::run::{STORES, build, build_stores, program};

const WRITES: &str = "-e syscalls:sys_enter_write dd if=/dev/zero of=/dev/null status=none";
/// A breakpoint that `stores` never hits.
const NO_STORES: &str = "mem:0x10000008:w:u";

/// A folder to record in, which holds only the workload `stores`. `None` means that this system forbids recording.
fn folder() -> Option<TempDir> {
    let folder = can_count().then(|| tempfile::tempdir().unwrap())?;
    build_stores(folder.path());
    Some(folder)
}

/// `evc record` with the arguments in `line`, which is split at spaces.
fn command(folder: &TempDir, line: &str) -> Command {
    let mut command = Command::new(program());
    command.arg("record").args(line.split(' ')).current_dir(folder.path());
    // Without a home, there is no build-id cache to write to.
    command.env_remove("HOME");
    command
}

fn record(folder: &TempDir, line: &str) -> String {
    let output = command(folder, line).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    said(&output)
}

fn said(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

/// The names of the files in `folder`, apart from `stores`.
fn listing(folder: &TempDir) -> Vec<String> {
    let entries = fs::read_dir(folder.path()).unwrap();
    let mut names: Vec<String> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.retain(|name| name != "stores");
    names.sort();
    names
}

#[derive(Default)]
struct Contents {
    names: Vec<String>,
    /// Keyed by the index of the event, as is `lost`.
    samples: BTreeMap<usize, u64>,
    lost: BTreeMap<usize, u64>,
    times: Vec<u64>,
    /// The name in each `COMM` record.
    commands: Vec<String>,
    /// Keyed by the mapped file's path.
    build_ids: BTreeMap<String, Vec<u8>>,
}

fn read(path: impl AsRef<Path>) -> Contents {
    contents(PerfFileReader::parse_file(File::open(path).unwrap()).unwrap())
}

fn contents(PerfFileReader { mut perf_file, mut record_iter }: PerfFileReader<impl Read>) -> Contents {
    let names =
        perf_file.event_attributes().iter().filter_map(|event| Some(event.name()?.to_owned())).collect();
    let mut contents = Contents { names, ..Contents::default() };
    while let Some(record) = record_iter.next_record(&mut perf_file).unwrap() {
        let PerfFileRecord::EventRecord { attr_index, record } = record else { continue };
        if record.record_type == RecordType::LOST_SAMPLES {
            let count = u64::from_ne_bytes(*record.data.as_slice().first_chunk().unwrap());
            *contents.lost.entry(attr_index).or_default() += count;
        }
        match record.parse().unwrap() {
            EventRecord::Sample(sample) => {
                *contents.samples.entry(attr_index).or_default() += 1;
                contents.times.extend(sample.timestamp);
            }
            EventRecord::Comm(comm) => {
                contents.commands.push(String::from_utf8_lossy(&comm.name.as_slice()).into())
            }
            EventRecord::Mmap2(mapping) => {
                if let Mmap2FileId::BuildId(id) = mapping.file_id {
                    contents.build_ids.insert(String::from_utf8_lossy(&mapping.path.as_slice()).into(), id);
                }
            }
            _ => {}
        }
    }
    contents
}

#[test]
fn each_sample_is_in_the_file_under_its_event() {
    if !can_count_tracepoints() {
        return;
    }
    let Some(folder) = folder() else { return };
    let summary = record(&folder, &format!("-e syscalls:sys_enter_sync {WRITES} count=50"));
    assert!(summary.contains(": 50 samples") && summary.contains(" 0 lost"), "{summary}");
    let contents = read(folder.path().join("perf.data"));
    assert_eq!(contents.names, ["syscalls:sys_enter_sync", "syscalls:sys_enter_write", "dummy:u"]);
    assert_eq!(contents.samples, BTreeMap::from([(1, 50)]));
    assert_eq!(record(&folder, &format!("-q {WRITES} count=1")), "");
}

#[test]
fn an_event_of_the_kernel_that_is_kept_to_user_space_says_why_it_has_no_samples() {
    let Some(folder) = folder() else { return };
    let summary = record(&folder, "-e cs:u -c 1 sleep 0.01");
    assert!(summary.contains("only in the kernel") && summary.contains(": 0 samples"), "{summary}");
    assert!(!command(&folder, "--strict -e cs:u -c 1 sleep 0.01").output().unwrap().status.success());
    let summary = record(&folder, &format!("--strict -e {NO_STORES} ./stores 50"));
    assert!(!summary.contains("warning") && summary.contains(": 0 samples"), "{summary}");
}

#[test]
fn lost_samples_are_booked_to_their_own_event() {
    let Some(folder) = folder() else { return };
    // While evc is stopped, the one-page ring buffer must overflow.
    let script = "kill -STOP $PPID; ./stores 5000; kill -CONT $PPID";
    let line = format!("-m 1 -e {NO_STORES},{STORES} sh -c");
    let output = command(&folder, &line).arg(script).output().unwrap();
    if said(&output).contains("too old to keep a total") {
        return skip(KERNEL, "this kernel does not say whose samples it lost");
    }
    let contents = read(folder.path().join("perf.data"));
    assert_eq!(contents.samples.get(&1).unwrap_or(&0) + contents.lost[&1], 5000);
    assert_eq!(contents.lost.get(&0), None);
}

#[test]
fn programs_have_their_build_ids_whether_they_start_or_already_run() {
    let Some(folder) = folder() else { return };
    for name in ["started", "running"] {
        let id = format!("-Wl,--build-id=0x{}", "5a".repeat(if name == "started" { 20 } else { 8 }));
        build(include_str!("../workloads/spin.c"), &folder.path().join(name), &[&id]);
    }
    let id_of = |name: &str| {
        let path = folder.path().canonicalize().unwrap().join(name);
        read(folder.path().join("perf.data")).build_ids.remove(path.to_str().unwrap())
    };
    record(&folder, "-e cpu-clock ./started");
    assert_eq!(id_of("started"), Some(vec![0x5a; 20]));

    let mut running = Command::new(folder.path().join("running")).arg("100000000000").spawn().unwrap();
    let attached = command(&folder, &format!("-e cpu-clock -p {} sleep 0.2", running.id())).output();
    running.kill().and_then(|()| running.wait()).unwrap();
    assert!(attached.unwrap().status.success());
    assert_eq!(id_of("running"), Some(vec![0x5a; 8]));
}

#[test]
fn times_come_from_the_chosen_clock() {
    let Some(folder) = folder() else { return };
    let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
    let before = now();
    record(&folder, "-k CLOCK_REALTIME -e faults -c 1 true");
    let times = read(folder.path().join("perf.data")).times;
    assert!(!times.is_empty() && times.iter().all(|time| (before..now()).contains(time)), "{times:?}");
}

#[test]
fn the_file_is_readable_after_a_kill_at_any_write() {
    let Some(folder) = folder() else { return };
    if !has_strace() {
        return;
    }
    let (path, mut counts) = (folder.path().join("perf.data"), Vec::new());
    for write in 1.. {
        let _ = fs::remove_file(&path);
        let mut traced = Command::new("strace");
        traced.args(["-o", "/dev/null", "-e", &format!("inject=pwrite64:signal=KILL:when={write}")]);
        traced.arg(program()).args(["record", "-N", "-e", STORES, "./stores", "50"]);
        let output = traced.current_dir(folder.path()).output().unwrap();
        // Before the first write there is no file yet.
        if write > 1 {
            counts.push(read(&path).samples.values().sum::<u64>());
        }
        if output.status.success() {
            break;
        }
        assert!(write < 500, "{output:?}");
    }
    assert!(counts.len() > 5 && counts.last() == Some(&50), "{counts:?}");
}

#[test]
fn a_link_stays_a_link() {
    let Some(folder) = folder() else { return };
    let at = |name| folder.path().join(name);
    fs::write(at("kept"), "earlier").unwrap();
    for (link, target) in [("to-file", "kept"), ("to-nothing", "made"), ("to-device", "/dev/null")] {
        symlink(target, at(link)).unwrap();
        record(&folder, &format!("-o {link} -e {STORES} ./stores 3"));
        assert_eq!(fs::read_link(at(link)).unwrap(), Path::new(target));
    }
    assert_eq!(listing(&folder), ["kept", "kept.old", "made", "to-device", "to-file", "to-nothing"]);
    assert_eq!(fs::read(at("kept.old")).unwrap(), b"earlier");
    assert_eq!([read(at("kept")).samples[&0], read(at("made")).samples[&0]], [3, 3]);
}

#[test]
fn standard_output_gets_the_recording_and_nothing_else() {
    let Some(folder) = folder() else { return };
    symlink("/proc/self/fd/1", folder.path().join("stdout")).unwrap();
    let out = File::create(folder.path().join("out")).unwrap();
    let output = command(&folder, "-o stdout -e faults:u seq 1000").stdout(out).output().unwrap();
    assert!(output.status.success() && said(&output).contains("\n1000\n"), "{output:?}");
    assert_eq!(listing(&folder), ["out", "stdout"]);
    assert!(folder.path().join("stdout").is_symlink());
    assert_eq!(read(folder.path().join("out")).names[0], "faults:u");
}

#[test]
fn what_is_no_regular_file_is_never_replaced_or_waited_for() {
    let Some(folder) = folder() else { return };
    fs::write(folder.path().join("earlier"), "earlier").unwrap();
    fs::create_dir(folder.path().join("folder")).unwrap();
    assert!(
        Command::new("mkfifo")
            .args(["fifo", "earlier.old"])
            .current_dir(folder.path())
            .status()
            .unwrap()
            .success()
    );
    for (name, cause) in
        [("fifo", "it is a pipe"), ("earlier", "not a regular file"), ("folder", "directory")]
    {
        let output = command(&folder, &format!("-o {name} -e cpu-clock touch ran")).output().unwrap();
        assert!(output.status.code() == Some(1) && said(&output).contains(cause), "{output:?}");
    }
    assert_eq!(listing(&folder), ["earlier", "earlier.old", "fifo", "folder"]);
    assert!(fs::metadata(folder.path().join("earlier.old")).unwrap().file_type().is_fifo());
}

#[test]
fn the_old_file_is_kept_and_the_samples_are_counted() {
    let Some(folder) = folder() else { return };
    fs::write(folder.path().join("perf.data"), "earlier").unwrap();
    assert_eq!(command(&folder, "/no/such/program").output().unwrap().status.code(), Some(127));
    assert_eq!(listing(&folder), ["perf.data"]);
    let summary = record(&folder, &format!("-e {STORES} ./stores 50"));
    assert!(summary.contains(": 50 samples") && summary.contains(" 0 lost"), "{summary}");
    assert_eq!(fs::read(folder.path().join("perf.data.old")).unwrap(), b"earlier");
    assert!(fs::read(folder.path().join("perf.data")).unwrap().starts_with(b"PERFILE2"));
}

#[test]
fn a_recording_of_release_05b8c2d_opens_whole() {
    let file = std::io::Cursor::new(include_bytes!("../fixtures/recording-05b8c2d.data"));
    let contents = contents(PerfFileReader::parse_file(file).unwrap());
    // It is of `dd count=5`, which also writes its totals. perf finds six samples too.
    assert_eq!(contents.names, ["syscalls:sys_enter_write", "dummy:u"]);
    assert_eq!(contents.samples, BTreeMap::from([(0, 6)]));
}

#[test]
fn the_header_has_the_sample_times_and_the_command_is_the_first_name() {
    let Some(folder) = folder() else { return };
    record(&folder, &format!("-T -P --sample-cpu --aio -e {STORES} ./stores 50"));
    let path = folder.path().join("perf.data");
    let header = PerfFileReader::parse_file(File::open(&path).unwrap()).unwrap().perf_file;
    let (range, contents) = (header.sample_time_range().unwrap().unwrap(), read(path));
    assert_eq!([range.first_sample_time, range.last_sample_time], [contents.times[0], contents.times[49]]);
    assert_eq!(contents.commands, ["perf-exec", "stores"]);
}

#[test]
fn a_dash_is_the_pipe_format_without_the_commands_output() {
    let Some(folder) = folder() else { return };
    let output =
        command(&folder, &format!("-o - -e {STORES} sh -c")).arg("echo hello; ./stores 50").output().unwrap();
    assert!(output.status.success() && said(&output).contains("hello\n"), "{output:?}");
    let contents = contents(PerfFileReader::parse_pipe(&output.stdout[..]).unwrap());
    assert_eq!(contents.samples, BTreeMap::from([(0, 50)]));
    assert!(listing(&folder).is_empty());
}

#[test]
fn a_buffer_for_each_thread_has_its_samples_and_no_childs() {
    let Some(folder) = folder() else { return };
    let mut evc = command(&folder, &format!("--per-thread -e {STORES} sh -c"));
    assert!(evc.arg("./stores 7; exec ./stores 50").status().unwrap().success());
    assert_eq!(read(folder.path().join("perf.data")).samples[&0], 50);
}

#[test]
fn an_optional_value_may_touch_its_letter_but_the_commands_arguments_stay() {
    let Some(folder) = folder() else { return };
    let output = command(&folder, "-qz3 -o-z4 -e faults:u echo -z5 --aux-sample 6").output();
    assert_eq!(output.unwrap().stdout, b"-z5 --aux-sample 6\n");
    let header =
        PerfFileReader::parse_file(File::open(folder.path().join("-z4")).unwrap()).unwrap().perf_file;
    let compression = header.feature_section_data(linux_perf_data::Feature::COMPRESSED).unwrap();
    assert_eq!(compression[8..12], 3u32.to_ne_bytes());
}

#[test]
fn a_size_limit_and_a_time_limit_end_the_recording() {
    let Some(folder) = folder() else { return };
    let mut evc = command(&folder, &format!("--max-size 20K -e {STORES} sh -c"));
    let output = evc.arg("./stores 2000; exec sleep 60").output().unwrap();
    assert!(output.status.success() && said(&output).contains("past the size limit"), "{output:?}");
    // A sample has 56 bytes, and the mappings take some of the room.
    assert!((200..366).contains(&read(folder.path().join("perf.data")).samples[&0]));
    assert!(record(&folder, "--timeout 50 -e faults:u sleep 60").contains("signal 15"));
}

#[test]
fn a_sampled_program_is_kept_in_the_cache_unless_that_is_declined() {
    let Some(folder) = folder() else { return };
    let (spin, id) = (folder.path().join("spin"), "5a".repeat(20));
    build(include_str!("../workloads/spin.c"), &spin, &[&format!("-Wl,--build-id=0x{id}")]);
    let run = |flag: &str| {
        let mut evc = command(&folder, &format!("{flag} -e faults:u ./spin"));
        assert!(evc.env("HOME", folder.path()).output().unwrap().status.success());
    };
    run("-N");
    run("-B");
    assert!(read(folder.path().join("perf.data")).build_ids.keys().all(|path| path.starts_with('[')));
    assert!(!folder.path().join(".debug").exists());
    run("-q");
    let program = fs::read(&spin).unwrap();
    fs::write(&spin, "rebuilt in place").unwrap();
    assert!(
        fs::read(folder.path().join(format!(".debug/.build-id/5a/{}/elf", &id[2..]))).unwrap() == program
    );
}

#[test]
fn perfs_other_options_are_refused_with_what_to_do() {
    let folder = tempfile::tempdir().unwrap();
    for (line, advice) in
        [("-u root", "-G"), ("--switch-output=1G", "--max-size"), ("-s", "evc stat"), ("-r1", "chrt")]
    {
        let output = command(&folder, &format!("{line} touch ran")).output().unwrap();
        assert!(output.status.code() == Some(2) && said(&output).contains(advice), "{output:?}");
    }
    assert!(listing(&folder).is_empty());
}

#[test]
fn under_the_name_perf_other_commands_go_to_the_next_perf_that_is_not_evc() {
    let folder = tempfile::tempdir().unwrap();
    let [link, wrapper, real] = ["link", "wrapper", "real"].map(|name| folder.path().join(name));
    for (place, script) in
        [(&wrapper, format!("{}/perf \"$@\"", link.display())), (&real, "echo real \"$@\"; exit 7".into())]
    {
        fs::create_dir(place).unwrap();
        fs::write(place.join("perf"), format!("#!/bin/sh\n{script}\n")).unwrap();
        fs::set_permissions(place.join("perf"), fs::Permissions::from_mode(0o755)).unwrap();
    }
    fs::create_dir(&link).unwrap();
    symlink(program(), link.join("perf")).unwrap();
    let perf = |path: &[&std::path::PathBuf], line: &str| {
        let mut perf = Command::new(link.join("perf"));
        perf.args(line.split(' ')).env("PATH", std::env::join_paths(path).unwrap()).output().unwrap()
    };
    for line in ["report -i x", "--debug verbose=1 script", "stat report", "check feature zstd"] {
        let output = perf(&[&link, &wrapper, &real], line);
        assert_eq!((output.status.code(), output.stdout), (Some(7), format!("real {line}\n").into_bytes()));
    }
    assert!(perf(&[&link, &real], "record --help").status.success());
    let alone = perf(&[&link], "report");
    assert!(alone.status.code() == Some(1) && said(&alone).contains("no other perf"), "{alone:?}");
}
