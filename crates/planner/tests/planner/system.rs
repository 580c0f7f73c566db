//! Every function of the system's own libraries is relocated to equivalent code, or refused with a reason.

use std::collections::BTreeMap;
use std::process::Command;

use slowcall_planner::{Image, Planner};
use slowcall_symbols::{EntryKind, Module};

use crate::equivalence;

fn library(name: &str) -> Module {
    let output = Command::new("gcc").arg(format!("-print-file-name={name}")).output().expect("gcc is installed");
    let path = String::from_utf8(output.stdout).unwrap();
    Module::open(path.trim()).unwrap_or_else(|error| panic!("{name} {error}"))
}

/// Plans all the entries together, checks every plan, and returns the share that got one.
fn sweep(module: &Module, what: &str, entries: &[u64]) -> f64 {
    assert!(entries.len() > 1000, "{} has only {} {what}", module.name(), entries.len());
    let segments = module.segments().iter().map(|segment| (segment.address, segment.bytes)).collect();
    let image = Image { segments, code: module.code_ranges(), functions: module.function_ranges() };
    let plans = Planner::new(image.clone()).plan(entries);
    equivalence::check(&image, plans.iter().flatten().map(Vec::as_slice));

    let mut refusals = BTreeMap::new();
    for refusal in plans.iter().filter_map(|plan| plan.as_ref().err()) {
        let kind: String = format!("{refusal:?}").chars().take_while(char::is_ascii_alphabetic).collect();
        *refusals.entry(kind).or_insert(0) += 1;
    }
    let planned = plans.iter().flatten().count();
    println!("{}: {planned} of {} {what} planned; refused: {refusals:?}", module.name(), entries.len());
    planned as f64 / entries.len() as f64
}

/// With the functions that only unwind information knows of.
fn all_entries(module: &Module) -> Vec<u64> {
    let starts = module.function_ranges().iter().map(|function| function.start);
    starts.filter(|&start| module.entry_kind(start) != EntryKind::NotCalled).collect()
}

fn named_entries(module: &Module) -> Vec<u64> {
    let functions = module.select(&["*".parse().unwrap()], &[]);
    functions.iter().flat_map(|function| &function.entries).map(|entry| entry.address).collect()
}

#[test]
fn libc_and_libstdcxx_are_relocated_or_refused() {
    for module in ["libc.so.6", "libstdc++.so.6"].map(library) {
        assert!(sweep(&module, "entries", &all_entries(&module)) >= 0.95);
    }
}

#[test]
fn nearly_all_of_sqlite_and_python_can_be_hooked() {
    for module in ["libsqlite3.so.0", "libpython3.11.so.1.0"].map(library) {
        assert!(sweep(&module, "named functions", &named_entries(&module)) >= 0.98);
        assert!(sweep(&module, "entries", &all_entries(&module)) >= 0.98);
    }
}
