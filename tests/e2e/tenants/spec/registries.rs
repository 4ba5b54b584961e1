//! A Pipeline runs only what lies under a prefix with `tenants: true`.

use super::*;
use crate::registries::{BUNDLE, PASSWORD, make_key, sign};

fn running(reference: &str) -> String {
    format!("plugin: 'oci://{reference}'")
}

#[test]
fn a_plugin_or_a_filter_must_come_from_a_prefix_that_is_open_to_tenants() {
    let (install, registry) = (Install::new(), Registry::open());
    let [open, beside, below] = ["teams/a:1", "teams-2/a:1", "teams/own/a:1"].map(|path| {
        let reference = registry.name(path);
        push(&install.admin, plugins::fixture("probe"), &reference);
        reference
    });
    let address = registry.addr;
    let entries = format!(
        "registries: [{{prefix: '{address}', dropIns: true}}, {{prefix: '{address}/teams', tenants: true}}, \
         {{prefix: '{address}/teams/own', tenants: false}}]"
    );
    let (_host, team) = (install.start("", &entries), install.reading_team());
    let cases = [
        (running(&beside), vec!["open to tenants", "spec.plugin"]),
        (running(&below), vec!["open to tenants", "spec.plugin"]),
        (
            format!("{CHANGES}, filters: [{{{}}}]", running(&beside)),
            vec!["open to tenants", "spec.filters[0].plugin"],
        ),
    ];
    assert_each_refused(&team, &cases);
    team.apply("open", running(&open));
    team.wait_ready("open");
}

#[test]
fn a_prefix_that_is_closed_again_stops_its_plugins() {
    let (install, probe) = (Install::new(), Published::fixture("probe"));
    let (host, team) = (install.start("", &probe.registries), install.reading_team());
    team.apply("probe", format!("plugin: {}", probe.plugin));
    team.apply("witness", format!("{{{CHANGES}}}"));
    team.wait_ready("probe");

    install.configure("", &probe.registries.replace("true", "false"));
    team.wait_not_ready("probe", &["open to tenants"]);
    team.create(config_map("after", "1"));
    host.wait_record(&team.key("witness"), json!({"name": "after"}));
    assert_eq!(host.records(&team.key("probe")), [Value::Null; 0]);

    install.configure("", &probe.registries);
    host.wait_record(&team.key("probe"), json!({"key": team.key("after")}));
}

#[test]
fn a_refused_signature_or_login_shows_nothing_of_the_hosts_machine() {
    let (install, registry, locked) = (Install::new(), Registry::open(), Registry::with_password());
    let dir = &install.dir;
    let [unsigned, foreign, signed] = ["unsigned", "foreign", "signed"].map(|name| {
        push(
            dir,
            plugins::fixture("probe"),
            &registry.name(&format!("{name}:1")),
        )
    });
    for (key, pinned) in [("theirs", &foreign), ("host-key", &signed)] {
        make_key(dir, key);
        sign(dir, key, BUNDLE, pinned);
    }
    let entries = format!(
        "registries: [{{prefix: '{}', tenants: true, key: host-key.pub}}, {{prefix: '{}', tenants: true, unsigned: true}}]",
        registry.addr, locked.addr
    );
    install.configure("", &entries);
    dir.write("logins/config.json", format!("{{{PASSWORD}"));
    let host = install
        .command()
        .env("DOCKER_CONFIG", dir.path("logins"))
        .start();
    let team = install.reading_team();
    let cases = [
        (running(&unsigned), vec!["is not signed"]),
        (running(&foreign), vec!["not with a key that is trusted"]),
        (running(&locked.name("a:1")), vec!["cannot use its login"]),
    ];
    let mut said = assert_each_refused(&team, &cases);
    host.wait_log(&["config.json", "not a Docker configuration"]);

    team.apply("signed", running(&signed));
    team.wait_ready("signed");
    dir.write("host-key.pub", dir.read("theirs.pub").unwrap());
    said += &team.wait_not_ready("signed", &["key"]).to_string();
    said += &json!(team.events("signed")).to_string();
    for word in ["host-key", "config.json", PASSWORD] {
        assert!(!said.contains(word), "{word} in {said}");
    }
}
