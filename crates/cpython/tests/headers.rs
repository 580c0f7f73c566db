//! Checks each layout against the headers of the interpreters that `.ci/install-pythons` installs.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::path::Path;
use std::process::Command;

use slowcall_cpython::Version;

/// Each number of a layout, as `part.field value`.
fn numbers(layout: impl Debug) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    let mut path = Vec::new();
    let text = format!("{layout:#?}");
    for line in text.lines().map(|line| line.trim().trim_end_matches(',')) {
        let (name, value) = line.split_once(": ").map_or((None, line), |(name, value)| (Some(name), value));
        path.push(name);
        if value.parse::<u64>().is_ok() {
            found.insert(format!("{} {value}", path.iter().flatten().copied().collect::<Vec<_>>().join(".")));
        }
        if !value.ends_with(['{', '(']) {
            path.pop();
        }
        if value == "}" || value == ")" {
            path.pop();
        }
    }
    found
}

/// Compares a layout of each version with what a program prints that is built with that version's headers.
fn check<L: Debug>(name: &str, layout_of: impl Fn(Version) -> Option<L>) {
    let pythons = std::env::var("SLOWCALL_PYTHONS").unwrap();
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/{name}.c"));
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("python-{name}"));
    for minor in 11..=14 {
        let headers = format!("-I{pythons}/3.{minor}/include/python3.{minor}");
        assert!(Command::new("cc").arg(headers).arg(&source).arg("-o").arg(&program).status().unwrap().success());
        let printed = String::from_utf8(Command::new(&program).output().unwrap().stdout).unwrap();

        let layout = layout_of(Version(0x0300_00f0 | minor << 16)).unwrap();
        assert_eq!(numbers(layout), printed.lines().map(String::from).collect(), "3.{minor}");
    }
}

#[test]
#[ignore = "needs .ci/install-pythons, and $SLOWCALL_PYTHONS"]
fn each_layout_is_that_of_its_versions_headers() {
    check("layout", Version::layout);
}

#[test]
#[ignore = "needs .ci/install-pythons, and $SLOWCALL_PYTHONS"]
fn so_is_what_hooks_know_beside_it() {
    check("hook_layout", Version::hook_layout);
}
