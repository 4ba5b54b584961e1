//! Telling the operator of the keys that are slowed.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tracing::warn;

use crate::base::text;
use crate::engine::queue::{Circle, Key, Loops, SLOWED_INTERVAL, Watch};

/// A loop may take in any number of keys, and `status` lists them.
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SlowedKey {
    pub watch: String,
    pub key: String,
    /// One of [`SlowedKey::REASONS`].
    pub reason: String,
    pub detail: String,
}

impl SlowedKey {
    pub const REASONS: [&str; 2] = ["loop", "fight"];

    pub(super) fn new(key: &Key, circle: &Circle, watches: &[Watch]) -> Self {
        let (reason, detail) = match circle {
            Circle::Loop => (
                "loop",
                "it is in a loop: only the pipeline's own writes and enqueues wake it".to_owned(),
            ),
            Circle::Flush => (
                "loop",
                "the flush keeps changing this object, and is woken by that".to_owned(),
            ),
            Circle::Fight(object) => {
                let (kind, name) = (&watches[object.watch].resource.kind, &object.name);
                let detail = format!("another writer keeps undoing its write to {kind} {name}");
                ("fight", text::message(&detail))
            }
        };
        Self {
            watch: watches[key.watch].name.clone(),
            key: key.name.to_string(),
            reason: reason.to_owned(),
            detail,
        }
    }
}

#[derive(Default)]
pub(super) struct SlowedWarnings {
    last_at: Option<Instant>,
}

impl SlowedWarnings {
    pub fn warn_of_news(
        &mut self,
        pipeline: &str,
        watches: &[Watch],
        loops: &mut Loops,
        now: Instant,
    ) {
        if let Some((key, circle)) = loops.take_news()
            && self.last_at.is_none_or(|at| at + WARNING_INTERVAL <= now)
        {
            self.last_at = Some(now);
            let SlowedKey { key, detail, .. } = SlowedKey::new(&key, &circle, watches);
            let slowed = match circle {
                Circle::Flush => "a flush",
                Circle::Loop | Circle::Fight(_) => "a key",
            };
            warn!(
                pipeline,
                key = text::message(&key),
                "{slowed} is slowed to one call in {SLOWED_INTERVAL:?}, since {detail}; `informlet status` lists all such keys"
            );
        }
    }
}
