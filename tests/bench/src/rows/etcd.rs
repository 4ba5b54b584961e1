//! The bytes that `state: cluster` puts into etcd.

use std::time::Duration;

use anyhow::{Result, ensure};
use informlet_tests::Cluster;
use informlet_tests::objects::{With, config_map};
use serde_json::{Value, json};

use super::Bench;
use crate::config_maps::{check_records, feed, key, random_text};
use crate::pace;
use crate::report::{Goal::AtMost, Report};

const VALUE_LENGTH: usize = 2_000;
/// With so few, a run of minutes has several compactions. What those cost for each change is the same
/// for any number.
const OBJECTS: usize = 100;

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    for &(per_second, seconds) in bench.sizes.etcd_runs {
        let name = format!("`state: cluster`, {per_second} of 2 KB a second: bytes put into etcd");
        let [times] = bench.measure_long([format!("{name} (× the changes)")], || {
            Ok([amplification(bench, per_second, seconds)?])
        })?;
        report.target(name, times.ours(), AtMost(4.0), " × the changes");
        report.figures([times]);
    }
    Ok(())
}

/// All that etcd is given while the values change, less the changes' own writes, against those values.
fn amplification(bench: &Bench, per_second: usize, seconds: usize) -> Result<f64> {
    let version = |number| config_map(&key(number % OBJECTS), &random_text(VALUE_LENGTH));
    let cluster = Cluster::start();
    let change = |object: &Value| {
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        let patch = json!({"data": object["data"]});
        cluster.patch("ConfigMap", &format!("default/{name}"), &patch);
    };
    cluster.apply_all((0..OBJECTS).map(version));
    let listed = Vec::from_iter((0..OBJECTS).map(version));
    // The least of these has no other write beside it.
    let mut own_bytes = f64::MAX;
    for (number, object) in listed.iter().enumerate() {
        let before = (number % 25 == 0).then(|| cluster.bytes_put_into_etcd());
        change(object);
        if let Some(before) = before {
            own_bytes = own_bytes.min(cluster.bytes_put_into_etcd() - before);
        }
    }

    let pipeline = feed().with("state", "cluster");
    let run = bench
        .programs
        .start_pipeline(&pipeline, &cluster.kubeconfig())?;
    check_records(&run.take_records(OBJECTS)?, "added", &listed)?;
    let changes = Vec::from_iter((0..per_second * seconds).map(version));
    let before = cluster.bytes_put_into_etcd();
    pace::spread_writes(&changes, Duration::from_secs(seconds as u64), change)?;
    check_records(&run.take_records(changes.len())?, "updated", &changes)?;
    let per_change = (cluster.bytes_put_into_etcd() - before) / changes.len() as f64;
    ensure!(per_change > own_bytes, "it saved no state");
    Ok((per_change - own_bytes) / VALUE_LENGTH as f64)
}
