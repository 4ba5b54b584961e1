//! The example of namespace defaults on a real API server: what `generate` writes, and what a change costs.

use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use informlet_tests::audit::Audit;
use informlet_tests::objects::{With, object};
use informlet_tests::{Cluster, repository};
use serde_json::json;

use super::{Bench, count, tenant_as_admin};
use crate::contender::Contender::Informlet;
use crate::report::{Goal::Exactly, Report};
use crate::run::Run;

/// Where each kind that the example makes is listed.
const CHILDREN: [&str; 3] = [
    "/apis/rbac.authorization.k8s.io/v1/rolebindings",
    "/apis/networking.k8s.io/v1/networkpolicies",
    "/api/v1/resourcequotas",
];

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let title = format!("`generate`, {} namespaces", count(bench.sizes.teams));
    let rest = bench.sizes.generated_rest.as_secs();
    let names = [
        "writes for each object",
        &format!("writes in {rest} s at rest"),
        "writes after a restart",
        "namespaces evaluated after a change to one",
        "writes after that change",
        "time to the last write (s)",
        "CPU of the first run's sync (s)",
        "CPU of a restart (s)",
        "peak anonymous memory (MB)",
    ];
    let names = names.map(|name| format!("{title}: {name}"));
    let figures = bench.measure_long(names, || measure(bench))?;
    let goals = [1.0, 0.0, 0.0, 1.0];
    for (figure, goal) in figures.iter().zip(goals) {
        let worst = figure.samples[&Informlet].most();
        report.target(&figure.name, worst, Exactly(goal), "");
    }
    report.figures(figures.into_iter().skip(goals.len()));
    Ok(())
}

fn team(index: usize) -> String {
    format!("team-{index}")
}

fn measure(bench: &Bench) -> Result<[f64; 9]> {
    let (teams, rest) = (bench.sizes.teams, bench.sizes.generated_rest);
    let audit = Audit::default();
    let cluster = Cluster::start_with(audit.flags());
    let kubeconfig = tenant_as_admin(&cluster);
    let example = fs::read_to_string(repository("examples/namespace-defaults/informlet.yaml"))?;
    let start = || bench.programs.start_host(&example, &kubeconfig);
    let writes = || {
        let requests = audit.requests();
        let own = requests.iter().filter(|it| it.user == "tenant");
        own.filter(|it| it.is_write()).count()
    };

    // A first start compiles the plugin.
    start()?.wait_for_pipeline()?;
    let namespace = |index| object("Namespace", &team(index)).with("metadata.labels.team", "a");
    cluster.apply_all((0..teams).map(namespace));

    let (run, began) = (start()?, Instant::now());
    let anonymous = run.sample_anonymous_memory();
    let objects = teams * CHILDREN.len();
    run.wait("it wrote too little", Duration::from_millis(200), || {
        (writes() >= objects).then_some(())
    })?;
    let time = began.elapsed().as_secs_f64();
    run.wait_for_pipeline()?;
    let cpu = run.settle()?;
    check_children(&cluster, teams)?;

    let synced = writes();
    thread::sleep(rest);
    let rested = writes();

    change_a_quota(&cluster, &run)?;
    let evaluated = evaluated_within(&run, teams, rest)?;
    let changed = writes();
    run.stop()?;

    let again = start()?;
    again.wait_for_pipeline()?;
    let restart_cpu = again.settle()?;
    ensure!(
        evaluated_within(&again, teams, Duration::MAX)? == teams,
        "wrong output: the restart has not looked at every namespace"
    );
    Ok([
        synced as f64 / objects as f64,
        (rested - synced) as f64,
        (writes() - changed) as f64,
        evaluated as f64,
        (changed - rested) as f64,
        time,
        cpu,
        restart_cpu,
        anonymous.megabytes(),
    ])
}

fn check_children(cluster: &Cluster, teams: usize) -> Result<()> {
    for path in CHILDREN {
        let own = format!("{path}?labelSelector=informlet.dev/pipeline");
        let list = cluster.client().get(&own)?.json();
        let found = list["items"].as_array().map_or(0, Vec::len);
        ensure!(found == teams, "wrong output: {path} has {found}");
    }
    Ok(())
}

fn change_a_quota(cluster: &Cluster, run: &Run) -> Result<()> {
    let patch = json!({"metadata": {"annotations": {"pods": "7"}}});
    cluster.patch("Namespace", &team(0), &patch);
    run.wait("the quota is unchanged", Duration::from_millis(20), || {
        let quota = cluster.get("ResourceQuota", &format!("{}/default", team(0)))?;
        (quota["spec"]["hard"]["pods"] == "7").then_some(())
    })?;
    run.settle().map(drop)
}

/// How many namespaces the plugin was last given less than `span` ago.
fn evaluated_within(run: &Run, teams: usize, span: Duration) -> Result<usize> {
    let mut evaluated = 0;
    for index in 0..teams {
        let answer = run.explain(&format!("Namespace/{}", team(index)))?;
        let mut rows = answer.as_array().into_iter().flatten();
        let detail = rows.find(|it| it["watch"] == "Namespace" && it["state"] == "delivered");
        let age = detail.and_then(|it| it["detail"].as_str()?.strip_suffix("s ago")?.parse().ok());
        let age = age.with_context(|| format!("wrong output: {answer}"))?;
        evaluated += usize::from(Duration::from_secs(age) < span);
    }
    Ok(evaluated)
}
