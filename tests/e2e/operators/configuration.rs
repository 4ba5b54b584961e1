//! What `validate`, `rbac` and `plugin inspect` make of the keys for plugins that act.

use informlet_tests::prelude::*;

fn with_examples() -> Workdir {
    let dir = Workdir::new();
    for name in ["foo", "deregister", "janitor"] {
        dir.copy(&repository("examples/plugins").join(name), name);
        dir.write(&format!("{name}/{name}.wasm"), plugins::example(name));
    }
    dir
}

#[test]
fn an_error_in_a_grant_or_a_key_is_refused_with_its_cause() {
    let dir = Workdir::new();
    let patch = |entry: &str| format!("plugin: rollout, allow: {{patch: [{entry}]}}");
    let feed = |watch: &str, keys: &str| {
        format!("plugin: changes, watch: [{{kind: Service, {watch}}}], {keys}")
    };
    for (keys, words) in [
        (
            "plugin: rollout".to_owned(),
            &["needs to patch", "fields: [PATH]"][..],
        ),
        (patch("{kind: Deployment}"), &["missing", "fields"]),
        (
            patch("{kind: Deployment, fields: []}"),
            &["`fields` is empty"],
        ),
        (
            patch("{kind: Deployment, feilds: [spec]}"),
            &["feilds", "did you mean"],
        ),
        (
            patch("{kind: Deployment, fields: ['spec.a[0]']}"),
            &["index"],
        ),
        (
            patch("{kind: Deployment, fields: [metadata.managedFields]}"),
            &["no patch may"],
        ),
        (patch("{kind: Deployment, fields: [/status]}"), &["no JSON pointer"]),
        (
            patch("{kind: Deploymnt, fields: [spec]}"),
            &["did you mean Deployment"],
        ),
        (feed("finalizer: cleanup", ""), &["example.com/cleanup"]),
        (
            feed("finalizer: a.b/c", "allow: {finalize: [{kind: Service}]}"),
            &[r#"finalize: [{ kind: Service, namespaces: ["*"] }]"#],
        ),
        (
            "plugin: pods, config: {targets: [a.shop, {name: b, namespace: shop, labelSelector: b}]},
             watch: [{kind: Pod, finalizer: a.b/c}], allow: {finalize: [{kind: Pod, namespaces: [shop]}]}"
                .to_owned(),
            &["two watches of Pod have the finalizer a.b/c"],
        ),
        (feed("", "concurrency: 0"), &["from 1 to 256"]),
        (feed("", "concurrency: 257"), &["from 1 to 256"]),
        (
            "plugin: hosts, concurrency: 2, allow: {dir: out}".to_owned(),
            &["not stateless"],
        ),
    ] {
        dir.write("informlet.yaml", format!("pipelines: {{p: {{{keys}}}}}"));
        dir.run("validate -c informlet.yaml")
            .exits(2)
            .complains(words);
    }
    let useless = feed(
        "",
        "allow: {delete: [{kind: Job}, {kind: Service}], finalize: [{kind: Service}]}",
    );
    dir.write("informlet.yaml", format!("pipelines: {{p: {{{useless}}}}}"));
    let warned = dir.run("validate -c informlet.yaml").exits(0);
    warned.complains(&[
        "does not watch Job",
        "grants only the current one",
        "no watch of Service has a `finalizer`",
    ]);
}

#[test]
fn a_dropped_file_gets_only_the_concurrency_that_it_is_allowed() {
    let dir = Workdir::new();
    dir.write(
        "plugins/feed.yaml",
        "{plugin: changes, watch: [{kind: Pod}], concurrency: 4}",
    );
    let validate = |allowed: usize| {
        dir.write(
            "informlet.yaml",
            format!("dropIns: {{feed: {{concurrency: {allowed}}}}}"),
        );
        dir.run("validate -c informlet.yaml --plugin-dir plugins -A")
    };
    validate(3)
        .exits(2)
        .complains(&["dropIns: { feed: { concurrency: 4 } }"]);
    validate(4).exits(0);
}

#[test]
fn rbac_gives_each_example_no_more_than_it_needs() {
    let dir = with_examples();
    for (name, expected) in [
        (
            "foo",
            "deployments create delete get list patch watch, events create patch, foos list watch, foos/finalizers update, foos/status patch",
        ),
        ("deregister", "services get list patch watch"),
        ("janitor", "jobs delete list watch"),
    ] {
        let printed = dir
            .run(&format!("rbac -c {name}/informlet.yaml"))
            .exits(0)
            .stdout;
        assert!(!printed.contains("ClusterRole"), "{printed}");
        let (role, _binding) = printed.rsplit_once("---").unwrap();
        let rule = |text: &str| {
            let words = text
                .split_whitespace()
                .filter(|word| word.starts_with(char::is_alphabetic) && !word.ends_with(':'));
            Vec::from_iter(words).join(" ")
        };
        let rules = role
            .split("resources:")
            .skip(1)
            .map(|text| rule(text.split("apiGroups").next().unwrap()));
        let mut rules = Vec::from_iter(rules);
        rules.sort();
        let leases = rules.iter().position(|rule| rule.starts_with("leases"));
        assert_eq!(
            rules.remove(leases.unwrap()),
            "leases create delete get list patch update watch"
        );
        assert_eq!(rules.join(", "), expected);
    }
}

#[test]
fn inspect_shows_owners_finalizers_and_how_a_plugin_is_called() {
    let dir = with_examples();
    let inspect = |name: &str| {
        dir.run(&format!("plugin inspect {name}/{name}.wasm"))
            .exits(0)
    };
    inspect("foo").prints(&[
        "Deployment (lookup) (owned by Foo)",
        "stateless",
        "reconciles",
        "patch",
        "events",
    ]);
    inspect("deregister").prints(&["(finalizer example.com/deregister)", "finalize\n"]);
}
