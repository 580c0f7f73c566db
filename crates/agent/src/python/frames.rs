//! Reads the interpreter's frames and code objects.

use core::ops::Range;

use slowcall_cpython::hooks::code_flags;
use slowcall_protocol::python::Symbol;

use super::api::{Api, Object};
use super::objects::field;

/// The most parameters that describe a call when no rule does.
pub const MOST_SHOWN: usize = 8;

/// A `_PyInterpreterFrame` that is running or suspended.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Frame(pub usize);

/// A code object.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Code(pub Object);

/// The object that a word of a frame refers to. From 3.14 its lowest bits are tags, and both mark a bare number.
#[inline(always)]
fn referent(word: usize) -> Option<Object> {
    Object::at(word & !1).filter(|_| word & 2 == 0)
}

impl Frame {
    /// The calling thread's innermost.
    #[inline(always)]
    pub fn current(api: &Api) -> Option<Self> {
        let layout = &api.layout.thread;
        // SAFETY: it is this thread's state, and before 3.13 that always points at a `_PyCFrame`.
        let frame = unsafe {
            let pointer = field(api.current_thread(), layout.frame);
            layout.c_frame_current.map_or(pointer, |offset| field(pointer, offset))
        };
        (frame != 0).then_some(Self(frame))
    }

    #[inline(always)]
    fn get<T: Copy>(self, offset: u64) -> T {
        // SAFETY: the frame is alive, and each caller gives the offset of a field of this type.
        unsafe { field(self.0, offset) }
    }

    /// `None` for a frame that only marks a call from C.
    #[inline(always)]
    pub fn code(self, api: &Api) -> Option<Code> {
        let layout = &api.layout.frame;
        if layout.first_entry_owner.is_some_and(|first| u64::from(self.get::<u8>(layout.owner)) >= first) {
            return None;
        }
        referent(self.get(layout.code)).filter(|&code| api.is_exactly(code, Symbol::CodeClass)).map(Code)
    }

    /// Only a frame with [`Frame::code`] has them, and one that the interpreter made for itself has none.
    pub fn globals(self, api: &Api) -> Option<Object> {
        self.get(api.layout.frame.globals)
    }

    pub fn caller(self, api: &Api) -> Option<Self> {
        Some(Self(self.get(api.layout.frame.previous))).filter(|frame| frame.0 != 0)
    }

    pub fn is_generators(self, api: &Api) -> bool {
        u64::from(self.get::<u8>(api.layout.frame.owner)) == api.layout.frame.generator_owner
    }

    /// The offset in bytes of the instruction that it is at, which is negative before the first.
    #[inline(always)]
    pub fn offset(self, api: &Api, code: Code) -> i32 {
        let first = code.0.address() + api.layout.code.instructions as usize;
        self.get::<usize>(api.layout.frame.instruction).wrapping_sub(first) as i32
    }

    /// The instruction that a generator's frame is at.
    pub fn opcode(self, api: &Api) -> u8 {
        // SAFETY: a generator has run at least the instruction that made it.
        unsafe { field(self.get(api.layout.frame.instruction), 0) }
    }

    #[inline(always)]
    fn slot(self, api: &Api, index: usize) -> Option<Object> {
        referent(self.get(api.layout.frame.locals + (index * size_of::<usize>()) as u64))
    }

    /// The value of a local variable. `index` is that of its name in [`Code::local_names`].
    #[inline(always)]
    pub fn local(self, api: &Api, code: Code, index: usize) -> Option<Object> {
        /// `CO_FAST_CELL` and `CO_FAST_FREE`.
        const SHARED: u8 = 0xc0;
        const CELL_CONTENTS: u64 = 16;
        let value = self.slot(api, index)?;
        if !api.is_exactly(value, Symbol::CellClass) {
            return Some(value);
        }
        let kind = api.bytes(code.get(api.layout.code.local_kinds))?.get(index)?;
        // SAFETY: it is a cell.
        if kind & SHARED == 0 { Some(value) } else { unsafe { field(value.address(), CELL_CONTENTS) } }
    }

    /// What it awaits or yields from, if it is suspended or is about to yield `yielded`.
    fn delegate(self, api: &Api, code: Code, yielded: Option<Object>) -> Option<Object> {
        let end = match (api.hooks.frame_stack_count, api.hooks.frame_stack_end) {
            (Some(count), _) => usize::try_from(self.get::<i32>(count)).ok()?,
            (_, end) => {
                self.get::<usize>(end?).checked_sub(self.0 + api.layout.frame.locals as usize)? / size_of::<usize>()
            }
        };
        let mut stack = (code.local_names(api).len()..end).rev().map(|index| self.slot(api, index));
        // Some versions tell of a yield while its value is still on the stack.
        let top = stack.next()??;
        if Some(top) == yielded { stack.next()? } else { Some(top) }
    }

    /// Whether it awaits or yields from `inner`, with no other object between. It may be any frame.
    pub fn delegates_to(self, api: &Api, inner: Self) -> bool {
        let code = self.is_generators(api).then(|| self.code(api)).flatten();
        // The stack of a running frame may be stale, so the object is not read. A generator is laid out as a coroutine.
        let delegate = code.and_then(|code| self.delegate(api, code, None));
        delegate.is_some_and(|object| object.address().wrapping_add(api.hooks.coroutine_frame as usize) == inner.0)
    }

    /// The frame of the coroutine that this one awaits. It is suspended, or is about to yield `yielded`.
    /// Those that a throw is passing count as running.
    pub fn awaited(self, api: &Api, code: Code, yielded: Option<Object>, is_in_throw: bool) -> Option<Self> {
        if code.flags(api) & code_flags::COROUTINE == 0 {
            return None;
        }
        let awaited = self.delegate(api, code, yielded)?;
        // SAFETY: it is a coroutine.
        let state = || unsafe { field::<i8>(awaited.address(), api.hooks.coroutine_state) };
        (api.is_exactly(awaited, Symbol::CoroutineClass) && (state() < 0 || is_in_throw && state() == 0))
            .then_some(Self(awaited.address() + api.hooks.coroutine_frame as usize))
    }
}

impl Code {
    #[inline(always)]
    fn get<T: Copy>(self, offset: u64) -> T {
        // SAFETY: the code is alive, and each caller gives the offset of a field of this type.
        unsafe { field(self.0.address(), offset) }
    }

    /// Its [`code_flags`].
    #[inline(always)]
    pub fn flags(self, api: &Api) -> u32 {
        self.get(api.layout.code.flags)
    }

    /// Whether its calls come in steps.
    #[inline(always)]
    pub fn suspends(self, api: &Api) -> bool {
        self.flags(api) & code_flags::SUSPENDS != 0
    }

    pub fn qualified_name(self, api: &Api) -> Object {
        self.get(api.layout.code.qualified_name)
    }

    pub fn file(self, api: &Api) -> Object {
        self.get(api.layout.code.file)
    }

    pub fn first_line(self, api: &Api) -> u32 {
        self.get(api.layout.code.first_line)
    }

    /// The names of its variables, with the parameters first.
    #[inline(always)]
    pub fn local_names(self, api: &Api) -> &[Option<Object>] {
        api.items(self.get(api.layout.code.local_names))
    }

    /// The indices of its parameters.
    pub fn parameters(self, api: &Api) -> Range<usize> {
        let layout = &api.layout.code;
        let starred = (self.flags(api) & (code_flags::MORE_POSITIONAL | code_flags::MORE_KEYWORDS)).count_ones();
        let count = self.get::<u32>(layout.positional) + self.get::<u32>(layout.keyword_only) + starred;
        0..self.local_names(api).len().min(count as usize)
    }

    /// The words that it keeps for tools.
    #[inline(always)]
    fn extras(self, api: &Api) -> &[usize] {
        let extras: usize = self.get(api.hooks.code_extra);
        // SAFETY: they are a count and then that many words.
        unsafe {
            if extras == 0 {
                &[]
            } else {
                core::slice::from_raw_parts((extras as *const usize).add(1), field(extras, 0))
            }
        }
    }

    /// The word that it keeps for the tool with this index, or zero.
    #[inline(always)]
    pub fn extra(self, api: &Api, index: usize) -> usize {
        self.extras(api).get(index).copied().unwrap_or(0)
    }

    pub fn set_extra(self, api: &Api, index: usize, word: usize) -> Option<()> {
        let count = self.extras(api).len().max(index + 1);
        api.set_extra(self.0, index, word)?;
        // That has made room for every tool, and each would be called when the code goes. So later ones are left out.
        // SAFETY: the words past the count are all empty, and the interpreter adds them again if it needs them.
        unsafe { self.get::<*mut usize>(api.hooks.code_extra).write(count) };
        Some(())
    }
}
