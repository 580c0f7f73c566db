use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use slowcall_template::{Captured, MAX_STEPS, Template, quote, split_rule};

const TOKENS: &str = "{ } {{ }} [ ] ( ) : :: + - & -> . arg0 arg31 farg1 ret errno name 8 0x 0xffffffffffffffff \
                      | digits pow2 i8 u64 f32 bool hex str bytes 日 \x1b \n \u{202e} {[arg0+8]:str} {ret:f64} \
                      {&name:bytes(arg1)} {a->b.c} {arg0:i8|pow2}";

fn is_safe(text: &str) -> bool {
    !text.contains(|character: char| character.is_control() || character == '\u{202e}')
}

/// A valid template with a few tokens put in, loose tokens, or any text.
fn text() -> impl Strategy<Value = String> {
    let token = || prop::sample::select(TOKENS.split(' ').chain([" "]).collect::<Vec<_>>());
    let damaged = prop::collection::vec((token(), any::<prop::sample::Index>()), 0..3).prop_map(|insertions| {
        let mut pieces: Vec<_> = "a= { [ [ arg0 + 8 ] ] : str ( [ name ] ) } { farg0 : f64 }".split(' ').collect();
        for (token, place) in insertions {
            pieces.insert(place.index(pieces.len()), token);
        }
        pieces.concat()
    });
    prop_oneof![damaged, prop::collection::vec(token(), 0..12).prop_map(|tokens| tokens.concat()), any::<String>()]
}

fn captured() -> impl Strategy<Value = Captured> {
    prop_oneof![
        any::<u64>().prop_map(Captured::Scalar),
        any::<(Vec<u8>, bool)>().prop_map(|(bytes, cut)| Captured::Text { bytes, cut }),
    ]
}

proptest! {
    #![proptest_config(Config { cases: 4000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_text_parses_or_is_refused_at_a_column(text in text(), captured in prop::collection::vec(captured(), 0..3)) {
        match text.parse::<Template>() {
            Ok(template) => {
                let mut values = template.reads().iter().flat_map(|read| read.values());
                prop_assert!(values.all(|value| value.steps.len() <= MAX_STEPS));
                prop_assert!(is_safe(&template.render(&captured)));
            }
            Err(error) => {
                prop_assert!((1..=text.chars().count() + 1).contains(&error.column()));
                prop_assert_eq!(error.to_string().split('\n').map(is_safe).collect::<Vec<_>>(), [true; 4]);
            }
        }
    }

    #[test]
    fn the_offset_of_a_rule_is_where_its_template_starts(rule in text()) {
        if let Ok((pattern, template, offset)) = split_rule(&rule) {
            prop_assert!(rule[offset..].starts_with(template) && rule[..offset].contains(pattern));
        }
    }

    #[test]
    fn valid_text_cut_anywhere_shows_no_invalid_byte(text in "[a-zé日😀]{1,8}", place in any::<prop::sample::Index>()) {
        let quoted = quote(&text.as_bytes()[..place.index(text.len())], true);
        prop_assert!(text.starts_with(&quoted[1..quoted.len() - "\"...".len()]));
    }
}
