use slowcall_template::{MAX_HOLES, MAX_LENGTH, MAX_STEPS, Template, TemplateError};

fn error(text: &str) -> TemplateError {
    text.parse::<Template>().unwrap_err()
}

#[test]
fn the_message_shows_the_place_and_the_way_out() {
    let expected = "\
unknown type `int` at column 10
  id={arg0:int}
           ^
The types are i8, i16, i32, i64, u8, u16, u32, u64, f32, f64, bool, hex, str, str(LENGTH), text, text(LENGTH) and bytes(LENGTH).";
    assert_eq!(error("id={arg0:int}").to_string(), expected);
}

#[test]
fn each_fault_has_its_column_and_its_words() {
    let cases = [
        ("{", 2, "expected a value"),
        ("{}", 2, "{{ for a literal brace"),
        ("a}", 2, "`}` closes no hole"),
        ("{arg0}", 6, "has no type"),
        ("{arg0:}", 7, "expected a type"),
        ("{arg0:i32", 10, "expected `}`"),
        ("{arg0 i32}", 7, "expected `:`"),
        ("{[arg0+8:str}", 9, "expected `]`"),
        ("{arg0:str(arg1}", 15, "expected `)`"),
        ("{arg0:bytes}", 12, "has no length"),
        ("{arg0:bytes(4294967296)}", 13, "length is too large"),
        ("{arg32:i32}", 2, "arg0 to arg31"),
        ("{arg999:i32}", 2, "arg0 to arg31"),
        ("{farg8:f64}", 2, "farg0 to farg7"),
        ("{&arg0:hex}", 2, "has no address"),
        ("{[arg0+arg1]:i32}", 8, "expected a number"),
        ("{[arg0+0x]:i32}", 8, "expected a number"),
        ("{[arg0+99999999999999999999]:i32}", 8, "within 64 bits"),
        ("{[arg0+0x8000000000000000]:i32}", 7, "offset is too large"),
        ("{arg0->url}", 6, "{request->url}"),
        ("{request->}", 11, "expected a field"),
        ("{[request]}", 11, "has no type"),
        ("{arg0:str|lower}", 11, "unknown transform `lower`"),
        ("{arg0:str|}", 11, "expected a transform"),
        ("{arg0:str|pow2}", 10, "does not suit"),
        ("{arg0:i32|digits}", 10, "does not suit"),
        ("{[arg0].size:i32}", 8, "field's offset"),
        ("{arg0:f64}", 2, "farg0"),
        ("{[arg0]+1:f64}", 2, "is an integer"),
        ("{farg0:i32}", 2, "not an integer"),
        ("{[farg0]:f64}", 2, "not an integer or a pointer"),
        ("{arg0:str(farg0)}", 11, "not an integer"),
        ("{errno:str}", 2, "{errno:i32}"),
    ];
    for (text, column, words) in cases {
        let error = error(text);
        assert_eq!(error.column(), column, "{error}");
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn the_caret_allows_for_wide_and_escaped_characters() {
    let error = error("注文\x1b}");
    assert_eq!(error.column(), 4);
    assert!(error.to_string().contains("\n  注文\\x1b}\n          ^\n"), "{error}");
}

#[test]
fn each_limit_is_reached_but_not_passed() {
    let holes = |count| "{arg0:u8}".repeat(count);
    let loads = |count| format!("{{{}arg0{}:u8}}", "[".repeat(count), "]".repeat(count));
    let letters = |count| "x".repeat(count);
    type OfSize = fn(usize) -> String;
    let limits: [(OfSize, _, _); 3] =
        [(holes, MAX_HOLES, "16 holes"), (loads, MAX_STEPS, "8 loads"), (letters, MAX_LENGTH, "1024 bytes")];
    for (template, limit, words) in limits {
        assert!(template(limit).parse::<Template>().is_ok());
        assert!(error(&template(limit + 1)).to_string().contains(words));
    }
}

#[test]
fn a_huge_template_gets_a_short_message() {
    assert!(error(&"日".repeat(1_000_000)).to_string().len() < 600);
}
