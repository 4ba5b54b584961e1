//! The hosts that write files, and the checks of those files.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use informlet_tests::prelude::*;

use crate::churn::ANCHOR;

const CONFIG: &str = "\
pipelines:
  dns: {plugin: hosts, allow: {dir: ./out}}
  files: {plugin: files, config: {labelSelector: soak}, allow: {dir: ./files}}
  probe:
    plugin: ./probe.wasm
    config: {file: state}
    watch: [{kind: ConfigMap, labelSelector: soak}]
    allow: {dir: ./out}
    retries: 2
";

/// The folder of one host.
pub fn prepare(kubeconfig: &Value) -> Workdir {
    let dir = Workdir::connected(kubeconfig.clone());
    dir.write("informlet.yaml", CONFIG);
    dir.write("probe.wasm", plugins::fixture("probe"));
    // Fills the compile cache, so that compiling is no part of the memory measured.
    dir.run("run -c informlet.yaml --once").exits(0);
    dir
}

/// Reads the outputs until told to stop, and gives the number of reads.
pub fn read_until(stop: &AtomicBool, dirs: &[Workdir]) -> usize {
    let mut reads = 0;
    while !stop.load(Ordering::SeqCst) {
        for dir in dirs {
            for (path, end) in [("out/hosts", ""), ("out/state", " anchor")] {
                let text = dir.read(path).expect("an output went missing");
                assert!(
                    text.ends_with(&format!("{ANCHOR}{end}\n")),
                    "{path} is partial:\n{text}"
                );
                reads += 1;
            }
        }
        thread::sleep(Duration::from_millis(1));
    }
    reads
}

/// Waits until the outputs equal what the API server holds.
pub fn expect_cluster(cluster: &Cluster, host: &Host, dir: &Workdir) {
    let field = |kind, scope, pointer| {
        let list = cluster.get(kind, scope).unwrap();
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let entry = |item: &Value| {
            Some((
                text(&item["metadata"]["name"]),
                text(item.pointer(pointer)?),
            ))
        };
        BTreeMap::from_iter(list["items"].as_array().unwrap().iter().filter_map(entry))
    };
    let nodes = field("Node", "", "/status/addresses/0/address");
    let lines = Vec::from_iter(
        nodes
            .iter()
            .map(|(name, address)| format!("{address} {name}")),
    );
    host.wait_eq(|| host_lines(&dir.read("out/hosts").unwrap()), lines);

    let values = field("ConfigMap", "default/", "/data/value");
    let state = String::from_iter(
        values
            .iter()
            .map(|(name, value)| format!("default/{name} {value}\n")),
    );
    host.wait_eq(|| dir.read("out/state").unwrap(), state);

    let files = || {
        let names = dir
            .list("files")
            .into_iter()
            .filter(|name| name != "value" && name != ".informlet-owned.files");
        BTreeMap::from_iter(names.map(|name| {
            (
                name.clone(),
                dir.read(&format!("files/{name}")).unwrap_or_default(),
            )
        }))
    };
    host.wait_eq(files, values);
}
