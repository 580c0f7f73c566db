//! Captures what describes and groups a call.

use slowcall_protocol::python::{Hole, Root, Rule, Rules, Step, Transform};
use slowcall_record::Word;
use slowcall_record::notes::NoteWriter;

use super::api::Object;
use super::codes::Timing;
use super::frames::{Code, Frame};
use super::session::Session;
use super::values::{self, FIXED_WORDS, TextLimit};

/// A call of a chosen function, at its start or its end.
pub struct Subject<'a> {
    pub session: &'a Session,
    pub frame: Frame,
    pub code: Code,
    pub timing: Timing,
}

impl Subject<'_> {
    fn rules(&self) -> Rules {
        self.timing.rules()
    }

    fn description_holes(&self) -> &[u64] {
        holes_of(self.session.plan.descriptions, self.rules().description)
    }

    fn key_holes(&self) -> &[u64] {
        holes_of(self.session.plan.keys, self.rules().key)
    }

    pub fn has_key(&self) -> bool {
        self.rules().key != 0
    }

    pub fn text_limit(&self) -> TextLimit {
        TextLimit { bytes: self.session.plan.text_limit as usize, last_word: self.session.plan.last_word }
    }

    /// The limit with which all that is noted at its start fits in this many words.
    pub fn text_limit_within(&self, words: usize) -> TextLimit {
        let holes = Hole::list(self.description_holes()).chain(Hole::list(self.key_holes()));
        let share = words / (holes.count() + self.timing.shown().len()).max(1);
        let limit = self.text_limit();
        TextLimit { bytes: limit.bytes.min((share + 1).saturating_sub(FIXED_WORDS) * size_of::<Word>()), ..limit }
    }

    /// Notes its description and then its key. Gives the number of words in the key.
    #[inline(always)]
    pub fn note_start(&self, notes: &mut NoteWriter, limit: TextLimit) -> usize {
        let api = &self.session.api;
        for index in self.timing.shown() {
            values::write(api, notes, self.frame.local(api, self.code, index), Transform::None, limit);
        }
        if self.rules() == Rules::default() {
            return 0;
        }
        self.note(notes, self.description_holes(), None, limit);
        let key_start = notes.used();
        self.note(notes, self.key_holes(), None, limit);
        notes.used() - key_start
    }

    /// Notes the rest of its key. `result` is `None` if it raised.
    pub fn note_key_at_end(&self, notes: &mut NoteWriter, result: Option<Object>) {
        self.note(notes, self.key_holes(), Some(result), self.text_limit());
    }

    /// Notes the rest of its description.
    pub fn note_end(&self, notes: &mut NoteWriter, result: Option<Object>) {
        if self.rules().description == 0 {
            values::write(&self.session.api, notes, result, Transform::None, self.text_limit());
        } else {
            self.note(notes, self.description_holes(), Some(result), self.text_limit());
        }
    }

    /// Notes the holes that are read at the start, or with an `ending` those that are read at the end.
    #[inline(never)]
    fn note(&self, notes: &mut NoteWriter, holes: &[u64], ending: Option<Option<Object>>, limit: TextLimit) {
        for hole in Hole::list(holes).filter(|hole| hole.is_at_end == ending.is_some()) {
            values::write(&self.session.api, notes, self.value(hole, ending.flatten()), hole.transform, limit);
        }
    }

    fn value(&self, hole: Hole, result: Option<Object>) -> Option<Object> {
        let api = &self.session.api;
        let mut steps = hole.steps.iter().copied().map(Step);
        let root = match hole.root {
            Root::Result => result,
            Root::Position => {
                let index = steps.next()?.index().filter(|index| self.code.parameters(api).contains(index))?;
                self.frame.local(api, self.code, index)
            }
            Root::Name => {
                let name = self.session.name(steps.next()?.name())?;
                let index = self.code.local_names(api).iter().position(|&known| known == Some(name))?;
                self.frame.local(api, self.code, index)
            }
        };
        steps.try_fold(root?, |object, step| {
            if let Some(index) = step.index() {
                return *api.items(object).get(index)?;
            }
            let name = self.session.name(step.name())?;
            api.stored_attribute(object, name).or_else(|| api.string_item(object, name))
        })
    }
}

/// The holes of the rule with this number, and none for zero.
fn holes_of(rules: &[u64], number: u8) -> &[u64] {
    let rule = usize::from(number).checked_sub(1).and_then(|index| Rule::list(rules).nth(index));
    rule.map_or(&[], |rule| rule.holes)
}
