//! The commands and flags of everyday use.

use std::fs;
use std::os::unix::fs::MetadataExt;

use informlet_tests::prelude::*;
use informlet_tests::process::SIGINT;

use crate::common::*;

#[test]
fn the_demo_needs_no_cluster_and_leaves_no_files() {
    let dir = Workdir::new();
    let demo = dir
        .run("demo")
        .exits(0)
        .prints(&["hosts", "endpoints", "filter", "node"]);
    assert!(!mentions(&demo.stderr, &["error"]), "{demo}");
    assert_eq!(dir.list("."), ["home"]);
}

#[test]
fn plugin_list_names_each_bundled_plugin() {
    let names = [
        "changes",
        "endpoints",
        "expire",
        "files",
        "filter",
        "generate",
        "hosts",
        "metrics",
        "pods",
        "replicate",
        "rollout",
        "template",
    ];
    // Most of these words also occur in the other columns.
    let table = Workdir::new().run("plugin list").exits(0).stdout;
    let listed = table
        .lines()
        .skip(1)
        .filter_map(|row| row.split(' ').next());
    assert_eq!(Vec::from_iter(listed), names);
}

#[test]
fn validate_needs_no_cluster_and_writes_nothing() {
    let dir = Workdir::new();
    dir.write("informlet.yaml", DNS);
    dir.run("validate -c informlet.yaml").exits(0);
    assert_eq!(dir.list("."), ["home", "informlet.yaml"]);
}

#[test]
fn once_lists_commits_and_exits() {
    let (_server, dir) = scripted([node("b", "10.0.0.2"), node("a", "10.0.0.1")]);
    dir.run("run hosts --dir out --once --set domain=lan")
        .exits(0);
    let text = dir.read("out/hosts").unwrap();
    assert!(text.starts_with('#'), "{text}");
    assert_eq!(
        Vec::from_iter(host_lines(&text).iter().map(|line| line.replace('\t', " "))),
        ["10.0.0.1 a.lan a", "10.0.0.2 b.lan b"]
    );
}

#[test]
fn once_gives_up_at_its_timeout() {
    let (server, dir) = scripted([]);
    server.always(|request| request.lists("Node"), Reply::Hang);
    dir.run("run hosts --dir out --once --timeout 1s")
        .exits(1)
        .complains(&["1s"]);
    assert_eq!(dir.read("out/hosts"), None);
}

#[test]
fn without_dir_files_go_to_stdout() {
    let (_server, dir) = scripted([node("a", "10.0.0.1")]);
    dir.run("run hosts --once")
        .exits(0)
        .prints(&["10.0.0.1\t\ta\n"]);
    assert_eq!(dir.list("."), ["home"]);
}

#[test]
fn a_dry_run_shows_the_diff_and_changes_nothing() {
    let (server, dir) = scripted([node("a", "10.0.0.1")]);
    dir.run("run hosts --dir out --once --dry-run").exits(0);
    assert_eq!(dir.list("."), ["home"]);

    dir.run("run hosts --dir out --once").exits(0);
    server.apply(node("a", "10.0.0.2"));
    let run = dir.run("run hosts --dir out --once --dry-run").exits(0);
    assert!(
        mentions(&run.output(), &["-10.0.0.1", "+10.0.0.2"]),
        "{run}"
    );
    assert_eq!(hosts(&dir), ["10.0.0.1 a"]);
}

#[test]
fn kind_namespace_and_selector_work_as_in_kubectl() {
    let labelled = config_map("shop/b", "").with("metadata.labels.tier", "web");
    let (_server, dir) = scripted([config_map("a", ""), labelled, config_map("shop/c", "")]);
    let names = |args: &str| {
        let records = dir
            .run(&format!("run changes --once {args}"))
            .exits(0)
            .records();
        assert!(records.iter().all(|record| record["pipeline"] == "changes"));
        summaries(&records, &["name"])
    };
    assert_eq!(names("--kind ConfigMap"), ["a"]);
    assert_eq!(names("--kind configmaps -n shop"), ["b", "c"]);
    assert_eq!(names("--kind cm -A"), ["a", "b", "c"]);
    assert_eq!(names("--kind cm -A -l tier=web"), ["b"]);
}

#[test]
fn the_cluster_is_chosen_as_in_kubectl() {
    let (_home, dir) = scripted([node("home", "10.0.0.1")]);
    let other = ScriptedServer::start([node("other", "10.0.0.2")]);
    dir.write("other.json", other.kubeconfig().to_string());
    dir.write(
        "no-default.json",
        other
            .kubeconfig()
            .with("current-context", "gone")
            .to_string(),
    );

    let run = |args: &str| dir.informlet(&format!("run hosts --once {args}"));
    run("").finish().exits(0).prints(&["\thome"]);
    run("")
        .env("KUBECONFIG", "other.json")
        .finish()
        .exits(0)
        .prints(&["\tother"]);
    run("--kubeconfig other.json")
        .env("KUBECONFIG", "absent")
        .finish()
        .exits(0)
        .prints(&["\tother"]);
    run("--kubeconfig no-default.json --context test")
        .finish()
        .exits(0)
        .prints(&["\tother"]);
    run("--context nowhere")
        .finish()
        .exits(2)
        .complains(&["nowhere"]);
}

#[test]
fn relative_paths_and_references_start_at_the_configuration_file() {
    let (_server, dir) = scripted([node("a", "10.0.0.1")]);
    dir.write("etc/plugins/mine.wasm", plugins::bundled("hosts"));
    dir.write("etc/name", "nodes");
    let config = "    config: {file: {fromFile: ./name}, domain: {fromEnv: DOMAIN}}\n";
    dir.write(
        "etc/informlet.yaml",
        DNS.replace("hosts", "./plugins/mine.wasm") + config,
    );
    dir.informlet("run -c etc/informlet.yaml --once")
        .env("DOMAIN", "lan")
        .finish()
        .exits(0);
    assert!(dir.read("etc/out/nodes").unwrap().contains("a.lan"));
}

#[test]
fn a_signal_commits_the_work_in_hand_and_exits_0() {
    let (server, dir) = scripted([]);
    let host = dir.start(&format!("{DNS}    debounce: 1h\n"));
    host.wait_synced("dns");
    server.apply(node("a", "10.0.0.1"));
    host.wait_until("the node to be cached", || {
        host.status()["watches"][0]["objects"] == 1
    });
    host.stop();
    assert_eq!(hosts(&dir), ["10.0.0.1 a"]);

    let host = dir.start(DNS);
    host.wait_synced("dns");
    host.process().signal(SIGINT);
    assert_eq!(host.wait_exit(), Some(0));
}

#[test]
fn a_signal_before_sync_publishes_nothing() {
    let (server, dir) = scripted([node("a", "10.0.0.1"), node("b", "10.0.0.2")]);
    dir.write("out/hosts", "10.0.0.9\t\told\n");
    server.set_page_size(1);
    server.always(|request| request.continues("Node"), Reply::Hang);
    let host = dir.start(DNS);
    host.wait_until("the second page", || {
        !server
            .requests(|request| request.continues("Node"))
            .is_empty()
    });
    host.stop();
    assert_eq!(hosts(&dir), ["10.0.0.9 old"]);
}

#[test]
fn a_slow_first_sync_shows_its_progress() {
    let (server, dir) =
        scripted((0..1000).map(|index| node(&format!("n{index}"), &address(index))));
    server.set_page_size(437);
    server.always(|request| request.continues("Node"), Reply::Hang);
    let host = dir.start(DNS);
    host.wait_until("a log line with the count so far", || {
        host.logs_with(&["437"]).iter().any(|line| {
            let mut fields = line.as_object().unwrap().iter();
            fields.any(|(key, value)| {
                key != "timestamp" && key != "addr" && value.to_string().contains("437")
            })
        })
    });
    assert_eq!(host.status()["ready"], false);
}

#[test]
fn compiled_code_is_kept_privately_and_a_damaged_cache_is_compiled_again() {
    let (_server, dir) = scripted([node("a", "10.0.0.1")]);
    let run = |cache: &str| {
        dir.run(&format!("run hosts --once --cache-dir {cache}"))
            .exits(0)
            .prints(&["10.0.0.1"])
    };
    run("cache");
    assert_eq!(fs::metadata(dir.path("cache")).unwrap().mode() & 0o077, 0);
    let entries = || {
        Vec::from_iter(
            dir.list("cache")
                .iter()
                .map(|name| dir.path("cache").join(name)),
        )
    };
    let entry = entries()
        .into_iter()
        .max_by_key(|path| path.metadata().unwrap().len())
        .unwrap();
    let stamp = || {
        entry
            .metadata()
            .map(|file| (file.ino(), file.len()))
            .unwrap()
    };

    let first = stamp();
    run("cache");
    assert_eq!(stamp(), first, "a warm start compiles nothing");

    // The header stays valid, so only a checksum can tell.
    let mut damaged = fs::read(&entry).unwrap();
    let length = damaged.len();
    damaged[length / 8..length / 2].fill(0xcc);
    fs::write(&entry, &damaged).unwrap();
    run("cache");
    assert!(fs::read(&entry).unwrap() != damaged);

    dir.write("a-file", "");
    run("a-file/unwritable");
}
