//! Writes that must not undo someone else's, and writes to subresources.

use informlet_tests::prelude::*;

use super::Step::{Delete, Given, Order, Put};
use super::{Scenario, each, map, maps};
use crate::operators::{budget, watch};

#[test]
fn an_object_is_created_once_and_keeps_its_first_controller() {
    let create = |object: Value| json!({"create": object});
    let owner = json!({"apiVersion": "example.com/v1", "kind": "Foo", "name": "owner", "uid": "UID", "controller": true});
    let child = config_map("child", "1").with("metadata.ownerReferences", json!([owner]));
    let same_name = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "child"}});
    Scenario {
        config: json!({"watches": [maps(), watch("Foo")]}),
        steps: vec![
            (
                Put(vec![
                    config_map("hidden", "1"),
                    map("seen", "1"),
                    foo("owner", 1),
                ]),
                vec!["seen added live 1", "owner added live null"],
            ),
            (
                each(
                    [
                        map("hidden", "2"),
                        map("seen", "2"),
                        map("mine", "1"),
                        map("mine", "2"),
                    ]
                    .map(create),
                ),
                vec!["= exists exists ok exists", "mine added live 1"],
            ),
            (
                Order(json!({"delete": map("mine", "")})),
                vec!["= ok", "mine deleted live 1"],
            ),
            (
                each([
                    create(child),
                    json!({"applyOwned": same_name}),
                    json!({"createOwned": same_name}),
                    json!({"applyOwned": object("Namespace", "outliving")}),
                ]),
                vec!["= ok conflict exists invalid"],
            ),
        ],
        files: vec![],
    }
    .play();
}

#[test]
fn an_apply_takes_someone_elses_field_only_by_force_and_leaves_a_shared_one() {
    let data = |verb: &str, data: Value| Order(json!({verb: ["ConfigMap", "a", {"data": data}]}));
    Scenario {
        config: json!({"watches": [maps()]}),
        steps: vec![
            (
                Put(vec![map("a", "1").with("data.shared", "1")]),
                vec!["a added live 1"],
            ),
            (
                data("applyFields", json!({"value": "2"})),
                vec!["= conflict"],
            ),
            (
                data("forceFields", json!({"value": "2"})),
                vec!["= ok", "a updated live 2"],
            ),
            (
                data("applyFields", json!({"value": "3", "shared": "1"})),
                vec!["= ok", "a updated live 3"],
            ),
            (
                Order(json!({"applyFields": ["ConfigMap", "a", {}]})),
                vec!["= ok", "a updated live null"],
            ),
            (
                Order(json!({"look": ["ConfigMap", "a", "/data"]})),
                vec![r#"= {"shared":"1"}"#],
            ),
        ],
        files: vec![],
    }
    .play();
}

#[test]
fn a_status_is_replaced_whole_and_a_list_only_as_it_was_shown() {
    let status = |status: Value| json!({"patch": ["Foo", "a", {"status": status}]});
    let look = || Order(json!({"look": ["Foo", "a", "/status"]}));
    Scenario {
        config: json!({"watches": [watch("Foo").with("lookup", true)]}),
        steps: vec![
            (Given(vec![foo("a", 1)]), vec![]),
            (
                Order(status(json!({"old": 1, "map": {"x": 1, "y": 1}}))),
                vec!["= ok"],
            ),
            (
                Order(json!({"replaceStatus": ["Foo", "a", {"map": {"x": 2}}]})),
                vec!["= ok"],
            ),
            (look(), vec![r#"= {"map":{"x":2}}"#]),
            // The plugin has not been shown the first list when it sets the second.
            (
                each([status(json!({"list": [1]})), status(json!({"list": [2]}))]),
                vec!["= ok unavailable"],
            ),
            (
                Order(status(json!({"list": [1, 2], "map": null}))),
                vec!["= ok"],
            ),
            (look(), vec![r#"= {"list":[1,2]}"#]),
        ],
        files: vec![],
    }
    .play();
}

#[test]
fn a_budget_refuses_an_eviction_and_a_deployment_is_scaled() {
    let to =
        |watch: &str, name: &str, body: Value| json!({"subresource": [watch, "web", name, body]});
    let evict = || Order(to("Pod", "eviction", json!({})));
    let watches = ["Pod", "Deployment"].map(|kind| watch(kind).with("lookup", true));
    Scenario {
        config: json!({"watches": watches}),
        steps: vec![
            (
                Given(vec![
                    pod("web", "db", "10.0.0.1", true),
                    budget("db"),
                    deployment("web"),
                ]),
                vec![],
            ),
            (evict(), vec!["= unavailable"]),
            (Delete(budget("db")), vec![]),
            (evict(), vec!["= ok"]),
            (
                Order(json!({"look": ["Pod", "web", "/kind"]})),
                vec!["= null"],
            ),
            (
                each([
                    to("Deployment", "scale", json!({"replicas": 1})),
                    to("Deployment", "scale", json!({"replicas": -1})),
                    to("Deployment", "eviction", json!({})),
                    to("Deployment", "status", json!({})),
                    to("Pod", "eviction", json!({})),
                ]),
                vec!["= ok invalid invalid invalid gone"],
            ),
            (
                Order(json!({"look": ["Deployment", "web", "/spec/replicas"]})),
                vec!["= 1"],
            ),
        ],
        files: vec![],
    }
    .play();
}
