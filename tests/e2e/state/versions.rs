//! The frozen states of Secrets with annotations, one of each version.
//!
//! Each holds the Secrets `same`, `annotated`, `rotated` and `deleted`, and owes the event of `pending`.
//! `objects.jsonl` has what they have become.

use std::fs;

use informlet_tests::prelude::*;

use super::stored::split_first_line;
use super::*;
use crate::common::NONE;

const VERSION_1: &str = "tests/frozen/1.1/annotations";
const VERSION_2: &str = "tests/frozen/2.0/annotations";
const COMPARE: &str = "run -c informlet.yaml --from objects.jsonl";

fn frozen(folder: &str, grant: &str) -> Workdir {
    let dir = Workdir::new();
    dir.copy(&repository(folder), ".");
    let config = dir.read("informlet.yaml").unwrap();
    dir.write("informlet.yaml", config.replace("redacted", grant));
    dir
}

/// The records of one pipeline, by name.
fn records_of(run: &Finished, pipeline: &str) -> Vec<Value> {
    let mut records = run.records();
    records.retain(|record| record["pipeline"] == pipeline && record["effect"].is_null());
    records.sort_by_key(|record| record["name"].to_string());
    records
}

#[test]
fn each_version_gives_exactly_what_changed() {
    for folder in [VERSION_1, VERSION_2] {
        for grant in ["redacted", "values"] {
            let dir = frozen(folder, grant);
            let run = dir.run(COMPARE).exits(0);
            let records = records_of(&run, "feed");
            assert_eq!(
                summaries(&records, &["type", "name"]),
                [
                    "updated annotated",
                    "deleted deleted",
                    "added pending",
                    "updated rotated"
                ]
            );
            assert_eq!(records[0]["changed"], json!(["metadata.annotations.note"]));
            let changed = records[3]["changed"].as_array().unwrap();
            assert_eq!((changed.len(), &changed[0]), (3, &json!("data.password")));
            assert_eq!(run.stdout.contains("private-"), grant == "values", "{run}");
            assert!(!records[1].to_string().contains("private-"));

            let again = dir.run(COMPARE).exits(0);
            assert_eq!(summaries(&records_of(&again, "feed"), &["name"]), NONE);
        }
    }
}

#[test]
fn rollout_takes_its_baseline_at_the_first_start_on_an_earlier_state() {
    for folder in [VERSION_1, VERSION_2] {
        let dir = frozen(folder, "redacted");
        let run = dir.run(COMPARE).exits(0);
        assert!(!run.stdout.contains(r#""pipeline":"rollout""#), "{run}");

        let objects = dir.read("objects.jsonl").unwrap();
        let rotated = secret("default/same", "next").with("metadata.uid", "same");
        let change = event("MODIFIED", rotated);
        dir.write("objects.jsonl", objects + &json_lines([change]));
        let records = records_of(&dir.run(COMPARE).exits(0), "rollout");
        assert_eq!(summaries(&records, &["restarted"]), ["default/uses-same"]);
    }
}

#[test]
fn the_first_start_leaves_no_annotation_of_version_1_in_a_folder_even_if_it_delivers_nothing() {
    let (dir, catalog) = (frozen(VERSION_1, "redacted"), Catalog::start());
    assert!(text_in_folder(&dir, "feed").contains("private-note"));
    let config = dir.read("informlet.yaml").unwrap();
    let (feed, _rollout) = config.split_once("  rollout:").unwrap();
    let posting = format!(
        "config: {{webhook: hook}}\n    allow: {{http: {{hook: {{url: '{}'}}}},",
        catalog.url()
    );
    dir.write("informlet.yaml", feed.replace("allow: {", &posting));
    catalog.set_status(503);
    dir.run(&format!("{COMPARE} --live-effects")).exits(1);
    let stored = text_in_folder(&dir, "feed");
    assert!(
        stored.contains("deleted") && !stored.contains("private-"),
        "{stored}"
    );
    assert_eq!(
        dir.list("state"),
        ["feed.lock", "feed.state", "rollout.state"]
    );
    dir.run("state show feed -c informlet.yaml")
        .exits(0)
        .prints(&["version 3"]);

    catalog.set_status(200);
    let run = dir.run(&format!("{COMPARE} --live-effects")).exits(0);
    let records = records_of(&run, "feed");
    assert_eq!(
        summaries(&records, &["name"]),
        ["annotated", "deleted", "pending", "rotated"]
    );
    assert_eq!(records[0]["changed"], json!(["metadata.annotations.note"]));
}

#[test]
fn the_first_start_leaves_no_annotation_of_version_1_in_the_cluster() {
    let site = Site::new();
    let state = fs::read(repository(VERSION_1).join(STATE_FILE)).unwrap();
    let (preamble, frames) = split_first_line(&state);
    let part = json!({"bytes": base64(frames)});
    // The other bank has what an interrupted save left there.
    for (suffix, data) in [
        (
            "",
            json!({"preamble": base64(preamble), "bank": base64("a")}),
        ),
        ("-a0", part.clone()),
        ("-b0", part),
    ] {
        let secret = object("Secret", &format!("informlet-feed-state{suffix}"));
        site.apply(
            secret
                .with("type", "informlet.dev/state")
                .with("data", data),
        );
    }
    let config = super::secrets::watching_secrets("redacted", IN_CLUSTER);
    site.dir.write("informlet.yaml", config);
    let run = site.dir.run(ONCE).exits(0);
    let mut deleted = records_of(&run, "feed");
    deleted.retain(|record| record["type"] == "deleted");
    assert_eq!(deleted.len(), 5);
    assert!(!run.stdout.contains("private-"), "{run}");
    assert!(!text_in_cluster(&site, "feed").contains("private-"));
}

#[test]
fn a_frozen_state_that_was_adopted_names_its_cluster() {
    let dir = frozen(VERSION_2, "redacted");
    let shown = dir.run("state show adopted --state state -o json").exits(0);
    let shown = &shown.records()[0];
    assert!(mentions(&shown["source"].to_string(), &["the cluster at"]));
    assert_eq!(
        summaries(&[shown["watches"][0].clone()], &["objects", "pending"]),
        ["4 1"]
    );
}
