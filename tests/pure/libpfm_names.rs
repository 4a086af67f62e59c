//! Events in libpfm4's spelling. The expected encodings are libpfm4 4.13's; `tests/lab/libpfm` compares all of them.

use evc::{EventList, Input, Kind};

use crate::common::model;

fn compile(machine: &str, text: &str) -> Result<EventList, evc::Error> {
    model(machine).compile_inputs([Input::pfm(text)])
}

/// The PMU, type and config of each event.
fn encodings(list: &EventList) -> Vec<(String, u32, u64)> {
    let of = |event: evc::Event<'_>| {
        (event.pmu().into(), event.attr().unwrap().type_(), event.attr().unwrap().config())
    };
    list.events().map(of).collect()
}

#[test]
fn names_have_libpfms_encodings() {
    let cases = [
        ("sapphirerapids", "inst_retired.Any_P", "cpu", 4, 0xc0),
        ("sapphirerapids", " spr::MEM_LOAD_RETIRED : L3_MISS:u:c=1:i,\r\n", "cpu", 4, 0x0180_20d1),
        ("sapphirerapids", "\u{feff}'UNHALTED_REFERENCE_CYCLES'", "cpu", 4, 0x300),
        ("sapphirerapids", "ix86arch::LLC_MISSES", "cpu", 4, 0x412e),
        ("sapphirerapids", "L1D", "cpu", 4, 0x151),
        ("sapphirerapids", "OFFCORE_RESPONSE_1:DEMAND_DATA_RD_L3_MISS", "cpu", 4, 0x12a),
        ("sapphirerapids", "perf::PERF_COUNT_HW_INSTRUCTIONS", "cpu", 0, 1),
        ("sapphirerapids", "PERF_COUNT_HW_CACHE_L1D:WRITE", "cpu", 3, 0x1_0100),
        ("sapphirerapids", "L1-DCACHE-LOADS", "cpu", 3, 0),
        ("sapphirerapids", "PERF_COUNT_SW_PAGE_FAULTS_MAJ", "software", 1, 6),
        ("sapphirerapids", "perf_raw::r1c0:u", "cpu", 4, 0x1c0),
        ("cascadelakex", "MEM_LOAD_RETIRED:L1_HIT:L2_HIT", "cpu", 4, 0x3d1),
        ("cascadelakex", "skx_unc_imc1::UNC_M_CAS_COUNT:RD", "uncore_imc_1", 14, 0x304),
        ("alderlake", "adl_grt::INST_RETIRED:ANY_P", "cpu_atom", 8, 0xc0),
        ("alderlake", "rapl::RAPL_ENERGY_PKG", "power", 31, 2),
        ("amdzen4", "RETIRED_SERIALIZING_OPS:X87_CTRL_RET", "cpu", 4, 0x105),
    ];
    for (machine, text, pmu, kind, config) in cases {
        assert_eq!(encodings(&compile(machine, text).unwrap()), [(pmu.into(), kind, config)], "{text}");
    }
}

#[test]
fn a_mask_wins_over_a_modifier_of_its_name() {
    let machine = crate::common::with_cpuid("cascadelakex", "GenuineIntel-6-3F-2");
    let list = machine.compile_inputs([Input::pfm("L2_LINES_IN:I,L2_LINES_IN:E:c=1:i=1")]).unwrap();
    assert_eq!(encodings(&list).iter().map(|event| event.2).collect::<Vec<_>>(), [0x1f1, 0x0180_04f1]);
}

#[test]
fn what_would_count_something_else_is_refused() {
    let cases = [
        ("sapphirerapids", "L2_RQSTS:RFO_HIT:CODE_RD_MISS", "not single bits"),
        ("amdzen4", "RETIRED_FP_OPS_BY_TYPE:SCALAR_ADD:SCALAR_SUB", "not single bits"),
        ("sapphirerapids", "UOPS_EXECUTED:STALLS:c=2", "another value"),
        ("sapphirerapids", "INST_RETIRED:ANY_P:k=0", "nothing switched on"),
        ("sapphirerapids", "INST_RETIRED:ANY_P:ldlat=4", "only for the event"),
        ("sapphirerapids", "INST_RETIRED:ANY_P:c=1:c=2", "two values"),
        ("sapphirerapids", "INST_RETIRED:ANY_P:c", "needs a value"),
        ("sapphirerapids", "INST_RETIRED:ANY_P:c=256", "too large"),
        ("sapphirerapids", "INST_RETIRED:ANY_P:freq=1:period=1", "not both"),
        ("sapphirerapids", "MEM_LOAD_RETIRED", "needs a unit mask"),
        ("sapphirerapids", "cycles:c=1", "no field"),
        ("sapphirerapids", "skx::INST_RETIRED:ANY_P", "not on this machine"),
        ("amdzen4", "LLC_MISSES", "no event"),
        ("amdzen4", "{cs,{cs}}", "expected an event"),
        ("amdzen4", "{cs", "before the end"),
        ("amdzen4", "cs cs", "expected a comma"),
    ];
    for (machine, text, cause) in cases {
        let error = compile(machine, text).unwrap_err();
        assert!(error.message().contains(cause) && error.span().is_some(), "{text}: {error}");
    }
}

#[test]
fn groups_and_names_stay_as_written_and_print_in_perfs_syntax() {
    let text = "{INST_RETIRED:ANY_P:u:period=9,LLC_MISSES:precise=2}\nPERF_COUNT_SW_CPU_CLOCK:cpu=1,r3c";
    let list = compile("alderlake", text).unwrap();
    assert_eq!(list.event(0).written_name(), "INST_RETIRED:ANY_P:u:period=9");
    assert_eq!(list.event(0).name(), "cpu_atom::INST_RETIRED:ANY_P:u:period=9");
    assert_eq!(list.groups().map(|group| group.len()).collect::<Vec<_>>(), [2, 2, 1, 1]);
    let attrs = |list: &EventList| {
        list.events().map(|event| (event.attr().cloned(), event.cpus().clone())).collect::<Vec<_>>()
    };
    for printed in [list.to_perf(), list.split().unwrap()] {
        assert_eq!(attrs(&crate::common::compile("alderlake", &printed)), attrs(&list), "{printed}");
    }
}

#[test]
fn a_lenient_list_mixes_both_spellings() {
    let inputs = ["faults".into(), Input::pfm("RETIRED_INSTRUCTIONS,INST_RETIRED:ANY_P"), "cs".into()];
    let (list, errors) = model("amdzen4").compile_leniently(inputs);
    assert_eq!(list.unwrap().events().map(evc::Event::input).collect::<Vec<_>>(), [0, 1, 2]);
    assert_eq!(
        errors.iter().map(|error| (error.kind(), error.input())).collect::<Vec<_>>(),
        [(Kind::UnknownEvent, Some(1))]
    );
}

#[test]
fn perfs_syntax_points_to_the_other_spelling() {
    let has_hint = |text| {
        model("sapphirerapids").compile(text).unwrap_err().help().any(|help| help.contains("--pfm-events"))
    };
    for text in
        ["INST_RETIRED:ANY_P", "cs,MEM_LOAD_RETIRED:L3_MISS:u:c=1", "{spr::L1D,cs}", "UNHALTED_CORE_CYCLES"]
    {
        assert!(has_hint(text), "{text}");
    }
    assert!(!has_hint("NO_SUCH:EVENT") && !has_hint("cycles:U"));
}

#[test]
fn random_text_is_refused_or_prints_as_the_same_attrs() {
    const NAMES: &str =
        "INST_RETIRED:ANY_P MEM_LOAD_RETIRED:L1_HIT LLC_MISSES cs r3c adl_grt::cycles RAPL_ENERGY_PKG";
    const ENDS: &str =
        ":u :k=1 :mg :c=2 :i :L2_HIT :0x3 :period=7 :cpu=17 :precise=1 :pinned ,cs , { } :: = é \n";
    let (machine, mut random) = (model("alderlake"), fastrand::Rng::with_seed(1));
    let attrs = |list: &EventList| list.events().map(|event| event.attr().cloned()).collect::<Vec<_>>();
    let mut compiled = 0;
    for _ in 0..400 {
        let mut pick = |words: &'static str| random.choice(words.split(' ').collect::<Vec<_>>()).unwrap();
        let text = [pick(NAMES), pick(ENDS), pick(ENDS)].concat();
        match machine.compile_inputs([Input::pfm(&text)]) {
            Ok(list) => {
                assert_eq!(attrs(&machine.compile(&list.to_perf()).unwrap()), attrs(&list), "{text}");
                compiled += 1;
            }
            Err(error) => {
                assert!(error.span().is_some() && error.to_string().contains("-->"), "{text}: {error}")
            }
        }
    }
    assert!(compiled > 40);
}
