//! Fallbacks: the attr that evc opens after the kernel refuses the first. The mocks return the errnos of real drivers.

use std::fs::File;
use std::io;

use evc::{Attr, Counters, Error, EventList, Kind, OpenRequest, Plan, Sampling, Target};

use crate::common::{compile, model};

const HARDWARE: u32 = 0;
const SOFTWARE: u32 = 1;

/// `refusal` gives the errno for a call, or `None` to let it open.
fn open(plan: &Plan, mut refusal: impl FnMut(&OpenRequest<'_>) -> Option<i32>) -> Result<Counters, Error> {
    plan.open_with(|request| match refusal(request) {
        Some(errno) => Err(io::Error::from_raw_os_error(errno)),
        None => File::open("/dev/zero").map(Into::into),
    })
}

fn sampling(events: &EventList) -> Plan {
    let first_cpu = Target::threads([1]).on_cpus("0".parse().unwrap());
    Plan::sampling(events, &first_cpu, &Sampling::new()).unwrap()
}

fn field(attr: &Attr, name: &str) -> u64 {
    attr.get(name).unwrap()
}

/// Applies `show` to each opened attr, except those of `dummy` events.
fn opened<T>(counters: &Counters, show: impl Fn(&Attr) -> T) -> Vec<T> {
    let is_dummy = |attr: &Attr| (attr.type_(), attr.config()) == (SOFTWARE, 9);
    counters.plan().calls().iter().map(|call| call.attr()).filter(|attr| !is_dummy(attr)).map(show).collect()
}

fn messages(counters: &Counters) -> String {
    counters.notes().iter().map(|note| note.message()).collect::<Vec<_>>().join("\n")
}

#[test]
fn a_member_gives_up_the_precision_that_only_one_counter_has() {
    let kernel = |request: &OpenRequest<'_>| {
        (request.leader().is_some() && request.attr().precise_ip() == 3).then_some(libc::EINVAL)
    };
    let counters = open(&sampling(&compile("alderlake", "{cycles,branches}:P")), kernel).unwrap();
    assert_eq!(opened(&counters, Attr::precise_ip), [3, 2]);
    // An explicit precision level is never lowered.
    let error = open(&sampling(&compile("alderlake", "{cycles,branches}:ppp")), kernel).unwrap_err();
    assert_eq!(error.kind(), Kind::Counters);
}

#[test]
fn the_leader_gives_way_too_if_a_member_needs_its_counter() {
    let mut leader_level = 0;
    let kernel = |request: &OpenRequest<'_>| match request.leader() {
        Some(_) => (leader_level == 3).then_some(libc::EINVAL),
        None => {
            leader_level = request.attr().precise_ip();
            None
        }
    };
    let counters = open(&sampling(&compile("sapphirerapids", "{cycles:P,branches:ppp}")), kernel).unwrap();
    assert_eq!(opened(&counters, Attr::precise_ip), [2, 3]);
}

#[test]
fn an_old_arm_kernel_gets_the_architectures_own_events() {
    let kernel = |request: &OpenRequest<'_>| (request.attr().type_() == HARDWARE).then_some(libc::ENOENT);
    let events = compile("biglittle", "cycles,instructions,branch-misses");
    let counters = open(&Plan::counting(&events, &Target::threads([1])).unwrap(), kernel).unwrap();
    let mut codes = opened(&counters, |attr| (attr.type_(), attr.config()));
    codes.sort_unstable();
    // INST_RETIRED, BR_MIS_PRED and CPU_CYCLES, by Arm's manual.
    assert_eq!(codes, [(10, 0x8), (10, 0x10), (10, 0x11), (11, 0x8), (11, 0x10), (11, 0x11)]);
}

#[test]
fn a_pmu_that_cannot_count_guests_counts_the_host() {
    let kernel = |request: &OpenRequest<'_>| match request.attr() {
        attr if !attr.exclude_kernel() => Some(libc::EACCES),
        attr => (attr.type_() != SOFTWARE && !attr.exclude_guest()).then_some(libc::EOPNOTSUPP),
    };
    let plan = |expression| Plan::counting(&compile("amdzen4", expression), &Target::threads([1])).unwrap();
    let counters = open(&plan("cycles"), kernel).unwrap();
    assert_eq!(opened(&counters, |attr| (attr.exclude_kernel(), attr.exclude_guest())), [(true, true)]);
    assert!(messages(&counters).contains("only the host is measured"));
    // An event that asks for guests does not fall back to counting the host.
    for expression in ["cycles:uG", "cycles:uGH"] {
        assert_eq!(
            opened(&open(&plan(expression), kernel).unwrap(), Attr::config),
            [0u64; 0],
            "{expression}"
        );
    }
    assert!(open(&plan("cycles:u").strict(), kernel).is_err());
}

#[test]
fn a_clock_stands_in_for_cycles_only_where_they_cannot_be_sampled_at_all() {
    let machine = model("amdzen4").assuming_core_pmu();
    let refusing = |errno, least_precision| {
        move |request: &OpenRequest<'_>| {
            (request.attr().type_() == HARDWARE && request.attr().precise_ip() >= least_precision)
                .then_some(errno)
        }
    };
    let plan = |expression| sampling(&machine.compile(expression).unwrap());
    let encoding = |attr: &Attr| (attr.type_(), attr.config(), attr.precise_ip());
    for errno in [libc::ENOENT, libc::EOPNOTSUPP] {
        let counters = open(&plan("cycles:P"), refusing(errno, 0)).unwrap();
        assert_eq!(opened(&counters, encoding), [(SOFTWARE, 1, 0)]);
        assert!(messages(&counters).contains("`task-clock` is sampled instead"));

        assert!(open(&plan("branches"), refusing(errno, 0)).is_err());
        assert!(open(&plan("cycles").strict(), refusing(errno, 0)).is_err());
        assert!(open(&sampling(&compile("amdzen4", "cycles")), refusing(errno, 0)).is_err());
    }
    assert!(open(&plan("cycles:pp"), refusing(libc::EOPNOTSUPP, 1)).is_err());
    assert!(open(&plan("cycles"), refusing(libc::EINVAL, 0)).is_err());
}

#[test]
fn a_kernel_before_5_12_gets_neither_build_ids_nor_weights_in_parts() {
    const WEIGHT: u64 = 1 << 14;
    const WEIGHT_STRUCT: u64 = 1 << 24;
    const LOST: u64 = 1 << 4;
    let is_new = |attr: &Attr| {
        field(attr, "build_id")
            | field(attr, "sample_type") & WEIGHT_STRUCT
            | field(attr, "read_format") & LOST
            != 0
    };
    let options = Sampling::new().side_band(true).build_ids(true).weights(true);
    let target = Target::system().on_cpus("0".parse().unwrap());
    let plan = Plan::sampling(&compile("amdzen4", "cycles"), &target, &options).unwrap();
    let counters = open(&plan, |request| is_new(request.attr()).then_some(libc::EINVAL)).unwrap();
    assert_eq!(opened(&counters, |attr| field(attr, "sample_type") & WEIGHT), [WEIGHT]);
}
