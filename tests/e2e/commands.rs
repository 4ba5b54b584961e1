//! The commands of `check` and `reload`.

use informlet_tests::prelude::*;

use crate::common::*;

/// `files` over all ConfigMaps, each of whose keys is a file, with these further keys.
fn files(keys: &str) -> String {
    format!("pipelines:\n  files: {{plugin: files, allow: {{dir: ./out}}, {keys}}}\n")
}

fn with_files(data: Value) -> Value {
    object("ConfigMap", "a").with("data", data)
}

/// It logs the content of each file that it is given, and refuses one that holds `bad`.
const CHECK: &str =
    r#"check: {command: [sh, -c, 'cat "$0" >>checked; ! grep -H bad "$0"', '{file}']}"#;

#[test]
fn nothing_of_a_commit_is_published_until_each_changed_file_passes() {
    let (server, dir) = scripted([with_files(json!({"-n": "1", "b": "2", "gone": "3"}))]);
    let host = dir.start(&files(&format!(
        "{CHECK}, reload: {{command: [sh, -c, 'echo >>reloads']}}"
    )));
    host.wait_eq(|| dir.read("reloads"), Some("\n".to_owned()));
    assert_eq!(dir.read("checked").unwrap(), "123");

    server.apply(with_files(json!({"-n": "4", "b": "2", "c": "bad"})));
    wait_failing(&host, "files", "check", &["exit status: 1", "out/c:bad"]);
    assert_eq!(dir.read("out/-n").unwrap(), "1");
    assert_eq!(
        (dir.read("out/c"), dir.read("out/gone").is_some()),
        (None, true)
    );

    server.apply(with_files(json!({"-n": "4", "b": "2", "c": "5"})));
    host.wait_eq(|| dir.read("reloads"), Some("\n\n".to_owned()));
    assert_eq!(dir.list("out"), ["-n", ".informlet-owned.files", "b", "c"],);
    assert_eq!(dir.read("checked").unwrap().replace("bad", ""), "12345");
    host.wait_eq(|| failing(&host, "files"), NONE);
}

#[test]
fn a_check_that_failed_for_a_reason_outside_the_file_is_run_again() {
    let (_server, dir) = scripted([with_files(json!({"a": "1"}))]);
    let host = dir.start(&files("check: {command: [cat, ready, '{file}']}"));
    wait_failing(&host, "files", "check", &["ready"]);
    dir.write("ready", "");
    host.wait_ready();
    assert_eq!(dir.read("out/a").unwrap(), "1");
}

#[test]
fn a_command_that_hangs_is_missing_or_quotes_a_secret_fails_and_says_so() {
    let dir = Workdir::new();
    dir.write(
        "in.json",
        json_lines([config_map("a", "1"), secret("b", "bad hunter2")]),
    );
    let secrets = files(&format!("config: {{kinds: [Secret]}}, {CHECK}"))
        .replace("./out", "./out, secrets: values");
    for (config, words) in [
        (
            files("check: {command: [tail, -f, '{file}'], timeout: 50ms}"),
            "timed out after 50ms",
        ),
        (
            files("check: {command: [no-such-program, '{file}']}"),
            "no-such-program cannot be run",
        ),
        (secrets, "may quote a Secret"),
    ] {
        dir.write("informlet.yaml", config);
        let run = dir
            .run("run -c informlet.yaml --from in.json")
            .exits(1)
            .complains(&[words]);
        assert!(!run.output().contains("hunter2"), "{run}");
        assert_eq!(dir.list("out"), NONE);
    }
}

#[test]
fn a_reload_command_that_fails_is_retried_and_its_output_is_no_record() {
    let (_server, dir) = scripted([with_files(json!({"a": "1"}))]);
    let host = dir.start(&files(
        "reload: {command: [sh, -c, 'echo not yet; test -e up']}",
    ));
    wait_failing(&host, "files", "reload", &["not yet"]);
    dir.write("up", "");
    host.wait_log(&["reloaded"]);
    host.stop();
}

#[test]
fn a_command_that_cannot_be_meant_is_refused() {
    let dir = Workdir::new();
    for (keys, words) in [
        ("check: {command: []}", "names no program"),
        ("check: {command: [nginx, -t]}", "only the old files"),
        ("check: {command: ['nginx -t -c {file}']}", "no shell"),
        ("check: {command: ['{file}', '{file}']}", "no shell"),
        ("check: {command: [cat, '{{file}}']}", "single braces"),
        ("check: {command: [cat, {file}]}", "without quotes"),
        ("reload: {command: [cat, '{file}']}", "no meaning"),
        ("reload: {command: [ls], pidFile: a}", "give either"),
    ] {
        dir.write("informlet.yaml", files(keys));
        dir.run("validate -c informlet.yaml")
            .exits(2)
            .complains(&[words]);
    }
}

#[test]
fn only_the_operator_gives_a_dropped_file_its_check_and_no_plugin_can_write_that() {
    let dir = Workdir::new();
    dir.write("dropped/files.yaml", format!("plugin: files\n{CHECK}"));
    dir.run("validate --plugin-dir dropped --dir out")
        .exits(2)
        .complains(&["`check` is refused", "dropIns"]);

    dir.write("dropped/files.yaml", "plugin: files");
    dir.write("in.json", with_files(json!({"run": "bad"})).to_string());
    let run = |check: &str| {
        dir.write(
            "informlet.yaml",
            format!("dropIns: {{files: {{allow: {{dir: ./out}}, {check}}}}}"),
        );
        dir.run("run -c informlet.yaml --plugin-dir dropped -A --from in.json")
            .exits(1)
    };
    run(CHECK).complains(&["the check fails"]);
    run("check: {command: [./out/run, '{file}']}").complains(&["a file that the host reads"]);
}

#[test]
fn the_output_of_a_command_shows_no_secret_setting() {
    let dir = Workdir::new();
    dir.write("in.json", config_map("a", "").to_string());
    let settings = "file: out, template: '{{ vars.key | safe }}', vars: {key: {fromEnv: KEY}}";
    let keys = format!(
        "watch: [{{kind: ConfigMap}}], config: {{{settings}}}, check: {{command: [cat, '{{file}}', nowhere]}}"
    );
    dir.write(
        "informlet.yaml",
        files(&keys).replace("plugin: files", "plugin: template"),
    );
    let run = dir.informlet("run -c informlet.yaml --from in.json");
    let run = run.env("KEY", "hunter2\nhunter2  hunter2").finish();
    let run = run.exits(1).complains(&["(hidden)"]);
    assert!(!run.output().contains("hunter2"), "{run}");
}
