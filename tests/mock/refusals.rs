//! What a user is told, and what is still counted, when the kernel refuses an event.

use std::io::{self, Read};
use std::os::fd::OwnedFd;

use evc::{Counters, Error, Kind, OpenRequest, Plan, State, Target};

use crate::common::{compile, fields};
use crate::kernel::{has, plan, reading, refuse, task};

/// Lists the opened attrs and the notes, or the error.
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
    assert!(counters.notes().iter().any(|note| note.message().contains("thread 2 has ended")));
}

#[test]
fn a_process_gets_no_warning_for_a_thread_that_ended_first() {
    let process = std::process::id();
    let kernel = |request: &OpenRequest<'_>| match request.thread() {
        Some(thread) if thread != process => refuse(libc::ESRCH),
        _ => reading(&[3, 10, 10]),
    };
    let (_keeps_it_waiting, end) = std::sync::mpsc::channel::<()>();
    std::thread::spawn(move || end.recv());
    let counters = plan("amdzen4", "cs", &Target::processes([process]).unwrap()).open_with(kernel).unwrap();
    assert_eq!(counters.descriptors().count(), 1);
    assert!(counters.notes().iter().all(|note| !note.message().contains("has ended")));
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
    // This read would block if any copy of the write end were still open.
    assert_eq!(reader.read(&mut [0]).unwrap(), 0);
}

#[test]
fn a_denial_does_not_hide_the_real_obstacle() {
    let kernel = |request: &OpenRequest<'_>| {
        refuse(if has(request, "exclude_kernel") { libc::EMFILE } else { libc::EACCES })
    };
    assert_eq!(plan("amdzen4", "faults", &task()).open_with(kernel).unwrap_err().kind(), Kind::Resources);
}
