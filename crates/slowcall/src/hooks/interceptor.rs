//! Listeners and replacements.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use slowcall_control::Use;
use slowcall_protocol::{Command, recording_options};
use slowcall_record::Settings;

use super::callback::Faults;
use super::engine::{AgentRecording, Change, ask, lock};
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
/// let (interceptor, largest) = (Interceptor::new()?, Arc::new(Largest(AtomicUsize::new(0))));
/// interceptor.attach("malloc@libc", &largest)?;
/// drop(std::hint::black_box(Vec::<u8>::with_capacity(1 << 20)));
/// interceptor.detach(&largest);
/// assert_eq!(largest.0.load(Ordering::Relaxed), 1 << 20);
/// # Ok::<(), slowcall::hooks::Error>(())
/// ```
#[derive(Debug)]
pub struct Interceptor {
    recording_slot: &'static AgentRecording,
    faults: Faults,
    only_thread: Arc<AtomicUsize>,
    /// Each with the address of its listener and of its function.
    attached: Mutex<Vec<(usize, u64, Linked)>>,
    /// The address of each function and of its replacement.
    replaced: Mutex<Vec<(u64, u64)>>,
}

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

/// The recording slot of listeners, which is never closed.
fn recording_slot() -> Result<&'static AgentRecording, Error> {
    static RECORDING: Mutex<Option<&AgentRecording>> = Mutex::new(None);
    let settings =
        Settings { capacity: 1 << 30, max_depth: Settings::MAX_DEPTH, note_words: 8192, ..Settings::default() };
    let mut recording_slot = lock(&RECORDING);
    if let Some(recording_slot) = *recording_slot {
        return Ok(recording_slot);
    }
    Ok(*recording_slot.insert(Box::leak(Box::new(AgentRecording::open(settings, recording_options::LISTENERS)?))))
}

impl Interceptor {
    /// One with no hooks. There can be any number.
    pub fn new() -> Result<Self, Error> {
        Ok(Self {
            recording_slot: recording_slot()?,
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
        let detached: Vec<_> = lock(&self.attached).extract_if(.., |(listener, ..)| is_meant(*listener)).collect();
        for (_, entry, linked) in &detached {
            ask(Command::Listen { entry: *entry, attachment: linked.address(), is_added: false });
        }
        if !detached.is_empty() && !self.recording_slot.quiesce(false) {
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
        self.revert_where(|entry| entries.iter().any(|(_, address)| *address == entry));
        Ok(())
    }

    fn revert_where(&self, is_meant: impl Fn(u64) -> bool) {
        for (entry, old) in lock(&self.replaced).extract_if(.., |(entry, _)| is_meant(*entry)) {
            ask(Command::Replace { entry, old, new: 0 });
        }
    }

    /// Code that does what the function did before it was hooked, for as long as its module is loaded.
    pub fn original(&self, target: impl Into<Target>) -> Result<*const (), Error> {
        let (function, entry) = self.entries(&[&target.into()])?.remove(0)?.swap_remove(0);
        let current = lock(&self.replaced).iter().find(|(replaced, _)| *replaced == entry).map_or(0, |&(_, with)| with);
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

    /// Patches the targets, and gives for each the names and addresses of those of its functions that can be hooked.
    fn entries(&self, targets: &[&Target]) -> Result<Vec<Result<Entries, Error>>, Error> {
        let change = Change::begin();
        let resolved: Vec<_> = targets.iter().map(|target| target.resolve(&change.image)).collect();
        let mut functions: Vec<_> = resolved
            .iter()
            .flatten()
            .flatten()
            .map(|(index, function)| (*index, function.clone(), Use::Listen))
            .collect();
        // A part is the rest of a call that has been seen already, and takes other arguments.
        functions.iter_mut().for_each(|(_, function, _)| function.entries.retain(|entry| !entry.part));
        let mut outcomes = change.hook(self.recording_slot, &functions)?.into_iter();
        let gather = |found: Result<Vec<_>, Error>| {
            let (mut entries, mut refusal) = (Entries::new(), None);
            for ((_, slowcall_symbols::Function { name, .. }), outcome) in found?.into_iter().zip(&mut outcomes) {
                match outcome {
                    Ok(addresses) => entries.extend(addresses.into_iter().map(|address| (name.clone(), address))),
                    Err(error) => refusal = Some(error),
                }
            }
            refusal.filter(|_| entries.is_empty()).map_or(Ok(entries), Err)
        };
        Ok(resolved.into_iter().map(gather).collect())
    }

    fn take(&self, step: &Step, entries: Entries) -> Result<(), Error> {
        for (function, entry) in entries {
            match step {
                Step::Attach(listener, link) => {
                    let mut attached = lock(&self.attached);
                    if attached.iter().any(|(known, at, _)| (known, at) == (listener, &entry)) {
                        return Err(Error::AlreadyAttached(function));
                    }
                    let linked = link();
                    ask(Command::Listen { entry, attachment: linked.address(), is_added: true });
                    attached.push((*listener, entry, linked));
                }
                &Step::Replace(new) => {
                    ask(Command::Replace { entry, old: 0, new }).ok_or(Error::AlreadyReplaced(function))?;
                    lock(&self.replaced).push((entry, new));
                }
            }
        }
        Ok(())
    }
}

type Entries = Vec<(String, u64)>;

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
        let entries = self.interceptor.entries(&self.steps.iter().map(|(target, _)| target).collect::<Vec<_>>())?;
        Ok(self.steps.iter().zip(entries).map(|((_, step), entries)| self.interceptor.take(step, entries?)).collect())
    }
}

impl std::fmt::Debug for Batch<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_list().entries(self.steps.iter().map(|(target, _)| target)).finish()
    }
}
