//! The ConfigMaps that the catalogs must follow.

use std::collections::{BTreeMap, BTreeSet};

use informlet_tests::catalog::Entry;
use informlet_tests::prelude::*;

pub const NAMESPACE: &str = "inventory";
/// Starts the names of the objects that never change.
pub const SETTLED: &str = "settled-";
const SETTLED_OBJECTS: usize = 50;
const CHANGING_OBJECTS: usize = 200;

/// Changes its objects at random. Each value is higher than all before it. A name comes back only at once, so a delete
/// that is lost stays in the catalog to the end.
pub struct Inventory {
    random: fastrand::Rng,
    names: Vec<String>,
    pub changes: usize,
}

impl Inventory {
    /// Creates the first objects.
    pub fn new(cluster: &Cluster, random: fastrand::Rng) -> Self {
        let mut inventory = Self {
            random,
            names: Vec::new(),
            changes: 0,
        };
        cluster.apply(&object("Namespace", NAMESPACE));
        for number in 0..SETTLED_OBJECTS {
            inventory.put(cluster, &format!("{SETTLED}{number}"));
        }
        for _ in 0..CHANGING_OBJECTS {
            inventory.step(cluster);
        }
        inventory
    }

    pub fn step(&mut self, cluster: &Cluster) {
        if self.names.len() < CHANGING_OBJECTS {
            let name = format!("item-{}", self.changes);
            self.put(cluster, &name);
            self.names.push(name);
            return;
        }
        let index = self.random.usize(..CHANGING_OBJECTS);
        let name = self.names[index].clone();
        match self.random.u32(..100) {
            0..25 => {
                self.delete(cluster, &name);
                self.names.swap_remove(index);
            }
            25..40 => {
                self.delete(cluster, &name);
                self.put(cluster, &name);
            }
            _ => self.put(cluster, &name),
        }
    }

    /// Never changes these objects again.
    pub fn leave_alone(&mut self, names: &BTreeSet<String>) {
        self.names.retain(|name| !names.contains(name));
    }

    /// What the API server holds, by name.
    pub fn objects(cluster: &Cluster) -> BTreeMap<String, Entry> {
        let list = cluster.get("ConfigMap", &format!("{NAMESPACE}/"));
        Entry::all_of(&list.unwrap())
    }

    fn put(&mut self, cluster: &Cluster, name: &str) {
        self.changes += 1;
        let map = config_map(&format!("{NAMESPACE}/{name}"), &self.changes.to_string());
        // It does not compress, so the state outgrows one Secret and is now and then written anew.
        let padding = String::from_iter((0..400).map(|_| self.random.alphanumeric()));
        cluster.apply(&map.with("data.padding", padding));
    }

    fn delete(&mut self, cluster: &Cluster, name: &str) {
        self.changes += 1;
        cluster.delete("ConfigMap", &format!("{NAMESPACE}/{name}"));
    }
}
