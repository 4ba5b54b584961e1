//! What wakes a plugin that reconciles.

use informlet_tests::prelude::*;

use super::Step::{Delete, Put};
use super::{Scenario, map, maps};
use crate::operators::watch;

#[test]
fn a_key_is_woken_by_what_it_read_even_if_that_was_absent() {
    let look = json!({"look": ["Foo", "wanted", "/spec/replicas"]});
    let reader = map("reader", "1").with("data.order", look.to_string());
    Scenario {
        config: json!({"reconciles": true, "watches": [maps(), watch("Foo").with("lookup", true)]}),
        steps: vec![
            (
                Put(vec![reader, map("idle", "1")]),
                vec!["reader added live 1 = null", "idle added live 1"],
            ),
            (Put(vec![foo("other", 1)]), vec![]),
            (
                Put(vec![foo("wanted", 1)]),
                vec!["reader updated requeue 1 = 1"],
            ),
            (
                Put(vec![foo("wanted", 2)]),
                vec!["reader updated requeue 1 = 2"],
            ),
            (
                Delete(foo("wanted", 2)),
                vec!["reader updated requeue 1 = null"],
            ),
        ],
        files: vec![],
    }
    .play();
}

#[test]
fn a_key_is_not_woken_by_its_own_status() {
    let touching =
        |replicas| foo("a", replicas).with("spec.order", json!({"touch": "checked"}).to_string());
    Scenario {
        config: json!({"reconciles": true, "watches": [watch("Foo")]}),
        steps: vec![
            (Put(vec![touching(1)]), vec!["a added live null = ok"]),
            (Put(vec![touching(2)]), vec!["a updated live null = ok"]),
            (Delete(touching(2)), vec!["a deleted live null"]),
        ],
        files: vec![],
    }
    .play();
}
