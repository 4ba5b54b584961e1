//! A host that runs the fixture `probe` beside a healthy pipeline.

use informlet_tests::prelude::*;

use crate::common::*;

pub struct Probed {
    pub host: Host,
    pub server: ScriptedServer,
    pub dir: Workdir,
}

/// A folder with the fixtures in it.
pub fn with_fixtures(objects: impl IntoIterator<Item = Value>) -> (ScriptedServer, Workdir) {
    let (server, dir) = scripted(objects);
    for name in ["probe", "picky"] {
        dir.write(&format!("{name}.wasm"), plugins::fixture(name));
    }
    (server, dir)
}

/// The pipelines `feed` and `probe`, the latter with these further keys in YAML's flow style.
pub fn beside_feed(keys: &str) -> String {
    format!("{FEED}  probe: {{plugin: ./probe.wasm, {keys}}}\n")
}

impl Probed {
    /// Returns once both pipelines have synced on an empty cluster.
    #[track_caller]
    pub fn start(keys: &str) -> Self {
        let (server, dir) = with_fixtures([]);
        let host = dir.start(&beside_feed(keys));
        host.wait_ready();
        Self { host, server, dir }
    }

    /// Sets the order in the ConfigMap `name`.
    pub fn order(&self, name: &str, order: &str) -> Value {
        self.server.apply(config_map(name, order))
    }

    /// Gives an order in a new ConfigMap, and waits for its result.
    #[track_caller]
    pub fn ask(&self, order: &str) -> Value {
        let uid = self.order(&format!("ask-{}", fastrand::u32(..)), order);
        self.host.wait_record("probe", json!({"uid": uid}))["result"].take()
    }

    pub fn delete(&self, name: &str) {
        self.server.delete("ConfigMap", &format!("default/{name}"));
    }

    /// The probe's records about one ConfigMap, like `added VALUE live`.
    pub fn events(&self, name: &str) -> Vec<String> {
        let mut records = self.host.records("probe");
        records.retain(|record| record["key"] == format!("default/{name}"));
        summaries(&records, &["type", "value", "cause"])
    }

    #[track_caller]
    pub fn wait_dead(&self, keys: &[&str]) {
        self.host
            .wait_eq(|| dead_letters(&self.host, "probe"), keys);
    }
}
