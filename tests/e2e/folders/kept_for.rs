//! A folder is kept for a cluster, or for `--from`.

use informlet_tests::prelude::*;

use super::{FILES, LIST, holding};
use crate::common::*;

const ONCE: &str = "run -c informlet.yaml --once";
const FROM: &str = "run -c informlet.yaml --from sample.json";

/// Each name in `out`, with its content.
fn contents(dir: &Workdir) -> Vec<(String, Option<String>)> {
    let with_content = |name: String| (name.clone(), dir.read(&format!("out/{name}")));
    dir.list("out").into_iter().map(with_content).collect()
}

fn with_sample() -> (ScriptedServer, Workdir) {
    let (server, dir) = scripted([holding("real", json!({"real": "1"}))]);
    dir.write("informlet.yaml", FILES);
    dir.write(
        "sample.json",
        holding("sample", json!({"sample": "1"})).to_string(),
    );
    (server, dir)
}

#[test]
fn from_touches_nothing_in_a_folder_that_is_kept_for_a_cluster() {
    let (_server, dir) = with_sample();
    dir.run(ONCE).exits(0);
    let before = contents(&dir);
    for flags in ["", "--live-effects", "--adopt-files"] {
        let refused = dir.run(&format!("{FROM} {flags}")).exits(2);
        refused.complains(&["kept for a cluster", "--dry-run", LIST, "--adopt-files"]);
    }
    let preview = dir.run(&format!("{FROM} --dry-run")).exits(0);
    preview.prints(&["out/real", "out/sample"]);
    assert_eq!(contents(&dir), before);

    std::fs::remove_file(dir.path(LIST)).unwrap();
    dir.run(&format!("{FROM} --adopt-files")).exits(0);
    assert_eq!(dir.read("out/sample").unwrap(), "1");
}

#[test]
fn a_folder_that_from_has_filled_takes_from_again_and_then_a_cluster() {
    let (_server, dir) = with_sample();
    dir.run(FROM).exits(0);
    dir.run(FROM).exits(0);
    dir.run(ONCE).exits(0);
    assert_eq!(dir.list("out"), [".informlet-owned.files", "real"]);
    dir.run(FROM).exits(2);
}

#[test]
fn from_is_refused_where_a_pipeline_of_another_name_keeps_the_folder_for_a_cluster() {
    let (_server, dir) = with_sample();
    dir.write("informlet.yaml", FILES.replace("  files:", "  live:"));
    dir.run(ONCE).exits(0);
    let before = contents(&dir);
    // A file with the same bytes would be adopted with no grant, and removed by a later run.
    let same = holding("real", json!({"real": "1"}));
    dir.write("same.json", same.to_string());
    let refused = dir.run("run files --dir out --from same.json").exits(2);
    refused.complains(&["kept for a cluster", "out/.informlet-owned.live"]);
    assert_eq!(contents(&dir), before);
}

#[test]
fn a_cluster_at_another_address_takes_the_folder() {
    let (_server, dir) = with_sample();
    dir.run(ONCE).exits(0);
    let other = ScriptedServer::start([holding("other", json!({"other": "1"}))]);
    dir.write("home/.kube/config", other.kubeconfig().to_string());
    dir.run(ONCE).exits(0);
    assert_eq!(dir.list("out"), [".informlet-owned.files", "other"]);
}

#[test]
fn from_needs_one_run_that_adopts_where_the_list_has_version_1() {
    let (_server, dir) = with_sample();
    dir.write("out/real", "1");
    dir.write(
        LIST,
        r#"{"version":1,"files":["real"],"reloadPending":false}"#,
    );
    let before = contents(&dir);
    let refused = dir.run(FROM).exits(2);
    refused.complains(&["version 1", "for one run give --adopt-files"]);
    assert_eq!(contents(&dir), before);

    dir.run(&format!("{FROM} --adopt-files")).exits(0);
    dir.run(FROM).exits(0);
    assert_eq!(dir.list("out"), [".informlet-owned.files", "sample"]);
}

#[test]
fn the_digests_of_a_recording_are_never_written_sent_or_applied_as_values() {
    let (server, dir) = scripted([secret("key", "hunter2")]);
    let recorded = dir.run("record --kind secrets --duration 1s").exits(0);
    dir.write("recording.jsonl", &recorded.stdout);
    // A recording that has been through `grep` or `jq` has no header.
    dir.write("cut.jsonl", recorded.stdout.split_once('\n').unwrap().1);
    let of_files = "plugin: files, config: {kinds: [Secret]}, allow: {secrets: values, dir: out}";
    let of_webhook = "plugin: changes, watch: [{kind: Secret}], config: {webhook: sink}, \
        allow: {secrets: values, http: {sink: {url: 'SINK'}}}";
    let of_copies = "plugin: replicate, config: {kind: Secret, source: default/key, namespaceSelector: a}, \
        allow: {secrets: values, apply: [{kind: Secret, namespaces: ['*']}]}";
    for (keys, flag) in [
        (of_files, ""),
        (of_webhook, "--live-effects"),
        (of_copies, "--live-effects"),
    ] {
        let keys = keys.replace("SINK", &format!("http://{}", server.addr()));
        dir.write("informlet.yaml", format!("pipelines: {{p: {{{keys}}}}}"));
        for input in ["recording.jsonl", "cut.jsonl"] {
            let run = format!("run -c informlet.yaml --from {input}");
            let refused = dir.run(&format!("{run} {flag}")).exits(2);
            refused.complains(&["default/key", "digests", "--dry-run"]);
            dir.run(&format!("{run} --dry-run")).exits(0);
        }
    }
    assert_eq!(dir.list("out"), NONE);
    assert!(server.requests(|it| it.method != "GET").is_empty());

    dir.write(
        "informlet.yaml",
        format!("pipelines: {{p: {{{of_files}}}}}"),
    );
    dir.write("real.json", secret("key", "hunter2").to_string());
    dir.run("run -c informlet.yaml --from real.json").exits(0);
    assert_eq!(dir.read("out/value").unwrap(), "hunter2");
}
