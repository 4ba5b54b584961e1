//! Replicas with the real Lease logic and real pipelines, on a fake clock.

mod world;

use futures_util::FutureExt;
use informlet::cluster::lease::Progress;
use informlet::engine::Role;

use world::World;

#[test]
fn a_standby_takes_over_15_seconds_after_the_last_renewal_that_it_saw() {
    let mut world = World::with_two_replicas();
    world.kill("first");
    assert_eq!(world.seconds_until_leader_is(Some("second")), 15);
}

#[test]
fn a_leader_that_is_cut_off_stands_by_before_another_leads() {
    let mut world = World::with_two_replicas();
    world.set_cut_off("first", true);
    // Its term is 10 s, and it gives up when no further round fits into that.
    assert_eq!(world.seconds_until_leader_is(None), 8);
    assert_eq!(
        world.replicas["first"].pipeline.shared().role(),
        Role::Standby
    );
    assert_eq!(world.seconds_until_leader_is(Some("second")), 7);

    world.set_cut_off("first", false);
    world.pass(60);
    assert_eq!(world.leader(), Some("second"));
}

#[test]
fn the_effects_of_a_frozen_leader_stop_before_another_leads() {
    let mut world = World::with_two_replicas();
    world.replica("first").is_frozen = true;
    assert_eq!(world.seconds_until_leader_is(None), 10);
    assert_eq!(world.seconds_until_leader_is(Some("second")), 5);
}

#[test]
fn a_standby_keeps_what_a_leader_with_a_silent_watch_never_saw() {
    let mut world = World::with_two_replicas();
    world.create("doomed");
    world.pass(20);
    world.take_log();

    world.replica("first").is_watch_silent = true;
    world.delete("doomed");
    world.pass(60);
    world.kill("first");
    world.pass(20);
    assert_eq!(world.take_log(), ["second deleted doomed"]);
}

#[test]
fn a_leader_outlasts_a_short_outage() {
    let mut world = World::with_two_replicas();
    world.set_cut_off("first", true);
    world.pass(7);
    assert_eq!(
        world.replicas["first"].status.error.as_deref(),
        Some("cut off")
    );
    world.set_cut_off("first", false);
    for _ in 0..30 {
        assert_eq!(world.leader(), Some("first"));
        world.pass(1);
    }
}

#[test]
fn a_lease_that_is_handed_on_is_taken_in_the_next_round() {
    let mut world = World::with_two_replicas();
    let leader = world.replicas.remove("first").unwrap();
    leader
        .candidate
        .resign(Progress::default())
        .now_or_never()
        .unwrap();
    assert_eq!(world.seconds_until_leader_is(Some("second")), 1);
}

#[test]
fn a_deleted_lease_still_runs_for_its_holder() {
    let mut world = World::with_two_replicas();
    world.kill("first");
    *world.lease.lock() = None;
    assert_eq!(world.seconds_until_leader_is(Some("second")), 15);
}

#[test]
fn a_takeover_delivers_what_the_leader_left_and_repeats_nothing_older() {
    let mut world = World::with_two_replicas();
    world.create("kept");
    world.create("doomed");
    world.pass(20);
    assert_eq!(world.take_log(), ["first added kept", "first added doomed"]);

    world.webhook.lock().is_down = true;
    world.delete("doomed");
    world.pass(1);
    world.create("new");
    world.pass(60);
    world.kill("first");
    world.webhook.lock().is_down = false;
    world.pass(20);
    assert_eq!(
        world.take_log(),
        ["second deleted doomed", "second added new"]
    );
}

#[test]
fn a_standby_that_holds_a_delete_wins_over_a_replica_that_started_later() {
    let mut world = World::with_two_replicas();
    world.create("doomed");
    world.pass(20);
    world.take_log();

    world.webhook.lock().is_down = true;
    world.delete("doomed");
    world.pass(1);
    world.kill("first");
    // It never sees the Lease renewed, and has its round before the standby in each second.
    world.start("a newcomer");
    world.webhook.lock().is_down = false;
    // The standby misses the moment at which the Lease expires.
    world.pass(14);
    world.set_cut_off("second", true);
    world.pass(3);
    world.set_cut_off("second", false);
    world.pass(10);
    assert_eq!(world.leader(), Some("second"));
    assert_eq!(world.take_log(), ["second deleted doomed"]);
}

#[test]
fn under_random_outages_there_is_never_a_second_leader_and_no_delete_is_lost() {
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut world = World::with_two_replicas();
        world.start("third");
        let names: Vec<_> = (0..12).map(|number| format!("object-{number}")).collect();
        for name in &names {
            world.create(name);
        }
        world.pass(20);
        for name in &names {
            world.set_cut_off(
                ["first", "second", "third"][random.usize(..3)],
                random.bool(),
            );
            world
                .replica(["first", "second", "third"][random.usize(..3)])
                .is_watch_silent = random.bool();
            world.webhook.lock().is_down = random.bool();
            world.delete(name);
            world.pass(random.u32(..25));
        }

        world.webhook.lock().is_down = false;
        for name in ["first", "second", "third"] {
            world.set_cut_off(name, false);
            world.replica(name).is_watch_silent = false;
        }
        world.pass(400);
        let log = world.take_log();
        for name in &names {
            let last = log
                .iter()
                .rfind(|line| line.ends_with(&format!(" {name}")))
                .unwrap();
            assert!(last.contains(" deleted "), "seed {seed}: {log:?}");
        }
    }
}

#[test]
fn another_holders_duration_and_annotations_are_respected() {
    let mut world = World::with_two_replicas();
    world.kill("first");
    *world.lease.lock() = Some(serde_json::json!({
        "metadata": {"resourceVersion": 1000, "annotations": {"example.com/owner": "them"}},
        "spec": {"holderIdentity": "stranger", "leaseDurationSeconds": 120},
    }));
    world.pass(60);
    assert_eq!(world.seconds_until_leader_is(Some("second")), 61);
    world.pass(5);
    let lease = world.lease.lock().clone().unwrap();
    assert_eq!(
        lease["metadata"]["annotations"]["example.com/owner"],
        "them"
    );
}
