//! Snapshots and event files as people save them, and the limits on all input.

use evc::{Kind, Machine};

use crate::common::{altered, compile, model, opened_groups, outline};

/// The ways in which editors and shells save `text`.
fn saved_forms(text: &str) -> Vec<Vec<u8>> {
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let plain = [
        text.to_owned(),
        format!("\u{feff}{text}"),
        text.replace('\n', "\r\n"),
        text.replace('\n', "\r"),
        text.replace('\n', " \n\n"),
        text.trim_end().into(),
    ];
    plain.map(String::into_bytes).into_iter().chain([utf16]).collect()
}

#[test]
fn an_event_file_of_the_first_format_opens_however_it_is_saved() {
    let text = include_str!("../fixtures/events-v1.txt");
    let expected = compile(
        "cascadelakex",
        "cycles,instructions:u,{branches,branch-misses}:k,cpu/event=0x3c,umask=1/,cs,faults,mem:0x1000,r1a8",
    );
    for bytes in saved_forms(text).into_iter().chain([text.replace("cycles", "CYCLES").into_bytes()]) {
        let list = model("cascadelakex").compile_file(&bytes[..]).unwrap();
        assert_eq!(opened_groups(&list), opened_groups(&expected));
        assert!(list.events().any(|event| event.name() == "bus #1"));
    }
}

#[test]
fn an_error_in_an_event_file_has_its_line() {
    let error = model("alderlake").compile_file(&b"# caf\xc3\xa9\ncs\n\n  cylces # typo\n"[..]).unwrap_err();
    assert!(error.to_string().contains("events:4:3"), "{error}");
}

#[test]
fn repeated_expressions_do_not_run_into_each_other() {
    assert_eq!(model("alderlake").compile_all(["{cs", "faults}"]).unwrap_err().kind(), Kind::Syntax);
    assert_eq!(
        model("sapphirerapids").compile_all(["'slots',", "topdown-retiring"]).unwrap().groups().count(),
        1
    );
}

#[test]
fn a_snapshot_of_the_first_format_opens_however_it_is_saved() {
    for bytes in saved_forms(include_str!("../fixtures/snapshot-v1.json")) {
        let machine = Machine::from_snapshot(&bytes[..]).unwrap();
        let list = machine.compile("ex_ret_instr,power/energy-pkg/,sched:sched_switch").unwrap();
        let expected = "  ex_ret_instr [cpu 0-1] type=0x4 config=0xc0\n  power/energy-pkg/ [power 0] type=0xb config=0x2 x2.5e-1 Joules\n  \
                        sched:sched_switch [tracepoint 0-1] type=0x2 config=0x141\n";
        assert_eq!(outline(&list), expected);
        assert_eq!(
            (machine.location(1).unwrap().core, machine.is_model(), machine.is_live()),
            (1, false, false)
        );
    }
}

#[test]
fn a_snapshot_keeps_all_that_evc_reads() {
    for name in Machine::models() {
        let (json, left_out) = model(name).snapshot().unwrap();
        let copy = Machine::from_snapshot(json.as_bytes()).unwrap();
        assert!(left_out.is_empty() && copy.is_model());
        let (before, after) = (model(name), copy.list("").unwrap());
        assert_eq!(format!("{:?}", before.list("").unwrap()), format!("{after:?}"));
        assert_eq!(copy.snapshot().unwrap().0, json);
    }
}

#[test]
fn a_snapshot_leaves_out_what_could_identify_the_host() {
    let machine =
        altered("amdzen4", &[("proc/sys/kernel/hostname", Some("secret")), ("cpu/uevent", Some("secret"))]);
    assert!(!machine.snapshot().unwrap().0.contains("secret"));
}

#[test]
fn what_is_no_snapshot_is_refused_with_its_cause() {
    let cause = |text: &str| Machine::from_snapshot(text.as_bytes()).unwrap_err().message().to_owned();
    assert!(cause("{\n\"arch\": \"x86_64\",\n\"files\": {").contains("line 3"));
    assert!(cause(r#"{"arch": "x86_64"}"#).contains("`files`"));
    assert!(cause(r#"{"version": 2, "tree": []}"#).contains("version 2"));
    assert!(Machine::from_snapshot(std::io::repeat(b' ')).unwrap_err().message().contains("64 MiB"));
    assert_eq!(Machine::model("alderlak").unwrap_err().suggestions().next(), Some("alderlake"));
}

#[test]
fn input_past_a_limit_is_refused_in_few_words() {
    let past = [
        "cs,".repeat(3 << 20),
        "x".repeat(4097),
        format!("cpu/event=1,name={}/", "x".repeat(4097)),
        format!("cpu/event=1,name='{}'/", "x=".repeat(2049)),
        format!("cpu/{}/", "inv,".repeat(257)),
        "uncore_*/config=1/,".repeat(20_000),
        format!("{0}:{0},", "*".repeat(2000)).repeat(2000),
    ];
    for expression in past {
        let error = model("sapphirerapids").compile(&expression).unwrap_err();
        assert_eq!(error.kind(), Kind::Limit, "{error}");
        assert!(error.to_string().len() < 1500, "{error}");
    }
}

#[test]
fn names_at_the_limit_are_whole() {
    let name = "x".repeat(4096);
    for terms in [format!("metric-id={name},name={name},event=1"), format!("event=1,name='{name}'")] {
        assert_eq!(compile("alderlake", &format!("cpu_core/{terms}/")).event(0).name(), name);
    }
}

#[test]
fn a_limit_is_named_for_what_it_is() {
    // Only `cpu_core` has `frontend`.
    let error = model("alderlake").compile(&"cpu_*/frontend=1/,".repeat(20_001)).unwrap_err();
    assert!(error.kind() == Kind::Limit && error.message().contains("only some of their PMUs"), "{error}");
}

#[test]
fn a_long_list_is_planned_or_refused_whole() {
    let list = compile("alderlake", &("cpu_atom/cycles/,".repeat(100_000) + "cpu_core/cycles/"));
    let on_one = evc::Plan::counting(&list, &evc::Target::system().on_cpus("0".parse().unwrap()));
    assert_eq!(on_one.unwrap().calls().len(), 1);
    // With 24 CPUs for each event, the plan exceeds the limit of 2,097,152 calls.
    let everywhere =
        evc::Plan::counting(&compile("alderlake", &"cs,".repeat(87_382)), &evc::Target::system());
    assert_eq!(everywhere.unwrap_err().kind(), Kind::Limit);
}

#[test]
fn input_that_breaks_perf_gets_an_answer() {
    for expression in [
        "x".repeat(266),
        "x".repeat(4096),
        format!("sched:{}x", "*?".repeat(14)),
        format!("{}x//", "*?".repeat(2000)),
        "{".repeat(100_000),
    ] {
        let error = model("sapphirerapids").compile(&expression).unwrap_err();
        assert!(error.kind() != Kind::Limit && error.to_string().len() < 2500, "{error}");
    }
}

#[test]
fn a_long_list_is_regrouped_whole_and_its_notes_are_capped() {
    let list = compile("sapphirerapids", &"topdown-retiring,topdown-bad-spec,".repeat(20_000));
    assert_eq!((list.events().len(), list.groups().count(), list.notes().len()), (60_000, 20_000, 10_001));
}
