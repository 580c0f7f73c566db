//! The interpreter's exports that the agent uses.

macro_rules! symbols {
    ($($variant:ident = $($name:literal)|+,)*) => {
        /// A function or a variable that every supported interpreter exports.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[expect(missing_docs, reason = "the names are in the list")]
        pub enum Symbol { $($variant,)* }

        impl Symbol {
            /// For each in order, the names that it has had.
            pub const NAMES: &[&[&str]] = &[$(&[$($name),+],)*];
            /// How many there are.
            pub const COUNT: usize = Self::NAMES.len();
        }
    };
}

symbols! {
    IsInitialized = "Py_IsInitialized",
    MainInterpreter = "PyInterpreterState_Main",
    InterpreterDict = "PyInterpreterState_GetDict",
    GetEvaluator = "_PyInterpreterState_GetEvalFrameFunc",
    DefaultEvaluator = "_PyEval_EvalFrameDefault",
    CurrentThread = "PyThreadState_Get",
    RequestExtra = "PyUnstable_Eval_RequestCodeExtraIndex" | "_PyEval_RequestCodeExtraIndex",
    SetExtra = "PyUnstable_Code_SetExtra" | "_PyCode_SetExtra",
    LineOf = "PyCode_Addr2Line",
    SystemObject = "PySys_GetObject",
    CallMethod = "PyObject_CallMethod",
    GetAttribute = "PyObject_GetAttrString",
    PlainAttribute = "_PyObject_GenericGetAttrWithDict",
    ClassAttribute = "_PyType_Lookup",
    IsSubclass = "PyType_IsSubtype",
    GetItem = "PyDict_GetItem",
    SetItem = "PyDict_SetItem",
    NewFunction = "PyCMethod_New",
    NewString = "PyUnicode_FromStringAndSize",
    Intern = "PyUnicode_InternInPlace",
    NewInteger = "PyLong_FromLong",
    IntegerValue = "PyLong_AsLongLongAndOverflow",
    Retain = "Py_IncRef",
    Release = "Py_DecRef",
    PendingError = "PyErr_Occurred",
    ClearError = "PyErr_Clear",
    FetchError = "PyErr_Fetch",
    RestoreError = "PyErr_Restore",
    None = "_Py_NoneStruct",
    BoolClass = "PyBool_Type",
    FloatClass = "PyFloat_Type",
    CellClass = "PyCell_Type",
    CodeClass = "PyCode_Type",
    CoroutineClass = "PyCoro_Type",
    SlotClass = "PyMemberDescr_Type",
}
