//! Reading YAML or JSON that holds credentials.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::base::yaml::{self, Content, Node};

/// The keys whose values are not text.
const TYPED_KEYS: [&str; 4] = [
    "disable-compression",
    "extension",
    "insecure-skip-tls-verify",
    "provideClusterInfo",
];

/// Reads each document. An error gives a line or a key, and never a value.
pub fn read<T: DeserializeOwned>(bytes: Vec<u8>) -> Result<Vec<T>, String> {
    let nodes = yaml::decode(bytes)
        .map_err(|error| error.message)
        .and_then(|text| {
            yaml::parse(&text)
                .map_err(|error| format!("it is not valid YAML or JSON at line {}", error.at.line))
        })?;
    let mut documents = Vec::new();
    for node in &nodes {
        let document =
            serde_path_to_error::deserialize(to_json(node)).map_err(|error| {
                match error.path().iter().next() {
                    Some(_) => format!("`{}` has the wrong type", error.path()),
                    None => "it is not a mapping".to_owned(),
                }
            })?;
        documents.push(document);
    }
    Ok(documents)
}

/// Keeps scalars as text, so that `name: 123` is a name. A key that is null is left out.
fn to_json(node: &Node) -> Value {
    match &node.content {
        Content::Scalar { text, .. } => text.as_str().into(),
        Content::List(items) => items.iter().map(to_json).collect(),
        Content::Map(entries) => {
            let mut map = serde_json::Map::new();
            for entry in entries.iter().filter(|entry| !entry.value.is_null()) {
                let value = if TYPED_KEYS.contains(&entry.key.as_str()) {
                    entry.value.to_value()
                } else {
                    to_json(&entry.value)
                };
                map.insert(entry.key.clone(), value);
            }
            map.into()
        }
    }
}
