//! Finds a frame's callers in the stack that was copied as it ended, which begins deep inside the library.

use slowcall_profile::StackFrame;

/// How the names of the library's functions start, in Rust, C and C++.
const LIBRARY_NAMES: [&str; 3] = ["slowcall::", "slowcall_c::", "slowcall_leave"];
/// How the files of the shared C library are named.
const LIBRARY_MODULES: [&str; 2] = ["libslowcall.so", "libslowcall_c.so"];
/// The file of the Python package's native code.
const PYTHON_MODULE: &str = "_native.abi3.so";
/// How the names start of the *glue*, which can stand between the library and the code that ends a frame.
const GLUE_NAMES: [&str; 6] = ["core::", "std::", "alloc::", "tracing::", "tracing_core::", "tracing_subscriber::"];
/// What its paths contain.
const GLUE_PATHS: [&str; 5] = ["/rustc/", "/rustlib/", "/tracing-0.", "/tracing-core-", "/tracing-subscriber-"];

/// The program's part of `stack`, innermost first. As for a hook, the function that the frame is named after is not
/// among its own callers.
pub(super) fn of(frame_name: &str, stack: Vec<StackFrame>) -> Vec<StackFrame> {
    // The interpreter's stack would say nothing about Python code.
    if stack.first().is_some_and(|frame| frame.module == PYTHON_MODULE) {
        return Vec::new();
    }
    let mut callers = stack.into_iter().filter(|frame| !is_library(frame)).skip_while(is_glue).peekable();
    callers.next_if(|frame| is_named_after(frame_name, frame));
    callers.collect()
}

fn is_library(frame: &StackFrame) -> bool {
    has_name(frame, &LIBRARY_NAMES)
        || frame.file.as_deref().is_some_and(is_library_source)
        || LIBRARY_MODULES.iter().any(|name| frame.module.starts_with(name))
}

/// Line tables alone give an inlined function no qualified name. The folder of a downloaded crate has its version.
fn is_library_source(file: &str) -> bool {
    let folder = file.rsplit_once("/src/frames/").and_then(|(path, _)| path.rsplit('/').next());
    folder.is_some_and(|folder| folder == "slowcall" || folder.starts_with("slowcall-"))
        || file.ends_with("capi/src/frames.rs")
        || file.ends_with("/slowcall.h")
}

fn is_glue(frame: &StackFrame) -> bool {
    has_name(frame, &GLUE_NAMES)
        || frame.file.as_ref().is_some_and(|file| GLUE_PATHS.iter().any(|part| file.contains(part)))
}

fn has_name(frame: &StackFrame, starts: &[&str]) -> bool {
    starts.iter().any(|start| frame.function.trim_start_matches('<').starts_with(start))
}

/// The body of an `async fn` is a closure, and an inlined function may have only the last part of its name.
fn is_named_after(frame_name: &str, frame: &StackFrame) -> bool {
    let is_whole = frame.function.strip_prefix(frame_name).is_some_and(|rest| ["", "::{closure}"].contains(&rest));
    is_whole || (frame.inlined && frame_name.rsplit_once("::").is_some_and(|(_, last)| last == frame.function))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A name that starts with `+` was inlined into the next.
    fn callers(frame_name: &str, names: &[&str]) -> Vec<String> {
        let frame = |name: &&str| {
            let mut frame = StackFrame::default();
            frame.function = name.trim_start_matches('+').to_owned();
            frame.inlined = name.starts_with('+');
            frame
        };
        of(frame_name, names.iter().map(frame).collect()).into_iter().map(|frame| frame.function).collect()
    }

    #[test]
    fn an_inlined_function_is_known_by_the_end_of_the_frames_name() {
        assert_eq!(callers("shop::parse", &["slowcall::frames::guard::leave", "+parse", "main"]), ["main"]);
    }

    #[test]
    fn the_programs_inlined_functions_stay() {
        let stack = ["slowcall::leave", "+<slowcall::Guard as Drop>::drop", "+core::mem::drop", "+handle", "main"];
        assert_eq!(callers("parse", &stack), ["handle", "main"]);
    }

    #[test]
    fn the_future_of_an_outer_frame_is_left_out() {
        let stack = ["slowcall::leave", "handle", "<slowcall::Profiled<F> as Future>::poll", "std::rt::lang_start"];
        assert_eq!(callers("parse", &stack), ["handle", "std::rt::lang_start"]);
    }

    #[test]
    fn a_recursive_function_loses_only_its_innermost_call() {
        assert_eq!(callers("parse", &["slowcall_leave", "parse", "parse", "main"]), ["parse", "main"]);
    }

    #[test]
    fn a_function_whose_name_only_starts_as_the_frames_stays() {
        assert_eq!(callers("parse", &["slowcall_leave", "parse_all", "main"]), ["parse_all", "main"]);
    }
}
