//! Gives the shared library its soname, whose number changes only if a program must be rebuilt.

fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libevc.so.0");
    println!("cargo::rerun-if-changed=build.rs");
}
