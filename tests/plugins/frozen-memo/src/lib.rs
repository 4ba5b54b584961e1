//! The source of `tests/frozen/1.2/memo/memo.wasm`. It keeps with each Pod the causes of its events, and
//! reads the Node of the Pod's name. A replay asks for an event if that Node is there.

use informlet::plugin::types::Outcome;
use informlet::plugin::{cache, memo, records};

wit_bindgen::generate!({ world: "handler", path: "../../../wit" });

const ANSWER: &str = r#"{
    "watches": [{"kind": "Pod"}, {"kind": "Node", "lookup": true}],
    "stateless": true,
    "tracksReads": true
}"#;

struct Frozen;

impl Guest for Frozen {
    fn describe() -> String {
        r#"{"name": "frozen"}"#.to_owned()
    }

    fn init(_config: String, _context: String) -> Result<String, Failure> {
        Ok(ANSWER.to_owned())
    }

    fn handle(events: Vec<Event>, _synced: bool, _context: String) -> Outcomes {
        let outcome = |event| handle(event).unwrap_or_else(|it| Outcome::Reject(it.message));
        Outcomes {
            events: events.iter().map(outcome).collect(),
            flush: Outcome::Done,
        }
    }
}

fn handle(Event { id, key, cause, .. }: &Event) -> Result<Outcome, Failure> {
    let report = |import: &str, answer: &str| {
        let record = format!(r#"{{"key":"{key}","called":"{import}","answer":"{answer}"}}"#);
        records::emit(Some(id), &record, None)
    };
    let earlier = memo::get(id)?.unwrap_or_default();
    report("memo.get", &earlier)?;
    let too_long = memo::set(id, &"m".repeat(1025));
    report(
        "memo.set",
        &too_long.map_or_else(|it| it.code, |()| "ok".to_owned()),
    )?;
    memo::set(id, format!("{earlier} {cause}").trim())?;

    cache::read_for(Some(id))?;
    let node = cache::get("Node", key.rsplit('/').next().unwrap_or_default())?;
    Ok(match node {
        Some(_) if cause == "replay" => Outcome::Requeue(0.0),
        _ => Outcome::Done,
    })
}

export!(Frozen);
