//! Reads CPython's threads, frames and GIL from outside, without stopping it.

mod chain;
mod code;
mod reading;
mod witness;

use std::collections::HashMap;

use slowcall_control::{Loaded, Python};
use slowcall_cpython::Layout;

use self::chain::Chain;
use self::code::Codes;
pub use self::code::PythonFrame;
pub use self::reading::Reading;
use self::witness::SavedRegisters;
pub use self::witness::Witness;
use super::Unwound;
use crate::kernel::{Pages, StackCopy, ThreadId};

const MOST_INTERPRETERS: usize = 64;
const MOST_THREADS: usize = 1024;
/// How often a running thread's frames are read, at most, to get two readings that make sense.
const MOST_TRIES: usize = 5;

/// The CPython of one process.
pub struct Interpreter {
    layout: Layout,
    runtime: u64,
    has_published_offsets: bool,
    /// Before 3.12, a fork leaves the thread that made it with the id that it had in the parent.
    keeps_id_at_fork: bool,
    /// Where each thread's state was last found.
    states: HashMap<u32, State>,
    codes: Codes,
    saved_registers: SavedRegisters,
}

/// A `PyThreadState`.
#[derive(Clone, Copy, PartialEq, Eq)]
struct State {
    address: u64,
    interpreter: u64,
    /// The thread's id, as the process knows it.
    id: u64,
}

/// A GIL that a thread is waiting for.
#[derive(Clone, Copy, Debug)]
pub struct Gil {
    pub address: u64,
    /// The id of the thread that has it, as the process knows that.
    pub holder: Option<u32>,
}

impl Interpreter {
    pub fn new(loaded: Loaded, python: &Python) -> Option<Self> {
        Some(Self {
            layout: *python.version.layout()?,
            runtime: loaded.bias.wrapping_add(python.runtime.start),
            has_published_offsets: false,
            keeps_id_at_fork: python.version.minor() < 12,
            states: HashMap::new(),
            codes: Codes::default(),
            saved_registers: SavedRegisters::default(),
        })
    }

    /// The frames of a thread that does not move meanwhile. `None` if it has none.
    pub fn read_still(&mut self, thread: ThreadId) -> Option<Reading> {
        let mut pages = self.open(thread)?;
        let state = self.state_of(thread, &mut pages)?;
        let chain = Chain::read(state.address, &self.layout, &mut self.codes, &mut pages)?;
        let is_during_collection = self.is_during_collection(state, &mut pages) == Some(true);
        self.reading(state, chain, is_during_collection, &mut pages)
    }

    /// The frames that a running thread is sure to have had. `None` if there are none.
    pub fn read_running(&mut self, thread: ThreadId) -> Option<Reading> {
        let mut pages = self.open(thread)?;
        let state = self.state_of(thread, &mut pages)?;
        let was_during_collection = self.is_during_collection(state, &mut pages) == Some(true);
        let mut chains = (0..MOST_TRIES).filter_map(|_| {
            pages.forget();
            Chain::read(state.address, &self.layout, &mut self.codes, &mut pages)
        });
        let chain = chains.next()?.confirmed_by(&chains.next()?);
        let is_during_collection = was_during_collection && self.is_during_collection(state, &mut pages) == Some(true);
        self.reading(state, chain, is_during_collection, &mut pages)
    }

    fn reading(&self, state: State, chain: Chain, is_during_collection: bool, pages: &mut Pages) -> Option<Reading> {
        let is_collecting = is_during_collection && self.is_only_thread(state, pages) == Some(true);
        (!chain.links.is_empty()).then_some(Reading { chain, is_during_collection, is_collecting })
    }

    /// Whether a native sample was taken at the instruction that a reading found.
    pub fn witness(&mut self, reading: &Reading, native: &Unwound, copy: &StackCopy) -> Witness {
        let innermost = reading.chain.links.first();
        innermost.map_or(Witness::Against, |link| self.saved_registers.witness(link, native, copy, &self.codes))
    }

    /// The GIL that this futex is part of.
    pub fn gil_at(&mut self, thread: ThreadId, futex: u64) -> Option<Gil> {
        let mut pages = self.open(thread)?;
        let interpreters = self.interpreters(&mut pages);
        let mut gils = interpreters.into_iter().filter_map(|interpreter| self.gil_of(interpreter, &mut pages));
        let address = gils.find(|&gil| futex.wrapping_sub(gil) < self.layout.gil.size)?;
        let holder = self.holder(address, &mut pages).and_then(|state| self.state_at(state, &mut pages));
        let id = |state: State| {
            let is_lost = self.keeps_id_at_fork && !ThreadId { tid: state.id as u32, ..thread }.exists();
            let is_forker = is_lost && self.forker(thread.pid, &mut pages) == Some(state);
            if is_forker { ThreadId { tid: thread.pid, ..thread }.own_id() } else { state.id as u32 }
        };
        Some(Gil { address, holder: holder.map(id) })
    }

    /// `None` until the interpreter's module has been loaded far enough to be read.
    fn open(&mut self, thread: ThreadId) -> Option<Pages> {
        let mut pages = Pages::of(thread)?;
        if !self.has_published_offsets {
            self.layout = self.layout.as_published(|offset| pages.word(self.runtime + offset))?;
            self.has_published_offsets = true;
        }
        Some(pages)
    }

    /// A thread has a state in each interpreter that it has run in, and one that was freed may still have its id.
    fn state_of(&mut self, thread: ThreadId, pages: &mut Pages) -> Option<State> {
        if let Some(&known) = self.states.get(&thread.tid)
            && self.state_at(known.address, pages) == Some(known)
            && self.has_frames(known, pages)
        {
            return Some(known);
        }
        let id = u64::from(thread.own_id());
        let mut states = self.all_states(pages).into_iter();
        let found = states.find(|&state| state.id == id && self.has_frames(state, pages));
        let found = found.or_else(|| (thread.tid == thread.pid).then(|| self.forker(thread.pid, pages))?)?;
        if self.states.len() >= MOST_THREADS {
            self.states.clear();
        }
        self.states.insert(thread.tid, found);
        Some(found)
    }

    /// The state of a forked child's first thread, if that has its parent's id. It is the oldest.
    fn forker(&self, pid: u32, pages: &mut Pages) -> Option<State> {
        let oldest = self.keeps_id_at_fork.then(|| self.all_states(pages).pop())??;
        let threads = slowcall_process::Process { pid }.threads().into_iter().take(MOST_THREADS);
        threads.map(|tid| ThreadId { pid, tid }.own_id()).all(|id| u64::from(id) != oldest.id).then_some(oldest)
    }

    fn state_at(&self, address: u64, pages: &mut Pages) -> Option<State> {
        let interpreter = pages.word(address.checked_add(self.layout.thread.interpreter)?)?;
        Some(State { address, interpreter, id: pages.word(address + self.layout.thread.id)? })
    }

    fn has_frames(&self, state: State, pages: &mut Pages) -> bool {
        let frame = pages.word(state.address + self.layout.thread.frame);
        let frame = match self.layout.thread.c_frame_current {
            Some(current) => frame.and_then(|c_frame| pages.word(c_frame.checked_add(current)?)),
            None => frame,
        };
        frame.is_some_and(|frame| frame != 0)
    }

    fn interpreters(&self, pages: &mut Pages) -> Vec<u64> {
        list(self.runtime, self.layout.runtime.interpreters, self.layout.interpreter.next, MOST_INTERPRETERS, pages)
    }

    /// The newest first.
    fn all_states(&self, pages: &mut Pages) -> Vec<State> {
        let mut addresses = Vec::new();
        for interpreter in self.interpreters(pages) {
            let room = MOST_THREADS - addresses.len();
            addresses.extend(list(interpreter, self.layout.interpreter.threads, self.layout.thread.next, room, pages));
        }
        addresses.into_iter().filter_map(|address| self.state_at(address, pages)).collect()
    }

    fn is_only_thread(&self, state: State, pages: &mut Pages) -> Option<bool> {
        let newest = pages.word(state.interpreter.checked_add(self.layout.interpreter.threads)?)?;
        Some(newest == state.address && pages.word(state.address + self.layout.thread.next)? == 0)
    }

    fn gil_of(&self, interpreter: u64, pages: &mut Pages) -> Option<u64> {
        match self.layout.interpreter.gil {
            Some(pointer) => pages.word(interpreter.checked_add(pointer)?),
            None => Some(self.runtime + self.layout.runtime.gil?),
        }
    }

    /// The address of its state.
    fn holder(&self, gil: u64, pages: &mut Pages) -> Option<u64> {
        let is_locked = pages.int(gil.checked_add(self.layout.gil.locked)?)? == 1;
        pages.word(gil + self.layout.gil.holder).filter(|_| is_locked)
    }

    fn is_during_collection(&self, state: State, pages: &mut Pages) -> Option<bool> {
        let fields = &self.layout.interpreter;
        let flag = state.interpreter.checked_add(fields.collector)?.checked_add(fields.collecting)?;
        if pages.int(flag)? == 0 {
            return Some(false);
        }
        let gil = self.gil_of(state.interpreter, pages)?;
        Some(self.holder(gil, pages)? == state.address)
    }
}

/// The members of a linked list, whose first is named at the offset `head` in `owner`.
fn list(owner: u64, head: u64, next: u64, most: usize, pages: &mut Pages) -> Vec<u64> {
    let mut follow = |from: u64, offset: u64| pages.word(from.checked_add(offset)?).filter(|&member| member != 0);
    let first = follow(owner, head);
    std::iter::successors(first, |&member| follow(member, next)).take(most).collect()
}
