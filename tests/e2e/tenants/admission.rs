//! Which Pipelines a host takes: by their namespace, by their number, and only with `tenants`.

use informlet_tests::prelude::*;
use informlet_tests::tenants::Install;

use super::lifecycle::{FEED, posting, put, taken, urls};

#[test]
fn a_label_that_is_taken_away_stops_the_flow_and_loses_nothing() {
    let (install, sink) = (Install::new(), Catalog::start());
    let host = install.start(&urls(&[&sink]), "");
    let team = install.reading_team();
    put(&team, "a");
    team.apply("post", posting(&sink.url()));
    team.wait_ready("post");

    team.set_admitted(false);
    team.wait_not_ready("post", &["NotATenant", &install.selector()]);
    assert_eq!(host.status()["pipelines"], json!([]));
    assert_eq!(host.status()["watches"], json!([]));
    put(&team, "b");

    team.set_admitted(true);
    team.wait_ready("post");
    host.wait_eq(|| taken(&sink), ["added a", "added b"]);
}

#[test]
fn the_hosts_own_namespace_is_never_a_tenant() {
    let install = Install::new();
    let own = install.team_named(&install.namespace);
    own.allow("list watch", "configmaps");
    let team = install.reading_team();
    let host = install.start("", "");
    own.apply("feed", FEED);
    team.apply("feed", FEED);
    team.wait_ready("feed");
    // Another test's install may be the first to answer.
    own.wait_not_ready("feed", &["NotATenant"]);
    let pipelines = host.status()["pipelines"].take();
    assert_eq!(
        summaries(pipelines.as_array().unwrap(), &["name"]),
        [team.key("feed")]
    );
}

#[test]
fn only_the_oldest_pipelines_of_a_namespace_run() {
    let install = Install::new();
    let _host = install.start("limits: {pipelines: 2}", "");
    let (team, neighbour) = (install.reading_team(), install.reading_team());
    for name in ["a", "b", "c"] {
        team.apply(name, FEED);
    }
    neighbour.apply("d", FEED);
    team.wait_not_ready("c", &["TooMany", "2 Pipelines"]);
    team.wait_ready("b");
    neighbour.wait_ready("d");

    team.delete("a");
    team.wait_ready("c");
}

#[test]
fn tenants_can_be_added_to_a_running_host_and_removed() {
    let install = Install::new();
    let team = install.reading_team();
    team.apply("feed", FEED);
    install.configure("", "");
    let with_tenants = install.dir.read("informlet.yaml").unwrap();
    install.dir.write("informlet.yaml", "pipelines: {}");
    let host = install.replica();
    host.wait_ready();
    assert_eq!(host.status()["pipelines"], json!([]));

    install.dir.write("informlet.yaml", with_tenants);
    team.wait_ready("feed");
    install.dir.write("informlet.yaml", "pipelines: {}");
    team.wait_not_ready("feed", &["no longer runs Pipelines"]);
    assert_eq!(host.status()["watches"], json!([]));
}

#[test]
fn a_host_that_may_not_watch_pipelines_says_so_and_stays_ready() {
    let install = Install::new();
    install
        .dir
        .write("informlet.yaml", "tenants: {namespaceSelector: nobody}");
    let host = install.replica();
    host.wait_ready();
    host.wait_until("a warning", || {
        mentions(
            &host.status()["warnings"].to_string(),
            &["cannot watch pipelines", "403", "informlet rbac"],
        )
    });
    assert!(
        host.get("/metrics")
            .body
            .contains("informlet_tenants_unwatched 1")
    );

    install.configure("", "");
    host.wait_eq(|| host.status()["warnings"].clone(), json!([]));
}
