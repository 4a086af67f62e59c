//! Links the command so that it starts sooner. Most of a short run goes to mapping it.

use std::fmt::Write as _;
use std::path::Path;
use std::{env, fs};

use crate::Result;

const START_UP: &str = include_str!("start_up.txt");

/// Only a native release build with the usual GNU toolchain is touched.
pub fn tune(out: &Path) -> Result<()> {
    let [host, target, profile] =
        ["HOST", "TARGET", "PROFILE"].map(|name| env::var(name).unwrap_or_default());
    if host != target || target != "x86_64-unknown-linux-gnu" || profile != "release" {
        return Ok(());
    }
    // To load `libgcc_s` would be a tenth of a short run, and the toolchain has it as an archive too.
    println!("cargo::rustc-link-arg-bins=-Wl,--push-state,--whole-archive,-lgcc_eh,--pop-state");
    if !may_have_own_linker() {
        let script = out.join("start_up.ld");
        fs::write(&script, start_up_script()?)?;
        println!("cargo::rustc-link-arg-bins=-T{}", script.display());
    }
    Ok(())
}

/// mold and gold do not take such a script.
fn may_have_own_linker() -> bool {
    println!("cargo::rerun-if-env-changed=MOLD_PATH");
    let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    ["CARGO_ENCODED_RUSTFLAGS", "RUSTC_LINKER", "MOLD_PATH"].into_iter().any(is_set)
}

/// Puts the functions of a short run side by side. A name that no function has any more does no harm.
fn start_up_script() -> Result<String> {
    let mut script = String::from("SECTIONS { .text.start_up : {\n");
    for name in START_UP.lines().filter(|line| !line.starts_with('#')) {
        writeln!(script, "*(.text.{name}* .text.unlikely.{name}*)")?;
    }
    Ok(script + "} } INSERT BEFORE .text;\n")
}
