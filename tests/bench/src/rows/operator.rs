//! The Foo operator against a kube-rs `Controller` and kopf, each on a real API server of its own.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use informlet_tests::Cluster;
use informlet_tests::audit::Audit;
use informlet_tests::objects::foo;
use serde_json::Value;

use super::{Bench, count, tenant_as_admin};
use crate::contender::Contender::{self, Informlet, Kopf, Native};
use crate::machine::control_plane_cpu;
use crate::report::{Goal::AtMost, Report};

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let title = format!("operator of {} Foos", count(bench.sizes.foos));
    let names = [
        "API requests",
        "CPU (s)",
        "the control plane's CPU (s)",
        "time to the last status (s)",
        "peak anonymous memory (MB)",
    ];
    let names = names.map(|name| format!("{title}: {name}"));
    bench.programs.compile_operator()?;
    let contenders = [Informlet, Native, Kopf];
    let [requests, cpu, server, time, memory] =
        bench.measure(&contenders, names, |contender| operate(bench, contender))?;
    for (name, figure, most) in [
        ("API requests", &requests, 1.0),
        ("CPU", &cpu, 1.25),
        ("time", &time, 1.2),
    ] {
        let measure = format!("{title}: {name}");
        report.target(measure, figure.against(Native), AtMost(most), " × native");
    }
    report.figures([requests, cpu, server, time, memory]);
    Ok(())
}

fn cluster_with_foos(audit: &Audit, foos: usize) -> Cluster {
    let cluster = Cluster::start_with(audit.flags());
    cluster.install_foo();
    cluster.apply_all((0..foos).map(|index| foo(&format!("foo-{index}"), 2)));
    cluster
}

fn operate(bench: &Bench, contender: Contender) -> Result<[f64; 5]> {
    let foos = bench.sizes.foos;
    let audit = Audit::default();
    let cluster = cluster_with_foos(&audit, foos);
    let kubeconfig = tenant_as_admin(&cluster);

    let server_before = control_plane_cpu(&cluster)?;
    let start = Instant::now();
    let run = bench.programs.start_operator(contender, &kubeconfig)?;
    let anonymous = run.sample_anonymous_memory();
    // The log is read in place of the Foos, since listing those would slow the server down.
    let step = Duration::from_millis(50);
    run.wait("it wrote too few statuses", step, || {
        (foos_with_status(&audit.text()) == foos).then_some(())
    })?;
    let time = start.elapsed().as_secs_f64();
    run.wait("it recorded too few Events", 10 * step, || {
        let events = cluster.client().get("/api/v1/namespaces/default/events");
        let events = events.ok()?.json();
        let about = items(&events).map(|event| &event["involvedObject"]);
        let names = about
            .filter(|it| it["kind"] == "Foo")
            .map(|it| it["name"].to_string());
        (BTreeSet::from_iter(names).len() == foos).then_some(())
    })?;
    let cpu = run.settle()?;
    let server = control_plane_cpu(&cluster)? - server_before;
    check_output(&cluster, foos)?;

    let requests = audit.requests();
    let requests = requests.iter().filter(|it| it.user == "tenant").count();
    Ok([requests as f64, cpu, server, time, anonymous.megabytes()])
}

/// How many Foos have had a request for their status.
fn foos_with_status(audit_log: &str) -> usize {
    let paths = audit_log.lines().filter_map(|line| {
        let (_, after) = line.split_once("/foos/")?;
        Some(after.split_once("/status")?.0)
    });
    BTreeSet::from_iter(paths).len()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list["items"].as_array().into_iter().flatten()
}

fn check_output(cluster: &Cluster, count: usize) -> Result<()> {
    let [foos, deployments] =
        ["Foo", "Deployment"].map(|kind| cluster.get(kind, "").unwrap_or_default());
    ensure!(
        items(&deployments).count() == count,
        "wrong output: too few Deployments"
    );
    for (owner, deployment) in items(&foos).zip(items(&deployments)) {
        let ready = &owner["status"]["conditions"][0];
        ensure!(
            deployment["metadata"]["ownerReferences"][0]["uid"] == owner["metadata"]["uid"]
                && deployment["spec"]["replicas"] == 2
                && ready["message"] == "0 of 2 replicas are available"
                && ready["observedGeneration"] == 1,
            "wrong output: {owner} {deployment}"
        );
    }
    Ok(())
}
