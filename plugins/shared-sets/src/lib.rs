//! Address sets, each the union of what several objects add to it, and their two outputs: xDS and
//! a Prometheus `file_sd` file. An event costs only as much as its own object's addresses.

mod spelling;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use informlet_sdk::prelude::*;

pub use spelling::{Port, address, dial_names, is_dns_label, without_cluster_suffix};

/// What a set is called.
#[derive(PartialEq)]
pub struct Target {
    /// In records and in the file.
    pub label: String,
    pub namespace: String,
    /// What gRPC clients may dial, best first. One that another set has is left out.
    pub dial_names: Vec<String>,
}

/// What one object adds to one set.
#[derive(PartialEq)]
pub struct Share {
    pub target: Rc<Target>,
    pub addresses: Vec<Rc<str>>,
}

/// One set, and how it has changed since the last flush.
pub struct Set {
    target: Rc<Target>,
    /// The dial names that this set got.
    names: Vec<String>,
    /// How many shares hold each address.
    counts: BTreeMap<Rc<str>, usize>,
    /// Empty while the set is new, when all are added.
    added: BTreeSet<Rc<str>>,
    removed: BTreeSet<Rc<str>>,
    /// Its shares, plus one if it is configured. With none, the set ends at the next flush.
    holders: usize,
    is_new: bool,
    is_touched: bool,
}

impl Set {
    fn new(target: Rc<Target>, names: Vec<String>, holders: usize) -> Self {
        Self {
            target,
            names,
            counts: BTreeMap::new(),
            added: BTreeSet::new(),
            removed: BTreeSet::new(),
            holders,
            is_new: true,
            is_touched: holders > 0,
        }
    }

    pub fn label(&self) -> &str {
        &self.target.label
    }

    /// Whether this instance has yet to report the set.
    pub fn is_new(&self) -> bool {
        self.is_new
    }

    /// Sorted, as are `added` and `removed`.
    pub fn addresses(&self) -> impl ExactSizeIterator<Item = &str> {
        self.counts.keys().map(|address| &**address)
    }

    pub fn added(&self) -> impl Iterator<Item = &str> {
        let all = self.is_new.then(|| self.addresses());
        (all.into_iter().flatten()).chain(self.added.iter().map(|address| &**address))
    }

    pub fn removed(&self) -> impl Iterator<Item = &str> {
        self.removed.iter().map(|address| &**address)
    }

    fn has_news(&self) -> bool {
        match self.is_new {
            true => self.holders > 0,
            false => self.holders == 0 || !self.added.is_empty() || !self.removed.is_empty(),
        }
    }

    fn touch(&mut self, touched: &mut BTreeSet<String>) {
        if !std::mem::replace(&mut self.is_touched, true) {
            touched.insert(self.target.label.clone());
        }
    }

    fn hold(&mut self, addresses: &[Rc<str>]) {
        self.holders += 1;
        for address in addresses {
            let count = self.counts.entry(address.clone()).or_default();
            *count += 1;
            if *count == 1 && !self.is_new && !self.removed.remove(address) {
                self.added.insert(address.clone());
            }
        }
    }

    fn release(&mut self, addresses: &[Rc<str>]) {
        self.holders -= 1;
        for address in addresses {
            let count = self
                .counts
                .get_mut(address)
                .expect("a share's addresses are in its set");
            *count -= 1;
            if *count == 0 {
                self.counts.remove(address);
                if !self.is_new && !self.added.remove(address) {
                    self.removed.insert(address.clone());
                }
            }
        }
    }

    fn publish(&self, cx: &mut Context) -> Result<()> {
        match self.names.split_first() {
            None => Ok(()),
            Some((name, _)) if self.holders == 0 => cx.withdraw(name),
            Some((name, aliases)) => cx.publish_with(
                name,
                self.addresses(),
                &PublishOptions::new().aliases(aliases),
            ),
        }
    }
}

/// All the sets of a pipeline.
pub struct Sets {
    /// By label. Comparing text is slow in Wasm, so what each event looks up is hashed.
    sets: HashMap<String, Set>,
    /// The labels of the sets that an event has touched since the last flush.
    touched: BTreeSet<String>,
    /// By watch, then key.
    shares: BTreeMap<String, HashMap<Box<str>, Box<[Share]>>>,
    /// The dial names of the configured sets.
    claimed: BTreeSet<String>,
    unserved: BTreeSet<String>,
    file: Option<String>,
    file_is_written: bool,
}

impl Sets {
    /// `targets`, whose labels differ, have a set for good. Any other has one while it has a share.
    pub fn new(targets: &[Rc<Target>], file: Option<String>, watches: &mut Watches) -> Self {
        if file.is_some() {
            watches.needs(Grant::Dir);
        }
        // A name that is some target's label goes to that target, wherever it is in the list.
        let mut claimed: BTreeSet<String> =
            targets.iter().map(|target| target.label.clone()).collect();
        let mut sets = HashMap::new();
        for target in targets {
            let mut names = target.dial_names.clone();
            names.retain(|name| *name == target.label || claimed.insert(name.clone()));
            names.sort_by_key(|name| *name != target.label);
            names.dedup();
            sets.insert(target.label.clone(), Set::new(target.clone(), names, 1));
        }
        let touched = sets.keys().cloned().collect();
        Self {
            sets,
            touched,
            shares: BTreeMap::new(),
            claimed,
            unserved: BTreeSet::new(),
            file,
            file_is_written: false,
        }
    }

    /// Makes `shares` all that the event's object adds to any set.
    pub fn replace(&mut self, cx: &Context, shares: Vec<Share>) {
        // A resync mends a file that someone else has changed.
        self.file_is_written &= cx.cause() != Cause::Resync;
        let of_watch = match self.shares.get_mut(cx.watch()) {
            Some(of_watch) => of_watch,
            None => self.shares.entry(cx.watch().to_owned()).or_default(),
        };
        if of_watch.get(cx.key()).map_or(&[][..], |old| old) == shares {
            return;
        }
        for Share { target, addresses } in &shares {
            let set = match self.sets.get_mut(&target.label) {
                Some(set) => set,
                None => {
                    let mut free = target.dial_names.clone();
                    free.retain(|name| !self.claimed.contains(name));
                    let set = Set::new(target.clone(), free, 0);
                    self.sets.entry(target.label.clone()).or_insert(set)
                }
            };
            set.hold(addresses);
            set.touch(&mut self.touched);
        }
        let old = match shares.is_empty() {
            true => of_watch.remove(cx.key()),
            false => of_watch.insert(cx.key().into(), shares.into()),
        };
        for Share { target, addresses } in old.unwrap_or_default() {
            let set = (self.sets.get_mut(&target.label)).expect("a share keeps its set");
            set.release(&addresses);
            set.touch(&mut self.touched);
        }
    }

    /// Calls `report` with each set that is new or has changed, and publishes it.
    pub fn flush(
        &mut self,
        cx: &mut Context,
        report: impl Fn(&mut Context, &Set) -> Result<()>,
    ) -> Result<()> {
        let mut any_news = false;
        for set in self
            .touched
            .iter()
            .map(|label| &self.sets[label])
            .filter(|set| set.has_news())
        {
            any_news = true;
            report(cx, set)?;
        }
        let unserved = match cx.pipeline().allows(Grant::Xds) {
            true => self.publish(cx)?,
            false => BTreeSet::new(),
        };
        if let Some(file) = &self.file
            && (any_news || !self.file_is_written)
        {
            cx.write_file(file, self.file_sd()?)?;
        }

        // The host drops the records of a failed flush, so nothing is forgotten before this point.
        (self.file_is_written, self.unserved) = (true, unserved);
        for label in std::mem::take(&mut self.touched) {
            match self.sets.get_mut(&label) {
                Some(set) if set.holders > 0 => {
                    (set.is_new, set.is_touched) = (false, false);
                    set.added.clear();
                    set.removed.clear();
                }
                _ => drop(self.sets.remove(&label)),
            }
        }
        Ok(())
    }

    /// Returns the labels of the sets that another pipeline has a name of. They hold up no other
    /// set, and are tried again, since the name may be on its way from that pipeline to this.
    fn publish(&self, cx: &mut Context) -> Result<BTreeSet<String>> {
        let mut unserved = BTreeSet::new();
        for label in self.touched.union(&self.unserved) {
            let (set, was_unserved) = (&self.sets[label], self.unserved.contains(label));
            if !set.has_news() && !was_unserved {
                continue;
            }
            match set.publish(cx) {
                Err(error) if error.code() == Some("conflict") => {
                    if !was_unserved {
                        log::warn(format!("{label} is not served: {error}"));
                    }
                    unserved.insert(label.clone());
                    cx.requeue_after(Duration::from_secs(1));
                }
                Ok(()) if was_unserved && set.holders > 0 => {
                    log::info(format!("{label} is served"))
                }
                published => published?,
            }
        }
        Ok(unserved)
    }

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
        let mut groups: Vec<_> = (self.sets.values().filter(|set| set.holders > 0))
            .map(|set| Group {
                targets: set.addresses().collect(),
                labels: Labels {
                    target: set.label(),
                    namespace: &set.target.namespace,
                },
            })
            .collect();
        groups.sort_by_key(|group| group.labels.target);
        Ok(serde_json::to_string_pretty(&groups)? + "\n")
    }
}
