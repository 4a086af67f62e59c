//! Whether groups fit. Each expected verdict follows from the kernel's driver, as the case's last column says.

use evc::Verdict::{DoesNotFit, Fits, Unknown};
use evc::{Machine, Verdict};

use crate::common::{altered, compile, model, with_cpuid};

/// Expands `x*3` to `x,x,x`.
fn written_out(expression: &str) -> String {
    let pieces = expression.split_inclusive([' ', '{', '}']).map(|piece| {
        let (event, end) = piece.split_at(piece.trim_end_matches([' ', '{', '}']).len());
        let (event, count) =
            event.split_once('*').map_or((event, 1), |(event, count)| (event, count.parse().unwrap()));
        vec![event; count].join(",") + &end.replace(' ', ",")
    });
    pieces.collect()
}

fn judged(machine: &Machine, cases: &[(&str, Verdict, &str)]) -> String {
    let judge = |&(expression, expected, fact): &(&str, Verdict, &str)| {
        let list = machine.compile(&written_out(expression)).unwrap();
        let fit = list.check();
        let worst = fit.groups().iter().find(|group| group.verdict() == fit.verdict()).unwrap();
        assert_eq!(fit.verdict(), expected, "{expression} ({fact}): {}", worst.reason());
        let notes: String = fit.notes().iter().map(|note| format!("    {}\n", note.message())).collect();
        format!("{expression}\n    {}: {}\n{notes}", expected.as_str(), worst.reason().message())
    };
    cases.iter().map(judge).collect()
}

fn without_watchdog(name: &str) -> Machine {
    altered(name, &[("proc/sys/kernel/nmi_watchdog", Some("0"))])
}

#[test]
fn intel_core() {
    let skylake = judged(
        &without_watchdog("cascadelakex"),
        &[
            ("{cycles instructions ref-cycles branches*4}", Fits, "three fixed and four general counters"),
            ("{branches*5}", DoesNotFit, "four general counters for each thread"),
            ("{ref-cycles*2}", DoesNotFit, "0x0300 has only fixed counter 2"),
            ("{inst_retired.prec_dist r1c0}", DoesNotFit, "0x01c0 has only counter 1, by any name"),
            ("{cycles:ppp r1c0}", DoesNotFit, "the most precise cycles stand on 0x01c0"),
            ("cpu/event=0xc4,cmask=1/p", DoesNotFit, "PEBS takes no counter mask"),
            ("{LLC-loads*2 LLC-load-misses}", Fits, "equal offcore values share a register"),
            ("{LLC-loads LLC-load-misses LLC-stores}", DoesNotFit, "there are two offcore registers"),
            (
                "{cpu/mem-loads,ldlat=4/ cpu/mem-loads,ldlat=8/}",
                DoesNotFit,
                "there is one load-latency register",
            ),
            ("stalled-cycles-backend", DoesNotFit, "the driver has no such event"),
        ],
    );
    let one_thread = judged(
        &altered("cascadelakex", &[("sys/devices/system/cpu/smt/active", Some("0"))]),
        &[("{branches*8}", Fits, "a core's eight counters go to its one thread")],
    );
    let golden_cove = judged(
        &model("sapphirerapids"),
        &[
            (
                "{slots topdown-retiring topdown-bad-spec topdown-fe-bound topdown-be-bound branches*8}",
                Fits,
                "metrics take no counter",
            ),
            ("{topdown-retiring slots}:X", DoesNotFit, "slots must lead"),
            ("{r1d1 r2d1 r4d1 r8d1 r10d1 cycles}", DoesNotFit, "0xd1 has counters 0-3"),
            ("{ref-cycles*2}", Fits, "0x013c also runs on general counters"),
            ("{cycles:ppp branches:ppp}", DoesNotFit, "the highest precision is on counter 0"),
            ("{cycles:ppp instructions:ppp}", Fits, "for instructions it is on fixed counter 0"),
            (
                "{frontend_retired.dsb_miss frontend_retired.l2_miss}",
                DoesNotFit,
                "there is one frontend register",
            ),
        ],
    );
    let hybrid = judged(
        &model("alderlake"),
        &[
            ("{cpu_atom/event=0xc4/*7}", DoesNotFit, "Gracemont has six general counters"),
            ("{cpu_core/event=0xc4/*7}", Fits, "Golden Cove has eight"),
            ("{intel_pt// cpu_atom/cycles/}", Fits, "a tracer may lead core events"),
        ],
    );
    insta::assert_snapshot!([skylake, one_thread, golden_cove, hybrid].join("\n"));
}

#[test]
fn amd_and_arm() {
    let zen = judged(
        &without_watchdog("amdzen4"),
        &[
            ("{cycles instructions branches*4}", Fits, "six general counters"),
            ("{rff03*3}", Fits, "event 3 takes a pair"),
            ("{rff03*3 cycles}", DoesNotFit, "three pairs take all six"),
            ("cycles:pp", Fits, "it goes to IBS"),
            ("{cycles:pp instructions}", DoesNotFit, "IBS is another PMU"),
            ("instructions:p", DoesNotFit, "IBS counts only cycles and ops"),
        ],
    );
    let neoverse = judged(
        &model("neoverse-n1"),
        &[
            ("{cycles instructions*6}", Fits, "six counters and the cycle counter"),
            ("{instructions*7}", DoesNotFit, "the cycle counter counts only cycles"),
            ("{cycles*2 instructions*6}", DoesNotFit, "there is one cycle counter"),
            ("{cycles/long/ instructions/long/*3}", Fits, "a long event chains two counters, but for cycles"),
            ("{instructions/long/*4}", DoesNotFit, "four chains need eight"),
        ],
    );
    insta::assert_snapshot!([zen, neoverse].join("\n"));
}

#[test]
fn uncore_and_breakpoints() {
    let intel = judged(
        &model("cascadelakex"),
        &[
            (
                "{uncore_imc/event=0xff/ uncore_imc/event=4/*4}",
                Fits,
                "each unit has four counters and a fixed one",
            ),
            ("{uncore_imc/event=4/*5}", DoesNotFit, "each unit has four counters"),
            (
                "{uncore_cha_0/event=0x36/ uncore_cha_0/event=0x11/}",
                DoesNotFit,
                "occupancy events have only counter 0",
            ),
            (
                "{uncore_cha_0/event=0x35,filter_opc0=0x202/ uncore_cha_0/event=0x35,filter_opc0=0x200/}",
                Unknown,
                "a unit has one filter",
            ),
            ("{uncore_iio_free_running_0/bw_in_port0/*20} power/energy-pkg/", Fits, "these run all the time"),
            ("mem:0x1001/8:w", DoesNotFit, "a watched range is aligned"),
            ("mem:0x1000:r", DoesNotFit, "x86 watches writes, or both"),
            ("mem:0x1001:x cycles:b", Fits, "an instruction may start anywhere"),
            ("mem:0x1000*4", Fits, "four debug registers"),
            ("mem:0x1000*5", DoesNotFit, "which are never multiplexed"),
        ],
    );
    let amd = judged(
        &model("amdzen4"),
        &[
            ("{amd_l3/event=4/*7}", DoesNotFit, "six counters"),
            ("{amd_df/event=0x1f/*5}", Unknown, "four or sixteen, by model"),
            ("amd_iommu_0/cmd_processed/", Unknown, "evc does not know the counters"),
        ],
    );
    let newer = judged(
        &with_cpuid("sapphirerapids", "GenuineIntel-6-FE-0"),
        &[("cycles", Unknown, "evc does not know the counters")],
    );
    insta::assert_snapshot!([intel, amd, newer].join("\n"));
}

#[test]
fn sharing_a_pmu() {
    insta::assert_snapshot!(judged(
        &model("cascadelakex"),
        &[
            ("{cycles branches*4}", DoesNotFit, "the watchdog counts cycles too"),
            ("{branches*4}", Fits, "the watchdog can have the fixed counter"),
            ("branches*8", Fits, "four of the eight run at a time"),
            ("{branches*3} {branch-misses*2} r1d1", Fits, "groups go on in turn until one finds no room"),
            ("{branches*3}:D {branch-misses*2}", DoesNotFit, "pinned groups go first and stay"),
            ("branches:De cycles", DoesNotFit, "an exclusive group keeps others off"),
            ("branches:e", Fits, "an exclusive group wants the PMU alone"),
        ]
    ));
    let shares = |expression| {
        compile("cascadelakex", &written_out(expression))
            .check()
            .groups()
            .iter()
            .map(|group| group.share().unwrap())
            .collect::<Vec<_>>()
    };
    assert_eq!(shares("branches*8"), [0.5; 8]);
    assert_eq!(shares("{branches*2}:D {branches*2} {branches*2} cs"), [1.0, 0.5, 0.5, 1.0]);
}

#[test]
fn on_arm_the_watchdog_needs_pseudo_nmis_to_hold_a_counter() {
    for (boot_line, expected) in
        [("root=secret", Fits), ("root=secret irqchip.gicv3_pseudo_nmi=1", DoesNotFit)]
    {
        let machine = altered(
            "neoverse-n1",
            &[("proc/sys/kernel/nmi_watchdog", Some("1")), ("proc/cmdline", Some(boot_line))],
        );
        let snapshot = machine.snapshot().unwrap().0;
        let list = Machine::from_snapshot(snapshot.as_bytes())
            .unwrap()
            .compile(&written_out("{cycles instructions*6}"))
            .unwrap();
        assert_eq!((list.check().verdict(), snapshot.contains("secret")), (expected, false));
    }
}

#[test]
fn the_reason_points_at_the_rivals() {
    let list = compile("sapphirerapids", "{cycles,r1d1,r2d1,branches,r4d1,r8d1,r10d1}");
    let rivals: Vec<&str> =
        list.check().groups()[0].reason().spans().map(|span| &list.expression()[span]).collect();
    assert_eq!(rivals, ["r1d1", "r2d1", "r4d1", "r8d1", "r10d1"]);
}

#[test]
fn a_weak_group_can_run_only_if_the_kernel_refuses_it() {
    let can_run =
        |expression| compile("cascadelakex", &written_out(expression)).check().groups()[0].can_run();
    assert!(can_run("{branches*5}:W"));
    // The kernel validates a group against an empty PMU, so this group opens but is never scheduled.
    assert!(!can_run("{cycles branches*4}:W"));
}

#[test]
fn splitting_gives_few_groups_and_keeps_metrics_under_slots() {
    let split = |machine, expression| compile(machine, &written_out(expression)).split();
    let expected = written_out("{slots:u topdown-retiring:u r1d1:u*4 branches:u*4} {r1d1:u*2} cs");
    assert_eq!(split("sapphirerapids", "{slots topdown-retiring r1d1*6 branches*4}:u cs").unwrap(), expected);
    assert_eq!(split("cascadelakex", "{cycles instructions}").unwrap(), "{cycles,instructions}");
    assert!(
        split("cascadelakex", "{branches*5}:D")
            .unwrap_err()
            .to_string()
            .contains("splitting the group does not help")
    );
}
