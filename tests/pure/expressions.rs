//! Golden files for the grammar, lowering, regrouping and the compiler's diagnostics.
//!
//! The attrs in them are those that perf 7.3 opens on the same models, except as `docs/differences.md` lists.

use evc::{Kind, Machine};
use serde_json::json;

use crate::common::{altered, model, outline, with_cpuid};

fn accepted(machine: &Machine, expression: &str) -> String {
    let list = machine.compile(expression).unwrap();
    let note = |note: &evc::Diagnostic| {
        let place = note.span().map_or("", |span| &expression[span]);
        format!("  {} at `{place}`: {}\n", note.severity().as_str(), note.message())
    };
    format!(
        "{}\n{}{}\n",
        evc::printable(expression),
        outline(&list),
        list.notes().iter().map(note).collect::<String>()
    )
}

fn refused(machine: &Machine, expression: &str) -> String {
    let error = machine.compile(expression).unwrap_err();
    format!("[{}] {error}\n\n", error.kind().as_str())
}

fn each(cases: &[(&str, &[&str])], show: fn(&Machine, &str) -> String) -> String {
    let on_machine = |&(name, expressions): &(&str, &[&str])| {
        let machine = model(name);
        format!(
            "## {name}\n\n{}",
            expressions.iter().map(|expression| show(&machine, expression)).collect::<String>()
        )
    };
    cases.iter().map(on_machine).collect()
}

#[test]
fn grammar() {
    let forms = [
        "cs,faults",
        "first{cs,faults}:u,{dummy}",
        "cs:u,cs:k,cs:h,cs:uk,cs:I,cs:G,cs:H,cs:GH,cs:ppp,cs:D,cs:e,cs:PSbRX",
        "{cs:k,faults:ukh,dummy:p}:up",
        "cpu/event=0x3c,umask=1,inv,name='a,b:c'/k",
        "cycles/period=1000/u,cycles//,cpu/r1a8/,cpu/r0x1a8,@sink=x/",
        "r1a8:u,4:0x1a8,1:2/name=y/k",
        "sched:sched_switch:k,sched:sched_w*,*:sys_e?it_write/nr=2/",
        "mem:0x1000,mem:4096/8:w:u,mem:0x1000:x,mem:0x1000/2/name=z/",
        " { cs ,\n faults , } : u , ",
        "'cpu/event=0X3C/:u'",
        "\u{feff}\u{201c}cs:,faults:u:k\u{201d}",
        "cpu/event=010,/,'cs':u",
    ];
    insta::assert_snapshot!(each(&[("cascadelakex", &forms)], accepted));
}

#[test]
fn lowering() {
    let cases: [(&str, &[&str]); 6] = [
        (
            "cascadelakex",
            &[
                "cycles,CPU-Cycles,instructions,branches,idle-cycles-backend",
                "L1-dcache-load-misses,l1d-write,LLC,dTLB-prefetch-miss,bpu-refs,node-speculative-read",
                "task-clock,duration_time,software/config=2/",
                "cpu/mem-loads/,cpu/mem-loads,ldlat=50/,cpu/cycles,cmask=1/,cpu/event=instructions/",
                "MEM_LOAD_RETIRED.L3_MISS,cpu/inst_retired.any_p,cmask=2,inv/,offcore_response.demand_data_rd.any_response",
                "cpu/config=0x100,event=0x3c,config1=5,config2=6,config3=7,config4=8/",
                "cpu/event=1,event=2/,cpu/config=1,r2/",
                "uncore_imc_1/cas_count_read/,upi/event=1/,uncore_m2m*/event=2/,power/energy-pkg/",
                "intel_pt//,intel_pt/tsc=0,cyc/,intel_pt/config=1/",
                "cycles/freq=99,call-graph=dwarf,stack-size=512,branch_type=any_call,no-inherit,aux-action=pause/",
                "cs/cpu=1,cpu=4-5/,cs/cpu=power/,power/energy-pkg,cpu=1/",
                "99:1",
            ],
        ),
        (
            "alderlake",
            &[
                "cycles,cpu_core/cycles/,cpu_atom/LLC-loads/",
                "instructions:u,inst_retired.any_p,mem_load_retired.l3_miss",
                "r1a8,0:0x800000001",
                "cpu_*/event=0xc6,frontend=0x11/",
                "cycles/cpu=cpu_atom/",
            ],
        ),
        ("amdzen4", &["cpu/event=0x1c2/,ex_ret_instr,amd_umc/event=1/,ibs_op/cnt_ctl/"]),
        ("sapphirerapids", &["uncore_type_0_1/event=1/,uncore_msr/tsc/"]),
        ("biglittle", &["cycles,inst_retired:u,r11", "armv8_cortex_a76/cpu_cycles,long/,mem:0x1000:x"]),
        (
            "neoverse-n1",
            &["hnf_cache_miss,arm_cmn/watchpoint_up,wp_dev_sel=0,wp_chn_sel=1,wp_grp=0,wp_val=1,wp_mask=2/"],
        ),
    ];
    insta::assert_snapshot!(each(&cases, accepted));
}

#[test]
fn regrouping() {
    let cases: [(&str, &[&str]); 3] = [
        (
            "sapphirerapids",
            &[
                "{instructions,slots},cycles,topdown-retiring",
                "{instructions,slots},{cycles,topdown-retiring}",
                "{instructions,topdown-retiring},topdown-bad-spec",
                "slots:u,slots:k,topdown-retiring:k,r8100:u",
                "{slots,topdown-retiring,topdown-retiring,slots}",
                "{topdown-retiring,slots}:X",
                "{cycles:R,instructions},{duration_time,cs,cycles}",
            ],
        ),
        (
            "alderlake",
            &[
                "{cycles,instructions}:D",
                "{instructions,slots},faults,topdown-retiring",
                "{cpu_core/cycles/,cpu_atom/cycles/}:W",
                "{cpu_core/cycles/,faults,cs}",
                "{intel_pt//,cpu_atom/cycles/}:u",
                "{intel_pt//,uncore_arb/event=1/}",
                "cpu_core/slots/,{cs,cpu_core/topdown-retiring/,msr/tsc/}",
            ],
        ),
        (
            "cascadelakex",
            &[
                "cs,{cstate_pkg/c2-residency/,msr/tsc/},faults,{cycles,instructions}",
                "{faults,cycles,power/energy-pkg/}:e",
                "{upi/event=1/,upi/event=2/}",
                "{cs,sched:sched_switch,faults}",
            ],
        ),
    ];
    insta::assert_snapshot!(each(&cases, accepted));
}

#[test]
fn syntax_errors() {
    let mistakes = [
        "",
        "{cs,faults",
        "cs}",
        "{}",
        "{cs,{faults}}",
        "cs,,faults",
        "cs faults",
        "cs;faults",
        "(cs,faults)",
        "{cs}u",
        "cs,:u",
        "cycles:-k",
        "cycles=1",
        "-e cycles",
        "$EVENTS",
        "cs # comment",
        "\\{cs\\}",
        "'cs",
        "cpu\u{2013}cycles",
        "c\u{e9}",
        "cs\u{1b}[2J",
        "cpu/event=1",
        "{cpu/event=1}",
        "cpu/event=/",
        "cpu/=1/",
        "cpu/event=-1/",
        "cpu/event=1 umask=2/",
        "cpu/name=a%b/",
        "cpu/event=1,,umask=2/",
        "cycles:u/period=1/",
        "mem:",
        "mem:0x10:w/8",
        "mem:0x10:ww",
        "cycles:z",
        "cycles:U",
        "cpu/event=1/user",
        "{cs}:q",
        "cs:uu",
        "cs:pppp",
        "{cs:pp}:pp",
        "cs:W",
    ];
    insta::assert_snapshot!(each(&[("cascadelakex", &mistakes)], refused));
}

#[test]
fn term_errors() {
    let mistakes = [
        "cpu/evnt=1/",
        "cpu/event=0x100/",
        "cpu/event=3c/",
        "cpu/umask=ff/",
        "cpu/umask/",
        "cpu/config=0x10000000000000000/",
        "r11112222333344445",
        "4294967297:1",
        "cpu/cpu-cycles,instructions/",
        "cpu/LLC-loads,cmask=1/",
        "cycles/period=1,000/",
        "cycles/name=1/",
        "cycles/name/",
        "cycles/time=2/",
        "cycles/call-graph=dwraf/",
        "cycles/branch_type=all/",
        "cycles/ratio-to-prev=0/",
        "cycles/cpu=99/",
        "cycles/cpu=3-1/",
        "cycles/cpu=nobody/",
        "cpu/legacy-hardware-config=99/",
        "r1a8/cmask=1/",
        "sched:sched_switch/config=1/",
        "msr/nothing=1,event=1/",
        "tool//",
    ];
    let parameters = ["arm_cmn/watchpoint_up,wp_grp=0/"];
    insta::assert_snapshot!(each(&[("cascadelakex", &mistakes), ("neoverse-n1", &parameters)], refused));
}

#[test]
fn unknown_names() {
    let cases: [(&str, &[&str]); 3] = [
        (
            "cascadelakex",
            &[
                "cylces",
                "mem_load_retired.l3_mis",
                "mem_load_retired",
                "INST_RETIRED:ANY_P",
                "0x1a8",
                "mem_*",
                "uncore_imc",
                "slots",
                "cpu_core/cycles/",
                "uncore_icm/event=1/",
                "cylces/period=1/",
                "cpu/instrucions/",
                "sched:sched_swich",
                "shed:sched_switch",
                "sched:x*",
            ],
        ),
        ("alderlake", &["cpu/event=0x3c/", "cpu_atom/slots/"]),
        ("amdzen4", &["mem_load_retired.l3_miss", "MEM_LOAD_RETIRED:L3_MISS"]),
    ];
    let bare = altered("cascadelakex", &[("cpu/", None), ("uncore_", None), ("sys/kernel/tracing", None)]);
    let on_bare =
        ["cycles", "r1a8", "cpu/event=1/", "inst_retired.any", "unc_m_cas_count.rd", "sched:sched_switch"];
    let on_bare: String = on_bare.iter().map(|expression| refused(&bare, expression)).collect();
    let on_new = refused(&with_cpuid("sapphirerapids", "GenuineIntel-6-FE-0"), "baclears.any");
    insta::assert_snapshot!(format!(
        "{}## a virtual machine\n\n{on_bare}## a new CPU\n\n{on_new}",
        each(&cases, refused)
    ));
}

#[test]
fn malformed_sysfs_spoils_only_what_needs_it() {
    let faults = [
        ("cpu/format/cmask", "config:31-24", "cpu/event=1,cmask=1/"),
        ("cpu/events/bus-cycles", "event=zz", "bus-cycles"),
        ("cpu/events/tx-start", "novel=1", "tx-start"),
        ("cpu/events/tx-abort", "event=0x1000", "tx-abort"),
        ("power/events/energy-pkg.scale", "tiny", "power/energy-pkg/"),
        ("uncore_imc_3/type", "\u{1b}x", "unc_m_cas_count.rd"),
        ("uncore_upi_1/cpumask", "0-", "upi/event=1/"),
        ("sys/kernel/tracing/events/sched/sched_switch/id", "", "sched:sched_switch"),
    ];
    let machine = altered("cascadelakex", &faults.map(|(path, content, _)| (path, Some(content))));
    let sound = "cycles,cpu/event=1/,inst_retired.any,tx-commit,power/energy-ram/,uncore_imc_2/event=1/,sched:sched_wakeup";
    assert_eq!(
        outline(&machine.compile(sound).unwrap()),
        outline(&model("cascadelakex").compile(sound).unwrap())
    );
    insta::assert_snapshot!(faults.map(|(.., expression)| refused(&machine, expression)).concat());
}

#[test]
fn a_library_user_gets_a_diagnostic_as_data() {
    let error = model("alderlake").compile("cs,cylces:u").unwrap_err();
    assert_eq!((error.kind(), error.span()), (evc::Kind::UnknownEvent, Some(3..9)));
    assert_eq!(error.suggestions().collect::<Vec<_>>(), ["cycles"]);
}

#[test]
fn events_know_where_they_were_written() {
    let text = "{instructions,topdown-retiring},cs";
    let list = model("sapphirerapids").compile(text).unwrap();
    let origins: Vec<_> =
        list.events().map(|event| (event.written_index(), &text[event.span()], event.is_added())).collect();
    let expected = [
        (1, "topdown-retiring", true),
        (0, "instructions", false),
        (2, "topdown-retiring", false),
        (3, "cs", false),
    ];
    assert_eq!(origins, expected);
}

#[test]
fn an_attr_has_the_kernels_layout() {
    let list =
        model("cascadelakex").compile("cpu/config=0x11,config1=0x22,config3=0x33,freq=99/upp").unwrap();
    let attr = list.event(0).attr().unwrap();
    let word = |offset: usize| u64::from_ne_bytes(attr.as_bytes()[offset..offset + 8].try_into().unwrap());
    // The offsets and bits of `struct perf_event_attr` in linux/perf_event.h.
    assert_eq!([word(8), word(16), word(56), word(128)], [0x11, 99, 0x22, 0x33]);
    if cfg!(target_endian = "little") {
        assert_eq!((word(0), word(40)), (144 << 32 | 4, 1 << 5 | 1 << 6 | 1 << 10 | 2 << 15));
    }
    assert!(attr.copy_to(&mut [0; 128]).unwrap_err().message().contains("config3"));
    let mut longer = [0xff; 160];
    attr.copy_to(&mut longer).unwrap();
    assert_eq!(
        (&longer[4..8], &longer[8..144], &longer[144..]),
        (&160u32.to_ne_bytes()[..], &attr.as_bytes()[8..], &[0; 16][..])
    );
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

/// The driver identifies topdown events by the low 16 bits of `config`, and misreads a metric that has other bits set.
#[test]
fn topdown_events_are_known_as_the_driver_knows_them() {
    let configs = |expression| {
        let list = crate::common::compile("sapphirerapids", expression);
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
    assert_eq!(crate::common::compile("alderlake", &"r3c,".repeat(12)).notes().len(), 1);

    let pinned = "faults,{branches,branches,branches,branches,branches}:D";
    let span = crate::common::compile("cascadelakex", pinned).split().unwrap_err().span().unwrap();
    assert_eq!(&pinned[span], "branches");
}

#[test]
fn without_a_core_pmu_only_generic_events_compile() {
    let machine = altered("amdzen4", &[("cpu/", None)]);
    assert!(machine.compile("cycles").is_err());
    let machine = machine.assuming_core_pmu();
    let attr = machine.compile("cycles/period=5/u").unwrap().event(0).attr().unwrap().clone();
    assert_eq!((attr.type_(), attr.config(), attr.exclude_kernel()), (0, 0, true));
    assert!(machine.compile("instructions").is_ok());
    assert!(machine.compile("cylces").is_err() && machine.compile("inst_retired.any").is_err());
}

#[test]
fn checks_and_attrs_serialize() {
    let list = crate::common::compile("amdzen4", "cycles");
    assert_eq!(serde_json::to_value(list.check()).unwrap()["groups"][0]["verdict"], "fits");
    let mut attr = list.event(0).attr().unwrap().clone();
    [("sig_data", 16), ("wakeup_events", 3), ("sigtrap", 1)]
        .iter()
        .for_each(|(name, value)| attr.try_set(name, *value).unwrap());
    let expected =
        json!({"type": 0, "config": "0x0", "sig_data": "0x10", "wakeup_events": 3, "sigtrap": true});
    assert_eq!(serde_json::to_value(attr).unwrap(), expected);
}
