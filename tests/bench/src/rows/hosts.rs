//! A job whose whole output is written again on each commit.

use std::sync::Arc;

use anyhow::Result;

use super::{Bench, Scene, count};
use crate::contender::Contender::{self, Native};
use crate::contender::Job;
use crate::report::{Goal::AtMost, Report};

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let (small, large) = (
        Scene::nodes(bench.sizes.nodes / 10),
        Scene::nodes(bench.sizes.nodes),
    );
    let mut world = large.world.clone();
    let storm = Arc::new(world.updates(bench.sizes.node_updates, 1));

    let [few, many, changes] =
        [small.world.count(), world.count(), bench.sizes.node_updates].map(count);
    let title = format!("`hosts` over {many} Nodes, then {changes} changes: CPU");
    let names = [
        format!("{title} (s)"),
        format!("`hosts` over {few} Nodes: CPU per commit (ms)"),
        format!("`hosts` over {many} Nodes: CPU per commit (ms)"),
    ];
    let [cpu, of_few, of_many] = bench.measure(&Contender::IN_RUST, names, |contender| {
        let (run, server) = bench.synced(contender, Job::Hosts, &large)?;
        server.send(&storm)?;
        run.wait_for_hosts(&world.hosts())?;
        let cpu = run.settle()?;
        drop(run);
        Ok([
            cpu,
            per_commit(bench, contender, &small)?,
            per_commit(bench, contender, &large)?,
        ])
    })?;

    report.target(title, cpu.against(Native), AtMost(0.2), " × native");
    let growth = of_many.ours() / of_few.ours();
    report.target(
        format!("`hosts`, {many} Nodes against {few}: CPU per commit"),
        growth,
        AtMost(10.0),
        " ×",
    );
    report.figures([cpu, of_few, of_many]);
    Ok(())
}

/// In milliseconds. Each change waits for the file of the last, so it is a commit of its own.
fn per_commit(bench: &Bench, contender: Contender, scene: &Scene) -> Result<f64> {
    let (run, server) = bench.synced(contender, Job::Hosts, scene)?;
    let (mut world, before) = (scene.world.clone(), run.cpu()?);
    for commit in 0..bench.sizes.commits {
        let mut event = Vec::new();
        world.update(world.pick(commit), true, &mut event);
        server.send(&Arc::new(event))?;
        run.wait_for_hosts(&world.hosts())?;
    }
    Ok((run.settle()? - before) * 1e3 / bench.sizes.commits as f64)
}
