//! `--plugin-dir`: what a dropped file becomes, and what it may not do.

use std::fs;
use std::os::unix::fs::symlink;

use informlet_tests::plugins::bundled;
use informlet_tests::prelude::*;

use crate::common::*;

const WATCH: &str = "watch: [{kind: ConfigMap, namespaces: [.]}]\n";

#[test]
fn each_file_in_the_folder_is_a_pipeline_with_a_folder_of_its_own() {
    let (_server, dir) = scripted([node("a", "10.0.0.1"), config_map("c", "")]);
    dir.write("plugins/plain.wasm", bundled("hosts"));
    dir.write("plugins/tuned.wasm", bundled("hosts"));
    dir.write("plugins/tuned.yaml", "config: {file: nodes}");
    dir.write("plugins/feed.yaml", format!("plugin: changes\n{WATCH}"));
    dir.write("plugins/README.md", "not a plugin");
    dir.write("plugins/.partial.wasm", "nor is this");
    dir.run("validate --plugin-dir plugins --dir out").exits(0);
    let records = dir
        .run("run --plugin-dir plugins --dir out --once")
        .exits(0)
        .records();
    assert_eq!(summaries(&records, &["pipeline", "name"]), ["feed c"]);
    for path in ["out/plain/hosts", "out/tuned/nodes"] {
        assert_eq!(host_lines(&dir.read(path).unwrap()), ["10.0.0.1 a"]);
    }
}

#[test]
fn grants_come_from_the_operators_file() {
    let (_server, dir) = scripted([node("a", "10.0.0.1")]);
    dir.write("plugins/dns.wasm", bundled("hosts"));
    dir.write("informlet.yaml", "dropIns: {other: {allow: {dir: ./out}}}");
    let args = "run -c informlet.yaml --plugin-dir plugins --once";
    dir.run(args)
        .exits(2)
        .complains(&["dropIns", "dns", "dir:"]);
    dir.write("informlet.yaml", "dropIns: {dns: {allow: {dir: ./out}}}");
    dir.run(args).exits(0);
    assert_eq!(hosts(&dir), ["10.0.0.1 a"]);
}

#[test]
fn a_dropped_file_cannot_grant_itself_anything() {
    let (server, dir) = scripted([config_map("a", ""), secret("password", "private-text")]);
    dir.write("outside.wasm", bundled("changes"));
    dir.write("outside-filter.wasm", bundled("filter"));
    dir.write("plugins-too/sibling.wasm", bundled("changes"));
    dir.write("token", "private-text");
    fs::create_dir_all(dir.path("plugins/sub")).unwrap();
    symlink("../../outside.wasm", dir.path("plugins/sub/link.wasm")).unwrap();
    let outside = format!("plugin: {}", dir.path("outside.wasm").display());

    let attempts = [
        ("allow: {dir: ./stolen}", "allow"),
        ("allow: {secrets: values}", "allow"),
        ("\"\\u0061llow\": {xds: true}", "allow"),
        ("<<: {allow: {dir: ./stolen}}", "allow"),
        ("---\nallow: {dir: ./stolen}", "document"),
        ("dropIns: {sly: {allow: {dir: ./stolen}}}", "dropIns"),
        (
            "pipelines: {other: {plugin: hosts, allow: {dir: ./stolen}}}",
            "pipelines",
        ),
        ("reload: {pidFile: ./absent.pid, signal: HUP}", "reload"),
        ("limits: {memory: 4Gi}", "limits"),
        ("config: {body: {fromEnv: TOKEN}}", "fromEnv"),
        ("config: {body: {fromFile: ../token}}", "fromFile"),
        ("config: {types: [{fromEnv: TOKEN}]}", "fromEnv"),
        (
            "filters: [{plugin: filter, config: {includes: [{fromFile: ../token}]}}]",
            "fromFile",
        ),
        (
            "filters: [{plugin: filter, allow: {secrets: values}}]",
            "allow",
        ),
        (
            "filters: [{plugin: ../outside-filter.wasm}]",
            "outside-filter.wasm",
        ),
        ("plugin: ../outside.wasm", "outside.wasm"),
        ("plugin: ./sub/../../outside.wasm", "outside.wasm"),
        ("plugin: ../plugins-too/sibling.wasm", "sibling.wasm"),
        ("plugin: ./sub/link.wasm", "link.wasm"),
        (&outside, "outside.wasm"),
    ];
    let run = |settings: &str| {
        let plugin = if settings.starts_with("plugin:") {
            ""
        } else {
            "plugin: changes\n"
        };
        dir.write("plugins/sly.yaml", format!("{WATCH}{plugin}{settings}\n"));
        dir.informlet("run --plugin-dir plugins --once")
            .env("TOKEN", "private-text")
            .finish()
    };
    for (settings, cause) in attempts {
        println!("attempt: {settings}");
        let refusal = run(settings).exits(2).complains(&["sly", cause]);
        assert!(
            refusal.stdout.is_empty() && !refusal.stderr.contains("private-text"),
            "{refusal}"
        );
    }
    assert_eq!(
        run("").exits(0).records().len(),
        1,
        "with no such attempt it runs"
    );
    assert!(!dir.path("stolen").exists() && !dir.path("plugins/stolen").exists());

    dir.write(
        "plugins/sly.yaml",
        "plugin: changes\nwatch: [{kind: Secret}]",
    );
    dir.run("run --plugin-dir plugins --once")
        .exits(2)
        .complains(&["secrets:"]);
    assert_eq!(server.lists("Secret"), 0);
}

#[test]
fn a_dropped_link_cannot_reach_outside_the_folder() {
    let (_server, dir) = scripted([]);
    dir.write("outside.wasm", bundled("hosts"));
    dir.write("outside.yaml", "private-text: 1");
    for extension in ["wasm", "yaml"] {
        let folder = format!("{extension}-links");
        fs::create_dir(dir.path(&folder)).unwrap();
        symlink(
            format!("../outside.{extension}"),
            dir.path(format!("{folder}/sly.{extension}")),
        )
        .unwrap();
        let run = dir
            .run(&format!("run --plugin-dir {folder} --dir out --once"))
            .exits(2)
            .complains(&["sly", "outside the plugin folder"]);
        assert!(!run.stderr.contains("private-text"), "{run}");
    }
}

#[test]
fn a_dropped_file_cannot_take_the_name_or_folder_of_another_pipeline() {
    let (_server, dir) = scripted([node("a", "10.0.0.1")]);
    dir.write("informlet.yaml", DNS);
    dir.write("plugins/dns.yaml", "plugin: hosts\nconfig: {file: stolen}");
    dir.run("run -c informlet.yaml --plugin-dir plugins --once")
        .complains(&["dns", "ignored", "that name"]);
    assert_eq!(dir.read("out/stolen"), None);
    fs::remove_file(dir.path("plugins/dns.yaml")).unwrap();

    // As pipelines these would be named `..` and `.`, and be granted the folders above their own.
    for name in ["...yaml", "..yaml"] {
        dir.write(
            &format!("plugins/{name}"),
            "plugin: hosts\nconfig: {file: stolen}",
        );
    }
    dir.write(
        "plugins/sly.yaml",
        "plugin: hosts\nconfig: {file: ../stolen}",
    );
    assert_ne!(
        dir.run("run --plugin-dir plugins --dir out/all --once")
            .code,
        Some(0)
    );
    assert!(
        ["out/stolen", "out/all/stolen"]
            .iter()
            .all(|path| dir.read(path).is_none())
    );
}

#[test]
fn a_refused_file_stops_no_other_drop_in() {
    let (server, dir) = scripted([]);
    dir.write("plugins/feed.yaml", format!("plugin: changes\n{WATCH}"));
    dir.write("plugins/early.wasm", "broken before the start");
    let host = dir.informlet("run --plugin-dir plugins").start();
    host.wait_log(&["early.wasm"]);
    dir.write("plugins/sly.yaml", "plugin: hosts\nallow: {dir: ../stolen}");
    host.wait_log(&["sly.yaml", "allow"]);
    barrier(&server, &host, "end");
    assert!(!dir.path("stolen").exists());
}

#[test]
fn inspect_shows_what_a_plugin_is_and_needs_and_grants_it_nothing() {
    let (server, dir) = scripted([node("a", "10.0.0.1")]);
    dir.write("mystery.wasm", bundled("hosts"));
    let words = [
        "hosts",
        "handler",
        "addressTypes",
        "domain",
        "Node",
        "status.addresses",
        "dir",
    ];
    dir.run("plugin inspect mystery.wasm")
        .exits(0)
        .prints(&words);
    let json = dir
        .run("plugin inspect mystery.wasm -o json")
        .exits(0)
        .prints(&words);
    assert_eq!(
        serde_json::from_str::<Value>(&json.stdout).unwrap()["name"],
        "hosts"
    );

    dir.run("plugin inspect filter")
        .exits(0)
        .prints(&["filter", "includes"]);
    // Its settings are what one inspects a plugin for, so the required ones need not be known yet.
    dir.run("plugin inspect endpoints")
        .exits(0)
        .prints(&["targets"]);
    dir.run("plugin inspect endpoints --set targets=[web.shop]")
        .exits(0)
        .prints(&["EndpointSlice", "shop"]);
    assert!(server.requests(|_| true).is_empty());
    assert_eq!(dir.list("."), ["home", "mystery.wasm"]);
}

#[test]
fn padding_buys_a_dropped_file_no_more_aliases() {
    let dir = Workdir::new();
    let list = format!("{},", "x".repeat(1000)).repeat(64);
    let aliases = "*list,".repeat(800);
    let filler = "x".repeat(900_000);
    for padding in [format!("# {filler}"), format!("  padding: {filler}")] {
        dir.write(
            "plugins/big.yaml",
            format!("plugin: changes\nconfig:\n{padding}\n  a: &list [{list}]\n  b: [{aliases}]\n"),
        );
        dir.run("validate --plugin-dir plugins")
            .exits(2)
            .complains(&["big.yaml:5", "aliases make the document too large"]);
    }
}

#[test]
fn a_dropped_pipeline_that_cannot_list_does_not_make_the_host_unready() {
    let (server, dir) = scripted([]);
    let forbidden = Reply::Failure(403, "Forbidden", "no");
    server.always(|request| request.lists("Pod"), forbidden);
    let drop_both = |prefix: &str| {
        for (name, watch) in [
            ("forbidden", "kind: Pod"),
            ("missing", "kind: Widget, apiVersion: example.com/v1"),
        ] {
            let keys = format!("plugin: changes\nwatch: [{{{watch}}}]");
            dir.write(&format!("plugins/{prefix}-{name}.yaml"), keys);
        }
    };
    drop_both("early");
    dir.write("informlet.yaml", FEED);
    let args = "run -c informlet.yaml --plugin-dir plugins -A";
    let host = dir.informlet(args).start();
    host.wait_eq(|| host.get("/readyz").status, 200);

    drop_both("late");
    for name in ["late-forbidden", "late-missing"] {
        host.wait_eq(|| host.pipeline(name)["state"].take(), "waiting");
    }
    assert_eq!(host.get("/readyz").status, 200);
}
