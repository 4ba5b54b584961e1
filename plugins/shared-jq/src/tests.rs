//! What needs no other program. `tests/e2e/jq` compares results with those of the real jq.

use super::*;

fn outputs(code: &str) -> Vec<Result<String, String>> {
    let given = Given {
        variables: &[],
        has_surroundings: true,
    };
    let expression = Expression::compile_with(code, &given).unwrap();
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

#[test]
fn kubernetes_spellings_become_numbers() {
    for (code, expected) in [
        (r#""2026-03-01T12:00:00Z" | timestamp"#, "1772366400"),
        (r#""2026-03-01T14:00:00+02:00" | timestamp"#, "1772366400"),
        (
            r#""2026-03-01T12:00:00.250000Z" | timestamp"#,
            "1772366400.25",
        ),
        (r#""1h30m0s" | duration"#, "5400"),
        (r#""1.5h" | duration"#, "5400"),
        (r#""250ms" | duration"#, "0.25"),
        (r#""14d" | duration"#, "1209600"),
        (r#""0" | duration"#, "0"),
        (r#""700m" | quantity"#, "0.7"),
        (r#""1.5Gi" | quantity"#, "1610612736"),
        (r#""-2k" | quantity"#, "-2000"),
        (r#""12e3" | quantity"#, "12000"),
        (r#""1E" | quantity == 1e18"#, "true"),
        (r#""3" | quantity"#, "3"),
        ("3 | quantity", "3"),
    ] {
        assert_eq!(outputs(code), [Ok(expected.to_owned())], "{code}");
    }
}

#[test]
fn what_is_no_such_spelling_is_an_error() {
    for (inputs, builtin) in [
        (r#""2026-03-01", "2026-02-30T00:00:00Z""#, "timestamp"),
        (r#""90", "-1h", "soon""#, "duration"),
        (
            r#""1K", "1 Gi", "Gi", "nan", "inf", "1e", "1e2Mi""#,
            "quantity",
        ),
    ] {
        let code = format!(r#"({inputs}, "", null, true, []) | try {builtin} catch ."#);
        for error in outputs(&code) {
            let error = error.unwrap();
            assert!(error.contains(&format!("is not a {builtin}")), "{error}");
        }
    }
}
