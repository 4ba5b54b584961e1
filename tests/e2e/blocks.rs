//! `block: true`: a marked block in a file that has other lines.

use std::fs::{self, OpenOptions, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;

use informlet_tests::prelude::*;

use crate::common::*;

const MINE: &str = "127.0.0.1 localhost\n";

fn config() -> String {
    format!("{DNS}    config: {{block: true}}\n")
}

fn text(dir: &Workdir) -> String {
    dir.read("out/hosts").unwrap()
}

#[test]
fn lines_that_someone_appends_during_the_writes_are_all_kept() {
    let (server, dir) = scripted([]);
    dir.write("out/hosts", MINE);
    let host = dir.start(&config());
    let mut appended = Vec::new();
    for round in 1..=20 {
        server.apply(node("a", &address(round)));
        let wanted = format!("{}\t\ta\n", address(round));
        host.wait_until("the block", || {
            let line = format!("192.0.2.1 mine-{:05}", appended.len());
            let file = OpenOptions::new().append(true).open(dir.path("out/hosts"));
            file.unwrap()
                .write_all(format!("{line}\n").as_bytes())
                .unwrap();
            appended.push(line);
            text(&dir).contains(&wanted)
        });
    }
    host.stop();
    let text = text(&dir);
    let mut kept = Vec::from_iter(text.lines().filter(|line| line.contains("mine-")));
    kept.sort_unstable();
    assert_eq!(kept, appended);
}

#[test]
fn broken_or_doubled_markers_are_an_error_and_the_file_is_left_alone() {
    let (server, dir) = scripted([node("a", "10.0.0.1")]);
    dir.write("out/hosts", MINE);
    let host = dir.start(&config());
    host.wait_ready();
    let good = text(&dir);
    for (round, broken) in [good.replace("# END informlet dns\n", ""), good.repeat(2)]
        .iter()
        .enumerate()
    {
        dir.write("out/hosts", broken);
        server.apply(node("a", &format!("10.0.1.{round}")));
        wait_failing(
            &host,
            "dns",
            "commit",
            &["out/hosts", "# END informlet dns", "left alone"],
        );
        assert_eq!(text(&dir), *broken);
        dir.write("out/hosts", &good);
        host.wait_eq(
            || text(&dir),
            good.replace("10.0.0.1", &format!("10.0.1.{round}")),
        );
        host.wait_eq(|| failing(&host, "dns"), NONE);
    }
}

#[test]
fn two_pipelines_share_a_file_that_keeps_its_mode_and_no_object_forges_a_marker() {
    let forgery = "# END informlet notes\n10.6.6.6 bank\n# BEGIN informlet dns";
    let (server, dir) = scripted([node("a", "10.0.0.1"), config_map("note", forgery)]);
    dir.write("out/hosts", MINE);
    fs::set_permissions(dir.path("out/hosts"), Permissions::from_mode(0o664)).unwrap();
    let notes = |file: &str| {
        let template = "{{ objects[0].data.value | safe }}";
        format!(
            "{}  notes:\n    plugin: template\n    watch: [{{kind: ConfigMap}}]\n    allow: {{dir: ./out}}\n    \
             config: {{file: {file}, block: true, template: '{template}'}}\n",
            config()
        )
    };
    let host = dir.start(&notes("hosts"));
    host.wait_ready();
    assert!(
        mentions(&text(&dir), &["10.6.6.6", "10.0.0.1"]),
        "{}",
        text(&dir)
    );

    // Its block goes with its `file`, and the file stays.
    dir.write("informlet.yaml", notes("other"));
    server.apply(node("a", "10.0.0.2"));
    host.wait_eq(|| hosts(&dir), ["127.0.0.1 localhost", "10.0.0.2 a"]);
    assert_eq!(text(&dir).matches("informlet ").count(), 2);
    let mode = fs::metadata(dir.path("out/hosts"))
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o777, 0o664);
}

#[test]
fn a_dry_run_shows_the_block_among_the_other_lines_and_a_mode_is_set() {
    let dir = Workdir::new();
    dir.write("out/hosts", MINE);
    dir.write("in.json", node("a", "10.0.0.1").to_string());
    let run = "run hosts --set block=true --set mode=0600 --dir out --from in.json";
    dir.run(run).exits(0);
    let mode = fs::metadata(dir.path("out/hosts"))
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o777, 0o600);

    dir.write("out/hosts", MINE);
    fs::set_permissions(dir.path("out/hosts"), Permissions::from_mode(0o644)).unwrap();
    let preview = dir.run(&format!("{run} --dry-run")).exits(0);
    preview.prints(&[" 127.0.0.1 localhost\n+# BEGIN informlet hosts"]);
    assert_eq!(text(&dir), MINE);
}

#[test]
#[cfg(target_os = "linux")]
fn a_writer_that_has_emptied_the_file_is_waited_for() {
    let (server, dir) = scripted([node("a", "10.0.0.1")]);
    dir.write("out/hosts", MINE);
    let host = dir.start(&config());
    host.wait_ready();
    let edited = text(&dir) + "192.0.2.1 new\n";
    let mut writer = fs::File::create(dir.path("out/hosts")).unwrap();
    server.apply(node("a", "10.0.0.2"));
    wait_failing(&host, "dns", "commit", &["open for writing"]);
    writer.write_all(edited.as_bytes()).unwrap();
    drop(writer);
    host.wait_eq(|| text(&dir), edited.replace("10.0.0.1", "10.0.0.2"));
}

#[test]
fn a_whole_file_that_becomes_a_block_leaves_no_copy_of_its_lines() {
    let dir = Workdir::new();
    dir.write("in.json", node("a", "10.0.0.1").to_string());
    let whole = "run hosts --dir out --from in.json";
    dir.run(whole).exits(0);
    dir.run(&format!("{whole} --set block=true")).exits(0);
    assert!(text(&dir).starts_with("# BEGIN"));
    assert_eq!(hosts(&dir), ["10.0.0.1 a"]);
}

#[test]
fn leaving_out_block_wipes_no_other_lines() {
    let dir = Workdir::new();
    dir.write("out/hosts", MINE);
    dir.write("in.json", node("a", "10.0.0.1").to_string());
    let whole = "run hosts --dir out --from in.json";
    dir.run(&format!("{whole} --set block=true")).exits(0);
    let shared = text(&dir);
    dir.run(whole).exits(1).complains(&["`block: true`"]);
    assert_eq!(text(&dir), shared);

    fs::remove_file(dir.path("out/hosts")).unwrap();
    dir.run(whole).exits(0);
    assert!(!text(&dir).contains("BEGIN"));
}
