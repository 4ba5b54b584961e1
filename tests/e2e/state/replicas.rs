//! `state: cluster`, with only the roles that `informlet rbac` prints.

use std::collections::BTreeSet;

use informlet_tests::prelude::*;

use super::*;
use crate::common::*;
use crate::posting::*;
use crate::production::replicas::start_replica;
use crate::production::tenancy::{Tenancy, items};

/// A tenancy with objects that never change, and a folder from which its replicas run.
fn granted(config: &str) -> (Tenancy, Workdir) {
    let tenancy = Tenancy::new();
    let objects = numbered("settled", 20).chain(numbered("doomed", 6));
    tenancy
        .cluster
        .apply_all(objects.map(|it| tenancy.local(it)));
    tenancy.grant("informlet", config);
    let dir = tenancy.dir_of("informlet");
    (tenancy, dir)
}

fn ready(dir: &Workdir, config: &str) -> Host {
    let host = start_replica(dir, config);
    host.wait_ready();
    host
}

#[test]
fn the_catalog_survives_an_upgrade_while_it_is_down_a_kill_and_a_scale_to_zero() {
    let catalog = Catalog::start();
    let config = posting_to(&catalog) + IN_CLUSTER;
    let (tenancy, dir) = granted(&config);
    let old = ready(&dir, &config);
    wait_equal(&tenancy, &old, &catalog);
    catalog.take_posts();

    // The new replica never sees these objects.
    catalog.set_status(503);
    for number in 0..5 {
        tenancy.delete("ConfigMap", &format!("doomed-{number}"));
    }
    tenancy.apply(config_map("brief", "1"));
    tenancy.delete("ConfigMap", "brief");
    wait_failing(&old, "feed", "grant", &["http.hook", "503"]);
    let new = ready(&dir, &config);
    assert_eq!(new.pipeline("feed")["state"], "standby");
    old.stop();
    wait_failing(&new, "feed", "grant", &["http.hook", "503"]);
    catalog.set_status(200);
    wait_equal(&tenancy, &new, &catalog);
    assert_eq!(catalog.accepted().len(), 7);

    let standby = ready(&dir, &config);
    new.kill();
    tenancy.apply(config_map("unled", "1"));
    wait_equal(&tenancy, &standby, &catalog);

    standby.stop();
    tenancy.delete("ConfigMap", "doomed-5");
    tenancy.apply(config_map("unled", "2"));
    let last = ready(&dir, &config);
    wait_equal(&tenancy, &last, &catalog);
    let mut posted = changes(&catalog.posts());
    posted.retain(|change| change.contains("settled"));
    assert_eq!(posted, NONE, "a takeover posted the inventory again");
}

#[test]
fn a_leader_whose_state_another_host_has_taken_starts_anew_from_it() {
    let catalog = Catalog::start();
    let config = posting_to(&catalog) + IN_CLUSTER;
    let (tenancy, dir) = granted(&config);
    let host = ready(&dir, &config);
    wait_equal(&tenancy, &host, &catalog);
    host.wait_eq(|| saved(&dir), "26 0");
    catalog.take_posts();

    let claim = json!({"metadata": {"annotations": {"informlet.dev/writer": "another"}}});
    let head = tenancy.key("informlet-feed-state");
    tenancy.cluster.patch("Secret", &head, &claim);
    tenancy.delete("ConfigMap", "doomed-0");
    wait_equal(&tenancy, &host, &catalog);
    assert_eq!(host.logs("pipeline started").len(), 2);
    assert_eq!(changes(&catalog.posts()), ["deleted doomed-0 1 relist"]);
}

#[test]
fn a_state_of_several_secrets_is_read_back_and_leaves_none_behind_after_a_reset() {
    let config = FEED.replace("ConfigMap", "ConfigMap, namespaces: ['.']") + IN_CLUSTER;
    let (tenancy, dir) = granted(&config);
    let host = ready(&dir, &config);
    for number in 0..8 {
        let name = format!("large-{}", number % 4);
        let value = noise(600_000);
        tenancy.apply(config_map(&name, &value));
        host.wait_eq(|| feed(&host).len(), 27 + number);
    }
    host.stop();
    let names = || {
        let secrets = tenancy.get("Secret", "").unwrap();
        let name = |secret: &Value| secret["metadata"]["name"].to_string();
        BTreeSet::from_iter(items(&secrets["items"]).iter().map(name))
    };
    assert!(names().len() > 2, "{:?}", names());
    assert_eq!(dir.run(ONCE).exits(0).stdout, "");
    dir.run("state reset feed -c informlet.yaml").exits(0);
    assert_eq!(names(), BTreeSet::new());
}
