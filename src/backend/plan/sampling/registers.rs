//! The registers that a sample can hold, in the order of the kernel's `asm/perf_regs.h`.

use super::options::Sampling;
use crate::base::arch::Arch;
use crate::base::attr::abi::sample;
use crate::base::attr::{Attr, Field};
use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Error, Kind, Result};
use crate::machine::Machine;

const SAMPLE_REGS_INTR: u64 = 1 << 18;

/// Adds the registers that the options name to `attr`.
pub(super) fn fill(attr: &mut Attr, options: &Sampling, machine: &Machine) -> Result<()> {
    for (list, bit, field) in [
        (&options.extras.user_registers, sample::REGS_USER, Field::SAMPLE_REGS_USER),
        (&options.extras.interrupt_registers, SAMPLE_REGS_INTR, Field::SAMPLE_REGS_INTR),
    ] {
        if let Some(list) = list {
            attr.add_bits(Field::SAMPLE_TYPE, bit);
            attr.add_bits(field, mask(list, machine)?);
        }
    }
    Ok(())
}

/// All general registers that the kernel gives, which are those that an unwinder needs.
pub(super) fn general(machine: &Machine) -> Result<u64> {
    Ok(match machine.architecture() {
        Arch::X86_64 => 0xff_0fff,
        Arch::X86_32 => 0xffff,
        Arch::Arm64 => (1 << 33) - 1,
        Arch::RiscV => (1 << 32) - 1,
        Arch::S390 => (1 << 34) - 1,
        Arch::PowerPc => (1 << 43) - 1,
        _ => {
            let message = format!("evc does not know the registers of {}", machine.arch());
            return Err(Error::error(Kind::Unsupported, message));
        }
    })
}

fn names(arch: Arch) -> Vec<String> {
    let listed = |names: &str| names.split(' ').map(str::to_owned).collect::<Vec<_>>();
    let numbered = |prefix: &str, numbers: std::ops::Range<u32>| -> Vec<String> {
        numbers.map(|number| format!("{prefix}{number}")).collect()
    };
    match arch {
        Arch::X86_64 | Arch::X86_32 => {
            [listed("ax bx cx dx si di bp sp ip flags cs ss ds es fs gs"), numbered("r", 8..16)].concat()
        }
        Arch::Arm64 => [numbered("x", 0..30), listed("lr sp pc")].concat(),
        Arch::RiscV => {
            let first = listed("pc ra sp gp tp t0 t1 t2 s0 s1");
            [first, numbered("a", 0..8), numbered("s", 2..12), numbered("t", 3..7)].concat()
        }
        Arch::S390 => [numbered("r", 0..16), numbered("fp", 0..16), listed("mask pc")].concat(),
        Arch::PowerPc => {
            [numbered("r", 0..32), listed("nip msr orig_r3 ctr link xer ccr softe trap dar dsisr")].concat()
        }
        _ => Vec::new(),
    }
}

fn mask(list: &str, machine: &Machine) -> Result<u64> {
    let general = general(machine)?;
    if list.is_empty() {
        return Ok(general);
    }
    let mut known: Vec<(usize, String)> = names(machine.architecture()).into_iter().enumerate().collect();
    known.retain(|(bit, _)| general >> bit & 1 == 1);
    let mut mask = 0;
    for word in list.split(',').map(str::trim) {
        let Some((bit, _)) = known.iter().find(|(_, name)| name.eq_ignore_ascii_case(word)) else {
            let names: Vec<&str> = known.iter().map(|(_, name)| name.as_str()).collect();
            return Err(Error::error(Kind::Term, format!("{} is not a register", quote(word)))
                .with_help(format!("the available registers are {}", names.join(" "))));
        };
        mask |= 1 << bit;
    }
    Ok(mask)
}
