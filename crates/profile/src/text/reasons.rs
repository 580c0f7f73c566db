//! The sentences for the stable keys of `untimed_reasons`.

/// Why calls were not timed, and the way out where there is one. A key from a newer version is shown as it is.
pub(super) fn untimed(key: &str) -> &str {
    match key {
        "too_deep" => {
            "Nested in over 256 timed calls. Leave the recursive function out with --skip to time its callees."
        }
        "tail_call_loop" => "Part of a long loop of tail calls. Profile the function that starts the loop.",
        "stack_switch" => {
            "The stack changed under the call: a fiber, a coroutine or an unseen non-local exit. \
             Profile the functions that run between switches."
        }
        "interrupted" => "Made by a signal handler that interrupted the profiler itself.",
        "caller_without_unwind_info" => {
            "The caller has no unwind information, and may depend on its return address. \
             Use --any-caller if it does not."
        }
        "out_of_gates" => "Called from more places than the profiler can track. Profile fewer functions.",
        "out_of_memory" => "The profiler's memory was full. Raise --memory, or profile fewer functions.",
        "vfork_child" => "Made in a vfork child, which shares its parent's memory until it calls exec.",
        "no_clock" => "The thread forbade itself the CPU's time-stamp counter, which every clock needs.",
        "counted_only" => {
            "The function returns twice, is part of the unwinder or reads its return address, so it is only counted. \
             Use --any-caller if it only reads that address, and a wrong one does no harm."
        }
        "process_ended" => "The process ended or called exec before the call returned.",
        "sampling_only" => "Sampling-only mode reads no clock. Turn it off to time each call.",
        "clock_went_backwards" => "The clock read less at the return than at the entry.",
        "sampler_went_backwards" => "The sampler read less at the return than at the entry. A sampler must never fall.",
        "crosses_frame" => {
            "A frame began inside the call and ended outside it, or the other way round. \
             Enter and leave each frame within one call."
        }
        "callback_failed" => "A sampler or another callback of the program's own panicked or raised.",
        "never_ended" => {
            "The span was still open when its process ended or called exec. Does every path reach an --end? \
             Or a Python generator was freed while it was suspended."
        }
        "never_began" => {
            "The span ended without having begun: it was open before the recording was, took a path that has no \
             --begin, or has another key there."
        }
        "ended_twice" => "The span had ended already, and only its first end was timed.",
        "key_reused" => {
            "A span began while another with its key was open, so that key is not timed until all have ended. Add \
             the --end that is missing, or choose a key that is unique."
        }
        "too_many_open" => {
            "The table of open spans was full. Add the --end that is missing, or raise --memory. Or over 16,000 chosen \
             Python coroutines were suspended at once."
        }
        "no_key" => {
            "The span's key could not be read at its beginning or its end: a bad pointer, or a text that is too long."
        }
        unknown => unknown,
    }
}
