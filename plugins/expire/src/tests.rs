use informlet_sdk::testing::{Builder, Harness};

use super::*;

const A_DAY_AFTER: &str = ".status.completionTime // empty | timestamp + 86400";
/// When the harness's clock starts.
const START: &str = "2026-01-01T00:00:00Z";
const HOUR: Duration = Duration::from_secs(3600);
const SECOND: Duration = Duration::from_secs(1);

fn builder(at: &str) -> Builder<Expire> {
    let builder = Harness::builder().config(json!({ "at": at }));
    builder.allow(Grant::Delete)
}

fn on_jobs(at: &str) -> Harness<Expire> {
    builder(at).watch("batch/v1", "Job").start().unwrap()
}

fn job(name: &str, completion_time: Option<&str>) -> Value {
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": { "namespace": "ci", "name": name, "uid": name },
        "status": { "completionTime": completion_time },
    })
}

fn exists(host: &Harness<Expire>, name: &str) -> bool {
    host.object("Job", &format!("ci/{name}")).is_some()
}

#[test]
fn an_object_goes_at_its_time_with_one_record_and_one_with_no_time_stays() {
    let mut host = on_jobs(A_DAY_AFTER);
    host.put_all([job("done", Some(START)), job("running", None)]);
    host.advance(24 * HOUR - SECOND);
    assert!(exists(&host, "done"));
    assert!(host.take_records().is_empty());

    host.advance(SECOND);
    assert!(!exists(&host, "done"));
    host.advance(1000 * HOUR);
    assert!(exists(&host, "running"));
    let record = json!({
        "type": "deleted",
        "apiVersion": "batch/v1",
        "kind": "Job",
        "namespace": "ci",
        "name": "done",
        "uid": "done",
        "at": "2026-01-02T00:00:00Z",
    });
    assert_eq!(host.take_records(), [record]);
}

#[test]
fn a_time_that_moves_on_with_the_clock_is_an_error_and_one_that_is_put_off_once_comes() {
    let mut host = on_jobs("now + 300");
    host.put(job("a", None));
    assert!(host.failures()[0].error.contains("would never come"));

    let mut host = on_jobs(&format!(
        r#"("{START}" | timestamp) as $start | $start + if now < $start + 60 then 60 else 120 end"#
    ));
    host.put(job("a", None));
    host.advance(119 * SECOND);
    assert!(exists(&host, "a") && host.failures().is_empty());
    host.advance(SECOND);
    assert!(!exists(&host, "a"));
}

#[test]
fn a_change_moves_the_time_either_way_or_takes_it_away() {
    let mut host = on_jobs(A_DAY_AFTER);
    let names = ["sooner", "later", "never"];
    host.put_all(names.map(|name| job(name, Some(START))));
    host.put(job("sooner", Some("2025-12-31T01:00:00Z")));
    host.put(job("later", Some("2026-01-01T01:00:00Z")));
    host.put(job("never", None));
    for (wait, expected) in [
        (HOUR, [false, true, true]),
        (23 * HOUR, [false, true, true]),
        (HOUR, [false, false, true]),
    ] {
        host.advance(wait);
        assert_eq!(names.map(|name| exists(&host, name)), expected);
    }
}

#[test]
fn a_timer_outlasts_a_replacement_of_the_plugin() {
    let mut host = on_jobs(A_DAY_AFTER);
    host.put(job("done", Some(START)));
    host.advance(HOUR);
    host.replace();
    host.advance(23 * HOUR - SECOND);
    assert!(exists(&host, "done"));
    host.advance(SECOND);
    assert!(!exists(&host, "done"));
}

#[test]
fn what_is_no_time_of_this_era_is_an_error_that_names_the_setting_and_deletes_nothing() {
    for at in [
        "true",
        "false",
        r#""soon""#,
        r#""1767225600""#,
        "[1767225600]",
        "{}",
        "1767225600, 1767225600",
        "nan",
        "-infinite",
        "infinite",
        "0",
        ".status.missing + 86400",
        ".status.missing | timestamp",
        r#""24h" | duration"#,
        "now - (.status.completionTime | timestamp)",
        r#""0001-01-01T00:00:00Z" | timestamp"#,
        ".status.completionTime | timestamp * 1000",
    ] {
        let mut host = on_jobs(at);
        host.put(job("a", Some(START)));
        host.advance(HOUR);
        assert!(exists(&host, "a"), "{at}");
        let failures = host.failures();
        assert!(failures[0].error.contains("`at`"), "{at}: {failures:?}");
    }
}

#[test]
fn an_object_on_which_at_fails_stays_when_its_earlier_time_comes() {
    let mut host = on_jobs(A_DAY_AFTER);
    host.put(job("a", Some(START)));
    host.put(job("a", Some("garbled")));
    host.advance(48 * HOUR);
    assert!(exists(&host, "a"));
    host.put(job("a", Some(START)));
    assert!(!exists(&host, "a"));
}

#[test]
fn a_terminating_object_is_deleted_once_also_if_the_watch_hides_that_it_is() {
    for builder in [
        builder("now").watch("batch/v1", "Job"),
        builder("now").watch_fields("batch/v1", "Job", ["status"]),
    ] {
        let mut host = builder.start().unwrap();
        let mut held = job("held", None);
        held["metadata"]["finalizers"] = json!(["example.com/hold"]);
        host.put(held);
        host.patch("Job", "ci/held", json!({ "status": { "failed": 1 } }));
        host.replace();
        host.advance(HOUR);
        assert!(exists(&host, "held"));
        assert_eq!((host.cluster_writes(), host.take_records().len()), (1, 1));
        assert_eq!(host.failures(), []);
    }
}

#[test]
fn the_time_follows_an_object_that_was_looked_up_and_that_one_stays() {
    let at = r#"(.status.completionTime | timestamp)
        + (get("Namespace"; .metadata.namespace).metadata.labels.keep // empty | duration)"#;
    let builder = builder(at).watch("batch/v1", "Job");
    let mut host = builder.watch_lookup("v1", "Namespace").start().unwrap();
    let keep = |time: &str| {
        let metadata = json!({ "name": "ci", "labels": { "keep": time } });
        json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": metadata })
    };
    host.put(job("a", Some(START)));
    host.put(keep("1h"));
    host.put(keep("9h"));
    host.advance(2 * HOUR);
    assert!(exists(&host, "a"));
    host.put(keep("2h"));
    assert!(!exists(&host, "a"));
    assert!(host.object("Namespace", "ci").is_some());
}

#[test]
fn a_condition_on_the_clock_is_judged_again_with_no_event() {
    let mut host = on_jobs("select(now > (.status.completionTime | timestamp) + 3600) | now");
    host.put(job("a", Some(START)));
    host.advance(HOUR);
    assert!(exists(&host, "a"));
    host.advance(30 * SECOND);
    assert!(!exists(&host, "a"));
}

#[test]
fn each_watched_kind_is_judged_by_the_same_expression() {
    let builder = builder("select(.metadata.name == \"old\") | now").watch("batch/v1", "Job");
    let mut host = builder.watch("v1", "Node").start().unwrap();
    let node = json!({ "apiVersion": "v1", "kind": "Node", "metadata": { "name": "old" } });
    host.put_all([job("old", None), job("new", None), node]);
    assert!(exists(&host, "new") && !exists(&host, "old"));
    assert_eq!(host.object("Node", "old"), None);
}

#[test]
fn an_expression_that_cannot_work_is_refused_at_the_start() {
    for (at, words) in [
        ("tomorrow", "tomorrow"),
        (r#"get("Node"; "a")"#, "no watch has the kind"),
        (".spec.ttl", "spec.ttl"),
    ] {
        let builder = builder(at).watch_fields("batch/v1", "Job", ["status"]);
        let error = builder.start().err().unwrap().to_string();
        assert!(error.contains("`at`") && error.contains(words), "{error}");
    }
}
