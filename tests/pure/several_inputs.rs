//! Lists of events that are compiled from several strings and files, strictly or leniently.

use evc::{Input, Kind};

use crate::common::model;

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
    assert_eq!(crate::common::opened_groups(&group.unwrap()), crate::common::opened_groups(&braces.unwrap()));
    assert_eq!(machine.compile_group(["cs", "{faults}"]).unwrap_err().kind(), Kind::Syntax);
}

#[test]
fn an_error_in_a_file_has_the_files_name_and_line() {
    let file = Input::file("agent.conf", &b"cs\n# a comment\n  cylces\n"[..]).unwrap();
    let error = model("amdzen4").compile_inputs([Input::from("faults"), file]).unwrap_err();
    assert!(error.to_string().contains("agent.conf:3:3"), "{error}");
}
