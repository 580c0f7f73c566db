//! Whether a module has DWARF, and whether any of it is missing or damaged.

use gimli::LittleEndian;

use crate::files::Supplement;
use crate::module::Module;

impl Module {
    /// Whether it or its separate debug file has DWARF.
    pub fn has_debug_info(&self) -> bool {
        self.files.dwarf_file().is_some()
    }

    /// Says which part of its DWARF is missing or damaged, if any is.
    pub fn debug_info_problem(&self) -> Option<String> {
        let name = self.name();
        if self.has_damaged_units() {
            return Some(format!(
                "The debug information of {name} is damaged, so arguments show as registers; rebuild it."
            ));
        }
        let (path, others) = match self.files.supplement() {
            Supplement::Missing(path) => (path.as_path(), 0),
            _ => self.files.missing_dwo_files().split_first().map(|(&first, rest)| (first, rest.len()))?,
        };
        let others = if others == 0 { String::new() } else { format!(" (as are {others} more)") };
        Some(format!(
            "Debug information of {name} is in {path:?}, which is missing or from another build{others}, so some \
             arguments and inlined calls are unknown; restore it, or rebuild {name}."
        ))
    }

    /// Whether not even the list of units can be read. Compressed DWARF is not looked at.
    fn has_damaged_units(&self) -> bool {
        let Some(section) = self.files.dwarf_file().and_then(|(file, _)| file.debug_section(".debug_info")) else {
            return false;
        };
        let mut units = gimli::DebugInfo::new(section.data, LittleEndian).units();
        section.format == object::CompressionFormat::None
            && std::iter::from_fn(|| units.next().transpose()).any(|unit| unit.is_err())
    }
}
