//! Finds split DWARF.
//!
//! With `-gsplit-dwarf` the main file keeps only the line tables and a *skeleton* of each unit. The rest of a unit is
//! in a `.dwo` file of its own, or in the module's `.dwp` package.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use gimli::{Dwarf, DwarfPackage, DwoId, LittleEndian, SectionId, Unit, UnitHeader, UnitType};

use super::units::{headers, load, open_unit, section};
use super::{ModuleFiles, locations};
use crate::elf::{Elf, Reader};

/// What the main file says about one split unit.
pub(super) struct Skeleton {
    /// Where the compiler wrote the `.dwo` file.
    written: PathBuf,
    /// Its name as the compiler was given it, which is often relative.
    name: PathBuf,
    file: OnceLock<Option<Elf>>,
}

/// The sections that hold a split unit, and that unit among them.
pub(crate) struct SplitUnit<'a> {
    pub dwarf: Dwarf<Reader<'a>>,
    pub header: UnitHeader<Reader<'a>>,
}

impl ModuleFiles {
    /// The unit that the skeleton with this id stands for. `main` is the skeleton's DWARF.
    pub fn split_unit<'a>(&'a self, main: &Dwarf<Reader<'a>>, id: DwoId) -> Option<SplitUnit<'a>> {
        if let Some(unit) = self.packaged_unit(main, id) {
            return Some(unit);
        }
        let mut dwarf = load(self.dwo_file(id)?, SectionId::dwo_name);
        dwarf.make_dwo(main);
        SplitUnit::find(dwarf, id)
    }

    /// Its `.dwp` package, ready for looking up units.
    pub fn package(&self) -> Option<DwarfPackage<Reader<'_>>> {
        let file = self.package_file()?;
        let section = |id: SectionId| Ok::<_, gimli::Error>(section(file, id.dwo_name()));
        DwarfPackage::load(section, Reader::new(&[], LittleEndian)).ok()
    }

    /// The package and the `.dwo` files that hold its split units.
    pub fn split_files(&self) -> impl Iterator<Item = &Elf> {
        let unpackaged = self.unpackaged_skeletons().filter_map(|(id, _)| self.dwo_file(id));
        self.package_file().into_iter().chain(unpackaged)
    }

    /// The `.dwo` files that are missing, damaged, or from another build.
    pub fn missing_dwo_files(&self) -> Vec<&Path> {
        let missing = self.unpackaged_skeletons().filter(|&(id, _)| self.dwo_file(id).is_none());
        let mut paths: Vec<_> = missing.map(|(_, skeleton)| skeleton.written.as_path()).collect();
        paths.sort_unstable();
        paths.dedup();
        paths
    }

    fn packaged_unit<'a>(&'a self, main: &Dwarf<Reader<'a>>, id: DwoId) -> Option<SplitUnit<'a>> {
        SplitUnit::find(self.package()?.find_cu(id, main).ok()??, id)
    }

    fn unpackaged_skeletons(&self) -> impl Iterator<Item = (DwoId, &Skeleton)> {
        let package = self.package();
        let all = self.skeletons().iter().map(|(&id, skeleton)| (DwoId(id), skeleton));
        all.filter(move |(id, _)| package.as_ref().is_none_or(|package| package.cu_index.find(id.0).is_none()))
    }

    /// The package is named after the module or after its separate debug file.
    fn package_file(&self) -> Option<&Elf> {
        let find = || {
            let (_, debug_path) = self.dwarf_file()?;
            let paths = [&self.real_path, debug_path].map(|path| path.with_added_extension("dwp"));
            paths.iter().find_map(|path| self.files_at(path).next())
        };
        self.package.get_or_init(find).as_ref()
    }

    /// Looks where the compiler wrote it, then near the module, in case the build folder has moved.
    fn dwo_file(&self, id: DwoId) -> Option<&Elf> {
        let skeleton = self.skeletons().get(&id.0)?;
        let find = || {
            let folder = self.real_path.parent()?;
            let paths =
                [skeleton.written.clone(), folder.join(&skeleton.name), folder.join(skeleton.name.file_name()?)];
            let mut files = paths.iter().flat_map(|path| self.files_at(path));
            files.find(|file| SplitUnit::find(load(file, SectionId::dwo_name), id).is_some())
        };
        skeleton.file.get_or_init(find).as_ref()
    }

    fn files_at(&self, path: &Path) -> impl Iterator<Item = Elf> {
        locations::map(self.root, path).flatten().map(|found| found.elf)
    }

    /// The skeletons, by the ids of their units.
    fn skeletons(&self) -> &BTreeMap<u64, Skeleton> {
        self.skeletons.get_or_init(|| self.read_skeletons().unwrap_or_default())
    }

    fn read_skeletons(&self) -> Option<BTreeMap<u64, Skeleton>> {
        use SectionId::{DebugAbbrev, DebugAddr, DebugInfo, DebugLineStr, DebugStr, DebugStrOffsets};
        // A split unit's addresses are in this section, so without it nothing needs to be inflated.
        self.dwarf_file()?.0.debug_section(DebugAddr.name())?;
        let sections = [DebugAbbrev, DebugAddr, DebugInfo, DebugLineStr, DebugStr, DebugStrOffsets];
        let dwarf = self.load_dwarf(|id| sections.contains(&id))?;
        let may_be_skeleton =
            |header: &UnitHeader<Reader>| header.version() < 5 || matches!(header.type_(), UnitType::Skeleton(_));
        let units = headers(&dwarf).filter(may_be_skeleton).filter_map(|header| open_unit(&dwarf, header));
        Some(units.filter_map(|unit| Some((unit.dwo_id?.0, Skeleton::of(&dwarf, &unit)?))).collect())
    }
}

impl Skeleton {
    fn of<'a>(dwarf: &Dwarf<Reader<'a>>, unit: &Unit<Reader<'a>>) -> Option<Self> {
        let path = |text: Reader| PathBuf::from(OsStr::from_bytes(text.slice()));
        let name = path(dwarf.attr_string(unit, unit.dwo_name().ok()??).ok()?);
        let written = unit.comp_dir.map(path).unwrap_or_default().join(&name);
        Some(Self { written, name, file: OnceLock::new() })
    }
}

impl<'a> SplitUnit<'a> {
    /// Type units, and after link-time optimisation other compilation units, may come before the one with this id.
    fn find(dwarf: Dwarf<Reader<'a>>, id: DwoId) -> Option<Self> {
        let has_id = |header: &UnitHeader<Reader<'a>>| match header.type_() {
            UnitType::SplitCompilation(found) => found == id,
            UnitType::Compilation => open_unit(&dwarf, *header).is_some_and(|unit| unit.dwo_id == Some(id)),
            _ => false,
        };
        let header = headers(&dwarf).find(has_id)?;
        Some(Self { dwarf, header })
    }

    /// The unit, with the base addresses that its skeleton holds for it.
    pub fn open(&self, skeleton: &Unit<Reader<'a>>) -> Option<Unit<Reader<'a>>> {
        let mut unit = open_unit(&self.dwarf, self.header)?;
        unit.copy_relocated_attributes(skeleton);
        Some(unit)
    }
}
