use informlet_sdk::testing::Harness;

use super::*;

fn start(config: Value) -> Result<Harness<Hosts>> {
    Harness::builder().config(config).allow(Grant::Dir).start()
}

fn node(name: &str, addresses: &[(&str, &str)]) -> Value {
    let addresses: Vec<_> = addresses
        .iter()
        .map(|(kind, address)| json!({ "type": kind, "address": address }))
        .collect();
    json!({ "apiVersion": "v1", "kind": "Node", "metadata": { "name": name }, "status": { "addresses": addresses } })
}

fn lines(host: &Harness<Hosts>) -> String {
    host.file("hosts")
        .unwrap()
        .strip_prefix(HEADER)
        .unwrap()
        .to_owned()
}

#[test]
fn the_file_follows_nodes_down_to_just_the_header() {
    let mut host = start(json!({})).unwrap();
    assert_eq!(lines(&host), "");
    host.put_all([
        node("b", &[("InternalIP", "10.0.0.2")]),
        node("a", &[("InternalIP", "10.0.0.1")]),
    ]);
    assert_eq!(lines(&host), "10.0.0.1\t\ta\n10.0.0.2\t\tb\n");
    host.put(node("a", &[("InternalIP", "10.0.0.9")]));
    host.delete("Node", "b");
    assert_eq!(lines(&host), "10.0.0.9\t\ta\n");
    host.put(node("a", &[]));
    assert_eq!(lines(&host), "");
}

#[test]
fn the_first_type_with_a_valid_address_gives_one_line_per_family() {
    let mut host = start(json!({ "domain": "nodes.test." })).unwrap();
    let external =
        ["FD00::1", "192.0.2.1", "192.0.2.2", "fd00::2"].map(|address| ("ExternalIP", address));
    host.put(node(
        "a",
        &[
            &[("Hostname", "a"), ("InternalIP", "pending")],
            &external[..],
        ]
        .concat(),
    ));
    assert_eq!(
        lines(&host),
        "192.0.2.1\t\ta.nodes.test a\nfd00::1\t\ta.nodes.test a\n"
    );
}

#[test]
fn a_change_that_leaves_the_lines_alone_writes_nothing() {
    let mut host = start(json!({})).unwrap();
    host.put(node("a", &[("InternalIP", "10.0.0.1")]));
    let writes = host.file_writes();
    host.put(node(
        "a",
        &[("InternalIP", "10.0.0.1"), ("ExternalIP", "192.0.2.1")],
    ));
    assert_eq!(host.file_writes(), writes);
}

#[test]
fn text_in_an_object_cannot_forge_a_line() {
    let mut host = start(json!({})).unwrap();
    host.put_all([
        node("a\n10.6.6.6 bank", &[("InternalIP", "10.0.0.1")]),
        node("b bank", &[("InternalIP", "10.0.0.2")]),
        node("c", &[("InternalIP", "10.6.6.6 bank\n10.0.0.3")]),
        node("d", &[("InternalIP", "10.0.0.4")]),
    ]);
    assert_eq!(lines(&host), "10.0.0.4\t\td\n");
    assert_eq!(host.failures().len(), 2);
}

#[test]
fn a_new_instance_writes_the_same_file() {
    let mut host = start(json!({})).unwrap();
    host.put(node("a", &[("InternalIP", "10.0.0.1")]));
    host.restart();
    assert_eq!(lines(&host), "10.0.0.1\t\ta\n");
}

#[test]
fn bad_settings_are_refused_by_name() {
    for (config, named) in [
        (json!({ "fiel": "x" }), "fiel"),
        (json!({ "domain": "a b" }), "domain"),
        (json!({ "addressTypes": ["internalIp"] }), "InternalIP"),
    ] {
        let error = start(config).err().unwrap().to_string();
        assert!(error.contains(named), "{error}");
    }
}
