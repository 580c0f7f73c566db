//! Files of code, what has been learnt of each, and where a process has them loaded.

#[cfg(test)]
pub(crate) mod fixtures;
mod image;
mod managed_code;
mod object;
mod python;

pub(crate) use image::{Global, ImageTable, RunTimeAddress};
pub use image::{Image, Loaded};
pub use object::{Allocator, Object, is_installed_for_python};
pub use python::Python;
