//! A value that may be a credential: written out, or taken from a variable or a file.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::base::paths;

/// What `validate --skip-missing` puts in place of a value that this machine lacks. It is valid as a
/// name, a label, a path and a header.
pub const STAND_IN: &str = "missing-value";

/// A string, or a mapping that says where to read one. Use the mapping to keep a credential out of the
/// file.
#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "expected a string, {fromEnv: NAME} or {fromFile: PATH}"
)]
pub enum Text {
    Plain(String),
    Env {
        /// The environment variable that holds the value.
        #[serde(rename = "fromEnv")]
        name: String,
    },
    File {
        /// The file that holds the value. If the file has one line, its line break is left out.
        #[serde(rename = "fromFile")]
        path: PathBuf,
    },
}

/// Shows nothing of the value.
impl std::fmt::Debug for Text {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Text")
    }
}

/// A text of one line, such as a token, loses its line break. Any other stays as it is.
pub fn without_line_break(text: String) -> String {
    let line = text.trim_end_matches(['\r', '\n']);
    if line.contains('\n') {
        text
    } else {
        line.to_owned()
    }
}

impl Text {
    /// Reads it afresh.
    pub fn read(&self) -> Result<String, String> {
        match self {
            Self::Plain(text) => Ok(text.clone()),
            Self::Env { name } => std::env::var(name).map_err(|_| {
                format!("the environment variable {name} is not set, or is not UTF-8")
            }),
            Self::File { path } => paths::read_text(path).map(without_line_break),
        }
    }

    /// Becomes `stand_in` if its variable is not set or its file does not exist, and then returns the
    /// name of that.
    pub fn pass_over(&mut self, stand_in: &str) -> Option<String> {
        let name = match self {
            Self::Env { name } if std::env::var_os(&name).is_none() => format!("${name}"),
            Self::File { path } if !path.exists() => path.display().to_string(),
            _ => return None,
        };
        *self = Self::Plain(stand_in.to_owned());
        Some(name)
    }

    /// Makes a file's path relative to `folder`.
    pub fn anchor(&mut self, folder: &Path) {
        if let Self::File { path } = self {
            *path = folder.join(&path);
        }
    }

    pub fn file(&self) -> Option<PathBuf> {
        match self {
            Self::File { path } => Some(path.clone()),
            Self::Plain(_) | Self::Env { .. } => None,
        }
    }
}
