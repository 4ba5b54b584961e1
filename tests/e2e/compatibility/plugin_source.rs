//! Plugins that were written against the release's SDK, built against that of today. Their crates
//! are `tests/plugins/compat-*`. `scripts/build-examples` checks the types of those in Go and Python.

use informlet_tests::prelude::*;

use super::examples::assert_same_output;
use super::routes::metric_names;
use super::{lost, released};
use crate::authoring::with_rust;
use crate::common::*;

const PLUGINS: [&str; 5] = ["catalog", "deregister", "foo", "pod-zones", "visible"];

fn with_plugins() -> Workdir {
    let dir = Workdir::new();
    add_plugins(&dir);
    dir
}

fn add_plugins(dir: &Workdir) {
    for name in PLUGINS {
        let fixture = format!("compat_{}", name.replace('-', "_"));
        dir.write(&format!("{name}.wasm"), plugins::fixture(&fixture));
    }
}

#[test]
fn plugin_source_of_the_release_passes_its_own_tests() {
    let dir = Workdir::new();
    let cargo = dir
        .program("cargo")
        .args(["test", "--locked", "--package", "compat-*"]);
    let tests = with_rust(cargo, repository("tests/plugins"))
        .finish()
        .exits(0);
    let passed = tests.stdout.lines().filter(|line| line.ends_with("... ok"));
    assert_eq!(passed.count(), 7, "{tests}");
}

#[test]
fn plugin_source_of_the_release_gives_the_same_output() {
    let names = ["catalog", "deregister", "foo", "pod-zones"];
    assert_same_output(names.map(|name| format!("plugins/{name}")), with_plugins);
}

#[test]
fn a_plugins_metrics_keep_the_names_that_it_gave_them() {
    let web = service("web")
        .with("metadata.labels.listed", "yes")
        .with("spec.clusterIP", "10.0.0.1");
    let (_server, dir) = scripted([web]);
    add_plugins(&dir);
    dir.copy(&released("plugins/catalog"), ".");
    // A dry run sends no request and applies nothing, but still counts.
    let host = dir.informlet("run -c informlet.yaml --dry-run").start();
    host.wait_ready();
    let of_plugins = || {
        let mut names = metric_names(&host);
        names.retain(|name| name.starts_with("informlet_plugin_"));
        names
    };
    host.wait_eq(|| lost("plugin-metrics.txt", &of_plugins()), NONE);
}
