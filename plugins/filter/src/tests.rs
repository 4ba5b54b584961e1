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

fn holds(code: &str) -> (bool, usize) {
    let mut filter = start(json!({ "includes": [code] }));
    filter.keep(object(None)).unwrap();
    (filter.keep(object(None)).unwrap(), filter.take_logs().len())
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
        assert_eq!(holds(code), (true, 0), "{code}");
    }
}

#[test]
fn false_null_and_no_output_do_not_hold_and_are_not_warned_of() {
    for code in [
        "false",
        ".metadata.labels.missing",
        "empty",
        ".metadata.annotations.off",
    ] {
        assert_eq!(holds(code), (false, 0), "{code}");
    }
}

#[test]
fn any_other_output_an_error_or_a_halt_does_not_hold_and_is_warned_of_once() {
    for code in [
        ".spec.replicas",
        ".metadata.annotations.odd",
        ".kind.x",
        "error",
        "halt",
        "halt_error",
        "halt_error(1)",
    ] {
        assert_eq!(holds(code), (false, 1), "{code}");
    }
}

#[test]
fn every_include_and_no_exclude_must_hold() {
    let keep = |config| start(config).keep(object(None)).unwrap();
    assert!(keep(
        json!({ "includes": ["true", "true"], "excludes": ["false", "error"] })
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
fn fields_narrow_what_the_expressions_see() {
    let mut filter = start(
        json!({ "includes": [".spec.replicas == 3", ".metadata.annotations == null"], "fields": ["spec"] }),
    );
    assert!(filter.keep(object(None)).unwrap());
}

#[test]
fn a_warning_never_quotes_a_secret() {
    let mut filter = start(json!({ "includes": [".data.password.x"] }));
    filter.keep(json!({ "kind": "Secret", "metadata": { "name": "a" }, "data": { "password": "aHVudGVyMg==" } })).unwrap();
    let message = filter.take_logs().remove(0).message;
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
        ("now > 0", "not available in the sandbox"),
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

fn init_warnings(fields: &[&str], code: &str) -> Vec<String> {
    let mut filter = start(json!({ "includes": ["true", code], "fields": fields }));
    let logs = filter.take_logs();
    assert!(logs.iter().all(|line| line.level == "warn"));
    logs.into_iter().map(|line| line.message).collect()
}

#[test]
fn a_path_outside_fields_is_warned_of_at_init_with_what_to_add() {
    assert_eq!(
        init_warnings(&["spec.replicas"], r#".metadata.labels.app == "x""#),
        [
            "`includes[1]` reads `.metadata.labels.app`, which `fields` leaves out; \
          add `metadata.labels.app` to `fields`"
        ]
    );
    let mut filter = start(json!({ "excludes": [".a, .b, .a"], "fields": [] }));
    assert_eq!(filter.take_logs().len(), 2);
}

#[test]
fn adding_the_suggested_field_ends_the_warning() {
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
        (".spec.containers[].image", "spec.containers.image"),
        (".spec.volumes[].name", "spec.volumes"),
        (".spec.volumes | any(.name)", "spec.volumes"),
        (".metadata.managedFields[0]", "metadata.managedFields"),
        (r#".data["tls.crt"]"#, r#"data."tls.crt""#),
    ] {
        let mut fields = vec!["metadata", "spec.replicas", "spec.containers.name"];
        let warnings = init_warnings(&fields, code);
        assert_eq!(warnings.len(), 1, "{code}");
        assert!(
            warnings[0].contains(&format!("add `{field}`")),
            "{warnings:?}"
        );
        fields.push(field);
        assert_eq!(init_warnings(&fields, code), [""; 0], "{code}");
    }
}

#[test]
fn an_expression_that_may_stay_within_fields_is_not_warned_of() {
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
        "(.spec, .status) | .phase",
        "(.spec.containers // {other: 1}).other",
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
        "walk(.other?), recurse(.other?), paths(.other?), map_values(.other?)",
    ] {
        assert_eq!(init_warnings(&fields, code), [""; 0], "{code}");
    }
}

#[test]
fn without_fields_no_path_is_warned_of() {
    assert_eq!(
        start(json!({ "includes": [".other"] })).take_logs().len(),
        0
    );
}

#[test]
fn namespaces_may_be_patterns_and_one_that_can_match_none_is_a_mistake() {
    let mut filter =
        start(json!({ "namespaces": ["*e*", "."], "excludeNamespaces": ["kube-*", "te?t"] }));
    assert_eq!(filter.take_logs().len(), 0);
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
    let slips = ["kube-.*", "a,b", "Shop", "^kube", "", "team-"];
    assert_eq!(
        start(json!({ "excludeNamespaces": slips }))
            .take_logs()
            .len(),
        slips.len()
    );
}

#[test]
fn an_error_does_not_hide_a_later_output_that_is_no_verdict() {
    let mut filter = start(json!({ "excludes": [".spec[]"] }));
    let bare = json!({ "kind": "Pod", "metadata": { "name": "bare" } });
    for object in [bare.clone(), object(None), bare, object(None)] {
        assert!(filter.keep(object).unwrap());
    }
    let logs = filter.take_logs();
    assert_eq!(logs.len(), 2);
    assert!(logs[1].message.contains("other than true"));
}

#[test]
fn a_rule_that_can_never_work_is_a_mistake() {
    let mistakes = |code: &str| start(json!({ "excludes": [code] })).take_logs();
    for (code, expected) in [
        (r#"test("(web|db")"#, "`test` a regex that is not valid"),
        (r#"gsub("*web"; .x)"#, "`gsub` a regex that is not valid"),
        (r#"split("a"; "q")"#, "`split` an unknown flag"),
        (".metadata.managedFields[]?.manager", "unless `fields`"),
    ] {
        assert!(mistakes(code)[0].message.contains(expected), "{code}");
    }
    for code in [
        r#"split("(")"#,
        r#"test("(\(.x))")"#,
        r#"sub("a"; "(")"#,
        r#"test("a # ("; "x"), test("a # ("; .flags)"#,
        r#"def test(f): f; test("(")"#,
    ] {
        assert!(mistakes(code).is_empty(), "{code}");
    }
}
