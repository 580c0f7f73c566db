"""The check of the direction of imports, on small workspaces."""

import layers
import pytest

ORDER = 'order = ["low", "high"]'


@pytest.fixture
def check(tmp_path):
    def check(sources, rules=ORDER, dependencies="", uses=""):
        workspace = f'[workspace]\nmembers = ["one", "two"]\nresolver = "3"\n[workspace.metadata.layers.uses]\n{uses}'
        files = {
            "Cargo.toml": workspace,
            "one/Cargo.toml": f'[package]\nname = "one"\n[package.metadata.layers]\n{rules}\n{dependencies}',
            "one/src/lib.rs": "mod low; mod high;",
            "one/src/low/mod.rs": "pub struct Low;",
            "one/src/high.rs": "use crate::low::Low; pub struct High;",
            "two/Cargo.toml": '[package]\nname = "two"',
            "two/src/lib.rs": "",
        }
        files |= {f"one/src/{name}": text for name, text in sources.items()}
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return "\n".join(layers.check(tmp_path))

    return check


def test_imports_that_follow_the_order_pass(check):
    assert check({}) == ""


def test_a_fault_names_its_line_and_the_order(check):
    faults = check({"low/mod.rs": "/* one\ntwo */\nuse crate::high::High;"})
    assert faults == "one/src/low/mod.rs:3: low -> high::High goes against the order in one/Cargo.toml"


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("mod.rs", "use super::high::High;"),
        ("mod.rs", "use crate::{low::{self, Low}, high::{High as Other}};"),
        ("mod.rs", "use {std::fmt, crate::high::*};"),
        ("mod.rs", "fn f() { crate :: r#high :: g::<u8>() }"),
        ("mod.rs", "mod inner { fn f() {} use super::super::high; }"),
        ("mod.rs", "mod inner { fn f() {} } use self::super::high;"),
        ("mod.rs", "macro_rules! m { () => { $crate::high::g() } }"),
        ("mod.rs", "const QUOTE: char = '\"'; use crate::high; const TEXT: &'static str = \"\";"),
        ("inner.rs", "use super::super::high::High;"),
    ],
)
def test_every_spelling_of_an_import_is_seen(check, file, text):
    assert "low -> high" in check({f"low/{file}": text})


@pytest.mark.parametrize(
    "root",
    [
        "pub use high::High;",
        "use crate::high::{Other as High};",
        "use high as top; pub use self::top::High;",
        "pub use high::*;",
        "type High = high::Other;",
        "use high::Other; pub(crate) struct High(Other);",
        "mod High { pub use crate::high::Other; }",
    ],
)
def test_an_import_through_the_root_is_seen(check, root):
    assert "low -> high" in check({"lib.rs": root, "low/mod.rs": "use crate::High;"})


def test_an_exported_macro_belongs_to_its_module(check):
    sources = {"high.rs": "#[macro_export] macro_rules! m { () => {} }", "low/mod.rs": "crate::m!();"}
    assert "low -> high::m" in check(sources)


@pytest.mark.parametrize(
    "text",
    [
        "// crate::high::High",
        "/* /* */ crate::high::High */",
        'const TEXT: &str = r#"" crate::high::High"#;',
        "mod high {} mod tests { use super::*; use super::high; }",
        "pub(crate) use crate::fmt;",
    ],
)
def test_what_only_looks_like_an_import_passes(check, text):
    assert check({"lib.rs": "use std::fmt;", "low/mod.rs": text}) == ""


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("low/mod.rs", "use super::*;"),
        ("low/mod.rs", "use crate as root;"),
        ("low/mod.rs", '#[path = "../high.rs"] mod high;'),
        ("low/mod.rs", 'include!("../high.rs");'),
        ("lib.rs", "extern crate self as one;"),
        ("lib.rs", "#[macro_use] mod high;"),
    ],
)
def test_ways_to_hide_an_import_are_refused(check, file, text):
    assert check({file: text}).startswith(f"one/src/{file}:1: ")


def test_a_new_module_needs_a_place_in_the_order(check):
    assert "add `new` to the order" in check({"new.rs": ""})


def test_a_crate_without_an_order_passes_without_a_cycle(check):
    assert check({}, rules="") == ""


def test_a_crate_without_an_order_fails_with_a_cycle(check):
    assert "is part of the cycle" in check({"low/mod.rs": "use crate::high;"}, rules="")


def test_an_exception_allows_only_what_it_names(check):
    rules = f'{ORDER}\nexceptions = ["low -> high::entry"]'
    faults = check({"low/mod.rs": "use crate::high::{entry, entry_count};"}, rules)
    assert faults == "one/src/low/mod.rs:1: low -> high::entry_count goes against the order in one/Cargo.toml"


@pytest.mark.parametrize("rule", ['exceptions = ["low -> high"]', 'cpu-exceptions = ["src/high.rs"]'])
def test_an_exception_that_nothing_needs_fails(check, rule):
    assert "nothing needs" in check({}, f"{ORDER}\n{rule}")


@pytest.mark.parametrize("text", ['asm!("nop");', "use core::arch::*;", "fn f() { registers.rsp }", "use iced_x86;"])
def test_cpu_words_fail_outside_arch(check, text):
    assert "belongs to one CPU" in check({"low/mod.rs": text})


def test_cpu_words_pass_inside_arch(check):
    assert check({"low/arch/x86_64.rs": 'asm!("nop");'}) == ""


def test_a_dependency_between_crates_must_be_allowed(check):
    assert "one depends on two" in check({}, dependencies='[dependencies]\ntwo.path = "../two"')


def test_an_allowed_dependency_passes(check):
    assert check({}, dependencies='[dependencies]\ntwo.path = "../two"', uses='one = ["two"]') == ""
