//! The soak: churn, cut connections, `kill -9` and a trapping plugin, on a real API server.
//!
//! Two hosts run the same pipelines. One is killed again and again; the other never is, so that
//! its memory can be followed. Run it with `scripts/soak`.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use informlet_tests::cluster::ADMIN;
use informlet_tests::prelude::*;

const CONFIG: &str = "\
pipelines:
  dns: {plugin: hosts, allow: {dir: ./out}}
  files: {plugin: files, config: {labelSelector: soak}, allow: {dir: ./files}}
  probe:
    plugin: ./probe.wasm
    config: {file: state}
    watch: [{kind: ConfigMap, labelSelector: soak}]
    allow: {dir: ./out}
    retries: 2
";

const OBJECTS: usize = 200;
const PAUSE: Duration = Duration::from_millis(20);
/// Sorts last, so a file that does not end with it is partial.
const ANCHOR: &str = "zz-anchor";
const MIB: f64 = (1 << 20) as f64;

/// Changes the cluster at random. Names are never reused, so a leak per key would show.
struct Churn<'a> {
    cluster: &'a Cluster,
    random: fastrand::Rng,
    names: Vec<String>,
    changes: usize,
}

impl Churn<'_> {
    fn step(&mut self) {
        self.changes += 1;
        if self.names.len() < OBJECTS {
            let name = format!("object-{}", self.changes);
            self.put(&name, &self.changes.to_string());
            self.names.push(name);
            return;
        }
        let index = self.random.usize(..OBJECTS);
        let name = self.names[index].clone();
        match self.random.u32(..100) {
            0 => self.put(&name, "panic"),
            1..30 => {
                self.cluster.delete("Node", &name);
                self.cluster.delete("ConfigMap", &format!("default/{name}"));
                self.names.swap_remove(index);
            }
            _ => self.put(&name, &self.changes.to_string()),
        }
    }

    fn put(&self, name: &str, value: &str) {
        self.cluster.apply(&node(name, &address(self.changes)));
        // `value` is for the probe. The other key gives the object a file of its own.
        let map = config_map(name, value).with(&format!("data.{name}"), value);
        self.cluster.apply(&map.with("metadata.labels.soak", "yes"));
    }
}

fn start(dir: &Workdir) -> Host {
    dir.informlet("run -c informlet.yaml --request-timeout 2s")
        .start()
}

/// Reads the outputs until told to stop, and gives the number of reads.
fn read_until(stop: &AtomicBool, dirs: &[Workdir]) -> usize {
    let mut reads = 0;
    while !stop.load(Ordering::SeqCst) {
        for dir in dirs {
            for (path, end) in [("out/hosts", ""), ("out/state", " anchor")] {
                let text = dir.read(path).expect("an output went missing");
                assert!(
                    text.ends_with(&format!("{ANCHOR}{end}\n")),
                    "{path} is partial:\n{text}"
                );
                reads += 1;
            }
        }
        thread::sleep(Duration::from_millis(1));
    }
    reads
}

/// Waits until the outputs equal what the API server holds.
fn expect_cluster(cluster: &Cluster, host: &Host, dir: &Workdir) {
    let field = |kind, scope, pointer| {
        let list = cluster.get(kind, scope).unwrap();
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let entry = |item: &Value| {
            Some((
                text(&item["metadata"]["name"]),
                text(item.pointer(pointer)?),
            ))
        };
        BTreeMap::from_iter(list["items"].as_array().unwrap().iter().filter_map(entry))
    };
    let nodes = field("Node", "", "/status/addresses/0/address");
    let lines = Vec::from_iter(
        nodes
            .iter()
            .map(|(name, address)| format!("{address} {name}")),
    );
    host.wait_eq(|| host_lines(&dir.read("out/hosts").unwrap()), lines);

    let values = field("ConfigMap", "default/", "/data/value");
    let state = String::from_iter(
        values
            .iter()
            .map(|(name, value)| format!("default/{name} {value}\n")),
    );
    host.wait_eq(|| dir.read("out/state").unwrap(), state);

    let files = || {
        let names = dir
            .list("files")
            .into_iter()
            .filter(|name| name != "value" && name != ".informlet-owned.files");
        BTreeMap::from_iter(names.map(|name| {
            (
                name.clone(),
                dir.read(&format!("files/{name}")).unwrap_or_default(),
            )
        }))
    };
    host.wait_eq(files, values);
}

fn median(samples: &[u64]) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_unstable();
    sorted[sorted.len() / 2] as f64 / MIB
}

/// Sets its flag when dropped, so that a panic stops the reader too.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::SeqCst);
    }
}

fn main() {
    let mut arguments = std::env::args()
        .skip(1)
        .map(|text| text.parse::<u64>().expect("a whole number"));
    let duration = Duration::from_secs(arguments.next().expect("usage: soak SECONDS [SEED]"));
    let seed = arguments.next().unwrap_or_else(|| fastrand::u64(..));
    println!("soaking for {duration:?} with seed {seed}");

    let cluster = Cluster::start();
    let proxy = Proxy::to(cluster.addr());
    let mut churn = Churn {
        cluster: &cluster,
        random: fastrand::Rng::with_seed(seed),
        names: Vec::new(),
        changes: 0,
    };
    churn.put(ANCHOR, "anchor");
    for _ in 0..OBJECTS {
        churn.step();
    }
    let dirs = [(); 2].map(|()| {
        let dir = Workdir::connected(cluster.kubeconfig_for(proxy.addr(), ADMIN));
        dir.write("informlet.yaml", CONFIG);
        dir.write("probe.wasm", plugins::fixture("probe"));
        // Fills the compile cache, so that compiling is no part of the memory measured.
        dir.run("run -c informlet.yaml --once").exits(0);
        dir
    });
    let (steady, mut victim) = (start(&dirs[0]), start(&dirs[1]));
    steady.wait_ready();

    let (mut cuts, mut kills, mut memory) = (0, 0, Vec::new());
    let stopped = AtomicBool::new(false);
    let reads = thread::scope(|scope| {
        let reader = scope.spawn(|| read_until(&stopped, &dirs));
        let stop = Stop(&stopped);
        let started = Instant::now();
        while started.elapsed() < duration && !reader.is_finished() {
            churn.step();
            memory.push(steady.process().memory());
            if churn.changes.is_multiple_of(150) {
                cuts += 1;
                match cuts % 3 {
                    0 => proxy.cut(),
                    1 => proxy.stall(),
                    _ => proxy.refuse(),
                }
            } else if churn.random.u32(..40) == 0 {
                proxy.restore();
            }
            if churn.changes.is_multiple_of(211) {
                assert!(
                    victim.process().ended().is_none(),
                    "the host stopped by itself"
                );
                victim.kill();
                victim = start(&dirs[1]);
                kills += 1;
            }
            thread::sleep(PAUSE);
        }
        drop(stop);
        reader.join().unwrap()
    });

    proxy.restore();
    for name in &churn.names {
        let value = &cluster
            .get("ConfigMap", &format!("default/{name}"))
            .unwrap()["data"]["value"];
        if value == "panic" {
            churn.put(name, "mended");
        }
    }
    expect_cluster(&cluster, &steady, &dirs[0]);
    expect_cluster(&cluster, &victim, &dirs[1]);

    let traps = steady.pipeline("probe")["traps"].as_u64().unwrap();
    let quarters = Vec::from_iter(memory.chunks(memory.len().div_ceil(4)).map(median));
    println!(
        "{} changes, {cuts} cuts, {kills} kills, {traps} traps, {reads} reads of whole files",
        churn.changes
    );
    println!("the outputs of both hosts equal the cluster");
    println!("resident MiB, the median of each quarter: {quarters:.1?}");
    assert!(
        cuts > 0 && kills > 0 && traps > 0,
        "too short to show anything"
    );
    assert!(quarters[3] < 1.05 * quarters[1] + 1.0, "memory grew");
    steady.stop();
}
