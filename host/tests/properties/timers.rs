//! A timer outlasts a restart, also for a plugin that gets no replay to set it again.

use std::path::Path;
use std::time::Duration;

use informlet::base::clock::Clock;
use informlet::engine::cache::{Cause, ChangeKind};
use informlet::engine::pipeline::{Next, Outcome, Pipeline};
use informlet::engine::queue::Event;

use crate::plain::{self, settle};

const HOUR: Duration = Duration::from_secs(3600);

fn start(folder: &Path, clock: &Clock) -> Pipeline {
    let remind = |event: &Event| match event.kind {
        ChangeKind::Added => Ok(Outcome::Requeue(HOUR)),
        _ => Ok(Outcome::Done),
    };
    let (parts, listed) = plain::parts(remind, 1, false, clock);
    plain::start_with_state(parts, listed, folder, clock)
}

#[test]
fn a_timer_is_saved_and_fires_once_after_a_restart() {
    let folder = plain::new_folder();
    let clock = Clock::fake();
    let mut first = start(&folder, &clock);
    assert_eq!(settle(&mut first), Next::At(clock.now() + HOUR));
    assert!(first.close());
    drop(first);

    let mut second = start(&folder, &clock);
    let Next::At(due) = settle(&mut second) else {
        panic!("the timer is lost");
    };
    assert!(HOUR / 2 < due - clock.now() && due - clock.now() <= HOUR);
    clock.wait_until(due);
    assert_eq!(settle(&mut second), Next::Idle);
    let events = Vec::from_iter(second.shared().stats().events);
    assert_eq!(events, [((ChangeKind::Updated, Cause::Requeue), 1)]);
    assert!(second.close());
    drop(second);

    assert_eq!(settle(&mut start(&folder, &clock)), Next::Idle);
    std::fs::remove_dir_all(folder).unwrap();
}
