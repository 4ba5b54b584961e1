//! Past a limit on input comes a refusal that names it. The limits on a running plugin are in
//! `modules` and `misbehaving`.

use std::fs::File;

use informlet_tests::prelude::*;
use informlet_tests::workdir::binary;

use crate::common::*;

const MIB: usize = 1 << 20;

/// A ConfigMap that is `levels` deep in all.
fn deep(name: &str, levels: usize) -> Value {
    config_map(name, "").with(
        "nest",
        (2..levels).fold(json!([]), |inner, _| Value::Array(vec![inner])),
    )
}

#[test]
fn a_plugin_file_may_be_64_mib() {
    let dir = Workdir::new();
    dir.write("big.wasm", plugins::bundled("hosts"));
    File::options()
        .write(true)
        .open(dir.path("big.wasm"))
        .unwrap()
        .set_len(64 * MIB as u64 + 1)
        .unwrap();
    dir.run("plugin inspect big.wasm")
        .exits(2)
        .complains(&["big.wasm", "64 MiB"]);
}

#[test]
fn a_configuration_may_be_1_mib() {
    let dir = Workdir::new();
    let padded = |size: usize| format!("{DNS}#{}\n", "x".repeat(size - DNS.len() - 2));
    dir.write("informlet.yaml", padded(MIB));
    dir.run("validate -c informlet.yaml").exits(0);
    dir.write("informlet.yaml", padded(MIB + 1));
    dir.run("validate -c informlet.yaml")
        .exits(2)
        .complains(&["informlet.yaml", "1 MiB"]);
}

#[test]
fn yaml_that_expands_without_bound_is_refused() {
    let mut bomb = String::from("a0: &a0 [x, x]\n");
    bomb.extend((1..40).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1)));
    let dir = Workdir::new();
    dir.write(
        "informlet.yaml",
        format!("{DNS}    config:\n      {}", bomb.replace('\n', "\n      ")),
    );
    dir.write(
        "input.yaml",
        format!("apiVersion: v1\nkind: Node\nmetadata: {{name: a}}\n{bomb}"),
    );
    dir.run("validate -c informlet.yaml")
        .exits(2)
        .complains(&["informlet.yaml", "aliases"]);
    dir.run("run hosts --from input.yaml")
        .exits(2)
        .complains(&["input.yaml", "aliases"]);
}

#[test]
fn an_object_over_a_limit_is_skipped_and_reported_and_the_watch_goes_on() {
    let batch = |when: &str| {
        [
            config_map(&format!("{when}-big"), &"x".repeat(16 * MIB)),
            deep(&format!("{when}-deep"), 257),
            deep(&format!("{when}-fine"), 256),
        ]
    };
    let (server, dir) = scripted(batch("listed"));
    let host = dir.start(&FEED.replace("ConfigMap", "ConfigMap, fields: [data]"));
    host.wait_synced("feed");
    server.apply_all(batch("watched"));
    host.wait_eq(
        || feed(&host),
        ["added listed-fine initial", "added watched-fine live"],
    );
    host.wait_until("four reports", || {
        host.logs_with(&["16 MiB"]).len() >= 2 && host.logs_with(&["256 levels"]).len() >= 2
    });
    host.wait_log(&["listed-deep"]);
    assert_eq!(server.lists("ConfigMap"), 1);
}

#[test]
fn a_file_with_an_object_too_deep_gets_the_same_report() {
    let dir = Workdir::new();
    let nest = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
    let object = config_map("deep", "")
        .with("nest", "NEST")
        .to_string()
        .replace("\"NEST\"", &nest);
    dir.write("input.json", object);
    dir.run("run changes --kind cm --from input.json")
        .exits(2)
        .complains(&["256 levels"]);
}

#[test]
fn an_object_with_a_key_that_is_no_text_is_skipped_in_a_list_and_in_a_watch() {
    let broken = |json: Value| json.to_string().replace("SURROGATE", r"\ud800");
    let odd = |name| config_map(name, "").with("data.SURROGATE", "");
    for watch in ["ConfigMap", "ConfigMap, fields: [data]"] {
        let (server, dir) = scripted([]);
        let listed = list([odd("listed"), config_map("fine", "")]);
        let listed = broken(listed.with("metadata.resourceVersion", "1"));
        server.once(|request| request.lists("ConfigMap"), Reply::body(listed));
        // A neighbour with other fields makes the cache cut each object for its readers.
        let neighbour = "  labels: {plugin: changes, watch: [{kind: cm, fields: [data.a]}]}\n";
        let host = dir.start(&(FEED.replace("ConfigMap", watch) + neighbour));
        host.wait_ready();
        server.wait_watched("ConfigMap");
        server.inject("ConfigMap", broken(event("ADDED", odd("watched"))) + "\n");
        barrier(&server, &host, "end");
        assert_eq!(feed(&host), ["added fine initial", "added end live"]);
        for name in ["default/listed", "default/watched"] {
            host.wait_log(&["skipped", name]);
        }
    }
}

#[test]
fn an_input_over_the_limit_is_refused_before_it_is_read() {
    let dir = Workdir::new();
    let file = std::fs::File::create(dir.path("big.json")).unwrap();
    file.set_len((4 << 30) + 1).unwrap();
    let run = dir.run("run changes --kind Pod --from big.json");
    run.exits(2).complains(&["big.json", "4096 MiB", "--once"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_limit_on_address_space_that_leaves_no_room_for_a_plugin_is_named() {
    let script = r#"ulimit -v 4000000 && exec "$0" validate hosts"#;
    let dir = Workdir::new();
    let run = dir
        .program("sh")
        .args(["-c", script])
        .args([binary()])
        .finish();
    run.exits(2)
        .complains(&["4000000 KiB", "ulimit -v", "limits.memory"]);
}
