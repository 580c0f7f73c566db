//! Everything that depends on the CPU. Each CPU has a folder that offers the same names.

#[cfg(target_arch = "aarch64")]
mod aarch64;
mod findings;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "aarch64")]
pub(crate) use aarch64::*;
pub(crate) use findings::{Branch, Destination, FrameSize, WayOut};
#[cfg(target_arch = "x86_64")]
pub(crate) use x86_64::*;

/// How messages name the CPU with this `e_machine`.
pub(crate) fn name_of(machine: u16) -> String {
    use object::elf;
    let name = match elf::Machine(machine) {
        elf::EM_X86_64 => "x86-64",
        elf::EM_AARCH64 => "aarch64",
        elf::EM_RISCV => "RISC-V",
        elf::EM_PPC64 => "ppc64",
        elf::EM_S390 => "s390x",
        elf::EM_LOONGARCH => "LoongArch",
        _ => return format!("ELF machine {machine}"),
    };
    name.into()
}
