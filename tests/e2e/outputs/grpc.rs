//! Stock gRPC clients that find their backends through the host.

use informlet_tests::free_port;
use informlet_tests::prelude::*;
use informlet_tests::process::{SIGCONT, SIGSTOP};

use super::grpc_peers::{Library, Peer};
use crate::common::*;
use crate::site::{Site, example, loopback_pod, loopback_slice};

const LIBRARIES: [Library; 2] = [Library::Grpcio, Library::GrpcJs];

/// The example, which serves `*.default`, on `port`.
fn every_service(port: u16) -> String {
    example("grpc/informlet.yaml", &[(":18000", &format!(":{port}"))])
}

#[test]
fn calls_spread_over_the_ready_pods_and_survive_a_restart_of_the_host() {
    let site = Site::new();
    let backends = ["a", "b", "c", "d"].map(|name| (name, Peer::backend(&site.dir, name)));
    let set_ready = |index: usize, ready| {
        let (name, (_, port)) = &backends[index];
        site.apply(loopback_pod(name, "grpc", *port, ready));
    };
    (0..3).for_each(|index| set_ready(index, true));
    let (namespace, port) = (&site.namespace, free_port());
    let config = format!(
        "pipelines:
  web: {{plugin: pods, config: {{targets: ['web.{namespace}:grpc']}}, allow: {{xds: true}}}}
xds: {{listen: '127.0.0.1:{port}'}}
"
    );
    let host = site.start(&config);
    let clients = ["", ".svc.cluster.local"].map(|suffix| {
        let target = format!("xds:///web.{namespace}{suffix}:grpc");
        Peer::client(&site.dir, &host, &target)
    });
    let expect = |names: &[&str]| clients.iter().for_each(|c| c.wait_spread_over(names));
    expect(&["a", "b", "c"]);
    set_ready(1, false);
    expect(&["a", "c"]);
    set_ready(3, true);
    expect(&["a", "c", "d"]);

    host.stop();
    site.delete("Pod", "a");
    expect(&["a", "c", "d"]);
    let _host = site.start(&config);
    expect(&["c", "d"]);
    for client in &clients {
        assert_eq!(client.values("error"), NONE);
    }
}

#[test]
fn a_client_that_dials_before_its_service_exists_works_once_it_does() {
    let (server, dir) = scripted([]);
    let host = dir.start(&every_service(0));
    host.wait_ready();
    let client = Peer::client(&dir, &host, "xds:///web.default:grpc");
    let backends = ["a", "b", "c"].map(|name| (name, Peer::backend(&dir, name)));
    let slices = |ready| {
        (backends.iter()).map(move |(name, (_, port))| loopback_slice(name, "grpc", *port, ready))
    };
    // The client takes 15 s to give the name up, which is the harder case.
    client.wait_unavailable();
    server.apply_all(slices(true));
    client.wait_spread_over(&["a", "b", "c"]);
    Peer::client(&dir, &host, "xds:///web.default.svc.cluster.local:grpc")
        .wait_spread_over(&["a", "b", "c"]);

    server.apply_all(slices(false));
    client.wait_unavailable();
    server.apply_all(slices(true).take(2));
    client.wait_spread_over(&["a", "b"]);

    for (name, _) in &backends {
        server.delete("EndpointSlice", &format!("default/{name}"));
    }
    client.wait_unavailable();
    server.apply_all(slices(true).skip(2));
    client.wait_spread_over(&["c"]);
}

#[test]
fn nothing_is_served_before_sync_so_a_client_keeps_what_it_had() {
    let (server, dir) = scripted([]);
    let [(_a, a), (_b, b)] = ["a", "b"].map(|name| Peer::backend(&dir, name));
    server.apply_all(
        [("a", a), ("b", b)].map(|(name, port)| loopback_slice(name, "grpc", port, true)),
    );
    let config = every_service(free_port());
    let host = dir.start(&config);
    let client = Peer::client(&dir, &host, "xds:///web.default:grpc");
    client.wait_spread_over(&["a", "b"]);

    // The next host gets one slice of the two, again and again.
    server.set_page_size(1);
    let failure = Reply::Failure(500, "InternalError", "not yet");
    server.always(|request| request.continues("EndpointSlice"), failure);
    host.kill();
    let host = dir.start(&config);
    let subscriber = Peer::subscriber(&dir, &host, "web.default:grpc");
    let failures = host.logs("watch failed").len();
    host.wait_until("more failed lists", || {
        host.logs("watch failed").len() > failures + 1
    });
    client.wait_spread_over(&["a", "b"]);
    assert_eq!(subscriber.values("addresses"), NONE);

    server.heal();
    subscriber.wait_set(|set| set.len() == 2);
    assert_eq!(subscriber.values("addresses").len(), 1);
    server.delete("EndpointSlice", "default/a");
    client.wait_spread_over(&["b"]);
    assert_eq!(client.values("error"), NONE);
}

#[test]
fn a_client_that_has_stopped_reading_holds_up_no_other_and_later_catches_up() {
    // Nothing dials these addresses. Their versions add up to more than the buffers on the way.
    const SIZE: usize = 4000;
    const VERSIONS: usize = 60;
    let crowd = |name: &str, indexes: std::ops::Range<usize>| {
        let ips = Vec::from_iter(indexes.map(|index| address(index).replacen("10", "127", 1)));
        slice(
            name,
            "crowd",
            &Vec::from_iter(ips.iter().map(String::as_str)),
        )
    };
    let (server, dir) = scripted([crowd("fixed", 0..SIZE)]);
    let [(_a, a), (_b, b)] = ["a", "b"].map(|name| Peer::backend(&dir, name));
    server.apply(loopback_slice("web", "grpc", a, true));
    let host = dir.start(&every_service(0));
    let client = Peer::client(&dir, &host, "xds:///web.default:grpc");
    let [slow, quick] = [(); 2].map(|()| Peer::subscriber(&dir, &host, "crowd.default:http"));
    slow.wait_set(|set| set.len() == SIZE);
    client.wait_spread_over(&["a"]);

    slow.process.signal(SIGSTOP);
    for size in SIZE + 1..=SIZE + VERSIONS {
        server.apply(crowd("growing", SIZE..size));
        quick.wait_set(|set| set.len() == size);
    }
    server.apply(loopback_slice("web", "grpc", b, true));
    client.wait_spread_over(&["b"]);

    slow.process.signal(SIGCONT);
    slow.wait_set(|set| set.len() == SIZE + VERSIONS);
    let seen = slow.values("addresses").len();
    assert!(seen < VERSIONS, "the host kept all {seen} versions for it");
    slow.process.signal(SIGSTOP);
    host.stop();
}

#[test]
fn a_named_port_is_dialled_by_its_number_through_changes_and_a_restart() {
    for library in LIBRARIES {
        let (server, dir) = scripted([]);
        let [(_a, a), (_b, b)] = ["a", "b"].map(|name| Peer::backend(&dir, name));
        let set_ready = |name, port, ready| server.apply(loopback_slice(name, "grpc", port, ready));
        set_ready("a", a, true);
        let config = every_service(free_port());
        let host = dir.start(&config);
        let client = Peer::client_in(library, &dir, &host, &format!("xds:///web.default:{a}"));
        client.wait_spread_over(&["a"]);
        set_ready("a", a, false);
        client.wait_unavailable();
        set_ready("a", a, true);
        client.wait_spread_over(&["a"]);

        host.stop();
        set_ready("b", b, true);
        client.wait_spread_over(&["a"]);
        let _host = dir.start(&config);
        client.wait_spread_over(&["a", "b"]);
    }
}

#[test]
fn a_client_that_ignores_deletion_stops_calling_a_set_that_is_withdrawn() {
    for library in LIBRARIES {
        let (server, dir) = scripted([]);
        let (_backend, port) = Peer::backend(&dir, "a");
        let slice = || loopback_slice("a", "grpc", port, true);
        server.apply(slice());
        let config = every_service(free_port());
        let host = dir.start(&config);
        let target = format!("xds:///web.default:{port}");
        let client = Peer::client_that_ignores_deletion(library, &dir, &host, &target);
        client.wait_spread_over(&["a"]);
        server.delete("EndpointSlice", "default/a");
        client.wait_unavailable();

        // The same for a set that goes while no host runs.
        server.apply(slice());
        client.wait_spread_over(&["a"]);
        host.stop();
        server.delete("EndpointSlice", "default/a");
        let _host = dir.start(&config);
        client.wait_unavailable();
    }
}

#[test]
fn a_name_of_an_unsynced_pipeline_holds_up_no_other_on_its_stream() {
    let (server, dir) = scripted([]);
    let forbidden = Reply::Failure(403, "Forbidden", "no");
    server.always(|request| request.lists("Pod"), forbidden);
    let [(_a, a), (_b, b)] = ["a", "b"].map(|name| Peer::backend(&dir, name));
    let stuck = "  stuck: {plugin: pods, config: {targets: [db.default]}, allow: {xds: true}}\n";
    let host =
        dir.start(&every_service(0).replace("pipelines:\n", &format!("pipelines:\n{stuck}")));
    // grpcio has a stream for each target, and grpc-js one for all.
    let targets = format!("xds:///web.default:{a},xds:///db.default:8080");
    server.apply(loopback_slice("a", "grpc", a, true));
    let clients = LIBRARIES.map(|library| Peer::client_in(library, &dir, &host, &targets));
    for client in &clients {
        client.wait_spread_over(&["a"]);
    }
    server.apply(loopback_slice("b", "grpc", b, true));
    for client in &clients {
        client.wait_spread_over(&["a", "b"]);
    }
    for name in ["a", "b"] {
        server.delete("EndpointSlice", &format!("default/{name}"));
    }
    for client in &clients {
        client.wait_unavailable();
    }
}
