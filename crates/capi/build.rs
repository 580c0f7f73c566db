//! Gives the shared library the name that it is installed under.

fn main() {
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        // Its threads' destructors and its hooks outlive a `dlclose`.
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libslowcall.so.0,-z,nodelete");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
