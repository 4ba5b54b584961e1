//! Someone edits or deletes what a pipeline wrote, and no object changes.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use informlet_tests::prelude::*;
use informlet_tests::process::SIGSTOP;

use super::{COUNTED_RELOAD, FILES, LIST, holding, reloads};
use crate::common::*;

const WARNING: &str = "mending";

#[test]
fn an_edit_a_delete_and_a_new_mode_are_mended_with_a_warning_and_a_reload() {
    let files = json!({"edited": "right", "deleted": "right", "opened": "right", "other": "right"});
    let (_server, dir) = scripted([holding("a", files)]);
    let host = dir.start(&format!("{FILES}{COUNTED_RELOAD}"));
    host.wait_eq(|| reloads(&dir), 1);
    let metadata = |name: &str| fs::metadata(dir.path("out").join(name)).unwrap();
    let untouched = metadata("other").ino();

    // In place, and with the same size.
    fs::write(dir.path("out/edited"), "wrong").unwrap();
    fs::remove_file(dir.path("out/deleted")).unwrap();
    fs::set_permissions(dir.path("out/opened"), Permissions::from_mode(0o666)).unwrap();
    host.wait_eq(|| dir.read("out/edited").unwrap(), "right");
    host.wait_eq(|| dir.read("out/deleted"), Some("right".to_owned()));
    host.wait_eq(|| metadata("opened").mode() & 0o777, 0o644);
    host.wait_until("the reload", || reloads(&dir) > 1);
    host.wait_log(&["warn", WARNING, "out/edited"]);
    assert_eq!(host.logs_with(&[WARNING, "out/other"]), [] as [Value; 0]);
    assert_eq!(metadata("other").ino(), untouched);
    assert_eq!(host.get("/readyz").status, 200);
}

#[test]
fn the_file_of_each_plugin_is_mended_even_with_no_objects() {
    let (_server, dir) = scripted([]);
    let others = "  sets: {plugin: pods, config: {targets: [web.default], file: sd.json}, allow: {dir: out}}\n  \
        text: {plugin: template, watch: [{kind: Pod}], config: {file: text, template: '{{ objects | length }}'}, allow: {dir: out}}";
    let host = dir.start(&format!("{DNS}{others}"));
    host.wait_ready();
    let paths = ["out/hosts", "out/sd.json", "out/text"];
    let before = paths.map(|path| Some(dir.read(path).unwrap()));
    for path in paths {
        dir.write(path, "junk");
    }
    host.wait_eq(|| paths.map(|path| dir.read(path)), before);
}

#[cfg(feature = "full")]
#[test]
fn the_file_of_a_stateless_plugin_that_gets_no_replay_is_mended() {
    let (_server, dir) = scripted([config_map("order", r#"{"write": "file"}"#)]);
    dir.write("actor.wasm", plugins::fixture("actor"));
    let host = dir.start(
        "pipelines: {actor: {plugin: ./actor.wasm, config: {stateless: true}, concurrency: 2, \
        allow: {dir: out, patch: [{kind: ConfigMap, fields: [data]}]}}}",
    );
    host.wait_eq(|| dir.read("out/file"), Some(String::new()));
    dir.write("out/file", "junk");
    host.wait_eq(|| dir.read("out/file").unwrap(), "");
}

#[test]
fn a_mend_does_not_bring_back_a_file_that_a_rejected_event_removed() {
    let other = holding("other", json!({"other": "1"}));
    let (server, dir) = scripted([holding("a", json!({"a": "1"})), other]);
    dir.write("out/notes", "mine");
    let host = dir.start(FILES);
    host.wait_ready();
    server.apply(holding("a", json!({"notes": "x"})));
    host.wait_eq(|| dead_letters(&host, "files"), ["default/a"]);
    assert_eq!(dir.read("out/a"), None);

    fs::remove_file(dir.path("out/other")).unwrap();
    host.wait_until("the mend", || dir.read("out/other").is_some());
    assert_eq!(dir.read("out/a"), None);
    assert_eq!(dead_letters(&host, "files"), ["default/a"]);
}

#[test]
fn a_mend_keeps_the_addresses_that_a_rejected_slice_gives_a_healthy_target() {
    let of_web = |name, ip| {
        let ports = json!([{"name": "grpc", "port": 90}, {"name": "metrics", "port": 91}]);
        slice(name, "web", &[ip]).with("ports", ports)
    };
    let (server, dir) = scripted([of_web("web-a", "10.0.0.1")]);
    let forbidden = Reply::Failure(403, "Forbidden", "no");
    server.always(|it| it.path.ends_with("/services"), forbidden);
    let host = dir.start(
        "pipelines: {web: {plugin: endpoints, config: {targets: [web, 'web:grpc'], file: sd.json}, \
        allow: {dir: out}}}",
    );
    host.wait_eq(|| dead_letters(&host, "web").len(), 1);
    server.apply(of_web("web-b", "10.0.0.2"));
    host.wait_eq(|| dead_letters(&host, "web").len(), 2);
    let before = dir.read("out/sd.json").unwrap();
    assert!(before.contains("10.0.0.2:90"), "{before}");

    fs::remove_file(dir.path("out/sd.json")).unwrap();
    host.wait_until("the mend", || dir.read("out/sd.json").is_some());
    assert_eq!(dir.read("out/sd.json").unwrap(), before);
    host.wait_eq(|| dead_letters(&host, "web").len(), 2);
}

#[cfg(feature = "full")]
#[test]
fn a_new_instance_is_offered_a_rejected_event_and_not_one_that_trapped() {
    let (server, dir) = scripted([config_map("rejected", "reject")]);
    dir.write("probe.wasm", plugins::fixture("probe"));
    let host = dir.start(
        "pipelines: {probe: {plugin: ./probe.wasm, config: {file: all}, retries: 0, allow: {dir: out}}}",
    );
    host.wait_ready();
    server.apply(config_map("traps", "panic"));
    host.wait_eq(|| dead_letters(&host, "probe").len(), 2);
    server.apply(config_map("fine", "1"));
    host.wait_eq(|| dir.read("out/all").unwrap(), "default/fine 1\n");
    fs::remove_file(dir.path("out/all")).unwrap();
    host.wait_until("the mend", || dir.read("out/all").is_some());
    host.stop();
    assert_eq!(host.logs("plugin trapped").len(), 1);
    let offered = summaries(&host.logs("a dead letter failed again"), &["key"]);
    assert_eq!(offered, ["default/rejected"; 2]);
}

#[test]
fn a_block_is_mended_and_an_edit_outside_it_is_no_concern() {
    let (_server, dir) = scripted([node("a", "10.0.0.1")]);
    let other = "  other: {plugin: hosts, config: {block: true}, allow: {dir: other}}";
    let host = dir.start(&format!("{DNS}    config: {{block: true}}\n{other}"));
    host.wait_ready();
    let with_line = |path| format!("127.0.0.1 localhost\n{}", dir.read(path).unwrap());
    let (right, others) = (with_line("out/hosts"), with_line("other/hosts"));
    dir.write("other/hosts", &others);
    dir.write("out/hosts", right.replace("10.0.0.1", "10.6.6.6"));
    host.wait_eq(|| dir.read("out/hosts").unwrap(), right);

    // A deleted list is found by an inspection of this pipeline, which comes after its edit.
    let list = "other/.informlet-owned.other";
    fs::remove_file(dir.path(list)).unwrap();
    host.wait_until("the list", || dir.read(list).is_some());
    host.stop();
    let warned = summaries(&host.logs_with(&[WARNING]), &["pipeline"]);
    assert_eq!(warned, ["dns"]);
}

#[test]
fn a_deleted_folder_comes_back_with_its_list() {
    let (_server, dir) = scripted([holding("a", json!({"file": "right"}))]);
    let host = dir.start(FILES);
    host.wait_ready();
    let list = dir.read(LIST);
    fs::rename(dir.path("out"), dir.path("gone")).unwrap();
    host.wait_eq(|| dir.read("out/file"), Some("right".to_owned()));
    assert_eq!(dir.read(LIST), list);
}

#[test]
fn the_last_of_more_files_than_one_inspection_takes_is_mended() {
    let names = Vec::from_iter((0..7_200).map(|number| format!("{number:04}")));
    let files = names.iter().map(|name| (name.clone(), json!("")));
    let (_server, dir) = scripted([holding("a", Value::Object(files.collect()))]);
    // They are there already, which spares the host a sync of each.
    fs::create_dir(dir.path("out")).unwrap();
    for name in &names {
        fs::write(dir.path("out").join(name), "").unwrap();
    }
    let host = dir.start(FILES);
    host.wait_ready();
    dir.write("out/7199", "junk");
    host.wait_eq(|| dir.read("out/7199").unwrap(), "");
}

#[test]
fn two_hosts_with_other_settings_do_not_fight_and_the_one_that_stays_has_its_way() {
    let (_server, dir) = scripted([node("a", "10.0.0.1")]);
    let start = |domain: &str| {
        let run = format!("run hosts --dir out --set domain={domain}");
        let host = dir.informlet(&run).start();
        host.wait_ready();
        host
    };
    let (stays, goes) = (start("stays"), start("goes"));
    // The list comes back at an inspection, and with `goes` paused that is one of `stays`.
    goes.process().signal(SIGSTOP);
    let list = "out/.informlet-owned.hosts";
    for _ in 0..2 {
        fs::remove_file(dir.path(list)).unwrap();
        stays.wait_until("an inspection", || dir.read(list).is_some());
    }
    assert_eq!(stays.logs_with(&[WARNING]), [] as [Value; 0]);
    goes.kill();
    stays.wait_until("the mend", || hosts(&dir)[0].contains("a.stays"));
}
