//! Warnings, with what is looked up for them, to the webhook of each namespace's team.

use std::collections::BTreeSet;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use informlet_tests::prelude::*;

use crate::outputs::endpoint::{Endpoint, body};
use crate::site::{Site, example};

/// Two namespaces, of which one is labelled, and the webhook of those that are not.
struct Teams {
    shop: Site,
    nobodys: Site,
    platform: Endpoint,
}

impl Teams {
    fn new() -> Self {
        Self {
            shop: Site::labelled(json!({"team": "shop"})),
            nobodys: Site::new(),
            platform: Endpoint::healthy(),
        }
    }

    /// Other tests share the cluster, so it takes only the Events that [`Self::warn`] makes.
    fn config(&self, shop: &Endpoint) -> String {
        let selector = format!(
            "labelSelector: test={}\n        fieldSelector:",
            self.shop.namespace
        );
        let edits = [
            ("fieldSelector:", selector.as_str()),
            ("http://127.0.0.1:8099/shop", &shop.url()),
            ("http://127.0.0.1:8099/platform", &self.platform.url()),
        ];
        example("team-warnings/informlet.yaml", &edits)
    }

    fn warn(&self, event: Value) {
        let event = event.with("metadata.labels.test", &*self.shop.namespace);
        self.shop.cluster.apply(&event);
    }
}

/// The object, labels and owner of each message, once there are `count`.
fn messages(host: &Host, webhook: &Endpoint, count: usize) -> Value {
    let bodies = webhook.wait_requests(host, count);
    let bodies = bodies.iter().map(body);
    Value::from_iter(bodies.map(|it| json!([it["kind"], it["name"], it["labels"], it["owner"]])))
}

#[test]
fn each_warning_reaches_its_team_with_the_labels_and_the_owner_that_its_object_has() {
    let (teams, webhook) = (Teams::new(), Endpoint::healthy());
    let (shop, name) = (&teams.shop, &teams.shop.namespace);
    let owner =
        json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "5c1f"}]);
    shop.apply(pod("web-1", "web", "10.0.0.1", true).with("metadata.ownerReferences", owner));
    shop.cluster
        .apply(&object("Node", name).with("metadata.labels.pool", "batch"));
    let unknown = Site::labelled(json!({"team": "mail"}));
    let config = teams.config(&webhook);
    let host = shop.start(&config);

    teams.warn(warning(&unknown.key("smtp"), "Back-off"));
    teams.warn(warning(&shop.key("web-1"), "Back-off"));
    teams.warn(warning(&shop.key("gone"), "Back-off"));
    teams.warn(
        warning(&shop.key("data"), "No volume")
            .with("involvedObject.kind", "PersistentVolumeClaim"),
    );
    teams.warn(warning(&teams.nobodys.key("web-1"), "Back-off"));
    let node = json!({"kind": "Node", "name": name});
    teams.warn(warning(&format!("default/{name}"), "Rebooted").with("involvedObject", node));

    let of_shop = json!([
        ["Pod", "web-1", {"app": "web"}, "ReplicaSet/web"],
        ["Pod", "gone", null, null],
        ["PersistentVolumeClaim", "data", null, null],
    ]);
    assert_eq!(messages(&host, &webhook, 3), of_shop);
    let of_platform =
        json!([["Pod", "web-1", null, null], ["Node", name, {"pool": "batch"}, null]]);
    assert_eq!(messages(&host, &teams.platform, 2), of_platform);
    shop.cluster.delete("Node", name);

    host.wait_log(&["dead letter", "smtp", "no grant of that name"]);
    let mail = Endpoint::healthy();
    let granted = format!("{config}        mail: {{ url: '{}' }}\n", mail.url());
    shop.dir.write("informlet.yaml", granted);
    assert_eq!(
        messages(&host, &mail, 1),
        json!([["Pod", "smtp", null, null]])
    );
}

#[test]
fn a_team_whose_webhook_fails_holds_up_no_other_and_gets_its_warnings_later() {
    const EACH: usize = 20;
    // With no status, the connection is closed with no answer.
    for status in [Some(503), None] {
        let (teams, is_back) = (Teams::new(), Arc::new(AtomicBool::new(false)));
        let (answers, delivered) = (is_back.clone(), Arc::new(Mutex::new(Vec::new())));
        let taken = delivered.clone();
        let webhook = Endpoint::start(move |request, _, connection| {
            if answers.load(Relaxed) {
                taken
                    .lock()
                    .unwrap()
                    .push(body(request)["name"].to_string());
                return connection.respond(200, &[], b"");
            }
            let status = status.ok_or(io::ErrorKind::ConnectionAborted)?;
            connection.respond(status, &[], b"")
        });
        let host = teams.shop.start(&teams.config(&webhook));
        let warn_both = |number: usize| {
            for site in [&teams.shop, &teams.nobodys] {
                teams.warn(warning(&site.key(&format!("web-{number}")), "Back-off"));
            }
        };
        (1..EACH).for_each(warn_both);
        host.wait_log(&["the grant is paused", "shop"]);
        warn_both(EACH);
        host.wait_eq(|| teams.platform.count(), EACH);

        is_back.store(true, Relaxed);
        host.wait_eq(|| host.records("team-warnings").len(), 2 * EACH);
        let delivered = delivered.lock().unwrap();
        assert_eq!(BTreeSet::from_iter(&*delivered).len(), EACH);
        assert_eq!((delivered.len(), teams.platform.count()), (EACH, EACH));
    }
}

#[test]
fn a_grant_whose_name_looks_like_an_expression_is_named_with_two_dollars() {
    let dir = Workdir::new();
    dir.write("objects.jsonl", json_lines([object("Pod", "shop/web")]));
    let run = |webhook: &str| {
        let pipeline = json!({
            "plugin": "changes", "watch": [{"kind": "Pod"}], "config": {"webhook": webhook},
            "allow": {"http": {"${CHAT}": {"url": "http://127.0.0.1:9"}}},
        });
        dir.write(
            "informlet.yaml",
            json!({"pipelines": {"feed": pipeline}}).to_string(),
        );
        dir.run("run -c informlet.yaml --from objects.jsonl")
    };
    run("${CHAT}").exits(2).complains(&["`webhook`", "$${"]);
    run("$${CHAT}").exits(0).prints(&[r#""grant":"${CHAT}""#]);
}
