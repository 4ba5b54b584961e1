//! The real server's protobuf against its own JSON.

use std::collections::BTreeSet;

use informlet_tests::prelude::*;

use super::{KINDS, cached_text, encodings, feed_of};
use crate::common::*;

/// A cluster with the objects of `objects.yaml`, and a Widget.
fn rich_cluster() -> (Cluster, Workdir) {
    let cluster = Cluster::start();
    // The first makes each object. The second sets the status of those that have one.
    for flags in [&[][..], &["--subresource=status", "--field-manager=status"]] {
        let text = include_str!("objects.yaml");
        let documents = text
            .split("---\n")
            .filter(|it| flags.is_empty() || it.contains("\nstatus:"));
        let dir = Workdir::new();
        dir.write("objects.yaml", Vec::from_iter(documents).join("---\n"));
        let mut kubectl = cluster.kubectl();
        kubectl
            .args(["apply", "--server-side", "--force-conflicts"])
            .args(flags);
        let output = kubectl
            .arg("-f")
            .arg(dir.path("objects.yaml"))
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
    }
    // The server reads an apply as YAML, which has no room for these.
    let controls = json!({"metadata": {"annotations": {"controls": "\0\x7f\u{85}"}}});
    cluster.patch("Pod", "default/rich", &controls);
    cluster.apply(&widget_crd());
    let owner =
        json!({"apiVersion": "v1", "kind": "Node", "name": "rich", "uid": "1", "controller": true});
    let widget = widget("rich", 1)
        .with("metadata.labels.app", "web")
        .with("metadata.annotations.note", "<&>")
        .with("metadata.ownerReferences", json!([owner]));
    cluster.apply(&widget);
    let dir = Workdir::connected(cluster.kubeconfig());
    (cluster, dir)
}

/// The namespace `default` has no object that changes by itself.
fn watch_of((api_version, kind): (&str, &str)) -> Value {
    let watch = json!({"apiVersion": api_version, "kind": kind});
    if kind == "Node" {
        watch
    } else {
        watch.with("namespaces", json!(["default"]))
    }
}

fn collect_paths(value: &Value, prefix: &str, paths: &mut BTreeSet<String>) {
    match value {
        Value::Array(items) => items.iter().for_each(|it| collect_paths(it, prefix, paths)),
        Value::Object(members) => {
            for (key, member) in members {
                let path = format!("{prefix}{}", Value::from(key.as_str()));
                collect_paths(member, &format!("{path}."), paths);
                paths.insert(path);
            }
        }
        _ => {}
    }
}

/// Asserts that the host reads these watches in `encoding`, and holds the very text that JSON gives.
#[track_caller]
fn assert_same_as_json(dir: &Workdir, watches: &[Value], encoding: &[&str]) -> Vec<String> {
    let configuration = feed_of(watches.iter().cloned()).to_string();
    let host = dir.start(&configuration);
    host.wait_ready();
    let used = encodings(&host);
    assert!(
        used.iter().all(|it| encoding.contains(&it.as_str())),
        "{}",
        host.status()
    );
    let (ours, expected) = (cached_text(dir, ""), cached_text(dir, "--force-json"));
    assert_eq!(ours.len(), expected.len());
    for (ours, expected) in ours.iter().zip(&expected) {
        assert_eq!(ours, expected, "with {configuration}");
    }
    expected
}

#[test]
fn whole_objects_and_random_sets_of_fields_are_byte_for_byte_what_json_gives() {
    let (_cluster, dir) = rich_cluster();
    let managers =
        KINDS.map(|kind| watch_of(kind).with("fields", json!(["metadata.managedFields"])));
    assert_same_as_json(&dir, &KINDS.map(watch_of), &["protobuf"]);
    let objects = assert_same_as_json(
        &dir,
        &[KINDS.map(watch_of), managers].concat(),
        &["protobuf"],
    );

    let objects = Vec::from_iter(
        objects
            .iter()
            .map(|it| serde_json::from_str::<Value>(it).unwrap()),
    );
    let paths = KINDS.map(|(api_version, kind)| {
        let mut paths = BTreeSet::new();
        for object in objects
            .iter()
            .filter(|it| it["apiVersion"] == api_version && it["kind"] == kind)
        {
            collect_paths(object, "", &mut paths);
        }
        // Only the server's JSON has these two, so to name one is to ask for that.
        paths.retain(|it| {
            !it.contains(r#""volumeClaimTemplates"."kind""#)
                && !it.contains(r#""volumeClaimTemplates"."apiVersion""#)
        });
        // They would be half of all the paths.
        paths.retain(|it| it.matches("\"f:").count() < 2);
        assert!(paths.len() > 10, "no {kind} was read");
        Vec::from_iter(paths)
    });
    for seed in 0..12 {
        let mut random = fastrand::Rng::with_seed(seed);
        let watches = KINDS.iter().zip(&paths).map(|(kind, paths)| {
            let count = random.usize(1..=paths.len() / 8 + 2);
            watch_of(*kind).with("fields", json!(random.choose_multiple(paths, count)))
        });
        assert_same_as_json(&dir, &Vec::from_iter(watches), &["protobuf", "metadata"]);
    }
}

#[test]
fn metadata_alone_is_asked_for_of_any_kind() {
    let (_cluster, dir) = rich_cluster();
    let kinds = [
        ("v1", "Pod"),
        ("example.com/v1", "Widget"),
        ("v1", "ServiceAccount"),
    ];
    for fields in [
        json!(["metadata"]),
        json!(["kind", "metadata.labels.app"]),
        json!([]),
    ] {
        let watches = kinds.map(|kind| watch_of(kind).with("fields", fields.clone()));
        assert_eq!(assert_same_as_json(&dir, &watches, &["metadata"]).len(), 3);
    }
    assert_same_as_json(&dir, &[watch_of(kinds[1]), watch_of(kinds[2])], &["json"]);
}

#[test]
fn annotations_that_the_server_adds_in_a_conversion_are_not_lost() {
    let (_cluster, dir) = rich_cluster();
    let autoscalers =
        ["autoscaling/v1", "autoscaling/v2"].map(|it| (it, "HorizontalPodAutoscaler"));
    let of_metadata = |kind| watch_of(kind).with("fields", json!(["metadata"]));
    let watches = Vec::from_iter(KINDS.into_iter().chain(autoscalers).map(of_metadata));
    let text = assert_same_as_json(&dir, &watches, &["metadata", "protobuf", "json"]).concat();
    assert!(mentions(
        &text,
        &[
            "template.generation",
            "rollback.to",
            "kubernetes.io/metrics"
        ]
    ));
}

#[test]
fn neighbours_that_change_the_encoding_cause_no_event_and_lose_none() {
    let (cluster, dir) = rich_cluster();
    let watch = |fields: Value| watch_of(("v1", "Pod")).with("fields", fields);
    let alone = feed_of([watch(json!(["metadata.labels", "metadata.annotations"]))]);
    let beside = |fields: Value| {
        let neighbour = json!({"plugin": "changes", "watch": [watch(fields)]});
        alone.clone().with("pipelines.neighbour", neighbour)
    };
    let host = dir.start(&alone.to_string());
    let mut expected = vec!["added bare initial", "added rich initial"];
    for (step, (configuration, encoding)) in [
        (alone.clone(), "metadata"),
        (beside(json!(["status"])), "protobuf"),
        (beside(json!(["status", "spec.future"])), "json"),
        (beside(json!(["status.message"])), "protobuf"),
        (alone.clone(), "metadata"),
    ]
    .into_iter()
    .enumerate()
    {
        dir.write("informlet.yaml", configuration.to_string());
        // Only the neighbour wants this field. A watch takes up its new encoding at its next event.
        let mut changes = 0;
        host.wait_until(encoding, || {
            changes += 1;
            let status = json!({"status": {"message": format!("{step} {changes}")}});
            cluster.patch("Pod", "default/rich/status", &status);
            host.get("/readyz").status == 200 && encodings(&host) == [encoding]
        });
        let mark = json!({"metadata": {"labels": {"step": step.to_string()}}});
        cluster.patch("Pod", "default/bare", &mark);
        expected.push("updated bare live");
        host.wait_eq(|| feed(&host), expected.clone());
        if encoding != "metadata" {
            let message = format!("{step} {changes}");
            host.wait_until("the neighbour's last change", || {
                let mut records = host.records("neighbour").into_iter();
                records.any(|it| it["object"]["status"]["message"] == message)
            });
        }
    }
}

#[test]
fn a_state_saved_from_one_encoding_shows_no_change_in_the_other() {
    let (_cluster, dir) = rich_cluster();
    let widgets = watch_of(("example.com/v1", "Widget")).with("fields", json!(["metadata"]));
    let configuration = feed_of(KINDS.map(watch_of).into_iter().chain([widgets]));
    let configuration = configuration.with("pipelines.feed.state.dir", "./state");
    dir.write("informlet.yaml", configuration.to_string());
    let events = |flags: &str| {
        let run = dir.run(&format!("run -c informlet.yaml --once {flags}"));
        run.exits(0).records().len()
    };
    assert!(events("") > KINDS.len());
    assert_eq!([events("--force-json"), events("")], [0, 0]);
}

#[test]
fn status_shows_the_encoding_and_the_flag_forces_json() {
    let cluster = Cluster::shared();
    let dir = Workdir::connected(cluster.kubeconfig());
    for (flags, encoding) in [("", "protobuf"), ("--force-json", "json")] {
        let host = dir
            .informlet(&format!("run hosts --dir out {flags}"))
            .start();
        host.wait_ready();
        let status = dir.run(&format!("status --addr {}", host.addr()));
        status.exits(0).prints(&["ENCODING", encoding]);
    }
}
