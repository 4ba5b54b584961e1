//! Finalizers, with the example that keeps Services in a catalog.

use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Mutex};

use informlet_tests::prelude::*;
use informlet_tests::server::Listener;

use super::{Stage, finalizers};
use crate::common::NONE;
use crate::site::example;

const OURS: &str = "example.com/deregister";
const THEIRS: &str = "example.com/theirs";

struct Registry {
    listener: Listener,
    status: Arc<AtomicU16>,
    /// Each request, like `200 PUT web`.
    requests: Arc<Mutex<Vec<String>>>,
}

impl Registry {
    fn start(stage: &Stage) -> Self {
        stage.add_file("deregister.wasm", &plugins::example("deregister"));
        let status = Arc::new(AtomicU16::new(200));
        let requests = Arc::<Mutex<Vec<String>>>::default();
        let (answer, seen, cluster) = (status.clone(), requests.clone(), stage.cluster.clone());
        let listener = Listener::http(move |request, connection| {
            let key = request.path.trim_start_matches("/services/");
            let is_held = finalizers(cluster.get("Service", key))
                .to_string()
                .contains(OURS);
            let held = if is_held {
                ""
            } else {
                " without the finalizer"
            };
            let name = key.split_once('/').unwrap().1;
            let status = match name {
                "always-served" => 200,
                _ => answer.load(Ordering::SeqCst),
            };
            seen.lock()
                .unwrap()
                .push(format!("{status} {} {name}{held}", request.method));
            connection.respond(status, &[], b"")
        });
        Self {
            listener,
            status,
            requests,
        }
    }

    fn config(&self) -> String {
        let url = self.listener.url();
        example(
            "plugins/deregister/informlet.yaml",
            &[("http://127.0.0.1:8500", &url)],
        )
    }

    fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }

    /// The deletes that were accepted, sorted.
    fn deletes(&self) -> Vec<String> {
        let requests = self.requests();
        let mut names = Vec::from_iter(
            requests
                .iter()
                .filter_map(|it| Some(it.strip_prefix("200 DELETE ")?.to_owned())),
        );
        names.sort();
        names
    }
}

fn listed(name: &str) -> Value {
    service(name).with("metadata.labels", json!({"example.com/catalog": "true"}))
}

fn unlist(stage: &Stage, name: &str) {
    stage.edit("Service", name, json!({"metadata": {"labels": null}}));
}

#[test]
fn a_404_or_410_to_a_delete_is_believed_once_another_request_is_served_or_the_tries_are_spent() {
    for (retries, absent) in [(1_000, 404), (2, 404), (2, 410)] {
        let stage = Stage::new();
        let registry = Registry::start(&stage);
        stage.apply(listed("web"));
        let host = stage.run(&format!("{}    retries: {retries}\n", registry.config()));
        host.wait_eq(|| registry.requests().len(), 1);

        // The tries that an outage has spent do not count.
        registry.status.store(503, Ordering::SeqCst);
        stage.delete("Service", "web");
        host.wait_until("a few tries", || registry.requests().len() > 2);
        registry.status.store(absent, Ordering::SeqCst);
        let not_found = || {
            registry
                .requests()
                .iter()
                .filter(|it| it.starts_with(&absent.to_string()))
                .count()
        };
        if retries > 2 {
            host.wait_until("two more", || not_found() > 1);
            assert_eq!(finalizers(stage.get("Service", "web")), json!([OURS]));
            stage.apply(listed("always-served"));
        }
        host.wait_eq(|| finalizers(stage.get("Service", "web")), json!("gone"));
        assert!(not_found() > 2);
    }
}

#[test]
fn a_finalizer_holds_through_an_outage_and_a_restart_and_then_lets_go_of_only_its_own() {
    for state in ["", "    state: {dir: ./state}\n"] {
        let stage = Stage::new();
        let registry = Registry::start(&stage);
        let on = |name| finalizers(stage.get("Service", name));
        stage.apply(listed("web"));
        stage.apply(listed("shared").with("metadata.finalizers", json!([THEIRS])));
        let config = registry.config() + state;
        let host = stage.run(&config);
        host.wait_eq(|| registry.requests().len(), 2);
        assert_eq!(
            [on("web"), on("shared")],
            [json!([OURS]), json!([THEIRS, OURS])]
        );

        registry.status.store(503, Ordering::SeqCst);
        stage.delete("Service", "web");
        stage.delete("Service", "shared");
        let refusals = || {
            registry
                .requests()
                .iter()
                .filter(|it| *it == "503 DELETE web")
                .count()
        };
        host.wait_until("a few tries", || refusals() > 2);
        host.kill();
        let before = refusals();
        let host = stage.home.start(&config);
        host.wait_until("more tries", || refusals() > before);
        assert_eq!(
            [on("web"), on("shared")],
            [json!([OURS]), json!([THEIRS, OURS])]
        );

        registry.status.store(200, Ordering::SeqCst);
        host.wait_eq(
            || [on("web"), on("shared")],
            [json!("gone"), json!([THEIRS])],
        );
        host.wait_until("explain to say that it is done", || {
            let explained = host.get(&format!("/explain?key={}", stage.key("shared")));
            explained.body.contains("does not hold it")
        });
        stage.edit(
            "Service",
            "shared",
            json!({"metadata": {"finalizers": null}}),
        );
        stage.apply(listed("last"));
        host.wait_until("the last PUT", || {
            registry.requests().contains(&"200 PUT last".to_owned())
        });
        assert_eq!(registry.deletes(), ["shared", "web"]);
        let requests = registry.requests().join("\n");
        assert!(!requests.contains("without"), "{requests}");
    }
}

#[test]
fn a_finalizer_is_never_left_on_an_object_that_leaves_the_view_even_while_no_host_runs() {
    let stage = Stage::new();
    let registry = Registry::start(&stage);
    let on = |name| finalizers(stage.get("Service", name));
    let names = [
        "dying",
        "filtered",
        "filtered-meanwhile",
        "live",
        "meanwhile",
        "stays",
    ];
    for name in names {
        stage.apply(listed(name));
    }
    // Someone else uses the same name.
    stage.apply(service("foreign").with("metadata.finalizers", json!([OURS])));
    let filter = "    filters: [{plugin: filter, config: {excludes: ['.metadata.annotations.skip != null']}}]\n";
    let config = registry.config() + filter;
    let host = stage.run(&config);
    host.wait_eq(|| registry.requests().len(), names.len());

    let skip = json!({"metadata": {"annotations": {"skip": "yes"}}});
    unlist(&stage, "live");
    stage.edit("Service", "filtered", skip.clone());
    host.wait_eq(|| [on("live"), on("filtered")], [Value::Null, Value::Null]);
    host.stop();
    unlist(&stage, "meanwhile");
    unlist(&stage, "dying");
    stage.delete("Service", "dying");
    stage.edit("Service", "filtered-meanwhile", skip);

    let host = stage.home.start(&config);
    let expected = json!(["gone", null, null, null, null, [OURS]]);
    host.wait_eq(|| json!(names.map(on)), expected);
    assert_eq!(registry.deletes(), names[..5]);
    assert_eq!(on("foreign"), json!([OURS]));
}

const BY_SELECTOR: &str = "watch: [{kind: Service, namespaces: [.], labelSelector: share=SHARE}]";
const BY_FILTER: &str = r#"watch: [{kind: Service, namespaces: [.]}]
    filters: [{plugin: filter, config: {excludes: ['.metadata.labels.share != "SHARE"']}}]"#;

/// Services of which a pipeline sees those with one value of the label `share`.
struct Shares {
    registry: Registry,
    stage: Stage,
    /// What takes the place of the example's watch.
    split: &'static str,
}

impl Shares {
    fn new(split: &'static str) -> Self {
        let stage = Stage::new();
        for (name, share) in [("a1", "a"), ("a2", "a"), ("b1", "b")] {
            stage.apply(listed(name).with("metadata.labels.share", share));
        }
        let registry = Registry::start(&stage);
        Self {
            registry,
            stage,
            split,
        }
    }

    /// Writes the share's configuration to SHARE.yaml, and runs it once as a Pod of `release` would.
    #[track_caller]
    fn run(&self, release: &str, share: &str) -> Finished {
        let whole = r#"watch: [{ kind: Service, namespaces: ["."] }]"#;
        let narrowed = self.split.replace("SHARE", share);
        let (dir, file) = (&self.stage.dir, format!("{share}.yaml"));
        dir.write(&file, self.registry.config().replace(whole, &narrowed));
        let run = dir.informlet(&format!("run -c {file} --once"));
        run.env("INFORMLET_RELEASE", release).finish().exits(0)
    }

    fn unshare(&self, name: &str) {
        let patch = json!({"metadata": {"labels": {"share": null}}});
        self.stage.edit("Service", name, patch);
    }

    fn finalizers(&self) -> Value {
        json!(["a1", "a2", "b1"].map(|name| finalizers(self.stage.get("Service", name))))
    }
}

#[test]
fn two_releases_that_split_a_pipelines_objects_finalize_only_their_own() {
    for split in [BY_SELECTOR, BY_FILTER] {
        let shares = Shares::new(split);
        shares.run("a", "a");
        shares.run("b", "b").complains(&[OURS, "other hosts"]);
        assert_eq!(shares.registry.deletes(), NONE);

        shares.stage.delete("Service", "a1");
        shares.unshare("a2");
        shares.run("b", "b");
        assert_eq!(shares.registry.deletes(), NONE);
        shares.run("a", "a");
        assert_eq!(shares.registry.deletes(), ["a1", "a2"]);
        assert_eq!(shares.finalizers(), json!(["gone", null, [OURS]]));
    }
}

#[test]
fn a_pipeline_lets_go_of_what_it_held_in_another_release_or_under_other_selectors() {
    let shares = Shares::new(BY_SELECTOR);
    shares.run("old", "a");
    shares.unshare("a1");
    shares.run("new", "a");
    assert_eq!(shares.finalizers(), json!([null, [OURS], null]));

    shares.run("old", "b");
    assert_eq!(shares.finalizers(), json!([null, null, [OURS]]));
    assert_eq!(shares.registry.deletes(), ["a1", "a2"]);
}

#[test]
fn release_leaves_the_objects_of_other_releases_if_it_is_told_its_own() {
    for split in [BY_SELECTOR, BY_FILTER] {
        let shares = Shares::new(split);
        shares.run("a", "a");
        shares.run("b", "b");
        let release = || shares.stage.dir.informlet("release deregister -c a.yaml");
        let of_a = release().env("INFORMLET_RELEASE", "a").finish();
        of_a.exits(0).prints(&["b1: another pipeline holds it"]);
        assert_eq!(shares.finalizers(), json!([null, null, [OURS]]));
        release().finish().exits(0);
        assert_eq!(shares.finalizers(), json!([null, null, null]));
    }
}

#[test]
fn a_finalizer_that_release_1_1_put_on_is_taken_off_an_object_that_has_left_the_view() {
    let stage = Stage::new();
    let registry = Registry::start(&stage);
    stage.apply(service("web"));
    let patch = json!({"metadata": {"finalizers": [OURS]}});
    let (namespace, manager) = (&stage.namespace, "informlet-deregister/finalizer");
    let args = format!("patch service web -n {namespace} --field-manager {manager} --type merge");
    stage.kubectl(&format!("{args} -p {patch}"), "").exits(0);

    let host = stage.run(&registry.config());
    host.wait_eq(|| finalizers(stage.get("Service", "web")), Value::Null);
    assert_eq!(registry.deletes(), ["web"]);
}

#[test]
fn a_finalizer_of_the_configuration_is_put_back_with_no_event_and_release_removes_it() {
    let stage = Stage::new();
    let on = |name| finalizers(stage.get("ConfigMap", name));
    let pipeline = |selector: &str| {
        let watch = json!({"kind": "ConfigMap", "namespaces": ["."], "labelSelector": selector, "fields": ["data"], "finalizer": OURS});
        json!({"plugin": "changes", "watch": [watch], "allow": {"finalize": [{"kind": "ConfigMap"}]}})
    };
    let config = json!({"pipelines": {"feed": pipeline("!other"), "other": pipeline("other")}});
    stage.apply(config_map("a", "1"));
    stage.apply(config_map("b", "1").with("metadata.finalizers", json!([THEIRS])));
    stage.apply(config_map("c", "1"));
    stage.apply(config_map("others", "1").with("metadata.labels.other", "yes"));
    let host = stage.run(&config.to_string());
    stage.edit("ConfigMap", "a", json!({"metadata": {"finalizers": null}}));
    host.wait_eq(|| on("a"), json!([OURS]));
    stage.delete("ConfigMap", "c");
    host.wait_eq(|| on("c"), "gone");
    stage.apply(config_map("a", "2"));
    host.wait_record("feed", json!({"type": "updated"}));
    assert_eq!(
        summaries(&host.records("feed"), &["type", "name", "cause"])[3..],
        ["deleted c finalize", "updated a live"]
    );
    stage.home.write(
        "informlet.yaml",
        json!({"pipelines": {"other": pipeline("other")}}).to_string(),
    );
    host.wait_log(&["WARN", OURS, "informlet release"]);
    host.stop();

    stage.home.write("old.yaml", config.to_string());
    let release = "release feed -c old.yaml";
    stage
        .home
        .run(&format!("{release} --dry-run"))
        .exits(0)
        .prints(&["would release 2 objects"]);
    assert_eq!(on("a"), json!([OURS]));
    stage
        .home
        .run(release)
        .exits(0)
        .prints(&["released 2 objects", "another pipeline holds it"]);
    assert_eq!(
        ["a", "b", "others"].map(on),
        [Value::Null, json!([THEIRS]), json!([OURS])]
    );
    stage
        .home
        .run("release fed -c old.yaml")
        .exits(2)
        .complains(&["feed, other"]);
}

#[test]
fn a_run_that_ends_sees_to_finalizers_and_a_dry_run_only_prints_them() {
    let stage = Stage::new();
    let registry = Registry::start(&stage);
    stage.apply(listed("web"));
    stage.dir.write("informlet.yaml", registry.config());
    let once = "run -c informlet.yaml --once";
    let printed = stage
        .dir
        .run(&format!("{once} --dry-run"))
        .exits(0)
        .records();
    assert_eq!(
        summaries(&printed, &["effect", "add"])[0],
        format!("finalizer {OURS}")
    );
    assert_eq!(finalizers(stage.get("Service", "web")), Value::Null);
    assert_eq!(registry.requests(), NONE);

    stage.dir.run(once).exits(0);
    stage.delete("Service", "web");
    stage.dir.run(once).exits(0);
    assert_eq!(registry.requests(), ["200 PUT web", "200 DELETE web"]);
    assert_eq!(stage.get("Service", "web"), None);
}

#[test]
fn the_hosts_own_finalizer_is_no_event_on_a_watch_of_whole_objects() {
    let stage = Stage::new();
    let on = || finalizers(stage.get("ConfigMap", "a"));
    let watch = json!({"kind": "ConfigMap", "namespaces": ["."], "finalizer": OURS});
    let allow = json!({"finalize": [{"kind": "ConfigMap"}]});
    let pipeline =
        json!({"plugin": "changes", "watch": [watch], "allow": allow, "state": {"dir": "state"}});
    let config = json!({"pipelines": {"feed": pipeline}}).to_string();
    let changes = |host: &Host| summaries(&host.records("feed"), &["type", "changed"]);
    stage.apply(config_map("a", "1"));
    let host = stage.run(&config);
    stage.edit("ConfigMap", "a", json!({"metadata": {"finalizers": null}}));
    host.wait_eq(on, json!([OURS]));
    stage.edit("ConfigMap", "a", json!({"data": {"value": "2"}}));
    host.wait_record("feed", json!({"changed": ["data.value"]}));
    assert_eq!(changes(&host)[1..], [r#"updated ["data.value"]"#]);
    host.stop();

    let host = stage.run(&config);
    let both = json!({"metadata": {"finalizers": [OURS, THEIRS]}});
    stage.edit("ConfigMap", "a", both);
    host.wait_eq(|| changes(&host), [r#"updated ["metadata.finalizers"]"#]);
}
