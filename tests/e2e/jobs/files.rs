//! One file per Service, and a block in a hosts file.

use informlet_tests::prelude::*;

use super::local_example;
use crate::common::*;
use crate::site::{Site, example};

#[test]
fn each_service_has_a_file_that_follows_its_slices_and_goes_when_it_does() {
    let site = Site::new();
    for name in ["db", "mail", "web"] {
        site.apply(service(name));
    }
    let config = local_example("services", &[]);
    let host = site.start(&config);
    let folder = format!("out/{}", site.namespace);
    assert_eq!(site.dir.list(&folder), ["db.yaml", "mail.yaml", "web.yaml"]);

    // The host would mend this file if the plugin rendered it again.
    site.dir.write(&format!("{folder}/db.yaml"), "untouched");
    site.apply(slice("web-1", "web", &["10.0.0.1"]));
    let web = "ports: [{\"name\": \"http\", \"port\": 80}]\naddresses:\n  - \"10.0.0.1\"\n";
    let without_spaces = |text: &str| text.replace(' ', "");
    let read = |name: &str| site.dir.read(&format!("{folder}/{name}.yaml")).unwrap();
    host.wait_eq(|| without_spaces(&read("web")), without_spaces(web));
    site.delete("Service", "web");
    host.wait_eq(|| site.dir.list(&folder), ["db.yaml", "mail.yaml"]);
    assert_eq!(read("db"), "untouched");

    host.stop();
    site.delete("Service", "mail");
    let _host = site.start(&config);
    assert_eq!(site.dir.list(&folder), ["db.yaml"]);
}

fn per_config_map(template: &str) -> String {
    let settings =
        format!("each: ConfigMap, file: '{{{{ object.data.value }}}}', template: '{template}'");
    FEED.replace("changes", "template")
        + &format!("    config: {{{settings}}}\n    allow: {{dir: ./out}}\n")
}

#[test]
fn an_objects_text_leads_to_no_file_outside_the_folder_and_stops_no_other() {
    let dir = Workdir::new();
    let outside = dir.path("outside").display().to_string();
    let paths = ["../outside", &outside, ".informlet-owned.feed", "fine"];
    let objects = paths.iter().zip(["a", "b", "c", "d"]);
    dir.write(
        "in.json",
        json_lines(objects.map(|(path, name)| config_map(name, path))),
    );
    dir.write("informlet.yaml", per_config_map("x"));
    let run = dir.run("run -c informlet.yaml --from in.json").exits(1);
    assert_eq!(run.stderr.matches("dead letter").count(), 3, "{run}");
    assert_eq!(dir.list("out"), [".informlet-owned.feed", "fine"]);
    assert_eq!(dir.read("outside"), None);
}

#[test]
fn a_new_template_that_fails_for_an_object_leaves_its_file() {
    let (_server, dir) = scripted([config_map("a", "a.conf")]);
    let host = dir.start(&per_config_map("good"));
    host.wait_ready();
    dir.write(
        "informlet.yaml",
        per_config_map("{{ object.data.value + 1 }}"),
    );
    host.wait_eq(|| dead_letters(&host, "feed"), ["default/a"]);
    assert_eq!(dir.read("out/a.conf").unwrap(), "good");
    dir.write("informlet.yaml", per_config_map("better"));
    host.wait_eq(|| dir.read("out/a.conf").unwrap(), "better");
    host.wait_eq(|| dead_letters(&host, "feed"), NONE);

    dir.write(
        "bad.yaml",
        per_config_map("x").replace("each: ConfigMap", "each: configmaps"),
    );
    dir.run("validate -c bad.yaml")
        .exits(2)
        .complains(&["configmaps", "named ConfigMap"]);
}

#[test]
fn templates_follow_a_lookup_watch_in_a_host_and_from_a_file() {
    let pipeline = |config: Value| {
        let watch = json!([{"kind": "Service"}, {"kind": "ConfigMap", "lookup": true}]);
        json!({"plugin": "template", "watch": watch, "config": config, "allow": {"dir": "out"}})
    };
    let value = "{{ get('ConfigMap', 'default/c').data.value }}";
    let all = "{{ objects | map(attribute='data.value') | join }}";
    let each = json!({"each": "Service", "file": "{{ object.metadata.name }}", "template": value});
    let one = json!({"file": "one", "template": all});
    let config = json!({"pipelines": {"each": pipeline(each), "one": pipeline(one)}}).to_string();
    let files = |dir: &Workdir| ["a", "b", "one"].map(|it| dir.read(&format!("out/{it}")).unwrap());

    let (server, dir) = scripted([service("a"), service("b")]);
    let host = dir.start(&config);
    host.wait_ready();
    for value in ["first", "second"] {
        server.apply(config_map("c", value));
        host.wait_eq(|| files(&dir), [value; 3]);
    }
    server.delete("ConfigMap", "default/c");
    host.wait_eq(|| files(&dir), [""; 3]);

    let dir = Workdir::new();
    let change = json!({"type": "MODIFIED", "object": config_map("c", "second")});
    let input = [service("a"), service("b"), config_map("c", "first"), change];
    dir.write("in.json", json_lines(input));
    dir.write("informlet.yaml", config);
    dir.run("run -c informlet.yaml --from in.json").exits(0);
    assert_eq!(files(&dir), ["second"; 3]);
}

#[test]
fn the_nodes_are_a_block_in_a_hosts_file_whose_other_lines_stay() {
    let site = Site::new();
    let name = &site.namespace;
    let before = "127.0.0.1\tlocalhost\r\n  # caf\u{e9}  \n";
    site.dir.write("out/hosts", before);
    site.cluster
        .apply(&node(name, "10.0.0.1").with("metadata.labels.site", &**name));
    let only_ours = format!("    watch: [{{kind: Node, labelSelector: site={name}}}]\n");
    let host = site.start(&(example("hosts-block/informlet.yaml", &[]) + &only_ours));
    let text = || site.dir.read("out/hosts").unwrap();
    assert!(
        text().starts_with(&format!("{before}# BEGIN informlet hosts\n")),
        "{}",
        text()
    );
    assert!(text().ends_with(&format!("10.0.0.1\t\t{name}\n# END informlet hosts\n")));

    // Someone saves a copy from before there was a block.
    let with_block = text();
    site.dir.write("out/hosts", before);
    host.wait_eq(text, with_block);

    let edited = format!("::1 first\n{}10.9.9.9 last", text());
    site.dir.write("out/hosts", &edited);
    site.cluster.delete("Node", name);
    host.wait_eq(text, edited.replace(&format!("10.0.0.1\t\t{name}\n"), ""));
}
