//! What the agent needs of the system.

use std::io;
use std::path::Path;

use slowcall_intercept::machine;

/// Fails, with the remedy, on a system where a new program could not be given the agent.
pub fn check_preloading() -> io::Result<()> {
    if !Path::new("/proc/self/fd").exists() {
        return Err(io::Error::other("/proc is not mounted, and the agent is loaded through it; mount it"));
    }
    let tunables = std::env::var_os("GLIBC_TUNABLES").unwrap_or_default();
    if machine::is_shadow_stack_asked_for(tunables.as_encoded_bytes()) {
        return Err(io::Error::other(
            "GLIBC_TUNABLES asks for a guarded control stack (GCS), which hooks have not been tried with; turn that off",
        ));
    }
    if !slowcall_intercept::sys::can_wipe_on_fork() {
        return Err(io::Error::other(
            "this kernel or emulator lacks MADV_WIPEONFORK, without which a forked child would record over its \
             parent; use Linux 4.14 or later",
        ));
    }
    Ok(())
}
