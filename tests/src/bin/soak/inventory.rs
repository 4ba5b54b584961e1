//! The ConfigMaps that the catalog must follow.

use std::collections::BTreeMap;

use informlet_tests::catalog::Entry;
use informlet_tests::prelude::*;

pub const NAMESPACE: &str = "inventory";
/// Starts the names of the objects that never change.
pub const SETTLED: &str = "settled-";
const SETTLED_OBJECTS: usize = 50;
const CHANGING_OBJECTS: usize = 200;

/// Changes its objects at random. No value is used twice. A name comes back only at once, so a delete
/// that is lost stays in the catalog to the end.
pub struct Inventory<'a> {
    cluster: &'a Cluster,
    random: fastrand::Rng,
    names: Vec<String>,
    pub changes: usize,
}

impl<'a> Inventory<'a> {
    /// Creates the first objects.
    pub fn new(cluster: &'a Cluster, random: fastrand::Rng) -> Self {
        let mut inventory = Self {
            cluster,
            random,
            names: Vec::new(),
            changes: 0,
        };
        cluster.apply(&object("Namespace", NAMESPACE));
        for number in 0..SETTLED_OBJECTS {
            inventory.put(&format!("{SETTLED}{number}"));
        }
        for _ in 0..CHANGING_OBJECTS {
            inventory.step();
        }
        inventory
    }

    pub fn step(&mut self) {
        if self.names.len() < CHANGING_OBJECTS {
            let name = format!("item-{}", self.changes);
            self.put(&name);
            self.names.push(name);
            return;
        }
        let index = self.random.usize(..CHANGING_OBJECTS);
        let name = self.names[index].clone();
        match self.random.u32(..100) {
            0..25 => {
                self.delete(&name);
                self.names.swap_remove(index);
            }
            25..40 => {
                self.delete(&name);
                self.put(&name);
            }
            _ => self.put(&name),
        }
    }

    /// What the API server holds, by name.
    pub fn objects(&self) -> BTreeMap<String, Entry> {
        let list = self.cluster.get("ConfigMap", &format!("{NAMESPACE}/"));
        Entry::all_of(&list.unwrap())
    }

    fn put(&mut self, name: &str) {
        self.changes += 1;
        let map = config_map(&format!("{NAMESPACE}/{name}"), &self.changes.to_string());
        // It does not compress, so the state outgrows one Secret and is now and then written anew.
        let padding = String::from_iter((0..400).map(|_| self.random.alphanumeric()));
        self.cluster.apply(&map.with("data.padding", padding));
    }

    fn delete(&mut self, name: &str) {
        self.changes += 1;
        self.cluster
            .delete("ConfigMap", &format!("{NAMESPACE}/{name}"));
    }
}
