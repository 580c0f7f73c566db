//! Everything that depends on the CPU. Each CPU has a folder that offers the same names.

mod findings;
mod x86_64;

pub(crate) use findings::{Branch, Destination, FrameSize, WayOut};
pub(crate) use x86_64::*;
