use slowcall_profile::Role;
use slowcall_protocol::recipe::{Op, Recipe};
use slowcall_read::Description;
use slowcall_record::Word;
use slowcall_record::notes::{DescriptionHead, Kind, NoteWriter};
use slowcall_symbols::{Entry, Type};
use slowcall_template::Base;

use super::place::Place;
use super::signature::Parameter;
use super::*;
use crate::modules::fixtures::{function, program};
use crate::modules::{Global, RunTimeAddress};
use crate::select::{SelectedFunction, TimedEntry};
use crate::spec::{Describe, Rule, Spec};

const ORDINARY: Entry = Entry { address: 0, indirect: false, reshaped: false, part: false };
const CLONE: Entry = Entry { reshaped: true, ..ORDINARY };

fn for_all<T>(value: T) -> Vec<Rule<T>> {
    vec![Rule { pattern: "*".parse().unwrap(), value }]
}

fn describing(template: &str) -> Spec {
    Spec { describe: for_all(Describe { template: template.parse().unwrap(), after: false }), ..Spec::default() }
}

fn capture_at(entry: Entry, spec: &Spec, signature: Option<&Signature>) -> Capture {
    choice_at(entry, spec, EntryFacts { signature, is_result_dropped: false }).capture
}

fn without_result(spec: &Spec, signature: Option<&Signature>) -> Choice {
    choice_at(ORDINARY, spec, EntryFacts { signature, is_result_dropped: true })
}

fn choice_at(entry: Entry, spec: &Spec, facts: EntryFacts) -> Choice {
    let selected = SelectedFunction::timed(function(program(), "fixture_leaf"), Role::Chosen);
    choose(spec, program().module(), &TimedEntry { selected, entry }, facts)
}

/// That of `int f(int key)`.
fn signature() -> Signature {
    Signature {
        parameters: vec![Parameter { name: "key".into(), kind: 0, place: Place::word(Base::Arg(0)) }],
        result: Some((0, Place::word(Base::Return))),
        may_drop_result: true,
        types: vec![Type::Integer { size: 4, signed: true }],
        uses_libstdcxx_strings: false,
    }
}

fn scalar_notes(numbers: &[u64]) -> Vec<u64> {
    let room: [Word; 16] = Default::default();
    let mut writer = NoteWriter::new(&room);
    for &number in numbers {
        writer.value(Kind::Scalar, number);
    }
    room[..writer.used()].iter().map(Word::get).collect()
}

/// A call whose every argument is 41, with these numbers noted at its return.
fn call(at_return: &[u64]) -> Description {
    let head = DescriptionHead { function: 0, flags: 0, entry_words: 0, return_words: 0, arguments: [41; _] };
    Description { head, entry_notes: Vec::new(), return_notes: scalar_notes(at_return) }
}

/// The instructions of the programs for the entry and for a worst call, where `table` is a variable of eight bytes.
fn programs(spec: &Spec) -> [Vec<Op>; 2] {
    let global = |name: &str| (name == "table").then_some(Global { address: RunTimeAddress(4096), safe_bytes: 8 });
    let words = capture_at(ORDINARY, spec, None).compile(&global);
    let recipe = Recipe::read(&words).unwrap();
    [recipe.entry, recipe.worst].map(|program| program.iter().map(|&[op, _]| Op::from_word(op).unwrap()).collect())
}

fn key(template: &str, number: u64) -> (String, Option<u64>) {
    let spec = Spec { by: for_all(template.parse().unwrap()), ..Spec::default() };
    capture_at(ORDINARY, &spec, None).key(&scalar_notes(&[number]))
}

#[test]
fn an_argument_in_a_register_needs_no_note() {
    assert_eq!(programs(&describing("{arg0:i32}")), [[], []]);
}

#[test]
fn an_argument_on_the_stack_is_saved_for_a_read_at_return() {
    let mut spec = describing("{arg7:str}");
    spec.describe[0].value.after = true;
    assert_eq!(programs(&spec), [[Op::Argument, Op::NoteScalar], [Op::Noted, Op::NoteText]]);
}

#[test]
fn only_a_load_within_a_variable_goes_unchecked() {
    assert!(programs(&describing("{[&table+4]:u32}"))[0].contains(&Op::LoadGlobal));
    assert!(programs(&describing("{[&table+4]:u64}"))[0].contains(&Op::Load));
}

#[test]
fn without_arguments_a_template_captures_nothing() {
    let spec = Spec { arguments: false, ..describing("{arg0:str}") };
    assert!(capture_at(ORDINARY, &spec, None).is_plain());
}

#[test]
fn a_clone_shows_no_argument_by_position() {
    assert_eq!(capture_at(CLONE, &describing("{arg0:i32}"), None).describe(&call(&[])), "?");
}

#[test]
fn a_signature_describes_a_call_that_has_no_template() {
    let capture = capture_at(ORDINARY, &Spec::default(), Some(&signature()));
    assert_eq!(capture.describe(&call(&[5])), "fixture_leaf(key=41) = 5");
}

#[test]
fn a_call_that_has_not_returned_is_shown_without_a_result() {
    let capture = capture_at(ORDINARY, &Spec::default(), Some(&signature()));
    assert_eq!(capture.describe(&call(&[])), "fixture_leaf(key=41)");
}

#[test]
fn the_bucket_of_negative_numbers_has_no_number() {
    assert_eq!(key("{arg0:i32|pow2}", 1 << 31), ("<0".into(), None));
}

#[test]
fn a_bucket_has_its_number_whatever_text_is_around_it() {
    assert_eq!(key("<0 or {arg0:i32|pow2}", 8), ("<0 or 8..15".into(), Some(8)));
}

#[test]
fn no_hole_shows_what_it_would_take_from_a_dropped_result() {
    let spec = describing("{ret} {ret:i32} {ret:f64} {[ret+8]:u8} {arg0:str(ret)} {errno:i32}");
    assert_eq!(without_result(&spec, Some(&signature())).capture.describe(&call(&[5; 6])), "? ? ? ? ? 5");
}

#[test]
fn a_dropped_result_makes_no_groups() {
    let spec = Spec { by: for_all("{ret:i32}".parse().unwrap()), ..Spec::default() };
    assert_eq!(without_result(&spec, None).capture.key(&scalar_notes(&[5])).0, "?");
}

#[test]
fn a_hole_for_a_dropped_result_is_explained() {
    assert!(without_result(&describing("{ret:i32}"), None).problems[0].contains("removed the result"));
}

#[test]
fn a_signature_leaves_a_dropped_result_out() {
    let capture = without_result(&Spec::default(), Some(&signature())).capture;
    assert_eq!(capture.describe(&call(&[5])), "fixture_leaf(key=41)");
}
