//! Names the code at an address, and says whether it is the program's own.

use slowcall_profile::{StackFrame, is_own_source};

use crate::modules::Object;

/// A frame for each function that was inlined at `address`, and one for the function that holds it. If that has no
/// name, it gets the address that `nameless` gives.
pub fn frames_at(object: &'static Object, address: u64, nameless: impl Fn() -> u64) -> Vec<StackFrame> {
    let sources = object.source_frames(address);
    let count = sources.len();
    let is_of_system = object.is_of_system();
    let mut frames = Vec::new();
    for (index, source) in sources.into_iter().enumerate() {
        let mut frame = StackFrame::default();
        frame.function = source.function.unwrap_or_else(|| format!("{:#x}", nameless()));
        frame.module = object.module.name().to_owned();
        frame.inlined = index + 1 < count;
        frame.own = !is_of_system && is_own_source(&frame.function, source.file.as_deref());
        frame.file = source.file;
        frame.line = source.line;
        frames.push(frame);
    }
    frames
}
