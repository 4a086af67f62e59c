//! A command's life under `evc stat`: control requests in every phase, signals, and runs that fail.

use crate::common::needs::{can_count, can_count_system_wide, has_strace};
use crate::run::{Ran, STORES, build, column, said, shell};

/// Defines `tell REQUEST`, which waits for the acknowledgement, for the shell that evc runs.
const TELL: &str = r#"mkfifo control ack; echo 'tell() { echo $1 >control; read -r _ <ack; }' >tell"#;
const CONTROLLED: &str = "timeout -s KILL 20 evc stat -x, --control fifo:control,ack";

fn run(script: &str) -> Option<Ran> {
    can_count().then(|| shell(script))
}

#[test]
fn control_is_served_during_a_delay_and_overrides_it() {
    let script = format!(
        "{TELL}; {CONTROLLED} -e {STORES} -D 60000 sh -c '. ./tell; stores 3; tell enable; stores 4'"
    );
    let Some(csv) = said(&script) else { return };
    assert_eq!(column(&csv, 0), ["4"]);
}

#[test]
fn control_is_served_after_the_counting_has_ended() {
    for ending in ["-I 10 --interval-count 1", "-I 10 -o /dev/full"] {
        let script = format!(
            "{TELL}; {CONTROLLED} -e faults:u {ending} sh -c '. ./tell; sleep 0.2; tell ping; echo answered'"
        );
        let Some(ran) = run(&script) else { return };
        assert_eq!(ran.out, "answered\n", "{ending}: {}", ran.err);
    }
}

#[test]
fn a_request_may_come_in_two_writes() {
    let command = "printf ena >control; sleep 0.1; echo ble >control; read -r _ <ack; stores 5";
    let Some(csv) = said(&format!("{TELL}; {CONTROLLED} -e {STORES} -D -1 sh -c '{command}'")) else {
        return;
    };
    assert_eq!(column(&csv, 0), ["5"]);
}

#[test]
fn unread_acknowledgements_do_not_outlast_sigterm() {
    let script = "mkfifo control ack; exec 7<>control 8<>ack
        timeout -s KILL 20 evc stat --quiet -e faults:u --control fd:7,8 sh -c 'yes ping | head -n 20000 >control; kill $PPID; exec sleep 30'";
    let Some(ran) = run(script) else { return };
    assert_eq!(ran.status, 143, "{}", ran.err);
}

#[test]
fn a_command_that_was_idle_while_counted_has_a_count_of_zero() {
    // The command blocks on a pipe of its own, while another process switches its events.
    let script = format!(
        "{TELL}; mkfifo gate; . ./tell; {CONTROLLED} -e faults:u -D -1 sh -c 'echo $$ >pid; read -r _ <gate' &
        until [ -s pid ] && grep -q '(sh) S' /proc/$(cat pid)/stat; do sleep 0.01; done; sleep 0.1
        tell enable; tell disable; echo >gate; wait $!"
    );
    let Some(csv) = said(&script) else { return };
    assert_eq!(column(&csv, 0), ["0"], "{csv}");
    assert!(!csv.contains("ended"), "{csv}");
}

#[test]
fn an_idle_interval_is_an_exact_zero_until_the_run_ends_with_its_target() {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("leaderless");
    build(include_str!("../workloads/leaderless.c"), &program, &["-pthread"]);
    let script = format!("evc stat -x, --strict -I 20 -e {STORES} {}", program.display());
    let Some(csv) = said(&script) else { return };
    let counts = column(&csv, 1);
    assert!(counts.len() > 1 && counts.iter().all(|&count| count == "0"), "{csv}");
}

#[test]
fn intervals_that_outlast_their_target_are_not_counted() {
    // The command ends the target, waits until it has gone, and then keeps the run going.
    let script = r#"sleep 30 & until grep -q sleep /proc/$!/comm; do sleep 0.01; done
        evc stat -x, -I 20 -e faults:u -p $! \
            sh -c 'kill $0; while grep -qs "sleep) [^Z]" /proc/$0/stat; do sleep 0.01; done; sleep 0.3' $!"#;
    let Some(csv) = said(script) else { return };
    let last_row = csv.lines().rfind(|line| line.contains(",faults:u,"));
    assert!(last_row.is_some_and(|row| row.contains(",<not counted>,")), "{csv}");
}

#[test]
fn sigterm_during_pre_starts_no_command() {
    let Some(ran) = run("evc stat -e faults:u --pre 'kill $PPID; exec sleep 30' echo started") else {
        return;
    };
    assert_eq!((ran.status, &*ran.out), (143, ""), "{}", ran.err);
}

#[test]
fn sigterm_between_runs_keeps_the_runs_and_is_no_success() {
    let Some(ran) = run(&format!("evc stat -x, -r 3 -e {STORES} --post 'kill $PPID' stores 6")) else {
        return;
    };
    assert_eq!((ran.status, column(&ran.err, 0)), (143, vec!["6"]));
}

#[test]
fn a_pre_that_fails_keeps_the_runs_before_it() {
    let pre = "echo >>runs; [ $(wc -l <runs) -lt 4 ]";
    let Some(ran) = run(&format!("evc stat -r 5 -e {STORES} --pre '{pre}' stores 6")) else { return };
    assert_eq!(ran.status, 1);
    assert!(
        ran.err.contains("mean of 3 runs") && ran.err.contains(" 6 ") && ran.err.contains("--pre"),
        "{}",
        ran.err
    );
}

#[test]
fn a_held_command_exits_quietly_if_evc_is_killed() {
    if !has_strace() {
        return;
    }
    // evc dies at its first `perf_event_open`, when the command is forked and held.
    let script = "strace -f -o log -e inject=perf_event_open:signal=KILL evc stat -e faults:u echo started; cat log >&2";
    let Some(ran) = run(script) else { return };
    assert!(
        ran.out.is_empty() && ran.err.contains("exited with 1") && !ran.err.contains("SIGABRT"),
        "{}",
        ran.err
    );
}

#[test]
fn strict_mode_refuses_a_run_that_ended_before_its_delay() {
    let one_short_run = "sh -c 'echo >>runs; [ $(wc -l <runs) = 2 ] || sleep 0.8'";
    for arguments in ["-D 60000 true", &format!("-r 3 -D 400 {one_short_run}")] {
        let Some(ran) = run(&format!("evc stat --strict -e faults:u {arguments}")) else { return };
        assert!(ran.status == 1 && ran.err.contains("`faults:u` was not counted"), "{}", ran.err);
    }
}

#[test]
fn no_affinity_keeps_evc_where_it_is() {
    if !can_count_system_wide() || !has_strace() {
        return;
    }
    let events = ["cs"; 8].join(",");
    let script = format!(
        "strace -f -o log -e sched_setaffinity evc stat --no-affinity -a -I 10 --interval-count 5 -e {events}; cat log"
    );
    let ran = shell(&script);
    assert!(ran.out.contains("exited with 0") && !ran.out.contains("sched_setaffinity"), "{}", ran.out);
}

#[test]
fn an_option_without_effect_is_named() {
    for (options, words) in
        [("--append", "-o"), ("--null -e faults:u", "--null"), ("--metric-no-group", "without metrics")]
    {
        let Some(text) = said(&format!("evc stat {options} true")) else { return };
        assert!(text.lines().next().unwrap().contains(words), "{text}");
    }
}
