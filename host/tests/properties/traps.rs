//! What keys that always trap cost, on a fake clock that only a replay moves.

use std::time::Duration;

use informlet::base::clock::Clock;
use informlet::engine::cache::Cause;
use informlet::engine::pipeline::{
    CallError, GrantName, Handler, Next, Outcome, Pipeline, Reply, Staged, Trap,
};
use informlet::engine::queue::Event;

use crate::plain;

const OBJECTS: usize = 1_000;
const TIME_PER_REPLAYED_EVENT: Duration = Duration::from_micros(100);

/// It traps on each object whose name ends in `00`.
struct Fragile(Clock);

impl Handler for Fragile {
    fn start(&mut self) -> Result<(), Trap> {
        Ok(())
    }

    fn handle(&mut self, events: &[Event], _: bool, _: Vec<GrantName>) -> Result<Reply, CallError> {
        for event in events {
            if event.key.name.ends_with("00") {
                return Err(CallError::Trap(Trap("trap".to_owned())));
            } else if event.cause == Cause::Replay {
                self.0.wait_until(self.0.now() + TIME_PER_REPLAYED_EVENT);
            }
        }
        Ok(Reply {
            events: vec![Outcome::Done; events.len()],
            flush: Outcome::Done,
            staged: Staged::default(),
            answers: Vec::new(),
        })
    }

    fn has_new_credentials(&self, _: &GrantName) -> bool {
        false
    }

    fn stop(&mut self) {}
}

#[test]
fn keys_that_trap_are_retried_after_the_first_sync_and_then_take_under_a_tenth_of_the_time() {
    let clock = Clock::fake();
    let (parts, listed) = plain::parts(Fragile(clock.clone()), OBJECTS, true, &clock);
    let mut pipeline = Pipeline::new(parts, listed, None);
    while !pipeline.shared().stats().synced {
        assert_eq!(pipeline.step(), Next::Now);
    }
    let guilty = OBJECTS as u64 / 100;
    assert_eq!(pipeline.shared().stats().retries, guilty);

    let (start, mut rested) = (clock.now(), Duration::ZERO);
    while pipeline.shared().stats().retries < 4 * guilty {
        match pipeline.step() {
            Next::Now => {}
            Next::At(at) => {
                rested += at - clock.now();
                clock.wait_until(at);
            }
            Next::Idle => panic!("it has stopped retrying"),
        }
    }
    assert!(rested > (clock.now() - start).mul_f64(0.9));
}
