//! What authors of agents need: several inputs, leniency, and a hand on the attrs and descriptors.

mod common;

use common::{altered, fields, model, open_live};
use evc::{Input, Kind, Plan, Target};

#[test]
fn a_lenient_list_has_what_compiles_and_an_error_for_the_rest() {
    let inputs = ["cycles,nonsense", "{instructions,cpu/umask=0x100/,branches}", "faults,{", "cs"];
    let (list, errors) = model("amdzen4").compile_leniently(inputs);
    let list = list.unwrap();
    let kept: Vec<_> = list.events().map(|event| (event.name(), event.input(), event.leader())).collect();
    let expected = [("cycles", 0, 0), ("instructions", 1, 1), ("branches", 1, 1), ("cs", 3, 3)];
    assert_eq!(kept, expected.map(|(name, input, leader)| (name.to_owned(), input, leader)));
    let errors: Vec<_> = errors.iter().map(|error| (error.kind(), error.input())).collect();
    assert_eq!(errors, [(Kind::UnknownEvent, Some(0)), (Kind::Term, Some(1)), (Kind::Syntax, Some(2))]);
    assert!(model("amdzen4").compile_leniently(["nonsense"]).0.is_none());
}

#[test]
fn several_strings_make_the_group_that_braces_would() {
    let machine = model("alderlake");
    let (group, braces) = (
        machine.compile_group(["cycles", "instructions:u,cs"]),
        machine.compile("{cycles,instructions:u,cs}"),
    );
    assert_eq!(common::opened_groups(&group.unwrap()), common::opened_groups(&braces.unwrap()));
    assert_eq!(machine.compile_group(["cs", "{faults}"]).unwrap_err().kind(), Kind::Syntax);
}

#[test]
fn an_error_in_a_file_has_the_files_name_and_line() {
    let file = Input::file("agent.conf", &b"cs\n# a comment\n  cylces\n"[..]).unwrap();
    let error = model("amdzen4").compile_inputs([Input::from("faults"), file]).unwrap_err();
    assert!(error.to_string().contains("agent.conf:3:3"), "{error}");
}

#[test]
fn attrs_can_be_adjusted_as_long_as_they_stay_readable() {
    let plan = Plan::counting(&common::compile("amdzen4", "{cycles,cs}"), &Target::threads([1])).unwrap();
    let set = |field, value| plan.clone().adjust_attrs(|_, attr| attr.try_set(field, value));
    assert!(
        set("inherit_thread", 1)
            .unwrap()
            .calls()
            .iter()
            .all(|call| fields(call.attr()).contains("inherit_thread"))
    );
    assert_eq!(set("read_format", 0).unwrap_err().kind(), Kind::Unsupported);
    assert_eq!(set("precise_ip", 4).unwrap_err().kind(), Kind::Term);
    assert_eq!(set("watermrk", 1).unwrap_err().suggestions().next(), Some("watermark"));
}

#[test]
fn descriptors_outlive_their_counters() {
    let Some(counters) = open_live("{faults,cs}:u", &Target::this_thread()) else { return };
    for (call, descriptor) in counters.into_descriptors() {
        let length = std::io::Read::read(&mut std::fs::File::from(descriptor), &mut [0; 64]).unwrap();
        // The leader has the number of members and the times before the two counts.
        assert_eq!(length, if call.leader().is_none() { 40 } else { 24 });
    }
}

#[test]
fn a_process_that_has_ended_is_told_by_kind() {
    let mut child = std::process::Command::new("true").spawn().unwrap();
    child.wait().unwrap();
    assert_eq!(Target::processes([child.id()]).unwrap_err().kind(), Kind::Ended);
    assert_eq!(Target::processes([u32::MAX]).unwrap_err().kind(), Kind::Target);
}

#[test]
fn files_are_read_as_drivers_write_them() {
    let padded =
        altered("amdzen4", &[("cpu/events/padded", Some("event=0x12\0\0\0")), ("cpu/type", Some("4\n\0"))]);
    assert_eq!(padded.compile("padded").unwrap().event(0).attr().unwrap().config(), 0x12);

    let files = [("hisi_sccl1_ddrc0_0/type", Some("90")), ("hisi_sccl1_ddrc0_0/cpumask", Some("0"))];
    let list = altered("neoverse-n1", &files).compile("hisi_sccl1_ddrc/config=1/").unwrap();
    assert_eq!(list.event(0).pmu(), "hisi_sccl1_ddrc0_0");

    let junk = altered("alderlake", &[("cpu_atom/type", Some("junk"))]);
    assert_eq!(junk.compile("topdown.slots").unwrap().event(0).pmu(), "cpu_core");
    assert_eq!(junk.compile("cycles").unwrap_err().kind(), Kind::File);

    let small_cores_offline =
        [("cpu_atom/cpus", Some("\n")), ("sys/devices/system/cpu/online", Some("0-15"))];
    let list = altered("alderlake", &small_cores_offline).compile("{cycles,cs}").unwrap();
    assert_eq!(list.groups().map(|group| group.len()).collect::<Vec<_>>(), [2]);
}

/// The driver knows these events by their low 16 bits, and reads a metric rightly only without any others.
#[test]
fn topdown_events_are_known_as_the_driver_knows_them() {
    let configs = |expression| {
        let list = common::compile("sapphirerapids", expression);
        assert_eq!(list.groups().count(), 1);
        list.events().map(|event| event.attr().unwrap().config()).collect::<Vec<_>>()
    };
    assert_eq!(configs("r538000"), [0x400, 0x8000]);
    assert_eq!(configs("{r538100,r530400}"), [0x53_0400, 0x8100]);
    assert_eq!(configs("{cpu/slots,config1=1/,cpu/topdown-retiring/}"), [0x400, 0x8000]);
}

#[test]
fn advice_leads_somewhere() {
    let error = |machine, expression| model(machine).compile(expression).unwrap_err();
    let renamed = error("sapphirerapids", "br_inst_retired.conditional");
    assert_eq!(renamed.suggestions().next(), Some("br_inst_retired.cond"));
    assert!(!renamed.message().contains("Intel name"));
    for terms in ["cpu/event=0x3c,umask=0x1/", "armv8_pmuv3_0/event=0x3c,umask=0x1/"] {
        assert!(error("neoverse-n1", terms).to_string().contains("x86"), "{terms}");
    }
    assert_eq!(error("alderlake", "tracepoint/sched:sched_switch,config=1/").kind(), Kind::Term);
    assert_eq!(common::compile("alderlake", &"r3c,".repeat(12)).notes().len(), 1);

    let pinned = "faults,{branches,branches,branches,branches,branches}:D";
    let span = common::compile("cascadelakex", pinned).split().unwrap_err().span().unwrap();
    assert_eq!(&pinned[span], "branches");
}

#[test]
fn an_events_directorys_counters_reach_the_check() {
    let folder = tempfile::tempdir().unwrap();
    let events = r#"[{"EventName": "narrow", "EventCode": "0x77", "Counter": "0,1"}]"#;
    std::fs::write(folder.path().join("new.json"), events).unwrap();
    let unknown_cpu = common::with_cpuid("sapphirerapids", "GenuineIntel-6-FE-0");
    for (machine, of_two) in
        [(model("sapphirerapids"), evc::Verdict::Fits), (unknown_cpu, evc::Verdict::Unknown)]
    {
        let verdict =
            |group| machine.with_events_dir(folder.path()).unwrap().compile(group).unwrap().check().verdict();
        assert_eq!(
            [verdict("{narrow,narrow}"), verdict("{narrow,narrow,narrow}")],
            [of_two, evc::Verdict::DoesNotFit]
        );
    }
}
