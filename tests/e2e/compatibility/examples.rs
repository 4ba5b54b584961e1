//! The release's example configurations, each on its sample.

use std::collections::BTreeMap;

use informlet_tests::prelude::*;

use super::{released, save};

#[test]
fn each_example_of_the_release_gives_the_same_output() {
    let jobs = Workdir::new().list(released("examples").to_str().unwrap());
    assert_eq!(jobs.len(), 7);
    for job in jobs {
        assert_same_output(&Workdir::new(), &format!("examples/{job}"));
    }
}

/// Copies one of the release's folders into `dir`, and runs its `informlet.yaml` on its
/// `sample.yaml`. `expected/records.jsonl` and `expected/files` hold what the release gave.
#[track_caller]
pub fn assert_same_output(dir: &Workdir, folder: &str) {
    dir.copy(&released(folder), ".");
    dir.run("validate -c informlet.yaml").exits(0);
    let mut run = dir.run("run -c informlet.yaml --from sample.yaml").exits(0);
    // A printed reload has the absolute path of its pid file.
    let here = dir.path("").canonicalize().unwrap();
    run.stdout = run.stdout.replace(here.to_str().unwrap(), "$PWD");
    let written = files(dir, "out");
    save(&format!("{folder}/expected/records.jsonl"), &run.stdout);
    for (path, text) in &written {
        save(&format!("{folder}/expected/files/{path}"), text);
    }

    assert_eq!(written, files(dir, "expected/files"), "{folder}");
    let records = run.records();
    let expected = dir.read("expected/records.jsonl").unwrap();
    assert_eq!(records.len(), expected.lines().count(), "{folder}\n{run}");
    for (record, line) in records.iter().zip(expected.lines()) {
        // A later release may add fields.
        for (key, value) in line.parse::<Value>().unwrap().as_object().unwrap() {
            assert_eq!(record.get(key), Some(value), "{folder}: {key} of {record}");
        }
    }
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
