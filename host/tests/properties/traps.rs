//! What keys that always trap cost, on a fake clock that only a replay moves.

use std::time::Duration;

use informlet::base::clock::Clock;
use informlet::engine::cache::Cause;
use informlet::engine::pipeline::{Next, Outcome, Pipeline, Trap};
use informlet::engine::queue::Event;

use crate::plain;

const OBJECTS: usize = 1_000;
const TIME_PER_REPLAYED_EVENT: Duration = Duration::from_micros(100);

/// A handler that traps on each object whose name ends in `00`.
fn fragile(clock: Clock) -> impl Fn(&Event) -> Result<Outcome, Trap> {
    move |event| {
        if event.key.name.ends_with("00") {
            return Err(Trap("trap".to_owned()));
        }
        if event.cause == Cause::Replay {
            clock.wait_until(clock.now() + TIME_PER_REPLAYED_EVENT);
        }
        Ok(Outcome::Done)
    }
}

#[test]
fn keys_that_trap_are_retried_after_the_first_sync_and_then_take_under_a_tenth_of_the_time() {
    let clock = Clock::fake();
    let (parts, listed) = plain::parts(fragile(clock.clone()), OBJECTS, true, &clock);
    let mut pipeline = Pipeline::new(parts, listed, None);
    while !pipeline.shared().stats().synced {
        assert_eq!(pipeline.step(), Next::Now);
    }
    let guilty = OBJECTS as u64 / 100;
    assert_eq!(pipeline.shared().stats().retries, guilty);
    // Only the first was in a batch.
    assert_eq!(pipeline.shared().stats().traps, guilty + 1);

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
