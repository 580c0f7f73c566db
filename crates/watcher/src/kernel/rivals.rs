//! Samples which thread has a CPU that a late call is waiting for. Only a privileged user may.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::time::Duration;

use perf_event_open_sys::{bindings as perf, ioctls};

use super::ids::ThreadId;
use super::ring::{self, Ring, check};

const MOST_CPUS: usize = 8;
/// Enough for 170 ms.
const RING: usize = 8 << 10;
/// For how long a CPU is sampled after a late call last waited for it. Preemptions come in runs.
const LINGER: Duration = Duration::from_millis(50);

/// A thread had a CPU at some moment.
#[derive(Clone, Copy, Debug)]
pub struct Occupant {
    pub cpu: u32,
    /// By the monotonic clock.
    pub at: Duration,
    pub thread: ThreadId,
}

#[derive(Default)]
pub struct Rivals {
    cpus: HashMap<u32, Sampled>,
    is_forbidden: bool,
}

struct Sampled {
    _event: File,
    ring: Ring,
    last_wanted: Duration,
}

impl Rivals {
    /// The time that one [`Occupant`] stands for.
    pub const PERIOD: Duration = Duration::from_micros(500);

    pub fn is_forbidden(&self) -> bool {
        self.is_forbidden
    }

    /// Samples a CPU from now on.
    pub fn want(&mut self, cpu: u32, now: Duration) {
        if let Some(sampled) = self.cpus.get_mut(&cpu) {
            sampled.last_wanted = now;
        } else if self.cpus.len() < MOST_CPUS {
            match Sampled::open(cpu, now) {
                Ok(sampled) => drop(self.cpus.insert(cpu, sampled)),
                Err(error) => self.is_forbidden |= error.kind() == io::ErrorKind::PermissionDenied,
            }
        }
    }

    /// The samples since the last time.
    pub fn take(&mut self, now: Duration) -> Vec<Occupant> {
        let mut occupants = Vec::new();
        for (&cpu, sampled) in &mut self.cpus {
            sampled.ring.drain(|kind, _, mut fields| {
                // The idle task, and a thread outside our PID namespace, have the id zero.
                if kind == perf::PERF_RECORD_SAMPLE
                    && let (Some([pid, tid @ (1..)]), Some(at)) = (fields.halves(), fields.word())
                {
                    occupants.push(Occupant { cpu, at: Duration::from_nanos(at), thread: ThreadId { pid, tid } });
                }
                true
            });
        }
        self.cpus.retain(|_, sampled| now.saturating_sub(sampled.last_wanted) < LINGER);
        occupants
    }
}

impl Sampled {
    fn open(cpu: u32, now: Duration) -> io::Result<Self> {
        let mut attributes = ring::software_event(perf::PERF_COUNT_SW_CPU_CLOCK, Rivals::PERIOD.as_nanos() as u64);
        attributes.sample_type = (perf::PERF_SAMPLE_TID | perf::PERF_SAMPLE_TIME).into();
        let event = ring::open(attributes, -1, cpu as i32, None)?;
        let ring = Ring::map(&event, 0, RING)?;
        // SAFETY: the descriptor is a perf event, and the request takes no pointer.
        check(unsafe { ioctls::ENABLE(event.as_raw_fd(), 0) })?;
        Ok(Self { _event: event, ring, last_wanted: now })
    }
}
