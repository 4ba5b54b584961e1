//! CoreDNS, serving the hosts file as in the example.

use std::net::{IpAddr, Ipv4Addr, UdpSocket};
use std::time::Duration;

use informlet_tests::prelude::*;
use informlet_tests::{Process, free_port};

use crate::site::{Site, example};

const A: u8 = 1;
const AAAA: u8 = 28;

/// The addresses of a node, or `None` if the server does not answer.
fn resolve(port: u16, node: &str, record_type: u8) -> Option<Vec<String>> {
    let mut query = vec![0, 1, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0];
    for label in [node, "nodes", "internal", ""] {
        query.push(label.len().try_into().unwrap());
        query.extend(label.bytes());
    }
    query.extend([0, record_type, 0, 1]);

    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    socket.connect((Ipv4Addr::LOCALHOST, port)).unwrap();
    socket
        .set_read_timeout(Some(Duration::from_secs(5)))
        .unwrap();
    let mut reply = [0; 512];
    socket
        .send(&query)
        .and_then(|_| socket.recv(&mut reply))
        .ok()?;

    // The reply repeats the question. Each answer is a name, ten fixed bytes and an address.
    let mut rest = &reply[query.len()..];
    let answers = (0..reply[7]).map(|_| {
        let name = match rest[0] {
            0xc0.. => 2,
            _ => 1 + rest.iter().position(|byte| *byte == 0).unwrap(),
        };
        let data;
        (data, rest) = rest[name + 10..].split_at(rest[name + 9].into());
        match <[u8; 4]>::try_from(data) {
            Ok(octets) => IpAddr::from(octets),
            Err(_) => IpAddr::from(<[u8; 16]>::try_from(data).unwrap()),
        }
        .to_string()
    });
    Some(answers.collect())
}

#[test]
fn coredns_resolves_a_node_follows_its_new_address_and_forgets_it() {
    let Site { dir, cluster, .. } = &Site::new();
    cluster.apply_all([node("moving", "10.0.0.1"), node("dual", "10.0.0.2")]);
    // Server-side apply takes only one address of a type.
    let both = ["10.0.0.2", "2001:db8::2"].map(|ip| json!({"type": "InternalIP", "address": ip}));
    cluster.patch(
        "Node",
        "dual/status",
        &json!({"status": {"addresses": both}}),
    );
    let host = dir.start(&example("dns/informlet.yaml", &[]));
    host.wait_ready();

    let port = free_port();
    dir.write(
        "Corefile",
        example("dns/Corefile", &[(":1053", &format!(":{port}"))]),
    );
    let coredns = dir.program("coredns").args(["-conf", "Corefile"]);
    let _coredns = Process::spawn_logged(coredns.0, &dir.path("coredns.log"));
    let expect = |node, record_type, addresses: &[&str]| {
        let expected = Vec::from_iter(addresses.iter().map(ToString::to_string));
        host.wait_eq(|| resolve(port, node, record_type), Some(expected));
    };
    expect("moving", A, &["10.0.0.1"]);
    expect("dual", AAAA, &["2001:db8::2"]);

    let status = json!({"status": node("", "10.0.0.9")["status"]});
    cluster.patch("Node", "moving/status", &status);
    expect("moving", A, &["10.0.0.9"]);

    cluster.delete("Node", "moving");
    expect("moving", A, &[]);
    expect("dual", A, &["10.0.0.2"]);
}
