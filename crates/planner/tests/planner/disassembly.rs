//! Shows a plan as text, with a fixture's symbols for addresses.

use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter, Mnemonic};
use slowcall_protocol::plan::Plan;

use crate::fixture::{BASE, Fixture};

const THUNK: u64 = 0x3000_0000;
const BODY: u64 = 0x3000_1000;

/// One line for each edit, and one for the body.
pub fn show(fixture: &Fixture, plan: &[u8]) -> Vec<String> {
    let plan = Plan::parse(plan).unwrap();
    let edits = plan.edits(THUNK, BODY, 0).map(Result::unwrap);
    let mut lines: Vec<_> = edits
        .map(|edit| format!("{}: {}", fixture.describe(edit.address), code(fixture, &edit.replacement, edit.address)))
        .collect();
    let mut body = vec![0; plan.body_len()];
    plan.write_body(&mut body, BODY, 0).unwrap();
    lines.push(format!("body: {}", code(fixture, &body, BODY)));
    lines
}

fn code(fixture: &Fixture, bytes: &[u8], address: u64) -> String {
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_space_after_operand_separator(true);
    let mut parts = Vec::new();
    let mut literal = None;
    for instruction in Decoder::with_ip(64, bytes, address, DecoderOptions::NONE) {
        if Some(instruction.ip()) == literal {
            parts.push(format!(".quad {:#x}", u64::from_le_bytes(*bytes.last_chunk().unwrap())));
            break;
        }
        if instruction.mnemonic() == Mnemonic::Push && instruction.is_ip_rel_memory_operand() {
            literal = Some(instruction.ip_rel_memory_address());
        }
        let mut text = String::new();
        formatter.format(&instruction, &mut text);
        parts.push(text);
    }
    parts.join("; ").split_inclusive([' ', '[', ']', ',', ';']).map(|word| symbolize(fixture, word)).collect()
}

fn symbolize(fixture: &Fixture, word: &str) -> String {
    let (number, separator) = word.split_at(word.find([' ', '[', ']', ',', ';']).unwrap_or(word.len()));
    match number.strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok()) {
        Some(THUNK) => format!("thunk{separator}"),
        Some(address) if (BODY..BODY + 4096).contains(&address) => format!("body+{}{separator}", address - BODY),
        Some(address) if (BASE..2 * BASE).contains(&address) => fixture.describe(address) + separator,
        _ => word.to_owned(),
    }
}
