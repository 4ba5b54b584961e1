//! The source of `tests/frozen/1.2/imports.wasm`. For a Pod it calls every import, and reports each
//! answer as a record. It uses the bare contract, which keeps it small.

use informlet::plugin::{apply, cache, files, http, log, metrics, objects, records, xds};

wit_bindgen::generate!({ world: "handler", path: "../../../wit" });

const DESCRIPTION: &str = r#"{
    "name": "frozen",
    "allow": {
        "dir": true,
        "xds": true,
        "http": {"hook": {}},
        "apply": [{"kind": "ConfigMap"}],
        "patch": [{"kind": "Pod", "fields": ["metadata.labels", "status"]}],
        "delete": [{"kind": "Pod"}],
        "subresources": [{"kind": "Pod", "names": ["eviction"]}],
        "events": true
    },
    "crds": ["apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: mice.example.com}\nspec:\n  group: example.com\n  scope: Namespaced\n  names: {kind: Mouse, plural: mice}\n  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]\n"]
}"#;

const ANSWER: &str = r#"{
    "watches": [
        {"kind": "Pod", "namespaces": ["."]},
        {"kind": "Mouse", "apiVersion": "example.com/v1", "namespaces": ["."], "lookup": true}
    ],
    "reconciles": true
}"#;

const COPY: &str =
    r#"{"apiVersion":"v1","kind":"ConfigMap","metadata":{"namespace":"default","name":"copy"}}"#;
const QUERY: &str = r#"{"labelSelector":"tame","owner":"uid-of-a","fields":{"spec.size":1}}"#;

struct Frozen;

impl Guest for Frozen {
    fn describe() -> String {
        DESCRIPTION.to_owned()
    }

    fn init(_config: String, _context: String) -> Result<String, Failure> {
        Ok(ANSWER.to_owned())
    }

    fn handle(events: Vec<Event>, _synced: bool, _context: String) -> Outcomes {
        use informlet::plugin::types::Outcome;
        events.iter().for_each(call_every_import);
        Outcomes {
            events: events.iter().map(|_| Outcome::Done).collect(),
            flush: Outcome::Done,
        }
    }
}

fn call_every_import(Event { id, key, .. }: &Event) {
    let report = |import: &str, answer: Result<String, Failure>| {
        let answer = answer.unwrap_or_else(|failure| failure.code);
        let record = format!(r#"{{"called":"{import}","answer":"{answer}"}}"#);
        records::emit(Some(id), &record, None)
    };
    let called = |import: &str, result: Result<(), Failure>| {
        drop(report(import, result.map(|()| "ok".to_owned())));
    };

    log::write("warn", "calling every import");
    let emitted = report("log.write", Ok("ok".to_owned()));
    called("records.emit", emitted);

    called("metrics.add", metrics::add("calls_total", 1.0, None));
    called("metrics.set", metrics::set("present", 1.0, None));
    called("metrics.remove", metrics::remove("present", None));

    called("cache.read-for", cache::read_for(Some(id)));
    let got = cache::get("Mouse", "default/own");
    drop(report("cache.get", got.map(|it| it.is_some().to_string())));
    let keys = |page: cache::Page| page.entries.into_iter().map(|it| it.key).collect();
    let listed = cache::list_page("Mouse", Some(QUERY));
    drop(report("cache.list-page", listed.map(keys)));
    called("cache.enqueue", cache::enqueue("Pod", "default/absent"));

    called("files.write", files::write("present", b"present\n", None));
    called("files.remove", files::remove("absent", None));
    let addresses = ["192.0.2.1:80".to_owned()];
    called("xds.publish", xds::publish("present", &addresses, None));
    called("xds.withdraw", xds::withdraw("absent", None));
    let sent = http::send("hook", b"hello", Some(r#"{"method":"PUT","path":"a"}"#));
    drop(report("http.send", sent.map(|it| it.status.to_string())));

    called("apply.create", apply::create(COPY, None));
    called("apply.apply", apply::apply(COPY, None));
    called("apply.delete", apply::delete(COPY, None));

    let (labels, forced) = (
        r#"{"metadata":{"labels":{"seen":"true"}}}"#,
        r#"{"type":"apply","force":true}"#,
    );
    called(
        "objects.patch",
        objects::patch("Pod", key, labels, Some(forced)),
    );
    let status = r#"{"phase":"Running"}"#;
    called(
        "objects.replace-status",
        objects::replace_status("Pod", key, status, None),
    );
    let event = r#"{"type":"Normal","reason":"Seen","message":"It is there"}"#;
    called("objects.event", objects::event("Pod", key, event));
    let body = r#"{"gracePeriodSeconds":5}"#;
    called(
        "objects.subresource",
        objects::subresource("Pod", key, "eviction", body, None),
    );
    called("objects.delete", objects::delete("Pod", key, None));
}

export!(Frozen);
