//! The deliberate breaks with the release, which its `breaks.json` lists.

use std::collections::BTreeMap;
use std::fs;

use informlet_tests::prelude::*;
use serde::Deserialize;

use super::released;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Break {
    /// Its heading in the changelog.
    pub title: String,
    /// The end-to-end tests that show what a user meets.
    #[cfg_attr(not(feature = "full"), expect(dead_code))]
    shown_by: Vec<String>,
    /// The lines that it takes from each of the release's lists.
    #[serde(default)]
    pub lost: BTreeMap<String, Vec<String>>,
    /// The upgrade step, for each of the release's folders that needs it.
    #[serde(default)]
    pub edits: Vec<Edit>,
}

/// Replaces text in a file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Edit {
    pub folder: String,
    pub file: String,
    pub from: String,
    pub to: String,
}

pub fn breaks() -> Vec<Break> {
    serde_json::from_slice(&fs::read(released("breaks.json")).unwrap()).unwrap()
}

#[test]
fn the_changelog_explains_each_break_and_no_other() {
    let changelog = fs::read_to_string(repository("CHANGELOG.md")).unwrap();
    let mut sections = changelog.split("\n### ");
    let section = sections.find(|it| it.starts_with("Breaks\n")).unwrap();
    let mut titles = Vec::new();
    for entry in section.split("\n#### ").skip(1) {
        let (title, text) = entry.split_once('\n').unwrap();
        for label in ["**Affects:**", "**Gain:**", "**Upgrade:**"] {
            assert!(text.contains(label), "{title} has no {label}");
        }
        titles.push(title);
    }
    assert_eq!(titles, Vec::from_iter(breaks().iter().map(|it| &it.title)));
}

#[cfg(feature = "full")]
#[test]
fn a_test_shows_each_break() {
    let dir = Workdir::new();
    let list = dir.program(std::env::current_exe().unwrap());
    let list = list.args(["--list"]).finish().exits(0).stdout;
    let tests = Vec::from_iter(list.lines().filter_map(|line| line.strip_suffix(": test")));
    for entry in breaks() {
        assert!(!entry.shown_by.is_empty(), "{} has no test", entry.title);
        for test in &entry.shown_by {
            assert!(tests.contains(&test.as_str()), "there is no test {test}");
        }
    }
}
