//! Builds and starts the programs in `programs/`, and looks at them from outside.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use slowcall_symbols::{Frame, LoadedModule, Module, Registers, RuntimeAddress, StackWalk};
use tempfile::TempDir;

pub fn sources() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stacks/programs")
}

/// A program, which lasts as long as this does.
pub struct Built(TempDir);

impl Built {
    /// `compiler` is a command with its flags.
    pub fn new(compiler: &str, source: &str) -> Self {
        let built = Self(tempfile::tempdir().unwrap());
        let mut words = compiler.split(' ');
        let mut command = Command::new(words.next().unwrap());
        let output =
            command.args(words).arg(source).arg("-o").arg(built.path()).current_dir(sources()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        built
    }

    pub fn path(&self) -> PathBuf {
        self.0.path().join("program")
    }
}

/// A child, which is killed when this is dropped.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

/// The modules and the memory of a process.
pub struct Target {
    modules: Vec<(Module, u64)>,
    memory: File,
}

/// The outcome of a walk.
#[derive(Debug, PartialEq)]
pub struct Walked {
    pub frames: Vec<Frame>,
    pub is_complete: bool,
}

impl Target {
    pub fn open(process: u32) -> Self {
        let mut modules = Vec::new();
        for line in fs::read_to_string(format!("/proc/{process}/maps")).unwrap().lines() {
            let [range, "r-xp", offset, _, _, path] = Vec::from_iter(line.split_whitespace())[..] else { continue };
            let module = if path == "[vdso]" { Module::vdso().unwrap() } else { Module::open(path).unwrap() };
            let bias = hex(range.split_once('-').unwrap().0) - module.address_of_code_at(hex(offset)).unwrap();
            modules.push((module, bias));
        }
        Self { modules, memory: File::open(format!("/proc/{process}/mem")).unwrap() }
    }

    pub fn module(&self, frame: &Frame) -> &Module {
        &self.modules[frame.module].0
    }

    pub fn read(&self, address: RuntimeAddress) -> Option<u64> {
        let mut word = [0; 8];
        self.memory.read_exact_at(&mut word, address.0).ok()?;
        Some(u64::from_ne_bytes(word))
    }

    pub fn walk(&self, registers: Registers) -> Walked {
        self.walk_with(registers, |address| self.read(address), |address| address)
    }

    pub fn walk_with(
        &self,
        registers: Registers,
        read: impl Fn(RuntimeAddress) -> Option<u64>,
        translate: impl Fn(RuntimeAddress) -> RuntimeAddress,
    ) -> Walked {
        let modules = self.modules.iter().map(|(module, bias)| LoadedModule { module, bias: *bias });
        let mut walk = StackWalk::new(modules, registers, read).translating(translate);
        let frames = walk.by_ref().collect();
        Walked { frames, is_complete: walk.is_complete() }
    }

    /// The names of the frames that are in the program itself.
    pub fn own_names(&self, walked: &Walked) -> Vec<String> {
        let own = walked.frames.iter().filter(|frame| self.module(frame).name() == "program");
        own.filter_map(|frame| self.module(frame).symbol_at(frame.address.0)).collect()
    }
}

pub fn hex(text: &str) -> u64 {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).unwrap()
}
