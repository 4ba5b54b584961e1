//! Updates at a steady rate through a real API server: what each costs it, and the watcher.

use std::time::Duration;

use anyhow::Result;
use informlet_tests::Cluster;
use serde_json::json;

use super::{Bench, LIVE_ROUNDS_FACTOR, sync};
use crate::contender::Contender::{self, ClientGoSlim};
use crate::contender::Job;
use crate::machine::control_plane_cpu;
use crate::objects::{Kind, NAMESPACE, World};
use crate::pace;
use crate::report::{Goal::AtMost, Report};

const UPDATES_PER_SECOND: usize = 200;

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let mut world = World::new(Kind::Pod, bench.sizes.live_updates);
    let cluster = Cluster::start();
    sync::fill(&cluster, &world)?;

    let title = format!("{UPDATES_PER_SECOND} live updates a second");
    let names = ["own CPU", "the control plane's CPU, with the write"];
    let names = names.map(|name| format!("{title}: {name} (ms each)"));
    let rounds = bench.rounds * LIVE_ROUNDS_FACTOR;
    let [own, server] =
        Bench::measure_in_rounds(rounds, &Contender::COMPILED, names, |contender| {
            let run = bench
                .programs
                .start(contender, Job::Pods, &cluster.kubeconfig())?;
            run.sync(&world.sets())?;
            let before = [run.settle()?, control_plane_cpu(&cluster)?];
            update_each_pod(&cluster, &mut world)?;
            run.wait_for_sets(&world.sets())?;
            let after = [run.settle()?, control_plane_cpu(&cluster)?];
            Ok([0, 1].map(|at| (after[at] - before[at]) * 1e3 / world.count() as f64))
        })?;

    let measure = format!("{title}: the control plane's CPU");
    let ratio = server.against(ClientGoSlim);
    report.target(measure, ratio, AtMost(1.1), " × client-go");
    report.figures([own, server]);
    Ok(())
}

/// Every tenth gets a new address.
fn update_each_pod(cluster: &Cluster, world: &mut World) -> Result<()> {
    let mut patches = Vec::new();
    for index in 0..world.count() {
        let ip = world.change(index, index % 10 == 9);
        let status =
            json!({"message": world.version.to_string(), "podIP": ip, "podIPs": [{"ip": ip}]});
        let key = format!("{NAMESPACE}/{}/status", world.name(index));
        patches.push((key, json!({"status": status})));
    }
    let span = Duration::from_secs_f64(patches.len() as f64 / UPDATES_PER_SECOND as f64);
    pace::spread_writes(&patches, span, |(key, patch)| {
        cluster.patch("Pod", key, patch);
    })
}
