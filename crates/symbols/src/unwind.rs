//! What `.eh_frame` says about where functions lie and how they are entered.

use std::collections::BTreeMap;
use std::ops::Range;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, CommonInformationEntry, EhFrame, EhFrameHdr, EhFrameOffset, EndianSlice,
    FrameDescriptionEntry, LittleEndian, RegisterRule, UnwindContext, UnwindSection, X86_64,
};
use object::elf::PT_GNU_EH_FRAME;
use object::read::elf::SectionHeader;

use crate::elf::{Elf, LE};
use crate::module::Module;
use crate::references::ENDBR64;
use crate::table::Table;

type Reader<'a> = EndianSlice<'a, LittleEndian>;

/// Whether code is reached by a call, going by its unwind information.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    /// The return address is on top of the stack.
    Called,
    /// It is not: `_start`, a signal trampoline, a PLT stub, the middle or the cold part of a function with a frame.
    NotCalled,
    /// No unwind information covers the address.
    Unknown,
}

/// What unwinding needs to know of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnwindRegisters {
    /// Where it goes on when its callee returns.
    pub return_address: u64,
    /// Its stack pointer then.
    pub stack_pointer: u64,
    /// Its frame pointer, if that is known.
    pub frame_pointer: Option<u64>,
}

/// One FDE.
pub(crate) struct Frame {
    code: Range<u64>,
    offset: usize,
}

impl Module {
    /// The extents of all known code, sorted and disjoint, from unwind information and symbols together.
    ///
    /// A function that starts inside another splits it, and one of unknown size extends to the next start.
    pub fn function_ranges(&self) -> &[Range<u64>] {
        self.function_ranges.get_or_init(|| {
            let mut extents: Vec<_> = self.frames().iter().map(|frame| (frame.code.start, frame.code.end)).collect();
            let symbols = self.tables(false).into_iter().flat_map(Table::symbols).filter(|s| self.is_function(s));
            extents.extend(symbols.map(|symbol| (symbol.address, symbol.address.saturating_add(symbol.size))));
            extents.sort_unstable_by_key(|&(start, _)| start);

            let mut ranges: Vec<Range<u64>> = Vec::new();
            let mut covered = 0;
            for same_start in extents.chunk_by(|left, right| left.0 == right.0) {
                let start = same_start[0].0;
                let Some(code) = self.code_at(start) else { continue };
                covered = same_start.iter().map(|&(_, end)| end.min(code.end)).fold(covered, u64::max);
                if let Some(previous) = ranges.last_mut() {
                    previous.end = previous.end.min(start);
                }
                ranges.push(start..if covered > start { covered } else { code.end });
            }
            ranges
        })
    }

    /// Whether the code at `address` finds its return address on top of the stack.
    pub fn entry_kind(&self, address: u64) -> EntryKind {
        // A signal trampoline's FDE starts a byte early, so look for the one that covers the address.
        let Some(frame) = self.frame_at(address) else { return EntryKind::Unknown };
        // Hand-written code, glibc's `_start` for one, states its rules only after the landing pad.
        let past_pad = self.elf.bytes_at(address, 4).filter(|bytes| *bytes == ENDBR64).map(|_| address + 4);
        match self.is_called(frame, past_pad.filter(|next| frame.code.contains(next)).unwrap_or(address)) {
            Some(true) => EntryKind::Called,
            Some(false) => EntryKind::NotCalled,
            None => EntryKind::Unknown,
        }
    }

    /// From a frame that is at `address` to its caller's. `read` gives the stack's words.
    pub fn unwind(
        &self,
        address: u64,
        frame: UnwindRegisters,
        read: impl Fn(u64) -> Option<u64>,
    ) -> Option<UnwindRegisters> {
        let (section, bases, fde) = self.fde(self.frame_at(address)?)?;
        let mut context = UnwindContext::new();
        let row = fde.unwind_info_for_address(&section, &bases, &mut context, address).ok()?;
        let stack_pointer = match *row.cfa() {
            CfaRule::RegisterAndOffset { register: X86_64::RSP, offset } => {
                frame.stack_pointer.checked_add_signed(offset)?
            }
            CfaRule::RegisterAndOffset { register: X86_64::RBP, offset } => {
                frame.frame_pointer?.checked_add_signed(offset)?
            }
            _ => return None,
        };
        let restore = |register, unchanged| match row.register(register) {
            Some(RegisterRule::Offset(offset)) => read(stack_pointer.checked_add_signed(offset)?),
            None | Some(RegisterRule::SameValue) => unchanged,
            _ => None,
        };
        let frame_pointer = restore(X86_64::RBP, frame.frame_pointer);
        let caller = UnwindRegisters { return_address: restore(X86_64::RA, None)?, stack_pointer, frame_pointer };
        (stack_pointer > frame.stack_pointer).then_some(caller)
    }

    /// How far below the frame address this DWARF register points in the body of the function at `address`.
    pub fn steady_depth(&self, address: u64, register: u16) -> Option<i64> {
        let (section, bases, fde) = self.fde(self.frame_at(address)?)?;
        let mut context = UnwindContext::new();
        let mut rows = fde.rows(&section, &bases, &mut context).ok()?;
        let mut spans = BTreeMap::<_, u64>::new();
        while let Some(row) = rows.next_row().ok()? {
            let CfaRule::RegisterAndOffset { register, offset } = *row.cfa() else { return None };
            let span = spans.entry((register != X86_64::RSP, offset)).or_default();
            *span = span.saturating_add(row.end_address().checked_sub(row.start_address())?);
        }
        // A prologue's steps are short, and a path that needs no frame may be long.
        let ((is_framed, depth), _) =
            spans.into_iter().max_by_key(|&((is_framed, depth), span)| (is_framed, depth != 8, span))?;
        (register == if is_framed { X86_64::RBP.0 } else { X86_64::RSP.0 }).then_some(depth)
    }

    fn frame_at(&self, address: u64) -> Option<&Frame> {
        let frames = self.frames();
        frames[..frames.partition_point(|frame| frame.code.start <= address)]
            .last()
            .filter(|frame| address < frame.code.end)
    }

    fn fde(&self, frame: &Frame) -> Option<(EhFrame<Reader<'_>>, BaseAddresses, FrameDescriptionEntry<Reader<'_>>)> {
        let (section, bases) = eh_frame(&self.elf)?;
        let fde = section.fde_from_offset(&bases, EhFrameOffset(frame.offset), EhFrame::cie_from_offset).ok()?;
        Some((section, bases, fde))
    }

    fn is_called(&self, frame: &Frame, address: u64) -> Option<bool> {
        let (section, bases, fde) = self.fde(frame)?;
        let mut context = UnwindContext::new();
        let row = fde.unwind_info_for_address(&section, &bases, &mut context, address).ok()?;
        Some(
            !fde.is_signal_trampoline()
                && *row.cfa() == CfaRule::RegisterAndOffset { register: X86_64::RSP, offset: 8 }
                && row.register(X86_64::RA) == Some(RegisterRule::Offset(-8)),
        )
    }

    fn frames(&self) -> &[Frame] {
        self.frames.get_or_init(|| {
            let Some((section, bases)) = eh_frame(&self.elf) else { return Vec::new() };
            let mut frames = Vec::new();
            let mut latest_cie: Option<CommonInformationEntry<Reader>> = None;
            let mut entries = section.entries(&bases);
            while let Ok(Some(entry)) = entries.next() {
                let CieOrFde::Fde(partial) = entry else { continue };
                let fde = partial.parse(|section, bases, offset| match &latest_cie {
                    Some(cie) if cie.offset() == offset.0 => Ok(cie.clone()),
                    _ => section.cie_from_offset(bases, offset).inspect(|cie| latest_cie = Some(cie.clone())),
                });
                if let Ok(fde) = fde {
                    frames.push(Frame { code: fde.initial_address()..fde.end_address(), offset: fde.offset() });
                }
            }
            frames.retain(|frame| !frame.code.is_empty() && self.code_at(frame.code.start).is_some());
            frames.sort_by_key(|frame| frame.code.start);
            frames
        })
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
    Some((EhFrame::new(bytes, LittleEndian), BaseAddresses::default().set_eh_frame(address)))
}
