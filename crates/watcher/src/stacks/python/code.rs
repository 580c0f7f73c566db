//! Code objects: the name, the file and the lines of a Python function.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use slowcall_cpython::{Layout, line_at};

use crate::kernel::Pages;

const MOST_CODES: usize = 4096;
const LONGEST_TEXT: u64 = 4096;
/// Past this much of a line table, instructions have no line.
const LONGEST_TABLE: u64 = 256 << 10;
const MOST_TABLE_BYTES: usize = 16 << 20;
const INSTRUCTION_SIZE: u64 = 2;

/// A frame of a Python function.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PythonFrame {
    /// With its classes and enclosing functions, and without its module.
    pub function: Arc<str>,
    pub file: Arc<str>,
    pub line: Option<u32>,
}

#[derive(Debug)]
pub struct Code {
    pub instructions: Range<u64>,
    header: Header,
    function: Arc<str>,
    file: Arc<str>,
    line_table: Vec<u8>,
}

/// Tells a code object from a later one at its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Header {
    class: u64,
    length: u64,
    name: u64,
    file: u64,
    line_table: u64,
    first_line: u32,
}

/// The code objects that have been met in one process.
#[derive(Default)]
pub struct Codes {
    by_address: BTreeMap<u64, Arc<Code>>,
    table_bytes: usize,
}

impl Code {
    /// `None` for the interpreter's own frame beneath an `__init__`.
    pub fn frame_at(&self, instruction: u64) -> Option<PythonFrame> {
        let line = self.line(instruction);
        (&*self.file != "__init__").then(|| PythonFrame {
            function: self.function.clone(),
            file: self.file.clone(),
            line,
        })
    }

    fn line(&self, instruction: u64) -> Option<u32> {
        let index = instruction.saturating_sub(self.instructions.start) / INSTRUCTION_SIZE;
        line_at(&self.line_table, self.header.first_line, index)
    }

    /// Whether an evaluator with this pointer is at the instruction. It may have stepped past that and its cache.
    pub fn is_at(&self, instruction: u64, pointer: u64) -> bool {
        const LONGEST_WITH_CACHE: u64 = 22;
        match pointer.checked_sub(instruction) {
            Some(0) => true,
            Some(..=LONGEST_WITH_CACHE) => self.line(pointer - INSTRUCTION_SIZE) == self.line(instruction),
            _ => false,
        }
    }

    /// Before 3.13, a frame that has not started points just before its first instruction.
    pub fn has(&self, instruction: u64) -> bool {
        (self.instructions.start - INSTRUCTION_SIZE..self.instructions.end).contains(&instruction)
    }

    fn read(address: u64, header: Header, layout: &Layout, pages: &mut Pages) -> Option<Self> {
        let class_name = pages.word(header.class.checked_add(layout.object.class_name)?)?;
        if pages.bytes(class_name, 5)? != b"code\0" {
            return None;
        }
        let start = address + layout.code.instructions;
        let table_length = pages.word(header.line_table.checked_add(layout.object.size)?)?.min(LONGEST_TABLE);
        Some(Self {
            instructions: start..start.checked_add(header.length.checked_mul(INSTRUCTION_SIZE)?)?,
            header,
            function: text(header.name, layout, pages)?,
            file: text(header.file, layout, pages)?,
            line_table: pages.bytes(header.line_table + layout.object.bytes, table_length as usize)?,
        })
    }
}

impl Codes {
    /// `None` if there is no code object at the address.
    pub fn at(&mut self, address: u64, layout: &Layout, pages: &mut Pages) -> Option<Arc<Code>> {
        let header = Header {
            class: pages.word(address.checked_add(layout.object.class)?)?,
            length: pages.word(address + layout.object.size)?,
            name: pages.word(address + layout.code.qualified_name)?,
            file: pages.word(address + layout.code.file)?,
            line_table: pages.word(address + layout.code.line_table)?,
            first_line: pages.int(address + layout.code.first_line)?,
        };
        if let Some(code) = self.by_address.get(&address).filter(|code| code.header == header) {
            return Some(code.clone());
        }
        let code = Arc::new(Code::read(address, header, layout, pages)?);
        if self.by_address.len() >= MOST_CODES || self.table_bytes >= MOST_TABLE_BYTES {
            *self = Self::default();
        }
        self.table_bytes += code.line_table.len();
        self.by_address.insert(address, code.clone());
        Some(code)
    }

    /// Whether a word points at an instruction of a known function, other than its first.
    pub fn is_instruction(&self, word: u64) -> bool {
        let below = self.by_address.range(..word).next_back();
        below.is_some_and(|(_, code)| code.instructions.start < word && word < code.instructions.end)
    }
}

/// A `str`. Those of a code object are compact, which is to say that their characters follow them.
fn text(address: u64, layout: &Layout, pages: &mut Pages) -> Option<Arc<str>> {
    const COMPACT: u8 = 1 << 5;
    const ASCII: u8 = 1 << 6;
    let state = pages.byte(address.checked_add(layout.string.state)?)?;
    let width = usize::from(state >> 2 & 7);
    if state & COMPACT == 0 || !matches!(width, 1 | 2 | 4) {
        return None;
    }
    let length = pages.word(address + layout.string.length)?.min(LONGEST_TEXT) as usize;
    let start = if state & ASCII == 0 { layout.string.compact } else { layout.string.ascii };
    let character = |bytes: &[u8]| {
        let number = bytes.iter().rev().fold(0, |number, &byte| number << 8 | u32::from(byte));
        char::from_u32(number).unwrap_or(char::REPLACEMENT_CHARACTER)
    };
    Some(pages.bytes(address + start, length * width)?.chunks(width).map(character).collect::<String>().into())
}
