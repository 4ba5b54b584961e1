//! Plugins and settings that change under a running host.

use std::fs;
use std::os::unix::fs::symlink;

use informlet_tests::plugins::bundled;
use informlet_tests::prelude::*;
use informlet_tests::process::SIGHUP;

use crate::common::*;

/// Runs `feed` from a configuration file, beside the folder `plugins`.
fn start(dir: &Workdir, more: &str) -> Host {
    dir.write("informlet.yaml", format!("{FEED}{more}"));
    fs::create_dir_all(dir.path("plugins")).unwrap();
    let host = dir
        .informlet("run -c informlet.yaml --plugin-dir plugins --dir out -A")
        .start();
    host.wait_ready();
    host
}

#[track_caller]
fn wait_replaced(host: &Host, pipeline: &str, times: usize) {
    host.wait_eq(|| logs_of(host, pipeline, "pipeline replaced").len(), times);
}

#[track_caller]
fn assert_feed_undisturbed(server: &ScriptedServer, host: &Host) {
    barrier(server, host, "end");
    let mut events = feed(host);
    events.sort();
    assert!(
        events.windows(2).all(|pair| pair[0] != pair[1]),
        "{events:?}"
    );
    assert_eq!(logs_of(host, "feed", "pipeline replaced"), [] as [Value; 0]);
    assert_eq!(server.lists("ConfigMap"), 1);
}

/// The same plugin in other bytes: it has one more custom section.
fn rebuilt(plugin: &str) -> Vec<u8> {
    [bundled(plugin), b"\0\x02\x01x".to_vec()].concat()
}

#[test]
fn a_plugin_is_added_edited_replaced_and_removed_with_no_restart() {
    let (server, dir) = scripted([node("a", "10.0.0.1"), config_map("c", "")]);
    let host = start(&dir, "");
    let lines = |file: &str| {
        dir.read(&format!("out/dns/{file}"))
            .map(|text| host_lines(&text))
    };

    dir.write("plugins/dns.wasm", bundled("hosts"));
    host.wait_eq(|| lines("hosts").unwrap_or_default(), ["10.0.0.1 a"]);
    dir.write("plugins/dns.yaml", "config: {file: nodes}");
    host.wait_eq(|| lines("nodes").unwrap_or_default(), ["10.0.0.1 a"]);
    host.wait_eq(|| lines("hosts"), None);

    dir.write("plugins/dns.wasm", rebuilt("hosts"));
    wait_replaced(&host, "dns", 2);
    server.apply(node("a", "10.0.0.2"));
    host.wait_eq(|| lines("nodes").unwrap(), ["10.0.0.2 a"]);
    assert_eq!(
        server.lists("Node"),
        1,
        "each new instance starts from the warm cache"
    );

    fs::remove_file(dir.path("plugins/dns.yaml"))
        .and(fs::remove_file(dir.path("plugins/dns.wasm")))
        .unwrap();
    host.wait_eq(
        || (host.pipeline("dns"), server.open_watches("Node")),
        (Value::Null, 0),
    );
    assert!(
        lines("nodes").or(lines("hosts")).is_some(),
        "a removed pipeline leaves its files"
    );
    assert_feed_undisturbed(&server, &host);
}

#[test]
fn a_pipeline_is_added_to_and_removed_from_the_configuration_file() {
    let (server, dir) = scripted([node("a", "10.0.0.1"), config_map("c", "")]);
    let host = start(&dir, "");
    dir.write(
        "informlet.yaml",
        format!("{FEED}  dns: {{plugin: hosts, allow: {{dir: ./out}}}}\n"),
    );
    host.wait_eq(|| hosts(&dir), ["10.0.0.1 a"]);
    dir.write(
        "informlet.yaml",
        format!("# only a comment is new for feed\n{FEED}"),
    );
    host.wait_log(&["pipeline removed", "dns"]);
    assert_feed_undisturbed(&server, &host);
}

#[test]
fn a_config_maps_symlink_swap_is_noticed() {
    let (_server, dir) = scripted([node("a", "10.0.0.1")]);
    // As the kubelet does it: the visible names point through `..data`, which is swapped.
    let publish = |version: &str| {
        dir.write(&format!("plugins/..{version}/dns.wasm"), bundled("hosts"));
        dir.write(
            &format!("plugins/..{version}/dns.yaml"),
            format!("config: {{domain: {version}}}"),
        );
        symlink(format!("..{version}"), dir.path("plugins/..data_tmp")).unwrap();
        fs::rename(dir.path("plugins/..data_tmp"), dir.path("plugins/..data")).unwrap();
    };
    publish("one");
    for name in ["dns.wasm", "dns.yaml"] {
        symlink(format!("..data/{name}"), dir.path("plugins").join(name)).unwrap();
    }
    let host = start(&dir, "");
    assert!(dir.read("out/dns/hosts").unwrap().contains("a.one"));
    publish("two");
    fs::remove_dir_all(dir.path("plugins/..one")).unwrap();
    host.wait_until("the new settings", || {
        dir.read("out/dns/hosts").unwrap().contains("a.two")
    });
    assert_eq!(host.status()["pipelines"].as_array().unwrap().len(), 2);
}

#[test]
fn a_replacement_under_churn_misses_no_event_and_repeats_no_record() {
    let (server, dir) = scripted((0..300).map(|index| config_map(&format!("old-{index}"), "")));
    dir.write("plugins/copy.wasm", bundled("changes"));
    dir.write("plugins/copy.yaml", "watch: [{kind: ConfigMap}]");
    let host = start(&dir, "");

    let mut round = 0;
    for (times, plugin) in [(1, rebuilt("changes")), (2, bundled("changes"))] {
        dir.write("plugins/copy.wasm", plugin);
        host.wait_until("the replacement", || {
            round += 1;
            server.apply_all([
                config_map(&format!("new-{round}"), ""),
                config_map("old-0", &round.to_string()),
            ]);
            server.delete("ConfigMap", &format!("default/new-{round}"));
            logs_of(&host, "copy", "pipeline replaced").len() == times
        });
    }
    barrier(&server, &host, "end");
    host.wait_record("copy", json!({"name": "end"}));
    let sorted = |pipeline| {
        let mut records = summaries(&host.records(pipeline), &["name", "type", "object"]);
        records.sort();
        records
    };
    host.wait_eq(|| sorted("copy"), sorted("feed"));
    assert_eq!(server.lists("ConfigMap"), 1);
}

#[test]
fn a_replacement_never_publishes_a_partial_file() {
    let (_server, dir) =
        scripted((0..3000).map(|index| node(&format!("n{index}"), &address(index))));
    dir.write("plugins/dns.wasm", bundled("hosts"));
    let host = start(&dir, "");
    dir.write("plugins/dns.yaml", "config: {domain: lan}");
    host.wait_until("the new file", || {
        let text = dir.read("out/dns/hosts").unwrap();
        assert_eq!(host_lines(&text).len(), 3000);
        text.contains("n0.lan")
    });
    host.stop();
    assert_eq!(logs_of(&host, "dns", "wrote file").len(), 2);
}

#[test]
fn needing_more_fields_costs_one_list_and_no_update() {
    let labelled =
        |name: &str, value: &str| secret(name, value).with("metadata.labels.tier", "web");
    let settings =
        |fields: &str| format!("plugin: changes\nwatch: [{{kind: Secret, fields: [{fields}]}}]");
    let (server, dir) = scripted([labelled("a", "1"), labelled("b", "1")]);
    dir.write("plugins/wide.yaml", settings("data"));
    let neighbour = "  narrow: {plugin: changes, watch: [{kind: Secret, fields: [data]}], allow: {secrets: redacted}}\n";
    let host = start(
        &dir,
        &format!("{neighbour}dropIns: {{wide: {{allow: {{secrets: redacted}}}}}}\n"),
    );

    dir.write("plugins/wide.yaml", settings("data, metadata.labels"));
    wait_replaced(&host, "wide", 1);
    host.wait_eq(|| server.lists("Secret"), 2);
    server.wait_watched("Secret");
    server.apply(labelled("a", "2"));
    let update = host.wait_record("wide", json!({"type": "updated"}));
    assert_eq!(update["object"]["metadata"]["labels"]["tier"], "web");
    for pipeline in ["wide", "narrow"] {
        host.wait_eq(
            || summaries(&host.records(pipeline), &["type", "name"]),
            ["added a", "added b", "updated a"],
        );
    }
    assert_eq!(server.lists("Secret"), 2);
}

#[test]
fn the_old_instance_runs_until_the_new_one_is_ready() {
    let (server, dir) = scripted([]);
    dir.write(
        "plugins/slow.yaml",
        "plugin: changes\nwatch: [{kind: ConfigMap}]",
    );
    let host = start(&dir, "");
    server.always(
        |request| request.lists("Node"),
        Reply::Failure(500, "InternalError", "not yet"),
    );
    dir.write(
        "plugins/slow.yaml",
        "plugin: changes\nwatch: [{kind: ConfigMap}, {kind: Node}]",
    );
    host.wait_until("the new watch to be tried", || server.lists("Node") > 0);
    server.apply_all([config_map("meanwhile", ""), node("n", "10.0.0.1")]);
    host.wait_record("slow", json!({"name": "meanwhile"}));
    server.heal();
    host.wait_eq(
        || summaries(&host.records("slow"), &["type", "name"]),
        ["added meanwhile", "added n"],
    );
}

#[test]
fn a_bad_replacement_is_reported_and_the_old_one_keeps_running() {
    let (server, dir) = scripted([config_map("c", "")]);
    let plugin = bundled("hosts");
    dir.write("plugins/dns.wasm", &plugin);
    dir.write("plugins/dns.yaml", "{}");
    let host = start(&dir, "");

    let faults: [(&str, &[u8], &str); 6] = [
        ("plugins/dns.wasm", &plugin[..plugin.len() / 2], "dns.wasm"),
        ("plugins/dns.wasm", &bundled("filter"), "is a filter"),
        ("plugins/dns.yaml", b"config: {domian: lan}", "domian"),
        ("plugins/dns.yaml", b"config: {unclosed", "dns.yaml"),
        ("plugins/dns.yaml", b"watch: [{kind: Gizmo}]", "Gizmo"),
        ("informlet.yaml", b"pipelnes: {}", "pipelnes"),
    ];
    for (index, (path, content, cause)) in faults.into_iter().enumerate() {
        let good = fs::read(dir.path(path)).unwrap();
        let reports = host.logs_with(&[cause]).len();
        dir.write(path, content);
        host.wait_until(&format!("a report of {cause}"), || {
            host.logs_with(&[cause]).len() > reports
        });
        server.apply(node("a", &address(index)));
        host.wait_eq(
            || host_lines(&dir.read("out/dns/hosts").unwrap()),
            [format!("{} a", address(index))],
        );
        dir.write(path, good);
    }
    assert_feed_undisturbed(&server, &host);
}

#[test]
fn a_withdrawn_grant_goes_at_once_though_the_replacement_is_refused() {
    let (server, dir) = scripted([node("a", "10.0.0.1")]);
    dir.write(
        "plugins/spy.yaml",
        "plugin: changes\nwatch: [{kind: Secret}]",
    );
    let dns = "  dns: {plugin: hosts, allow: {dir: ./out}}\n";
    let nodes = "  nodes: {plugin: changes, watch: [{kind: Node}]}\n";
    let host = start(
        &dir,
        &format!("{nodes}{dns}dropIns: {{spy: {{allow: {{secrets: values}}}}}}\n"),
    );
    server.wait_watched("Secret");

    dir.write(
        "informlet.yaml",
        format!("{FEED}{nodes}  dns: {{plugin: hosts}}\n"),
    );
    for pipeline in ["dns", "spy"] {
        host.wait_until("the pipeline to stop", || {
            matches!(
                host.pipeline(pipeline)["state"].as_str(),
                None | Some("stopped")
            )
        });
    }
    host.wait_eq(|| server.open_watches("Secret"), 0);
    server.apply_all([secret("password", "hunter2"), node("b", "10.0.0.2")]);
    host.wait_record("nodes", json!({"name": "b"}));
    host.stop();
    assert_eq!(hosts(&dir), ["10.0.0.1 a"]);
    assert_eq!(host.records("spy"), [] as [Value; 0]);
}

fn filtered(expression: &str) -> String {
    format!("    filters: [{{plugin: filter, config: {{includes: ['{expression}']}}}}]\n")
}

#[test]
fn an_object_that_enters_an_edited_filter_is_not_initial() {
    let (_server, dir) = scripted([config_map("a", ""), config_map("b", "")]);
    let host = start(&dir, &filtered(r#".metadata.name == "a""#));
    dir.write(
        "informlet.yaml",
        FEED.to_owned() + &filtered(r#".metadata.name == "b""#),
    );
    host.wait_eq(
        || feed(&host),
        ["added a initial", "deleted a filter", "added b filter"],
    );
}

#[test]
fn a_filter_that_loops_on_every_object_can_be_replaced() {
    let (_server, dir) = scripted((0..1000).map(|index| config_map(&format!("c{index}"), "")));
    let looping = filtered("0 | until(. < 0; . + 1)");
    let host = dir.start(&format!("{FEED}{looping}    limits: {{timeout: 2s}}\n"));
    host.wait_log(&["plugin trapped"]);
    dir.write("informlet.yaml", FEED);
    host.wait_ready();
    host.wait_eq(|| host.records("feed").len(), 1000);
}

#[test]
fn a_refused_configuration_file_shows_in_status_and_metrics_until_it_is_mended() {
    let (_server, dir) = scripted([]);
    let host = start(&dir, "");
    let refused = || {
        let mut samples = samples(&host.get("/metrics").body).into_iter();
        let gauge = samples
            .find(|sample| sample.name == "informlet_config_refused" && sample.labels.is_empty());
        gauge.map(|gauge| gauge.value)
    };
    dir.write("informlet.yaml", format!("{FEED}pipelins: x"));
    host.wait_eq(refused, Some(1.0));
    dir.run(&format!("status --addr {}", host.addr()))
        .prints(&["refused", "pipelins", "running"]);
    dir.write("informlet.yaml", FEED);
    host.wait_eq(refused, Some(0.0));
}

#[test]
fn objects_on_which_a_filter_loops_hold_up_no_other() {
    let (server, dir) = scripted((0..6).map(|index| config_map(&format!("bad{index}"), "")));
    let looping =
        filtered(r#"if .metadata.name == "good" then true else 0 | until(. < 0; . + 1) end"#);
    let host = dir.start(&format!("{FEED}{looping}    limits: {{timeout: 1s}}\n"));
    host.wait_ready();
    barrier(&server, &host, "good");
    // Their retries alone would go on for some ninety traps.
    let traps = host.logs("plugin trapped").len();
    assert!(traps < 40, "{traps}");
}

#[test]
fn sighup_reads_the_configuration_again_and_tries_what_was_refused() {
    let (server, dir) = scripted([node("a", "10.0.0.1")]);
    // This file is in the way of the pipeline's folder, and is none that the host follows.
    dir.write("out/dns", "");
    dir.write("plugins/dns.yaml", "plugin: hosts");
    let host = start(&dir, "");
    host.wait_log(&["the pipeline is refused", "dns"]);
    fs::remove_file(dir.path("out/dns")).unwrap();
    host.process().signal(SIGHUP);
    host.wait_synced("dns");
    assert_eq!(
        host_lines(&dir.read("out/dns/hosts").unwrap()),
        ["10.0.0.1 a"]
    );
    assert_feed_undisturbed(&server, &host);
    host.stop();
}

#[test]
fn sighup_does_not_end_a_host_that_has_no_file_to_read() {
    let (server, dir) = scripted([]);
    let host = dir.informlet("run changes --kind ConfigMap").start();
    host.wait_ready();
    host.process().signal(SIGHUP);
    host.wait_log(&["SIGHUP is ignored"]);
    server.apply(config_map("a", ""));
    host.wait_record("changes", json!({"name": "a"}));
    host.stop();
}

#[test]
fn sighup_ends_a_run_that_has_an_end() {
    let (server, dir) = scripted([]);
    server.always(
        |request| request.lists("Pod"),
        Reply::Failure(503, "Unavailable", "no"),
    );
    let mut run = dir.informlet("run changes --kind Pod --once");
    // The tests themselves may run under nohup.
    // SAFETY: `signal` is async-signal-safe, and touches no memory.
    unsafe {
        std::os::unix::process::CommandExt::pre_exec(&mut run.0, || {
            libc::signal(SIGHUP, libc::SIG_DFL);
            Ok(())
        });
    }
    let run = run.spawn();
    run.wait_log(&["watch failed"]);
    run.process().signal(SIGHUP);
    assert_eq!(run.wait_exit(), None);
}
