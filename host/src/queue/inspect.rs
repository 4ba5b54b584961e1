//! Reading the queue: the plugin's view, and answers for operators.

use std::ops::Bound;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::{Failure, Key, Queue};
use crate::cache::Object;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DeadLetter {
    pub watch: String,
    pub key: String,
    pub attempts: u32,
    pub error: String,
}

/// Where one key stands.
pub enum Standing {
    Queued,
    Failing {
        failure: Failure,
        due: Option<Instant>,
    },
    Delivered {
        at: Instant,
        timer: Option<Instant>,
    },
}

impl Queue {
    /// The view of one watch in order of key, from `start` on.
    pub fn view<'a>(
        &'a self,
        watch: usize,
        start: Bound<&str>,
    ) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        self.slots[watch]
            .range::<str, _>((start, Bound::Unbounded))
            .filter_map(|(_, slot)| slot.current.as_ref())
    }

    /// How many objects the pipeline has, counting those whose delete is pending.
    pub fn objects(&self) -> usize {
        self.slots.iter().map(|slots| slots.len()).sum()
    }

    pub fn dead_letter(&self, key: &Key, failure: &Failure) -> DeadLetter {
        DeadLetter {
            watch: self.watches[key.watch].name.clone(),
            key: key.name.to_string(),
            attempts: failure.attempts,
            error: failure.error.clone(),
        }
    }

    pub fn dead_letters(&self) -> impl Iterator<Item = DeadLetter> {
        let failures = self
            .work
            .iter()
            .filter_map(|(key, work)| Some((key, work.failure.as_ref()?)));
        failures
            .filter(|(_, failure)| failure.dead)
            .map(|(key, failure)| self.dead_letter(key, failure))
    }

    pub fn standing(&self, key: &Key) -> Option<Standing> {
        let slot = self.slots[key.watch].get(&key.name)?;
        Some(
            match self.work.get(key).map(|work| work.failure.as_deref()) {
                Some(Some(failure)) => Standing::Failing {
                    failure: failure.clone(),
                    due: self.retry_timers.get(key),
                },
                Some(None) => Standing::Queued,
                None if slot.listed => Standing::Queued,
                None => Standing::Delivered {
                    at: self.started + Duration::from_secs(slot.acknowledged_at.into()),
                    timer: self.requeue_timers.get(key),
                },
            },
        )
    }
}
