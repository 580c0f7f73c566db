use slowcall_template::Captured::{self, Missing, Null, Scalar, Unreadable};
use slowcall_template::{Template, quote};

fn render(text: &str, captured: &[Captured]) -> String {
    text.parse::<Template>().unwrap().render(captured)
}

fn text(bytes: &[u8]) -> Captured {
    Captured::Text { bytes: bytes.to_vec(), cut: false }
}

#[test]
fn a_scalar_uses_only_the_bits_of_its_type() {
    let cases = [
        ("i8", "-2"),
        ("u8", "254"),
        ("i16", "254"),
        ("u16", "254"),
        ("i32", "-65282"),
        ("u32", "4294902014"),
        ("i64", "-4295032578"),
        ("u64", "18446744069414519038"),
        ("hex", "0xfffffffeffff00fe"),
        ("bool", "true"),
    ];
    for (kind, expected) in cases {
        assert_eq!(render(&format!("{{arg0:{kind}}}"), &[Scalar(0xffff_fffe_ffff_00fe)]), expected);
    }
    assert_eq!(render("{arg0:bool}", &[Scalar(0xff00)]), "false");
}

#[test]
fn floats_are_short() {
    assert_eq!(render("{farg0:f32}", &[Scalar(0xdead << 32 | u64::from(0.1f32.to_bits()))]), "0.1");
    for (number, expected) in [(2.5, "2.5"), (-3.0, "-3"), (1e300, "1e300"), (f64::NAN, "NaN")] {
        assert_eq!(render("{farg0:f64}", &[Scalar(f64::to_bits(number))]), expected);
    }
}

#[test]
fn what_was_not_captured_says_so() {
    let template = "{arg0:str} {[arg1]:i32} {ret:i32} {arg2:str} {arg3:i32} {arg4:i32}";
    let captured = [Null, Unreadable(0x10), Missing, Scalar(1), text(b"1")];
    assert_eq!(render(template, &captured), "null <unreadable 0x10> ? ? ? ?");
}

#[test]
fn literal_text_keeps_doubled_braces_and_loses_controls() {
    assert_eq!(render("{{{arg0:u8}}}: \"é\"\n\x1b", &[Scalar(1)]), r#"{1}: "é"\n\x1b"#);
    assert_eq!(render("", &[]), "");
}

#[test]
fn strings_are_quoted_and_escaped() {
    let bytes = ["é\"\\\n\t\0\x1b\x7f\u{9b}\u{202e}".as_bytes(), b"\xff\xc3"].concat();
    assert_eq!(render("{arg0:str}", &[text(&bytes)]), r#""é\"\\\n\t\x00\x1b\x7f\u{9b}\u{202e}\xff\xc3""#);
    assert_eq!(render("{arg0:bytes(4)}", &[text("a\0é".as_bytes())]), r#""a\x00\xc3\xa9""#);
}

#[test]
fn a_cut_drops_half_a_character_but_not_an_invalid_byte() {
    let whole = "a😀".as_bytes();
    for length in 1..whole.len() {
        assert_eq!(quote(&whole[..length], true), r#""a"..."#);
    }
    assert_eq!(quote(whole, true), r#""a😀"..."#);
    assert_eq!(quote(b"a\xff", true), r#""a\xff"..."#);
    assert_eq!(render("{arg0:bytes(9)}", &[Captured::Text { bytes: vec![0xc3], cut: true }]), r#""\xc3"..."#);
}
