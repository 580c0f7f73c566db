//! Reads the jump tables of a function that has a computed jump.
//!
//! Nothing marks a table or its end. So every address the function takes is tried as one, and is read for as long as
//! its words make sense.

use std::collections::BTreeMap;
use std::ops::Range;

use iced_x86::Register;

use super::instruction;
use super::reference::{Kind, Reference};
use crate::image::Image;

const MAX_TABLE_BYTES: u64 = 256 << 10;
/// How many of a function's own labels are tried as the base of a table of offsets.
const MAX_LABEL_BASES: usize = 8;

/// Every place that a table of `function` leads to.
pub(super) fn cases(image: &Image, function: &Range<u64>) -> Vec<Reference> {
    let mut boundaries = Vec::new();
    let mut users = BTreeMap::new();
    for instruction in image.decoder(function.clone()) {
        boundaries.push(instruction.ip());
        let is_indexed = instruction.memory_base() == Register::None && instruction.memory_index() != Register::None;
        let indexed = is_indexed.then(|| instruction.memory_displacement64());
        users.extend(instruction::address_taken(&instruction).or(indexed).map(|table| (table, instruction.ip())));
    }
    let is_plausible = |target: &u64| {
        if function.contains(target) {
            boundaries.binary_search(target).is_ok()
        } else {
            image.section(*target).is_some()
        }
    };
    let labels: Vec<u64> = users.range(function.clone()).map(|(&label, _)| label).take(MAX_LABEL_BASES).collect();

    let mut cases = Vec::new();
    let mut end = u64::MAX;
    for (&table, &from) in users.iter().rev() {
        let bytes = image.bytes(table..end.min(table.saturating_add(MAX_TABLE_BYTES)));
        end = table;
        let mut add = |targets: &mut dyn Iterator<Item = u64>| {
            let targets: Vec<u64> = targets.take_while(is_plausible).collect();
            // A table with no label in it holds functions, and a jump through it is a call.
            if targets.iter().any(|&target| function.start < target && target < function.end) {
                cases.extend(targets.into_iter().map(|to| Reference { from, to, kind: Kind::Case }));
            }
        };
        add(&mut bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)));
        for base in labels.iter().chain([&table]) {
            let offsets = bytes.as_chunks().0.iter().map(|&word| i32::from_le_bytes(word));
            add(&mut offsets.map(|offset| base.wrapping_add_signed(offset.into())));
        }
    }
    cases
}
