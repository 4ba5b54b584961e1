use informlet_sdk::prelude::*;
use informlet_sdk::testing::{Harness, Reply};

use crate::script::{Script, pod, script};

type Effect = fn(&mut Context) -> Result<()>;

fn run(grants: &[Grant<'_>], effect: Effect) -> Harness<Script> {
    let builder = script(move |cx, _, _| effect(cx)).objects([pod("x/a", 1)]);
    grants
        .iter()
        .fold(builder, |builder, grant| builder.allow(*grant))
        .start()
        .unwrap()
}

fn config_map() -> Value {
    json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "namespace": "x", "name": "c" } })
}

#[test]
fn each_effect_works_with_its_grant_and_is_a_dead_letter_without() {
    let effects: [(Grant<'_>, Effect); 7] = [
        (Grant::Dir, |cx| cx.write_file("f", "")),
        (Grant::Dir, |cx| cx.remove_file("f")),
        (Grant::Xds, |cx| cx.publish("web", ["10.0.0.1:80"])),
        (Grant::Xds, |cx| cx.withdraw("web")),
        (Grant::Http("hook"), |cx| cx.post_json("hook", 1).map(drop)),
        (Grant::Apply, |cx| cx.apply(config_map())),
        (Grant::Apply, |cx| cx.delete(config_map())),
    ];
    for (grant, effect) in effects {
        assert_eq!(run(&[grant], effect).failures(), [], "{grant:?}");
        let failures = run(&[Grant::Http("another")], effect).failures();
        assert!(
            failures[0].dead_letter && failures[0].error.contains("lacks the grant"),
            "{grant:?}"
        );
    }
}

#[test]
fn bad_arguments_are_dead_letters() {
    let effects: [Effect; 10] = [
        |cx| cx.emit_json("{"),
        |cx| cx.emit([1]),
        |cx| cx.emit(json!({ "pipeline": "mine" })),
        |cx| cx.write_file("../f", ""),
        |cx| cx.publish("web", ["web:80"]),
        |cx| {
            cx.publish("a", [""; 0]).and(cx.publish_with(
                "b",
                [""; 0],
                &PublishOptions::new().aliases(["a"]),
            ))
        },
        |cx| cx.apply(json!({ "kind": "ConfigMap" })),
        |cx| cx.delete(pod("x/a", 1)),
        |cx| cx.add_to_counter("down", -1.0),
        |cx| cx.get::<Value>("NoSuchWatch", "x/a").map(drop),
    ];
    for (index, effect) in effects.into_iter().enumerate() {
        let failures = run(&[Grant::Dir, Grant::Xds, Grant::Apply], effect).failures();
        assert!(failures[0].dead_letter, "effect {index}");
    }
}

#[test]
fn a_status_decides_between_success_retry_and_rejection() {
    let send = |cx: &mut Context, _: &str, _| {
        cx.send("hook", &Request::new("PUT").accept_status(409))
            .map(drop)
    };
    for (reply, dead_letter) in [
        (Reply::status(201), None),
        (Reply::status(409), None),
        (Reply::status(408), Some(false)),
        (Reply::status(429), Some(false)),
        (Reply::status(502), Some(false)),
        (Reply::unavailable(), Some(false)),
        (Reply::status(302), Some(true)),
        (Reply::status(404), Some(true)),
    ] {
        let mut host = script(send).allow(Grant::Http("hook")).start().unwrap();
        host.reply("hook", reply.clone());
        host.put(pod("x/a", 1));
        assert_eq!(
            host.failures().first().map(|failure| failure.dead_letter),
            dead_letter,
            "{reply:?}"
        );
    }
}

#[test]
fn a_request_and_its_response_carry_their_parts() {
    let mut host = script(|cx, _, _| {
        let response = cx.send("hook", &Request::new("PUT").path("a?b").header("X-One", "1").json([1])?)?;
        cx.emit(json!({ "body": response.json::<Value>()?, "tag": response.header("etag"), "id": cx.id() }))
    })
    .allow(Grant::Http("hook"))
    .start()
    .unwrap();
    host.reply("hook", Reply::status(200).header("ETag", "t").body("2"));
    host.put(pod("x/a", 1));
    let request = host.take_requests().remove(0);
    assert_eq!(
        (
            &*request.method,
            &*request.path,
            &*request.headers["x-one"],
            request.json()
        ),
        ("PUT", "a?b", "1", json!([1]))
    );
    assert_eq!(
        host.take_records(),
        [json!({ "body": 2, "tag": "t", "id": request.headers["idempotency-key"] })]
    );
}

#[test]
fn a_list_crosses_pages_and_enqueue_wakes_what_it_finds() {
    let mut host = script(|cx, change, _| match change {
        "deleted" => cx
            .list::<Metadata>("Pod")
            .in_namespace("y")
            .try_for_each(|entry| cx.enqueue("Pod", &entry?.0)),
        _ => Ok(()),
    })
    .objects(["x/a", "x/b", "y/a", "y/b", "y/c", "z/a"].map(|key| pod(key, 1)))
    .start()
    .unwrap();
    host.delete("Pod", "x/a");
    assert_eq!(
        host.plugin().seen[7..],
        ["y/a", "y/b", "y/c"].map(|key| format!("updated {key} requeue 1"))
    );
}

#[test]
fn a_gauge_is_set_and_removed_by_its_labels() {
    let mut host = script(|cx, change, _| {
        let series = Series::new("up").label("pod", cx.key());
        if change == "deleted" {
            cx.remove_series(series)
        } else {
            cx.set_gauge(series, 2.0)
        }
    })
    .objects([pod("x/a", 1), pod("x/b", 1)])
    .start()
    .unwrap();
    host.delete("Pod", "x/a");
    assert_eq!(
        ["x/a", "x/b"].map(|key| host.metric("up", &[("pod", key)])),
        [None, Some(2.0)]
    );
}

#[test]
fn secrets_need_a_grant_and_show_values_only_with_that_one() {
    let password = |grant| {
        let secret = json!({ "kind": "Secret", "metadata": { "namespace": "x", "name": "s" }, "data": { "p": "aGk=" } });
        let builder = script(|cx, _, object| cx.emit(&object["data"]))
            .watch("v1", "Secret")
            .objects([secret]);
        Some(builder.allow(grant).start().ok()?.take_records()[0]["p"].clone())
    };
    assert_eq!(password(Grant::Dir), None);
    assert_ne!(password(Grant::Secrets).unwrap(), "aGk=");
    assert_eq!(password(Grant::SecretValues).unwrap(), "aGk=");
}
