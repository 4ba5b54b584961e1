//! What a pipeline may read: `allow.secrets` and `allow.watch`.

use std::os::unix::fs::MetadataExt;

use informlet_tests::prelude::*;
use informlet_tests::server::Request;

use crate::common::*;

const PASSWORD: &str = "correct-horse-battery";

/// A Secret that holds `value` in each place where one can be.
pub fn password(value: &str) -> Value {
    let applied = json!({"kubectl.kubernetes.io/last-applied-configuration": secret("password", value).to_string()});
    secret("password", value)
        .with("stringData.plain", value)
        .with("metadata.annotations", applied)
}

pub fn leaks(text: &str, value: &str) -> bool {
    text.contains(value) || text.contains(&base64(value))
}

fn secrets(grant: &str) -> String {
    FEED.replace("ConfigMap", "Secret") + &format!("    allow: {{secrets: {grant}}}\n")
}

#[test]
fn secrets_are_not_even_asked_for_without_the_grant() {
    let (server, dir) = scripted([password(PASSWORD)]);
    for kind in ["Secret", "secrets", "secret", "SECRETS"] {
        dir.write("informlet.yaml", FEED.replace("ConfigMap", kind));
        dir.run("run -c informlet.yaml --once")
            .exits(2)
            .complains(&["allow:", "secrets:"]);
    }
    assert_eq!(server.lists("Secret"), 0);
}

#[test]
fn redacted_secrets_show_that_they_changed_and_not_what_they_hold() {
    let (server, dir) = scripted([password(PASSWORD)]);
    dir.write("informlet.yaml", secrets("redacted"));
    let host = dir
        .informlet("run -c informlet.yaml --log-level debug")
        .start();
    let digest =
        host.wait_record("feed", json!({"type": "added"}))["object"]["data"]["value"].clone();
    assert!(digest.is_string());
    server.apply_all([password(PASSWORD), password("second-password")]);
    let update = host.wait_record("feed", json!({"type": "updated"}));
    assert_eq!(update["old"]["data"]["value"], digest);
    assert_ne!(update["object"]["data"]["value"], digest);

    let status = host.status();
    host.stop();
    let seen = json!([host.all_records(), host.logs_with(&[]), status]).to_string();
    assert!(
        !leaks(&seen, PASSWORD) && !leaks(&seen, "second-password"),
        "{seen}"
    );

    let next_run = dir.run("run -c informlet.yaml --once").exits(0).records();
    assert_ne!(
        next_run[0]["object"]["data"], update["object"]["data"],
        "digests are keyed per run"
    );
}

#[test]
fn each_pipeline_sees_a_secret_as_its_own_grant_allows() {
    let (_server, dir) = scripted([password(PASSWORD)]);
    let trusted =
        "  trusted: {plugin: changes, watch: [{kind: Secret}], allow: {secrets: values}}\n";
    dir.write("informlet.yaml", secrets("redacted") + trusted);
    dir.write("secret.json", password(PASSWORD).to_string());
    for source in ["--once", "--from secret.json"] {
        let records = dir
            .run(&format!("run -c informlet.yaml {source}"))
            .exits(0)
            .records();
        assert_eq!(records.len(), 2);
        for record in records {
            assert_eq!(
                leaks(&record.to_string(), PASSWORD),
                record["pipeline"] == "trusted",
                "{record}"
            );
        }
    }
}

#[test]
fn a_filter_cannot_test_a_redacted_value() {
    let (_server, dir) = scripted([password(PASSWORD)]);
    // A filter that plainly reads the data would be refused at load.
    let guess = format!(
        "    filters: [{{plugin: filter, config: {{includes: ['tojson | contains(\"{PASSWORD}\")']}}}}]\n"
    );
    for (grant, kept) in [("redacted", 0), ("values", 1)] {
        dir.write("informlet.yaml", secrets(grant) + &guess);
        assert_eq!(
            dir.run("run -c informlet.yaml --once")
                .exits(0)
                .records()
                .len(),
            kept
        );
    }
}

#[test]
fn with_secret_values_files_are_0640_and_a_dry_run_shows_only_sizes() {
    let (_server, dir) = scripted([password(PASSWORD).with("metadata.labels.sync", "yes")]);
    let files = "  files:
    plugin: files
    config: {kinds: [Secret], labelSelector: sync}
    allow: {dir: ./out, secrets: values}
";
    dir.write("informlet.yaml", secrets("values") + files);
    let dry = dir
        .run("run -c informlet.yaml --once --dry-run")
        .exits(0)
        .output();
    assert!(
        dry.contains(&format!("{} bytes", PASSWORD.len())) && !leaks(&dry, PASSWORD),
        "{dry}"
    );

    let run = dir
        .run("run -c informlet.yaml --once --log-level debug")
        .exits(0);
    assert!(!leaks(&run.stderr, PASSWORD), "{run}");
    assert_eq!(dir.read("out/value").unwrap(), PASSWORD);
    assert_eq!(
        dir.path("out/value").metadata().unwrap().mode() & 0o777,
        0o640
    );
}

#[test]
fn allow_watch_refuses_a_kind_that_it_does_not_list() {
    let (server, dir) = scripted([]);
    dir.write(
        "informlet.yaml",
        DNS.replace("./out", "./out, watch: [{kind: Pod}]"),
    );
    dir.run("run -c informlet.yaml --once")
        .exits(2)
        .complains(&["Node", "watch"]);
    assert_eq!(server.lists("Node"), 0);
    dir.write(
        "informlet.yaml",
        DNS.replace("./out", "./out, watch: [{kind: nodes}]"),
    );
    dir.run("run -c informlet.yaml --once").exits(0);
}

#[test]
fn allow_watch_narrows_a_watch_to_its_namespaces() {
    let (server, dir) = scripted([config_map("shop/a", ""), config_map("bank/b", "")]);
    let grant = "    allow: {watch: [{kind: ConfigMap, namespaces: [shop]}]}\n";
    dir.write("informlet.yaml", format!("{FEED}{grant}"));
    assert_eq!(
        summaries(
            &dir.run("run -c informlet.yaml --once").exits(0).records(),
            &["name"]
        ),
        ["a"]
    );
    dir.write(
        "informlet.yaml",
        FEED.replace("ConfigMap", "ConfigMap, namespaces: [bank]") + grant,
    );
    dir.run("run -c informlet.yaml --once")
        .exits(2)
        .complains(&["bank", "watch"]);
    let elsewhere = server.requests(|request| !request.path.contains("/namespaces/shop/"));
    assert!(elsewhere.iter().all(|request| request.path == "/version"));
}

#[test]
fn a_secret_is_a_secret_under_any_plural() {
    let dir = Workdir::new();
    dir.write("secret.json", password(PASSWORD).to_string());
    dir.write(
        "plugins/feed.yaml",
        "{plugin: changes, watch: [{apiVersion: v2, kind: Secret, resource: things}]}",
    );
    dir.run("run --plugin-dir plugins --from secret.json")
        .exits(2)
        .complains(&["secrets:"]);
}

#[test]
fn a_grant_that_is_misspelt_in_an_edit_is_withdrawn() {
    let (server, dir) = scripted([password(PASSWORD)]);
    let host = dir.start(&secrets("values"));
    host.wait_ready();
    server.wait_watched("Secret");
    dir.write("informlet.yaml", secrets("redact"));
    host.wait_log(&["a grant was withdrawn"]);
    host.wait_eq(|| server.open_watches("Secret"), 0);
}

#[test]
fn a_dry_run_shows_no_value_that_an_earlier_run_wrote() {
    let dir = Workdir::new();
    dir.write("secret.json", secret("password", PASSWORD).to_string());
    dir.write("informlet.yaml", "pipelines: {files: {plugin: files, config: {kinds: [Secret]}, allow: {dir: out, secrets: values}}}");
    dir.run("run -c informlet.yaml --from secret.json").exits(0);
    dir.write(
        "none.yaml",
        "{apiVersion: v1, kind: ConfigMapList, items: []}",
    );
    let run = dir
        .run("run files --dir out --from secret.json --from none.yaml --dry-run")
        .exits(0)
        .prints(&["out/value"]);
    assert!(!leaks(&run.output(), PASSWORD), "{run}");
}

#[test]
fn a_wider_allow_watch_is_a_plain_replacement() {
    let objects = ["default/stays", "default/goes", "bank/new"].map(|key| config_map(key, ""));
    let (server, dir) = scripted(objects);
    let config = |entries: &str| format!("{FEED}    allow: {{watch: [{entries}]}}\n");
    let host = dir.start(&config("{kind: ConfigMap, namespaces: [.]}"));
    host.wait_ready();

    // The replacement cannot start while its new namespace is not listed.
    let is_in_bank = |request: &Request| request.path.contains("/namespaces/bank/");
    server.always(is_in_bank, Reply::Failure(503, "ServiceUnavailable", "no"));
    let wider = "{kind: cm, namespaces: [bank, default]}";
    dir.write("informlet.yaml", config(wider));
    host.wait_until("a list", || !server.requests(is_in_bank).is_empty());
    server.delete("ConfigMap", "default/goes");
    server.heal();
    host.wait_record("feed", json!({"name": "new"}));
    barrier(&server, &host, "end");

    let mut events = summaries(&host.records("feed"), &["type", "name"]);
    events.sort();
    assert_eq!(
        events,
        [
            "added end",
            "added goes",
            "added new",
            "added stays",
            "deleted goes"
        ]
    );
    assert_eq!(host.logs_with(&["withdrawn"]), [] as [Value; 0]);
}

#[test]
fn a_plugin_may_write_the_docker_configuration_unless_the_host_may_pull_with_it() {
    let logins = object("ConfigMap", "logins").with("data", json!({"config.json": "{}"}));
    let pipelines = "pipelines: {logins: {plugin: files, allow: {dir: ./out}}}\n";
    for (registries, is_written) in [("", true), ("registries: [{prefix: example.com}]", false)] {
        let dir = Workdir::new();
        dir.write("informlet.yaml", format!("{pipelines}{registries}"));
        dir.write("logins.json", logins.to_string());
        let run = dir.informlet("run -c informlet.yaml --from logins.json");
        let run = run.env("DOCKER_CONFIG", dir.path("out")).finish();
        assert_eq!(dir.read("out/config.json").is_some(), is_written, "{run}");
    }
}
