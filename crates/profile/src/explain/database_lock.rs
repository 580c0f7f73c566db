//! Recognises a wait for one of PostgreSQL's locks, which to the system looks like any other wait for an event.
//!
//! It goes by functions that the server exports, so it needs neither debug information nor a structure's layout.

use crate::model::{InsideStack, StackFrame, ThreadState};

const SERVER: &str = "postgres";
/// Every row, table and advisory lock is taken here.
const ACQUIRE: &str = "LockAcquireExtended";
/// It is called only when the lock is taken.
const SLEEP: &str = "ProcSleep";

/// What is locked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum DatabaseLock {
    Row,
    Table,
    Advisory,
    /// Something else, or the stack doesn't tell.
    Other,
}

/// Whether a function is the one in which the server takes its locks.
pub(super) fn is_acquiring(function: &str, module: &str) -> bool {
    (function, module) == (ACQUIRE, SERVER)
}

/// The lock that a stack waits for, and the index of the frame that takes it.
pub(super) fn awaited_by(stack: &InsideStack) -> Option<(DatabaseLock, usize)> {
    if stack.state != ThreadState::Blocked {
        return None;
    }
    let acquiring = stack.frames.iter().position(|frame| is_acquiring(&frame.function, &frame.module))?;
    let (inner, outer) = stack.frames.split_at(acquiring);
    inner.iter().any(|frame| frame.function == SLEEP).then(|| (wanted_by(outer), acquiring))
}

fn wanted_by(callers: &[StackFrame]) -> DatabaseLock {
    let mut names = callers.iter().map(|frame| frame.function.as_str());
    match names.find(|name| !name.starts_with("LockAcquire")).unwrap_or_default() {
        // Logical decoding waits for transactions too, and not for their rows.
        "XactLockTableWait" if names.any(|name| name.starts_with("SnapBuild")) => DatabaseLock::Other,
        // A row is locked by marking it, so the wait is for the transaction that did that.
        "XactLockTableWait" | "LockTuple" => DatabaseLock::Row,
        "LockRelationOid" | "LockRelationId" | "LockRelation" | "LockRelationIdForSession" => DatabaseLock::Table,
        name if name.starts_with("pg_advisory_") => DatabaseLock::Advisory,
        _ => DatabaseLock::Other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lock_of(module: &str, functions: &str) -> Option<DatabaseLock> {
        let frame = |name: &str| StackFrame { function: name.into(), module: module.into(), ..StackFrame::default() };
        let frames = functions.split(' ').map(frame).collect();
        awaited_by(&InsideStack { state: ThreadState::Blocked, frames, ..InsideStack::default() }).map(|(lock, _)| lock)
    }

    #[test]
    fn a_caller_without_a_name_leaves_the_kind_open() {
        assert_eq!(lock_of(SERVER, "ProcSleep LockAcquireExtended 0x1234 LockTuple"), Some(DatabaseLock::Other));
    }

    #[test]
    fn a_wait_for_the_lock_table_itself_is_no_wait_for_the_lock() {
        assert_eq!(lock_of(SERVER, "LWLockAcquire LockAcquireExtended LockRelationOid"), None);
    }

    #[test]
    fn the_names_mean_nothing_in_another_program() {
        assert_eq!(lock_of("shop", "ProcSleep LockAcquireExtended LockTuple"), None);
    }
}
