//! Has the copies of the slowcall library in a process send their global frames to the agent.

use std::io;
use std::sync::Mutex;

use slowcall_protocol::Command;
use slowcall_record::host;

use super::Ledger;
use crate::agent::Agent;
use crate::modules::Loaded;
use crate::sync::lock;

/// Tells the agent of each copy of the library in these modules.
pub(super) fn invite(
    agent: &mut dyn Agent,
    ledger: &Mutex<Ledger>,
    modules: impl Iterator<Item = Loaded>,
) -> io::Result<()> {
    const SIZE: usize = size_of::<host::Slot>();
    let mut slots = Vec::new();
    for loaded in modules {
        let Some((start, bytes)) = loaded.module().section(host::SECTION) else { continue };
        for (slot, address) in bytes.chunks_exact(SIZE).zip((start..).step_by(SIZE)) {
            if host::SERVED_VERSIONS.iter().any(|version| slot.starts_with(&version.to_ne_bytes())) {
                slots.push(loaded.locate(address).0);
            } else {
                let module = loaded.module().name();
                lock(ledger).warn(format!(
                    "{module} has another version of the slowcall library, so it kept its frames to itself."
                ));
            }
        }
    }
    if !slots.is_empty() {
        lock(ledger).has_frames = true;
        agent.execute(&Command::Announce { slots: &slots }, None)?;
    }
    Ok(())
}
