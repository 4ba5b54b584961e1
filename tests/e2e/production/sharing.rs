//! Hosts that meet: replicas that share many pipelines, releases in one namespace, and runs that overlap.

use std::collections::BTreeSet;

use informlet_tests::prelude::*;

use super::replicas::{CONFIG, RUN, another_dir, lease, start_replica};
use super::tenancy::{Tenancy, items, text};
use crate::common::{NONE, feed, wait_failing};
use crate::operators::Stage;
use crate::site::example;

const LABEL: &str = "informlet.dev/replicas";

fn running(host: &Host) -> usize {
    let status = host.status();
    let pipelines = items(&status["pipelines"]).iter();
    pipelines.filter(|it| it["state"] == "running").count()
}

#[test]
fn thirty_pipelines_spread_to_a_new_replica_repeat_nothing_and_cost_nothing_at_rest() {
    let stage = Stage::new();
    stage.apply(config_map("web", "1"));
    let keys = "{plugin: changes, watch: [{kind: ConfigMap, namespaces: ['.']}], state: cluster}";
    let pipelines = (0..30).map(|index| format!("  p{index}: {keys}\n"));
    let config = format!("pipelines:\n{}", String::from_iter(pipelines));
    stage.permit(&config);
    let first = start_replica(&stage.home, &config);
    first.wait_eq(|| running(&first), 30);
    let second = stage.home.informlet(RUN).start();
    second.wait_ready();
    second.wait_until("even shares", || {
        assert_eq!(second.get("/readyz").status, 200);
        let counts = [running(&first), running(&second)];
        counts[0] + counts[1] == 30 && counts[0].abs_diff(counts[1]) <= 6
    });
    let metrics = first.get("/metrics").body;
    assert!(metrics.contains("\ninformlet_state_fullness_ratio{"));

    // Each host renews its heartbeat, looks at one of its states less often than that, and opens a watch
    // again now and then.
    second.wait_until("ten renewals with little between them", || {
        let mut requests = stage.requests();
        requests.retain(|it| it.verb != "watch");
        let last = requests[requests.len() - 20..].iter();
        let (renewals, others): (Vec<_>, Vec<_>) = last.partition(|it| it.resource == "leases");
        let names = BTreeSet::from_iter(renewals.iter().map(|it| &it.name));
        let only_look = others
            .iter()
            .all(|it| it.resource == "secrets" && !it.is_write());
        renewals.len() >= 10 && names.len() == 2 && only_look
    });

    first.stop();
    second.wait_eq(|| running(&second), 30);
    stage.apply(config_map("later", "1"));
    second.wait_until("the next change", || second.all_records().len() >= 30);
    assert_eq!(summaries(&second.all_records(), &["name"]), ["later"; 30]);
    assert_eq!(first.all_records().len(), 30);
}

#[test]
fn a_pipeline_that_cannot_start_on_one_replica_goes_to_another_and_stays() {
    let tenancy = Tenancy::new();
    let config = CONFIG.replace("state: cluster", "runOn: leader\n    state: {dir: ./state}");
    tenancy.dir.write("state/feed.state", "not a state");
    let broken = start_replica(&tenancy.dir, &config);
    wait_failing(&broken, "feed", "state", &["feed.state"]);
    let dir = another_dir(&tenancy);
    start_replica(&dir, &config).wait_synced("feed");
    assert_eq!(lease(&tenancy, "informlet-feed")["leaseTransitions"], 2);
}

#[test]
fn two_releases_in_one_namespace_share_nothing_and_their_labels_find_all_of_each() {
    let tenancy = Tenancy::new();
    // What release 1.1 leaves behind.
    tenancy.apply(object("Lease", "informlet-feed"));
    let start = |release: &str| {
        let dir = another_dir(&tenancy);
        let selector = format!("['.'], labelSelector: team={release}");
        dir.write("informlet.yaml", CONFIG.replace("['.']", &selector));
        let host = dir.informlet(RUN).env("INFORMLET_RELEASE", release).start();
        host.wait_synced("feed");
        (host, dir)
    };
    // A run that is not told its release leaves that Lease as it is.
    tenancy.dir.write("informlet.yaml", CONFIG);
    let once = format!("{RUN} --once");
    tenancy.dir.run(&format!("{once} --dry-run")).exits(0);
    tenancy
        .dir
        .run(&once)
        .exits(1)
        .complains(&["1.1", "INFORMLET_RELEASE"]);
    let labelled = tenancy.kubectl(&format!("get lease,secret -o name -l {LABEL}"), "");
    assert_eq!(labelled.exits(0).stdout, "");
    for team in ["a", "b"] {
        tenancy.apply(config_map(team, "1").with("metadata.labels.team", team));
    }
    let ((a, _a_dir), (b, b_dir)) = (start("a"), start("b"));
    b.wait_log(&[
        "warn",
        "informlet-feed",
        "starts empty",
        "INFORMLET_RELEASE=a",
    ]);
    for (host, team) in [(&a, "a"), (&b, "b")] {
        host.wait_eq(|| feed(host), [format!("added {team} initial")]);
    }
    let names = |selector: &str| {
        let found = tenancy.kubectl(&format!("get lease,secret -o name -l {selector}"), "");
        found.exits(0).stdout
    };
    assert_eq!(names(&format!("!{LABEL}")), "");
    let of_a = names(&format!("{LABEL}=a"));
    assert!(mentions(
        &of_a,
        &["/informlet-feed\n", "/informlet-feed-state\n"]
    ));
    a.stop();
    b.stop();

    for command in [&once, &format!("{once} --dry-run")] {
        let refused = tenancy.dir.run(command).exits(1);
        assert_eq!(refused.complains(&["INFORMLET_RELEASE=a"]).stdout, "");
    }
    // In a Pod, this has a state in the cluster too.
    tenancy
        .dir
        .write("informlet.yaml", CONFIG.replace("    state: cluster\n", ""));
    let reset = format!(
        "state reset feed -c informlet.yaml -n {}",
        tenancy.namespace
    );
    tenancy
        .dir
        .run(&reset)
        .exits(1)
        .complains(&["INFORMLET_RELEASE=a"]);
    assert_eq!(names(&format!("{LABEL}=informlet")), "");

    let shown = |release: &str| {
        let show = b_dir.informlet("state show feed -c informlet.yaml -o json");
        let shown = show.env("INFORMLET_RELEASE", release).finish().exits(0);
        shown.records()[0]["location"].take()
    };
    assert_ne!(shown("a"), shown("b"));

    // With the Leases gone, each still finds its own state, whichever comes first.
    tenancy.kubectl("delete lease --all", "").exits(0);
    for team in ["b", "a"] {
        tenancy.delete("ConfigMap", team);
        let (host, _dir) = start(team);
        host.wait_eq(|| feed(&host), [format!("deleted {team} relist")]);
    }
}

#[test]
fn a_run_that_ends_waits_for_the_holder_before_it_lists_or_gives_up_and_names_it() {
    for state in ["cluster", "{dir: ./state}"] {
        let tenancy = Tenancy::new();
        let dir = &tenancy.dir;
        tenancy.apply(config_map("old", "1"));
        dir.write("informlet.yaml", CONFIG.replace("cluster", state));
        let leader = dir.informlet(RUN).env("POD_NAME", "live-0").start();
        leader.wait_record("feed", json!({"name": "old"}));
        let holder = match state {
            "cluster" => "live-0".to_owned(),
            _ => leader.process().id().to_string(),
        };

        let once = || dir.informlet(&format!("{RUN} --once")).spawn();
        let runs = [once(), once()];
        runs.iter().for_each(|run| drop(run.wait_log(&[&holder])));
        dir.run(&format!("{RUN} --once --dry-run")).exits(0);
        let late = dir.run(&format!("{RUN} --once --timeout 5s")).exits(1);
        assert_eq!(late.complains(&["--timeout", &holder]).stdout, "");

        // A list from before this would show the one as deleted and the other as added.
        tenancy.apply(config_map("new", "1"));
        tenancy.delete("ConfigMap", "old");
        leader.wait_eq(|| feed(&leader).len(), 3);
        leader.stop();
        for run in &runs {
            assert_eq!(run.wait_exit(), Some(0));
            assert_eq!(feed(run), NONE);
        }
        let leases = tenancy.get("Lease", "").unwrap();
        let mut holders = items(&leases["items"]).iter();
        assert!(holders.all(|it| text(&it["spec"]["holderIdentity"]).is_empty()));
    }
}

#[test]
fn of_two_hosts_that_overlap_on_an_operator_only_one_makes_each_child() {
    // With the lock of a folder, and with a Lease.
    for keys in ["", "    runOn: leader\n"] {
        let stage = Stage::new();
        stage.add_file("foo.wasm", &plugins::example("foo"));
        stage.permit(&(example("plugins/foo/informlet.yaml", &[]) + keys));
        let first = stage.home.informlet(RUN).start();
        first.wait_synced("foo");
        let second = stage.home.informlet(RUN).start();
        second.wait_until("it to find the first", || {
            let detail = second.pipeline("foo")["detail"].to_string();
            detail.contains("locked") || detail.contains("holds its Lease")
        });
        let make = |name: &str| {
            stage.apply(foo(name, 0));
            wait_until("the child", || stage.get("Deployment", name).is_some());
        };
        (0..10).for_each(|index| make(&format!("web-{index}")));
        assert_eq!(second.pipeline("foo")["calls"], 0);
        assert_eq!(second.status()["watches"], json!([]));
        assert_eq!(second.logs("the pipeline waits for its state"), NONE);
        let redrive = stage.home.run(&format!("redrive --addr {}", second.addr()));
        redrive.exits(1).complains(&["foo", "ask there"]);
        first.stop();
        make("later");
    }
}
