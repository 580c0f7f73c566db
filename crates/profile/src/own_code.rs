//! Tells the program's own code from that of its language and its runtimes, by names and paths alone.

use crate::model::StackFrame;

/// What the paths of compilers' headers, standard libraries and downloaded packages contain.
const FOREIGN_PATHS: [&str; 13] = [
    "/usr/include/",
    "/usr/local/include/",
    "/include/c++/",
    "/lib/gcc/",
    "/lib/clang/",
    "/rustc/",
    "/rustlib/",
    "/rust/deps/",
    "/registry/src/",
    "/cargo/registry/",
    "/git/checkouts/",
    "/vcpkg_installed/",
    "/.conan",
];
/// How the names of standard libraries and of V8 start, for where there is no path to go by.
const FOREIGN_NAMES: [&str; 7] = ["std::", "core::", "alloc::", "__gnu_cxx::", "__rust", "v8::", "Builtins_"];
/// The usual crates for threads, async runtimes and servers. Each is named in full, since `axum_shop` is somebody's own.
const FOREIGN_CRATES: &str = "\
    hashbrown parking_lot parking_lot_core lock_api rayon rayon_core \
    crossbeam crossbeam_channel crossbeam_deque crossbeam_epoch crossbeam_queue crossbeam_utils \
    tokio tokio_util tokio_stream tokio_rustls tokio_uring mio socket2 rustix io_uring glommio monoio \
    futures futures_channel futures_core futures_executor futures_io futures_lite futures_sink futures_task futures_util \
    smol async_std async_channel async_executor async_global_executor async_io async_lock async_task polling \
    hyper hyper_util hyper_rustls h2 httparse http_body http_body_util matchit \
    axum axum_core axum_extra tower tower_http tower_layer tower_service tonic warp \
    actix actix_http actix_router actix_rt actix_server actix_service actix_web \
    tracing tracing_core tracing_futures pin_project pin_project_lite";
/// How the file names of libc, of the compilers' libraries and of the Python interpreter start.
const RUNTIME_MODULES: [&str; 11] = [
    "libc.so",
    "libc-2.",
    "libpthread",
    "ld-linux",
    "libstdc++.",
    "libc++",
    "libgcc_s.",
    "libstd-",
    "libpython",
    "python3",
    "_asyncio.",
];
/// What the paths of Python's standard library and of installed packages contain.
const PYTHON_LIBRARY_PATHS: [&str; 5] =
    ["/site-packages/", "/dist-packages/", "/lib/python3", "/lib64/python3", "<frozen "];

/// Whether a function outside the system's libraries is the program's own.
pub fn is_own_source(function: &str, file: Option<&str>) -> bool {
    let path = deciding_path(function);
    let foreign_crate = path.split_once("::").map(|(name, _)| name).filter(|name| is_foreign_crate(name));
    match file {
        Some(file) => !FOREIGN_PATHS.iter().any(|part| file.contains(part)) && !is_in_crate(file, foreign_crate),
        None => foreign_crate.is_none() && !FOREIGN_NAMES.iter().any(|start| path.starts_with(start)),
    }
}

fn is_foreign_crate(name: &str) -> bool {
    FOREIGN_CRATES.split(' ').any(|foreign| foreign == name)
}

/// The path whose crate a function belongs to. In `<Type as Trait>::method` that is the type, unless it is of no crate.
fn deciding_path(function: &str) -> &str {
    let mut path = function;
    while let Some(rest) = ["<", "&", "mut ", "dyn "].iter().find_map(|start| path.strip_prefix(start)) {
        path = rest;
    }
    match path.split_once(" as ") {
        Some((implementor, implemented)) if !implementor.contains("::") => implemented,
        _ => path,
    }
}

/// Whether a file is one of a foreign crate that was vendored or checked out, or whose path was trimmed.
fn is_in_crate(file: &str, functions_crate: Option<&str>) -> bool {
    file.match_indices("/src/").any(|(end, _)| {
        let mut folders = file[..end].rsplit('/');
        let folder = folders.next().unwrap_or_default().replace('-', "_");
        let versioned = folder.rsplit_once('_').filter(|(_, version)| version.contains('.')).map(|(name, _)| name);
        let is_copy = versioned.is_some() || folders.next() == Some("vendor");
        let name = versioned.unwrap_or(&folder);
        is_copy && is_foreign_crate(name) || functions_crate == Some(name)
    })
}

/// For each frame of a stack, innermost first, whether it is of a standard library or a runtime.
///
/// A frame without the `own` flag may be neither. It may be a library's that the user has hooked, or from a profile or
/// a recorder that sets no flags.
pub(crate) fn runtime_frames(frames: &[StackFrame]) -> Vec<bool> {
    let callees = [None].into_iter().chain(frames.iter().map(Some));
    let starts_rust = |callee: &StackFrame| callee.function.starts_with("std::rt::lang_start");
    let judge = |(frame, callee): (&StackFrame, Option<&StackFrame>)| match frame.function.as_str() {
        "_start" => true,
        "main" if callee.is_some_and(starts_rust) => true,
        _ => !frame.own && is_of_runtime(frame),
    };
    frames.iter().zip(callees).map(judge).collect()
}

/// A stack without the frames of the runtime that started its thread, unless it has no others.
pub(crate) fn without_start(frames: &[StackFrame]) -> &[StackFrame] {
    let outermost = runtime_frames(frames).iter().rposition(|is_runtime| !is_runtime);
    outermost.map_or(frames, |outermost| &frames[..=outermost])
}

fn is_of_runtime(frame: &StackFrame) -> bool {
    let file = frame.file.as_deref();
    frame.is_generated()
        || RUNTIME_MODULES.iter().any(|start| frame.module.starts_with(start))
        || file.is_some_and(|file| PYTHON_LIBRARY_PATHS.iter().any(|part| file.contains(part)))
        || !is_own_source(&frame.function, file)
}

#[cfg(test)]
mod tests {
    use super::*;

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

    #[test]
    fn an_async_runtime_is_not_own_without_debug_information() {
        let names = [
            "mio::poll::Poll::poll",
            "hyper::proto::h1::dispatch::Dispatcher<D,Bs,I,T>::poll_catch",
            "<F as axum::handler::Handler<(M,),S>>::call::{{closure}}",
            "<&mut T as tower_service::Service<R>>::call",
            "<futures_util::future::future::Map<Fut,F> as core::future::future::Future>::poll",
        ];
        assert_eq!(names.map(|name| is_own_source(name, None)), [false; 5]);
    }

    #[test]
    fn a_crate_that_builds_on_a_runtime_is_own() {
        let names = ["axum_shop::checkout::{{closure}}", "<shop::Auth<S> as tower_service::Service<R>>::call"];
        assert_eq!(names.map(|name| is_own_source(name, None)), [true; 2]);
    }

    #[test]
    fn a_runtime_is_not_own_wherever_its_source_lies() {
        let files = ["/shop/vendor/hyper-util/src/rt.rs", "tokio-1.40.0/src/task.rs", "/home/u/tokio/src/task.rs"];
        assert_eq!(files.map(|file| is_own_source("tokio::task::run", Some(file))), [false; 3]);
    }

    #[test]
    fn a_folder_with_a_runtimes_name_may_be_own() {
        assert!(is_own_source("shop::checkout", Some("/home/u/axum/src/main.rs")));
    }

    fn frame(function: &str, module: &str, file: Option<&str>) -> StackFrame {
        let file = file.map(str::to_owned);
        StackFrame { function: function.to_owned(), module: module.to_owned(), file, ..StackFrame::default() }
    }

    #[test]
    fn a_runtime_is_known_without_the_flag() {
        let frames = [
            frame("0x2724a", "libc.so.6", None),
            frame("execute_native_thread_routine", "libstdc++.so.6.0.30", None),
            frame("_PyEval_EvalFrameDefault", "python3.11", None),
            frame("run", "", Some("/usr/lib/python3.11/threading.py")),
            frame("tokio::runtime::task::raw::poll", "shop", None),
            frame("_start", "shop", None),
        ];
        assert_eq!(runtime_frames(&frames), [true; 6]);
    }

    #[test]
    fn other_code_without_the_flag_is_no_runtime() {
        let frames = [
            frame("sqlite3VdbeExec", "libsqlite3.so.0", None),
            frame("crypt", "libcrypt.so.1", None),
            frame("serve", "", Some("/srv/shop/app.py")),
            frame("main", "shop", None),
        ];
        assert_eq!(runtime_frames(&frames), [false; 4]);
    }

    #[test]
    fn the_main_that_rustc_writes_is_its_runtimes() {
        let frames = ["shop::main", "std::rt::lang_start_internal", "main"].map(|name| frame(name, "shop", None));
        assert_eq!(runtime_frames(&frames), [false, true, true]);
    }
}
