//! How pipelines of unequal sizes are shared out when replicas join, and what each replica then asks
//! of a real API server at rest.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use informlet_tests::Cluster;
use informlet_tests::audit::{Asked, Audit};
use informlet_tests::objects::{With, config_map, object};
use serde_json::{Value, json};

use super::Bench;
use crate::config_maps::{feed, key, random_text};
use crate::report::{Goal::AtMost, Report};
use crate::run::Run;

const REPLICAS: usize = 3;
const LONGEST_REST: Duration = Duration::from_secs(15 * 60);

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let audit = Audit::default();
    let cluster = Cluster::start_with(audit.flags());
    let [few, many] = bench.sizes.shared_pipelines;
    // The second pipeline has half the objects of the first, the third a third, and so on.
    let sizes = Vec::from_iter((1..=many).map(|rank| bench.sizes.largest_pipeline.div_ceil(rank)));
    let ranks = (0..many).flat_map(|rank| std::iter::repeat_n(rank, sizes[rank]));
    cluster.apply_all(ranks.enumerate().map(|(index, rank)| {
        config_map(&key(index), &random_text(64)).with("metadata.labels.rank", rank.to_string())
    }));

    for count in [few, many] {
        let spread = bench.sizes.spread_seconds;
        let names = [
            format!("objects in the fullest cache, {spread} s after two join (× its share)"),
            "requests a second of the busiest, at rest".to_owned(),
            "the time for which those were counted (s)".to_owned(),
            "pipelines of the replica that has most".to_owned(),
        ];
        let title = format!("{count} pipelines on {REPLICAS} replicas");
        let names = names.map(|name| format!("{title}: {name}"));
        let figures = bench.measure_long(names, || {
            share_out(bench, &cluster, &audit, &sizes[..count])
        })?;
        if count == few {
            let measure =
                format!("{title}: objects in the fullest cache, {spread} s after two join");
            report.target(measure, figures[0].ours(), AtMost(1.5), " × its share");
        }
        report.target(&figures[1].name, figures[1].ours(), AtMost(3.0), "");
        report.figures(figures);
    }
    Ok(())
}

/// One replica has all the pipelines when the others join. Gives the figures that [`run`] names.
fn share_out(bench: &Bench, cluster: &Cluster, audit: &Audit, sizes: &[usize]) -> Result<[f64; 4]> {
    let (objects, pipelines) = (sizes.iter().sum::<usize>(), pipelines(sizes.len()));
    // Each round has its Leases and states in a namespace of its own.
    let namespace = format!("replicas-{:08x}", fastrand::u32(..));
    cluster.apply(&object("Namespace", &namespace));
    let start = |number| {
        let kubeconfig = account(cluster, &namespace, number)?;
        (bench.programs).start_replica(&pipelines, &kubeconfig, bench.sizes.replica_flags)
    };
    let mut replicas = vec![start(0)?];
    replicas[0].take_records(objects)?;
    for number in 1..REPLICAS {
        replicas.push(start(number)?);
    }

    thread::sleep(Duration::from_secs(bench.sizes.spread_seconds));
    // A pipeline that is on its way counts where it was or where it arrives, whichever is worse.
    let on_time = Vec::from_iter(replicas.iter().flat_map(Share::of));
    let failure = "the replicas do not run each pipeline once";
    let arrived = replicas[0].wait(failure, Duration::from_millis(200), || {
        let shares = Option::<Vec<_>>::from_iter(replicas.iter().map(|it| Share::of(it).ok()))?;
        let running: usize = shares.iter().map(|share| share.pipelines).sum();
        (running == sizes.len()).then_some(shares)
    })?;
    let cached = on_time.iter().chain(&arrived).map(|share| share.objects);
    let fullest = cached.max().unwrap_or_default();
    let most_pipelines = arrived.iter().map(|share| share.pipelines).max();

    let (requests, seconds) = requests_at_rest(bench, audit, &namespace, &arrived)?;
    for replica in &replicas {
        ensure!(
            replica.record_count() == 0,
            "wrong output: a move repeated events"
        );
    }
    Ok([
        (fullest * REPLICAS) as f64 / objects as f64,
        requests as f64 / seconds,
        seconds,
        most_pipelines.unwrap_or_default() as f64,
    ])
}

/// The requests of the busiest replica, and the seconds for which they were counted. That goes on until
/// each replica has renewed its watches, since a shorter time would leave out what they cost.
fn requests_at_rest(
    bench: &Bench,
    audit: &Audit,
    namespace: &str,
    shares: &[Share],
) -> Result<(usize, f64)> {
    let (before, start) = (audit.requests().len(), Instant::now());
    thread::sleep(Duration::from_secs(bench.sizes.rest_seconds));
    loop {
        let requests = audit.requests().split_off(before);
        let (mut busiest, mut are_renewed) = (0, true);
        for (number, share) in shares.iter().enumerate() {
            let user = format!("system:serviceaccount:{namespace}:replica-{number}");
            let own = requests.iter().filter(|it| it.user == user);
            let is_renewal = |it: &&Asked| it.verb == "watch" && it.resource == "configmaps";
            are_renewed &= own.clone().filter(is_renewal).count() >= share.pipelines;
            busiest = busiest.max(own.count());
        }
        if are_renewed {
            return Ok((busiest, start.elapsed().as_secs_f64()));
        }
        ensure!(
            start.elapsed() < LONGEST_REST,
            "the watches were never renewed"
        );
        thread::sleep(Duration::from_secs(1));
    }
}

/// Each has a feed of its own. The order of their names says nothing of their sizes.
fn pipelines(count: usize) -> Value {
    let mut ranks = Vec::from_iter(0..count);
    fastrand::shuffle(&mut ranks);
    let pipeline = |(number, rank)| {
        let pipeline = feed().with("watch.0.labelSelector", format!("rank={rank}"));
        (format!("feed-{number}"), pipeline.with("state", "cluster"))
    };
    ranks.into_iter().enumerate().map(pipeline).collect()
}

/// The kubeconfig of a new ServiceAccount, by which the audit log tells a replica from the others.
fn account(cluster: &Cluster, namespace: &str, number: usize) -> Result<Value> {
    let name = format!("replica-{number}");
    cluster.apply(&object("ServiceAccount", &format!("{namespace}/{name}")));
    let subject = json!({"kind": "ServiceAccount", "namespace": namespace, "name": name});
    let binding = object("ClusterRoleBinding", &format!("{namespace}-{name}"))
        .with(
            "roleRef",
            json!({"kind": "ClusterRole", "name": "cluster-admin"}),
        )
        .with("subjects", json!([subject]));
    cluster.apply(&binding);
    let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token");
    let client = cluster.client();
    let answer = client
        .send("POST", &path, "application/json", r#"{"spec": {}}"#)?
        .json();
    let token = answer["status"]["token"].as_str().unwrap_or_default();
    let kubeconfig = cluster.kubeconfig_for(cluster.addr(), token);
    Ok(kubeconfig.with("contexts.0.context.namespace", namespace))
}

/// What one replica runs and caches.
struct Share {
    pipelines: usize,
    objects: usize,
}

impl Share {
    fn of(replica: &Run) -> Result<Self> {
        let status = replica.status()?;
        let all = |key: &str| status[key].as_array().into_iter().flatten();
        let objects = all("watches").filter_map(|watch| watch["objects"].as_u64());
        Ok(Self {
            pipelines: all("pipelines")
                .filter(|it| it["state"] == "running")
                .count(),
            objects: objects.sum::<u64>() as usize,
        })
    }
}
