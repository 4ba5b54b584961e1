//! Pipelines that watch Secrets.

use base64::prelude::*;
use informlet_tests::prelude::*;

use super::*;
use crate::common::*;
use crate::site::Site;

pub fn watching_secrets(grant: &str, state: &str) -> String {
    let config = FEED.replace("ConfigMap", "Secret, namespaces: ['.']");
    format!("{config}    allow: {{secrets: {grant}}}\n{state}")
}

/// A Secret as `kubectl apply` leaves it, with a copy of its value in an annotation.
fn applied(name: &str, value: &str) -> Value {
    let copy = secret(name, value).to_string();
    let annotations = json!({"kubectl.kubernetes.io/last-applied-configuration": copy});
    secret(name, value).with("metadata.annotations", annotations)
}

#[test]
fn no_value_is_saved_and_a_changed_secret_comes_with_its_old_state_redacted() {
    for state in [IN_FOLDER, IN_CLUSTER] {
        for grant in ["values", "redacted"] {
            let site = Site::new();
            for name in ["changed", "deleted", "same"] {
                site.apply(applied(name, "private-1"));
            }
            let config = watching_secrets(grant, state);
            site.dir.write("informlet.yaml", config);
            assert_eq!(site.dir.run(ONCE).exits(0).records().len(), 3);

            site.apply(applied("changed", "private-2"));
            site.delete("Secret", "deleted");
            let mut records = site.dir.run(ONCE).exits(0).records();
            records.sort_by_key(|record| record["name"].to_string());
            assert_eq!(
                summaries(&records, &["type", "name"]),
                ["updated changed", "deleted deleted"]
            );
            let value = |state: &Value| {
                let value = BASE64_STANDARD.decode(state["data"]["value"].as_str().unwrap());
                String::from_utf8(value.unwrap()).unwrap()
            };
            assert!(value(&records[0]["old"]).starts_with("redacted:"));
            assert!(value(&records[1]["object"]).starts_with("redacted:"));
            let is_shown = value(&records[0]["object"]) == "private-2";
            assert_eq!(is_shown, grant == "values");

            let stored = match state {
                IN_CLUSTER => text_in_cluster(&site, "feed"),
                _ => text_in_folder(&site.dir, "feed"),
            };
            assert!(stored.contains(r#""name":"changed""#), "{stored}");
            for form in ["private-", &base64("private-1"), &base64("private-2")] {
                assert!(!stored.contains(form), "{stored}");
            }
        }
    }
}

#[test]
fn a_pipeline_that_watches_secrets_is_never_shown_the_state() {
    let site = Site::new();
    let host = site.start(&watching_secrets("redacted", IN_CLUSTER));
    for (count, name) in [(1, "a"), (2, "b")] {
        site.apply(secret(name, "1"));
        host.wait_eq(|| saved(&site.dir), format!("{count} 0"));
    }
    site.apply(secret("end", "1"));
    host.wait_eq(
        || feed(&host),
        ["added a live", "added b live", "added end live"],
    );
}

#[test]
fn files_of_secrets_keep_their_values_across_a_restart() {
    let site = Site::new();
    let in_folder = |name: &str, value: &str| {
        let folder = json!({"k8s-sidecar-target-directory": "keys"});
        let secret = object("Secret", name).with("metadata.annotations", folder);
        secret.with("data", json!({name: base64(value)}))
    };
    for name in ["changed", "deleted", "same"] {
        site.apply(in_folder(name, "private-1"));
    }
    site.dir.write(
        "informlet.yaml",
        format!(
            "pipelines:
  feed:
    plugin: files
    config: {{kinds: [Secret]}}
    watch: [{{kind: Secret, namespaces: ['.']}}]
    allow: {{dir: ./out, secrets: values}}
{IN_FOLDER}"
        ),
    );
    site.dir.run(ONCE).exits(0);
    site.apply(in_folder("changed", "private-2"));
    site.delete("Secret", "deleted");
    let run = site.dir.run(ONCE).exits(0);
    assert!(!run.stderr.contains("redacted"), "{run}");
    assert_eq!(site.dir.list("out/keys"), ["changed", "same"]);
    assert_eq!(site.dir.read("out/keys/changed").unwrap(), "private-2");
    assert_eq!(site.dir.read("out/keys/same").unwrap(), "private-1");
}

#[test]
fn digests_are_not_published_when_the_update_of_a_secret_that_changed_meanwhile_fails() {
    // The probe takes a value for an order, and writes each value that it has accepted to one file.
    for order in ["reject", "fail 9"] {
        let dir = Workdir::new();
        dir.write("probe.wasm", plugins::fixture("probe"));
        let config = "pipelines:
  feed:
    plugin: ./probe.wasm
    config: {file: all, answer: {watches: [{apiVersion: v1, kind: Secret, fields: [data]}]}}
    allow: {dir: ./out, secrets: values}
";
        dir.write("informlet.yaml", format!("{config}{IN_FOLDER}"));
        let run = |failing: Value, value: &str| {
            dir.write("in.json", list([failing, secret("b", value)]).to_string());
            dir.run("run -c informlet.yaml --from in.json")
        };
        run(secret("a", "1"), "1").exits(0);
        run(secret("a", "1").with("data.value", order), "2").exits(1);
        let published = dir.read("out/all").unwrap();
        assert_eq!(published, format!("default/b {}\n", base64("2")));
    }
}

#[test]
fn other_fields_across_a_restart_make_no_secret_look_changed() {
    for grant in ["values", "redacted"] {
        let dir = Workdir::new();
        let two_values = applied("a", "1").with("data.other", base64("2"));
        dir.write("a.json", two_values.to_string());
        let run = |fields: &str| {
            let config =
                watching_secrets(grant, IN_FOLDER).replace("['.']", &format!("['.']{fields}"));
            dir.write("informlet.yaml", config);
            let run = dir.run("run -c informlet.yaml --from a.json");
            summaries(&run.exits(0).records(), &["type"])
        };
        assert_eq!(run(""), ["added"]);
        for fields in [
            ", fields: [data]",
            ", fields: [data.value]",
            ", fields: [data]",
            "",
        ] {
            assert_eq!(run(fields), NONE, "{grant}{fields}");
        }
    }
}

#[test]
fn a_saved_event_of_a_secret_that_cannot_be_listed_waits_for_its_values() {
    let (server, dir) =
        crate::probe::with_fixtures([secret("a", "1").with("data.value", "reject")]);
    let config = "pipelines:
  feed:
    plugin: ./probe.wasm
    config: {answer: {watches: [{apiVersion: v1, kind: Secret, fields: [data], optional: true}]}}
    allow: {secrets: values}
";
    dir.write("informlet.yaml", format!("{config}{IN_FOLDER}"));
    dir.run(ONCE).exits(1);

    let forbidden = Reply::Failure(403, "Forbidden", "no");
    server.always(|request| request.path.contains("/secrets"), forbidden);
    let host = dir.informlet("run -c informlet.yaml").start();
    host.wait_synced("feed");
    assert_eq!(host.pipeline("feed")["events"], 0);

    server.apply(secret("a", "2"));
    server.heal();
    host.wait_record("feed", json!({"type": "added", "value": base64("2")}));
}
