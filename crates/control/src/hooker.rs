//! Joins selecting, installing and reporting for the crate's users.

use std::io;
use std::sync::Mutex;

use slowcall_profile::{Profile, StackFrame};
use slowcall_read::{Catalog, Description, Hooked, NativeStack};
use slowcall_record::Recorder;
use slowcall_record::layout::call_flags::FRAME;

use crate::install::{Installation, Ledger, Occasion, Placed, apply};
use crate::modules::{Image, ImageTable, Object};
use crate::python::{self, Definition, PythonLedger};
use crate::report;
use crate::select::{Selector, add_callees, diff, select};
use crate::spec::Spec;
use crate::sync::lock;

/// Applies one spec to any number of processes, and remembers what it hooked.
#[derive(Debug)]
pub struct Hooker {
    selector: Selector,
    ledger: Mutex<Ledger>,
    images: Mutex<ImageTable>,
    python: PythonLedger,
}

impl Hooker {
    /// Hooks nothing yet.
    pub fn new(spec: Spec) -> Self {
        Self {
            selector: Selector::new(spec),
            ledger: Mutex::default(),
            images: Mutex::default(),
            python: PythonLedger::default(),
        }
    }

    /// What it hooks.
    pub fn spec(&self) -> &Spec {
        &self.selector.spec
    }

    /// Gives a process the hooks that it lacks, and says what became of each of the installation's requests.
    /// A function that can't be hooked is no error: the profile lists it as skipped.
    pub fn install(&self, mut occasion: Occasion, installation: Installation) -> io::Result<Vec<Placed>> {
        let desired = select(&self.selector, installation.image, installation.requests);
        let mut missing = diff(installation.installed, &desired);
        add_callees(self.spec(), installation.image, &mut missing);
        let placed = apply(self.spec(), &self.ledger, &mut occasion, installation, &desired, &missing)?;
        if !self.spec().python.is_empty() {
            let is_running = matches!(occasion, Occasion::Running(_));
            self.python.hook(self.spec(), occasion.agent(), installation.image, installation.installed, is_running)?;
        }
        Ok(placed)
    }

    /// Whether any process has a chosen function hooked.
    pub fn has_hooks(&self) -> bool {
        let ledger = lock(&self.ledger);
        ledger.functions.has_chosen() || ledger.spans.hooked().next().is_some()
    }

    /// Where the functions with this name are hooked: each one's file, and its address there.
    pub fn entries(&self, name: &str) -> Vec<(&'static Object, u64)> {
        lock(&self.ledger).functions.entries(name)
    }

    /// Whether any process has the library, and so may have frames.
    pub fn expects_frames(&self) -> bool {
        lock(&self.ledger).has_frames
    }

    /// Whether any process has an interpreter that looks out for chosen Python functions.
    pub fn expects_python(&self) -> bool {
        self.python.has_interpreter()
    }

    /// Gives an image the number that copied stacks are to name it by.
    pub fn add_image(&self, image: Image) -> u64 {
        lock(&self.images).add(image)
    }

    /// The image with this number.
    pub fn image(&self, number: u64) -> Option<Image> {
        lock(&self.images).get(number).cloned()
    }

    /// Keeps a warning for the profile's notes.
    pub fn note(&self, warning: String) {
        lock(&self.ledger).warn(warning);
    }

    /// Adds the skipped functions and the warnings so far.
    pub fn annotate(&self, profile: &mut Profile) {
        self.python.warnings().into_iter().for_each(|warning| self.note(warning));
        report::annotate(&lock(&self.ledger), profile);
    }

    /// Adds what became of the patterns and rules that led nowhere, and where functions were inlined. It may read all
    /// the debug information there is.
    pub fn investigate(&self, profile: &mut Profile) {
        report::investigate(&self.selector, &self.ledger, profile);
    }

    /// The same for Python. It says whether any function was chosen, and may read the source of every module that ran.
    /// `running` gives the functions of a process that was attached to.
    pub fn investigate_python(&self, running: &dyn Fn() -> Vec<Definition>, profile: &mut Profile) -> bool {
        !self.spec().python.is_empty() && self.python.investigate(self.spec(), running, profile)
    }

    /// A message for each pattern that matches nothing in the modules seen until now.
    pub fn unmatched_so_far(&self) -> Vec<String> {
        report::unmatched_so_far(&self.selector)
    }
}

impl Catalog for Hooker {
    fn functions(&self) -> Vec<Hooked> {
        let ledger = lock(&self.ledger);
        ledger.functions.hooked().into_iter().chain(ledger.spans.hooked()).collect()
    }

    fn labelled_functions(&self, recorder: &Recorder) -> Vec<Hooked> {
        if self.spec().python.is_empty() { Vec::new() } else { self.python.functions(recorder) }
    }

    fn describe(&self, description: &Description) -> String {
        if description.head.flags & FRAME != 0 {
            return self.python.describe(self.spec(), description).unwrap_or_default();
        }
        if let Some(mark) = lock(&self.ledger).spans.mark_of_call(description.head.flags) {
            return mark.describe(description);
        }
        // The lock is released before the user's formatter runs.
        let capture = lock(&self.ledger).captures.of_call(description.head.flags);
        capture.map(|capture| capture.describe(description)).unwrap_or_default()
    }

    fn key(&self, flags: u32, notes: &[u64]) -> (String, Option<u64>) {
        if flags & FRAME != 0 {
            return python::key(&self.spec().python, flags, notes);
        }
        if let Some(mark) = lock(&self.ledger).spans.mark_of_call(flags) {
            return mark.group_key(notes);
        }
        let capture = lock(&self.ledger).captures.of_call(flags);
        capture.map(|capture| capture.key(notes)).unwrap_or_default()
    }

    fn step_name(&self, mark: u16) -> String {
        lock(&self.ledger).spans.mark(mark).map(|mark| mark.name.clone()).unwrap_or_default()
    }

    fn callers(&self, stack: &NativeStack) -> Vec<StackFrame> {
        self.image(stack.image).map(|image| report::callers(&image, stack)).unwrap_or_default()
    }
}
