//! Two hosts that run one pipeline into one folder, and what a crash leaves there.

use informlet_tests::prelude::*;

use crate::common::*;

const FILES: &str = "pipelines:\n  files: {plugin: files, allow: {dir: ./out}}\n";
const LIST: &str = "out/.informlet-owned.files";
const WARNING: [&str; 2] = ["warn", "another host"];

/// A ConfigMap that becomes the file `name`, which starts with its own name.
fn file(name: &str, version: usize) -> Value {
    object("ConfigMap", name).with("data", json!({name: format!("{name} {version} end")}))
}

fn listed(dir: &Workdir) -> Value {
    let list = dir.read(LIST).unwrap();
    let files = list.lines().filter_map(|line| line.strip_prefix("# file "));
    files.map(|name| name.parse::<Value>().unwrap()).collect()
}

#[test]
fn every_read_is_whole_and_right_and_the_second_host_warns() {
    let names = Vec::from_iter((0..20).map(|index| format!("f{index}")));
    let (server, dir) = scripted(names.iter().map(|name| file(name, 0)));
    let hosts = [(); 2].map(|()| {
        let host = dir.start(FILES);
        host.wait_ready();
        host
    });
    for version in 1..=30 {
        server.apply_all(names.iter().map(|name| file(name, version)));
        wait_until("every file to change", || {
            let mut changed = 0;
            for name in &names {
                let text = dir.read(&format!("out/{name}")).unwrap();
                let is_right = text.starts_with(&format!("{name} ")) && text.ends_with(" end");
                assert!(is_right, "{name} holds {text:?}");
                changed += usize::from(text == format!("{name} {version} end"));
            }
            changed == names.len()
        });
    }
    for host in &hosts {
        host.stop();
        assert_eq!(host.logs("commit failed"), [] as [Value; 0]);
    }
    assert_eq!(hosts[1].logs_with(&WARNING).len(), 1);
    assert_eq!(dir.list("out").len(), names.len() + 1);
}

#[test]
fn another_pipeline_in_the_folder_or_a_replacement_is_no_second_host() {
    let (_server, dir) = scripted([]);
    let host = dir.start(DNS);
    host.wait_ready();
    dir.write("informlet.yaml", format!("{DNS}    config: {{file: new}}"));
    host.wait_until("the new file", || dir.read("out/new").is_some());
    let other = dir
        .run("run hosts --dir out --once --set file=other")
        .exits(0);
    host.stop();
    assert!(!mentions(&other.stderr, &WARNING), "{other}");
    assert_eq!(host.logs_with(&WARNING), [] as [Value; 0]);
}

#[test]
fn what_a_host_on_another_machine_lists_stays_listed_with_a_warning() {
    let (server, dir) = scripted([file("ours", 0)]);
    let host = dir.start(FILES);
    host.wait_ready();
    let list = dir.read(LIST).unwrap();
    dir.write(LIST, list.replace("ours", "theirs") + "# file \"new\"\n");
    dir.write("out/theirs", "");
    dir.write("out/new", "as the other host wrote it");
    server.apply(file("new", 0));
    host.wait_eq(|| dir.read("out/new").unwrap(), "new 0 end");
    assert_eq!(listed(&dir), json!(["new", "ours", "theirs"]));
    host.wait_log(&WARNING);
}

#[test]
fn the_temporary_files_of_a_crash_are_cleared_and_no_others() {
    let (_server, dir) = scripted([]);
    let run = || {
        dir.run("run hosts --dir out --once --set file=dns/hosts")
            .exits(0)
    };
    run();
    let of_another_pipeline = ".informlet-new.hosts.b~0123456789abcdef~";
    for folder in ["out", "out/dns"] {
        for name in [
            ".informlet-new.hosts~0123456789abcdef~",
            of_another_pipeline,
        ] {
            dir.write(&format!("{folder}/{name}"), "half a fi");
        }
    }
    run();
    assert_eq!(
        dir.list("out"),
        [of_another_pipeline, ".informlet-owned.hosts", "dns"]
    );
    assert_eq!(dir.list("out/dns"), [of_another_pipeline, "hosts"]);
}
