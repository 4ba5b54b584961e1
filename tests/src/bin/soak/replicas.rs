//! The replicas that share out some feeds, and how they join, stop and are killed.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use informlet_tests::prelude::*;
use informlet_tests::process::SIGTERM;
use informlet_tests::wait::poll;

use crate::feeds::Feed;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Disruption {
    Join,
    /// A replica that holds a feed gets SIGTERM.
    Leave,
    /// As in a Deployment: each replica gets SIGTERM once its replacement is ready.
    Roll,
    KillHolder,
    /// No replica sees what changes until the next ones have listed.
    KillAll,
}

/// It ends with as many replicas as it begins with.
pub const DISRUPTIONS: [Disruption; 7] = [
    Disruption::Join,
    Disruption::Leave,
    Disruption::KillHolder,
    Disruption::Roll,
    Disruption::Join,
    Disruption::KillAll,
    Disruption::Leave,
];

/// How long a holder goes on after the watches of the other replicas have begun to lag.
const HEAD_START: Duration = Duration::from_secs(1);

/// A host that takes itself for a Pod, with a way of its own to the API server.
struct Replica {
    host: Host,
    link: Proxy,
    _dir: Workdir,
}

pub struct Replicas<'a> {
    feeds: &'a [Feed],
    server: SocketAddr,
    running: Vec<Replica>,
    random: fastrand::Rng,
    /// How often each has been done.
    pub done: BTreeMap<Disruption, usize>,
}

impl<'a> Replicas<'a> {
    /// Starts two. `server` serves the API in plain HTTP.
    pub fn start(feeds: &'a [Feed], server: SocketAddr, random: fastrand::Rng) -> Self {
        let mut replicas = Self {
            feeds,
            server,
            running: Vec::new(),
            random,
            done: BTreeMap::new(),
        };
        replicas.join();
        replicas.join();
        replicas
    }

    /// Goes on through [`DISRUPTIONS`], round and round. The holders get a few seconds to work.
    pub fn disrupt_until(&mut self, stop: &AtomicBool) {
        loop {
            for feed in self.feeds {
                self.wait_for_holder(feed);
            }
            let calm = Duration::from_millis(self.random.u64(2_000..10_000));
            if poll(calm, || stop.load(Ordering::SeqCst).then_some(())).is_some() {
                return;
            }
            let disruption = DISRUPTIONS[self.done.values().sum::<usize>() % DISRUPTIONS.len()];
            self.disrupt(disruption);
            *self.done.entry(disruption).or_default() += 1;
        }
    }

    fn disrupt(&mut self, disruption: Disruption) {
        let feed = &self.feeds[self.random.usize(..self.feeds.len())];
        let holder = self.wait_for_holder(feed);
        match disruption {
            Disruption::Join => self.join(),
            Disruption::Leave => terminate(&self.take_out_ahead_of_the_others(holder)),
            Disruption::Roll => self.roll(),
            Disruption::KillHolder => {
                kill(&self.take_out_ahead_of_the_others(holder));
                self.join();
            }
            Disruption::KillAll => {
                let killed = std::mem::take(&mut self.running);
                killed.iter().for_each(kill);
                for _ in killed {
                    self.join();
                }
            }
        }
    }

    pub fn is_idle(&self, feed: &Feed) -> bool {
        self.running.iter().any(|it| feed.is_idle_on(&it.host))
    }

    pub fn roll(&mut self) {
        for _ in 0..self.running.len() {
            self.join();
            terminate(&self.take_out_ahead_of_the_others(0));
        }
    }

    pub fn stop(&self) {
        for replica in &self.running {
            replica.host.stop();
        }
    }

    fn join(&mut self) {
        let link = Proxy::to(self.server);
        let address = format!("http://{}", link.addr());
        let dir = Workdir::connected(kubeconfig(json!({"server": address}), json!({})));
        let pipelines = String::from_iter(self.feeds.iter().map(Feed::config));
        dir.write(
            "informlet.yaml",
            format!(
                "lease: {{prefix: soak}}\npipelines:\n{pipelines}{}",
                Feed::onlooker()
            ),
        );
        let host = dir
            .informlet("run -c informlet.yaml --request-timeout 4s")
            .env("KUBERNETES_SERVICE_HOST", "127.0.0.1")
            .start();
        host.wait_ready();
        self.running.push(Replica {
            host,
            link,
            _dir: dir,
        });
    }

    /// Has the watches of the other replicas lag, so that this one delivers what they have not seen.
    fn take_out_ahead_of_the_others(&mut self, index: usize) -> Replica {
        let replica = self.running.remove(index);
        for other in &self.running {
            let lag = Duration::from_millis(self.random.u64(4_000..20_000));
            other.link.lag_for("configmaps", lag);
        }
        std::thread::sleep(HEAD_START);
        replica
    }

    /// The index of the replica that runs `feed`.
    fn wait_for_holder(&self, feed: &Feed) -> usize {
        wait_for(&format!("a replica to run {}", feed.name), || {
            self.running.iter().position(|it| feed.runs_on(&it.host))
        })
    }
}

/// A replica that is cut off from the API server cannot save, and must then say so and exit with 1.
fn terminate(Replica { host, .. }: &Replica) {
    host.process().signal(SIGTERM);
    let code = host.wait_exit();
    let could_not_save = !host.logs_with(&["could not commit or save"]).is_empty();
    assert_eq!(
        code,
        Some(could_not_save.into()),
        "the exit code after SIGTERM"
    );
    if could_not_save {
        println!("a replica could not save when it stopped");
    }
}

fn kill(replica: &Replica) {
    let has_ended = replica.host.process().ended().is_some();
    assert!(!has_ended, "a replica stopped by itself");
    replica.host.kill();
}
