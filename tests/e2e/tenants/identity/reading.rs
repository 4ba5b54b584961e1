//! What a Pipeline cannot read.

use super::*;

#[test]
fn another_namespace_cannot_be_read_even_from_the_cache_of_the_hosts_own_pipeline() {
    let install = Install::new();
    let (team, other) = (install.team(), install.team());
    other.create(config_map("prices", "1"));
    let spec = changes("ConfigMap", &other.namespace);
    let host = install.start("", &format!("pipelines: {{own: {spec}}}"));
    other.allow("list watch", "configmaps");
    other.apply("peek", &spec);
    for pipeline in ["own", &other.key("peek")] {
        host.wait_until("the prices", || has_printed(&host, pipeline, "prices"));
    }

    team.allow("list watch", "configmaps");
    team.apply("peek", &spec);
    let missing = rule("configmaps", "list, watch", &other.namespace);
    let told = team.wait_not_ready("peek", &[&missing, &team.key("informlet-tenant")]);
    assert!(!told.to_string().contains("informlet rbac"), "{told}");
    // A list alone would leave a cache that nothing keeps current.
    team.allow_in(&other.namespace, "list", "configmaps");
    team.wait_not_ready("peek", &["cannot watch", &missing]);
    assert_eq!(host.records(&team.key("peek")), NONE);

    team.allow_in(&other.namespace, "watch", "configmaps");
    team.wait_ready("peek");
    let mut ids = BTreeSet::new();
    for pipeline in ["own", &other.key("peek"), &team.key("peek")] {
        let added = host.wait_record(pipeline, json!({"type": "added"}));
        ids.insert(added["id"].as_str().unwrap().to_owned());
    }
    assert_eq!(ids.len(), 3, "one change has an id for each pipeline");
    let page = host.get("/metrics").body;
    let caches = page
        .lines()
        .filter(|it| it.starts_with("informlet_cache_objects{"));
    let series = BTreeSet::from_iter(caches.map(|it| it.rsplit_once(' ').unwrap().0));
    assert_eq!(series.len(), 3, "{series:?}");
}

#[test]
fn all_namespaces_and_a_namespace_selector_need_a_cluster_role() {
    let install = Install::new();
    let (team, _host) = (install.team(), install.start("", ""));
    team.allow("list watch", "configmaps");
    team.apply("all", changes("ConfigMap", "*"));
    let selector = format!("kubernetes.io/metadata.name={}", team.namespace);
    let selected = json!([{"kind": "ConfigMap", "namespaceSelector": selector}]);
    team.apply("some", json!({"plugin": "changes", "watch": selected}));
    let missing = |resource| format!("[{resource}], verbs: [list, watch]}} to a ClusterRole");
    team.wait_not_ready("all", &[&missing("configmaps")]);
    // The host may list them, to find its tenants.
    team.wait_not_ready("some", &[&missing("namespaces")]);

    team.allow_in("*", "list watch", "namespaces");
    team.wait_ready("some");
    team.allow_in("*", "list watch", "configmaps");
    team.wait_ready("all");
}

#[test]
fn the_secrets_of_another_namespace_and_the_hosts_leases_and_states_cannot_be_read() {
    let install = Install::new();
    let (team, other, host) = (install.team(), install.team(), install.start("", ""));
    team.allow("get list watch", "secrets leases.coordination.k8s.io");
    team.create(secret("token", "ours"));
    other.create(secret("token", "theirs"));
    let secrets = |namespace| changes("Secret", namespace).with("allow.secrets", "values");
    for (name, spec, namespace) in [
        ("secrets", secrets(&other.namespace), &other.namespace),
        ("states", secrets(&install.namespace), &install.namespace),
        (
            "leases",
            changes("Lease", &install.namespace),
            &install.namespace,
        ),
    ] {
        team.apply(name, spec);
        team.wait_not_ready(name, &[&format!("a Role in the namespace {namespace},")]);
        assert_eq!(host.records(&team.key(name)), NONE);
    }

    team.apply("secrets", secrets(&team.namespace));
    host.wait_until("the team's own Secret", || {
        has_printed(&host, &team.key("secrets"), &base64("ours"))
    });
    assert!(
        !json!(host.all_records())
            .to_string()
            .contains(&base64("theirs"))
    );
}
