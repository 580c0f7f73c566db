//! What a callback sees of a call.

use slowcall_intercept::stubs::Registers;
use slowcall_protocol::Invocation;

/// A call that is about to run.
#[derive(Debug)]
#[repr(transparent)]
pub struct Entry(Invocation);

/// A call that has just returned.
#[derive(Debug)]
#[repr(transparent)]
pub struct Return(Invocation);

macro_rules! common {
    ($view:ident) => {
        impl $view {
            /// `invocation` must have registers.
            pub(super) fn of(invocation: &mut Invocation) -> &mut Self {
                // SAFETY: the type is transparent.
                unsafe { &mut *std::ptr::from_mut(invocation).cast() }
            }

            fn registers(&self) -> &Registers {
                // SAFETY: they are on the stack of the hook that is calling us.
                unsafe { &*self.0.registers.cast() }
            }

            fn registers_mut(&mut self) -> &mut Registers {
                // SAFETY: as above, and the hook does not use them meanwhile.
                unsafe { &mut *self.0.registers.cast() }
            }

            /// The address of the function, in a [`Listener`](super::Listener).
            pub fn function(&self) -> usize {
                self.0.function
            }

            /// Where the call returns to.
            pub fn return_address(&self) -> usize {
                self.0.return_address
            }

            /// How many hooked calls are open above it.
            pub fn depth(&self) -> usize {
                self.0.depth
            }

            /// The program's `errno`. Whatever a callback does to the real one is undone.
            pub fn errno(&self) -> i32 {
                self.0.errno
            }

            /// Sets the `errno` that the program will see.
            pub fn set_errno(&mut self, errno: i32) {
                self.0.errno = errno;
            }
        }
    };
}
common!(Entry);
common!(Return);

impl Entry {
    /// An integer or pointer argument, in ABI order. Bits above a narrow argument may be garbage.
    ///
    /// # Panics
    /// Past the sixth, or on aarch64 the eighth. Those are [on the stack](Self::stack_argument).
    pub fn argument(&self, index: usize) -> usize {
        self.registers().arguments[index]
    }

    /// Changes such an argument.
    ///
    /// # Safety
    /// The call must be sound with the new value.
    pub unsafe fn set_argument(&mut self, index: usize, value: usize) {
        self.registers_mut().arguments[index] = value;
    }

    /// The address of a word that is passed on the stack, to read or to change. The first such argument is word zero.
    pub fn stack_argument(&self, word: usize) -> *mut usize {
        (self.0.slot as *mut usize).wrapping_add(1 + word)
    }

    /// One of the first eight `double` arguments.
    pub fn float_argument(&self, index: usize) -> f64 {
        self.registers().float_argument(index).map_or(f64::NAN, f64::from_bits)
    }

    /// Changes such an argument.
    ///
    /// # Safety
    /// The function must take a `double` there.
    pub unsafe fn set_float_argument(&mut self, index: usize, value: f64) {
        self.registers_mut().set_float_argument(index, value.to_bits());
    }
}

impl Return {
    /// The integer or pointer result.
    pub fn value(&self) -> usize {
        self.registers().result
    }

    /// Changes it.
    ///
    /// # Safety
    /// The caller must be sound with the new value.
    pub unsafe fn set_value(&mut self, value: usize) {
        self.registers_mut().result = value;
    }

    /// The `double` result.
    pub fn float_value(&self) -> f64 {
        self.registers().float_argument(0).map_or(f64::NAN, f64::from_bits)
    }

    /// Changes it.
    ///
    /// # Safety
    /// The function must return a `double`.
    pub unsafe fn set_float_value(&mut self, value: f64) {
        self.registers_mut().set_float_argument(0, value.to_bits());
    }
}
