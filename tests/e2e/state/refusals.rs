//! A state that cannot be read or written holds its pipeline, names the cause, and deletes nothing.

use std::fs;

use base64::prelude::*;
use informlet_tests::prelude::*;

use super::*;
use crate::common::*;
use crate::mounts::start_after_mounting;
use crate::posting::*;
use crate::site::Site;

/// A site whose catalog and state have ten objects. The state has a snapshot, and segments after it.
fn saved_site(state: &str) -> (Site, Catalog) {
    let (site, catalog) = (Site::new(), Catalog::start());
    site.cluster
        .apply_all(numbered("a", 10).map(|it| site.local(it)));
    site.dir
        .write("informlet.yaml", posting_to(&catalog) + state);
    site.dir.run(ONCE).exits(0);
    catalog.take_posts();
    (site, catalog)
}

fn flipped(bytes: &[u8], at: usize) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    bytes[at] ^= 0x10;
    bytes
}

#[test]
fn a_cut_or_a_flipped_byte_in_each_part_of_the_file_is_refused_and_left_as_it_is() {
    let (site, catalog) = saved_site(IN_FOLDER);
    let good = fs::read(site.dir.path(STATE_FILE)).unwrap();
    let frames_start = good.iter().position(|byte| *byte == b'\n').unwrap() + 1;
    let frames = frame_contents(&good[frames_start..]);
    let [snapshot, segment] = [0, 1].map(|index| frames_start + frames[index].start);

    for (bad, cause) in [
        (Vec::new(), "first line"),
        (flipped(&good, 3), "first line"),
        (flipped(&good, frames_start - 5), "first line"),
        (good[..40].to_vec(), "first line"),
        (flipped(&good, frames_start), "snapshot"),
        (flipped(&good, snapshot + 20), "snapshot"),
        (good[..snapshot + 20].to_vec(), "cut short"),
        (flipped(&good, segment - 3), "segment 1"),
        (flipped(&good, segment + 20), "segment 1"),
        (good[..segment - 16].to_vec(), "cut short"),
        (good[..good.len() - 1].to_vec(), "cut short"),
    ] {
        site.dir.write(STATE_FILE, &bad);
        let run = site.dir.run(ONCE).exits(1);
        run.complains(&["feed.state", "corrupt", cause, "state reset feed"]);
        assert_eq!(fs::read(site.dir.path(STATE_FILE)).unwrap(), bad);
    }
    assert_eq!(changes(&catalog.posts()), NONE);

    site.dir.write(STATE_FILE, [&good[..], b"torn"].concat());
    site.dir.run(ONCE).exits(0).complains(&["torn write"]);
    assert_eq!(changes(&catalog.posts()), NONE);
}

#[test]
fn damage_to_each_secret_is_refused() {
    let (site, catalog) = saved_site(IN_CLUSTER);
    site.apply(config_map("large", &noise(100_000)));
    site.dir.run(ONCE).exits(0);
    site.apply(config_map("small", &noise(2_000)));
    site.dir.run(ONCE).exits(0);
    catalog.take_posts();

    let head = site.get("Secret", "informlet-feed-state").unwrap();
    let decoded = |secret: &Value, key: &str| {
        let value = secret["data"][key].as_str().unwrap();
        BASE64_STANDARD.decode(value).unwrap()
    };
    let bank = String::from_utf8(decoded(&head, "bank")).unwrap();
    let part = format!("informlet-feed-state-{bank}0");
    for (name, key) in [
        ("informlet-feed-state", "preamble"),
        ("informlet-feed-state", "bank"),
        ("informlet-feed-state", "tail"),
        ("informlet-feed-state", "segments"),
        ("informlet-feed-state-s0", "bytes"),
        (&part, "bytes"),
    ] {
        let good = decoded(&site.get("Secret", name).unwrap(), key);
        let set = |bytes: &[u8]| {
            let patch = json!({"data": {key: base64(bytes)}});
            site.cluster.patch("Secret", &site.key(name), &patch);
        };
        for bad in [
            flipped(&good, good.len() / 2),
            good[..good.len() / 2].to_vec(),
        ] {
            set(&bad);
            let run = site.dir.run(ONCE).exits(1);
            run.complains(&["informlet-feed-state", "corrupt"]);
            assert_eq!(decoded(&site.get("Secret", name).unwrap(), key), bad);
        }
        set(&good);
    }
    site.dir.run(ONCE).exits(0);
    site.delete("Secret", &part);
    site.dir.run(ONCE).exits(1).complains(&["cut short"]);
    site.delete("Secret", "informlet-feed-state");
    site.dir.run(ONCE).exits(1).complains(&["missing"]);
    assert_eq!(changes(&catalog.posts()), NONE);
}

#[test]
fn a_newer_version_holds_the_pipeline_until_the_state_is_reset() {
    let (site, catalog) = saved_site(IN_FOLDER);
    let mut bytes = fs::read(site.dir.path(STATE_FILE)).unwrap();
    bytes["informlet state ".len()] = b'9';
    site.dir.write(STATE_FILE, &bytes);
    let host = site.dir.informlet("run -c informlet.yaml").start();
    wait_failing(&host, "feed", "state", &["version 9", "newer"]);
    assert_eq!(host.get("/readyz").status, 503);
    assert_eq!(changes(&catalog.posts()), NONE);
    assert_eq!(fs::read(site.dir.path(STATE_FILE)).unwrap(), bytes);

    host.wait_until("the reset", || {
        site.dir.run("state reset feed -c informlet.yaml").code == Some(0)
    });
    host.wait_eq(|| catalog.posts().len(), 10);
    host.wait_eq(|| failing(&host, "feed"), NONE);
}

#[test]
fn the_state_of_another_cluster_is_refused_and_one_that_has_moved_is_not() {
    let (site, catalog) = saved_site(IN_FOLDER);
    let run_with = |kubeconfig: Value| {
        let kubeconfig = kubeconfig.with(crate::site::NAMESPACE, &*site.namespace);
        site.dir.write("other", kubeconfig.to_string());
        site.dir.run(&format!("{ONCE} --kubeconfig other"))
    };
    let empty = ScriptedServer::start([]);
    let addresses = [empty.addr(), site.cluster.addr()].map(|addr| addr.to_string());
    run_with(empty.kubeconfig()).exits(1).complains(&[
        "another cluster",
        &addresses[0],
        &addresses[1],
    ]);
    site.dir.write("empty.json", list([]).to_string());
    site.dir
        .run("run -c informlet.yaml --from empty.json --live-effects")
        .exits(1)
        .complains(&["another cluster or input", "--from"]);

    let moved = Proxy::to(site.cluster.addr());
    let token = informlet_tests::cluster::ADMIN;
    run_with(site.cluster.kubeconfig_for(moved.addr(), token)).exits(0);
    assert_eq!(changes(&catalog.posts()), NONE);
}

#[test]
fn a_second_host_on_the_folder_waits_and_goes_on_from_the_first() {
    let (site, catalog) = saved_site(IN_FOLDER);
    let start = || site.dir.informlet("run -c informlet.yaml").start();
    let first = start();
    first.wait_ready();
    let second = start();
    let holder = format!("process {}", first.process().id());
    wait_failing(&second, "feed", "state", &["locked", &holder]);
    let reset = site.dir.run("state reset feed -c informlet.yaml");
    reset.exits(1).complains(&[&holder]);

    site.delete("ConfigMap", "a-0");
    wait_equal(&site, &first, &catalog);
    first.stop();
    site.delete("ConfigMap", "a-1");
    wait_equal(&site, &second, &catalog);
    let posted = Vec::from_iter(catalog.posts().into_iter().map(|post| post.record));
    assert_eq!(
        summaries(&posted, &["type", "name"]),
        ["deleted a-0", "deleted a-1"]
    );
}

#[test]
fn a_full_disk_holds_the_pipeline_until_there_is_room() {
    let (site, catalog) = (Site::new(), Catalog::start());
    site.apply(config_map("a", "1"));
    site.dir
        .write("informlet.yaml", posting_to(&catalog) + IN_FOLDER);
    let mount = "mkdir state && mount -t tmpfs -o size=256k tmpfs state";
    let host = start_after_mounting(&site.dir, mount);
    wait_equal(&site, &host, &catalog);
    let filler = format!("/proc/{}/cwd/state/filler", host.process().id());
    fs::write(&filler, vec![0; 512 * 1024]).unwrap_err();

    site.apply(config_map("b", &noise(20_000)));
    wait_failing(&host, "feed", "state", &["feed.state", "no space"]);
    site.delete("ConfigMap", "a");
    host.wait_eq(|| host.pipeline("feed")["queued"].take(), 2);
    assert_eq!(changes(&catalog.posts()), ["added a 1 initial"]);

    fs::remove_file(filler).unwrap();
    wait_equal(&site, &host, &catalog);
    assert_eq!(catalog.posts().len(), 3);
}

const LIMIT: (&str, &str) = ("INFORMLET_TEST_STATE_BYTES", "1048576");

/// It takes about 75 kB of a state.
fn large(site: &Site, number: usize) -> Value {
    site.local(config_map(&format!("large-{number}"), &noise(100_000)))
}

#[test]
fn a_state_warns_near_its_limit_and_over_it_holds_the_pipeline_until_it_fits() {
    let (site, catalog) = saved_site(IN_CLUSTER);
    site.cluster.apply_all((0..20).map(|it| large(&site, it)));
    site.delete("ConfigMap", "a-0");
    let command = site.dir.informlet("run -c informlet.yaml");
    let host = command.env(LIMIT.0, LIMIT.1).start();
    wait_failing(&host, "feed", "state", &["over the limit", "1 MiB"]);
    assert_eq!(changes(&catalog.posts()), NONE);
    assert_eq!(saved(&site.dir), "10 0");

    for number in 12..20 {
        site.delete("ConfigMap", &format!("large-{number}"));
    }
    wait_equal(&site, &host, &catalog);
    wait_warning(&host, "feed", &["% of its limit"]);
    assert_eq!(host.logs_with(&["% of its limit"]).len(), 1);
    assert!(metric(&host, "feed", "state_fullness_ratio") >= 0.8);
}

#[test]
fn the_warning_follows_the_objects_between_two_snapshots() {
    let (site, catalog) = (Site::new(), Catalog::start());
    site.cluster.apply_all((0..11).map(|it| large(&site, it)));
    site.dir
        .write("informlet.yaml", posting_to(&catalog) + IN_CLUSTER);
    let command = site.dir.informlet("run -c informlet.yaml");
    let host = command.env(LIMIT.0, LIMIT.1).start();
    let percent = || (100.0 * metric(&host, "feed", "state_fullness_ratio")) as u32;
    wait_equal(&site, &host, &catalog);
    assert!((70..80).contains(&percent()), "{}", percent());

    site.apply(large(&site, 11));
    wait_warning(&host, "feed", &["% of its limit"]);
    site.delete("ConfigMap", "large-0");
    host.wait_until("the warning to end", || percent() < 80);
}

#[test]
fn a_state_that_is_nearly_full_can_save_a_change_and_a_delete_of_every_object() {
    let (site, catalog) = saved_site(IN_CLUSTER);
    let run_once = || site.dir.informlet(ONCE).env(LIMIT.0, LIMIT.1).finish();
    for _ in ["added", "updated"] {
        site.cluster.apply_all((0..13).map(|it| large(&site, it)));
        run_once().exits(0);
    }
    for number in 0..13 {
        site.delete("ConfigMap", &format!("large-{number}"));
    }
    run_once().exits(0);
    assert_eq!(catalog.posts().len(), 3 * 13);
    assert_eq!(saved(&site.dir), "10 0");
}

#[test]
fn a_state_of_which_a_part_is_deleted_under_an_idle_host_is_written_anew_and_at_once_at_a_stop() {
    for state in [IN_FOLDER, IN_CLUSTER] {
        let (site, catalog) = saved_site(state);
        site.apply(large(&site, 0));
        let host = site.dir.informlet("run -c informlet.yaml").start();
        wait_equal(&site, &host, &catalog);
        host.wait_eq(|| saved(&site.dir), "11 0");
        let damage = || {
            if state == IN_FOLDER {
                return fs::remove_file(site.dir.path(STATE_FILE)).unwrap();
            }
            let parts = ["informlet-feed-state-a0", "informlet-feed-state-b0"];
            let mut parts = parts.iter().filter(|it| site.get("Secret", it).is_some());
            site.delete("Secret", parts.next().unwrap());
        };
        damage();
        host.wait_log(&["warn", "is written anew"]);
        host.wait_until("the state to be whole", || {
            site.dir.run("state show feed -c informlet.yaml").code == Some(0)
        });
        damage();
        host.stop();
        assert_eq!(saved(&site.dir), "11 0", "{state}");
    }
}

#[test]
fn a_secret_of_another_type_is_never_written_over() {
    let site = Site::new();
    let theirs = site.apply(secret("informlet-feed-state", "theirs"));
    site.dir
        .write("informlet.yaml", format!("{FEED}{IN_CLUSTER}"));
    for command in [ONCE, "state reset feed -c informlet.yaml"] {
        site.dir.run(command).exits(1).complains(&["in the way"]);
    }
    assert_eq!(site.get("Secret", "informlet-feed-state"), Some(theirs));
}

#[test]
fn a_state_that_is_misspelt_granted_or_dropped_in_is_refused_at_load() {
    let dir = Workdir::new();
    let writer = "  dns: {plugin: hosts, allow: {dir: ./out}}\n";
    for (keys, words) in [
        ("    state: ./state\n", &["cluster", "dir"][..]),
        ("    state: {path: ./state}\n", &["path", "dir"]),
        ("    state: {dir: ''}\n", &["empty"]),
        ("    state: {dir: informlet.yaml}\n", &["not a folder"]),
        ("    state: cluster\n    runOn: all\n", &["runOn"]),
        (
            &format!("    state: {{dir: ./out/state}}\n{writer}"),
            &["dns", "state"],
        ),
    ] {
        dir.write("informlet.yaml", format!("{FEED}{keys}"));
        dir.run("validate -c informlet.yaml")
            .exits(2)
            .complains(words);
    }

    let dropped = "plugin: changes\nwatch: [{kind: ConfigMap}]\n";
    dir.write("plugins/feed.yaml", format!("{dropped}state: cluster"));
    dir.run("validate --plugin-dir plugins")
        .exits(2)
        .complains(&["state", "dropIns"]);
    dir.write("plugins/feed.yaml", dropped);
    dir.write("informlet.yaml", "dropIns: {feed: {state: {dir: ./state}}}");
    dir.write("a.json", config_map("a", "1").to_string());
    let args = "run -c informlet.yaml --plugin-dir plugins -A --from a.json";
    assert_eq!(dir.run(args).exits(0).records().len(), 1);
    assert_eq!(dir.run(args).exits(0).records().len(), 0);
}

#[test]
fn watch_events_with_no_list_are_not_compared_with_a_state() {
    let dir = Workdir::new();
    dir.write("informlet.yaml", format!("{FEED}{IN_FOLDER}"));
    let run = |input: Value| {
        dir.write("input.json", input.to_string());
        dir.run("run -c informlet.yaml --from input.json")
    };
    run(config_map("a", "1")).exits(0);
    let refused = run(event("ADDED", config_map("a", "1"))).exits(2);
    assert_eq!(refused.complains(&["no list", "feed"]).stdout, "");
    let records = run(list([])).exits(0).records();
    assert_eq!(summaries(&records, &["type", "name"]), ["deleted a"]);
}

#[test]
fn a_state_is_refused_in_the_folder_of_a_dropped_pipeline_that_runs() {
    let (_server, dir) = scripted([]);
    let grants = "dropIns: {dns: {allow: {dir: ./out}}}\n";
    dir.write("plugins/dns.yaml", "plugin: hosts");
    dir.write("informlet.yaml", grants);
    let host = dir
        .informlet("run -c informlet.yaml --plugin-dir plugins")
        .start();
    host.wait_synced("dns");
    let state = "    state: {dir: ./out/state}\n";
    dir.write("informlet.yaml", format!("{grants}{FEED}{state}"));
    host.wait_log(&["refused", "dns", "no state may be kept there"]);
}
