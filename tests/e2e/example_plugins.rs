//! The plugins under `examples/`, as `scripts/build-examples` builds them.

use informlet_tests::prelude::*;

use crate::common::*;
use crate::languages::written_in;

/// A folder with the example's sources, its sample, and `NAME.wasm`.
fn example(folder: &str) -> Workdir {
    let name = folder.rsplit('/').next().unwrap();
    let dir = Workdir::new();
    dir.copy(&repository("examples").join(folder), ".");
    dir.write(&format!("{name}.wasm"), plugins::example(name));
    dir
}

#[test]
fn the_crashloop_reporter_is_short_and_works_when_dropped_into_a_running_host() {
    for (language, code) in [
        ("rust", "plugins/crashloop/src/lib.rs"),
        ("go", "go/crashloop/main.go"),
        ("python", "python/crashloop/plugin.py"),
    ] {
        assert!(crate::site::example(code, &[]).lines().count() < 40);
        reports_crashloops(written_in(language, "crashloop"));
    }
}

#[test]
fn each_example_gives_the_same_output_in_every_language() {
    for name in ["crashloop", "foo"] {
        let dir = example(&format!("plugins/{name}"));
        for language in ["rust", "go", "python"] {
            dir.write(&format!("{name}.wasm"), written_in(language, name));
            let args = format!("plugin test {name}.wasm --from sample.yaml --histories 10");
            dir.run(&args).exits(0).prints(&["the output equals"]);
        }
    }
}

fn reports_crashloops(plugin: Vec<u8>) {
    let waiting = json!([{"name": "main", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]);
    let crashing = |name| {
        pod(name, "web", "10.0.0.1", false).with("status.containerStatuses", waiting.clone())
    };
    let (server, dir) = scripted([crashing("a"), pod("b", "web", "10.0.0.2", true)]);
    dir.write("plugins/.keep", "");
    let host = dir.informlet("run --plugin-dir plugins -A").start();
    host.wait_ready();
    dir.write("plugins/crashloop.wasm", plugin);
    let reports = || summaries(&host.records("crashloop"), &["pod", "container"]);
    host.wait_eq(reports, ["default/a main"]);
    server.apply(crashing("b"));
    host.wait_eq(reports, ["default/a main", "default/b main"]);
}

#[test]
fn the_join_follows_a_nodes_zone_and_survives_shaking() {
    let dir = example("plugins/pod-zones");
    dir.run("run -c informlet.yaml --from sample.yaml").exits(0);
    let zones: Value = serde_json::from_str(&dir.read("out/zones.json").unwrap()).unwrap();
    assert_eq!(zones, json!({"shop/web-1": "east", "shop/web-2": "west"}));
    dir.run("plugin test pod-zones.wasm --from sample.yaml --update")
        .exits(0);
}

#[test]
fn the_timer_fires_on_the_fake_clock_and_on_the_real_one() {
    let dir = example("plugins/stuck-pods");
    let saved_after = |time: &str| {
        dir.run(&format!(
            "plugin test stuck-pods.wasm --from sample.yaml --update --advance {time}"
        ))
        .exits(0);
        dir.read("sample.expected").unwrap()
    };
    assert!(!saved_after("4m").contains("shop/slow"));
    let later = saved_after("6m");
    assert!(
        later.contains("shop/slow") && !later.contains("shop/quick"),
        "{later}"
    );

    let (_server, dir) = scripted([object("Pod", "slow").with("status.phase", "Pending")]);
    dir.write("stuck-pods.wasm", plugins::example("stuck-pods"));
    let host = dir.informlet("run stuck-pods.wasm --set seconds=1").start();
    host.wait_record("stuck-pods", json!({"stuck": "default/slow"}));
}

#[test]
fn shaking_catches_the_plugin_that_forgets_deletes_with_the_smallest_history() {
    let dir = example("plugins/forgetful");
    let changes =
        (0..20).map(|index| event("ADDED", node(&format!("extra-{index}"), &address(index))));
    let history = [
        node("kept", "10.0.0.1"),
        node("gone", "10.0.0.2"),
        event("DELETED", node("gone", "10.0.0.2")),
    ];
    dir.write("long.json", json_lines(history.into_iter().chain(changes)));
    let args = "plugin test forgetful.wasm --from long.json --seed 7";
    // Saves the faulty output, so that only the shaking is left to fail.
    dir.run(&format!("{args} --update"));
    let failed = dir.run(args).exits(1);
    assert!(mentions(&failed.output(), &["delete", "gone"]), "{failed}");
    assert!(!mentions(&failed.output(), &["extra-"]), "{failed}");
    assert_eq!(
        dir.run(args).stdout,
        failed.stdout,
        "a seed gives the same history"
    );
}

#[cfg(feature = "release")]
#[test]
fn the_javascript_plugin_runs() {
    let dir = example("javascript");
    let run = dir.informlet("run javascript.wasm --from sample.yaml --dir out");
    let run = run.patience(crate::languages::COMPILE_TIME);
    let records = run.finish().exits(0).records();
    let expected = [
        r#"shop/debug ["shell:1"]"#,
        r#"shop/web ["web:1"]"#,
        r#"shop/web ["web:2"]"#,
        "shop/debug []",
    ];
    let mut reported = summaries(&records, &["pod", "images"]);
    reported[..2].sort();
    assert_eq!(reported, expected);
    assert_eq!(dir.read("out/images.txt").unwrap(), "web:2\n");
    dir.run("plugin test javascript.wasm --from sample.yaml --update --histories 5")
        .exits(0);
}
