//! Names the code at an address, and says whether it is the program's own.

use slowcall_profile::StackFrame;

use crate::modules::Object;

/// What the paths of compilers' headers, standard libraries and downloaded packages contain.
const FOREIGN_PATHS: [&str; 12] = [
    "/usr/include/",
    "/usr/local/include/",
    "/include/c++/",
    "/lib/gcc/",
    "/lib/clang/",
    "/rustc/",
    "/rustlib/",
    "/rust/deps/",
    "/registry/src/",
    "/git/checkouts/",
    "/vcpkg_installed/",
    "/.conan",
];
/// How the names of standard libraries and the usual crates for threads start, for where there is no path to go by.
const FOREIGN_NAMES: [&str; 10] = [
    "std::",
    "core::",
    "alloc::",
    "__gnu_cxx::",
    "__rust",
    "hashbrown::",
    "parking_lot",
    "lock_api::",
    "crossbeam",
    "tokio::",
];

/// A frame for each function that was inlined at `address`, and one for the function that holds it. If that has no
/// name, it gets the address `nameless`.
pub fn frames_at(object: &'static Object, address: u64, nameless: u64) -> Vec<StackFrame> {
    let sources = object.source_frames(address);
    let count = sources.len();
    let is_of_system = object.is_of_system();
    let mut frames = Vec::new();
    for (index, source) in sources.into_iter().enumerate() {
        let mut frame = StackFrame::default();
        frame.function = source.function.unwrap_or_else(|| format!("{nameless:#x}"));
        frame.module = object.module.name().to_owned();
        frame.inlined = index + 1 < count;
        frame.own = !is_of_system && is_own_source(&frame.function, source.file.as_deref());
        frame.file = source.file;
        frame.line = source.line;
        frames.push(frame);
    }
    frames
}

fn is_own_source(function: &str, file: Option<&str>) -> bool {
    match file {
        Some(file) => !FOREIGN_PATHS.iter().any(|part| file.contains(part)),
        None => !FOREIGN_NAMES.iter().any(|start| function.trim_start_matches('<').starts_with(start)),
    }
}

#[cfg(test)]
mod tests {
    use super::is_own_source;

    #[test]
    fn a_template_of_the_standard_library_is_not_own() {
        assert!(!is_own_source("find", Some("/usr/include/c++/12/bits/stl_algo.h")));
    }

    #[test]
    fn a_downloaded_crate_is_not_own() {
        assert!(!is_own_source("park", Some("/home/u/.cargo/registry/src/index/parking_lot-0.12.3/src/lib.rs")));
    }

    #[test]
    fn an_own_specialisation_in_std_goes_by_its_file() {
        assert!(is_own_source("std::hash<Key>::operator()", Some("/src/shop/key.h")));
    }

    #[test]
    fn without_a_file_the_name_decides() {
        let names = ["<alloc::vec::Vec<T> as Drop>::drop", "<shop::Cart as core::ops::Drop>::drop"];
        assert_eq!(names.map(|name| is_own_source(name, None)), [false, true]);
    }
}
