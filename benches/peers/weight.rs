//! What evc costs a program that depends on it.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::timing::SCRATCH;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Builds `examples/region.rs` as a crate of its own with cargo's default profile, beside a program that only prints.
pub fn dependent() {
    let folder = Path::new(SCRATCH).join("dependent");
    let manifest = format!(
        "[package]\nname = 'dependent'\nedition = '2024'\n[workspace]\n\
         [dependencies]\nevc = {{ path = '{ROOT}', default-features = false }}\n"
    );
    fs::create_dir_all(folder.join("src/bin")).unwrap();
    fs::write(folder.join("Cargo.toml"), manifest).unwrap();
    fs::write(folder.join("src/bin/bare.rs"), r#"fn main() { println!("{}", std::env::args().len()) }"#)
        .unwrap();
    fs::copy(format!("{ROOT}/examples/region.rs"), folder.join("src/bin/region.rs")).unwrap();
    fs::copy(format!("{ROOT}/Cargo.lock"), folder.join("Cargo.lock")).unwrap();
    let mut build = Command::new(env!("CARGO"));
    build.args(["build", "--release", "--quiet", "--target-dir", "target"]).current_dir(&folder);
    build.env("CARGO_PROFILE_RELEASE_STRIP", "symbols");
    assert!(build.status().unwrap().success());

    let size = |name| fs::metadata(folder.join("target/release").join(name)).unwrap().len() as f64;
    println!("added to a stripped program that counts: {:.2} MB", (size("region") - size("bare")) / 1e6);
}
