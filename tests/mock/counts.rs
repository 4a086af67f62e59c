//! How the values that the kernel returns become totals: sums, scaling for multiplexing, and states.

use evc::{OpenRequest, Plan, State, Target};

use crate::common::{altered, model};
use crate::kernel::{has, plan, reading, refuse, task};

/// Each total's state and count, where `answer` gives each descriptor's value, time enabled and time running.
fn totals(plan: &Plan, answer: impl Fn(&OpenRequest<'_>) -> [u64; 3]) -> Vec<(State, Option<u64>)> {
    let counts = plan.open_with(|request| reading(&answer(request))).unwrap().read().unwrap();
    counts.totals().map(|total| (total.reading().state(), total.reading().count())).collect()
}

fn is_atom(request: &OpenRequest<'_>) -> bool {
    request.attr().config() >> 32 == 8
}

#[test]
fn a_state_never_passes_for_zero() {
    let cycles = plan("amdzen4", "cycles", &task());
    assert_eq!(totals(&cycles, |_| [0, 10, 10]), [(State::Exact, Some(0))]);
    assert_eq!(totals(&cycles, |_| [100, 10, 4]), [(State::Estimated, Some(250))]);
    assert_eq!(totals(&cycles, |_| [0, 10, 0]), [(State::NeverScheduled, None)]);
    // The event was never enabled.
    assert_eq!(totals(&cycles, |_| [0, 0, 0]), [(State::NeverScheduled, None)]);
    assert_eq!(
        totals(&cycles, |_| [u64::MAX / 2, 1 << 40, 1 << 39]),
        [(State::Estimated, Some(u64::MAX - 1))]
    );

    let counts = cycles.open_with(|_| refuse(libc::ENOENT)).unwrap().read().unwrap();
    assert_eq!(
        counts.totals().map(|total| (total.reading().state(), total.reading().value())).collect::<Vec<_>>(),
        [(State::Unsupported, None)]
    );
    // A pinned event that got no counter reads as end-of-file.
    let counts = plan("amdzen4", "cycles:D", &task()).open_with(|_| reading(&[])).unwrap().read().unwrap();
    assert_eq!(counts.totals().next().unwrap().reading().state(), State::NeverScheduled);
}

#[test]
fn time_on_the_other_core_type_is_not_multiplexing() {
    let both = plan("alderlake", "cycles", &task());
    assert_eq!(
        totals(&both, |request| if is_atom(request) { [30, 10, 5] } else { [70, 10, 5] }),
        [(State::Exact, Some(100))]
    );
    assert_eq!(
        totals(&both, |request| if is_atom(request) { [0, 10, 0] } else { [70, 10, 10] }),
        [(State::Exact, Some(70))]
    );
    // For a fifth of the time, neither core type's event was running.
    assert_eq!(
        totals(&both, |request| if is_atom(request) { [40, 10, 3] } else { [80, 10, 5] }),
        [(State::Estimated, Some(150))]
    );
    assert_eq!(
        totals(&plan("alderlake", "cpu_core/cycles/", &task()), |_| [70, 10, 5]),
        [(State::Partial, Some(70))]
    );
    // System-wide, each CPU's count is scaled by its own times.
    let on_cpus = plan("alderlake", "cycles", &Target::system().on_cpus("15-16".parse().unwrap()));
    assert_eq!(totals(&on_cpus, |_| [50, 10, 5]), [(State::Estimated, Some(200))]);
    assert_eq!(
        totals(&on_cpus, |request| if is_atom(request) { [0, 10, 0] } else { [70, 10, 10] }),
        [(State::Partial, Some(70))]
    );
}

#[test]
fn units_are_summed_and_mentions_are_not() {
    let plan = plan("cascadelakex", "uncore_imc/cas_count_read/,cs,cs", &Target::system());
    let counts = plan.open_with(|_| reading(&[16_384, 10, 10])).unwrap().read().unwrap();
    let values: Vec<_> =
        counts.totals().map(|total| (total.name(), total.reading().value().unwrap())).collect();
    // Six units in each of two sockets, and 64 bytes to each count.
    assert_eq!(
        values,
        [
            ("uncore_imc/cas_count_read/".into(), 12.0),
            ("cs".into(), 72.0 * 16_384.0),
            ("cs".into(), 72.0 * 16_384.0)
        ]
    );
    let by_cpu = counts.totals().next().unwrap().by(|part| part.cpu());
    assert_eq!(
        by_cpu.iter().map(|(cpu, sum)| (*cpu, sum.parts())).collect::<Vec<_>>(),
        [(Some(0), 6), (Some(18), 6)]
    );
}

#[test]
fn totals_come_in_the_order_written_from_one_group_read() {
    let plan = plan("sapphirerapids", "{instructions,slots},topdown-retiring", &task());
    let counts = plan
        .open_with(|request| {
            if request.leader().is_none() { reading(&[3, 10, 10, 600, 200, 100]) } else { reading(&[1]) }
        })
        .unwrap()
        .read()
        .unwrap();
    let named: Vec<_> = counts.totals().map(|total| (total.name(), total.reading().raw())).collect();
    assert_eq!(
        named,
        [("instructions".into(), 100), ("slots".into(), 600), ("topdown-retiring".into(), 200)]
    );
}

#[test]
fn a_group_that_the_kernel_took_apart_is_read_member_by_member() {
    let plan = plan("amdzen4", "{cycles,instructions}", &task());
    let counts =
        plan.open_with(|request| {
            if request.leader().is_none() { reading(&[1, 10, 10, 5]) } else { reading(&[7, 10, 10]) }
        })
        .unwrap()
        .read()
        .unwrap();
    assert_eq!(counts.totals().map(|total| total.reading().count()).collect::<Vec<_>>(), [Some(5), Some(7)]);
}

#[test]
fn a_per_package_event_counts_once_for_each_package_and_a_snapshot_is_no_difference() {
    let machine = altered(
        "cascadelakex",
        &[("msr/events/tsc.per-pkg", Some("1")), ("msr/events/aperf.snapshot", Some("1"))],
    );
    let plan =
        Plan::counting(&machine.compile("msr/tsc/,msr/aperf,cpu=0/").unwrap(), &Target::system()).unwrap();
    let counts = plan.open_with(|_| reading(&[5, 10, 10])).unwrap().read().unwrap();
    let sums = |counts: &evc::Counts| counts.totals().map(|total| total.reading().raw()).collect::<Vec<_>>();
    assert_eq!((sums(&counts), sums(&counts.since(&counts))), (vec![10, 5], vec![0, 5]));
}

#[test]
fn a_pinned_event_whose_time_stood_still_has_no_count() {
    let answer = |request: &OpenRequest<'_>| if has(request, "pinned") { [0, 0, 0] } else { [5, 9, 9] };
    assert_eq!(
        totals(&plan("amdzen4", "cycles:D,cs", &task()), answer),
        [(State::NeverScheduled, None), (State::Exact, Some(5))]
    );
}

#[test]
fn strict_counters_refuse_an_estimate() {
    let mut counters =
        plan("amdzen4", "cycles", &task()).strict().open_with(|_| reading(&[5, 10, 5])).unwrap();
    assert!(counters.read().unwrap_err().message().contains("50.0%"));
}

#[test]
fn a_group_that_never_ran_is_explained_as_check_explains_it() {
    let list = model("cascadelakex").compile("{cycles,r1,r2,r5,r6}").unwrap();
    let counts = Plan::counting(&list, &task())
        .unwrap()
        .open_with(|_| reading(&[5, 10, 0, 0, 0, 0, 0, 0]))
        .unwrap()
        .read()
        .unwrap();
    assert_eq!(
        counts.notes().iter().map(|note| note.message()).collect::<Vec<_>>(),
        [list.check().groups()[0].reason().message()]
    );
    assert!(counts.notes()[0].message().contains("watchdog"));
}

fn is_clock(request: &OpenRequest<'_>) -> bool {
    (request.attr().type_(), request.attr().config()) == (1, 9)
}

#[test]
fn time_that_the_kernel_forgot_is_restored() {
    let answer = |request: &OpenRequest<'_>| if is_clock(request) { [0, 1000, 1000] } else { [84, 280, 280] };
    assert_eq!(totals(&plan("amdzen4", "branches", &task()), answer), [(State::Estimated, Some(300))]);
}

#[test]
fn each_core_type_is_scaled_for_its_own_time() {
    // Of 1,000 ns, the task spends 50 on each of eight small cores, where the event runs half of the time.
    // On the big cores the event always runs.
    let answer = |request: &OpenRequest<'_>| match request.cpu() {
        None if is_clock(request) => [0, 1000, 1000],
        Some(_) => [0, 1000, 50],
        None if is_atom(request) => [200, 1000, 200],
        None => [1200, 1000, 600],
    };
    assert_eq!(totals(&plan("alderlake", "cycles", &task()), answer), [(State::Estimated, Some(400 + 1200))]);
}

#[test]
fn a_zero_that_cannot_be_true_is_no_count() {
    let zero = |_: &OpenRequest<'_>| [0, 1_000_000, 1_000_000];
    let (none, exact) = ((State::Unsupported, None), (State::Exact, Some(0)));
    let dead = plan("amdzen4", "cycles,cpu/event=0xc0/,cycles:u,branch-misses", &task());
    assert_eq!(totals(&dead, zero), [none, none, exact, exact]);
    // The N1 advertises L1D_CACHE but not LD_RETIRED.
    assert_eq!(totals(&plan("neoverse-n1", "r6,r4", &task()), zero), [none, exact]);

    let paranoid = |request: &OpenRequest<'_>| match has(request, "exclude_kernel") {
        true => reading(&zero(request)),
        false => refuse(libc::EACCES),
    };
    let counts = plan("amdzen4", "cs,faults", &task()).open_with(paranoid).unwrap().read().unwrap();
    assert_eq!(
        ["cs", "cs:u", "faults"].map(|name| counts.get(name).unwrap().reading().count()),
        [None, None, Some(0)]
    );
}

#[test]
fn unlike_pmus_are_not_added() {
    let on_one_cpu = Target::system().on_cpus("0".parse().unwrap());
    let counts = plan("neoverse-n1", "bus_cycles", &on_one_cpu)
        .open_with(|_| reading(&[5, 9, 9]))
        .unwrap()
        .read()
        .unwrap();
    let totals: Vec<_> = counts.totals().map(|total| (total.name(), total.reading().raw())).collect();
    assert_eq!(totals, [("armv8_pmuv3_0/bus_cycles/".into(), 5), ("arm_dsu_0/bus_cycles/".into(), 5)]);
}

#[test]
fn counts_of_the_same_events_can_be_added() {
    let read = |events, thread, words: [u64; 3]| {
        let plan = plan("amdzen4", events, &Target::threads([thread]).with_children(false));
        plan.open_with(|_| reading(&words)).unwrap().read().unwrap()
    };
    let total = |counts: evc::Counts| {
        counts.totals().map(|total| (total.reading().state(), total.reading().count())).next().unwrap()
    };
    let whole = read("cycles", 1, [100, 10, 10]);
    assert_eq!(total(&whole + &whole), (State::Exact, Some(200)));
    assert_eq!(total(&whole + &read("cycles", 2, [50, 10, 5])), (State::Estimated, Some(200)));
    // A counter that was dead in one stretch has no count, however well it ran in the other.
    assert_eq!(total(&whole + &read("cycles", 1, [0, 50_000, 50_000])), (State::Unsupported, None));
    assert!(whole.checked_add(&read("cycles:u", 1, [1, 1, 1])).is_none());
}
