//! What an object can tell the probe to do.

use std::hint::black_box;

use serde_json::{Value, json};

use crate::informlet::plugin::types::{Failure, Outcome, Retry};
use crate::informlet::plugin::{apply, cache, files, http, log, metrics, records, xds};
use crate::{Event, operator, parse, system};

const MIB: usize = 1 << 20;

/// Carries out `order`, and gives what to report or how the event fails.
pub fn obey(order: &str, event: &Event, context: &str) -> Result<Value, Outcome> {
    let (verb, argument) = order.split_once(' ').unwrap_or((order, ""));
    let number = || argument.parse::<u32>().expect("a number");
    let megabyte = || "x".repeat(MIB);
    match verb {
        "panic" => panic!("probe was told to panic by {}", event.key),
        "panic-in-replay" if event.cause == "replay" => panic!("probe cannot replay {}", event.key),
        "spin" => loop {
            black_box(());
        },
        "hog" => loop {
            black_box(vec![1_u8; MIB]).leak();
        },
        "remind" => return Err(Outcome::Requeue(number().into())),
        "reject" => return Err(Outcome::Reject("probe rejects this".into())),
        "fail" if event.attempt <= number() => return Err(retry("probe fails on purpose")),
        "fail-until" if matches!(cache::get(&event.watch, argument), Ok(None)) => {
            return Err(retry("probe is waiting"));
        }
        "reject-until" if matches!(cache::get(&event.watch, argument), Ok(None)) => {
            return Err(Outcome::Reject("probe misses what it joins".into()));
        }
        "enqueue" => return Ok(report(cache::enqueue(&event.watch, argument))),
        "sleep" if event.cause != "replay" => system::sleep(number().into()),
        "log" => log::write("info", argument),
        "print" => system::print(argument),
        "survey" => return Ok(system::survey(number() as u16)),
        "write" => return Ok(report(files::write(argument, b"from probe", None))),
        "remove" => return Ok(report(files::remove(argument, None))),
        "emit" => return Ok(report(records::emit(Some(&event.id), argument, None))),
        "get" => return Ok(report(cache::get(argument, "default/password").map(drop))),
        "publish" => return Ok(report(xds::publish("web", &[], None))),
        "send" => return Ok(report(http::send(argument, b"", None).map(drop))),
        "apply" => return Ok(report(apply::apply(argument, None))),
        "operate" if event.cause != "replay" => {
            operator::operate(argument, event, &parse(context)).map_err(|it| retry(&it.message))?;
        }
        "flood-logs" => (0..100_000).for_each(|_| log::write("info", "probe floods")),
        "flood-stdout" => (0..20_000).for_each(|_| system::print("probe floods")),
        "flood-handles" => loop {
            system::leak_handle();
        },
        "flood-records" => {
            let record = format!(r#"{{"filler":"{}"}}"#, megabyte());
            flood(|_| records::emit(Some(&event.id), &record, None))
        }
        "flood-bytes" => {
            let content = megabyte();
            flood(|index| files::write(&index.to_string(), content.as_bytes(), None))
        }
        "flood-files" => flood(|index| files::write(&index.to_string(), b"", None)),
        "flood-series" => {
            let labels = |index| format!(r#"{{"labels":{{"index":"{index}"}}}}"#);
            flood(|index| metrics::add("flood", 1.0, Some(&labels(index))))
        }
        _ => {}
    }
    Ok(Value::Null)
}

pub fn retry(message: &str) -> Outcome {
    Outcome::Retry(Retry {
        message: message.into(),
        after: None,
    })
}

fn report(result: Result<(), Failure>) -> Value {
    result.map_or_else(
        |failure| json!({"code": failure.code, "message": failure.message}),
        |()| json!("ok"),
    )
}

/// Repeats `effect` until the host refuses, and then traps so that nothing staged is committed.
fn flood(effect: impl Fn(u64) -> Result<(), Failure>) -> ! {
    let failure = (0..u64::MAX).find_map(|index| effect(index).err()).unwrap();
    panic!(
        "probe was refused with {}: {}",
        failure.code, failure.message
    )
}
