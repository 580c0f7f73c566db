// Prints each number of one version's `Layout`, from that version's own headers.
#define Py_BUILD_CORE
#include <Python.h>
#include <internal/pycore_frame.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#include <opcode.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#endif

#define SHOW(name, value) printf("%s %zu\n", name, (size_t)(value))

int main(void) {
    SHOW("runtime.interpreters", offsetof(_PyRuntimeState, interpreters.head));
    SHOW("interpreter.next", offsetof(PyInterpreterState, next));
    SHOW("interpreter.threads", offsetof(PyInterpreterState, threads.head));
    SHOW("interpreter.collector", offsetof(PyInterpreterState, gc));
    SHOW("interpreter.collecting", offsetof(struct _gc_runtime_state, collecting));
    SHOW("gil.holder", offsetof(struct _gil_runtime_state, last_holder));
    SHOW("gil.locked", offsetof(struct _gil_runtime_state, locked));
    SHOW("gil.size", sizeof(struct _gil_runtime_state));
    SHOW("thread.next", offsetof(PyThreadState, next));
    SHOW("thread.interpreter", offsetof(PyThreadState, interp));
    SHOW("thread.pthread", offsetof(PyThreadState, thread_id));
    SHOW("thread.id", offsetof(PyThreadState, native_thread_id));
    SHOW("frame.globals", offsetof(_PyInterpreterFrame, f_globals));
    SHOW("frame.previous", offsetof(_PyInterpreterFrame, previous));
    SHOW("frame.owner", offsetof(_PyInterpreterFrame, owner));
    SHOW("frame.locals", offsetof(_PyInterpreterFrame, localsplus));
    SHOW("frame.generator_owner", FRAME_OWNED_BY_GENERATOR);
    SHOW("code.flags", offsetof(PyCodeObject, co_flags));
    SHOW("code.positional", offsetof(PyCodeObject, co_argcount));
    SHOW("code.keyword_only", offsetof(PyCodeObject, co_kwonlyargcount));
    SHOW("code.first_line", offsetof(PyCodeObject, co_firstlineno));
    SHOW("code.local_names", offsetof(PyCodeObject, co_localsplusnames));
    SHOW("code.local_kinds", offsetof(PyCodeObject, co_localspluskinds));
    SHOW("code.file", offsetof(PyCodeObject, co_filename));
    SHOW("code.qualified_name", offsetof(PyCodeObject, co_qualname));
    SHOW("code.line_table", offsetof(PyCodeObject, co_linetable));
    SHOW("code.instructions", offsetof(PyCodeObject, co_code_adaptive));
    SHOW("opcodes.return_value", RETURN_VALUE);
    SHOW("object.class", offsetof(PyObject, ob_type));
    SHOW("object.size", offsetof(PyVarObject, ob_size));
    SHOW("object.class_name", offsetof(PyTypeObject, tp_name));
    SHOW("object.class_flags", offsetof(PyTypeObject, tp_flags));
    SHOW("object.bytes", offsetof(PyBytesObject, ob_sval));
    SHOW("object.tuple_items", offsetof(PyTupleObject, ob_item));
    SHOW("string.length", offsetof(PyASCIIObject, length));
    SHOW("string.state", offsetof(PyASCIIObject, state));
    SHOW("string.ascii", sizeof(PyASCIIObject));
    SHOW("string.compact", sizeof(PyCompactUnicodeObject));
#if PY_MINOR_VERSION < 12
    SHOW("runtime.gil", offsetof(_PyRuntimeState, ceval.gil));
    SHOW("frame.function", offsetof(_PyInterpreterFrame, f_func));
    SHOW("frame.is_entry", offsetof(_PyInterpreterFrame, is_entry));
#endif
#if PY_MINOR_VERSION < 13
    SHOW("thread.frame", offsetof(PyThreadState, cframe));
    SHOW("thread.c_frame_current", offsetof(_PyCFrame, current_frame));
    SHOW("thread.c_frame_previous", offsetof(_PyCFrame, previous));
    SHOW("frame.code", offsetof(_PyInterpreterFrame, f_code));
    SHOW("frame.instruction", offsetof(_PyInterpreterFrame, prev_instr));
#endif
#if PY_MINOR_VERSION >= 12 && PY_MINOR_VERSION < 14
    SHOW("frame.first_entry_owner", FRAME_OWNED_BY_CSTACK);
    SHOW("opcodes.return_constant", RETURN_CONST);
    SHOW("opcodes.monitored_return_constant", INSTRUMENTED_RETURN_CONST);
#endif
#if PY_MINOR_VERSION >= 12
    SHOW("interpreter.gil", offsetof(PyInterpreterState, ceval.gil));
    SHOW("frame.function", offsetof(_PyInterpreterFrame, f_funcobj));
    SHOW("opcodes.monitored_return_value", INSTRUMENTED_RETURN_VALUE);
#endif
#if PY_MINOR_VERSION >= 13
    SHOW("published.interpreters", offsetof(_Py_DebugOffsets, runtime_state.interpreters_head));
    SHOW("published.next", offsetof(_Py_DebugOffsets, interpreter_state.next));
    SHOW("published.threads", offsetof(_Py_DebugOffsets, interpreter_state.threads_head));
    SHOW("published.gil", offsetof(_Py_DebugOffsets, interpreter_state.ceval_gil));
    SHOW("published.collector", offsetof(_Py_DebugOffsets, interpreter_state.gc));
    SHOW("published.collecting", offsetof(_Py_DebugOffsets, gc.collecting));
    SHOW("thread.frame", offsetof(PyThreadState, current_frame));
    SHOW("frame.code", offsetof(_PyInterpreterFrame, f_executable));
    SHOW("frame.instruction", offsetof(_PyInterpreterFrame, instr_ptr));
#endif
#if PY_MINOR_VERSION >= 14
    SHOW("frame.first_entry_owner", FRAME_OWNED_BY_INTERPRETER);
#endif
}
