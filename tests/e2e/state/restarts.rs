//! A restart is a relist.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use informlet_tests::catalog::Answer;
use informlet_tests::cluster::ADMIN;
use informlet_tests::prelude::*;

use super::*;
use crate::common::*;
use crate::posting::*;
use crate::site::{NAMESPACE, Site};

const NAMES: [&str; 4] = ["changed", "deleted", "recreated", "same"];

/// What follows from [`change_each`].
const DIFFERENCE: [&str; 5] = [
    "updated changed 1>2 relist",
    "deleted deleted 1 relist",
    "added new 1 relist",
    "deleted recreated 1 relist",
    "added recreated 1 relist",
];

fn filled_site() -> Site {
    let site = Site::new();
    for name in NAMES {
        site.apply(config_map(name, "1"));
    }
    site
}

fn change_each(site: &Site) {
    site.apply(config_map("changed", "2"));
    site.delete("ConfigMap", "deleted");
    site.delete("ConfigMap", "recreated");
    site.apply(config_map("recreated", "1"));
    site.apply(config_map("new", "1"));
    site.apply(config_map("same", "1").with("metadata.labels.unwatched", "yes"));
}

#[test]
fn after_a_stop_exactly_what_changed_is_delivered_with_its_old_state() {
    for state in [IN_FOLDER, IN_CLUSTER] {
        let (site, catalog) = (filled_site(), Catalog::start());
        let config = posting_to(&catalog) + state;
        let host = site.start(&config);
        wait_equal(&site, &host, &catalog);
        host.stop();
        assert_eq!(
            changes(&catalog.take_posts()),
            NAMES.map(|name| format!("added {name} 1 initial"))
        );

        change_each(&site);
        let host = site.start(&config);
        wait_equal(&site, &host, &catalog);
        host.stop();
        assert_eq!(changes(&catalog.take_posts()), DIFFERENCE);
        assert_eq!(host.all_records().len(), DIFFERENCE.len());

        let host = site.start(&config);
        wait_idle(&host);
        host.stop();
        assert_eq!(changes(&catalog.posts()), NONE);
    }
}

#[test]
fn after_a_kill_the_same_comes_and_a_repeat_has_the_same_id() {
    let (site, catalog) = (filled_site(), Catalog::start());
    let config = posting_to(&catalog) + IN_FOLDER;
    let host = site.start(&config);
    host.wait_eq(|| saved(&site.dir), "4 0");
    catalog.take_posts();
    catalog.set_answer(Answer::AcceptInSilence);
    site.apply(config_map("unanswered", "1"));
    let first_try = host.wait_for("the request", || catalog.take_posts().pop());
    host.kill();

    change_each(&site);
    catalog.set_answer(Answer::Accept);
    let host = site.start(&config);
    wait_equal(&site, &host, &catalog);
    let posts = catalog.posts();
    assert_eq!(
        changes(&posts),
        [&DIFFERENCE[..], &["added unanswered 1 live"]].concat()
    );
    let repeats = posts.iter().filter(|post| post.id == first_try.id);
    let repeats = Vec::from_iter(repeats.map(|post| &post.record));
    assert_eq!(repeats, [&first_try.record]);
}

#[test]
fn an_event_of_a_relist_keeps_its_id_across_a_kill() {
    let (site, catalog) = (filled_site(), Catalog::start());
    let config = posting_to(&catalog) + IN_FOLDER;
    site.dir.write("informlet.yaml", &config);
    site.dir.run(ONCE).exits(0);
    catalog.take_posts();
    site.delete("ConfigMap", "deleted");

    catalog.set_answer(Answer::AcceptInSilence);
    let ids = [(); 2].map(|()| {
        let host = site.dir.start(&config);
        let post = host.wait_for("the request", || catalog.take_posts().pop());
        host.kill();
        assert_eq!(change(&post.record), "deleted deleted 1 relist");
        post.id
    });
    assert_eq!(ids[0], ids[1]);
}

#[test]
fn an_object_that_was_offered_and_went_while_the_host_was_dead_gets_its_delete() {
    let (site, catalog) = (Site::new(), Catalog::start());
    let config = posting_to(&catalog) + IN_FOLDER;
    let host = site.start(&config);
    catalog.set_answer(Answer::AcceptInSilence);
    site.apply(config_map("brief", "1"));
    host.wait_eq(|| catalog.objects().len(), 1);
    host.kill();

    site.delete("ConfigMap", "brief");
    catalog.set_answer(Answer::Accept);
    let host = site.start(&config);
    wait_equal(&site, &host, &catalog);
    let last = changes(&catalog.posts()).pop().unwrap();
    assert_eq!(last, "deleted brief 1 relist");
}

#[test]
fn a_stop_saves_each_state_that_is_retrying_or_dead_and_it_keeps_its_cause() {
    let (site, catalog) = (Site::new(), Catalog::start());
    let config = posting_to(&catalog) + IN_FOLDER;
    let host = site.start(&config);
    catalog.set_rule(|_, record| match record["name"].as_str() {
        Some("dead") => Answer::Refuse(400),
        _ => Answer::Refuse(503),
    });
    site.apply(config_map("dead", "1"));
    for value in ["1", "2", "3"] {
        site.apply(config_map("retrying", value));
    }
    site.delete("ConfigMap", "retrying");
    host.wait_eq(|| host.pipeline("feed")["queued"].take(), 3);
    host.stop();
    assert_eq!(host.wait_log(&["saved the changes"])["changes"], 5);
    assert_eq!(saved(&site.dir), "0 5");

    catalog.set_answer(Answer::Accept);
    let host = site.start(&config);
    wait_equal(&site, &host, &catalog);
    assert_eq!(
        changes(&catalog.accepted()),
        [
            "added dead 1 live",
            "added retrying 1 live",
            "updated retrying 1>2 live",
            "updated retrying 2>3 live",
            "deleted retrying 3 live",
        ]
    );
}

#[test]
fn each_run_with_once_reports_what_changed_since_the_last_and_a_dry_run_saves_nothing() {
    for state in [IN_FOLDER, IN_CLUSTER] {
        let (site, catalog) = (filled_site(), Catalog::start());
        let dir = &site.dir;
        dir.write("informlet.yaml", posting_to(&catalog) + state);
        dir.run(&format!("{ONCE} --dry-run")).exits(0);
        dir.run("state show feed -c informlet.yaml")
            .exits(1)
            .complains(&["nothing is saved"]);
        dir.run(ONCE).exits(0);
        assert_eq!(catalog.take_posts().len(), NAMES.len());

        change_each(&site);
        let mut previewed = dir.run(&format!("{ONCE} --dry-run")).exits(0).records();
        previewed.retain(|record| record["effect"].is_null());
        assert_eq!(previewed.len(), DIFFERENCE.len());
        dir.run(ONCE).exits(0);
        assert_eq!(changes(&catalog.take_posts()), DIFFERENCE);
        assert_eq!(dir.run(ONCE).exits(0).stdout, "");

        dir.run("state reset feed -c informlet.yaml").exits(0);
        dir.run(ONCE).exits(0);
        assert_eq!(changes(&catalog.posts())[0], "added changed 2 initial");
    }
}

#[test]
fn two_files_are_compared_as_two_lists_are() {
    let site = filled_site();
    let run = || {
        let list = site.get("ConfigMap", "").unwrap();
        site.dir.write("list.json", list.to_string());
        site.dir.write(
            "informlet.yaml",
            FEED.replace("ConfigMap", "ConfigMap, fields: [data]") + IN_FOLDER,
        );
        let run = site.dir.run("run -c informlet.yaml --from list.json");
        let mut records = run.exits(0).records();
        records.sort_by_key(|record| record["name"].to_string());
        Vec::from_iter(records.iter().map(change))
    };
    assert_eq!(run().len(), NAMES.len());
    change_each(&site);
    assert_eq!(run(), DIFFERENCE);
    assert_eq!(run(), NONE);
}

#[test]
fn a_request_that_was_only_printed_is_still_sent_by_a_later_run() {
    let (dir, catalog) = (Workdir::new(), Catalog::start());
    dir.write("informlet.yaml", posting_to(&catalog) + IN_FOLDER);
    let compare = "run -c informlet.yaml --from a.json";
    for (value, sent) in [("1", "added a 1 initial"), ("2", "updated a 1>2 relist")] {
        dir.write("a.json", config_map("a", value).to_string());
        let printed = dir.run(compare).exits(0).prints(&[r#""effect":"http""#]);
        printed.complains(&["only printed", "not saved", "--live-effects"]);
        dir.run(&format!("{compare} --live-effects")).exits(0);
        assert_eq!(changes(&catalog.take_posts()), [sent]);
        assert_eq!(dir.run(compare).exits(0).stdout, "");
    }
}

#[test]
fn the_flag_gives_one_pipeline_a_private_folder_and_its_files_are_rebuilt_by_a_replay() {
    let (server, dir) = scripted([node("a", "10.0.0.1"), node("b", "10.0.0.2")]);
    let run = || dir.run("run hosts --dir out --state saved --once").exits(0);
    run();
    server.delete("Node", "b");
    fs::remove_dir_all(dir.path("out")).unwrap();
    run();
    assert_eq!(hosts(&dir), ["10.0.0.1 a"]);

    let mode = |path| fs::metadata(dir.path(path)).unwrap().permissions().mode() & 0o777;
    assert_eq!([mode("saved"), mode("saved/hosts.state")], [0o700, 0o600]);
    dir.run("state show hosts --state saved")
        .exits(0)
        .prints(&["version 3", "Node"]);

    // As a restore from a backup may leave it.
    fs::set_permissions(
        dir.path("saved/hosts.state"),
        fs::Permissions::from_mode(0o644),
    )
    .unwrap();
    run();
    assert_eq!(mode("saved/hosts.state"), 0o600);
}

#[test]
fn other_fields_selectors_and_filters_across_a_restart_act_as_in_a_replacement() {
    let labelled = |name, tier| config_map(name, "1").with("metadata.labels.tier", tier);
    let (server, dir) = scripted([labelled("a", "web"), labelled("b", "db")]);
    let run = |watch: &str, more: &str| {
        let config = FEED.replace("ConfigMap", &format!("ConfigMap, {watch}"));
        dir.write("informlet.yaml", config + IN_FOLDER + more);
        let records = dir.run(ONCE).exits(0).records();
        Vec::from_iter(records.iter().map(change))
    };
    let (narrow, wide) = ("fields: [data]", "fields: [data, metadata.labels]");
    assert_eq!(run(narrow, "").len(), 2);
    assert_eq!(run(wide, ""), NONE);
    server.apply(labelled("a", "web").with("data.value", "2"));
    assert_eq!(run(narrow, ""), ["updated a 1>2 relist"]);

    let only_web = "fields: [data], labelSelector: tier=web";
    assert_eq!(run(only_web, ""), ["deleted b 1 filter"]);
    assert_eq!(run(narrow, ""), ["added b 1 filter"]);
    let filter = "    filters: [{plugin: filter, config: {excludes: ['.data.value == \"2\"']}}]\n";
    assert_eq!(run(narrow, filter), ["deleted a 2 filter"]);
    assert_eq!(run(narrow, ""), ["added a 2 filter"]);
}

#[test]
fn a_state_that_is_added_to_a_running_pipeline_starts_from_what_it_has_delivered() {
    let (server, dir) = scripted([config_map("a", "1"), config_map("b", "1")]);
    let host = dir.start(FEED);
    host.wait_synced("feed");
    dir.write("informlet.yaml", format!("{FEED}{IN_FOLDER}"));
    host.wait_log(&["pipeline replaced"]);
    barrier(&server, &host, "c");
    host.stop();
    assert_eq!(feed(&host).len(), 3);
    server.delete("ConfigMap", "default/a");
    let records = dir.run(ONCE).exits(0).records();
    assert_eq!(summaries(&records, &["type", "name"]), ["deleted a"]);
}

#[test]
fn a_state_that_is_moved_in_a_running_pipeline_goes_along_and_the_old_one_is_deleted() {
    let (server, dir) = scripted([config_map("a", "1")]);
    let host = dir.start(&format!("{FEED}{IN_FOLDER}"));
    host.wait_synced("feed");
    host.wait_log(&["no state is saved yet"]);
    dir.write(
        "informlet.yaml",
        format!("{FEED}    state: {{dir: ./moved}}"),
    );
    host.wait_log(&["the state has moved"]);
    assert_eq!(dir.list("state"), ["feed.lock"]);
    barrier(&server, &host, "b");
    host.stop();
    assert_eq!(saved(&dir), "2 0");
    let valid = dir.run("validate -c informlet.yaml").exits(0).stdout;
    assert!(valid.contains("/moved\n"), "{valid}");
}

#[test]
fn the_flag_can_name_the_cluster_in_each_command() {
    let site = Site::new();
    site.apply(config_map("a", "1"));
    let run = format!(
        "run changes --kind cm -n {} --state cluster --once",
        site.namespace
    );
    assert_eq!(site.dir.run(&run).exits(0).records().len(), 1);
    assert_eq!(site.dir.run(&run).exits(0).records().len(), 0);
    let show = "state show changes --state cluster";
    site.dir.run(show).exits(0);
    site.dir.run("state reset changes --state cluster").exits(0);
    let shown = site.dir.run(show).exits(1);
    shown.complains(&["nothing is saved", "with -n"]);
}

#[test]
fn an_object_that_has_become_unreadable_is_not_taken_for_deleted() {
    let (server, dir) = scripted([config_map("a", "1")]);
    let config = format!("{FEED}{IN_FOLDER}");
    dir.write("informlet.yaml", &config);
    dir.run(ONCE).exits(0);
    server.apply(config_map("a", "2").with("padding", "x".repeat(17 << 20)));
    let host = dir.start(&config);
    host.wait_synced("feed");
    barrier(&server, &host, "b");
    server.delete("ConfigMap", "default/a");
    host.wait_eq(|| feed(&host), ["added b live", "deleted a live"]);
}

/// A host that has got the state's lock, and is cut off from the changes that the state has.
fn behind_the_state() -> (Site, Catalog, Proxy, Host) {
    let (site, catalog) = (filled_site(), Catalog::start());
    let first = site.start(&(posting_to(&catalog) + IN_FOLDER));
    let link = Proxy::to(site.cluster.addr());
    let kubeconfig = site.cluster.kubeconfig_for(link.addr(), ADMIN);
    let kubeconfig = kubeconfig.with(NAMESPACE, &*site.namespace);
    site.dir.write("linked", kubeconfig.to_string());
    let args = "run -c informlet.yaml --kubeconfig linked";
    let second = site.dir.informlet(args).start();
    wait_failing(&second, "feed", "state", &["locked"]);

    link.refuse();
    change_each(&site);
    wait_equal(&site, &first, &catalog);
    first.stop();
    catalog.take_posts();
    wait_failing(&second, "feed", "list", &["cannot list"]);
    (site, catalog, link, second)
}

#[test]
fn a_host_that_is_stopped_before_it_has_listed_leaves_the_state_as_it_is() {
    let (site, catalog, _link, second) = behind_the_state();
    second.stop();
    site.dir.run(ONCE).exits(0);
    assert_eq!(changes(&catalog.posts()), NONE);
}

#[test]
fn a_host_that_has_waited_for_a_state_compares_it_with_a_list_from_after_that() {
    let (site, catalog, link, second) = behind_the_state();
    link.restore();
    site.apply(config_map("end", "1"));
    wait_equal(&site, &second, &catalog);
    let posted = Vec::from_iter(catalog.posts().into_iter().map(|post| post.record));
    assert_eq!(summaries(&posted, &["type", "name"]), ["added end"]);
}

#[test]
fn a_timer_outlasts_a_restart_of_a_plugin_that_gets_no_replay() {
    let (_server, dir) = crate::probe::with_fixtures([config_map("a", "remind 3600")]);
    let answer = "{stateless: true, watches: [{apiVersion: v1, kind: ConfigMap, fields: [data]}]}";
    let keys =
        format!("plugin: ./probe.wasm, config: {{answer: {answer}}}, state: {{dir: ./state}}");
    for records in [1, 0] {
        let host = dir.start(&format!("pipelines: {{feed: {{{keys}}}}}"));
        host.wait_synced("feed");
        let explained = dir.run(&format!("explain default/a --addr {}", host.addr()));
        explained.exits(0).prints(&["its timer fires in 3"]);
        host.stop();
        assert_eq!(host.records("feed").len(), records);
    }
}
