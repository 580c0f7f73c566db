//! Any bytes are budgets or an error, and budgets can be checked.
#![no_main]

use std::sync::LazyLock;

use slowcall_profile::{Budget, Profile};

static PROFILE: LazyLock<Profile> =
    LazyLock::new(|| Profile::from_json(include_str!("../../../crates/profile/tests/data/format-1.json")).unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    let one = |text: &str| text.parse::<Budget>().map(|budget| vec![budget]);
    let in_table = [b"[\"*\"]\n", bytes].concat();
    let all = [one(&text), one(&format!("*: {text}")), Budget::from_toml("a", bytes), Budget::from_toml("b", in_table)];
    for budgets in all {
        match budgets.and_then(|budgets| PROFILE.check(&budgets)) {
            Ok(verdict) => assert!(!verdict.to_string().contains('\x1b')),
            Err(error) => assert!(!error.to_string().contains('\x1b')),
        }
    }
});
