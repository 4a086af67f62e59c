//! The numbers of `linux/perf_event.h` that evc uses, and their names.

pub(crate) mod kind {
    pub(crate) const HARDWARE: u32 = 0;
    pub(crate) const SOFTWARE: u32 = 1;
    pub(crate) const TRACEPOINT: u32 = 2;
    pub(crate) const CACHE: u32 = 3;
    pub(crate) const RAW: u32 = 4;
    pub(crate) const BREAKPOINT: u32 = 5;
    pub(crate) const NAMES: &[&str] =
        &["HARDWARE", "SOFTWARE", "TRACEPOINT", "HW_CACHE", "RAW", "BREAKPOINT"];
}

/// Bits of `sample_type`.
pub(crate) mod sample {
    pub(crate) const IP: u64 = 1;
    pub(crate) const TID: u64 = 1 << 1;
    pub(crate) const TIME: u64 = 1 << 2;
    pub(crate) const ADDR: u64 = 1 << 3;
    pub(crate) const READ: u64 = 1 << 4;
    pub(crate) const CALLCHAIN: u64 = 1 << 5;
    pub(crate) const ID: u64 = 1 << 6;
    pub(crate) const CPU: u64 = 1 << 7;
    pub(crate) const PERIOD: u64 = 1 << 8;
    pub(crate) const STREAM_ID: u64 = 1 << 9;
    pub(crate) const RAW: u64 = 1 << 10;
    pub(crate) const BRANCH_STACK: u64 = 1 << 11;
    pub(crate) const REGS_USER: u64 = 1 << 12;
    pub(crate) const STACK_USER: u64 = 1 << 13;
    pub(crate) const WEIGHT: u64 = 1 << 14;
    pub(crate) const DATA_SRC: u64 = 1 << 15;
    pub(crate) const IDENTIFIER: u64 = 1 << 16;
    pub(crate) const AUX: u64 = 1 << 20;
    pub(crate) const WEIGHT_STRUCT: u64 = 1 << 24;
    pub(crate) const NAMES: &str = "IP TID TIME ADDR READ CALLCHAIN ID CPU PERIOD STREAM_ID RAW BRANCH_STACK \
        REGS_USER STACK_USER WEIGHT DATA_SRC IDENTIFIER TRANSACTION REGS_INTR PHYS_ADDR AUX CGROUP \
        DATA_PAGE_SIZE CODE_PAGE_SIZE WEIGHT_STRUCT";
}

/// Bits of `read_format`.
pub(crate) mod read {
    pub(crate) const TIMES: u64 = 0b11;
    pub(crate) const ID: u64 = 1 << 2;
    pub(crate) const GROUP: u64 = 1 << 3;
    pub(crate) const LOST: u64 = 1 << 4;
    pub(crate) const NAMES: &str = "TOTAL_TIME_ENABLED TOTAL_TIME_RUNNING ID GROUP LOST";
}

/// Bits of `branch_sample_type`.
pub(crate) mod branch {
    pub(crate) const USER: u64 = 1;
    pub(crate) const PRIVILEGES: u64 = 0b111;
    pub(crate) const ANY: u64 = 1 << 3;
    pub(crate) const CALL_STACK: u64 = 1 << 11;
    pub(crate) const NO_FLAGS: u64 = 1 << 14;
    pub(crate) const NO_CYCLES: u64 = 1 << 15;
    pub(crate) const HW_INDEX: u64 = 1 << 17;
    /// The bits' names in the `branch_type` term, from bit 0 up.
    pub(crate) const NAMES: &str = "u k hv any any_call any_ret ind_call abort_tx in_tx no_tx cond stack ind_jmp \
        call no_flags no_cycles save_type hw_index priv counter";

    /// Adds `ANY` if `bits` names only privilege levels, and no kind of branch.
    pub(crate) fn with_default_kind(bits: u64) -> u64 {
        if bits & !PRIVILEGES == 0 { bits | ANY } else { bits }
    }
}

/// Bits of `bp_type`.
pub(crate) mod access {
    pub(crate) const READ: u64 = 1;
    pub(crate) const WRITE: u64 = 2;
    pub(crate) const EXECUTE: u64 = 4;
    pub(crate) const NAMES: &str = "R W X";
}

/// The bits of `aux_action`, as the `aux-action` term spells them.
pub(crate) const AUX_ACTIONS: &str = "start-paused pause resume";

/// The software event that counts nothing.
pub(crate) const DUMMY: u64 = 9;

/// The software events `context-switches`, `cpu-migrations` and `cgroup-switches`.
pub(crate) const SCHEDULER_EVENTS: [u64; 3] = [3, 4, 11];

/// The names of the set bits of `value`, given the names of all bits from the lowest up.
pub(crate) fn bit_names(names: &str, value: u64) -> impl Iterator<Item = &str> {
    names.split(' ').enumerate().filter(move |(bit, _)| value >> bit & 1 == 1).map(|(_, name)| name)
}
