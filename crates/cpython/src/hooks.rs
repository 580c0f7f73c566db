//! What only code inside the interpreter needs to know of it. `tests/headers.rs` checks every number.

use crate::recognise::Version;

/// The offsets and numbers that hooks use, beside a [`Layout`](crate::Layout).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HookLayout {
    /// In a code object, a pointer to a count and then that many words, which tools keep there.
    pub code_extra: u64,
    /// In a frame, an `int` that counts its locals and the values on its stack.
    pub frame_stack_count: Option<u64>,
    /// In a frame, a pointer to the end of its stack.
    pub frame_stack_end: Option<u64>,
    /// A coroutine's frame.
    pub coroutine_frame: u64,
    /// In a coroutine, a signed byte that is negative unless it is running or done.
    pub coroutine_state: u64,
    /// A function's code object.
    pub function_code: u64,
    /// A function's globals.
    pub function_globals: u64,
    /// A float's value.
    pub float_value: u64,
    /// A list's pointer to its items.
    pub list_items: u64,
    /// A dictionary's pointer to its keys.
    pub dict_keys: u64,
    /// In those keys, a byte that is zero unless all are exactly `str`.
    pub keys_kind: u64,
    /// In those keys, a byte that is the binary logarithm of the size of their indices.
    pub keys_index_bits: u64,
    /// Those indices, after which come the entries: a key and a value each, if all keys are `str`.
    pub keys_indices: u64,
    /// The size of a type's instances without their items.
    pub class_basic_size: u64,
    /// The size of each of those items.
    pub class_item_size: u64,
    /// A type's own dictionary.
    pub class_dict: u64,
    /// In a type, the offset at which its instances keep their dictionaries.
    pub class_dict_offset: u64,
    /// A type's `__mro__`.
    pub class_order: u64,
    /// A type's `__get__`.
    pub class_getter: u64,
    /// In a type, the offset at which its instances keep the function that calls them.
    pub class_vectorcall_offset: u64,
    /// The type that a descriptor belongs to.
    pub descriptor_class: u64,
    /// A slot's descriptor's pointer to its definition.
    pub descriptor_member: u64,
    /// In that definition, an `int` for the slot's C type.
    pub member_type: u64,
    /// In that definition, the slot's offset.
    pub member_offset: u64,
    /// `None` before `sys.monitoring`.
    pub events: Option<Events>,
}

/// The bits of `sys.monitoring.events`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is the event of that name with `PY_` before it")]
pub struct Events {
    pub start: u32,
    pub resume: u32,
    pub returned: u32,
    pub yielded: u32,
    pub unwind: u32,
    pub throw: u32,
}

/// Where an object keeps its dictionary, if its type has [`class_flags::MANAGED_DICT`].
pub const MANAGED_DICT_OFFSET: isize = -24;

/// In 3.11, the instruction at which a generator or a coroutine stands before its first step.
pub const RETURN_GENERATOR: u8 = 75;
/// In 3.11, the instruction at which a suspended one stands.
pub const YIELD_VALUE: u8 = 86;

const PYTHON_3_11: HookLayout = HookLayout {
    code_extra: 176,
    frame_stack_count: Some(64),
    frame_stack_end: None,
    coroutine_frame: 80,
    coroutine_state: 75,
    function_code: 48,
    function_globals: 16,
    float_value: 16,
    list_items: 24,
    dict_keys: 32,
    keys_kind: 10,
    keys_index_bits: 9,
    keys_indices: 32,
    class_basic_size: 32,
    class_item_size: 40,
    class_dict: 264,
    class_dict_offset: 288,
    class_order: 344,
    class_getter: 272,
    class_vectorcall_offset: 56,
    descriptor_class: 16,
    descriptor_member: 40,
    member_type: 8,
    member_offset: 16,
    events: None,
};

const EVENTS: Events = Events { start: 1, resume: 2, returned: 4, yielded: 8, unwind: 1 << 12, throw: 1 << 13 };

const PYTHON_3_12: HookLayout =
    HookLayout { code_extra: 184, coroutine_frame: 72, coroutine_state: 67, events: Some(EVENTS), ..PYTHON_3_11 };

const PYTHON_3_13: HookLayout = HookLayout { code_extra: 192, ..PYTHON_3_12 };

const PYTHON_3_14: HookLayout = HookLayout {
    code_extra: 200,
    frame_stack_count: None,
    frame_stack_end: Some(64),
    events: Some(Events { unwind: 1 << 13, throw: 1 << 14, ..EVENTS }),
    ..PYTHON_3_13
};

impl Version {
    /// There is one for each version that has a [`Version::layout`].
    pub const fn hook_layout(self) -> Option<&'static HookLayout> {
        match self.minor() {
            _ if self.layout().is_none() => None,
            11 => Some(&PYTHON_3_11),
            12 => Some(&PYTHON_3_12),
            13 => Some(&PYTHON_3_13),
            14 => Some(&PYTHON_3_14),
            _ => None,
        }
    }
}

/// The bits of a code object's flags.
pub mod code_flags {
    /// It is a function's, rather than the body of a module or a class.
    pub const FUNCTION: u32 = 1;
    /// It takes `*args`.
    pub const MORE_POSITIONAL: u32 = 4;
    /// It takes `**kwargs`.
    pub const MORE_KEYWORDS: u32 = 8;
    /// It is an `async def` without `yield`.
    pub const COROUTINE: u32 = 0x80;
    /// It is a generator, a coroutine or an asynchronous generator.
    pub const SUSPENDS: u32 = 0x20 | COROUTINE | 0x200;
}

/// The bits of a type's flags.
#[expect(missing_docs, reason = "the rest say which built-in type it derives from")]
pub mod class_flags {
    /// Its instances keep their dictionaries before their heads.
    pub const MANAGED_DICT: u64 = 1 << 4;
    /// Python code did not define it, and can't change it.
    pub const IMMUTABLE: u64 = 1 << 8;
    /// It has been set up.
    pub const READY: u64 = 1 << 12;
    pub const INT: u64 = 1 << 24;
    pub const LIST: u64 = 1 << 25;
    pub const TUPLE: u64 = 1 << 26;
    pub const BYTES: u64 = 1 << 27;
    pub const STR: u64 = 1 << 28;
    pub const DICT: u64 = 1 << 29;
}

/// Whether code with these flags and this qualified name is a function to users. A comprehension is none.
pub fn is_function(flags: u32, name: &[u8]) -> bool {
    flags & code_flags::FUNCTION != 0 && (name.last() != Some(&b'>') || name.ends_with(b"<lambda>"))
}
