//! A session's stalls: starting them, and leaving them out for a program that records frames.

use anyhow::{Context, Result};
use slowcall_control::Spec;
use slowcall_profile::Profile;
use slowcall_record::Recorder;
use slowcall_record::layout::LOOPS;

use crate::options::Configuration;

/// Readies a recording that no process has yet, if stalls are wanted.
pub fn start(spec: &Spec, recorder: &Recorder) -> Result<()> {
    if spec.stalls {
        let loops = recorder.start_loops().context("there is no room to time stalls; raise --memory")?;
        loops.longest_request.set(u32::try_from(spec.text_limit.bytes).unwrap_or(u32::MAX));
        loops.last_word.set(spec.text_limit.last_word.map_or(0, u64::from_le_bytes));
    }
    Ok(())
}

/// Stops stalls that nobody asked for, once the program has entered a frame.
pub fn give_way_to_frames(configuration: &Configuration, recorder: &Recorder) {
    if let Some(loops) = recorder.loops().filter(|_| configuration.are_stalls_implied) {
        loops.is_off.set((recorder.header().names_used.get() > 0).into());
    }
}

/// Adds what there is to say about the stalls.
pub fn annotate(recorder: &Recorder, profile: &mut Profile) {
    if recorder.loops().is_some_and(|loops| loops.is_full.get() != 0 && loops.is_off.get() == 0) {
        profile.notes.push(format!(
            "The program idles in more than {LOOPS} places, and the stretches of the later ones are missing."
        ));
    }
}
