//! What no server of today sends: fields from the future, and damaged protobuf.

use std::sync::atomic::{AtomicBool, Ordering};

use informlet_tests::prelude::*;
use informlet_tests::server::Request;

use super::mock::*;
use super::{encodings, feed_of};
use crate::common::*;

/// A ConfigMap in both encodings, with perhaps a field that the host's table lacks.
#[derive(Clone, Copy)]
struct Twin {
    name: &'static str,
    version: &'static str,
    has_new_field: bool,
}

const fn known(name: &'static str, version: &'static str) -> Twin {
    Twin {
        name,
        version,
        has_new_field: false,
    }
}

const fn from_the_future(name: &'static str, version: &'static str) -> Twin {
    Twin {
        has_new_field: true,
        ..known(name, version)
    }
}

impl Twin {
    fn protobuf(self) -> Vec<u8> {
        let metadata = [
            bytes(1, self.name),
            bytes(3, "default"),
            bytes(6, self.version),
        ];
        let entry = [bytes(1, "value"), bytes(2, self.version)];
        let mut object = [bytes(1, metadata.concat()), bytes(2, entry.concat())].concat();
        if self.has_new_field {
            object.extend(bytes(99, "new"));
        }
        object
    }

    fn json(self) -> Value {
        let object = object("ConfigMap", self.name)
            .with("metadata.resourceVersion", self.version)
            .with("data.value", self.version);
        if self.has_new_field {
            object.with("future", "new")
        } else {
            object
        }
    }
}

fn listing(request: &Request, objects: &[Twin]) -> Answer {
    if wants_protobuf(request) {
        let items = Vec::from_iter(objects.iter().map(|it| it.protobuf()));
        return Answer::Protobuf(200, list_of(&items));
    }
    let items = Value::from_iter(objects.iter().map(|it| it.json()));
    Answer::Json(json!({"metadata": {"resourceVersion": "10"}, "items": items}).to_string())
}

/// Sends those of `changes` that are after the request's resourceVersion.
fn watching(request: &Request, changes: &[Twin]) -> Answer {
    let is_protobuf = wants_protobuf(request);
    let mut events = Vec::new();
    for change in changes
        .iter()
        .filter(|it| it.version > request.param("resourceVersion"))
    {
        if is_protobuf {
            events.extend(watch_event("MODIFIED", &change.protobuf()));
        } else {
            events.extend(json_lines([event("MODIFIED", change.json())]).bytes());
        }
    }
    Answer::Stream {
        is_protobuf,
        events,
    }
}

fn serving(minor: &str, objects: Vec<Twin>, changes: Vec<Twin>) -> Mock {
    Mock::start(minor, move |request| match request.watches("ConfigMap") {
        true => watching(request, &changes),
        false => listing(request, &objects),
    })
}

fn start(server: &Mock, watch: Value) -> (Workdir, Host) {
    let dir = server.workdir();
    let host = dir.start(&feed_of([watch]).to_string());
    (dir, host)
}

fn whole() -> Value {
    json!({"kind": "ConfigMap"})
}

fn json_because(host: &Host) -> String {
    let status = host.status();
    status["watches"][0]["jsonBecause"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[test]
fn an_unknown_field_in_a_list_is_delivered_from_json() {
    let server = serving(
        "37",
        vec![known("a", "01"), from_the_future("b", "02")],
        vec![],
    );
    let (_dir, host) = start(&server, whole());
    host.wait_record("feed", json!({"name": "b"}));
    assert_eq!(feed(&host), ["added a initial", "added b initial"]);
    assert_eq!(host.records("feed")[1]["object"]["future"], "new");
    assert_eq!(encodings(&host), ["json"]);
    assert!(json_because(&host).contains("the field 99"));
    assert!(host.logs("watch failed").is_empty());
}

#[test]
fn an_unknown_field_in_a_watch_loses_and_repeats_no_event_and_costs_no_list() {
    let changes = vec![
        known("a", "11"),
        from_the_future("a", "12"),
        known("a", "13"),
    ];
    let server = serving("37+", vec![known("a", "01")], changes);
    let (_dir, host) = start(&server, whole());
    let states = || {
        let records = host.records("feed");
        Vec::from_iter(
            records
                .iter()
                .map(|it| it["object"]["data"]["value"].clone()),
        )
    };
    host.wait_until("the last state", || {
        states().last().is_some_and(|it| it == "13")
    });
    // The pipeline may have started after any of the changes.
    assert!([json!("01"), json!("11"), json!("12"), json!("13")].ends_with(&states()));
    assert_eq!(encodings(&host), ["json"]);
    let requests = server.requests.lock().unwrap();
    let asked = requests
        .iter()
        .map(|it| (wants_protobuf(it), it.param("resourceVersion")));
    assert_eq!(
        Vec::from_iter(asked),
        [(true, ""), (true, "10"), (false, "11")]
    );
}

#[test]
fn an_unknown_field_that_no_one_wants_is_skipped() {
    let server = serving("37", vec![from_the_future("a", "01")], vec![]);
    let (_dir, host) = start(&server, whole().with("fields", json!(["data"])));
    host.wait_record("feed", json!({"name": "a"}));
    assert_eq!(encodings(&host), ["protobuf"]);
}

#[test]
fn a_path_that_the_table_lacks_is_asked_for_in_json() {
    let server = serving("37", vec![from_the_future("a", "01")], vec![]);
    let (_dir, host) = start(&server, whole().with("fields", json!(["future"])));
    let record = host.wait_record("feed", json!({"name": "a"}));
    assert_eq!(record["object"]["future"], "new");
    assert!(json_because(&host).contains("has no future"));
    assert!(!server.requests.lock().unwrap().iter().any(wants_protobuf));
}

#[test]
fn a_server_that_is_older_than_the_table_is_tested_for_gets_json() {
    for minor in ["29", ""] {
        let server = serving(minor, vec![known("a", "01")], vec![]);
        let (_dir, host) = start(&server, whole());
        host.wait_record("feed", json!({"name": "a"}));
        assert!(json_because(&host).contains("1.30 or later"));
    }
}

#[test]
fn what_was_read_of_a_list_that_went_over_to_json_is_deleted_if_the_next_lacks_it() {
    let server = Mock::start("34", |request| {
        if request.watches("ConfigMap") {
            watching(request, &[])
        } else if wants_protobuf(request) {
            listing(request, &[known("gone", "01"), from_the_future("b", "02")])
        } else {
            listing(request, &[from_the_future("b", "02")])
        }
    });
    let (_dir, host) = start(&server, whole());
    host.wait_record("feed", json!({"name": "b"}));
    assert_eq!(feed(&host), ["added b initial"]);
    assert_eq!(host.status()["watches"][0]["objects"], 1);
}

#[test]
fn a_list_that_breaks_off_between_two_items_is_no_list() {
    let server = Mock::start("34", |_| {
        let items = [known("a", "01").protobuf(), known("b", "02").protobuf()];
        let mut list = list_of(&items);
        list.truncate(list.len() - bytes(2, &items[1]).len() - bytes(3, "").len());
        Answer::Protobuf(200, list)
    });
    let run = server.workdir().run("run changes --kind ConfigMap --once");
    assert_eq!(run.exits(1).complains(&["cut short"]).stdout, "");
}

#[test]
fn protobuf_that_cannot_be_read_is_asked_for_again_in_json() {
    let server = Mock::start("34", |request| match wants_protobuf(request) {
        true => Answer::Protobuf(200, list_of(&[vec![0xff; 20]])),
        false => listing(request, &[known("a", "01")]),
    });
    let run = server.workdir().run("run changes --kind ConfigMap --once");
    let run = run
        .exits(0)
        .complains(&["goes over to JSON", "could not be read"]);
    assert_eq!(summaries(&run.records(), &["name"]), ["a"]);
}

fn status(code: u64, message: &str) -> Vec<u8> {
    [bytes(3, message), number(6, code)].concat()
}

#[test]
fn a_refusal_in_protobuf_is_shown_with_its_words() {
    let server = Mock::start("34", |_| {
        Answer::Protobuf(403, envelope(&status(403, "not for you")))
    });
    let run = server.workdir().run("run changes --kind ConfigMap --once");
    run.exits(1).complains(&["403", "not for you"]);
}

#[test]
fn an_expired_watch_in_protobuf_leads_to_a_list() {
    let server = Mock::start("34", |request| match request.watches("ConfigMap") {
        true => Answer::Stream {
            is_protobuf: true,
            events: watch_event("ERROR", &status(410, "too old")),
        },
        false => listing(request, &[known("a", "01")]),
    });
    let (_dir, host) = start(&server, whole());
    host.wait_log(&["410", "too old"]);
    host.wait_until("a second list", || {
        host.status()["watches"][0]["lists"].as_u64() > Some(1)
    });
    assert_eq!(encodings(&host), ["protobuf"]);
}

#[test]
fn another_order_of_keys_is_no_change() {
    let (server, dir) = scripted([]);
    let host = dir.start(FEED);
    server.wait_watched("ConfigMap");
    host.wait_ready();
    for data in [
        r#"{"a":"1","b":"2"}"#,
        r#"{"b":"2","a":"1"}"#,
        r#"{"b":"1","a":"2"}"#,
    ] {
        let object =
            format!(r#"{{"metadata":{{"name":"a","namespace":"default"}},"data":{data}}}"#);
        server.inject(
            "ConfigMap",
            format!("{{\"type\":\"MODIFIED\",\"object\":{object}}}\n"),
        );
    }
    barrier(&server, &host, "end");
    assert_eq!(
        feed(&host),
        ["added a live", "updated a live", "added end live"]
    );
}

#[test]
fn pages_are_large_on_a_server_that_streams_them_until_a_list_fails_and_none_may_be_stale() {
    for (minor, kind, sizes) in [
        ("33", "Pod", ["10000", "500"]),
        ("32", "Pod", ["500", "500"]),
        ("33", "ConfigMap", ["500", "500"]),
    ] {
        let is_first = AtomicBool::new(true);
        let server = Mock::start(minor, move |request| {
            match is_first.swap(false, Ordering::Relaxed) {
                true => Answer::Protobuf(504, envelope(&status(504, "too slow"))),
                false => listing(request, &[]),
            }
        });
        let run = server
            .workdir()
            .run(&format!("run changes --kind {kind} -A --once"));
        run.exits(0);
        let requests = server.requests.lock().unwrap();
        assert_eq!(
            Vec::from_iter(requests.iter().map(|it| it.param("limit"))),
            sizes
        );
        assert!(
            requests
                .iter()
                .all(|it| it.param("resourceVersion").is_empty())
        );
    }
}
