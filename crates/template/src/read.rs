//! What a template asks the recorder to capture.

/// What to capture for one hole.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Read {
    /// The number itself, or the address of the text or bytes.
    pub value: Value,
    /// What to do with the value.
    pub shape: Shape,
    /// The bits of a scalar that hold the number; the rest may be garbage. They are contiguous.
    pub mask: u64,
    /// How to coarsen what was captured, so that similar calls share a key.
    pub transform: Option<Transform>,
}

/// What follows the `|` in a hole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Transform {
    /// Each run of ASCII digits in a text becomes one `?`.
    Digits,
    /// Only the highest set bit of a number is kept, which gives its bucket's lower bound. Negative numbers thus share
    /// one bucket.
    Pow2,
}

/// The mask of a number that fills this many low bytes, from 1 to 8.
pub(crate) fn low_bytes(bytes: u8) -> u64 {
    u64::MAX >> (64 - 8 * bytes)
}

impl Read {
    /// A read of all 64 bits, with no transform.
    pub fn new(value: Value, shape: Shape) -> Self {
        Self { value, shape, mask: u64::MAX, transform: None }
    }

    /// A captured scalar, masked and transformed: what to group by. Applying this twice changes nothing.
    pub fn scalar_key(&self, bits: u64) -> u64 {
        let bits = bits & self.mask;
        match (self.transform, bits.checked_ilog2()) {
            (Some(Transform::Pow2), Some(highest)) => 1 << highest,
            _ => bits,
        }
    }

    /// A captured text, transformed: what to group by. Applying this twice changes nothing.
    pub fn text_key(&self, text: &[u8]) -> Vec<u8> {
        let mut key = text.to_vec();
        if self.transform == Some(Transform::Digits) {
            key.dedup_by(|next, kept| next.is_ascii_digit() && kept.is_ascii_digit());
            key.iter_mut().filter(|byte| byte.is_ascii_digit()).for_each(|digit| *digit = b'?');
        }
        key
    }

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

impl Value {
    /// The base itself.
    pub fn new(base: Base) -> Self {
        Self { base, steps: Vec::new() }
    }

    /// This value after one more step. Adjacent offsets are merged.
    #[must_use]
    pub fn then(mut self, mut step: Step) -> Self {
        if let (Step::Add(offset), Some(&Step::Add(earlier))) = (step, self.steps.last()) {
            self.steps.pop();
            step = Step::Add(earlier.wrapping_add(offset));
        }
        self.steps.extend(Some(step).filter(|&step| step != Step::Add(0)));
        self
    }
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
    /// Replace the address of a libc++ string by that of its characters.
    LibcxxCharacters(LibcxxLayout),
    /// Replace the address of a libc++ string by its length.
    LibcxxLength(LibcxxLayout),
    /// Replace the address of two pointers by the number of items between them.
    CountBetween {
        /// An item's size in bytes.
        item_size: u64,
    },
}

/// The order of the words of a libc++ string that is too long to hold its characters itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LibcxxLayout {
    /// Capacity, length, pointer.
    Standard,
    /// Pointer, length, capacity.
    Alternate,
}
