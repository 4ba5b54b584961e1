//! The operators of `examples/plugins`, each under its own least role.

use informlet_tests::plugins::patched;
use informlet_tests::prelude::*;

use super::Stage;
use crate::common::metric;
use crate::languages::{compiled, written_in};
use crate::site::example;

fn run_foo(stage: &Stage, language: &str, more_keys: &str) -> Host {
    stage.add_file("foo.wasm", &written_in(language, "foo"));
    stage.run(&(example("plugins/foo/informlet.yaml", &[]) + more_keys))
}

/// Makes a test of each of the Foo operator's promises, for one language.
macro_rules! foo_tests {
    ($language:ident) => {
        mod $language {
            #[test]
            fn a_foos_deployment_is_made_repaired_and_collected_and_its_status_follows() {
                super::follows_a_foo(stringify!($language));
            }

            #[test]
            fn a_foo_waits_for_someone_elses_deployment_of_its_name_to_go() {
                super::waits_for_the_name(stringify!($language));
            }

            #[test]
            fn at_rest_a_foo_costs_no_write_and_new_code_reconciles_every_one() {
                super::rests_until_replaced(stringify!($language));
            }
        }
    };
}

foo_tests!(rust);
foo_tests!(go);
foo_tests!(python);

fn ready(stage: &Stage, name: &str) -> Value {
    stage.at("Foo", name, "/status/conditions/0")
}

#[test]
fn the_foo_operator_is_about_40_lines_besides_its_types_and_description() {
    let source = example("plugins/foo/src/lib.rs", &[]);
    let operator = &source[source.find("    fn init(").unwrap()..];
    assert!(operator.lines().filter(|line| !line.is_empty()).count() <= 40);
}

fn follows_a_foo(language: &str) {
    let stage = Stage::new();
    let host = run_foo(&stage, language, "");
    stage.apply(foo("web", 1));
    host.wait_eq(|| ready(&stage, "web")["status"].take(), "False");
    let pod = host.wait_for("the Deployment's Pod", || {
        stage.get("Pod", "")?["items"].get(0).cloned()
    });
    let is_ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    let pod = pod["metadata"]["name"].as_str().unwrap();
    stage.edit("Pod", &format!("{pod}/status"), is_ready);
    host.wait_eq(|| stage.at("Foo", "web", "/status/availableReplicas"), 1);
    let described = stage.kubectl("describe foo web", "").exits(0);
    described.prints(&[
        "1 of 1 replicas are available",
        "Created the Deployment",
        "informlet.dev/foo",
    ]);

    // A date that no reconcile would set shows whether the next one moves it.
    let long_ago = ready(&stage, "web").with("lastTransitionTime", "2020-01-01T00:00:00Z");
    stage.edit(
        "Foo",
        "web/status",
        json!({"status": {"conditions": [long_ago]}}),
    );
    stage.apply(foo("web", 0));
    host.wait_eq(|| ready(&stage, "web")["observedGeneration"].take(), 2);
    assert_eq!(
        ready(&stage, "web")["lastTransitionTime"],
        "2020-01-01T00:00:00Z"
    );

    let image = "/spec/template/spec/containers/0/image";
    stage
        .kubectl("set image deploy/web main=other:1", "")
        .exits(0);
    host.wait_eq(|| stage.at("Deployment", "web", image), "app:1");
    stage.edit(
        "Deployment",
        "web",
        json!({"metadata": {"ownerReferences": null}}),
    );
    host.wait_eq(
        || stage.at("Deployment", "web", "/metadata/ownerReferences/0/name"),
        "web",
    );
    stage.delete("Deployment", "web");
    host.wait_eq(|| stage.at("Deployment", "web", image), "app:1");

    stage.delete("Foo", "web");
    host.wait_eq(|| stage.get("Deployment", "web"), None);
    assert_eq!(metric(&host, "foo", "dead_letters"), 0.0);
}

fn waits_for_the_name(language: &str) {
    let stage = Stage::new();
    stage.apply(deployment("web"));
    let host = run_foo(&stage, language, "");
    stage.apply(foo("web", 1));
    host.wait_log(&["not created by this pipeline"]);
    stage.delete("Deployment", "web");
    host.wait_eq(|| ready(&stage, "web")["status"].take(), "False");
}

fn rests_until_replaced(language: &str) {
    let stage = Stage::new();
    let names = ["a", "b", "c"];
    for name in names {
        stage.apply(foo(name, 0));
    }
    let keys = "    resync: 100ms\n    state: {dir: ./state}\n";
    let wait_for_resyncs = |host: &Host| {
        let calls = || host.pipeline("foo")["calls"].as_u64().unwrap();
        let before = calls();
        host.wait_until("some resyncs", || calls() > before + 50);
    };
    let host = run_foo(&stage, language, keys);
    wait_for_resyncs(&host);
    host.stop();
    wait_for_resyncs(&run_foo(&stage, language, keys));
    let mut writes = stage.writes();
    writes.sort();
    let mut expected = vec!["create events".to_owned(); 3];
    expected.extend(names.map(|name| format!("patch deployments {name}")));
    expected.extend(names.map(|name| format!("patch foos/status {name}")));
    assert_eq!(writes, expected);

    let host = run_foo(&stage, language, "");
    let new_code = patched(
        written_in(language, "foo"),
        "replicas are available",
        "replicas can be called",
    );
    stage.add_file("foo.wasm", &compiled(new_code));
    for name in names {
        host.wait_eq(
            || ready(&stage, name)["message"].take(),
            "0 of 0 replicas can be called",
        );
    }
}

#[test]
fn the_janitor_deletes_what_has_expired_and_on_its_timer_what_expires_later() {
    let stage = Stage::new();
    let job = |name: &str, ttl: Value| {
        config_map(name, "").with("metadata.annotations", json!({"example.com/ttl": ttl}))
    };
    stage.apply(job("expired", "0s".into()));
    stage.apply(job("lasting", "1d".into()));
    stage.apply(job("garbled", "soon".into()));
    stage.add_file("janitor.wasm", &plugins::example("janitor"));
    let host = stage.run(&example(
        "plugins/janitor/informlet.yaml",
        &[("Job", "ConfigMap")],
    ));
    stage.apply(job("later", "2s".into()));
    host.wait_eq(|| stage.get("ConfigMap", "later"), None);
    host.wait_log(&["dead letter", "garbled", "example.com/ttl", "1h30m"]);
    assert_eq!(
        stage.writes(),
        ["delete configmaps expired", "delete configmaps later"]
    );
}

#[test]
fn each_operator_gives_its_saved_output_and_survives_shaking() {
    let dir = Workdir::new();
    for name in ["foo", "janitor", "deregister"] {
        dir.copy(&repository("examples/plugins").join(name), name);
        dir.write(&format!("{name}/{name}.wasm"), plugins::example(name));
        dir.run(&format!("validate -c {name}/informlet.yaml"))
            .exits(0);
        dir.run(&format!(
            "plugin test {name}/{name}.wasm --from {name}/sample.yaml --histories 30"
        ))
        .exits(0)
        .prints(&["the output equals", "shaken histories"]);
    }
    for later in ["--advance 1h", "--now 2026-01-01T01:00:00Z"] {
        let args = format!("plugin test janitor/janitor.wasm --from janitor/sample.yaml {later}");
        dir.run(&args)
            .exits(1)
            .prints(&["+deleted Job default/fresh"]);
    }
}
