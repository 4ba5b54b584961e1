//! The types of `k8s.io/api`: the Go example `schedule`, with the real Job controller.

use informlet_tests::prelude::*;

use super::policy::refuse_creating;
use super::{Stage, actor, foo_grant, pasted, watch};
use crate::common::{NONE, dead_letters};
use crate::production::tenancy::{items, text};
use crate::site::example;

/// An interval that does not end during a test.
const ONCE: &str = "99999h";

/// The Job controller finishes a Job of no completions at once.
fn job_spec(completions: u32) -> Value {
    let containers = json!([{"name": "main", "image": "backup:1"}]);
    let pod = json!({"restartPolicy": "Never", "containers": containers});
    json!({"completions": completions, "template": {"spec": pod}})
}

/// A Schedule that starts one Job.
pub fn schedule(name: &str) -> Value {
    let spec = json!({"every": ONCE, "keep": 2, "job": job_spec(1)});
    object("Schedule", name).with("spec", spec)
}

/// The names of the stage's Jobs, sorted.
pub fn jobs(stage: &Stage) -> Vec<String> {
    let list = stage.get("Job", "").unwrap();
    let name = |job: &Value| text(&job["metadata"]["name"]).to_owned();
    items(&list["items"]).iter().map(name).collect()
}

#[test]
fn the_schedule_is_about_100_lines() {
    assert!(example("go/schedule/main.go", &[]).lines().count() <= 110);
}

#[test]
fn a_schedule_starts_jobs_keeps_the_last_of_its_own_and_rides_out_a_policy() {
    let stage = Stage::new();
    pasted::install(&stage, "go", "schedule");
    let host = stage.run(&pasted::pipeline(&stage, "schedule", &["Schedule"]));
    let status = |pointer: &str| stage.at("Schedule", "backup", &format!("/status{pointer}"));

    // By its name it would be the oldest of the history, but it has no owner.
    let foreign = "backup-0";
    stage.apply(object("Job", foreign).with("spec", job_spec(0)));
    stage.apply(schedule("backup"));
    let first = host.wait_for("an active Job", || {
        Some(status("/active/0").as_str()?.to_owned())
    });
    assert_eq!(jobs(&stage), [foreign, &first]);
    let owner = stage.at("Job", &first, "/metadata/ownerReferences/0/name");
    assert_eq!(owner, "backup");

    let pod = host.wait_for("the Job's Pod", || {
        stage.get("Pod", "")?["items"].get(0).cloned()
    });
    let pod = format!("{}/status", text(&pod["metadata"]["name"]));
    stage.edit("Pod", &pod, json!({"status": {"phase": "Succeeded"}}));
    host.wait_eq(|| status("/active"), Value::Null);
    assert_eq!(status("/conditions/0/status"), "True");

    let often = json!({"spec": {"every": "1s", "job": job_spec(0)}});
    stage.edit("Schedule", "backup", often);
    host.wait_eq(|| stage.get("Job", &first), None);

    refuse_creating(&stage, "resources: [jobs]", "message: frozen");
    host.wait_until("the refusal in the status", || {
        status("/conditions/0/message")
            .to_string()
            .contains("frozen")
    });
    host.wait_log(&["retrying", "frozen", r#""attempt":4"#]);
    host.wait_eq(|| jobs(&stage).len(), 3);
    let kept = jobs(&stage);
    assert_eq!(kept[0], foreign);

    let binding = format!("validatingadmissionpolicybinding/{}", stage.namespace);
    stage.kubectl(&format!("delete {binding}"), "").exits(0);
    // Only its timer can start enough Jobs to push these out.
    host.wait_eq(|| stage.get("Job", &kept[2]), None);
    assert_eq!(status("/conditions/0/status"), "True");
    assert_eq!(jobs(&stage)[0], foreign);
    assert_eq!(dead_letters(&host, "schedule"), NONE);
}

#[test]
fn the_empty_structs_that_go_encodes_do_not_make_an_apply_look_changed() {
    let stage = Stage::new();
    let children = [
        deployment("web")
            .with("spec.strategy", json!({}))
            .with("spec.template.metadata.creationTimestamp", Value::Null)
            .with("spec.template.spec.containers.0.resources", json!({}))
            .with("status", json!({})),
        object("Service", "web")
            .with("spec.ports", json!([{"port": 80, "targetPort": 0}]))
            .with("status.loadBalancer", json!({})),
    ];
    let orders = children.map(|child| {
        let child = stage.local(child.with("metadata.creationTimestamp", Value::Null));
        json!({"must": {"applyOwned": child}})
    });
    let owned = |kind| watch(kind).with("owner", "Foo");
    let watches = [watch("Foo"), owned("Deployment"), owned("Service")];
    let config = json!({"watches": watches, "reconciles": true});
    let allow = json!({
        "apply": [{"kind": "Deployment"}, {"kind": "Service"}],
        "patch": [foo_grant().with("fields", json!(["status"]))],
    });
    let host = stage.run_actor(&actor(config, allow).with("resync", "100ms"));
    stage.apply(foo("web", 1).with("spec.order", json!({"each": orders}).to_string()));

    host.wait_until("several reconciles", || {
        let records = host.records("actor");
        records.iter().filter(|it| !it["result"].is_null()).count() > 5
    });
    assert_eq!(
        stage.writes(),
        ["patch deployments web", "patch services web"]
    );
}
