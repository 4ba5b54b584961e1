//! Bad input gets a message that names it and exit 2, and existing output stays.

use informlet_tests::prelude::*;

use crate::common::*;

/// Adds `pipeline` to a good configuration. `validate` and `run` must both refuse it.
#[track_caller]
fn refused(pipeline: &str, words: &[&str]) {
    let (_server, dir) = scripted([node("new", "10.0.0.2")]);
    dir.write("out/hosts", "10.0.0.1\t\told\n");
    dir.write("notes.wasm", "these are not the bytes of a plugin");
    dir.write(
        "informlet.yaml",
        format!("{DNS}  second:\n    {}\n", pipeline.replace('\n', "\n    ")),
    );
    for command in ["validate -c informlet.yaml", "run -c informlet.yaml"] {
        assert_eq!(dir.run(command).exits(2).complains(words).stdout, "");
    }
    assert_eq!(hosts(&dir), ["10.0.0.1 old"]);
    assert_eq!(dir.list("out"), ["hosts"]);
}

#[test]
fn a_misspelt_key_is_shown_with_its_place_and_the_nearest_known_key() {
    refused(
        "plugin: changes\nwatch: [{kind: Pod}]\ndebunce: 1s",
        &["debunce", "debounce", "informlet.yaml:8:5"],
    );
}

#[test]
fn a_misspelt_plugin_setting_is_named() {
    refused(
        "plugin: hosts\nallow: {dir: ./other}\nconfig: {domian: lan}",
        &["domian"],
    );
}

#[test]
fn a_plugin_setting_of_the_wrong_type_is_named() {
    refused(
        "plugin: hosts\nallow: {dir: ./other}\nconfig: {addressTypes: {a: b}}",
        &["addressTypes"],
    );
}

#[test]
fn an_unknown_plugin_is_named() {
    refused("plugin: hostz", &["hostz", "hosts"]);
}

#[test]
fn a_missing_plugin_file_is_named() {
    refused("plugin: ./absent.wasm", &["absent.wasm"]);
}

#[test]
fn a_file_that_is_not_a_plugin_is_named() {
    refused("plugin: ./notes.wasm", &["notes.wasm", "is not a plugin"]);
}

#[test]
fn a_half_copied_plugin_is_named() {
    let (dir, plugin) = (Workdir::new(), plugins::bundled("hosts"));
    for length in [0, 6, 100, plugin.len() / 2, plugin.len() - 1] {
        dir.write("half.wasm", &plugin[..length]);
        dir.run("plugin inspect half.wasm")
            .exits(2)
            .complains(&["half.wasm"]);
    }
}

#[test]
fn bad_jq_is_refused_at_load() {
    let filter = "filters: [{plugin: filter, config: {includes: ['.spec.[broken']}}]";
    refused(
        &format!("plugin: changes\nwatch: [{{kind: Pod}}]\n{filter}"),
        &[".spec.[broken"],
    );
}

#[test]
fn a_bad_selector_is_named() {
    refused(
        "plugin: changes\nwatch: [{kind: Pod, labelSelector: 'tier in (web'}]",
        &["tier in (web"],
    );
    refused(
        "plugin: changes\nwatch: [{kind: Pod, fieldSelector: metadata.name}]",
        &["selector", "metadata.name"],
    );
}

#[test]
fn a_bad_field_path_or_duration_is_named() {
    refused(
        "plugin: changes\nwatch: [{kind: Pod, fields: ['spec..nodeName']}]",
        &["spec..nodeName"],
    );
    refused(
        "plugin: changes\nwatch: [{kind: Pod}]\nresync: soon",
        &["soon"],
    );
}

#[test]
fn a_missing_grant_comes_with_the_line_to_add() {
    refused("plugin: hosts", &["second", "allow:", "dir:"]);
}

#[test]
fn a_handler_with_no_watch_is_refused() {
    refused("plugin: changes", &["second", "watch"]);
}

#[test]
fn an_unset_variable_is_named() {
    refused(
        "plugin: hosts\nallow: {dir: ./other}\nconfig: {domain: {fromEnv: NOT_SET}}",
        &["NOT_SET"],
    );
}

#[test]
fn a_granted_folder_may_not_hold_the_configuration() {
    refused(
        "plugin: hosts\nallow: {dir: .}",
        &["holds the configuration"],
    );
}

#[test]
fn a_granted_folder_may_not_hold_a_plugin_or_the_compile_cache() {
    let (_server, dir) = scripted([]);
    dir.write("out/mine.wasm", plugins::bundled("hosts"));
    dir.run("run out/mine.wasm --dir out --once")
        .exits(2)
        .complains(&["out holds the plugins"]);
    dir.run("run hosts --dir out --cache-dir out/cache --once")
        .exits(2)
        .complains(&["out holds the compile cache"]);
}

#[test]
fn an_unknown_kind_is_an_error_unless_it_may_be_a_custom_one() {
    let (_server, dir) = scripted([]);
    dir.run("run changes --kind Depolyment")
        .exits(2)
        .complains(&["Depolyment"]);
    dir.write(
        "informlet.yaml",
        FEED.replace("kind: ConfigMap", "apiVersion: apps/v1, kind: Depolyment"),
    );
    dir.run("run -c informlet.yaml")
        .exits(2)
        .complains(&["Depolyment"]);
}

#[test]
fn a_missing_or_empty_configuration_is_an_error() {
    let (_server, dir) = scripted([]);
    dir.run("run -c absent.yaml")
        .exits(2)
        .complains(&["absent.yaml"]);
    dir.write("empty.yaml", "");
    dir.run("run -c empty.yaml")
        .exits(2)
        .complains(&["pipeline"]);
}

#[test]
fn bad_usage_is_named_and_exits_2() {
    let dir = Workdir::new();
    // With no cluster even good usage exits 2, so only the message shows what was refused.
    for (args, cause) in [
        ("run", "no pipeline"),
        ("walk", "'walk'"),
        ("run hosts --no-such-flag", "--no-such-flag"),
        ("run hosts --set novalue", "novalue"),
        ("run hosts --timeout x", "not a duration"),
    ] {
        dir.run(args).exits(2).complains(&[cause]);
    }
}

#[test]
fn with_no_cluster_the_message_points_to_from_and_demo() {
    Workdir::new()
        .run("run hosts")
        .exits(2)
        .complains(&["cluster", "--from", "demo"]);
}

#[test]
fn narrowing_that_would_leave_a_target_with_no_watch_is_refused() {
    refused(
        "plugin: endpoints\nconfig: {targets: [web.shop, db.data]}\nwatch: [{kind: EndpointSlice, namespaces: [shop]}]",
        &["none in common", "data"],
    );
    let dir = Workdir::new();
    dir.run("validate endpoints -n shop --set targets=[web,db.data]")
        .exits(2)
        .complains(&["none in common", "data"]);
    dir.run("validate files -A")
        .exits(2)
        .complains(&["-A", "settings"]);
}

#[test]
fn namespaces_in_a_grant_of_a_kind_that_has_none_are_refused() {
    refused(
        "plugin: changes\nwatch: [{kind: Node}]\nallow: {watch: [{kind: Node, namespaces: [shop]}]}",
        &["Node", "no namespace"],
    );
}

#[test]
fn no_part_of_a_setting_from_a_file_is_shown() {
    let dir = Workdir::new();
    dir.write("rule", ".a ] and .key == \"private-text\"");
    dir.write(
        "informlet.yaml",
        format!(
            "{FEED}    filters: [{{plugin: filter, config: {{includes: [{{fromFile: rule}}]}}}}]"
        ),
    );
    let run = dir
        .run("validate -c informlet.yaml")
        .exits(2)
        .complains(&["character 4"]);
    assert!(!run.output().contains("private-text"), "{run}");
}

#[test]
fn common_slips_are_told_what_to_write() {
    refused(
        "plugin: changes\nwatch: [{kind: Pod, fields: [metadata.labels.app.kubernetes.io/name]}]",
        &[r#"metadata.labels."app.kubernetes.io/name""#],
    );
    refused("plugin: hosts\nallow: {dir: ~/out}", &["~", "not expanded"]);
    Workdir::new()
        .run("run informlet.yaml")
        .exits(2)
        .complains(&["-c informlet.yaml"]);
}

#[test]
fn a_url_that_cannot_be_sent_is_refused_at_load() {
    let long = format!("http://127.0.0.1/{}", "a".repeat(70_000));
    for (url, cause) in [
        ("http://${HOOK_HOST}/hook", "`{`"),
        ("https://{{host}}/hook", "`{`"),
        (&long, "too long"),
        ("ftp://127.0.0.1/hook", "http://"),
    ] {
        let feed = "plugin: changes\nwatch: [{kind: Pod}]";
        refused(
            &format!("{feed}\nallow: {{http: {{hook: {{url: '{url}'}}}}}}"),
            &["hook", cause],
        );
        refused(
            &format!("plugin: hosts\nallow: {{dir: ./other}}\nreload: {{url: '{url}'}}"),
            &["reload", cause],
        );
    }
}

#[test]
fn only_a_command_that_would_send_needs_the_credentials() {
    let dir = Workdir::new();
    dir.write("none.json", list([]).to_string());
    dir.write(
        "informlet.yaml",
        FEED.to_owned() + "    allow: {http: {chat: {url: {fromEnv: CHAT_URL}}}}",
    );
    for command in ["rbac", "run --from none.json"] {
        dir.run(&format!("{command} -c informlet.yaml")).exits(0);
    }
    for command in ["validate", "run --from none.json --live-effects"] {
        dir.run(&format!("{command} -c informlet.yaml"))
            .exits(2)
            .complains(&["CHAT_URL"]);
    }
}

#[test]
fn a_url_in_place_of_a_grants_name_is_named_as_that_and_not_quoted() {
    let dir = Workdir::new();
    let url = "http://127.0.0.1:9/services/private-token";
    dir.write(
        "informlet.yaml",
        format!("{FEED}    config: {{webhook: '{url}'}}"),
    );
    for args in [
        &format!("validate changes --kind Pod --set webhook={url}"),
        "validate -c informlet.yaml",
    ] {
        let run = dir.run(args).exits(2).complains(&[
            "a URL where the name of a grant is expected",
            "http: { NAME: { url: URL } }",
        ]);
        assert!(!run.output().contains("private-token"), "{run}");
    }
    dir.run(&format!("plugin inspect changes --set webhook={url}"))
        .exits(2)
        .complains(&["a URL where the name of a grant is expected"]);
}
