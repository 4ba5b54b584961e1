//! The part of the row `tenfold` for the plugins that write, and so need a real API server.

use std::time::Duration;

use anyhow::{Result, ensure};
use informlet_tests::Cluster;
use informlet_tests::objects::{With, config_map, deployment, object};
use serde_json::json;

use super::tenfold::{compare, sizes};
use super::{Bench, count};
use crate::config_maps::{name, random_text};
use crate::contender::Contender;
use crate::loads::HALF_ARE_DUE;
use crate::machine::control_plane_cpu;
use crate::report::{Figure, Report};
use crate::run::Run;

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let cluster = Cluster::start();
    let mut measure =
        |plugin: &str, sizes: [usize; 3], unit: &str, prepare: Prepare, sync: SyncAt| {
            let mut server_cpu = Vec::new();
            compare(bench, report, plugin, sizes, unit, |at| {
                prepare(&cluster, sizes[at]);
                let before = control_plane_cpu(&cluster)?;
                let cost = sync(bench, &cluster, sizes[at])?;
                if at == 2 {
                    server_cpu.push(control_plane_cpu(&cluster)? - before);
                }
                Ok(cost)
            })?;
            report.figures([Figure {
                name: format!(
                    "`{plugin}`, {} {unit}: the control plane's CPU (s)",
                    count(sizes[2])
                ),
                samples: [(Contender::Informlet, server_cpu.into_iter().collect())].into(),
            }]);
            anyhow::Ok(())
        };

    let namespaces = sizes(bench, 100);
    for size in namespaces {
        let namespace = |index| object("Namespace", &format!("of-{size}-{index}"));
        let labels = json!({"size": size.to_string()});
        cluster.apply_all(
            (0..size).map(|index| namespace(index).with("metadata.labels", labels.clone())),
        );
    }
    measure("replicate", namespaces, "namespaces", |_, _| {}, replicate)?;
    measure("generate", namespaces, "namespaces", |_, _| {}, generate)?;
    measure("expire", sizes(bench, 300), "ConfigMaps", add_old, expire)?;

    let workloads = sizes(bench, 300);
    for size in workloads {
        add_workloads(&cluster, size);
    }
    measure("rollout", workloads, "Deployments", |_, _| {}, rollout)
}

/// What is done before each sync at a size, and is not measured.
type Prepare = fn(&Cluster, usize);
/// One sync at a size. It returns the host's CPU seconds and peak anonymous megabytes.
type SyncAt = fn(&Bench, &Cluster, usize) -> Result<[f64; 2]>;

/// Copies a new ConfigMap to each namespace that has this `size` as a label.
fn replicate(bench: &Bench, cluster: &Cluster, size: usize) -> Result<[f64; 2]> {
    let source = random_text(8).to_lowercase();
    cluster.apply(&config_map(&source, &random_text(2_000)));
    let config =
        json!({"source": format!("default/{source}"), "namespaceSelector": format!("size={size}")});
    let allow = json!({"apply": [{"kind": "ConfigMap", "namespaces": ["*"]}]});
    let pipeline = json!({"plugin": "replicate", "config": config, "allow": allow});
    let run = bench
        .programs
        .start_pipeline(&pipeline, &cluster.kubeconfig())?;
    cost_of_making(&run, cluster, &source, size + 1)
}

/// Gives each of those namespaces a new ConfigMap. A pipeline with a new name leaves the earlier ones alone.
fn generate(bench: &Bench, cluster: &Cluster, size: usize) -> Result<[f64; 2]> {
    let name = format!("a{}", random_text(8).to_lowercase());
    let data = json!({"owner": "${.metadata.name}", "text": random_text(2_000)});
    let child =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data});
    let pipeline = json!({
        "plugin": "generate",
        "watch": [{"kind": "Namespace", "labelSelector": format!("size={size}")}],
        "config": {"objects": [child]},
        "allow": {"apply": [{"kind": "ConfigMap", "namespaces": ["*"]}]},
    });
    let configuration = json!({"pipelines": {&name: pipeline}});
    let run = bench
        .programs
        .start_host(&configuration, &cluster.kubeconfig())?;
    cost_of_making(&run, cluster, &name, size)
}

/// Waits until so many namespaces have a ConfigMap with this name.
fn cost_of_making(run: &Run, cluster: &Cluster, name: &str, count: usize) -> Result<[f64; 2]> {
    let anonymous = run.sample_anonymous_memory();
    run.wait_for_pipeline()?;
    let path = format!("/api/v1/configmaps?fieldSelector=metadata.name%3D{name}");
    let step = Duration::from_millis(500);
    run.wait("wrong output: ConfigMaps are missing", step, || {
        let list = cluster.client().get(&path).ok()?.json();
        (list["items"].as_array()?.len() == count).then_some(())
    })?;
    Ok([run.settle()?, anonymous.megabytes()])
}

/// Makes a namespace with `size` ConfigMaps, or fills it up again.
fn add_old(cluster: &Cluster, size: usize) {
    cluster.apply(&object("Namespace", &format!("old-{size}")));
    let key = |index| format!("old-{size}/{}", name(index));
    cluster.apply_all((0..size).map(|index| config_map(&key(index), &"x".repeat(2_000))));
}

/// Deletes half of those, and sets a timer for the others.
fn expire(bench: &Bench, cluster: &Cluster, size: usize) -> Result<[f64; 2]> {
    let kind = json!({"kind": "ConfigMap", "namespaces": [format!("old-{size}")]});
    let pipeline = json!({
        "plugin": "expire",
        "watch": [kind],
        "config": {"at": HALF_ARE_DUE},
        "allow": {"delete": [kind]},
    });
    let run = bench
        .programs
        .start_pipeline(&pipeline, &cluster.kubeconfig())?;
    let anonymous = run.sample_anonymous_memory();
    run.wait_for_pipeline()?;
    run.take_records(size.div_ceil(2))?;
    let left = cluster.get("ConfigMap", &format!("old-{size}/"));
    let left = left.and_then(|list| Some(list["items"].as_array()?.len()));
    ensure!(left == Some(size / 2), "wrong output: {left:?} are left");
    Ok([run.settle()?, anonymous.megabytes()])
}

/// Makes a namespace with `size` Deployments, each of which mounts a ConfigMap of its own.
fn add_workloads(cluster: &Cluster, size: usize) {
    cluster.apply(&object("Namespace", &format!("with-{size}")));
    cluster.apply_all((0..size).flat_map(|index| {
        let key = format!("with-{size}/{}", name(index));
        let volume = json!({"name": "settings", "configMap": {"name": name(index)}});
        let workload = deployment(&key)
            .with(
                "metadata.annotations",
                json!({"informlet.dev/rollout": "true"}),
            )
            .with("spec.template.spec.volumes", json!([volume]));
        [workload, config_map(&key, &random_text(2_000))]
    }));
}

/// Syncs that namespace, and then restarts one Deployment to show that it has.
fn rollout(bench: &Bench, cluster: &Cluster, size: usize) -> Result<[f64; 2]> {
    let fields = ["spec.template.metadata.annotations"];
    let patch = ["Deployment", "StatefulSet", "DaemonSet"]
        .map(|kind| json!({"kind": kind, "namespaces": ["*"], "fields": fields}));
    let config = json!({"namespaces": [format!("with-{size}")]});
    let pipeline = json!({"plugin": "rollout", "config": config, "allow": {"patch": patch}});
    let run = bench
        .programs
        .start_pipeline(&pipeline, &cluster.kubeconfig())?;
    let anonymous = run.sample_anonymous_memory();
    run.wait_for_pipeline()?;
    if let Some(last) = size.checked_sub(1) {
        let key = format!("with-{size}/{}", name(last));
        cluster.apply(&config_map(&key, &random_text(2_000)));
        let record = run.take_records(1)?[0].json()?;
        ensure!(record["restarted"] == key, "wrong output: {record}");
    }
    Ok([run.settle()?, anonymous.megabytes()])
}
