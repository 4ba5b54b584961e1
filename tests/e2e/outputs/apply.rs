//! The `apply` effect, as a plugin sees it.

use informlet_tests::cluster::TENANT;
use informlet_tests::prelude::*;

use crate::site::{NAMESPACE, Site, all_output, assert_refused};

const OWNER: &str = "informlet.dev/pipeline";

/// Lets the effector write this kind in the site's namespace.
fn allowing(site: &Site, kind: &str) -> String {
    let namespace = &site.namespace;
    site.effector(&format!(
        "allow: {{apply: [{{kind: {kind}, namespaces: [{namespace}]}}]}}"
    ))
}

#[test]
fn an_object_is_made_changed_and_deleted_under_the_pipelines_field_manager() {
    let site = Site::new();
    let host = site.start(&allowing(&site, "ConfigMap"));
    let made = |data: Value| site.local(object("ConfigMap", "made")).with("data", data);
    assert_eq!(
        site.ask(&host, json!({"apply": made(json!({"a": "1", "b": "1"}))})),
        "ok"
    );
    let metadata = &site.get("ConfigMap", "made").unwrap()["metadata"];
    assert_eq!(metadata["labels"][OWNER], "effector");
    assert_eq!(
        summaries(
            metadata["managedFields"].as_array().unwrap(),
            &["manager", "operation"]
        ),
        ["informlet-effector Apply"]
    );

    // Server-side apply takes back its own fields, drops those it has given up, and keeps others'.
    let edit = json!({"data": {"a": "edited", "theirs": "1"}});
    site.cluster.patch("ConfigMap", &site.key("made"), &edit);
    assert_eq!(
        site.ask(&host, json!({"apply": made(json!({"a": "2"}))})),
        "ok"
    );
    assert_eq!(
        site.get("ConfigMap", "made").unwrap()["data"],
        json!({"a": "2", "theirs": "1"})
    );

    for _ in 0..2 {
        assert_eq!(site.ask(&host, json!({"delete": made(json!({}))})), "ok");
        assert_eq!(site.get("ConfigMap", "made"), None);
    }
}

#[test]
fn an_object_that_the_pipeline_did_not_make_is_neither_changed_nor_deleted() {
    let site = Site::new();
    let host = site.start(&allowing(&site, "ConfigMap"));
    // This name was the pipeline's once.
    site.ask(
        &host,
        json!({"apply": site.local(config_map("reused", "mine"))}),
    );
    site.delete("ConfigMap", "reused");
    for (name, labels) in [
        ("plain", json!({})),
        ("reused", json!({})),
        ("lookalike", json!({OWNER: "effector"})),
        ("rivals", json!({OWNER: "rival"})),
    ] {
        let before = site.apply(config_map(name, "theirs").with("metadata.labels", labels));
        for verb in ["apply", "delete"] {
            let result = site.ask(&host, json!({verb: site.local(config_map(name, "mine"))}));
            assert_refused(&result, "conflict", &[name]);
        }
        assert_eq!(site.get("ConfigMap", name), Some(before));
    }
}

#[test]
fn a_plugin_cannot_pass_its_object_off_as_another_pipelines() {
    let site = Site::new();
    let host = site.start(&allowing(&site, "ConfigMap"));
    let object = config_map("made", "").with("metadata.labels", json!({OWNER: "rival"}));
    // It may be refused, or the label put right.
    let result = site.ask(&host, json!({"apply": site.local(object)}));
    match site.get("ConfigMap", "made") {
        Some(made) => assert_eq!(made["metadata"]["labels"][OWNER], "effector"),
        None => assert_refused(&result, "invalid", &[OWNER]),
    }
}

#[test]
fn a_kind_or_namespace_outside_the_grant_is_denied() {
    let (site, other) = (Site::new(), Site::new());
    let host = site.start(&allowing(&site, "ConfigMap"));
    let namespace = format!("{}-made", site.namespace);
    for (object, word) in [
        (site.local(secret("made", "")), "Secret"),
        (other.local(config_map("made", "")), &other.namespace),
        (object("Namespace", &namespace), "Namespace"),
    ] {
        for verb in ["apply", "delete"] {
            let result = site.ask(&host, json!({verb: object}));
            assert_refused(&result, "denied", &["apply", word]);
        }
    }
    let climbing = format!("../../{}/configmaps/made", other.namespace);
    for name in [&*climbing, "made/status", "made?dryRun=All", ""] {
        let object = site
            .local(config_map("made", ""))
            .with("metadata.name", name);
        let result = site.ask(&host, json!({"apply": object}));
        assert!(
            result["code"] == "invalid" || result["code"] == "rejected",
            "{name}: {result}"
        );
    }
    assert_eq!(site.get("Secret", "made"), None);
    assert_eq!(site.get("ConfigMap", "made"), None);
    assert_eq!(other.get("ConfigMap", "made"), None);
    assert_eq!(site.cluster.get("Namespace", &namespace), None);
}

#[test]
fn a_secret_that_the_server_refuses_is_not_quoted() {
    let site = Site::new();
    let host = site.start(&allowing(&site, "Secret"));
    // The server's message would quote the value.
    let object = site
        .local(object("Secret", "made"))
        .with("data", "private-value");
    let result = site.ask(&host, json!({"apply": object}));
    assert!(
        mentions(&result.to_string(), &["cannot apply", &site.key("made")]),
        "{result}"
    );
    let shown = all_output(&host);
    assert!(!shown.contains("private-value"), "{shown}");
}

#[test]
fn a_write_that_rbac_forbids_says_so() {
    let site = Site::new();
    let rbac = "rbac.authorization.k8s.io";
    let rule =
        json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "list", "watch"]});
    site.apply(object("Role", "reader").with("rules", json!([rule])));
    site.apply(
        object("RoleBinding", "reader")
            .with(
                "roleRef",
                json!({"apiGroup": rbac, "kind": "Role", "name": "reader"}),
            )
            .with(
                "subjects",
                json!([{"apiGroup": rbac, "kind": "User", "name": "tenant"}]),
            ),
    );
    let kubeconfig = site
        .cluster
        .kubeconfig_for(site.cluster.addr(), TENANT)
        .with(NAMESPACE, &*site.namespace);
    site.dir.write("home/.kube/config", kubeconfig.to_string());
    let host = site.start(&allowing(&site, "ConfigMap"));
    let result = site.ask(&host, json!({"apply": site.local(config_map("made", ""))}));
    assert!(
        mentions(
            &result.to_string(),
            &["configmaps", &site.namespace, "patch"]
        ),
        "{result}"
    );
    assert_eq!(site.get("ConfigMap", "made"), None);
}

#[test]
fn a_replay_writes_nothing_again() {
    let site = Site::new();
    let host = site.start(&allowing(&site, "ConfigMap"));
    assert_eq!(
        site.ask(&host, json!({"apply": site.local(config_map("made", ""))})),
        "ok"
    );
    site.delete("ConfigMap", "made");
    site.trap_after(&host, json!({"setMany": 0}));
    assert_eq!(site.get("ConfigMap", "made"), None);
}

#[test]
fn an_object_outside_its_schema_is_rejected_with_the_servers_words() {
    let site = Site::new();
    let host = site.start(&allowing(&site, "ConfigMap"));
    for (path, value, words) in [
        ("dtaa.a", json!("1"), [".dtaa", "not declared"]),
        ("data.a", json!(1), [".data.a", "expected string"]),
    ] {
        let wrong = site.local(object("ConfigMap", "wrong")).with(path, value);
        assert_refused(
            &site.ask(&host, json!({"apply": wrong})),
            "rejected",
            &words,
        );
    }
}

#[test]
fn any_name_that_the_server_takes_is_applied_and_deleted() {
    let site = Site::new();
    let host = site.start(&allowing(&site, "Role"));
    let names = || {
        let roles = site.get("Role", "").unwrap();
        Vec::from_iter(
            roles["items"]
                .as_array()
                .unwrap()
                .iter()
                .map(|role| role["metadata"]["name"].clone()),
        )
    };
    for name in ["jo@example.com", "a b?c=d#e&f+g", "_é:", "..."] {
        let role = site.local(object("Role", "a")).with("metadata.name", name);
        assert_eq!(site.ask(&host, json!({"apply": role})), "ok");
        assert_eq!(names(), [name]);
        assert_eq!(site.ask(&host, json!({"delete": role})), "ok");
        assert_eq!(names(), [""; 0]);
    }
}
