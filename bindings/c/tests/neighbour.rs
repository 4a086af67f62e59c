//! Another Rust library, to link into one program with `libevc.a`. It allocates and unwinds, so it needs Rust's runtime.

#[unsafe(no_mangle)]
pub extern "C" fn neighbour_catches_a_panic() -> bool {
    std::panic::catch_unwind(|| std::panic::resume_unwind(Box::new(String::from("thrown")))).is_err()
}
