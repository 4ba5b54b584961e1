use informlet_sdk::prelude::*;

use crate::script::{pod, script};

#[test]
fn only_a_change_to_the_watchs_own_fields_is_an_update() {
    let mut host = script(|cx, _, object| cx.emit(&object["spec"]))
        .objects([pod("x/a", 1)])
        .start()
        .unwrap();
    let mut pod = pod("x/a", 1);
    pod["spec"]["unasked"] = json!(true);
    host.put(pod.clone());
    pod["spec"]["parts"] = json!([{ "id": 1, "unasked": 2 }, { "unasked": 3 }]);
    host.put(pod);
    host.resync();
    assert_eq!(
        host.plugin().seen,
        [
            "added x/a initial 1",
            "updated x/a live 1",
            "updated x/a resync 1"
        ]
    );
    assert_eq!(
        host.take_records()[1],
        json!({ "n": 1, "parts": [{ "id": 1 }, {}] })
    );
}

#[test]
fn a_new_uid_or_leaving_the_selector_is_a_delete() {
    let mut host = script(|_, _, _| Ok(()))
        .objects([pod("x/a", 1)])
        .start()
        .unwrap();
    let mut pod = pod("x/a", 1);
    pod["metadata"]["uid"] = json!("another");
    host.put(pod.clone());
    pod["metadata"]["labels"] = json!({ "skip": "b" });
    host.put(pod);
    assert_eq!(
        host.plugin().seen[1..],
        [
            "deleted x/a live 1",
            "added x/a live 1",
            "deleted x/a live 1"
        ]
    );
}

#[test]
fn a_standard_error_is_retried_under_one_id_and_its_records_are_dropped() {
    let mut host = script(|cx, _, _| {
        log::info(cx.id());
        cx.emit(json!({ "attempt": cx.attempt() }))?;
        if cx.attempt() < 3 {
            "x".parse::<u8>()?;
        }
        Ok(())
    })
    .objects([pod("x/a", 1)])
    .start()
    .unwrap();
    host.advance(Duration::from_millis(14));
    assert_eq!(host.failures()[0].attempts, 2);
    host.advance(Duration::from_millis(1));
    assert_eq!(host.take_records(), [json!({ "attempt": 3 })]);
    let mut ids = host.take_logs();
    ids.dedup();
    assert_eq!(ids.len(), 1);
}

#[test]
fn retries_run_out_into_a_dead_letter() {
    let mut host = script(|_, _, _| Err(Error::retry("no")))
        .objects([pod("x/a", 1)])
        .start()
        .unwrap();
    host.advance(Duration::from_secs(170));
    let failure = &host.failures()[0];
    assert_eq!((failure.attempts, failure.dead_letter), (16, true));
}

#[test]
fn retry_after_waits_at_least_that_long() {
    let mut host = script(|_, _, _| Err(Error::retry_after(Duration::from_secs(9), "busy")))
        .objects([pod("x/a", 1)])
        .start()
        .unwrap();
    host.advance(Duration::from_secs(17));
    assert_eq!(
        host.plugin().seen,
        ["added x/a initial 1", "added x/a initial 2"]
    );
}

#[test]
fn a_rejected_event_waits_for_a_change_and_still_gets_its_delete() {
    let mut host = script(|_, change, _| {
        if change == "deleted" {
            Ok(())
        } else {
            Err(Error::reject("no"))
        }
    })
    .start()
    .unwrap();
    host.put(pod("x/a", 1));
    host.advance(Duration::from_secs(3600));
    host.put(pod("x/a", 2));
    host.delete("Pod", "x/a");
    assert_eq!(
        host.plugin().seen,
        ["added x/a live 1", "added x/a live 1", "deleted x/a live 1"]
    );
    assert_eq!(host.failures(), []);
}

#[test]
fn a_dead_delete_gives_way_to_a_new_object() {
    let mut host = script(|_, change, _| {
        if change == "deleted" {
            Err(Error::reject("no"))
        } else {
            Ok(())
        }
    })
    .start()
    .unwrap();
    host.put(pod("x/a", 1));
    host.delete("Pod", "x/a");
    host.put(pod("x/a", 1));
    assert_eq!(
        host.plugin().seen[1..],
        [
            "deleted x/a live 1",
            "deleted x/a live 2",
            "added x/a live 1"
        ]
    );
}

#[test]
fn a_key_has_one_timer_which_ends_with_its_object() {
    let mut host = script(|cx, _, _| {
        cx.requeue_after(Duration::from_secs(10));
        Ok(())
    })
    .objects([pod("x/a", 1)])
    .start()
    .unwrap();
    host.advance(Duration::from_secs(9));
    host.put(pod("x/a", 2));
    host.advance(Duration::from_secs(19));
    host.delete("Pod", "x/a");
    host.advance(Duration::from_secs(60));
    assert_eq!(
        host.plugin().seen[1..],
        [
            "updated x/a live 1",
            "updated x/a requeue 1",
            "deleted x/a live 1"
        ]
    );
}

#[test]
fn a_replay_rebuilds_files_and_has_no_other_effect() {
    let mut host = script(|cx, _, _| {
        cx.write_file(if cx.is_replay() { "new" } else { "old" }, "")?;
        cx.add_to_counter("events", 1.0)?;
        cx.post_json("hook", 1)?;
        cx.emit(json!({}))
    })
    .allow(Grant::Dir)
    .allow(Grant::Http("hook"))
    .objects([pod("x/a", 1)])
    .start()
    .unwrap();
    host.restart();
    assert_eq!(host.plugin().seen, ["added x/a replay 1"]);
    assert_eq!(host.files(), ["new"]);
    assert_eq!(
        (
            host.take_records().len(),
            host.take_requests().len(),
            host.metric("events", &[])
        ),
        (1, 1, Some(1.0))
    );
}

#[test]
#[should_panic(expected = "does it loop on its own effects")]
fn a_plugin_that_feeds_itself_for_ever_fails_the_test() {
    let _ = script(|cx, _, _| cx.enqueue("Pod", cx.key()))
        .objects([pod("x/a", 1)])
        .start();
}
