//! The job "Namespace defaults".

use informlet_tests::prelude::*;

use super::{Stage, wait_for_report, writes_of_a_run};
use crate::common::NONE;
use crate::site::example;

const CHILDREN: [(&str, &str); 3] = [
    ("RoleBinding", "team"),
    ("NetworkPolicy", "same-namespace"),
    ("ResourceQuota", "default"),
];

fn config(stage: &Stage, edits: &[(&str, &str)]) -> String {
    let own = &stage.namespace;
    example("namespace-defaults/informlet.yaml", edits)
        .replace("namespace-defaults:", &format!("{own}:"))
        .replace("labelSelector: team", &format!("labelSelector: team={own}"))
}

/// Makes a namespace that has the label, and gives its name.
fn add_team(stage: &Stage, suffix: &str) -> String {
    let name = format!("{}-{suffix}", stage.namespace);
    let namespace = object("Namespace", &name).with("metadata.labels.team", &*stage.namespace);
    stage.cluster.apply(&namespace);
    name
}

fn edit_metadata(stage: &Stage, namespace: &str, metadata: Value) {
    stage
        .cluster
        .patch("Namespace", namespace, &json!({"metadata": metadata}));
}

fn children(stage: &Stage, namespace: &str) -> [bool; 3] {
    CHILDREN.map(|(kind, name)| {
        stage
            .cluster
            .get(kind, &format!("{namespace}/{name}"))
            .is_some()
    })
}

fn at(stage: &Stage, kind: &str, key: &str, pointer: &str) -> Value {
    let object = stage.cluster.get(kind, key).unwrap_or_default();
    object.pointer(pointer).cloned().unwrap_or_default()
}

#[test]
fn a_labelled_namespace_gets_its_objects_once_and_they_are_repaired_and_go_with_the_label() {
    let stage = Stage::new();
    let host = stage.run(&config(&stage, &[]));
    let team = add_team(&stage, "a");
    host.wait_eq(|| children(&stage, &team), [true; 3]);
    assert!(
        host.logs_with(&["nothing matches", "informlet.dev/pipeline"])
            .is_empty()
    );
    host.stop();
    assert_eq!(writes_of_a_run(&stage), NONE);
    assert_eq!(
        stage.writes(),
        [
            "patch rolebindings team",
            "patch networkpolicies same-namespace",
            "patch resourcequotas default"
        ]
    );

    let host = stage.run(&config(&stage, &[]));
    let [binding, policy, quota] = CHILDREN.map(|(_, name)| format!("{team}/{name}"));
    let pods = || at(&stage, "ResourceQuota", &quota, "/spec/hard/pods");
    stage.cluster.patch(
        "ResourceQuota",
        &quota,
        &json!({"spec": {"hard": {"pods": "999"}}}),
    );
    host.wait_eq(pods, "50");
    edit_metadata(&stage, &team, json!({"annotations": {"pods": "7"}}));
    host.wait_eq(pods, "7");

    // Without its label, the policy leaves the watch.
    let opened = json!({"metadata": {"labels": null}, "spec": {"ingress": [{}]}});
    stage.cluster.patch("NetworkPolicy", &policy, &opened);
    host.wait_eq(
        || at(&stage, "NetworkPolicy", &policy, "/spec/ingress"),
        json!([{"from": [{"podSelector": {}}]}]),
    );
    stage.cluster.delete("RoleBinding", &binding);
    host.wait_eq(
        || at(&stage, "RoleBinding", &binding, "/subjects/0/name"),
        format!("team-{}", stage.namespace),
    );

    edit_metadata(&stage, &team, json!({"labels": {"team": null}}));
    host.wait_eq(|| children(&stage, &team), [false; 3]);
    assert_eq!(host.logs("retrying"), Vec::<Value>::new());
}

#[test]
fn edits_of_the_configuration_and_of_labels_are_followed_also_across_downtime() {
    let stage = Stage::new();
    let (stays, leaves) = (add_team(&stage, "a"), add_team(&stage, "b"));
    let host = stage.run(&config(&stage, &[]));
    host.wait_eq(
        || [&stays, &leaves].map(|it| children(&stage, it)),
        [[true; 3]; 2],
    );

    let to_view = [("name: edit", "name: view"), ("Role/edit", "Role/view")];
    stage.permit(&config(&stage, &to_view));
    for team in [&stays, &leaves] {
        let binding = format!("{team}/team");
        host.wait_eq(
            || at(&stage, "RoleBinding", &binding, "/roleRef/name"),
            "view",
        );
    }
    host.stop();

    edit_metadata(&stage, &leaves, json!({"labels": {"team": null}}));
    let mut edited = config(&stage, &to_view).replace("name: default", "name: renamed");
    let policy = edited.find("- apiVersion: networking").unwrap();
    edited.replace_range(policy..edited.find("- apiVersion: v1").unwrap(), "");
    stage.permit(&edited);
    writes_of_a_run(&stage);
    assert_eq!(children(&stage, &stays), [true, false, false]);
    assert_eq!(children(&stage, &leaves), [false; 3]);
    let renamed = format!("{stays}/renamed");
    assert_eq!(
        at(&stage, "ResourceQuota", &renamed, "/spec/hard/pods"),
        "50"
    );
}

#[test]
fn someone_elses_object_is_left_alone_and_reported_until_it_goes() {
    let stage = Stage::new();
    let team = add_team(&stage, "a");
    let quota = format!("{team}/default");
    let theirs = object("ResourceQuota", &quota).with("spec.hard.pods", "3");
    stage.cluster.apply(&theirs);
    let pods = || at(&stage, "ResourceQuota", &quota, "/spec/hard/pods");

    let host = stage.run(&config(&stage, &[]));
    wait_for_report(&stage, &host, &["objects[2]", &quota]);
    assert_eq!((children(&stage, &team), pods()), ([true; 3], json!("3")));
    edit_metadata(&stage, &team, json!({"labels": {"team": null}}));
    host.wait_eq(|| children(&stage, &team), [false, false, true]);

    edit_metadata(&stage, &team, json!({"labels": {"team": stage.namespace}}));
    wait_for_report(&stage, &host, &["objects[2]", &quota]);
    stage.cluster.delete("ResourceQuota", &quota);
    host.wait_eq(pods, "50");
}

#[test]
fn a_namespace_that_an_expression_or_a_filter_fails_on_keeps_its_objects_and_is_named() {
    let stage = Stage::new();
    let filter = "    filters: [{plugin: filter, config: {includes: ['.metadata.annotations.rank // 1 | tonumber > 0']}}]\n    allow:";
    let config = config(
        &stage,
        &[(r#"// "50""#, "// 50 | tonumber"), ("    allow:", filter)],
    );
    let teams = ["a", "b", "c"].map(|suffix| add_team(&stage, suffix));
    stage.permit(&config);
    assert_eq!(writes_of_a_run(&stage).len(), 9);

    let [unevaluated, unjudged, dropped] = &teams;
    edit_metadata(
        &stage,
        unevaluated,
        json!({"annotations": {"pods": "many"}}),
    );
    edit_metadata(&stage, unjudged, json!({"annotations": {"rank": "high"}}));
    edit_metadata(&stage, dropped, json!({"annotations": {"rank": "0"}}));
    let host = stage.run(&config);
    wait_for_report(
        &stage,
        &host,
        &[unevaluated, "objects[2].spec.hard.pods", unjudged],
    );
    host.wait_eq(|| children(&stage, dropped), [false; 3]);
    host.stop();
    assert_eq!(
        [unevaluated, unjudged].map(|it| children(&stage, it)),
        [[true; 3]; 2]
    );
}

#[test]
fn nothing_is_removed_while_the_sources_cannot_be_listed() {
    let stage = Stage::new();
    let team = add_team(&stage, "a");
    let config = config(&stage, &[]);
    stage.permit(&config);
    writes_of_a_run(&stage);

    // The same roles, but for Nodes in place of Namespaces.
    let for_nodes = config.replace("kind: Namespace", "kind: Node");
    stage.grant(
        "informlet",
        &for_nodes.replace("{ name:", "{ namespace: x, name:"),
    );
    let host = stage.home.start(&config);
    host.wait_log(&["403", "namespaces"]);
    let lists = || {
        let requests = stage.requests();
        requests
            .iter()
            .filter(|it| it.verb == "list" && it.resource == "namespaces")
            .count()
    };
    let refused = lists();
    host.wait_until("two more tries", || lists() >= refused + 2);
    host.stop();
    assert_eq!(children(&stage, &team), [true; 3]);
}

#[test]
fn namespaces_that_ask_for_a_senseless_quota_do_not_pause_the_others() {
    let stage = Stage::new();
    let teams = Vec::from_iter((0..7).map(|index| add_team(&stage, &index.to_string())));
    stage.permit(&config(&stage, &[]));
    writes_of_a_run(&stage);
    for team in &teams {
        edit_metadata(&stage, team, json!({"annotations": {"pods": "lots"}}));
    }
    let host = stage.run(&config(&stage, &[]));
    for team in &teams {
        host.wait_log(&[team, "quantities must match"]);
    }
    let good = add_team(&stage, "good");
    host.wait_eq(|| children(&stage, &good), [true; 3]);
    assert!(host.logs_with(&["paused"]).is_empty());
}
