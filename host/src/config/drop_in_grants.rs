//! The entries of `dropIns`, whose keys are the names of dropped files or patterns of them.

use std::collections::BTreeMap;
use std::path::Path;

use wildmatch::WildMatch;

use super::PipelineEntry;
use crate::base::diagnostic::{Diagnostics, Origin};
use crate::base::text;
use crate::base::yaml::{Content, Entry, Node};
use crate::grant::DefinedIn;

const WILDCARDS: [char; 2] = ['*', '?'];
/// The keys whose own keys are merged one by one.
const MERGED_KEYS: [&str; 2] = ["allow", "limits"];

fn entries(drop_ins: &Origin) -> &[Entry] {
    drop_ins.node.as_deref().map_or(&[], Node::entries)
}

/// `general` with each key that `particular` has replaced. A key with no value counts as not given.
fn overlay(general: &Node, particular: &Node, merged_keys: &[&str]) -> Node {
    if particular.is_null() {
        return general.clone();
    }
    let Content::Map(given) = &particular.content else {
        return particular.clone();
    };
    let mut merged = general.entries().to_vec();
    for entry in given {
        match merged.iter_mut().find(|earlier| earlier.key == entry.key) {
            None => merged.push(entry.clone()),
            Some(_) if entry.value.is_null() => {}
            Some(earlier) if merged_keys.contains(&entry.key.as_str()) => {
                earlier.value = overlay(&earlier.value, &entry.value, &[]);
            }
            Some(earlier) => *earlier = entry.clone(),
        }
    }
    Node {
        at: particular.at,
        content: Content::Map(merged),
    }
}

/// What the dropped pipeline `name` is given: each entry that matches it, with a longer pattern over
/// a shorter one and its own name over all. So a grant for one file does not lift the limits of `*`.
pub(super) fn for_name(drop_ins: &Origin, name: &str) -> Origin {
    let mut matching: Vec<_> = entries(drop_ins)
        .iter()
        .filter(|entry| WildMatch::new(&entry.key).matches(name))
        .collect();
    matching.sort_by_key(|entry| (entry.key == name, entry.key.replace(WILDCARDS, "").len()));
    let Some(most_particular) = matching.last() else {
        return drop_ins.get(name);
    };
    let mut node = matching[0].value.clone();
    for entry in &matching[1..] {
        node = overlay(&node, &entry.value, &MERGED_KEYS);
    }
    drop_ins.get(&most_particular.key).with_node(node)
}

/// The keys that match no dropped pipeline.
#[derive(Default)]
pub(super) struct UnusedKeys {
    pub names: Diagnostics,
    pub patterns: Diagnostics,
}

pub(super) fn unused_keys(
    drop_ins: &Origin,
    pipelines: &BTreeMap<String, PipelineEntry>,
    plugin_dir: Option<&Path>,
) -> UnusedKeys {
    let mut dropped = Vec::new();
    for (name, entry) in pipelines {
        if entry.defined_in == DefinedIn::DropIn {
            dropped.push(name.as_str());
        }
    }
    let mut unused = UnusedKeys::default();
    for Entry { key, .. } in entries(drop_ins) {
        let pattern = WildMatch::new(key);
        if key == "*" || dropped.iter().any(|name| pattern.matches(name)) {
            continue;
        }
        let why = match plugin_dir {
            Some(dir) => format!("no file in {} makes a pipeline of that name", dir.display()),
            None => "there is no --plugin-dir".to_owned(),
        };
        let error = drop_ins
            .get(key)
            .error(format!("`dropIns` names {key:?}, and {why}"));
        let nearest = text::nearest(key, dropped.iter().copied());
        let error = error.help(nearest.map(|name| format!("did you mean {name}?")));
        if key.contains(WILDCARDS) {
            unused.patterns.push(error);
        } else {
            unused.names.push(error);
        }
    }
    unused
}
