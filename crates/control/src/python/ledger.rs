//! What has been asked of a recording's interpreters, and what came of it.

use std::io;
use std::sync::Mutex;

use slowcall_profile::Profile;
use slowcall_protocol::Command;
use slowcall_read::{Description, Hooked};
use slowcall_record::Recorder;
use slowcall_symbols::Pattern;

use super::interpreter::Interpreter;
use super::labels::{Labels, Timed, sentence};
use super::plan::SUBSCRIPT;
use super::{Definition, definitions_in_file, no_python_match, plan, values};
use crate::agent::Agent;
use crate::modules::{Image, Loaded};
use crate::spec::{SamplerChoice, Spec};
use crate::sync::lock;

/// Its lock is never held while an agent is waited for.
#[derive(Debug, Default)]
pub(crate) struct PythonLedger(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    has_interpreter: bool,
    hides_subscripts: bool,
    /// Why some interpreters got no plan.
    refusals: Vec<String>,
    labels: Labels,
}

impl PythonLedger {
    /// Sends the plan, if the process's interpreter is not among the `installed` modules.
    pub fn hook(
        &self,
        spec: &Spec,
        agent: &mut dyn Agent,
        image: &Image,
        installed: &[Loaded],
        is_running: bool,
    ) -> io::Result<()> {
        let Some((loaded, interpreter)) = Interpreter::of(image).filter(|(loaded, _)| !installed.contains(loaded))
        else {
            return Ok(());
        };
        let hides_subscripts = interpreter.as_ref().is_ok_and(Interpreter::hides_subscripts);
        let lacks = |symbol| {
            format!("{} does not export {symbol}, so its Python functions were not hooked.", loaded.module().name())
        };
        match interpreter.and_then(|interpreter| plan::compile(spec, &interpreter).map_err(lacks)) {
            Ok(plan) => {
                agent.execute(&Command::HookPython { is_running, plan: &plan }, None)?;
                let mut state = lock(&self.0);
                state.has_interpreter = true;
                state.hides_subscripts |= hides_subscripts;
            }
            Err(refusal) => {
                let refusals = &mut lock(&self.0).refusals;
                if !refusals.contains(&refusal) {
                    refusals.push(refusal);
                }
            }
        }
        Ok(())
    }

    /// Whether any interpreter has been sent the plan.
    pub fn has_interpreter(&self) -> bool {
        lock(&self.0).has_interpreter
    }

    /// The functions that have been called.
    pub fn functions(&self, recorder: &Recorder) -> Vec<Hooked> {
        let labels = &mut lock(&self.0).labels;
        labels.update(recorder);
        labels.hooked()
    }

    pub fn describe(&self, spec: &Spec, description: &Description) -> Option<String> {
        let state = lock(&self.0);
        let Timed { name, parameters, .. } = state.labels.functions.get(&description.head.function)?;
        let name = name.rsplit('.').next()?;
        spec.arguments.then(|| values::describe(&spec.python, name, parameters, description))
    }

    /// Why calls are missing.
    pub fn warnings(&self) -> Vec<String> {
        let state = lock(&self.0);
        let problems = state.labels.problems.iter().map(|&problem| sentence(problem).to_owned());
        state.refusals.iter().cloned().chain(problems).collect()
    }

    /// Adds a note for each pattern and rule that led nowhere. Says whether any function was chosen, called or not.
    /// `running` gives the functions of a process that was attached to.
    pub fn investigate(&self, spec: &Spec, running: &dyn Fn() -> Vec<Definition>, profile: &mut Profile) -> bool {
        let is_hindered = !self.warnings().is_empty();
        let state = lock(&self.0);
        let called = state.labels.functions.values();
        let called: Vec<_> =
            called.map(|timed| Definition { name: timed.name.clone(), file: timed.file.clone() }).collect();
        let was_called = |pattern: &&Pattern| called.iter().any(|function| function.matches(pattern));
        let uncalled: Vec<_> = spec.python.functions.iter().filter(|pattern| !was_called(pattern)).collect();
        let mut has_chosen = !called.is_empty();
        if has_chosen {
            warn_of_unused_options(spec, &called, profile);
        }
        let may_choose_subscript = |pattern: &Pattern| pattern.is_glob() || pattern.to_string().contains(SUBSCRIPT);
        if state.hides_subscripts && spec.python.functions.iter().any(may_choose_subscript) {
            profile
                .notes
                .push(format!("Any {SUBSCRIPT} was left out, since Python before 3.11.4 hides most of its calls."));
        }
        if uncalled.is_empty() || is_hindered && !has_chosen {
            return has_chosen;
        }
        if !state.has_interpreter {
            let pattern = uncalled[0];
            profile.notes.push(format!("`{pattern}` is for Python functions, but no process had a CPython."));
            return false;
        }
        let sources = state.labels.sources.values().filter_map(|(module, path)| definitions_in_file(module, path).ok());
        let defined: Vec<_> = sources.flatten().chain(running()).collect();
        for pattern in uncalled {
            let matching: Vec<_> = defined.iter().filter(|function| function.matches(pattern)).collect();
            let is_kept = |function: &&&Definition| !spec.python.skip.iter().any(|skip| function.matches(skip));
            let kept = matching.iter().filter(is_kept).min();
            has_chosen |= kept.is_some();
            profile.notes.push(match kept {
                Some(function) => format!("`{pattern}` matches {}, but no call of it was seen.", function.name),
                None if matching.is_empty() => no_python_match(pattern, &defined),
                None => format!("Every function that `{pattern}` matches is left out by --skip."),
            });
        }
        has_chosen
    }
}

fn warn_of_unused_options(spec: &Spec, called: &[Definition], profile: &mut Profile) {
    let holds = |pattern: &Pattern| called.iter().any(|function| function.matches(pattern));
    for (option, rules) in [("--describe", &spec.python.describe), ("--by", &spec.python.by)] {
        for pattern in rules.iter().map(|rule| &rule.pattern).filter(|pattern| pattern.python().is_some()) {
            if !holds(pattern) && !spec.python.functions.contains(pattern) {
                profile.notes.push(format!("{option} for `{pattern}` matches no timed function; add -f '{pattern}'."));
            }
        }
    }
    if spec.samplers.iter().any(|rule| !matches!(rule.value, SamplerChoice::Wall) && holds(&rule.pattern)) {
        profile.notes.push("Python functions are ranked by wall time, whatever --sampler says.".into());
    }
    if spec.depth > 0 {
        profile.notes.push("--depth follows no call from a Python function. Choose its callees with -f.".into());
    }
}
