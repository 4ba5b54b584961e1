//! A timer outlasts a restart, also for a plugin that gets no replay to set it again.

use std::path::Path;
use std::time::Duration;

use informlet::base::clock::Clock;
use informlet::engine::cache::{Cause, ChangeKind};
use informlet::engine::pipeline::{Next, Outcome, Pipeline};
use informlet::engine::queue::Event;
use informlet::model::secret::Redaction;
use informlet::state::{FolderStorage, Owner, Source, StateStore};

use crate::plain;

const HOUR: Duration = Duration::from_secs(3600);

fn start(folder: &Path, clock: &Clock) -> Pipeline {
    let remind = |event: &Event| match event.kind {
        ChangeKind::Added => Ok(Outcome::Requeue(HOUR)),
        _ => Ok(Outcome::Done),
    };
    let (mut parts, listed) = plain::parts(remind, 1, false, clock);
    let owner = Owner {
        pipeline: "plain".to_owned(),
        watches: parts.shared.watches.clone(),
        redaction: Redaction::default(),
        find_source: Box::new(|| Ok(Source::Files)),
        only_reads: false,
    };
    let storage = Box::new(FolderStorage::new(folder, "plain"));
    let mut store = StateStore::new(owner, storage, clock.clone());
    store.open().unwrap();
    let saved = store.take_saved();
    parts.store = Some(Box::new(store));
    Pipeline::new(parts, listed, saved)
}

fn settle(pipeline: &mut Pipeline) -> Next {
    let mut steps = std::iter::repeat_with(|| pipeline.step());
    steps.find(|next| *next != Next::Now).unwrap()
}

#[test]
fn a_timer_is_saved_and_fires_once_after_a_restart() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(fastrand::u64(..).to_string());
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
