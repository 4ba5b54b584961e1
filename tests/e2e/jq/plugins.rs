//! The plugins `filter` and `changes`, in the real binary and beside the real jq.

use std::sync::{Arc, Mutex};

use informlet_tests::prelude::*;
use informlet_tests::server::Listener;

use super::real::jq;

/// None fails for any of [`objects`].
const VALUES: [&str; 16] = [
    r#"try (.data.cpu | tonumber) catch "no number""#,
    r#".metadata.finalizers | index("x") | not"#,
    "del(.metadata.annotations.x).metadata.annotations",
    "(.a.b = 1).a",
    r#"["a", null, .data.cpu] | join("/")"#,
    r#""\(6 / 2)""#,
    r#".metadata.name | IN("bare", "other")"#,
    "[.metadata] | INDEX(.name) | keys",
    "[.kind, .data.cpu, 1] | @csv, @tsv",
    ".data // {} | del(.cpu) | keys_unsorted",
    r#".metadata.name | test("^(?!ba)"), sub("(?<c>.)$"; .c | ascii_upcase)"#,
    r#"try .kind.x catch ."#,
    // Where Wasm, with its 32-bit words, could differ from the comparison's native code.
    "4294967297, 9007199254740993, 4294967296 * 3 % 1000, 1.50, 1e17 + 0",
    r#""2106-02-08T00:00:00Z" | fromdate | ., todate"#,
    "[1, 2] | .[4294967296], .[1:4294967297], limit(4294967296; .[])",
    "reduce range(20000) as $i (0; . + $i), (0 | until(. == 20000; . + 1))",
];

/// An object with the fields that the expressions read, one with other values, and one without.
fn objects() -> String {
    let object = |metadata: &str, rest: &str| {
        format!(r#"{{"apiVersion":"v1","kind":"ConfigMap","metadata":{{{metadata}}}{rest}}}"#)
            + "\n"
    };
    let full = r#""name":"full","annotations":{"x":"1","y":"2"},"finalizers":["x"]"#;
    object(full, r#","data":{"cpu":"500m","m":"1","z":"2"}"#)
        + &object(
            r#""name":"other","finalizers":["y"]"#,
            r#","data":{"cpu":"2"}"#,
        )
        + &object(r#""name":"bare""#, "")
}

fn run(pipelines: Value, flags: &str) -> Finished {
    run_over(&objects(), pipelines, flags)
}

fn run_over(objects: &str, pipelines: Value, flags: &str) -> Finished {
    let dir = Workdir::new();
    dir.write("objects.jsonl", objects);
    dir.write(
        "informlet.yaml",
        json!({ "pipelines": pipelines }).to_string(),
    );
    dir.run(&format!(
        "run -c informlet.yaml --from objects.jsonl {flags}"
    ))
}

fn sorted(mut lines: Vec<String>) -> Vec<String> {
    lines.sort();
    lines
}

#[test]
fn a_webhook_gets_the_bytes_that_jq_makes() {
    let bodies = Arc::new(Mutex::new(Vec::new()));
    let received = bodies.clone();
    let webhook = Listener::http(move |request, connection| {
        let body = String::from_utf8(request.body).unwrap();
        received.lock().unwrap().push(body);
        connection.respond(200, &[], b"")
    });
    let code = format!("[({})]", VALUES.join("), ("));
    let feed = json!({
        "plugin": "changes",
        "watch": [{ "kind": "ConfigMap" }],
        "config": { "webhook": "hook", "body": format!(".object | {code}") },
        "allow": { "http": { "hook": { "url": webhook.url() } } },
    });
    run(json!({ "feed": feed }), "--live-effects").exits(0);

    let expected = sorted(jq(&code, &objects()).unwrap());
    assert_eq!(expected.len(), 3);
    assert_eq!(sorted(bodies.lock().unwrap().clone()), expected);
}

fn filtered_feed(config: Value) -> Value {
    json!({ "feed": {
        "plugin": "changes",
        "watch": [{ "kind": "ConfigMap" }],
        "filters": [{ "plugin": "filter", "config": config }],
    } })
}

#[test]
fn a_filter_keeps_the_objects_that_jq_selects() {
    for code in [
        "(.data.cpu | tonumber? // 0) > 1",
        r#".metadata.finalizers | index("x") | not"#,
        r#"del(.metadata.annotations.x) | .a.b = 1 | .metadata.name | IN("bare", "full")"#,
        r#"[.data.cpu, "\(6 / 2)"] | join("/") == "/3" and @csv == ",\"3\"""#,
    ] {
        let finished = run(filtered_feed(json!({ "includes": [code] })), "").exits(0);
        let records = finished.records();
        let kept = records.iter().map(|record| record["name"].to_string());
        let selected = jq(&format!("select({code}).metadata.name"), &objects()).unwrap();
        assert!(matches!(selected.len(), 1 | 2), "{code}");
        assert_eq!(sorted(kept.collect()), sorted(selected), "{code}");
    }
}

#[test]
fn a_long_table_or_text_fits_the_stack_of_the_sandbox() {
    let members = Vec::from_iter((0..2000).map(|number| format!("k{number}: .kind")));
    let text = r"\(.kind) ".repeat(1000);
    let code = format!(r#"{{{}}} != "{text}""#, members.join(", "));
    let finished = run(filtered_feed(json!({ "includes": [code] })), "").exits(0);
    assert_eq!(finished.records().len(), 3);
}

/// Asserts that `code` holds for a ConfigMap with this `data`.
#[track_caller]
fn assert_holds(code: &str, data: &str) {
    let object = format!(
        r#"{{"apiVersion":"v1","kind":"ConfigMap","metadata":{{"name":"a"}},"data":{data}}}"#
    );
    let pipelines = filtered_feed(json!({ "includes": [code] }));
    let finished = run_over(&object, pipelines, "").exits(0);
    assert_eq!(finished.records().len(), 1, "{code}");
}

#[test]
fn the_deepest_json_fits_the_stack_of_the_sandbox() {
    let json = r#"{"a":["#.repeat(256) + &"]}".repeat(256);
    let whole = [
        "walk(.)",
        "(tojson | fromjson)",
        "fromstream(tostream)",
        ". * .",
        "((.. | numbers) |= 1)",
        "del(.. | numbers)",
        "pick(..)",
        "select(contains(.))",
        "select([recurse(.[]?)] | length == 512)",
        "select([paths] | length == 511)",
    ];
    let code = format!(". as $deep | all({}; . == $deep)", whole.join(", "));
    let data = json!({ "json": json }).to_string();
    assert_holds(&format!(".data.json | fromjson | {code}"), &data);
}

#[test]
fn a_search_of_a_whole_config_map_fits_the_memory_of_the_sandbox() {
    let data = json!({ "text": "line\n".repeat(100_000) + "secret" }).to_string();
    assert_holds(r#".data.text | test("^(((.|\n)))*secret")"#, &data);
}

#[test]
fn a_large_pattern_and_a_look_around_over_long_text_fit_the_limits_of_the_sandbox() {
    let data = json!({ "text": "line\n".repeat(100_000) + "Größe\n" }).to_string();
    let name = r#".metadata.name | test("^[\\w.-]{1,253}$")"#;
    let text = r#".data.text | test("(?<!x)GRÖ[[:alpha:]]+$"; "i")"#;
    assert_holds(&format!("({name}) and ({text})"), &data);
}

#[test]
fn a_search_that_explodes_is_an_error_and_no_verdict() {
    let code = r#""a" * 100 + "!" | test("^(a|aa)*\\1$") | not"#;
    let pipelines = filtered_feed(json!({ "includes": [code] })).with("feed.retries", 0);
    let finished = run_over(objects().lines().next().unwrap(), pipelines, "").exits(1);
    assert_eq!(finished.records().len(), 0);
    finished.complains(&["Regex failure"]);
}

#[test]
fn numbers_behave_as_have_decnum_and_have_literal_numbers_say() {
    // A server keeps a number as a 64-bit integer or a double, so longer ones come in strings.
    let data = r#"{"count":9007199254740993,"price":"1.50","id":"100000000000000000001"}"#;
    for code in [
        r#"have_literal_numbers and (-.data.count | tojson) == "-9007199254740993""#,
        r#"have_literal_numbers and (.data.price | tonumber | tojson) == "1.50""#,
        "have_decnum and .data.count != 9007199254740992",
        "have_decnum and (.data.id | fromjson) > 100000000000000000000",
        r#"have_decnum and (1E+1000 | tojson) == "1E+1000""#,
        // As in jq, arithmetic is that of doubles.
        ".data.count + 0 == 9007199254740992",
    ] {
        assert_eq!(
            jq(code, &format!(r#"{{"data":{data}}}"#)).unwrap(),
            ["true"]
        );
        assert_holds(code, data);
    }
}

#[test]
fn names_and_grammar_that_jq_lacks_are_refused_with_the_way_on() {
    let lacking = [
        "isnumber",
        "@htmld",
        "halt(1)",
        r#"test("a"), _gaps("a"; "")"#,
        r#"split("a"; "") | _gaps("a"; "")"#,
        "1 < 2 == true",
        ".a = .b = 1",
        "def @f: 1; 1",
        "def if: 1; 1",
        ".a ?// 1",
        "{a: 1 as $x | $x}",
        "1 + def f: 1; f",
        ". as {$a,} | 1",
        ". 5",
    ];
    let filter = |code| json!({ "plugin": "filter", "config": { "includes": [code] } });
    let pipelines = filtered_feed(json!({})).with("feed.filters", lacking.map(filter));
    let refused = run(pipelines, "").exits(2);
    let step = "rewrite it so that jq 1.8 accepts it";
    assert_eq!(
        refused.stderr.matches(step).count(),
        lacking.len(),
        "{refused}"
    );
    for code in lacking {
        assert!(jq(code, "null").is_none_or(|it| it.is_empty()), "{code}");
    }
}
