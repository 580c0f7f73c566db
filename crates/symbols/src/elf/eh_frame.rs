//! Finds the frame description entry (FDE) of `.eh_frame` that has the unwind rules for an address.

use std::ops::Range;

use gimli::{
    BaseAddresses, CieOrFde, CommonInformationEntry, EhFrame, EhFrameHdr, EhFrameOffset, FrameDescriptionEntry,
    LittleEndian, UnwindContext, UnwindSection, UnwindTableRow,
};
use object::elf::PT_GNU_EH_FRAME;
use object::read::elf::SectionHeader;

use super::Reader;
use super::file::{Elf, LE};

/// Where each of a file's FDEs is, in order of the code that they cover.
#[derive(Default)]
pub(crate) struct FdeIndex(Vec<Indexed>);

struct Indexed {
    code: Range<u64>,
    offset: EhFrameOffset,
}

/// An FDE, with all that it takes to read it.
pub(crate) struct Fde<'a> {
    pub section: EhFrame<Reader<'a>>,
    pub bases: BaseAddresses,
    pub entry: FrameDescriptionEntry<Reader<'a>>,
}

impl FdeIndex {
    /// Indexes the FDEs whose first address `is_code` accepts.
    pub fn read(file: &Elf, is_code: impl Fn(u64) -> bool) -> Self {
        let Some((section, bases)) = eh_frame(file) else { return Self::default() };
        let mut index = Vec::new();
        // Most FDEs share their common information entry with the one before, so it is parsed once.
        let mut latest_cie: Option<CommonInformationEntry<Reader>> = None;
        let mut entries = section.entries(&bases);
        while let Ok(Some(entry)) = entries.next() {
            let CieOrFde::Fde(partial) = entry else { continue };
            let fde = partial.parse(|section, bases, offset| match &latest_cie {
                Some(cie) if cie.offset() == offset.0 => Ok(cie.clone()),
                _ => section.cie_from_offset(bases, offset).inspect(|cie| latest_cie = Some(cie.clone())),
            });
            if let Ok(fde) = fde {
                index.push(Indexed { code: fde.initial_address()..fde.end_address(), offset: fde.offset().into() });
            }
        }
        index.retain(|fde| !fde.code.is_empty() && is_code(fde.code.start));
        index.sort_by_key(|fde| fde.code.start);
        Self(index)
    }

    /// The code that each FDE covers.
    pub fn extents(&self) -> impl Iterator<Item = Range<u64>> {
        self.0.iter().map(|fde| fde.code.clone())
    }

    /// The FDE that covers `address`. `file` is the one that was indexed.
    pub fn find<'a>(&self, file: &'a Elf, address: u64) -> Option<Fde<'a>> {
        let found = self.covering(address)?;
        let (section, bases) = eh_frame(file)?;
        let entry = section.fde_from_offset(&bases, found.offset, EhFrame::cie_from_offset).ok()?;
        Some(Fde { section, bases, entry })
    }

    /// The code of the FDE that covers `address`.
    pub fn extent_at(&self, address: u64) -> Option<Range<u64>> {
        self.covering(address).map(|fde| fde.code.clone())
    }

    fn covering(&self, address: u64) -> Option<&Indexed> {
        let started = &self.0[..self.0.partition_point(|fde| fde.code.start <= address)];
        started.last().filter(|fde| address < fde.code.end)
    }
}

impl Fde<'_> {
    /// The rules that hold at `address`.
    pub fn row<'a>(&self, address: u64, context: &'a mut UnwindContext<usize>) -> Option<&'a UnwindTableRow<usize>> {
        self.entry.unwind_info_for_address(&self.section, &self.bases, context, address).ok()
    }
}

fn eh_frame(file: &Elf) -> Option<(EhFrame<Reader<'_>>, BaseAddresses)> {
    let by_section = || {
        let section = file.section(".eh_frame")?;
        Some((section.sh_addr(LE), section.data(LE, file.bytes()).ok()?))
    };
    let by_segment = || {
        let segment = file.segment(PT_GNU_EH_FRAME)?;
        let bases = BaseAddresses::default().set_eh_frame_hdr(segment.address);
        let index = EhFrameHdr::new(segment.bytes, LittleEndian).parse(&bases, 8).ok()?;
        let address = index.eh_frame_ptr().direct().ok()?;
        Some((address, file.bytes_from(address)?))
    };
    let (address, bytes) = by_section().or_else(by_segment)?;
    let mut section = EhFrame::new(bytes, LittleEndian);
    section.set_vendor(crate::arch::stack::VENDOR);
    Some((section, BaseAddresses::default().set_eh_frame(address)))
}
