//! The main interpreter's pointer to its frame evaluator, which any thread can set, with or without the GIL.
//!
//! The interpreter's own setter can't be used for that, since from 3.13 it needs a thread state.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use slowcall_intercept::sys::Mapping;
use slowcall_protocol::python::{Plan, Symbol};

use crate::state::modules;
use crate::state::thread::Thread;

/// Addresses that outlast a session, since another tool may call our evaluator at any later time.
struct Exports {
    is_initialized: AtomicUsize,
    main_interpreter: AtomicUsize,
    get_evaluator: AtomicUsize,
    default_evaluator: AtomicUsize,
    /// As [`Plan::module`].
    module: [AtomicUsize; 3],
    /// Where an interpreter has the pointer, or zero while that is not known.
    offset: AtomicUsize,
}

// SAFETY: they are all atomics.
static EXPORTS: Exports = unsafe { core::mem::zeroed() };

pub fn learn(plan: &Plan) {
    let address = |symbol: Symbol| plan.symbols[symbol as usize] as usize;
    EXPORTS.main_interpreter.store(address(Symbol::MainInterpreter), SeqCst);
    EXPORTS.get_evaluator.store(address(Symbol::GetEvaluator), SeqCst);
    if EXPORTS.default_evaluator.swap(address(Symbol::DefaultEvaluator), SeqCst) != address(Symbol::DefaultEvaluator) {
        EXPORTS.offset.store(0, SeqCst);
    }
    EXPORTS.module.iter().zip(plan.module).for_each(|(place, word)| place.store(word as usize, SeqCst));
    EXPORTS.is_initialized.store(address(Symbol::IsInitialized), SeqCst);
}

/// Whether an interpreter's module has been learnt of, and has not been unloaded.
pub fn is_loaded() -> bool {
    let [bias, start, end] = EXPORTS.module.each_ref().map(|word| word.load(SeqCst) as u64);
    end != 0 && modules::is_loaded(bias, &(start..end))
}

#[inline(always)]
pub fn default_evaluator() -> usize {
    EXPORTS.default_evaluator.load(Relaxed)
}

/// Calls an export that only loads a word. The module must be loaded and relocated.
fn call(export: &AtomicUsize, argument: usize) -> usize {
    // SAFETY: each of them takes at most one pointer, and needs no lock.
    let function = unsafe { core::mem::transmute::<usize, extern "C" fn(usize) -> usize>(export.load(SeqCst)) };
    Thread::current().call_out(|| function(argument))
}

/// Whether the interpreter has started, and has not begun to take itself apart.
pub fn is_running() -> bool {
    call(&EXPORTS.is_initialized, 0) as u32 != 0
}

/// The pointer, which is zero for the default evaluator.
pub fn pointer() -> Option<&'static AtomicUsize> {
    let interpreter = Some(call(&EXPORTS.main_interpreter, 0)).filter(|&address| address != 0)?;
    if EXPORTS.offset.load(SeqCst) == 0 {
        EXPORTS.offset.store(find_offset()?, SeqCst);
    }
    // SAFETY: the main interpreter is part of a static variable, and the getter reads this word of it.
    Some(unsafe { &*((interpreter + EXPORTS.offset.load(SeqCst)) as *const AtomicUsize) })
}

/// Patch releases move the field. So the getter is shown a mock interpreter, whose words hold their own offsets.
#[cold]
fn find_offset() -> Option<usize> {
    const NUMBERED: usize = 32 << 10;
    /// More than any interpreter's size.
    const READABLE: usize = 1 << 20;
    let mut mock = Mapping::zeroed(READABLE).ok()?;
    // SAFETY: the pages are private and writable.
    let words = unsafe { mock.words() };
    words.iter_mut().zip((0..NUMBERED as u64).step_by(size_of::<u64>())).for_each(|(word, offset)| *word = offset);
    Some(call(&EXPORTS.get_evaluator, mock.address())).filter(|&offset| offset < NUMBERED)
}
