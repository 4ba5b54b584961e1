//! The soak, on a real API server whose connections are cut. Run it with `scripts/soak`.
//!
//! Two hosts write the same files under churn, beside a trapping plugin. One is killed again and
//! again; the other never is, so that its memory can be followed.
//!
//! Two more hosts are replicas with `state: cluster`, which are killed and rolled. They post the
//! changes of an inventory to a catalog, whose webhook fails now and then.

mod audit;
mod churn;
mod files;
mod inventory;
mod replicas;
mod webhook;

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use informlet_tests::cluster::ADMIN;
use informlet_tests::prelude::*;

use churn::Churn;
use inventory::Inventory;
use replicas::Replicas;

const PAUSE: Duration = Duration::from_millis(20);
const MIB: f64 = (1 << 20) as f64;

fn start(dir: &Workdir) -> Host {
    dir.informlet("run -c informlet.yaml --request-timeout 2s")
        .start()
}

fn median(samples: &[u64]) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_unstable();
    sorted[sorted.len() / 2] as f64 / MIB
}

/// Sets its flag when dropped, so that a panic stops the other threads too.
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

    let mut random = fastrand::Rng::with_seed(seed);
    let cluster = Cluster::start();
    let proxy = Proxy::to(cluster.addr());
    let kubeconfig = cluster.kubeconfig_for(proxy.addr(), ADMIN);

    let mut churn = Churn::new(&cluster, random.fork());
    let dirs = [(); 2].map(|()| files::prepare(&kubeconfig));
    let (steady, mut victim) = (start(&dirs[0]), start(&dirs[1]));
    steady.wait_ready();

    let mut inventory = Inventory::new(&cluster, random.fork());
    let catalog = Catalog::start();
    let mut replicas = Replicas::start(&kubeconfig, &catalog, random.fork());
    webhook::fail_now_and_then(&catalog, random.fork());

    let (mut cuts, mut kills, mut memory) = (0, 0, Vec::new());
    let stopped = AtomicBool::new(false);
    let reads = thread::scope(|scope| {
        let reader = scope.spawn(|| files::read_until(&stopped, &dirs));
        let disrupter = scope.spawn(|| replicas.disrupt_until(&stopped));
        let stop = Stop(&stopped);
        let started = Instant::now();
        while started.elapsed() < duration && !reader.is_finished() && !disrupter.is_finished() {
            churn.step();
            inventory.step();
            memory.push(steady.process().memory());
            if churn.changes.is_multiple_of(150) {
                cuts += 1;
                match cuts % 3 {
                    0 => proxy.cut(),
                    1 => proxy.stall(),
                    _ => proxy.refuse(),
                }
            } else if random.u32(..40) == 0 {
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
        proxy.restore();
        reader.join().unwrap()
    });

    catalog.set_status(200);
    churn.mend();
    files::expect_cluster(&cluster, &steady, &dirs[0]);
    files::expect_cluster(&cluster, &victim, &dirs[1]);

    let traps = steady.pipeline("probe")["traps"].as_u64().unwrap();
    let quarters = Vec::from_iter(memory.chunks(memory.len().div_ceil(4)).map(median));
    println!(
        "{} changes, {cuts} cuts, {kills} kills, {traps} traps, {reads} reads of whole files",
        churn.changes
    );
    println!("the outputs of both hosts equal the cluster");
    println!("resident MiB, the median of each quarter: {quarters:.1?}");

    audit::expect_inventory(&inventory, &catalog, &replicas);

    assert!(
        cuts > 0 && kills > 0 && traps > 0,
        "too short to show anything"
    );
    assert!(quarters[3] < 1.05 * quarters[1] + 1.0, "memory grew");
    steady.stop();
    replicas.stop();
}
