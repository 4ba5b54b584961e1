//! Address sets, each the union of what several objects add to it, and their two outputs: xDS and
//! a Prometheus `file_sd` file. An event costs only as much as its own object's addresses.

mod syntax;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use informlet_sdk::prelude::*;

pub use syntax::{Port, address, dial_names, is_dns_label, without_cluster_suffix};

/// What a set is called.
#[derive(PartialEq)]
pub struct Target {
    /// Identifies the set, and is what records and the file call it.
    pub name: String,
    pub namespace: String,
    /// The names that gRPC clients may dial, best first. The set is not served under one that
    /// another set has claimed.
    pub dial_names: Vec<String>,
}

/// The addresses that one object adds to one set.
#[derive(PartialEq)]
pub struct Contribution {
    pub target: Rc<Target>,
    pub addresses: Vec<Rc<str>>,
}

/// One set, and how it has changed since the last flush.
pub struct Set {
    target: Rc<Target>,
    /// The target's dial names, less those that another set has claimed.
    dial_names: Vec<String>,
    /// Each address, and how many times it has been contributed.
    counts: BTreeMap<Rc<str>, usize>,
    /// The addresses gained since the last flush. It stays empty while the set is new, since every
    /// address of a new set counts as added.
    added: BTreeSet<Rc<str>>,
    /// The addresses lost since the last flush.
    removed: BTreeSet<Rc<str>>,
    /// One for each contribution, plus one if the configuration names the set. At zero, the next
    /// flush deletes the set.
    references: usize,
    is_new: bool,
    /// A new set whose addresses are not known. It is in no output, where it would pass for empty.
    is_withheld: bool,
    /// Whether the set is in `Sets::dirty`. The flag saves each event a search there.
    is_dirty: bool,
}

impl Set {
    /// A set that exists only while some object contributes to it.
    fn discovered(target: Rc<Target>, dial_names: Vec<String>) -> Self {
        Self {
            target,
            dial_names,
            counts: BTreeMap::new(),
            added: BTreeSet::new(),
            removed: BTreeSet::new(),
            references: 0,
            is_new: true,
            is_withheld: false,
            is_dirty: false,
        }
    }

    /// A set that the configuration names. The first flush reports it even if it is empty.
    fn configured(target: Rc<Target>, dial_names: Vec<String>) -> Self {
        Self {
            references: 1,
            is_dirty: true,
            ..Self::discovered(target, dial_names)
        }
    }

    pub fn name(&self) -> &str {
        &self.target.name
    }

    /// Whether this instance has yet to report the set.
    pub fn is_new(&self) -> bool {
        self.is_new
    }

    /// All the set's addresses, sorted.
    pub fn addresses(&self) -> impl ExactSizeIterator<Item = &str> {
        self.counts.keys().map(Rc::as_ref)
    }

    /// The addresses gained since the last flush, sorted. For a new set, that is all of them.
    pub fn added(&self) -> impl Iterator<Item = &str> {
        let all_if_new = self.is_new.then(|| self.addresses()).into_iter().flatten();
        all_if_new.chain(self.added.iter().map(Rc::as_ref))
    }

    /// The addresses lost since the last flush, sorted.
    pub fn removed(&self) -> impl Iterator<Item = &str> {
        self.removed.iter().map(Rc::as_ref)
    }

    fn is_in_use(&self) -> bool {
        self.references > 0 && !self.is_withheld
    }

    /// Whether a flush has anything to report. A set that came and went between two has nothing.
    fn has_changed(&self) -> bool {
        if self.is_new {
            return self.is_in_use();
        }
        !self.is_in_use() || !self.added.is_empty() || !self.removed.is_empty()
    }

    fn mark_dirty(&mut self, dirty: &mut BTreeSet<String>) {
        if !self.is_dirty {
            self.is_dirty = true;
            dirty.insert(self.target.name.clone());
        }
    }

    fn mark_flushed(&mut self) {
        self.is_new = false;
        self.is_dirty = false;
        self.added.clear();
        self.removed.clear();
    }

    fn add_contribution(&mut self, addresses: &[Rc<str>]) {
        self.references += 1;
        for address in addresses {
            let count = self.counts.entry(address.clone()).or_default();
            *count += 1;
            if *count == 1 && !self.is_new {
                // An address that left and came back between two flushes is no change.
                let came_back = self.removed.remove(address);
                if !came_back {
                    self.added.insert(address.clone());
                }
            }
        }
    }

    fn remove_contribution(&mut self, addresses: &[Rc<str>]) {
        self.references -= 1;
        for address in addresses {
            let count = self
                .counts
                .get_mut(address)
                .expect("a contribution's addresses are in its set");
            *count -= 1;
            if *count > 0 {
                continue;
            }
            self.counts.remove(address);
            // An address that no flush has reported needs no report of its removal.
            let was_unreported = self.is_new || self.added.remove(address);
            if !was_unreported {
                self.removed.insert(address.clone());
            }
        }
    }

    /// Serves the set over xDS, or withdraws it if it is no longer in use.
    fn publish(&self, cx: &mut Context) -> Result<()> {
        let Some((name, aliases)) = self.dial_names.split_first() else {
            return Ok(());
        };
        if !self.is_in_use() {
            return cx.withdraw(name);
        }
        let options = PublishOptions::new().aliases(aliases);
        cx.publish_with(name, self.addresses(), &options)
    }
}

/// The contributions of one watch's objects, by key.
type ContributionsByKey = HashMap<Box<str>, Box<[Contribution]>>;

/// All the sets of a pipeline.
pub struct Sets {
    /// By name. Comparing strings is slow in Wasm, so the large maps that each event searches are
    /// hash maps.
    sets: HashMap<String, Set>,
    /// The names of the sets that an event has touched since the last flush.
    dirty: BTreeSet<String>,
    /// By watch name.
    contributions: BTreeMap<String, ContributionsByKey>,
    /// The dial names of the configured sets, which no discovered set may take.
    claimed: BTreeSet<String>,
    /// The names of the sets that are not served, because another pipeline serves one of their
    /// dial names.
    conflicted: BTreeSet<String>,
    file: Option<String>,
    /// False when the next flush must write the file even if no set has changed.
    file_is_written: bool,
}

impl Sets {
    /// `targets` are the configured ones, and their names must differ. Each has a set for as long
    /// as the plugin runs. Any other target has a set only while some object contributes to it.
    pub fn new(targets: &[Rc<Target>], file: Option<String>, watches: &mut Watches) -> Self {
        if file.is_some() {
            watches.needs(Grant::Dir);
        }
        // A target's own name is reserved for it. Any other dial name goes to the first target that
        // lists it.
        let mut claimed: BTreeSet<String> =
            targets.iter().map(|target| target.name.clone()).collect();
        let mut sets = HashMap::new();
        for target in targets {
            let mut dial_names = target.dial_names.clone();
            dial_names.retain(|name| *name == target.name || claimed.insert(name.clone()));
            // Put the target's own name first, and once: the others are published as its aliases.
            dial_names.sort_by_key(|name| *name != target.name);
            dial_names.dedup();
            sets.insert(
                target.name.clone(),
                Set::configured(target.clone(), dial_names),
            );
        }
        let dirty = sets.keys().cloned().collect();
        Self {
            sets,
            dirty,
            contributions: BTreeMap::new(),
            claimed,
            conflicted: BTreeSet::new(),
            file,
            file_is_written: false,
        }
    }

    /// Replaces all that the event's object contributes to any set with `new`.
    pub fn replace(&mut self, cx: &Context, new: Vec<Contribution>) {
        self.replace_of(cx.watch(), cx.key(), new);
    }

    /// The same for any object, by its watch and key.
    pub fn replace_of(&mut self, watch: &str, key: &str, new: Vec<Contribution>) {
        // Here and below, `get_mut` comes before `entry`, whose key would cost an allocation.
        let by_key = match self.contributions.get_mut(watch) {
            Some(by_key) => by_key,
            None => self.contributions.entry(watch.to_owned()).or_default(),
        };
        let is_unchanged = match by_key.get(key) {
            Some(old) => **old == *new,
            None => new.is_empty(),
        };
        if is_unchanged {
            return;
        }
        // Add before removing, so that an address in both the old and the new never leaves its set.
        for Contribution { target, addresses } in &new {
            let set = match self.sets.get_mut(&target.name) {
                Some(set) => set,
                None => {
                    let mut unclaimed = target.dial_names.clone();
                    unclaimed.retain(|name| !self.claimed.contains(name));
                    let set = Set::discovered(target.clone(), unclaimed);
                    self.sets.entry(target.name.clone()).or_insert(set)
                }
            };
            set.add_contribution(addresses);
            set.mark_dirty(&mut self.dirty);
        }
        let old = if new.is_empty() {
            by_key.remove(key)
        } else {
            by_key.insert(key.into(), new.into())
        };
        for Contribution { target, addresses } in old.unwrap_or_default() {
            let set = self
                .sets
                .get_mut(&target.name)
                .expect("a set outlives its contributions");
            set.remove_contribution(&addresses);
            set.mark_dirty(&mut self.dirty);
        }
    }

    /// Keeps a configured set out of every output, or lets it in. One that has been reported stays in.
    pub fn withhold(&mut self, name: &str, is_withheld: bool) {
        if let Some(set) = self.sets.get_mut(name).filter(|set| set.is_new) {
            set.is_withheld = is_withheld;
            set.mark_dirty(&mut self.dirty);
        }
    }

    /// Calls `report` with each set that is new or has changed, and updates xDS and the file.
    pub fn flush(
        &mut self,
        cx: &mut Context,
        report: impl Fn(&mut Context, &Set) -> Result<()>,
    ) -> Result<()> {
        let mut any_changed = false;
        for name in &self.dirty {
            let set = &self.sets[name];
            if set.has_changed() {
                any_changed = true;
                report(cx, set)?;
            }
        }
        let conflicted = if cx.pipeline().allows(Grant::Xds) {
            self.publish(cx)?
        } else {
            BTreeSet::new()
        };
        if let Some(file) = &self.file
            && (any_changed || !self.file_is_written)
        {
            cx.write_file(file, self.file_sd()?)?;
        }

        // The host drops the records of a failed flush, and the retry must report the same changes.
        // So the state changes only here, where nothing can fail any more.
        self.file_is_written = true;
        self.conflicted = conflicted;
        self.clear_dirty();
        Ok(())
    }

    /// Forgets the changes that have been reported, and deletes the sets that are no longer in use.
    fn clear_dirty(&mut self) {
        for name in std::mem::take(&mut self.dirty) {
            match self.sets.get_mut(&name) {
                Some(set) if set.is_withheld => set.is_dirty = false,
                Some(set) if set.is_in_use() => set.mark_flushed(),
                _ => {
                    self.sets.remove(&name);
                }
            }
        }
    }

    /// Publishes each set that has changed or was in conflict, and returns the names of those that
    /// are in conflict now. A conflict holds up no other set. It is retried every second, since the
    /// dial name may be moving from the other pipeline to this one.
    fn publish(&self, cx: &mut Context) -> Result<BTreeSet<String>> {
        let mut conflicted = BTreeSet::new();
        for name in self.dirty.union(&self.conflicted) {
            let set = &self.sets[name];
            let was_conflicted = self.conflicted.contains(name);
            if !set.has_changed() && !was_conflicted {
                continue;
            }
            match set.publish(cx) {
                Ok(()) => {
                    if was_conflicted && set.is_in_use() {
                        log::info(format!("{name} is served"));
                    }
                }
                Err(error) if error.code() == Some("conflict") => {
                    if !was_conflicted {
                        log::warn(format!("{name} is not served: {error}"));
                    }
                    conflicted.insert(name.clone());
                    cx.requeue_after(Duration::from_secs(1));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(conflicted)
    }

    /// The sets as Prometheus `file_sd` JSON, sorted by name.
    fn file_sd(&self) -> Result<String> {
        #[derive(Serialize)]
        struct Group<'a> {
            targets: Vec<&'a str>,
            labels: Labels<'a>,
        }
        #[derive(Serialize)]
        struct Labels<'a> {
            target: &'a str,
            namespace: &'a str,
        }
        let mut groups: Vec<_> = self
            .sets
            .values()
            .filter(|set| set.is_in_use())
            .map(|set| Group {
                targets: set.addresses().collect(),
                labels: Labels {
                    target: set.name(),
                    namespace: &set.target.namespace,
                },
            })
            .collect();
        groups.sort_by_key(|group| group.labels.target);
        Ok(serde_json::to_string_pretty(&groups)? + "\n")
    }
}
