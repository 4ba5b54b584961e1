//! The files that one ConfigMap or Secret asks for.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use informlet_sdk::prelude::*;

const MAX_NAME_BYTES: usize = 255;

type Values = Option<BTreeMap<String, Option<String>>>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Object {
    kind: String,
    metadata: ObjectMeta,
    data: Values,
    binary_data: Values,
    /// Only a Secret read from a manifest has this. The API server merges it into `data`.
    string_data: Values,
}

impl Object {
    /// Each file's path and content, or why it cannot be one.
    pub fn into_files(
        self,
        folder_annotation: &str,
        unique_names: bool,
    ) -> Vec<Result<(String, Vec<u8>)>> {
        let folder = normalize_folder(
            self.metadata
                .annotation(folder_annotation)
                .unwrap_or_default(),
        );
        let prefix = if unique_names {
            self.unique_prefix()
        } else {
            String::new()
        };
        let file = |key: String, value: Option<String>, encoding: Encoding| {
            let name = format!("{prefix}{key}");
            if !is_file_name(&name) {
                return Err(Error::reject(format!("{name:?} cannot name a file")));
            }
            let content = encoding.decode(&key, value.unwrap_or_default())?;
            let path = folder.clone()? + &name;
            Ok((path, content))
        };
        let data_encoding = if self.kind == "Secret" {
            Encoding::Base64
        } else {
            Encoding::Text
        };
        let sections = [
            (self.data, data_encoding),
            (self.binary_data, Encoding::Base64),
            (self.string_data, Encoding::Text),
        ];
        let mut files = Vec::new();
        for (values, encoding) in sections {
            for (key, value) in values.unwrap_or_default() {
                files.push(file(key, value, encoding));
            }
        }
        files
    }

    /// What `uniqueNames` puts before each key.
    fn unique_prefix(&self) -> String {
        let namespace = self.metadata.namespace.as_deref().unwrap_or_default();
        let kind = self.kind.to_lowercase();
        format!("namespace_{namespace}.{kind}_{}.", self.metadata.name)
    }
}

#[derive(Clone, Copy)]
enum Encoding {
    Text,
    Base64,
}

impl Encoding {
    fn decode(self, key: &str, value: String) -> Result<Vec<u8>> {
        match self {
            Self::Text => Ok(value.into_bytes()),
            // The decoder's own error is left out, since it would quote a byte of the value.
            Self::Base64 => BASE64_STANDARD
                .decode(value.replace(['\n', '\r'], ""))
                .map_err(|_| Error::reject(format!("the value of {key:?} is not base64"))),
        }
    }
}

/// The folder that an annotation names, as a prefix for file names: empty, or ending in `/`. Each
/// folder has one normal form, so that two claims to the same file have the same path.
fn normalize_folder(written: &str) -> Result<String> {
    let mut folder = if written.starts_with('/') { "/" } else { "" }.to_owned();
    for part in written.split('/').filter(|part| !matches!(*part, "" | ".")) {
        if !is_file_name(part) {
            return Err(Error::reject(format!(
                "the folder {written:?} is refused: it may not hold {part:?}"
            )));
        }
        folder.extend([part, "/"]);
    }
    Ok(folder)
}

fn is_file_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..")
        && name.len() <= MAX_NAME_BYTES
        && !name.contains(|c: char| c == '/' || c.is_control())
}
