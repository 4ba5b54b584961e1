//! An object's entry in a catalog, when its `webhook` or `path` changes.

use informlet_sdk::testing::{Harness, Reply};

use super::routes::{BY_TYPE, namespace, requests, with_teams};
use super::{failed_keys, widget};
use crate::*;

const TEAM: &str = r#"${get("Namespace"; .namespace).metadata.labels.team}"#;

/// The widget `a`, whose spec is `x`, has been sent. Its namespace has the team `red`.
fn catalog(mut config: Value) -> Harness<Changes> {
    config["body"] = json!("null");
    let mut host = with_teams(config)
        .watch_lookup("v1", "Namespace")
        .objects([namespace("shop", Some("red")), widget("a", json!("x"))])
        .start()
        .unwrap();
    assert_eq!(requests(&mut host).len(), 1);
    host
}

fn by_spec(batch: Value) -> Harness<Changes> {
    catalog(
        json!({ "webhook": "chat", "method": BY_TYPE, "path": "${.object.spec}", "batch": batch }),
    )
}

#[test]
fn an_update_that_changes_the_path_first_deletes_the_old_entry() {
    for batch in [json!(null), json!(9)] {
        let mut host = by_spec(batch);
        host.patch("Widget", "shop/a", json!({ "status": 1 }));
        host.restart();
        host.put(widget("a", json!("y")));
        host.delete("Widget", "shop/a");
        let expected = ["PUT /x null", "DELETE /x", "PUT /y null", "DELETE /y"];
        assert_eq!(requests(&mut host), expected.map(|it| format!("chat {it}")));
    }
}

#[test]
fn a_move_is_repeated_under_the_same_two_keys_until_it_is_whole() {
    let mut host = by_spec(json!(null));
    for status in [503, 200, 503, 404, 200] {
        host.reply("chat", Reply::status(status));
    }
    host.put(widget("a", json!("y")));
    host.advance(Duration::from_secs(1));
    let sent = host.take_requests();
    let (delete, put) = (&sent[0], &sent[2]);
    assert_eq!(Vec::from_iter(&sent), [delete, delete, put, delete, put]);
    assert_ne!(
        delete.headers["idempotency-key"],
        put.headers["idempotency-key"]
    );
    assert_eq!(failed_keys(&host), [""; 0]);
}

#[test]
fn an_entry_is_deleted_where_it_was_put_whatever_a_lookup_gives_by_then() {
    let start = || catalog(json!({ "webhook": TEAM, "method": BY_TYPE, "path": "${.name}" }));
    for (team, expected) in [
        (Some("blue"), &["red DELETE /a", "blue PUT /a null"][..]),
        (None, &["red DELETE /a"]),
    ] {
        let mut host = start();
        host.put(namespace("shop", team));
        host.put(widget("a", json!("y")));
        assert_eq!(requests(&mut host), expected);
    }
    let mut host = start();
    host.delete("Namespace", "shop");
    host.delete("Widget", "shop/a");
    assert_eq!(requests(&mut host), ["red DELETE /a"]);
}

#[test]
fn an_object_whose_new_path_is_rejected_keeps_its_entry_until_it_goes() {
    let mut host = by_spec(json!(null));
    host.put(widget("a", json!("..")));
    assert_eq!((requests(&mut host).len(), host.failures().len()), (0, 1));
    host.delete("Widget", "shop/a");
    assert_eq!(requests(&mut host), ["chat DELETE /x"]);
}

#[test]
fn a_feed_that_deletes_nothing_deletes_no_old_entry() {
    for (method, types) in [
        ("PUT", json!(["added", "updated", "deleted"])),
        (r#"${"PUT"}"#, json!(["added", "updated", "deleted"])),
        (BY_TYPE, json!(["added", "updated"])),
    ] {
        let path = "${.object.spec}";
        let mut host =
            catalog(json!({ "webhook": "chat", "method": method, "path": path, "types": types }));
        host.put(widget("a", json!("y")));
        assert_eq!(requests(&mut host), ["chat PUT /y null"]);
        assert_eq!(host.memo("Widget", "shop/a"), None);
    }
}

#[test]
fn an_entry_stays_known_while_body_leaves_its_object_out() {
    let body = r#"select(.object.spec != "hidden") | null"#;
    let config =
        json!({ "webhook": "chat", "method": BY_TYPE, "path": "${.object.spec}", "body": body });
    let mut host = with_teams(config).start().unwrap();
    for spec in ["x", "hidden", "y"] {
        host.put(widget("a", json!(spec)));
    }
    let expected = ["PUT /x null", "DELETE /x", "PUT /y null"];
    assert_eq!(requests(&mut host), expected.map(|it| format!("chat {it}")));
}

#[test]
fn a_catalog_takes_no_dedupe() {
    let dedupe = json!({ "key": ".name", "for": "1m" });
    let config = json!({ "webhook": "chat", "method": BY_TYPE, "dedupe": dedupe });
    let refusal = with_teams(config).start().err().unwrap().to_string();
    assert!(refusal.contains("`dedupe` cannot go with"), "{refusal}");
}

#[test]
fn an_object_that_never_had_a_path_leaves_no_dead_letter_when_it_goes() {
    let mut host = by_spec(json!(null));
    host.put(widget("b", json!("..")));
    assert_eq!(failed_keys(&host), ["shop/b"]);
    host.delete("Widget", "shop/b");
    assert_eq!((requests(&mut host).len(), host.failures().len()), (0, 0));
}
