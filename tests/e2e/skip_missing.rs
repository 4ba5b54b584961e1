//! `validate --skip-missing`, on a machine that lacks the credentials.

use informlet_tests::prelude::*;

const CONFIG: &str = "\
pipelines:
  feed:
    plugin: changes
    watch: [{kind: ConfigMap}]
    config: {webhook: hook, vars: {key: {fromEnv: KEY}}, body: '$vars.key'}
    allow:
      http:
        hook:
          url: {fromFile: ./url}
          headers: {Authorization: {fromEnv: TOKEN}}
          tls: {caFile: ./ca.crt}
          proxy: {fromEnv: PROXY}
  dns:
    plugin: hosts
    allow: {dir: ./out}
    reload: {pidFile: {fromEnv: PID_FILE}}
";

fn validate(config: &str, flags: &str) -> Finished {
    let dir = Workdir::new();
    dir.write("informlet.yaml", config);
    dir.run(&format!("validate -c informlet.yaml {flags}"))
}

#[test]
fn missing_values_are_passed_over_and_named_only_with_the_flag() {
    validate(CONFIG, "").exits(2).complains(&["KEY"]);
    let passed = [
        "$KEY",
        "/url",
        "$TOKEN",
        "/ca.crt",
        "$PROXY",
        "$PID_FILE",
        "2 pipelines",
    ];
    validate(CONFIG, "--skip-missing").exits(0).prints(&passed);
}

#[test]
fn every_other_error_is_still_found() {
    for (right, wrong, words) in [
        ("'$vars.key'", "'$vars.key |'", "not valid jq"),
        ("webhook: hook", "webhok: hook", "did you mean"),
        ("Authorization:", "'a b':", "not the name of a header"),
        ("kind: ConfigMap", "kind: ConfigMapp", "ConfigMapp"),
    ] {
        validate(&CONFIG.replace(right, wrong), "--skip-missing")
            .exits(2)
            .complains(&[words]);
    }
}

#[test]
fn a_plugin_that_cannot_start_without_a_value_is_said_to_be_checked_in_part() {
    let config = CONFIG.replace("'$vars.key'", "{fromFile: ./body.jq}");
    validate(&config, "--skip-missing")
        .exits(0)
        .prints(&["feed: checked only in part", "body.jq"]);
}

#[test]
fn a_plugin_file_that_is_missing_is_passed_over_and_a_misspelt_name_is_not() {
    let config = CONFIG.replace("plugin: hosts", "plugin: ./absent.wasm");
    validate(&config, "--skip-missing")
        .exits(0)
        .prints(&["dns: checked only in part", "absent.wasm"]);
    validate(
        &CONFIG.replace("plugin: hosts", "plugin: hots"),
        "--skip-missing",
    )
    .exits(2)
    .complains(&["hots"]);
}
