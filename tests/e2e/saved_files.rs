//! Files as people save them give the same result as clean ones.

mod coverage;
mod folders;
mod scalars;

use informlet_tests::prelude::*;

use crate::common::*;

const CONFIG: &str = "\
pipelines:
  feed:
    plugin: changes
    watch:
      - kind: Deployment
        namespaces: ['2024']
        fields: [spec.replicas, metadata.labels]
";

const MANIFESTS: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
  namespace: '2024'
  labels: {since: '2024-05-01'}
spec: {replicas: 2}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: '2024'
  labels: {since: '2024-05-01'}
spec: {replicas: 3}
";

fn deployments() -> [Value; 2] {
    [("2024/api", 2), ("2024/web", 3)].map(|(key, replicas)| {
        object("Deployment", key)
            .with("metadata.labels.since", "2024-05-01")
            .with("spec.replicas", replicas)
    })
}

/// The same text, as various editors and shells save it.
fn encodings(text: &str) -> Vec<(&'static str, Vec<u8>)> {
    let windows = text.replace('\n', "\r\n");
    let marked = format!("\u{feff}{windows}");
    vec![
        ("clean", text.into()),
        ("UTF-8 with BOM", format!("\u{feff}{text}").into()),
        ("CRLF", windows.into()),
        (
            "UTF-16 LE",
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        ),
        (
            "UTF-16 BE",
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        ),
        ("no final newline", text.trim_end().into()),
    ]
}

fn yaml_variants(text: &str) -> Vec<(&'static str, Vec<u8>)> {
    let mut variants = encodings(text);
    variants.extend([
        (
            "comments",
            format!("# café\n{}", text.replace('\n', " # note\n")).into(),
        ),
        (
            "empty documents",
            format!("---\n# nothing\n---\n{text}---\n").into(),
        ),
        ("unquoted numbers and dates", text.replace('\'', "").into()),
    ]);
    variants
}

#[track_caller]
fn assert_clean_result(variant: &str, config: &[u8], input: &[u8]) {
    println!("variant: {variant}");
    let dir = Workdir::new();
    dir.write("informlet.yaml", config);
    dir.write("input", input);
    let records = dir
        .run("run -c informlet.yaml --from input")
        .exits(0)
        .records();
    assert_eq!(
        summaries(&records, &["type", "namespace", "name"]),
        ["added 2024 api", "added 2024 web"]
    );
    for (record, expected) in records.iter().zip(deployments()) {
        assert_eq!(record["object"]["spec"], expected["spec"]);
        assert_eq!(
            record["object"]["metadata"]["labels"],
            expected["metadata"]["labels"]
        );
    }
}

#[test]
fn a_configuration_may_be_saved_in_any_common_way() {
    let anchors = CONFIG
        .replace("- kind", "- &base\n        kind")
        .replace("2024", "other")
        + "  again:\n    plugin: changes\n    watch: [{<<: *base, namespaces: ['2024']}]\n";
    let mut variants = yaml_variants(CONFIG);
    variants.extend([
        (
            "plural kind",
            CONFIG.replace("Deployment", "deployments").into(),
        ),
        ("short kind", CONFIG.replace("Deployment", "deploy").into()),
        ("anchors", anchors.into()),
    ]);
    for (variant, config) in variants {
        assert_clean_result(variant, &config, MANIFESTS.as_bytes());
    }
}

#[test]
fn an_unquoted_number_is_a_string_where_a_plugin_wants_one() {
    let dir = Workdir::new();
    dir.write(
        "informlet.yaml",
        format!("{DNS}    config: {{file: 1.10, domain: 2024-05-01}}\n"),
    );
    dir.write("nodes.json", node("a", "10.0.0.1").to_string());
    dir.run("run -c informlet.yaml --from nodes.json").exits(0);
    assert!(
        dir.read("out/1.10")
            .expect("a file named as written")
            .contains("a.2024-05-01")
    );
}

#[test]
fn manifests_may_be_saved_in_any_common_way() {
    let [api, web] = deployments();
    let anchors = "\
kind: List
apiVersion: v1
items:
- &api
  apiVersion: apps/v1
  kind: Deployment
  metadata: &meta {name: api, namespace: '2024', labels: {since: '2024-05-01'}}
  spec: {replicas: 2}
- <<: *api
  metadata: {<<: *meta, name: web}
  spec: {replicas: 3}
";
    let stranger = "apiVersion: other.example.com/v1\nkind: Gadget\nmetadata: {name: g}\n";
    let mut variants = yaml_variants(MANIFESTS);
    variants.extend([
        ("anchors", anchors.into()),
        (
            "a List in a stream",
            format!("# two\n{api}\n---\n{}\n", list([web])).into(),
        ),
        (
            "other kinds",
            format!("{stranger}---\n{MANIFESTS}---\n{}\n", service("2024/web")).into(),
        ),
    ]);
    for (variant, input) in variants {
        assert_clean_result(variant, CONFIG.as_bytes(), &input);
    }
}

#[test]
fn json_may_come_in_any_shape_that_kubectl_or_the_server_gives() {
    let bare =
        deployments().map(|full| json!({"metadata": full["metadata"], "spec": full["spec"]}));
    let raw =
        json!({"kind": "DeploymentList", "apiVersion": "apps/v1", "metadata": {}, "items": bare});
    let events = deployments()
        .map(|object| format!("{:#}\n", event("ADDED", object)))
        .concat();
    let mut variants = encodings(&format!("{:#}\n", list(deployments())));
    variants.extend([
        ("a raw API list", raw.to_string().into()),
        ("one object a line", json_lines(deployments()).into()),
        ("watch events", events.into()),
    ]);
    for (variant, input) in variants {
        assert_clean_result(variant, CONFIG.as_bytes(), &input);
    }
}

#[test]
fn input_may_be_a_folder_or_stdin() {
    let dir = Workdir::new();
    dir.write("nodes/a.json", node("a", "10.0.0.1").to_string());
    dir.write("nodes/b.yaml", node("b", "10.0.0.2").to_string());
    dir.write("nodes/README.md", "Not: [a manifest");
    dir.run("run hosts --dir out --from nodes").exits(0);
    assert_eq!(hosts(&dir), ["10.0.0.1 a", "10.0.0.2 b"]);

    dir.informlet("run hosts --dir out --from -")
        .stdin(node("c", "10.0.0.3").to_string())
        .finish()
        .exits(0);
    assert_eq!(hosts(&dir), ["10.0.0.3 c"]);
}

#[test]
fn watch_events_come_after_the_list_and_none_is_merged() {
    let dir = Workdir::new();
    let input = [
        config_map("a", "1"),
        event("MODIFIED", config_map("a", "2")),
        event("MODIFIED", config_map("a", "3")),
        event("DELETED", config_map("a", "3")),
    ];
    dir.write("input.json", json_lines(input));
    dir.write(
        "informlet.yaml",
        format!("{FEED}    delivery: latest\n    debounce: 1h\n"),
    );
    let records = dir
        .run("run -c informlet.yaml --from input.json")
        .exits(0)
        .records();
    let expected = [
        "added initial",
        "updated live",
        "updated live",
        "deleted live",
    ];
    assert_eq!(summaries(&records, &["type", "cause"]), expected);
}

#[test]
fn selectors_namespaces_and_custom_kinds_work_on_files_as_on_a_server() {
    let dir = Workdir::new();
    let mut homeless = config_map("plain", "");
    homeless["metadata"]
        .as_object_mut()
        .unwrap()
        .remove("namespace");
    let labelled = config_map("shop/web", "").with("metadata.labels.tier", "web");
    dir.write(
        "input.json",
        json_lines([homeless, labelled, widget("w", 1)]),
    );
    let keys = |args: &str| {
        let run = dir
            .run(&format!("run changes --from input.json {args}"))
            .exits(0);
        summaries(&run.records(), &["namespace", "name"])
    };
    assert_eq!(keys("--kind cm"), ["default plain", "shop web"]);
    assert_eq!(keys("--kind cm -l tier!=web"), ["default plain"]);
    assert_eq!(keys("--kind cm -n shop"), ["shop web"]);
    assert_eq!(keys("--kind Widget"), ["default w"]);
    dir.run("run changes --from input.json --kind Pod")
        .exits(0)
        .complains(&["warn", "Pod"]);
}

#[test]
fn a_truncated_or_malformed_input_names_file_and_line_and_changes_no_output() {
    let good = node("b", "10.0.0.2");
    let cut = format!("{good}\n{good}\n{}", &good.to_string()[..40]);
    let late = format!(
        "{good}\n{}\n{{\"type\": \"ADDED\", \"object\": nope}}\n",
        event("DELETED", good.clone())
    );
    let cases: [(&str, Vec<u8>); 5] = [
        ("cut.json", cut.into()),
        ("late.json", late.into()),
        (
            "quote.yaml",
            "apiVersion: v1\nkind: Node\nmetadata: {name: \"a".into(),
        ),
        (
            "indent.yaml",
            "kind: Node\nmetadata: {name: a}\n  apiVersion: v1\n".into(),
        ),
        (
            "binary.yaml",
            b"apiVersion: v1\nkind: Node\nmetadata: {name: \xff\xfe}\n".into(),
        ),
    ];
    let dir = Workdir::new();
    dir.write("out/hosts", "10.0.0.1\t\ta\n");
    for (name, content) in cases {
        dir.write(name, content);
        dir.run(&format!("run hosts --dir out --from {name}"))
            .exits(2)
            .complains(&[&format!("{name}:3")]);
        assert_eq!(hosts(&dir), ["10.0.0.1 a"]);
    }
    dir.run("run hosts --dir out --from absent.yaml")
        .exits(2)
        .complains(&["absent.yaml"]);
}

#[test]
fn a_truncated_configuration_names_file_and_line() {
    let dir = Workdir::new();
    dir.write("informlet.yaml", &DNS[..DNS.len() - 4]);
    dir.run("validate -c informlet.yaml")
        .exits(2)
        .complains(&["informlet.yaml:4"]);
}

#[test]
fn a_custom_kinds_numbers_and_booleans_stay_what_they_are() {
    let dir = Workdir::new();
    dir.write("widget.yaml", "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: a, labels: {version: 1.10}}\nspec: {selector: {port: 80}, annotations: {enabled: false}}");
    let records = dir
        .run("run changes --kind Widget --from widget.yaml")
        .exits(0)
        .records();
    let object = &records[0]["object"];
    assert_eq!(object["metadata"]["labels"]["version"], "1.10");
    assert_eq!(
        object["spec"],
        json!({"selector": {"port": 80}, "annotations": {"enabled": false}})
    );
}

#[test]
fn input_that_never_ends_meets_the_time_out() {
    let (reader, _writer) = std::io::pipe().unwrap();
    let dir = Workdir::new();
    let mut run = dir.informlet("run hosts --from - --timeout 1s");
    run.0.stdin(reader);
    run.finish()
        .exits(1)
        .complains(&["did not end", "--timeout"]);
}
