//! The plugin `files`, in the place of Grafana's sidecar.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};

use informlet_tests::prelude::*;

use crate::common::*;
use crate::site::Site;

/// More keys of the pipeline may be appended.
pub const FILES: &str = "\
pipelines:
  files:
    plugin: files
    config: {labelSelector: grafana_dashboard}
    allow: {dir: ./out}
";

const OWNED: &str = ".informlet-owned.files";

/// A labelled ConfigMap whose one key, `file`, holds the object's name.
pub fn dashboard(name: &str, file: &str) -> Value {
    object("ConfigMap", name)
        .with("metadata.labels.grafana_dashboard", "1")
        .with("data", json!({file: name}))
}

fn in_folder(object: Value, folder: &str) -> Value {
    object.with("metadata.annotations.k8s-sidecar-target-directory", folder)
}

/// Each file under `out` but the host's list, as `PATH=CONTENT`.
fn tree(dir: &Workdir) -> Vec<String> {
    fn walk(dir: &Workdir, path: &str) -> Vec<String> {
        if dir.path(path).is_symlink() {
            return Vec::new();
        }
        if let Some(content) = dir.read(path) {
            return vec![format!("{}={content}", &path["out/".len()..])];
        }
        let names = dir.list(path).into_iter().filter(|name| name != OWNED);
        Vec::from_iter(names.flat_map(|name| walk(dir, &format!("{path}/{name}"))))
    }
    walk(dir, "out")
}

#[test]
fn each_key_of_each_labelled_object_is_a_file_with_the_same_bytes() {
    let site = Site::new();
    let bytes = Vec::from_iter(0..=255);
    site.apply(dashboard("plain", "a.json").with("binaryData.logo", base64(&bytes)));
    site.apply(secret("hidden", "hunter2").with("metadata.labels.grafana_dashboard", "1"));
    site.apply(object("ConfigMap", "unlabelled").with("data.other", ""));
    let elsewhere = Site::new();
    elsewhere.apply(dashboard("elsewhere", "elsewhere.json"));
    let config = FILES
        .replace(
            "config: {",
            "config: {kinds: [ConfigMap, Secret], mode: '0600', ",
        )
        .replace("./out", "./out, secrets: values");
    let _host = site.start(&config);
    assert_eq!(site.dir.list("out"), [OWNED, "a.json", "logo", "value"]);
    assert_eq!(site.dir.read("out/a.json").unwrap(), "plain");
    assert_eq!(site.dir.read("out/value").unwrap(), "hunter2");
    let logo = site.dir.path("out/logo");
    assert_eq!(fs::read(&logo).unwrap(), bytes);
    assert_eq!(logo.metadata().unwrap().mode() & 0o777, 0o600);
}

#[test]
fn a_renamed_key_a_changed_folder_or_a_lost_label_leaves_no_stale_file() {
    let site = Site::new();
    let host = site.start(FILES);
    let absolute = site.dir.path("out/absolute").display().to_string();
    for (object, expected) in [
        (dashboard("a", "old.json"), "old.json=a"),
        (dashboard("a", "new.json"), "new.json=a"),
        (
            in_folder(dashboard("a", "new.json"), "team/shop"),
            "team/shop/new.json=a",
        ),
        (
            in_folder(dashboard("a", "new.json"), &absolute),
            "absolute/new.json=a",
        ),
        // The same file, spelt another way.
        (
            in_folder(dashboard("a", "x"), "absolute").with("data", json!({"new.json": "b"})),
            "absolute/new.json=b",
        ),
    ] {
        site.apply(object);
        host.wait_eq(|| tree(&site.dir), [expected]);
    }
    site.apply(dashboard("a", "new.json").with("metadata.labels", json!({})));
    host.wait_eq(|| tree(&site.dir), NONE);
}

#[test]
fn a_file_may_take_the_place_of_a_folder_that_the_pipeline_has_left_and_the_reverse() {
    let site = Site::new();
    let host = site.start(FILES);
    let nested = || (in_folder(dashboard("a", "x"), "team/shop"), "team/shop/x=a");
    let flat = |name| dashboard("a", name);
    for (object, expected) in [
        nested(),
        (flat("team"), "team=a"),
        nested(),
        (flat("other"), "other=a"),
        (flat("team"), "team=a"),
    ] {
        site.apply(object);
        host.wait_eq(|| tree(&site.dir), [expected]);
    }
}

#[test]
fn a_key_named_like_a_folder_that_holds_a_strangers_file_stops_no_other_object() {
    let site = Site::new();
    site.dir.write("out/team/by-hand", "mine");
    site.apply(in_folder(dashboard("a", "x"), "team"));
    let host = site.start(FILES);
    site.apply(dashboard("a", "team"));
    host.wait_log(&["dead letter", "team", "folder"]);
    site.apply(dashboard("z", "z"));
    host.wait_eq(|| tree(&site.dir), ["team/by-hand=mine", "z=z"]);
}

#[test]
fn a_list_of_owned_files_from_a_newer_host_is_refused_and_nothing_is_pruned() {
    let site = Site::new();
    site.dir.write("out/a.json", "kept");
    site.dir.write(
        &format!("out/{OWNED}"),
        "# informlet list of owned files, version 3\n# file \"a.json\"\n",
    );
    site.dir.write("informlet.yaml", FILES);
    let run = site.dir.run("run -c informlet.yaml --once");
    run.exits(2).complains(&[OWNED, "version 3"]);
    assert_eq!(tree(&site.dir), ["a.json=kept"]);
}

#[test]
fn after_downtime_the_files_of_lost_objects_go_and_no_others() {
    let site = Site::new();
    site.dir.write("out/by-hand.json", "mine");
    site.dir.write("out/team/by-hand.json", "mine");
    site.apply(dashboard("kept", "kept.json"));
    site.apply(dashboard("renamed", "old.json"));
    site.apply(in_folder(dashboard("lost", "lost.json"), "team"));
    let host = site.start(FILES);
    assert_eq!(tree(&site.dir).len(), 5);
    let owned = site.dir.read(&format!("out/{OWNED}")).unwrap();
    assert!(mentions(&owned, &["version", "team/lost.json"]), "{owned}");
    host.kill();

    site.delete("ConfigMap", "lost");
    site.apply(dashboard("renamed", "new.json"));
    let host = site.start(FILES);
    assert_eq!(
        tree(&site.dir),
        [
            "by-hand.json=mine",
            "kept.json=kept",
            "new.json=renamed",
            "team/by-hand.json=mine"
        ]
    );
    host.stop();

    site.delete("ConfigMap", "");
    site.dir.run("run -c informlet.yaml --once").exits(0);
    assert_eq!(
        tree(&site.dir),
        ["by-hand.json=mine", "team/by-hand.json=mine"]
    );
}

#[test]
fn of_two_objects_that_claim_a_name_the_same_one_wins_in_any_order_with_a_warning() {
    let site = Site::new();
    let host = site.start(FILES);
    for (round, [first, second]) in [["a", "b"], ["b", "a"]].into_iter().enumerate() {
        site.apply(dashboard(first, "same.json"));
        host.wait_eq(|| tree(&site.dir), [format!("same.json={first}")]);
        site.apply(dashboard(second, "same.json"));
        let words = ["warn", "same.json", &site.key("a"), &site.key("b")];
        host.wait_until("a warning", || host.logs_with(&words).len() > round);
        site.apply(dashboard("z", "z"));
        host.wait_eq(|| tree(&site.dir), ["same.json=a", "z=z"]);

        site.delete("ConfigMap", "a");
        host.wait_eq(|| tree(&site.dir), ["same.json=b", "z=z"]);
        site.delete("ConfigMap", "");
        host.wait_eq(|| tree(&site.dir), NONE);
    }
}

#[test]
fn a_folder_annotation_stays_inside_the_grant_and_a_bad_object_stops_no_other() {
    let site = Site::new();
    site.dir.write("outside/untouched", "");
    site.dir.write("out/by-hand", "mine");
    symlink("../outside", site.dir.path("out/link")).unwrap();
    let outside = site.dir.path("outside").display().to_string();
    let bad = [
        ("absolute", &*outside),
        ("climbing", "../outside"),
        ("linked", "link"),
        ("through-a-file", "by-hand"),
    ];
    for (name, folder) in bad {
        site.apply(in_folder(dashboard(name, name), folder));
    }
    site.apply(dashboard("usurper", OWNED));
    site.apply(dashboard("good", "good.json"));
    let host = site.start(FILES);
    assert_eq!(tree(&site.dir), ["by-hand=mine", "good.json=good"]);
    assert_eq!(site.dir.list("outside"), ["untouched"]);
    let dead = bad.iter().map(|(name, _)| *name).chain(["usurper"]);
    host.wait_eq(
        || dead_letters(&host, "files"),
        Vec::from_iter(dead.map(|name| site.key(name))),
    );

    site.apply(in_folder(dashboard("climbing", "mended.json"), "team"));
    host.wait_eq(
        || tree(&site.dir),
        [
            "by-hand=mine",
            "good.json=good",
            "team/mended.json=climbing",
        ],
    );
}

#[test]
fn a_dry_run_shows_what_would_be_written_and_pruned_and_does_neither() {
    let site = Site::new();
    site.apply(dashboard("lost", "lost.json"));
    site.dir.write("informlet.yaml", FILES);
    site.dir.run("run -c informlet.yaml --once").exits(0);
    site.delete("ConfigMap", "lost");
    site.apply(dashboard("fresh", "new.json"));
    let run = site
        .dir
        .run("run -c informlet.yaml --once --dry-run")
        .exits(0);
    assert!(
        mentions(&run.output(), &["lost.json", "new.json", "+fresh"]),
        "{run}"
    );
    assert_eq!(tree(&site.dir), ["lost.json=lost"]);
}

#[test]
fn files_need_a_folder_and_those_of_secrets_need_their_values() {
    let dir = Workdir::new();
    let redacted = FILES
        .replace("config: {", "config: {kinds: [Secret], ")
        .replace("./out", "./out, secrets: redacted");
    for (config, line) in [
        (FILES.replace("dir: ./out", ""), "dir:"),
        (redacted, "secrets: values"),
    ] {
        dir.write("informlet.yaml", config);
        dir.run("validate -c informlet.yaml")
            .exits(2)
            .complains(&["allow:", line]);
    }
}
