//! HAProxy, with a rendered configuration and a signal to read it again.

use std::collections::BTreeSet;

use informlet_tests::client::Client;
use informlet_tests::prelude::*;
use informlet_tests::server::Listener;
use informlet_tests::{Process, free_port};

use crate::common::*;
use crate::site::{Site, example, loopback_pod, loopback_slice};

/// Takes HAProxy from the backends `a` and `b` to `b` and `c`. `announce` tells the cluster a
/// backend's name, port and readiness.
fn follow_backends(
    dir: &Workdir,
    config: &str,
    template: &str,
    announce: impl Fn(&str, u16, bool),
) {
    let [a, b, c] = ["a", "b", "c"].map(|name| {
        Listener::http(move |_, connection| connection.respond(200, &[], name.as_bytes()))
    });
    let front = format!("127.0.0.1:{}", free_port());
    dir.write("haproxy.cfg.j2", template.replace("127.0.0.1:8000", &front));
    announce("a", a.addr().port(), true);
    announce("b", b.addr().port(), true);
    // As in a Pod, the file comes first, and there is no pid file yet.
    let host = dir.start(config);
    host.wait_ready();

    let haproxy = dir
        .program("haproxy")
        .args("-W -db -f out/haproxy.cfg -p haproxy.pid".split(' '));
    let _haproxy = Process::spawn_logged(haproxy.0, &dir.path("haproxy.log"));
    let expect = |names: [&str; 2], loads: usize| {
        let answer = |_| Some(Client::new(&format!("http://{front}")).get("/").ok()?.body);
        let expected = BTreeSet::from(names.map(|name| Some(name.to_owned())));
        host.wait_eq(|| BTreeSet::from_iter((0..6).map(answer)), expected);
        // HAProxy ignores a signal that comes while it is loading.
        let log = || dir.read("haproxy.log").unwrap();
        host.wait_until("HAProxy to finish loading", || {
            log().matches("Loading success").count() >= loads
        });
    };
    expect(["a", "b"], 1);
    announce("a", a.addr().port(), false);
    expect(["b", "b"], 2);
    announce("c", c.addr().port(), true);
    expect(["b", "c"], 3);
    host.stop();
    assert_eq!(host.logs("reload failed"), NONE);
}

#[test]
fn haproxy_routes_to_the_ready_pods() {
    let site = Site::new();
    let config = "pipelines:
  haproxy:
    plugin: template
    watch: [{kind: Pod, namespaces: ['.'], fields: [spec.containers.ports, status]}]
    config: {file: haproxy.cfg, template: {fromFile: ./haproxy.cfg.j2}}
    allow: {dir: ./out}
    reload: {pidFile: ./haproxy.pid, signal: USR2}
";
    let example = example("haproxy/haproxy.cfg.j2", &[]);
    let template = example.split("{#").next().unwrap().to_owned()
        + "{% for pod in objects if pod.status.conditions[0].status == 'True' %}
    server {{ pod.metadata.name }} {{ pod.status.podIP }}:{{ pod.spec.containers[0].ports[0].containerPort }}
{% endfor %}
";
    follow_backends(&site.dir, config, &template, |name, port, ready| {
        site.apply(loopback_pod(name, "http", port, ready));
    });
}

#[test]
fn with_the_example_haproxy_routes_to_the_ready_endpoints_past_slices_that_it_cannot_use() {
    let (server, dir) = scripted([
        loopback_slice("portless", "http", 1, true).with("ports", json!([{"name": "http"}])),
        loopback_slice("named", "http", 1, true)
            .with("addressType", "FQDN")
            .with("endpoints.0.addresses.0", "localhost"),
    ]);
    let config = example("haproxy/informlet.yaml", &[]);
    let template = example("haproxy/haproxy.cfg.j2", &[]);
    follow_backends(&dir, &config, &template, |name, port, ready| {
        server.apply(loopback_slice(name, "http", port, ready));
    });
}
