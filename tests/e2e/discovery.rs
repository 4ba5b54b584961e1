//! Looking up kinds: a failure is no absence, and a version may go.

use informlet_tests::kinds::{Kind, WIDGET};
use informlet_tests::prelude::*;
use informlet_tests::server::Request;

use crate::common::*;

const UNAVAILABLE: Reply = Reply::Failure(503, "ServiceUnavailable", "down");

fn at(path: &'static str) -> impl Fn(&Request) -> bool + Send + 'static {
    move |request| request.path == path
}

/// The answer to `/apis` for one group, whose first version is the preferred one.
fn one_group(group: &str, versions: &[&str]) -> Reply {
    let version = |name| json!({"groupVersion": format!("{group}/{name}"), "version": name});
    let versions = Vec::from_iter(versions.iter().map(version));
    Reply::body(
        json!({"groups": [{"name": group, "preferredVersion": versions[0], "versions": versions}]}),
    )
}

#[test]
fn one_failed_answer_is_neither_an_unknown_kind_nor_an_older_version() {
    for path in ["/apis", "/apis/example.com/v1"] {
        for failure in [UNAVAILABLE, Reply::RetryAfter(429, 1), Reply::CutAfter("{")] {
            let (server, dir) = scripted([widget("w", 1)]);
            server.install(WIDGET);
            server.install(Kind {
                api_version: "example.com/v1beta1",
                ..WIDGET
            });
            server.once(at(path), failure);
            server.always(at("/apis"), one_group("example.com", &["v1", "v1beta1"]));
            let records = dir
                .run("run changes --kind widgets --once")
                .exits(0)
                .records();
            assert_eq!(
                summaries(&records, &["apiVersion", "name"]),
                ["example.com/v1 w"]
            );
        }
    }
}

#[test]
fn a_kind_whose_group_keeps_failing_is_waited_for_with_the_reason() {
    let (server, dir) = scripted([widget("w", 1)]);
    server.install(WIDGET);
    server.always(at("/apis/example.com/v1"), UNAVAILABLE);
    let host = dir.start(&FEED.replace("ConfigMap", "Widget"));
    host.wait_until("the reason to wait", || {
        mentions(
            &host.pipeline("feed")["detail"].to_string(),
            &["example.com/v1", "503"],
        )
    });
    server.heal();
    host.wait_eq(|| feed(&host), ["added w initial"]);
}

#[test]
fn a_kind_that_cannot_be_watched_is_called_that() {
    let (server, dir) = scripted([]);
    server.always(at("/apis"), one_group("metrics.k8s.io", &["v1beta1"]));
    let metrics =
        json!({"name": "pods", "kind": "PodMetrics", "namespaced": true, "verbs": ["get", "list"]});
    server.always(
        at("/apis/metrics.k8s.io/v1beta1"),
        Reply::body(json!({"resources": [metrics]})),
    );
    let words = [
        "PodMetrics",
        "metrics.k8s.io/v1beta1",
        "does not let it be watched",
    ];
    dir.run("run changes --kind PodMetrics --once")
        .exits(2)
        .complains(&words);
    let watch = "PodMetrics, apiVersion: metrics.k8s.io/v1beta1";
    dir.start(&FEED.replace("ConfigMap", watch))
        .wait_log(&words);
}

#[test]
fn a_kind_under_another_version_is_waited_for_with_the_version_that_exists() {
    let (server, dir) = scripted([]);
    server.install(WIDGET);
    let host = dir.start(&FEED.replace("ConfigMap", "Widget, apiVersion: example.com/v2"));
    host.wait_log(&[
        "waiting",
        "example.com/v2",
        "the server has it in example.com/v1",
    ]);
    dir.run("run changes --kind widgets.v2.example.com --once")
        .exits(2)
        .complains(&["the server has it in example.com/v1"]);
}

/// A server from before `discovery.k8s.io/v1`.
fn older_server() -> (ScriptedServer, Workdir) {
    let (server, dir) = scripted([]);
    let gone = Reply::Failure(
        404,
        "NotFound",
        "the server could not find the requested resource",
    );
    server.always(
        |request| {
            request
                .path
                .split('/')
                .take(4)
                .eq(["", "apis", "discovery.k8s.io", "v1"])
        },
        gone,
    );
    server.always(at("/apis"), one_group("discovery.k8s.io", &["v1beta1"]));
    server.install(Kind {
        api_version: "discovery.k8s.io/v1beta1",
        ..Kind::named("EndpointSlice")
    });
    (server, dir)
}

#[test]
fn a_built_in_kind_is_found_on_an_older_server_unless_its_version_is_named() {
    let (server, dir) = older_server();
    dir.run("run changes --kind endpointslices --once").exits(0);
    let host = dir.start(&FEED.replace("ConfigMap", "EndpointSlice"));
    host.wait_ready();
    assert_eq!(
        host.status()["watches"][0]["apiVersion"],
        "discovery.k8s.io/v1beta1"
    );
    server.wait_watched("EndpointSlice");

    dir.write(
        "informlet.yaml",
        FEED.replace(
            "ConfigMap",
            "EndpointSlice, apiVersion: discovery.k8s.io/v1",
        ),
    );
    dir.run("run -c informlet.yaml --once")
        .exits(1)
        .complains(&["404", "the server has the kind in discovery.k8s.io/v1beta1"]);
}
