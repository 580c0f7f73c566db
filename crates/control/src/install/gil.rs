//! Tells the agent where CPython's GIL is, so that a wait for it is never taken for a wait for work.

use std::io;

use slowcall_protocol::Command;

use crate::agent::Agent;
use crate::modules::Loaded;

/// The main interpreter's GIL is somewhere in `_PyRuntime`, and so is nothing that a thread waits on for work.
pub(super) fn point_out(agent: &mut dyn Agent, mut modules: impl Iterator<Item = Loaded>) -> io::Result<()> {
    let runtime_of = |loaded: Loaded| {
        let runtime =
            loaded.object.python().and_then(|_| loaded.module().exported_extent(slowcall_cpython::RUNTIME))?;
        Some(loaded.locate(runtime.start).0..loaded.locate(runtime.end).0)
    };
    if let Some(span) = modules.find_map(runtime_of) {
        agent.execute(&Command::NeverIdle { span }, None)?;
    }
    Ok(())
}
