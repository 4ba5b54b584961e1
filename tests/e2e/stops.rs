//! SIGTERM with a backlog: it is drained, saved, or reported.

use std::thread;
use std::time::Duration;

use informlet_tests::catalog::Answer;
use informlet_tests::prelude::*;
use informlet_tests::process::SIGTERM;

use crate::common::*;
use crate::posting::*;

const DELETES: usize = 300;
const NO_STATE: &str = "    state: none\n";

/// A host that has many deletes queued for a catalog that takes `delay` over each. `keys` are
/// more of its pipeline's.
fn behind(delay: Duration, args: &str, keys: &str) -> (ScriptedServer, Workdir, Catalog, Host) {
    let ((server, dir), catalog) = (scripted(numbered("a", DELETES)), Catalog::start());
    dir.write("informlet.yaml", posting_to(&catalog) + keys);
    let host = dir
        .informlet(&format!("run -c informlet.yaml {args}"))
        .start();
    wait_idle(&host);
    catalog.set_rule(move |_, _| {
        thread::sleep(delay);
        Answer::Accept
    });
    for number in 0..DELETES {
        server.delete("ConfigMap", &format!("default/a-{number}"));
    }
    host.wait_eq(|| host.status()["watches"][0]["objects"].take(), 0);
    (server, dir, catalog, host)
}

#[track_caller]
fn assert_rest_is_reported(host: &Host, catalog: &Catalog) {
    let line = host.wait_log(&["error", "neither delivered nor saved"]);
    assert_eq!(line["changes"], catalog.objects().len());
}

#[test]
fn a_stop_delivers_what_is_queued() {
    let (_server, _dir, catalog, host) = behind(Duration::from_millis(10), "--drain 80s", "");
    host.stop();
    assert!(catalog.objects().is_empty());
    assert_eq!(host.logs_with(&["error"]), NONE);
}

#[test]
fn what_is_left_when_the_drain_ends_is_delivered_by_the_next_host() {
    let (_server, dir, catalog, host) = behind(Duration::from_millis(200), "--drain 0s", "");
    host.stop();
    assert!(!catalog.objects().is_empty());
    catalog.set_answer(Answer::Accept);
    let host = dir.start(&posting_to(&catalog));
    host.wait_until("the other deletes", || catalog.objects().is_empty());
}

#[test]
fn with_no_state_what_is_left_when_the_drain_ends_is_counted_in_an_error() {
    let (_server, _dir, catalog, host) = behind(Duration::from_millis(200), "--drain 1s", NO_STATE);
    host.stop();
    assert_rest_is_reported(&host, &catalog);
}

#[test]
fn a_second_signal_ends_the_drain() {
    let (_server, _dir, catalog, host) = behind(Duration::from_millis(200), "--drain 1h", NO_STATE);
    host.process().signal(SIGTERM);
    host.wait_log(&["stopping"]);
    host.stop();
    assert_rest_is_reported(&host, &catalog);
}

#[test]
fn a_drain_that_makes_no_progress_ends() {
    let (_server, _dir, catalog, host) = behind(Duration::from_millis(200), "--drain 1h", NO_STATE);
    catalog.set_status(503);
    host.stop();
    assert_rest_is_reported(&host, &catalog);
}
