use informlet_sdk::testing::{Builder, Harness, Reply};

use super::*;

fn builder(config: Value) -> Builder<Changes> {
    Harness::builder()
        .config(config)
        .watch("test.example/v1", "Widget")
        .allow(Grant::Http("chat"))
}

fn widget(name: &str, spec: Value) -> Value {
    json!({ "apiVersion": "test.example/v1", "kind": "Widget", "metadata": { "namespace": "shop", "name": name, "uid": "u" }, "spec": spec })
}

fn column(records: &[Value], key: &str) -> Vec<Value> {
    records.iter().map(|record| record[key].clone()).collect()
}

#[test]
fn an_object_is_added_updated_and_deleted() {
    let mut host = builder(json!({}))
        .objects([widget("a", json!({ "size": 1 }))])
        .start()
        .unwrap();
    let first = host.object("Widget", "shop/a").cloned();
    host.put(widget("a", json!({ "size": 2 })));
    let second = host.object("Widget", "shop/a").cloned();
    host.delete("Widget", "shop/a");
    let records = host.take_records();
    assert_eq!(column(&records, "type"), ["added", "updated", "deleted"]);
    assert_eq!(column(&records, "cause"), ["initial", "live", "live"]);
    assert_eq!(records[0].get("old"), None);
    assert_eq!(
        records[1],
        json!({
            "type": "updated", "cause": "live", "apiVersion": "test.example/v1", "kind": "Widget",
            "namespace": "shop", "name": "a", "uid": "u", "changed": ["spec.size"], "object": second, "old": first,
        })
    );
}

#[test]
fn changed_paths_pass_through_arrays_and_quote_dotted_keys() {
    let mut host = builder(json!({ "types": ["updated"] })).start().unwrap();
    host.put(widget(
        "a",
        json!({ "parts": [{ "id": 1, "n": 1 }, { "n": 1 }], "tags": [1], "gone": {}, "same": 1 }),
    ));
    host.put(widget("a", json!({ "parts": [{ "id": 1, "n": 2 }, { "n": 2 }], "tags": [1, 2], "new": { "a.b": 1 }, "same": 1 })));
    assert_eq!(
        column(&host.take_records(), "changed"),
        [json!([
            "spec.gone",
            r#"spec.new."a.b""#,
            "spec.parts.n",
            "spec.tags"
        ])]
    );
}

#[test]
fn skip_initial_and_a_restart_report_nothing_old() {
    let mut host = builder(json!({ "skipInitial": true, "webhook": "chat" }))
        .objects([widget("old", json!({}))])
        .start()
        .unwrap();
    host.put(widget("new", json!({})));
    host.restart();
    let records = host.take_records();
    assert_eq!(column(&records, "name"), ["new"]);
    assert_eq!(
        host.take_requests()
            .iter()
            .map(|request| request.json())
            .collect::<Vec<_>>(),
        records
    );
}

#[test]
fn body_shapes_the_request_and_no_output_sends_none() {
    let body = r#"select(.name != "quiet") | {text: "\(.name) was \(.type)"}"#;
    let mut host = builder(json!({ "webhook": "chat", "body": body }))
        .start()
        .unwrap();
    host.put_all([widget("a\"\n", json!({})), widget("quiet", json!({}))]);
    let requests = host.take_requests();
    assert_eq!(requests.len(), 1);
    assert_eq!(requests[0].json(), json!({ "text": "a\"\n was added" }));
    assert_eq!(host.take_records().len(), 2);
}

#[test]
fn a_change_is_recorded_once_its_webhook_succeeds() {
    let mut host = builder(json!({ "webhook": "chat" })).start().unwrap();
    host.reply("chat", Reply::status(503));
    host.put(widget("a", json!({})));
    assert!(host.take_records().is_empty());
    host.advance(Duration::from_secs(1));
    assert_eq!(
        (host.take_requests().len(), host.take_records().len()),
        (2, 1)
    );
}

#[test]
fn a_body_that_fails_is_a_dead_letter() {
    for body in ["error", "halt", "1, 2", "{(1): 2}"] {
        let mut host = builder(json!({ "webhook": "chat", "body": body }))
            .start()
            .unwrap();
        host.put(widget("a", json!({})));
        assert!(host.failures()[0].dead_letter, "{body}");
        assert_eq!(host.take_requests(), []);
    }
}

#[test]
fn bad_settings_are_refused_by_name() {
    for (config, expected) in [
        (json!({ "webhook": "other" }), "http:other"),
        (json!({ "body": "." }), "set `webhook` too"),
        (json!({ "webhook": "chat", "body": "{" }), "not valid jq"),
        (json!({ "types": ["modified"] }), "`updated`"),
    ] {
        let error = builder(config).start().err().unwrap().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_body_may_read_each_key_of_a_record_and_any_other_is_a_mistake() {
    let start = |body: &str| {
        let config = json!({ "webhook": "chat", "body": body });
        builder(config).start().unwrap()
    };
    let mut host = builder(json!({})).start().unwrap();
    host.put(widget("a", json!(1)));
    host.put(widget("a", json!(2)));
    let update = host.take_records().remove(1);
    for key in update.as_object().unwrap().keys() {
        assert!(start(&format!(".{key}")).take_logs().is_empty(), "{key}");
    }
    for (body, expected) in [
        ("{text: .metadata.name}", "`.object.metadata.name`"),
        (r#".name | test("(")"#, "not valid"),
    ] {
        assert!(start(body).take_logs()[0].message.contains(expected));
    }
}
