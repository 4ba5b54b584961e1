//! The address sets that pipelines publish, and which pipeline has claimed each name.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Bound;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::followers::{Follower, Followers};
use crate::base::{limits, text};
use crate::effect::Refusal;
use crate::effect::claimant::{Claimant, dismissed};
use crate::engine::pipeline::AddressSet;

const NAME_BYTES: usize = 512;

/// A pipeline's hold on one name that clients can dial: the name of a set, or an alias of it.
struct Claim {
    /// The name of the set that it leads to.
    set: String,
    /// What it counts against the pipeline's limit.
    bytes: usize,
}

/// A committed set.
#[derive(Debug, PartialEq)]
pub struct Served {
    pub set: AddressSet,
    /// The server's encoding of the addresses, which all its clients share.
    pub encoded: OnceLock<Vec<u8>>,
}

/// One pipeline's part of the registry.
#[derive(Default)]
struct Publisher {
    /// The number of the oldest claimant that may still change anything here.
    oldest_claimant: u64,
    /// By name or alias. A name is claimed in the plugin's call, before its set is committed.
    claims: HashMap<String, Claim>,
    /// The sum over `claims`.
    bytes: usize,
    /// The names whose claim was made in a call that has not been committed.
    uncommitted: HashSet<String>,
    /// The committed sets, by name.
    sets: BTreeMap<String, Arc<Served>>,
    /// For each committed name or alias, the name of its set.
    served: BTreeMap<String, String>,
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
        self.uncommitted
            .extend(name_and_aliases(name, set).map(str::to_owned));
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

    /// Makes the claim on `name` what the committed sets need, which may be none.
    fn settle(&mut self, name: &str) {
        self.uncommitted.remove(name);
        match self.served.get(name).cloned() {
            Some(set) if set == name => {
                self.claim_name(name, name, address_bytes(&self.sets[name].set))
            }
            Some(set) => self.claim_name(name, &set, 0),
            None => self.give_up(name),
        }
    }

    /// Returns the names that may now lead to something else.
    fn commit(&mut self, changes: BTreeMap<String, Option<AddressSet>>) -> Vec<String> {
        // A set may have been staged with aliases that its last version lacks.
        let mut touched = Vec::new();
        for name in &self.uncommitted {
            if changes.contains_key(&self.claims[name].set) {
                touched.push(name.clone());
            }
        }
        for (set_name, set) in changes {
            if let Some(old) = self.sets.remove(&set_name) {
                for name in name_and_aliases(&set_name, &old.set) {
                    // Another set may have taken the name over.
                    if self.served.get(name) == Some(&set_name) {
                        self.served.remove(name);
                        touched.push(name.to_owned());
                    }
                }
            }
            if let Some(set) = set {
                for name in name_and_aliases(&set_name, &set) {
                    self.served.insert(name.to_owned(), set_name.clone());
                    touched.push(name.to_owned());
                }
                let encoded = OnceLock::new();
                self.sets
                    .insert(set_name, Arc::new(Served { set, encoded }));
            }
        }
        for name in &touched {
            self.settle(name);
        }
        touched
    }

    /// The committed set that a name or an alias leads to.
    fn find(&self, name: &str) -> Option<&Arc<Served>> {
        self.sets.get(self.served.get(name)?)
    }

    /// For `HOST:NUMBER`, a set that is served as `HOST:NAME` and has an address at that port. Some
    /// clients can dial only a number. It is no claim, so it takes a name from no one.
    fn find_by_port_number(&self, name: &str) -> Option<&Arc<Served>> {
        let (host, port) = name.rsplit_once(':')?;
        let port: u16 = port.parse().ok()?;
        let prefix = format!("{host}:");
        self.served
            .range::<str, _>((Bound::Included(prefix.as_str()), Bound::Unbounded))
            .take_while(|(name, _)| name.starts_with(&prefix))
            .map(|(_, set)| &self.sets[set])
            .find(|it| {
                it.set
                    .addresses
                    .iter()
                    .any(|address| address.port() == port)
            })
    }
}

/// What a name that a client dials leads to.
#[derive(Debug, PartialEq)]
pub enum Found {
    Addresses(Arc<Served>),
    /// No pipeline has it, but one that has not synced may yet publish it.
    NotYet,
    Nothing,
}

type Publishers = BTreeMap<String, Publisher>;

fn publisher_of<'a>(
    pipelines: &'a mut Publishers,
    claimant: &Claimant,
) -> Result<&'a mut Publisher, Refusal> {
    pipelines
        .get_mut(&*claimant.pipeline)
        .filter(|publisher| claimant.number >= publisher.oldest_claimant)
        .ok_or_else(dismissed)
}

/// The address sets of all pipelines. Each name belongs to one pipeline at most.
#[derive(Default)]
pub struct Registry {
    pipelines: Mutex<Publishers>,
    followers: Followers,
}

impl Registry {
    /// Announces a pipeline. Until it has committed, no client is told that a name does not exist.
    pub fn expect(&self, pipeline: &str) {
        self.join(pipeline);
    }

    /// Announces a new version of a pipeline.
    pub(super) fn join(&self, pipeline: &str) -> Claimant {
        let mut pipelines = self.pipelines.lock();
        let claimant = Claimant::new(pipeline);
        pipelines.entry(pipeline.to_owned()).or_insert(Publisher {
            oldest_claimant: claimant.number,
            ..Publisher::default()
        });
        claimant
    }

    /// Withdraws all sets and claims of a pipeline. None of its versions so far can make new ones.
    pub fn release(&self, pipeline: &str) {
        self.pipelines.lock().remove(pipeline);
        self.followers.wake_all();
    }

    /// Reserves `name` and the aliases of `set`. Clients see the set after `commit`.
    pub(super) fn claim(
        &self,
        claimant: &Claimant,
        name: &str,
        set: &AddressSet,
    ) -> Result<(), Refusal> {
        let mut pipelines = self.pipelines.lock();
        for name in name_and_aliases(name, set) {
            check_dialable(name)?;
            for (other, theirs) in pipelines.iter() {
                if **other != *claimant.pipeline && theirs.claims.contains_key(name) {
                    return Err(Refusal::conflict(format!(
                        "the xDS name {name:?} belongs to the pipeline {other:?}"
                    )));
                }
            }
        }
        let ours = publisher_of(&mut pipelines, claimant)?;
        ours.check_limits(name, set)?;
        ours.claim_set(name, set);
        Ok(())
    }

    /// Before each new instance: gives up the claims that a lost one made and never committed, and
    /// dismisses the pipeline's earlier versions.
    pub(super) fn reset_claims(&self, claimant: &Claimant) {
        if let Ok(ours) = publisher_of(&mut self.pipelines.lock(), claimant) {
            ours.oldest_claimant = claimant.number;
            for name in std::mem::take(&mut ours.uncommitted) {
                ours.settle(&name);
            }
        }
    }

    /// The names of the sets that the pipeline has committed.
    pub(super) fn published(&self, claimant: &Claimant) -> BTreeSet<String> {
        match publisher_of(&mut self.pipelines.lock(), claimant) {
            Ok(ours) => ours.sets.keys().cloned().collect(),
            Err(_) => BTreeSet::new(),
        }
    }

    /// Shows `changes` to clients, all at once. `None` removes the set of that name.
    pub(super) fn commit(
        &self,
        claimant: &Claimant,
        changes: BTreeMap<String, Option<AddressSet>>,
    ) -> Result<(), Refusal> {
        let mut pipelines = self.pipelines.lock();
        let ours = publisher_of(&mut pipelines, claimant)?;
        let touched = ours.commit(changes);
        let was_synced = std::mem::replace(&mut ours.synced, true);
        drop(pipelines);
        if was_synced {
            self.followers.wake_those_of(&touched);
        } else {
            // Any name that was not found yet may now be known not to exist.
            self.followers.wake_all();
        }
        Ok(())
    }

    /// It is woken whenever the answer of `lookup` for its names may have changed.
    pub fn follower(&self) -> Follower<'_> {
        self.followers.join()
    }

    /// What each of `names` leads to, all at one moment.
    ///
    /// `publishers` is the caller's memory of the pipeline that last served each name. If that one
    /// has withdrawn a name, the name is gone, whichever other pipeline has yet to sync.
    pub fn lookup<'a>(
        &self,
        names: &'a BTreeSet<String>,
        publishers: &mut HashMap<String, String>,
    ) -> Vec<(&'a str, Found)> {
        let pipelines = self.pipelines.lock();
        let all_have_synced = pipelines.values().all(|publisher| publisher.synced);
        let mut all = Vec::new();
        for name in names {
            let find_with = |find: for<'p> fn(&'p Publisher, &str) -> Option<&'p Arc<Served>>| {
                let mut pipelines = pipelines.iter();
                pipelines.find_map(|(pipeline, it)| Some((pipeline, find(it, name)?)))
            };
            let served =
                find_with(Publisher::find).or_else(|| find_with(Publisher::find_by_port_number));
            let last_publisher = publishers.get(name).and_then(|it| pipelines.get(it));
            let found = match served {
                Some((pipeline, set)) => {
                    publishers.insert(name.clone(), pipeline.clone());
                    Found::Addresses(set.clone())
                }
                None if all_have_synced || last_publisher.is_some_and(|it| it.synced) => {
                    Found::Nothing
                }
                None => Found::NotYet,
            };
            all.push((name.as_str(), found));
        }
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(aliases: &[&str]) -> AddressSet {
        AddressSet {
            addresses: Vec::new(),
            aliases: aliases.iter().map(|&alias| alias.to_owned()).collect(),
        }
    }

    fn commit_web(registry: &Registry, claimant: &Claimant) -> Result<(), Refusal> {
        registry.commit(claimant, [("web".to_owned(), Some(set(&[])))].into())
    }

    #[test]
    fn a_released_version_holds_nothing_even_if_its_name_comes_back() {
        let registry = Registry::default();
        let old = registry.join("a");
        registry.release("a");
        assert_eq!(registry.claim(&old, "web", &set(&[])), Err(dismissed()));
        assert_eq!(commit_web(&registry, &old), Err(dismissed()));
        // No client is kept waiting for it to sync.
        assert_eq!(
            registry.lookup(&["web".to_owned()].into(), &mut HashMap::new()),
            [("web", Found::Nothing)]
        );

        registry.expect("a");
        assert_eq!(commit_web(&registry, &old), Err(dismissed()));
    }

    #[test]
    fn a_version_may_commit_until_the_next_one_starts() {
        let registry = Registry::default();
        let [old, new] = ["a", "a"].map(|name| registry.join(name));
        assert_eq!(commit_web(&registry, &old), Ok(()));
        registry.reset_claims(&new);
        assert_eq!(commit_web(&registry, &old), Err(dismissed()));
    }

    #[test]
    fn an_alias_is_not_served_before_its_commit() {
        let registry = Registry::default();
        let claimant = registry.join("a");
        commit_web(&registry, &claimant).unwrap();
        registry.claim(&claimant, "web", &set(&["www"])).unwrap();
        assert_eq!(
            registry.lookup(&["www".to_owned()].into(), &mut HashMap::new()),
            [("www", Found::Nothing)]
        );
    }
}
