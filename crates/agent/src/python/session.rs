//! All that is kept for one recording's Python hooks, in one mapping whose pages are touched as they are needed.

use core::cell::{Cell, UnsafeCell};
use core::ptr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicPtr, AtomicU32};

use slowcall_cpython::Version;
use slowcall_intercept::sys::Mapping;
use slowcall_protocol::python::{Label, MOST_NAMES, Plan, Problem, strings};
use slowcall_record::Recorder;

use super::api::{Api, Object};
use super::buffer::Buffer;
use super::codes::{CodeTable, Entry, Handle};
use super::frames::Code;
use super::suspended::SteppedCalls;
use crate::call::frames::with_supervised;
use crate::os::process;
use crate::state::recording::RecordingHandle;
use crate::state::writers::WriteContext;

/// The name under which the interpreter knows slowcall.
pub const TOOL: &str = "slowcall";

static CURRENT: AtomicPtr<Session> = AtomicPtr::new(ptr::null_mut());
static SERIALS: AtomicU32 = AtomicU32::new(0);

/// Room for texts, which is too large for a thread's stack.
pub struct Scratch {
    pub texts: Texts,
    pub callers: [u8; 8192],
    pub awaits: [u64; 1024],
}

/// Room for the names of one function.
pub struct Texts {
    pub name: [u8; 600],
    pub path: [u8; 600],
    pub parameters: [u8; 256],
    pub label: [u8; Recorder::MAX_NAME],
}

/// What a session holds of `sys.monitoring`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Monitoring {
    pub module: Option<Object>,
    pub disable: Option<Object>,
    pub tool: usize,
}

/// Its fields after `size` start as zeros.
pub struct Session {
    pub api: Api,
    pub plan: Plan<'static>,
    /// The number of its recording.
    recording: u32,
    size: usize,
    /// Tells its words in code objects from those of earlier sessions.
    serial: Cell<u32>,
    extra_index: Cell<usize>,
    /// How often steps may have gone unseen.
    gaps: Cell<u32>,
    /// How many labels it has added to the recording.
    pub labels: Cell<u32>,
    pub monitoring: Cell<Monitoring>,
    pub tool_name: Cell<Option<Object>>,
    /// The string `__name__`.
    pub module_key: Cell<Option<Object>>,
    /// A string for each of the plan's names.
    names: [Cell<Option<Object>>; MOST_NAMES],
    scratch: UnsafeCell<Scratch>,
    pub stepped: SteppedCalls,
    codes: CodeTable,
}

impl Session {
    /// Makes one for the supervisor's recording, on any thread. It lasts until [`Session::free`].
    pub fn new(words: &[u64]) -> Option<&'static Self> {
        let recording = RecordingHandle::supervised()?.1.number;
        let mapping = Mapping::zeroed(size_of::<Self>() + size_of_val(words)).ok()?;
        let session = mapping.address() as *mut Self;
        // SAFETY: the mapping has room for the words after the session, and lasts as long as that.
        let plan = Plan::read(unsafe {
            let copy = session.add(1).cast::<u64>();
            copy.copy_from_nonoverlapping(words.as_ptr(), words.len());
            core::slice::from_raw_parts(copy, words.len())
        })?;
        let version = Version(plan.version as u32);
        let api = Api { symbols: plan.symbols, layout: *version.layout()?, hooks: *version.hook_layout()? };
        // SAFETY: these are the fields for which zeros won't do.
        unsafe {
            (&raw mut (*session).api).write(api);
            (&raw mut (*session).plan).write(plan);
            (*session).recording = recording;
            (*session).size = mapping.size();
            mapping.leak();
            Some(&*session)
        }
    }

    /// # Safety
    /// Nothing may use it afterwards.
    pub unsafe fn free(session: *const Self) {
        // SAFETY: it is the mapping that `new` leaked.
        drop(unsafe { Mapping::reclaim(session as usize, (*session).size) });
    }

    /// The one in effect. The caller holds the GIL, and must ask again after any Python code has run.
    #[inline(always)]
    pub fn current() -> Option<&'static Self> {
        // SAFETY: a session is freed only under the GIL, once it is no longer current.
        unsafe { CURRENT.load(Relaxed).as_ref() }
    }

    pub fn set_current(session: Option<&'static Self>) {
        CURRENT.store(session.map_or(ptr::null_mut(), |session| ptr::from_ref(session).cast_mut()), Relaxed);
    }

    /// Makes its strings, and gets its word in code objects.
    pub fn enter_interpreter(&self) -> Option<()> {
        let api = &self.api;
        self.serial.set(SERIALS.fetch_add(1, Relaxed) + 1);
        self.add_gap();
        let tool_name = api.new_name(TOOL)?;
        self.tool_name.set(Some(tool_name));
        self.module_key.set(Some(api.new_name("__name__")?));
        for (place, name) in self.names.iter().zip(strings(self.plan.names)) {
            place.set(Some(api.new_name(name)?));
        }
        // Such a word can't be given back, so all sessions in an interpreter share one.
        let tools = api.tools_dict()?;
        if let Some(known) = api.item(tools, tool_name) {
            self.extra_index.set(api.integer_value(known)? as usize);
            return Some(());
        }
        self.extra_index.set(api.request_extra(on_code_freed)?);
        let index = api.new_integer(self.extra_index.get() as i64)?;
        let stored = api.set_item(tools, tool_name, index);
        api.release(index);
        stored
    }

    pub fn leave_interpreter(&self) {
        let held = self.names.iter().chain([&self.tool_name, &self.module_key]);
        held.filter_map(Cell::take).for_each(|name| self.api.release(name));
    }

    /// Whether the interpreter has been finalised and started again since it was entered, so that its objects are gone.
    pub fn has_lost_interpreter(&self) -> bool {
        let Some(key) = self.api.new_name(TOOL) else { return false };
        let is_lost = self.api.tools_dict().is_some_and(|tools| self.api.item(tools, key).is_none());
        self.api.release(key);
        is_lost
    }

    /// A session like this one, that has entered no interpreter.
    pub fn renewed(&self) -> Option<&'static Self> {
        let len = (self.size - size_of::<Self>()) / size_of::<u64>();
        // SAFETY: the plan's words follow the session, up to the end of the mapping.
        Self::new(unsafe { core::slice::from_raw_parts(ptr::from_ref(self).add(1).cast(), len) })
    }

    pub fn name(&self, index: usize) -> Option<Object> {
        self.names.get(index)?.get()
    }

    /// Changes whenever a suspended call may have had a step that was not seen, and in the child of a fork.
    pub fn era(&self) -> u64 {
        u64::from(process::generation()) << 32 | u64::from(self.gaps.get())
    }

    pub fn add_gap(&self) {
        self.gaps.set(self.gaps.get().wrapping_add(1));
    }

    #[inline(always)]
    fn number_in(&self, word: usize) -> Option<u32> {
        (word >> 32 == self.serial.get() as usize).then_some(word as u32)
    }

    #[inline(always)]
    pub fn entry(&self, code: Code) -> Option<&Entry> {
        Some(self.codes.entry(self.number_in(code.extra(&self.api, self.extra_index.get()))?))
    }

    /// The number of a code object's entry, which is added if there is none. No exception may be pending.
    fn number_of(&self, code: Code) -> Option<u32> {
        if let Some(number) = self.number_in(code.extra(&self.api, self.extra_index.get())) {
            return Some(number);
        }
        let number = self.codes.add(code)?;
        let word = (self.serial.get() as usize) << 32 | number as usize;
        if code.set_extra(&self.api, self.extra_index.get(), word).is_none() {
            self.codes.remove(number);
            return None;
        }
        Some(number)
    }

    pub fn add_entry(&self, code: Code) -> Option<&Entry> {
        Some(self.codes.entry(self.number_of(code)?))
    }

    pub fn handle_of(&self, code: Code) -> Option<Handle> {
        Some(self.codes.handle(self.number_of(code)?))
    }

    pub fn codes(&self) -> &CodeTable {
        &self.codes
    }

    /// # Safety
    /// The caller must drop the result before anything else can ask for it.
    #[expect(clippy::mut_from_ref, reason = "the GIL and the caller's promise make it the only reference")]
    pub unsafe fn scratch(&self) -> &mut Scratch {
        // SAFETY: the caller's promise.
        unsafe { &mut *self.scratch.get() }
    }

    /// Runs `work` on the calling thread's part of its recording, if that is still open.
    #[inline(always)]
    pub fn record<T>(&self, work: impl FnOnce(&mut WriteContext) -> Option<T>) -> Option<T> {
        with_supervised(|context| if context.recording.number == self.recording { work(context) } else { None })
    }

    /// Its recording, if that is still open.
    pub fn recording(&self) -> Option<RecordingHandle> {
        RecordingHandle::supervised().map(|(_, handle)| handle).filter(|handle| handle.number == self.recording)
    }
}

extern "C" fn on_code_freed(word: usize) {
    if let Some(session) = Session::current()
        && let Some(number) = session.number_in(word)
    {
        session.codes.remove(number);
    }
}

/// Tells the supervisor, from any thread.
#[cold]
pub fn report(problem: Problem) {
    let mut room = [0; 2];
    let mut label = Buffer::new(&mut room);
    Label::Problem(problem).write(|piece| label.push(piece));
    if let Some((_, recording)) = RecordingHandle::supervised() {
        recording.recorder.labelled(label.into_bytes(), 0);
    }
}
