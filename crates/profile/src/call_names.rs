//! Names for single calls: `handle:2` is a function's second worst call, and `handle:c2` the costliest of its second
//! cause.

use slowcall_symbols::Pattern;

use crate::escape::escape;
use crate::model::{Function, Profile, Role, WorstCall};
use crate::names::Names;
use crate::select::Sort;
use crate::shorten::{quote, without_generics};
use crate::units;

/// How many of the functions that share a name an error lists.
const MOST_NAMESAKES: usize = 8;

/// A text names none of a profile's calls.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoSuchCall {
    /// No function has this name.
    #[error("no function is named `{}`", quote(.0))]
    Function(String),
    /// Several have it, or it has no such call. The text says which, and what there is.
    #[error("{}", escape(.0))]
    Call(String),
}

#[derive(Clone, Copy)]
enum Number {
    Worst(usize),
    OfCause(usize),
}

/// How well a text names a function, the best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Label,
    OtherSpelling,
    Part,
}

/// Finds the call that `FUNCTION:N` names. Without a number, that is the function's worst.
///
/// `FUNCTION` is a name as any report prints it, or a pattern that matches one function.
pub fn find_call<'a>(profile: &'a Profile, text: &str) -> Result<(&'a Function, &'a WorstCall), NoSuchCall> {
    let names = Names::new(profile);
    let numbered = split(text);
    // A frame's name may end as a number does, so the whole text is tried too.
    let readings = numbered.into_iter().chain([(text, Number::Worst(1))]);
    let found = readings.filter_map(|(name, number)| Some((best_fits(profile, &names, name)?, name, number)));
    let Some(((_, functions), name, number)) = found.min_by_key(|((fit, _), ..)| *fit) else {
        return Err(NoSuchCall::Function(numbered.map_or(text, |(name, _)| name).to_owned()));
    };
    let function = choose(profile, &names, functions, name)?;
    Ok((function, numbered_call(function, &names.of(function), number)?))
}

fn split(text: &str) -> Option<(&str, Number)> {
    let (name, number) = text.rsplit_once(':')?;
    let number = number.strip_prefix('#').unwrap_or(number);
    let digits = number.strip_prefix('c').unwrap_or(number);
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let value = digits.parse().unwrap_or(usize::MAX);
    Some((name, if digits == number { Number::Worst(value) } else { Number::OfCause(value) }))
}

fn best_fits<'a>(profile: &'a Profile, names: &Names, asked: &str) -> Option<(Fit, Vec<&'a Function>)> {
    let pattern = asked.parse::<Pattern>().ok();
    let fit = |function| Some((fit(function, &names.of(function), asked, pattern.as_ref())?, function));
    let fits: Vec<_> = profile.functions.iter().filter_map(fit).collect();
    let best = fits.iter().map(|&(fit, _)| fit).min()?;
    Some((best, fits.into_iter().filter(|&(fit, _)| fit == best).map(|(_, function)| function).collect()))
}

fn fit(function: &Function, label: &str, asked: &str, pattern: Option<&Pattern>) -> Option<Fit> {
    let is_asked = |spelling: &str| spelling == asked || escape(spelling) == asked;
    if is_asked(label) {
        return Some(Fit::Label);
    }
    let with_module = format!("{}@{}", function.name, function.module);
    let all_names = || [&function.name].into_iter().chain(&function.aliases);
    if all_names().chain([&with_module, &with_sampler(label, function)]).any(|spelling| is_asked(spelling)) {
        return Some(Fit::OtherSpelling);
    }
    // A long name is printed without its middle.
    let is_shortened = |spelling: &str| {
        let rest = |(head, tail)| Some(escape(spelling).strip_prefix(head)?.ends_with(tail));
        asked.split_once('…').and_then(rest).unwrap_or(false)
    };
    let is_part = pattern.is_some_and(|pattern| all_names().any(|name| pattern.matches(name, &function.module)))
        || [label, &function.name, &with_module].into_iter().any(is_shortened)
        || is_asked(&without_generics(&function.name))
        || function.name.split_once(" (").is_some_and(|(thread, _)| is_asked(thread));
    is_part.then_some(Fit::Part)
}

fn with_sampler(label: &str, function: &Function) -> String {
    format!("{label}@{}", function.sampler)
}

/// Of namesakes, those with calls to show come first, and then those that the user chose.
fn choose<'a>(
    profile: &Profile,
    names: &Names,
    mut functions: Vec<&'a Function>,
    asked: &str,
) -> Result<&'a Function, NoSuchCall> {
    let standing = |function: &Function| (function.kept_calls().next().is_none(), function.role != Role::Chosen);
    functions.sort_by_key(|&function| (standing(function), Sort::Max.key(function)));
    let first = functions[0];
    functions.retain(|function| standing(function) == standing(first));
    if first.kept_calls().next().is_none() || functions.iter().all(|function| names.of(function) == names.of(first)) {
        return Ok(first);
    }
    let list: Vec<_> = functions.iter().take(MOST_NAMESAKES).map(|one| quote(&name_for(profile, names, one))).collect();
    let more = if functions.len() > MOST_NAMESAKES { ", ..." } else { "" };
    let count = units::count(functions.len());
    Err(NoSuchCall::Call(format!("`{}` names {count} functions; use one of {}{more}", quote(asked), list.join(", "))))
}

fn numbered_call<'a>(function: &'a Function, label: &str, number: Number) -> Result<&'a WorstCall, NoSuchCall> {
    let label = quote(label);
    let out_of_range = |count: usize, noun: &str, prefix: &str| match count {
        0 => format!("{label} has no {}", units::plural(true, noun)),
        1 => format!("{label} has 1 {noun}; use the number {prefix}1"),
        _ => format!("{label} has {}; use a number from {prefix}1 to {prefix}{count}", units::counted(count, noun)),
    };
    let found = match number {
        _ if function.calls == 0 && function.worst.is_empty() => Err(format!("{label} was never called")),
        Number::Worst(number) => (function.worst.get(number.wrapping_sub(1)))
            .ok_or_else(|| out_of_range(function.worst.len(), &format!("worst {}", function.noun()), "")),
        Number::OfCause(number) => match function.causes.get(number.wrapping_sub(1)) {
            Some(cause) => cause.worst.as_ref().ok_or_else(|| format!("no call of that cause of {label} was kept")),
            None => Err(out_of_range(function.causes.len(), "cause", "c")),
        },
    };
    found.map_err(NoSuchCall::Call)
}

/// The `FUNCTION` that finds this one. The library can measure one function with several samplers.
pub(crate) fn name_for(profile: &Profile, names: &Names, function: &Function) -> String {
    let label = names.of(function);
    let is_twin = |other: &Function| other.id != function.id && other.name == function.name && names.of(other) == label;
    if profile.functions.iter().any(is_twin) { with_sampler(&label, function) } else { label }
}

/// The `N` that finds one of a function's calls, if any does.
pub(crate) fn number_of(function: &Function, call: &WorstCall) -> Option<String> {
    let is_it = |other: &WorstCall| other.is_same_call(call);
    let of_cause = || function.causes.iter().position(|cause| cause.worst.as_ref().is_some_and(is_it));
    match function.worst.iter().position(is_it) {
        Some(index) => Some((index + 1).to_string()),
        None => of_cause().map(|index| format!("c{}", index + 1)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Cause;
    use crate::shorten::shorten;

    /// Each function is `name@module`, and has two worst calls, which are described as `name@module 1` and so on.
    fn profile(functions: &[&str]) -> Profile {
        let mut profile = Profile::default();
        for (text, id) in functions.iter().zip(0..) {
            let (name, module) = text.split_once('@').unwrap_or((text, ""));
            let call = |rank| WorstCall { description: format!("{text} {rank}"), ..WorstCall::default() };
            let (name, module) = (name.to_owned(), module.to_owned());
            let worst = vec![call(1), call(2)];
            profile.functions.push(Function { id, name, module, calls: 9, worst, ..Function::default() });
        }
        profile
    }

    fn find(profile: &Profile, text: &str) -> String {
        find_call(profile, text).map_or_else(|error| error.to_string(), |(_, call)| call.description.clone())
    }

    #[test]
    fn a_name_may_hold_any_punctuation() {
        for name in ["Store::put", "server (epoll in serve)", "[T]::len", "a [b", "GET /a:b", "operator*", "py:x"] {
            assert_eq!(find(&profile(&["other", name]), &format!("{name}:2")), format!("{name} 2"));
        }
    }

    #[test]
    fn without_a_number_it_is_the_worst() {
        assert_eq!(find(&profile(&["Store::put"]), "Store::put"), "Store::put 1");
    }

    #[test]
    fn a_name_that_ends_as_a_number_does_needs_none() {
        assert_eq!(find(&profile(&["db:5432"]), "db:5432"), "db:5432 1");
    }

    #[test]
    fn a_python_function_is_found_as_it_was_chosen() {
        for text in ["py:app.handle:2", "py:handle:2", "handle:2", "__main__.handle:2"] {
            assert_eq!(find(&profile(&["__main__.handle@app.py"]), text), "__main__.handle@app.py 2");
        }
    }

    #[test]
    fn a_name_is_found_as_it_is_printed() {
        let name = "shop::storage::ConnectionPool<Postgres>::acquire\n";
        for printed in [shorten(name, 20), escape(name).into_owned(), without_generics(name)] {
            assert_eq!(find(&profile(&[name, "shop::main"]), &printed), format!("{name} 1"));
        }
    }

    #[test]
    fn a_whole_name_comes_before_the_end_of_another() {
        assert_eq!(find(&profile(&["Store::put", "put"]), "put:1"), "put 1");
    }

    #[test]
    fn namesakes_are_listed_with_their_modules() {
        let profile = profile(&["read@libc.so.6", "read@shop"]);
        assert_eq!(find(&profile, "read:1"), "`read` names 2 functions; use one of read@libc.so.6, read@shop");
        assert_eq!(find(&profile, "read@libc:2"), "read@libc.so.6 2");
    }

    #[test]
    fn a_namesake_without_calls_is_passed_over() {
        let mut profile = profile(&["read@libc.so.6", "read@shop"]);
        profile.functions[0].worst.clear();
        assert_eq!(find(&profile, "read"), "read@shop 1");
    }

    #[test]
    fn a_second_sampler_has_a_name_of_its_own() {
        let mut profile = profile(&["f@a", "f@a"]);
        profile.functions[1].sampler = "mallocs".to_owned();
        let name = name_for(&profile, &Names::new(&profile), &profile.functions[1]);
        assert_eq!(find_call(&profile, &name).unwrap().0.id, 1);
    }

    #[test]
    fn a_number_out_of_range_is_told_how_many_there_are() {
        for text in ["f:0", "f:3", "f:99999999999999999999999"] {
            assert_eq!(find(&profile(&["f"]), text), "f has 2 worst calls; use a number from 1 to 2");
        }
    }

    #[test]
    fn a_causes_call_is_found_by_its_number() {
        let mut profile = profile(&["f"]);
        let call = WorstCall { description: "rare".to_owned(), ..WorstCall::default() };
        profile.functions[0].causes = vec![Cause::default(), Cause { worst: Some(call.clone()), ..Cause::default() }];
        assert_eq!(find(&profile, &format!("f:{}", number_of(&profile.functions[0], &call).unwrap())), "rare");
    }
}
