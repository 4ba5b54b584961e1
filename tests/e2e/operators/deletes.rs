//! A delete is only for the state that its plugin was shown. `expire` has the tests under a watch that lags.

use informlet_tests::prelude::*;

use super::fields::{at, with_a_stale_view_of};
use super::{Stage, actor, foo_grant, watch};
use crate::site::assert_refused;

fn on_foos(config: Value) -> Value {
    let patch = foo_grant().with("fields", json!(["spec"]));
    let config = config.with("watches", json!([watch("Foo").with("generation", true)]));
    actor(config, json!({"patch": [patch], "delete": [foo_grant()]}))
}

#[test]
fn a_plugins_own_patch_does_not_hold_up_its_delete_and_does_not_hide_anothers_change() {
    let stage = Stage::new();
    let mut orders = Vec::new();
    for name in ["quiet", "changed"] {
        stage.apply(foo(name, 1));
        orders.push(json!({"patch": ["Foo", name, at("spec.image", "x")]}));
        orders.push(json!({"deleteWatched": ["Foo", name]}));
    }
    let results = with_a_stale_view_of(&stage, on_foos(json!({})), orders, || {
        stage.edit("Foo", "changed", at("spec.replicas", 2));
    });
    assert_eq!(results[..3], ["ok"; 3]);
    assert_refused(&results[3], "unavailable", &["changed meanwhile"]);
    assert_eq!(stage.get("Foo", "quiet"), None);
    assert!(stage.get("Foo", "changed").is_some());
}

#[test]
fn a_plugins_own_patch_does_not_take_anothers_change_past_a_filter() {
    let stage = Stage::new();
    stage.apply(foo("a", 1));
    let config = json!({"excludes": [".metadata.labels.keep"], "fields": ["metadata.labels"]});
    let shown = watch("Foo").with("fields", json!(["spec"]));
    let pipeline = on_foos(json!({}))
        .with("config.watches", json!([shown]))
        .with(
            "filters",
            json!([{"plugin": "filter", "kinds": ["Foo"], "config": config}]),
        );
    let orders = vec![
        json!({"patch": ["Foo", "a", at("spec.image", "x")]}),
        json!({"deleteWatched": ["Foo", "a"]}),
    ];
    let results = with_a_stale_view_of(&stage, pipeline, orders, || {
        stage.edit("Foo", "a", at("metadata.labels.keep", "yes"));
    });
    assert_refused(&results[1], "unavailable", &["changed meanwhile"]);
    assert!(stage.get("Foo", "a").is_some());
}

#[test]
fn an_object_is_not_deleted_while_a_filter_fails_on_its_newest_state() {
    let stage = Stage::new();
    let with_size = |size: &str| foo("a", 1).with("metadata.annotations.size", size);
    stage.apply(with_size("1"));
    let config = json!({"includes": ["(.metadata.annotations.size // 1 | tonumber) > 0"]});
    let filters = json!([{"plugin": "filter", "config": config}]);
    let host = stage.run_actor(&on_foos(json!({})).with("filters", filters));
    stage.apply(with_size("garbled"));
    host.wait_log(&["garbled"]);
    let result = stage.tell(&host, json!({"deleteWatched": ["Foo", "a"]}));
    assert_refused(&result, "unavailable", &["changed meanwhile"]);
    assert!(stage.get("Foo", "a").is_some());
}

#[test]
fn an_old_state_that_asks_for_a_delete_gives_way_to_the_newest() {
    let stage = Stage::new();
    let host = stage.run_actor(&on_foos(json!({"every": true})));
    // Its patch fails, and holds up the later states, until there is a Foo `gate`.
    let waits = json!({"must": {"patch": ["Foo", "gate", at("spec.image", "x")]}});
    let deletes = json!({"must": {"deleteWatched": ["Foo", "a"]}});
    for order in [waits, deletes] {
        stage.apply(foo("a", 1).with("spec.order", order.to_string()));
    }
    stage.apply(foo("a", 2));
    stage.apply(foo("gate", 1));
    host.wait_log(&["changed meanwhile"]);
    let record = host.wait_record("actor", json!({"name": "a", "type": "updated"}));
    assert_eq!(record.get("result"), None);
    assert!(stage.get("Foo", "a").is_some());
}
