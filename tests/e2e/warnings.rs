//! Settings that are odd and may be meant: they are warned of, and the pipeline runs.

use informlet_tests::prelude::*;

use crate::common::*;

#[test]
fn a_field_selector_of_a_custom_kind_is_left_to_the_server() {
    let dir = Workdir::new();
    let watch = "Widget, apiVersion: example.com/v1, fieldSelector: spec.size=1";
    dir.write("informlet.yaml", FEED.replace("ConfigMap", watch));
    dir.run("validate -c informlet.yaml")
        .exits(0)
        .complains(&["selectableFields"]);
}

#[test]
fn a_selector_that_matches_nothing_is_warned_of_until_it_does() {
    let (server, dir) = scripted([config_map("a", "")]);
    let host = dir.start(&FEED.replace("ConfigMap", "ConfigMap, labelSelector: tier=wbe"));
    let words = ["nothing matches", "tier=wbe"];
    wait_warning(&host, "feed", &words);
    dir.run("run -c informlet.yaml --once")
        .exits(0)
        .complains(&words);
    server.apply(config_map("b", "").with("metadata.labels.tier", "wbe"));
    host.wait_eq(|| host.pipeline("feed")["warnings"].take(), json!([]));
}

#[test]
fn a_field_that_no_object_has_is_warned_of_where_there_is_no_schema() {
    let (server, dir) = scripted([config_map("a", "")]);
    let host = dir.start(&FEED.replace("ConfigMap", "ConfigMap, fields: [data.value, data.valeu]"));
    let words = ["no ConfigMap", "has the field data.valeu"];
    wait_warning(&host, "feed", &words);
    dir.write("in.json", config_map("a", "").to_string());
    let offline = dir
        .run("run -c informlet.yaml --from in.json")
        .exits(0)
        .complains(&words);
    assert!(!offline.stderr.contains("data.value"), "{offline}");
    server.apply(config_map("b", "").with("data.valeu", ""));
    host.wait_eq(|| host.pipeline("feed")["warnings"].take(), json!([]));
}

const DROPPED: &str = "{plugin: changes, watch: [{kind: ConfigMap}]}";

#[test]
fn a_name_under_drop_ins_that_no_file_has_is_refused_or_warned_of() {
    let (_server, dir) = scripted([]);
    dir.write("plugins/audit.yaml", DROPPED);
    dir.write(
        "informlet.yaml",
        "dropIns: {audti: {limits: {memory: 32Mi}}, 'team-*': {}}\npipelines: {}",
    );
    let words = ["dropIns", "audti", "did you mean audit"];
    dir.run("validate -c informlet.yaml --plugin-dir plugins -A")
        .exits(2)
        .complains(&words);
    let host = dir
        .informlet("run -c informlet.yaml --plugin-dir plugins -A")
        .start();
    host.wait_log(&words);
    assert_eq!(host.status()["warnings"].as_array().unwrap().len(), 2);
    assert!(mentions(&host.status()["warnings"].to_string(), &words));
    dir.write("plugins/audti.yaml", DROPPED);
    dir.run("validate -c informlet.yaml --plugin-dir plugins -A")
        .exits(0)
        .complains(&["team-*"]);
    dir.write("plugins/team-a.yaml", DROPPED);
    host.wait_eq(|| host.status()["warnings"].take(), json!([]));
    assert_eq!(host.logs_with(&words).len(), 1);
}

#[test]
fn a_pattern_under_drop_ins_confines_each_file_that_no_closer_entry_frees() {
    let dir = Workdir::new();
    for name in ["stranger", "granted", "team-a", "team-boss"] {
        dir.write(&format!("plugins/{name}.yaml"), DROPPED);
    }
    dir.write(
        "informlet.yaml",
        "dropIns:
  team-boss: {allow: {watch: [{kind: ConfigMap}]}}
  'team-*': {allow: {watch: [{kind: ConfigMap, namespaces: [teams]}]}}
  granted: {allow: {dir: ./out}}
  '*': {allow: {watch: [{kind: ConfigMap, namespaces: [sandbox]}]}}
",
    );
    dir.run("validate -c informlet.yaml --plugin-dir plugins")
        .exits(0)
        .prints(&[
            "stranger: ok; watches configmaps in namespace sandbox;",
            "granted: ok; watches configmaps in namespace sandbox;",
            "team-a: ok; watches configmaps in namespace teams;",
            "team-boss: ok; watches configmaps in all namespaces;",
        ]);
}

#[test]
fn explain_takes_a_name_as_kubectl_does() {
    let web = |namespace| object("Deployment", &format!("{namespace}/web"));
    let (_server, dir) = scripted([
        web("shop"),
        web("deploy"),
        config_map("shop/web", ""),
        config_map("shop/myweb", ""),
    ]);
    let host = dir.start(&FEED.replace("ConfigMap}", "ConfigMap}, {kind: Deployment}"));
    host.wait_eq(|| feed(&host).len(), 4);
    let found = |key: &str| {
        let mut answers = host.get(&format!("/explain?key={key}")).json();
        let answers = answers.as_array_mut().unwrap();
        answers.retain(|answer| answer["state"] != "absent");
        summaries(answers, &["watch", "key"])
    };
    assert_eq!(
        found("web"),
        [
            "ConfigMap shop/web",
            "Deployment deploy/web",
            "Deployment shop/web"
        ]
    );
    assert_eq!(
        found("deployments.apps/web"),
        ["Deployment deploy/web", "Deployment shop/web"]
    );
    assert_eq!(found("deploy/web"), ["Deployment deploy/web"]);
    assert_eq!(found("cm/web"), ["ConfigMap shop/web"]);
    assert_eq!(found("deploy/shop/web"), ["Deployment shop/web"]);
    assert_eq!(found("svc/web"), NONE);
    dir.run(&format!("explain cm/web --addr {}", host.addr()))
        .prints(&["delivered", "shop/web: "]);
}

fn filtering(config: &str) -> String {
    format!("{FEED}    filters: [{{plugin: filter, config: {config}}}]")
}

#[test]
fn a_pattern_excludes_the_namespaces_that_it_matches() {
    let (_server, dir) = scripted(["kube-system/a", "kube/b"].map(|key| config_map(key, "")));
    dir.write(
        "informlet.yaml",
        filtering("{excludeNamespaces: ['kube-*']}"),
    );
    let records = dir.run("run -c informlet.yaml --once").exits(0).records();
    assert_eq!(summaries(&records, &["name"]), ["b"]);
}

#[test]
fn a_target_that_matches_nothing_is_warned_of_beside_one_that_does() {
    let (_server, dir) = scripted([
        pod("a", "web", "10.0.0.1", false),
        slice("a", "web", &["10.0.0.1"]),
    ]);
    for (plugin, targets, words) in [
        ("pods", "[web,wbe]", "no Pod matches the target wbe"),
        (
            "endpoints",
            "[web:http,wbe:http]",
            "the Service default/wbe",
        ),
        ("endpoints", "['*:http','*:htpp']", "has the port htpp"),
    ] {
        let run = dir
            .run(&format!("run {plugin} --set targets={targets} --once"))
            .exits(0)
            .complains(&[words]);
        assert_eq!(run.stderr.matches("WARN").count(), 1, "{run}");
    }
}
