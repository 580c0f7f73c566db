//! What has been hooked, skipped and noted, by which records are put back into words.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use slowcall_profile::{Function, Role, Skipped, StackFrame};
use slowcall_protocol::Timed;
use slowcall_read::{Catalog, Description, Hooked, NativeStack};
use slowcall_record::Recorder;
use slowcall_record::layout::call_flags::{COUNTED_ONLY, NO_ARGUMENTS, PART, SCOPED, UNUSUAL};
use slowcall_record::layout::function_flags;
use slowcall_symbols::Entry;

use crate::object::lock;
use crate::recipes::Method;
use crate::targets::Target;
use crate::{Hooker, Image, Object, Spec, Treatment, Wording};

const MOST_NOTES: usize = 100;

#[derive(Debug, Default)]
pub(crate) struct Registry {
    /// Each function, and whether any process has it hooked.
    functions: Vec<(Hooked, bool)>,
    /// By [`key_of`].
    places: HashMap<(String, String), usize>,
    aliases: HashMap<(String, String), BTreeSet<String>>,
    /// A method's number is its index plus one.
    methods: Vec<Arc<Method>>,
    wordings: Wordings,
    numbers: HashMap<Method, u16>,
    pub skipped: BTreeSet<(String, String, String)>,
    pub notes: Vec<String>,
    pub has_failed_probe: bool,
    pub has_frames: bool,
    /// Whether the first process had a use for remembering readable pages, and so all get the probes for that.
    pub remembers_pages: Option<bool>,
    pub used_descriptions: HashSet<usize>,
    pub used_keys: HashSet<usize>,
    /// The indices of the spec's patterns that led to a hook.
    pub hooked_patterns: HashSet<usize>,
    /// An image's number is its index plus one.
    images: Vec<Image>,
}

#[derive(Default)]
struct Wordings(Vec<Wording>);

impl std::fmt::Debug for Wordings {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.len().fmt(formatter)
    }
}

/// What tells a function's figures from all others: its name, its module, and any sampler of its own.
fn key_of(target: &Target, object: &Object) -> (String, String) {
    let (name, module) = place_of(target, object);
    (name, target.custom().map_or_else(|| module.clone(), |custom| format!("{module} {:?}", custom.sampler)))
}

fn place_of(target: &Target, object: &Object) -> (String, String) {
    (target.function.name.clone(), object.module.name().to_owned())
}

impl Registry {
    pub fn note(&mut self, note: String) {
        if self.notes.len() < MOST_NOTES && !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Only what the user asked for by name is worth a mention.
    pub fn skip(&mut self, target: &Target, object: &Object, reason: &str) {
        if matches!(target.role, Role::Chosen | Role::Idle) {
            let (name, module) = place_of(target, object);
            self.skipped.insert((name, module, reason.to_owned()));
        }
    }

    /// Notes that an address could not be patched.
    pub fn fail(&mut self, object: &Object, target: Option<&Target>, probe: Option<&str>, reason: &str) {
        if let Some(target) = target {
            self.skip(target, object, reason);
        }
        if let Some(probe) = probe {
            self.has_failed_probe = true;
            let module = object.module.name();
            self.note(format!(
                "slowcall could not watch {probe} in {module}, so it may have missed what that does: {reason}."
            ));
        }
    }

    /// Notes that `other` turned out to have the same address as `first`.
    pub fn add_alias(&mut self, first: &Target, object: &Object, other: &Target) {
        if first.function.name != other.function.name {
            self.aliases.entry(place_of(first, object)).or_default().insert(other.function.name.clone());
        }
        if other.role == Role::Chosen {
            self.hooked_patterns.extend(&other.function.patterns);
        }
    }

    pub fn add_wording(&mut self, wording: Wording) -> usize {
        self.wordings.0.push(wording);
        self.wordings.0.len() - 1
    }

    /// The number of a method's recipe, which is zero if it needs none or there are too many.
    pub fn number_of(&mut self, method: &Method) -> u16 {
        match (self.numbers.get(method), u16::try_from(self.methods.len() + 1)) {
            (Some(&number), _) => number,
            (None, Ok(number)) if !method.is_plain() => {
                self.methods.push(Arc::new(method.clone()));
                self.numbers.insert(method.clone(), number);
                number
            }
            _ => 0,
        }
    }

    /// How the agent is to time an entry, unless the recording has no room for its function.
    pub fn timed(
        &mut self,
        recorder: &Recorder,
        spec: &Spec,
        target: &Target,
        object: &Object,
        (entry, treatment): (&Entry, Treatment),
        (method, number): (&Method, u16),
    ) -> Option<Timed> {
        let flag = |flag: u32, is_set: bool| if is_set { flag } else { 0 };
        let place = key_of(target, object);
        if !self.places.contains_key(&place) {
            let flags = flag(function_flags::DESCRIBED, method.gives_context())
                | flag(function_flags::DESCRIBED_AT_RETURN, method.gives_context_at_return())
                | flag(function_flags::IDLE, target.role == Role::Idle);
            let Some(offset) = recorder.add_function(flags) else {
                self.skip(target, object, "the recording's memory was full; raise --memory");
                return None;
            };
            let (mut function, (_, sampler)) = (Function::default(), spec.sampler_of(target, &object.module));
            (function.name, function.module) = place_of(target, object);
            (function.role, function.per_poll) = (target.role, target.function.per_poll);
            function.aliases.clone_from(&target.function.aliases);
            (function.sampler, function.unit) = (sampler.to_string(), sampler.unit().to_owned());
            function.sampler_note = sampler.note().to_owned();
            self.places.insert(place.clone(), self.functions.len());
            self.functions.push((Hooked { offset, function, scale: sampler.scale() }, false));
        }
        let flags = flag(method.flags(), number != 0)
            | flag(COUNTED_ONLY, treatment == Treatment::Count)
            | flag(PART, entry.part)
            | flag(NO_ARGUMENTS, entry.reshaped)
            | flag(SCOPED, target.role != Role::Chosen)
            | flag(UNUSUAL, target.role == Role::Idle);
        Some(Timed::new(self.functions[self.places[&place]].0.offset, flags, number))
    }

    /// Notes that a process has a target hooked.
    pub fn confirm(&mut self, target: &Target, object: &Object) {
        if let Some(&index) = self.places.get(&key_of(target, object)) {
            let (hooked, is_hooked) = &mut self.functions[index];
            (*is_hooked, hooked.function.unfollowed_calls) = (true, target.unfollowed_calls);
        }
        if target.role == Role::Chosen {
            self.hooked_patterns.extend(&target.function.patterns);
        }
    }

    /// Notes the variables that a method of module `from` names and the process lacks.
    pub fn check_globals(&mut self, method: &Method, image: &Image, from: usize) {
        for name in method.globals() {
            match image.global(name, from) {
                Ok(Some(_)) => {}
                Ok(None) => self.note(format!(
                    "There is no variable or parameter `{name}`, so it prints as `?`. Check its spelling; a static \
                     variable needs the symbol table, and a parameter needs debug information."
                )),
                Err(error) => self.note(format!("{error}.")),
            }
        }
    }

    pub fn skipped(&self) -> Vec<Skipped> {
        let entry = |(name, module, reason): &(String, String, String)| {
            let mut skipped = Skipped::default();
            (skipped.name, skipped.module, skipped.reason) = (name.clone(), module.clone(), reason.clone());
            skipped
        };
        self.skipped.iter().map(entry).collect()
    }

    fn method(&self, flags: u32) -> Option<&Arc<Method>> {
        self.methods.get(usize::from(Timed::recipe_of(flags)).checked_sub(1)?)
    }
}

impl Hooker {
    /// Adds a warning to the profile.
    pub fn note(&self, note: String) {
        lock(&self.registry).note(note);
    }

    /// Whether any process has any function hooked.
    pub fn has_hooks(&self) -> bool {
        lock(&self.registry)
            .functions
            .iter()
            .any(|(hooked, is_hooked)| *is_hooked && hooked.function.role == Role::Chosen)
    }

    /// Whether any process has the library, and so may have frames.
    pub fn expects_frames(&self) -> bool {
        lock(&self.registry).has_frames
    }

    /// Gives an image the number that stacks are to name it by. A library that comes and goes adds no new ones.
    pub fn add_image(&self, image: Image) -> u64 {
        const RECENT: usize = 64;
        let images = &mut lock(&self.registry).images;
        let known = images.iter().enumerate().rev().take(RECENT).find(|(_, known)| **known == image);
        known.map(|(index, _)| index as u64 + 1).unwrap_or_else(|| {
            images.push(image);
            images.len() as u64
        })
    }

    /// The image with this number.
    pub fn image(&self, number: u64) -> Option<Image> {
        lock(&self.registry).images.get((number as usize).checked_sub(1)?).cloned()
    }
}

impl Catalog for Hooker {
    fn functions(&self) -> Vec<Hooked> {
        let registry = lock(&self.registry);
        let with_aliases = |(hooked, _): &(Hooked, bool)| {
            let mut hooked = hooked.clone();
            let Function { name, module, aliases, .. } = &mut hooked.function;
            let more = registry.aliases.get(&(name.clone(), module.clone())).into_iter().flatten();
            let more: Vec<_> = more.filter(|alias| !aliases.contains(alias)).cloned().collect();
            aliases.splice(..0, more);
            hooked
        };
        registry.functions.iter().filter(|(_, is_hooked)| *is_hooked).map(with_aliases).collect()
    }

    fn describe(&self, description: &Description) -> String {
        let registry = lock(&self.registry);
        let Some(method) = registry.method(description.head.flags).cloned() else { return String::new() };
        let wording = method.wording.map(|index| Arc::clone(&registry.wordings.0[index]));
        // The wording is the user's code.
        drop(registry);
        method.describe(description, wording.as_ref())
    }

    fn key(&self, flags: u32, notes: &[u64]) -> (String, Option<u64>) {
        lock(&self.registry).method(flags).map(|method| method.key(notes)).unwrap_or_default()
    }

    fn callers(&self, stack: &NativeStack) -> Vec<StackFrame> {
        self.image(stack.image).map(|image| image.callers(stack)).unwrap_or_default()
    }
}
