//! Reads objects of the built-in types from their memory, which runs no code at all.

use core::ffi::{CStr, c_char};

use slowcall_cpython::hooks::{MANAGED_DICT_OFFSET, class_flags};
use slowcall_protocol::python::Symbol;

use super::api::{Api, Object};

/// The field at `offset` in one of the interpreter's structures.
///
/// # Safety
/// A live structure with such a field must be at `address`.
#[inline(always)]
pub unsafe fn field<T: Copy>(address: usize, offset: u64) -> T {
    // SAFETY: the caller's promise.
    unsafe { (address.wrapping_add(offset as usize) as *const T).read() }
}

/// The characters of a `str`.
#[derive(Clone, Copy)]
pub enum Characters<'a> {
    Ascii(&'a [u8]),
    Narrow(&'a [u8]),
    Medium(&'a [u16]),
    Wide(&'a [u32]),
}

impl Characters<'_> {
    /// Its UTF-8, in which a lone surrogate is replaced.
    pub fn bytes(self) -> impl Iterator<Item = u8> {
        let at = move |index: usize| match self {
            Self::Ascii(units) | Self::Narrow(units) => units.get(index).map(|&unit| u32::from(unit)),
            Self::Medium(units) => units.get(index).map(|&unit| u32::from(unit)),
            Self::Wide(units) => units.get(index).copied(),
        };
        (0..usize::MAX).map_while(at).flat_map(|unit| {
            let mut bytes = [0; 4];
            let len = char::from_u32(unit).unwrap_or(char::REPLACEMENT_CHARACTER).encode_utf8(&mut bytes).len();
            bytes.into_iter().take(len)
        })
    }
}

impl Api {
    #[inline(always)]
    pub fn class_of(&self, object: Object) -> Object {
        // SAFETY: every object has a type.
        unsafe { field(object.address(), self.layout.object.class) }
    }

    #[inline(always)]
    pub fn is_exactly(&self, object: Object, class: Symbol) -> bool {
        self.is(self.class_of(object), class)
    }

    /// The [`class_flags`] of an object's type.
    #[inline(always)]
    pub fn flags_of(&self, object: Object) -> u64 {
        // SAFETY: it is a type.
        unsafe { field(self.class_of(object).address(), self.layout.object.class_flags) }
    }

    /// The name of a type.
    pub fn class_name(&self, class: Object) -> &[u8] {
        // SAFETY: every type has a name.
        unsafe { CStr::from_ptr(field::<*const c_char>(class.address(), self.layout.object.class_name)) }.to_bytes()
    }

    /// Whether exceptions of this class are how asyncio cancels a task.
    pub fn is_cancellation(&self, class: Object) -> bool {
        self.class_name(class) == b"CancelledError"
    }

    /// The length of bytes, a list, a tuple or a dictionary.
    #[inline(always)]
    pub fn len(&self, object: Object) -> Option<usize> {
        const SIZED: u64 = class_flags::BYTES | class_flags::LIST | class_flags::TUPLE | class_flags::DICT;
        // SAFETY: all four keep their length there.
        (self.flags_of(object) & SIZED != 0).then(|| unsafe { field(object.address(), self.layout.object.size) })
    }

    /// The items of a tuple or a list, some of which are missing while it is being built.
    #[inline(always)]
    pub fn items(&self, object: Object) -> &[Option<Object>] {
        let start = match self.flags_of(object) {
            flags if flags & class_flags::TUPLE != 0 => object.address() + self.layout.object.tuple_items as usize,
            // SAFETY: it is a list.
            flags if flags & class_flags::LIST != 0 => unsafe { field(object.address(), self.hooks.list_items) },
            _ => 0,
        };
        // SAFETY: that many items are there.
        unsafe { slice(start, self.len(object).unwrap_or(0)) }
    }

    pub fn bytes(&self, object: Object) -> Option<&[u8]> {
        let len = self.len(object).filter(|_| self.flags_of(object) & class_flags::BYTES != 0)?;
        // SAFETY: the bytes follow the object's head.
        Some(unsafe { slice(object.address() + self.layout.object.bytes as usize, len) })
    }

    pub fn float(&self, object: Object) -> Option<u64> {
        // SAFETY: it is a float.
        self.is_exactly(object, Symbol::FloatClass).then(|| unsafe { field(object.address(), self.hooks.float_value) })
    }

    #[inline(always)]
    pub fn characters(&self, object: Object) -> Option<Characters<'_>> {
        const COMPACT: u8 = 1 << 5;
        const ASCII: u8 = 1 << 6;
        if self.flags_of(object) & class_flags::STR == 0 {
            return None;
        }
        let layout = &self.layout.string;
        let address = object.address();
        // SAFETY: it is a string. One that is not compact has a pointer to its characters, which may still be null.
        unsafe {
            let state: u8 = field(address, layout.state);
            let len = field(address, layout.length);
            let start = match (state & COMPACT != 0, state & ASCII != 0) {
                (true, true) => address + layout.ascii as usize,
                (true, false) => address + layout.compact as usize,
                (false, _) => field(address, layout.compact),
            };
            match state >> 2 & 7 {
                1 if state & ASCII != 0 => Some(Characters::Ascii(slice(start, len))),
                1 => Some(Characters::Narrow(slice(start, len))),
                2 => Some(Characters::Medium(slice(start, len))),
                4 => Some(Characters::Wide(slice(start, len))),
                _ => None,
            }
        }
    }

    /// The value of a key in a dictionary, unless a key of another type could have its `__eq__` called.
    pub fn string_item(&self, dict: Object, key: Object) -> Option<Object> {
        self.has_only_strings(dict).then(|| self.item(dict, key))?
    }

    /// Whether it is a dictionary whose keys are all exactly `str`.
    fn has_only_strings(&self, dict: Object) -> bool {
        if self.flags_of(dict) & class_flags::DICT == 0 {
            return false;
        }
        // SAFETY: it is a dictionary.
        let keys: usize = unsafe { field(dict.address(), self.hooks.dict_keys) };
        // SAFETY: they are its keys.
        keys != 0 && unsafe { field::<u8>(keys, self.hooks.keys_kind) } != 0
    }

    /// Whether the search for an attribute meets only keys that are exactly `str`, in the object and in its classes.
    fn has_plain_names(&self, object: Object) -> bool {
        // SAFETY: it is a type.
        let order: Option<Object> = unsafe { field(self.class_of(object).address(), self.hooks.class_order) };
        let Some(order) = order else { return false };
        // SAFETY: they are types. From 3.12 a built-in one has no dictionary there.
        let dict_of = |class: &Object| unsafe { field::<Option<Object>>(class.address(), self.hooks.class_dict) };
        let shared = self.items(order).iter().flatten().filter_map(dict_of);
        shared.chain(self.own_dict(object)).all(|dict| self.has_only_strings(dict))
    }

    /// An object's `__dict__`, if that has been made. Asking the interpreter would make it.
    fn own_dict(&self, object: Object) -> Option<Object> {
        let class = self.class_of(object).address();
        // SAFETY: its type says where the pointer is. A negative offset counts from the end of its items.
        let word: usize = unsafe {
            let offset = match field::<isize>(class, self.hooks.class_dict_offset) {
                _ if self.flags_of(object) & class_flags::MANAGED_DICT != 0 => MANAGED_DICT_OFFSET,
                0 => return None,
                offset @ 1.. => offset,
                offset => {
                    let count = field::<isize>(object.address(), self.layout.object.size).unsigned_abs();
                    let items = count * field::<usize>(class, self.hooks.class_item_size);
                    let size = field::<usize>(class, self.hooks.class_basic_size) + items;
                    size.next_multiple_of(size_of::<usize>()) as isize + offset
                }
            };
            field(object.address(), offset as u64)
        };
        // In 3.12 an odd word points at bare values, whose names are all strings.
        Object::at(word).filter(|_| word & 1 == 0)
    }

    /// An attribute that is stored, rather than computed as a property's is.
    pub fn stored_attribute(&self, object: Object, name: Object) -> Option<Object> {
        if self.flags_of(object) & class_flags::READY == 0 || !self.has_plain_names(object) {
            return None;
        }
        let Some(defined) = self.class_attribute(self.class_of(object), name) else {
            return self.plain_attribute(object, name);
        };
        if self.is_exactly(defined, Symbol::SlotClass) {
            return self.slot(object, defined);
        }
        let kind = self.class_of(defined);
        // SAFETY: it is a type.
        let is_descriptor = unsafe { field::<usize>(kind.address(), self.hooks.class_getter) } != 0;
        let is_tuple_field = self.flags_of(defined) & class_flags::IMMUTABLE != 0
            && self.class_name(kind).ends_with(b"collections._tuplegetter");
        (!is_descriptor || is_tuple_field).then(|| self.plain_attribute(object, name))?
    }

    fn slot(&self, object: Object, descriptor: Object) -> Option<Object> {
        /// `T_OBJECT` and `T_OBJECT_EX`.
        const HOLDS_OBJECT: [i32; 2] = [6, 16];
        // SAFETY: it is a slot's descriptor, and the slot is read only in an instance of the type that has it.
        unsafe {
            let owner = field(descriptor.address(), self.hooks.descriptor_class);
            let member = field(descriptor.address(), self.hooks.descriptor_member);
            let is_readable = self.is_subclass(self.class_of(object), owner)
                && HOLDS_OBJECT.contains(&field(member, self.hooks.member_type));
            is_readable.then(|| field(object.address(), field(member, self.hooks.member_offset)))?
        }
    }
}

/// # Safety
/// Unless `start` is zero, `len` items must be there.
#[inline(always)]
unsafe fn slice<'a, T>(start: usize, len: usize) -> &'a [T] {
    // SAFETY: the caller's promise.
    if start == 0 { &[] } else { unsafe { core::slice::from_raw_parts(start as *const T, len) } }
}
