//! Telling objects and kinds apart, at whatever version they are read.

use std::fmt;

use informlet_sdk::ResolvedWatch;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    pub group: String,
    pub kind: String,
    pub key: String,
}

impl Id {
    pub fn new(api_version: &str, kind: &str, key: &str) -> Self {
        Self {
            group: group_of(api_version).to_owned(),
            kind: kind.to_owned(),
            key: key.to_owned(),
        }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.key)
    }
}

fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

pub fn is_of_kind(watch: &ResolvedWatch, api_version: &str, kind: &str) -> bool {
    watch.kind == kind && group_of(&watch.api_version) == group_of(api_version)
}

pub fn is_namespace(api_version: &str, kind: &str) -> bool {
    (api_version, kind) == ("v1", "Namespace")
}
