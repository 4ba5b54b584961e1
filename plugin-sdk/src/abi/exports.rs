//! The functions that the host calls: the exports of the WIT worlds `handler` and `filter`.

use std::any::Any;
use std::cell::RefCell;
use std::marker::PhantomData;

use serde::Serialize;

use super::handler::informlet::plugin::types as wit;
use super::reads::{self, Reader};
use crate::driver::{self, Instance, Package};
use crate::effect::to_json;
use crate::error::Next;
use crate::event::{Change, Event};
use crate::{Error, Filter, Handler, Result, log};

/// What an export macro tells about the plugin.
pub trait Exported {
    /// The handler or filter.
    type Plugin;
    /// Its crate.
    const PACKAGE: Package;
}

/// Implements the world of `E`'s plugin.
pub struct World<E>(PhantomData<E>);

thread_local! {
/// The `Instance` that `init` made. It is `Any` because a static cannot be generic.
    static INSTANCE: RefCell<Option<Box<dyn Any>>> = const { RefCell::new(None) };
}

impl<E: Exported<Plugin: Handler>> super::handler::Guest for World<E> {
    fn describe() -> String {
        log_panics();
        driver::describe_handler::<E::Plugin>(E::PACKAGE)
    }

    fn init(config: String, context: String) -> Result<String, wit::Failure> {
        log_panics();
        finish_init(Instance::<E::Plugin>::init_handler(&config, &context))
    }

    fn handle(events: Vec<wit::Event>, synced: bool, context: String) -> wit::Outcomes {
        with_instance(|instance: &mut Instance<E::Plugin>| {
            let (is_tracked, count) = (instance.pipeline.tracks_reads, events.len());
            let mut outcomes = Vec::with_capacity(count);
            reads::begin_call();
            for event in events.into_iter().map(Event::from) {
                if is_tracked && count > 1 {
                    reads::are_for(Reader::Event(event.id.clone()));
                }
                let outcome = instance.handle(&event, &context);
                outcomes.push((event.id, outcome));
            }
            if is_tracked && count > 0 {
                reads::are_for(Reader::NoEvent);
            }
            instance.end_batch(&mut outcomes, &context);
            let events = outcomes
                .into_iter()
                .map(|(_, it)| to_wit_outcome(it))
                .collect();
            let flush = if synced {
                to_wit_outcome(instance.flush(&context))
            } else {
                wit::Outcome::Done
            };
            wit::Outcomes { events, flush }
        })
    }
}

impl<E: Exported<Plugin: Filter>> super::filter::Guest for World<E> {
    fn describe() -> String {
        log_panics();
        driver::describe_filter::<E::Plugin>(E::PACKAGE)
    }

    fn init(config: String, context: String) -> Result<String, wit::Failure> {
        log_panics();
        finish_init(Instance::<E::Plugin>::init_filter(&config, &context))
    }

    fn keep(candidates: Vec<wit::Candidate>, _context: String) -> Vec<wit::Verdict> {
        with_instance(|instance: &mut Instance<E::Plugin>| {
            let verdict_on = |candidate: wit::Candidate| {
                let wit::Candidate { watch, key, object } = candidate;
                match instance.keep(&watch, &key, &object) {
                    Ok(true) => wit::Verdict::Keep,
                    Ok(false) => wit::Verdict::Drop,
                    Err(error) => wit::Verdict::Error(error.message),
                }
            };
            candidates.into_iter().map(verdict_on).collect()
        })
    }
}

/// Sends a panic's message to the host's log. It would be lost otherwise: a Wasm trap carries no
/// message, and this target has no stderr.
fn log_panics() {
    std::panic::set_hook(Box::new(|panic| {
        log::error(panic.to_string().replacen('\n', " ", 1))
    }));
}

/// Stores the new instance for later calls, and returns what it asks of the host, as JSON.
fn finish_init<P: 'static>(
    started: Result<(Instance<P>, impl Serialize)>,
) -> Result<String, wit::Failure> {
    let invalid = |error: Error| wit::Failure {
        code: "invalid".to_owned(),
        message: error.message,
    };
    let (instance, answer) = started.map_err(invalid)?;
    INSTANCE.set(Some(Box::new(instance)));
    to_json(&answer).map_err(invalid)
}

fn with_instance<P: 'static, T>(call: impl FnOnce(&mut Instance<P>) -> T) -> T {
    INSTANCE.with_borrow_mut(|slot| {
        let instance = slot.as_mut().and_then(|instance| instance.downcast_mut());
        call(instance.expect("the host calls `init` first"))
    })
}

impl From<wit::Event> for Event {
    fn from(event: wit::Event) -> Self {
        let wit::Event {
            watch,
            key,
            id,
            cause,
            attempt,
            change,
        } = event;
        let change = match change {
            wit::Change::Added(object) => Change::Added(object),
            wit::Change::Updated(wit::Update { old, object }) => Change::Updated { old, object },
            wit::Change::Deleted(wit::Deletion { old, object }) => Change::Deleted { old, object },
        };
        Self {
            watch,
            key,
            id,
            cause,
            attempt,
            change,
        }
    }
}

fn to_wit_outcome(outcome: driver::Outcome) -> wit::Outcome {
    match outcome {
        Ok(None) => wit::Outcome::Done,
        Ok(Some(delay)) => wit::Outcome::Requeue(delay.as_secs_f64()),
        Err(error) => match error.next {
            Next::Reject => wit::Outcome::Reject(error.message),
            Next::Retry(after) => wit::Outcome::Retry(wit::Retry {
                message: error.message,
                after: after.map(|after| after.as_secs_f64()),
            }),
        },
    }
}
