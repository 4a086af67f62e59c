//! `evc report` on recordings of the running kernel. Breakpoints and page faults give exact numbers of samples.

use std::fs;

use serde_json::Value;

use crate::common::needs::{can_count, can_count_tracepoints, report_skip};
use crate::run::{Ran, evc, finish, shell};

/// `main` calls `outer`, which has `thrice` store 300 times and `once` 100 times. `once` also faults in a page each time.
/// With an argument, a child does the same under another name.
const SOURCE: &str = r#"#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
volatile char *pages;
#ifdef REBUILT
void impostor(void) { asm(".fill 512, 1, 0"); }
#endif
void thrice(void) {
    for (int i = 0; i < 300; i++) { *pages = 1; *(pages + 8) = 0; }
}
void once(void) {
    for (int i = 1; i <= 100; i++) { pages[4096 * i] = 1; *pages = 1; *(pages + 8) = 0; }
}
void outer(void) { thrice(); once(); }
int main(int count, char **arguments) {
    pages = mmap((void *)0x10000000, 101 * 4096, 3, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    if (count > 1 && !fork()) prctl(PR_SET_NAME, "kid;\033[m");
    outer();
    wait(0);
}
"#;

/// Runs `script` beside the program `p`, with the folder as the home. `$STORES` is the event that `p` hits 400 times.
fn beside_program(script: &str) -> Option<Ran> {
    let start = format!(
        "set -e; export HOME=$PWD; STORES=mem:0x10000000/1:w:u; cat >p.c <<'END'\n{SOURCE}END\n\
         build() {{ cc -g -O0 -fno-omit-frame-pointer -Wl,--build-id \"$@\" p.c -o p; }}; build\n"
    );
    let ran = can_count().then(|| shell(&(start + script)))?;
    assert_eq!(ran.status, 0, "{script}: {}", ran.err);
    Some(ran)
}

/// The JSON documents that `script` prints.
fn reports(script: &str) -> Option<Vec<Value>> {
    let out = beside_program(script)?.out;
    Some(serde_json::Deserializer::from_str(&out).into_iter().map(Result::unwrap).collect())
}

/// Each row as `NAME SAMPLES SHARE`.
fn rows(report: &Value) -> Vec<String> {
    let row = |row: &Value| format!("{} {} {}", row["name"].as_str().unwrap(), row["samples"], row["share"]);
    report["functions"].as_array().unwrap().iter().map(row).collect()
}

fn notes(report: &Value) -> String {
    report["notes"].as_array().unwrap().iter().map(|note| note["message"].as_str().unwrap()).collect()
}

const TRUTH: [&str; 2] = ["thrice 300 0.75", "once 100 0.25"];

#[test]
fn functions_have_their_shares_in_each_format_of_file() {
    let script = "for options in '' -z -g '--call-graph dwarf,64' --per-thread; do
            evc record -q $options -e $STORES ./p; evc report --json
        done
        evc record -q -o - -e $STORES ./p | evc report --json -i -
        evc record -q -z -o - -e $STORES ./p >piped; evc report --json -i piped
        evc record -q -e $STORES sh -c 'exec ./p'; evc report --json -i - <perf.data";
    let Some(reports) = reports(script) else { return };
    assert_eq!(reports.len(), 8);
    for report in reports {
        assert_eq!((rows(&report), notes(&report)), (TRUTH.map(String::from).into(), String::new()));
    }
}

#[test]
fn the_table_has_shares_and_bars() {
    let Some(ran) =
        beside_program("evc record -q -e $STORES ./p; evc report; evc report --limit 1 | tail -1")
    else {
        return;
    };
    let table = "perf.data: 400 samples of mem:0x10000000/1:w:u\n\n \
                 share                samples  library  function\n \
                 75.0%  ████████████      300  p        thrice\n \
                 25.0%  ████              100  p        once\n \
                 25.0%  in 1 more; `--limit 0` shows all\n";
    assert_eq!((&*ran.out, &*ran.err), (table, ""));
}

#[test]
fn rows_can_be_commands_libraries_or_lines() {
    let script = "evc record -q -e $STORES ./p fork; for key in command library line; do evc report --json -s $key; done";
    let Some(reports) = reports(script) else { return };
    assert_eq!(rows(&reports[0]), ["kid;\x1b[m 400 0.5", "p 400 0.5"]);
    assert!(matches!(&rows(&reports[1])[..], [only] if only.ends_with("/p 800 1.0")), "{}", reports[1]);
    assert_eq!(rows(&reports[2]), ["thrice 600 0.75", "once 200 0.25"]);
    let line =
        |row: usize| reports[2]["functions"][row]["line"].as_str().unwrap().rsplit('/').next().unwrap();
    assert_eq!([line(0), line(1)], ["p.c:10", "p.c:13"]);
}

#[test]
fn folded_stacks_run_from_the_command_to_the_function() {
    let script = "evc record -q -g -e $STORES ./p fork; evc report --folded | sed 's/;.*;main;/;main;/'";
    let Some(ran) = beside_program(script) else { return };
    let stacks = |command: &str| format!("{command};main;outer;once 100\n{command};main;outer;thrice 300\n");
    assert_eq!(ran.out, stacks("kid:\\u{1b}[m") + &stacks("p"));
}

#[test]
fn a_rebuilt_or_missing_program_has_its_old_names_or_none() {
    let script = "evc record -q -e $STORES -o cached ./p; evc record -q -B -e $STORES -o bare ./p; sleep 0.05
        cp p old; build -DREBUILT; evc report --json -i cached
        rm -r .debug; evc report --json -i cached; evc report --json -i bare
        evc record -q -B -e $STORES -o bare ./p; sleep 0.05; cat old >p; evc report --json -i bare
        rm p; evc report --json -i cached";
    let Some(reports) = reports(script) else { return };
    assert_eq!(rows(&reports[0]), TRUTH);
    for (report, cause) in
        reports[1..].iter().zip(["has changed", "has changed", "has changed", "is missing"])
    {
        assert!(
            matches!(&rows(report)[..], [a, b] if a.starts_with("0x") && b.starts_with("0x")),
            "{report}"
        );
        assert!(notes(report).contains(cause), "{report}");
    }
}

#[test]
fn each_event_has_a_table_and_can_be_chosen() {
    let script = "for events in \"$STORES,mem:0x10000008/1:w:u\" \"{$STORES,page-faults:u}:SX\"; do
            evc record -q -e $events ./p; evc report --json
        done; evc report --json -e page-faults; evc report --json -e cycles || true";
    let Some(reports) = reports(script) else { return };
    assert_eq!(rows(&reports[0]), [TRUTH, TRUTH].concat());
    assert_eq!(rows(&reports[1])[..2], TRUTH);
    let once = reports[2]["functions"].as_array().unwrap().iter().find(|row| row["name"] == "once").unwrap();
    assert_eq!((&once["event"], &once["count"]), (&"page-faults:u".into(), &100.into()));
    assert_eq!(reports[3]["error"]["kind"], "unknown-event");
}

#[test]
fn each_function_has_its_own_metrics() {
    let script = r#"record() { evc record -q --define 'faults=page\-faults:u' "$@"; }
        record -e $STORES ./p; evc report --json
        record -e $STORES -z -o - ./p | evc report --json -i -
        record -e $STORES -c 10 ./p; evc report --json"#;
    let Some(reports) = reports(script) else { return };
    for report in &reports {
        let functions = &report["functions"];
        // The faults of the program's start fall into the first sample, and are not taken for those of `thrice`.
        assert_eq!(
            [&functions[0]["metrics"]["faults"], &functions[1]["metrics"]["faults"]],
            [0.0, 100.0],
            "{report}"
        );
    }
    let doubts = |report: &Value| [0, 1].map(|row| report["functions"][row]["doubts"].to_string());
    assert_eq!(doubts(&reports[0]), ["{}", r#"{"faults":"estimated"}"#]);
    assert_eq!(doubts(&reports[2]), ["{}", r#"{"faults":"few_samples"}"#]);
}

#[test]
fn a_metric_that_cannot_be_read_in_samples_is_refused() {
    for (arguments, cause) in [
        (&["--define", r"rate=page\-faults / duration_time"][..], "`duration_time` is of the whole run"),
        (&["--define", r"each=page\-faults / #num_cpus"], "counts CPUs"),
        (
            &["--define", r"faults=page\-faults", "-e", "cpu-clock,task-clock"],
            "the one event that takes the samples",
        ),
    ] {
        let ran = finish(evc(&["record", "--dry-run"]).args(arguments));
        assert!(ran.status == 1 && ran.err.contains(cause), "{}", ran.err);
    }
}

#[test]
fn the_kernels_functions_have_names() {
    if !can_count_tracepoints() || fs::read_to_string("/proc/kallsyms").unwrap().starts_with("00000000") {
        return report_skip("the kernel's addresses are hidden");
    }
    let script = "evc record -q -g -e raw_syscalls:sys_enter -o - ./p | evc report --folded -i -";
    let Some(ran) = beside_program(script) else { return };
    let is_named = |stack: &str| stack.contains("syscall") && !stack.contains("[kernel]");
    assert!(!ran.out.is_empty() && ran.out.lines().all(is_named), "{}", ran.out);
}

#[test]
fn a_cut_file_gives_the_samples_before_the_cut() {
    let script = "evc record -q -e $STORES ./p; head -c 16000 perf.data >cut; evc report --json -i cut
        evc record -q -e $STORES -o - ./p | head -c 20001 | evc report --json -i -";
    let Some(reports) = reports(script) else { return };
    for report in reports {
        assert!(
            rows(&report)[0].starts_with("thrice ") && notes(&report).contains("is cut short"),
            "{report}"
        );
    }
}

fn report_on(bytes: &[u8]) -> Ran {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    finish(evc(&["report", "-i"]).arg(file.path()).env_remove("HOME"))
}

const RELEASED: &[u8] = include_bytes!("../fixtures/recording-05b8c2d.data");

#[test]
fn a_recording_of_the_last_release_opens() {
    let ran = report_on(RELEASED);
    assert!(
        ran.out.contains(": 6 samples of syscalls:sys_enter_write") && ran.out.contains("busybox"),
        "{}",
        ran.out
    );
}

/// The file is compressed, and is of `stores 400`. Its formulas use every operator, and `s` is the number of stores.
#[test]
fn a_recording_with_metrics_of_format_1_opens() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, include_bytes!("../fixtures/recording-metrics-v1.data")).unwrap();
    let ran = finish(evc(&["report", "--json", "--sort", "command", "-i"]).arg(file.path()));
    let truth = serde_json::json!({
        "s": 400.0,
        "sum": 3.5, // (s + s - 100) * 2 / s
        "bounds": 408.0, // min(s, 7) + max(s, 7) + s % 7
        "logic": 54.0, // (s > 1) + (s < 1) + (s & 1) + (s | 0) + (s ^ 0) + d_ratio(s, 8)
        "choice": 1.0, // 1 if s > 399 else 2
    });
    assert_eq!(serde_json::from_str::<Value>(&ran.out).unwrap()["functions"][0]["metrics"], truth);
}

#[test]
fn a_foreign_file_is_a_clear_error() {
    for (bytes, cause) in [
        (&b""[..], "is empty"),
        (b"# not a recording\n", "is not a perf.data"),
        (b"2ELIFREP\0\0\0\0\0\0\0\x68", "other byte order"),
        (&RELEASED[..50], "cut short"),
    ] {
        let ran = report_on(bytes);
        assert!(ran.status == 1 && ran.out.is_empty() && ran.err.contains(cause), "{}", ran.err);
    }
}

#[test]
fn no_damage_makes_the_reader_panic() {
    use evc::for_command::{Profile, ProfileForm, ReadOptions};
    let (mut dice, file) = (fastrand::Rng::with_seed(24), tempfile::NamedTempFile::new().unwrap());
    let mut readable = 0;
    for _ in 0..2000 {
        let mut bytes = RELEASED.to_vec();
        for _ in 0..dice.usize(1..20) {
            let at = dice.usize(..bytes.len());
            bytes[at] = if dice.bool() { 0xff } else { dice.u8(..) };
        }
        // Without the kernel's name, no turn waits for its list of symbols.
        let kernel = bytes.windows(8).position(|word| word == b"kallsyms");
        kernel.into_iter().for_each(|at| bytes[at] = b'_');
        fs::write(&file, bytes).unwrap();
        let options = ReadOptions { gathers_stacks: dice.bool(), ..ReadOptions::default() };
        if let Ok(profile) = Profile::read(file.reopen().unwrap(), "damaged", &options, |_, _| ()) {
            profile.write(&mut Vec::new(), ProfileForm::Text(9)).unwrap();
            readable += 1;
        }
    }
    assert!((1000..2000).contains(&readable), "{readable}");
}

#[test]
fn names_without_a_build_id_have_a_warning() {
    let Some(reports) = reports("evc record -q -B -e $STORES ./p; evc report --json") else { return };
    assert_eq!(rows(&reports[0]), TRUTH);
    assert!(notes(&reports[0]).contains("has no build id for"), "{}", reports[0]);
}

#[test]
fn a_total_is_marked_and_an_event_that_cannot_fire_gives_no_value() {
    let metrics = "--define 'total=faults:u' --define 'switches=cs:u'";
    let Some(reports) = reports(&format!("evc record -q -e $STORES {metrics} ./p; evc report --json")) else {
        return;
    };
    let once = &reports[0]["functions"][1];
    assert_eq!((&once["metrics"]["total"], &once["doubts"]["total"]), (&100.0.into(), &"estimated".into()));
    assert_eq!(once["metrics"]["switches"], Value::Null);
    assert!(notes(&reports[0]).contains("happens only in the kernel"), "{}", reports[0]);
}
