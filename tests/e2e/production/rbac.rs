//! `informlet rbac`, judged by the real API server.

use informlet_tests::prelude::*;

use super::tenancy::{Tenancy, items, of_kind, text};

/// A cluster-wide watch, a namespaced one, writes, a Lease and a state.
fn config(tenancy: &Tenancy) -> String {
    let (namespace, source) = (&tenancy.namespace, tenancy.key("source"));
    format!(
        "\
pipelines:
  dns: {{plugin: hosts, allow: {{dir: ./out}}, runOn: leader}}
  copies:
    plugin: replicate
    config: {{kind: ConfigMap, source: {source}, namespaceSelector: copy={namespace}}}
    allow: {{apply: [{{kind: ConfigMap, namespaces: [{namespace}-copy]}}]}}
"
    )
}

/// Makes the source, and the namespace that gets its copy. Gives that namespace.
fn prepare(tenancy: &Tenancy) -> String {
    let target = format!("{}-copy", tenancy.namespace);
    let namespace = object("Namespace", &target).with("metadata.labels.copy", &*tenancy.namespace);
    tenancy.cluster.apply(&namespace);
    let source = config_map(&tenancy.key("source"), "1");
    tenancy.cluster.apply(&source);
    target
}

/// Each rule of each role, with its role.
fn rules(objects: &[Value]) -> Vec<(&Value, &Value)> {
    let pairs = objects
        .iter()
        .flat_map(|role| items(&role["rules"]).iter().map(move |rule| (role, rule)));
    pairs.collect()
}

#[test]
fn the_host_runs_under_exactly_the_printed_rules() {
    let tenancy = Tenancy::new();
    let (target, cluster) = (prepare(&tenancy), &tenancy.cluster);
    let granted = tenancy.grant("informlet", &config(&tenancy));
    let mut lines = Vec::from_iter(rules(&granted).into_iter().map(|(role, rule)| {
        let place = role["metadata"]["namespace"].as_str().unwrap_or("cluster");
        let lists = ["resources", "resourceNames", "verbs"].map(|key| items(&rule[key]));
        let words = Vec::from_iter(lists.into_iter().flatten().map(text)).join(" ");
        format!("{}: {words}", place.replace(&tenancy.namespace, "own"))
    }));
    lines.sort();
    assert_eq!(
        lines,
        [
            "cluster: configmaps source list watch",
            "cluster: namespaces list watch",
            "cluster: nodes list watch",
            "own-copy: configmaps create delete get patch",
            "own: leases create delete get list patch update watch",
            "own: secrets create delete get list patch update watch",
        ]
    );

    let dir = tenancy.dir_of("informlet");
    let host = dir.start(&config(&tenancy));
    host.wait_synced("dns");
    let copy = || {
        let copy = cluster.get("ConfigMap", &format!("{target}/source"));
        copy.unwrap_or_default()["data"]["value"].take()
    };
    host.wait_eq(copy, "1");
    cluster.apply(&config_map(&tenancy.key("source"), "2"));
    host.wait_eq(copy, "2");
    let unlabelled = json!({"metadata": {"labels": {"copy": null}}});
    cluster.patch("Namespace", &target, &unlabelled);
    host.wait_eq(copy, Value::Null);
    cluster.apply(&node(&tenancy.namespace, "10.0.0.1"));
    host.wait_until("the node's line", || {
        dir.read("out/hosts").unwrap().contains(&tenancy.namespace)
    });
    host.stop();
    // The authorizer learns of a binding a moment after it is made, so only the end must be clean.
    let log = host.logs_with(&[]);
    let synced = log.iter().rposition(|line| line["message"] == "synced");
    let later = json!(log[synced.unwrap()..]).to_string();
    assert!(!mentions(&later, &["forbidden"]), "{later}");
    let lease = cluster.get("Lease", &tenancy.key("informlet-dns")).unwrap();
    assert_eq!(lease["spec"]["holderIdentity"], "");
}

#[test]
fn without_any_one_rule_the_host_names_the_403() {
    let mut index = 0;
    // Keeps the control plane between rounds.
    let _first = Tenancy::new();
    loop {
        let tenancy = Tenancy::new();
        prepare(&tenancy);
        let granted = tenancy.grant("informlet", &config(&tenancy));
        let all = rules(&granted);
        let (role, removed) = all[index];
        let rest = Vec::from_iter(items(&role["rules"]).iter().filter(|rule| *rule != removed));
        let namespace = role["metadata"]["namespace"].as_str();
        let name = text(&role["metadata"]["name"]);
        let key = namespace.map_or(name.to_owned(), |namespace| format!("{namespace}/{name}"));
        let patch = json!({"rules": rest});
        tenancy.cluster.patch(text(&role["kind"]), &key, &patch);

        let dir = tenancy.dir_of("informlet");
        let host = dir.start(&config(&tenancy));
        let resource = text(&removed["resources"][0]);
        let line = host.wait_log(&["403", resource, namespace.unwrap_or_default()]);
        // A bare verb would be found in the message "watch failed", whatever the error says.
        let mut verbs = items(&removed["verbs"]).iter();
        assert!(
            verbs.any(|verb| mentions(&line.to_string(), &[&format!("not {}", text(verb))])),
            "{line} names no verb of {removed}"
        );
        index += 1;
        if index == all.len() {
            break;
        }
    }
}

#[test]
fn a_custom_kind_needs_its_resource_and_scope() {
    let dir = Workdir::new();
    let rbac = |keys: &str| {
        let watch =
            format!("{{apiVersion: example.com/v1, kind: Cactus, namespaces: [shop]{keys}}}");
        let config = format!("pipelines:\n  feed: {{plugin: changes, watch: [{watch}]}}\n");
        dir.write("informlet.yaml", config);
        dir.run("rbac -c informlet.yaml")
    };
    rbac("")
        .exits(2)
        .complains(&["Cactus", "`resource`", "`namespaced`"]);
    rbac(", resource: cacti, namespaced: true")
        .exits(0)
        .prints(&["example.com", "cacti", "namespace: shop"]);
    dir.run("rbac -c informlet.yaml --service-account nobody")
        .exits(2)
        .complains(&["NAMESPACE/NAME"]);
}

#[test]
fn a_custom_kind_that_is_only_applied_is_described_in_its_grant() {
    let dir = Workdir::new();
    let grant = "{apiVersion: example.com/v1, kind: Cactus, resource: cacti, namespaced: true}";
    dir.write(
        "informlet.yaml",
        format!("pipelines: {{dns: {{plugin: hosts, runOn: all, allow: {{dir: out, apply: [{grant}]}}}}}}"),
    );
    dir.run("rbac -c informlet.yaml")
        .exits(0)
        .prints(&["cacti", "patch"]);
}

#[test]
fn a_watch_of_one_name_is_granted_that_name_alone() {
    let tenancy = Tenancy::new();
    tenancy.apply(secret("wanted", "a"));
    let config = "pipelines:
  feed:
    plugin: changes
    watch: [{kind: Secret, namespaces: [.], fieldSelector: metadata.name=wanted}]
    allow: {secrets: redacted}
    runOn: all
";
    let granted = tenancy.grant("one", config);
    assert_eq!(
        of_kind(&granted, "Role")["rules"][0]["resourceNames"],
        json!(["wanted"])
    );
    let dir = tenancy.dir_of("one");
    let host = dir.start(config);
    host.wait_record("feed", json!({"type": "added"}));
    tenancy.apply(secret("wanted", "b"));
    host.wait_record("feed", json!({"type": "updated"}));
    dir.write(
        "all.yaml",
        config.replace(", fieldSelector: metadata.name=wanted", ""),
    );
    dir.run("run -c all.yaml --once")
        .exits(1)
        .complains(&["403"]);
}

#[test]
fn an_empty_namespace_is_doubted_only_where_the_right_to_list_it_is_not_its_own() {
    let tenancy = Tenancy::new();
    let config = |namespace: &str| {
        format!(
            "pipelines: {{feed: {{plugin: changes, watch: [{{kind: Pod, namespaces: ['{namespace}']}}]}}}}"
        )
    };
    for (account, granted, watched, is_doubted) in
        [("local", ".", ".", false), ("wide", "*", "absent", true)]
    {
        tenancy.grant(account, &config(granted));
        let dir = tenancy.dir_of(account);
        dir.write("informlet.yaml", config(watched));
        // A new binding takes a moment to count.
        let run = wait_for("the right to list", || {
            Some(dir.run("run -c informlet.yaml --once")).filter(|run| run.code == Some(0))
        });
        assert_eq!(run.stderr.contains("may not exist"), is_doubted, "{run}");
    }
}
