//! A Pipeline cannot pass for another pipeline, in the cluster or in the host's output.

use super::*;

const APPLY: &str = "get list watch create patch delete";

fn label_of(object: &Value) -> String {
    let label = &object["metadata"]["labels"]["informlet.dev/pipeline"];
    label.as_str().unwrap().to_owned()
}

#[test]
fn a_pipeline_owns_its_objects_when_it_is_made_anew_and_a_namesake_does_not() {
    let stage = Stage::new();
    let (team, other) = (stage.team(), stage.team());
    let allow = json!({"apply": [{"kind": "ConfigMap", "namespaces": [team.namespace]}]});
    let spec = stage.actor(json!([]), allow);
    for each in [&team, &other] {
        each.allow_in(&team.namespace, APPLY, "configmaps");
        each.apply("actor", &spec);
    }
    let made = |value| {
        let object = config_map("made", value).with("metadata.namespace", &*team.namespace);
        json!({"apply": object})
    };
    assert_eq!(stage.obey(&team, made("1")), "ok");
    assert_eq!(stage.obey(&other, made("2"))["code"], "conflict");
    let object = team.get("ConfigMap", "made").unwrap();
    let label = label_of(&object);
    assert!(
        label.starts_with(&format!("{}.actor__", team.namespace)),
        "{label}"
    );
    assert_eq!(
        object["metadata"]["managedFields"][0]["manager"],
        format!("informlet-{label}")
    );

    team.delete("actor");
    team.wait_gone("actor");
    team.apply("actor", &spec);
    assert_eq!(stage.obey(&team, made("3")), "ok");

    team.dir.write(
        "own.yaml",
        format!("pipelines: {{{label}: {{plugin: node-hosts}}}}"),
    );
    let validated = team.dir.run("validate -c own.yaml");
    validated
        .exits(2)
        .complains(&["kept for the labels of Pipeline objects"]);
}

#[test]
fn generate_knows_the_children_of_a_pipeline_with_the_longest_name() {
    let install = Install::new();
    let (team, _host) = (install.team(), install.start("", ""));
    team.allow(APPLY, "configmaps");
    team.allow("list watch", "services");
    team.create(service("web"));
    let child = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "child"}});
    let name = "a".repeat(63);
    team.apply(
        &name,
        json!({
            "plugin": "generate",
            "watch": [{"kind": "Service"}],
            "config": {"objects": [child]},
            "allow": {"apply": [{"kind": "ConfigMap"}]},
        }),
    );
    team.wait_ready(&name);
    wait_for("the child", || team.get("ConfigMap", "child"));
    // This control plane collects no garbage, so only the plugin deletes it.
    team.cluster.delete("Service", &team.key("web"));
    wait_until("the child to go", || {
        team.get("ConfigMap", "child").is_none()
    });
}

#[test]
fn a_tenants_metric_changes_no_name_type_or_help_of_anothers() {
    let install = Install::new();
    let (team, other) = (install.team(), install.team());
    let spec = |help: &str| {
        let gauge = json!({"value": "1", "help": help});
        changes("ConfigMap", &team.namespace)
            .with("plugin", "metrics")
            .with("config.gauges.stock", gauge)
    };
    team.create(config_map("prices", "1"));
    let host = install.start("", &format!("pipelines: {{zz: {}}}", spec("The host's.")));
    for each in [&team, &other] {
        each.allow_in(&team.namespace, "list watch", "configmaps");
        each.apply("zz", spec("A team's.\ninformlet_config_refused 1"));
    }
    let lines = || {
        let page = host.get("/metrics").body;
        let lines = page
            .lines()
            .filter(|line| line.contains("_stock") || line.contains("team's"));
        BTreeSet::from_iter(lines.map(|it| it.split(',').next().unwrap().to_owned()))
    };
    let series = |team: &Team| {
        format!(
            r#"informlet_tenant_plugin_stock{{pipeline="{}""#,
            team.key("zz")
        )
    };
    let expected = [
        "# HELP informlet_plugin_stock The host's.",
        "# TYPE informlet_plugin_stock gauge",
        r#"informlet_plugin_stock{pipeline="zz""#,
        "# HELP informlet_tenant_plugin_stock From the plugin of a Pipeline object.",
        "# TYPE informlet_tenant_plugin_stock untyped",
        &series(&team),
        &series(&other),
    ];
    host.wait_eq(lines, BTreeSet::from(expected.map(String::from)));
}
