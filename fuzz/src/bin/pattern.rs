//! Any text is a pattern or an error, and a pattern means the same when it is printed and read again.
#![no_main]

use slowcall_symbols::Pattern;

libfuzzer_sys::fuzz_target!(|input: (&str, &str, &str)| {
    let (text, name, module) = input;
    if let Ok(pattern) = text.parse::<Pattern>().map_err(|error| error.to_string()) {
        let again: Pattern = pattern.to_string().parse().unwrap();
        assert_eq!(pattern.matches(name, module), again.matches(name, module));
    }
});
