//! The files that a module is spread over: its own, a separate debug file, a `dwz` supplement, and split DWARF.

mod locations;
mod root;
mod separate;
mod split;
mod supplement;
pub(crate) mod units;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use gimli::{Dwarf, SectionId};

use crate::elf::{Elf, Reader};
pub(crate) use locations::real_path;
pub use root::Root;
use separate::Search;
use split::Skeleton;
pub(crate) use split::SplitUnit;
pub(crate) use supplement::Supplement;
use units::load;

/// A module's own file, and the others, each of which is looked for when it is first needed.
pub(crate) struct ModuleFiles {
    pub elf: Elf,
    /// That of the process that loaded it, if it is not ours.
    pub root: Option<&'static Root>,
    /// The path of `elf` within that root, with symbolic links resolved.
    pub real_path: PathBuf,
    separate: OnceLock<Search>,
    mini_debug_info: OnceLock<Option<Elf>>,
    supplement: OnceLock<Supplement>,
    package: OnceLock<Option<Elf>>,
    skeletons: OnceLock<BTreeMap<u64, Skeleton>>,
}

impl ModuleFiles {
    pub fn new(elf: Elf, root: Option<&'static Root>, real_path: PathBuf) -> Self {
        Self {
            elf,
            root,
            real_path,
            separate: OnceLock::new(),
            mini_debug_info: OnceLock::new(),
            supplement: OnceLock::new(),
            package: OnceLock::new(),
            skeletons: OnceLock::new(),
        }
    }

    /// The separate debug file.
    pub fn debug_file(&self) -> Option<&Elf> {
        self.search().found.as_ref().map(|found| &found.elf)
    }

    /// Why a separate debug file was found and ignored, if no better one was found.
    pub fn debug_file_problem(&self) -> Option<&str> {
        self.search().problem.as_deref()
    }

    /// The file that is compressed inside the module's own, and has a symbol table.
    pub fn mini_debug_info(&self) -> Option<&Elf> {
        self.mini_debug_info.get_or_init(|| separate::mini_debug_info(&self.elf)).as_ref()
    }

    /// The file that has the module's `.debug_info`.
    pub fn dwarf_file(&self) -> Option<(&Elf, &Path)> {
        let has_dwarf = |(file, _): &(&Elf, &Path)| file.debug_section(".debug_info").is_some();
        let separate = || self.search().found.as_ref().map(|found| (&found.elf, found.real_path.as_path()));
        Some((&self.elf, self.real_path.as_path())).filter(has_dwarf).or_else(|| separate().filter(has_dwarf))
    }

    pub fn supplement(&self) -> &Supplement {
        self.supplement.get_or_init(|| match self.dwarf_file() {
            Some((file, path)) => supplement::supplement(file, self.root, path),
            None => Supplement::Unneeded,
        })
    }

    /// Those sections of the main file and its supplement that `is_wanted` accepts.
    pub fn load_dwarf(&self, is_wanted: impl Fn(SectionId) -> bool) -> Option<Dwarf<Reader<'_>>> {
        let name_of = |id| is_wanted(id).then(|| id.name());
        let mut dwarf = load(self.dwarf_file()?.0, name_of);
        if let Some(supplement) = self.supplement().file() {
            dwarf.set_sup(load(supplement, name_of));
        }
        Some(dwarf)
    }

    /// The files of DWARF that is not split: the main one and its supplement.
    pub fn whole_files(&self) -> impl Iterator<Item = &Elf> {
        self.dwarf_file().map(|(file, _)| file).into_iter().chain(self.supplement().file())
    }

    fn search(&self) -> &Search {
        self.separate.get_or_init(|| separate::search(&self.elf, self.root, &self.real_path))
    }
}
