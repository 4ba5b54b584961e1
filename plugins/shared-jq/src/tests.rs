//! What needs no other program. `tests/e2e/jq` compares results with those of the real jq.

use jaq_core::load::Arena;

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
        | combinations(4) | add as $pattern
        | "éé-1"
        | [(match($pattern; "g"), gsub($pattern; ""))?, strptime($pattern)?, (0 | strftime($pattern))]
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
fn the_builtins_that_only_release_1_0_had_still_work() {
    for (code, expected) in [
        (
            "[1 | isboolean, isnumber, isstring, isarray, isobject]",
            "[false,true,false,false,false]",
        ),
        (r#""1" | totype(isnumber; error)"#, "1"),
        (r#"["é", 1] | tobytes | length"#, "3"),
        (
            "{a: 1} | [key_values, path_value(.a)]",
            r#"[["a",1],[["a"],1]]"#,
        ),
        (
            "[[], [1, 2] | min_by_or_empty(.), max_by_or_empty(.)]",
            "[1,2]",
        ),
        ("[2 | pow10, ilogb]", "[100,1]"),
        (
            r#""<&lt;" | escape_html | [unescape_html, @htmld]"#,
            r#"["<&lt;","<&lt;"]"#,
        ),
        (r#""a'" | escape_sh"#, r#""a'\\''""#),
        (
            r#""é" | encode_uri | encode_base64 | decode_base64 | decode_uri"#,
            r#""é""#,
        ),
        (
            r#""a1" | matches("(?<n>\\d)"; "")[] | capture_of_match"#,
            r#"{"n":"1"}"#,
        ),
        (
            r#""a1b2" | [scan_("\\d"; ""), split_("\\d"; "")]"#,
            r#"["1",["a","b2"]]"#,
        ),
        (
            r#""a1" | split_matches("\\d"; "")"#,
            r#"["a",[{"offset":1,"length":1,"string":"1"}],""]"#,
        ),
        (
            "[debug_empty, stderr_empty, try error_empty catch 1, if . then halt(1) end]",
            "[1,null]",
        ),
        (r#""a" | test("(?P<n>a)")"#, "true"),
        (
            "module {}; def @twice: . * 2; @twice \"\\(\"a\")\"",
            r#""aa""#,
        ),
        ("1 < 2 == true", "true"),
    ] {
        assert_eq!(outputs(code), [Ok(expected.to_owned())], "{code}");
    }
}

/// Release 1.0 used jaq-core's parser. This tries each short sequence of some telling tokens.
#[test]
fn what_jaq_can_parse_can_be_parsed() {
    const TOKENS: [&str; 22] = [
        ".",
        "..",
        ".a",
        "1",
        "\"s\"",
        "@f",
        "$x",
        "f",
        "[]",
        "(1)",
        "?",
        "-",
        "//",
        "=",
        "==",
        ",",
        "|",
        ":",
        "as $x |",
        "try",
        "catch",
        "def f: 1;",
    ];
    let mut accepted = 0;
    for number in 0..TOKENS.len().pow(4) {
        let token = |place| TOKENS[number / TOKENS.len().pow(place) % TOKENS.len()];
        let tokens = [0, 1, 2, 3].map(token).join(" ");
        for code in [format!("{{{tokens}}}"), tokens] {
            let is_ours = compile::parse(&code, &Arena::default()).is_ok();
            if jaq_core::load::parse(&code, |parser| parser.term()).is_some() {
                assert!(is_ours, "{code}");
                accepted += 1;
            }
        }
    }
    assert!(accepted > 5000, "{accepted}");
}
