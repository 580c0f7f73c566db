//! From an address to its functions and source lines.

use gimli::{AttributeValue, UnitOffset, constants as dw};

use super::info::{DebugInfo, Die, LONGEST_CHAIN};
use super::language::{Language, language_of};
use crate::names::{Name, cpp};

/// A function and a place in it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceFrame {
    /// Its readable name: with its scopes, and without parameters or generic arguments.
    pub function: Option<String>,
    /// The source file, joined to the directory that it was compiled in.
    pub file: Option<String>,
    /// The line.
    pub line: Option<u32>,
}

impl DebugInfo {
    /// The functions that the code at `address` belongs to: the inlined ones, innermost first, then the real one.
    pub fn frames(&mut self, address: u64) -> Vec<SourceFrame> {
        let mut frames = Vec::new();
        // The entries of the functions that have no mangled name, by the indices of their frames.
        let mut unmangled: Vec<(usize, UnitOffset)> = Vec::new();
        if let Some(mut found) = self.find_frames(address) {
            while let Ok(Some(frame)) = found.next() {
                let raw = frame.function.as_ref().and_then(|function| function.raw_name().ok());
                if !raw.as_deref().is_some_and(is_mangled) {
                    unmangled.extend(frame.dw_die_offset.map(|offset| (frames.len(), offset)));
                }
                frames.push(SourceFrame {
                    function: raw.map(|raw| Name::new(&raw).readable.into_owned()),
                    file: frame.location.as_ref().and_then(|location| location.file).map(str::to_owned),
                    line: frame.location.and_then(|location| location.line),
                });
            }
        }
        for (index, offset) in unmangled {
            if let Some(name) = self.unit_at(address).and_then(|unit| self.cpp_name(&Die { offset, ..unit })) {
                frames[index].function = Some(name);
            }
        }
        frames
    }

    /// Names a C++ function after the entries around its declaration. gcc gives no mangled name to one with internal
    /// linkage, which every template has that is instantiated with a lambda.
    fn cpp_name(&mut self, function: &Die) -> Option<String> {
        let mut next = self.holder_of(function, dw::DW_AT_name);
        let stated = next.as_ref()?.root().attribute(dw::DW_AT_language);
        // Units shared through `dwz` state no language.
        if matches!(stated, Some(AttributeValue::Language(code)) if language_of(code) != Language::Cpp) {
            return None;
        }
        let mut segments = Vec::new();
        for _ in 0..LONGEST_CHAIN {
            let Some(entry) = next else { break };
            // A function's definition is outside its class, and its declaration inside.
            let declaration = self.holder_of(&entry, dw::DW_AT_name).unwrap_or(entry);
            let is_unit = declaration.offset == declaration.root().offset;
            segments
                .extend(self.text(&declaration, dw::DW_AT_name).filter(|_| !is_unit).map(|name| cpp::simplify(&name)));
            next = declaration.parent();
        }
        segments.retain(|segment| !segment.is_empty());
        segments.reverse();
        (!segments.is_empty()).then(|| segments.join("::"))
    }
}

fn is_mangled(raw: &str) -> bool {
    raw.starts_with("_Z") || raw.starts_with("_R")
}

#[cfg(test)]
mod tests {
    use crate::elf::fixture::{Builder, CODE};
    use crate::module::Module;

    use super::*;

    const UNIT: u8 = 1;
    const FUNCTION: u8 = 2;
    const INLINED: u8 = 3;
    /// A unit's header, and then its root.
    const FUNCTION_AT: u32 = 11 + 10;

    /// The frames of a function with `depth` nested inlined copies of the entry at `origin`.
    fn frames_with_copies(depth: usize, origin: u32) -> Vec<SourceFrame> {
        let extent = [dw::DW_AT_low_pc.0, dw::DW_FORM_addr.0, dw::DW_AT_high_pc.0, dw::DW_FORM_data1.0];
        let abbreviation = |code: u8, tag: gimli::DwTag, attribute: &[u16]| {
            let numbers = [&[code.into(), tag.0, 1], &extent[..], attribute, &[0, 0]].concat();
            Vec::from_iter(numbers.into_iter().map(|number| number as u8))
        };
        let abbreviations = [
            abbreviation(UNIT, dw::DW_TAG_compile_unit, &[]),
            abbreviation(FUNCTION, dw::DW_TAG_subprogram, &[dw::DW_AT_name.0, dw::DW_FORM_string.0]),
            abbreviation(INLINED, dw::DW_TAG_inlined_subroutine, &[dw::DW_AT_abstract_origin.0, dw::DW_FORM_ref4.0]),
            vec![0],
        ];
        let entry = |code: u8, attribute: &[u8]| [&[code][..], &CODE.to_le_bytes(), &[16], attribute].concat();
        let version_4_header = vec![4, 0, 0, 0, 0, 0, 8];
        let copies = entry(INLINED, &origin.to_le_bytes()).repeat(depth);
        let unit = [version_4_header, entry(UNIT, &[]), entry(FUNCTION, b"f\0"), copies, vec![0; depth + 2]].concat();
        let info = [&(unit.len() as u32).to_le_bytes()[..], &unit].concat();
        let builder =
            Builder::default().section(".debug_abbrev", &abbreviations.concat()).section(".debug_info", &info);
        Box::leak(Box::new(Module::built(builder))).debug_info().unwrap().frames(CODE)
    }

    #[test]
    fn deep_inlining_keeps_every_frame() {
        assert_eq!(frames_with_copies(400, FUNCTION_AT).len(), 401);
    }

    #[test]
    fn a_unit_that_nests_beyond_reason_gives_no_frames() {
        assert_eq!(frames_with_copies(100_000, FUNCTION_AT), []);
    }

    #[test]
    fn a_copy_that_is_its_own_origin_has_no_name() {
        let frames = frames_with_copies(1, FUNCTION_AT + 12);
        assert_eq!(Vec::from_iter(frames.iter().map(|frame| frame.function.as_deref())), [None, Some("f")]);
    }
}
