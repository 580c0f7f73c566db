use slowcall_template::Captured::{Scalar, Text};
use slowcall_template::Template;

#[test]
fn numbers_fall_into_buckets_whether_or_not_the_recorder_put_them_there() {
    let garbage = 0xdead << 32;
    for (kind, bits, key, expected) in [
        ("u64", 0, 0, "0"),
        ("u64", 1, 1, "1"),
        ("u64", 3, 2, "2..3"),
        ("u64", 1024, 1024, "1024..2047"),
        ("u64", u64::MAX, 1 << 63, "9223372036854775808..18446744073709551615"),
        ("i32", garbage | 2047, 1024, "1024..2047"),
        ("i32", garbage | 0xffff_fffb, 1 << 31, "<0"),
    ] {
        let template: Template = format!("{{arg1:{kind}|pow2}}").parse().unwrap();
        assert_eq!(template.reads()[0].scalar_key(bits), key);
        assert_eq!([bits, key].map(|bits| template.render(&[Scalar(bits)])), [expected; 2]);
    }
}

#[test]
fn digits_fold_whether_or_not_the_recorder_folded_them() {
    let template: Template = "{arg0:str(arg1) | digits}".parse().unwrap();
    let text = b"1 from t2 where id in (345,?,6.70)".to_vec();
    for bytes in [template.reads()[0].text_key(&text), text] {
        assert_eq!(template.render(&[Text { bytes, cut: false }]), r#""? from t? where id in (?,?,?.?)""#);
    }
}

#[test]
fn without_a_transform_a_key_only_loses_its_garbage() {
    let template: Template = "{arg0:u16} {arg1:str}".parse().unwrap();
    assert_eq!(template.reads()[0].scalar_key(0xdead_0123), 0x123);
    assert_eq!(template.reads()[1].text_key(b"a12"), b"a12");
}
