//! What the expressions of one event are evaluated in.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use informlet_plugin_shared_jq::{self as jq, Val};
use informlet_sdk::{Context, Result, Time};

/// How long an answer that depends on `now` may stand.
const CLOCK_TICK: Duration = Duration::from_secs(30);

/// What `.` is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Input {
    Object,
    /// A record of `changes`.
    Record,
    /// An array of those.
    Records,
}

/// What the expressions have read so far.
#[derive(Default)]
pub(crate) struct Seen {
    pub clock: Cell<bool>,
    /// An error may quote what was read, so its reason is then withheld.
    pub secret: Cell<bool>,
}

#[derive(Clone)]
pub struct Scope {
    pub(crate) input: Val,
    pub(crate) item: Val,
    pub(crate) now: Time,
    pub(crate) seen: Rc<Seen>,
}

impl Scope {
    /// `json` is the input.
    pub fn new(cx: &Context, json: &str, input: Input) -> Result<Self> {
        let value = jq::parse(json)?;
        let is_secret = |it: &Val| it.member("kind").and_then(Val::as_str) == Some("Secret");
        let seen = Seen::default();
        seen.secret.set(match (&value, input) {
            (Val::Array(records), Input::Records) => records.iter().any(is_secret),
            _ => is_secret(&value),
        });
        Ok(Self {
            input: value,
            item: Val::Null,
            now: cx.now(),
            seen: Rc::new(seen),
        })
    }

    /// The same, with `item` as `$item`.
    pub fn with_item(&self, item: Val) -> Self {
        Self {
            item,
            ..self.clone()
        }
    }

    /// The same, with the clock stopped at `now`.
    pub fn with_now(&self, now: Time) -> Self {
        Self {
            now,
            ..self.clone()
        }
    }

    /// If an expression has read `now`: when to evaluate again, since no event tells that time has passed.
    pub fn stale_after(&self) -> Option<Duration> {
        self.seen.clock.get().then_some(CLOCK_TICK)
    }

    /// Whether the input is a Secret, or one has been looked up. An error should then quote no value.
    pub fn has_read_secret(&self) -> bool {
        self.seen.secret.get()
    }
}
