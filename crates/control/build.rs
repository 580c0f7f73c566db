//! Builds the agent as a shared library, for this crate to embed. `SLOWCALL_AGENT_LIBRARY` names a prebuilt one.
//!
//! It needs settings of its own: optimised whatever the profile, no unwinding, and none of the user's flags, since
//! `target-cpu=native` would let it use registers that its stubs don't save.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const CRATES: [&str; 4] = ["agent", "intercept", "protocol", "record"];
const LINKER_ARGUMENTS: [&str; 6] = [
    // Before every other constructor, so that their calls are seen.
    "-Wl,-z,initfirst",
    "-Wl,-z,nodelete",
    "-Wl,-z,defs",
    "-Wl,-e,slowcall_agent_injected",
    "-nostartfiles",
    "-lc",
];
const ROOT: &str = "#![no_std]
extern crate slowcall_agent;

// The optimiser removes every use of it, which a test checks.
#[panic_handler]
#[inline(never)]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe { core::arch::asm!(\"ud2\", options(noreturn)) }
}
";

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}

fn main() {
    println!("cargo::rerun-if-env-changed=SLOWCALL_AGENT_LIBRARY");
    let library = env::var_os("SLOWCALL_AGENT_LIBRARY").map_or_else(build, PathBuf::from);
    println!("cargo::rustc-env=SLOWCALL_AGENT_LIBRARY={}", library.display());
}

fn build() -> PathBuf {
    let (folder, target) = (Path::new(&variable("OUT_DIR")).join("agent"), variable("TARGET"));
    assert!(target == "x86_64-unknown-linux-gnu", "hooks need x86-64 Linux with glibc; only frames work on {target}");
    fs::create_dir_all(&folder).expect("OUT_DIR is writable");
    let mut dependencies = CRATES.map(|name| {
        let root = variable(&format!("DEP_SLOWCALL_{}_ROOT", name.to_uppercase()));
        println!("cargo::rerun-if-changed={root}/src\ncargo::rerun-if-changed={root}/Cargo.toml");
        format!("slowcall-{name} = {{ path = {root:?} }}\n")
    });
    let agent = std::mem::take(&mut dependencies[0]);
    let manifest = format!(
        "[package]\nname = \"slowcall-agent-library\"\nedition = \"2024\"\n[workspace]\n\
         [lib]\npath = \"lib.rs\"\ncrate-type = [\"cdylib\"]\n\
         [dependencies]\n{agent}[patch.crates-io]\n{}\
         [profile.release]\npanic = \"abort\"\nlto = true\ncodegen-units = 1\nstrip = \"debuginfo\"\n",
        dependencies.concat()
    );
    for (name, text) in [("Cargo.toml", manifest.as_str()), ("lib.rs", ROOT)] {
        fs::write(folder.join(name), text).expect("OUT_DIR is writable");
    }
    let mut cargo = Command::new(variable("CARGO"));
    cargo.args(["rustc", "--quiet", "--release", "--offline", "--target", &target, "--manifest-path"]);
    cargo.arg(folder.join("Cargo.toml")).arg("--target-dir").arg(folder.join("target")).arg("--");
    cargo.args(LINKER_ARGUMENTS.map(|argument| format!("-Clink-arg={argument}")));
    cargo.env("CARGO_BUILD_BUILD_DIR", folder.join("target")).env("CARGO_ENCODED_RUSTFLAGS", "");
    let overrides =
        env::vars_os().map(|(name, _)| name).filter(|name| name.as_encoded_bytes().starts_with(b"CARGO_PROFILE_"));
    for name in overrides.chain(["RUSTC_WORKSPACE_WRAPPER".into()]) {
        cargo.env_remove(name);
    }
    // With no lock file, an offline build takes the version of libc that the outer build has downloaded.
    let _ = fs::remove_file(folder.join("Cargo.lock"));
    assert!(cargo.status().expect("cargo runs").success(), "the agent did not build");
    folder.join("target").join(target).join("release/libslowcall_agent_library.so")
}
