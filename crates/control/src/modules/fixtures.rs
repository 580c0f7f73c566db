//! Modules for unit tests, which are only read: the test program's file, and that of its C library.

use std::fs::{self, File};
use std::hint::black_box;
use std::path::Path;

use slowcall_symbols::Function;

use super::{Image, Loaded, Object};

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn fixture_outer(number: u64) -> u64 {
    black_box(fixture_middle(number)) ^ 1
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn fixture_middle(number: u64) -> u64 {
    black_box(fixture_leaf(number)) ^ 2
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn fixture_leaf(number: u64) -> u64 {
    black_box(number) ^ 3
}

fn load(path: &Path, bias: u64) -> Loaded {
    Loaded { object: Object::of(File::open(path).unwrap(), path).unwrap(), bias }
}

/// Has `fixture_outer`, which calls `fixture_middle`, which calls `fixture_leaf`.
pub fn program() -> Loaded {
    black_box(fixture_outer as extern "C" fn(u64) -> u64);
    load(&std::env::current_exe().unwrap(), 1 << 32)
}

pub fn libc() -> Loaded {
    let mappings = fs::read_to_string("/proc/self/maps").unwrap();
    let path = mappings.split_whitespace().find(|word| word.contains("/libc.so") || word.contains("/libc-2."));
    load(Path::new(path.unwrap()), 2 << 32)
}

pub fn image() -> Image {
    Image(vec![program(), libc()])
}

pub fn function(loaded: Loaded, name: &str) -> Function {
    loaded.object.module.select(&[format!("::{name}").parse().unwrap()], &[]).remove(0)
}
