//! What a template asks the recorder to capture.

/// What to capture for one hole.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Read {
    /// The number itself, or the address of the text or bytes.
    pub value: Value,
    /// What to do with the value.
    pub shape: Shape,
}

impl Read {
    /// Whether it needs the return value or `errno`, and so can't be captured at entry.
    pub fn at_return(&self) -> bool {
        self.values().any(|value| matches!(value.base, Base::Return | Base::FloatReturn | Base::Errno))
    }

    /// The value, then the length if there is one.
    pub fn values(&self) -> impl Iterator<Item = &Value> {
        let length = match &self.shape {
            Shape::Scalar => None,
            Shape::Text { length } => length.as_ref(),
            Shape::Bytes { length } => Some(length),
        };
        std::iter::once(&self.value).chain(length)
    }
}

/// What a value stands for.
///
/// A length is the low 32 bits of its value, taken as signed. A negative one means up to a NUL.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Shape {
    /// The value is what is shown.
    Scalar,
    /// The value points at text.
    Text {
        /// How many bytes. Without it, up to a NUL.
        length: Option<Value>,
    },
    /// The value points at binary data.
    Bytes {
        /// How many bytes.
        length: Value,
    },
}

/// A recipe for a `u64`: start from the base and apply each step in turn.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Value {
    /// Where to start.
    pub base: Base,
    /// At most [`MAX_STEPS`](crate::MAX_STEPS). No offset is zero, and no two are adjacent.
    pub steps: Vec<Step>,
}

/// Where a value starts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Base {
    /// An integer or pointer argument in ABI order, below [`MAX_ARGS`](crate::MAX_ARGS).
    Arg(u8),
    /// The low 64 bits of a floating-point argument register, below [`MAX_FLOAT_ARGS`](crate::MAX_FLOAT_ARGS).
    FloatArg(u8),
    /// The integer return register.
    Return,
    /// The low 64 bits of the floating-point return register.
    FloatReturn,
    /// The thread's `errno` at return.
    Errno,
    /// The address of the global variable with this name.
    GlobalAddress(String),
    /// A number written in the template.
    Constant(u64),
}

/// One operation on a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// Add an offset, wrapping.
    Add(i64),
    /// Replace an address by what is stored there, zero-extended.
    Load {
        /// 1, 2, 4 or 8.
        bytes: u8,
    },
}
