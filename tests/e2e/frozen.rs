//! What a release built and stored, which every later version must load. The files in
//! `tests/frozen` never change; a release that adds a format adds a folder.

use informlet_tests::prelude::*;

const REPLAY: &str = "run -c informlet.yaml --from recording.jsonl";

fn release() -> Workdir {
    let dir = Workdir::new();
    dir.copy(&repository("tests/frozen/1.0"), ".");
    dir
}

#[test]
fn the_frozen_plugins_do_the_same_with_the_frozen_recording() {
    let dir = release();
    let run = dir.run(&format!("{REPLAY} --dry-run")).exits(0);
    let run = run.complains(&["handling a", "judging a"]);
    // The other lines are diffs of files.
    let records = run.stdout.lines().filter(|line| line.starts_with('{'));
    let records = Vec::from_iter(records.map(|line| line.parse::<Value>().unwrap()));
    let expected = dir.read("expected.jsonl").unwrap();
    assert_eq!(records.len(), expected.lines().count(), "{run}");
    for (record, line) in records.iter().zip(expected.lines()) {
        // A later version may add fields.
        for (key, value) in line.parse::<Value>().unwrap().as_object().unwrap() {
            assert_eq!(record[key], *value, "{key} of {record}");
        }
    }
}

#[test]
fn the_frozen_list_of_owned_files_still_prunes() {
    let dir = release();
    dir.write("out/.informlet-owned.frozen", dir.read("owned").unwrap());
    for name in ["stale", "foreign"] {
        dir.write(&format!("out/{name}"), "");
    }
    dir.run(REPLAY).exits(0);
    assert_eq!(
        dir.list("out"),
        [".informlet-owned.frozen", "a", "count", "foreign"]
    );
    assert_eq!(dir.read("out/count").unwrap(), "1");
}
