use slowcall_template::split_rule;

#[test]
fn a_rule_splits_at_the_first_lone_colon() {
    let cases = [
        ("lookup: id={arg0:i64}", ("lookup", "id={arg0:i64}", 8)),
        ("lookup:{arg0:i64}", ("lookup", "{arg0:i64}", 7)),
        (" shop::Store::* :  key: {shop::KEY:str} ", ("shop::Store::*", "key: {shop::KEY:str}", 19)),
        ("main::{{closure}}@app: x", ("main::{{closure}}@app", "x", 23)),
        ("name[abi:cxx11]: x", ("name[abi:cxx11]", "x", 17)),
        ("Map::operator[]: x", ("Map::operator[]", "x", 17)),
    ];
    for (rule, expected) in cases {
        assert_eq!(split_rule(rule).unwrap(), expected);
    }
}

#[test]
fn a_rule_needs_both_parts() {
    for (rule, column) in [("id={arg0:i64}", 4), ("shop::lookup", 13), (": x", 1), ("lookup: ", 9), ("", 1)] {
        let error = split_rule(rule).unwrap_err();
        assert_eq!(error.column(), column, "{error}");
        assert!(error.to_string().contains("PATTERN: TEMPLATE"));
    }
}
