//! Says what the target supports, and puts `src/thread_exit.rs` in front of Rust's personality routine.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(has_hooks, thread_exit_unwinds)");
    let target = |key: &str| std::env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
    let has_glibc = target("OS") == "linux" && target("ENV") == "gnu";
    // Cargo.toml turns on slowcall's `hooks` feature for the same targets.
    if has_glibc && ["x86_64", "aarch64"].contains(&target("ARCH").as_str()) {
        println!("cargo::rustc-cfg=has_hooks");
    }
    // Only glibc's `pthread_exit` unwinds the stack. 32-bit Arm has personality routines of another shape.
    if has_glibc && target("ARCH") != "arm" {
        println!("cargo::rustc-cfg=thread_exit_unwinds");
        println!("cargo::rustc-link-arg-cdylib=-Wl,--wrap=rust_eh_personality");
    }
}
