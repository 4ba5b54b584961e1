//! Who has read what, filed so that a change finds its readers without meeting the others.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::Key;
use super::index::Term;
use crate::base::limits;
use crate::model::query::Query;

/// Whom a read is for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reader {
    /// No key: the flush, or a plugin whose reads are not tracked.
    Flush,
    Key(Key),
    /// The keys of a call whose plugin does not say which it reads for. They share one set of reads.
    Batch(u64),
}

/// Where in one watch a read is filed. A change looks only into the drawers that fit its object.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Drawer {
    /// With a digest of the key.
    Object(u64),
    Term(Term),
    /// With a digest of the name.
    Namespace(u64),
    Everything,
}

impl Drawer {
    pub fn of_object(key: &str) -> Self {
        Self::Object(xxh3_64(key.as_bytes()))
    }

    pub fn of_namespace(name: &str) -> Self {
        Self::Namespace(xxh3_64(name.as_bytes()))
    }
}

/// The query of a list. `None` for a read of all that fits its drawer.
pub(super) type Asked = Option<Arc<Query>>;

/// About what one read costs to keep, without its query.
const READ_BYTES: usize = 256;

#[derive(Default)]
struct Reads {
    filed: Vec<((usize, Drawer), Asked)>,
    bytes: usize,
}

#[derive(Default)]
pub(super) struct Readers {
    /// By the watch and the drawer.
    drawers: HashMap<(usize, Drawer), BTreeSet<(Reader, Asked)>>,
    by_reader: HashMap<Reader, Reads>,
    batches: HashMap<u64, BTreeSet<Key>>,
    /// The batch of each key's last call, and then of its last replay.
    batches_of: HashMap<Key, [Option<u64>; 2]>,
    next_batch: u64,
    /// Of all reads.
    pub bytes: usize,
}

impl Readers {
    pub fn in_drawer(
        &self,
        watch: usize,
        drawer: Drawer,
    ) -> impl Iterator<Item = &(Reader, Asked)> {
        self.drawers.get(&(watch, drawer)).into_iter().flatten()
    }

    pub fn count_in(&self, watch: usize, drawer: Drawer) -> usize {
        self.drawers.get(&(watch, drawer)).map_or(0, BTreeSet::len)
    }

    /// A reader that is over its limit counts as reading the whole watch.
    pub fn file(&mut self, reader: &Reader, watch: usize, drawer: Drawer, asked: &Asked) {
        let reads = self.by_reader.entry(reader.clone()).or_default();
        let keys = match reader {
            Reader::Batch(batch) => self.batches.get(batch).map_or(0, BTreeSet::len),
            Reader::Flush | Reader::Key(_) => 1,
        };
        let bytes = READ_BYTES + asked.as_ref().map_or(0, |query| query.text_len());
        let (place, asked) = if reads.bytes + bytes <= keys * limits::READ_BYTES_PER_KEY {
            ((watch, drawer), asked.clone())
        } else {
            ((watch, Drawer::Everything), None)
        };
        let entries = self.drawers.entry(place).or_default();
        if entries.insert((reader.clone(), asked.clone())) {
            reads.filed.push((place, asked));
            reads.bytes += bytes;
            self.bytes += bytes;
        }
    }

    /// The keys that `reader` stands for.
    pub fn keys_of<'a>(&'a self, reader: &'a Reader) -> impl Iterator<Item = &'a Key> {
        let (key, batch) = match reader {
            Reader::Flush => (None, None),
            Reader::Key(key) => (Some(key), None),
            Reader::Batch(batch) => (None, self.batches.get(batch)),
        };
        key.into_iter().chain(batch.into_iter().flatten())
    }

    pub fn stands_for(&self, reader: &Reader, key: &Key) -> bool {
        match reader {
            Reader::Flush => false,
            Reader::Key(own) => own == key,
            Reader::Batch(batch) => self.batches.get(batch).is_some_and(|it| it.contains(key)),
        }
    }

    pub fn begin_batch(&mut self, keys: BTreeSet<Key>, is_replay: bool) -> Reader {
        let batch = self.next_batch;
        self.next_batch += 1;
        for key in &keys {
            let batches = self.batches_of.entry(key.clone()).or_default();
            if let Some(earlier) = batches[usize::from(is_replay)].replace(batch) {
                self.leave_batch(key, earlier);
            }
        }
        self.batches.insert(batch, keys);
        Reader::Batch(batch)
    }

    fn leave_batch(&mut self, key: &Key, batch: u64) {
        let keys = self.batches.get_mut(&batch).expect("a key is in its batch");
        keys.remove(key);
        if keys.is_empty() {
            self.batches.remove(&batch);
            self.unfile(Reader::Batch(batch));
        }
    }

    fn unfile(&mut self, reader: Reader) {
        let reads = self.by_reader.remove(&reader).unwrap_or_default();
        self.bytes -= reads.bytes;
        for (place, asked) in reads.filed {
            let entries = self.drawers.get_mut(&place).expect("it was filed there");
            entries.remove(&(reader.clone(), asked));
            if entries.is_empty() {
                self.drawers.remove(&place);
            }
        }
    }

    /// Forgets all that was read for `key`.
    pub fn forget(&mut self, key: &Key) {
        // `remove` hashes the key even if the map is empty, as it is unless the plugin reconciles.
        if !self.by_reader.is_empty() {
            self.unfile(Reader::Key(key.clone()));
        }
        if !self.batches_of.is_empty() {
            for batch in self.batches_of.remove(key).into_iter().flatten().flatten() {
                self.leave_batch(key, batch);
            }
        }
    }

    /// How many reads are kept.
    pub fn len(&self) -> usize {
        self.drawers.values().map(BTreeSet::len).sum()
    }
}
