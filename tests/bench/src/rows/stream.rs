//! Watch events after the sync: what each costs, and how soon its record comes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::{Bench, Scene, count};
use crate::contender::Contender::{self, Native, Tuned};
use crate::contender::Job;
use crate::objects::target;
use crate::report::Goal::{AtLeast, AtMost};
use crate::report::{Report, Samples};

pub fn updates(bench: &Bench, report: &mut Report) -> Result<()> {
    let scene = Scene::pods(bench.sizes.pods);
    let mut world = scene.world.clone();
    // The last update gives a new address, so the final sets show that all of them were read.
    let wire = Arc::new(world.updates(bench.sizes.updates, 10));
    let (expected, events) = (world.sets(), bench.sizes.updates as f64);

    let title = format!("{} updates", count(bench.sizes.updates));
    let names = [
        "events per CPU-second",
        "events per second",
        "records printed",
    ];
    let names = names.map(|name| format!("{title}: {name}"));
    let [per_cpu, per_second, records] =
        bench.measure(&Contender::IN_RUST, names, |contender| {
            let (run, server) = bench.synced(contender, Job::Pods, &scene)?;
            let (cpu, records, start) = (run.cpu()?, run.record_count(), Instant::now());
            server.send(&wire)?;
            run.wait_for_sets(&expected)?;
            let seconds = start.elapsed().as_secs_f64();
            let cpu = run.settle()? - cpu;
            Ok([
                events / cpu,
                events / seconds,
                (run.record_count() - records) as f64,
            ])
        })?;

    report.target(
        &per_cpu.name,
        per_cpu.against(Native),
        AtLeast(5.0),
        " × native",
    );
    report.target(
        &per_cpu.name,
        per_cpu.against(Tuned),
        AtLeast(1.0),
        " × tuned",
    );
    report.figures([per_cpu, per_second, records]);
    Ok(())
}

pub fn latency(bench: &Bench, report: &mut Report) -> Result<()> {
    let scene = Scene::pods(bench.sizes.pods);
    let mut world = scene.world.clone();
    // Each event gives another Pod a new address, by which its record is known.
    let pods = Vec::from_iter((0..bench.sizes.paced_events).map(|event| world.pick(event)));
    let mut events = vec![Vec::new(); pods.len()];
    for (pod, event) in pods.iter().zip(&mut events) {
        world.update(*pod, true, event);
    }
    let events = Arc::new(events);

    let names =
        ["p50", "p99"].map(|name| format!("wire to record at 1,000 events a second: {name} (ms)"));
    let [p50, p99] = bench.measure(&Contender::IN_RUST, names, |contender| {
        let (run, server) = bench.synced(contender, Job::Pods, &scene)?;
        let sent = server.send_paced(&events, Duration::from_millis(1))?;
        run.wait_for_sets(&world.sets())?;
        let delay = |(pod, sent): (&usize, Instant)| {
            let address = format!("\"{}\"", world.pod_address(*pod));
            let mut records = run.records_of(&target(*pod)).into_iter();
            let record = records.find(|line| line.at >= sent && line.text.contains(&address));
            Ok((record.context("an event has no record")?.at - sent).as_secs_f64() * 1e3)
        };
        let delays: Samples = pods.iter().zip(sent).map(delay).collect::<Result<_>>()?;
        Ok([delays.percentile(50), delays.percentile(99)])
    })?;

    let above = p99.ours() - p99.of(Native);
    report.target(
        "wire to record at 1,000 events a second: p99, less native's",
        above,
        AtMost(1.0),
        " ms",
    );
    report.figures([p50, p99]);
    Ok(())
}
