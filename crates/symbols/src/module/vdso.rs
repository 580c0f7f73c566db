//! The library that the kernel maps into every process, and that no file holds.

use std::path::Path;

use object::LittleEndian;
use object::elf::FileHeader64;

use super::Module;
use crate::elf::{Elf, LE};
use crate::files::ModuleFiles;

/// Its name in `/proc/PID/maps`.
const NAME: &str = "[vdso]";

impl Module {
    /// This process's vdso, which is also that of every other 64-bit process on this kernel.
    ///
    /// Its addresses count from the start of its mapping. A kernel can be told to map none.
    pub fn vdso() -> Option<Self> {
        // SAFETY: this only reads the auxiliary vector.
        let start = unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) } as *const FileHeader64<LittleEndian>;
        // SAFETY: unless it is null, that is the address of an ELF header, which stays mapped and never changes.
        let header = unsafe { start.as_ref() }?;
        let sections_len = usize::from(header.e_shnum.get(LE)) * usize::from(header.e_shentsize.get(LE));
        let len = header.e_shoff.get(LE) as usize + sections_len;
        // SAFETY: the kernel maps the whole file, which ends with its section headers.
        let image = unsafe { std::slice::from_raw_parts(start.cast::<u8>(), len) };
        Some(Self::new(ModuleFiles::new(Elf::parse(image.to_vec()).ok()?, None, NAME.into()), Path::new(NAME)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_vdso_s_clock_has_unwind_information() {
        let vdso = Module::vdso().unwrap();
        let (_, clock) = vdso.exported(&["__vdso_clock_gettime", "__kernel_clock_gettime"])[0];
        assert!(vdso.fde_at(clock).is_some());
    }
}
