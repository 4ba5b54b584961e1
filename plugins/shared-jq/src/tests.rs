use super::*;

fn outputs(code: &str) -> Vec<Result<String, String>> {
    let expression = Expression::compile(code).unwrap();
    expression
        .run(Val::Null)
        .map(|output| output.map(|value| value.to_string()))
        .collect()
}

#[test]
fn the_regex_builtins_answer_as_jq_does() {
    for (code, expected) in [
        (r#""Web" | test("^w"; "i")"#, "true"),
        (r#""Web" | test("^w")"#, "false"),
        (
            r#""é1é22" | [match("\\d+"; "g") | [.offset, .length]]"#,
            "[[1,1],[3,2]]",
        ),
        (r#""v12" | capture("v(?<n>\\d+)")"#, r#"{"n":"12"}"#),
        (
            r#""a-b-c" | [sub("-"; "+"), gsub("-"; "+")]"#,
            r#"["a+b-c","a+b+c"]"#,
        ),
        (r#""a, b,c" | split(", *"; null)"#, r#"["a","b","c"]"#),
        (r#""ab" | [match("x*"; "gn")]"#, "[]"),
    ] {
        assert_eq!(outputs(code), [Ok(expected.to_owned())], "{code}");
    }
}

#[test]
fn groups_that_match_out_of_order_do_not_panic() {
    let code = r#""ba" | [match("(?:(a)|(b))+").captures[].offset]"#;
    assert_eq!(outputs(code), [Ok("[1,0]".to_owned())]);
}

#[test]
fn a_bad_regex_is_an_error() {
    for code in [
        r#""a" | test("(")"#,
        r#""a" | test("a"; "q")"#,
        r#"1 | test("a")"#,
    ] {
        assert!(outputs(code)[0].is_err(), "{code}");
    }
}

/// Left out: those whose running time or memory grows with a number, which the host's limits stop.
#[test]
fn no_builtin_panics_on_odd_arguments() {
    const ODD: &str =
        r#"(null, -1, 1e300, nan, 99999999999999999999, "", "é%", [], [-1, 1e300], {})"#;
    let natives = jaq_std::funs::<JustLut<Val>>().chain(jaq_json::funs());
    let mut tried = 0;
    for (name, arguments, _) in
        natives.filter(|(name, ..)| !UNAVAILABLE.contains(name) && !["jn", "yn"].contains(name))
    {
        let call = match arguments.len() {
            0 => name.to_owned(),
            count => format!("{name}({})", vec!["$x"; count].join("; ")),
        };
        tried += outputs(&format!("{ODD} as $x | {ODD} | try ({call} | 1) catch 0")).len();
    }
    assert!(tried > 5000, "{tried}");
}
