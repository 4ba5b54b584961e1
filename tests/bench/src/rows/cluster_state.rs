//! The load that `state: cluster` puts on a real API server.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use informlet_tests::Cluster;
use informlet_tests::objects::{With, config_map};
use informlet_tests::outputs::samples;
use serde_json::json;

use super::Bench;
use crate::config_maps::{check_records, feed, key, random_text};
use crate::machine::control_plane_cpu;
use crate::pace;
use crate::report::{Goal::AtMost, Report};

const CHANGES_PER_SECOND: usize = 200;
const VALUE_LENGTH: usize = 64;

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let title = format!("`state: cluster` at {CHANGES_PER_SECOND} changes a second");
    let names = [
        "API writes a second",
        "API writes a second, to Leases",
        "the control plane's CPU, with the changes' own (% of a core)",
    ];
    let names = names.map(|name| format!("{title}: {name}"));
    let figures = bench.measure_long(names, || writes_per_second(bench))?;
    report.target(&figures[0].name, figures[0].ours(), AtMost(5.0), "");
    report.figures(figures);
    Ok(())
}

/// All of them, those to Leases, and the control plane's share of a core.
fn writes_per_second(bench: &Bench) -> Result<[f64; 3]> {
    let (objects, seconds) = (bench.sizes.config_maps, bench.sizes.cluster_state_seconds);
    let version = |number| config_map(&key(number % objects), &random_text(VALUE_LENGTH));
    let listed = Vec::from_iter((0..objects).map(version));
    let changes = Vec::from_iter((0..CHANGES_PER_SECOND * seconds).map(version));
    let cluster = Cluster::start();
    cluster.apply_all(listed.iter().cloned());
    let pipeline = feed().with("state", "cluster");
    let run = bench
        .programs
        .start_pipeline(&pipeline, &cluster.kubeconfig())?;
    check_records(&run.take_records(objects)?, "added", &listed)?;

    let before = Writes::so_far(&cluster)?;
    let server_before = control_plane_cpu(&cluster)?;
    let start = Instant::now();
    pace::spread_writes(&changes, Duration::from_secs(seconds as u64), |object| {
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        let patch = json!({"data": object["data"]});
        cluster.patch("ConfigMap", &format!("default/{name}"), &patch);
    })?;
    let records = run.take_records(changes.len())?;
    let seconds = start.elapsed().as_secs_f64();
    let server = control_plane_cpu(&cluster)? - server_before;
    let after = Writes::so_far(&cluster)?;
    check_records(&records, "updated", &changes)?;
    ensure!(after.to_secrets > before.to_secrets, "it saved no state");
    Ok([
        (after.all - before.all) / seconds,
        (after.to_leases - before.to_leases) / seconds,
        100.0 * server / seconds,
    ])
}

/// The writes that the server has answered, whatever the answer, less the benchmark's own patches.
#[derive(Default)]
struct Writes {
    all: f64,
    to_leases: f64,
    to_secrets: f64,
}

impl Writes {
    fn so_far(cluster: &Cluster) -> Result<Self> {
        let metrics = cluster.client().get("/metrics")?.body;
        let requests = metrics
            .lines()
            .filter(|line| line.starts_with("apiserver_request_total{"));
        let mut writes = Self::default();
        for sample in requests.flat_map(samples) {
            let (verb, resource) = (&*sample.labels["verb"], &*sample.labels["resource"]);
            let is_read = ["GET", "HEAD", "LIST", "WATCH"].contains(&verb);
            if is_read || (verb, resource) == ("PATCH", "configmaps") {
                continue;
            }
            writes.all += sample.value;
            match resource {
                "leases" => writes.to_leases += sample.value,
                "secrets" => writes.to_secrets += sample.value,
                _ => {}
            }
        }
        Ok(writes)
    }
}
