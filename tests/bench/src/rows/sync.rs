//! The first list, from a real API server over TLS.

use std::thread;

use anyhow::{Result, ensure};
use informlet_tests::Cluster;
use informlet_tests::objects::object;
use serde_json::Value;

use super::{Bench, count};
use crate::contender::Contender::{self, Native, Tuned};
use crate::contender::Job;
use crate::objects::{Kind, NAMESPACE, World};
use crate::report::{Goal::AtMost, Report};

const WRITERS: usize = 8;

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let world = World::new(Kind::Pod, bench.sizes.pods);
    let cluster = Cluster::start();
    fill(&cluster, &world)?;

    let title = format!("sync of {} Pods", count(world.count()));
    let names = [
        "CPU (s)",
        "peak resident memory (MB)",
        "peak anonymous memory (MB)",
        "time to the last set (s)",
    ];
    let names = names.map(|name| format!("{title}: {name}"));
    let [cpu, memory, anonymous, time] = bench.measure(&Contender::ALL, names, |contender| {
        let run = bench
            .programs
            .start(contender, Job::Pods, &cluster.kubeconfig())?;
        let anonymous = run.sample_anonymous_memory();
        let time = run.sync(&world.sets())?;
        let cpu = run.settle()?;
        Ok([
            cpu,
            run.peak_memory(),
            anonymous.megabytes(),
            time.as_secs_f64(),
        ])
    })?;

    report.target(
        format!("{title}: CPU"),
        cpu.against(Native),
        AtMost(0.2),
        " × native",
    );
    report.target(
        format!("{title}: CPU"),
        cpu.against(Tuned),
        AtMost(1.0),
        " × tuned",
    );
    report.target(
        format!("{title}: peak resident memory"),
        memory.against(Native),
        AtMost(0.06),
        " × native",
    );
    report.charted_figure(cpu, "less");
    report.charted_figure(memory, "less");
    report.figures([anonymous, time]);
    Ok(())
}

pub fn fill(cluster: &Cluster, world: &World) -> Result<()> {
    cluster.apply(&object("Namespace", NAMESPACE));
    let bytes = thread::scope(|scope| {
        let write = |first| {
            let indexes = (first..world.count()).step_by(WRITERS);
            indexes
                .map(|index| create(cluster, world, index))
                .sum::<Result<usize>>()
        };
        let writers = Vec::from_iter((0..WRITERS).map(|first| scope.spawn(move || write(first))));
        let joined = writers.into_iter().map(|writer| writer.join());
        joined
            .map(|bytes| bytes.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .sum::<Result<usize>>()
    })?;
    eprintln!(
        "    the server holds Pods of {} bytes",
        count(bytes / world.count())
    );
    Ok(())
}

/// Writes a Pod as a ReplicaSet and then a kubelet would, so that the server makes its
/// managedFields. Returns its size.
fn create(cluster: &Cluster, world: &World, index: usize) -> Result<usize> {
    let mut pod: Value = serde_json::from_slice(&world.json(index))?;
    for set_by_the_server in ["uid", "resourceVersion", "managedFields"] {
        pod["metadata"][set_by_the_server].take();
    }
    let send = |method, rest: &str| {
        let path = format!("/api/v1/namespaces/{NAMESPACE}/pods{rest}");
        let answer = cluster
            .client()
            .send(method, &path, "application/json", &pod.to_string())?;
        ensure!(answer.status < 300, "{method} {path}: {}", answer.body);
        Ok(answer.body.len())
    };
    send("POST", "?fieldManager=kube-controller-manager")?;
    send(
        "PUT",
        &format!("/{}/status?fieldManager=kubelet", world.name(index)),
    )
}
