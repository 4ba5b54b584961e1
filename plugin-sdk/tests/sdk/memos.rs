//! A key's memo, and tracked reads in a plugin that does not reconcile.

use informlet_sdk::prelude::*;
use informlet_sdk::testing::Harness;

use crate::script::{pod, script};

#[test]
fn a_memo_is_kept_if_its_event_or_replay_works_and_ends_with_its_object() {
    let mut host = script(|cx, change, pod| {
        cx.emit(json!({ change: cx.memo() }))?;
        cx.set_memo(format!("{} {}", cx.cause_name(), pod["spec"]["n"]))?;
        match pod["spec"]["n"].as_u64() {
            Some(2) => Err(Error::reject("not this one")),
            _ => Ok(()),
        }
    })
    .start()
    .unwrap();
    host.put(pod("a/web", 1));
    host.put(pod("a/web", 2));
    host.put(pod("a/web", 3));
    host.restart();
    host.delete("Pod", "a/web");
    assert_eq!(host.memo("Pod", "a/web"), None);
    host.put(pod("a/web", 4));
    let records = [
        json!({ "added": null }),
        json!({ "updated": "live 1" }),
        json!({ "deleted": "replay 3" }),
        json!({ "added": null }),
    ];
    assert_eq!(host.take_records(), records);
    assert_eq!(host.memo("Pod", "a/web"), Some("live 4"));
}

#[test]
fn a_memo_of_more_than_a_kibibyte_is_refused() {
    let mut host =
        script(|cx, _, pod| cx.set_memo("m".repeat(pod["spec"]["n"].as_u64().unwrap() as usize)))
            .start()
            .unwrap();
    host.put(pod("a/web", 1024));
    assert_eq!(host.failures(), []);
    host.put(pod("a/web", 1025));
    assert!(host.failures()[0].error.contains("over the limit of 1024"));
}

/// Says for each Pod whether the Node of its name is there.
struct Follower;

impl Handler for Follower {
    type Config = NoConfig;
    type Object = Value;

    fn init(_: NoConfig, watches: &mut Watches) -> Result<Self> {
        watches.stateless().tracks_reads().add("v1", "Pod");
        watches.add("v1", "Node").lookup();
        Ok(Self)
    }

    fn added(&mut self, cx: &mut Context, pod: Value) -> Result<()> {
        let node = cx.get::<Value>("Node", pod["metadata"]["name"].as_str().unwrap())?;
        cx.set_memo(format!("{} {}", cx.cause_name(), node.is_some()))
    }

    fn deleted(&mut self, _: &mut Context, _: Value) -> Result<()> {
        Ok(())
    }
}

#[test]
fn a_stateless_plugin_that_tracks_reads_gets_a_replay_and_is_woken() {
    let mut host = Harness::<Follower>::new();
    host.put_all([pod("a/one", 1), pod("a/two", 1)]);
    host.restart();
    host.put(json!({ "kind": "Node", "metadata": { "name": "one" } }));
    assert_eq!(host.memo("Pod", "a/one"), Some("requeue true"));
    assert_eq!(host.memo("Pod", "a/two"), Some("replay false"));
}
