"""The check of the released API, on a small crate that re-exports from an internal one."""

import api
import pytest

FRONT = """
pub mod model { pub use internal::{Call, Kind, Open, Sampler}; }
pub fn worst(count: usize) -> Option<model::Call> { None }
"""
INTERNAL = """
mod data {
    #[derive(Clone)] pub struct Call { pub cost: u64 }
    #[non_exhaustive] pub struct Open { pub depth: u8, cell: u8 }
    pub struct Unnamed { pub line: u32 }
    pub enum Kind { Hook, Frame }
    pub trait Sampler { fn read(&self) -> u64; }
    impl Call { pub fn place(&self) -> Unnamed { todo!() } }
}
pub use data::*;
"""


def listing(folder, old="", new=""):
    package = '[package]\nname = "{}"\nedition = "2024"\n[lints.rust]\nwarnings = "allow"\n'
    files = {
        "Cargo.toml": package.format("front") + '[workspace]\n[dependencies]\ninternal.path = "internal"',
        "src/lib.rs": FRONT.replace(old, new),
        "internal/Cargo.toml": package.format("internal"),
        "internal/src/lib.rs": INTERNAL.replace(old, new),
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return api.listing(folder, "front", {"CARGO_TARGET_DIR": str(folder / "target")})


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return listing(tmp_path_factory.mktemp("released"))


@pytest.mark.parametrize(
    ("old", "new", "lost"),
    [
        ("Call, Kind,", "Call,", "model::Kind: enum"),
        ("count: usize", "count: u32", "worst: fn(usize) -> Option<model::Call>"),
        ("pub cost: u64", "pub cost: u64, pub more: u64", "model::Call: exhaustive {cost}"),
        ("pub cost: u64", "pub cost: u64, private: u64", "model::Call: exhaustive {cost}"),
        ("pub cost: u64", "pub cost: f64", "model::Call.cost: u64"),
        ("Hook, Frame", "Hook, Frame, Span", "model::Kind: exhaustive {Hook, Frame}"),
        ("#[derive(Clone)]", "", "model::Call: impl Clone for model::Call"),
        ("cell: u8", "cell: std::cell::Cell<u8>", "model::Open: impl Sync for model::Open"),
        ("-> u64;", "-> u64; fn unit(&self);", "model::Sampler: requires [] {read}"),
        ("pub line: u32", "pub line: u64", "_::Unnamed.line: u32"),
    ],
)
def test_a_break_loses_a_line(released, tmp_path, old, new, lost):
    assert lost in released - listing(tmp_path, old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("pub depth: u8", "pub depth: u8, pub more: u8"),
        ("-> u64;", "-> u64; fn unit(&self) {}"),
        ("count: usize", "limit: usize"),
        ("data", "moved"),
    ],
)
def test_a_compatible_change_loses_none(released, tmp_path, old, new):
    assert released - listing(tmp_path, old, new) == set()
