//! What became of a pipeline's last events, and how its requests were answered.
//!
//! It holds keys, ids and statuses, and no object, so its size does not depend on the cluster's.

mod entry;
mod gists;
mod sent;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::SystemTime;

pub use entry::{About, Ending, Entry, Fault, Notes};
use gists::Gists;
pub use sent::{CallNotes, Sent, SentFor, Status};

use super::GrantName;
use crate::base::limits;
use crate::engine::queue::{Event, Gist, Key, Loss, Watch};

/// About what an entry takes, with its notes.
const ENTRY_BYTES: usize = 512;

pub struct History {
    watches: Arc<[Watch]>,
    /// The oldest first.
    entries: VecDeque<Entry>,
    /// It has every outcome after this time.
    since: SystemTime,
    /// For each event whose call has ended, and which is not settled yet.
    unsettled: HashMap<Key, Notes>,
    gists: Gists,
    counts: BTreeMap<GrantName, BTreeMap<Status, u64>>,
}

impl History {
    pub fn new(watches: &Arc<[Watch]>, now: SystemTime) -> Self {
        Self {
            watches: watches.clone(),
            entries: VecDeque::new(),
            since: now,
            unsettled: HashMap::new(),
            gists: Gists::default(),
            counts: BTreeMap::new(),
        }
    }

    /// Goes on from the history of the pipeline that this one replaces, which is left with none.
    pub fn take_over(&mut self, earlier: &mut Self) {
        std::mem::swap(self, earlier);
        std::mem::swap(&mut self.watches, &mut earlier.watches);
        self.unsettled.clear();
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter()
    }

    /// The entries of the watch of this name, each with its key, the newest first.
    pub fn of_watch<'a>(&'a self, name: &'a str) -> impl Iterator<Item = (&'a str, &'a Entry)> {
        self.entries.iter().rev().filter_map(move |entry| {
            let (watch, key) = entry.watch_and_key()?;
            (watch == name).then_some((key, entry))
        })
    }

    /// About what it takes.
    pub fn bytes(&self) -> usize {
        self.entries.len() * ENTRY_BYTES
    }

    pub fn since(&self) -> SystemTime {
        self.since
    }

    /// How many requests and messages have got each status, by grant.
    pub fn counts(&self) -> &BTreeMap<GrantName, BTreeMap<Status, u64>> {
        &self.counts
    }

    pub fn notes_of(&self, gist: Gist) -> Option<&Notes> {
        self.gists.get(gist)
    }

    /// Keeps what the call with `events` has noted, until each of them is settled.
    pub fn note_call(&mut self, events: &[Event], notes: CallNotes, now: SystemTime) {
        let mut of_flush = Notes::default();
        for (index, reason) in notes.skipped {
            self.unsettled(&events[index]).skipped = Some(reason);
        }
        for (sent_for, sent) in notes.sent {
            self.count(&sent);
            let indices = match sent_for {
                SentFor::Event(index) => {
                    self.unsettled(&events[index]).add(sent);
                    continue;
                }
                SentFor::Events(indices) => indices,
                SentFor::Call => (0..events.len()).collect(),
            };
            for index in &indices {
                let notes = self.unsettled(&events[*index]);
                notes.add(sent.clone());
                notes.is_shared = indices.len() > 1;
            }
            if indices.is_empty() {
                of_flush.add(sent);
            }
        }
        if !of_flush.is_empty() {
            self.add(About::Flush, Ending::Done, of_flush, now);
        }
    }

    fn unsettled(&mut self, event: &Event) -> &mut Notes {
        self.unsettled.entry(event.key.clone()).or_default()
    }

    fn count(&mut self, sent: &Sent) {
        if !self.counts.contains_key(&sent.grant) {
            self.counts.insert(sent.grant.clone(), BTreeMap::new());
        }
        let statuses = self.counts.get_mut(&sent.grant).expect("it was added");
        *statuses.entry(sent.status).or_default() += 1;
    }

    /// Takes what was noted for an event.
    pub fn take_notes(&mut self, event: &Event) -> Notes {
        // Most pipelines send nothing, and need not hash each key.
        if self.unsettled.is_empty() {
            return Notes::default();
        }
        self.unsettled.remove(&event.key).unwrap_or_default()
    }

    /// For the key to remember an event with these notes by.
    pub fn gist_of(&mut self, notes: &Notes) -> Gist {
        self.gists.number_of(notes)
    }

    pub fn settle(&mut self, event: &Event, ending: Ending, now: SystemTime) {
        let notes = self.take_notes(event);
        self.add(About::event(event), ending, notes, now);
    }

    pub fn add(&mut self, about: About, ending: Ending, notes: Notes, at: SystemTime) {
        if self.entries.len() == limits::HISTORY_ENTRIES
            && let Some(oldest) = self.entries.pop_front()
        {
            self.since = oldest.at;
        }
        self.entries.push_back(Entry {
            at,
            watches: self.watches.clone(),
            about,
            ending,
            notes,
        });
    }

    /// If the last entry has the same key and kind of loss, this adds to its count. Otherwise one busy object
    /// would fill the history.
    pub fn note_lost(&mut self, key: Option<Key>, loss: Loss, count: usize, now: SystemTime) {
        if let Some(last) = self.entries.back_mut()
            && let About::Changes {
                key: of_last,
                count: earlier,
            } = &mut last.about
            && (&*of_last, last.ending) == (&key, Ending::Lost(loss))
        {
            (*earlier, last.at) = (*earlier + count, now);
            return;
        }
        let about = About::Changes { key, count };
        self.add(about, Ending::Lost(loss), Notes::default(), now);
    }
}
