//! What `state` adds to the first sync, and what a restart with nothing changed costs.

use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use informlet_tests::objects::With;
use informlet_tests::{Cluster, ScriptedServer};
use serde_json::{Value, json};

use super::{Bench, count, sync};
use crate::config_maps::{feed, random_text, with_random_value};
use crate::contender::Contender;
use crate::machine::control_plane_cpu;
use crate::objects::{Kind, NAMESPACE, World};
use crate::report::Goal::{AtMost, Exactly};
use crate::report::Report;
use crate::run::Line;

pub const FIELDS: [&str; 5] = [
    "metadata.labels",
    "spec.nodeName",
    "spec.containers.image",
    "status.phase",
    "status.podIP",
];

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let world = World::new(Kind::Pod, bench.sizes.pods);
    let cluster = Cluster::start();
    sync::fill(&cluster, &world)?;
    let watch = json!({"kind": "Pod", "namespaces": [NAMESPACE], "fields": FIELDS});
    let stateless = json!({"plugin": "changes", "watch": [watch]});
    let live = |pipeline: &Value| Life::of(bench, &cluster, &world, pipeline);
    live(&stateless).context("the run that warms the compile cache")?;

    let title = format!("`changes` over {} Pods", count(world.count()));
    let names = [
        "sync without `state`: CPU",
        "sync with `state`: CPU",
        "restart with nothing changed: CPU",
        "each of the three: the control plane's CPU",
    ];
    let names = names.map(|name| format!("{title}, {name} (s)"));
    let mut most_events = 0;
    let [without, with, restart, server] = bench.measure(&[Contender::Informlet], names, |_| {
        let server_before = control_plane_cpu(&cluster)?;
        let folder = tempfile::tempdir()?;
        let stateful = stateless
            .clone()
            .with("state", json!({"dir": folder.path()}));
        let without = live(&stateless)?;
        without.check_reports_all(&world)?;
        let with = live(&stateful)?;
        with.check_reports_all(&world)?;
        let restart = live(&stateful)?;
        most_events = most_events.max(restart.listed.len());
        if let Some(record) = restart.listed.first() {
            bail!(
                "wrong output: a record, though nothing changed: {}",
                record.text
            );
        }
        let server = (control_plane_cpu(&cluster)? - server_before) / 3.0;
        Ok([without.cpu, with.cpu, restart.cpu, server])
    })?;

    for (what, cpu) in [
        ("sync with `state`", &with),
        ("restart with nothing changed", &restart),
    ] {
        let ratio = cpu.ours() / without.ours();
        report.target(
            format!("{title}, {what}: CPU"),
            ratio,
            AtMost(1.5),
            " × without `state`",
        );
    }
    let measure = format!("{title}, restart with nothing changed: events");
    report.target(measure, most_events as f64, Exactly(0.0), "");
    report.figures([without, with, restart, server]);
    report_memory(bench, report)
}

fn report_memory(bench: &Bench, report: &mut Report) -> Result<()> {
    let objects = 3 * bench.sizes.pods;
    let server = ScriptedServer::start((0..objects).map(|index| with_random_value(index, 3_000)));
    let title = format!("`changes` over {} objects of 3 KB", count(objects));
    let names = ["the first start", "a restart"];
    let names = names.map(|name| format!("{title}: resident memory after {name} (MB)"));
    let [first, restart] = bench.measure_long(names, || {
        let folder = tempfile::tempdir()?;
        let pipeline = feed().with("state", json!({"dir": folder.path()}));
        let memory_at_rest = |records| -> Result<f64> {
            let run = bench
                .programs
                .start_pipeline(&pipeline, &server.kubeconfig())?;
            run.wait_for_pipeline()?;
            run.take_records(records)?;
            thread::sleep(Duration::from_secs_f64(bench.sizes.idle_seconds));
            let memory = run.memory();
            run.stop()?;
            Ok(memory)
        };
        Ok([memory_at_rest(objects)?, memory_at_rest(0)?])
    })?;
    report.target(
        format!("{title}: memory after a restart with `state`"),
        restart.ours() / first.ours(),
        AtMost(1.2),
        " × the first start",
    );
    report.figures([first, restart]);
    Ok(())
}

/// One run of the host, from its start to a clean stop.
struct Life {
    cpu: f64,
    /// The records that its first list gave.
    listed: Vec<Line>,
}

impl Life {
    fn of(bench: &Bench, cluster: &Cluster, world: &World, pipeline: &Value) -> Result<Self> {
        let run = bench
            .programs
            .start_pipeline(pipeline, &cluster.kubeconfig())?;
        run.wait_for_pipeline()?;

        // The record of an edit shows that the host works, and that all earlier ones have been read.
        let mark = random_text(16);
        let key = format!("{NAMESPACE}/{}", world.name(0));
        cluster.patch(
            "Pod",
            &key,
            &json!({"metadata": {"labels": {"mark": mark}}}),
        );
        let mut records = Vec::new();
        run.wait(
            "it did not report an edit",
            Duration::from_millis(10),
            || {
                records.extend(run.take_printed());
                records.pop_if(|last| last.text.contains(&mark))
            },
        )?;
        Ok(Self {
            cpu: run.stop()?,
            listed: records,
        })
    }

    fn check_reports_all(&self, world: &World) -> Result<()> {
        let mut reported = Vec::new();
        for line in &self.listed {
            let record = line.json()?;
            ensure!(record["type"] == "added", "wrong output: {}", line.text);
            let name = record["name"].as_str().unwrap_or_default();
            let ip = record["object"]["status"]["podIP"]
                .as_str()
                .unwrap_or_default();
            reported.push((name.to_owned(), format!("{ip}:8080")));
        }
        let pod = |index| (world.name(index), world.pod_address(index));
        let mut expected = Vec::from_iter((0..world.count()).map(pod));
        reported.sort();
        expected.sort();
        ensure!(
            reported == expected,
            "wrong output: its records differ from the server's Pods"
        );
        Ok(())
    }
}
