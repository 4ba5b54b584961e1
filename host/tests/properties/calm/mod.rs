//! A reconciler's retries, its own status, and the keys that are slowed.

mod in_call;
mod rig;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use informlet::engine::cache::ChangeKind;
use informlet::engine::pipeline::Outcome;
use informlet::engine::queue::{Event, FailureKind};
use parking_lot::Mutex;
use rig::{Rig, World};
use serde_json::{Value, json};

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);
const NONE: [&str; 0] = [];

fn failed(kind: FailureKind) -> Outcome {
    Outcome::Failed(kind, "no".to_owned())
}

fn shown(event: &Event) -> Value {
    event.object.json().parse().unwrap()
}

#[test]
fn keys_that_keep_failing_are_tried_each_minute_however_many_and_then_hold_up_no_sync() {
    const KEYS: usize = 1_000;
    let mut rig = Rig::new(KEYS, |_, _| failed(FailureKind::RETRY));
    rig.run_for(20 * MINUTE);

    let world = rig.world.lock();
    let mut last_calls = HashMap::new();
    for (at, key) in &world.calls {
        let last = last_calls.insert(key, *at).unwrap_or(*at);
        assert!(*at - last <= MINUTE, "{key} waited {:?}", *at - last);
    }
    assert!(last_calls.values().all(|at| world.now() - *at <= MINUTE));
    let shared = rig.pipeline.shared();
    assert_eq!(
        (shared.report().dead, shared.retrying_keys().len()),
        (0, KEYS)
    );
    assert_eq!(shared.longest_retry(), 20 * MINUTE);
    assert_eq!(shared.stats().commits, 1, "stale files are removed");
}

#[test]
fn a_failing_key_keeps_its_timer() {
    let mut rig = Rig::new(1, |_, event| {
        match shown(event)["spec"]["fails"].as_bool() {
            Some(true) => failed(FailureKind::RETRY),
            _ => Outcome::Requeue(10 * MINUTE),
        }
    });
    rig.run_for(SECOND);
    rig.world.lock().edit("0", json!({"spec": {"fails": true}}));
    rig.run_for(10 * MINUTE);
    let calls = &rig.world.lock().calls;
    assert!(calls.iter().any(|(at, _)| *at - calls[0].0 == 10 * MINUTE));
}

#[test]
fn its_own_status_neither_wakes_a_key_nor_hastens_its_retry_nor_revives_it() {
    let outcomes = [
        (Outcome::Done, 1..2),
        (failed(FailureKind::Reject), 1..2),
        (failed(FailureKind::RETRY), 13..16),
    ];
    for (outcome, calls) in outcomes {
        let mut rig = Rig::new(1, move |world, event| {
            let call = world.calls.len();
            assert_eq!(
                shown(event)["status"]["call"].as_u64().unwrap_or(0),
                call as u64 - 1
            );
            world.write(event, "0", json!({"status": {"call": call}}));
            outcome.clone()
        });
        assert!(calls.contains(&rig.calls_in(MINUTE)));
    }
}

/// Someone changes the spec or a part of the status, or removes the reconciler's part.
fn meddle(world: &mut World, random: &mut Rng) {
    let value = random.u8(..3);
    let patch = match random.u8(..3) {
        0 => json!({"spec": {"value": value}}),
        1 => json!({"status": {"theirs": value}}),
        _ => json!({"status": {"call": null}}),
    };
    world.edit("0", patch);
}

#[test]
fn no_change_by_someone_else_is_lost_with_a_status_write_in_any_history() {
    let inputs = |thing: &Value| json!([thing["spec"]["value"], thing["status"]["theirs"]]);
    for seed in 0..crate::histories() / 10 {
        let mut random = Rng::with_seed(seed);
        let last_inputs = Arc::new(Mutex::new(Value::Null));
        let (seen, mut in_call) = (last_inputs.clone(), random.fork());
        let mut rig = Rig::new(1, move |world, event| {
            *seen.lock() = inputs(&shown(event));
            for writes in [false, true, false] {
                if writes {
                    world.write(event, "0", json!({"status": {"call": world.calls.len()}}));
                } else if in_call.u8(..4) == 0 {
                    meddle(world, &mut in_call);
                }
                world.watch(in_call.usize(..3));
            }
            match in_call.u8(..8) {
                0 => failed(FailureKind::RETRY),
                _ => Outcome::Done,
            }
        });
        for _ in 0..random.usize(..40) {
            match random.u8(..6) {
                0 => meddle(&mut rig.world.lock(), &mut random),
                1 => _ = rig.world.lock().watch(random.usize(1..4)),
                _ => _ = rig.pipeline.step(),
            }
        }
        rig.run_for(MINUTE);
        assert_eq!(rig.calls_in(MINUTE), 0, "seed {seed}");
        let world = rig.world.lock();
        assert_eq!(*last_inputs.lock(), inputs(world.get("0")), "seed {seed}");
        assert_eq!(
            world.get("0")["status"]["call"],
            world.calls.len(),
            "seed {seed}"
        );
    }
}

/// Slowed for `reason` within 30 s, and back at full speed once the spec says `stop`.
#[track_caller]
fn assert_slowed_until_it_stops(
    reason: &str,
    mut round: impl FnMut(&mut World, &Event) -> Outcome + Send + 'static,
) {
    let mut rig = Rig::new(1, move |world, event| match shown(event)["spec"]["stop"] {
        Value::Null => round(world, event),
        _ => Outcome::Done,
    });
    rig.run_for(30 * SECOND);
    for _ in 0..30 {
        assert_eq!(rig.slowed(), [format!("0 {reason}")]);
        assert!(rig.calls_in(7 * SECOND) <= 1);
    }
    assert!(rig.calls_in(MINUTE) >= 5);

    rig.world.lock().edit("0", json!({"spec": {"stop": 1}}));
    rig.run_for(30 * SECOND);
    assert_eq!(rig.slowed(), NONE);
    rig.world.lock().edit("0", json!({"spec": {"stop": 2}}));
    assert_eq!(rig.calls_in(Duration::from_millis(1)), 1);
}

#[test]
fn a_key_that_its_own_write_wakes_is_slowed_also_if_it_has_a_timer_or_fails() {
    for outcome in [
        Outcome::Done,
        Outcome::Requeue(SECOND),
        failed(FailureKind::RETRY),
    ] {
        assert_slowed_until_it_stops("loop", move |world, event| {
            world.write(event, "0", json!({"spec": {"call": world.calls.len()}}));
            outcome.clone()
        });
    }
}

#[test]
fn a_key_is_slowed_if_another_writer_answers_each_write_in_a_field_of_its_own() {
    assert_slowed_until_it_stops("loop", |world, event| {
        let call = world.calls.len();
        world.write(event, "0", json!({"status": {"ours": call}}));
        world.edit("0", json!({"status": {"theirs": call}}));
        Outcome::Done
    });
}

#[test]
fn a_key_is_slowed_if_another_writer_undoes_each_write() {
    // The object ends as it was, so there is no change to be seen against the last event.
    for part in ["spec", "status"] {
        assert_slowed_until_it_stops("fight", move |world, event| {
            world.write(event, "0", json!({part: {"owner": "us"}}));
            world.edit("0", json!({part: {"owner": "them"}}));
            Outcome::Done
        });
    }
}

#[test]
fn the_same_write_to_each_new_object_of_one_name_is_no_fight() {
    let mut rig = Rig::new(1, |world, event| {
        if event.kind == ChangeKind::Added {
            world.write(event, "0", json!({"spec": {"seen": true}}));
        }
        Outcome::Done
    });
    for _ in 0..30 {
        rig.run_for(2 * SECOND);
        assert_eq!(rig.slowed(), NONE);
        let mut world = rig.world.lock();
        assert_eq!(world.get("0")["spec"]["seen"], true);
        world.make_again("0");
    }
}

#[test]
fn a_key_that_follows_a_busy_source_is_not_slowed() {
    for (target, millis) in [("0", 15), ("0", 200), ("0", 900), ("1", 15)] {
        let mut rig = Rig::new(2, move |world, event| {
            let thing = shown(event);
            if &*event.key.name == "0" {
                world.write(
                    event,
                    target,
                    json!({"status": {"copy": thing["spec"]["value"]}}),
                );
            }
            Outcome::Done
        });
        for change in 0..500 {
            rig.world
                .lock()
                .edit("0", json!({"spec": {"value": change % 2}}));
            rig.run_for(Duration::from_millis(millis));
            assert_eq!(rig.slowed(), NONE, "{target} {millis}");
        }
        let world = rig.world.lock();
        let calls = world.calls.iter().filter(|(_, key)| key == "0").count();
        assert!(calls > 450, "{calls} calls, {target} {millis}");
    }
}

#[test]
fn a_timer_is_not_slowed_and_neither_is_work_that_goes_from_object_to_object() {
    let mut ticking = Rig::new(1, |world, event| {
        world.write(event, "0", json!({"status": {"call": world.calls.len()}}));
        Outcome::Requeue(Duration::from_millis(90))
    });
    assert_eq!(ticking.calls_in(MINUTE), 600);

    let mut relay = Rig::new(500, |world, event| {
        let next = event.key.name.parse::<usize>().unwrap() + 1;
        if shown(event)["spec"]["turn"] == true && next < 500 {
            world.write(event, &next.to_string(), json!({"spec": {"turn": true}}));
        }
        Outcome::Done
    });
    relay.run_for(SECOND);
    relay
        .world
        .lock()
        .edit("0", json!({"spec": {"turn": true}}));
    assert_eq!(relay.calls_in(6 * SECOND), 500);
}
