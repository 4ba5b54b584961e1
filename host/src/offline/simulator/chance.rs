//! Comparing two runs, apart from what the plugin has left to chance.
//!
//! A password, a stored time or a resourceVersion depends on the order of events, in a plugin that is
//! right. The host cannot know which values those are, so it finds out: the fresh run is made twice, with
//! the same events and with different [`Luck`]. A word in which the two differ is due to chance, and may be
//! any word after a shaken history. It must still be there, and all else must be equal.

use std::time::Duration;

use serde_json::{Map, Value};

/// All that a run depends on, besides its history.
#[derive(Clone, Copy)]
pub struct Luck {
    pub first_seed: u64,
    /// How much later than `--now` the clock starts.
    pub delay: Duration,
    /// The cluster numbers its resourceVersions and UIDs from here.
    pub first_revision: u64,
}

impl Luck {
    /// For the run whose output is saved.
    pub const SHOWN: Self = Self {
        first_seed: 0,
        delay: Duration::ZERO,
        first_revision: 0,
    };
    /// The given objects keep the UIDs of the shown run, and no new UID may be one of those.
    pub const USUAL: Self = Self {
        first_revision: 10_000_000,
        ..Self::SHOWN
    };
    pub const OTHER_NUMBERS: Self = Self {
        first_seed: 1 << 32,
        ..Self::USUAL
    };
    /// The delay is enough to change a stored time, and too little to change what is due.
    pub const OTHER_TIME: Self = Self {
        delay: Duration::from_millis(1_001),
        first_revision: 20_000_000,
        ..Self::USUAL
    };
    pub const ALL_OTHER: Self = Self {
        first_seed: Self::OTHER_NUMBERS.first_seed,
        ..Self::OTHER_TIME
    };
}

/// Whether `played` is `fresh`, but for the parts in which `other` differs from `fresh`.
pub fn agrees(played: &Value, fresh: &Value, other: &Value) -> bool {
    match (played, fresh, other) {
        _ if played == fresh => true,
        _ if other == fresh => false,
        (Value::Object(played), Value::Object(fresh), Value::Object(other)) => {
            members_agree(played, fresh, other)
        }
        (Value::Array(played), Value::Array(fresh), Value::Array(other))
            if fresh.len() == other.len() =>
        {
            let mut items = played.iter().zip(fresh).zip(other);
            played.len() == fresh.len() && items.all(|((a, b), c)| agrees(a, b, c))
        }
        (Value::String(played), Value::String(fresh), Value::String(other)) => {
            texts_agree(played, fresh, other)
        }
        _ => std::mem::discriminant(played) == std::mem::discriminant(fresh),
    }
}

/// Of the members whose very names are due to chance, there must be as many.
fn members_agree(
    played: &Map<String, Value>,
    fresh: &Map<String, Value>,
    other: &Map<String, Value>,
) -> bool {
    let is_matched = |(name, of_fresh)| match (played.get(name), other.get(name)) {
        (Some(of_played), Some(of_other)) => agrees(of_played, of_fresh, of_other),
        (None, Some(_)) => false,
        (_, None) => true,
    };
    played.len() == fresh.len() && fresh.iter().all(is_matched)
}

/// A file may hold a password beside much that is not due to chance, so texts are taken apart.
fn texts_agree(played: &str, fresh: &str, other: &str) -> bool {
    let texts = [played, fresh, other];
    let as_json = |text| {
        serde_json::from_str(text)
            .ok()
            .filter(|it: &Value| it.is_object() || it.is_array())
    };
    if let [Some(played), Some(fresh), Some(other)] = texts.map(as_json) {
        return agrees(&played, &fresh, &other);
    }
    let [played, fresh, other] = texts.map(|text| Vec::from_iter(text.split_whitespace()));
    let mut words = played.iter().zip(&fresh).zip(&other);
    fresh.len() != other.len()
        || (played.len() == fresh.len() && words.all(|((a, b), c)| a == b || b != c))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_differs_by_chance_may_differ() {
        let run = |luck: &str| {
            json!({
                "password": luck,
                "file": format!("# {luck}\nweb\n"),
                "json": format!(r#"{{"at":"{luck}","size":1}}"#),
                "jobs": { format!("job-{luck}"): 1, "first": 1 },
                "size": 1,
            })
        };
        let (fresh, other) = (run("a"), run("b"));
        assert!(agrees(&run("c"), &fresh, &other));
        for (key, wrong) in [
            ("password", Value::Null),
            ("password", json!("")),
            ("file", json!("# c\ndb\n")),
            ("file", json!("# c\nweb\ndb\n")),
            ("json", json!(r#"{"at":"c","size":2}"#)),
            ("jobs", json!({ "job-c": 1, "job-d": 1, "first": 1 })),
            ("jobs", json!({ "job-c": 1, "second": 1 })),
            ("size", json!(2)),
        ] {
            let mut played = run("c");
            played[key] = wrong;
            assert!(!agrees(&played, &fresh, &other), "{played}");
        }
    }
}
