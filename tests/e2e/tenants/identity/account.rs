//! Whom the host impersonates, and in which requests.

use std::sync::Arc;

use informlet_tests::audit::{Asked, Audit};

use super::*;

#[test]
fn the_server_sees_the_tenant_in_every_request_but_those_for_leases_states_and_pipelines() {
    let audit = Audit::of_answers();
    let cluster = Arc::new(Cluster::start_with(audit.flags()));
    cluster.install_foo();
    let stage = Stage::on(Install::on(cluster), "", "--request-timeout 10m");
    let team = stage.team();
    team.allow("get list watch patch", "services");
    team.allow("get create patch delete", "configmaps");
    team.allow("create patch", "events.events.k8s.io");
    let foo = object("Foo", "any");
    let group = foo["apiVersion"]
        .as_str()
        .unwrap()
        .split('/')
        .next()
        .unwrap();
    team.allow("list watch", &format!("foos.{group}"));
    team.create(service("web"));
    let held = watch("Service").with("finalizer", "example.com/held");
    let allow = json!({
        "apply": [{"kind": "ConfigMap"}],
        "finalize": [{"kind": "Service"}],
        "patch": [{"kind": "Service", "fields": ["metadata.labels"]}],
        "events": true,
    });
    team.apply("actor", stage.actor(json!([held, watch("Foo")]), allow));
    team.wait_ready("actor");
    let orders = json!([
        {"apply": config_map("made", "1")},
        {"delete": config_map("made", "1")},
        {"patch": ["Service", "web", {"metadata": {"labels": {"seen": "yes"}}}]},
        {"event": ["Service", "web", "Noticed", "a note"]},
    ]);
    assert_eq!(
        stage.obey(&team, json!({"each": orders})),
        json!(["ok", "ok", "ok", "ok"])
    );
    team.delete("actor");
    team.wait_gone("actor");
    stage.host.stop();

    let tenant = format!("system:serviceaccount:{}:informlet-tenant", team.namespace);
    let host = format!(
        "system:serviceaccount:{}:informlet",
        stage.install.namespace
    );
    let requests = audit.requests().into_iter().filter(|it| it.user == host);
    let (of_tenant, of_host): (Vec<Asked>, _) =
        requests.partition(|it| !it.impersonated.is_empty());
    let made = BTreeSet::from_iter(
        of_tenant
            .iter()
            .map(|it| format!("{} {}", it.verb, it.resource)),
    );
    for request in [
        "list foos",
        "watch services",
        "patch services",
        "patch configmaps",
        "delete configmaps",
        "create events",
    ] {
        assert!(made.contains(request), "{request} is not in {made:?}");
    }
    for request in &of_tenant {
        assert_eq!(request.impersonated, tenant);
        if request.verb == "watch" {
            let (_, seconds) = request.url.split_once("timeoutSeconds=").unwrap();
            let seconds: u32 = seconds.split('&').next().unwrap().parse().unwrap();
            assert!(
                seconds <= 110,
                "the server would check it too late: {request:?}"
            );
        }
    }
    for request in &of_host {
        let is_the_hosts = match request.resource.as_str() {
            "leases" | "secrets" => request.namespace == stage.install.namespace,
            "pipelines" | "pipelines/status" | "selfsubjectaccessreviews" => true,
            "namespaces" => request.name != team.namespace,
            // Those about the Pipeline itself. The plugin's is among the tenant's, above.
            "events" => !request.name.starts_with("web."),
            "" => !request.url.contains(group),
            _ => false,
        };
        assert!(is_the_hosts, "{request:?}");
    }
}

#[test]
fn the_hosts_role_lets_it_act_as_no_other_account_and_in_no_group() {
    let install = Install::new();
    let team = install.team();
    install.configure("", "");
    let account = |name: &str| format!("--as=system:serviceaccount:{}:{name}", team.namespace);
    let as_host = |flags: &str| {
        let kubectl = install.dir.program("kubectl").args(["get", "--raw=/api"]);
        kubectl.args(flags.split_whitespace()).finish()
    };
    let tenant = account("informlet-tenant");
    as_host(&tenant).exits(0);
    for other in [
        account("default"),
        "--as=informlet-tenant".to_owned(),
        "--as=system:admin".to_owned(),
        format!("{tenant} --as-group=system:masters"),
        format!("{tenant} --as-uid=1"),
    ] {
        as_host(&other).exits(1).complains(&["cannot impersonate"]);
    }
}

#[test]
fn a_tenant_gets_none_of_the_groups_that_the_hosts_kubeconfig_impersonates() {
    let install = Install::new();
    let team = install.team();
    team.create(config_map("prices", "1"));
    let spec = changes("ConfigMap", &team.namespace);
    install.configure("", &format!("pipelines: {{own: {spec}}}"));
    let kubeconfig = install.cluster.kubeconfig();
    let kubeconfig = kubeconfig
        .with("contexts.0.context.namespace", &*install.namespace)
        .with("users.0.user.as", "operator")
        .with("users.0.user.as-groups", json!(["system:masters"]));
    install.dir.write("masters.json", kubeconfig.to_string());
    let host = start(&install, "--kubeconfig masters.json");
    // Only that group lets the user `operator` read anything.
    host.wait_until("the prices", || has_printed(&host, "own", "prices"));

    team.apply("peek", spec);
    let user = format!("system:serviceaccount:{}:informlet-tenant", team.namespace);
    team.wait_not_ready("peek", &[&user, "add the rule"]);
    team.allow("list watch", "configmaps");
    team.wait_ready("peek");
}

#[test]
fn a_host_that_may_not_impersonate_says_that_it_is_the_administrators_matter() {
    let install = Install::new();
    let team = install.team();
    team.allow("list watch", "configmaps");
    install.configure("", "");
    let roles = install.cluster.get("ClusterRole", "").unwrap();
    let bindings = install.cluster.get("ClusterRoleBinding", "").unwrap();
    let mut bindings = bindings["items"].as_array().unwrap().iter();
    let binding = bindings
        .find(|it| it["subjects"][0]["namespace"] == install.namespace)
        .unwrap();
    let name = binding["roleRef"]["name"].as_str().unwrap();
    let mut roles = roles["items"].as_array().unwrap().iter();
    let rules = &roles.find(|it| it["metadata"]["name"] == name).unwrap()["rules"];
    let mut fewer = rules.as_array().unwrap().clone();
    fewer.retain(|rule| rule["verbs"] != json!(["impersonate"]));
    install
        .cluster
        .patch("ClusterRole", name, &json!({"rules": fewer}));
    let _host = start(&install, "");

    team.apply("peek", changes("ConfigMap", &team.namespace));
    let told = team
        .wait_not_ready("peek", &["may not act as", "administrator"])
        .to_string();
    assert!(
        !told.contains("add the rule") && !told.contains(&install.namespace),
        "{told}"
    );
    install
        .cluster
        .patch("ClusterRole", name, &json!({"rules": rules}));
    team.wait_ready("peek");
}
