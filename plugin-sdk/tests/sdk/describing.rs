//! What a plugin says of itself. The end-to-end tests give derived CRDs to a real API server.

#![expect(dead_code, reason = "the types are only described")]

use informlet_sdk::prelude::*;
use informlet_sdk::testing::Harness;

#[derive(JsonSchema)]
struct Spec<T> {
    field: T,
}

fn fault_of<T: JsonSchema>() -> String {
    let mut plugin = Description::default();
    plugin
        .crd::<Spec<T>>("example.com/v1", "Foo", "foos")
        .short_name("f");
    plugin.definitions().unwrap_err().to_string()
}

#[test]
fn a_type_that_no_crd_can_hold_is_named_with_what_to_do() {
    #[derive(JsonSchema)]
    struct Tree {
        children: Vec<Tree>,
    }
    #[derive(JsonSchema)]
    enum Mixed {
        Word,
        Number(u8),
    }
    #[derive(JsonSchema)]
    #[serde(tag = "type")]
    enum Clashing {
        One { value: u8 },
        Other { value: bool },
    }
    for (fault, place, advice) in [
        (
            fault_of::<Tree>(),
            "Foo.spec.field.children[]",
            "contains itself",
        ),
        (fault_of::<Option<Mixed>>(), "Foo.spec.field ", "serde(tag"),
        (
            fault_of::<Clashing>(),
            "Foo.spec.field ",
            "`value` different types",
        ),
        (
            fault_of::<Vec<(u8, u8)>>(),
            "Foo.spec.field[] ",
            "make it a struct",
        ),
        (fault_of::<()>(), "Foo.spec.field ", "only be null"),
    ] {
        assert!(
            fault.starts_with(place) && fault.contains(advice),
            "{fault}"
        );
    }
}

struct Marker<const HAS_GROUP: bool>;

impl<const HAS_GROUP: bool> Reconciler for Marker<HAS_GROUP> {
    type Config = NoConfig;
    type Object = Metadata;

    fn describe(plugin: &mut Description) {
        let api_version = if HAS_GROUP { "example.com/v1" } else { "v1" };
        plugin.crd::<Spec<u8>>(api_version, "Foo", "foos");
        plugin.allow(json!({ "patch": [{ "kind": "Foo", "fields": ["status"] }] }));
    }

    fn init(_: NoConfig, watches: &mut Watches) -> Result<Self> {
        watches.add("example.com/v1", "Foo");
        Ok(Self)
    }

    fn reconcile(&self, cx: &mut Context, _: Metadata) -> Result<()> {
        cx.set_status(json!({ "seen": true }))?;
        cx.patch(cx.watch(), cx.key(), json!({ "spec": { "field": 1 } }))
    }
}

#[test]
fn the_harness_demands_the_described_grants_and_gives_no_more() {
    let refusal = Harness::<Marker<true>>::builder().start().err().unwrap();
    assert!(refusal.to_string().contains("`patch`"), "{refusal}");

    let builder = Harness::<Marker<true>>::builder().allow_described();
    let mut host = builder.start().unwrap();
    host.put(json!({ "kind": "Foo", "metadata": { "name": "a" } }));
    assert_eq!(host.object("Foo", "a").unwrap()["status"]["seen"], true);
    assert_eq!(host.failures()[0].error, "spec.field may not be patched");
}

#[test]
fn a_plugin_whose_crd_cannot_be_made_does_not_start() {
    let builder = Harness::<Marker<false>>::builder().allow_described();
    let refusal = builder.start().err().unwrap().to_string();
    assert!(refusal.contains("like example.com/v1"), "{refusal}");
}

/// Copies each object of the operator's watch to a ConfigMap, and asks to delete the kind that it finds there.
struct Copier;

impl Handler for Copier {
    type Config = NoConfig;
    type Object = Value;

    fn init(_: NoConfig, watches: &mut Watches) -> Result<Self> {
        watches.applied();
        watches.allow(json!({ "apply": [{ "apiVersion": "v1", "kind": "ConfigMap" }] }));
        if let Some(source) = watches.pipeline().resolved_watches().first().cloned() {
            watches.allow(json!({ "delete": [{ "kind": source.kind }] }));
        }
        Ok(Self)
    }

    fn added(&mut self, cx: &mut Context, object: Value) -> Result<()> {
        let name = &object["metadata"]["name"];
        if cx.watch() == "ConfigMap-applied" {
            let manager = &object["metadata"]["managedFields"][0]["manager"];
            return cx.emit(json!({ "name": name, "manager": manager }));
        }
        cx.apply(json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": name } }))
    }
}

#[test]
fn the_harness_demands_the_grants_of_both_inits_and_shows_only_what_was_applied() {
    let builder = || Harness::<Copier>::builder().watch("v1", "Node");
    let refusal = builder().start().err().unwrap().to_string();
    assert!(refusal.contains("`apply`"), "{refusal}");
    let refusal = builder().allow(Grant::Apply).start().err().unwrap();
    assert!(refusal.to_string().contains("`delete`"), "{refusal}");

    let granted = builder().allow(Grant::Apply).allow(Grant::Delete);
    let mut host = granted.start().unwrap();
    host.put(json!({ "kind": "ConfigMap", "metadata": { "name": "theirs" } }));
    host.put(json!({ "kind": "Node", "metadata": { "name": "a" } }));
    let record = json!({ "name": "a", "manager": "informlet-test" });
    assert_eq!(host.take_records(), [record]);
}
