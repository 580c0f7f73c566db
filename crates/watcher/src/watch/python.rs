//! Gives the samples of a running thread its Python frames.
//!
//! A sample is drained up to a look after it was taken, and holds only the machine's stack. The Python frames are read
//! at the look. A sample is paired with them only on proof that it was taken at the same instruction. Otherwise it only
//! counts time on a CPU, for which the reading stands alone. Either way the time goes to the line that the look found,
//! so the shares of the lines do not depend on how well each can be paired.

use std::sync::Arc;
use std::time::Duration;

use crate::stacks::{Reading, Unwound, Witness};
use crate::trace::{Activity, Event, State};

/// A record of a thread's perf events, with any stack unwound.
pub enum Drained {
    Sample { state: State, is_in_kernel: bool, native: Unwound, witness: Witness },
    Other(Event),
}

/// What is remembered of one thread.
#[derive(Default)]
pub struct PythonThread {
    /// It has been seen with Python frames.
    pub is_known: bool,
    /// That of the last look, if the thread was awake then.
    earlier: Option<Reading>,
}

impl PythonThread {
    /// The events of a look at `at`, which made this reading.
    pub fn events(
        &mut self,
        at: Duration,
        mut reading: Option<Reading>,
        drained: Vec<(Duration, Drained)>,
    ) -> Vec<(Duration, Event)> {
        self.is_known |= reading.is_some();
        let earlier = self.earlier.take();
        let mut has_stayed = false;
        if let (Some(reading), Some(earlier)) = (&mut reading, &earlier) {
            reading.follow(earlier);
            let is_against =
                |(_, record): &(_, Drained)| matches!(record, Drained::Sample { witness: Witness::Against, .. });
            has_stayed = reading.is_same(earlier) && !drained.iter().any(is_against);
        }
        let enough = if has_stayed { Witness::Mixed } else { Witness::For };
        // A thread that has been woken, and has not had a CPU yet, is still at the line that it slept at.
        let is_unmoved = matches!(drained.last(), Some((_, Drained::Other(Event::Left { is_preempted: false }))));

        let mut events = Vec::new();
        for (taken_at, record) in drained {
            let event = match record {
                Drained::Other(event) => event,
                Drained::Sample { state, is_in_kernel, native, witness } => {
                    let stack = match &reading {
                        Some(reading) if witness >= enough => Some(reading.merge(native)),
                        _ if self.is_known => None,
                        _ => Some(native.stack),
                    };
                    match (stack, state) {
                        (Some(stack), State::Faulting) => {
                            Event::Faults(Arc::new(Activity { state: State::Faulting, stack }))
                        }
                        (Some(stack), state) => {
                            Event::Tick { activity: Arc::new(Activity { state, stack }), is_in_kernel }
                        }
                        (None, State::Faulting) => continue,
                        (None, _) => Event::BareTick,
                    }
                }
            };
            events.push((taken_at, event));
        }
        if let Some(reading) = reading.as_ref().filter(|_| !is_unmoved) {
            events.push((at, Event::Read(Arc::new(Activity { state: State::Running, stack: reading.alone() }))));
        }
        self.earlier = reading;
        events
    }
}
