//! Folders as the users of kubectl, kustomize and Helm keep them.

use informlet_tests::prelude::*;

const FILES: &str = "run files --dir out --from repo";

fn manifest(name: &str, value: &str) -> String {
    format!(
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n  {name}: {value}\n"
    )
}

fn git_ops_repository() -> Workdir {
    let dir = Workdir::new();
    let hook = "apiVersion: batch/v1\nkind: Job\nmetadata: {generateName: migrate-, creationTimestamp: null}\nspec: {}\n";
    let overlay = "resources: [../base]\npatches:\n- path: ./a.yaml\nconfigMapGenerator:\n- {name: g, files: [x=broken.json]}\n";
    for (path, content) in [
        ("base/a.yaml", &*manifest("a", "base")),
        (
            "base/b.yaml",
            &format!("{hook}---\n{}", manifest("b", "base")),
        ),
        ("base/kustomization.yaml", "resources: [a.yaml, b.yaml]"),
        ("prod/kustomization.yaml", overlay),
        ("prod/a.yaml", &manifest("a", "patch")),
        ("prod/broken.json", "{ // a comment"),
        ("prod/unused-patch.yaml", "- {op: remove, path: /spec}"),
        ("chart/Chart.yaml", "apiVersion: v2\nname: web"),
        ("chart/values.yaml", "kind: DaemonSet\nreplicas: 1"),
        ("chart/values-dev.yaml", ""),
        ("chart/values.schema.json", r#"{"type": "object"}"#),
        ("chart/templates/a.yaml", "{{- if .Values.a }}"),
        (".github/workflows/ci.yml", "on: [push"),
        ("azure-pipelines.yml", "trigger: [main]\nsteps: []"),
        ("renovate.json", r#"{"extends": ["config:base"]}"#),
        ("skaffold.yaml", "apiVersion: skaffold/v4\nkind: Config"),
        ("retired.yaml", "# kind: ConfigMap"),
    ] {
        dir.write(&format!("repo/{path}"), content);
    }
    dir
}

#[test]
fn a_git_ops_repository_gives_its_manifests_and_no_patch_takes_their_place() {
    let dir = git_ops_repository();
    dir.run(FILES)
        .exits(0)
        .complains(&["not applied", "pipe `kubectl kustomize`", "passed over"]);
    assert_eq!(
        [dir.read("out/a"), dir.read("out/b")].map(Option::unwrap),
        ["base"; 2]
    );

    std::fs::remove_file(dir.path("repo/base/a.yaml")).unwrap();
    dir.run(FILES).exits(0);
    assert_eq!(dir.read("out/a"), None);
}

#[test]
fn a_damaged_manifest_in_a_folder_is_never_passed_over_into_a_delete() {
    let dir = git_ops_repository();
    dir.run(FILES).exits(0);
    let whole = manifest("a", "base");
    let stored = "apiVersion: v1\nkind: ConfigMap\ndata: {}\nmetadata: {generateName: a, uid: x}";
    for damaged in [
        "apiVer",
        "apiVersion: v1\n",
        "apiVersion: v1\nkind: Config",
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  generateName: a",
        stored,
        "data:\n  a: base\n",
        "error: You must be logged in to the server",
        &whole.replace("apiVersion: v1\nkind: ConfigMap\n", ""),
        &whole.replace("data:\n  a", "---\ndata:\n  a"),
    ] {
        dir.write("repo/base/a.yaml", damaged);
        dir.run(FILES).exits(2).complains(&["base/a.yaml"]);
        assert_eq!(dir.read("out/a").unwrap(), "base", "{damaged}");
    }
}

#[test]
fn an_empty_file_in_a_folder_is_refused_only_where_something_would_be_removed() {
    let dir = Workdir::new();
    dir.write("repo/a.yaml", manifest("a", "x"));
    dir.write("repo/b.yaml", "");
    dir.run(FILES).exits(0);
    dir.write("repo/b.yaml", manifest("b", "x"));
    dir.run(FILES).exits(0);
    dir.write("repo/b.yaml", "");
    dir.run(FILES)
        .exits(2)
        .complains(&["b.yaml is empty", "restore that file, or remove it"]);
    assert_eq!(dir.read("out/b").unwrap(), "x");
}

#[test]
fn a_custom_object_with_no_name_is_refused_where_its_group_is_watched() {
    let dir = Workdir::new();
    let nameless = widget("b", 1).with("metadata", json!({}));
    dir.write("input", json_lines([widget("a", 1), nameless]));
    dir.run("run changes --kind Widget --from input")
        .exits(2)
        .complains(&["metadata.name", "input:2"]);
}

#[cfg(feature = "full")]
#[test]
fn a_cluster_info_dump_is_read_from_its_folder_and_refused_with_logs_among_its_objects() {
    let site = crate::site::Site::new();
    site.apply(object("ServiceAccount", "default"));
    site.apply(pod("a", "web", "10.0.0.1", true));
    let dump = |args: &str| {
        let args = format!("cluster-info dump --namespaces {} {args}", site.namespace);
        let kubectl = site.dir.program("kubectl").args(args.split_whitespace());
        kubectl.finish().exits(0).stdout
    };
    let run = |from: &str| {
        site.dir
            .run(&format!("run changes --kind Pod --from {from}"))
    };
    for format in ["json", "yaml"] {
        dump(&format!("-o {format} --output-directory {format}"));
        assert_eq!(summaries(&run(format).exits(0).records(), &["name"]), ["a"]);
        site.dir.write("dump", dump(&format!("-o {format}")));
        run("dump")
            .exits(2)
            .complains(&["logs", "--output-directory"]);
    }
}

#[cfg(feature = "full")]
#[test]
fn whatever_kubectl_prints_without_quotes_is_read_as_it_was() {
    let site = crate::site::Site::new();
    let short = ["--title=Note:~x", "~a", "a~", "-~a", "~", "a\u{200b}"];
    let mut texts = Vec::from(short.map(str::to_owned));
    // kubectl puts a long key after a `?`, and folds long text.
    texts.extend(["x".repeat(130) + "~", "word ".repeat(30) + "a:~b"]);
    let texts = Vec::from_iter(texts.iter().map(|it| it.replace('~', "\u{a0}")));
    let map = Value::from_iter(texts.iter().map(|it| (it.clone(), it.clone())));
    let spec = json!({"args": texts, "map": map, "nested": [texts, map]});
    let metadata = json!({"name": "a\u{a0}", "uid": "1"});
    let object = json!({"apiVersion": "example.com/v1", "kind": "Note", "metadata": metadata, "spec": spec, "\u{a0}top": 1});
    site.dir.write("object.json", object.to_string());
    let args = "label --local -f object.json a=b -o yaml".split(' ');
    let printed = site.dir.program("kubectl").args(args).finish().exits(0);
    assert!(printed.stdout.contains("- --title=Note:\u{a0}x\n"));
    site.dir.write("input", &printed.stdout);
    let config =
        "pipelines: {feed: {plugin: changes, watch: [{apiVersion: example.com/v1, kind: Note}]}}";
    site.dir.write("informlet.yaml", config);
    let run = site.dir.run("run -c informlet.yaml --from input").exits(0);
    assert_eq!(run.records()[0]["object"]["spec"], spec);
}
