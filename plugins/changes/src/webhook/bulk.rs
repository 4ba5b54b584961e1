//! The answer of Elasticsearch's bulk API, which is a 200 even when it refuses some of the records.

use std::collections::BTreeMap;

use informlet_sdk::prelude::*;

#[derive(Deserialize)]
struct Summary {
    errors: bool,
}

#[derive(Deserialize)]
struct Details {
    /// One for each action, in order. Its one key is the action's name.
    items: Vec<BTreeMap<String, Item>>,
}

#[derive(Deserialize)]
struct Item {
    #[serde(default)]
    status: u16,
    error: Option<Value>,
}

fn result_of(action: &str, item: &Item, shows_reason: bool) -> Result<()> {
    let Some(error) = &item.error else {
        return Ok(());
    };
    let mut message = format!("the bulk API refused it with status {}", item.status);
    let keys = if shows_reason {
        &["type", "reason"][..]
    } else {
        &["type"]
    };
    for text in keys.iter().filter_map(|key| error[key].as_str()) {
        message += &format!(": {text}");
    }
    match item.status {
        // An earlier try has made the document.
        409 if action == "create" => Ok(()),
        // A 403 is an index that is closed to writes, as when a disk is full.
        403 | 408 | 429 | 500.. => Err(Error::retry(message)),
        _ => Err(Error::reject(message)),
    }
}

/// What became of each action, if `body` is such an answer and tells of errors. A reason may quote
/// the record, so it is left out unless the error `shows_reason`.
pub fn results(body: &[u8], shows_reason: bool) -> Option<Vec<Result<()>>> {
    if !serde_json::from_slice::<Summary>(body).ok()?.errors {
        return None;
    }
    let details = serde_json::from_slice::<Details>(body).ok();
    let items = details.iter().flat_map(|details| &details.items).flatten();
    Some(
        items
            .map(|(action, item)| result_of(action, item, shows_reason))
            .collect(),
    )
}
