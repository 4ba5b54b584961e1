//! What a simulated run leaves behind.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::base::text;
use crate::effect::Effects;
use crate::engine::pipeline::{AddressSet, File};

#[derive(Default, PartialEq)]
pub struct Outputs {
    files: BTreeMap<String, File>,
    sets: BTreeMap<String, AddressSet>,
    objects: BTreeMap<String, Value>,
}

impl Outputs {
    pub(super) fn of(effects: &Effects) -> Self {
        Self {
            files: effects.files.previewed(),
            sets: effects.xds.previewed(),
            objects: effects.apply.previewed(),
        }
    }
}

/// It is part of the saved output of `plugin test`, so its form must not change.
impl std::fmt::Display for Outputs {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        for (path, file) in &self.files {
            let content = String::from_utf8_lossy(&file.content);
            writeln!(f, "file {path} ({:o}):\n{content}", file.mode)?;
        }
        for (name, set) in &self.sets {
            writeln!(f, "address set {name}: {:?}", set.addresses)?;
        }
        for (name, object) in &self.objects {
            writeln!(f, "applied {name}: {object}")?;
        }
        Ok(())
    }
}

/// A unified diff that is safe to print.
pub fn diff(old: &str, new: &str, old_name: &str, new_name: &str) -> String {
    let diff = similar::TextDiff::from_lines(old, new);
    let unified = diff.unified_diff().header(old_name, new_name).to_string();
    text::block(&unified).into_owned()
}
