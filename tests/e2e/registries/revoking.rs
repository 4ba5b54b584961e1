//! Keys that change under a running host.

use informlet_tests::Proxy;
use informlet_tests::prelude::*;

use super::*;
use crate::common::*;

/// A host whose pipeline `report` runs a plugin that the key `old` has signed. `ours.pub` is that key.
struct Running {
    host: Host,
    server: ScriptedServer,
    dir: Workdir,
    /// The host reaches the registry through it.
    proxy: Proxy,
    /// For cosign.
    pinned: String,
    _registry: Registry,
}

impl Running {
    /// `version` follows the repository's name, given the digest. `entry` has keys for `registries`.
    fn start(version: fn(&str) -> String, entry: &str) -> Self {
        let registry = Registry::open();
        let (server, dir) = scripted([any_pod("first")]);
        make_key(&dir, "old");
        make_key(&dir, "new");
        dir.copy(&dir.path("old.pub"), "ours.pub");
        let pinned = push(&dir, 1, &registry.name("report:1"));
        sign(&dir, "old", BUNDLE, &pinned);
        let proxy = Proxy::to(registry.addr);
        let reference = format!("{}/report{}", proxy.addr(), version(digest(&pinned)));
        dir.write("informlet.yaml", config(&reference, entry) + FEED_BESIDE);
        let host = dir
            .informlet("run -c informlet.yaml --cache-dir cache")
            .start();
        host.wait_record("report", record(1, "first"));
        Self {
            host,
            server,
            dir,
            proxy,
            pinned,
            _registry: registry,
        }
    }

    fn use_keys(&self, names: &[&str]) {
        let keys = names
            .iter()
            .map(|name| self.dir.read(&format!("{name}.pub")).unwrap());
        self.dir.write("ours.pub", String::from_iter(keys));
    }

    fn edit_config(&self, from: &str, to: &str) {
        let config = self.dir.read("informlet.yaml").unwrap();
        assert!(config.contains(from));
        self.dir
            .write("informlet.yaml", config.replacen(from, to, 1));
    }

    /// The plugin must stop, and not see the Pod `name`, which is then made.
    #[track_caller]
    fn assert_stops(&self, name: &str) {
        let host = &self.host;
        host.wait_eq(|| host.pipeline("report")["state"].take(), "stopped");
        let printed = self.dir.run(&format!("status --addr {}", host.addr()));
        let status = host.pipeline("report");
        assert!(status["pulled"][0].is_null(), "{status}");
        assert!(!printed.stdout.contains("verified"), "{printed}");
        self.server.apply(any_pod(name));
        host.wait_record("feed", json!({"name": name}));
        assert!(!json!(host.records("report")).to_string().contains(name));
    }

    /// The plugin must run, verified, and be given the Pod `name`.
    #[track_caller]
    fn assert_resumes(&self, name: &str) {
        let host = &self.host;
        host.wait_record("report", record(1, name));
        host.wait_eq(
            || host.pipeline("report")["pulled"][0]["verified"].take(),
            true,
        );
    }
}

/// Shows that the host has seen a Pod.
const FEED_BESIDE: &str = "  feed: {plugin: changes, watch: [{kind: Pod}]}\n";

fn by_tag(_: &str) -> String {
    ":1".to_owned()
}

#[test]
fn what_a_replaced_key_signed_stops_until_the_new_key_signs_it() {
    let running = Running::start(|digest| format!("@{digest}"), KEYED);
    let host = &running.host;
    running.use_keys(&["new", "old"]);
    host.wait_log(&["pipeline replaced"]);
    assert_eq!(host.logs_with(&["no longer allowed"]), NONE);

    running.use_keys(&["new"]);
    running.assert_stops("meanwhile");
    host.wait_log(&[
        "is stopped",
        "sign it with one of those",
        "keep the old key",
    ]);
    host.wait_log(&["signed with another key"]);
    sign(&running.dir, "new", BUNDLE, &running.pinned);
    running.assert_resumes("meanwhile");
}

#[test]
fn it_stops_when_the_key_is_replaced_emptied_or_removed_while_the_registry_is_away() {
    let running = Running::start(by_tag, KEYED);
    running.proxy.refuse();
    let remove = || std::fs::remove_file(running.dir.path("ours.pub")).unwrap();
    let changes: [(&str, &dyn Fn()); 3] = [
        ("replaced", &|| running.use_keys(&["new"])),
        ("emptied", &|| running.use_keys(&[])),
        ("removed", &remove),
    ];
    for (name, change) in changes {
        change();
        running.assert_stops(name);
        // The cache has it, with the old key's signature.
        running.use_keys(&["old"]);
        running.assert_resumes(name);
    }
}

#[test]
fn it_stops_when_the_key_is_replaced_while_the_configuration_is_refused() {
    let running = Running::start(by_tag, KEYED);
    running.edit_config("pipelines:", "pipelinez:");
    running.host.wait_log(&["the new configuration is refused"]);
    running.use_keys(&["new"]);
    running.assert_stops("meanwhile");
    running.use_keys(&["old"]);
    running.edit_config("pipelinez:", "pipelines:");
    running.assert_resumes("meanwhile");
}

#[test]
fn an_unchecked_plugin_stops_when_an_edit_adds_a_key() {
    let running = Running::start(by_tag, "dropIns: false");
    let elsewhere = format!("}}, {{prefix: other.test, {KEYED}");
    running.edit_config("dropIns: false", &elsewhere);
    running.assert_stops("uncovered");
    running.edit_config(&elsewhere, "key: ./new.pub");
    running.host.wait_log(&["signed with another key"]);
    running.assert_stops("unsigned");
    running.edit_config("new.pub", "old.pub");
    running.assert_resumes("uncovered");
    running.assert_resumes("unsigned");
}
