//! The frames that Python code has open.
//!
//! A block in ordinary code is a frame on its thread's stack. A block in a coroutine or a generator can be suspended
//! unseen, so it is a [`BackdatedCall`] instead, which belongs to that code's own Python frame. Whatever opens while
//! such calls are running gets its path from placeholders for them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use slowcall::__private::{BackdatedCall, CallText, Misuse};
use slowcall::{FrameProfiler, Guard};

use crate::caller;

/// More than this can only be blocks that are never left.
const MOST_SUSPENDABLE: usize = 1 << 20;

/// A name in a profiler.
pub struct Named {
    pub profiler: FrameProfiler,
    pub frame: slowcall::Frame,
}

/// A `with` block or an `enter` in code that can be suspended.
struct Suspendable {
    named: Arc<Named>,
    is_block: bool,
    call: Mutex<BackdatedCall>,
    is_placed: AtomicBool,
}

/// By the address of the Python frame that opened them.
static SUSPENDABLE: Mutex<BTreeMap<usize, Vec<Arc<Suspendable>>>> = Mutex::new(BTreeMap::new());
static SUSPENDABLE_COUNT: AtomicUsize = AtomicUsize::new(0);

/// Frames for the running suspendable blocks that had none, outermost first.
#[derive(Default)]
pub struct Placeholders(Vec<(Arc<Suspendable>, Guard)>);

struct Open {
    named: Arc<Named>,
    /// A block's, which is closed before the placeholders. An `enter` has none.
    guard: Option<Guard>,
    _placeholders: Placeholders,
}

thread_local! {
    static OPEN: RefCell<Vec<Open>> = const { RefCell::new(Vec::new()) };
    /// The profiler of the last decorated call.
    static DECORATED: RefCell<Option<FrameProfiler>> = const { RefCell::new(None) };
    static COLLECTING: RefCell<Vec<(Guard, Placeholders)>> = const { RefCell::new(Vec::new()) };
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn running_suspendable(py: Python) -> Vec<Arc<Suspendable>> {
    let frames: Vec<_> = caller::frames(py).map(|frame| frame.as_ptr() as usize).collect();
    let by_owner = lock(&SUSPENDABLE);
    frames.iter().rev().filter_map(|frame| by_owner.get(frame)).flatten().cloned().collect()
}

impl Placeholders {
    #[inline]
    pub fn new(py: Python, profiler: &FrameProfiler) -> Self {
        if SUSPENDABLE_COUNT.load(Ordering::Relaxed) == 0 {
            Self::default()
        } else {
            Self::for_suspendable(py, profiler)
        }
    }

    #[cold]
    fn for_suspendable(py: Python, profiler: &FrameProfiler) -> Self {
        let needs_one =
            |open: &Arc<Suspendable>| open.named.profiler == *profiler && !open.is_placed.swap(true, Ordering::Relaxed);
        let place = |open: Arc<Suspendable>| {
            let guard = BackdatedCall::place(profiler, &open.named.frame);
            (open, guard)
        };
        Self(running_suspendable(py).into_iter().filter(needs_one).map(place).collect())
    }
}

impl Drop for Placeholders {
    #[inline]
    fn drop(&mut self) {
        while let Some((open, guard)) = self.0.pop() {
            lock(&open.call).displace(guard);
            open.is_placed.store(false, Ordering::Relaxed);
        }
    }
}

/// Opens a frame, for a `with` block or for `enter`.
#[inline]
pub fn open(py: Python, named: &Arc<Named>, is_block: bool) {
    let Named { profiler, frame } = &**named;
    if let Some(owner) = caller::current_frame(py).filter(|owner| caller::can_suspend(owner)) {
        return open_suspendable(owner.as_ptr() as usize, named, is_block);
    }
    let placeholders = Placeholders::new(py, profiler);
    let guard = if is_block { Some(profiler.scope(frame)) } else { None };
    if !is_block {
        profiler.enter_frame(frame);
    }
    let open = Open { named: Arc::clone(named), guard, _placeholders: placeholders };
    let _ = OPEN.try_with(|all| all.borrow_mut().push(open));
}

#[cold]
fn open_suspendable(owner: usize, named: &Arc<Named>, is_block: bool) {
    if SUSPENDABLE_COUNT.load(Ordering::Relaxed) >= MOST_SUSPENDABLE {
        return named.profiler.misuse(Misuse::TooDeep);
    }
    let call = Mutex::new(BackdatedCall::begin(&named.profiler));
    lock(&SUSPENDABLE).entry(owner).or_default().push(Arc::new(Suspendable {
        named: Arc::clone(named),
        is_block,
        call,
        is_placed: AtomicBool::new(false),
    }));
    SUSPENDABLE_COUNT.fetch_add(1, Ordering::Relaxed);
}

/// Ends the suspendable block that the calling code opened last, of those that pass a test. Says whether there was one.
#[cold]
fn close_suspendable(
    py: Python,
    is_meant: &dyn Fn(&Suspendable) -> bool,
    is_unwound: bool,
    call_text: &dyn Fn() -> CallText,
) -> bool {
    let take = |owner: usize| {
        let mut by_owner = lock(&SUSPENDABLE);
        let own = by_owner.get_mut(&owner)?;
        let open = own.remove(own.iter().rposition(|open| is_meant(open))?);
        if own.is_empty() {
            by_owner.remove(&owner);
        }
        Some(open)
    };
    let Some(open) = caller::current_frame(py).and_then(|owner| take(owner.as_ptr() as usize)) else { return false };
    SUSPENDABLE_COUNT.fetch_sub(1, Ordering::Relaxed);
    let _placeholders = Placeholders::new(py, &open.named.profiler);
    lock(&open.call).end(&open.named.profiler, &open.named.frame, is_unwound, call_text);
    true
}

#[inline]
fn take_open(is_meant: impl Fn(&Open) -> bool) -> Option<Open> {
    let take = |all: &RefCell<Vec<Open>>| {
        let mut all = all.borrow_mut();
        all.pop_if(|open| is_meant(open)).or_else(|| all.iter().rposition(&is_meant).map(|index| all.remove(index)))
    };
    OPEN.try_with(take).ok()?
}

/// Closes the innermost block of this manager.
#[inline]
pub fn close_block(py: Python, named: &Arc<Named>, is_unwound: bool, call_text: impl Fn() -> CallText) {
    let is_meant = |open: &Suspendable| open.is_block && Arc::ptr_eq(&open.named, named);
    if SUSPENDABLE_COUNT.load(Ordering::Relaxed) != 0 && close_suspendable(py, &is_meant, is_unwound, &call_text) {
        return;
    }
    match take_open(|open| Arc::ptr_eq(&open.named, named) && open.guard.is_some()) {
        Some(Open { guard: Some(guard), _placeholders, .. }) => guard.finish(is_unwound, call_text),
        _ => named.profiler.misuse(Misuse::LeaveWithoutEnter),
    }
}

/// Closes the frame of the last `enter`.
pub fn leave(py: Python, profiler: &FrameProfiler, call_text: impl Fn() -> CallText) {
    let is_meant = |open: &Suspendable| !open.is_block && open.named.profiler == *profiler;
    if SUSPENDABLE_COUNT.load(Ordering::Relaxed) == 0 || !close_suspendable(py, &is_meant, false, &call_text) {
        let _placed_until_now = take_open(|open| open.guard.is_none() && open.named.profiler == *profiler);
        profiler.leave_with(false, call_text);
    }
}

/// Notes a decorated call, so that a collection knows where it is.
#[inline]
pub fn note_call(profiler: &FrameProfiler) {
    let _ = DECORATED.try_with(|last| {
        if last.borrow().as_ref() != Some(profiler) {
            last.replace(Some(profiler.clone()));
        }
    });
}

/// Makes a collection a child of the innermost frame.
#[pyfunction]
pub fn on_garbage_collection(py: Python, phase: &str, info: &Bound<PyAny>) {
    static COLLECTION: slowcall::Frame = slowcall::Frame::new("<gc>");
    if phase != "start" {
        let call_text = || CallText {
            description: info.get_item("generation").map(|number| format!("generation={number}")).unwrap_or_default(),
            ..CallText::default()
        };
        for (guard, _placeholders) in COLLECTING.try_with(RefCell::take).unwrap_or_default() {
            guard.finish(false, call_text);
        }
        return;
    }
    let mut profilers: Vec<FrameProfiler> = Vec::new();
    let mut add =
        |profiler: &FrameProfiler| profilers.extend((!profilers.contains(profiler)).then(|| profiler.clone()));
    let _ = OPEN.try_with(|all| all.borrow().iter().for_each(|open| add(&open.named.profiler)));
    let _ = DECORATED.try_with(|last| last.borrow().iter().filter(|profiler| profiler.depth() > 0).for_each(&mut add));
    if SUSPENDABLE_COUNT.load(Ordering::Relaxed) != 0 {
        running_suspendable(py).iter().for_each(|open| add(&open.named.profiler));
    }
    let enter = |profiler: &FrameProfiler| {
        let placeholders = Placeholders::new(py, profiler);
        (profiler.scope(&COLLECTION), placeholders)
    };
    let entered = profilers.iter().map(enter).collect();
    let _ = COLLECTING.try_with(|collecting| collecting.replace(entered));
}
