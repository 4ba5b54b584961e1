//! Ten times as many Pods.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::{Bench, Scene, count};
use crate::contender::Contender::{self, Informlet, Tuned};
use crate::contender::Job;
use crate::report::Goal::{AtMost, Exactly};
use crate::report::Report;
use crate::server::Server;

/// The CPU seconds of one sync from the scripted server, and its peak in megabytes.
struct SyncCost {
    cpu: f64,
    anonymous: f64,
}

impl SyncCost {
    fn of(bench: &Bench, contender: Contender, scene: &Scene) -> Result<Self> {
        let server = Server::start(&scene.list);
        let run = bench
            .programs
            .start(contender, Job::Pods, &server.kubeconfig())?;
        let anonymous = run.sample_anonymous_memory();
        Bench::wait_synced(&run, &server, Job::Pods, scene)?;
        Ok(Self {
            cpu: run.cpu()?,
            anonymous: anonymous.megabytes(),
        })
    }
}

pub fn scale(bench: &Bench, report: &mut Report) -> Result<()> {
    let sizes = [0, bench.sizes.pods, 10 * bench.sizes.pods];
    let (scenes, [_, few, many]) = (sizes.map(Scene::pods), sizes.map(count));
    let names = [
        format!("scripted sync of {few} Pods: CPU (s)"),
        format!("scripted sync of {many} Pods: CPU (s)"),
        format!("scripted sync of {few} Pods: added peak anonymous memory (MB)"),
        format!("scripted sync of {many} Pods: added peak anonymous memory (MB)"),
    ];
    let figures = bench.measure(&Contender::IN_RUST, names, |contender| {
        let none = SyncCost::of(bench, contender, &scenes[0])?;
        let few = SyncCost::of(bench, contender, &scenes[1])?;
        let many = SyncCost::of(bench, contender, &scenes[2])?;
        Ok([
            few.cpu,
            many.cpu,
            few.anonymous - none.anonymous,
            many.anonymous - none.anonymous,
        ])
    })?;

    // The figures come in pairs of few and many.
    for (measure, pair) in ["CPU", "added memory"].iter().zip(figures.chunks(2)) {
        let growth = pair[1].ours() / pair[0].ours();
        report.target(
            format!("{many} Pods against {few}: {measure}"),
            growth,
            AtMost(11.0),
            " ×",
        );
    }
    report.figures(figures);
    Ok(())
}

/// native is left out: its store, of nearly 5 GB, is doubled during a relist.
pub fn relist(bench: &Bench, report: &mut Report) -> Result<()> {
    let scene = Scene::pods(10 * bench.sizes.pods);
    let mut world = scene.world.clone();
    let one_change = Arc::new(world.updates(1, 1));

    let title = format!("relist of {} unchanged Pods", count(world.count()));
    let names = [
        "CPU (s)",
        "anonymous memory before (MB)",
        "peak anonymous memory (MB)",
    ];
    let names = names.map(|name| format!("{title}: {name}"));
    let mut most_calls = 0.0_f64;
    let [cpu, before, after] = bench.measure(&[Informlet, Tuned], names, |contender| {
        let (run, server) = bench.synced(contender, Job::Pipelines(1), &scene)?;
        let calls = || {
            if contender == Informlet {
                run.plugin_calls()
            } else {
                Ok(0.0)
            }
        };
        let (calls_before, records) = (calls()?, run.record_count());
        let (cpu, before) = (run.cpu()?, run.anonymous_memory()?);
        let peak = run.sample_anonymous_memory();
        server.expire()?;
        server.wait_for_watch(2)?;
        let values = [run.settle()? - cpu, before, peak.megabytes()];
        most_calls = most_calls.max(calls()? - calls_before);
        ensure!(server.lists() == 2, "it did not list again");
        ensure!(
            run.record_count() == records,
            "wrong output: a record, though nothing changed"
        );
        // Its silence counts only if it still works.
        server.send(&one_change)?;
        run.wait_for_sets(&world.sets())?;
        Ok(values)
    })?;

    let rise = 100.0 * (after.ours() / before.ours() - 1.0);
    report.target(
        format!("{title}: plugin calls"),
        most_calls,
        Exactly(0.0),
        "",
    );
    report.target(
        format!("{title}: rise in peak memory"),
        rise,
        AtMost(20.0),
        "%",
    );
    report.figures([cpu, before, after]);
    Ok(())
}
