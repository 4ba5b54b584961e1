//! What a state keeps of a key's memo, and what a replay may do to that and to the key's timer.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use informlet::base::clock::Clock;
use informlet::engine::cache::Cause;
use informlet::engine::pipeline::{
    CallError, GrantName, Handler, Next, Outcome, Reply, Staged, Trap,
};
use informlet::engine::queue::Event;
use parking_lot::Mutex;

use crate::plain;

const HOUR: Duration = Duration::from_secs(3600);

/// The cause of each event, and the memo that came with it.
type Seen = Vec<(Cause, String)>;

/// Gives each key the same memo and outcome.
struct Keeper {
    memo: &'static str,
    outcome: Outcome,
    seen: Arc<Mutex<Seen>>,
}

impl Handler for Keeper {
    fn start(&mut self) -> Result<(), Trap> {
        Ok(())
    }

    fn handle(&mut self, events: &[Event], _: bool, _: Vec<GrantName>) -> Result<Reply, CallError> {
        let mut staged = Staged::default();
        for event in events {
            let memo = event.memo.as_deref().unwrap_or_default();
            self.seen.lock().push((event.cause, memo.to_owned()));
            staged.memos.insert(event.key.clone(), self.memo.to_owned());
        }
        Ok(Reply {
            events: vec![self.outcome.clone(); events.len()],
            flush: Outcome::Done,
            staged,
            answers: Vec::new(),
        })
    }

    fn has_new_credentials(&self, _: &GrantName) -> bool {
        false
    }

    fn stop(&mut self) {}
}

/// Runs of one pipeline, one after the other, on one state.
struct Runs {
    folder: PathBuf,
    clock: Clock,
}

struct Ran {
    seen: Seen,
    state_bytes: Option<usize>,
    /// How far off the timer was at the end.
    timer: Option<Duration>,
}

impl Runs {
    fn new() -> Self {
        Self {
            folder: plain::new_folder(),
            clock: Clock::fake(),
        }
    }

    fn run(&self, objects: usize, memo: &'static str, outcome: Outcome) -> Ran {
        let (mut parts, listed) = plain::parts(|_| Ok(Outcome::Done), objects, true, &self.clock);
        let seen = Arc::<Mutex<Seen>>::default();
        parts.handler = Box::new(Keeper {
            memo,
            outcome,
            seen: seen.clone(),
        });
        let mut pipeline = plain::start_with_state(parts, listed, &self.folder, &self.clock);
        let timer = match plain::settle(&mut pipeline) {
            Next::At(at) => Some(at - self.clock.now()),
            _ => None,
        };
        pipeline.shared().save_if_changed();
        Ran {
            seen: std::mem::take(&mut seen.lock()),
            state_bytes: pipeline.shared().stats().state_bytes,
            timer,
        }
    }
}

impl Drop for Runs {
    fn drop(&mut self) {
        std::fs::remove_dir_all(&self.folder).unwrap();
    }
}

fn seen(cause: Cause, memo: &str) -> (Cause, String) {
    (cause, memo.to_owned())
}

#[test]
fn a_memo_outlasts_restarts_and_ends_with_its_object() {
    let runs = Runs::new();
    let run = |objects, memo| runs.run(objects, memo, Outcome::Done).seen;
    assert_eq!(run(1, "first"), [seen(Cause::Initial, "")]);
    assert_eq!(run(1, "second"), [seen(Cause::Replay, "first")]);
    assert_eq!(run(1, ""), [seen(Cause::Replay, "second")]);
    assert_eq!(run(1, "third"), [seen(Cause::Replay, "")]);
    let until_deleted = [seen(Cause::Replay, "third"), seen(Cause::Relist, "last")];
    assert_eq!(run(0, "last"), until_deleted);
    assert_eq!(run(1, "new"), [seen(Cause::Relist, "")]);
}

#[test]
fn a_replay_that_repeats_a_memo_and_a_timer_saves_nothing() {
    let runs = Runs::new();
    let size = |memo| runs.run(1, memo, Outcome::Requeue(HOUR)).state_bytes;
    let [first, repeated, changed] = ["a", "a", "b"].map(size);
    assert_eq!(repeated, first);
    assert!(changed > first);
}

#[test]
fn a_replay_sets_a_timer_or_brings_it_forward_but_does_not_put_it_off() {
    let runs = Runs::new();
    let timer = |outcome| runs.run(1, "", outcome).timer;
    assert_eq!(timer(Outcome::Done), None);
    assert_eq!(timer(Outcome::Requeue(2 * HOUR)), Some(2 * HOUR));
    assert_eq!(timer(Outcome::Requeue(HOUR)), Some(HOUR));
    assert!(timer(Outcome::Requeue(2 * HOUR)).is_some_and(|it| it <= HOUR));
}
