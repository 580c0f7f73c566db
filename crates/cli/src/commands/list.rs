//! `slowcall list`.

use std::ffi::OsString;
use std::fmt::Write;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use clap::Args;
use slowcall_control::{Hookability, Object, hookability, no_match};
use slowcall_process::Process;
use slowcall_profile::escape;
use slowcall_symbols::{Function, Pattern, Program, Refusal};

use super::list_python;
use crate::shell::output;
use crate::shell::path::find_command;

/// List the functions that can be hooked in a program and its libraries, and say why the rest can't
#[derive(Args)]
#[command(after_help = "Examples:
  slowcall list -f 'sqlite3_*' sqlite3
  slowcall list app.py
  slowcall list --pid 4242")]
pub struct List {
    /// List only these functions. Repeatable
    #[arg(short, long = "function", value_name = "PATTERN")]
    functions: Vec<Pattern>,
    /// A program, a shared library, or a Python file or package
    #[arg(required_unless_present = "pid")]
    program: Option<OsString>,
    /// A running process, with the libraries that it has loaded
    #[arg(long, conflicts_with = "program")]
    pid: Option<u32>,
}

pub fn list(List { functions, program, pid }: List) -> Result<u8> {
    if let Some(path) = program.as_deref().map(Path::new).filter(|path| list_python::is_source(path)) {
        list_python::print(&functions, &list_python::in_source(path)?)?;
        return Ok(0);
    }
    let (python, native): (Vec<_>, Vec<_>) = functions.iter().cloned().partition(|pattern| pattern.python().is_some());
    let process = pid.map(Process::open).transpose()?;
    if let Some(pattern) = python.first() {
        let Some(definitions) = process.map(|process| process.python_functions()).transpose()?.flatten() else {
            bail!("`{pattern}` is for Python functions; give a .py file, a package, or the --pid of a running Python");
        };
        list_python::print(&python, &definitions)?;
    }
    if python.is_empty() || !native.is_empty() {
        let objects = match process {
            Some(process) => process.image()?.0.iter().map(|loaded| loaded.object).collect(),
            None => objects_of(program.unwrap_or_default())?,
        };
        print_native(&native, &objects)?;
    }
    if functions.is_empty()
        && let Some(Ok(Some(definitions))) = process.map(|process| process.python_functions())
    {
        list_python::print(&[], &definitions)?;
    }
    Ok(0)
}

fn print_native(functions: &[Pattern], objects: &[&'static Object]) -> Result<()> {
    let patterns = if functions.is_empty() { vec!["*".parse()?] } else { functions.to_vec() };
    let (mut is_matched, mut text) = (vec![false; patterns.len()], String::new());
    for object in objects {
        let found = object.module.select(&patterns, &[]);
        // Looking for every inlined function would read all the debug information.
        let inlined = object.module.inlined(functions, &[]);
        let mut rows = rows(object, &found);
        for copy in &inlined {
            let (into, keep) =
                (copy.into.iter().take(3).cloned().collect::<Vec<_>>().join(", "), copy.language.keep_hint());
            // The attribute would keep only the code that builds the future.
            let remedy = if copy.is_async_body { String::new() } else { format!("; mark it {keep} to keep it") };
            let is_builder = copy.is_async_body && found.iter().any(|f| f.name == copy.name && !f.per_poll);
            match rows.iter_mut().find(|(name, _)| *name == copy.name) {
                Some((_, remark)) if is_builder => {
                    *remark = format!("{remark} (only builds its future; the body was inlined into {into})")
                }
                Some((_, remark)) => {
                    *remark = format!("{remark} (also inlined into {into}, where its calls are not seen)")
                }
                None => rows.push((copy.name.clone(), format!("can't be hooked: it was inlined into {into}{remedy}"))),
            }
        }
        let matches =
            found.iter().flat_map(|function| &function.patterns).chain(inlined.iter().flat_map(|copy| &copy.patterns));
        matches.for_each(|&index| is_matched[index] = true);
        let width = rows.iter().map(|(name, _)| name.len()).filter(|&len| len <= 48).max().unwrap_or(0);
        for (name, remark) in rows {
            let row = format!("{name:width$}  {}  {}", object.module.name(), remark.trim_start());
            writeln!(text, "{}", escape(row.trim_end()))?;
        }
    }
    output::print(&text)?;
    let modules: Vec<_> = objects.iter().map(|object| &object.module).collect();
    let missing: Vec<_> = patterns
        .iter()
        .zip(is_matched)
        .filter(|(_, is_matched)| !is_matched)
        .map(|(pattern, _)| no_match(pattern, &modules))
        .collect();
    if !missing.is_empty() {
        bail!(missing.join("\n"));
    }
    Ok(())
}

fn objects_of(name: OsString) -> Result<Vec<&'static Object>> {
    let path = if Path::new(&name).is_file() { name.into() } else { find_command(&name)? };
    let paths: Vec<PathBuf> = match Program::inspect(&path) {
        Ok(program) => [program.path().canonicalize()?].into_iter().chain(program.libraries()).collect(),
        Err(Refusal::NotProgram(library)) => vec![library],
        Err(refusal) => return Err(refusal.into()),
    };
    paths.iter().map(|path| Object::of(File::open(path)?, path).map_err(|error| anyhow!("{path:?} {error}"))).collect()
}

/// Each function's name, and what there is to say about it.
fn rows(object: &'static Object, functions: &[Function]) -> Vec<(String, String)> {
    let row = |(function, hookability): (&Function, Hookability)| {
        let mut remark = hookability.to_string();
        let public: Vec<_> =
            function.aliases.iter().filter(|alias| !alias.starts_with("__")).take(3).cloned().collect();
        if !public.is_empty() {
            remark += &format!(" (also {})", public.join(", "));
        }
        (function.name.clone(), remark)
    };
    functions.iter().zip(hookability(object, functions)).map(row).collect()
}
