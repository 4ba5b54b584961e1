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
    /// Only a manifest has it.
    string_data: Values,
}

impl Object {
    /// Each file's path and content, or why it cannot be one.
    pub fn into_files(
        self,
        folder_annotation: &str,
        unique_names: bool,
    ) -> Vec<Result<(String, Vec<u8>)>> {
        let Self {
            kind,
            metadata,
            data,
            binary_data,
            string_data,
        } = self;
        let folder = folder(metadata.annotation(folder_annotation).unwrap_or_default());
        let prefix = match unique_names {
            true => {
                let namespace = metadata.namespace.as_deref().unwrap_or_default();
                format!(
                    "namespace_{namespace}.{}_{}.",
                    kind.to_lowercase(),
                    metadata.name
                )
            }
            false => String::new(),
        };
        let file = |key: String, value: Option<String>, is_base64: bool| {
            let name = format!("{prefix}{key}");
            if !is_file_name(&name) {
                return Err(Error::reject(format!("{name:?} cannot name a file")));
            }
            let value = value.unwrap_or_default();
            let content = match is_base64 {
                // The decoder's own error would quote a byte of the value.
                true => BASE64_STANDARD
                    .decode(value.replace(['\n', '\r'], ""))
                    .map_err(|_| Error::reject(format!("the value of {key:?} is not base64")))?,
                false => value.into_bytes(),
            };
            Ok((folder.clone()? + &name, content))
        };
        let sections = [
            (data, kind == "Secret"),
            (binary_data, true),
            (string_data, false),
        ];
        let mut files = Vec::new();
        for (values, is_base64) in sections {
            files.extend(
                values
                    .into_iter()
                    .flatten()
                    .map(|(key, value)| file(key, value, is_base64)),
            );
        }
        files
    }
}

/// Empty, or ending in `/`. One spelling per folder, so that rivals for a file are noticed.
fn folder(written: &str) -> Result<String> {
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
