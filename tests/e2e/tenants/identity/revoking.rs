//! A right that is taken away.

use super::*;

/// A watch then lasts six seconds at most.
const SHORT_WATCHES: &str = "--request-timeout 3s";

fn stage() -> Stage {
    Stage::on(Install::new(), "", SHORT_WATCHES)
}

fn restart(stage: &mut Stage) {
    stage.host.stop();
    stage.host = start(&stage.install, SHORT_WATCHES);
}

#[test]
fn a_pipeline_stops_deletes_nothing_and_goes_on_from_its_state_when_the_role_is_back() {
    let mut stage = stage();
    let team = stage.team();
    team.allow("list watch", "services");
    for name in ["kept", "gone"] {
        team.create(service(name));
    }
    team.apply("actor", stage.actor(json!([watch("Service")]), json!({})));
    let added = ["added gone", "added kept"];
    stage
        .host
        .wait_eq(|| stage.reports(&team, "Service"), added);
    // A later answer shows that those are acknowledged.
    assert_eq!(stage.obey(&team, json!({"each": []})), json!([]));

    team.disallow("list watch", "services");
    let missing = rule("services", "list, watch", &team.namespace);
    team.wait_not_ready("actor", &[&missing]);
    // Nothing is left that a timer, a resync or a resend could deliver, or that a plugin could read.
    let kinds = summaries(
        stage.host.status()["watches"].as_array().unwrap(),
        &["kind", "objects"],
    );
    assert!(!kinds.contains(&"Service 2".to_owned()), "{kinds:?}");
    assert_ne!(stage.host.pipeline(&team.key("actor"))["state"], "running");
    team.cluster.delete("Service", &team.key("gone"));
    team.create(service("new"));
    assert_eq!(stage.reports(&team, "Service"), added);

    restart(&mut stage);
    stage
        .host
        .wait_log(&["watch failed", &team.key("actor"), "services"]);
    assert_eq!(stage.host.records(&team.key("actor")), NONE);
    team.allow("list watch", "services");
    team.wait_ready("actor");
    let sorted = || BTreeSet::from_iter(stage.reports(&team, "Service"));
    stage.host.wait_eq(
        sorted,
        BTreeSet::from(["added new", "deleted gone"].map(String::from)),
    );
}

#[test]
fn the_right_to_a_lookup_an_owned_or_a_split_watch_is_needed_as_much() {
    let stage = stage();
    let lookup = json!([watch("Service").with("lookup", true)]);
    let owned = json!([watch("Pod"), watch("Service").with("owner", "Pod")]);
    let mut teams = Vec::new();
    for watches in [Some(lookup), Some(owned), None] {
        let team = stage.team();
        team.allow("list watch", "pods services");
        team.create(service("web"));
        let spec = match watches {
            Some(watches) => stage.actor(watches, json!({})),
            None => {
                team.allow_in("*", "list watch", "namespaces");
                let selector = format!("kubernetes.io/metadata.name={}", team.namespace);
                let split = json!([{"kind": "Service", "namespaceSelector": selector}]);
                json!({"plugin": "changes", "watch": split})
            }
        };
        team.apply("actor", spec);
        teams.push(team);
    }
    for team in &teams {
        team.wait_ready("actor");
        team.disallow("list watch", "services");
    }
    for team in &teams {
        team.wait_not_ready(
            "actor",
            &[&rule("services", "list, watch", &team.namespace)],
        );
        team.allow("list watch", "services");
    }
    for team in &teams {
        team.wait_ready("actor");
        assert!(!has_printed(&stage.host, &team.key("actor"), "deleted"));
    }
}

#[test]
fn an_optional_watch_is_emptied_with_no_delete_and_its_state_shows_nothing_either() {
    let mut stage = stage();
    let team = stage.team();
    team.allow("list watch", "services");
    team.create(service("web"));
    let optional = watch("Service").with("optional", true);
    team.apply("actor", stage.actor(json!([optional]), json!({})));
    team.wait_ready("actor");
    let list = || json!({"list": ["Service", {}]});
    assert_eq!(stage.obey(&team, list()), json!([team.key("web")]));

    team.disallow("list watch", "services");
    wait_told(
        &team,
        "actor",
        &rule("services", "list, watch", &team.namespace),
    );
    wait_until("an empty list", || stage.obey(&team, list()) == json!([]));
    assert_eq!(stage.reports(&team, "Service"), ["added web"]);

    team.allow("list watch", "services");
    wait_until("the Service", || stage.obey(&team, list()) != json!([]));
    stage.host.stop();
    team.disallow("list watch", "services");
    stage.host = start(&stage.install, SHORT_WATCHES);
    assert_eq!(stage.obey(&team, list()), json!([]));
    assert!(stage.reports(&team, "Service").is_empty());
}

#[test]
fn an_optional_watch_whose_namespaces_can_no_longer_be_listed_deletes_nothing() {
    let stage = stage();
    let team = stage.team();
    team.allow_in("*", "list watch", "namespaces services");
    team.create(service("web"));
    let selector = format!("kubernetes.io/metadata.name={}", team.namespace);
    let optional = watch("Service")
        .with("optional", true)
        .with("namespaces", json!([]));
    let selected = json!([{"kind": "Service", "namespaceSelector": selector}]);
    let spec = stage.actor(json!([optional]), json!({}));
    team.apply("actor", spec.with("watch", selected));
    stage
        .host
        .wait_eq(|| stage.reports(&team, "Service"), ["added web"]);

    team.disallow_in("*", "list watch", "namespaces");
    let list = json!({"list": ["Service", {}]});
    wait_until("an empty list", || {
        stage.obey(&team, list.clone()) == json!([])
    });
    assert_eq!(stage.reports(&team, "Service"), ["added web"]);
}
