use slowcall_template::Step::{Add, Load};
use slowcall_template::{Base, Read, Shape, Step, Template, Value};

fn read(text: &str) -> Read {
    let template: Template = text.parse().unwrap();
    assert_eq!(template.reads().len(), 1);
    template.reads()[0].clone()
}

fn value(base: Base, steps: &[Step]) -> Value {
    Value { base, steps: steps.to_vec() }
}

fn global(name: &str) -> Base {
    Base::GlobalAddress(name.to_owned())
}

const POINTER: Step = Load { bytes: 8 };

#[test]
fn values_become_a_base_and_steps() {
    let cases = [
        ("{arg0:i64}", value(Base::Arg(0), &[])),
        ("{arg31:f64}", value(Base::Arg(31), &[])),
        ("{farg7:f32}", value(Base::FloatArg(7), &[])),
        ("{ret:i32}", value(Base::Return, &[])),
        ("{ret:f64}", value(Base::FloatReturn, &[])),
        ("{ret:f32}", value(Base::FloatReturn, &[])),
        ("{[ret]:f32}", value(Base::Return, &[Load { bytes: 4 }])),
        ("{errno:i32}", value(Base::Errno, &[])),
        ("{[arg0+248]:str}", value(Base::Arg(0), &[Add(248), POINTER])),
        ("{[[arg0+0x50]-8]:u16}", value(Base::Arg(0), &[Add(80), POINTER, Add(-8), Load { bytes: 2 }])),
        ("{[[[arg0+80]]+8]:str}", value(Base::Arg(0), &[Add(80), POINTER, POINTER, Add(8), POINTER])),
        ("{ [ arg1 + 8 - 8 ] + 1 + 2 : bool }", value(Base::Arg(1), &[Load { bytes: 1 }, Add(3)])),
        ("{[0x601040]:hex}", value(Base::Constant(0x60_1040), &[POINTER])),
        ("{debug_query_string:str}", value(global("debug_query_string"), &[POINTER])),
        ("{&buffer:str}", value(global("buffer"), &[])),
        ("{argc:i32}", value(global("argc"), &[Load { bytes: 4 }])),
        ("{shop::TOTAL:u8}", value(global("shop::TOTAL"), &[Load { bytes: 1 }])),
        ("{count.0:i64}", value(global("count.0"), &[POINTER])),
        ("{[server+4]:i32}", value(global("server"), &[POINTER, Add(4), Load { bytes: 4 }])),
    ];
    for (text, expected) in cases {
        assert_eq!(read(text).value, expected, "{text}");
    }
}

#[test]
fn lengths_are_loaded_as_32_bits() {
    let text = |length| Shape::Text { length };
    assert_eq!(read("{arg1:str}").shape, text(None));
    assert_eq!(read("{arg1:str(arg2)}").shape, text(Some(value(Base::Arg(2), &[]))));
    assert_eq!(read("{arg1:str(-1)}").shape, text(Some(value(Base::Constant(u64::MAX), &[]))));
    let length = value(Base::Arg(0), &[POINTER, Add(8), Load { bytes: 4 }]);
    assert_eq!(read("{arg1:bytes([[arg0]+8])}").shape, Shape::Bytes { length });
}

#[test]
fn a_read_waits_for_the_return_if_any_part_of_it_must() {
    for text in ["{ret:i32}", "{ret:f64}", "{errno:i32}", "{[ret+8]:str}", "{arg1:str(ret)}", "{arg1:bytes(ret)}"] {
        assert!(read(text).at_return(), "{text}");
    }
    for text in ["{arg0:i32}", "{farg0:f64}", "{retries:i32}", "{arg1:str(arg2)}"] {
        assert!(!read(text).at_return(), "{text}");
    }
}
