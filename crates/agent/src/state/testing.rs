//! A recording that belongs to one unit test, written by the test's own thread.

use core::ops::Range;

use slowcall_intercept::sys::Mapping;
use slowcall_record::{Offset, Owner, Recorder, Region, Settings, Word};

use super::recording::Recording;
use super::thread::Thread;
use super::writers::WriteContext;

/// Runs `test` on a thread that takes `stack` for its own. It also gets a function to record calls of.
pub fn with_context(stack: Range<usize>, test: impl FnOnce(&mut WriteContext, Offset) + Send) {
    let run = || {
        let settings = Settings { capacity: Settings::MIN_CAPACITY, ..Settings::default() };
        let size = Region::mapping_size(settings.capacity as usize);
        let memory = Mapping::zeroed(size).unwrap();
        // SAFETY: the pages outlive the region, and zeros are valid words.
        let words = unsafe { core::slice::from_raw_parts(memory.address() as *const Word, size / size_of::<Word>()) };
        Recorder::create(Region::new(words).unwrap(), settings);
        let recording = Recording::new(memory, size, 0).unwrap();
        let mut writer = recording.recorder.claim(Owner { tid: 1, pid: 1 }, None).unwrap();
        let function = recording.recorder.frame_for(b"function").unwrap();
        let thread = Thread::current();
        thread.stack().learn(stack);
        thread.stack().forget_readable_pages();
        test(&mut WriteContext { writer: &mut writer, recording: &recording, thread }, function);
    };
    std::thread::scope(|scope| scope.spawn(run).join()).unwrap();
}
