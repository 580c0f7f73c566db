//! Small modules assembled from source with binutils.

use std::ops::Range;
use std::path::Path;
use std::process::Command;

use slowcall_planner::{Image, Planner};

/// The address of a fixture's first byte.
pub const BASE: u64 = 0x40_0000;

/// The header is the code's extent and the address of the symbol table. `got` holds the address of `leaf`, which
/// reveals its return address in r11. The traps keep all padding but the fixture's own out of reach.
const PRELUDE: &str = r#"
.intel_syntax noprefix
.macro symbol name, start, end
  .subsection 3; .quad \start, \end; .asciz "\name"; .balign 8, 0; .subsection 1
.endm
.macro function name
  \name: symbol \name, \name, .Lend_\name
.endm
.macro label name
  \name: symbol \name, \name, \name
.endm
.macro end name
  .Lend_\name:
.endm
.macro data; .subsection 2; .endm
.macro code; .subsection 1; .endm
.macro far_apart; .fill 200, 2, 0x0b0f; .endm
.text
.globl _start
_start: .quad .Lcode, .Ldata, .Lsymbols
.subsection 3; .balign 8, 0; .Lsymbols:
data; .balign 4096, 0; .Ldata:
got: .quad leaf; symbol got, got, got
.balign 64, 0
global: .fill 16, 8, 0x01234567; symbol global, global, global
code; .balign 64, 0; .Lcode:
function leaf; mov r11, [rsp]; lea rax, [rax + 5]; ret; end leaf
far_apart; .balign 16, 0xc3
"#;

pub struct Fixture {
    /// Everything from [`BASE`] on.
    pub bytes: Vec<u8>,
    pub code: Range<u64>,
    pub functions: Vec<Range<u64>>,
    symbols: Vec<(String, u64)>,
}

impl Fixture {
    pub fn assemble(source: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("in.s"), format!("{PRELUDE}\n{source}\ncode; far_apart\n")).unwrap();
        run(folder.path(), "as", &["-mx86-used-note=no", "in.s", "-o", "in.o"]);
        run(folder.path(), "ld", &[&format!("-Ttext={BASE:#x}"), "--oformat=binary", "in.o", "-o", "out"]);
        let bytes = std::fs::read(folder.path().join("out")).unwrap();

        let word = |offset: usize| u64::from_le_bytes(*bytes[offset..].first_chunk().unwrap());
        let (mut functions, mut symbols) = (Vec::new(), Vec::new());
        let table = (word(16) - BASE) as usize;
        let mut offset = table;
        while offset < bytes.len() {
            let name = std::ffi::CStr::from_bytes_until_nul(&bytes[offset + 16..]).unwrap().to_str().unwrap();
            functions.extend(Some(word(offset)..word(offset + 8)).filter(|extent| !extent.is_empty()));
            symbols.push((name.to_owned(), word(offset)));
            offset += 16 + (name.len() + 1).next_multiple_of(8);
        }
        let code = word(0)..word(8);
        // A real module's symbol table is not loaded, and this one would pass for pointers into the code.
        Self { bytes: bytes[..table].to_vec(), code, functions, symbols }
    }

    pub fn image(&self) -> Image<'_> {
        Image { segments: vec![(BASE, &self.bytes)], code: vec![self.code.clone()], functions: &self.functions }
    }

    pub fn planner(&self) -> Planner<'_> {
        Planner::new(self.image())
    }

    pub fn address(&self, name: &str) -> u64 {
        self.symbols.iter().find(|symbol| symbol.0 == name).unwrap_or_else(|| panic!("no symbol {name}")).1
    }

    /// An address as an offset from the symbol before it.
    pub fn describe(&self, address: u64) -> String {
        match self.symbols.iter().filter(|symbol| symbol.1 <= address).max_by_key(|symbol| symbol.1) {
            Some((name, start)) if *start == address => name.clone(),
            Some((name, start)) => format!("{name}+{}", address - start),
            None => format!("{address:#x}"),
        }
    }
}

fn run(folder: &Path, program: &str, arguments: &[&str]) {
    let output = Command::new(program).args(arguments).current_dir(folder).output().expect("binutils is installed");
    assert!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
}
