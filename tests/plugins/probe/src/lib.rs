//! A handler that reports each event as a record, and does what the object's `data.value` says:
//! see `orders.rs`. It uses the bare contract, since the SDK rules out some of its misdeeds.
//!
//! | setting | meaning |
//! |---|---|
//! | `answer` | what `init` answers; by default, a watch of ConfigMaps |
//! | `panicInInit`, `spinInInit` | just that |
//! | `file` | at each flush, gets a line `KEY VALUE` for each object |
//! | `filePerObject` | writes each object's UID to a file of its name |
//! | `tag` | copied to each record, to tell instances apart |

mod operator;
mod orders;
mod system;

use std::collections::BTreeMap;
use std::sync::{Mutex, OnceLock};

use informlet::plugin::types::{Change, Outcome};
use informlet::plugin::{files, log, records};
use serde_json::{Value, json};

wit_bindgen::generate!({ world: "handler", path: "../../../wit" });

static CONFIG: OnceLock<Value> = OnceLock::new();
static VALUES: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());

/// A test may patch another answer to `describe` over the start of this. `BULK` in it stands for 2 MB.
static DESCRIPTION: [u8; 4096] = [b'~'; 4096];

struct Probe;

impl Guest for Probe {
    fn describe() -> String {
        let patched = String::from_utf8_lossy(std::hint::black_box(&DESCRIPTION));
        match patched.trim_end_matches('~') {
            "" => json!({"name": "probe", "config": {"type": "object"}}).to_string(),
            patched => patched.replace("BULK", &"x".repeat(2_000_000)),
        }
    }

    fn init(config: String, _context: String) -> Result<String, Failure> {
        std::panic::set_hook(Box::new(|panic| {
            log::write("error", panic.payload_as_str().unwrap_or("probe panicked"));
        }));
        let config = CONFIG.get_or_init(|| parse(&config));
        assert!(
            config["panicInInit"] != true,
            "probe was told to panic in init"
        );
        while std::hint::black_box(config)["spinInInit"] == true {}
        let default =
            json!({"watches": [{"apiVersion": "v1", "kind": "ConfigMap", "fields": ["data"]}]});
        Ok(config.get("answer").unwrap_or(&default).to_string())
    }

    fn handle(events: Vec<Event>, synced: bool, context: String) -> Outcomes {
        let config = CONFIG.get().unwrap();
        let mut outcomes = Vec::new();
        for event in &events {
            outcomes.extend(handle(config, event, &context));
        }
        if let (true, Some(file)) = (synced, config["file"].as_str()) {
            let values = VALUES.lock().unwrap();
            let text =
                String::from_iter(values.iter().map(|(key, value)| format!("{key} {value}\n")));
            files::write(file, text.as_bytes(), None).unwrap();
        }
        Outcomes {
            events: outcomes,
            flush: Outcome::Done,
        }
    }
}

/// Gives no outcome for the order `miscount`.
fn handle(config: &Value, event: &Event, context: &str) -> Option<Outcome> {
    let (change, old, object) = match &event.change {
        Change::Added(object) => ("added", None, parse(object)),
        Change::Updated(update) => ("updated", Some(parse(&update.old)), parse(&update.object)),
        Change::Deleted(deletion) => ("deleted", None, parse(&deletion.object)),
    };
    let order = object["data"]["value"].as_str().unwrap_or_default();
    let deleted = change == "deleted";
    let done = match order {
        "undeletable" if deleted => Err(orders::retry("probe will not let go")),
        _ if deleted => Ok(Value::Null),
        "miscount" => return None,
        _ => orders::obey(order, event, context),
    };

    // Staged even for a failure, whose records the host must drop.
    let record = json!({
        "type": change, "watch": event.watch, "key": event.key, "id": event.id, "cause": event.cause,
        "attempt": event.attempt, "uid": object["metadata"]["uid"], "value": order, "object": object,
        "old": old, "result": done.as_ref().ok(), "tag": config["tag"],
    });
    records::emit(Some(&event.id), &record.to_string(), None).unwrap();
    if let Err(outcome) = done {
        return Some(outcome);
    }

    let mut values = VALUES.lock().unwrap();
    if deleted {
        values.remove(&event.key);
    } else {
        values.insert(event.key.clone(), order.to_owned());
    }
    if config["filePerObject"] == true {
        let text = |key: &str| object["metadata"][key].as_str().unwrap();
        if deleted {
            files::remove(text("name"), None).unwrap();
        } else {
            files::write(text("name"), text("uid").as_bytes(), None).unwrap();
        }
    }
    Some(if order == "requeue" && change == "added" {
        Outcome::Requeue(0.05)
    } else {
        Outcome::Done
    })
}

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

export!(Probe);
