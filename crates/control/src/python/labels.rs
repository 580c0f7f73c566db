//! What the agents have said of their interpreters.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use slowcall_profile::Function;
use slowcall_protocol::python::{Label, Problem};
use slowcall_read::{Hooked, Scale};
use slowcall_record::{Offset, Recorder};

/// More than any program has, and a bound on the work that corrupt memory can cause.
const MOST_LABELS: usize = 1 << 18;

/// A function that has been called.
#[derive(Debug)]
pub(super) struct Timed {
    pub name: String,
    pub file: String,
    line: u32,
    pub parameters: Vec<String>,
}

/// The labels of a recording, as they were last read.
#[derive(Debug, Default)]
pub(super) struct Labels {
    pub functions: HashMap<Offset, Timed>,
    /// The name and the file of each module that ran.
    pub sources: HashMap<Offset, (String, PathBuf)>,
    pub problems: Vec<Problem>,
}

impl Labels {
    /// Reads those that are new.
    pub fn update(&mut self, recorder: &Recorder) {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let is_new = |offset: &Offset| !self.functions.contains_key(offset) && !self.sources.contains_key(offset);
        let new = recorder.labels().take(MOST_LABELS).filter(is_new);
        let new: Vec<(_, Vec<_>)> = new.map(|offset| (offset, recorder.frame_name(offset).collect())).collect();
        for (offset, bytes) in &new {
            match Label::read(bytes) {
                Some(Label::Function { name, file, line, parameters }) => {
                    let parameters = text(parameters).split_terminator(',').map(str::to_owned).collect();
                    self.functions.insert(*offset, Timed { name: text(name), file: text(file), line, parameters });
                }
                Some(Label::Source { module, path }) => {
                    self.sources.insert(*offset, (text(module), OsStr::from_bytes(path).into()));
                }
                Some(Label::Problem(problem)) if !self.problems.contains(&problem) => self.problems.push(problem),
                _ => {}
            }
        }
    }

    /// Namesakes in one file, such as a property's getter and setter, are numbered in the order of their lines.
    pub fn hooked(&self) -> Vec<Hooked> {
        let mut all: Vec<_> = self.functions.iter().collect();
        all.sort_by_key(|(_, timed)| (&timed.name, &timed.file, timed.line, &timed.parameters));
        let namesakes = all.chunk_by(|(_, one), (_, other)| (&one.name, &one.file) == (&other.name, &other.file));
        let mut hooked = Vec::new();
        for (number, &(&offset, timed)) in namesakes.flat_map(|namesakes| (1..).zip(namesakes)) {
            let mut function = Function::default();
            function.name.clone_from(&timed.name);
            function.module.clone_from(&timed.file);
            if number > 1 {
                function.name += &format!("#{number}");
                function.aliases.push(timed.name.clone());
            }
            hooked.push(Hooked { offset, function, scale: Scale::Wall });
        }
        hooked
    }
}

/// What a problem means for the profile, and the way out.
pub(super) fn sentence(problem: Problem) -> &'static str {
    match problem {
        Problem::EvaluatorHeld => {
            "Another tool, such as a debugger or a JIT, has Python's frame evaluator. slowcall left it in place, and \
             so hooked no Python function in that process. Run without that tool."
        }
        Problem::EvaluatorTaken => {
            "Another tool, such as a debugger or a JIT, took Python's frame evaluator. slowcall left it in place, so \
             Python calls from then on may be missing. From Python 3.12 on, slowcall needs it only to start."
        }
        Problem::MonitoringHeld => {
            "Other tools have the ids 3, 4 and 5 of sys.monitoring. slowcall left them in place, and so hooked no \
             Python function in that process. Run without one of them."
        }
        Problem::Refused => {
            "An interpreter refused what hooks need, so Python calls are missing. An audit hook or a limit on memory \
             can cause that."
        }
        Problem::DeepRecursion => {
            "Python 3.11 recursed through a quarter of a thread's stack. To spare the rest, the hooks stood aside \
             meanwhile, so some calls of any thread are missing. Raise `ulimit -s`, or use Python 3.12 or later."
        }
        Problem::TooManyFunctions => {
            "There was no room for some Python functions, so their calls are missing. Narrow the pattern, or raise \
             --memory."
        }
    }
}
