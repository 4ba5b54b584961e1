//! What is remembered of a workload, and when its restart is due.

use informlet_sdk::prelude::*;

use crate::baseline::Baseline;
use crate::mark::Mark;

/// Changes that are at most this far apart count as one.
const TOGETHER_MS: u64 = 5_000;
/// Data that keeps changing puts a restart off for no longer.
const LONGEST_WAIT_MS: u64 = 30_000;

/// Its times are milliseconds since 1970. Another replica's clock may have given them.
#[derive(Default, Deserialize, Serialize)]
pub struct Memo {
    pub baseline: Baseline,
    /// When someone else last changed the Pod template.
    #[serde(skip_serializing_if = "Option::is_none")]
    rolled: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owed: Option<Restart>,
}

/// A restart that waits for further changes. It is saved meanwhile, so that each attempt sets the same mark.
#[derive(Deserialize, Serialize)]
pub struct Restart {
    pub mark: Mark,
    since: u64,
    due: u64,
}

fn millis(time: Time) -> u64 {
    time.since(Time::UNIX_EPOCH).as_millis() as u64
}

impl Memo {
    /// A memo that cannot be read counts as none, which restarts nothing.
    pub fn parse(text: Option<String>) -> Self {
        let memo = text.and_then(|text| serde_json::from_str(&text).ok());
        memo.unwrap_or_default()
    }

    pub fn to_text(&self) -> String {
        serde_json::to_string(self).expect("it has only text and numbers")
    }

    /// The Pod template has changed, after each change of data that has been noted. Unless its `time` is
    /// known, it may have been long before the next.
    pub fn note_rollout(&mut self, time: Option<Time>) {
        self.owed = None;
        self.rolled = time.map(millis);
    }

    pub fn note_change(&mut self, mark: Mark, now: Time) {
        let now = millis(now);
        if (self.rolled).is_some_and(|rolled| rolled.abs_diff(now) <= TOGETHER_MS) {
            return;
        }
        let since = self.owed.as_ref().map_or(now, |owed| owed.since);
        let due = (now + TOGETHER_MS).min(since.saturating_add(LONGEST_WAIT_MS));
        self.owed = Some(Restart { mark, since, due });
    }
}

impl Restart {
    pub fn wait_from(&self, now: Time) -> Duration {
        match self.due.saturating_sub(millis(now)) {
            wait @ ..=TOGETHER_MS => Duration::from_millis(wait),
            // The clock has gone back.
            _ => Duration::ZERO,
        }
    }
}
