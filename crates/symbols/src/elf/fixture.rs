//! Small ELF files for unit tests.

use object::elf;

use super::Elf;
use crate::arch;

/// The address of a built file's first byte of code.
pub(crate) const CODE: u64 = 0x1000;
const CODE_LEN: usize = 0x1000;
const HEADER_LEN: usize = 64;
const PROGRAM_HEADER_LEN: u8 = 56;

/// A file that has no symbols, and these sections.
pub(crate) fn file_with(sections: &[(&str, &[u8])]) -> Elf {
    let mut builder = Builder::default();
    for (name, content) in sections {
        builder = builder.section(name, content);
    }
    Elf::parse(builder.bytes()).unwrap()
}

/// Builds a file with one executable segment, at [`CODE`].
#[derive(Default)]
pub(crate) struct Builder {
    code: Vec<u8>,
    sections: Vec<(String, Vec<u8>)>,
    symbols: Vec<u8>,
    symbol_names: Vec<u8>,
}

impl Builder {
    /// Gives the segment its first bytes. The rest are zero.
    pub fn code(mut self, code: &[u8]) -> Self {
        self.code = code.to_vec();
        self
    }

    pub fn section(mut self, name: &str, content: &[u8]) -> Self {
        self.sections.push((name.to_owned(), content.to_vec()));
        self
    }

    /// Adds a global function of 16 bytes.
    pub fn function(self, name: &str, address: u64) -> Self {
        self.symbol(name, address, elf::STB_GLOBAL.0, elf::STT_FUNC.0)
    }

    /// Adds a symbol of 16 bytes.
    pub fn symbol(mut self, name: &str, address: u64, binding: u8, kind: u8) -> Self {
        self.symbols.extend((self.symbol_names.len() as u32).to_le_bytes());
        self.symbols.extend([binding << 4 | kind, 0, 1, 0]);
        self.symbols.extend(address.to_le_bytes());
        self.symbols.extend(16_u64.to_le_bytes());
        self.symbol_names.extend(name.bytes().chain([0]));
        self
    }

    pub fn bytes(mut self) -> Vec<u8> {
        let mut bytes = vec![0; CODE as usize];
        bytes.extend(&self.code);
        bytes.resize(CODE as usize + CODE_LEN, 0);
        let segment = &mut bytes[HEADER_LEN..];
        put(segment, 0, &elf::PT_LOAD.0.to_le_bytes());
        put(segment, 4, &elf::PF_X.0.to_le_bytes());
        put(segment, 8, &CODE.to_le_bytes());
        put(segment, 16, &CODE.to_le_bytes());
        put(segment, 32, &CODE_LEN.to_le_bytes());

        if !self.symbols.is_empty() {
            self.sections.push((".symtab".into(), self.symbols));
            self.sections.push((".strtab".into(), self.symbol_names));
        }
        self.sections.push((".shstrtab".into(), Vec::new()));
        let mut names = vec![0];
        let mut headers = vec![0; HEADER_LEN];
        for (index, (name, content)) in (1_u32..).zip(&self.sections) {
            let mut header = [0; HEADER_LEN];
            put(&mut header, 0, &(names.len() as u32).to_le_bytes());
            names.extend(name.bytes().chain([0]));
            let content = if name == ".shstrtab" { &names } else { content };
            let kind = if name == ".symtab" { elf::SHT_SYMTAB } else { elf::SHT_STRTAB };
            put(&mut header, 4, &kind.0.to_le_bytes());
            put(&mut header, 24, &bytes.len().to_le_bytes());
            put(&mut header, 32, &content.len().to_le_bytes());
            // A symbol table links to its strings, which come next.
            put(&mut header, 40, &(index + 1).to_le_bytes());
            headers.extend(header);
            bytes.extend(content);
        }

        let headers_offset = bytes.len();
        let last_section = self.sections.len() as u8;
        put(&mut bytes, 0, b"\x7fELF\x02\x01\x01");
        put(&mut bytes, 18, &arch::MACHINE.0.to_le_bytes());
        put(&mut bytes, 32, &HEADER_LEN.to_le_bytes());
        put(&mut bytes, 40, &headers_offset.to_le_bytes());
        put(&mut bytes, 54, &[PROGRAM_HEADER_LEN, 0, 1, 0]);
        put(&mut bytes, 58, &[HEADER_LEN as u8, 0, last_section + 1, 0, last_section, 0]);
        bytes.extend(headers);
        bytes
    }
}

fn put(bytes: &mut [u8], offset: usize, value: &[u8]) {
    bytes[offset..][..value.len()].copy_from_slice(value);
}
