//! Names Python's frames, and tidies the interpreter's own around them.

use slowcall_control::is_installed_for_python;
use slowcall_profile::StackFrame;

use crate::stacks::PythonFrame;

/// How the names of the interpreter's functions that only pass a call on start, after any underscores.
const GLUE: [&str; 15] = [
    "PyEval_",
    "PyFunction_Vectorcall",
    "PyObject_Call",
    "PyObject_FastCall",
    "PyObject_MakeTpCall",
    "PyObject_Vectorcall",
    "PyVectorcall_",
    "Py_CallBuiltin",
    "TAIL_CALL_",
    "cfunction_",
    "do_call_core",
    "method_vectorcall",
    "slot_tp_",
    "type_call",
    "vectorcall_",
];

pub fn python_frame(python: &PythonFrame) -> StackFrame {
    let mut frame = named(&python.function);
    frame.own = is_own(&python.file);
    frame.file = Some(python.file.to_string());
    frame.line = python.line;
    frame
}

pub fn collector_frame() -> StackFrame {
    named(StackFrame::PYTHON_COLLECTOR)
}

fn named(function: &str) -> StackFrame {
    let mut frame = StackFrame::default();
    function.clone_into(&mut frame.function);
    StackFrame::PYTHON.clone_into(&mut frame.module);
    frame
}

/// A name in angle brackets is of a frozen module, or of code that a library has generated. A package's script is in
/// `bin`, and has no suffix.
fn is_own(file: &str) -> bool {
    let is_installed_script = file.rsplit_once("/bin/").is_some_and(|(_, name)| !name.contains(['/', '.']));
    !file.starts_with('<') && !is_installed_script && !is_installed_for_python(file)
}

/// Whether a frame in the interpreter's module would only hide what a Python line called, or what called it.
/// `is_leaf` says that no Python frame is further in.
pub fn is_glue(frame: &StackFrame, is_leaf: bool) -> bool {
    let name = frame.function.trim_start_matches('_');
    !is_leaf || GLUE.iter().any(|start| name.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_programs_files_are_its_own() {
        let files = [
            "/srv/shop/app.py",
            "/srv/bin/serve.py",
            "/srv/venv/bin/gunicorn",
            "/srv/venv/lib/python3.12/site-packages/flask/app.py",
            "/usr/lib/python3.11/re/__init__.py",
            "<frozen os>",
        ];
        assert_eq!(files.map(is_own), [true, true, false, false, false, false]);
    }
}
