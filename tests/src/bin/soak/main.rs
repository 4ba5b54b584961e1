//! The soak, on a real API server whose connections are cut. Run it with `scripts/soak`.
//!
//! Two hosts write the same files under churn, beside a trapping plugin. One is killed again and
//! again; the other never is, so that its memory can be followed.
//!
//! Replicas share out pipelines that post the changes of an inventory to catalogs. They join, stop and
//! are killed while their watches lag, and one webhook fails now and then. A lone host feeds another
//! catalog, with its state in a folder.
//!
//! Halfway, etcd is restored from a backup.

mod audit;
mod churn;
mod feeds;
mod files;
mod inventory;
mod replicas;
mod webhook;

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use informlet_tests::catalog::{Answer, Post};
use informlet_tests::cluster::ADMIN;
use informlet_tests::prelude::*;
use informlet_tests::process::Process;

use churn::Churn;
use feeds::Feed;
use inventory::Inventory;
use replicas::{DISRUPTIONS, Replicas};

const PAUSE: Duration = Duration::from_millis(20);
/// How many steps of the churn and of the inventory the restore takes back.
const LOST_STEPS: usize = 60;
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

struct Soak<'a> {
    // The hosts come first, so that they are dropped before what they use.
    steady: Host,
    victim: Host,
    lone: Host,
    replicas: Replicas<'a>,
    /// Those of `steady`, `victim` and `lone`.
    dirs: [Workdir; 3],
    lone_feed: &'a Feed,
    shared_feeds: &'a [Feed],
    /// The replicas' way to the API server, and that of the other hosts.
    proxies: [Proxy; 2],
    _plain_http: Process,
    cluster: Cluster,
    churn: Churn,
    inventory: Inventory,
    /// The objects whose changes the restore took back. The replicas' states went back with them, so
    /// the replicas cannot know what their catalogs were told of these.
    rewound: BTreeSet<String>,
    random: fastrand::Rng,
    cuts: usize,
    kills: usize,
    memory: Vec<u64>,
}

impl<'a> Soak<'a> {
    /// Returns when the catalogs are filled and that is saved. So from then on, no host has a reason to
    /// post an object that does not change.
    fn start(lone_feed: &'a Feed, shared_feeds: &'a [Feed], mut random: fastrand::Rng) -> Self {
        let cluster = Cluster::start();
        let (_plain_http, plain_addr) = cluster.start_plain_http();
        let proxies = [plain_addr, cluster.addr()].map(Proxy::to);
        let kubeconfig = cluster.kubeconfig_for(proxies[1].addr(), ADMIN);
        let churn = Churn::new(&cluster, random.fork());
        let inventory = Inventory::new(&cluster, random.fork());
        let lone_dir = Workdir::connected(kubeconfig.clone());
        lone_dir.write(
            "informlet.yaml",
            format!("pipelines:\n{}", lone_feed.config()),
        );
        let dirs = [
            files::prepare(&kubeconfig),
            files::prepare(&kubeconfig),
            lone_dir,
        ];
        let [steady, victim, lone] = dirs.each_ref().map(start);
        steady.wait_ready();
        let mut soak = Self {
            steady,
            victim,
            lone,
            replicas: Replicas::start(shared_feeds, proxies[0].addr(), random.fork()),
            dirs,
            lone_feed,
            shared_feeds,
            proxies,
            _plain_http,
            cluster,
            churn,
            inventory,
            rewound: BTreeSet::new(),
            random,
            cuts: 0,
            kills: 0,
            memory: Vec::new(),
        };
        soak.expect_outputs_equal();
        soak.replicas.roll();
        soak.forget_posts();
        soak
    }

    fn feeds(&self) -> impl Iterator<Item = &'a Feed> {
        self.shared_feeds.iter().chain([self.lone_feed])
    }

    fn forget_posts(&self) {
        for feed in self.feeds() {
            feed.catalog.take_posts();
        }
    }

    /// Changes the cluster and disrupts the hosts for this long.
    fn disrupt_for(&mut self, duration: Duration) {
        let stopped = AtomicBool::new(false);
        let reads = thread::scope(|scope| {
            let reader = scope.spawn(|| files::read_until(&stopped, &self.dirs[..2]));
            let disrupter = scope.spawn(|| self.replicas.disrupt_until(&stopped));
            let stop = Stop(&stopped);
            let started = Instant::now();
            while started.elapsed() < duration && !reader.is_finished() && !disrupter.is_finished()
            {
                self.churn.step(&self.cluster);
                self.inventory.step(&self.cluster);
                self.memory.push(self.steady.process().memory());
                if self.churn.changes.is_multiple_of(150) {
                    self.cuts += 1;
                    let faults = [Proxy::cut, Proxy::stall, Proxy::refuse];
                    self.proxies.iter().for_each(faults[self.cuts % 3]);
                } else if self.random.u32(..40) == 0 {
                    self.proxies.iter().for_each(Proxy::restore);
                }
                if self.churn.changes.is_multiple_of(211) {
                    let has_ended = self.victim.process().ended().is_some();
                    assert!(!has_ended, "the host stopped by itself");
                    self.victim.kill();
                    self.victim = start(&self.dirs[1]);
                    self.kills += 1;
                }
                thread::sleep(PAUSE);
            }
            drop(stop);
            self.proxies.iter().for_each(Proxy::restore);
            reader.join().unwrap()
        });
        println!("{reads} reads of whole files");
    }

    /// Runs one half of the soak, and audits it. Returns its posts.
    fn run_half(&mut self, duration: Duration) -> Vec<Post> {
        let failing = &self.shared_feeds[0].catalog;
        webhook::fail_now_and_then(failing, self.random.fork());
        self.disrupt_for(duration);
        failing.set_status(200);
        self.expect_outputs_equal();
        let objects = Inventory::objects(&self.cluster);
        let audited = |feed| audit::expect_sound_posts(feed, &objects);
        self.feeds().flat_map(audited).collect()
    }

    /// Has every host deliver some changes, which a restore of etcd then takes back.
    fn go_back_in_time(&mut self) {
        let (names, objects) = (self.churn.names.clone(), Inventory::objects(&self.cluster));
        self.cluster.back_up();
        for _ in 0..LOST_STEPS {
            self.churn.step(&self.cluster);
            self.inventory.step(&self.cluster);
        }
        self.expect_outputs_equal();
        let lost = audit::differences(&Inventory::objects(&self.cluster), &objects);
        self.rewound.extend(lost.into_keys());
        self.cluster.restore();
        self.churn.names = names;
        self.inventory.leave_alone(&self.rewound);
        self.expect_outputs_equal();
        self.forget_posts();
        println!(
            "etcd was restored, which took back {} objects of the inventory",
            self.rewound.len()
        );
    }

    /// Waits until the files and the catalogs equal the cluster.
    fn expect_outputs_equal(&self) {
        self.churn.mend(&self.cluster);
        files::expect_cluster(&self.cluster, &self.steady, &self.dirs[0]);
        files::expect_cluster(&self.cluster, &self.victim, &self.dirs[1]);
        let objects = Inventory::objects(&self.cluster);
        let is_idle = || self.lone_feed.is_idle_on(&self.lone);
        audit::expect_equal(self.lone_feed, &objects, &BTreeSet::new(), is_idle);
        for feed in self.shared_feeds {
            audit::expect_equal(feed, &objects, &self.rewound, || {
                self.replicas.is_idle(feed)
            });
        }
    }
}

fn main() {
    let mut arguments = std::env::args()
        .skip(1)
        .map(|text| text.parse::<u64>().expect("a whole number"));
    let duration = Duration::from_secs(arguments.next().expect("usage: soak SECONDS [SEED]"));
    let seed = arguments.next().unwrap_or_else(|| fastrand::u64(..));
    println!("soaking for {duration:?} with seed {seed}");

    let (lone_feed, shared_feeds) = (Feed::new("lone"), ["a", "b", "c", "d"].map(Feed::new));
    let mut soak = Soak::start(&lone_feed, &shared_feeds, fastrand::Rng::with_seed(seed));
    let mut posts = soak.run_half(duration / 2);
    soak.go_back_in_time();
    posts.extend(soak.run_half(duration / 2));

    let Soak {
        cuts,
        kills,
        memory,
        replicas,
        ..
    } = &soak;
    let traps = soak.steady.pipeline("probe")["traps"].as_u64().unwrap();
    let quarters = Vec::from_iter(memory.chunks(memory.len().div_ceil(4)).map(median));
    let changes = soak.churn.changes + soak.inventory.changes;
    println!("{changes} changes, {cuts} cuts, {kills} kills, {traps} traps");
    println!("of the replicas: {:?}", replicas.done);
    println!(
        "the files and the catalogs equal the cluster, and no move posted the inventory again"
    );
    println!("resident MiB, the median of each quarter: {quarters:.1?}");

    let has_had_all = [
        *cuts > 0 && *kills > 0 && traps > 0,
        DISRUPTIONS.iter().all(|it| replicas.done.contains_key(it)),
        posts.iter().any(|post| post.answer == Answer::Refuse(503)),
        posts.iter().any(audit::is_unanswered),
    ];
    assert_eq!(has_had_all, [true; 4], "too short to show anything");
    assert!(quarters[3] < 1.05 * quarters[1] + 1.0, "memory grew");
    soak.steady.stop();
    soak.lone.stop();
    replicas.stop();
}
