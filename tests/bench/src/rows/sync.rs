//! The first list, from a real API server over TLS.

use std::thread;

use anyhow::{Result, ensure};
use informlet_tests::Cluster;
use informlet_tests::objects::object;

use super::{Bench, SYNC_ROUNDS_FACTOR, count};
use crate::contender::Contender::{self, ClientGoSlim, Informlet, Kopf, Native, Tuned};
use crate::contender::Job;
use crate::machine::control_plane_cpu;
use crate::objects::{Kind, NAMESPACE, World};
use crate::report::{Goal::AtMost, Report};

const WRITERS: usize = 8;

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let world = World::new(Kind::Pod, bench.sizes.pods);
    let cluster = Cluster::start();
    fill(&cluster, &world)?;

    let title = format!("sync of {} Pods", count(world.count()));
    let names = [
        "CPU, with the control plane's (s)",
        "own CPU (s)",
        "the control plane's CPU (s)",
        "time to the last set (s)",
        "peak anonymous memory (MB)",
        "peak resident memory (MB)",
    ];
    let names = names.map(|name| format!("{title}: {name}"));
    let sync = |contender| sync(bench, &cluster, &world, contender);
    let rounds = bench.rounds * SYNC_ROUNDS_FACTOR;
    let mut figures = Bench::measure_in_rounds(rounds, &Contender::COMPILED, names.clone(), sync)?;
    let of_kopf = bench.measure(&[Kopf], names, sync)?;
    for (figure, of_kopf) in figures.iter_mut().zip(of_kopf) {
        figure.samples.extend(of_kopf.samples);
    }

    let [both, own, server, time, anonymous, resident] = figures;
    for (name, figure, other, most, unit) in [
        (
            "CPU, with the control plane's",
            &both,
            ClientGoSlim,
            0.5,
            " × client-go",
        ),
        (
            "the control plane's CPU",
            &server,
            ClientGoSlim,
            0.85,
            " × client-go",
        ),
        ("time", &time, ClientGoSlim, 0.7, " × client-go"),
        (
            "peak anonymous memory",
            &anonymous,
            ClientGoSlim,
            0.1,
            " × client-go",
        ),
        ("own CPU", &own, Native, 0.2, " × native"),
        ("own CPU", &own, Tuned, 1.0, " × tuned"),
        (
            "peak anonymous memory",
            &anonymous,
            Native,
            0.06,
            " × native",
        ),
    ] {
        let measure = format!("{title}: {name}");
        report.target(measure, figure.against(other), AtMost(most), unit);
    }
    report.charted_figures([both, own, time, resident]);
    report.figures([server, anonymous]);
    twice_as_many(bench, &cluster, world.count(), report)
}

/// informlet asks for the first size in one page, and for this one in two.
fn twice_as_many(
    bench: &Bench,
    cluster: &Cluster,
    present: usize,
    report: &mut Report,
) -> Result<()> {
    let world = World::new(Kind::Pod, 2 * present);
    fill_from(cluster, &world, present)?;
    let names = [
        "CPU, with the control plane's (s)",
        "the control plane's CPU (s)",
    ];
    let names = names.map(|name| format!("sync of {} Pods: {name}", count(world.count())));
    let rounds = bench.rounds * SYNC_ROUNDS_FACTOR;
    report.figures(Bench::measure_in_rounds(
        rounds,
        &[Informlet, ClientGoSlim],
        names,
        |contender| {
            let [both, _, server, ..] = sync(bench, cluster, &world, contender)?;
            Ok([both, server])
        },
    )?);
    Ok(())
}

fn sync(bench: &Bench, cluster: &Cluster, world: &World, contender: Contender) -> Result<[f64; 6]> {
    let (kubeconfig, expected) = (cluster.kubeconfig(), world.sets());
    let server_before = control_plane_cpu(cluster)?;
    let run = bench.programs.start(contender, Job::Pods, &kubeconfig)?;
    let anonymous = run.sample_anonymous_memory();
    let time = run.sync(&expected)?;
    let own = run.settle()?;
    let server = control_plane_cpu(cluster)? - server_before;
    Ok([
        own + server,
        own,
        server,
        time.as_secs_f64(),
        anonymous.megabytes(),
        run.peak_memory(),
    ])
}

pub fn fill(cluster: &Cluster, world: &World) -> Result<()> {
    cluster.apply(&object("Namespace", NAMESPACE));
    fill_from(cluster, world, 0)
}

/// Makes the Pods from the index `start` on.
fn fill_from(cluster: &Cluster, world: &World, start: usize) -> Result<()> {
    let bytes = thread::scope(|scope| {
        let write = |first| {
            let indexes = (start + first..world.count()).step_by(WRITERS);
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
        count(bytes / (world.count() - start))
    );
    Ok(())
}

/// Writes a Pod as a ReplicaSet and then a kubelet would, so that the server makes its
/// managedFields. Returns its size.
fn create(cluster: &Cluster, world: &World, index: usize) -> Result<usize> {
    let mut pod = world.object(index);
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
