//! The part of the row `tenfold` for the two plugins that write, and so need a real API server.

use std::time::Duration;

use anyhow::{Result, ensure};
use informlet_tests::Cluster;
use informlet_tests::objects::{With, config_map, deployment, object};
use serde_json::json;

use super::tenfold::{compare, sizes};
use super::{Bench, count};
use crate::config_maps::{name, random_text};
use crate::contender::Contender;
use crate::machine::control_plane_cpu;
use crate::report::{Figure, Report};

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let cluster = Cluster::start();
    let mut measure = |plugin: &str, sizes: [usize; 3], unit: &str, sync: SyncAt| {
        let mut server_cpu = Vec::new();
        compare(bench, report, plugin, sizes, unit, |at| {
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
    measure("replicate", namespaces, "namespaces", replicate)?;

    let workloads = sizes(bench, 300);
    for size in workloads {
        add_workloads(&cluster, size);
    }
    measure("rollout", workloads, "Deployments", rollout)
}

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
    let anonymous = run.sample_anonymous_memory();
    run.wait_for_pipeline()?;
    let path = format!("/api/v1/configmaps?fieldSelector=metadata.name%3D{source}");
    run.wait(
        "wrong output: copies are missing",
        Duration::from_millis(500),
        || {
            let with_source = cluster.client().get(&path).ok()?.json()["items"]
                .as_array()?
                .len();
            (with_source == size + 1).then_some(())
        },
    )?;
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
