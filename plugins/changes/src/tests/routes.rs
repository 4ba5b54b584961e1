//! `webhook`, `method` and `path`.

use informlet_sdk::testing::{Builder, Harness, Reply};

use super::{builder, column, failed_keys, refusal, widget, widgets};
use crate::*;

pub const BY_TYPE: &str = r#"${if .type == "deleted" then "DELETE" else "PUT" end}"#;

/// It has the grants `chat`, `red` and `blue`.
pub fn with_teams(config: Value) -> Builder<Changes> {
    builder(config)
        .allow(Grant::Http("red"))
        .allow(Grant::Http("blue"))
}

pub fn namespace(name: &str, team: Option<&str>) -> Value {
    let labels = team.map(|team| json!({ "team": team }));
    json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": name, "labels": labels } })
}

/// Widgets `a`, `b` and so on, each with one of `specs`.
fn lettered(specs: &[&str]) -> Vec<Value> {
    let named = ('a'..).zip(specs);
    Vec::from_iter(named.map(|(name, spec)| widget(&name.to_string(), json!(spec))))
}

/// Each request as `GRANT METHOD /PATH BODY`.
pub fn requests(host: &mut Harness<Changes>) -> Vec<String> {
    let lines = host.take_requests().into_iter().map(|it| {
        let body = String::from_utf8(it.body).unwrap();
        let line = format!("{} {} /{} {body}", it.grant, it.method, it.path);
        line.trim_end().to_owned()
    });
    lines.collect()
}

#[test]
fn a_namespace_picks_the_webhook_and_null_picks_none() {
    let webhook = r#"${get("Namespace"; .namespace).metadata.labels.team}"#;
    let mut host = with_teams(json!({ "webhook": webhook, "body": ".name" }))
        .watch_lookup("v1", "Namespace")
        .start()
        .unwrap();
    for (name, team) in [("a", Some("red")), ("b", None), ("c", Some("blue"))] {
        host.put(namespace("shop", team));
        host.put_all(widgets(name));
    }
    assert_eq!(
        requests(&mut host),
        [r#"red POST / "a""#, r#"blue POST / "c""#]
    );
    assert_eq!(column(&host.take_records(), "name"), ["a", "b", "c"]);
}

#[test]
fn a_name_that_no_grant_has_is_rejected_and_is_quoted_only_if_it_can_be_no_secret() {
    let error_for = |name: &str, grant: Grant<'_>| {
        let builder = builder(json!({ "webhook": "${.object.spec}" })).allow(grant);
        let mut host = builder.objects(lettered(&[name, "chat"])).start().unwrap();
        assert_eq!(requests(&mut host).len(), 1);
        let failure = host.failures().remove(0);
        assert!(failure.dead_letter && failure.error.contains("no grant of that name"));
        failure.error
    };
    assert!(error_for("green", Grant::Secrets).contains("\"green\""));
    assert!(!error_for("green", Grant::SecretValues).contains("green"));
    assert!(!error_for("https://chat.test/token", Grant::Secrets).contains("token"));
    error_for("", Grant::Secrets);
}

#[test]
fn what_is_written_out_is_checked_at_load() {
    for (config, expected) in [
        (json!({ "webhook": "chat", "method": "POTS" }), "use POST"),
        (json!({ "path": "a" }), "`path` is for a webhook"),
        (json!({ "method": "PUT" }), "`method` is for a webhook"),
        (json!({ "webhook": "green", "path": "${.name}" }), "green"),
        (json!({ "webhook": "${.spec.team}" }), "`.object.spec.team`"),
        (json!({ "webhook": r#"${get("Node"; .name)}"# }), "no watch"),
    ] {
        let error = refusal(builder(config)).unwrap();
        assert!(error.contains(expected), "{error}");
    }
    let ungranted = Harness::builder().watch("v1", "Pod");
    let error = refusal(ungranted.config(json!({ "webhook": "${.name}" })));
    assert!(error.unwrap().contains("http"));
}

#[test]
fn a_computed_method_is_checked_for_each_record() {
    let config = json!({ "webhook": "chat", "method": "${.object.spec}", "body": "1" });
    let mut host = builder(config).start().unwrap();
    host.put_all(lettered(&["patch", "CONNECT"]));
    host.put(widget("c", json!(null)));
    assert_eq!(requests(&mut host), ["chat PATCH / 1"]);
    assert_eq!(failed_keys(&host), ["shop/b", "shop/c"]);
}

/// Where the request for a widget with this spec goes, or the error of its dead letter.
fn path_for(path: &str, spec: Value) -> Result<String, String> {
    let mut host = builder(json!({ "webhook": "chat", "path": path }))
        .objects([widget("a", spec)])
        .start()
        .unwrap();
    match (&host.take_requests()[..], &host.failures()[..]) {
        ([request], []) => Ok(request.path.clone()),
        ([], [failure]) if failure.dead_letter => Err(failure.error.clone()),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_value_stays_one_segment_of_the_path() {
    let path = "items/${.object.spec}/state";
    for (value, segment) in [
        (json!("web-1.a_b~"), "web-1.a_b~"),
        (json!("a?b=c#d"), "a%3Fb%3Dc%23d"),
        (json!("system:node;x y\n"), "system%3Anode%3Bx%20y%0A"),
        (json!("é／"), "%C3%A9%EF%BC%8F"),
        (json!("${.name}"), "%24%7B.name%7D"),
        (json!(8), "8"),
    ] {
        assert_eq!(path_for(path, value), Ok(format!("items/{segment}/state")));
    }
}

#[test]
fn a_value_that_a_server_might_take_for_another_place_is_rejected() {
    let texts = ["", ".", "..", "..;x", ";x", "a/b", "a\\b", "%2e%2e", "1%"].map(Value::from);
    for value in texts.into_iter().chain([json!(null), json!(["a"])]) {
        for path in ["${.object.spec}", "items/${.object.spec}.json"] {
            let error = path_for(path, value.clone()).unwrap_err();
            assert!(error.starts_with("`path`"), "{value}: {error}");
        }
    }
}

#[test]
fn any_text_is_one_value_of_the_query() {
    for (value, escaped) in [("a/../b&c=d#%+", "a%2F..%2Fb%26c%3Dd%23%25%2B"), ("", "")] {
        let path = path_for("${.name}?q=${.object.spec}&x=1", json!(value));
        assert_eq!(path, Ok(format!("a?q={escaped}&x=1")));
    }
}

#[test]
fn an_object_with_no_namespace_needs_a_default_in_the_path() {
    let start = |path: &str| {
        builder(json!({ "webhook": "chat", "path": path, "body": "1" }))
            .watch("v1", "Namespace")
            .objects([namespace("shop", None)])
            .start()
            .unwrap()
    };
    let error = start("${.namespace}/${.name}").failures().remove(0).error;
    assert!(error.contains("give a default with `//`"), "{error}");
    let mut host = start(r#"${.namespace // "-"}/${.name}"#);
    assert_eq!(requests(&mut host), ["chat POST /-/shop 1"]);
}

#[test]
fn a_delete_has_only_the_body_that_is_given_and_may_find_nothing() {
    for (batch, body, expected) in [
        (json!(null), json!(null), "chat DELETE /a"),
        (json!(9), json!(null), "chat DELETE /a"),
        (json!(null), json!("null"), "chat DELETE /a"),
        (json!(null), json!(".uid"), r#"chat DELETE /a "u""#),
    ] {
        let config = json!({ "webhook": "chat", "method": BY_TYPE, "path": "${.name}", "batch": batch, "body": body });
        let mut host = builder(config).objects(widgets("a")).start().unwrap();
        assert!(requests(&mut host)[0].starts_with("chat PUT /a "));
        host.reply("chat", Reply::status(404));
        host.delete("Widget", "shop/a");
        assert_eq!(requests(&mut host), [expected]);
        assert_eq!(failed_keys(&host), [""; 0]);
    }
}

/// Each body is the names of its records, joined.
fn batching(webhook: &str, path: &str) -> Harness<Changes> {
    let config = json!({ "webhook": webhook, "path": path, "batch": 1000, "format": "text", "body": "map(.name) | add" });
    with_teams(config).start().unwrap()
}

#[test]
fn a_batch_is_split_by_destination_and_each_part_fails_alone() {
    for (webhook, path, failing, expected) in [
        (
            "${.object.spec}",
            "",
            "red",
            ["red POST / acd", "blue POST / be"],
        ),
        (
            "chat",
            "${.object.spec}",
            "chat",
            ["chat POST /red acd", "chat POST /blue be"],
        ),
    ] {
        let mut host = batching(webhook, path);
        host.reply(failing, Reply::status(503));
        host.put_all(lettered(&["red", "blue", "red", "red", "blue"]));
        assert_eq!(requests(&mut host), expected);
        assert_eq!(failed_keys(&host), ["shop/a", "shop/c", "shop/d"]);
        host.advance(Duration::from_secs(1));
        assert_eq!(requests(&mut host), expected[..1]);
    }
}

#[test]
fn a_webhook_that_is_unreachable_is_tried_once_in_a_call() {
    for reply in [Reply::unavailable(), Reply::status(401)] {
        let mut host = batching("${.object.spec}", "${.name}");
        host.reply("red", reply);
        host.put_all(lettered(&["red", "red", "blue"]));
        assert_eq!(requests(&mut host), ["red POST /a a", "blue POST /c c"]);
        host.put(widget("d", json!("red")));
        assert_eq!(requests(&mut host), ["red POST /d d"]);
    }
}

#[test]
fn destinations_past_the_limit_of_a_call_are_sent_in_the_next() {
    let mut host = batching("chat", "${.name}");
    host.put_all((0..1000).map(|number| widget(&number.to_string(), json!(1))));
    assert_eq!(requests(&mut host).len(), 900);
    host.advance(Duration::from_secs(1));
    assert_eq!((requests(&mut host).len(), host.failures().len()), (100, 0));
}

#[test]
fn a_message_to_one_destination_suppresses_none_to_another() {
    for batch in [json!(null), json!(9)] {
        for (webhook, path) in [("${.object.spec}", ""), ("chat", "${.object.spec}")] {
            let dedupe = json!({ "key": ".kind", "for": "10m" });
            let config =
                json!({ "webhook": webhook, "path": path, "batch": batch, "dedupe": dedupe });
            let mut host = with_teams(config).start().unwrap();
            host.put_all(lettered(&["red", "blue", "red", "blue"]));
            assert_eq!(requests(&mut host).len(), 2);
            assert_eq!(host.metric("changes_deduplicated_total", &[]), Some(2.0));
        }
    }
}

#[test]
fn synced_goes_only_where_the_settings_give_it_a_place() {
    for (webhook, path, expected, warnings) in [
        ("chat", "items/${.name}", None, 1),
        ("${.object.spec}", "", None, 0),
        ("chat", "items/${.name // .type}", Some("items/synced"), 0),
    ] {
        let config = json!({ "types": ["synced"], "webhook": webhook, "path": path });
        let mut host = builder(config).start().unwrap();
        assert_eq!(
            host.take_requests().pop().map(|it| it.path).as_deref(),
            expected
        );
        assert_eq!(host.take_logs().len(), warnings);
        assert_eq!(column(&host.take_records(), "type"), ["synced"]);
    }
}
