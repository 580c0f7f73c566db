//! Builds the agent as a shared library, for this crate to embed. `SLOWCALL_AGENT_LIBRARY` names a prebuilt one.
//!
//! It needs settings of its own: optimised whatever the profile, no unwinding, and none of the user's flags, since
//! `target-cpu=native` would let it use registers that its stubs don't save. So a second cargo builds it, offline, with
//! the versions in the lock file of the outer build. `SLOWCALL_AGENT_LINKER` names another linker for it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// The agent and the project's crates that it uses. The build script of each tells where its source is.
const CRATES: [&str; 5] = ["agent", "cpython", "intercept", "protocol", "record"];
const LINKER_ARGUMENTS: [&str; 6] = [
    // Before every other constructor, so that their calls are seen.
    "-Wl,-z,initfirst",
    "-Wl,-z,nodelete",
    "-Wl,-z,defs",
    "-Wl,-e,slowcall_agent_injected",
    "-nostartfiles",
    "-lc",
];
const MANIFEST: &str = r#"[package]
name = "slowcall-agent-library"
edition = "2024"

[workspace]

[lib]
path = "lib.rs"
crate-type = ["cdylib"]

[profile.release]
panic = "abort"
lto = true
codegen-units = 1
strip = "debuginfo"
"#;
const ROOT: &str = "#![no_std]
extern crate slowcall_agent;

// The optimiser removes every use of it, which a test checks.
#[panic_handler]
#[inline(never)]
fn panic(_: &core::panic::PanicInfo) -> ! {
    #[cfg(target_arch = \"aarch64\")]
    unsafe { core::arch::asm!(\"udf #0\", options(noreturn)) }
    #[cfg(target_arch = \"x86_64\")]
    unsafe { core::arch::asm!(\"ud2\", options(noreturn)) }
}
";

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}

fn main() {
    println!("cargo::rerun-if-env-changed=SLOWCALL_AGENT_LIBRARY");
    println!("cargo::rerun-if-env-changed=SLOWCALL_AGENT_LINKER");
    let library = env::var_os("SLOWCALL_AGENT_LIBRARY").map_or_else(build, PathBuf::from);
    println!("cargo::rustc-env=SLOWCALL_AGENT_LIBRARY={}", library.display());
}

fn build() -> PathBuf {
    let target = variable("TARGET");
    let is_supported = ["x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"].contains(&target.as_str());
    assert!(is_supported, "hooks need Linux with glibc on x86-64 or aarch64; only frames work on {target}");
    let folder = Path::new(&variable("OUT_DIR")).join("agent");
    write_package(&folder);
    lock_versions(&folder);

    let mut cargo = cargo("rustc", &folder);
    cargo.arg("--release").arg("--target-dir").arg(folder.join("target")).arg("--");
    cargo.args(LINKER_ARGUMENTS.map(|argument| format!("-Clink-arg={argument}")));
    cargo.args(env::var("SLOWCALL_AGENT_LINKER").map(|linker| format!("-Clinker={linker}")));
    assert!(cargo.status().expect("cargo runs").success(), "the agent did not build");
    folder.join("target").join(target).join("release/libslowcall_agent_library.so")
}

/// Writes the package that links the agent's crates into a shared library.
fn write_package(folder: &Path) {
    let mut dependencies = String::from("[dependencies]\n");
    // Packaged crates name each other by version alone.
    let mut patches = String::from("[patch.crates-io]\n");
    for name in CRATES {
        let root = variable(&format!("DEP_SLOWCALL_{}_ROOT", name.to_uppercase()));
        println!("cargo::rerun-if-changed={root}/src");
        println!("cargo::rerun-if-changed={root}/Cargo.toml");
        let table = if name == "agent" { &mut dependencies } else { &mut patches };
        table.push_str(&format!("slowcall-{name} = {{ path = {root:?} }}\n"));
    }
    fs::create_dir_all(folder).expect("OUT_DIR is writable");
    fs::write(folder.join("Cargo.toml"), format!("{MANIFEST}{dependencies}{patches}")).expect("OUT_DIR is writable");
    fs::write(folder.join("lib.rs"), ROOT).expect("OUT_DIR is writable");
}

/// Gives the package a copy of the outer build's lock file. Cargo keeps its versions, and drops what is not needed.
fn lock_versions(folder: &Path) {
    let copy = folder.join("Cargo.lock");
    for (path, text) in lock_files() {
        fs::write(&copy, text).expect("OUT_DIR is writable");
        // This fails if a locked version was never downloaded, which shows that the outer build does not use it.
        if cargo("tree", folder).output().expect("cargo runs").status.success() {
            println!("cargo::rerun-if-changed={}", path.display());
            return;
        }
    }
    // `cargo install` without `--locked` ignores lock files and takes the newest versions. Offline, so does this.
    let _ = fs::remove_file(copy);
}

/// The lock files that name this crate, likeliest first. Cargo does not tell a build script which one it uses.
fn lock_files() -> Vec<(PathBuf, String)> {
    let entry = format!("name = \"{}\"", variable("CARGO_PKG_NAME"));
    let mut found = Vec::new();
    // A workspace usually holds its target folder, and otherwise the folder that cargo was started in. An install has
    // neither, and its lock file comes with the source.
    for start in ["OUT_DIR", "PWD", "CARGO_MANIFEST_DIR"].into_iter().filter_map(env::var_os) {
        for folder in Path::new(&start).ancestors() {
            let path = folder.join("Cargo.lock");
            if let Ok(text) = fs::read_to_string(&path)
                && text.contains(&entry)
            {
                found.push((path, text));
                break;
            }
        }
    }
    found
}

/// A cargo command for the package in `folder`, free of the outer build's settings.
fn cargo(subcommand: &str, folder: &Path) -> Command {
    let mut cargo = Command::new(variable("CARGO"));
    cargo.args([subcommand, "--quiet", "--offline", "--target", &variable("TARGET")]);
    cargo.arg("--manifest-path").arg(folder.join("Cargo.toml"));
    cargo.env("CARGO_BUILD_BUILD_DIR", folder.join("target"));
    cargo.env("CARGO_ENCODED_RUSTFLAGS", "");
    cargo.env_remove("RUSTC_WORKSPACE_WRAPPER");
    for (name, _) in env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"CARGO_PROFILE_") {
            cargo.env_remove(name);
        }
    }
    cargo
}
