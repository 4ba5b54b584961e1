//! Lookup watches, the options of a list, and tracked reads.

use informlet_sdk::prelude::*;
use informlet_sdk::testing::Harness;

/// Reads what its Job's `spec` says, and reports the keys that it finds.
struct Reader;

impl Reconciler for Reader {
    type Config = NoConfig;
    type Object = Value;

    fn init(_: NoConfig, watches: &mut Watches) -> Result<Self> {
        watches.add("batch/v1", "Job");
        let fields = ["metadata.labels", "metadata.ownerReferences", "spec.node"];
        watches.add("v1", "Pod").lookup().fields(fields);
        Ok(Self)
    }

    fn reconcile(&self, cx: &mut Context, job: Value) -> Result<()> {
        let pods = cx.list::<Metadata>("Pod");
        let pods = match [0, 1].map(|at| job["spec"][at].as_str().unwrap_or_default()) {
            ["get", key] => {
                let pod = cx.get::<Metadata>("Pod", key)?;
                let pod = pod.ok_or_else(|| Error::reject("no such Pod"))?;
                return cx.emit(json!({ cx.key(): [pod.name()] }));
            }
            ["labels", selector] => pods.label_selector(selector),
            ["owner", uid] => pods.owned_by(uid),
            [path, value] => pods.field(path, value),
        };
        let names: Result<Vec<_>> = pods.map(|pod| Ok(pod?.1.metadata.name)).collect();
        cx.emit(json!({ cx.key(): names? }))
    }
}

fn job(name: &str, read: [&str; 2]) -> Value {
    json!({ "kind": "Job", "metadata": { "name": name }, "spec": read })
}

fn pod(name: &str, app: &str, node: &str) -> Value {
    let metadata = json!({ "name": name, "labels": { "app": app }, "ownerReferences": [{ "apiVersion": "v1", "kind": "App", "name": app, "uid": app }] });
    json!({ "kind": "Pod", "metadata": metadata, "spec": { "node": node } })
}

#[test]
fn a_key_is_woken_by_what_enters_changes_in_or_leaves_its_answer_and_by_nothing_else() {
    for read in [
        ["labels", "app in (web)"],
        ["owner", "web"],
        ["metadata.labels.app", "web"],
    ] {
        let mut host = Harness::<Reader>::new();
        host.put(job("j", read));
        host.put_all(["a", "b", "c"].map(|name| pod(name, "web", "1")));
        host.put(pod("other", "db", "1"));
        host.patch("Pod", "a", json!({ "spec": { "hidden": 1 } }));
        host.put(pod("a", "web", "2"));
        host.put(pod("b", "db", "1"));
        host.delete("Pod", "c");
        let answers = [
            &[][..],
            &["a", "b", "c"],
            &["a", "b", "c"],
            &["a", "c"],
            &["a"],
        ];
        assert_eq!(
            host.take_records(),
            answers.map(|it| json!({ "j": it })),
            "{read:?}"
        );
    }
}

#[test]
fn a_dead_letter_is_woken_by_what_it_lacked_and_only_its_last_call_counts() {
    let mut host = Harness::<Reader>::new();
    host.put(job("j", ["get", "a"]));
    host.put(job("j", ["get", "b"]));
    assert!(host.failures()[0].dead_letter);
    host.put(pod("b", "web", "1"));
    host.put(pod("a", "web", "1"));
    assert_eq!(host.take_records(), [json!({ "j": ["b"] })]);
    assert_eq!(host.failures(), []);
}

#[test]
fn a_list_by_a_field_that_the_watch_leaves_out_is_refused() {
    let mut host = Harness::<Reader>::new();
    host.put(job("j", ["spec.hidden", "1"]));
    let error = &host.failures()[0].error;
    assert!(error.contains("add spec.hidden to its `fields`"), "{error}");
}
