//! Which namespaces a Pipeline watches when it names none.

use super::*;

/// The namespaces in which the host watches `kind` for anyone. An empty one is all of them.
fn namespaces_watched(host: &Host, kind: &str) -> Vec<String> {
    let status = host.status();
    let watches = status["watches"].as_array().unwrap().iter();
    let of_kind = watches.filter(|it| it["kind"] == kind);
    Vec::from_iter(of_kind.map(|it| it["namespace"].as_str().unwrap_or_default().to_owned()))
}

#[test]
fn a_watch_is_of_the_pipelines_own_namespace_until_it_names_others() {
    let (install, probe) = (Install::new(), Published::fixture("probe"));
    let host = install.start("", &probe.registries);
    let (team, neighbour) = (install.team(), install.team());
    team.allow_in("*", "list watch", "configmaps");
    let selector = format!("of={}", install.namespace);
    for owner in [&team, &neighbour] {
        owner.create(config_map("a", "1").with("metadata.labels.of", &*install.namespace));
    }
    let plugin = &probe.plugin;
    let entry =
        |keys: &str| format!("watch: [{{kind: ConfigMap, labelSelector: {selector}, {keys}}}]");
    let asks_for_all = "config: {answer: {watches: [{kind: ConfigMap, namespaces: ['*']}]}}";
    let all = entry("namespaces: ['*']");
    for (name, keys, objects) in [
        ("added", format!("plugin: changes, {}", entry("")), 1),
        (
            "dot",
            format!("plugin: changes, {}", entry("namespaces: ['.']")),
            1,
        ),
        ("asked", format!("plugin: {plugin}"), 1),
        (
            "asked-for-all",
            format!("plugin: {plugin}, {asks_for_all}"),
            1,
        ),
        ("narrowed", format!("plugin: {plugin}, {}", entry("")), 1),
        ("added-all", format!("plugin: changes, {all}"), 2),
        ("widened", format!("plugin: {plugin}, {all}"), 2),
    ] {
        team.apply(name, format!("{{{keys}}}"));
        team.wait_ready(name);
        host.wait_synced(&team.key(name));
        host.wait_eq(|| host.records(&team.key(name)).len(), objects);
        let records = json!(host.records(&team.key(name))).to_string();
        assert_eq!(
            records.contains(&neighbour.namespace),
            objects == 2,
            "{name}"
        );
    }
}

#[test]
fn what_a_plugin_looks_up_is_watched_where_its_main_watch_is() {
    let (install, probe) = (Install::new(), Published::fixture("probe"));
    let host = install.start("", &probe.registries);
    let (team, neighbour) = (install.team(), install.team());
    team.allow_in("*", "list watch", "configmaps services");
    let watches = "[{kind: ConfigMap}, {kind: Service, lookup: true}]";
    let keys = format!(
        "plugin: {}, config: {{answer: {{watches: {watches}}}}}",
        probe.plugin
    );

    team.apply("joins", format!("{{{keys}}}"));
    team.wait_ready("joins");
    assert_eq!(namespaces_watched(&host, "Service"), [&*team.namespace]);

    let entry = format!("{{kind: ConfigMap, namespaces: [{}]}}", neighbour.namespace);
    team.apply("joins", format!("{{{keys}, watch: [{entry}]}}"));
    host.wait_eq(
        || namespaces_watched(&host, "Service"),
        [&*neighbour.namespace],
    );
}

#[test]
fn a_grant_with_no_namespaces_is_for_the_pipelines_own() {
    let (install, effector) = (Install::new(), Published::fixture("effector"));
    let (_host, team) = (
        install.start("", &effector.registries),
        install.reading_team(),
    );
    team.allow("get create patch delete", "configmaps");
    let allow = "{apply: [{kind: ConfigMap}]}";
    team.apply(
        "maker",
        format!("{{plugin: {}, allow: {allow}}}", effector.plugin),
    );
    let order = json!({"apply": config_map(&team.key("made"), "1")}).to_string();
    team.create(config_map("order", &order).with("metadata.labels.order", "yes"));
    wait_for("the object", || team.get("ConfigMap", "made"));
}
