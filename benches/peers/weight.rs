//! What evc costs a program that depends on it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::floors;
use crate::timing::{SCRATCH, cpu_time};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// A crate with one dependency, `examples/region.rs` if that is evc, and a program that only prints.
struct Dependent(PathBuf);

impl Dependent {
    fn on(name: &str, requirement: &str) -> Self {
        let folder = Path::new(SCRATCH).join(format!("on-{name}"));
        let manifest = format!(
            "[package]\nname = 'dependent'\nedition = '2024'\n[workspace]\n[dependencies]\n{name} = {requirement}\n"
        );
        fs::create_dir_all(folder.join("src/bin")).unwrap();
        fs::write(folder.join("Cargo.toml"), manifest).unwrap();
        fs::write(folder.join("src/bin/bare.rs"), r#"fn main() { println!("{}", std::env::args().len()) }"#)
            .unwrap();
        fs::copy(format!("{ROOT}/Cargo.lock"), folder.join("Cargo.lock")).unwrap();
        Dependent(folder)
    }

    fn on_evc() -> Self {
        let dependent = Self::on("evc", &format!("{{ path = '{ROOT}', default-features = false }}"));
        fs::copy(format!("{ROOT}/examples/region.rs"), dependent.0.join("src/bin/region.rs")).unwrap();
        dependent
    }

    fn cargo(&self, arguments: &str) -> Command {
        let mut cargo = Command::new(env!("CARGO"));
        // Cargo builds a registry's crate in one go, but one from a path incrementally.
        cargo.env("CARGO_INCREMENTAL", "0").env("CARGO_TARGET_DIR", "target");
        cargo.args(arguments.split(' ')).current_dir(&self.0);
        cargo
    }

    /// The crates and the CPU time of a debug build from nothing.
    fn cost(&self) -> String {
        let tree = self.cargo("tree --edges normal,build --prefix none").output().unwrap().stdout;
        let tree = String::from_utf8(tree).unwrap();
        let mut crates: Vec<Vec<&str>> =
            tree.lines().skip(1).map(|line| line.split(' ').take(2).collect()).collect();
        crates.sort();
        crates.dedup();
        cpu_time(self.cargo("clean --profile dev")).unwrap();
        let time = cpu_time(self.cargo("build --bin bare")).unwrap();
        format!("{} crates and {:.0} CPU-seconds", crates.len(), time / 1e3)
    }
}

pub fn size() {
    let dependent = Dependent::on_evc();
    let mut build = dependent.cargo("build --release --quiet");
    assert!(build.env("CARGO_PROFILE_RELEASE_STRIP", "symbols").status().unwrap().success());
    let size = |name| fs::metadata(dependent.0.join("target/release").join(name)).unwrap().len() as f64;
    let added = (size("region") - size("bare")) / 1e6;
    println!(
        "added to a stripped program that counts: {added:.2} MB{}",
        floors::at_most(added, floors::ADDED_MB)
    );
}

pub fn build() {
    let (ours, theirs) = (Dependent::on_evc().cost(), Dependent::on("perf-event2", "'0.7'").cost());
    println!("a dependent's debug build: {ours}; with perf-event2 {theirs}");
}
