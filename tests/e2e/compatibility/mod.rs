//! What was written for release 1.1 goes on working: scripts, configurations, dashboards and plugin
//! source. `tests/compat/1.1` holds what that release had. A later one may add to it, and takes away
//! only what its `breaks.json` lists.
//!
//! With `INFORMLET_SAVE_COMPAT=DIR`, these tests also save under DIR what the binary has now.

mod breaks;
mod command_line;
mod configuration;
mod examples;
#[cfg(feature = "full")]
mod plugin_source;
mod routes;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use informlet_tests::prelude::*;

use crate::common::NONE;

/// What a binary offers, as one line for each thing that a user can rely on.
type Names = BTreeSet<String>;

/// A path under the release's folder.
fn released(path: &str) -> PathBuf {
    repository("tests/compat/1.1").join(path)
}

/// Writes a file for the next release's folder, if that is asked for.
fn save(path: &str, content: &str) {
    if let Some(dir) = env::var_os("INFORMLET_SAVE_COMPAT") {
        let path = Path::new(&dir).join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
}

/// The lines of the release's `list` that are not among `names`, less those that a break takes.
fn lost(list: &str, names: &Names) -> Vec<String> {
    save(
        list,
        &String::from_iter(names.iter().map(|name| format!("{name}\n"))),
    );
    let text = fs::read_to_string(released(list)).unwrap();
    assert_ne!(text, "", "{list} is empty");
    let lost = text.lines().filter(|line| !names.contains(*line));
    let mut lost = Names::from_iter(lost.map(str::to_owned));
    for entry in breaks::breaks() {
        for line in entry.lost.get(list).into_iter().flatten() {
            assert!(lost.remove(line), "{} does not take {line}", entry.title);
        }
    }
    Vec::from_iter(lost)
}

#[track_caller]
fn assert_none_lost(list: &str, names: &Names) {
    assert_eq!(lost(list, names), NONE, "these lines of {list} are lost");
}
