//! The release's example configurations, each on its sample.

use std::collections::BTreeMap;

use informlet_tests::prelude::*;

use super::breaks::{Edit, breaks};
use super::{released, save};

/// Its `check` runs nginx.
const NEEDS_A_PROGRAM: &str = "nginx";

#[test]
fn each_example_of_the_release_gives_the_same_output() {
    let jobs = Workdir::new().list(released("examples").to_str().unwrap());
    assert_eq!(jobs.len(), 16);
    let jobs = jobs.iter().filter(|job| *job != NEEDS_A_PROGRAM);
    assert_same_output(jobs.map(|job| format!("examples/{job}")), Workdir::new);
}

#[cfg(feature = "full")]
#[test]
fn the_example_of_the_release_that_needs_a_program_gives_the_same_output() {
    assert_same_output([format!("examples/{NEEDS_A_PROGRAM}")], Workdir::new);
}

/// Asserts that each of these folders of the release gives what it gave then, after the upgrade steps that
/// the breaks have for it, and that it does need them. Each run is in a folder from `new_dir`.
#[track_caller]
pub fn assert_same_output(folders: impl IntoIterator<Item = String>, new_dir: fn() -> Workdir) {
    let mut problems = String::new();
    for folder in folders {
        if let Err(problem) = check_folder(&folder, new_dir) {
            problems += &format!("{folder}: {problem}\n");
        }
    }
    assert!(problems.is_empty(), "{problems}");
}

fn check_folder(folder: &str, new_dir: fn() -> Workdir) -> Result<(), String> {
    let copy = || {
        let dir = new_dir();
        dir.copy(&released(folder), ".");
        dir
    };
    let upgraded = copy();
    let edits = breaks().into_iter().flat_map(|entry| entry.edits);
    let edits = Vec::from_iter(edits.filter(|edit| edit.folder == folder));
    for Edit { file, from, to, .. } in &edits {
        let text = upgraded.read(file).unwrap();
        assert!(text.contains(from), "{folder}/{file} has no {from:?}");
        upgraded.write(file, text.replace(from, to));
    }
    compare_output(&upgraded, folder)?;
    if !edits.is_empty() && compare_output(&copy(), folder).is_ok() {
        return Err("it needs no upgrade step".to_owned());
    }
    Ok(())
}

/// Runs `informlet.yaml` on `sample.yaml`. `expected/records.jsonl` and `expected/files` hold what
/// the release gave.
fn compare_output(dir: &Workdir, folder: &str) -> Result<(), String> {
    let validated = dir.run("validate --skip-missing -c informlet.yaml");
    let mut run = dir.run("run -c informlet.yaml --from sample.yaml");
    if (validated.code, run.code) != (Some(0), Some(0)) {
        return Err(format!("it fails\n{validated}\n{run}"));
    }
    // A printed reload has the absolute path of its pid file.
    let here = dir.path("").canonicalize().unwrap();
    run.stdout = run.stdout.replace(here.to_str().unwrap(), "$PWD");
    // A condition has the present time.
    if let Some((_, rest)) = run.stdout.split_once(r#""lastTransitionTime":""#) {
        let now = rest.split('"').next().unwrap();
        run.stdout = run.stdout.replace(now, "$NOW");
    }
    let written = files(dir, "out");
    save(&format!("{folder}/expected/records.jsonl"), &run.stdout);
    for (path, text) in &written {
        save(&format!("{folder}/expected/files/{path}"), text);
    }

    if written != files(dir, "expected/files") {
        return Err(format!("it wrote {written:#?}"));
    }
    let records = run.records();
    let expected = dir.read("expected/records.jsonl").unwrap_or_default();
    if records.len() != expected.lines().count() {
        return Err(format!("it has another number of records\n{run}"));
    }
    for (record, line) in records.iter().zip(expected.lines()) {
        // A later release may add fields.
        for (key, value) in line.parse::<Value>().unwrap().as_object().unwrap() {
            if record.get(key) != Some(value) {
                return Err(format!("{key} is not {value} in {record}"));
            }
        }
    }
    Ok(())
}

/// The text of each file under `folder`, by its path from there. The host's lists of owned files
/// are left out: `frozen` tests those.
fn files(dir: &Workdir, folder: &str) -> BTreeMap<String, String> {
    let mut found = BTreeMap::new();
    for name in dir.list(folder) {
        let path = format!("{folder}/{name}");
        if dir.path(&path).is_dir() {
            for (below, text) in files(dir, &path) {
                found.insert(format!("{name}/{below}"), text);
            }
        } else if !name.starts_with(".informlet-owned") {
            found.insert(name, dir.read(&path).unwrap());
        }
    }
    found
}
