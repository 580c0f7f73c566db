//! Finds the functions that a running interpreter has, by searching its memory. It neither stops nor changes it.

use std::collections::BTreeSet;
use std::ops::Range;

use slowcall_cpython::Layout;
use slowcall_cpython::hooks::{HookLayout, is_function};

use super::Definition;
use super::interpreter::Interpreter;
use crate::modules::Image;

const CHUNK_BYTES: u64 = 1 << 20;
const LONGEST_NAME: u64 = 600;
/// Freed memory starts with zero or with a pointer, where an object has its count of references.
const MOST_REFERENCES: u64 = 1 << 22;

/// The functions in a process, in order of name. `None` if it has no Python, and an error if it has another kind.
///
/// `heap` is the private memory that it has written to, and `read` fills a buffer from an address.
pub fn definitions_in_memory(
    image: &Image,
    heap: impl Iterator<Item = Range<u64>>,
    read: impl Fn(u64, &mut [u8]) -> bool,
) -> Option<Result<Vec<Definition>, String>> {
    let interpreter = match Interpreter::of(image)?.1 {
        Ok(interpreter) => interpreter,
        Err(refusal) => return Some(Err(refusal)),
    };
    let function_class = interpreter.address_of("PyFunction_Type")?;
    let objects = Objects {
        layout: interpreter.version.layout()?,
        hooks: interpreter.version.hook_layout()?,
        code_class: interpreter.address_of("PyCode_Type")?,
        string_class: interpreter.address_of("PyUnicode_Type")?,
        read,
    };
    let mut found = BTreeSet::new();
    let mut buffer = vec![0; CHUNK_BYTES as usize];
    for range in heap {
        for start in range.clone().step_by(CHUNK_BYTES as usize) {
            let chunk = &mut buffer[..(range.end - start).min(CHUNK_BYTES) as usize];
            if !(objects.read)(start, chunk) {
                continue;
            }
            // An object is aligned to 16 bytes, and starts with that count and its type.
            for (address, head) in (start..).step_by(16).zip(chunk.as_chunks::<16>().0) {
                let head = u128::from_le_bytes(*head);
                if (head >> 64) as u64 == function_class && (1..MOST_REFERENCES).contains(&(head as u64)) {
                    found.extend(objects.function(address));
                }
            }
        }
    }
    Some(Ok(found.into_iter().collect()))
}

/// Reads what may be objects, and may be changing.
struct Objects<R> {
    layout: &'static Layout,
    hooks: &'static HookLayout,
    code_class: u64,
    string_class: u64,
    read: R,
}

impl<R: Fn(u64, &mut [u8]) -> bool> Objects<R> {
    fn word(&self, object: u64, offset: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        (self.read)(object.checked_add(offset)?, &mut bytes).then(|| u64::from_le_bytes(bytes))
    }

    /// The object that a field points at, if it is of this type.
    fn follow(&self, object: u64, offset: u64, class: u64) -> Option<u64> {
        self.word(object, offset).filter(|&target| self.word(target, self.layout.object.class) == Some(class))
    }

    fn function(&self, function: u64) -> Option<Definition> {
        let code = self.follow(function, self.hooks.function_code, self.code_class)?;
        let name = self.string(code, self.layout.code.qualified_name)?;
        if !is_function(self.word(code, self.layout.code.flags)? as u32, name.as_bytes()) {
            return None;
        }
        let module = self.module_name(self.word(function, self.hooks.function_globals)?)?;
        let file = self.string(code, self.layout.code.file)?.rsplit('/').next()?.to_owned();
        Some(Definition { name: format!("{module}.{name}"), file })
    }

    /// A function's `__module__` won't do, since decorators change it. `__name__` is the first key of its globals.
    fn module_name(&self, globals: u64) -> Option<String> {
        let keys = self.word(globals, self.hooks.dict_keys)?;
        let index_bytes = 1u64.checked_shl((self.word(keys, self.hooks.keys_index_bits)? as u8).into())?;
        let entry = keys.checked_add(self.hooks.keys_indices)?.checked_add(index_bytes)?;
        (self.string(entry, 0)? == "__name__").then(|| self.string(entry, 8))?
    }

    fn string(&self, object: u64, offset: u64) -> Option<String> {
        const ASCII: u64 = 1 << 6;
        let layout = &self.layout.string;
        let string = self.follow(object, offset, self.string_class)?;
        let state = self.word(string, layout.state)?;
        let width = Some(state >> 2 & 7).filter(|width| [1, 2, 4].contains(width))?;
        let mut bytes = vec![0; (self.word(string, layout.length)?.min(LONGEST_NAME) * width) as usize];
        let start = string + if state & ASCII != 0 { layout.ascii } else { layout.compact };
        let character = |unit: &[u8]| unit.iter().rev().fold(0, |point, &byte| point << 8 | u32::from(byte));
        let character = |unit| char::from_u32(character(unit)).unwrap_or(char::REPLACEMENT_CHARACTER);
        (self.read)(start, &mut bytes).then(|| bytes.chunks(width as usize).map(character).collect())
    }
}
