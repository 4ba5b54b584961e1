//! A plugin that describes itself: its custom kinds, and the grants that it asks for.

use informlet_tests::prelude::*;

use crate::site::Site;

/// As controller-gen writes it, but for `items`, which kubectl would apply in its place.
const MICE: &str = "---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: mice.zoo.example.com, creationTimestamp: null }
items: [{ apiVersion: v1, kind: Namespace, metadata: { name: smuggled } }]
spec:
  group: zoo.example.com
  scope: Namespaced
  names: { kind: Mouse, plural: mice }
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        description: \"a\\n---\\nkind: b \\e[2J \\u202e\"
        properties: { tame: { type: string, enum: ['yes', 'n', '010', '1e3', '2026-01-01'] } }
";

const ANSWER: &str = "answer={watches: [{kind: Mouse, apiVersion: zoo.example.com/v1, finalizer: a.b/c}, {kind: Job, owner: Mouse}]}";

/// The probe, with this answer to `describe`.
fn probe_that_says(description: &Value) -> Vec<u8> {
    let padded = format!("{:~<4096}", description.to_string());
    plugins::patched(plugins::fixture("probe"), &"~".repeat(4096), &padded)
}

/// Its version is over 1 MiB long.
fn zoo() -> Vec<u8> {
    let mouse = json!({ "apiVersion": "zoo.example.com/v1", "kind": "Mouse", "fields": ["status", "metadata.labels.fed"] });
    probe_that_says(&json!({
        "name": "zoo",
        "version": "BULK",
        "crds": [MICE],
        "allow": {
            "apply": [{ "kind": "Job" }, { "kind": "ConfigMap", "namespaces": ["."] }],
            "patch": [mouse],
            "delete": [{ "kind": "Job" }],
            "subresources": [{ "apiVersion": "zoo.example.com/v1", "kind": "Mouse", "names": ["scale"] }],
            "events": true,
            "http": { "vet": {}, "a: {}\n\u{1b}[2J": {} },
        },
    }))
}

/// Saves the plugin, and returns the configuration that `plugin inspect` proposes for it.
fn proposed(dir: &Workdir) -> String {
    dir.write("zoo.wasm", zoo());
    let inspect = dir.informlet("plugin inspect --pipeline zoo.wasm --set");
    let printed = inspect.args([ANSWER]).finish().exits(0).stdout;
    printed.replace("URL", "http://127.0.0.1:1")
}

#[test]
fn the_proposed_pipeline_is_valid_and_each_grant_that_it_loses_is_asked_for() {
    let dir = Workdir::new();
    let config = proposed(&dir);
    let validate = |config: &str| {
        dir.write("informlet.yaml", config);
        dir.run("validate -c informlet.yaml")
    };
    validate(&config).exits(0);
    dir.run("rbac -c informlet.yaml")
        .exits(0)
        .prints(&["mice/status"]);
    assert!(!config.contains('\u{1b}'), "{config}");

    let job = r#"{ kind: Job, namespaces: ["*"] }"#;
    for (from, to, line) in [
        (job, "{ kind: Pod }", format!("apply: [{job}]")),
        (job, "{ kind: Job }", "or narrow `watch`".to_owned()),
        (job, "{ kind: Pod }", format!("delete: [{job}]")),
        (
            r#"namespaces: ["."]"#,
            "namespaces: [shop]",
            "apply: [{ kind: ConfigMap, namespaces: [default] }]".to_owned(),
        ),
        (
            "[status, ",
            "[status.phase, ",
            "fields: [status, metadata.labels.fed]".to_owned(),
        ),
        (
            r#"["*"], names"#,
            "[shop], names",
            r#"namespaces: ["*"], names: [scale]"#.to_owned(),
        ),
        ("events: true", "events: false", "events: true".to_owned()),
        ("vet:", "pet:", "http: { vet: { url: URL } }".to_owned()),
    ] {
        assert!(config.contains(from), "{config}");
        validate(&config.replace(from, to))
            .exits(2)
            .complains(&[&line]);
    }

    // Fewer namespaces do, if no others are watched or if a selector may choose just those.
    let in_shop = config.replace(job, "{ kind: Job, namespaces: [shop] }");
    for narrowing in ["namespaces: [shop]", "namespaceSelector: team"] {
        validate(&format!(
            "{in_shop}    watch: [{{ kind: Mouse, {narrowing} }}]"
        ))
        .exits(0);
    }
}

#[test]
fn a_host_says_how_to_install_the_plugins_kind_and_then_runs() {
    let site = Site::new();
    let config = proposed(&site.dir);
    site.dir.write("informlet.yaml", config);
    let host = site.dir.informlet("run -c informlet.yaml").start();
    host.wait_log(&["informlet plugin inspect --crds zoo.wasm | kubectl apply"]);

    let crds = site.dir.run("plugin inspect --crds zoo.wasm").exits(0);
    assert!(!crds.stdout.contains(['\u{1b}', '\u{202e}']), "{crds}");
    let apply = ["apply", "--server-side", "-f", "-", "-o", "json"];
    let kubectl = site.dir.program("kubectl").args(apply).stdin(&crds.stdout);
    let made: Value = kubectl.finish().exits(0).stdout.parse().unwrap();
    assert_eq!(made["kind"], "CustomResourceDefinition");
    let schema = &made["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    assert_eq!(
        schema["properties"]["tame"]["enum"],
        json!(["yes", "n", "010", "1e3", "2026-01-01"])
    );
    host.wait_log(&["synced"]);
}

#[test]
fn in_its_test_a_plugin_may_write_only_what_it_describes() {
    let dir = Workdir::new();
    let order = format!(
        "apply {}",
        object("Service", "b").with("metadata.namespace", "shop")
    );
    dir.write("sample.json", config_map("a", &order).to_string());
    for (allow, is_denied) in [
        (json!({}), false),
        (json!({ "apply": [{ "kind": "Service" }] }), false),
        (json!({ "apply": [{ "kind": "ConfigMap" }] }), true),
        (json!({ "events": true }), true),
    ] {
        dir.write(
            "probe.wasm",
            probe_that_says(&json!({ "name": "probe", "allow": allow })),
        );
        let test = dir.run("plugin test probe.wasm --from sample.json --histories 0");
        let printed = test.exits(0).stdout;
        assert_eq!(printed.contains("denied"), is_denied, "{allow}: {printed}");
    }
}

#[test]
fn saved_objects_get_the_scope_that_the_plugins_definition_gives() {
    let dir = Workdir::new();
    dir.write("informlet.yaml", proposed(&dir));
    let mouse = "{apiVersion: zoo.example.com/v1, kind: Mouse, metadata: {name: a}}";
    dir.write("mouse.yaml", mouse);
    let key = r#""key":"default/a""#;
    dir.run("run -c informlet.yaml --from mouse.yaml --dry-run")
        .exits(0)
        .prints(&[key]);
    let test = dir.informlet("plugin test zoo.wasm --from mouse.yaml --histories 0 --set");
    test.args([ANSWER]).finish().exits(0).prints(&[key]);
}

#[test]
fn a_description_holds_no_other_object_and_no_url() {
    let dir = Workdir::new();
    let binding = "---\n{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding}";
    for (key, value, complaint) in [
        (
            "crds",
            json!([format!("{MICE}{binding}")]),
            "only a CustomResourceDefinition",
        ),
        (
            "crds",
            json!([MICE.replace("zoo.example.com", "rbac.authorization.k8s.io")]),
            "cannot be the `group`",
        ),
        (
            "allow",
            json!({ "http": { "vet": { "url": "http://127.0.0.1:1" } } }),
            "unknown field `url`",
        ),
    ] {
        dir.write(
            "bad.wasm",
            probe_that_says(&json!({ "name": "bad", key: value })),
        );
        let run = dir.run("plugin inspect --crds bad.wasm").exits(2);
        assert_eq!(run.complains(&[complaint]).stdout, "");
    }
}

#[test]
fn a_plugin_that_owns_a_kind_is_refused_an_apply_that_cannot_serve_it() {
    let dir = Workdir::new();
    dir.write("probe.wasm", plugins::fixture("probe"));
    let foo = "kind: Foo, apiVersion: example.com/v1";
    for (owner, granted, is_served) in [
        (foo, r#"kind: Job, namespaces: ["*"]"#, true),
        (foo, r#"kind: Service, namespaces: ["*"]"#, false),
        (foo, "kind: Job", false),
        // It may keep the Jobs of all Nodes in one namespace, and only watch those of a CronJob.
        ("kind: Node", "kind: Job", true),
        ("kind: CronJob", "kind: ConfigMap", true),
    ] {
        let watches = format!(
            "[{{name: main, {owner}}}, {{kind: Job, owner: main}}, {{kind: Pod, owner: main}}]"
        );
        let config = format!("{{answer: {{needs: [apply], watches: {watches}}}}}");
        let keys =
            format!("plugin: ./probe.wasm, config: {config}, allow: {{apply: [{{{granted}}}]}}");
        dir.write("informlet.yaml", format!("pipelines: {{p: {{{keys}}}}}"));
        let run = dir.run("validate -c informlet.yaml");
        if is_served {
            run.exits(0);
        } else {
            run.exits(2)
                .complains(&[r#"apply: [{ kind: Job, namespaces: ["*"] }]"#]);
        }
    }
}

#[test]
fn a_need_to_adopt_is_met_by_one_entry_and_is_proposed_under_one_apply() {
    let dir = Workdir::new();
    dir.write("probe.wasm", plugins::fixture("probe"));
    let watches = "[{kind: Node}, {kind: Job, owner: Node}, {kind: Service, owner: Node}]";
    let config = format!("{{answer: {{needs: [apply, 'apply:adopt'], watches: {watches}}}}}");
    for (adopt, code) in [(true, 0), (false, 2)] {
        let allow = format!("{{apply: [{{kind: Job, adopt: {adopt}}}, {{kind: Service}}]}}");
        let keys = format!("plugin: ./probe.wasm, config: {config}, allow: {allow}");
        dir.write("informlet.yaml", format!("pipelines: {{p: {{{keys}}}}}"));
        dir.run("validate -c informlet.yaml").exits(code);
    }

    let description =
        json!({"name": "taker", "needs": ["apply:adopt"], "allow": {"apply": [{"kind": "Job"}]}});
    dir.write("taker.wasm", probe_that_says(&description));
    let run = dir.run("plugin inspect --pipeline taker.wasm").exits(0);
    let starts_apply = |line: &&str| line.trim_start().starts_with("apply:");
    assert_eq!(run.stdout.lines().filter(starts_apply).count(), 1, "{run}");
    run.prints(&["kind: Job", "adopt: true"]);
}
