//! The names and files of inlined frames.

use std::collections::BTreeSet;

use slowcall_symbols::{Module, SourceFrame};

use crate::target::{Built, sources};

/// The frames at every address of the function `work`.
fn frames_of_work(compiler: &str, source: &str) -> Vec<SourceFrame> {
    let built = Built::new(compiler, source);
    let module = Box::leak(Box::new(Module::open(built.path()).unwrap()));
    let (_, start) = module.raw_functions(&["work"])[0];
    let mut info = module.debug_info().unwrap();
    let addresses = (start..).take_while(|&address| module.function_start(address) == Some(start));
    addresses.flat_map(|address| info.frames(address)).collect()
}

#[track_caller]
fn assert_names(compiler: &str, source: &str, expected: &[&str]) {
    let names = BTreeSet::from_iter(frames_of_work(compiler, source).into_iter().filter_map(|frame| frame.function));
    for name in expected {
        assert!(names.contains(*name), "{compiler}: no {name} in {names:#?}");
    }
}

#[test]
fn cpp_functions_have_their_scopes_whatever_their_linkage() {
    for compiler in ["c++ -O2 -g", "c++ -O2 -gdwarf-4", "c++ -O2 -g -flto", "c++ -O2 -g -gsplit-dwarf"] {
        assert_names(compiler, "inlined.cpp", &["work", "std::sort", "Store::compact", "shop::Cache::touch"]);
    }
}

#[test]
fn rust_functions_have_their_paths() {
    assert_names("rustc -O -g", "inlined.rs", &["work", "inlined::Store::compact"]);
}

#[test]
fn c_functions_have_their_plain_names() {
    assert_names("cc -O2 -g", "busy.c", &["work", "mix"]);
}

#[test]
fn a_file_is_joined_to_the_directory_that_it_was_compiled_in() {
    let builds = [("cc -O2 -g", "busy.c"), ("c++ -O2 -gdwarf-4", "inlined.cpp"), ("rustc -O -g", "inlined.rs")];
    for (compiler, source) in builds {
        let outermost = frames_of_work(compiler, source).pop().unwrap();
        assert_eq!(outermost.file.as_deref(), sources().canonicalize().unwrap().join(source).to_str());
    }
}
