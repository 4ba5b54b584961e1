//! The list of owned files, as a consumer meets it, and the reload that it remembers.

use std::os::unix::fs::MetadataExt;

use informlet_tests::prelude::*;

use super::{COUNTED_RELOAD, FILES, LIST, holding, reloads};
use crate::common::*;

const ONCE: &str = "run -c informlet.yaml --once";

#[cfg(feature = "full")]
#[test]
fn prometheus_loads_every_file_of_the_folder_whatever_their_names() {
    let rules = "groups: [{name: g, rules: [{alert: Down, expr: up == 0}]}]";
    let odd = "x\" groups: [ #é\u{ffff}";
    let (server, dir) = scripted([holding("a", json!({"a.yaml": rules, odd: rules}))]);
    dir.write("informlet.yaml", FILES);
    dir.run(ONCE).exits(0);
    let list = dir.read(LIST).unwrap();
    assert!(list.lines().all(|line| line.starts_with('#')), "{list}");
    dir.write("prometheus.yml", "rule_files: [out/*]");
    let check = ["check", "config", "prometheus.yml"];
    let checked = dir.program("promtool").args(check).finish().exits(0);
    checked.prints(&["3 rule files found", ".informlet-owned.files"]);

    server.delete("ConfigMap", "default/a");
    dir.run(ONCE).exits(0);
    assert_eq!(dir.list("out"), [".informlet-owned.files"]);
}

#[test]
fn once_reloads_once_if_a_file_changed() {
    let (server, dir) = scripted([holding("a", json!({"one": "1", "two": "2"}))]);
    dir.write("informlet.yaml", format!("{FILES}{COUNTED_RELOAD}"));
    dir.run(&format!("{ONCE} --dry-run")).exits(0);
    assert_eq!(reloads(&dir), 0);
    for _ in 0..2 {
        dir.run(ONCE).exits(0);
        assert_eq!(reloads(&dir), 1);
    }
    server.delete("ConfigMap", "default/a");
    dir.run(ONCE).exits(0);
    assert_eq!(reloads(&dir), 2);
}

#[test]
fn a_reload_that_fails_in_once_is_a_warning_and_is_made_up_for_by_the_next_run() {
    let (_server, dir) = scripted([holding("a", json!({"one": "1"}))]);
    let failing = COUNTED_RELOAD.replace(">> reloads", ">> reloads; test -e up");
    dir.write("informlet.yaml", format!("{FILES}{failing}"));
    let run = dir.run(ONCE).exits(0);
    run.complains(&["warn", "reload failed", "stays pending"]);
    assert_eq!(reloads(&dir), 1);

    dir.write("up", "");
    let inode = || dir.path(LIST).metadata().unwrap().ino();
    let before = inode();
    for _ in 0..2 {
        dir.run(ONCE).exits(0);
        assert_eq!(reloads(&dir), 2);
    }
    assert_eq!(inode(), before, "a temporary file came during the reload");
}

#[test]
fn a_pid_file_that_is_missing_is_named_in_a_warning() {
    let (_server, dir) = scripted([holding("a", json!({"one": "1"}))]);
    let reload = "    reload: {pidFile: mistyped.pid}";
    dir.write("informlet.yaml", format!("{FILES}{reload}"));
    dir.run(ONCE).exits(0).complains(&["warn", "mistyped.pid"]);
}
