//! Pipeline objects on a real API server: many at once, on several replicas, and beside some that misbehave.

use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use informlet_tests::objects::{With, config_map};
use informlet_tests::tenants::{Install, Team};
use informlet_tests::wait::{poll, wait_until};
use informlet_tests::{Cluster, Process, Workdir, free_port, plugins};
use serde_json::{Value, json};

use super::Bench;
use crate::report::Goal::{AtMost, Exactly, Under};
use crate::report::{Report, Samples};
use crate::run::Run;

const PER_NAMESPACE: usize = 5;
const OBJECTS_PER_NAMESPACE: usize = 10;
const REPLICAS: usize = 3;
/// How long all Pipelines get to be ready.
const PATIENCE: Duration = Duration::from_secs(900);
/// Between two of a neighbour's changes, and between two rounds of misdeeds.
const PAUSE: Duration = Duration::from_millis(200);
const COMPILE_LINE: &str = "compiling a tenant's plugin";

/// A control plane of its own with the chart's roles, and a registry that tenants may use.
struct Site {
    install: Install,
    registry: SocketAddr,
    _server: (Process, Workdir),
}

impl Site {
    fn new() -> Self {
        let (dir, registry) = (
            Workdir::new(),
            SocketAddr::from((Ipv4Addr::LOCALHOST, free_port())),
        );
        let config = json!({"version": "0.1", "http": {"addr": registry.to_string()}}).with(
            "storage.filesystem.rootdirectory",
            json!(dir.path("storage")),
        );
        dir.write("config.yaml", config.to_string());
        let command = dir
            .program("docker-registry")
            .args(["serve", "config.yaml"]);
        let server = Process::spawn_logged(command.0, &dir.path("log"));
        wait_until("the registry", || TcpStream::connect(registry).is_ok());
        let install = Install::on(Arc::new(Cluster::start()));
        let entry = format!("registries: [{{prefix: '{registry}', tenants: true}}]");
        install.configure("limits: {totalMemory: 4Gi}", &entry);
        Self {
            install,
            registry,
            _server: (server, dir),
        }
    }

    /// Pushes `plugin` with a section that no compile cache has seen, and gives its reference.
    fn push(&self, mut plugin: Vec<u8>) -> String {
        plugin.extend([0, 9, 0]);
        plugin.extend(fastrand::u64(..).to_le_bytes());
        let (dir, name) = (&self.install.admin, format!("{}/plugin:1", self.registry));
        dir.write("plugin.wasm", plugin);
        dir.run(&format!("plugin push plugin.wasm {name}")).exits(0);
        format!("oci://{name}")
    }

    fn start(&self, bench: &Bench) -> Result<Run> {
        let read = |path| self.install.dir.read(path).context(path);
        let kubeconfig = serde_json::from_str(&read("home/.kube/config")?)?;
        bench
            .programs
            .start_host(&read("informlet.yaml")?, &kubeconfig)
    }

    fn team(&self) -> Team {
        let team = self.install.team();
        team.allow("list watch", "configmaps");
        team
    }

    /// Each has a watch, a Lease and a state, and all have one plugin from the registry.
    fn add_pipelines(&self, namespaces: usize) {
        let spec = feed().with("plugin", self.push(plugins::bundled("changes")));
        for _ in 0..namespaces {
            let team = self.team();
            for number in 0..OBJECTS_PER_NAMESPACE {
                team.create(config_map(&format!("object-{number}"), "listed"));
            }
            for number in 0..PER_NAMESPACE {
                team.apply(&format!("feed-{number}"), &spec);
            }
        }
    }

    /// Waits until the status of this many Pipelines says that they are ready.
    fn wait_ready(&self, count: usize) -> Result<()> {
        let is_ready = |it: &&Value| it["status"]["conditions"][0]["status"] == "True";
        let all_ready = poll(PATIENCE, || {
            thread::sleep(Duration::from_secs(1));
            let list = self.install.cluster.get("Pipeline", "")?;
            (list["items"].as_array()?.iter().filter(is_ready).count() == count).then_some(())
        });
        all_ready.context("the Pipelines never were all ready")
    }
}

fn feed() -> Value {
    json!({"plugin": "changes", "watch": [{"kind": "ConfigMap"}]})
}

pub fn many(bench: &Bench, report: &mut Report) -> Result<()> {
    let namespaces = bench.sizes.tenant_namespaces;
    let count = namespaces * PER_NAMESPACE;
    let names = [
        "from the start until all are ready (s)",
        "resident memory of each, at rest (MB)",
        "CPU of the host, at rest (% of a core)",
        "compiles of their plugin",
        "peak memory of the host (MB)",
        "CPU of the host until all are ready (s)",
    ];
    let names = names.map(|name| format!("{count} Pipelines in {namespaces} namespaces: {name}"));
    let figures = bench.measure_long(names, || {
        let site = Site::new();
        let empty = site.start(bench)?;
        empty.wait("it never served", PAUSE, || empty.status().ok())?;
        empty.settle()?;
        let memory_alone = empty.memory();
        empty.kill();

        site.add_pipelines(namespaces);
        let run = site.start(bench)?;
        site.wait_ready(count)?;
        let (ready, cpu_until_ready) = (run.age().as_secs_f64(), run.cpu()?);
        run.take_records(count * OBJECTS_PER_NAMESPACE)?;

        thread::sleep(bench.sizes.tenants_rest / 10);
        let (start, before) = (Instant::now(), run.cpu()?);
        thread::sleep(bench.sizes.tenants_rest);
        let percent = 100.0 * (run.cpu()? - before) / start.elapsed().as_secs_f64();
        let each = (run.memory() - memory_alone) / count as f64;
        let compiles = run.log()?.matches(COMPILE_LINE).count();
        Ok([
            ready,
            each,
            percent,
            compiles as f64,
            run.peak_memory(),
            cpu_until_ready,
        ])
    })?;
    let goals = [AtMost(60.0), AtMost(3.0), Under(2.0), Exactly(1.0)];
    for (figure, goal) in figures.iter().zip(goals) {
        report.target(&figure.name, figure.ours(), goal, "");
    }
    report.figures(figures);
    Ok(())
}

pub fn spread(bench: &Bench, report: &mut Report) -> Result<()> {
    let (namespaces, seconds) = (bench.sizes.tenant_namespaces, bench.sizes.spread_seconds);
    let count = namespaces * PER_NAMESPACE;
    let name = format!(
        "{count} Pipelines on {REPLICAS} replicas: the most that one holds, {seconds} s after two join (× its share)"
    );
    let figures = bench.measure_long([name], || {
        let site = Site::new();
        site.add_pipelines(namespaces);
        let mut replicas = vec![site.start(bench)?];
        site.wait_ready(count)?;
        replicas[0].take_records(count * OBJECTS_PER_NAMESPACE)?;
        for _ in 1..REPLICAS {
            replicas.push(site.start(bench)?);
        }
        thread::sleep(Duration::from_secs(seconds));
        // One that is on its way counts where it was or where it arrives, whichever is worse.
        let running = || Option::<Vec<_>>::from_iter(replicas.iter().map(running_on));
        let on_time = running().context("a replica gives no status")?;
        let arrived =
            replicas[0].wait("the replicas do not run each Pipeline once", PAUSE, || {
                running().filter(|counts| counts.iter().sum::<usize>() == count)
            })?;
        let repeats: usize = replicas.iter().map(Run::record_count).sum();
        ensure!(repeats == 0, "wrong output: a move repeated events");
        let most = on_time.into_iter().chain(arrived).max().unwrap_or_default();
        Ok([(most * REPLICAS) as f64 / count as f64])
    })?;
    report.target(&figures[0].name, figures[0].ours(), AtMost(1.5), "");
    report.figures(figures);
    Ok(())
}

fn running_on(replica: &Run) -> Option<usize> {
    let status = replica.status().ok()?;
    let pipelines = status["pipelines"].as_array()?.iter();
    Some(pipelines.filter(|it| it["state"] == "running").count())
}

/// The orders that `probe` is given, each in a namespace of its own.
const MISDEEDS: [&str; 4] = ["spin", "panic", "flood-logs", "flood-series"];

pub fn neighbours(bench: &Bench, report: &mut Report) -> Result<()> {
    let names = [
        "alone, median (s)",
        "beside them, median (s)",
        "beside them, slowest (s)",
    ];
    let names = names.map(|name| format!("a tenant's change, until its record: {name}"));
    let figures = bench.measure_long(names, || {
        let site = Site::new();
        let watches = json!([{"apiVersion": "v1", "kind": "ConfigMap", "fields": ["data"]}]);
        let probe = json!({"plugin": site.push(plugins::fixture("probe")), "concurrency": 8}).with(
            "config.answer",
            json!({"watches": watches, "stateless": true}),
        );
        let probed = MISDEEDS.map(|order| (order, site.team()));
        for (_, team) in &probed {
            team.apply("probe", &probe);
        }
        let [healthy, printing, edited] = [(); 3].map(|()| site.team());
        for team in [&healthy, &printing, &edited] {
            team.apply("feed", feed());
        }
        let run = site.start(bench)?;
        site.wait_ready(MISDEEDS.len() + 3)?;
        let alone = delays(&run, &healthy, bench.sizes.healthy_edits)?;

        let is_over = AtomicBool::new(false);
        let beside = thread::scope(|scope| {
            scope.spawn(|| {
                for round in (0..).take_while(|_| !is_over.load(Ordering::Relaxed)) {
                    misbehave(round, &probed, &printing, &edited);
                }
            });
            let beside = delays(&run, &healthy, 5 * bench.sizes.healthy_edits);
            is_over.store(true, Ordering::Relaxed);
            beside
        })?;
        Ok([alone.median(), beside.median(), beside.most()])
    })?;
    report.target(&figures[2].name, figures[2].ours(), Under(1.0), "");
    report.figures(figures);
    Ok(())
}

fn misbehave(round: usize, probed: &[(&str, Team)], printing: &Team, edited: &Team) {
    let name = format!("object-{}", round % 16);
    for (order, team) in probed {
        team.create(config_map(&name, order).with("data.round", round.to_string()));
    }
    printing.create(config_map("large", &format!("{round:08}").repeat(20_000)));
    edited.edit("feed", json!({"retries": round}));
    thread::sleep(PAUSE);
}

/// From before each of `count` requests to the API server, until the record of that change.
fn delays(run: &Run, team: &Team, count: usize) -> Result<Samples> {
    let time_one = |_| {
        // A state is written at most every 280 ms, and once more for each acknowledgement.
        thread::sleep(5 * PAUSE);
        let (name, start) = (format!("edit-{:08x}", fastrand::u32(..)), Instant::now());
        team.create(config_map(&name, "edited"));
        let line = run.wait("a change has no record", Duration::from_millis(5), || {
            let mut lines = run.take_printed().into_iter();
            lines.find(|line| line.text.contains(&name))
        })?;
        Ok((line.at - start).as_secs_f64())
    };
    (0..count).map(time_one).collect()
}
