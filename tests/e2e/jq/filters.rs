//! An object that the plugin `filter` cannot judge is not let through.

use informlet_tests::prelude::*;

use crate::common::*;
use crate::site::Site;

fn filtered(config: Value) -> String {
    format!("{FEED}    retries: 1\n    filters: [{{plugin: filter, config: {config}}}]\n")
}

/// Each record of `feed`, like `updated web 2`.
fn values(records: &[Value]) -> Vec<String> {
    let line = |record: &Value| {
        let value = &record["object"]["data"]["value"];
        [&record["type"], &record["name"], value]
            .map(|it| it.as_str().unwrap())
            .join(" ")
    };
    records.iter().map(line).collect()
}

fn run_over(config: &str, objects: impl IntoIterator<Item = Value>) -> Finished {
    let dir = Workdir::new();
    dir.write("informlet.yaml", config);
    dir.write("in.json", list(objects).to_string());
    dir.run("run -c informlet.yaml --from in.json")
}

#[test]
fn an_object_on_which_an_expression_fails_stays_out_and_the_error_says_how_to_go_on() {
    let objects = || {
        let labelled = config_map("good", "1").with("metadata.labels.app", "web");
        [labelled, config_map("bare", "1")]
    };
    for (setting, code) in [
        ("excludes", r#".metadata.labels.app | startswith("db")"#),
        ("includes", r#".metadata.labels[] == "web""#),
    ] {
        let run = run_over(&filtered(json!({ setting: [code] })), objects()).exits(1);
        assert_eq!(values(&run.records()), ["added good 1"]);
        run.complains(&["default/bare", setting, "`.list[]?`", "a default with `//`"]);
    }
    let mended = r#".metadata.labels.app // "" | startswith("db")"#;
    let run = run_over(&filtered(json!({ "excludes": [mended] })), objects()).exits(0);
    assert_eq!(run.records().len(), 2);
}

#[test]
fn an_output_that_is_no_verdict_keeps_the_object_out() {
    let config = filtered(json!({ "excludes": [".data.value"] }));
    let objects = ["yes", "true", "false"].map(|value| config_map(value, value));
    let run = run_over(&config, objects).exits(1);
    assert_eq!(values(&run.records()), ["added false false"]);
    run.complains(&["default/yes", "compare the value", "`!= null`"]);
}

#[test]
fn an_object_that_had_passed_is_neither_deleted_nor_sent_while_it_cannot_be_judged() {
    let (server, dir) = scripted(["back", "gone"].map(|name| config_map(name, "1")));
    let config = filtered(json!({ "excludes": [".data.value | tonumber > 5"] }));
    let config = config + "    state: {dir: ./state}\n";
    let host = dir.start(&config);
    host.wait_eq(|| feed(&host).len(), 2);
    server.apply_all(["back", "gone"].map(|name| config_map(name, "unjudged")));
    host.wait_eq(|| dead_letters(&host, "feed").len(), 2);
    host.stop();
    assert_eq!(
        values(&host.records("feed")),
        ["added back 1", "added gone 1"]
    );

    let host = dir.start(&config);
    host.wait_eq(|| dead_letters(&host, "feed").len(), 2);
    server.apply(config_map("back", "2"));
    host.wait_record("feed", json!({ "name": "back" }));
    server.delete("ConfigMap", "default/gone");
    host.wait_eq(
        || values(&host.records("feed")),
        ["updated back 2", "deleted gone 1"],
    );
    assert_eq!(host.records("feed")[0]["old"]["data"]["value"], "1");
    assert_eq!(dead_letters(&host, "feed"), NONE);
}

#[test]
fn a_finalizer_lets_go_of_an_object_that_cannot_be_judged() {
    let site = Site::new();
    let config = filtered(json!({ "excludes": [".data.value | tonumber > 5"] }));
    let watch = "ConfigMap, namespaces: ['.'], finalizer: example.com/feed";
    let grant = "    allow: {finalize: [{kind: ConfigMap}]}\n";
    site.apply(config_map("a", "1"));
    let host = site.start(&(config.replace("ConfigMap", watch) + grant));
    host.wait_record("feed", json!({ "name": "a" }));
    site.apply(config_map("a", "unjudged"));
    host.wait_eq(|| dead_letters(&host, "feed"), [site.key("a")]);
    site.delete("ConfigMap", "a");
    host.wait_until("it is gone", || site.get("ConfigMap", "a").is_none());
    host.wait_eq(
        || values(&host.records("feed")),
        ["added a 1", "deleted a 1"],
    );
}

#[test]
fn fields_change_no_verdict_even_where_an_expression_does_not_spell_out_its_path() {
    let objects = || {
        let private = config_map("private", "1").with("metadata.labels.private", "yes");
        let owners = json!([{ "name": "x" }]);
        [
            private.with("metadata.ownerReferences", owners),
            config_map("public", "1"),
        ]
    };
    for code in [
        r#".metadata.labels // {} | keys | any(. == "private")"#,
        r#".metadata.labels[.metadata.name] == "yes""#,
        r#"any(..; . == "yes")"#,
        r#"getpath("metadata.labels.private" / ".") != null"#,
        r#".metadata | tojson | contains("yes")"#,
        ".metadata.ownerReferences[]?.controller != true",
    ] {
        let fields = ["metadata.labels.app", "metadata.ownerReferences.controller"];
        let config = filtered(json!({ "excludes": [code], "fields": fields }));
        let run = run_over(&config, objects()).exits(0);
        assert_eq!(values(&run.records()), ["added public 1"], "{code}");
    }
}

#[test]
fn an_object_that_cannot_be_judged_does_not_keep_stale_files_from_going() {
    let keyed = |name: &str| object("ConfigMap", name).with("data", json!({name: "1"}));
    let labelled = |name| keyed(name).with("metadata.labels.app", "web");
    let (server, dir) = scripted([labelled("kept"), labelled("stale")]);
    let config = r#"pipelines:
  files:
    plugin: files
    allow: {dir: out}
    retries: 1
    filters: [{plugin: filter, config: {excludes: ['.metadata.labels.app | startswith("db")']}}]
"#;
    dir.write("informlet.yaml", config);
    dir.run("run -c informlet.yaml --once").exits(0);
    server.delete("ConfigMap", "default/stale");
    server.apply(keyed("bare"));
    let host = dir.start(config);
    host.wait_eq(|| dir.list("out"), [".informlet-owned.files", "kept"]);
}
