//! From the names in a perf map to frames. Each runtime has its own way to write them.

use slowcall_profile::StackFrame;

/// The module of all generated code.
const MODULE: &str = "[jit]";
const UNNAMED: &str = "unnamed JIT code";
/// The name for V8's interpreter, which stands where a function would if that has no entry of its own.
pub const INTERPRETED: &str = "interpreted JavaScript";
const ANONYMOUS: &str = "anonymous function";

/// The kinds of V8's entries for JavaScript, in several versions.
const SCRIPT_KINDS: [&str; 6] = ["JS", "LazyCompile", "Function", "InterpretedFunction", "Script", "Eval"];
/// The marks of V8's compilers. A function is the same whichever compiled it.
const TIERS: [char; 5] = ['~', '^', '+', '*', '\''];
/// How the names of V8's builtins that only pass a call on, or make its frame, start.
const GLUE: [&str; 7] =
    ["Baseline", "CEntry", "JSEntry", "CallApiCallback", "Call_", "CallFunction_", "InterpreterPushArgs"];
/// What the paths of runtimes' own modules and of downloaded packages contain.
const FOREIGN_PATHS: [&str; 6] =
    ["/node_modules/", "/.yarn/", "/site-packages/", "/dist-packages/", "/lib/python3", "/lib64/python3"];
/// What the names of the JVM's and .NET's own methods start with, after the type of the result.
const FOREIGN_NAMES: [&str; 8] = ["java.", "javax.", "jdk.", "sun.", "com.sun.", "kotlin.", "[System.", "[Microsoft."];

/// `None` for code that is part of the next frame's work.
pub fn generated_frame(entry: Option<&str>) -> Option<StackFrame> {
    let mut frame = StackFrame::default();
    MODULE.clone_into(&mut frame.module);
    let Some(entry) = entry else {
        UNNAMED.clone_into(&mut frame.function);
        return Some(frame);
    };
    match entry.split_once(':') {
        Some((kind, rest)) if SCRIPT_KINDS.contains(&kind) => name_script(&mut frame, rest),
        Some(("py", rest)) if rest.starts_with(':') => name_python(&mut frame, &rest[1..]),
        Some(("BytecodeHandler", _)) => return None,
        Some(("Builtin", name)) => {
            frame.function = format!("Builtins_{name}");
            return tidy_builtin(frame);
        }
        _ => {
            entry.clone_into(&mut frame.function);
            frame.own = !is_v8_stub(entry) && is_own_method(entry);
        }
    }
    Some(frame)
}

/// Leaves out a builtin of V8's that would hide what a function called. Any other frame stays as it is.
pub fn tidy_builtin(mut frame: StackFrame) -> Option<StackFrame> {
    let Some(name) = frame.function.strip_prefix("Builtins_") else { return Some(frame) };
    if name.ends_with("Handler") || GLUE.iter().any(|start| name.starts_with(start)) {
        return None;
    }
    if name == "InterpreterEntryTrampoline" {
        INTERPRETED.clone_into(&mut frame.function);
    }
    Some(frame)
}

/// `TIER NAME SCRIPT:LINE:COLUMN`, with no space after the tier. Both the name and the script may have spaces.
fn name_script(frame: &mut StackFrame, entry: &str) {
    let entry = entry.trim_start_matches(TIERS);
    let path_starts = [" /", " file://", " node:"].into_iter().filter_map(|start| entry.find(start));
    let space = path_starts.min().or_else(|| entry.rfind(' ')).unwrap_or(entry.len());
    let (name, location) = entry.split_at(space);
    let Some((script, line)) = script_and_line(location.trim_start()) else {
        return entry.clone_into(&mut frame.function);
    };
    frame.function = if name.is_empty() { ANONYMOUS } else { name }.to_owned();
    if script.is_empty() {
        return;
    }
    frame.own = !script.starts_with("node:") && is_own_path(script);
    frame.file = Some(script.strip_prefix("file://").map_or_else(|| script.to_owned(), unescape));
    frame.line = Some(line);
    frame.line_is_start = true;
}

/// Older versions give no column.
fn script_and_line(location: &str) -> Option<(&str, u32)> {
    fn split(text: &str) -> Option<(&str, u32)> {
        let (before, number) = text.rsplit_once(':')?;
        Some((before, number.parse().ok()?))
    }
    let last = split(location)?;
    Some(split(last.0).unwrap_or(last))
}

/// The path in a URL.
fn unescape(url: &str) -> String {
    let mut parts = url.split('%');
    let mut bytes = Vec::from(parts.next().unwrap_or_default());
    for part in parts {
        match part.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(byte) => bytes.extend([byte].into_iter().chain(part[2..].bytes())),
            None => bytes.extend([b'%'].into_iter().chain(part.bytes())),
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// `NAME:FILE`.
fn name_python(frame: &mut StackFrame, entry: &str) {
    let (name, file) = entry.split_once(':').unwrap_or((entry, ""));
    name.clone_into(&mut frame.function);
    frame.own = !file.starts_with("<frozen") && is_own_path(file);
    frame.file = (!file.is_empty()).then(|| file.to_owned());
}

fn is_own_path(path: &str) -> bool {
    !FOREIGN_PATHS.iter().any(|part| path.contains(part))
}

/// Goes by the JVM's and .NET's way to write a method. Of any other name, it is not known whose code it is.
fn is_own_method(entry: &str) -> bool {
    let Some((before, _)) = entry.split_once('(').filter(|(before, _)| !before.ends_with(' ')) else { return false };
    let mut words = before.split(' ');
    let assembly = words.clone().find(|word| word.starts_with('[') && word.ends_with(']'));
    let origin = assembly.or(words.next_back()).unwrap_or_default();
    origin.contains(['.', '[']) && !FOREIGN_NAMES.iter().any(|start| origin.starts_with(start))
}

fn is_v8_stub(entry: &str) -> bool {
    ["RegExp:", "RegExp.", "Stub:", "Handler:"].iter().any(|start| entry.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(entry: &str) -> (String, Option<String>, Option<u32>) {
        let frame = generated_frame(Some(entry)).unwrap();
        (frame.function, frame.file, frame.line)
    }

    fn is_own(entry: &str) -> bool {
        generated_frame(Some(entry)).unwrap().own
    }

    #[test]
    fn a_name_and_a_path_may_have_spaces() {
        assert_eq!(parts("JS:*get x /my app/a.js:2:15"), ("get x".into(), Some("/my app/a.js".into()), Some(2)));
    }

    #[test]
    fn a_modules_url_becomes_its_path() {
        assert_eq!(parts("JS:^ file:///my%20app/a.mjs:7:1"), (ANONYMOUS.into(), Some("/my app/a.mjs".into()), Some(7)));
    }

    #[test]
    fn evaluated_code_has_no_line() {
        assert_eq!(parts("JS:~q :1:12"), ("q".into(), None, None));
    }

    #[test]
    fn only_the_programs_scripts_are_own() {
        let entries =
            ["JS:~f /a.js:1:1", "JS:~f node:fs:1:1", "JS:~f /node_modules/x/a.js:1:1", "RegExp:a+", "Builtin:X"];
        assert_eq!(entries.map(is_own), [true, false, false, false, false]);
    }

    #[test]
    fn a_method_goes_by_its_class_and_not_by_its_result() {
        let entries = ["java.lang.String shop.Cart.name()", "int java.lang.String.length()", "Interpreter"];
        assert_eq!(entries.map(is_own), [true, false, false]);
    }
}
