//! The constructor, and the functions that replace the C library's. Unit tests are built without this folder.

mod first;
mod start;

crate::arch::define_runtime_functions!();
