//! What the chart installs for tenants.

use std::fs;
use std::sync::Arc;

use informlet_tests::prelude::*;
use informlet_tests::tenants::Install;

use crate::common::assert_generated;
use crate::production::chart::{parsed, render, run_as_deployed};
use crate::production::tenancy::{Tenancy, items, of_kind, text};
use crate::site::Site;

const CRD_FILE: &str = "deploy/chart/pipeline-crd.yaml";
const CRD: &str = "pipelines.informlet.dev";
const ONLY_TENANTS: &str = "tenants: {namespaceSelector: informlet.dev/tenant}\n";
const CONFIG: &str = "--set-file config=informlet.yaml";

#[test]
fn the_charts_crd_is_what_manifests_prints() {
    let printed = Workdir::new().run("manifests --crd").exits(0).stdout;
    assert_generated(CRD_FILE, &printed, "tenants::chart::the_charts_crd");
}

/// A line for each rule that is bound to someone, sorted.
fn bound_rules(objects: &[Value]) -> Vec<String> {
    let mut lines = Vec::new();
    for role in objects {
        let metadata = &role["metadata"];
        if !objects
            .iter()
            .any(|it| it["roleRef"]["name"] == metadata["name"])
        {
            continue;
        }
        let place = metadata["namespace"].as_str().unwrap_or("cluster");
        for rule in items(&role["rules"]) {
            let keys = ["apiGroups", "resources", "resourceNames", "verbs"];
            let words = keys.iter().flat_map(|key| items(&rule[key])).map(text);
            let words = Vec::from_iter(words.filter(|word| !word.is_empty()));
            lines.push(format!("{place}: {}", words.join(" ")));
        }
    }
    lines.sort();
    lines
}

/// The harness gives its hosts what `informlet rbac` prints, so this also keeps it equal to the chart.
#[test]
fn the_chart_and_rbac_give_the_host_the_same_few_rules() {
    let tenancy = Tenancy::new();
    let (dir, own) = (&tenancy.dir, &tenancy.namespace);
    let all_verbs = "create delete get list patch update watch";
    let expected = [
        "cluster: events.k8s.io events create patch",
        "cluster: informlet.dev pipelines get list patch watch",
        "cluster: informlet.dev pipelines/status patch",
        "cluster: namespaces list watch",
        "cluster: serviceaccounts informlet-tenant impersonate",
        &format!("{own}: coordination.k8s.io leases {all_verbs}"),
        &format!("{own}: secrets {all_verbs}"),
    ];
    dir.write("informlet.yaml", ONLY_TENANTS);
    let values = dir.run("rbac -c informlet.yaml -o values").exits(0);
    dir.write("rbac.yaml", values.stdout);
    for manifests in [
        dir.run(&format!(
            "rbac -c informlet.yaml --service-account {own}/web"
        )),
        render(&tenancy, CONFIG),
        render(&tenancy, &format!("{CONFIG} -f rbac.yaml")),
    ] {
        let objects = parsed(&tenancy, &manifests.exits(0).stdout);
        assert_eq!(bound_rules(&objects), expected);
    }
}

#[test]
fn without_tenants_the_chart_makes_nothing_for_them() {
    let tenancy = Tenancy::new();
    let manifests = render(&tenancy, "--include-crds").exits(0).stdout;
    for word in ["CustomResourceDefinition", "ClusterRole"] {
        assert!(!manifests.contains(word), "{manifests}");
    }
}

#[test]
fn the_default_memory_has_room_for_tenants_and_a_given_one_is_kept() {
    let tenancy = Tenancy::new();
    tenancy.dir.write("informlet.yaml", ONLY_TENANTS);
    let given = |memory: &str| format!("{CONFIG} --set resources.limits.memory={memory}");
    for (args, expected) in [
        ("", json!("512Mi")),
        (CONFIG, json!("1Gi")),
        (&given("512Mi"), json!("512Mi")),
        (&given("null"), Value::Null),
    ] {
        let objects = parsed(&tenancy, &render(&tenancy, args).exits(0).stdout);
        let pod = &of_kind(&objects, "Deployment")["spec"]["template"]["spec"];
        let limits = &pod["containers"][0]["resources"]["limits"];
        assert_eq!(limits["memory"], expected, "{args}");
    }
}

#[test]
fn a_release_with_only_tenants_runs_a_teams_pipeline() {
    let (install, tenancy) = (Install::new(), Tenancy::new());
    let tenants = json!({"namespaceSelector": install.selector(), "limits": {"pipelines": 5}});
    let values = json!({"config": {"tenants": tenants}, "crd": {"install": false}});
    tenancy.dir.write("values.yaml", values.to_string());
    let objects = tenancy.install(&render(&tenancy, "-f values.yaml").exits(0).stdout);
    assert!(objects.iter().all(|it| it["metadata"]["name"] != CRD));

    let root = tenancy.dir_of("web");
    let host = run_as_deployed(&tenancy, &root, &objects);
    let team = install.team();
    team.allow("list watch", "configmaps");
    team.create(config_map("apple", "1"));
    team.apply("feed", "{plugin: changes, watch: [{kind: ConfigMap}]}");
    team.wait_ready("feed");
    host.wait_record(&team.key("feed"), json!({"name": "apple"}));

    // The alerts tell a tenant's series from the host's by the label `pipeline`.
    let samples = samples(&host.get("/metrics").body);
    let named = |name: &str| Vec::from_iter(samples.iter().filter(|it| it.name == name));
    for name in ["informlet_pipeline_synced", "informlet_watch_failing"] {
        let pipelines = Vec::from_iter(named(name).iter().map(|it| it.labels["pipeline"].clone()));
        assert_eq!(pipelines, [team.key("feed")], "{name}");
    }
    let alerts = fs::read_to_string(repository("deploy/alerts.yaml")).unwrap();
    let words = alerts.split_whitespace();
    for name in words.filter(|word| word.starts_with("informlet_tenants_")) {
        let values = Vec::from_iter(named(name).iter().map(|it| it.value));
        assert_eq!(values, [0.0], "{name}");
    }
}

#[test]
fn validate_says_whose_pipelines_will_run() {
    let dir = Workdir::new();
    dir.write("informlet.yaml", ONLY_TENANTS);
    dir.run("validate -c informlet.yaml")
        .exits(0)
        .prints(&["the namespaces with informlet.dev/tenant", "no URL"]);
    dir.write("informlet.yaml", "tenants: {namespaceSelector: ''}");
    dir.run("validate -c informlet.yaml")
        .exits(2)
        .complains(&["namespaceSelector", "empty"]);
}

/// It needs a cluster that has no definition yet.
#[test]
fn one_release_installs_and_upgrades_the_crd_and_no_uninstall_deletes_a_pipeline() {
    let mut cluster = Cluster::start();
    cluster.start_controllers(&["clusterrole-aggregation-controller"]);
    let cluster = Arc::new(cluster);
    let [first, second] = [(); 2].map(|()| Tenancy(Site::on(cluster.clone(), json!({}))));
    for tenancy in [&first, &second] {
        tenancy.dir.copy(&repository("deploy/chart"), "chart");
        tenancy.dir.write("informlet.yaml", ONLY_TENANTS);
    }
    let helm = |tenancy: &Tenancy, args: &str| {
        let helm = tenancy.dir.program("helm").args(args.split_whitespace());
        helm.finish().exits(0).stdout
    };
    let upgrade = format!("upgrade --install web ./chart --no-hooks {CONFIG}");
    let definition = || cluster.get("CustomResourceDefinition", CRD).unwrap();

    let notes = helm(&first, &upgrade);
    assert!(mentions(&notes, &["informlet.dev/tenant", "get pipelines"]));
    assert!(
        !notes.contains("--crd") && !notes.contains("no roles"),
        "{notes}"
    );
    let spec = json!({"plugin": "changes"});
    first.apply(object("Pipeline", "feed").with("spec", spec));
    assert_teams_have_pipelines_by_their_usual_roles(&first);

    let notes = helm(&second, &upgrade);
    assert!(notes.contains("manifests --crd"), "{notes}");
    helm(&second, "uninstall web");
    helm(&first, "uninstall web");
    assert_eq!(definition()["metadata"]["deletionTimestamp"], Value::Null);

    // A new install takes the definition up again, and upgrades it.
    helm(&first, &upgrade);
    let current = first.dir.read("chart/pipeline-crd.yaml").unwrap();
    let newer = current.replace("name: Replica", "name: Newer");
    first.dir.write("chart/pipeline-crd.yaml", newer);
    helm(&first, &upgrade);
    assert!(definition()["spec"].to_string().contains("Newer"));

    // Nor does it go with the key `tenants`.
    helm(&first, "upgrade web ./chart --no-hooks --reset-values");
    assert_eq!(definition()["metadata"]["deletionTimestamp"], Value::Null);
    assert!(first.get("Pipeline", "feed").is_some());
}

fn assert_teams_have_pipelines_by_their_usual_roles(tenancy: &Tenancy) {
    let can = |user: &str, what: &str| {
        let answer = tenancy.kubectl(&format!("auth can-i {what} --as {user}"), "");
        answer.code == Some(0)
    };
    for (role, verb) in [("view", "list"), ("edit", "create"), ("admin", "delete")] {
        let bind = format!("create rolebinding {role} --clusterrole {role} --user {role}");
        tenancy.kubectl(&bind, "").exits(0);
        wait_until(&format!("{role} to be able to {verb} Pipelines"), || {
            can(role, &format!("{verb} {CRD}"))
        });
    }
    assert!(!can("view", &format!("create {CRD}")));
    assert!(!can("admin", &format!("patch {CRD} --subresource status")));
    // That is why a Pipeline gives `edit` nothing new in the cluster.
    assert!(can("edit", "impersonate serviceaccounts/informlet-tenant"));
}
