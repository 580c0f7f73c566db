//! What a frame profiler has recorded. Each method takes a new snapshot, and any thread may call it at any time.

use std::cmp::Reverse;
use std::fmt::Write;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::Ordering;
use std::time::Instant;

use slowcall_profile::{CallOverhead, CallPath, Profile, Sampling, SaveError, escape};
use slowcall_read::{FramesOnly, Options};

use super::{Frame, FrameProfiler};

impl FrameProfiler {
    /// Everything recorded so far: figures, worst calls, the tree and the frames that are open.
    pub fn snapshot(&self) -> Profile {
        let mut profile = self.bare_snapshot();
        if self.0.store().manual_clock.is_none() && self.is_timed() {
            profile.overhead.frame = Self::overhead();
        }
        profile.command = std::env::args_os().take(1).map(|name| name.to_string_lossy().into_owned()).collect();
        profile
    }

    fn bare_snapshot(&self) -> Profile {
        let store = self.0.store();
        let mut profile = slowcall_read::snapshot(&store.recorder, &store.timebase(), &FramesOnly, Options::default());
        if let looks @ 1.. = store.looks.load(Ordering::Relaxed) {
            let sampling = profile.sampling.insert(Sampling::default());
            sampling.interval = self.0.sampler.interval();
            sampling.ticks = looks;
        }
        if store.recorder.header().exhausted.get() != 0 {
            profile.notes.push(
                "The profiler's memory ran out, so some frames are untimed or under _overflow; give it more.".into(),
            );
        }
        profile
    }

    /// What a frame costs on this machine, measured once.
    fn overhead() -> Option<CallOverhead> {
        const CALLS: u64 = 500;
        static MEASURED: OnceLock<Option<CallOverhead>> = OnceLock::new();
        *MEASURED.get_or_init(|| {
            let frames = Self::builder().memory(0).build();
            let frame = Frame::new("empty");
            let round = |_| {
                let start = Instant::now();
                (0..CALLS).for_each(|_| drop(frames.scope(&frame)));
                start.elapsed().as_nanos() as u64 * 1000 / CALLS
            };
            let mut overhead = CallOverhead::default();
            overhead.total_ps = (0..8).map(round).min()?;
            overhead.inside_ps = (frames.bare_snapshot().functions.first()?.p50 * 1000).min(overhead.total_ps);
            Some(overhead)
        })
    }

    /// The tree's rows, each after its children and `_overflow` last. Times are nanoseconds.
    pub fn paths(&self) -> Vec<CallPath> {
        self.bare_snapshot().paths
    }

    /// The `count` rows with the most self time, the costliest first.
    pub fn hot_spots(&self, count: usize) -> Vec<CallPath> {
        let mut rows = self.paths();
        rows.sort_by_key(|row| Reverse(row.self_time));
        rows.truncate(count);
        rows
    }

    /// The text that [`show`](Self::show) prints: a line for each row, then one for each kind of misuse.
    pub fn explain(&self) -> String {
        let profile = self.bare_snapshot();
        let live = if self.is_sampling() { " (sampling live)" } else { "" };
        let mut text = format!("Profiler -- {} path(s), depth now {}{live}.\n", profile.paths.len(), self.depth());
        for CallPath { path, calls, total, self_time, samples, .. } in &profile.paths {
            let indent = "  ".repeat(path.len());
            let [total, own] = [total, self_time].map(|&time| time as f64 / 1e6);
            let samples = if *samples > 0 { format!(", {samples} sample(s)") } else { String::new() };
            let path = path.join(";");
            let _ = writeln!(
                text,
                "{indent}{} -- {calls} call(s), total {total:.2} ms, self {own:.2} ms{samples}",
                escape(&path)
            );
        }
        profile.misuse.iter().fold(text, |text, (kind, times)| format!("{text}Misuse -- {kind}: {times} time(s)\n"))
    }

    /// Prints the tree on standard output. For worst calls too, print a [`snapshot`](Self::snapshot).
    pub fn show(&self) {
        let _ = std::io::Write::write_all(&mut std::io::stdout(), self.explain().as_bytes());
    }

    /// Folded stacks for flame graph tools: samples if any were taken, and otherwise self time in microseconds.
    pub fn folded(&self) -> String {
        self.bare_snapshot().to_folded()
    }

    /// Writes [`folded`](Self::folded) to a file, whole or not at all.
    pub fn write_folded(&self, path: impl AsRef<Path>) -> Result<(), SaveError> {
        slowcall_profile::write_whole(path, self.folded())
    }

    /// Saves a snapshot as the JSON that `slowcall report` reads.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), SaveError> {
        self.snapshot().save(path)
    }
}
