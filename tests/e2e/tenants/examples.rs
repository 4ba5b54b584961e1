//! The example operators, as a stranger runs them from a registry.

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::Arc;

use informlet_tests::prelude::*;
use informlet_tests::tenants::{Install, Team};
use informlet_tests::workdir::shared_cache;

use crate::languages::written_in;
use crate::operators::database::{account, database};
use crate::operators::schedule::schedule;
use crate::outputs::endpoint::Endpoint;
use crate::registries::{BUNDLE, Registry, make_key, sign};

/// What an operator works in: its team's namespace, and the server behind each of its URLs.
struct Scene<'a> {
    team: Team,
    host: &'a Host,
    service: &'a Endpoint,
}

/// An operator's folder in `examples`, its flags for `informlet manifests`, and the check of its job.
type Operator = (&'static str, &'static str, fn(&Scene<'_>));

const OPERATORS: [Operator; 8] = [
    ("go/foo", "", keeps_a_foos_deployment),
    ("go/schedule", "", starts_a_schedules_job),
    ("plugins/deregister", "", deregisters_a_service),
    ("plugins/drain", "-A", drains_a_node),
    ("plugins/foo", "", keeps_a_foos_deployment),
    ("plugins/janitor", "--kind configmap", deletes_what_expired),
    ("python/database", "", registers_a_database),
    ("python/foo", "", keeps_a_foos_deployment),
];

#[test]
fn no_example_operator_is_left_out() {
    let mut found = Vec::new();
    for (language, file) in [
        ("go", "main.go"),
        ("plugins", "src/lib.rs"),
        ("python", "plugin.py"),
    ] {
        for entry in fs::read_dir(repository("examples").join(language)).unwrap() {
            let entry = entry.unwrap();
            let source = fs::read_to_string(entry.path().join(file)).unwrap_or_default();
            if source.contains("Reconciler") {
                found.push(format!("{language}/{}", entry.file_name().display()));
            }
        }
    }
    found.sort();
    assert_eq!(found, OPERATORS.map(|(folder, ..)| folder));
}

/// They share a host with the default limits. Their CRDs need a cluster of their own.
#[test]
fn a_stranger_runs_each_example_operator_from_a_signed_registry() {
    let install = Install::on(Arc::new(Cluster::start()));
    let (registry, author) = (Registry::open(), Workdir::new());
    let service = Endpoint::start(|_, _, connection| {
        connection.respond(200, &[], br#"{"address": "db.example.com:5432"}"#)
    });
    make_key(&author, "cosign");
    install.dir.copy(&author.path("cosign.pub"), "cosign.pub");
    let prefix = registry.name("acme/");
    install.configure(
        &format!("urls: ['{}/']", service.url()),
        &format!("registries: [{{prefix: '{prefix}', key: ./cosign.pub, tenants: true}}]"),
    );
    let cache = install.dir.path("cache");
    let host = install.command().env("INFORMLET_CACHE_DIR", &cache).start();

    let scenes = OPERATORS.map(|(folder, flags, _)| {
        let reference = format!("{prefix}{folder}:1");
        let (language, name) = folder.split_once('/').unwrap();
        let plugin = written_in(&language.replace("plugins", "rust"), name);
        lend_compiled_code(&plugin, &cache.join("tenants"));
        publish(&author, &plugin, &reference);
        let team = install.team();
        apply_manifests(&team, &format!("oci://{reference} {flags}"), &service.url());
        let (host, service) = (&host, &service);
        Scene {
            team,
            host,
            service,
        }
    });
    for ((folder, _, does_its_job), scene) in OPERATORS.iter().zip(&scenes) {
        eprintln!("trying {folder}");
        let (_, name) = folder.split_once('/').unwrap();
        scene.team.wait_ready(name);
        does_its_job(scene);
        assert_eq!(scene.team.status(name)["deadLetters"], 0);
    }
}

/// Tenants' plugins have a cache of their own, and a dev build takes minutes to compile these again.
fn lend_compiled_code(plugin: &[u8], cache: &Path) {
    let digest = ring::digest::digest(&ring::digest::SHA256, plugin);
    let digest = String::from_iter(digest.as_ref().iter().map(|byte| format!("{byte:02x}")));
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(cache)
        .unwrap();
    for entry in fs::read_dir(shared_cache()).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if name.starts_with(&digest) && name.ends_with(".cwasm") {
            fs::copy(entry.path(), cache.join(name)).unwrap();
        }
    }
}

fn publish(author: &Workdir, plugin: &[u8], reference: &str) {
    author.write("plugin.wasm", plugin);
    let pushed = author.run(&format!("plugin push plugin.wasm {reference}"));
    sign(author, "cosign", BUNDLE, pushed.exits(0).stdout.trim());
}

/// Applies what `informlet manifests` prints, and makes the Secret for URLs if it says to.
fn apply_manifests(team: &Team, args: &str, url: &str) {
    let manifests = format!("manifests {args} -n {}", team.namespace);
    let printed = team.dir.run(&manifests).exits(0);
    team.kubectl_with("apply -f -", &printed.stdout).exits(0);
    if let Some((_, command)) = printed.stderr.split_once("kubectl ") {
        let (command, _) = command.rsplit_once("=URL").unwrap();
        team.kubectl(&format!("{command}={url}/")).exits(0);
    }
}

impl Scene<'_> {
    /// Waits until a JSON pointer in an object of the team's leads to `expected`.
    #[track_caller]
    fn expect(&self, kind: &str, name: &str, pointer: &str, expected: impl Into<Value>) {
        let actual = || self.team.get(kind, name)?.pointer(pointer).cloned();
        self.host.wait_eq(actual, Some(expected.into()));
    }

    /// Waits for a request about an object of the team's.
    #[track_caller]
    fn expect_request(&self, method: &str, name: &str) {
        let path = format!("/{}", self.team.key(name));
        self.host.wait_until(&format!("{method} {path}"), || {
            let requests = self.service.requests();
            requests
                .iter()
                .any(|it| it.method == method && it.path == path)
        });
    }

    /// Deletes an object, and waits until it has gone.
    #[track_caller]
    fn remove(&self, kind: &str, name: &str) {
        self.team.cluster.delete(kind, &self.team.key(name));
        self.host.wait_eq(|| self.team.get(kind, name), None);
    }
}

fn keeps_a_foos_deployment(scene: &Scene<'_>) {
    scene.team.create(foo("web", 2));
    scene.expect("Deployment", "web", "/spec/replicas", 2);
    let message = "0 of 2 replicas are available";
    scene.expect("Foo", "web", "/status/conditions/0/message", message);
    scene.host.wait_until("the Foo's Event", || {
        let events = scene.team.get("Event", "").unwrap();
        events.to_string().contains("Created the Deployment")
    });
}

fn starts_a_schedules_job(scene: &Scene<'_>) {
    scene.team.create(schedule("backup"));
    scene.expect(
        "Job",
        "",
        "/items/0/metadata/ownerReferences/0/name",
        "backup",
    );
    scene.expect(
        "Schedule",
        "backup",
        "/status/conditions/0/reason",
        "OnTime",
    );
}

fn deregisters_a_service(scene: &Scene<'_>) {
    let labels = json!({"example.com/catalog": "true"});
    scene
        .team
        .create(service("web").with("metadata.labels", labels));
    scene.expect_request("PUT", "web");
    scene.remove("Service", "web");
    scene.expect_request("DELETE", "web");
}

fn drains_a_node(scene: &Scene<'_>) {
    let cluster = &scene.team.cluster;
    let is_cordoned = || cluster.get("Node", "worker").unwrap()["spec"]["unschedulable"] == true;
    cluster.apply(&object("Node", "worker"));
    // With no kubelet, only a Pod that needs no time to stop ever goes.
    let elsewhere = pod("default/web", "web", "10.0.0.1", true)
        .with("spec.nodeName", "worker")
        .with("spec.terminationGracePeriodSeconds", 0);
    cluster.apply(&elsewhere);
    cluster.apply(&object("NodeDrain", "worker").with("spec.reason", "upgrade"));
    scene
        .host
        .wait_eq(|| cluster.get("Pod", "default/web"), None);
    assert!(is_cordoned());
    cluster.delete("NodeDrain", "worker");
    scene
        .host
        .wait_eq(|| cluster.get("NodeDrain", "worker"), None);
    assert!(!is_cordoned());
}

fn deletes_what_expired(scene: &Scene<'_>) {
    for (name, ttl) in [("lasting", "1d"), ("expired", "0s")] {
        let annotations = json!({"example.com/ttl": ttl});
        let object = config_map(name, "").with("metadata.annotations", annotations);
        scene.team.create(object);
    }
    scene
        .host
        .wait_eq(|| scene.team.get("ConfigMap", "expired"), None);
    assert!(scene.team.get("ConfigMap", "lasting").is_some());
}

fn registers_a_database(scene: &Scene<'_>) {
    scene.team.create(account("acme"));
    scene.team.create(database("orders"));
    scene.expect(
        "Database",
        "orders",
        "/status/address",
        "db.example.com:5432",
    );
    assert!(scene.team.get("Secret", "orders-login").is_some());
    scene.remove("Database", "orders");
    scene.expect_request("DELETE", "orders");
}
