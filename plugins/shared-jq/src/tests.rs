//! What needs no other program. `tests/e2e/jq` compares results with those of the real jq.

use super::*;

fn outputs(code: &str) -> Vec<Result<String, String>> {
    let expression = Expression::compile(code).unwrap();
    expression
        .run(Val::Null)
        .map(|output| output.map(|value| value.to_string()))
        .collect()
}

fn call(name: &str, arity: usize) -> String {
    match arity {
        0 => name.to_owned(),
        _ => format!("{name}({})", ["$x", "$y", "$x", "$y"][..arity].join("; ")),
    }
}

#[test]
fn no_builtin_panics_on_odd_arguments() {
    const ODD: &str =
        r#"(null, -1, 1e300, nan, 99999999999999999999, "", "é%", [], [-1, 1e300], {})"#;
    // These run for as long as a number or a condition says, which the host's limits stop.
    const ENDLESS: [&str; 4] = ["jn", "yn", "until", "combinations"];
    let mut tried = 0;
    for (name, arity) in builtins::signatures().filter(|(name, _)| !ENDLESS.contains(name)) {
        let call = call(name, arity);
        let code = format!("{ODD} as $x | {ODD} as $y | {ODD} | try limit(2; {call} | 1) catch 0");
        tried += outputs(&code).len();
    }
    assert!(tried > 200_000, "{tried}");
}

#[test]
fn no_pattern_or_date_format_panics() {
    let code = r#"
        ["(", ")", "(?<=", "(?=", "[", "]", "\\", "\\K", "\\1", "*", "{2}", "|", "é", "-", "%", "z"]
        | combinations(3) | add as $pattern
        | "éé-1"
        | [(match($pattern; "g"), gsub($pattern; ""))?, strptime($pattern)?, (0 | strftime($pattern))?]
    "#;
    assert!(outputs(code).iter().all(Result::is_ok));
    assert!(outputs(r#""aa" | gsub("(?<=\\Ka)"; "")"#)[0].is_ok());
}

#[test]
fn no_two_builtins_have_one_name_and_arity() {
    let mut seen = std::collections::BTreeSet::new();
    for signature in builtins::signatures() {
        assert!(seen.insert(signature), "{signature:?}");
    }
}

#[test]
fn sorting_in_an_order_that_is_not_total_does_not_panic() {
    let code = "[range(500) | [nan, ., 9007199254740993, 9007199254740992 + 0][. * . % 7 % 4]]";
    let lengths = outputs(&format!("{code} | sort | length"));
    assert_eq!(lengths, [Ok("500".to_owned())]);
}

#[test]
fn what_is_nested_too_deeply_is_an_error() {
    for code in [
        r#""[" * 100000 | fromjson"#,
        "setpath([range(100000) | 0]; 1)",
    ] {
        assert!(outputs(code)[0].is_err(), "{code}");
    }
}
