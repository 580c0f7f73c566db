use slowcall_profile::Role;
use slowcall_protocol::Probe;

use super::*;
use crate::modules::fixtures::{function, image, libc, program};
use crate::modules::{Image, Loaded, RunTimeAddress};
use crate::spec::{Request, Requirement, Rule, Spec, Use};

fn choosing(patterns: &[&str]) -> Spec {
    Spec { functions: patterns.iter().map(|pattern| pattern.parse().unwrap()).collect(), ..Spec::default() }
}

fn sampling(sampler: &str) -> Spec {
    Spec { samplers: vec![Rule { pattern: "*".parse().unwrap(), value: sampler.parse().unwrap() }], ..Spec::default() }
}

fn missing_in(image: &Image, spec: Spec, installed: &[Loaded]) -> MissingHooks {
    let selector = Selector::new(spec);
    let mut missing = diff(installed, &select(&selector, image, &[]));
    add_callees(&selector.spec, image, &mut missing);
    missing
}

fn missing(spec: Spec, installed: &[Loaded]) -> MissingHooks {
    missing_in(&image(), spec, installed)
}

fn names(missing: &MissingHooks, role: Role) -> Vec<&str> {
    let with_role = missing.timed.iter().filter(|(_, selected)| selected.role == role);
    with_role.map(|(_, selected)| selected.function.name.as_str()).collect()
}

fn fixture_callees(spec: Spec) -> Vec<String> {
    let missing = missing(spec, &[]);
    names(&missing, Role::Callee).into_iter().filter(|name| name.starts_with("fixture_")).map(str::to_owned).collect()
}

fn modules_with(missing: &MissingHooks, probe: Probe) -> Vec<usize> {
    let mut modules: Vec<_> =
        missing.probes.iter().filter(|(_, point)| point.probe == probe).map(|&(module, _)| module).collect();
    modules.dedup();
    modules
}

fn treatment_in_libc(name: &str) -> Treatment {
    let function = function(libc(), name);
    treatment(libc().object, &function.symbols, function.entries[0].address)
}

#[test]
fn a_new_process_lacks_the_chosen_functions_of_every_module() {
    let missing = missing(choosing(&["fixture_leaf", "getenv@libc"]), &[]);
    assert_eq!(names(&missing, Role::Chosen), ["fixture_leaf", "getenv"]);
}

#[test]
fn a_module_that_has_its_hooks_gets_no_more() {
    let missing = missing(choosing(&["fixture_leaf", "getenv@libc"]), &[program()]);
    assert_eq!(names(&missing, Role::Chosen), ["getenv"]);
}

#[test]
fn a_file_that_is_loaded_in_another_place_is_new() {
    let missing = missing(Spec::default(), &[program(), Loaded { bias: 7 << 32, ..libc() }]);
    assert_eq!(Vec::from_iter(missing.new_modules), [1]);
}

#[test]
fn a_request_is_missing_even_from_a_module_that_has_its_hooks() {
    let image = image();
    let requests = [Request { module: 0, function: function(program(), "fixture_leaf"), usage: Use::Listen }];
    let missing = diff(&image.0, &select(&Selector::new(Spec::default()), &image, &requests));
    assert_eq!(names(&missing, Role::Chosen), ["fixture_leaf"]);
}

#[test]
fn libc_gets_its_probes_when_nothing_is_chosen() {
    assert_eq!(modules_with(&missing(Spec::default(), &[]), Probe::LongJump), [1]);
}

#[test]
fn only_the_first_allocator_is_probed() {
    let image = Image(vec![program(), libc(), Loaded { bias: 7 << 32, ..libc() }]);
    assert_eq!(modules_with(&missing_in(&image, sampling("mallocs"), &[]), Probe::Allocate), [1]);
}

#[test]
fn waits_are_selected_on_request() {
    let missing = missing(Spec { waits: true, ..Spec::default() }, &[]);
    assert!(names(&missing, Role::Wait).contains(&"poll"));
}

#[test]
fn a_module_that_fails_a_requirement_is_left_alone() {
    let requirement =
        Requirement { function: "fixture_leaf".parse().unwrap(), any_text: Vec::new(), message: String::new() };
    let spec = Spec { requirements: vec![requirement], ..choosing(&["fixture_outer", "getenv@libc"]) };
    assert_eq!(names(&missing(spec, &[]), Role::Chosen), ["getenv"]);
}

#[test]
fn callees_are_followed_as_deep_as_the_spec_says() {
    let at_depth = |depth| fixture_callees(Spec { depth, ..choosing(&["fixture_outer"]) });
    assert_eq!(at_depth(1), ["fixture_middle"]);
    assert_eq!(at_depth(2), ["fixture_middle", "fixture_leaf"]);
}

#[test]
fn a_skipped_callee_hides_its_own_callees() {
    let spec = Spec { depth: 2, skip: vec!["fixture_middle".parse().unwrap()], ..choosing(&["fixture_outer"]) };
    assert!(fixture_callees(spec).is_empty());
}

#[test]
fn a_function_that_is_timed_and_counted_has_one_hook() {
    let spec = Spec { samplers: sampling("calls:fixture_leaf").samplers, ..choosing(&["fixture_leaf"]) };
    let counter = spec.counter_of(0);
    let modules = by_address(&missing(spec, &[]), &image(), &IfuncChoices::new());
    let uses = &modules[&0].addresses[&function(program(), "fixture_leaf").entries[0].address];
    assert_eq!((uses.timed.is_some(), uses.counters), (true, 1 << counter));
}

/// The hooks in libc when the resolvers of two IFUNCs choose the same code.
fn ifuncs_choosing(chosen: RunTimeAddress) -> ModuleHooks {
    let missing = missing(choosing(&["::strlen@libc", "::memchr@libc"]), &[]);
    let choices = ifunc_resolvers(&missing, &image()).into_iter().map(|resolver| (resolver, chosen)).collect();
    by_address(&missing, &image(), &choices).remove(&1).unwrap()
}

#[test]
fn ifuncs_that_choose_the_same_code_become_aliases() {
    let address = function(libc(), "getenv").entries[0].address;
    assert_eq!(ifuncs_choosing(libc().locate(address)).addresses[&address].aliases.len(), 1);
}

#[test]
fn an_ifunc_that_chooses_code_outside_its_module_is_unreachable() {
    assert_eq!(ifuncs_choosing(RunTimeAddress(4096)).unreachable.len(), 2);
}

#[test]
fn a_function_that_returns_twice_is_only_counted() {
    assert_eq!(treatment_in_libc("vfork"), Treatment::Count);
}

#[test]
fn a_function_that_identifies_its_caller_is_skipped() {
    assert!(matches!(treatment_in_libc("dl_iterate_phdr"), Treatment::Skip(_)));
}
