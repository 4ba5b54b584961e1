//! Digests, of annotations too, and `allow.secretAnnotations`.

use std::collections::BTreeSet;

use informlet_tests::prelude::*;

use crate::common::*;
use crate::operators::{Stage, actor, watch};
use crate::site::{Site, assert_refused};
use crate::state::text_in_folder;

const REDACTED: &str = "secrets: redacted";
const WITH_OWNER: &str = "secrets: redacted, secretAnnotations: [owner]";

/// A Secret as kapp leaves it, with a copy of its value in an annotation.
fn annotated(key: &str) -> Value {
    let annotations = json!({"owner": "team-a", "kapp.k14s.io/original": "private"});
    secret(key, "private").with("metadata.annotations", annotations)
}

/// A pipeline that prints the Secrets of the current namespace. More of its keys may be appended.
fn pipeline(name: &str, fields: &str, allow: &str) -> String {
    format!(
        "  {name}:
    plugin: changes
    watch: [{{kind: Secret, namespaces: ['.'], fields: [{fields}]}}]
    allow: {{{allow}}}
"
    )
}

fn config(allow: &str) -> String {
    format!("pipelines:\n{}", pipeline("feed", "data, metadata", allow))
}

fn with_state(allow: &str) -> String {
    config(allow) + "    state: {dir: ./state}\n"
}

/// The values of the two annotations, with `digest` for any digest.
fn annotations(secret: &Value) -> [&str; 2] {
    ["owner", "kapp.k14s.io/original"].map(|key| {
        let value = secret["metadata"]["annotations"][key].as_str().unwrap();
        if value.starts_with("redacted:") {
            "digest"
        } else {
            value
        }
    })
}

#[test]
fn each_pipeline_sees_only_the_annotations_that_it_is_granted_in_every_encoding() {
    let site = Site::new();
    site.apply(annotated("listed"));
    for (fields, flags, encoding) in [
        ("metadata.annotations", "", "metadata"),
        ("metadata.annotations, data", "", "protobuf"),
        ("metadata.annotations, data", "--force-json", "json"),
    ] {
        let grants = [
            ("none", REDACTED, ["digest", "digest"]),
            ("one", WITH_OWNER, ["team-a", "digest"]),
            ("all", "secrets: values", ["team-a", "private"]),
        ];
        let pipelines = grants.map(|(name, allow, _)| pipeline(name, fields, allow));
        site.dir.write(
            "informlet.yaml",
            format!("pipelines:\n{}", pipelines.concat()),
        );
        let host = site
            .dir
            .informlet(&format!("run -c informlet.yaml {flags}"))
            .start();
        host.wait_ready();
        site.apply(annotated(encoding));
        for (pipeline, _, expected) in grants {
            for name in ["listed", encoding] {
                let record = host.wait_record(pipeline, json!({"name": name}));
                assert_eq!(annotations(&record["object"]), expected, "{record}");
            }
        }
        let status = host.status();
        assert_eq!(
            summaries(status["watches"].as_array().unwrap(), &["encoding"]),
            [encoding; 3]
        );
        let mut caches = samples(&host.get("/metrics").body);
        caches.retain(|sample| sample.name == "informlet_cache_objects");
        let labels = BTreeSet::from_iter(caches.iter().map(|it| &it.labels["watch"]));
        assert_eq!(labels.len(), 3, "{labels:?}");
    }
}

#[test]
fn a_watch_that_names_a_redacted_annotation_is_told_of_the_grant() {
    let dir = Workdir::new();
    let validate = |allow: &str| {
        let pipeline = pipeline("feed", "metadata.annotations.owner", allow);
        dir.write("informlet.yaml", format!("pipelines:\n{pipeline}"));
        dir.run("validate -c informlet.yaml")
    };
    validate(REDACTED)
        .exits(2)
        .complains(&["annotation", r#"secretAnnotations: ["owner"]"#]);
    for allow in [WITH_OWNER, "secrets: values"] {
        assert_eq!(validate(allow).exits(0).stderr, "");
    }
    validate("secretAnnotations: [owner]")
        .exits(2)
        .complains(&["without `secrets`"]);
    validate("secrets: redacted, secretAnnotations: ['*']")
        .exits(2)
        .complains(&["cannot be the key", "in full"]);
}

#[test]
fn a_withdrawn_annotation_is_gone_from_a_running_pipeline_and_from_its_state() {
    let (server, dir) = scripted([annotated("a")]);
    let host = dir.start(&with_state(WITH_OWNER));
    host.wait_record("feed", json!({"name": "a"}));
    host.wait_until("the save", || {
        text_in_folder(&dir, "feed").contains("team-a")
    });
    dir.write("informlet.yaml", with_state(REDACTED));
    host.wait_log(&["a grant was withdrawn"]);
    host.wait_until("the save", || {
        !text_in_folder(&dir, "feed").contains("team-a")
    });
    server.delete("Secret", "default/a");
    let deleted = host.wait_record("feed", json!({"type": "deleted"}));
    assert_eq!(annotations(&deleted["object"]), ["digest", "digest"]);
}

#[test]
fn another_grant_across_a_restart_changes_no_secret_and_holds_for_what_was_saved() {
    let dir = Workdir::new();
    let run = |allow: &str, names: &[&str]| {
        dir.write("informlet.yaml", with_state(allow));
        let secrets = list(names.iter().map(|name| annotated(name)));
        dir.write("secrets.json", secrets.to_string());
        let run = dir.run("run -c informlet.yaml --from secrets.json");
        run.exits(0).records()
    };
    assert_eq!(run(REDACTED, &["a", "b"]).len(), 2);
    for (allow, is_saved) in [
        (WITH_OWNER, true),
        ("secrets: values", false),
        (WITH_OWNER, true),
    ] {
        assert_eq!(
            summaries(&run(allow, &["a", "b"]), &["type"]),
            NONE,
            "{allow}"
        );
        assert_eq!(
            text_in_folder(&dir, "feed").contains("team-a"),
            is_saved,
            "{allow}"
        );
    }
    let records = run(REDACTED, &["a"]);
    assert_eq!(summaries(&records, &["type", "name"]), ["deleted b"]);
    assert_eq!(annotations(&records[0]["object"]), ["digest", "digest"]);
    assert!(!text_in_folder(&dir, "feed").contains("team-a"));
}

#[test]
fn a_recording_has_only_the_annotations_that_are_named() {
    let (_server, dir) = scripted([annotated("a")]);
    for (watches, allow, owner) in [
        ("--kind Secret", WITH_OWNER, "digest"),
        ("-c informlet.yaml", "secrets: values", "digest"),
        (
            "-c informlet.yaml",
            "secrets: values, secretAnnotations: [owner]",
            "team-a",
        ),
    ] {
        let neighbour = pipeline("other", "data", REDACTED);
        dir.write("informlet.yaml", config(allow) + &neighbour);
        let recorded = dir.run(&format!("record {watches} --duration 1ms"));
        let lines = recorded.exits(0).records();
        assert_eq!(lines.len(), 2);
        assert_eq!(annotations(&lines[1]), [owner, "digest"]);
    }
}

#[test]
fn equal_values_have_other_digests_in_another_namespace_name_key_or_section() {
    let dir = Workdir::new();
    let pin = base64("1234");
    let guess = |key: &str| {
        let values = json!({"pin": pin, "other": pin});
        object("Secret", key)
            .with("data", values.clone())
            .with("metadata.annotations", values)
    };
    let secrets = ["bank/card", "bank/guesses", "mine/card"].map(guess);
    dir.write("secrets.json", list(secrets).to_string());
    dir.write("informlet.yaml", with_state(REDACTED).replace("'.'", "'*'"));
    dir.write("none.json", list([]).to_string());
    // The deletes show the digests that the state holds.
    for input in ["secrets.json", "none.json"] {
        let run = dir.run(&format!("run -c informlet.yaml --from {input}"));
        let mut digests = BTreeSet::new();
        for record in run.exits(0).records() {
            for key in ["pin", "other"] {
                let secret = &record["object"];
                digests.insert(secret["data"][key].as_str().unwrap().to_owned());
                digests.insert(base64(
                    secret["metadata"]["annotations"][key].as_str().unwrap(),
                ));
            }
        }
        assert_eq!(digests.len(), 12, "{input}: {digests:?}");
    }
}

#[test]
fn a_plugin_can_annotate_a_redacted_secret_but_not_write_a_digest_back() {
    let stage = Stage::new();
    stage.apply(annotated("a"));
    let fields = json!(["metadata.annotations"]);
    let allow = json!({"secrets": "redacted", "patch": [{"kind": "Secret", "fields": fields}]});
    let pipeline = actor(json!({"watches": [watch("Secret")]}), allow);
    let host =
        stage.run_actor(&pipeline.with("watch", json!([{"kind": "Secret", "fields": fields}])));
    let annotate = |annotations: Value| {
        let patch = json!({"metadata": {"annotations": annotations}});
        stage.tell(&host, json!({"patch": ["Secret", "a", patch]}))
    };
    let shown = stage.tell(
        &host,
        json!({"look": ["Secret", "a", "/metadata/annotations"]}),
    );
    assert_refused(
        &annotate(shown.with("seen", "yes")),
        "invalid",
        &["digest", "allow.secretAnnotations"],
    );
    // The second changes nothing, which only the server can tell.
    for _ in 0..2 {
        assert_eq!(annotate(json!({"seen": "yes"})), "ok");
    }
    let live = stage.get("Secret", "a").unwrap();
    assert_eq!(annotations(&live), ["team-a", "private"]);
    assert_eq!(live["metadata"]["annotations"]["seen"], "yes");
}
