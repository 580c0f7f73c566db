//! Listeners and replacements.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use slowcall_control::{Request, Use};
use slowcall_protocol::Command;

use super::callback::Faults;
use super::engine::{Change, Outcome, RecordingSlot, ask, lock};
use super::listener::Linked;
use super::{Error, Ignoring, Listener, Target};

/// Runs your code around native functions, or instead of them. Dropping it undoes all that it did.
///
/// ```
/// use std::sync::Arc;
/// use std::sync::atomic::{AtomicUsize, Ordering};
///
/// use slowcall::hooks::{Entry, Interceptor, Listener};
///
/// struct Largest(AtomicUsize);
///
/// impl Listener for Largest {
///     type Data = ();
///
///     fn on_enter(&self, call: &mut Entry, (): &mut ()) {
///         self.0.fetch_max(call.argument(0), Ordering::Relaxed);
///     }
/// }
///
/// let interceptor = Interceptor::new()?;
/// let largest = Arc::new(Largest(AtomicUsize::new(0)));
/// interceptor.attach("malloc@libc", &largest)?;
/// drop(std::hint::black_box(Vec::<u8>::with_capacity(1 << 20)));
/// interceptor.detach(&largest);
/// assert_eq!(largest.0.load(Ordering::Relaxed), 1 << 20);
/// # Ok::<(), slowcall::hooks::Error>(())
/// ```
#[derive(Debug)]
pub struct Interceptor {
    recording_slot: &'static RecordingSlot,
    faults: Faults,
    /// The thread pointer of the one thread that listeners run on, or zero.
    only_thread: Arc<AtomicUsize>,
    attached: Mutex<Vec<Attached>>,
    replaced: Mutex<Vec<Replaced>>,
}

/// A listener on one entry.
#[derive(Debug)]
struct Attached {
    entry: u64,
    /// The listener's address, which tells it from others.
    listener: usize,
    linked: Linked,
}

#[derive(Debug)]
struct Replaced {
    entry: u64,
    replacement: u64,
}

/// A patched entry of a function.
struct HookedEntry {
    function: String,
    address: u64,
}

/// A target's entries that can be hooked, of which there is at least one, or why it has none.
type TargetEntries = Result<Vec<HookedEntry>, Error>;

/// Changes that are made together, with one look at the modules and at most one stop of the other threads.
#[must_use = "nothing changes until the batch is applied"]
pub struct Batch<'a> {
    interceptor: &'a Interceptor,
    steps: Vec<(Target, Step<'a>)>,
}

enum Step<'a> {
    /// The listener's address, and how to link it.
    Attach(usize, Box<dyn Fn() -> Linked + 'a>),
    Replace(u64),
}

impl Interceptor {
    /// One with no hooks. There can be any number.
    pub fn new() -> Result<Self, Error> {
        Ok(Self {
            recording_slot: RecordingSlot::for_listeners()?,
            faults: Faults::default(),
            only_thread: Arc::default(),
            attached: Mutex::default(),
            replaced: Mutex::default(),
        })
    }

    /// Puts a listener on a function. Several run in the order of attaching, both at entry and at return.
    pub fn attach<L: Listener>(&self, target: impl Into<Target>, listener: &Arc<L>) -> Result<(), Error> {
        self.batch().attach(target, listener).apply()?.into_iter().collect()
    }

    /// Takes a listener off every function. When this returns, none of its callbacks is running on another thread,
    /// unless one has been running for over a second. Calls in flight return without `on_leave`.
    pub fn detach<L: Listener>(&self, listener: &Arc<L>) {
        self.detach_where(|address| address == Arc::as_ptr(listener) as usize);
    }

    fn detach_where(&self, is_meant: impl Fn(usize) -> bool) {
        let detached: Vec<_> = lock(&self.attached).extract_if(.., |attached| is_meant(attached.listener)).collect();
        for Attached { entry, linked, .. } in &detached {
            ask(Command::Listen { entry: *entry, attachment: linked.address(), is_added: false });
        }
        if !detached.is_empty() && !self.recording_slot.wait_for_callbacks() {
            std::mem::forget(detached);
        }
    }

    /// Has `replacement` run instead of a function, inside any listeners. It reaches the original by calling the
    /// function again, or through [`original`](Self::original). Calls from code without unwind information are not
    /// replaced.
    ///
    /// # Safety
    /// `replacement` must be a function that every caller of the target can soundly call instead.
    pub unsafe fn replace(&self, target: impl Into<Target>, replacement: *const ()) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        unsafe { self.batch().replace(target, replacement) }.apply()?.into_iter().collect()
    }

    /// Undoes this interceptor's replacement of a function, if there is one.
    pub fn revert(&self, target: impl Into<Target>) -> Result<(), Error> {
        let entries = self.entries(&[&target.into()])?.remove(0)?;
        self.revert_where(|entry| entries.iter().any(|hooked| hooked.address == entry));
        Ok(())
    }

    fn revert_where(&self, is_meant: impl Fn(u64) -> bool) {
        for replaced in lock(&self.replaced).extract_if(.., |replaced| is_meant(replaced.entry)) {
            ask(Command::Replace { entry: replaced.entry, old: replaced.replacement, new: 0 });
        }
    }

    /// Code that does what the function did before it was hooked, for as long as its module is loaded.
    pub fn original(&self, target: impl Into<Target>) -> Result<*const (), Error> {
        let HookedEntry { function, address: entry } = self.entries(&[&target.into()])?.remove(0)?.swap_remove(0);
        let current = lock(&self.replaced)
            .iter()
            .find(|replaced| replaced.entry == entry)
            .map_or(0, |replaced| replaced.replacement);
        // Setting the replacement to what it is changes nothing, and gives the original.
        let body = ask(Command::Replace { entry, old: current, new: current });
        body.map(|body| body as *const ()).ok_or(Error::AlreadyReplaced(function))
    }

    /// Starts a batch of changes.
    pub fn batch(&self) -> Batch<'_> {
        Batch { interceptor: self, steps: Vec::new() }
    }

    /// Keeps every interceptor's listeners from running on this thread. The guards nest.
    pub fn ignore_current_thread(&self) -> Ignoring {
        Ignoring::current_thread()
    }

    /// Keeps this interceptor's listeners from running on any thread but this one.
    pub fn ignore_other_threads(&self) -> Ignoring {
        Ignoring::other_threads(&self.only_thread)
    }

    /// How often one of its listeners has panicked.
    pub fn faults(&self) -> u64 {
        self.faults.load(Ordering::Relaxed)
    }

    /// Patches the targets, and gives the entries of each.
    fn entries(&self, targets: &[&Target]) -> Result<Vec<TargetEntries>, Error> {
        let change = Change::begin();
        let resolved: Vec<_> = targets.iter().map(|target| target.resolve(&change.image)).collect();
        let mut requests = Vec::new();
        for (module, function) in resolved.iter().flatten().flatten() {
            let mut function = function.clone();
            // A part is the rest of a call that has been seen already, and takes other arguments.
            function.entries.retain(|entry| !entry.part);
            requests.push(Request { module: *module, function, usage: Use::Listen });
        }
        let outcomes = change.hook(self.recording_slot, None, &requests)?;
        let mut outcomes = requests.iter().zip(outcomes);
        Ok(resolved.into_iter().map(|functions| gather(outcomes.by_ref().take(functions?.len()))).collect())
    }

    fn carry_out(&self, step: &Step, entries: Vec<HookedEntry>) -> Result<(), Error> {
        for HookedEntry { function, address: entry } in entries {
            match *step {
                Step::Attach(listener, ref link) => {
                    let mut attached = lock(&self.attached);
                    if attached.iter().any(|known| known.listener == listener && known.entry == entry) {
                        return Err(Error::AlreadyAttached(function));
                    }
                    let linked = link();
                    ask(Command::Listen { entry, attachment: linked.address(), is_added: true });
                    attached.push(Attached { entry, listener, linked });
                }
                Step::Replace(replacement) => {
                    ask(Command::Replace { entry, old: 0, new: replacement })
                        .ok_or(Error::AlreadyReplaced(function))?;
                    lock(&self.replaced).push(Replaced { entry, replacement });
                }
            }
        }
        Ok(())
    }
}

/// Joins the outcomes for the functions of one target.
fn gather<'a>(outcomes: impl Iterator<Item = (&'a Request, Outcome)>) -> TargetEntries {
    let mut entries = Vec::new();
    let mut refusal = None;
    for (request, outcome) in outcomes {
        let entry = |address| HookedEntry { function: request.function.name.clone(), address };
        match outcome {
            Ok(addresses) => entries.extend(addresses.into_iter().map(entry)),
            Err(error) => refusal = Some(error),
        }
    }
    match refusal {
        Some(error) if entries.is_empty() => Err(error),
        _ => Ok(entries),
    }
}

impl Drop for Interceptor {
    fn drop(&mut self) {
        self.revert_where(|_| true);
        self.detach_where(|_| true);
    }
}

impl<'a> Batch<'a> {
    /// See [`Interceptor::attach`].
    pub fn attach<L: Listener>(mut self, target: impl Into<Target>, listener: &'a Arc<L>) -> Self {
        let Interceptor { faults, only_thread, .. } = self.interceptor;
        let link = Box::new(move || Linked::new(listener, faults, only_thread));
        self.steps.push((target.into(), Step::Attach(Arc::as_ptr(listener) as usize, link)));
        self
    }

    /// See [`Interceptor::replace`].
    ///
    /// # Safety
    /// As there.
    pub unsafe fn replace(mut self, target: impl Into<Target>, replacement: *const ()) -> Self {
        self.steps.push((target.into(), Step::Replace(replacement as u64)));
        self
    }

    /// Makes the changes, and gives the outcome of each in order. It fails as a whole only if none could be made.
    pub fn apply(self) -> Result<Vec<Result<(), Error>>, Error> {
        let targets: Vec<_> = self.steps.iter().map(|(target, _)| target).collect();
        let entries = self.interceptor.entries(&targets)?;
        Ok(self
            .steps
            .iter()
            .zip(entries)
            .map(|((_, step), entries)| self.interceptor.carry_out(step, entries?))
            .collect())
    }
}

impl std::fmt::Debug for Batch<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_list().entries(self.steps.iter().map(|(target, _)| target)).finish()
    }
}
