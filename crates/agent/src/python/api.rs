//! The interpreter's C API. Every method needs the GIL, and none runs Python code unless it says so.

use core::ffi::{CStr, c_char, c_int, c_long};
use core::num::NonZeroUsize;

use slowcall_cpython::Layout;
use slowcall_cpython::hooks::HookLayout;
use slowcall_protocol::python::Symbol;

use crate::state::thread::Thread;

/// A Python object. One is made only from a reference that the interpreter holds, and used only while that lasts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Object(pub NonZeroUsize);

impl Object {
    pub fn at(address: usize) -> Option<Self> {
        NonZeroUsize::new(address).map(Self)
    }

    pub fn address(self) -> usize {
        self.0.get()
    }
}

/// One interpreter's exports and layout.
pub struct Api {
    pub symbols: [u64; Symbol::COUNT],
    pub layout: Layout,
    pub hooks: HookLayout,
}

/// Calls an export, whose signature is given. Whatever that calls in turn is not recorded as the program's work.
macro_rules! call {
    ($api:expr, $symbol:ident: $signature:ty, $($argument:expr),*) => {{
        let address = $api.address(Symbol::$symbol);
        // SAFETY: the controller found this export, which has this signature in every supported version.
        Thread::current().call_out(|| unsafe { core::mem::transmute::<usize, $signature>(address)($($argument),*) })
    }};
}

pub type FreeExtra = extern "C" fn(usize);

impl Api {
    #[inline(always)]
    pub fn address(&self, symbol: Symbol) -> usize {
        self.symbols[symbol as usize] as usize
    }

    /// Whether an object is the exported variable.
    #[inline(always)]
    pub fn is(&self, object: Object, symbol: Symbol) -> bool {
        object.address() == self.address(symbol)
    }

    /// The address of the calling thread's state.
    #[inline(always)]
    pub fn current_thread(&self) -> usize {
        call!(self, CurrentThread: extern "C" fn() -> usize,)
    }

    /// The dictionary that the main interpreter keeps for tools, which Python code can't reach.
    pub fn tools_dict(&self) -> Option<Object> {
        let interpreter = call!(self, MainInterpreter: extern "C" fn() -> usize,);
        call!(self, InterpreterDict: extern "C" fn(usize) -> Option<Object>, interpreter)
    }

    /// Asks for a word in every code object. `free` gets that word, even if it is zero, when the code goes.
    pub fn request_extra(&self, free: FreeExtra) -> Option<usize> {
        usize::try_from(call!(self, RequestExtra: extern "C" fn(FreeExtra) -> isize, free)).ok()
    }

    pub fn set_extra(&self, code: Object, index: usize, word: usize) -> Option<()> {
        self.checked(call!(self, SetExtra: extern "C" fn(Object, usize, usize) -> c_int, code, index, word))
    }

    /// The line of the instruction at a byte offset.
    pub fn line_of(&self, code: Object, offset: c_int) -> Option<u32> {
        u32::try_from(call!(self, LineOf: extern "C" fn(Object, c_int) -> c_int, code, offset)).ok()
    }

    /// An attribute of `sys`.
    pub fn system_object(&self, name: &CStr) -> Option<Object> {
        call!(self, SystemObject: extern "C" fn(*const c_char) -> Option<Object>, name.as_ptr())
    }

    /// Calls a function of a built-in module, which may run audit hooks. `format` has an `n` for each number among the
    /// arguments, and an `O` for each object. The result is a new reference.
    pub fn call_method(&self, module: Object, name: &CStr, format: &CStr, arguments: [usize; 3]) -> Option<Object> {
        type Variadic = unsafe extern "C" fn(Object, *const c_char, *const c_char, ...) -> Option<Object>;
        let [first, second, third] = arguments;
        self.or_clear(call!(self, CallMethod: Variadic, module, name.as_ptr(), format.as_ptr(), first, second, third))
    }

    /// A new reference to an attribute of a built-in module.
    pub fn module_attribute(&self, module: Object, name: &CStr) -> Option<Object> {
        type Get = extern "C" fn(Object, *const c_char) -> Option<Object>;
        self.or_clear(call!(self, GetAttribute: Get, module, name.as_ptr()))
    }

    /// An attribute that the object or its class holds. The class must have no descriptor of the program's for it.
    pub fn plain_attribute(&self, object: Object, name: Object) -> Option<Object> {
        type Get = extern "C" fn(Object, Object, usize, c_int) -> Option<Object>;
        let value = self.or_clear(call!(self, PlainAttribute: Get, object, name, 0, 1))?;
        self.release(value);
        Some(value)
    }

    /// What a class or one of its bases defines under a name. No exception may be pending.
    pub fn class_attribute(&self, class: Object, name: Object) -> Option<Object> {
        call!(self, ClassAttribute: extern "C" fn(Object, Object) -> Option<Object>, class, name)
    }

    pub fn is_subclass(&self, class: Object, base: Object) -> bool {
        call!(self, IsSubclass: extern "C" fn(Object, Object) -> c_int, class, base) != 0
    }

    /// It compares keys, which runs no Python code while all are exactly `str`.
    pub fn item(&self, dict: Object, key: Object) -> Option<Object> {
        call!(self, GetItem: extern "C" fn(Object, Object) -> Option<Object>, dict, key)
    }

    pub fn set_item(&self, dict: Object, key: Object, value: Object) -> Option<()> {
        self.checked(call!(self, SetItem: extern "C" fn(Object, Object, Object) -> c_int, dict, key, value))
    }

    /// A new built-in function. `definition` is the address of a `PyMethodDef` that lasts for ever.
    pub fn new_function(&self, definition: usize) -> Option<Object> {
        type New = extern "C" fn(usize, usize, usize, usize) -> Option<Object>;
        self.or_clear(call!(self, NewFunction: New, definition, 0, 0, 0))
    }

    /// A new reference to the one string that has this text, and that code objects use as a name.
    pub fn new_name(&self, text: &str) -> Option<Object> {
        type New = extern "C" fn(*const u8, usize) -> Option<Object>;
        let mut name = self.or_clear(call!(self, NewString: New, text.as_ptr(), text.len()))?;
        call!(self, Intern: extern "C" fn(&mut Object), &mut name);
        Some(name)
    }

    pub fn new_integer(&self, number: c_long) -> Option<Object> {
        self.or_clear(call!(self, NewInteger: extern "C" fn(c_long) -> Option<Object>, number))
    }

    /// The value of an `int`, if it fits.
    #[inline(always)]
    pub fn integer_value(&self, integer: Object) -> Option<i64> {
        let mut overflow = 0;
        let value = call!(self, IntegerValue: extern "C" fn(Object, &mut c_int) -> i64, integer, &mut overflow);
        (overflow == 0).then_some(value)
    }

    pub fn retain(&self, object: Object) -> Object {
        call!(self, Retain: extern "C" fn(Object), object);
        object
    }

    pub fn release(&self, object: Object) {
        call!(self, Release: extern "C" fn(Object), object);
    }

    /// The class of the exception that is being raised.
    pub fn pending_error(&self) -> Option<Object> {
        call!(self, PendingError: extern "C" fn() -> Option<Object>,)
    }

    /// Puts the exception that is being raised aside while `work` runs.
    pub fn without_error(&self, work: impl FnOnce()) {
        let [mut class, mut value, mut traceback] = [0; 3];
        type Fetch = extern "C" fn(&mut usize, &mut usize, &mut usize);
        call!(self, FetchError: Fetch, &mut class, &mut value, &mut traceback);
        work();
        call!(self, RestoreError: extern "C" fn(usize, usize, usize), class, value, traceback);
    }

    fn checked(&self, status: c_int) -> Option<()> {
        self.or_clear((status == 0).then_some(()))
    }

    /// The program must never see an exception of ours.
    fn or_clear<T>(&self, result: Option<T>) -> Option<T> {
        if result.is_none() {
            call!(self, ClearError: extern "C" fn(),);
        }
        result
    }
}
