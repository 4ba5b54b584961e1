//! `namespaceSelector`: namespaces by label, as labels come and go.

use std::collections::BTreeSet;
use std::time::UNIX_EPOCH;

use informlet_tests::prelude::*;
use informlet_tests::server::Request;

use crate::common::*;
use crate::operators::{actor, watch};
use crate::outputs::endpoint::Endpoint;
use crate::production::tenancy::Tenancy;
use crate::site::example;

/// A tenant, whose namespaces are those with the label `team` set to its own name.
struct Team(Tenancy);

impl Team {
    fn config(&self) -> String {
        let selector = format!("team={}", self.0.namespace);
        let edits = [("  team:\n", "  feed:\n"), ("team=shop", &*selector)];
        example("namespaces/informlet.yaml", &edits)
    }

    fn name(&self, suffix: &str) -> String {
        format!("{}-{suffix}", self.0.namespace)
    }

    fn set_member(&self, suffix: &str, is_member: bool) {
        let team = if is_member { &self.0.namespace } else { "none" };
        let namespace = object("Namespace", &self.name(suffix));
        self.0
            .cluster
            .apply(&namespace.with("metadata.labels.team", team));
    }

    /// Makes a namespace with one ConfigMap, which is named `suffix`.
    fn add(&self, suffix: &str, is_member: bool) {
        self.set_member(suffix, is_member);
        self.put(suffix, "1");
    }

    fn put(&self, suffix: &str, value: &str) {
        let key = format!("{}/{suffix}", self.name(suffix));
        self.0.cluster.apply(&config_map(&key, value));
    }

    /// Lets the account `informlet` read `resource`, in one namespace or in all.
    fn allow(&self, resource: &str, suffix: Option<&str>) {
        let (name, account) = (
            self.name(resource),
            format!("{}:informlet", self.0.namespace),
        );
        let rule = json!({"apiGroups": [""], "resources": [resource], "verbs": ["list", "watch"]});
        self.0
            .cluster
            .apply(&object("ClusterRole", &name).with("rules", json!([rule])));
        let binding = match suffix {
            Some(suffix) => format!("rolebinding {name} -n {}", self.name(suffix)),
            None => format!("clusterrolebinding {name}"),
        };
        let args = format!("create {binding} --clusterrole {name} --serviceaccount {account}");
        self.0.kubectl(&args, "").exits(0);
    }

    /// Waits until the server has noticed a binding for ConfigMaps.
    fn wait_allowed(&self, place: &str) {
        let account = format!("system:serviceaccount:{}:informlet", self.0.namespace);
        let args = format!("auth can-i list configmaps {place} --as {account}");
        wait_until("the binding", || self.0.kubectl(&args, "").code == Some(0));
    }
}

/// The server keeps times in whole seconds, and an object from the second of a label counts as later.
fn wait_for_the_next_second() {
    let second = || UNIX_EPOCH.elapsed().unwrap().as_secs();
    let start = second();
    wait_until("the next second", || second() > start);
}

/// The kind and namespace of each of the host's watches.
fn watches(host: &Host) -> Vec<String> {
    let watches = host.status()["watches"].take();
    let describe = |watch: &Value| {
        let namespace = watch["namespace"].as_str().unwrap_or("*");
        format!(
            "{} {}",
            watch["kind"].as_str().unwrap(),
            namespace.rsplit('-').next().unwrap()
        )
    };
    watches.as_array().unwrap().iter().map(describe).collect()
}

#[test]
fn objects_enter_and_leave_with_their_namespace_over_one_shared_watch() {
    let team = Team(Tenancy::new());
    team.add("a", true);
    team.add("b", false);
    let neighbour = "  all:\n    plugin: changes\n    watch: [{kind: ConfigMap, fields: []}]\n    config: {types: [synced]}\n";
    let config = team.config() + neighbour;
    team.0.grant("informlet", &team.config());
    team.wait_allowed("-A");
    let dir = team.0.dir_of("informlet");
    let host = dir.start(&config);
    host.wait_ready();
    let mut expected = vec!["added a initial"];
    let mut expect = |event| {
        expected.push(event);
        host.wait_eq(|| feed(&host), expected.clone());
    };

    let explained = dir.run(&format!(
        "explain {}/b --addr {}",
        team.name("b"),
        host.addr()
    ));
    explained.prints(&["namespaceSelector"]);
    wait_for_the_next_second();
    team.set_member("b", true);
    expect("added b initial");
    team.set_member("a", false);
    expect("deleted a filter");
    team.put("a", "2");
    team.put("b", "2");
    expect("updated b live");
    team.set_member("a", true);
    expect("added a initial");
    assert_eq!(host.records("feed")[4]["object"]["data"]["value"], "2");
    assert_eq!(watches(&host), ["ConfigMap *", "Namespace *"]);
}

#[test]
fn with_a_role_per_namespace_each_gets_a_watch_and_one_with_no_role_holds_up_no_other() {
    let team = Team(Tenancy::new());
    for (suffix, is_member) in [("a", true), ("b", false), ("c", false)] {
        team.add(suffix, is_member);
    }
    team.allow("namespaces", None);
    team.allow("configmaps", Some("c"));
    team.allow("configmaps", Some("a"));
    team.wait_allowed(&format!("-n {}", team.name("a")));
    let dir = team.0.dir_of("informlet");
    let host = dir.start(&team.config());
    host.wait_eq(|| feed(&host), ["added a initial"]);

    wait_for_the_next_second();
    team.set_member("b", true);
    team.set_member("c", true);
    host.wait_record("feed", json!({"name": "c", "cause": "initial"}));
    host.wait_until("a warning", || {
        has_warning(&host, "feed", &[&team.name("b"), "not listed"])
    });
    let late = format!("{}/late", team.name("b"));
    team.0.cluster.apply(&config_map(&late, ""));
    team.allow("configmaps", Some("b"));
    host.wait_record("feed", json!({"name": "b", "cause": "initial"}));
    host.wait_record("feed", json!({"name": "late", "cause": "filter"}));
    team.set_member("a", false);
    host.wait_record(
        "feed",
        json!({"name": "a", "type": "deleted", "cause": "filter"}),
    );
    host.wait_eq(
        || watches(&host),
        ["ConfigMap b", "ConfigMap c", "Namespace *"],
    );
    assert_eq!(feed(&host).len(), 5);

    let once = dir.run("run -c informlet.yaml --once").exits(0);
    assert_eq!(summaries(&once.records(), &["name"]), ["b", "late", "c"]);
}

#[test]
fn a_reconciler_waits_for_a_namespace_that_it_reads_and_that_is_not_listed_yet() {
    let team = Team(Tenancy::new());
    team.add("a", false);
    team.allow("namespaces", None);
    team.allow("configmaps", None);
    team.wait_allowed("-A");
    let dir = team.0.dir_of("informlet");
    dir.write("actor.wasm", plugins::fixture("actor"));
    let selector = format!("team={}", team.0.namespace);
    let watches = json!([
        watch("ConfigMap").with("namespaces", json!([])),
        watch("Secret")
            .with("namespaces", json!([]))
            .with("lookup", true),
    ]);
    let allow = json!({"patch": [{"kind": "ConfigMap", "fields": ["data"]}], "secrets": "values"});
    let selected =
        ["ConfigMap", "Secret"].map(|kind| json!({"kind": kind, "namespaceSelector": selector}));
    let pipeline = actor(json!({"watches": watches, "reconciles": true}), allow);
    let config = json!({"pipelines": {"actor": pipeline.with("watch", json!(selected))}});
    let host = dir.start(&config.to_string());
    host.wait_ready();

    team.0
        .cluster
        .apply(&secret(&format!("{}/s", team.name("a")), ""));
    team.set_member("a", true);
    let order = json!({"must": {"list": ["Secret", {"namespace": team.name("a")}]}});
    let reader = config_map(&format!("{}/reader", team.name("a")), "");
    team.0
        .cluster
        .apply(&reader.with("data.order", order.to_string()));
    host.wait_log(&["retrying", "has not listed the namespace"]);
    team.allow("secrets", Some("a"));
    let found = json!([format!("{}/s", team.name("a"))]);
    host.wait_record("actor", json!({"name": "reader", "result": found}));
}

#[test]
fn a_finalizer_is_taken_off_when_its_namespace_leaves_also_while_no_host_runs() {
    let team = Team(Tenancy::new());
    team.add("a", true);
    team.add("b", true);
    let finalizer = format!("example.com/{}", team.0.namespace);
    let config = format!(
        "{}        finalizer: {finalizer}\n    allow: {{finalize: [{{kind: ConfigMap, namespaces: ['*']}}]}}\n",
        team.config()
    );
    let is_held = |suffix: &str| {
        let object = team
            .0
            .cluster
            .get("ConfigMap", &format!("{}/{suffix}", team.name(suffix)));
        object.unwrap()["metadata"]["finalizers"][0] == finalizer
    };
    let host = team.0.start(&config);
    host.wait_until("both to be held", || is_held("a") && is_held("b"));
    team.set_member("a", false);
    host.wait_until("a to be let go", || !is_held("a"));
    host.stop();
    team.set_member("b", false);
    let host = team.0.start(&config);
    host.wait_until("b to be let go", || !is_held("b"));
}

const SELECTED: &str = "\
pipelines:
  feed:
    plugin: changes
    watch: [{kind: ConfigMap, namespaceSelector: team=shop}]
";

fn member(name: &str) -> Value {
    object("Namespace", name).with("metadata.labels.team", "shop")
}

#[test]
fn two_hundred_namespaces_take_one_connection_and_a_failed_list_of_them_deletes_nothing() {
    let names = Vec::from_iter((0..200).map(|number| format!("n{number}")));
    let objects = names
        .iter()
        .flat_map(|it| [member(it), config_map(&format!("{it}/{it}"), "")]);
    let (server, dir) = scripted(objects.chain([member("default")]));
    let config = format!("{SELECTED}    state: {{dir: ./state}}\n");
    let host = dir.start(&config);
    host.wait_eq(|| feed(&host).len(), 200);
    server.wait_watched("Namespace");
    host.wait_eq(|| server.open_watches("ConfigMap"), 1);

    let forbid = || {
        server.always(
            |it| it.lists("Namespace"),
            Reply::Failure(403, "Forbidden", "no"),
        )
    };
    forbid();
    server.outage(|| server.apply(object("Namespace", "n7")));
    host.wait_log(&["cannot list namespaces"]);
    barrier(&server, &host, "meanwhile");
    assert_eq!(feed(&host).len(), 201);
    server.heal();
    host.wait_eq(|| feed(&host).split_off(201), ["deleted n7 filter"]);
    host.stop();

    forbid();
    server.apply(object("Namespace", "n8"));
    let host = dir.start(&config);
    host.wait_log(&["cannot list namespaces"]);
    server.heal();
    host.wait_ready();
    assert_eq!(feed(&host), ["deleted n8 relist"]);
}

#[test]
fn an_object_that_comes_back_unchanged_is_a_new_event_to_a_webhook() {
    let (server, dir) = scripted([member("shop"), config_map("shop/a", "")]);
    let sink = Endpoint::healthy();
    let hook = format!(
        "    config: {{webhook: hook}}\n    allow: {{http: {{hook: {{url: '{}'}}}}}}\n",
        sink.url()
    );
    let host = dir.start(&format!("{SELECTED}{hook}"));
    host.wait_ready();
    for _ in 0..2 {
        server.apply_all([object("Namespace", "shop"), member("shop")]);
    }
    let requests = sink.wait_requests(&host, 5);
    let keys = requests.iter().map(|it| it.header("idempotency-key"));
    assert_eq!(BTreeSet::from_iter(keys).len(), 5);
}

#[test]
fn a_recording_has_the_namespaces_that_its_replay_needs() {
    let (_server, dir) = scripted([
        member("shop"),
        config_map("shop/a", ""),
        config_map("b", ""),
    ]);
    dir.write("informlet.yaml", SELECTED);
    dir.run("record -c informlet.yaml -o cluster.jsonl --duration 10ms")
        .exits(0);
    let replayed = dir
        .run("run -c informlet.yaml --from cluster.jsonl")
        .exits(0);
    assert_eq!(summaries(&replayed.records(), &["name"]), ["a"]);
}

#[test]
fn a_selector_that_matches_no_namespace_is_warned_of_until_it_does() {
    let (server, dir) = scripted([]);
    let host = dir.start(SELECTED);
    wait_warning(&host, "feed", &["no namespace matches", "team=shop"]);
    server.apply(member("shop"));
    host.wait_until("the warning to end", || {
        !has_warning(&host, "feed", &["team=shop"])
    });
}

#[test]
fn skip_initial_leaves_out_what_a_namespace_had_before_its_label_and_nothing_later() {
    let time = |second: u32| format!("2024-05-01T10:00:{second:02}Z");
    let created = |key: &str, value: &str, second| {
        config_map(key, value).with("metadata.creationTimestamp", time(second))
    };
    let (server, dir) = scripted([object("Namespace", "shop"), created("shop/old", "", 29)]);
    let host = dir.start(&format!("{SELECTED}    config: {{skipInitial: true}}\n"));
    host.wait_ready();
    server.wait_watched("Namespace");

    // The host hears of the label only after an object that came later.
    let of_namespaces = |it: &Request| it.path.ends_with("/namespaces");
    server.always(of_namespaces, Reply::Failure(500, "InternalError", "no"));
    server.end_watches();
    host.wait_log(&["watch failed", "namespaces"]);
    // Its resourceVersion is below that of the label, as it may be where kinds are stored apart.
    server.apply(created("shop/new", "", 30));
    let writes = json!([{"time": time(30)}, {"time": time(1)}]);
    server.apply(member("shop").with("metadata.managedFields", writes));
    host.wait_until("both to be cached", || {
        host.status()["watches"][0]["objects"] == 2
    });
    server.heal();

    host.wait_record("feed", json!({"name": "new"}));
    server.apply(created("shop/old", "2", 29));
    host.wait_eq(|| feed(&host), ["added new filter", "updated old live"]);
}
