//! Files and folders that were there before a pipeline that may adopt them, and those that it made.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};

use informlet_tests::prelude::*;

use crate::common::*;

const FILES: &str =
    "pipelines:\n  files:\n    plugin: files\n    allow: {dir: ./out, adoptFiles: true}\n";

/// Makes `out/value`. Only root can give it another owner.
fn existing_file(dir: &Workdir, mode: u32) {
    dir.write("out/value", "theirs");
    fs::set_permissions(dir.path("out/value"), fs::Permissions::from_mode(mode)).unwrap();
    if access(dir).1 == 0 {
        chown(dir.path("out/value"), Some(1234), Some(5678)).unwrap();
    }
}

/// The mode, user and group of `out/value`.
fn access(dir: &Workdir) -> (u32, u32, u32) {
    let metadata = fs::metadata(dir.path("out/value")).unwrap();
    (metadata.mode() & 0o777, metadata.uid(), metadata.gid())
}

fn write_value(dir: &Workdir, config: &str, value: &str) -> Finished {
    dir.write("informlet.yaml", config);
    dir.write("in.json", config_map("a", value).to_string());
    let finished = dir.run("run -c informlet.yaml --from in.json").exits(0);
    assert_eq!(dir.read("out/value").unwrap(), value);
    finished
}

#[test]
fn an_adopted_file_keeps_its_mode_and_owner_with_one_warning() {
    let dir = Workdir::new();
    existing_file(&dir, 0o440);
    let before = access(&dir);
    write_value(&dir, FILES, "one").complains(&["adopting", "out/value"]);
    assert_eq!(access(&dir), before);
    let again = write_value(&dir, FILES, "two");
    assert!(!again.stderr.contains("adopting"), "{again}");
    assert_eq!(access(&dir), before);
}

#[test]
fn a_mode_that_is_set_and_secret_values_go_before_what_a_file_had() {
    let with_mode = format!("{FILES}    config: {{mode: 420}}");
    let with_secrets = FILES.replace("./out", "./out, secrets: values");
    for (config, had, gets) in [
        (&with_mode, 0o440, 0o644),
        (&with_secrets, 0o666, 0o640),
        (&with_secrets, 0o400, 0o400),
    ] {
        let dir = Workdir::new();
        let ours = fs::metadata(dir.path("home")).unwrap();
        existing_file(&dir, had);
        write_value(&dir, config, "one").complains(&["adopting"]);
        assert_eq!(access(&dir), (gets, ours.uid(), ours.gid()), "{config}");
    }
}

#[test]
fn a_folder_that_the_pipeline_made_goes_with_its_last_file_and_no_other_does() {
    let in_folder = |name: &str, folder: &str| {
        let annotations = json!({"k8s-sidecar-target-directory": folder});
        object("ConfigMap", name)
            .with("data", json!({name: ""}))
            .with("metadata.annotations", annotations)
    };
    let folders = [
        ("a", "made/deep"),
        ("b", "made"),
        ("c", "theirs/made"),
        ("d", "shared"),
    ];
    let (server, dir) = scripted(folders.map(|(name, folder)| in_folder(name, folder)));
    fs::create_dir_all(dir.path("out/theirs")).unwrap();
    let host = dir.start(FILES);
    host.wait_ready();
    dir.write("out/shared/foreign", "");
    server.delete("ConfigMap", "default/a");
    host.wait_eq(|| dir.list("out/made"), ["b"]);
    host.stop();

    for name in ["b", "c", "d"] {
        server.delete("ConfigMap", &format!("default/{name}"));
    }
    dir.run("run -c informlet.yaml --once").exits(0);
    assert_eq!(
        dir.list("out"),
        [".informlet-owned.files", "shared", "theirs"]
    );
    assert_eq!(dir.list("out/theirs"), NONE);
    assert_eq!(dir.list("out/shared"), ["foreign"]);
}

#[test]
fn a_file_whose_mode_was_once_set_returns_to_the_default() {
    let dir = Workdir::new();
    existing_file(&dir, 0o440);
    write_value(&dir, FILES, "one");
    write_value(&dir, &format!("{FILES}    config: {{mode: '0666'}}"), "two");
    write_value(&dir, FILES, "three");
    assert_eq!(access(&dir).0, 0o644);
}

#[test]
fn a_mode_that_may_be_octal_or_what_helm_made_of_one_is_refused() {
    let dir = Workdir::new();
    dir.write("in.json", config_map("a", "").to_string());
    let run = |mode: &str| {
        dir.run(&format!(
            "run files --dir out --from in.json --set mode={mode}"
        ))
    };
    let step = ["write it in quotes with its 0", "0500", "0764"];
    run("500").exits(2).complains(&step);
    run("'0500'").exits(0);
    assert_eq!(access(&dir).0, 0o500);
}
