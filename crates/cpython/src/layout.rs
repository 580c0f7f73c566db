//! Where the fields of CPython's structures are, in bytes. A field holds a pointer or a word unless it says otherwise.

/// The layout of one version, on a 64-bit system.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each part's type says what it is")]
pub struct Layout {
    pub runtime: Runtime,
    pub interpreter: Interpreter,
    pub published: Option<Published>,
    pub gil: Gil,
    pub thread: Thread,
    pub frame: Frame,
    pub code: Code,
    pub opcodes: Opcodes,
    pub object: Object,
    pub string: Text,
}

/// `_PyRuntimeState`, which is the variable `_PyRuntime`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Runtime {
    /// The newest interpreter, which heads their list.
    pub interpreters: u64,
    /// The GIL itself, while all interpreters have one.
    pub gil: Option<u64>,
}

/// `PyInterpreterState`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interpreter {
    /// The next older interpreter.
    pub next: u64,
    /// The newest thread state, which heads their list.
    pub threads: u64,
    /// A pointer to the GIL.
    pub gil: Option<u64>,
    /// The state of the garbage collector.
    pub collector: u64,
    /// Within that state, an `int` that is set during a collection.
    pub collecting: u64,
}

/// Where `_PyRuntime` gives the offsets of [`Runtime`] and [`Interpreter`], which a patch release may move.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Published {
    /// [`Runtime::interpreters`].
    pub interpreters: u64,
    /// [`Interpreter::next`].
    pub next: u64,
    /// [`Interpreter::threads`].
    pub threads: u64,
    /// [`Interpreter::gil`].
    pub gil: u64,
    /// [`Interpreter::collector`].
    pub collector: u64,
    /// [`Interpreter::collecting`].
    pub collecting: u64,
}

/// `_gil_runtime_state`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gil {
    /// The thread state that took it last.
    pub holder: u64,
    /// An `int` that is 1 while it is held.
    pub locked: u64,
    /// Its size, which takes in its mutexes and condition variables.
    pub size: u64,
}

/// `PyThreadState`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Thread {
    /// The next older thread state.
    pub next: u64,
    /// Its interpreter.
    pub interpreter: u64,
    /// Its `pthread_t`.
    pub pthread: u64,
    /// The kernel's id for it. Before 3.12, a fork leaves the parent's here.
    pub id: u64,
    /// The innermost frame, or a `_PyCFrame` if there is a `c_frame_current`.
    pub frame: u64,
    /// Within a `_PyCFrame`, the innermost frame.
    pub c_frame_current: Option<u64>,
    /// Within a `_PyCFrame`, the one of the next evaluator further out.
    pub c_frame_previous: Option<u64>,
}

/// `_PyInterpreterFrame`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    /// The code object. From 3.14 the lowest bit is a tag, as in each local.
    pub code: u64,
    /// The function object.
    pub function: u64,
    /// The module's dictionary.
    pub globals: u64,
    /// The caller's frame.
    pub previous: u64,
    /// A pointer to the instruction that it is at, or into that instruction's cache.
    pub instruction: u64,
    /// A byte that is set if C called it. Later versions put a frame of their own beneath it.
    pub is_entry: Option<u64>,
    /// A byte that says what holds it.
    pub owner: u64,
    /// The local variables, with the arguments first.
    pub locals: u64,
    /// The value of `owner` for a generator or a coroutine.
    pub generator_owner: u64,
    /// From this value on, `owner` marks no function but a call from C.
    pub first_entry_owner: Option<u64>,
}

/// `PyCodeObject`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Code {
    /// An `int` of `CO_` flags.
    pub flags: u64,
    /// An `int`: how many arguments can be given by position.
    pub positional: u64,
    /// An `int`: how many can't.
    pub keyword_only: u64,
    /// An `int`.
    pub first_line: u64,
    /// A tuple of strings.
    pub local_names: u64,
    /// Bytes, which say of each local whether it is a cell.
    pub local_kinds: u64,
    /// A string.
    pub file: u64,
    /// A string.
    pub qualified_name: u64,
    /// Bytes.
    pub line_table: u64,
    /// The instructions themselves, of two bytes each. The object's size counts them.
    pub instructions: u64,
}

/// The instructions that a frame is left at once it has returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Opcodes {
    /// `RETURN_VALUE`.
    pub return_value: u64,
    /// `RETURN_CONST`.
    pub return_constant: Option<u64>,
    /// `INSTRUMENTED_RETURN_VALUE`.
    pub monitored_return_value: Option<u64>,
    /// `INSTRUMENTED_RETURN_CONST`.
    pub monitored_return_constant: Option<u64>,
}

/// Objects of the built-in types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Object {
    /// Any object's type.
    pub class: u64,
    /// The length of bytes, a tuple, a list or code.
    pub size: u64,
    /// A type's name, as a pointer to a C string.
    pub class_name: u64,
    /// A type's `Py_TPFLAGS_` flags.
    pub class_flags: u64,
    /// The contents of bytes.
    pub bytes: u64,
    /// The items of a tuple.
    pub tuple_items: u64,
}

/// `str`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Text {
    /// How many characters it has.
    pub length: u64,
    /// A byte: bits 2 to 4 give a character's size, bit 5 is set if it is compact, and bit 6 if it is ASCII.
    pub state: u64,
    /// The characters of a compact ASCII string.
    pub ascii: u64,
    /// The characters of any other compact string.
    pub compact: u64,
}
