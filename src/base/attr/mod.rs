//! `struct perf_event_attr` as a plain value.

pub(crate) mod abi;

use std::fmt;

use crate::base::diagnostic::words::{nearest, quote};
use crate::base::diagnostic::{Error, Kind};
use crate::base::generic::Generic;

const SIZE: usize = 144;
/// The byte offset of the word that holds the bit-fields.
const FLAGS: usize = 40;

#[derive(Clone, Copy, PartialEq, Eq)]
enum FieldLayout {
    Bytes { offset: usize, len: usize },
    Bits { first: u32, len: u32 },
}

/// A field of the attr.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Field {
    pub name: &'static str,
    layout: FieldLayout,
}

macro_rules! fields {
    ($($constant:ident $name:literal $layout:ident $at:literal $len:literal,)*) => {
        impl Field {
            $(pub(crate) const $constant: Field = Field { name: $name, layout: fields!(@$layout $at $len) };)*
            const ALL: &[Field] = &[$(Field::$constant),*];
        }
    };
    (@bytes $at:literal $len:literal) => { FieldLayout::Bytes { offset: $at, len: $len } };
    (@bits $at:literal $len:literal) => { FieldLayout::Bits { first: $at, len: $len } };
}

fields! {
    TYPE "type" bytes 0 4,
    SIZE "size" bytes 4 4,
    CONFIG "config" bytes 8 8,
    CONFIG1 "config1" bytes 56 8,
    CONFIG2 "config2" bytes 64 8,
    CONFIG3 "config3" bytes 128 8,
    CONFIG4 "config4" bytes 136 8,
    BP_TYPE "bp_type" bytes 52 4,
    PERIOD "sample_period" bytes 16 8,
    SAMPLE_TYPE "sample_type" bytes 24 8,
    READ_FORMAT "read_format" bytes 32 8,
    DISABLED "disabled" bits 0 1,
    INHERIT "inherit" bits 1 1,
    PINNED "pinned" bits 2 1,
    EXCLUSIVE "exclusive" bits 3 1,
    EXCLUDE_USER "exclude_user" bits 4 1,
    EXCLUDE_KERNEL "exclude_kernel" bits 5 1,
    EXCLUDE_HV "exclude_hv" bits 6 1,
    EXCLUDE_IDLE "exclude_idle" bits 7 1,
    MMAP "mmap" bits 8 1,
    COMM "comm" bits 9 1,
    FREQ "freq" bits 10 1,
    ENABLE_ON_EXEC "enable_on_exec" bits 12 1,
    TASK "task" bits 13 1,
    PRECISE_IP "precise_ip" bits 15 2,
    MMAP_DATA "mmap_data" bits 17 1,
    SAMPLE_ID_ALL "sample_id_all" bits 18 1,
    EXCLUDE_HOST "exclude_host" bits 19 1,
    EXCLUDE_GUEST "exclude_guest" bits 20 1,
    EXCLUDE_CALLCHAIN_KERNEL "exclude_callchain_kernel" bits 21 1,
    EXCLUDE_CALLCHAIN_USER "exclude_callchain_user" bits 22 1,
    MMAP2 "mmap2" bits 23 1,
    COMM_EXEC "comm_exec" bits 24 1,
    USE_CLOCKID "use_clockid" bits 25 1,
    WRITE_BACKWARD "write_backward" bits 27 1,
    AUX_OUTPUT "aux_output" bits 31 1,
    BUILD_ID "build_id" bits 34 1,
    BRANCH_SAMPLE_TYPE "branch_sample_type" bytes 72 8,
    SAMPLE_REGS_USER "sample_regs_user" bytes 80 8,
    SAMPLE_STACK_USER "sample_stack_user" bytes 88 4,
    CLOCKID "clockid" bytes 92 4,
    SAMPLE_MAX_STACK "sample_max_stack" bytes 108 2,
    AUX_SAMPLE_SIZE "aux_sample_size" bytes 112 4,
    AUX_ACTION "aux_action" bytes 116 4,
    WAKEUP_EVENTS "wakeup_events" bytes 48 4,
    WATERMARK "watermark" bits 14 1,
    INHERIT_STAT "inherit_stat" bits 11 1,
    CONTEXT_SWITCH "context_switch" bits 26 1,
    NAMESPACES "namespaces" bits 28 1,
    KSYMBOL "ksymbol" bits 29 1,
    BPF_EVENT "bpf_event" bits 30 1,
    CGROUP "cgroup" bits 32 1,
    TEXT_POKE "text_poke" bits 33 1,
    INHERIT_THREAD "inherit_thread" bits 35 1,
    REMOVE_ON_EXEC "remove_on_exec" bits 36 1,
    SIGTRAP "sigtrap" bits 37 1,
    SAMPLE_REGS_INTR "sample_regs_intr" bytes 96 8,
    AUX_WATERMARK "aux_watermark" bytes 104 4,
    SIG_DATA "sig_data" bytes 120 8,
}

impl Field {
    pub(crate) const CONFIGS: [Field; 5] =
        [Field::CONFIG, Field::CONFIG1, Field::CONFIG2, Field::CONFIG3, Field::CONFIG4];
    pub(crate) const EXCLUDES: [Field; 6] = [
        Field::EXCLUDE_USER,
        Field::EXCLUDE_KERNEL,
        Field::EXCLUDE_HV,
        Field::EXCLUDE_IDLE,
        Field::EXCLUDE_HOST,
        Field::EXCLUDE_GUEST,
    ];
}

/// The kernel's `struct perf_event_attr`.
///
/// [`as_bytes`](Self::as_bytes) can go straight to `perf_event_open`, and [`copy_to`](Self::copy_to) fills the
/// struct of any other binding. `Display` lists the fields that are set, with symbolic names.
#[derive(Clone, PartialEq, Eq, Hash)]
#[repr(C, align(8))]
pub struct Attr([u8; SIZE]);

/// C compilers fill a word of bit-fields from its top on big-endian machines.
const fn shift(first: u32, len: u32) -> u32 {
    if cfg!(target_endian = "big") { 64 - first - len } else { first }
}

/// The positions of the low `len` bytes in a native-endian `u64`.
const fn low_bytes(len: usize) -> std::ops::Range<usize> {
    if cfg!(target_endian = "big") { 8 - len..8 } else { 0..len }
}

impl Attr {
    pub(crate) fn new(kind: u32, config: [u64; 5]) -> Self {
        let mut attr = Attr([0; SIZE]);
        attr.set(Field::TYPE, kind);
        attr.set(Field::SIZE, SIZE as u64);
        for (field, word) in Field::CONFIGS.into_iter().zip(config) {
            attr.set(field, word);
        }
        attr
    }

    /// An event that counts nothing, and needs no privilege.
    pub(crate) fn dummy() -> Self {
        let mut attr = Attr::new(abi::kind::SOFTWARE, [abi::DUMMY, 0, 0, 0, 0]);
        attr.set(Field::EXCLUDE_KERNEL, true);
        attr.set(Field::EXCLUDE_HV, true);
        attr
    }

    fn load(&self, offset: usize, len: usize) -> u64 {
        let mut word = [0; 8];
        word[low_bytes(len)].copy_from_slice(&self.0[offset..offset + len]);
        u64::from_ne_bytes(word)
    }

    fn store(&mut self, offset: usize, len: usize, value: u64) {
        self.0[offset..offset + len].copy_from_slice(&value.to_ne_bytes()[low_bytes(len)]);
    }

    pub(crate) fn value(&self, field: Field) -> u64 {
        match field.layout {
            FieldLayout::Bytes { offset, len } => self.load(offset, len),
            FieldLayout::Bits { first, len } => self.load(FLAGS, 8) >> shift(first, len) & ((1 << len) - 1),
        }
    }

    pub(crate) fn has(&self, field: Field) -> bool {
        self.value(field) != 0
    }

    pub(crate) fn set(&mut self, field: Field, value: impl Into<u64>) {
        match field.layout {
            FieldLayout::Bytes { offset, len } => self.store(offset, len, value.into()),
            FieldLayout::Bits { first, len } => {
                let mask = ((1 << len) - 1) << shift(first, len);
                self.store(FLAGS, 8, self.load(FLAGS, 8) & !mask | value.into() << shift(first, len) & mask);
            }
        }
    }

    pub(crate) fn add_bits(&mut self, field: Field, bits: u64) {
        self.set(field, self.value(field) | bits);
    }

    pub(crate) fn clear_bits(&mut self, field: Field, bits: u64) {
        self.set(field, self.value(field) & !bits);
    }

    /// The first field that is set and lies past the first `size` bytes.
    pub(crate) fn field_past(&self, size: usize) -> Option<Field> {
        let is_past =
            |field: &Field| matches!(field.layout, FieldLayout::Bytes { offset, len } if offset + len > size);
        Field::ALL.iter().copied().filter(is_past).find(|&field| self.has(field))
    }

    /// The `type` field: a PMU's number, or one of the kernel's fixed types.
    pub fn type_(&self) -> u32 {
        self.value(Field::TYPE) as u32
    }

    /// The `config` field.
    pub fn config(&self) -> u64 {
        self.value(Field::CONFIG)
    }

    /// `config` and `config1` to `config4`. A breakpoint's address is `config1`, and its length `config2`.
    pub fn config_words(&self) -> [u64; 5] {
        Field::CONFIGS.map(|field| self.value(field))
    }

    /// The `exclude_user` bit.
    pub fn exclude_user(&self) -> bool {
        self.has(Field::EXCLUDE_USER)
    }

    /// The `exclude_kernel` bit.
    pub fn exclude_kernel(&self) -> bool {
        self.has(Field::EXCLUDE_KERNEL)
    }

    /// The `exclude_hv` bit.
    pub fn exclude_hv(&self) -> bool {
        self.has(Field::EXCLUDE_HV)
    }

    /// The `exclude_idle` bit.
    pub fn exclude_idle(&self) -> bool {
        self.has(Field::EXCLUDE_IDLE)
    }

    /// The `exclude_host` bit.
    pub fn exclude_host(&self) -> bool {
        self.has(Field::EXCLUDE_HOST)
    }

    /// The `exclude_guest` bit.
    pub fn exclude_guest(&self) -> bool {
        self.has(Field::EXCLUDE_GUEST)
    }

    /// The `precise_ip` field, from 0 to 3.
    pub fn precise_ip(&self) -> u8 {
        self.value(Field::PRECISE_IP) as u8
    }

    /// A field by the kernel's name, such as `exclude_kernel` or `precise_ip`. `sample_period` also stands for
    /// `sample_freq`. `None` for a field that evc does not know.
    pub fn get(&self, field: &str) -> Option<u64> {
        Field::ALL.iter().find(|known| known.name == field).map(|&known| self.value(known))
    }

    /// Sets a field by the kernel's name, as [`get`](Self::get) reads it.
    ///
    /// # Errors
    /// If evc knows no such field, or `value` does not fit in it.
    pub fn try_set(&mut self, field: &str, value: u64) -> Result<(), Error> {
        let settable = || Field::ALL.iter().copied().filter(|&known| known != Field::SIZE);
        let Some(known) = settable().find(|known| known.name == field) else {
            let error = Error::error(Kind::Term, format!("an attr has no field {} to set", quote(field)));
            return Err(error.suggesting(nearest(field, settable().map(|known| known.name))));
        };
        let mut changed = self.clone();
        changed.set(known, value);
        if changed.value(known) != value {
            return Err(Error::error(Kind::Term, format!("{value:#x} is too large for `{field}`")));
        }
        *self = changed;
        Ok(())
    }

    /// The names and values of `type`, `config` and every other field that is not zero.
    pub fn fields(&self) -> impl Iterator<Item = (&'static str, u64)> {
        self.shown().map(|field| (field.name, self.value(field)))
    }

    /// The width in bits of the field with this name, or 0 if there is no such field.
    pub(crate) fn width(field: &str) -> usize {
        Field::ALL.iter().find(|known| known.name == field).map_or(0, |known| match known.layout {
            FieldLayout::Bytes { len, .. } => 8 * len,
            FieldLayout::Bits { len, .. } => len as usize,
        })
    }

    fn shown(&self) -> impl Iterator<Item = Field> {
        Field::ALL
            .iter()
            .copied()
            .filter(|&field| self.has(field) || [Field::TYPE, Field::CONFIG].contains(&field))
    }

    /// The struct as the kernel reads it, aligned to 8 bytes, with `size` set. It may grow in later releases.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// Fills `target`, the bytes of a `perf_event_attr` of any version, and sets `size` to `target.len()`.
    ///
    /// # Errors
    /// If `target` is too short for a field that is set.
    pub fn copy_to(&self, target: &mut [u8]) -> Result<(), Error> {
        const FIRST_VERSION: usize = 64;
        let lacking = self.field_past(target.len()).map(|field| field.name);
        if let Some(name) = lacking.or((target.len() < FIRST_VERSION).then_some("config1")) {
            let message = format!("an attr of {} bytes has no room for `{name}`", target.len());
            return Err(Error::error(Kind::Unsupported, message));
        }
        let mut resized = self.clone();
        resized.set(Field::SIZE, target.len() as u64);
        let shared = target.len().min(SIZE);
        target[..shared].copy_from_slice(&resized.0[..shared]);
        target[shared..].fill(0);
        Ok(())
    }

    fn symbol(&self, field: Field) -> Option<String> {
        let value = self.value(field);
        let bits = |names| Some(abi::bit_names(names, value).collect::<Vec<_>>().join("|"));
        match field {
            Field::TYPE => abi::kind::NAMES.get(value as usize).map(|name| format!("PERF_TYPE_{name}")),
            Field::CONFIG => Generic::from_encoding(self.type_(), value).map(|generic| match value >> 32 {
                0 => generic.name(),
                pmu => format!("{} on PMU type {pmu}", generic.name()),
            }),
            Field::BP_TYPE => bits(abi::access::NAMES),
            Field::SAMPLE_TYPE => bits(abi::sample::NAMES),
            Field::READ_FORMAT => bits(abi::read::NAMES),
            Field::BRANCH_SAMPLE_TYPE => bits(abi::branch::NAMES),
            Field::AUX_ACTION => bits(abi::AUX_ACTIONS),
            _ => None,
        }
    }
}

impl fmt::Display for Attr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_breakpoint = self.type_() == abi::kind::BREAKPOINT;
        for (index, field) in self.shown().enumerate() {
            let name = match field {
                Field::CONFIG1 if is_breakpoint => "bp_addr",
                Field::CONFIG2 if is_breakpoint => "bp_len",
                Field::PERIOD if self.has(Field::FREQ) => "sample_freq",
                _ => field.name,
            };
            write!(f, "{}{name:<22} ", if index == 0 { "" } else { "\n" })?;
            match field.layout {
                FieldLayout::Bytes { len: 8, .. } if field != Field::PERIOD => {
                    write!(f, "{:#x}", self.value(field))?
                }
                _ => write!(f, "{}", self.value(field))?,
            }
            if let Some(symbol) = self.symbol(field) {
                write!(f, " ({symbol})")?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Attr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = f.debug_struct("Attr");
        for (name, value) in self.fields() {
            out.field(name, &format_args!("{value:#x}"));
        }
        out.finish()
    }
}
