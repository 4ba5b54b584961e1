//! `plugin test` on an operator that makes a password, keeps UIDs and a time, and reads an answer.

use informlet_tests::prelude::*;

const STUBS: &str = "http:
  registry:
    - { method: GET, status: 500 }
    - { method: put, path: /default/a, status: 201, body: { id: 7 } }
    - { path: '*/b', body: plain }
";

/// Two objects with the probe's order `operate`. One is deleted and made again.
fn with_sample(fault: &str) -> Workdir {
    let dir = Workdir::new();
    dir.write("probe.wasm", plugins::fixture("probe"));
    let map = |name| config_map(name, &format!("operate {fault}"));
    let changes = [event("DELETED", map("b")), event("ADDED", map("b"))];
    let sample = [map("a"), map("b")].into_iter().chain(changes);
    dir.write("sample.json", json_lines(sample));
    dir
}

fn test(dir: &Workdir, flags: &str) -> Finished {
    let answer = json!({
        "watches": [{ "kind": "ConfigMap" }, { "kind": "Secret", "owner": "ConfigMap" }],
        "needs": ["http:registry"],
        "reconciles": true,
    });
    let args = format!("plugin test probe.wasm --from sample.json --histories 30 {flags} --set");
    let command = dir.informlet(&args).args([format!("answer={answer}")]);
    command.finish()
}

#[test]
fn an_operator_with_a_password_uids_a_time_and_an_answer_passes_twice() {
    let dir = with_sample("");
    dir.write("sample.stubs.yaml", STUBS);
    test(&dir, "--update").exits(0).prints(&["30 shaken"]);
    test(&dir, "--seed 100")
        .exits(0)
        .prints(&["the output equals", "30 shaken"]);
    let saved = dir.read("sample.expected").unwrap();
    assert!(
        mentions(&saved, &[r#"201 {\"id\":7}"#, "200 plain"]),
        "{saved}"
    );
    let applied = saved.lines().filter(|it| it.starts_with("applied Secret"));
    let passwords = Vec::from_iter(applied.map(|it| it.split('"').nth(9).unwrap()));
    assert!(
        matches!(passwords[..], [a, b] if a != b && a.len() == 16),
        "{saved}"
    );
}

#[test]
fn a_password_that_a_restart_replaces_is_caught() {
    test(&with_sample("redraw"), "")
        .exits(1)
        .prints(&["after a restart", "+applied Secret default/a"])
        .complains(&["replaces a random value"]);
}

#[test]
fn the_uid_of_an_object_that_is_gone_is_caught() {
    test(&with_sample("stale-uid"), "")
        .exits(1)
        .prints(&["smallest history", "(the UID of Secret default/b)"]);
}

#[test]
fn a_plugin_that_its_own_writes_keep_waking_fails_with_its_key() {
    test(&with_sample("restless"), "--update")
        .exits(1)
        .complains(&["never comes to rest over ConfigMap default/a"]);
}

#[test]
fn a_key_that_keeps_enqueueing_itself_fails_and_a_timer_does_not() {
    let dir = with_sample("");
    let sample = |order| json_lines([config_map("a", order), config_map("b", "")]);
    dir.write("sample.json", sample("enqueue default/a"));
    test(&dir, "")
        .exits(1)
        .complains(&["never comes to rest over ConfigMap default/a: it keeps"]);

    dir.write("sample.json", sample("remind 1"));
    let args = "plugin test probe.wasm --from sample.json --advance 20m --histories 0 --update";
    dir.run(args).exits(0);
    assert!(dir.read("sample.expected").unwrap().lines().count() > 1_200);
}

#[test]
fn a_reconciler_that_keeps_failing_ends_the_run_with_its_key_and_error() {
    let dir = with_sample("");
    dir.write("down.yaml", "http: { registry: [{ status: 503 }] }");
    test(&dir, "--stubs down.yaml")
        .exits(1)
        .complains(&["failed on the input: ConfigMap default/a: it answers 503"]);
}

#[test]
fn a_mistake_in_the_stubs_is_refused_with_its_place() {
    let dir = with_sample("");
    for (stubs, complaint) in [
        ("htpp: {}", "did you mean `http`"),
        ("http: { registy: [] }", "it asks for [registry]"),
        ("http: { registry: [{ status: 20 }] }", "from 200 to 599"),
        ("http: { registry: [{ method: PUSH }] }", "unknown method"),
        (
            "http: { registry: [{ path: default/a }] }",
            "{ method: PUT, path: default/b }",
        ),
    ] {
        dir.write("sample.stubs.yaml", stubs);
        test(&dir, "")
            .exits(2)
            .complains(&[complaint, "sample.stubs.yaml:1:"]);
    }
}
