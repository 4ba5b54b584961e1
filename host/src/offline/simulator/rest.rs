//! Telling that a plugin never comes to rest, and which keys keep it busy.

use std::collections::BTreeMap;

use crate::base::text;
use crate::engine::pipeline::Shared;
use crate::engine::queue::Key;
use crate::supervisor::RunFailure;

/// How often a write may lead to another write.
const MOST_ROUNDS: usize = 200;
const MOST_CALLS_OF_A_KEY: usize = 1_000;
/// For a loop that has no key.
const MOST_STEPS: usize = 200_000;
const MOST_NAMED_KEYS: usize = 5;

/// What a plugin has done since it last had nothing to do. A timer is thus no loop.
#[derive(Default)]
pub struct Unrest {
    steps: usize,
    rounds: usize,
    calls: BTreeMap<Key, usize>,
    /// The largest number in `calls`.
    most_calls: usize,
}

impl Unrest {
    /// The plugin's writes have come back to it. Returns whether they are the first since it waited.
    pub fn count_round(&mut self) -> bool {
        self.rounds += 1;
        self.rounds == 1
    }

    pub fn note_wait(&mut self) {
        *self = Self::default();
    }

    pub fn count_step(&mut self, pipeline: &Shared) -> Result<(), RunFailure> {
        self.steps += 1;
        if let Some(key) = pipeline.take_last_key() {
            let calls = self.calls.entry(key).or_default();
            *calls += 1;
            self.most_calls = self.most_calls.max(*calls);
        }
        let (subject, cause) = if self.rounds > MOST_ROUNDS {
            let cause = format!("its own writes have woken it {MOST_ROUNDS} times in a row");
            (self.busiest_keys(pipeline), cause)
        } else if self.most_calls > MOST_CALLS_OF_A_KEY {
            let cause = "it keeps enqueueing, or requeueing with no delay".to_owned();
            (self.busiest_keys(pipeline), cause)
        } else if self.steps > MOST_STEPS {
            ("its flush".to_owned(), "it keeps requeueing".to_owned())
        } else {
            return Ok(());
        };
        Err(RunFailure(format!(
            "the plugin never comes to rest over {subject}: {cause}\n\
             help: write the same each time for the same objects, and use a timer for what must be done again"
        )))
    }

    fn busiest_keys(&self, pipeline: &Shared) -> String {
        let busiest = self.calls.iter().filter(|it| *it.1 > self.most_calls / 2);
        let names = busiest.take(MOST_NAMED_KEYS).map(|(key, _)| {
            text::message(&format!(
                "{} {}",
                pipeline.watches[key.watch].name, key.name
            ))
        });
        Vec::from_iter(names).join(", ")
    }
}
