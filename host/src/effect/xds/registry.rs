//! The address sets that pipelines publish, and which pipeline has claimed each name.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::SocketAddr;

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::base::{limits, text};
use crate::effect::Refusal;
use crate::engine::pipeline::AddressSet;

const NAME_BYTES: usize = 512;

/// A pipeline's hold on one name that clients can dial: the name of a set, or an alias of it.
struct Claim {
    /// The name of the set that it leads to.
    set: String,
    /// What it counts against the pipeline's limit.
    bytes: usize,
}

/// One pipeline's part of the registry.
#[derive(Default)]
struct Publisher {
    /// By name or alias. A name is claimed in the plugin's call, before its set is committed.
    claims: HashMap<String, Claim>,
    /// The sum over `claims`.
    bytes: usize,
    /// The committed sets, by name.
    sets: BTreeMap<String, AddressSet>,
    /// The pipeline has committed at least once, so `sets` is complete.
    synced: bool,
}

fn name_and_aliases<'a>(name: &'a str, set: &'a AddressSet) -> impl Iterator<Item = &'a str> {
    std::iter::once(name).chain(set.aliases.iter().map(String::as_str))
}

fn address_bytes(set: &AddressSet) -> usize {
    size_of_val(set.addresses.as_slice())
}

fn check_dialable(name: &str) -> Result<(), Refusal> {
    if name.is_empty() || name.len() > NAME_BYTES || !name.chars().all(|c| c.is_ascii_graphic()) {
        return Err(Refusal::invalid(format!(
            "{:?} is not a name that a client can dial",
            text::message(name)
        )));
    }
    Ok(())
}

impl Publisher {
    fn check_limits(&self, name: &str, set: &AddressSet) -> Result<(), Refusal> {
        let new_names = name_and_aliases(name, set)
            .filter(|name| !self.claims.contains_key(*name))
            .count();
        if self.claims.len() + new_names > limits::ADDRESS_SET_NAMES_PER_PIPELINE {
            return Err(Refusal::limit(format!(
                "over the limit of {} xDS names for one pipeline",
                limits::ADDRESS_SET_NAMES_PER_PIPELINE
            )));
        }
        let replaced_bytes = self.claims.get(name).map_or(0, |claim| claim.bytes);
        if self.bytes - replaced_bytes + address_bytes(set) > limits::ADDRESS_SET_BYTES_PER_PIPELINE
        {
            let limit = text::size(limits::ADDRESS_SET_BYTES_PER_PIPELINE);
            return Err(Refusal::limit(format!(
                "over the limit of {limit} of address sets for one pipeline"
            )));
        }
        Ok(())
    }

    /// Claims `name` and the aliases of `set`. The addresses are counted once, with `name`.
    fn claim_set(&mut self, name: &str, set: &AddressSet) {
        self.claim_name(name, name, address_bytes(set));
        for alias in &set.aliases {
            self.claim_name(alias, name, 0);
        }
    }

    fn claim_name(&mut self, name: &str, set_name: &str, address_bytes: usize) {
        self.give_up(name);
        let claim = Claim {
            set: set_name.to_owned(),
            // The name is held twice: as the claim's key, and in its set.
            bytes: 2 * name.len() + address_bytes,
        };
        self.bytes += claim.bytes;
        self.claims.insert(name.to_owned(), claim);
    }

    fn give_up(&mut self, name: &str) {
        if let Some(claim) = self.claims.remove(name) {
            self.bytes -= claim.bytes;
        }
    }

    /// Removes a set, and gives up those of its names that no other set has taken over.
    fn remove_set(&mut self, set_name: &str) {
        let aliases = self
            .sets
            .remove(set_name)
            .map(|old| old.aliases)
            .unwrap_or_default();
        for name in aliases.iter().map(String::as_str).chain([set_name]) {
            if self
                .claims
                .get(name)
                .is_some_and(|claim| claim.set == set_name)
            {
                self.give_up(name);
            }
        }
    }

    /// The committed set that a name or an alias leads to.
    fn find(&self, name: &str) -> Option<&AddressSet> {
        self.sets.get(&self.claims.get(name)?.set)
    }
}

/// The address sets of all pipelines. Each name belongs to one pipeline at most.
#[derive(Default)]
pub struct Registry {
    pipelines: Mutex<BTreeMap<String, Publisher>>,
    changed: watch::Sender<()>,
}

impl Registry {
    /// Announces a pipeline. Until it has committed, no client is told that a name does not exist.
    pub fn expect(&self, pipeline: &str) {
        self.pipelines
            .lock()
            .entry(pipeline.to_owned())
            .or_default();
    }

    /// Withdraws all sets and claims of a pipeline.
    pub fn release(&self, pipeline: &str) {
        self.pipelines.lock().remove(pipeline);
        self.changed.send_replace(());
    }

    /// Reserves `name` and the aliases of `set` for `pipeline`. Clients see the set after `commit`.
    pub fn claim(&self, pipeline: &str, name: &str, set: &AddressSet) -> Result<(), Refusal> {
        let mut pipelines = self.pipelines.lock();
        for name in name_and_aliases(name, set) {
            check_dialable(name)?;
            for (other, theirs) in pipelines.iter() {
                if other != pipeline && theirs.claims.contains_key(name) {
                    return Err(Refusal::conflict(format!(
                        "the xDS name {name:?} belongs to the pipeline {other:?}"
                    )));
                }
            }
        }
        let ours = pipelines.entry(pipeline.to_owned()).or_default();
        ours.check_limits(name, set)?;
        ours.claim_set(name, set);
        Ok(())
    }

    /// Gives up the claims that a lost instance made and never committed.
    pub fn reset_claims(&self, pipeline: &str) {
        if let Some(ours) = self.pipelines.lock().get_mut(pipeline) {
            ours.claims = HashMap::new();
            ours.bytes = 0;
            let sets = std::mem::take(&mut ours.sets);
            for (name, set) in &sets {
                ours.claim_set(name, set);
            }
            ours.sets = sets;
        }
    }

    /// The names of the sets that `pipeline` has committed.
    pub fn published(&self, pipeline: &str) -> BTreeSet<String> {
        match self.pipelines.lock().get(pipeline) {
            Some(ours) => ours.sets.keys().cloned().collect(),
            None => BTreeSet::new(),
        }
    }

    /// Shows `changes` to clients, all at once. `None` removes the set of that name.
    pub fn commit(&self, pipeline: &str, changes: BTreeMap<String, Option<AddressSet>>) {
        let mut pipelines = self.pipelines.lock();
        let ours = pipelines.entry(pipeline.to_owned()).or_default();
        for (name, set) in changes {
            ours.remove_set(&name);
            if let Some(set) = set {
                ours.claim_set(&name, &set);
                ours.sets.insert(name, set);
            }
        }
        ours.synced = true;
        self.changed.send_replace(());
    }

    /// Wakes whenever the answer of `lookup` may have changed.
    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// The addresses of those `names` that exist.
    ///
    /// `None` if a name is missing while some pipeline has not synced. That pipeline may yet publish
    /// the name, and an answer without it would make a client drop the addresses that it has.
    pub fn lookup(&self, names: &BTreeSet<String>) -> Option<Vec<(String, Vec<SocketAddr>)>> {
        let pipelines = self.pipelines.lock();
        let mut found = Vec::new();
        for name in names {
            if let Some(set) = pipelines
                .values()
                .find_map(|publisher| publisher.find(name))
            {
                found.push((name.clone(), set.addresses.clone()));
            }
        }
        let is_final =
            found.len() == names.len() || pipelines.values().all(|publisher| publisher.synced);
        is_final.then_some(found)
    }
}
