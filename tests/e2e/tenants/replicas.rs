//! One replica runs each Pipeline and writes its status, and another takes over.

use informlet_tests::prelude::*;
use informlet_tests::tenants::Install;

use super::lifecycle::{FEED, posting, put, taken, urls};

#[test]
fn one_replica_runs_each_pipeline_and_no_status_is_written_while_nothing_changes() {
    let (install, sink) = (Install::new(), Catalog::start());
    install.configure(&urls(&[&sink]), "");
    let start = |name| install.command().env("POD_NAME", name).start();
    let first = start("first");
    let (team, without_role) = (install.reading_team(), install.team());
    put(&team, "a");
    team.apply("post", posting(&sink.url()));
    team.apply("typo", "{plugin: chnges}");
    without_role.apply("feed", FEED);
    let settle = |replica: &str| {
        let all = [
            (&team, "post", "Running"),
            (&team, "typo", "Refused"),
            (&without_role, "feed", "Waiting"),
        ];
        all.map(|(team, name, reason)| {
            wait_for(&format!("{name} to be {reason} on {replica}"), || {
                let pipeline = team.pipeline(name)?;
                let status = &pipeline["status"];
                let is_settled =
                    status["replica"] == replica && status["conditions"][0]["reason"] == reason;
                is_settled.then(|| pipeline["metadata"]["resourceVersion"].clone())
            })
        })
    };
    let versions = settle("first");

    // Renewals of the heartbeat are the clock.
    let mut renewals = std::collections::BTreeSet::new();
    wait_until("six renewals", || {
        let leases = install
            .cluster
            .get("Lease", &format!("{}/", install.namespace))
            .unwrap();
        let mut leases = leases["items"].as_array().unwrap().iter();
        let heartbeat = leases.find(|it| {
            it["metadata"]["name"]
                .as_str()
                .unwrap()
                .starts_with("first-")
        });
        renewals.insert(heartbeat.unwrap()["spec"]["renewTime"].to_string());
        renewals.len() > 6
    });
    assert_eq!(settle("first"), versions);

    let second = start("second");
    second.wait_until("it to know the Pipelines", || {
        second.status()["pipelines"][2].is_object()
    });
    first.stop();
    put(&team, "b");
    settle("second");
    second.wait_eq(|| taken(&sink), ["added a", "added b"]);
}

#[test]
fn a_standby_runs_nothing_and_takes_over_from_a_replica_that_is_cut_off_or_killed() {
    let (install, sink) = (Install::new(), Catalog::start());
    install.configure(&urls(&[&sink]), "");
    let proxy = Proxy::to(install.cluster.addr());
    let kubeconfig = install.kubeconfig_through(proxy.addr());
    install.dir.write("through-proxy", kubeconfig.to_string());
    let first = install.command().args(["--kubeconfig", "through-proxy"]);
    let first = first.env("POD_NAME", "first").start();
    let team = install.reading_team();
    team.apply("post", posting(&sink.url()));
    team.wait_ready("post");
    let holder_for = |host: &Host| host.status()["pipelines"][0]["holder"].clone();
    let second = install.command().env("POD_NAME", "second").start();
    second.wait_eq(|| holder_for(&second), "first");
    assert_eq!(second.status()["watches"], json!([]));

    proxy.refuse();
    proxy.cut();
    put(&team, "a");
    second.wait_eq(|| team.status("post")["replica"].clone(), "second");
    second.wait_eq(|| taken(&sink), ["added a"]);
    proxy.restore();
    first.wait_eq(|| holder_for(&first), "second");
    assert_eq!(first.status()["watches"], json!([]));

    second.kill();
    install.cluster.delete("ConfigMap", &team.key("a"));
    first.wait_eq(|| team.status("post")["replica"].clone(), "first");
    first.wait_eq(|| taken(&sink).pop(), Some("deleted a".to_owned()));
}
