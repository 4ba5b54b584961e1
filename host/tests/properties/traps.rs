//! What keys that always trap cost, on a fake clock that only a replay moves.

use std::sync::Arc;
use std::time::Duration;

use informlet::base::clock::Clock;
use informlet::engine::RunMode;
use informlet::engine::cache::Cause;
use informlet::engine::pipeline::{
    CallError, Commit, GrantName, Handler, Next, Outcome, Parts, Pipeline, Reply, Settings, Shared,
    Sink, Staged, Trap,
};
use informlet::engine::queue::{Event, Watch};
use informlet::model::projection::Projector;
use informlet::model::{Fields, Object, Resource};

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

struct Nowhere;

impl Sink for Nowhere {
    fn begin_instance(&mut self) {}

    fn commit(&mut self, _: &mut Commit) -> Result<(), String> {
        Ok(())
    }
}

fn pipeline(clock: &Clock) -> Pipeline {
    let fields = Arc::new(Fields::whole());
    let mut projector = Projector::new("v1", "Thing", fields.clone());
    let listed = (0..OBJECTS).map(|number| {
        let json = format!(r#"{{"metadata":{{"name":"{number:04}"}}}}"#);
        let projected = projector.project(json.as_bytes()).unwrap();
        Arc::new(Object::new(projected.key.as_str().into(), projected).unwrap())
    });
    let settings = Settings {
        mode: RunMode::LIVE,
        resync: None,
        debounce: Duration::ZERO,
        backlog: None,
        batch: 256,
        batch_bytes: usize::MAX,
        replays: true,
        reconciles: false,
        retries: 15,
        held_bytes: usize::MAX,
        seed: 1,
    };
    let watch = Watch::new("Thing", Resource::guessed("v1", "Thing", false), fields);
    let parts = Parts {
        shared: Shared::new("traps", [watch].into(), settings, clock.clone()),
        filters: Vec::new(),
        handler: Box::new(Fragile(clock.clone())),
        workers: None,
        finalizers: None,
        sink: Box::new(Nowhere),
        store: None,
    };
    Pipeline::new(parts, vec![listed.collect()], None)
}

#[test]
fn keys_that_trap_are_retried_after_the_first_sync_and_then_take_under_a_tenth_of_the_time() {
    let clock = Clock::fake();
    let mut pipeline = pipeline(&clock);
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
