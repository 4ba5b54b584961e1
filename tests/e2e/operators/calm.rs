//! An operator keeps going, and comes to rest.

use informlet_tests::prelude::*;

use super::policy::refuse_creating;
use super::{Stage, actor, foo_grant, watch};
use crate::common::{NONE, dead_letters, metric};

fn reconciler(watches: Value, allow: Value) -> Value {
    let config = json!({"watches": watches, "stateless": true, "reconciles": true});
    actor(config, allow)
}

/// Each slowed key of the pipeline with its reason.
fn slowed(host: &Host, pipeline: &str) -> Vec<String> {
    let keys = host.pipeline(pipeline)["slowedKeys"].take();
    summaries(keys.as_array().unwrap(), &["key", "reason"])
}

/// What a command prints about the host.
fn ask(stage: &Stage, host: &Host, command: &str) -> Finished {
    let args = format!("{command} --addr {}", host.addr());
    stage.dir.run(&args).exits(0)
}

/// Refuses the ConfigMap `child` in the stage's namespace, with a 422.
fn freeze(stage: &Stage) {
    let name = &stage.namespace;
    let objects = "resources: [configmaps], resourceNames: [child]";
    refuse_creating(stage, objects, "message: frozen");
    wait_until("the policy to hold", || {
        let args = format!("create configmap child -n {name} --dry-run=server");
        stage.kubectl(&args, "").stderr.contains("frozen")
    });
}

#[test]
fn a_reconciler_outlasts_a_policy_that_refuses_its_write() {
    let stage = Stage::new();
    freeze(&stage);
    let apply = json!({"apply": config_map("child", "1")});
    let order = json!({"each": [{"must": apply}, {"requeue": 0.1}]});
    stage.apply(foo("web", 1).with("spec.order", order.to_string()));
    let allow = json!({
        "apply": [{"kind": "ConfigMap"}],
        "patch": [foo_grant().with("fields", json!(["status"]))],
    });
    let host = stage.run_actor(&reconciler(json!([watch("Foo")]), allow).with("retries", 1));

    host.wait_log(&["retrying", "frozen", r#""attempt":8"#]);
    assert_eq!(
        summaries(&host.logs("retrying")[..4], &["attempt"]),
        ["1", "2", "4", "8"]
    );
    assert_eq!(dead_letters(&host, "actor"), NONE);
    ask(&stage, &host, "status").prints(&[&stage.key("web"), "frozen"]);
    ask(&stage, &host, "explain web").prints(&["retrying", "frozen"]);
    host.wait_until("the metric", || {
        metric(&host, "actor", "longest_retry_seconds") >= 1.0
    });
    // The SDKs of 1.1 go by this code.
    assert_eq!(stage.tell(&host, apply)["code"], "unavailable");

    let lift = format!(
        "delete validatingadmissionpolicybinding {}",
        stage.namespace
    );
    stage.kubectl(&lift, "").exits(0);
    host.wait_record("actor", json!({"name": "web", "cause": "requeue"}));
    assert_eq!(stage.at("ConfigMap", "child", "/data/value"), "1");
    assert_eq!(metric(&host, "actor", "longest_retry_seconds"), 0.0);
}

#[test]
fn a_reconciler_that_panics_is_retried_after_one_warning_with_the_place() {
    let stage = Stage::new();
    stage.apply(config_map("bad", "trap"));
    let allow = json!({"patch": [{"kind": "ConfigMap", "fields": ["data"]}]});
    let host = stage.run_actor(&reconciler(json!([watch("ConfigMap")]), allow).with("retries", 0));
    host.wait_record("actor", json!({"name": "bad"}));
    host.stop();
    let lines = host.logs_with(&["told to trap"]);
    let expected = format!("WARN {}", stage.key("bad"));
    assert_eq!(summaries(&lines, &["level", "key"]), [expected]);
    assert!(mentions(&lines[0].to_string(), &["lib.rs:"]), "{lines:?}");
}

#[test]
fn a_reconciler_is_woken_by_the_status_that_others_write_and_not_by_its_own() {
    let stage = Stage::new();
    let order = json!({"touch": "lastChecked"});
    stage.apply(foo("web", 1).with("spec.order", order.to_string()));
    let allow = json!({"patch": [foo_grant().with("fields", json!(["status"]))]});
    let host = stage.run_actor(&reconciler(json!([watch("Foo")]), allow));

    let mut last = Value::Null;
    for round in 1..=10 {
        last = host.wait_for("a new status", || {
            let checked = stage.at("Foo", "web", "/status/lastChecked");
            (checked != last).then_some(checked)
        });
        let look = json!({"look": ["Foo", "web", "/status/lastChecked"]});
        host.wait_until("the watch", || stage.tell(&host, look.clone()) == last);
        // The order would be woken by what it has read.
        stage.tell(&host, json!({"each": []}));
        let records = host.records("actor");
        assert_eq!(
            records.iter().filter(|it| it["name"] == "web").count(),
            round
        );
        stage.edit("Foo", "web/status", json!({"status": {"theirs": round}}));
    }
}

#[test]
fn two_pipelines_that_fight_over_a_field_are_slowed_and_named() {
    let stage = Stage::new();
    let pipeline = |name: &str| {
        let allow = json!({"patch": [{"kind": "ConfigMap", "fields": ["data"]}]});
        reconciler(json!([watch("ConfigMap")]), allow).with("config.claim", name)
    };
    let config = json!({"pipelines": {"left": pipeline("left"), "right": pipeline("right")}});
    let host = stage.run(&config.to_string());
    stage.apply(config_map("prize", ""));

    let prize = stage.key("prize");
    let warning = host.wait_log(&["warn", "slowed", "undoing", &prize]);
    let name = warning["pipeline"].as_str().unwrap();
    assert_eq!(slowed(&host, name), [format!("{prize} fight")]);
    let series = format!(r#"informlet_slowed_keys{{pipeline="{name}",reason="fight"}} 1"#);
    assert!(host.get("/metrics").body.contains(&series));
    ask(&stage, &host, "status").prints(&["SLOWED", &prize, "undoing"]);
    ask(&stage, &host, "explain prize").prints(&["slowed", "undoing"]);

    // Neither gives in.
    let writes = || stage.writes().len();
    let so_far = writes();
    host.wait_until("a slow round", || writes() > so_far);
    assert!(writes() < 50, "{} writes", writes());
}

#[test]
fn two_reconcilers_that_wake_each_other_with_their_statuses_are_slowed() {
    let stage = Stage::new();
    let order = json!({"touch": "lastChecked"});
    stage.apply(foo("web", 1).with("spec.order", order.to_string()));
    let allow = json!({"patch": [foo_grant().with("fields", json!(["status"]))]});
    let pipeline = reconciler(json!([watch("Foo")]), allow);
    let host = stage.run(&json!({"pipelines": {"a": pipeline, "b": pipeline}}).to_string());
    let warning = host.wait_log(&["warn", "slowed", "in a loop"]);
    let slowed = slowed(&host, warning["pipeline"].as_str().unwrap());
    assert_eq!(slowed, [format!("{} loop", stage.key("web"))]);
}

#[test]
fn a_fight_over_a_field_that_the_watch_of_a_child_leaves_out_is_found() {
    let stage = Stage::new();
    let order = json!({"must": {"applyOwned": stage.local(service("child").with("spec.sessionAffinity", "None"))}});
    stage.apply(foo("web", 1).with("spec.order", order.to_string()));
    let child = watch("Service")
        .with("owner", "Foo")
        .with("withoutSpec", true);
    let allow = json!({
        "apply": [{"kind": "Service"}],
        "patch": [foo_grant().with("fields", json!(["status"]))],
    });
    let host = stage.run_actor(&reconciler(json!([watch("Foo"), child]), allow));
    host.wait_until("the fight to be named", || {
        if stage.at("Service", "child", "/spec/sessionAffinity") == "None" {
            stage.edit(
                "Service",
                "child",
                json!({"spec": {"sessionAffinity": "ClientIP"}}),
            );
        }
        slowed(&host, "actor") == [format!("{} fight", stage.key("web"))]
    });
}
