//! The list of the files that a pipeline owns, kept in its folder.
//!
//! A file is listed before it is written and until it is removed, so a crash leaves no stray.

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};

const VERSION: u64 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Owned {
    /// Relative to the folder.
    pub files: BTreeSet<String>,
    /// A file changed, and the consumer has not been told.
    #[serde(default)]
    pub reload_pending: bool,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u64,
    #[serde(flatten)]
    content: T,
}

/// Hidden, and never `*.json`, so that no consumer takes it for its own.
pub fn file_name(pipeline: &str) -> String {
    let name = format!(".informlet-owned.{pipeline}");
    if [".json", ".yaml", ".yml"]
        .iter()
        .any(|extension| name.ends_with(extension))
    {
        name + "~"
    } else {
        name
    }
}

impl Owned {
    pub fn read(path: &Path) -> Result<Self, String> {
        let bytes = match std::fs::read(path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                return Ok(Self::default());
            }
            other => other.map_err(|error| format!("cannot read {}: {error}", path.display()))?,
        };
        let broken = |error| {
            format!(
                "{} is not a list of owned files ({error}); delete it to start afresh",
                path.display()
            )
        };
        match serde_json::from_slice::<Versioned<serde_json::Value>>(&bytes).map_err(broken)? {
            Versioned {
                version: VERSION,
                content,
            } => serde_json::from_value(content).map_err(broken),
            Versioned { version, .. } => Err(format!(
                "{} has version {version}, and this informlet reads version {VERSION}",
                path.display()
            )),
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = serde_json::to_vec(&Versioned {
            version: VERSION,
            content: self,
        })
        .expect("strings and flags serialise");
        bytes.push(b'\n');
        bytes
    }
}
