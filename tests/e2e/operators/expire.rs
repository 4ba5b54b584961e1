//! The plugin `expire`, and the job "Finished Jobs".

use std::time::Duration;

use informlet_tests::prelude::*;

use super::Stage;
use super::fields::at;
use crate::common::{NONE, dead_letters};
use crate::site::{NAMESPACE, Site, example};

const LONG_AGO: &str = "2025-03-01T12:00:00Z";
const KEEP: &str = "example.com/keep";

fn job(name: &str) -> Value {
    let container = json!({"name": "main", "image": "app:1"});
    let pod = json!({"restartPolicy": "Never", "containers": [container]});
    object("Job", name).with("spec.template.spec", pod)
}

/// The Job controller leaves it alone, so it can be given a time in the past.
pub fn completed_long_ago(name: &str) -> Value {
    let conditions = ["SuccessCriteriaMet", "Complete"]
        .map(|it| json!({"type": it, "status": "True", "lastTransitionTime": LONG_AGO}));
    let status = json!({
        "succeeded": 1,
        "startTime": LONG_AGO,
        "completionTime": LONG_AGO,
        "conditions": conditions,
    });
    let job = job(name).with("spec.managedBy", "example.com/tests");
    job.with("status", status)
}

fn kept_for(time: &str, job: Value) -> Value {
    job.with("metadata.annotations", json!({KEEP: time}))
}

/// The example, for the test's own namespace.
fn finished_jobs() -> String {
    let own_namespace = ("- kind: Job", "- kind: Job\n        namespaces: [.]");
    example("finished-jobs/informlet.yaml", &[own_namespace])
}

fn sorted(records: &[Value], keys: &[&str]) -> Vec<String> {
    let mut records = records.to_vec();
    records.retain(|record| record.get(keys[0]).is_some());
    let mut lines = summaries(&records, keys);
    lines.sort();
    lines
}

fn pods(stage: &Stage) -> Vec<String> {
    let path = format!("/api/v1/namespaces/{}/pods", stage.namespace);
    let list = stage.cluster.client().get(&path).unwrap().json();
    let name = |pod: &Value| pod["metadata"]["name"].as_str().unwrap().to_owned();
    list["items"].as_array().unwrap().iter().map(name).collect()
}

#[test]
fn a_job_goes_with_its_pods_when_its_time_has_come_and_a_running_one_stays() {
    let stage = Stage::new();
    let host = stage.run(&finished_jobs());
    for name in ["completes", "fails", "runs"] {
        stage.apply(kept_for("2s", job(name)).with("spec.backoffLimit", 0));
    }
    stage.apply(kept_for("soon", completed_long_ago("garbled")));
    host.wait_eq(|| pods(&stage).len(), 3);
    let [completes, fails, runs] = pods(&stage).try_into().unwrap();
    for (pod, phase) in [(completes, "Succeeded"), (fails, "Failed")] {
        stage.edit("Pod", &format!("{pod}/status"), at("status.phase", phase));
    }

    host.wait_eq(|| pods(&stage), [runs]);
    host.wait_eq(
        || sorted(&host.records("old-jobs"), &["type", "name"]),
        ["deleted completes", "deleted fails"],
    );
    assert!(stage.get("Job", "runs").is_some() && stage.get("Job", "garbled").is_some());
    host.wait_log(&["garbled", "`at` failed", "not a duration"]);
    assert_eq!(dead_letters(&host, "old-jobs").len(), 1);
}

#[test]
fn an_edit_of_at_takes_effect_at_once_and_a_terminating_job_is_deleted_once() {
    let stage = Stage::new();
    let finalizers = json!(["example.com/hold"]);
    stage.apply(completed_long_ago("held").with("metadata.finalizers", finalizers));
    let config = finished_jobs();
    let host = stage.run(&config.replace("\"1d\"", "\"36500d\""));
    host.wait_synced("old-jobs");
    assert_eq!(stage.writes(), NONE);

    stage.home.write("informlet.yaml", &config);
    host.wait_record("old-jobs", json!({"type": "deleted", "name": "held"}));
    host.stop();
    assert_eq!(host.records("old-jobs").len(), 1);
    assert!(
        !stage
            .at("Job", "held", "/metadata/deletionTimestamp")
            .is_null()
    );
    let again = stage.home.run("run -c informlet.yaml --once").exits(0);
    assert_eq!(again.stdout, "");
    assert_eq!(stage.writes(), ["delete jobs held"]);
}

#[test]
fn a_job_that_changed_only_outside_the_watched_fields_is_deleted_at_the_first_try() {
    let stage = Stage::new();
    // The server escapes these characters in its own way.
    let note = json!({"note": "<a> & <b>"});
    stage.apply(completed_long_ago("a").with("metadata.annotations", note));
    let pipeline = json!({
        "plugin": "expire",
        "watch": [
            {"kind": "Job", "namespaces": ["."], "fields": ["metadata.annotations"]},
            {"kind": "ConfigMap", "namespaces": ["."], "lookup": true},
        ],
        "config": {"at": r#"select(get("ConfigMap"; .metadata.namespace; "go")) | now"#},
        "allow": {"delete": [{"kind": "Job"}]},
    });
    let host = stage.run(&json!({"pipelines": {"old": pipeline}}).to_string());
    stage.edit("Job", "a", at("metadata.labels.unwatched", "yes"));
    stage.apply(config_map("go", ""));
    host.wait_record("old", json!({"type": "deleted", "name": "a"}));
    assert_eq!(stage.get("Job", "a"), None);
    // The first request names the resourceVersion that the cache has.
    assert_eq!(stage.writes(), ["delete jobs a", "delete jobs a"]);
    assert!(host.logs_with(&["changed meanwhile"]).is_empty());
}

/// While the watch of Pods is held back, each changes on the server, and then a ConfigMap makes them all due.
#[test]
fn an_object_that_is_no_longer_due_is_not_deleted_while_its_watch_lags() {
    let site = Site::new();
    let (_kubectl, addr) = site.cluster.start_plain_http();
    let proxy = Proxy::to(addr);
    let server = json!({"server": format!("http://{}", proxy.addr())});
    let dir = Workdir::connected(kubeconfig(server, json!({})).with(NAMESPACE, &*site.namespace));
    let spared = ["filtered", "kept", "unlabelled", "unselected"];
    let others = ["replaced", "unchanged", "unwatched"];
    let make = |name: &str| pod(name, "old", "10.1.0.1", true);
    for name in spared.iter().chain(&others) {
        site.apply(make(name));
    }
    let pods = json!({
        "kind": "Pod",
        "namespaces": ["."],
        "labelSelector": "app=old",
        "fieldSelector": "status.phase=Running",
        "fields": ["metadata.labels.keep"],
    });
    let filter = json!({"excludes": [r#".metadata.labels.filtered == "yes""#], "fields": ["metadata.labels"]});
    let due = r#"select(.metadata.labels.keep != "yes" and get("ConfigMap"; .metadata.namespace; "go")) | now"#;
    let pipeline = json!({
        "plugin": "expire",
        "watch": [pods, {"kind": "ConfigMap", "namespaces": ["."], "lookup": true}],
        "filters": [{"plugin": "filter", "config": filter}],
        "config": {"at": due},
        "allow": {"delete": [{"kind": "Pod"}]},
    });
    let host = dir.start(&json!({"pipelines": {"old": pipeline}}).to_string());
    host.wait_synced("old");

    proxy.lag_for("pods", Duration::from_secs(3600));
    for (name, path, value) in [
        ("filtered", "metadata.labels.filtered", "yes"),
        ("kept", "metadata.labels.keep", "yes"),
        ("unlabelled", "metadata.labels.app", "new"),
        ("unselected/status", "status.phase", "Succeeded"),
        ("unwatched", "metadata.annotations.note", "yes"),
    ] {
        site.cluster.patch("Pod", &site.key(name), &at(path, value));
    }
    site.delete("Pod", "replaced");
    site.apply(make("replaced").with("metadata.labels.keep", "yes"));
    site.apply(config_map("go", ""));

    for name in spared {
        host.wait_log(&[&site.key(name), "changed meanwhile"]);
    }
    let deleted = || sorted(&host.records("old"), &["name"]);
    host.wait_eq(deleted, ["unchanged", "unwatched"]);

    proxy.lag_for("pods", Duration::ZERO);
    host.wait_until("the retries to end", || {
        let pipeline = host.pipeline("old");
        // The two Pods with the label `keep`, and the ConfigMap.
        pipeline["objects"] == 3 && pipeline["retrying"] == 0 && pipeline["queued"] == 0
    });
    assert_eq!(deleted(), ["unchanged", "unwatched"]);
    for name in spared.iter().chain(&others) {
        let is_deleted = name.starts_with("unchanged") || name.starts_with("unwatched");
        assert_eq!(site.get("Pod", name).is_none(), is_deleted, "{name}");
    }
}

#[test]
fn a_dry_run_says_what_would_go_and_when_and_once_waits_for_no_timer() {
    let stage = Stage::new();
    stage.apply(completed_long_ago("now"));
    stage.apply(kept_for("36500d", completed_long_ago("later")));
    stage.apply(job("never").with("spec.suspend", true));
    stage.permit(&finished_jobs());
    let keys = ["type", "name", "at"];
    let scheduled = "scheduled later 2125-02-05T12:00:00Z";
    let expected = ["due now 2025-03-02T12:00:00Z", scheduled];
    let dry = stage.home.run("run -c informlet.yaml --once --dry-run");
    assert_eq!(sorted(&dry.exits(0).records(), &keys), expected);
    assert!(stage.get("Job", "now").is_some());

    let real = stage.home.run("run -c informlet.yaml --once").exits(0);
    let deleted = ["deleted now 2025-03-02T12:00:00Z"];
    assert_eq!(summaries(&real.records(), &keys), deleted);
    assert_eq!(stage.get("Job", "now"), None);

    let host = stage
        .home
        .informlet("run -c informlet.yaml --dry-run")
        .start();
    host.wait_record("old-jobs", json!({"type": "scheduled"}));
    stage.edit("Job", "later", at("metadata.annotations.note", "no news"));
    stage.edit(
        "Job",
        "later",
        at("metadata.annotations", json!({KEEP: "36501d"})),
    );
    host.wait_eq(
        || summaries(&host.records("old-jobs"), &keys),
        [scheduled, "scheduled later 2125-02-06T12:00:00Z"],
    );
}

#[test]
fn a_dry_run_from_a_file_also_says_when_an_object_would_no_longer_go() {
    let dir = Workdir::new();
    dir.write("informlet.yaml", finished_jobs());
    let later = kept_for("36500d", completed_long_ago("a"));
    let history = [
        later.clone(),
        event("MODIFIED", later.with("metadata.annotations.note", "x")),
        event("MODIFIED", job("a")),
        event("MODIFIED", completed_long_ago("a")),
    ];
    dir.write("history.json", json_lines(history));
    let run = dir.run("run -c informlet.yaml --from history.json --dry-run");
    assert_eq!(
        summaries(&run.exits(0).records(), &["type", "effect"]),
        [
            "scheduled null",
            "unscheduled null",
            "null delete",
            "due null"
        ]
    );
}

#[test]
fn validate_names_a_watched_kind_that_no_grant_covers() {
    let dir = Workdir::new();
    let with_pods = |watch: &str| {
        let watches = format!("watch:\n      - {watch}");
        dir.write(
            "informlet.yaml",
            finished_jobs().replace("watch:", &watches),
        );
        dir.run("validate -c informlet.yaml")
    };
    with_pods("{kind: Pod}")
        .exits(2)
        .complains(&["delete a Pod", "delete: [{ kind: Pod"]);
    with_pods("{kind: Pod, lookup: true}").exits(0);
}

#[test]
fn plugin_test_fires_its_timers() {
    let dir = Workdir::new();
    let node = node("a", "10.0.0.1").with("status.completionTime", LONG_AGO);
    let objects = [completed_long_ago("done"), job("running"), node];
    dir.write("jobs.json", json_lines(objects));
    for (advance, deletes) in [("23h", 0), ("24h", 2)] {
        let args = format!(
            "plugin test expire --from jobs.json --update --histories 10 --now {LONG_AGO} --advance {advance}"
        );
        let at = "at=.status.completionTime // empty | timestamp + 86400";
        dir.informlet(&args).args(["--set", at]).finish().exits(0);
        let output = dir.read("jobs.expected").unwrap();
        assert_eq!(output.matches("\ndeleted ").count(), deletes, "{output}");
    }
}
