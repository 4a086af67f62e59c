//! `evc stat` on the running kernel: its options, signals and exit statuses, also under the name `perf`.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use crate::common::needs::{
    PRIVILEGES, can_count, can_count_system_wide, can_count_tracepoints, has_strace, report_skip, skip,
};
use crate::run::{STORES, column, evc, finish, run, said, shell};

const WRITES: &str = "-e syscalls:sys_enter_write";

/// A shell command that makes `count` writes to its standard output, which is `/dev/null`.
fn writes(count: u32) -> String {
    format!("dd if=/dev/zero of=/dev/null count={count} status=none")
}

#[test]
fn filters_are_for_the_option_before_them() {
    if !can_count_tracepoints() {
        return;
    }
    let script = format!(
        "evc stat -x, {WRITES} --filter 'count == 512' {WRITES} --filter 'fd == 1' --filter 'count == 7' {}",
        writes(9)
    );
    let Some(csv) = said(&script) else { return };
    assert_eq!(column(&csv, 0), ["9", "0"]);
    assert!(
        shell(&format!("evc stat {WRITES} --filter 'nonsense == 1' true")).err.contains("refuses the filter")
    );
    assert!(shell("evc stat -e cs --filter 'fd == 1' true").err.contains("only tracepoints"));
}

#[test]
fn files_and_expressions_mix_in_order_and_errors_name_the_file() {
    let Some(csv) = said("echo dummy:u >a; echo task-clock:u >b; evc stat -x, -f a -e faults:u -f b true")
    else {
        return;
    };
    assert_eq!(column(&csv, 2), ["dummy:u", "faults:u", "task-clock:u"]);
    let ran = shell(r"printf 'cs\nfalts\n' >mine.txt; evc parse -e cs -f mine.txt");
    assert!(ran.err.contains("mine.txt:2:1"), "{}", ran.err);
}

#[test]
fn control_switches_the_events_before_it_answers() {
    let script = format!(
        "mkfifo control ack; evc stat -x, -D -1 --control fifo:control,ack -e {STORES} -e duration_time sh -c '
            ask() {{ echo $1 >control; head -c 5 ack >>answers; }}
            stores 100; sleep 1; ask enable; stores 20; ask disable; stores 3'; od -An -c answers | tr -d ' ' >&2"
    );
    let Some(text) = said(&script) else { return };
    let (csv, answers) = text.trim_end().rsplit_once('\n').unwrap();
    assert_eq!((column(csv, 0)[0], answers), ("20", r"ack\n\0ack\n\0"));
    assert!(column(csv, 0)[1].parse::<u64>().unwrap() < 1_000_000_000, "{csv}");
}

/// A child that is forked during a switch inherits the old state, and only a second ioctl reaches it. A race between a
/// real fork and the switch could go either way, so this checks the system calls.
#[test]
fn control_repeats_each_switch_after_a_pause_and_then_answers() {
    if !can_count() || !has_strace() {
        return;
    }
    let ran = shell(
        "mkfifo control ack; strace -o calls -e trace=ioctl,write,nanosleep,clock_nanosleep \
            evc stat -D -1 --control fifo:control,ack -e faults:u sh -c '
                for order in enable disable; do echo $order >control; head -c 5 ack >/dev/null; done'
        grep -oE 'IOC_(EN|DIS)ABLE|nanosleep|ack' calls",
    );
    let expected = "IOC_ENABLE nanosleep IOC_ENABLE ack IOC_DISABLE nanosleep IOC_DISABLE ack";
    assert!(ran.out.replace('\n', " ").starts_with(expected), "{}{}", ran.out, ran.err);
}

#[test]
fn a_delay_leaves_the_start_out() {
    let script = format!("evc stat -x, -D 700 -e {STORES} sh -c 'stores 100; sleep 1.5; stores 5'");
    let Some(csv) = said(&script) else { return };
    assert_eq!(column(&csv, 0), ["5"]);
    assert_eq!(column(&said("evc stat -x, -D -1 -e faults:u true").unwrap(), 0), ["<not counted>"]);
}

#[test]
fn hooks_run_around_each_run() {
    if can_count() {
        let ran = shell("evc stat -n -S -r 2 --table --pre 'echo pre' --post 'echo post' echo run");
        assert_eq!(ran.out, "pre\nrun\npost\n".repeat(2));
        assert!(
            ran.err.contains("# Table of individual measurements:")
                && ran.err.contains("seconds time elapsed  ( +-")
        );
        assert_eq!(shell("evc stat --pre false echo run").out, "");
    }
}

/// With this many groups evc sets its affinity to each CPU in turn, and `--post` must not inherit that affinity.
#[test]
fn every_counter_of_every_cpu_is_read_in_each_interval() {
    if !can_count_system_wide() {
        return;
    }
    let events = ["cpu-clock,{cpu-clock,cpu-clock}"; 5].join(",");
    let post = "grep Cpus_allowed_list /proc/self/status";
    let script = format!(
        "evc stat -x, -a -A -I 20 --interval-count 3 -e '{events}' --post '{post} >a'; {post} | cmp a"
    );
    let Some(csv) = said(&script) else { return };
    let cpus = evc::Machine::live().unwrap().online_cpus().unwrap().len();
    let times: Vec<f64> = column(&csv, 2).iter().map(|time| time.parse().unwrap()).collect();
    assert_eq!(times.len(), 3 * 15 * cpus, "{csv}");
    assert!(times.iter().all(|&time| time > 0.0), "{csv}");
}

#[test]
fn evc_moves_to_a_cpu_to_read_it_only_from_eight_groups_on() {
    if !can_count_system_wide() || !has_strace() {
        return;
    }
    if std::thread::available_parallelism().unwrap().get() < 2 {
        return report_skip("this process may use only one CPU");
    }
    // Counts the calls that pin the calling thread to one CPU. With `--seccomp-bpf`, strace slows no other call.
    let moves = |groups| {
        let script = format!(
            "strace -f --seccomp-bpf -o calls -e trace=sched_setaffinity \
                evc stat -a -I 10 --interval-count 40 -o /dev/null -e {} && cat calls >&2",
            "cpu-clock,".repeat(groups)
        );
        said(&script).unwrap().matches("sched_setaffinity(0,").count()
    };
    assert_eq!(moves(7), 0);
    assert!(moves(8) > 0);
}

#[test]
fn hardware_that_is_missing_costs_no_other_count() {
    if evc::Machine::live().unwrap().core_pmus().next().is_some() {
        return report_skip("this test is for machines without a core PMU");
    }
    if !can_count() {
        return;
    }
    let ran = shell("evc stat -x, -e '{cycles,faults},r3c' sh -c 'exit 4'");
    let values = column(&ran.err, 0);
    assert_eq!((ran.status, values[0], values[2]), (4, "<not supported>", "<not supported>"));
    assert!(
        values[1].parse::<u64>().is_ok()
            && ran.err.starts_with("# warning: ")
            && ran.err.contains("no core PMU")
    );
    for refused in
        ["evc stat --strict -e cycles,cs true", "evc stat -e cylces,cs true", "perf stat -e cycles true"]
    {
        assert_eq!(shell(refused).status, 1, "{refused}");
    }
}

#[test]
fn a_command_finishes_whatever_becomes_of_the_output() {
    if !can_count() {
        return;
    }
    let ran = shell(
        "{ evc stat -I 10 sh -c 'sleep 0.3; touch finished; exit 5' 2>&1; echo $? >status; } | head -n 1 >/dev/null; ls; cat status",
    );
    assert_eq!(ran.out, "finished\nstatus\n5\n");
    assert_eq!(shell("evc stat sh -c 'exit 6' 2>&-").status, 6);
    let ran = shell("evc stat sh -c 'kill -SEGV $$'");
    assert!(ran.status == 139 && ran.err.contains("Segmentation fault"), "{}", ran.err);
}

/// Starts `script` under `evc stat`, waits for its first line, and sends SIGINT to evc or to its whole group.
fn interrupted(script: &str, whole_group: bool) -> (Option<i32>, String) {
    let mut command = evc(&["stat", "-e", "cs", "sh", "-c", script]);
    let mut child = command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    lines.next();
    let kill = format!("kill -INT {}{}", if whole_group { "-" } else { "" }, child.id());
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    let rest = lines.collect();
    (child.wait().unwrap().code(), rest)
}

#[test]
fn ctrl_c_lets_a_command_tidy_up() {
    if can_count() {
        let tidy = "trap 'sleep 2; echo tidy; exit 3' INT; echo ready; while :; do sleep 0.1; done";
        assert_eq!(interrupted(tidy, true), (Some(3), "tidy".into()));
        assert_eq!(interrupted("echo ready; exec sleep 100", false).0, Some(130));
    }
}

#[test]
fn a_reader_that_stops_reading_does_not_outlast_sigterm() {
    let script = format!(
        "mkfifo pipe; exec 3<>pipe; evc stat -p $$ -I 1 -e {} -o pipe & sleep 1; kill $!; wait $!",
        "faults:u,".repeat(50)
    );
    said(&script);
}

#[test]
fn a_flag_can_be_taken_back() {
    if can_count() {
        assert!(shell("perf --no-pager stat --quiet --no-quiet -e faults:u true").err.contains("faults:u"));
        assert_eq!(shell("perf stat --no-quiet --quiet -e faults:u true").err, "");
    }
}

#[test]
fn a_level_that_overrides_a_modifier_is_reported() {
    if can_count() {
        assert!(shell("evc stat --all-user -e faults:k true").err.contains("modifiers are overridden"));
        assert!(
            !shell("evc stat --all-user -e faults,faults:u true").err.contains("modifiers are overridden")
        );
    }
}

#[test]
fn a_childs_time_is_exact_only_once_it_is_whole() {
    if can_count() {
        let run = |options| shell(&format!("evc stat -j {options} -e user_time sh -c 'sleep 1; true'")).err;
        assert!(run("-D 500").contains(r#""state" : "estimated""#));
        assert!(run("").contains(r#""state" : "exact""#));
    }
}

#[test]
fn control_takes_the_name_of_the_only_event() {
    if !can_count_tracepoints() {
        return;
    }
    let script = format!(
        "mkfifo control ack; evc stat -x, -D -1 --control fifo:control,ack {WRITES} --filter 'count == 512' sh -c '
            {}; echo enable syscalls:sys_enter_write >control; head -c 5 ack >/dev/null; {}'",
        writes(100),
        writes(20)
    );
    let Some(text) = said(&script) else { return };
    assert_eq!(column(&text, 0), ["20"]);
}

/// The statuses are those of perf 7.3.
#[test]
fn under_the_name_perf_the_statuses_are_perfs() {
    if !can_count() {
        return;
    }
    let cases = [
        ("--bogus true", 129, 2),
        ("-e bogus true", 129, 1),
        ("-x, -j true", 22, 2),
        ("-A true", 22, 2),
        ("--table true", 22, 2),
        ("-e cs /no/such/program", 1, 127),
        ("--timeout 20 -e cs sleep 100", 143, 0),
        ("--rep=2 --field=: --ev cs false", 1, 1),
        ("--iostat", 22, 2),
        ("--no-summary --no-verbose -e cs false", 1, 1),
        ("--no-bogus true", 129, 2),
    ];
    for (options, of_perf, of_evc) in cases {
        assert_eq!(
            [of_perf, of_evc],
            ["perf", "evc"].map(|name| shell(&format!("{name} stat {options}")).status),
            "{options}"
        );
    }
    assert!(shell("perf --version").out.starts_with("perf version 7.3."));
}

#[test]
fn gives_back_the_commands_status_and_output() {
    if !can_count() {
        return;
    }
    let shell = |script| finish(&mut evc(&["stat", "sh", "-c", script]));
    let ran = shell("echo own; exit 7");
    assert_eq!((ran.status, &*ran.out, ran.err.contains("page-faults")), (7, "own\n", true));
    assert_eq!(shell("kill -KILL $$").status, 137);
    assert_eq!(run("stat /no/such/program").status, 127);
    assert_eq!(run("stat --timeout 50 sleep 100").status, 0);
}

#[test]
fn children_are_counted_unless_inheritance_is_off() {
    for (option, expected) in [("", "3"), ("-i", "0")] {
        // The second command keeps the shell from replacing itself with the first.
        let Some(csv) = said(&format!("evc stat -x, {option} -e {STORES} sh -c 'stores 3; :'")) else {
            return;
        };
        assert_eq!(column(&csv, 0), [expected]);
    }
}

#[test]
fn raises_its_descriptor_limit_but_not_the_commands() {
    if can_count() {
        let script = format!("ulimit -Sn 40; exec evc stat -r 2 -e {} sh -c 'ulimit -Sn'", "cs,".repeat(100));
        let ran = shell(&script);
        assert_eq!((ran.status, &*ran.out), (0, "40\n40\n"), "{}", ran.err);
    }
}

#[test]
fn a_lone_cgroup_is_for_the_events_before_it() {
    if !can_count_system_wide() {
        return;
    }
    let mounts = std::fs::read_to_string("/proc/mounts").unwrap();
    if !mounts.contains(" cgroup2 ") && !mounts.contains("perf_event") {
        return skip(PRIVILEGES, "no cgroup hierarchy with the perf_event controller is mounted");
    }
    let ran = run("stat -x, -a -e cs,migrations -G / -e faults true");
    assert_eq!(ran.status, 0, "{}", ran.err);
    assert_eq!(ran.err.lines().map(|row| row.split(',').nth(3).unwrap()).collect::<Vec<_>>(), ["/", "/", ""]);
}
