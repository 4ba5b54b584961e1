//! The pause in a pipeline's events when it moves to another replica, on a real API server.

use std::collections::BTreeSet;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use informlet_tests::Cluster;
use informlet_tests::objects::{With, object};
use serde_json::json;

use super::restart::FIELDS;
use super::{Bench, count, sync};
use crate::objects::{Kind, NAMESPACE, World};
use crate::report::{Goal::AtMost, Report};
use crate::run::{Line, Run};

/// The time between two changes, which is part of each pause.
const PACE: Duration = Duration::from_millis(50);
const STEP: Duration = Duration::from_millis(20);

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let world = World::new(Kind::Pod, bench.sizes.pods);
    let cluster = Cluster::start();
    sync::fill(&cluster, &world)?;

    let title = format!("a pipeline of {} Pods moves", count(world.count()));
    let ends = ["a clean stop", "a kill"];
    let measures = ends.map(|end| format!("{title}: the pause in its events after {end}"));
    let names = measures.clone().map(|measure| format!("{measure} (s)"));
    let figures = bench.measure_long(names, || pauses(bench, &cluster, &world))?;
    for ((measure, figure), most) in measures.into_iter().zip(&figures).zip([3.0, 20.0]) {
        report.target(measure, figure.ours(), AtMost(most), " s");
    }
    report.figures(figures);
    Ok(())
}

/// In seconds: after a clean stop, and after a kill.
fn pauses(bench: &Bench, cluster: &Cluster, world: &World) -> Result<[f64; 2]> {
    // Each round has its Lease and state in a namespace of its own.
    let namespace = format!("replicas-{:08x}", fastrand::u32(..));
    cluster.apply(&object("Namespace", &namespace));
    let kubeconfig = (cluster.kubeconfig()).with("contexts.0.context.namespace", namespace);
    let watch = json!({"kind": "Pod", "namespaces": [NAMESPACE], "fields": FIELDS});
    let pipelines = json!({"feed": {"plugin": "changes", "watch": [watch], "state": "cluster"}});
    let start =
        || (bench.programs).start_replica(&pipelines, &kubeconfig, bench.sizes.replica_flags);

    let first = start()?;
    first.take_records(world.count())?;
    let second = start()?;
    let stopped = Move::of(cluster, world, &first, &second, || first.stop().map(drop))?;
    ensure!(
        stopped.repeats == 0,
        "wrong output: a clean stop repeated events"
    );
    let killed = Move::of(cluster, world, &second, &start()?, || {
        second.kill();
        Ok(())
    })?;
    Ok([stopped, killed].map(|it| it.pause.as_secs_f64()))
}

struct Move {
    /// The longest time with no new change reported by either replica.
    pause: Duration,
    repeats: usize,
}

impl Move {
    /// Has `end` end the holder while Pods keep changing, and waits until the standby has caught up.
    fn of(
        cluster: &Cluster,
        world: &World,
        holder: &Run,
        standby: &Run,
        end: impl FnOnce() -> Result<()>,
    ) -> Result<Self> {
        standby.wait("it never stood by", STEP, || {
            let status = standby.status().ok()?;
            (status["ready"] == true && status["pipelines"][0]["state"] == "standby").then_some(())
        })?;
        let mut owed = thread::scope(|scope| {
            let (running, ended) = mpsc::channel();
            let changes = scope.spawn(move || change_pods(cluster, world, &ended));
            // So that the end comes at any point between two renewals of a Lease.
            let lead = fastrand::usize(20..60);
            holder.wait("it printed too few records", STEP, || {
                (holder.record_count() >= lead).then_some(())
            })?;
            end()?;
            standby.wait("it never took over", STEP, || {
                (standby.record_count() > 0).then_some(())
            })?;
            drop(running);
            changes.join().ok().context("a Pod could not be changed")
        })?;

        let mut lines = holder.take_printed();
        let mut seen = BTreeSet::from_iter(lines.iter().filter_map(change_in));
        standby.wait("wrong output: changes are missing", STEP, || {
            let printed = standby.take_printed();
            seen.extend(printed.iter().filter_map(change_in));
            lines.extend(printed);
            owed.retain(|change| !seen.contains(change));
            owed.is_empty().then_some(())
        })?;
        let printed = lines.len();
        lines.sort_by_key(|line| line.at);
        lines.retain(|line| change_in(line).is_some_and(|change| seen.remove(&change)));
        let gaps = lines.windows(2).map(|pair| pair[1].at - pair[0].at);
        Ok(Self {
            pause: gaps.max().unwrap_or_default(),
            repeats: printed - lines.len(),
        })
    }
}

/// Gives one Pod after another a new value of the label `change`, until the channel closes. Returns
/// the newest value of each, since a pause merges the changes to one Pod.
fn change_pods(cluster: &Cluster, world: &World, ended: &Receiver<()>) -> Vec<String> {
    let mut values = Vec::new();
    while ended.recv_timeout(PACE) == Err(RecvTimeoutError::Timeout) {
        let key = format!("{NAMESPACE}/{}", world.name(world.pick(values.len())));
        let value = fastrand::u64(..).to_string();
        cluster.patch(
            "Pod",
            &key,
            &json!({"metadata": {"labels": {"change": value}}}),
        );
        values.push(value);
    }
    values.split_off(values.len().saturating_sub(world.count()))
}

fn change_in(line: &Line) -> Option<String> {
    let record = line.json().ok()?;
    let value = record["object"]["metadata"]["labels"]["change"].as_str()?;
    Some(value.to_owned())
}
