//! The settings `namespaces` and `excludeNamespaces`.

use informlet_sdk::prelude::*;
use wildmatch::WildMatch;

/// A list of names and patterns.
pub struct Namespaces(Vec<WildMatch>);

fn can_match(pattern: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-*?".contains(c);
    let has_dash_at_an_end = pattern.starts_with('-') || pattern.ends_with('-');
    !pattern.is_empty() && pattern.chars().all(is_allowed) && !has_dash_at_an_end
}

impl Namespaces {
    /// Reads the list `setting`, in which `.` is the `current` namespace.
    pub fn new(setting: &str, entries: &[String], current: &str) -> Result<Self> {
        let mut patterns = Vec::new();
        for (index, entry) in entries.iter().enumerate() {
            if entry == "." {
                patterns.push(WildMatch::new(current));
                continue;
            }
            if !can_match(entry) {
                return Err(Error::reject(format!(
                    "`{setting}[{index}]` can match no namespace; give one name in lower case, or a pattern such as kube-*"
                )));
            }
            patterns.push(WildMatch::new(entry));
        }
        Ok(Self(patterns))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The namespace of an object that has none is empty, which only `*` matches.
    pub fn contains(&self, namespace: &str) -> bool {
        self.0.iter().any(|pattern| pattern.matches(namespace))
    }
}
