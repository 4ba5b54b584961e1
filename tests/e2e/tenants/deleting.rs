//! What goes with a Pipeline: its Lease, its state, and the finalizers that it has put on objects.

use informlet_tests::prelude::*;
use informlet_tests::tenants::{Install, Team};

use super::lifecycle::FEED;

const HOLDING: &str = "{plugin: changes, watch: [{kind: ConfigMap, finalizer: example.com/catalog}], allow: {finalize: [{kind: ConfigMap}]}}";

/// The kinds of what the host's namespace has for this Pipeline.
fn kept_for(install: &Install, pipeline: &Value) -> Vec<&'static str> {
    let uid = pipeline["metadata"]["uid"].as_str().unwrap();
    let has_any = |kind: &&str| {
        let list = install
            .cluster
            .get(kind, &format!("{}/", install.namespace))
            .unwrap();
        let mut all = list["items"].as_array().unwrap().iter();
        all.any(|it| it["metadata"]["name"].as_str().unwrap().contains(uid))
    };
    Vec::from_iter(["Lease", "Secret"].into_iter().filter(has_any))
}

fn finalizers(team: &Team, kind: &str, name: &str) -> Value {
    team.get(kind, name).unwrap()["metadata"]["finalizers"].take()
}

/// Gives the team a Pipeline `holding`, which holds its ConfigMap `a` beside someone else.
fn holding(team: Team) -> Team {
    team.allow("get patch", "configmaps");
    team.create(config_map("a", "1").with("metadata.finalizers", json!(["example.com/other"])));
    team.apply("holding", HOLDING);
    team.wait_ready("holding");
    wait_until("the finalizer", || {
        finalizers(&team, "ConfigMap", "a")[1] == "example.com/catalog"
    });
    team
}

#[test]
fn the_lease_and_the_state_go_with_their_pipeline_also_while_no_host_runs() {
    let install = Install::new();
    let own = "pipelines: {own: {plugin: changes, watch: [{kind: Service, namespaces: [.]}], state: cluster}}";
    let host = install.start("", own);
    let team = install.reading_team();
    team.create(config_map("a", "1"));
    let [now, later, renewed, kept] = ["now", "later", "renewed", "kept"].map(|name| {
        let pipeline = team.apply(name, FEED);
        team.wait_ready(name);
        host.wait_eq(|| kept_for(&install, &pipeline), ["Lease", "Secret"]);
        pipeline
    });
    assert!(finalizers(&team, "Pipeline", "now").is_null());

    team.delete("now");
    host.wait_until("those of `now` to go", || {
        kept_for(&install, &now).is_empty()
    });
    host.stop();
    team.delete("later");
    team.delete("renewed");
    team.apply("renewed", FEED);

    let host = install.replica();
    for gone in [later, renewed] {
        host.wait_until("those to go", || kept_for(&install, &gone).is_empty());
    }
    host.wait_record(&team.key("renewed"), json!({"type": "added", "name": "a"}));
    host.wait_synced(&team.key("kept"));
    assert_eq!(host.records(&team.key("kept")), [] as [Value; 0]);
    assert_eq!(kept_for(&install, &kept), ["Lease", "Secret"]);
    let of_file = format!("{}/informlet-own", install.namespace);
    assert!(install.cluster.get("Lease", &of_file).is_some());
}

#[test]
fn a_pipeline_with_no_finalizer_does_not_hold_up_its_namespace_while_no_host_runs() {
    let install = Install::with_controllers();
    let host = install.start("", "");
    let team = install.reading_team();
    team.create(config_map("a", "1"));
    let pipeline = team.apply("feed", FEED);
    team.wait_ready("feed");
    host.stop();
    assert_eq!(kept_for(&install, &pipeline), ["Lease", "Secret"]);

    install.cluster.delete("Namespace", &team.namespace);
    wait_until("the namespace to go", || {
        install.cluster.get("Namespace", &team.namespace).is_none()
    });
    let host = install.replica();
    host.wait_until("its Lease and state to go", || {
        kept_for(&install, &pipeline).is_empty()
    });
}

#[test]
fn deleting_a_pipeline_first_releases_its_objects_even_if_it_could_no_longer_run() {
    let install = Install::new();
    let host = install.start("", "");
    let [live, later] = [(); 2].map(|()| holding(install.reading_team()));
    assert_eq!(
        finalizers(&live, "Pipeline", "holding"),
        json!(["informlet.dev/release"])
    );
    live.delete("holding");
    live.wait_gone("holding");
    assert_eq!(
        finalizers(&live, "ConfigMap", "a"),
        json!(["example.com/other"])
    );

    host.stop();
    later.edit("holding", json!({"plugin": "chnges"}));
    later.delete("holding");
    assert!(later.pipeline("holding").is_some());
    let _host = install.replica();
    later.wait_gone("holding");
    assert_eq!(
        finalizers(&later, "ConfigMap", "a"),
        json!(["example.com/other"])
    );
}

#[test]
fn an_edit_that_drops_a_finalizer_releases_the_objects_and_a_suspension_does_not() {
    let install = Install::new();
    let host = install.start("", "");
    let team = holding(install.reading_team());
    team.edit("holding", json!({"suspend": true}));
    team.wait_not_ready("holding", &["Suspended"]);
    assert_eq!(
        finalizers(&team, "ConfigMap", "a")[1],
        "example.com/catalog"
    );

    team.edit(
        "holding",
        json!({"suspend": false, "watch": [{"kind": "ConfigMap"}], "allow": null}),
    );
    host.wait_eq(|| finalizers(&team, "Pipeline", "holding"), Value::Null);
    assert_eq!(
        finalizers(&team, "ConfigMap", "a"),
        json!(["example.com/other"])
    );
}

#[test]
fn a_pipeline_that_may_no_longer_release_its_objects_names_them_and_goes() {
    let install = Install::new();
    let host = install.start("", "");
    let [without_role, without_label] = [(); 2].map(|()| holding(install.reading_team()));
    without_role.disallow("patch", "configmaps");
    without_label.set_admitted(false);
    without_label.wait_not_ready("holding", &["NotATenant"]);

    let each = format!("each ConfigMap in namespace {}", without_label.namespace);
    for (team, left) in [
        (&without_role, without_role.key("a")),
        (&without_label, each),
    ] {
        team.delete("holding");
        team.wait_gone("holding");
        team.wait_event("holding", &["NotReleased", "example.com/catalog", &left]);
        host.wait_log(&["example.com/catalog", &left]);
        assert_eq!(finalizers(team, "ConfigMap", "a")[1], "example.com/catalog");
    }
}

#[test]
fn a_pipeline_that_is_one_too_many_still_releases_its_objects() {
    let install = Install::new();
    let _host = install.start("", "");
    let team = install.reading_team();
    team.apply("first", FEED);
    let team = holding(team);
    install.configure("limits: {pipelines: 1}", "");
    team.wait_not_ready("holding", &["TooMany"]);
    team.delete("holding");
    team.wait_gone("holding");
    assert_eq!(
        finalizers(&team, "ConfigMap", "a"),
        json!(["example.com/other"])
    );
}

#[test]
fn an_edit_of_a_namespace_selector_releases_only_the_objects_that_it_leaves_out() {
    let install = Install::new();
    let host = install.start("", "");
    let [team, dropped, kept] = [(); 3].map(|()| install.team());
    team.allow_in("*", "list watch", "namespaces");
    for other in [&dropped, &kept] {
        team.allow_in(&other.namespace, "get list watch patch", "configmaps");
        other.create(config_map("a", "1"));
    }
    let select = |names: &str| {
        let selector = format!("kubernetes.io/metadata.name in ({names})");
        let watch = json!({"kind": "ConfigMap", "namespaceSelector": selector, "finalizer": "example.com/catalog"});
        let allow = json!({"finalize": [{"kind": "ConfigMap", "namespaces": ["*"]}]});
        team.apply(
            "holding",
            json!({"plugin": "changes", "watch": [watch], "allow": allow, "state": "none"}),
        );
    };
    let held = || [&dropped, &kept].map(|it| finalizers(it, "ConfigMap", "a").is_array());
    select(&format!("{}, {}", dropped.namespace, kept.namespace));
    host.wait_eq(held, [true, true]);
    let version = || kept.get("ConfigMap", "a").unwrap()["metadata"]["resourceVersion"].take();
    let before = version();

    team.edit("holding", json!({"suspend": true}));
    team.wait_not_ready("holding", &["Suspended"]);
    select(&kept.namespace);
    team.edit("holding", json!({"suspend": false}));
    host.wait_eq(held, [false, true]);
    host.wait_until("the record to be of the new selector alone", || {
        let annotations = team.pipeline("holding").unwrap()["metadata"]["annotations"].take();
        !annotations.to_string().contains(&dropped.namespace)
    });
    assert_eq!(version(), before);
}
