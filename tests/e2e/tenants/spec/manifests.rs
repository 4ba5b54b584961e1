//! `informlet manifests`. The example operators have tests of their own.

use super::*;
use crate::registries::{BUNDLE, make_key, sign};

/// Runs `informlet manifests` for the team, and pipes that to kubectl.
#[track_caller]
fn install_with(team: &Team, args: &[&str]) -> Finished {
    let command = team
        .dir
        .informlet(&format!("manifests -n {}", team.namespace));
    let printed = command.args(args).finish().exits(0);
    team.kubectl_with("apply -f -", &printed.stdout).exits(0);
    printed
}

#[test]
fn a_plugin_with_a_webhook_runs_once_its_url_is_in_the_secret_that_is_named() {
    let (install, receiver) = (Install::new(), Receiver::start());
    let _host = install.start(&format!("urls: ['{}']", receiver.url()), "");
    let team = install.team();
    team.cluster
        .delete("ServiceAccount", &team.key("informlet-tenant"));
    let settings = [
        "--set",
        "webhook=chat",
        "--set",
        "body=$vars",
        "--set",
        "vars.release=1.10",
    ];
    let printed = install_with(
        &team,
        &[&["changes", "--kind", "cm"], &settings[..]].concat(),
    );
    assert!(!printed.output().contains("Cluster") && !printed.stderr.contains("whoever"));
    assert!(team.get("ServiceAccount", "informlet-tenant").is_some());
    team.wait_not_ready("changes", &["informlet-changes"]);

    let (_, command) = printed.stderr.split_once("kubectl ").unwrap();
    let command = command.lines().next().unwrap().split('"').next().unwrap();
    team.kubectl(&command.replace("=URL", &format!("={}", receiver.url())))
        .exits(0);
    team.create(config_map("a", "1"));
    let request = wait_for("a request", || receiver.requests().pop());
    assert_eq!(
        String::from_utf8_lossy(&request.body),
        r#"{"release":"1.10"}"#
    );

    let role = team.get(
        "Role",
        &format!("informlet-tenant:{}:changes", team.namespace),
    );
    let least = json!([
        {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list", "watch"]},
        {"apiGroups": [""], "resources": ["secrets"], "resourceNames": ["informlet-changes"], "verbs": ["get"]},
    ]);
    assert_eq!(role.unwrap()["rules"], least);
}

#[test]
fn installs_in_one_namespace_or_in_two_keep_their_own_roles() {
    let install = Install::new();
    let host = install.start("", "");
    let (first, second) = (install.team(), install.team());
    let warning = ["whole cluster", "whoever can create a Pod or a Pipeline"];
    install_with(&first, &["changes", "--kind", "ResourceQuota", "-A"]).complains(&warning);
    install_with(&second, &["changes", "--kind", "LimitRange", "-A"]).complains(&warning);
    install_with(
        &first,
        &["changes", "--kind", "Service", "--name", "services"],
    );
    install_with(
        &first,
        &["changes", "--kind", "ConfigMap", "--name", "maps"],
    );

    for name in ["changes", "services", "maps"] {
        first.wait_ready(name);
    }
    second.wait_ready("changes");
    second.kubectl("create quota theirs --hard pods=1").exits(0);
    host.wait_record(&first.key("changes"), json!({"name": "theirs"}));
}

#[test]
fn the_roles_cover_the_keys_that_the_user_adds() {
    let install = Install::new();
    let (_host, team) = (install.start("", ""), install.team());
    let fields = "fields: [spec.template.metadata.annotations]";
    let entries = ["Deployment", "StatefulSet", "DaemonSet"]
        .map(|kind| format!("{{kind: {kind}, {fields}}}"));
    let spec = format!("{{resync: 1h, allow: {{patch: [{}]}}}}", entries.join(", "));
    install_with(&team, &["rollout", "--spec", &spec]);

    team.wait_ready("rollout");
    assert_eq!(team.pipeline("rollout").unwrap()["spec"]["resync"], "1h");
    let account = format!(
        "--as system:serviceaccount:{}:informlet-tenant",
        team.namespace
    );
    team.kubectl(&format!("auth can-i patch deployments {account}"))
        .exits(0);
    team.kubectl(&format!("auth can-i patch secrets {account}"))
        .exits(1);
}

#[test]
fn the_admin_of_a_namespace_can_install_each_bundled_plugin_that_works_there() {
    let install = Install::with_controllers();
    let (_host, team) = (install.start("", ""), install.team());
    for command in [
        "create rolebinding admin --clusterrole admin --user ada",
        // The chart adds this to `admin`.
        "create role pipelines --verb * --resource pipelines.informlet.dev",
        "create rolebinding pipelines --role pipelines --user ada",
    ] {
        team.kubectl(command).exits(0);
    }
    for right in [
        "create roles",
        "create jobs",
        "list pods",
        "create pipelines",
    ] {
        wait_until(&format!("the right to {right}"), || {
            team.kubectl(&format!("auth can-i {right} --as ada")).code == Some(0)
        });
    }
    let objects = r#"objects=[{apiVersion: v1, kind: ConfigMap, metadata: {name: "${.metadata.name}-info"}, data: {a: b}}]"#;
    let patch = "{allow: {secrets: redacted, patch: [
        {kind: Deployment, fields: [spec.template.metadata.annotations]},
        {kind: StatefulSet, fields: [spec.template.metadata.annotations]},
        {kind: DaemonSet, fields: [spec.template.metadata.annotations]}]}}";
    for args in [
        &["generate", "--kind", "deployment", "--set", objects][..],
        &["changes", "--kind", "pod"],
        &[
            "expire",
            "--kind",
            "job",
            "--set",
            "at=.status.completionTime",
        ],
        &[
            "metrics",
            "--kind",
            "pod",
            "--set",
            "gauges.up.value=.metadata.generation",
        ],
        &["rollout", "--spec", patch],
    ] {
        let command = team
            .dir
            .informlet(&format!("manifests -n {}", team.namespace));
        let printed = command.args(args).finish().exits(0).stdout;
        assert!(printed.starts_with("---"), "{printed}");
        team.kubectl_with("apply --as ada -f -", &printed).exits(0);
        team.wait_ready(args[0]);
    }
    team.kubectl("create deployment web --image web").exits(0);
    let child = wait_for("its child", || team.get("ConfigMap", "web-info"));
    assert_eq!(child["metadata"]["ownerReferences"][0]["name"], "web");
}

#[test]
fn the_commands_at_the_top_uninstall_a_pipeline_and_leave_no_finalizer() {
    let install = Install::new();
    let (_host, team) = (install.start("", ""), install.team());
    team.create(config_map("a", "1"));
    let spec = "{watch: [{kind: ConfigMap, finalizer: example.com/x}]}";
    let printed = install_with(&team, &["changes", "--name", "fin", "--spec", spec]).stdout;
    let finalizers = || team.get("ConfigMap", "a").unwrap()["metadata"]["finalizers"].take();
    wait_until("the finalizer", || finalizers()[0] == "example.com/x");

    team.dir.write("THIS_FILE", &printed);
    let comment = printed.lines().take_while(|it| it.starts_with('#'));
    for (_, command) in comment.filter_map(|it| it.split_once("kubectl ")) {
        team.kubectl(command).exits(0);
    }
    assert_eq!(finalizers(), Value::Null);
    let role = format!("informlet-tenant:{}:fin", team.namespace);
    assert!(team.pipeline("fin").is_none() && team.get("Role", &role).is_none());
}

#[test]
fn replicate_runs_with_the_grant_that_the_reference_gives() {
    let install = Install::new();
    let _host = install.start("", "");
    let (team, other) = (install.team(), install.team());
    team.create(config_map("ca", "1"));
    let source = format!("source={}", team.key("ca"));
    let selector = format!("namespaceSelector={}", install.selector());
    let spec = r#"{allow: {apply: [{kind: ConfigMap, namespaces: ["*"]}]}}"#;
    install_with(
        &team,
        &[
            "replicate",
            "-A",
            "--set",
            &source,
            "--set",
            &selector,
            "--spec",
            spec,
        ],
    );
    wait_for("the copy", || other.get("ConfigMap", "ca"));
}

#[test]
fn with_a_key_only_a_signed_plugin_gets_roles_and_the_pipeline_names_its_digest() {
    let (dir, registry) = (Workdir::new(), Registry::open());
    let reference = registry.name("probe:1");
    let pinned = push(&dir, plugins::fixture("probe"), &reference);
    make_key(&dir, "ours");
    let command = format!("manifests oci://{reference} -n shop --key ours.pub");
    let refused = dir.run(&command).exits(2).complains(&["not signed"]);
    assert_eq!(refused.stdout, "");

    sign(&dir, "ours", BUNDLE, &pinned);
    let (_, digest) = pinned.split_once('@').unwrap();
    let printed = dir.run(&command).exits(0);
    printed.prints(&[&format!("oci://{reference}@{digest}")]);
}

#[test]
fn a_plugin_cannot_replace_the_definition_of_a_pipeline() {
    let (dir, registry) = (Workdir::new(), Registry::open());
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "pipelines.informlet.dev"},
        "spec": {
            "group": "informlet.dev", "scope": "Namespaced", "names": {"kind": "Pipeline", "plural": "pipelines"},
            "versions": [{"name": "v1alpha1", "served": true}],
        },
    });
    let description = json!({"name": "probe", "crds": [crd]}).to_string();
    let blank = "~".repeat(4096);
    let plugin = plugins::patched(
        plugins::fixture("probe"),
        &blank,
        &format!("{description:~<4096}"),
    );
    let pinned = push(&dir, plugin, &registry.name("probe:1"));
    let refused = dir
        .run(&format!("manifests oci://{pinned} -n shop"))
        .exits(2);
    assert_eq!(refused.complains(&["informlet's own"]).stdout, "");
}

#[test]
fn what_cannot_become_a_pipeline_is_refused_with_the_next_step() {
    let dir = Workdir::new();
    for (args, words) in [
        ("./mine.wasm -n shop", vec!["plugin push"]),
        ("changes", vec!["--namespace"]),
        ("changes -n Shop", vec!["not the name of a namespace"]),
        ("changes -n shop --name A", vec!["--name", "lowercase"]),
        ("changes -n shop", vec!["no kind to watch", "--kind"]),
        ("changes -n shop --kind Node", vec!["in no namespace", "-A"]),
        ("expire -n shop --kind Job", vec!["\"at\"", "--set"]),
        ("rollout -n shop", vec!["--spec '{ allow: { patch: ["]),
        (
            "replicate -n shop -A --set source=shop/ca",
            vec!["--spec '{ allow: { apply: ["],
        ),
        ("hosts -n shop -A", vec!["write files", "no Pipeline can"]),
        (
            "changes -n shop --kind Pod --spec {runOn:}",
            vec!["spec.runOn"],
        ),
        (
            "changes -n shop --kind Pod --set nats=bus --set subject=a",
            vec!["nats: { bus:", "--spec"],
        ),
    ] {
        let refused = dir.run(&format!("manifests {args}")).exits(2);
        assert_eq!(refused.complains(&words).stdout, "");
    }
}
