//! One set of scenarios, played to the same plugin in the SDK's harness, in `plugin test` and in a
//! host on a real cluster. All three must report the same, and leave the same files.

mod other_writers;
#[path = "../../../plugins/actor/src/lib.rs"]
mod plugin;
mod reconcilers;

use informlet_sdk::Grant;
use informlet_sdk::testing::Harness;
use informlet_tests::kinds::identify;
use informlet_tests::prelude::*;

use super::{Stage, actor, foo_grant, order, watch};

#[derive(Clone)]
enum Step {
    /// Objects that are there before the plugin starts.
    Given(Vec<Value>),
    /// Creates or replaces objects, with no wait between them.
    Put(Vec<Value>),
    Delete(Value),
    Order(Value),
    /// The instance is lost, and the next is replayed only this order.
    Restart,
}

use Step::{Delete, Given, Order, Put, Restart};

struct Scenario {
    config: Value,
    /// Each with what the plugin then reports. Those of one object are in order.
    steps: Vec<(Step, Vec<&'static str>)>,
    files: Vec<&'static str>,
}

/// `UID` in an order stands for the UID of the last Foo that was put.
fn with_uid(wanted: &Value, uid: &Value) -> Value {
    wanted
        .to_string()
        .replace(r#""UID""#, &uid.to_string())
        .parse()
        .unwrap()
}

fn line(record: &Value) -> String {
    let shown = |result: &Value| match result.get("code").unwrap_or(result) {
        Value::String(word) => word.clone(),
        other => other.to_string(),
    };
    match &record["result"] {
        result if record.get("order").is_none() => {
            let keys = ["name", "type", "cause", "value"];
            let event = summaries(std::slice::from_ref(record), &keys).remove(0);
            match record.get("result") {
                Some(_) => format!("{event} = {}", shown(result)),
                None => event,
            }
        }
        Value::Array(results) => {
            format!("= {}", Vec::from_iter(results.iter().map(shown)).join(" "))
        }
        result => format!("= {}", shown(result)),
    }
}

/// The order between objects is no part of the contract.
fn by_object(mut lines: Vec<String>) -> Vec<String> {
    lines.sort_by_key(|line| line.split(' ').next().map(str::to_owned));
    lines
}

impl Scenario {
    /// What the first `steps` report.
    fn expected(&self, steps: usize) -> Vec<String> {
        let lines = self.steps[..steps].iter().flat_map(|(_, lines)| lines);
        by_object(lines.map(|line| (*line).to_owned()).collect())
    }

    fn given(&self) -> Vec<Value> {
        match &self.steps[0].0 {
            Given(objects) => objects.clone(),
            _ => Vec::new(),
        }
    }

    #[track_caller]
    fn check(&self, player: &str, records: &[Value], files: Vec<String>) {
        let lines = by_object(records.iter().map(line).collect());
        assert_eq!(lines, self.expected(self.steps.len()), "in {player}");
        assert_eq!(files, self.files, "in {player}");
    }

    fn play_in_harness(&self) {
        let mut builder = Harness::<plugin::Actor>::builder().config(self.config.clone());
        for grant in [
            Grant::Dir,
            Grant::Apply,
            Grant::Patch,
            Grant::Delete,
            Grant::Finalize,
            Grant::Subresources,
        ] {
            builder = builder.allow(grant);
        }
        let mut host = builder.objects(self.given()).start().unwrap();
        for (number, (step, _)) in (1..).zip(&self.steps) {
            match step.clone() {
                Given(_) => {}
                Put(objects) => host.put_all(objects),
                Delete(object) => {
                    let (kind, key) = identify(&object);
                    host.delete(kind.kind, &key);
                }
                Order(wanted) => {
                    let owner = host
                        .object("Foo", "default/owner")
                        .cloned()
                        .unwrap_or_default();
                    host.put(order(number, &with_uid(&wanted, &owner["metadata"]["uid"])));
                }
                Restart => {
                    host.restart();
                    host.put(order(number, &json!("trapOnce")));
                }
            }
            host.advance(std::time::Duration::from_secs(1));
        }
        let files = host.files().into_iter().map(str::to_owned).collect();
        self.check("the harness", &host.take_records(), files);
    }

    fn play_in_plugin_test(&self) {
        let uid = json!("given");
        let mut events = vec![list(self.given())];
        for (number, (step, _)) in (1..).zip(&self.steps) {
            match step.clone() {
                Given(_) => {}
                Put(objects) => events.extend(objects.into_iter().map(|mut object| {
                    if object["kind"] == "Foo" {
                        object["metadata"]["uid"] = uid.clone();
                    }
                    event("MODIFIED", object)
                })),
                Delete(object) => events.push(event("DELETED", object)),
                Order(wanted) => {
                    events.push(event("MODIFIED", order(number, &with_uid(&wanted, &uid))))
                }
                Restart => events.push(event("MODIFIED", order(number, &json!("trapOnce")))),
            }
        }
        let dir = Workdir::new();
        dir.write("actor.wasm", plugins::fixture("actor"));
        dir.write("sample.json", json_lines(events));
        let settings = self.config.as_object().unwrap().iter();
        dir.informlet("plugin test actor.wasm --from sample.json --update --histories 0")
            .args(settings.flat_map(|(key, value)| ["--set".to_owned(), format!("{key}={value}")]))
            .finish()
            .exits(0);

        let output = dir.read("sample.expected").unwrap();
        let mut records: Vec<Value> = output.lines().flat_map(str::parse).collect();
        records.retain(|record| record.get("effect").is_none());
        let files = output
            .lines()
            .filter_map(|line| line.strip_prefix("file ")?.split(' ').next());
        self.check("plugin test", &records, files.map(str::to_owned).collect());
    }

    fn play_on_cluster(&self) {
        let stage = Stage::new();
        let kinds = [json!({"kind": "ConfigMap"}), foo_grant()];
        let fields = json!(["data", "spec", "status", "metadata"]);
        let patch = kinds
            .clone()
            .map(|kind| kind.with("fields", fields.clone()));
        let allow = json!({
            "dir": "out",
            "apply": [kinds[0], {"kind": "Namespace"}],
            "patch": patch,
            "delete": kinds,
            "finalize": kinds,
            "subresources": [{"kind": "Pod", "names": ["eviction"]}, {"kind": "Deployment", "names": ["scale"]}],
        });
        for object in self.given() {
            stage.apply(object);
        }
        let host = stage.run_actor(&actor(self.config.clone(), allow));
        for (index, (step, _)) in self.steps.iter().enumerate() {
            match step.clone() {
                Given(_) => {}
                Put(objects) => objects
                    .into_iter()
                    .for_each(|object| drop(stage.apply(object))),
                Delete(object) => {
                    let name = object["metadata"]["name"].as_str().unwrap();
                    stage.delete(object["kind"].as_str().unwrap(), name);
                }
                Order(wanted) => drop(stage.give(&with_uid(
                    &wanted,
                    &stage.at("Foo", "owner", "/metadata/uid"),
                ))),
                Restart => drop(stage.give(&json!("trapOnce"))),
            }
            let reported = || by_object(host.records("actor").iter().map(line).collect());
            host.wait_eq(reported, self.expected(index + 1));
        }
        host.stop();
        let mut files = Vec::new();
        for name in stage
            .home
            .list("out")
            .into_iter()
            .filter(|it| !it.starts_with('.'))
        {
            match stage.home.list(&format!("out/{name}")).as_slice() {
                [] => files.push(name),
                below => files.extend(below.iter().map(|file| format!("{name}/{file}"))),
            }
        }
        self.check("a cluster", &host.records("actor"), files);
    }

    fn play(self) {
        self.play_in_harness();
        self.play_in_plugin_test();
        self.play_on_cluster();
    }
}

/// A ConfigMap that the watch of [`maps`] selects.
fn map(name: &str, value: &str) -> Value {
    config_map(name, value).with("metadata.labels.watched", "yes")
}

fn maps() -> Value {
    watch("ConfigMap").with("selector", "watched")
}

fn each<const N: usize>(orders: [Value; N]) -> Step {
    Order(json!({"each": orders[..]}))
}

#[test]
fn ownership_is_the_servers_record_and_no_label() {
    let lookalike = map("lookalike", "1").with(
        "metadata.labels",
        json!({"watched": "yes", "informlet.dev/pipeline": "actor"}),
    );
    let of_test = lookalike.clone().with("metadata.name", "of-test");
    let of_test = of_test.with("metadata.labels", json!({"informlet.dev/pipeline": "test"}));
    let unlabel = json!({"metadata": {"labels": {"informlet.dev/pipeline": null}}});
    Scenario {
        config: json!({"watches": [maps()]}),
        steps: vec![
            (
                Put(vec![of_test.clone(), lookalike.clone()]),
                vec!["lookalike added live 1"],
            ),
            (
                each([
                    json!({"apply": lookalike}),
                    json!({"delete": lookalike}),
                    json!({"delete": of_test}),
                ]),
                vec!["= conflict conflict conflict"],
            ),
            (
                Order(json!({"apply": map("mine", "1").with("data.more", "1")})),
                vec!["= ok", "mine added live 1"],
            ),
            (
                Order(json!({"patch": ["ConfigMap", "mine", unlabel]})),
                vec!["= ok", "mine updated live 1"],
            ),
            (
                Order(json!({"apply": map("mine", "2")})),
                vec!["= ok", "mine updated live 2"],
            ),
            (
                Order(json!({"look": ["ConfigMap", "mine", "/data"]})),
                vec![r#"= {"value":"2"}"#],
            ),
            (
                each([
                    json!({"delete": map("mine", "")}),
                    json!({"delete": map("mine", "")}),
                ]),
                vec!["= ok ok", "mine deleted live 2"],
            ),
        ],
        files: vec![],
    }
    .play();
}

#[test]
fn patches_merge_and_applies_remove_what_they_no_longer_set() {
    let data = |verb: &str, data: Value| json!({verb: ["ConfigMap", "a", {"data": data}]});
    let look = || Order(json!({"look": ["ConfigMap", "a", "/data"]}));
    Scenario {
        config: json!({"watches": [maps()]}),
        steps: vec![
            (
                Put(vec![
                    config_map("hidden", "1"),
                    map("a", "1").with("data.old", "1"),
                ]),
                vec!["a added live 1"],
            ),
            (
                Order(data("patch", json!({"value": "2", "old": null}))),
                vec!["= ok", "a updated live 2"],
            ),
            (
                Order(data("patch", json!({"value": "2", "old": null}))),
                vec!["= ok"],
            ),
            (
                Order(data("applyFields", json!({"x": "1", "y": "1"}))),
                vec!["= ok", "a updated live 2"],
            ),
            (
                Order(data("applyFields", json!({"x": "1"}))),
                vec!["= ok", "a updated live 2"],
            ),
            (look(), vec![r#"= {"value":"2","x":"1"}"#]),
            (
                each([
                    data("patch", json!({"$patch": "delete"})),
                    json!({"patch": ["ConfigMap", "a", {"metadata": {"managedFields": []}}]}),
                    json!({"patch": ["ConfigMap", "a", []]}),
                    json!({"patch": ["ConfigMap", "hidden", {"data": {"a": "b"}}]}),
                    json!({"deleteWatched": ["ConfigMap", "hidden"]}),
                    json!({"patch": ["Secret", "a", {}]}),
                ]),
                vec!["= denied denied invalid gone gone invalid"],
            ),
            (
                Order(json!({"deleteWatched": ["ConfigMap", "a"]})),
                vec!["= ok", "a deleted live 2"],
            ),
        ],
        files: vec![],
    }
    .play();
}

#[test]
fn a_status_outlives_an_edit_and_what_an_object_owns_follows_it() {
    let owner = json!({"apiVersion": "example.com/v1", "kind": "Foo", "name": "owner", "uid": "UID", "controller": true});
    let owned = map("owned", "1").with("metadata.ownerReferences", json!([owner]));
    Scenario {
        config: json!({"watches": [watch("Foo"), maps().with("owner", "Foo")]}),
        steps: vec![
            (Put(vec![foo("owner", 1)]), vec!["owner added live null"]),
            (
                Order(json!({"patch": ["Foo", "owner", {"status": {"seen": true}}]})),
                vec!["= ok", "owner updated live null"],
            ),
            (Put(vec![foo("owner", 2)]), vec!["owner updated live null"]),
            (
                Order(json!({"look": ["Foo", "owner", "/status"]})),
                vec![r#"= {"seen":true}"#],
            ),
            (
                Order(json!({"apply": owned})),
                vec!["= ok", "owned added live 1", "owner updated requeue null"],
            ),
            (Order(json!({"apply": owned})), vec!["= ok"]),
            (
                Delete(foo("owner", 2)),
                vec!["owner deleted live null", "owned deleted live 1"],
            ),
        ],
        files: vec![],
    }
    .play();
}

#[test]
fn a_finalizer_gives_one_delete_and_is_gone_from_an_object_that_left() {
    Scenario {
        config: json!({"watches": [maps().with("finalizer", "example.com/actor")]}),
        steps: vec![
            (
                Put(vec![map("a", "1"), map("b", "1"), map("c", "1")]),
                vec!["a added live 1", "b added live 1", "c added live 1"],
            ),
            (Delete(map("a", "1")), vec!["a deleted finalize 1"]),
            (
                Order(json!({"deleteWatched": ["ConfigMap", "b"]})),
                vec!["= ok", "b deleted finalize 1"],
            ),
            (Put(vec![config_map("c", "1")]), vec!["c deleted live 1"]),
            (Put(vec![map("c", "2")]), vec!["c added live 2"]),
        ],
        files: vec![],
    }
    .play();
}

#[test]
fn every_state_is_delivered_even_behind_one_that_fails() {
    let states = ["1", "flaky", "2", "3"].map(|value| map("a", value));
    let reports = vec![
        "a added live 1",
        "a updated live flaky",
        "a updated live 2",
        "a updated live 3",
    ];
    Scenario {
        config: json!({"watches": [maps()], "every": true}),
        steps: vec![(Put(states.to_vec()), reports)],
        files: vec![],
    }
    .play();
}

#[test]
fn the_same_paths_are_refused_and_a_new_instance_prunes_what_it_does_not_write() {
    let write = |path: &str| json!({"write": path});
    Scenario {
        config: json!({}),
        steps: vec![
            (
                each([write("stale"), write("./folder//stale")]),
                vec!["= ok ok"],
            ),
            (
                each(
                    [
                        "../out",
                        "/etc/x",
                        ".informlet-owned.x",
                        "",
                        "a\nb",
                        &"x".repeat(256),
                        "stale/below",
                        "folder",
                    ]
                    .map(write),
                ),
                vec!["= denied denied denied invalid invalid invalid conflict conflict"],
            ),
            (Order(write("replayed/file")), vec!["= ok"]),
            (Restart, vec!["= ok"]),
            (Order(write("later")), vec!["= ok"]),
        ],
        files: vec!["later", "replayed/file"],
    }
    .play();
}

#[test]
fn plugin_test_compares_metrics_with_the_saved_ones_and_across_histories() {
    let dir = Workdir::new();
    dir.write("actor.wasm", plugins::fixture("actor"));
    let set = |number, name: &str, value: u32| {
        event("MODIFIED", order(number, &json!({"gauge": [name, value]})))
    };
    let test = "plugin test actor.wasm --from sample.json --histories 3";
    dir.write("sample.json", json_lines([list([]), set(1, "size", 1)]));
    dir.run(&format!("{test} --update")).exits(0);
    dir.write("sample.json", json_lines([list([]), set(1, "size", 2)]));
    dir.run(test)
        .exits(1)
        .prints(&["-metric size {}: 1", "+metric size {}: 2"]);

    let saved = dir.read("sample.expected").unwrap();
    dir.write("sample.expected", saved.split_once("at the end").unwrap().0);
    dir.run(test)
        .exits(1)
        .prints(&["+metric size"])
        .complains(&["--update"]);

    dir.write(
        "sample.json",
        json_lines([list([]), set(1, "stale", 1), set(2, "size", 1)]),
    );
    dir.run(&format!("{test} --update"))
        .exits(1)
        .prints(&["+metric stale"]);
}
