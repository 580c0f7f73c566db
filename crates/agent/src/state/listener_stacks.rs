//! The memory for each thread's stack of listened calls, with their listeners' data.
//!
//! It is in pools that have a recording's layout, so that listened calls follow jumps and switches as timed ones do. A
//! pool is mapped when the earlier ones are full, has twice the room of the one before it, and is never unmapped.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{AcqRel, Acquire};

use slowcall_intercept::sys::Mapping;
use slowcall_record::{Owner, Recorder, Region, Settings, Word, Writer};

use crate::os::process;

/// The first holds more than a dozen threads, and the last over 4,000.
const POOLS: u8 = 9;
const FIRST_CAPACITY: u32 = 4 << 20;
/// 64 KiB for the data of a thread's open calls.
const DATA_WORDS: u32 = 8192;

pub static LISTENER_STACKS: ListenerStacks = ListenerStacks::new();

/// The index of a pool. The first is zero, as is a new thread's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Pool(u8);

impl Pool {
    const FIRST: Self = Self(0);
    const LAST: Self = Self(POOLS - 1);

    fn all() -> impl Iterator<Item = Self> {
        (0..POOLS).map(Self)
    }

    fn capacity(self) -> u32 {
        FIRST_CAPACITY << self.0
    }

    /// # Safety
    /// `address` must be that of this pool's pages, and they must outlast the result.
    unsafe fn region(self, address: usize) -> Option<Region<'static>> {
        let len = Region::mapping_size(self.capacity() as usize) / size_of::<Word>();
        // SAFETY: the caller's promise. The pages are reached through atomics alone.
        Region::new(unsafe { core::slice::from_raw_parts(address as *const Word, len) })
    }
}

/// The address of each pool, or zero.
pub struct ListenerStacks([AtomicUsize; POOLS as usize]);

impl ListenerStacks {
    const fn new() -> Self {
        Self([const { AtomicUsize::new(0) }; POOLS as usize])
    }

    /// Maps the first pool, unless there is no memory for it.
    pub fn start(&self) -> Option<Recorder<'static>> {
        let first = self.get_or_map(Pool::FIRST)?;
        if process::avoids_syscalls() {
            self.reserve();
        }
        Some(first)
    }

    /// Maps room for every thread to come, if there are listeners. It is for when mapping may soon be forbidden.
    #[inline(never)]
    pub fn reserve(&self) {
        if self.get(Pool::FIRST).is_some() {
            self.get_or_map(Pool::LAST);
        }
    }

    /// Gives a thread a stack: a new one, or that of a thread that has ended.
    #[inline(never)]
    pub fn claim(&self, owner: Owner) -> Option<(Pool, Writer<'static>)> {
        let in_mapped = |pool| Some((pool, self.get(pool)?.claim(owner, None)?));
        let in_new = |pool| Some((pool, self.get_or_map(pool)?.claim(owner, None)?));
        Pool::all().find_map(in_mapped).or_else(|| Pool::all().filter(|_| !process::avoids_syscalls()).find_map(in_new))
    }

    /// The pools that are mapped.
    pub fn mapped(&self) -> impl Iterator<Item = Recorder<'static>> {
        Pool::all().filter_map(|pool| self.get(pool))
    }

    pub fn get(&self, pool: Pool) -> Option<Recorder<'static>> {
        let address = Some(self.0.get(usize::from(pool.0))?.load(Acquire)).filter(|&address| address != 0)?;
        // SAFETY: only a pool's own address is stored there, and its pages are then kept for good.
        Recorder::open(unsafe { pool.region(address) }?)
    }

    /// It takes no lock, as it runs inside hooks. Of two threads that map one pool, the later frees its pages.
    fn get_or_map(&self, pool: Pool) -> Option<Recorder<'static>> {
        if let Some(recorder) = self.get(pool) {
            return Some(recorder);
        }
        let capacity = pool.capacity();
        let memory = Mapping::zeroed(Region::mapping_size(capacity as usize)).ok()?;
        // SAFETY: it only keeps the pages out of the program's core dumps.
        let _ = unsafe { memory.advise(libc::MADV_DONTDUMP) };
        let settings =
            Settings { capacity, max_depth: Settings::MAX_DEPTH, note_words: DATA_WORDS, ..Settings::default() };
        // SAFETY: the pages have the pool's size, and the view ends with this statement.
        Recorder::create(unsafe { pool.region(memory.address()) }?, settings);
        if self.0.get(usize::from(pool.0))?.compare_exchange(0, memory.address(), AcqRel, Acquire).is_ok() {
            memory.leak();
        }
        self.get(pool)
    }
}

#[cfg(test)]
mod tests {
    use slowcall_record::layout::Untimed;

    use super::*;

    fn claim(stacks: &ListenerStacks, tid: u32) -> (Pool, Writer<'static>) {
        stacks.claim(Owner { tid, pid: 1 }).unwrap()
    }

    #[test]
    fn a_dozen_threads_share_the_first_pool() {
        let stacks = ListenerStacks::new();
        assert!((1..=12).all(|tid| claim(&stacks, tid).0 == Pool::FIRST));
    }

    #[test]
    fn more_threads_get_more_pools() {
        let stacks = ListenerStacks::new();
        assert_eq!((1..=100).map(|tid| claim(&stacks, tid).0.0).max(), Some(2));
    }

    #[test]
    fn threads_that_come_and_go_take_no_more_memory() {
        let stacks = ListenerStacks::new();
        for tid in 1..=100 {
            claim(&stacks, tid).1.release(Untimed::ProcessEnded);
        }
        assert_eq!(stacks.mapped().count(), 1);
    }

    #[test]
    fn reserved_room_is_used_before_any_more_is_mapped() {
        let stacks = ListenerStacks::new();
        stacks.start();
        stacks.reserve();
        assert_eq!((1..=100).map(|tid| claim(&stacks, tid).0.0).max(), Some(Pool::LAST.0));
        assert_eq!(stacks.mapped().count(), 2);
    }

    #[test]
    fn nothing_is_reserved_without_listeners() {
        let stacks = ListenerStacks::new();
        stacks.reserve();
        assert_eq!(stacks.mapped().count(), 0);
    }
}
