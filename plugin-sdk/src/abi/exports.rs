//! The exports of both worlds.

use std::any::Any;
use std::cell::RefCell;
use std::marker::PhantomData;

use serde::Serialize;

use super::handler::informlet::plugin::types as wit;
use crate::driver::{self, Instance, Package};
use crate::effect::to_json;
use crate::error::Next;
use crate::{Filter, Handler, Result, log};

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
    static INSTANCE: RefCell<Option<Box<dyn Any>>> = const { RefCell::new(None) };
}

impl<E: Exported<Plugin: Handler>> super::handler::Guest for World<E> {
    fn describe() -> String {
        log_panics();
        driver::describe_handler::<E::Plugin>(E::PACKAGE)
    }

    fn init(config: String, context: String) -> Result<String, wit::Failure> {
        log_panics();
        install(Instance::<E::Plugin>::init_handler(&config, &context))
    }

    fn handle(events: Vec<wit::Event>, synced: bool, context: String) -> wit::Outcomes {
        with_instance(|instance: &mut Instance<E::Plugin>| wit::Outcomes {
            events: events
                .into_iter()
                .map(|event| outcome(instance.handle(&event.into(), &context)))
                .collect(),
            flush: if synced {
                outcome(instance.flush(&context))
            } else {
                wit::Outcome::Done
            },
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
        install(Instance::<E::Plugin>::init_filter(&config, &context))
    }

    fn keep(candidates: Vec<wit::Candidate>, context: String) -> Vec<wit::Verdict> {
        with_instance(|instance: &mut Instance<E::Plugin>| {
            let judge = |candidate: wit::Candidate| match instance.keep(
                &candidate.watch,
                &candidate.key,
                &candidate.object,
                &context,
            ) {
                Ok(true) => wit::Verdict::Keep,
                Ok(false) => wit::Verdict::Drop,
                Err(error) => wit::Verdict::Error(error.message),
            };
            candidates.into_iter().map(judge).collect()
        })
    }
}

/// A trap carries no message, and this target has no stderr.
fn log_panics() {
    std::panic::set_hook(Box::new(|panic| {
        log::error(panic.to_string().replacen('\n', " ", 1))
    }));
}

fn install<P: 'static>(
    started: Result<(Instance<P>, impl Serialize)>,
) -> Result<String, wit::Failure> {
    started
        .and_then(|(instance, answer)| {
            INSTANCE.set(Some(Box::new(instance)));
            to_json(&answer)
        })
        .map_err(|error| wit::Failure {
            code: "invalid".to_owned(),
            message: error.message,
        })
}

fn with_instance<P: 'static, T>(call: impl FnOnce(&mut Instance<P>) -> T) -> T {
    INSTANCE.with_borrow_mut(|slot| {
        let instance = slot.as_mut().and_then(|instance| instance.downcast_mut());
        call(instance.expect("the host calls `init` first"))
    })
}

impl From<wit::Event> for driver::Event {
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
            wit::Change::Added(object) => driver::Change::Added(object),
            wit::Change::Updated(wit::Update { old, object }) => {
                driver::Change::Updated { old, object }
            }
            wit::Change::Deleted(wit::Deletion { old, object }) => {
                driver::Change::Deleted { old, object }
            }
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

fn outcome(outcome: driver::Outcome) -> wit::Outcome {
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
