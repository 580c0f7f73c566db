//! What every call of a decorated function runs, written against the C API.
//!
//! The function's wrapper is `return end_call(begin_call(decoration), function(...))`, so no native frame is on the
//! stack during the call. The open call is an object that lives only on the interpreter's value stack. Whatever
//! exception passes through the wrapper drops it, and that ends the call as unwound.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering};

use pyo3::exceptions::PyTypeError;
use pyo3::ffi::{self, Py_ssize_t, PyMethodDef, PyMethodDefPointer, PyObject, PyTypeObject};
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple, PyType};
use pyo3::{PyTraverseError, PyVisit};
use slowcall::__private::CallText;
use slowcall::Guard;

use crate::frames::FrameProfiler;
use crate::stack::{self, Named, Placeholders};
use crate::{c_stack, caller};

/// The frame of a decorated function, and how its calls are described.
#[pyclass(frozen, module = "slowcall._native")]
pub struct Decoration {
    pub named: Arc<Named>,
    profiler: Py<FrameProfiler>,
    name: Py<PyString>,
    /// Takes the tuple of the values of the wrapper's parameters.
    describe: Option<Py<PyAny>>,
}

impl Decoration {
    /// The description and the stack of a worst call.
    pub fn call_text<'py>(&self, py: Python<'py>, values: Option<&Bound<'py, PyAny>>) -> CallText {
        caller::call_text(py, &self.named.profiler, || Some(self.describe.as_ref()?.bind(py).call1((values?,))))
    }
}

#[pymethods]
impl Decoration {
    #[new]
    fn new(profiler: Py<FrameProfiler>, name: Bound<PyString>, describe: Option<Py<PyAny>>) -> PyResult<Self> {
        let named = Arc::clone(&profiler.get().undescribed(&name)?.get().named);
        Ok(Self { named, profiler, name: name.unbind(), describe })
    }

    /// For picklers that send a function by value, as cloudpickle does.
    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyType>, Bound<'py, PyTuple>)> {
        Ok((py.get_type::<Self>(), (&self.profiler, &self.name, &self.describe).into_pyobject(py)?))
    }

    fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        visit.call(&self.describe)
    }
}

/// It is touched only while its thread is attached, which is what the lifetimes stand for.
struct OpenCall {
    guard: Guard,
    /// Closed after the guard.
    placeholders: Placeholders,
    decoration: Bound<'static, Decoration>,
    values: Option<Bound<'static, PyAny>>,
    thread_key: usize,
}

impl OpenCall {
    #[inline]
    fn finish(self, is_unwound: bool) {
        let Self { guard, placeholders, decoration, values, thread_key } = self;
        if thread_key != c_stack::thread_key() {
            // The remains of a dead thread are being freed. Its frames are not this thread's to close.
            return std::mem::forget((guard, placeholders));
        }
        guard.finish(is_unwound, || {
            caller::attached(decoration.py(), |py| decoration.get().call_text(py, values.as_ref()))
        });
        drop(placeholders);
    }
}

#[repr(C)]
struct CallObject {
    base: PyObject,
    /// Taken when the call ends.
    call: Option<OpenCall>,
}

static CALL_TYPE: AtomicPtr<PyTypeObject> = AtomicPtr::new(null_mut());

/// Adds `Decoration`, `begin_call` and `end_call`.
pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Decoration>()?;
    let mut slots = [
        ffi::PyType_Slot { slot: ffi::Py_tp_dealloc, pfunc: drop_call as *mut c_void },
        ffi::PyType_Slot { slot: 0, pfunc: null_mut() },
    ];
    let mut spec = ffi::PyType_Spec {
        name: c"slowcall._native.OpenCall".as_ptr(),
        basicsize: size_of::<CallObject>() as i32,
        itemsize: 0,
        flags: (ffi::Py_TPFLAGS_DEFAULT | ffi::Py_TPFLAGS_DISALLOW_INSTANTIATION) as u32,
        slots: slots.as_mut_ptr(),
    };
    // SAFETY: the slots end with a zero, the name is static, and the result is a new reference or null.
    let class = unsafe { Bound::from_owned_ptr_or_err(module.py(), ffi::PyType_FromSpec(&mut spec)) }?;
    CALL_TYPE.store(class.into_ptr().cast(), Ordering::Relaxed);
    add_function(module, c"begin_call", begin_call)?;
    add_function(module, c"end_call", end_call)
}

fn add_function(module: &Bound<PyModule>, name: &'static CStr, function: ffi::PyCFunctionFast) -> PyResult<()> {
    let definition = Box::leak(Box::new(PyMethodDef {
        ml_name: name.as_ptr(),
        ml_meth: PyMethodDefPointer { PyCFunctionFast: function },
        ml_flags: ffi::METH_FASTCALL,
        ml_doc: std::ptr::null(),
    }));
    let module_name = module.name()?;
    // SAFETY: the definition is never freed, and the result is a new reference or null.
    let function = unsafe {
        let function = ffi::PyCFunction_NewEx(definition, module.as_ptr(), module_name.as_ptr());
        Bound::from_owned_ptr_or_err(module.py(), function)
    };
    module.add(name.to_string_lossy(), function?)
}

#[cold]
fn raise(py: Python, error: PyErr) -> *mut PyObject {
    caller::attached(py, |py| error.restore(py));
    null_mut()
}

/// `begin_call(decoration[, values])`
unsafe extern "C" fn begin_call(_: *mut PyObject, arguments: *mut *mut PyObject, count: Py_ssize_t) -> *mut PyObject {
    // SAFETY: the interpreter calls it attached.
    let py: Python<'static> = unsafe { Python::assume_attached() };
    // SAFETY: there are `count` live arguments.
    let argument = |index| (index < count).then(|| unsafe { Bound::from_borrowed_ptr(py, *arguments.offset(index)) });
    let Some(Ok(decoration)) = argument(0).map(Bound::cast_into_exact::<Decoration>) else {
        return raise(py, PyTypeError::new_err("begin_call takes a decoration"));
    };
    if let Err(error) = c_stack::check() {
        return raise(py, error);
    }
    // SAFETY: `register` has made the type.
    let object = unsafe { ffi::PyType_GenericAlloc(CALL_TYPE.load(Ordering::Relaxed), 0) };
    if object.is_null() {
        return object;
    }
    let values = argument(1);
    let Named { profiler, frame } = &*decoration.get().named;
    stack::note_call(profiler);
    let placeholders = Placeholders::new(py, profiler);
    let guard = profiler.scope(frame);
    let call = OpenCall { guard, placeholders, decoration, values, thread_key: c_stack::thread_key() };
    // SAFETY: the object has the size of a `CallObject`, and nothing else refers to it yet.
    unsafe { (&raw mut (*object.cast::<CallObject>()).call).write(Some(call)) };
    object
}

/// `end_call(call, result)`, which gives `result`.
unsafe extern "C" fn end_call(_: *mut PyObject, arguments: *mut *mut PyObject, count: Py_ssize_t) -> *mut PyObject {
    // SAFETY: the interpreter calls it attached, with `count` live arguments. Only `begin_call` makes objects of that
    // type.
    unsafe {
        if count != 2 || ffi::Py_TYPE(*arguments) != CALL_TYPE.load(Ordering::Relaxed) {
            return raise(
                Python::assume_attached(),
                PyTypeError::new_err("end_call takes an open call and its result"),
            );
        }
        if let Some(call) = (*(*arguments).cast::<CallObject>()).call.take() {
            call.finish(false);
        }
        ffi::Py_NewRef(*arguments.add(1))
    }
}

unsafe extern "C" fn drop_call(object: *mut PyObject) {
    // SAFETY: the interpreter calls it attached and once, for an object that `begin_call` allocated. Such an object
    // holds a reference to its type.
    unsafe {
        if let Some(call) = (*object.cast::<CallObject>()).call.take() {
            finish_unwound(call);
        }
        let class = ffi::Py_TYPE(object);
        ffi::PyObject_Free(object.cast());
        ffi::Py_DECREF(class.cast());
    }
}

/// The exception is set aside meanwhile, since a description runs Python code.
#[cold]
#[allow(deprecated, reason = "the functions that replace these need Python 3.12")]
fn finish_unwound(call: OpenCall) {
    let [mut kind, mut value, mut trace] = [null_mut(); 3];
    // SAFETY: the thread is attached while it has an open call, and the three references are given back once.
    unsafe {
        ffi::PyErr_Fetch(&raw mut kind, &raw mut value, &raw mut trace);
        call.finish(true);
        ffi::PyErr_Restore(kind, value, trace);
    }
}
