//! The architecture of the machine that is compiled for, which need not be the one that evc runs on.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arch {
    X86_64,
    X86_32,
    Arm64,
    PowerPc,
    S390,
    RiscV,
    Other,
}

impl Arch {
    /// Parses a name from `uname -m` or from `std::env::consts::ARCH`.
    pub(crate) fn named(name: &str) -> Arch {
        let prefixes = [
            ("x86_64", Arch::X86_64),
            ("x86", Arch::X86_32),
            ("i", Arch::X86_32),
            ("aarch64", Arch::Arm64),
            ("arm64", Arch::Arm64),
            ("p", Arch::PowerPc),
            ("s390", Arch::S390),
            ("riscv", Arch::RiscV),
        ];
        prefixes
            .into_iter()
            .find(|(prefix, _)| name.starts_with(prefix))
            .map_or(Arch::Other, |(_, arch)| arch)
    }

    pub(crate) fn is_x86(self) -> bool {
        matches!(self, Arch::X86_64 | Arch::X86_32)
    }
}
