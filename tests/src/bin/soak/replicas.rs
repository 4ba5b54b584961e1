//! The two replicas that feed the catalog, and how they are killed and rolled.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use informlet_tests::prelude::*;
use informlet_tests::wait::poll;

use crate::inventory::NAMESPACE;
use crate::start;

#[derive(Clone, Copy)]
enum Disruption {
    /// As in a Deployment: each replica gets SIGTERM once its replacement is ready.
    Roll,
    KillLeader,
    /// No replica sees what changes until the next ones have listed.
    KillBoth,
}

const DISRUPTIONS: [Disruption; 4] = [
    Disruption::Roll,
    Disruption::KillBoth,
    Disruption::Roll,
    Disruption::KillLeader,
];

pub struct Replicas {
    hosts: [Host; 2],
    dir: Workdir,
    random: fastrand::Rng,
    pub kills: usize,
    pub rolls: usize,
}

impl Replicas {
    /// The catalog is filled, and the state saved, before the replicas start. So they have no
    /// reason to post an object that does not change.
    pub fn start(kubeconfig: &Value, catalog: &Catalog, random: fastrand::Rng) -> Self {
        let dir = Workdir::connected(kubeconfig.clone());
        let config = format!(
            "\
pipelines:
  feed:
    plugin: changes
    watch: [{{kind: ConfigMap, namespaces: [{NAMESPACE}], fields: [data]}}]
    config: {{webhook: catalog}}
    allow: {{http: {{catalog: {{url: '{}'}}}}}}
    state: cluster
",
            catalog.url()
        );
        dir.write("informlet.yaml", config);
        dir.run("run -c informlet.yaml --once").exits(0);
        Self {
            hosts: [start(&dir), start(&dir)],
            dir,
            random,
            kills: 0,
            rolls: 0,
        }
    }

    /// Goes through [`DISRUPTIONS`], round and round. Each leader gets a few seconds to work.
    pub fn disrupt_until(&mut self, stop: &AtomicBool) {
        for disruption in DISRUPTIONS.into_iter().cycle() {
            self.wait_for_leader();
            let calm = Duration::from_millis(self.random.u64(3_000..20_000));
            if poll(calm, || stop.load(Ordering::SeqCst).then_some(())).is_some() {
                return;
            }
            match disruption {
                Disruption::Roll => self.roll(),
                Disruption::KillLeader => self.kill(self.wait_for_leader()),
                Disruption::KillBoth => {
                    self.kill(0);
                    self.kill(1);
                }
            }
        }
    }

    /// Whether there is a leader, and it has nothing left to deliver.
    pub fn is_idle(&self) -> bool {
        let keys = ["state", "queued", "retrying", "deadLetterCount"];
        let is_idle = |host: &Host| summaries(&[host.pipeline("feed")], &keys) == ["running 0 0 0"];
        self.hosts.iter().any(is_idle)
    }

    pub fn stop(&self) {
        for host in &self.hosts {
            host.stop();
        }
    }

    /// The index of the replica that leads.
    fn wait_for_leader(&self) -> usize {
        let leads = |host: &Host| host.pipeline("feed")["state"] == "running";
        wait_for("a leader", || self.hosts.iter().position(leads))
    }

    fn kill(&mut self, index: usize) {
        let host = &mut self.hosts[index];
        assert!(
            host.process().ended().is_none(),
            "a replica stopped by itself"
        );
        host.kill();
        *host = start(&self.dir);
        self.kills += 1;
    }

    fn roll(&mut self) {
        for host in &mut self.hosts {
            let new = start(&self.dir);
            new.wait_ready();
            host.stop();
            *host = new;
        }
        self.rolls += 1;
    }
}
