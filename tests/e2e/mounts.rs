//! A full disk and a bind mount, in a mount namespace of the host's own.
//!
//! These need Linux, and root or unprivileged user namespaces.

use std::fs;

use informlet_tests::prelude::*;
use informlet_tests::workdir::binary;

use crate::common::*;

/// Starts a host on `informlet.yaml` after `mount`, a shell command that only it sees the effect of.
pub fn start_after_mounting(dir: &Workdir, mount: &str) -> Host {
    let script = format!(r#"{mount} && exec "$0" run -c informlet.yaml "$@""#);
    dir.program("unshare")
        .args(["--map-root-user", "--mount", "sh", "-c", &script])
        .args([binary()])
        .start()
}

/// The same for the `dns` pipeline.
fn start_after(dir: &Workdir, mount: &str) -> Host {
    dir.write("informlet.yaml", DNS);
    fs::create_dir_all(dir.path("out")).unwrap();
    start_after_mounting(dir, mount)
}

#[test]
fn a_full_disk_keeps_the_old_file_until_there_is_room() {
    let (server, dir) = scripted([node("a", "10.0.0.1")]);
    let host = start_after(&dir, "mount -t tmpfs -o size=256k tmpfs out");
    host.wait_ready();
    let out = format!("/proc/{}/cwd/out", host.process().id());
    let lines = || host_lines(&fs::read_to_string(format!("{out}/hosts")).unwrap());

    let error = fs::write(format!("{out}/filler"), vec![0; 512 * 1024]).unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::StorageFull);
    server.apply(node("b", "10.0.0.2"));
    host.wait_log(&["dns", "no space"]);
    wait_failing(&host, "dns", "commit", &["no space"]);
    assert_eq!(lines(), ["10.0.0.1 a"]);

    fs::remove_file(format!("{out}/filler")).unwrap();
    host.wait_eq(lines, ["10.0.0.1 a", "10.0.0.2 b"]);
    host.wait_eq(|| dir.list(&out), [".informlet-owned.dns", "hosts"]);
}

#[test]
fn a_bind_mounted_file_is_written_in_place_with_one_warning() {
    let (server, dir) = scripted([node("a-long-name", "10.0.0.1")]);
    dir.write("outside", "");
    dir.write("out/hosts", "");
    let host = start_after(&dir, "mount --bind outside out/hosts");
    let lines = || host_lines(&dir.read("outside").unwrap());
    host.wait_eq(lines, ["10.0.0.1 a-long-name"]);
    server.apply(node("b", "10.0.0.2"));
    server.delete("Node", "a-long-name");
    host.wait_eq(lines, ["10.0.0.2 b"]);
    assert_eq!(dir.list("out"), [".informlet-owned.dns", "hosts"]);

    // It cannot be removed, and must not keep its old lines.
    dir.write("informlet.yaml", format!("{DNS}    config: {{file: new}}"));
    host.wait_eq(|| dir.read("outside").unwrap(), "");
    host.stop();
    assert_eq!(host.logs_with(&["warn", "in place"]).len(), 1);
}

#[test]
fn an_object_that_names_a_folder_that_cannot_be_written_fails_alone() {
    let annotations = json!({"k8s-sidecar-target-directory": "locked"});
    let locked = config_map("a", "").with("metadata.annotations", annotations);
    let (_server, dir) = scripted([locked, config_map("b", "fine")]);
    let host = start_after(
        &dir,
        "mkdir out/locked && mount -t tmpfs -o ro tmpfs out/locked && sed -i s/hosts/files/ informlet.yaml",
    );
    host.wait_ready();
    assert_eq!(dir.read("out/value").unwrap(), "fine");
    assert_eq!(dead_letters(&host, "dns"), ["default/a"]);
}

#[test]
fn a_first_sync_needs_little_more_room_than_its_files() {
    let half_a_mebibyte = "x".repeat(512 * 1024);
    let (_server, dir) = scripted((0..40).map(|number| {
        let data = json!({format!("file-{number}"): half_a_mebibyte});
        object("ConfigMap", &format!("map-{number}")).with("data", data)
    }));
    let host = start_after(
        &dir,
        "mount -t tmpfs -o size=22m tmpfs out && sed -i s/hosts/files/ informlet.yaml",
    );
    host.wait_ready();
    assert!(host.logs("commit failed").is_empty());
    let out = format!("/proc/{}/cwd/out", host.process().id());
    assert_eq!(dir.list(&out).len(), 40 + 1);
}
