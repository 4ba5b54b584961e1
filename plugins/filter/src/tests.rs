use informlet_sdk::testing::FilterHarness;

use super::*;

fn start(config: Value) -> FilterHarness<JqFilter> {
    FilterHarness::start(config).unwrap()
}

fn object(namespace: Option<&str>) -> Value {
    json!({
        "kind": "Pod",
        "metadata": { "namespace": namespace, "name": "a", "annotations": { "on": "TRUE", "off": "False", "odd": "yes" } },
        "spec": { "replicas": 3 },
    })
}

fn keep(config: Value) -> Result<bool> {
    start(config).keep(object(None))
}

fn holds(code: &str) -> Result<bool> {
    keep(json!({ "includes": [code] }))
}

fn refusal(config: Value) -> Option<String> {
    let error = FilterHarness::<JqFilter>::start(config).err();
    error.map(|error| error.to_string())
}

#[test]
fn true_in_any_output_or_letter_case_holds() {
    for code in [
        ".spec.replicas > 2",
        ".metadata.annotations.on",
        "false, 1, true",
        "repeat(true)",
        r#".kind | test("^P")"#,
    ] {
        assert!(holds(code).unwrap(), "{code}");
    }
}

#[test]
fn false_null_and_no_output_do_not_hold() {
    for code in [
        "false",
        ".metadata.labels.missing",
        "empty",
        ".metadata.annotations.off",
    ] {
        assert!(!holds(code).unwrap(), "{code}");
    }
}

#[test]
fn any_other_output_an_error_or_a_halt_is_an_error() {
    for code in [
        ".spec.replicas",
        ".metadata.annotations.odd",
        ".kind.x",
        "error",
        "halt",
        "halt_error",
        "halt_error(1)",
    ] {
        assert!(holds(code).is_err(), "{code}");
        assert!(keep(json!({ "excludes": [code] })).is_err(), "{code}");
    }
}

#[test]
fn every_include_and_no_exclude_must_hold() {
    let keep = |config| keep(config).unwrap();
    assert!(keep(
        json!({ "includes": ["true", "true"], "excludes": ["false", "null"] })
    ));
    assert!(!keep(json!({ "includes": ["true", "false"] })));
    assert!(!keep(json!({ "excludes": ["false", "true"] })));
}

#[test]
fn namespaces_alone_need_no_more_of_the_object() {
    let verdicts = |config| {
        let mut filter = start(config);
        assert_eq!(filter.fields().unwrap(), ["metadata.namespace"]);
        [Some("default"), Some("shop"), None]
            .map(|namespace| filter.keep(object(namespace)).unwrap())
    };
    assert_eq!(verdicts(json!({})), [true, true, true]);
    assert_eq!(verdicts(json!({ "namespaces": ["*"] })), [true, true, true]);
    assert_eq!(
        verdicts(json!({ "namespaces": ["."] })),
        [true, false, false]
    );
    assert_eq!(
        verdicts(json!({ "excludeNamespaces": ["shop"] })),
        [true, false, true]
    );
}

#[test]
fn a_rule_that_drops_the_object_goes_before_one_that_fails() {
    assert!(!keep(json!({ "includes": ["error"], "excludes": ["true"] })).unwrap());
    assert!(!keep(json!({ "includes": ["false", "error"] })).unwrap());
}

#[test]
fn an_error_never_quotes_a_secret() {
    let mut filter = start(json!({ "includes": [".data.password.x"] }));
    let verdict = filter.keep(json!({ "kind": "Secret", "metadata": { "name": "a" }, "data": { "password": "aHVudGVyMg==" } }));
    let message = verdict.unwrap_err().to_string();
    assert!(message.starts_with("`includes[0]`") && !message.contains("aHVudGVyMg"));
}

#[test]
fn what_cannot_run_is_refused_at_load() {
    for (code, expected) in [
        (".a |", "at the end"),
        (".a ] hidden", "at character 4"),
        (".a\n| é", "at line 2, character 3"),
        (".a[", "expected closing bracket"),
        ("if .a then 1", "expected `end`"),
        ("split", "`split` does not take this number of arguments: 0"),
        (&(" ".repeat(500) + "nosuch"), "]: it is not valid jq: the"),
        ("nosuch", "`nosuch` is not defined"),
        ("now > 0", "`now` is not available in a filter"),
        (r#"get("Node"; "a")"#, "`get` is not available in a filter"),
        ("input", "`input` is not available"),
        (r#"import "a" as a; 1"#, "modules"),
    ] {
        let error = FilterHarness::<JqFilter>::start(json!({ "excludes": [code] }))
            .err()
            .unwrap()
            .to_string();
        assert!(
            error.starts_with("excludes[0]: ") && error.contains(expected),
            "{error}"
        );
    }
}

#[test]
fn an_expression_reads_vars_and_quantities() {
    let config = json!({
        "includes": [".spec.size | quantity > ($vars.least | quantity)"],
        "vars": { "least": "1Gi" },
    });
    let mut filter = FilterHarness::<JqFilter>::start(config).unwrap();
    for (size, is_kept) in [("1000Mi", false), ("2G", true)] {
        let metadata = json!({ "name": "a" });
        let object = json!({ "apiVersion": "v1", "kind": "Disk", "metadata": metadata, "spec": { "size": size } });
        assert_eq!(filter.keep(object).unwrap(), is_kept, "{size}");
    }
}

fn refusal_within(fields: &[&str], code: &str) -> Option<String> {
    refusal(json!({ "includes": ["true", code], "fields": fields }))
}

#[test]
fn a_path_outside_fields_is_refused_with_what_to_add() {
    assert_eq!(
        refusal_within(&["spec.replicas"], r#".metadata.labels.app == "x""#).unwrap(),
        "`includes[1]` reads `.metadata.labels.app`, which `fields` leaves out; \
          add `metadata.labels.app` to `fields`"
    );
}

#[test]
fn adding_the_suggested_field_ends_the_refusal() {
    for (code, field) in [
        (".spec.paused", "spec.paused"),
        (".spec | .paused | not", "spec.paused"),
        (".spec | has(\"paused\")", "spec.paused"),
        (". as $o | 1 | $o.status?", "status"),
        ("(.spec // {}).paused", "spec.paused"),
        (".spec | {paused}", "spec.paused"),
        ("\"\\(.status.phase)\" == \"x\"", "status.phase"),
        ("select(.spec.replicas > 1).status", "status"),
        (".spec.containers[0].image", "spec.containers.image"),
        (".spec.containers[-1].image", "spec.containers.image"),
        (".spec.containers[].image", "spec.containers"),
        (".spec.volumes[].name", "spec.volumes"),
        (".spec.volumes | any(.name)", "spec.volumes"),
        (".metadata.managedFields[0]", "metadata.managedFields"),
        (r#".data["tls.crt"]"#, r#"data."tls.crt""#),
        ("def f: .paused; .spec | f", "spec.paused"),
        (r#"def f($key): .spec[$key]; f("paused")"#, "spec.paused"),
        (". as {spec: {$paused}} | $paused", "spec.paused"),
        (r#"getpath(["spec", "paused"])"#, "spec.paused"),
        ("{all: [.spec]} | .all[].paused", "spec.paused"),
        ("(if .kind then .spec else {} end).paused", "spec.paused"),
        ("del(.a) | .b = 1 | .spec.paused", "spec.paused"),
        (".data[.kind]", "data"),
    ] {
        let mut fields = vec!["metadata", "spec.replicas", "spec.containers.name"];
        let error = refusal_within(&fields, code).expect(code);
        assert!(error.contains(&format!("add `{field}`")), "{error}");
        fields.push(field);
        assert_eq!(refusal_within(&fields, code), None, "{code}");
    }
}

#[test]
fn an_expression_that_may_stay_within_fields_is_not_refused() {
    let fields = [
        ".spec.replicas",
        "spec.containers.name",
        "status",
        r#"metadata.labels."a.b/c""#,
    ];
    for code in [
        ".apiVersion, .kind, (.metadata | .name, .namespace, .uid, .resourceVersion)",
        ".spec.replicas, .status.conditions[].type, .spec, .metadata.labels",
        r#".metadata.labels["a.b/c"], .metadata.labels."a\u002eb/c""#,
        ".spec.containers | .[0].name, .[].name, .[1:][-1].name, first.name, map(.name)",
        ".spec.containers | sort_by(.name), any(.[]; .name), (.[] | select(.name).name)",
        ".spec[.kind].other",
        r#".["sp\("ec")"].replicas"#,
        ".. | .other?",
        ".spec | to_entries[] | .key",
        ".metadata.labels | with_entries(select(.value))",
        "{other: .kind} | .other",
        "[.spec] | .[0].replicas",
        ".other = 1 | .other",
        ".spec |= .replicas",
        "del(.other), path(.other)",
        ". + {other: 1} | .other",
        "(.spec.other2 |= 1).spec.other2",
        "[.spec, .status] as [$spec, $status] | $spec.replicas, $status.phase",
        "try error({other: 1}) catch .other",
        "reduce .status[] as $x ({}; .other += $x.size)",
        ".spec as $x | .status as $x | $x.phase",
        ".spec as $x | . as {status: $x} | $x.phase",
        ".spec as $x | (.status as $x | 1) | $x.replicas",
        ". as [$x] ?// {status: $x} | $x.phase",
        "def f: .replicas; .spec | f",
        "def select(f): .status | f; select(.phase)",
        r#".kind | sub("(?<first>.)"; .first)"#,
        r#".kind | capture("(?<first>.)").first"#,
        ".metadata.name | fromjson | .other",
        "walk(.other?), recurse(.status?), paths(.other?), map_values(.other?)",
    ] {
        assert_eq!(refusal_within(&fields, code), None, "{code}");
    }
}

#[test]
fn the_filter_asks_for_what_else_an_expression_needs_and_for_no_more() {
    let fields = ["spec.replicas", "spec.ports.name", "metadata.labels.app"];
    for (code, more) in [
        (
            ".spec.replicas > 1 and .metadata.labels.app != null",
            Some(""),
        ),
        (r#".metadata.labels | has("app") | not"#, Some("")),
        (".metadata.labels | length > 1", Some("metadata.labels")),
        (".metadata.labels[.kind]", Some("metadata.labels")),
        ("any(.spec.ports[]?; .name == null)", Some("spec.ports")),
        (".spec | any(..; . == 1)", Some("spec")),
        ("any(..; . == 1)", None),
        ("def f: .spec.replicas | f; f", None),
    ] {
        let filter = start(json!({ "excludes": [code], "fields": fields }));
        let mut asked = filter.fields().map(|all| all[fields.len()..].to_vec());
        asked.iter_mut().for_each(Vec::dedup);
        assert_eq!(asked.map(|it| it.join(" ")).as_deref(), more, "{code}");
    }
}

#[test]
fn an_expression_whose_paths_multiply_loads_at_once() {
    let branches = ["(.status.a, .status.b)"; 60].join(" | ");
    let calls = (1..60).map(|it| format!("def f{it}: f{0}, f{0};", it - 1));
    let calls = format!("def f0: .status; {} f59", String::from_iter(calls));
    for code in [branches, calls] {
        assert_eq!(refusal_within(&["status"], &code), None);
    }
}

#[test]
fn namespaces_may_be_patterns_and_one_that_can_match_none_is_refused() {
    let mut filter =
        start(json!({ "namespaces": ["*e*", "."], "excludeNamespaces": ["kube-*", "te?t"] }));
    for (namespace, is_kept) in [
        ("web", true),
        ("kube", true),
        ("default", true),
        ("shop", false),
        ("kube-system", false),
        ("test", false),
    ] {
        assert_eq!(
            filter.keep(object(Some(namespace))).unwrap(),
            is_kept,
            "{namespace}"
        );
    }
    for slip in ["kube-.*", "a,b", "Shop", "^kube", "", "team-"] {
        let error = refusal(json!({ "excludeNamespaces": [slip] })).unwrap();
        assert!(error.contains("can match no namespace"), "{error}");
    }
}

#[test]
fn a_rule_that_can_never_work_is_refused() {
    let refusal = |code: &str| refusal(json!({ "excludes": [code] }));
    for (code, expected) in [
        (r#"test("(web|db")"#, "`test` a regex that is not valid"),
        (r#"gsub("*web"; .x)"#, "`gsub` a regex that is not valid"),
        (r#"split("a"; "q")"#, "`split` an unknown flag"),
        (
            ".metadata.managedFields[]?.manager",
            "add `metadata.managedFields`",
        ),
    ] {
        assert!(refusal(code).unwrap().contains(expected), "{code}");
    }
    for code in [
        r#"split("(")"#,
        r#"test("(\(.x))")"#,
        r#"sub("a"; "(")"#,
        r#"test("a # ("; "x"), test("a # ("; .flags)"#,
        r#"def test(f): f; test("(")"#,
    ] {
        assert_eq!(refusal(code), None, "{code}");
    }
}
