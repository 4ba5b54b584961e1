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
        (".a[", "expected closing bracket"),
        ("nosuch", "`nosuch` is not defined"),
        ("now > 0", "not available in the sandbox"),
        ("input", "`input` is not defined"),
        (r#"import "a" as a; 1"#, "modules"),
    ] {
        let error = FilterHarness::<JqFilter>::start(json!({ "excludes": [code] }))
            .err()
            .unwrap()
            .to_string();
        assert!(
            error.starts_with("excludes: ") && error.contains(expected),
            "{error}"
        );
    }
}
