//! The Nodes and ConfigMaps from which the hosts write files.

use informlet_tests::prelude::*;

const OBJECTS: usize = 200;
/// Sorts last, so a file that does not end with it is partial.
pub const ANCHOR: &str = "zz-anchor";

/// Changes the cluster at random. Names are never reused, so a leak per key would show.
pub struct Churn {
    random: fastrand::Rng,
    /// Those of the objects that exist.
    pub names: Vec<String>,
    pub changes: usize,
}

impl Churn {
    /// Creates the first objects.
    pub fn new(cluster: &Cluster, random: fastrand::Rng) -> Self {
        let mut churn = Self {
            random,
            names: Vec::new(),
            changes: 0,
        };
        churn.put(cluster, ANCHOR, "anchor");
        for _ in 0..OBJECTS {
            churn.step(cluster);
        }
        churn
    }

    pub fn step(&mut self, cluster: &Cluster) {
        self.changes += 1;
        if self.names.len() < OBJECTS {
            let name = format!("object-{}", self.changes);
            self.put(cluster, &name, &self.changes.to_string());
            self.names.push(name);
            return;
        }
        let index = self.random.usize(..OBJECTS);
        let name = self.names[index].clone();
        match self.random.u32(..100) {
            0 => self.put(cluster, &name, "panic"),
            1..30 => {
                cluster.delete("Node", &name);
                cluster.delete("ConfigMap", &format!("default/{name}"));
                self.names.swap_remove(index);
            }
            _ => self.put(cluster, &name, &self.changes.to_string()),
        }
    }

    /// Changes each object that makes the probe trap.
    pub fn mend(&self, cluster: &Cluster) {
        for name in &self.names {
            let map = cluster.get("ConfigMap", &format!("default/{name}"));
            if map.unwrap()["data"]["value"] == "panic" {
                self.put(cluster, name, "mended");
            }
        }
    }

    fn put(&self, cluster: &Cluster, name: &str, value: &str) {
        cluster.apply(&node(name, &address(self.changes)));
        // `value` is for the probe. The other key gives the object a file of its own.
        let map = config_map(name, value).with(&format!("data.{name}"), value);
        cluster.apply(&map.with("metadata.labels.soak", "yes"));
    }
}
