//! What a further pipeline costs, and what a host with nothing to do costs.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::{Bench, Scene, count};
use crate::contender::{Contender, Job};
use crate::objects::{Kind, TARGETS, World};
use crate::report::Goal::{AtMost, Exactly, Under};
use crate::report::Report;
use crate::server::Server;

pub fn pipelines(bench: &Bench, report: &mut Report) -> Result<()> {
    let (pipelines, pods) = (bench.sizes.pipelines, bench.sizes.pods);
    // The plugin is given every Pod, but keeps nothing of one that is not ready. What is left is
    // the host's cost: the instance, the thread, the queue and what was acknowledged.
    let without_data = Scene::new(World::new(Kind::Pod, pods).with_no_pod_ready());
    let with_data = Scene::pods(pods);

    let title = format!("{pipelines} pipelines on {} Pods", count(pods));
    let names = [
        "each further one, no Pod ready (MB)",
        "each further one, all ready (MB)",
    ];
    let names = names.map(|name| format!("{title}: {name}"));
    let mut most_watches = 0;
    let [bare, full] = bench.measure(&[Contender::Informlet], names, |contender| {
        let mut each = |scene| -> Result<f64> {
            let alone = bench
                .synced(contender, Job::Pipelines(1), scene)?
                .0
                .anonymous_memory()?;
            let (run, server) = bench.synced(contender, Job::Pipelines(pipelines), scene)?;
            most_watches = most_watches.max(server.watches());
            Ok((run.anonymous_memory()? - alone) / (pipelines - 1) as f64)
        };
        Ok([each(&without_data)?, each(&with_data)?])
    })?;

    report.target(
        format!("{title}: watch connections"),
        most_watches as f64,
        Exactly(1.0),
        "",
    );
    let measure = format!("{title}: anonymous memory each, beyond the plugin's data");
    report.target(measure, bare.ours(), AtMost(1.0), " MB");
    report.figures([bare, full]);
    Ok(())
}

pub fn idle(bench: &Bench, report: &mut Report) -> Result<()> {
    let scene = Scene::pods(TARGETS);
    let names = [
        "resident (MB)",
        "anonymous (MB)",
        "start to the last set (ms)",
        "CPU (% of a core)",
    ];
    let names = names.map(|name| format!("idle: {name}"));
    let [memory, anonymous, ready, cpu] =
        bench.measure(&Contender::IN_RUST, names, |contender| {
            let server = Server::start(&scene.list);
            let run = bench
                .programs
                .start(contender, Job::Pods, &server.kubeconfig())?;
            let ready = run.sync(&scene.world.sets())?;
            server.wait_for_watch(1)?;
            let (before, start) = (run.settle()?, Instant::now());
            thread::sleep(Duration::from_secs_f64(bench.sizes.idle_seconds));
            let cpu = (run.cpu()? - before) / start.elapsed().as_secs_f64();
            Ok([
                run.memory(),
                run.anonymous_memory()?,
                ready.as_secs_f64() * 1e3,
                cpu * 100.0,
            ])
        })?;

    report.target(
        "idle: anonymous memory",
        anonymous.ours(),
        AtMost(25.0),
        " MB",
    );
    report.target(
        "idle: ready, with a warm compile cache",
        ready.ours(),
        AtMost(100.0),
        " ms",
    );
    report.target("idle: CPU", cpu.ours(), Under(0.1), "%");
    report.figures([memory, anonymous, ready, cpu]);
    Ok(())
}
