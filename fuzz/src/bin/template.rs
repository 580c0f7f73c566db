//! Any text is a template or an error, and a template words any values without a control byte.
#![no_main]

use slowcall_template::{Captured, Template, split_rule};

libfuzzer_sys::fuzz_target!(|input: (u64, &[u8], &str)| {
    let (number, bytes, text) = input;
    let _ = split_rule(text).map_err(|error| error.to_string());
    let Ok(template) = text.parse::<Template>().map_err(|error| error.to_string()) else { return };
    let cut_text = Captured::Text { bytes: bytes.to_vec(), cut: number % 2 == 0 };
    for value in [Captured::Scalar(number), Captured::Unreadable(number), Captured::Null, cut_text] {
        let words = template.render(&vec![value; template.reads().len()]);
        assert!(text.contains(char::is_control) || !words.contains(char::is_control), "{words:?}");
    }
});
