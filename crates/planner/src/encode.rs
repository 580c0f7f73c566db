//! Writes a patch in the layout that [`slowcall_protocol::plan`] describes.

use slowcall_protocol::plan::{AIM_BODY, AIM_NOWHERE, AIM_THUNK, MAX_EDIT_LEN};

use crate::arch;
use crate::image::Image;
use crate::patch::{Aim, Patch};

pub(crate) fn encode(image: &Image, patch: &Patch) -> Vec<u8> {
    // A patch copies and re-aims so little that every size fits.
    let size = |size: usize| (size as u16).to_le_bytes();
    let body = &patch.body;
    let mut out = Vec::new();
    out.extend(patch.entry.to_le_bytes());
    out.push(patch.replaces_one_instruction.into());
    out.extend([body.code.len(), body.fixups.len(), body.moves.len(), patch.edits.len()].into_iter().flat_map(size));
    out.extend(size(patch.cell.is_some().into()));
    out.extend(&body.code);
    for fixup in &body.fixups {
        out.extend(size(fixup.offset));
        out.push(fixup.span);
        out.extend(fixup.target.to_le_bytes());
    }
    for &(address, offset) in &body.moves {
        out.extend(size((address - patch.entry) as usize));
        out.extend(size(offset));
    }
    for edit in &patch.edits {
        let (aim, body_offset) = match edit.aim {
            Aim::Nowhere => (AIM_NOWHERE, 0),
            Aim::Thunk => (AIM_THUNK, 0),
            Aim::Body(offset) => (AIM_BODY, offset),
        };
        out.extend(edit.address.to_le_bytes());
        out.extend([edit.replacement.len() as u8, aim, arch::span_of(edit)]);
        out.extend(size(body_offset));
        for bytes in [image.bytes(edit.range()), &edit.replacement] {
            out.extend(bytes.iter().copied().chain(std::iter::repeat(0)).take(MAX_EDIT_LEN));
        }
    }
    if let Some(cell) = &patch.cell {
        out.extend(cell.origin.to_le_bytes());
        out.extend([cell.onward, cell.detour].into_iter().flat_map(size));
        out.extend(cell.code);
    }
    out.extend(patch.far.iter().flat_map(|far| encode(image, far)));
    out
}
