//! Live edits of `runOn` and `state`, which take a pipeline's queue to another Lease, lock or state.

use informlet_tests::prelude::*;

use super::replicas::{CONFIG, RUN, another_dir, lease, start_replica};
use super::tenancy::{Tenancy, items};
use crate::common::{NONE, feed};

/// A pipeline that posts to `catalog`. `keys` say where it runs.
fn posting(catalog: &Catalog, keys: &str) -> String {
    let (config, url) = (CONFIG.replace("state: cluster", keys), catalog.url());
    format!(
        "{config}    config: {{webhook: hook}}\n    allow: {{http: {{hook: {{url: '{url}'}}}}}}"
    )
}

/// Has `host` post the ConfigMap `gone`, and then fail to post its delete.
fn hold_up_a_delete(catalog: &Catalog, tenancy: &Tenancy, host: &Host) {
    tenancy.apply(config_map("gone", "1"));
    host.wait_record("feed", json!({"name": "gone"}));
    catalog.set_status(503);
    tenancy.delete("ConfigMap", "gone");
    host.wait_log(&["retrying", "gone"]);
}

#[track_caller]
fn assert_the_delete_comes(catalog: &Catalog, host: &Host) {
    catalog.set_status(200);
    host.wait_record("feed", json!({"type": "deleted", "name": "gone"}));
    assert_eq!(host.logs("pipeline started").len(), 1);
}

#[test]
fn edits_that_add_and_drop_a_lease_a_lock_or_a_state_keep_a_delete_that_waits() {
    let tenancy = Tenancy::new();
    let catalog = Catalog::start();
    let config = |keys: &str| posting(&catalog, keys);
    for name in ["kept", "gone", "late"] {
        tenancy.apply(config_map(name, "1"));
    }
    let host = start_replica(&tenancy.dir, &config(""));
    host.wait_eq(|| feed(&host).len(), 3);
    catalog.set_status(503);
    let cached = || host.status()["watches"][0]["objects"].take();
    let delete = |name: &str, left: usize| {
        tenancy.delete("ConfigMap", name);
        host.wait_eq(cached, left);
    };
    let edit = |keys: &str| {
        let replaced = || host.logs("pipeline replaced").len();
        let before = replaced();
        tenancy.dir.write("informlet.yaml", config(keys));
        host.wait_eq(replaced, before + 1);
    };
    delete("gone", 2);
    edit("state: cluster");
    edit("state: {dir: ./state}");
    // With no Lease in use, its heartbeat goes.
    let leases = || items(&tenancy.get("Lease", "").unwrap()["items"]).len();
    host.wait_eq(leases, 1);
    assert_eq!(lease(&tenancy, "informlet-feed")["holderIdentity"], "");
    for keys in ["runOn: leader", "", "state: none"] {
        edit(keys);
    }
    host.wait_log(&["left behind", "informlet state reset feed --state"]);
    // The state in the default folder has never heard of this one.
    tenancy.apply(config_map("unsaved", "1"));
    host.wait_eq(cached, 3);
    delete("unsaved", 2);
    delete("late", 1);
    edit("");
    assert_eq!(host.logs("pipeline started").len(), 1);
    host.stop();

    catalog.set_status(200);
    let next = tenancy.dir.informlet(RUN).start();
    let mut expected = [
        "deleted gone",
        "deleted late",
        "added unsaved",
        "deleted unsaved",
    ];
    expected.sort_unstable();
    let delivered = || {
        let mut all = summaries(&next.records("feed"), &["type", "name"]);
        all.sort_unstable();
        all
    };
    next.wait_eq(delivered, expected);
}

#[test]
fn the_host_that_runs_a_pipeline_moves_it_though_a_standby_sees_the_edit_first() {
    let (tenancy, catalog) = (Tenancy::new(), Catalog::start());
    let folder = |name: &str| format!("state: {{dir: {:?}}}", tenancy.dir.path(name));
    let start = |dir: &Workdir| {
        dir.write("informlet.yaml", posting(&catalog, &folder("first")));
        dir.informlet("run -c informlet.yaml").start()
    };
    let holder = start(&tenancy.dir);
    hold_up_a_delete(&catalog, &tenancy, &holder);
    let standby_dir = another_dir(&tenancy);
    let standby = start(&standby_dir);

    let moves = [
        (folder("first"), "first"),
        ("state: cluster".to_owned(), "cluster"),
        (folder("second"), "second"),
    ];
    for (earlier, (keys, place)) in moves.iter().enumerate() {
        standby_dir.write("informlet.yaml", posting(&catalog, keys));
        standby.wait_until("the edit", || {
            mentions(&standby.pipeline("feed")["placement"].to_string(), &[place])
        });
        tenancy.dir.write("informlet.yaml", posting(&catalog, keys));
        holder.wait_eq(|| holder.logs("pipeline replaced").len(), earlier);
        standby.wait_until("it to wait in the new place", || {
            let status = standby.pipeline("feed");
            match *place {
                "cluster" => status["holder"].is_string(),
                folder => mentions(&status["failing"].to_string(), &[folder]),
            }
        });
    }
    assert_the_delete_comes(&catalog, &holder);
    assert_eq!(standby.logs("pipeline started"), NONE);
}

#[test]
fn a_standby_with_the_same_file_does_not_start_in_the_place_that_the_pipeline_has_left() {
    let (tenancy, catalog) = (Tenancy::new(), Catalog::start());
    tenancy.dir.write("informlet.yaml", posting(&catalog, ""));
    let start = || tenancy.dir.informlet("run -c informlet.yaml").start();
    let holder = start();
    hold_up_a_delete(&catalog, &tenancy, &holder);
    let standby = start();
    standby.wait_log(&["waiting, since", "is locked"]);

    tenancy
        .dir
        .write("informlet.yaml", posting(&catalog, "state: cluster"));
    holder.wait_log(&["pipeline replaced"]);
    standby.wait_until("the holder's name", || {
        standby.pipeline("feed")["holder"].is_string()
    });
    assert_the_delete_comes(&catalog, &holder);
    assert_eq!(standby.logs("pipeline started"), NONE);
}

#[test]
fn a_standby_moves_the_state_of_a_holder_that_has_gone_before_it_followed_the_edit() {
    for (from, to) in [(0, 1), (1, 0), (1, 2)] {
        let (tenancy, catalog) = (Tenancy::new(), Catalog::start());
        let folder = format!("state: {{dir: {:?}}}", tenancy.dir.path("state"));
        let under_lease = format!("runOn: leader\n    {folder}");
        let configs = [&folder, "state: cluster", &under_lease].map(|keys| posting(&catalog, keys));
        let holder = start_replica(&tenancy.dir, &configs[from]);
        hold_up_a_delete(&catalog, &tenancy, &holder);
        let standby_dir = another_dir(&tenancy);
        let standby = start_replica(&standby_dir, &configs[from]);
        standby.wait_until("it to wait", || {
            let status = standby.pipeline("feed");
            status["holder"].is_string() || status["failing"]["state"].is_string()
        });

        let placement = || standby.pipeline("feed")["placement"].take();
        let before = placement();
        standby_dir.write("informlet.yaml", &configs[to]);
        standby.wait_until("the edit", || placement() != before);
        holder.stop();
        standby.wait_log(&["the state has moved"]);
        assert_the_delete_comes(&catalog, &standby);
    }
}

#[test]
fn a_pipeline_keeps_its_queue_while_its_new_lease_names_a_host_that_was_killed() {
    let (tenancy, catalog) = (Tenancy::new(), Catalog::start());
    let host = start_replica(&tenancy.dir, &posting(&catalog, "state: none"));
    hold_up_a_delete(&catalog, &tenancy, &host);
    let other_dir = another_dir(&tenancy);
    let killed = start_replica(&other_dir, CONFIG);
    killed.wait_synced("feed");
    killed.kill();

    tenancy
        .dir
        .write("informlet.yaml", posting(&catalog, "state: cluster"));
    host.wait_log(&["pipeline replaced"]);
    assert_the_delete_comes(&catalog, &host);
}

#[test]
fn a_host_that_moves_late_stops_the_pipeline_that_another_runs_in_the_new_folder() {
    let tenancy = Tenancy::new();
    let config =
        |name: &str| CONFIG.replace("cluster", &format!("{{dir: {:?}}}", tenancy.dir.path(name)));
    let early = start_replica(&tenancy.dir, &config("new"));
    let late_dir = another_dir(&tenancy);
    let late = start_replica(&late_dir, &config("old"));
    early.wait_synced("feed");
    late.wait_synced("feed");

    late_dir.write("informlet.yaml", config("new"));
    late.wait_eq(|| late.status()["watches"].take(), json!([]));
    tenancy.apply(config_map("once", "1"));
    early.wait_record("feed", json!({"name": "once"}));
    assert_eq!(feed(&late), NONE);
}
