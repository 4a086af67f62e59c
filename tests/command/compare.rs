//! `evc compare`, with a workload whose count is known exactly.

use serde_json::{Value, json};

use crate::common::needs::can_count;
use crate::run::{Ran, STORES, shell};

/// Runs `script`, in which `W` stands for the event that counts the stores of `stores N`.
fn run(script: &str) -> Option<Ran> {
    can_count()
        .then(|| shell(&script.replace(" W ", &format!(" {STORES} ")).replace("'W ", &format!("'{STORES} "))))
}

fn document(script: &str) -> Option<Value> {
    let ran = run(script)?;
    assert_eq!(ran.status, 0, "{}", ran.err);
    Some(serde_json::from_str(&ran.out).unwrap())
}

fn measure<'a>(document: &'a Value, command: usize, name: &str) -> &'a Value {
    let measures = document["commands"][command]["measures"].as_array().unwrap();
    measures.iter().find(|measure| measure["measure"] == name).unwrap()
}

#[test]
fn a_change_without_variance_is_exact() {
    let script = format!(
        "evc compare --json -r 5 -e W --define 'twice=2 * {STORES}' 'stores 200' 'stores 204' 'stores 200' -n old"
    );
    let Some(results) = document(&script) else { return };
    assert_eq!(measure(&results, 1, STORES)["values"], json!([204.0, 204.0, 204.0, 204.0, 204.0]));
    let cells = |change: &Value| {
        json!(["command", "against", "measure", "change", "low", "high", "verdict"].map(|key| &change[key]))
    };
    assert_eq!(
        Vec::from_iter(results["changes"].as_array().unwrap().iter().map(cells)),
        [
            json!(["stores 204", "old", STORES, 0.02, 0.02, 0.02, "higher"]),
            json!(["stores 204", "old", "twice", 0.02, 0.02, 0.02, "higher"]),
            json!(["stores 200", "old", STORES, 0.0, 0.0, 0.0, "unclear"]),
            json!(["stores 200", "old", "twice", 0.0, 0.0, 0.0, "unclear"]),
        ]
    );
}

#[test]
fn commands_take_turns_in_a_changing_order() {
    let script = "evc compare -r 30 -w 1 --shell 'printf a >>log' 'printf b >>log' --prepare 'printf . >>log' >/dev/null; cat log";
    let Some(ran) = run(script) else { return };
    let rounds = Vec::from_iter(ran.out.as_bytes().chunks(4).map(|round| str::from_utf8(round).unwrap()));
    assert_eq!(rounds.len(), 31);
    assert!(rounds.iter().all(|&round| round == ".a.b" || round == ".b.a"), "{rounds:?}");
    assert!(rounds.contains(&".a.b") && rounds.contains(&".b.a"), "{rounds:?}");
}

#[test]
fn times_and_memory_are_the_commands_own() {
    let script = "evc compare --json -r 2 true 'sleep 0.2' 'dd if=/dev/zero of=/dev/null bs=64M count=1'";
    let Some(results) = document(script) else { return };
    let least = |command, name| measure(&results, command, name)["min"].as_f64().unwrap();
    assert!(least(1, "wall_time") >= 0.2 && least(1, "user_time") + least(1, "system_time") < 0.1);
    assert!((64.0..72.0).contains(&(least(2, "peak_memory") / 1_048_576.0)));
    assert_eq!(measure(&results, 2, "peak_memory")["state"], "exact");
}

#[test]
fn peak_memory_is_not_that_of_the_program_that_measures() {
    if !can_count() {
        return;
    }
    let ballast = std::hint::black_box(vec![1u8; 256 << 20]);
    let benchmark = evc::Benchmark::new(&evc::Measurement::new(&evc::Machine::live().unwrap()));
    let comparison =
        benchmark.command(evc::Candidate::parse("true").unwrap()).rounds(2).run(&mut ()).unwrap();
    let peak = comparison.commands()[0].get("peak_memory").unwrap().mean().unwrap();
    assert!(peak < ballast.len() as f64 / 64.0, "{peak}");
}

#[test]
fn a_gate_fails_only_if_the_whole_interval_is_past_its_limit() {
    let cases = [
        ("-r 5 --fail-if 'W > +1%'", 3, "fails the gate"),
        ("-r 5 --fail-if 'W > +2%' --fail-if 'W < -1%'", 0, "passes the gate"),
        ("-r 1 --fail-if 'W > +1%'", 0, "too few runs"),
        ("-r 5 --fail-if 'fault > +1%'", 1, "nothing that is measured"),
        ("-r 5 --fail-if 'W > 1'", 2, "`%`"),
        // Context switches cannot be counted in user space, so this has no value.
        ("-r 5 -e cs:u --fail-if 'cs:u > +1%' --fail-if 'W > +1%'", 1, "no exact value"),
    ];
    for (options, status, words) in cases {
        let Some(ran) = run(&format!("evc compare -e W {options} 'stores 200' 'stores 204'")) else { return };
        assert!(ran.status == status && ran.err.contains(words), "{options}: {} {}", ran.status, ran.err);
    }
}

#[test]
fn a_baseline_is_saved_whole_and_compared_without_turns() {
    let script = "evc compare -r 4 -e W --save base.json 'stores 100' >/dev/null; cp base.json copy
        evc compare -e W --save base.json false 2>/dev/null; cmp base.json copy || exit 9
        evc compare -r 4 -e W --baseline base.json --fail-if 'W < -5%' 'stores 90'; status=$?; ls -A; exit $status";
    let Some(ran) = run(script) else { return };
    assert_eq!(ran.status, 3, "{}", ran.err);
    assert!(
        ran.out.contains("-10.0%") && ran.out.contains("no turns") && !ran.err.contains("another CPU"),
        "{}",
        ran.out
    );
    assert!(ran.out.ends_with("base.json\ncopy\n"), "{}", ran.out);
}

#[test]
fn a_comparison_of_format_1_opens() {
    const SAVED: &str = include_str!("../fixtures/comparison-v1.json");
    let saved = evc::Comparison::load(SAVED.as_bytes()).unwrap();
    assert_eq!(saved.commands()[0].get(STORES).unwrap().mean(), Some(100.0));
    assert_eq!(Vec::from_iter(saved.commands()[0].get("cycles").unwrap().values()), [None; 4]);
    let later = evc::Comparison::load(SAVED.replace(r#""version": 1"#, r#""version": 2"#).as_bytes());
    assert!(later.unwrap_err().message().contains("version 2"));

    let script = format!(
        "cat >base.json <<'END'\n{SAVED}END\nevc compare -r 4 -e W --baseline base.json 'stores 110'"
    );
    let Some(ran) = run(&script) else { return };
    assert!(ran.out.contains("+10.0%") && ran.err.contains("another CPU"), "{} {}", ran.out, ran.err);
}

#[test]
fn ctrl_c_reports_the_whole_rounds() {
    let third_run_interrupts = "echo >>runs; [ $(wc -l <runs) -lt 3 ] || kill -INT $PPID";
    let Some(ran) = run(&format!("evc compare --json -r 9 --shell true '{third_run_interrupts}'")) else {
        return;
    };
    let results: Value = serde_json::from_str(&ran.out).unwrap();
    assert_eq!((ran.status, &results["rounds"]), (130, &json!(2)));
    assert_eq!(measure(&results, 0, "wall_time")["values"].as_array().unwrap().len(), 2);
}

#[test]
fn commands_are_split_as_a_shell_would_and_get_their_input() {
    let script = r#"echo in >file; evc compare -r 1 --input file --show-output "sh -c 'cat; echo \"\$1\"' - 'a | b'" | head -n 2"#;
    let Some(ran) = run(script) else { return };
    assert_eq!(ran.out, "in\na | b\n", "{}", ran.err);
    let refusals = [
        ("'a | b'", 1, "--shell"),
        ("'a >b'", 1, "--shell"),
        ("false", 1, "--ignore-failure"),
        ("absent", 127, "absent"),
    ];
    for (command, status, words) in refusals {
        let ran = run(&format!("evc compare {command}")).unwrap();
        assert!(ran.status == status && ran.err.contains(words), "{command}: {}", ran.err);
    }
    assert_eq!(run("evc compare -r 1 -i --shell sh 'exit 4'").unwrap().status, 0);
}

#[test]
fn a_cold_first_run_is_pointed_out() {
    let Some(ran) = run("evc compare -r 6 -e W --shell '[ -e warm ] || stores 900; : >warm; stores 100'")
    else {
        return;
    };
    assert!(ran.err.contains("was cold") && !ran.err.contains("outlier"), "{}", ran.err);
}

#[test]
fn names_stay_text_in_markdown() {
    let Some(ran) = run(r"evc compare --markdown -r 1 -e W -n '<b>a|`b`' 'stores 7'") else { return };
    assert_eq!(ran.out.lines().nth(2), Some(&*format!(r"| `{STORES}` | `` <b>a\|`b` `` | 7 | 7 … 7 |  |")));
}

#[test]
fn a_small_commands_peak_is_its_own_or_is_marked() {
    let script = "for i in $(seq 10); do evc compare --json -r 1 true; done";
    let Some(ran) = run(script) else { return };
    for results in serde_json::Deserializer::from_str(&ran.out).into_iter::<Value>().map(Result::unwrap) {
        // `time -v true` gives 1 to 2 MiB, and a debug build's child has over 3 before its exec.
        let peak = measure(&results, 0, "peak_memory");
        assert!(peak["state"] == "estimated" || peak["max"].as_f64().unwrap() < 3e6, "{peak}");
    }
}

#[test]
fn cpu_times_that_are_named_are_those_from_the_exec() {
    let Some(results) = document("evc compare --json -r 2 -e system_time,user_time,user_time true") else {
        return;
    };
    assert_eq!(results["commands"][0]["measures"].as_array().unwrap().len(), 2);
    assert_eq!(measure(&results, 0, "user_time")["unit"], "s");
}

#[test]
fn a_measure_that_is_missing_has_its_cause() {
    let script = "evc compare -r 2 -e faults/name=x/u,task-clock/name=x/u --define 'none=faults:u / 0' true";
    let Some(ran) = run(script) else { return };
    assert!(ran.err.contains("no value for `none`: "), "{}", ran.err);
    assert!(ran.err.contains("different events are called `x`"), "{}", ran.err);
}

#[test]
fn commands_of_one_name_meet_their_baselines_in_order() {
    let both = "evc compare -r 4 -e W -n a -n a 'stores 100' 'stores 200'";
    let Some(results) = document(&format!("{both} --save base >/dev/null; {both} --baseline base --json"))
    else {
        return;
    };
    assert_eq!([0, 1].map(|command| &results["changes"][command]["change"]), [&json!(0.0); 2]);
}

#[test]
fn a_preloaded_wrapper_keeps_working() {
    let script = r#"echo '#include <dlfcn.h>
        int close(int fd) { static int (*next)(int); if (!next) next = dlsym(RTLD_NEXT, "close"); return next(fd); }' |
        cc -D_GNU_SOURCE -shared -fPIC -x c - -ldl -o wrapper.so; LD_PRELOAD=$PWD/wrapper.so evc compare --json -r 2 true"#;
    let Some(results) = document(script) else { return };
    assert_eq!(results["rounds"], 2);
}
