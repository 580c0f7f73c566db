//! The settings of a CPU or a thread under which hooks can't work.

/// Why this process can't be hooked, or one that starts on the same kernel. This CPU has no such setting.
pub fn refusal() -> Option<&'static str> {
    None
}

/// Whether these tunables of glibc force a shadow stack on. Here the loader leaves that off for the agent's sake.
pub fn is_shadow_stack_asked_for(_tunables: &[u8]) -> bool {
    false
}
