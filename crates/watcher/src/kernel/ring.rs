//! A perf event and the ring that its records arrive in.

use std::fs::File;
use std::io;
use std::mem::offset_of;
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::bindings::{self as perf, perf_event_attr, perf_event_header, perf_event_mmap_page};

use super::confinement::Privileged;
use super::locked_memory::Charge;
use super::memory::page_size;

const HEADER: usize = size_of::<perf_event_header>();

/// The attributes that all our events share: a software event, disabled, and timed by the monotonic clock.
pub fn software_event(kind: u32, period: u64) -> perf_event_attr {
    let mut attributes = perf_event_attr { size: size_of::<perf_event_attr>() as u32, ..Default::default() };
    attributes.type_ = perf::PERF_TYPE_SOFTWARE;
    attributes.config = kind.into();
    attributes.sample_period = period;
    attributes.clockid = libc::CLOCK_MONOTONIC;
    attributes.set_use_clockid(1);
    attributes.set_disabled(1);
    attributes.set_exclude_hv(1);
    attributes
}

/// Opens an event for a thread, or with `tid` -1 for a CPU. It is switched together with its `leader`.
pub fn open(mut attributes: perf_event_attr, tid: i32, cpu: i32, leader: Option<&File>) -> io::Result<File> {
    if !Privileged::OpenPerfEvent.is_safe_to_try() {
        return Err(io::Error::from_raw_os_error(libc::EPERM));
    }
    let leader = leader.map_or(-1, File::as_raw_fd);
    let flags = perf::PERF_FLAG_FD_CLOEXEC.into();
    // SAFETY: the attributes are initialised, and state their own size.
    let descriptor =
        check(unsafe { perf_event_open_sys::perf_event_open(&raw mut attributes, tid, cpu, leader, flags) })?;
    // SAFETY: the descriptor is new, and nothing else owns it.
    Ok(unsafe { File::from_raw_fd(descriptor) })
}

pub fn check(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

pub struct Ring {
    /// A page of control words, and then a power of two of bytes.
    mapping: MmapRaw,
    _charge: Charge,
    data_at: usize,
    record: Vec<u8>,
}

/// The fields of a record that have not been read yet.
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn word(&mut self) -> Option<u64> {
        Some(u64::from_ne_bytes(*self.bytes(size_of::<u64>())?.first_chunk()?))
    }

    pub fn halves(&mut self) -> Option<[u32; 2]> {
        let mut half = || Some(u32::from_ne_bytes(*self.bytes(size_of::<u32>())?.first_chunk()?));
        Some([half()?, half()?])
    }

    pub fn bytes(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }
}

impl Ring {
    /// Maps as large a ring as the budget and the kernel allow, from `most` bytes down to `least`.
    pub fn map(event: &File, least: usize, most: usize) -> io::Result<Self> {
        let page = page_size();
        let mut size = most.max(page);
        loop {
            match Self::map_exactly(event, page, size) {
                Err(_) if size / 2 >= least.max(page) => size /= 2,
                outcome => return outcome,
            }
        }
    }

    fn map_exactly(event: &File, page: usize, size: usize) -> io::Result<Self> {
        let charge = Charge::take(page + size).ok_or(io::Error::from_raw_os_error(libc::ENOMEM))?;
        let mapping = MmapOptions::new().len(page + size).map_raw(event)?;
        Ok(Self { mapping, _charge: charge, data_at: page, record: Vec::new() })
    }

    fn control_word(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: the offset is that of an aligned word in the control page, which lasts as long as `self`.
        unsafe { AtomicU64::from_ptr(self.mapping.as_mut_ptr().add(offset).cast()) }
    }

    /// Gives `visit` each record's kind, flags and fields. If it says false, that record is left for the next time.
    pub fn drain(&mut self, mut visit: impl FnMut(u32, u32, Fields) -> bool) {
        let head = self.control_word(offset_of!(perf_event_mmap_page, data_head)).load(Ordering::Acquire);
        let mut tail = self.control_word(offset_of!(perf_event_mmap_page, data_tail)).load(Ordering::Relaxed);
        while tail < head {
            self.copy(tail, HEADER);
            let Some(&[a, b, c, d, e, f, g, h]) = self.record.first_chunk() else { break };
            let len = usize::from(u16::from_ne_bytes([g, h])).max(HEADER);
            self.copy(tail, len.min((head - tail) as usize));
            let fields = Fields(self.record.get(HEADER..).unwrap_or_default());
            if !visit(u32::from_ne_bytes([a, b, c, d]), u16::from_ne_bytes([e, f]).into(), fields) {
                break;
            }
            tail += len as u64;
        }
        self.control_word(offset_of!(perf_event_mmap_page, data_tail)).store(tail, Ordering::Release);
    }

    /// Copies bytes that lie between the ring's tail and its head.
    fn copy(&mut self, position: u64, len: usize) {
        let size = self.mapping.len() - self.data_at;
        let start = position as usize % size;
        let before_wrap = len.min(size - start);
        self.record.clear();
        for (offset, len) in [(start, before_wrap), (0, (len - before_wrap).min(start))] {
            // SAFETY: the range is inside the ring, and the kernel does not write between the tail and the head.
            let bytes = unsafe { std::slice::from_raw_parts(self.mapping.as_ptr().add(self.data_at + offset), len) };
            self.record.extend_from_slice(bytes);
        }
    }
}
