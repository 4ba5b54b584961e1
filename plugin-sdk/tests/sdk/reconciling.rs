//! The rules that hold only for a plugin that reconciles.

use informlet_sdk::prelude::*;
use informlet_sdk::testing::{Harness, Reply};

/// Does what the `spec.task` of each Foo says.
struct Operator;

impl Reconciler for Operator {
    type Config = NoConfig;
    type Object = Value;

    fn init(_: NoConfig, watches: &mut Watches) -> Result<Self> {
        watches.add("example.com/v1", "Foo");
        Ok(Self)
    }

    fn reconcile(&self, cx: &mut Context, object: Value) -> Result<()> {
        cx.add_to_counter("runs", 1.0)?;
        match object["spec"]["task"].as_str().unwrap() {
            "post" => cx.post_json("api", json!({}))?.json::<u8>().map(drop),
            "delete" => cx.send("api", &Request::new("DELETE")).map(drop),
            "denied" => {
                cx.set_status(json!({ "attempt": cx.attempt() }))?;
                cx.delete_watched(cx.watch(), cx.key())
            }
            "unset" => cx.set_status(json!({ "phase": "Up", "unset": null })),
            "reject" => Err(Error::reject("no")),
            "touch" => cx.set_status(json!({ "lastChecked": cx.id() })),
            "replace" => {
                cx.set_condition("First", true, "Set", "")?;
                cx.replace_status(json!({ "new": 1, "conditions": null }))?;
                cx.set_condition("Second", true, "Set", "")
            }
            other => panic!("no task {other}"),
        }
    }

    fn finalize(&self, cx: &mut Context, _: Value) -> Result<()> {
        cx.send("api", &Request::new("DELETE").path("first"))?;
        cx.send("api", &Request::new("DELETE").path("second"))?;
        Ok(())
    }
}

fn start() -> Harness<Operator> {
    let builder = Harness::builder().allow(Grant::Patch);
    builder.allow(Grant::Http("api")).start().unwrap()
}

fn task(name: &str) -> Value {
    json!({ "kind": "Foo", "metadata": { "name": "a" }, "spec": { "task": name } })
}

fn runs(host: &Harness<Operator>) -> f64 {
    host.metric("runs", &[]).unwrap()
}

#[test]
fn an_error_from_the_host_is_retried_each_minute_for_ever_and_a_reject_is_not() {
    let mut host = start();
    host.put(task("denied"));
    assert_eq!(runs(&host), 1.0);
    host.advance(Duration::from_secs(86_400));
    let before = runs(&host);
    host.advance(Duration::from_secs(600));
    assert_eq!(runs(&host) - before, 10.0);
    assert!(!host.failures()[0].dead_letter);

    host.put(task("reject"));
    assert!(host.failures()[0].dead_letter);
}

#[test]
fn a_refused_request_and_a_garbled_answer_are_retried() {
    let mut host = start();
    host.reply("api", Reply::status(422));
    host.reply("api", Reply::status(200).body("<html>"));
    host.reply("api", Reply::status(200).body("1"));
    host.put(task("post"));
    host.advance(Duration::from_secs(1));
    assert_eq!((runs(&host), host.failures()), (3.0, Vec::new()));
}

#[test]
fn a_delete_that_finds_nothing_fails_a_reconcile_and_lets_a_clean_up_go_on() {
    for absent in [404, 410] {
        let mut host = start();
        host.reply("api", Reply::status(absent));
        host.put(task("delete"));
        assert!(!host.failures()[0].dead_letter);
        host.advance(Duration::from_secs(1));
        host.take_requests();

        host.reply("api", Reply::status(absent));
        host.delete("Foo", "a");
        assert_eq!(
            (host.take_requests().len(), host.failures()),
            (2, Vec::new())
        );
    }
}

#[test]
fn its_own_status_write_does_not_wake_it_and_someone_elses_does() {
    let mut host = start();
    host.put(task("touch"));
    assert_eq!(runs(&host), 1.0);
    host.patch("Foo", "a", json!({ "status": { "lastChecked": null } }));
    assert_eq!(runs(&host), 2.0);
}

#[test]
fn a_null_outside_the_granted_status_is_denied_only_if_it_would_remove_something() {
    for (status, failures) in [(json!({}), 0), (json!({ "unset": 1 }), 1)] {
        let builder = Harness::<Operator>::builder().allow_patch("Foo", ["status.phase"]);
        let mut host = builder.start().unwrap();
        let mut object = task("unset");
        object["status"] = status;
        host.put(object);
        assert_eq!(host.failures().len(), failures);
    }
}

#[test]
fn a_replaced_status_loses_its_other_fields_and_keeps_every_condition() {
    let mut host = start();
    let mut object = task("replace");
    object["status"] = json!({ "old": 1, "conditions": [{ "type": "Theirs", "status": "True" }] });
    host.put(object);
    let status = &host.object("Foo", "a").unwrap()["status"];
    assert_eq!((&status["old"], &status["new"]), (&Value::Null, &json!(1)));
    let conditions = status["conditions"].as_array().unwrap().iter();
    let types = Vec::from_iter(conditions.map(|it| &it["type"]));
    assert_eq!(types, ["Theirs", "First", "Second"]);
    assert_eq!(host.cluster_writes(), 1);
}
