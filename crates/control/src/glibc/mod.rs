//! What slowcall knows of glibc.

mod library;

pub use library::GlibcLibrary;
