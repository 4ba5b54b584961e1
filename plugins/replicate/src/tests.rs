use informlet_sdk::testing::Harness;

use super::*;

fn namespace(name: &str, wanted: &str) -> Value {
    json!({ "kind": "Namespace", "metadata": { "name": name, "labels": { "copy": wanted } } })
}

fn config_map(namespace: &str, data: Value) -> Value {
    json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "namespace": namespace, "name": "ca" }, "data": data })
}

/// The source in `infra`, a copy in `a` and in `b`, and none in `c`.
fn start() -> Harness<Replicate> {
    Harness::builder()
        .config(json!({ "source": "infra/ca", "namespaceSelector": "copy=yes" }))
        .allow(Grant::Apply)
        .objects([
            namespace("infra", "yes"),
            namespace("a", "yes"),
            namespace("b", "yes"),
            namespace("c", "no"),
        ])
        .objects([config_map("infra", json!({ "k": "1" }))])
        .start()
        .unwrap()
}

fn data(host: &Harness<Replicate>, namespace: &str) -> Option<Value> {
    Some(host.object("ConfigMap", &format!("{namespace}/ca"))?["data"].clone())
}

fn edit(host: &mut Harness<Replicate>, key: &str, value: Value) {
    let mut copy = host.object("ConfigMap", "a/ca").unwrap().clone();
    copy[key] = value;
    host.put(copy);
}

#[test]
fn copies_follow_the_source_with_one_write_each() {
    let mut host = start();
    assert_eq!(
        ["a", "b", "c"].map(|name| data(&host, name)),
        [Some(json!({ "k": "1" })), Some(json!({ "k": "1" })), None]
    );
    assert_eq!(host.cluster_writes(), 2);
    host.put(config_map("infra", json!({ "renamed": "2" })));
    assert_eq!(data(&host, "b"), Some(json!({ "renamed": "2" })));
    host.resync();
    host.restart();
    assert_eq!(host.cluster_writes(), 4);
}

#[test]
fn copies_follow_the_selector_and_the_source_is_never_deleted() {
    let mut host = start();
    host.put_all([
        namespace("a", "no"),
        namespace("c", "yes"),
        namespace("infra", "no"),
    ]);
    assert_eq!(
        ["a", "c", "infra"].map(|name| data(&host, name).is_some()),
        [false, true, true]
    );
}

#[test]
fn an_edited_or_deleted_copy_is_repaired() {
    let mut host = start();
    edit(&mut host, "data", json!({ "k": "edited" }));
    host.delete("ConfigMap", "b/ca");
    assert_eq!(
        ["a", "b"].map(|name| data(&host, name).unwrap()),
        [json!({ "k": "1" }), json!({ "k": "1" })]
    );
    assert_eq!(host.cluster_writes(), 4);
}

#[test]
fn a_copy_that_no_apply_can_mend_is_made_anew() {
    for (key, value) in [
        ("data", json!({ "k": "1", "added": "" })),
        ("type", json!("other")),
    ] {
        let mut host = start();
        let uid = |host: &Harness<Replicate>| {
            host.object("ConfigMap", "a/ca").unwrap()["metadata"]["uid"].clone()
        };
        let before = uid(&host);
        edit(&mut host, key, value);
        assert_ne!(uid(&host), before);
        assert_eq!(data(&host, "a"), Some(json!({ "k": "1" })));
    }
}

#[test]
fn someone_elses_object_is_left_alone_until_it_goes() {
    let mut host = start();
    host.put(config_map("c", json!({ "theirs": "" })));
    for wanted in ["yes", "no", "yes"] {
        host.put(namespace("c", wanted));
        assert_eq!(data(&host, "c"), Some(json!({ "theirs": "" })));
    }
    assert!(
        host.take_logs()[0]
            .message
            .contains("c/ca was not made by this pipeline")
    );
    host.delete("ConfigMap", "c/ca");
    assert_eq!(data(&host, "c"), Some(json!({ "k": "1" })));
}

#[test]
fn the_copies_stay_while_the_source_is_missing() {
    let mut host = start();
    host.delete("ConfigMap", "infra/ca");
    host.restart();
    assert_eq!(data(&host, "a"), Some(json!({ "k": "1" })));
    assert_eq!(host.failures(), []);
}

#[test]
fn a_secret_is_copied_with_its_type_and_only_with_its_values() {
    let start = |grant| {
        let secret = json!({ "kind": "Secret", "metadata": { "namespace": "default", "name": "tls" }, "type": "t", "data": { "k": "aGk=" } });
        let builder = Harness::<Replicate>::builder()
            .config(json!({ "kind": "Secret", "source": "./tls", "namespaceSelector": "*" }));
        builder
            .allow(Grant::Apply)
            .allow(grant)
            .objects([secret, namespace("a", "")])
            .start()
    };
    assert_eq!(start(Grant::Secrets).err().unwrap().code(), Some("denied"));
    let host = start(Grant::SecretValues).unwrap();
    let copy = host.object("Secret", "a/tls").unwrap();
    assert_eq!(
        (&copy["type"], &copy["data"]),
        (&json!("t"), &json!({ "k": "aGk=" }))
    );
}

#[test]
fn a_malformed_source_is_refused() {
    for source in ["ca", "a/", "a/b/c", "a/b,c=d"] {
        let started = Harness::<Replicate>::builder()
            .config(json!({ "source": source }))
            .allow(Grant::Apply)
            .start();
        assert!(
            started
                .err()
                .unwrap()
                .to_string()
                .contains("is not namespace/name")
        );
    }
}
