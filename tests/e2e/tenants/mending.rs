//! What a team that has only kubectl is told of a fault, and can do about it.

use informlet_tests::prelude::*;
use informlet_tests::tenants::Install;

use super::lifecycle::{posting, taken, urls};

#[test]
fn the_status_names_all_the_watches_that_are_forbidden_and_counts_those_that_do_not_fit() {
    let install = Install::new();
    let (_host, team) = (install.start("", ""), install.team());
    let watch = "[{kind: Pod}, {kind: Service}, {kind: Deployment}]";
    team.apply("three", format!("{{plugin: changes, watch: {watch}}}"));
    team.wait_not_ready(
        "three",
        &["resources: [pods]", "services", "deployments.apps"],
    );

    let namespaces = Vec::from_iter((0..60).map(|it| format!("{it:x>50}")));
    let watch = json!([{"kind": "Pod", "namespaces": namespaces}]);
    team.apply("many", json!({"plugin": "changes", "watch": watch}));
    let ready = team.wait_not_ready("many", &["add the rule", " more"]);
    assert!(
        ready["message"].as_str().unwrap().ends_with(" more"),
        "{ready}"
    );

    team.allow("list watch", "pods services deployments.apps");
    team.wait_ready("three");
}

#[test]
fn an_edit_or_a_resume_has_the_dead_letters_tried_again() {
    let (install, sink) = (Install::new(), Catalog::start());
    let host = install.start(&urls(&[&sink]), "");
    let team = install.reading_team();
    team.apply("post", posting(&sink.url()));
    team.wait_ready("post");
    let make_dead_letter = |name: &str| {
        sink.set_status(400);
        team.create(config_map(name, "1"));
        team.wait_event("post", &[&format!("/{name} is a dead letter")]);
        sink.set_status(200);
    };

    make_dead_letter("a");
    team.edit("post", json!({"retries": 14}));
    host.wait_eq(|| taken(&sink), ["added a"]);

    make_dead_letter("b");
    team.edit("post", json!({"suspend": true}));
    team.wait_not_ready("post", &["Suspended"]);
    team.edit("post", json!({"suspend": false}));
    host.wait_eq(|| taken(&sink), ["added a", "added b"]);
}

#[test]
fn a_webhook_that_refuses_its_credentials_is_not_blamed_on_a_command_that_the_team_lacks() {
    let (install, sink) = (Install::new(), Catalog::start());
    let _host = install.start(&urls(&[&sink]), "");
    let team = install.reading_team();
    team.apply("post", posting(&sink.url()));
    team.wait_ready("post");

    sink.set_status(401);
    for number in 0..10 {
        team.create(config_map(&format!("map-{number}"), "1"));
    }
    let ready = team.wait_not_ready("post", &["401", "suspend and resume"]);
    assert!(!ready.to_string().contains("redrive"), "{ready}");
}
