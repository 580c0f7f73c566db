//! A frame as a `with` block. Its `__enter__` and `__exit__` are written against the C API.
//!
//! A `with` statement binds both methods afresh each time, which costs more than timing the block. So they are
//! descriptors that hand out methods bound once.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;
use std::sync::Arc;

use pyo3::exceptions::PyTypeError;
use pyo3::ffi::{self, PyMethodDef, PyMethodDefPointer, PyObject};
use pyo3::prelude::*;

use crate::caller;
use crate::stack::{self, Named};

/// A context manager that makes its block a frame. It can be reused, nested and shared between threads.
#[pyclass(frozen, module = "slowcall")]
pub struct Frame {
    pub named: Arc<Named>,
    describe: Option<Py<PyAny>>,
    /// Its `__enter__` and `__exit__`, if it is likely to be reused. They are bound to a twin, which avoids a cycle.
    methods: Option<[Py<PyAny>; 2]>,
}

impl Frame {
    /// One without a description, whose methods are bound once and for all.
    pub fn reusable(py: Python, named: Named) -> PyResult<Bound<Self>> {
        let named = Arc::new(named);
        let twin = Bound::new(py, Self { named: Arc::clone(&named), describe: None, methods: None })?;
        Bound::new(py, Self { named, describe: None, methods: Some(bind(&twin)?) })
    }

    /// The same frame with a description.
    pub fn described<'py>(&self, py: Python<'py>, describe: Py<PyAny>) -> PyResult<Bound<'py, Self>> {
        Bound::new(py, Self { named: Arc::clone(&self.named), describe: Some(describe), methods: None })
    }
}

#[pymethods]
impl Frame {
    fn __traverse__(&self, visit: pyo3::PyVisit) -> Result<(), pyo3::PyTraverseError> {
        visit.call(&self.describe)
    }
}

const NAMES: [&CStr; 2] = [c"__enter__", c"__exit__"];

struct Methods([PyMethodDef; 2]);

// SAFETY: nothing writes to them, and they point only at constants.
unsafe impl Sync for Methods {}

static METHODS: Methods = Methods([
    PyMethodDef {
        ml_name: NAMES[0].as_ptr(),
        ml_meth: PyMethodDefPointer { PyCFunction: enter },
        ml_flags: ffi::METH_NOARGS,
        ml_doc: c"Opens the frame.".as_ptr(),
    },
    PyMethodDef {
        ml_name: NAMES[1].as_ptr(),
        ml_meth: PyMethodDefPointer { PyCFunctionFast: exit },
        ml_flags: ffi::METH_FASTCALL,
        ml_doc: c"Closes the frame.".as_ptr(),
    },
]);

/// Gives [`Frame`] the two methods.
pub fn install(py: Python) -> PyResult<()> {
    for (name, get) in NAMES.into_iter().zip([get::<0> as ffi::descrgetfunc, get::<1>]) {
        let slot = |slot, pfunc| ffi::PyType_Slot { slot, pfunc };
        let mut slots = [slot(ffi::Py_tp_descr_get, get as *mut c_void), slot(0, null_mut())];
        let mut spec = ffi::PyType_Spec {
            name: c"slowcall._native.BlockMethod".as_ptr(),
            basicsize: size_of::<PyObject>() as i32,
            itemsize: 0,
            flags: ffi::Py_TPFLAGS_DEFAULT as u32,
            slots: slots.as_mut_ptr(),
        };
        // SAFETY: the slots end with a zero, the name is static, and the result is a new reference or null.
        let class = unsafe { Bound::from_owned_ptr_or_err(py, ffi::PyType_FromSpec(&mut spec)) }?;
        py.get_type::<Frame>().setattr(name.to_string_lossy(), class.call0()?)?;
    }
    Ok(())
}

fn definition(index: usize) -> *mut PyMethodDef {
    std::ptr::from_ref(&METHODS.0[index]).cast_mut()
}

/// The methods of `frame`, for another that is just like it to hand out.
fn bind(frame: &Bound<Frame>) -> PyResult<[Py<PyAny>; 2]> {
    // SAFETY: the definition is static, and the result is a new reference or null.
    let bind = |index| unsafe {
        Bound::from_owned_ptr_or_err(frame.py(), ffi::PyCFunction_NewEx(definition(index), frame.as_ptr(), null_mut()))
    };
    Ok([bind(0)?.unbind(), bind(1)?.unbind()])
}

unsafe extern "C" fn get<const INDEX: usize>(
    _: *mut PyObject,
    object: *mut PyObject,
    _: *mut PyObject,
) -> *mut PyObject {
    // SAFETY: the interpreter calls it attached, with a live object or null. The definition is static.
    unsafe {
        let py = Python::assume_attached();
        match Borrowed::from_ptr_or_opt(py, object).and_then(|object| object.cast_exact::<Frame>().ok()) {
            Some(frame) => match &frame.get().methods {
                Some(methods) => methods[INDEX].clone_ref(py).into_ptr(),
                None => ffi::PyCFunction_NewEx(definition(INDEX), object, null_mut()),
            },
            None => ffi::PyDescr_NewMethod(py.get_type::<Frame>().as_type_ptr(), definition(INDEX)),
        }
    }
}

unsafe extern "C" fn enter(this: *mut PyObject, _: *mut PyObject) -> *mut PyObject {
    // SAFETY: the interpreter calls it attached, and it is only ever bound to a frame.
    let frame = unsafe { Borrowed::from_ptr(Python::assume_attached(), this).cast_unchecked::<Frame>() };
    stack::open(frame.py(), &frame.get().named, true);
    frame.py().None().into_ptr()
}

unsafe extern "C" fn exit(this: *mut PyObject, arguments: *mut *mut PyObject, count: ffi::Py_ssize_t) -> *mut PyObject {
    // SAFETY: as in `enter`.
    let frame = unsafe { Borrowed::from_ptr(Python::assume_attached(), this).cast_unchecked::<Frame>() };
    let py = frame.py();
    let Frame { named, describe, .. } = frame.get();
    if count != 3 {
        caller::attached(py, |py| {
            PyTypeError::new_err("__exit__ takes an exception's type, value and traceback").restore(py)
        });
        return null_mut();
    }
    let call_text = || {
        caller::attached(py, |py| {
            caller::call_text(py, &named.profiler, || {
                describe.as_ref().map(|describe| caller::evaluate(describe.bind(py)))
            })
        })
    };
    // SAFETY: there are three arguments.
    stack::close_block(py, named, unsafe { *arguments != ffi::Py_None() }, call_text);
    py.None().into_ptr()
}
