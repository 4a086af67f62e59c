//! Opening and reading over a mock kernel, for the hardware and the refusals that no test machine has.

mod common;

use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;

use common::{altered, compile, fields, model};
use evc::{Counters, Error, Kind, OpenRequest, Plan, State, Target};

/// A descriptor that reads as `words`, and then as the end of a file.
fn reading(words: &[u64]) -> io::Result<OwnedFd> {
    let (reader, mut writer) = io::pipe()?;
    writer.write_all(&words.iter().flat_map(|word| word.to_ne_bytes()).collect::<Vec<_>>())?;
    Ok(reader.into())
}

fn refuse(errno: i32) -> io::Result<OwnedFd> {
    Err(io::Error::from_raw_os_error(errno))
}

fn has(request: &OpenRequest<'_>, field: &str) -> bool {
    request.attr().get(field) != Some(0)
}

fn plan(machine: &str, expression: &str, target: &Target) -> Plan {
    Plan::counting(&compile(machine, expression), target).unwrap()
}

fn task() -> Target {
    Target::threads([1])
}

/// Each total's state and count, where `answer` gives each open's count, time enabled and time running.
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
    // It was never enabled.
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
    // A pinned event that found no room reads as the end of a file.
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
    // For a fifth of the time neither ran.
    assert_eq!(
        totals(&both, |request| if is_atom(request) { [40, 10, 3] } else { [80, 10, 5] }),
        [(State::Estimated, Some(150))]
    );
    assert_eq!(
        totals(&plan("alderlake", "cpu_core/cycles/", &task()), |_| [70, 10, 5]),
        [(State::Partial, Some(70))]
    );
    // On CPUs, each is its own.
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

/// What is open, and what was said of it.
fn story(outcome: Result<Counters, Error>) -> String {
    let counters = match outcome {
        Ok(counters) => counters,
        Err(error) => return format!("[{}] {error}\n\n", error.kind().as_str()),
    };
    let call = |call: &evc::Call| {
        let attr = fields(call.attr());
        let telling = attr.split(' ').filter(|field| {
            ["type", "config", "exclude", "precise", "inherit"].iter().any(|start| field.starts_with(start))
        });
        format!(
            "{}{}\n",
            if call.leader().is_some() { "+ " } else { "" },
            telling.collect::<Vec<_>>().join(" ")
        )
    };
    let notes = counters.notes().iter().map(|note| format!("{note}\n"));
    counters.plan().calls().iter().map(call).chain(notes).collect::<String>() + "\n"
}

/// A kernel whose groups hold `size` events at most.
fn small_groups(size: usize) -> impl FnMut(&OpenRequest<'_>) -> io::Result<OwnedFd> {
    let mut members = 0;
    move |request| {
        members = if request.leader().is_some() { members + 1 } else { 1 };
        if members > size { refuse(libc::EINVAL) } else { reading(&[]) }
    }
}

#[test]
fn fallbacks_are_taken_and_reported_unless_strict() {
    type Kernel = fn(&OpenRequest<'_>) -> io::Result<OwnedFd>;
    let sampled = |expression| {
        Plan::sampling(
            &compile("sapphirerapids", expression),
            &task().on_cpus("0".parse().unwrap()),
            &Default::default(),
        )
        .unwrap()
    };
    let paranoid: Kernel =
        |request| if has(request, "exclude_kernel") { reading(&[]) } else { refuse(libc::EACCES) };
    let no_extended_types: Kernel =
        |request| if request.attr().config() >> 32 != 0 { refuse(libc::ENOENT) } else { reading(&[]) };
    let cases: [(Plan, Kernel); 9] = [
        (plan("amdzen4", "{cycles,instructions},cs:u", &task()), paranoid),
        (plan("alderlake", "cycles", &task()), no_extended_types),
        (plan("alderlake", "LLC-loads", &Target::system().on_cpus("16".parse().unwrap())), no_extended_types),
        (plan("amdzen4", "msr/tsc/u", &task()), |request| {
            if has(request, "exclude_kernel") { refuse(libc::EINVAL) } else { reading(&[]) }
        }),
        (plan("amdzen4", "cycles:uH", &task()), |request| {
            if has(request, "exclude_guest") { refuse(libc::EINVAL) } else { reading(&[]) }
        }),
        (plan("cascadelakex", "cycles:pp", &task()), |request| {
            if has(request, "precise_ip") { refuse(libc::EINVAL) } else { reading(&[]) }
        }),
        (sampled("cycles:P"), |request| {
            if request.attr().get("precise_ip") > Some(1) { refuse(libc::EOPNOTSUPP) } else { reading(&[]) }
        }),
        (sampled("cycles"), |request| {
            if request.attr().get("read_format") > Some(15) { refuse(libc::EINVAL) } else { reading(&[]) }
        }),
        (
            sampled("cycles:S"),
            |request| if has(request, "inherit") { refuse(libc::EINVAL) } else { reading(&[]) },
        ),
    ];
    let mut stories = String::new();
    for (plan, kernel) in cases {
        stories += &story(plan.open_with(kernel));
        assert_eq!(plan.strict().open_with(kernel).unwrap_err().kind(), Kind::Fallback);
    }
    let weak = plan("sapphirerapids", "{cycles,slots,topdown-retiring,instructions}:W", &task());
    stories += &story(weak.open_with(small_groups(3)));
    assert_eq!(weak.strict().open_with(small_groups(3)).unwrap_err().kind(), Kind::Fallback);
    insta::assert_snapshot!(stories);

    let counts = plan("amdzen4", "cs,cpu/event=1/", &task()).open_with(paranoid).unwrap().read().unwrap();
    assert_eq!(counts.totals().map(|total| total.name()).collect::<Vec<_>>(), ["cs:u", "cpu/event=1/u"]);
}

#[test]
fn only_the_filter_that_a_pmu_refuses_is_dropped_and_the_name_says_so() {
    let name = |expression, field: &'static str| {
        let kernel = |request: &OpenRequest<'_>| {
            if has(request, field) { refuse(libc::EINVAL) } else { reading(&[1, 1, 1]) }
        };
        let counts = plan("cascadelakex", expression, &task()).open_with(kernel).unwrap().read().unwrap();
        counts.totals().map(|total| (total.name(), total.reading().state())).next().unwrap()
    };
    assert_eq!(name("cycles:uI", "exclude_idle"), ("cycles:u".into(), State::Exact));
    assert_eq!(name("msr/tsc/u", "exclude_kernel"), ("msr/tsc/".into(), State::Exact));
    assert_eq!(name("cycles:u", "exclude_kernel"), ("cycles:u".into(), State::Unsupported));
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
fn an_event_that_no_privilege_would_give_is_unsupported() {
    let kernel = |request: &OpenRequest<'_>| {
        refuse(if has(request, "exclude_kernel") { libc::EINVAL } else { libc::EACCES })
    };
    assert_eq!(
        plan("amdzen4", "mem:0x1000:r", &task()).open_with(kernel).unwrap().notes()[0].kind(),
        Kind::Unsupported
    );
}

#[test]
fn strict_counters_refuse_an_estimate() {
    let mut counters =
        plan("amdzen4", "cycles", &task()).strict().open_with(|_| reading(&[5, 10, 5])).unwrap();
    assert!(counters.read().unwrap_err().message().contains("50.0%"));
}

#[test]
fn each_errno_becomes_its_cause_and_its_fix() {
    let on_cpu = Target::system().on_cpus("18".parse().unwrap());
    let cases = [
        ("cycles", &on_cpu, libc::EACCES),
        ("cycles:k", &task(), libc::EACCES),
        ("cycles:u", &task(), libc::EPERM),
        ("cycles", &on_cpu, libc::EMFILE),
        ("cycles", &on_cpu, libc::EBUSY),
        ("cycles", &on_cpu, libc::ENOMEM),
        ("cycles", &task(), libc::ESRCH),
        ("cycles", &task(), libc::ENOSYS),
        ("cycles", &task(), libc::EIO),
        ("cycles", &task(), libc::ENOENT),
        ("cpu/event=1/", &task(), libc::EINVAL),
        ("cpu/config3=1/", &task(), libc::E2BIG),
        ("power/energy-pkg/", &task(), libc::EINVAL),
        ("mem:0x1001", &task(), libc::EINVAL),
        ("mem:0x1000", &task(), libc::ENOSPC),
        ("cycles:b", &task(), 0),
        ("cycles:R", &task(), 0),
    ];
    let mut stories: String = cases
        .iter()
        .map(|&(expression, target, errno)| {
            story(plan("cascadelakex", expression, target).open_with(|_| refuse(errno)))
        })
        .collect();
    stories += &story(plan("cascadelakex", "{r1,r2,r5,r6,r7}", &task()).open_with(small_groups(4)));
    insta::assert_snapshot!(stories);
}

#[test]
fn an_unsupported_leader_leaves_the_rest_as_a_group() {
    let kernel = |request: &OpenRequest<'_>| {
        if request.attr().config() == 6 { refuse(libc::ENOENT) } else { reading(&[2, 10, 10, 3, 4]) }
    };
    let counts =
        plan("amdzen4", "{bus-cycles,cycles,cs}", &task()).open_with(kernel).unwrap().read().unwrap();
    assert_eq!(
        counts.totals().map(|total| total.reading().count()).collect::<Vec<_>>(),
        [None, Some(3), Some(4)]
    );
}

#[test]
fn a_thread_that_has_ended_costs_no_other_count() {
    let kernel = |request: &OpenRequest<'_>| match (request.thread(), request.leader()) {
        (Some(2), Some(_)) => refuse(libc::ESRCH),
        _ => reading(&[2, 10, 10, 3, 4]),
    };
    let mut counters = plan("amdzen4", "{cycles,cs}", &Target::threads([1, 2, 3])).open_with(kernel).unwrap();
    let leaders: Vec<_> =
        counters.descriptors().map(|(call, _)| (call.thread().unwrap(), call.leader())).collect();
    assert_eq!(leaders, [(1, None), (1, Some(0)), (3, None), (3, Some(2))]);
    assert_eq!(counters.read().unwrap().get("cs").unwrap().reading().count(), Some(8));
}

#[test]
fn descriptors_are_closed_when_an_open_fails_half_way() {
    let (mut reader, writer) = io::pipe().unwrap();
    let kernel = |request: &OpenRequest<'_>| {
        if request.cpu() == Some(9) { refuse(libc::EMFILE) } else { writer.try_clone().map(OwnedFd::from) }
    };
    assert_eq!(
        plan("amdzen4", "{cycles,cs}", &Target::system()).open_with(kernel).unwrap_err().kind(),
        Kind::Resources
    );
    drop(writer);
    // This would wait for ever if any copy of the other end were still open.
    assert_eq!(reader.read(&mut [0]).unwrap(), 0);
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
    // Of 1,000 ns, 50 are on each of eight small cores. The event ran for half of that, and all the rest.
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
    // The N1 does not claim LD_RETIRED, and does claim L1D_CACHE.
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
fn a_denial_does_not_hide_the_real_obstacle() {
    let kernel = |request: &OpenRequest<'_>| {
        refuse(if has(request, "exclude_kernel") { libc::EMFILE } else { libc::EACCES })
    };
    assert_eq!(plan("amdzen4", "faults", &task()).open_with(kernel).unwrap_err().kind(), Kind::Resources);
}
