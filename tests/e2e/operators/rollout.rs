//! The plugin `rollout`. A restart shows as one more ReplicaSet.

use std::cell::Cell;
use std::fs;
use std::ops::Deref;

use informlet_tests::prelude::*;

use super::Stage;
use super::fields::at;
use crate::common::{NONE, dead_letters};
use crate::production::tenancy::items;
use crate::site::{all_output, example};
use crate::state::stored::text_in_folder;

const OPT_IN: &str = "informlet.dev/rollout";
const CONTAINER: &str = "spec.template.spec.containers.0";
const ANNOTATIONS: &str = "/spec/template/metadata/annotations";
const IN_FOLDER: &str = "    state: {dir: ./state}\n";
const STATE_FILE: &str = "state/rollout.state";
/// The Deployment that shows when all earlier changes have had their effect.
const WITNESS: &str = "witness";

/// A stage with the ConfigMaps `settings` and `flags`, and the Secret `password`.
struct Scene {
    stage: Stage,
    rounds: Cell<u32>,
}

impl Deref for Scene {
    type Target = Stage;

    fn deref(&self) -> &Stage {
        &self.stage
    }
}

fn config() -> String {
    example("rollout/informlet.yaml", &[])
}

/// A Deployment that has opted in, and takes its variables from these objects.
fn user(name: &str, sources: &[&str]) -> Value {
    let reference = |name: &&str| match *name {
        "password" => json!({"secretRef": {"name": name}}),
        _ => json!({"configMapRef": {"name": name}}),
    };
    let sources = Vec::from_iter(sources.iter().map(reference));
    deployment(name)
        .with("metadata.annotations", json!({OPT_IN: "true"}))
        .with(&format!("{CONTAINER}.envFrom"), sources)
}

fn with_new_image(workload: Value) -> Value {
    workload.with(&format!("{CONTAINER}.image"), "app:2")
}

impl Scene {
    fn with(workloads: impl IntoIterator<Item = Value>) -> Self {
        let stage = Stage::new();
        for name in ["settings", "flags", WITNESS] {
            stage.apply(config_map(name, "0"));
        }
        stage.apply(secret("password", "first-password"));
        for workload in workloads.into_iter().chain([user(WITNESS, &[WITNESS])]) {
            stage.apply(workload);
        }
        let rounds = Cell::new(0);
        Self { stage, rounds }
    }

    /// Each restart waits equally long, so any that an earlier ConfigMap calls for comes before this one.
    /// A Secret has another watch, and its change may arrive a moment later.
    #[track_caller]
    fn settle(&self, host: &Host) {
        host.wait_synced("rollout");
        self.rounds.set(self.rounds.get() + 1);
        let changed = self.apply(config_map(WITNESS, &self.rounds.get().to_string()));
        let version = changed["metadata"]["resourceVersion"].as_str().unwrap();
        let change = format!("ConfigMap/{WITNESS}@{version}");
        host.wait_record("rollout", json!({"for": change}));
        host.wait_eq(|| host.pipeline("rollout")["queued"].take(), 0);
    }

    /// The names of a Deployment's ReplicaSets, once its controller has caught up. The current one is last.
    fn replica_sets(&self, name: &str) -> Vec<String> {
        wait_until("the Deployment's controller", || {
            let it = self.get("Deployment", name).unwrap();
            it["status"]["observedGeneration"] == it["metadata"]["generation"]
        });
        let namespace = &self.namespace;
        let path =
            format!("/apis/apps/v1/namespaces/{namespace}/replicasets?labelSelector=app%3D{name}");
        let list = self.cluster.client().get(&path).unwrap().json();
        let mut sets = Vec::from_iter(items(&list["items"]).iter().map(|it| &it["metadata"]));
        sets.sort_by_key(|it| {
            let revision = it["annotations"]["deployment.kubernetes.io/revision"].as_str();
            revision.unwrap().parse::<u32>().unwrap()
        });
        Vec::from_iter(sets.iter().map(|it| it["name"].to_string()))
    }

    fn new_replica_sets<const N: usize>(&self, names: [&str; N]) -> [usize; N] {
        names.map(|name| self.replica_sets(name).len() - 1)
    }

    /// The hosts' patches of workloads other than the witness, like `deployments web`.
    fn patches(&self) -> Vec<String> {
        let writes = self.writes();
        let patches = writes.iter().filter_map(|it| it.strip_prefix("patch "));
        let is_of_workload = |it: &&str| {
            !it.ends_with(WITNESS) && !it.starts_with("leases") && !it.starts_with("secrets")
        };
        let mut patches = Vec::from_iter(patches.filter(is_of_workload).map(str::to_owned));
        patches.sort();
        patches
    }

    /// Creates a workload of a kind that only kubectl knows here, from a Deployment's manifest.
    fn add_as(&self, api_version: &str, kind: &str, workload: Value) {
        let workload = workload.with("apiVersion", api_version).with("kind", kind);
        self.install(&self.local(workload).to_string());
    }

    fn label_the_secret(&self) {
        let metadata = json!({"labels": {"a": "b"}, "annotations": {"a": "b"}});
        self.edit("Secret", "password", json!({"metadata": metadata}));
    }
}

#[test]
fn a_user_that_cannot_be_patched_has_no_other_restarted_again_and_is_restarted_once_it_can_be() {
    let scene = Scene::with([user("web", &["password"])]);
    scene.add_as("apps/v1", "StatefulSet", user("db", &["password"]));
    let narrow = config().replace("- { kind: StatefulSet", "# ");
    let host = scene.run(&narrow);
    scene.apply(secret("password", "second-password"));
    host.wait_eq(|| dead_letters(&host, "rollout"), [scene.key("db")]);
    host.wait_record("rollout", json!({"restarted": scene.key("web")}));
    scene.label_the_secret();
    host.stop();

    let host = scene.run(&narrow);
    scene.settle(&host);
    assert_eq!(dead_letters(&host, "rollout"), [scene.key("db")]);
    assert_eq!(scene.new_replica_sets(["web"]), [1]);

    scene.permit(&config());
    host.wait_record("rollout", json!({"restarted": scene.key("db")}));
    assert_eq!(scene.patches(), ["deployments web", "statefulsets db"]);
}

#[test]
fn changes_that_come_together_give_one_replica_set_in_whatever_order() {
    let scene = Scene::with([
        user("data-only", &["settings", "flags", "password"]),
        user("image-first", &["settings"]),
        user("image-last", &["settings"]),
    ]);
    let host = scene.run(&config());
    scene.apply(with_new_image(user("image-first", &["settings"])));
    scene.apply(config_map("settings", "1"));
    scene.apply(config_map("flags", "1"));
    scene.apply(secret("password", "second-password"));
    scene.apply(with_new_image(user("image-last", &["settings"])));
    scene.settle(&host);
    let names = ["data-only", "image-first", "image-last"];
    host.wait_eq(|| scene.new_replica_sets(names), [1, 1, 1]);
    assert_eq!(scene.patches(), ["deployments data-only"]);

    // The new image is now too long ago to count.
    scene.apply(config_map("settings", "2"));
    scene.settle(&host);
    assert_eq!(scene.new_replica_sets(names), [2, 2, 2]);
}

#[test]
fn after_kubectl_replace_the_newest_replica_set_is_current_again() {
    let web = user("web", &["settings"]);
    let scene = Scene::with([web.clone()]);
    let host = scene.run(&config());
    scene.apply(config_map("settings", "1"));
    scene.settle(&host);
    let before = scene.replica_sets("web");
    assert_eq!(before.len(), 2);

    let replace = |it: Value| scene.kubectl("replace -f -", &scene.local(it).to_string());
    replace(web.clone()).exits(0);
    host.wait_record("rollout", json!({"restored": scene.key("web")}));
    assert_eq!(scene.replica_sets("web"), before);

    // A manifest with another image is a rollout of its own.
    replace(with_new_image(web)).exits(0);
    scene.settle(&host);
    assert_eq!(scene.new_replica_sets(["web"]), [2]);
    assert_eq!(scene.patches(), ["deployments web"; 2]);
}

#[test]
fn a_custom_kind_is_restarted_whenever_it_was_made_and_a_cron_job_needs_no_restart() {
    let scene = Scene::with([]);
    scene.define(
        "apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: rollouts.argoproj.io}
spec:
  group: argoproj.io
  scope: Namespaced
  names: {kind: Rollout, plural: rollouts}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}",
    );
    let add = |name| scene.add_as("argoproj.io/v1alpha1", "Rollout", user(name, &["settings"]));
    add("early");
    let mut nightly = user("nightly", &["settings"]);
    let pod = nightly["spec"]["template"].take();
    let job = json!({"spec": {"template": pod.with("spec.restartPolicy", "Never")}});
    nightly["spec"] = json!({"schedule": "@daily", "jobTemplate": job});
    scene.add_as("batch/v1", "CronJob", nightly);

    let kind =
        "apiVersion: argoproj.io/v1alpha1, kind: Rollout, resource: rollouts, namespaced: true";
    let host = scene.run(&format!(
        "{}        - {{ {kind}, fields: [spec.template.metadata.annotations] }}
    watch: [{{ {kind}, namespaces: [.] }}, {{ kind: CronJob, namespaces: [.] }}]\n",
        config()
    ));
    add("late");
    scene.settle(&host);
    scene.apply(config_map("settings", "1"));
    scene.settle(&host);
    assert_eq!(scene.patches(), ["rollouts early", "rollouts late"]);
    assert_eq!(dead_letters(&host, "rollout"), NONE);
}

#[test]
fn the_opt_in_counts_on_the_workload_or_its_template_and_in_any_case() {
    let opted = |name, place, value| {
        let unasked = user(name, &["settings"]).with("metadata.annotations", json!({}));
        unasked.with(place, json!({OPT_IN: value}))
    };
    let scene = Scene::with([
        opted("capital", "metadata.annotations", "True"),
        opted("template", "spec.template.metadata.annotations", "true"),
        opted("refused", "metadata.annotations", "false"),
    ]);
    let host = scene.run(&config());
    scene.apply(config_map("settings", "1"));
    scene.settle(&host);
    let names = ["capital", "template", "refused"];
    assert_eq!(scene.new_replica_sets(names), [1, 1, 0]);
}

#[test]
fn metadata_and_unused_keys_restart_nothing_whether_or_not_a_host_runs() {
    let variable = json!({"secretKeyRef": {"name": "password", "key": "value"}});
    let files = json!({"name": "settings", "items": [{"key": "value", "path": "file"}]});
    let (variables, volumes) = (
        json!([{"name": "A", "valueFrom": variable}]),
        json!([{"name": "files", "configMap": files}]),
    );
    let scene = Scene::with([
        user("variable", &[]).with(&format!("{CONTAINER}.env"), variables),
        user("file", &[]).with("spec.template.spec.volumes", volumes),
    ]);
    let edit = |key: &str, value: &str| {
        scene.edit("ConfigMap", "settings", at(key, value));
        scene.edit("Secret", "password", at(key, base64(value)));
    };
    let host = scene.run(&config());
    edit("data.unused", "1");
    scene.label_the_secret();
    scene.settle(&host);
    host.stop();
    edit("data.unused", "2");
    let host = scene.run(&config());
    scene.settle(&host);
    assert_eq!(scene.new_replica_sets(["variable", "file"]), [0, 0]);

    host.stop();
    edit("data.value", "3");
    let host = scene.run(&config());
    scene.settle(&host);
    host.wait_eq(|| scene.new_replica_sets(["variable", "file"]), [1, 1]);
}

#[test]
fn a_new_template_that_no_host_saw_stands_in_only_for_data_that_is_known_to_be_older() {
    let (older, unknown) = (user("older", &["settings"]), user("unknown", &["flags"]));
    let scene = Scene::with([older.clone(), unknown.clone(), user("moved", &["password"])]);
    let config = config() + IN_FOLDER;
    let host = scene.run(&config);
    scene.apply(config_map("settings", "1"));
    host.wait_until("the change to be noted", || {
        text_in_folder(&scene.home, "rollout").contains("ConfigMap/settings@")
    });
    host.stop();

    scene.apply(with_new_image(older));
    scene.apply(with_new_image(unknown));
    scene.apply(user("moved", &["settings"]));
    scene.apply(config_map("flags", "1"));
    let host = scene.run(&config);
    scene.settle(&host);
    host.wait_eq(|| scene.patches(), ["deployments unknown"]);
}

#[test]
fn a_crash_between_the_patch_and_the_save_restarts_nothing_twice() {
    let scene = Scene::with([user("web", &["password"])]);
    let config = config() + IN_FOLDER;
    let host = scene.run(&config);
    scene.apply(secret("password", "second-password"));
    host.wait_until("the change to be noted", || {
        text_in_folder(&scene.home, "rollout").contains("Secret/password@")
    });
    let before_the_patch = fs::read(scene.home.path(STATE_FILE)).unwrap();
    host.wait_record("rollout", json!({"restarted": scene.key("web")}));
    host.kill();
    scene.home.write(STATE_FILE, before_the_patch);
    // That gives it another resourceVersion.
    scene.label_the_secret();

    scene.settle(&scene.run(&config));
    assert_eq!(scene.new_replica_sets(["web"]), [1]);
    assert_eq!(scene.patches(), ["deployments web"]);
}

#[test]
fn a_secret_is_followed_through_another_grant_a_move_of_the_state_and_a_takeover() {
    let scene = Scene::with([user("web", &["password"])]);
    let first = scene.run(&(config() + IN_FOLDER));
    let moved = config().replace("redacted", "values") + "    state: cluster\n";
    scene.permit(&moved);
    first.wait_log(&["the state has moved"]);
    let second = scene.home.informlet("run -c informlet.yaml").start();
    second.wait_eq(|| second.pipeline("rollout")["state"].take(), "standby");
    first.stop();
    scene.settle(&second);
    assert_eq!(scene.new_replica_sets(["web"]), [0]);

    scene.apply(secret("password", "second-password"));
    second.wait_eq(|| scene.new_replica_sets(["web"]), [1]);
}

#[test]
fn nothing_that_it_writes_or_prints_is_made_from_a_secrets_value_alone() {
    let scene = Scene::with([user("web", &["password"])]);
    let config = config().replace("redacted", "values") + IN_FOLDER;
    scene.permit(&config);
    let once = || scene.home.run("run -c informlet.yaml --once").exits(0);
    // Two states that see the same Secret have other digests of it.
    let digests = [(); 2].map(|()| {
        scene.home.run("state reset rollout -c informlet.yaml");
        once();
        let state = text_in_folder(&scene.home, "rollout");
        let tags = state.split(r#""tags":""#).skip(1);
        let mut tags = Vec::from_iter(tags.map(|it| it.split('"').next().unwrap().to_owned()));
        tags.sort();
        tags
    });
    let shared = digests[0].iter().filter(|it| digests[1].contains(it));
    assert_eq!((digests[0].len(), shared.count()), (2, 1), "{digests:?}");

    let host = scene.run(&config);
    let changed = scene.apply(secret("password", "second-password"));
    let version = changed["metadata"]["resourceVersion"].as_str().unwrap();
    let change = format!("Secret/password@{version}");
    host.wait_record("rollout", json!({"for": change}));
    let output = all_output(&host);
    host.stop();
    assert_eq!(
        scene.at("Deployment", "web", ANNOTATIONS),
        json!({"secret.informlet.dev/password": change})
    );
    let seen = output + &text_in_folder(&scene.home, "rollout");
    assert!(!seen.contains(&base64("second-password")), "{seen}");
}

#[test]
fn each_run_with_once_restarts_for_what_has_changed_since_the_last() {
    let scene = Scene::with([user("web", &["settings", "password"])]);
    scene.permit(&(config() + IN_FOLDER));
    let once = || {
        let run = scene.home.run("run -c informlet.yaml --once").exits(0);
        summaries(&run.records(), &["restarted"])
    };
    assert_eq!(once(), NONE);
    scene.apply(config_map("settings", "1"));
    scene.apply(secret("password", "second-password"));
    assert_eq!(once(), [scene.key("web")]);
    assert_eq!(once(), NONE);
    assert_eq!(scene.new_replica_sets(["web"]), [1]);
}

#[test]
fn an_upgrade_from_the_plugin_of_1_1_restarts_nothing_and_leaves_its_annotations() {
    let released = fs::read(repository("tests/frozen/1.1/rollout.wasm")).unwrap();
    for state in [IN_FOLDER, "    state: none\n"] {
        let web = user("web", &["settings", "password"]);
        let scene = Scene::with([web, user("idle", &["flags"])]);
        scene.add_file("released.wasm", &released);
        let old = config().replace("plugin: rollout", "plugin: ./released.wasm");
        let host = scene.run(&(old + state));
        scene.apply(config_map("settings", "1"));
        scene.apply(secret("password", "second-password"));
        host.wait_eq(|| host.records("rollout").len(), 2);
        host.stop();
        // Its annotation now names an old version.
        scene.label_the_secret();
        let annotations = scene.at("Deployment", "web", ANNOTATIONS);
        let sets = scene.replica_sets("web");

        let host = scene.run(&(config() + IN_FOLDER));
        scene.settle(&host);
        assert_eq!(scene.at("Deployment", "web", ANNOTATIONS), annotations);
        assert_eq!(scene.replica_sets("web"), sets);
        assert_eq!(scene.new_replica_sets(["idle"]), [0]);

        scene.apply(config_map("settings", "2"));
        scene.apply(config_map("flags", "1"));
        scene.settle(&host);
        assert_eq!(scene.replica_sets("web").len(), sets.len() + 1);
        assert_eq!(scene.new_replica_sets(["idle"]), [1]);
    }
}
