//! The annotation of a Pod template by which the plugin restarts a workload.

use std::collections::BTreeMap;

use informlet_sdk::prelude::*;

use crate::uses::{Kind, Source};

const DOMAIN: &str = ".informlet.dev/";
/// The longest name of an annotation, after its prefix.
const LONGEST_NAME: usize = 63;

/// Names a change, like `ConfigMap/settings@4711`. A digest would let whoever reads a Pod test guesses at
/// a Secret, and data that goes back to an earlier value could give the mark that is there already.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub struct Mark(String);

/// By the names of their annotations.
pub type Marks = BTreeMap<String, Mark>;

impl Mark {
    pub fn new(source: &Source, version: &str) -> Self {
        Self(format!("{}/{}@{version}", source.kind.name(), source.name))
    }

    /// `None` for an annotation that is not the plugin's.
    pub fn in_annotation(name: &str, value: &Value) -> Option<Self> {
        let (prefix, _) = name.split_once(DOMAIN)?;
        let is_prefix = |kind: Kind| kind.name().eq_ignore_ascii_case(prefix);
        let text = value.as_str()?;
        let is_ours = Kind::ALL.into_iter().any(is_prefix);
        is_ours.then(|| Self(text.to_owned()))
    }

    /// Like `configmap.informlet.dev/settings`.
    pub fn annotation(&self) -> String {
        let source = self.0.split('@').next().unwrap_or_default();
        let (kind, name) = source.split_once('/').unwrap_or_default();
        let name = name.get(..LONGEST_NAME).unwrap_or(name);
        format!("{kind}{DOMAIN}{}", name.trim_end_matches(['-', '.'])).to_lowercase()
    }
}
