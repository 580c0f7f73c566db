//! What the agents could not record, and the notes that say so.

use slowcall_protocol::recording_options;
use slowcall_record::layout::Header;

#[derive(Default)]
pub struct Shortfalls {
    is_memory_exhausted: bool,
    /// A process installed a seccomp filter, and its hooks stopped making system calls.
    are_hooks_confined: bool,
    /// How many libraries or programs went unhooked for want of system calls.
    unhooked_for_syscalls: u32,
    /// Whether it was `--no-syscalls` that forbade those calls.
    has_no_syscalls_option: bool,
    /// How many went unhooked because the supervisor could not be reached.
    unhooked_for_supervisor: u32,
}

impl Shortfalls {
    pub fn read(header: &Header, options: u64) -> Self {
        Self {
            is_memory_exhausted: header.exhausted.get() != 0,
            are_hooks_confined: header.hooks_confined.get() != 0,
            unhooked_for_syscalls: header.left_out_for_syscalls.get(),
            has_no_syscalls_option: options & recording_options::NO_SYSCALLS != 0,
            unhooked_for_supervisor: header.supervisor_missed.get(),
        }
    }

    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if self.is_memory_exhausted {
            notes.push(
                "The recording's memory ran out, so some calls are untimed or under _overflow; raise --memory.".into(),
            );
        }
        if self.are_hooks_confined {
            notes.push(
                "The program forbade itself some system calls with seccomp, and slowcall kept to that. Later calls may \
                 lack OS figures, callers and values on the heap, and samplers that ask the kernel leave them untimed."
                    .into(),
            );
        }
        if let count @ 1.. = self.unhooked_for_syscalls {
            let times = if count == 1 { "once".to_owned() } else { format!("{count} times") };
            let cause = self.why_no_syscalls();
            notes.push(format!("Libraries loaded later, or programs executed, went unhooked {times}: {cause}."));
        }
        if let count @ 1.. = self.unhooked_for_supervisor {
            notes.push(format!(
                "Programs or libraries went unhooked {count} times, because their process could not reach slowcall: it \
                 was stopped, or the process had no free descriptor or its own network namespace."
            ));
        }
        notes
    }

    fn why_no_syscalls(&self) -> &'static str {
        if self.has_no_syscalls_option {
            "hooking them takes system calls. Drop --no-syscalls: slowcall keeps to a seccomp filter that it sees \
             installed"
        } else {
            "the program's seccomp filter may forbid the system calls that hooking them takes. Preload such a library, \
             or run such a program under slowcall directly"
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_complete_recording_needs_no_note() {
        assert_eq!(Shortfalls { has_no_syscalls_option: true, ..Shortfalls::default() }.notes(), [""; 0]);
    }

    #[test]
    fn the_option_is_blamed_if_it_was_given() {
        let shortfalls = Shortfalls { unhooked_for_syscalls: 2, has_no_syscalls_option: true, ..Shortfalls::default() };
        assert!(shortfalls.notes()[0].contains("2 times: hooking them takes system calls. Drop --no-syscalls"));
    }

    #[test]
    fn the_programs_filter_is_blamed_otherwise() {
        let shortfalls = Shortfalls { unhooked_for_syscalls: 1, ..Shortfalls::default() };
        assert!(shortfalls.notes()[0].contains("once: the program's seccomp filter"));
    }
}
