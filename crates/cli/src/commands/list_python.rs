//! The part of `slowcall list` that shows Python functions.

use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result, bail};
use slowcall_control::{Definition, definitions_in_file, no_python_match};
use slowcall_profile::escape;
use slowcall_symbols::Pattern;

use crate::shell::output;

const PACKAGE_FILE: &str = "__init__.py";

/// Whether it is a Python file or a package.
pub fn is_source(path: &Path) -> bool {
    is_module(path) || path.join(PACKAGE_FILE).is_file()
}

fn is_module(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "py") && path.is_file()
}

/// The functions of a file or a package, as they are named once it is imported.
pub fn in_source(path: &Path) -> Result<Vec<Definition>> {
    if is_module(path) {
        return definitions_in_file(&module_name(&path.canonicalize()?), path)
            .with_context(|| format!("cannot read {path:?}"));
    }
    let entries = path.read_dir().with_context(|| format!("cannot read {path:?}"))?;
    let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    paths.sort();
    // A link to a folder could lead in a circle.
    paths.retain(|path| is_module(path) || is_source(path) && !path.is_symlink());
    Ok(paths.iter().map(|path| in_source(path)).collect::<Result<Vec<_>>>()?.concat())
}

fn module_name(file: &Path) -> String {
    let packages = file.ancestors().skip(1).take_while(|folder| folder.join(PACKAGE_FILE).is_file());
    let own = file.file_stem().filter(|_| !file.ends_with(PACKAGE_FILE));
    let mut parts: Vec<_> =
        own.into_iter().chain(packages.filter_map(Path::file_name)).map(|part| part.to_string_lossy()).collect();
    parts.reverse();
    parts.join(".")
}

/// Prints those that match, or all if there is no pattern. It fails if a pattern matches none.
pub fn print(patterns: &[Pattern], definitions: &[Definition]) -> Result<()> {
    let is_wanted =
        |function: &&Definition| patterns.is_empty() || patterns.iter().any(|pattern| function.matches(pattern));
    let wanted: Vec<_> = definitions.iter().filter(is_wanted).collect();
    let width = wanted.iter().map(|function| function.name.len()).filter(|&len| len <= 48).max().unwrap_or(0);
    let mut text = String::new();
    for Definition { name, file } in &wanted {
        writeln!(text, "{}", escape(&format!("py:{name:width$}  {file}")))?;
    }
    output::print(&text)?;
    let unmatched = patterns.iter().filter(|pattern| !wanted.iter().any(|function| function.matches(pattern)));
    let messages: Vec<_> =
        unmatched.map(|pattern| escape(&no_python_match(pattern, definitions)).into_owned()).collect();
    if !messages.is_empty() {
        bail!(messages.join("\n"));
    }
    Ok(())
}
