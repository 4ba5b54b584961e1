//! Address sets, and the xDS server that gRPC clients follow them through.

mod resources;
mod server;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::SocketAddr;

use parking_lot::Mutex;
pub use server::serve;
use tokio::sync::watch;

use super::Refusal;
use crate::pipeline::AddressSet;
use crate::{limits, text};

/// What becomes of address sets in this run.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Served,
    Previewed,
    Unused,
}

#[derive(Default)]
struct Holdings {
    /// Each name and alias that is claimed, with the set that it leads to and its size.
    names: HashMap<String, (String, usize)>,
    bytes: usize,
    sets: BTreeMap<String, AddressSet>,
    /// It has published once, so a name that it lacks does not exist.
    synced: bool,
}

impl Holdings {
    fn forget(&mut self, name: &str) {
        self.bytes -= self.names.remove(name).map_or(0, |(_, bytes)| bytes);
    }

    fn hold(&mut self, name: &str, set: &AddressSet) {
        for (index, alias) in [name]
            .into_iter()
            .chain(set.aliases.iter().map(String::as_str))
            .enumerate()
        {
            self.forget(alias);
            let bytes = 2 * alias.len()
                + if index == 0 {
                    size_of_val(&set.addresses[..])
                } else {
                    0
                };
            self.bytes += bytes;
            self.names
                .insert(alias.to_owned(), (name.to_owned(), bytes));
        }
    }
}

/// The address sets of all pipelines. A name belongs to one of them.
pub struct Registry {
    pipelines: Mutex<BTreeMap<String, Holdings>>,
    changed: watch::Sender<()>,
    purpose: Use,
}

impl Registry {
    pub fn new(purpose: Use) -> Self {
        Self {
            pipelines: Mutex::default(),
            changed: watch::channel(()).0,
            purpose,
        }
    }

    pub fn is_served(&self) -> bool {
        self.purpose == Use::Served
    }

    pub(super) fn is_previewed(&self) -> bool {
        self.purpose == Use::Previewed
    }

    /// Until `pipeline` has published, no client is told that a name does not exist.
    pub fn expect(&self, pipeline: &str) {
        self.pipelines
            .lock()
            .entry(pipeline.to_owned())
            .or_default();
    }

    pub fn release(&self, pipeline: &str) {
        self.pipelines.lock().remove(pipeline);
        self.changed.send_replace(());
    }

    pub(super) fn claim(
        &self,
        pipeline: &str,
        name: &str,
        set: &AddressSet,
    ) -> Result<(), Refusal> {
        let mut pipelines = self.pipelines.lock();
        for name in [name]
            .into_iter()
            .chain(set.aliases.iter().map(String::as_str))
        {
            if name.is_empty() || name.len() > 512 || !name.chars().all(|c| c.is_ascii_graphic()) {
                return Err(Refusal::invalid(format!(
                    "{:?} is not a name that a client can dial",
                    text::message(name)
                )));
            }
            if let Some((other, _)) = pipelines
                .iter()
                .find(|(other, holdings)| *other != pipeline && holdings.names.contains_key(name))
            {
                return Err(Refusal::conflict(format!(
                    "the xDS name {name:?} belongs to the pipeline {other:?}"
                )));
            }
        }
        let ours = pipelines.entry(pipeline.to_owned()).or_default();
        let new_names = set
            .aliases
            .iter()
            .map(String::as_str)
            .chain([name])
            .filter(|name| !ours.names.contains_key(*name))
            .count();
        if ours.names.len() + new_names > limits::ADDRESS_SET_NAMES_PER_PIPELINE {
            return Err(Refusal::limit(format!(
                "over the limit of {} xDS names for one pipeline",
                limits::ADDRESS_SET_NAMES_PER_PIPELINE
            )));
        }
        if ours.bytes - ours.names.get(name).map_or(0, |(_, bytes)| *bytes)
            + size_of_val(&set.addresses[..])
            > limits::ADDRESS_SET_BYTES_PER_PIPELINE
        {
            let limit = text::size(limits::ADDRESS_SET_BYTES_PER_PIPELINE);
            return Err(Refusal::limit(format!(
                "over the limit of {limit} of address sets for one pipeline"
            )));
        }
        ours.hold(name, set);
        Ok(())
    }

    /// Gives up the claims that a lost instance made and never committed.
    pub(super) fn reset_claims(&self, pipeline: &str) {
        if let Some(ours) = self.pipelines.lock().get_mut(pipeline) {
            let sets = std::mem::take(&mut ours.sets);
            (ours.names, ours.bytes) = (HashMap::new(), 0);
            sets.iter().for_each(|(name, set)| ours.hold(name, set));
            ours.sets = sets;
        }
    }

    pub(super) fn published(&self, pipeline: &str) -> BTreeSet<String> {
        self.pipelines
            .lock()
            .get(pipeline)
            .map(|ours| ours.sets.keys().cloned().collect())
            .unwrap_or_default()
    }

    pub(super) fn commit(&self, pipeline: &str, changes: BTreeMap<String, Option<AddressSet>>) {
        let mut pipelines = self.pipelines.lock();
        let ours = pipelines.entry(pipeline.to_owned()).or_default();
        for (name, set) in changes {
            for alias in ours
                .sets
                .remove(&name)
                .into_iter()
                .flat_map(|old| old.aliases)
                .chain([name.clone()])
            {
                if ours
                    .names
                    .get(&alias)
                    .is_some_and(|(leads_to, _)| *leads_to == name)
                {
                    ours.forget(&alias);
                }
            }
            if let Some(set) = set {
                ours.hold(&name, &set);
                ours.sets.insert(name, set);
            }
        }
        ours.synced = true;
        self.changed.send_replace(());
    }

    /// The sets of those `names` that exist. `None` while a pipeline that may yet publish one of the
    /// others has not synced: an answer without it would make a client drop what it has.
    fn lookup(&self, names: &BTreeSet<String>) -> Option<Vec<(String, Vec<SocketAddr>)>> {
        let pipelines = self.pipelines.lock();
        let find = |name: &String| {
            pipelines
                .values()
                .find_map(|holdings| holdings.sets.get(&holdings.names.get(name)?.0))
        };
        let found: Vec<_> = names
            .iter()
            .filter_map(|name| Some((name.clone(), find(name)?.addresses.clone())))
            .collect();
        (found.len() == names.len() || pipelines.values().all(|holdings| holdings.synced))
            .then_some(found)
    }
}
