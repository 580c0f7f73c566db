//! Says what a profile lacks because its processes could not make system calls.

use slowcall_protocol::recording_options;
use slowcall_record::layout::Header;

pub fn notes(header: &Header, options: u64) -> Vec<String> {
    let mut notes = Vec::new();
    if header.hooks_confined.get() != 0 {
        notes.push(
            "The program forbade itself some system calls with seccomp, and slowcall kept to that. Later calls may lack \
             OS figures, callers and values on the heap, and samplers that ask the kernel leave them untimed."
                .to_owned(),
        );
    }
    if let count @ 1.. = header.left_out_for_syscalls.get() {
        let cause = if options & recording_options::NO_SYSCALLS == 0 {
            "the program's seccomp filter may forbid the system calls that hooking them takes. Preload such a library, \
             or run such a program under slowcall directly"
        } else {
            "hooking them takes system calls. Drop --no-syscalls: slowcall keeps to a seccomp filter that it sees installed"
        };
        let times = if count == 1 { "once".to_owned() } else { format!("{count} times") };
        notes.push(format!("Libraries loaded later, or programs executed, went unhooked {times}: {cause}."));
    }
    notes
}
