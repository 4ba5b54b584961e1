use std::time::Duration;

use informlet_sdk::prelude::*;
use informlet_sdk::testing::{Builder, Harness};

use super::Metrics;

type Host = Harness<Metrics>;

fn builder(gauges: Value) -> Builder<Metrics> {
    let builder = Harness::builder().watch("example.com/v1", "Widget");
    builder.config(json!({ "gauges": gauges }))
}

fn started(gauges: Value) -> Host {
    builder(gauges).start().unwrap()
}

fn widget(spec: Value) -> Value {
    let metadata = json!({"namespace": "shop", "name": "web"});
    json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": metadata, "spec": spec})
}

/// The series of that widget which has these further labels.
fn series(host: &Host, gauge: &str, labels: &[(&str, &str)]) -> Option<f64> {
    let of_object = [("namespace", "shop"), ("name", "web")];
    host.metric(gauge, &[&of_object[..], labels].concat())
}

#[track_caller]
fn only_error(host: &Host) -> String {
    let mut failures = host.failures();
    assert_eq!(failures.len(), 1, "{failures:?}");
    failures.remove(0).error
}

fn per_condition() -> Value {
    let labels = json!({"type": "${$item.type}"});
    json!({"each": ".spec.conditions", "value": "$item.status", "labels": labels})
}

fn with_conditions(conditions: &[(&str, &str)]) -> Value {
    let conditions = conditions.iter();
    let conditions = conditions.map(|(kind, status)| json!({"type": kind, "status": status}));
    widget(json!({"conditions": Value::from_iter(conditions)}))
}

#[test]
fn a_value_is_read_as_kubernetes_spells_it() {
    let mut host = started(json!({"size": {"value": ".spec.size"}}));
    for (given, expected) in [
        (json!(-2.5), Some(-2.5)),
        (json!(null), None),
        (json!(true), Some(1.0)),
        (json!(false), Some(0.0)),
        (json!("True"), Some(1.0)),
        (json!("False"), Some(0.0)),
        (json!("true"), Some(1.0)),
        (json!("Unknown"), Some(0.0)),
        (json!(""), None),
        (json!("12"), Some(12.0)),
        (json!("-0.25"), Some(-0.25)),
        (json!("500m"), Some(0.5)),
        (json!("2Ki"), Some(2048.0)),
        (json!("2026-01-01T00:00:00Z"), Some(1_767_225_600.0)),
    ] {
        host.put(widget(json!({ "size": given })));
        assert_eq!(series(&host, "size", &[]), expected, "{given}");
        assert_eq!(host.failures(), [], "{given}");
    }
}

#[test]
fn a_gauge_that_fails_loses_its_series_and_the_others_go_on() {
    let gauges = json!({"a": {"value": ".spec.a[]"}, "b": {"value": ".spec.b"}});
    let mut host = started(gauges);
    for (given, complaint) in [
        (json!(["Running"]), r#"gave "Running", which is no number"#),
        (json!([[1]]), "gave an array"),
        (json!([1, 2]), "more than one output"),
        (json!(null), "Cannot iterate"),
    ] {
        host.put(widget(json!({"a": [1], "b": 1})));
        assert_eq!(host.failures(), []);
        assert_eq!(series(&host, "a", &[]), Some(1.0));

        host.put(widget(json!({"a": given, "b": 2})));
        for _ in ["as it is", "after a replay"] {
            let values = ["a", "b"].map(|gauge| series(&host, gauge, &[]));
            assert_eq!(values, [None, Some(2.0)], "{given}");
            let error = only_error(&host);
            assert!(error.starts_with("`gauges.a.value` failed"), "{error}");
            assert!(error.contains(complaint), "{error}");
            host.restart();
        }
    }
    host.delete("Widget", "shop/web");
    assert_eq!(series(&host, "b", &[]), None);
}

#[test]
fn a_series_goes_with_its_label_its_item_and_its_object() {
    let mut host = started(json!({"up": per_condition()}));
    let values = |host: &Host| ["A", "B", "C"].map(|it| series(host, "up", &[("type", it)]));
    host.put(with_conditions(&[("A", "True"), ("B", "False")]));
    assert_eq!(values(&host), [Some(1.0), Some(0.0), None]);
    host.put(with_conditions(&[("C", "True"), ("B", "True")]));
    assert_eq!(values(&host), [None, Some(1.0), Some(1.0)]);
    host.put(widget(json!({})));
    assert_eq!(values(&host), [None; 3]);

    host.put(with_conditions(&[("A", "True")]));
    host.delete("Widget", "shop/web");
    assert_eq!(values(&host), [None; 3]);
    assert_eq!(host.failures(), []);
    assert!(host.plugin().published.is_empty());
}

#[test]
fn items_with_the_same_labels_get_no_series_and_are_reported() {
    let mut host = started(json!({"up": per_condition()}));
    host.put(with_conditions(&[("A", "True")]));
    let conditions = [("A", "True"), ("B", "True"), ("A", "False")];
    host.put(with_conditions(&conditions));
    let values = ["A", "B"].map(|it| series(&host, "up", &[("type", it)]));
    assert_eq!(values, [None, Some(1.0)]);
    let error = only_error(&host);
    assert!(error.starts_with("`gauges.up.each` failed: 2 items have the same labels"));
}

#[test]
fn objects_of_two_watches_that_have_one_name_keep_their_own_series() {
    let builder = builder(json!({"size": {"value": ".spec.size"}}));
    let mut host = builder.watch("example.com/v1", "Gadget").start().unwrap();
    let mut gadget = widget(json!({"size": 2}));
    gadget["kind"] = "Gadget".into();
    host.put_all([widget(json!({"size": 1})), gadget]);
    let values =
        |host: &Host| ["Widget", "Gadget"].map(|it| series(host, "size", &[("watch", it)]));
    assert_eq!(values(&host), [Some(1.0), Some(2.0)]);
    host.delete("Gadget", "shop/web");
    assert_eq!(values(&host), [Some(1.0), None]);
}

#[test]
fn a_label_is_text_and_is_empty_if_it_has_no_value() {
    let labels = json!({"a": "${.spec.a}", "b": "${.spec.b}", "c": "plain"});
    let mut host = started(json!({"info": {"value": "1", "labels": labels}}));
    host.put(json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "web"}, "spec": {"a": 7}}));
    let labels = [
        ("namespace", ""),
        ("name", "web"),
        ("a", "7"),
        ("b", ""),
        ("c", "plain"),
    ];
    assert_eq!(host.metric("info", &labels), Some(1.0));
}

#[test]
fn long_labels_are_cut_to_the_limit_and_stay_apart() {
    let mut host = started(json!({"up": per_condition()}));
    let [a, b] = ["a", "b"].map(|end| "é".repeat(300) + end);
    host.put(with_conditions(&[(&a, "True"), (&b, "True")]));
    assert_eq!(host.failures(), []);
    let published = host.plugin().published.values().flatten();
    let labels = Vec::from_iter(published.map(|((_, labels), _)| &*labels[0]));
    assert_eq!(labels.len(), 2);
    for label in labels {
        assert!(label.starts_with("ééé") && label.len() <= 512, "{label}");
        assert_eq!(series(&host, "up", &[("type", label)]), Some(1.0));
    }
}

#[test]
fn a_value_that_reads_the_clock_is_kept_fresh_even_beside_a_gauge_that_fails() {
    let mut host = started(json!({"time": {"value": "now"}, "size": {"value": ".spec.size"}}));
    for size in [json!(1), json!("large")] {
        host.put(widget(json!({ "size": size })));
        let start = series(&host, "time", &[]).unwrap();
        host.advance(Duration::from_secs(3600));
        let passed = series(&host, "time", &[]).unwrap() - start;
        assert!(passed >= 3540.0, "{passed} s with the size {size}");
    }
}

#[test]
fn values_and_labels_follow_what_they_look_up() {
    let team = r#"${get("Namespace"; .metadata.namespace).metadata.labels.team}"#;
    let value = r#"lookup("Pod"; {namespace: .metadata.namespace}) | length"#;
    let mut host = builder(json!({"pods": {"value": value, "labels": {"team": team}}}))
        .watch_lookup("v1", "Namespace")
        .watch_lookup("v1", "Pod")
        .objects([widget(json!({}))])
        .start()
        .unwrap();
    let values = |host: &Host| ["", "red"].map(|it| series(host, "pods", &[("team", it)]));
    assert_eq!(values(&host), [Some(0.0), None]);
    let metadata = json!({"name": "shop", "labels": {"team": "red"}});
    host.put(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
    assert_eq!(values(&host), [None, Some(0.0)]);
    let metadata = json!({"namespace": "shop", "name": "web-1"});
    host.put(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata}));
    assert_eq!(values(&host), [None, Some(1.0)]);
}

#[test]
fn a_secrets_data_needs_its_grant_and_reaches_no_error() {
    let secrets = |gauge: Value| {
        let builder = Harness::<Metrics>::builder().watch("v1", "Secret");
        builder.config(json!({"gauges": {"a": gauge}}))
    };
    let in_label = json!({"value": "1", "labels": {"key": "${.data.key}"}});
    let refusal = secrets(in_label).allow(Grant::Secrets).start().err();
    assert!(refusal.unwrap().to_string().contains("secrets: values"));

    let builder = secrets(json!({"value": ".data.key"}));
    let mut host = builder.allow(Grant::SecretValues).start().unwrap();
    let metadata = json!({"namespace": "shop", "name": "web"});
    let data = json!({"key": "aHVudGVyMg=="});
    host.put(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}));
    let error = only_error(&host);
    assert!(error.contains("it gave text,"), "{error}");
}

#[test]
fn settings_that_cannot_work_are_refused_by_name() {
    let named = |name: &str| json!({name: {"value": "1"}});
    let labelled = |name: &str, text| json!({"a": {"value": "1", "labels": {name: text}}});
    let many = Value::from_iter((0..14).map(|index| (format!("l{index}"), "x")));
    for (gauges, complaint) in [
        (json!({}), "`gauges` is empty"),
        (named("cert-expiry"), "only letters, digits and _"),
        (named("1st"), "must start with a letter"),
        (named(""), "must start with a letter"),
        (named(&"a".repeat(129)), "at most 128"),
        (labelled("app.kubernetes.io/name", "x"), "only letters"),
        (labelled("__name__", "x"), "must start with a letter"),
        (labelled("namespace", "x"), "`gauges.a.labels.namespace`"),
        (labelled("pipeline", "x"), "is set by the host"),
        (labelled("job", "x"), "is set by Prometheus"),
        (labelled("b", ".spec.size"), "is plain text"),
        (labelled("b", "${$item}"), "`gauges.a.labels.b`"),
        (json!({"a": {"value": "1", "labels": many}}), "at most 13"),
        (json!({"a": {"value": "lenght"}}), "`gauges.a.value`"),
        (json!({"a": {"value": "1", "each": "$item"}}), "a.each`"),
        (
            json!({"a": {"value": "1", "help": "h".repeat(513)}}),
            "`gauges.a.help`",
        ),
    ] {
        let error = builder(gauges.clone()).start().err();
        let error = error.unwrap_or_else(|| panic!("{gauges} is taken"));
        assert!(error.to_string().contains(complaint), "{gauges}: {error}");
    }
}
