//! `dedupe`: one request for each key and destination in a span of time.

use std::collections::{HashSet, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};

use informlet_plugin_shared_expressions::{Expression, Input, Scope};
use informlet_sdk::prelude::*;

use crate::record::{Key, Outgoing};

pub struct Dedupe {
    key: Expression,
    window: Duration,
    sent: HashSet<Key>,
    /// The same keys, each with the time of its request, the oldest first.
    by_age: VecDeque<(Time, Key)>,
}

impl Dedupe {
    pub fn new(key: Expression, window: Duration) -> Self {
        Self {
            key,
            window,
            sent: HashSet::new(),
            by_age: VecDeque::new(),
        }
    }

    /// A record has no key if the expression gives nothing or `null`. So a misspelt path does not
    /// make all records one.
    pub fn key_of(
        &self,
        cx: &Context,
        record: &Outgoing,
        destination: &impl Hash,
    ) -> Result<Option<Key>> {
        let output = self
            .key
            .output(&Scope::new(cx, &record.json, Input::Record)?)?;
        let text = output.map(|it| it.to_string()).filter(|it| it != "null");
        Ok(text.map(|text| {
            let mut hasher = DefaultHasher::new();
            (destination, text).hash(&mut hasher);
            hasher.finish()
        }))
    }

    pub fn was_sent(&mut self, key: Key, now: Time) -> bool {
        let has_expired = |(at, _): &mut (Time, Key)| now.since(*at) >= self.window;
        while let Some((_, expired)) = self.by_age.pop_front_if(has_expired) {
            self.sent.remove(&expired);
        }
        self.sent.contains(&key)
    }

    pub fn note_sent(&mut self, key: Key, now: Time) {
        if self.sent.insert(key) {
            self.by_age.push_back((now, key));
        }
    }
}
