//! Settings that would give a wrong result: `validate` and every kind of run refuse them alike.

use informlet_tests::prelude::*;

use crate::common::*;

/// Asserts that each command refuses `config` with `words`, and prints no record.
#[track_caller]
fn assert_refused(dir: &Workdir, config: &str, words: &[&str]) {
    dir.write("informlet.yaml", config);
    dir.write("in.json", config_map("a", "").to_string());
    for command in ["validate", "run", "run --once", "run --from in.json"] {
        let run = dir.run(&format!("{command} -c informlet.yaml"));
        assert_eq!(run.exits(2).complains(words).stdout, "");
    }
}

fn rendering(template: &str) -> Value {
    json!({
        "plugin": "template", "watch": [{"kind": "ConfigMap", "namespaces": ["."]}],
        "config": {"file": "list", "template": template},
    })
}

const UNKNOWN_FILTER: &str = "{{ objects | length }}{% if false %}{{ 1 | lenght }}{% endif %}!";

#[test]
fn a_template_with_an_unknown_filter_replaces_no_good_one_and_does_not_start() {
    let config = |template| {
        let pipeline = rendering(template).with("allow.dir", "out");
        json!({"pipelines": {"list": pipeline}}).to_string()
    };
    let (server, dir) = scripted([config_map("a", "")]);
    let host = dir.start(&config("{{ objects | length }}"));
    host.wait_eq(|| dir.read("out/list"), Some("1".to_owned()));
    let words = ["no filter lenght", "line 1"];
    dir.write("informlet.yaml", config(UNKNOWN_FILTER));
    host.wait_log(&["the old pipeline keeps running", words[0]]);
    server.apply(config_map("b", ""));
    host.wait_eq(|| dir.read("out/list"), Some("2".to_owned()));
    host.stop();

    assert_refused(&dir, &config(UNKNOWN_FILTER), &words);
    assert_eq!(dir.read("out/list").unwrap(), "2");
}

#[test]
fn such_a_dropped_file_is_refused_and_does_not_stop_the_start() {
    let (server, dir) = scripted([]);
    dir.write("plugins/list.yaml", rendering(UNKNOWN_FILTER).to_string());
    dir.write("informlet.yaml", FEED);
    let host = dir
        .informlet("run -c informlet.yaml --plugin-dir plugins --dir out")
        .start();
    host.wait_log(&["the pipeline is refused", "no filter lenght"]);
    host.wait_ready();
    barrier(&server, &host, "end");
    assert_eq!(dir.read("out/list/list"), None);
}

#[test]
fn a_filter_that_cannot_work_lets_nothing_through() {
    let (_server, dir) = scripted([config_map("a", "")]);
    for (config, words) in [
        (
            r#"{excludes: ['.metadata.name | test("(")']}"#,
            ["excludes[0]", "refuses its config"],
        ),
        (
            "{excludes: [.data.value], fields: [data.other]}",
            ["excludes[0]", "add `data.value`"],
        ),
    ] {
        let filtered = format!("{FEED}    filters: [{{plugin: filter, config: {config}}}]");
        assert_refused(&dir, &filtered, &words);
    }
}

#[cfg(feature = "full")]
#[test]
fn each_fault_that_a_plugin_lists_in_its_answer_to_init_is_an_error() {
    let (_server, dir) = crate::probe::with_fixtures([]);
    let answer = "{watches: [{kind: ConfigMap}], mistakes: [too hot, too cold]}";
    assert_refused(
        &dir,
        &crate::probe::beside_feed(&format!("config: {{answer: {answer}}}")),
        &[
            "refuses its config: too hot",
            "refuses its config: too cold",
        ],
    );
}

#[test]
fn a_field_selector_that_the_kind_lacks_is_refused() {
    let (_server, dir) = scripted([]);
    assert_refused(
        &dir,
        &FEED.replace("ConfigMap", "Job, fieldSelector: spec.size=1"),
        &[
            "Job cannot be selected by spec.size, only by",
            "status.successful",
        ],
    );
}

#[test]
fn a_namespace_key_that_narrows_nothing_is_refused() {
    let (_server, dir) = scripted([]);
    for (watch, key, why) in [
        ("ConfigMap, namespaces: []", "namespaces", "is empty"),
        ("ConfigMap, namespaces: null", "namespaces", "has no value"),
        (
            "Pod, namespaceSelector: ",
            "namespaceSelector",
            "has no value",
        ),
        ("Node, namespaces: [shop]", "namespaces", "in no namespace"),
        (
            "Pod, namespaceSelector: ''",
            "namespaceSelector",
            "is empty",
        ),
        (
            "Node, namespaceSelector: team",
            "namespaceSelector",
            "in no namespace",
        ),
    ] {
        let help = format!("leave out `{key}`");
        assert_refused(&dir, &FEED.replace("ConfigMap", watch), &[why, &help]);
    }
    for (keys, why) in [
        ("state:", "`state` has no value"),
        ("allow: {watch: null}", "`watch` has no value"),
        (
            "allow: {watch: [{kind: cm, namespaces: null}]}",
            "`namespaces` has no value",
        ),
        (
            "filters: [{plugin: filter, config: {namespaces: null}}]",
            "`namespaces` has no value",
        ),
    ] {
        assert_refused(&dir, &format!("{FEED}    {keys}\n"), &[why, "leave out"]);
    }
    for config in [
        format!("{FEED}    filters: [{{plugin: filter, config: {{namespaces: []}}}}]"),
        "pipelines: {a: {plugin: files, config: {namespaces: []}, allow: {dir: out}}}".to_owned(),
    ] {
        assert_refused(&dir, &config, &["namespaces", "1 item"]);
    }
    let run = dir.run("run changes --kind Node -n shop --once").exits(0);
    assert!(!run.stderr.contains("narrows"), "{run}");
}

#[test]
fn a_key_of_a_registry_that_cannot_be_read_is_refused() {
    let (_server, dir) = scripted([]);
    let registries = "registries: [{prefix: registry.example.com/, key: ./absent.pub}]";
    assert_refused(&dir, &format!("{FEED}{registries}"), &["absent.pub"]);
}
