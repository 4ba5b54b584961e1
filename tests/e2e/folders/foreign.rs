//! A file that the pipeline did not write.

use std::fs;

use informlet_tests::prelude::*;

use super::{FILES, holding};
use crate::common::*;

const MINE: &str = "127.0.0.1 localhost\n";

#[test]
fn a_hand_written_file_is_refused_by_name_until_the_step_that_the_error_gives() {
    let (_server, dir) = scripted([node("a", "10.0.0.1")]);
    dir.write("dropped/dns.yaml", "plugin: hosts");
    let granted = DNS.replace("./out", "./out, adoptFiles: true");
    let dropped = "dropIns: {dns: {allow: {dir: ./out}}}";
    let dropped_granted = dropped.replace("./out", "./out, adoptFiles: true");
    let (in_file, in_folder) = (
        "-c informlet.yaml",
        "-c informlet.yaml --plugin-dir dropped",
    );
    for (pipelines, config, step, later_config) in [
        ("hosts --dir out", DNS, "--adopt-files", DNS),
        (in_file, DNS, "--adopt-files", DNS),
        (in_file, DNS, "allow: { adoptFiles: true }", &granted),
        (in_folder, dropped, "--adopt-files", dropped),
        (
            in_folder,
            dropped,
            "dns: { allow: { adoptFiles: true } }",
            &dropped_granted,
        ),
    ] {
        dir.write("out/hosts", MINE);
        dir.write("informlet.yaml", config);
        let run = format!("run {pipelines} --once");
        for way in ["", "--dry-run"] {
            let refused = dir.run(&format!("{run} {way}")).exits(1);
            refused.complains(&["out/hosts", "not written by this pipeline", step]);
            assert_eq!(dir.read("out/hosts").unwrap(), MINE);
        }

        dir.write("informlet.yaml", later_config);
        let flag = if step.starts_with("--") { step } else { "" };
        dir.run(&format!("{run} {flag}")).exits(0);
        assert_eq!(hosts(&dir), ["10.0.0.1 a"]);
        fs::remove_dir_all(dir.path("out")).unwrap();
    }
}

#[test]
fn a_live_pipeline_fails_until_the_file_is_moved_away() {
    let (_server, dir) = scripted([node("a", "10.0.0.1")]);
    dir.write("out/hosts", MINE);
    let host = dir.start(DNS);
    wait_failing(&host, "dns", "flush", &["out/hosts", "adoptFiles"]);
    assert_eq!(host.get("/readyz").status, 503);
    fs::rename(dir.path("out/hosts"), dir.path("hosts.saved")).unwrap();
    host.wait_ready();
    assert_eq!(hosts(&dir), ["10.0.0.1 a"]);
}

#[test]
fn a_key_with_the_name_of_someones_file_fails_alone_and_the_file_outlives_it() {
    let both = |text: &str| holding("both", json!({"notes": text, "fine": text}));
    let (server, dir) = scripted([both("1"), holding("other", json!({"other": "1"}))]);
    dir.write("out/notes", "mine");
    dir.write("informlet.yaml", FILES);
    let once = dir.run("run -c informlet.yaml --once");
    once.exits(1).complains(&["out/notes", "adoptFiles: true"]);
    assert_eq!(dir.read("out/fine").unwrap(), "1");

    let host = dir.start(FILES);
    host.wait_eq(|| dead_letters(&host, "files"), ["default/both"]);
    server.apply(both("2"));
    host.wait_eq(|| dir.read("out/fine").unwrap(), "2");
    // A mend takes a new instance, which must not lose the good key of a dead letter.
    fs::remove_file(dir.path("out/other")).unwrap();
    host.wait_until("the mend", || dir.read("out/other").is_some());
    assert_eq!(dir.read("out/fine").unwrap(), "2");
    host.wait_eq(|| dead_letters(&host, "files"), ["default/both"]);

    server.delete("ConfigMap", "default/both");
    host.wait_eq(|| dir.read("out/fine"), None);
    assert_eq!(dir.read("out/notes").unwrap(), "mine");
}

#[test]
fn a_file_that_is_empty_or_has_the_same_bytes_needs_no_grant() {
    let dir = Workdir::new();
    dir.write("out/empty", "");
    dir.write("out/same", "1");
    let version = |text: &str| holding("a", json!({"empty": text, "same": text}));
    let history = [version("1"), event("MODIFIED", version("2"))];
    dir.write("history.json", json_lines(history));
    let run = "run files --dir out --from history.json";
    dir.run(&format!("{run} --dry-run")).exits(0);
    dir.run(run).exits(0);
    for file in ["out/empty", "out/same"] {
        assert_eq!(dir.read(file).unwrap(), "2");
    }
}

#[test]
fn a_file_that_appears_between_the_write_and_the_commit_stays() {
    let (_server, dir) = scripted([holding("a", json!({"late": "theirs", "fine": "1"}))]);
    let check = "    check: {command: [sh, -c, 'printf mine > out/late', '{file}']}\n";
    dir.write("informlet.yaml", format!("{FILES}{check}"));
    let run = dir.run("run -c informlet.yaml --once").exits(1);
    run.complains(&["out/late", "not written by this pipeline"]);
    assert_eq!(dir.read("out/late").unwrap(), "mine");
    assert_eq!(dir.read("out/fine").unwrap(), "1");
}
