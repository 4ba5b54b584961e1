use informlet_sdk::testing::{Builder, Harness};

use super::*;

const ANNOTATIONS: [&str; 1] = ["spec.template.metadata.annotations"];
const NOTHING: [&str; 0] = [];
const WEB: &str = "default/web";

type Host = Harness<Rollout>;

fn source(kind: &str, name: &str, value: &str) -> Value {
    let metadata = json!({ "namespace": "default", "name": name });
    json!({ "kind": kind, "metadata": metadata, "data": { "key": value } })
}

fn workload(kind: &str, name: &str, mut pod: Value) -> Value {
    if pod["containers"].is_null() {
        pod["containers"] = json!([{ "image": "app:1" }]);
    }
    let metadata =
        json!({ "namespace": "default", "name": name, "annotations": { OPT_IN: "true" } });
    json!({ "kind": kind, "metadata": metadata, "spec": { "template": { "spec": pod } } })
}

fn volumes<T: Serialize>(names: impl IntoIterator<Item = T>) -> Value {
    let volume = |name| json!({ "configMap": { "name": name } });
    json!({ "volumes": Vec::from_iter(names.into_iter().map(volume)) })
}

fn web() -> Value {
    workload("Deployment", "web", volumes(["app", "other"]))
}

fn with(objects: impl IntoIterator<Item = Value>) -> Builder<Rollout> {
    Harness::builder()
        .allow_patch("Deployment", ANNOTATIONS)
        .allow_patch("StatefulSet", ANNOTATIONS)
        .allow(Grant::Secrets)
        .objects(["ConfigMap", "Secret"].map(|kind| source(kind, "app", "1")))
        .objects(objects)
}

fn pass(host: &mut Host, seconds: u64) {
    host.advance(Duration::from_secs(seconds));
}

/// The workloads that are restarted, once all is quiet.
fn restarted(host: &mut Host) -> Vec<String> {
    pass(host, 60);
    let name = |it: Value| Some(it["restarted"].as_str()?.replace("default/", ""));
    host.take_records().into_iter().filter_map(name).collect()
}

fn set(host: &mut Host, value: &str) {
    host.put(source("ConfigMap", "app", value));
}

fn edit_pod(host: &mut Host, pod: Value) {
    let patch = json!({ "spec": { "template": { "spec": pod } } });
    host.patch("Deployment", WEB, patch);
}

fn template(host: &Host) -> Value {
    host.object("Deployment", WEB).unwrap()["spec"]["template"].clone()
}

#[test]
fn each_way_to_use_a_source_counts_for_its_own_kind_only() {
    let named = json!({ "name": "app", "key": "key" });
    let mut workloads = Vec::new();
    for (prefix, kind, volume) in [
        ("c", "configMap", &named),
        ("s", "secret", &json!({ "secretName": "app" })),
    ] {
        let variable = json!({ "env": [{ "name": "A" }, { "valueFrom": { format!("{kind}KeyRef"): named } }] });
        let pods = [
            json!({ "volumes": [{ "emptyDir": {} }, { kind: volume }] }),
            json!({ "volumes": [{ "projected": { "sources": [{ kind: named }] } }] }),
            json!({ "containers": [variable] }),
            json!({ "initContainers": [{ "envFrom": [{ format!("{kind}Ref"): named }] }] }),
        ];
        for (index, pod) in pods.into_iter().enumerate() {
            workloads.push(workload("Deployment", &format!("{prefix}{index}"), pod));
        }
    }
    let mut host = with(workloads).start().unwrap();
    set(&mut host, "2");
    assert_eq!(restarted(&mut host), ["c0", "c1", "c2", "c3"]);
    host.put(source("Secret", "app", "2"));
    assert_eq!(restarted(&mut host), ["s0", "s1", "s2", "s3"]);
}

#[test]
fn only_the_keys_that_reach_a_container_count() {
    let item = |key, path| json!({ "key": key, "path": path });
    let mounted = |items: Value, sub_paths: &[&str]| {
        let mount = |path| json!({ "name": "v", "subPath": path });
        let volume = json!({ "name": "v", "configMap": { "name": "app", "items": items } });
        let mounts = Vec::from_iter(sub_paths.iter().map(mount));
        json!({ "volumes": [volume], "containers": [{ "volumeMounts": mounts }] })
    };
    let variable = json!({ "valueFrom": { "configMapKeyRef": { "name": "app", "key": "a" } } });
    let env_from = json!({ "envFrom": [{ "configMapRef": { "name": "app" } }] });
    let in_folders = json!([item("a", "./x/a"), item("b", "y/b")]);
    let pods = [
        ("all", mounted(json!(null), &["a", ""])),
        ("env", json!({ "containers": [{ "env": [variable] }] })),
        ("env-from", json!({ "containers": [env_from] })),
        ("folder", mounted(in_folders, &["x"])),
        ("items", mounted(json!([item("a", "b")]), &[""])),
        ("sub-path", mounted(json!(null), &["a"])),
    ];
    let names = pods.each_ref().map(|(name, _)| *name);
    let workloads = pods.map(|(name, pod)| workload("Deployment", name, pod));
    let mut host = with(workloads).start().unwrap();
    for (patch, expected) in [
        (json!({ "metadata": { "labels": { "a": "b" } } }), &[][..]),
        (json!({ "binaryData": { "c": "MQ==" } }), &["all"]),
        (json!({ "data": { "b": "1" } }), &["all", "env-from"]),
        (json!({ "data": { "a": "1" } }), &names),
        (json!({ "data": { "a": null } }), &names),
    ] {
        host.patch("ConfigMap", "default/app", patch);
        assert_eq!(restarted(&mut host), expected);
    }
}

#[test]
fn a_start_restarts_nothing_and_a_change_only_what_has_asked_for_it() {
    let opted = |name, on_workload: &str, on_template: &str| {
        let mut it = workload("StatefulSet", name, volumes(["app"]));
        it["metadata"]["annotations"][OPT_IN] = on_workload.into();
        it["spec"]["template"]["metadata"]["annotations"][OPT_IN] = on_template.into();
        it
    };
    let workloads = [
        opted("a", "True", ""),
        opted("b", "", "TRUE"),
        opted("c", "false", "no"),
    ];
    let mut host = with(workloads).start().unwrap();
    host.restart();
    host.resync();
    assert_eq!(restarted(&mut host), NOTHING);
    set(&mut host, "2");
    assert_eq!(restarted(&mut host), ["a", "b"]);
}

#[test]
fn what_changes_while_a_workload_has_opted_out_is_its_next_baseline() {
    let mut host = with([web()]).start().unwrap();
    let opt_in = |value| json!({ "metadata": { "annotations": { OPT_IN: value } } });
    set(&mut host, "2");
    host.patch("Deployment", WEB, opt_in("false"));
    set(&mut host, "3");
    host.patch("Deployment", WEB, opt_in("true"));
    assert_eq!(restarted(&mut host), NOTHING);
}

#[test]
fn a_source_that_comes_or_goes_restarts_only_if_it_comes_back_with_other_data() {
    let mut host = with([web()]).start().unwrap();
    host.put(source("ConfigMap", "other", "1"));
    assert_eq!(restarted(&mut host), NOTHING);
    for (value, expected) in [("1", 0), ("2", 1)] {
        host.delete("ConfigMap", "default/app");
        assert_eq!(restarted(&mut host), NOTHING);
        host.restart();
        set(&mut host, value);
        assert_eq!(restarted(&mut host).len(), expected);
    }
    host.delete("ConfigMap", "default/other");
    set(&mut host, "3");
    assert_eq!(restarted(&mut host), ["web"]);
}

#[test]
fn data_that_keeps_changing_restarts_every_half_minute() {
    let mut host = with([web()]).start().unwrap();
    for second in 0..70 {
        set(&mut host, &format!("at {second}"));
        pass(&mut host, 1);
    }
    assert_eq!(host.cluster_writes(), 2);
    assert_eq!(restarted(&mut host).len(), 3);
}

#[test]
fn a_new_template_is_enough_only_within_five_seconds_of_the_data() {
    let new_image = json!({ "containers": [{ "image": "app:2" }] });
    for pod in [new_image, volumes(["app"])] {
        for (gap, expected) in [(0, 0), (4, 0), (6, 1)] {
            let mut host = with([web()]).start().unwrap();
            set(&mut host, "2");
            pass(&mut host, gap);
            edit_pod(&mut host, pod.clone());
            assert_eq!(restarted(&mut host).len(), expected);

            let mut host = with([web()]).start().unwrap();
            edit_pod(&mut host, pod.clone());
            pass(&mut host, gap);
            set(&mut host, "2");
            assert_eq!(restarted(&mut host).len(), expected);
        }
    }
}

#[test]
fn neither_a_scale_nor_its_own_restart_stands_in_for_the_next() {
    let mut host = with([web()]).start().unwrap();
    set(&mut host, "2");
    host.patch("Deployment", WEB, json!({ "spec": { "replicas": 3 } }));
    pass(&mut host, 5);
    set(&mut host, "1");
    assert_eq!(restarted(&mut host), ["web", "web"]);
}

#[test]
fn lost_annotations_are_put_back_unless_the_template_is_new_anyway() {
    let mut host = with([web()]).start().unwrap();
    set(&mut host, "2");
    assert_eq!(restarted(&mut host), ["web"]);
    let before = template(&host);
    host.put(web());
    assert_eq!(template(&host), before);

    // What is owed stays owed.
    set(&mut host, "3");
    host.put(web());
    assert_eq!(restarted(&mut host), ["web"]);

    let next = workload("Deployment", "web", volumes(["app"]));
    host.put(next.clone());
    assert_eq!(restarted(&mut host), NOTHING);
    assert_eq!(template(&host), next["spec"]["template"]);
}

#[test]
fn a_workload_that_cannot_be_patched_fails_alone() {
    let agent = workload("DaemonSet", "agent", volumes(["app"]));
    let mut host = with([web(), agent]).start().unwrap();
    set(&mut host, "2");
    assert_eq!(restarted(&mut host), ["web"]);
    assert_eq!(host.failures()[0].key, "default/agent");
    host.restart();
    host.resync();
    assert_eq!(restarted(&mut host), NOTHING);
}

#[test]
fn templates_are_found_anywhere_in_the_spec_and_an_object_with_none_is_rejected() {
    let mut pair = workload("Pair", "pair", volumes(["app"]));
    let pod = pair["spec"]["template"].take();
    pair["spec"] = json!({ "group": { "leader": pod, "worker": pod } });
    let mut bare = workload("Pair", "bare", json!({}));
    bare["spec"] = json!({ "template": "none" });
    let builder = with([pair, bare]).watch("example.com/v1", "Pair");
    let mut host = builder.allow_patch("Pair", ["spec.group"]).start().unwrap();
    set(&mut host, "2");
    assert_eq!(restarted(&mut host), ["pair"]);
    let group = &host.object("Pair", "default/pair").unwrap()["spec"]["group"];
    assert!(group["leader"]["metadata"]["annotations"].is_object());
    assert_eq!(group["leader"], group["worker"]);
    assert_eq!(host.failures()[0].key, "default/bare");
}

#[test]
fn fields_that_hide_the_template_of_an_added_kind_are_refused() {
    let builder = with([]).watch_fields("example.com/v1", "Pair", ["spec.replicas"]);
    let error = builder.start().err().unwrap().to_string();
    assert!(error.contains("`fields` of Pair hide"), "{error}");
}

#[test]
fn each_change_is_found_however_many_objects_with_however_long_names_are_used() {
    for count in [300, 700] {
        let names = Vec::from_iter((0..count).map(|index| format!("{index:a>253}")));
        let sources = names.iter().map(|name| source("ConfigMap", name, "1"));
        let user = workload("Deployment", "web", volumes(&names));
        let mut host = with(sources.chain([user])).start().unwrap();
        edit_pod(&mut host, json!({ "hostname": "fills-the-memo" }));
        pass(&mut host, 6);
        for name in names.iter().step_by(99) {
            host.put(source("ConfigMap", name, "2"));
            assert!(host.memo("Deployment", WEB).unwrap().len() <= 1024);
            pass(&mut host, 5);
            let records = host.take_records();
            assert_eq!(records.len(), 1);
            assert!(records[0]["for"].as_str().unwrap().contains(name));
        }
    }
}

#[test]
fn a_long_name_is_cut_to_a_valid_annotation() {
    let (kind, name) = (Kind::Secret, format!("{}-tail", "a".repeat(62)));
    let expected = format!("secret.informlet.dev/{}", "a".repeat(62));
    let mark = Mark::new(&uses::Source { kind, name }, "7");
    assert_eq!(mark.annotation(), expected);
}

/// If this fails, an upgrade would forget the baseline of every workload, or restart them all.
#[test]
fn the_memo_stays_as_saved_states_hold_it() {
    let host = with([web()]).start().unwrap();
    let baseline = json!({
        "uses": 5854875650566352205_u64,
        "present": 7548644755110218635_u64,
        "data": 4307014365823936115_u64,
        "tags": "vxYjXUZLTK..........",
    });
    let memo: Value = host.memo("Deployment", WEB).unwrap().parse().unwrap();
    assert_eq!(memo, json!({ "baseline": baseline }));
}
