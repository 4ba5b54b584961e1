//! `/readyz` and `/healthz`.

use std::fs;

use informlet_tests::prelude::*;

use crate::common::*;

fn unavailable() -> Reply {
    Reply::Failure(503, "ServiceUnavailable", "away")
}

#[test]
fn a_host_is_ready_once_every_pipeline_has_committed() {
    let (server, dir) = scripted([node("a", "10.0.0.1")]);
    server.always(|request| request.lists("Node"), unavailable());
    let host = dir.start(&format!(
        "{DNS}  feed: {{plugin: changes, watch: [{{kind: ConfigMap}}]}}\n"
    ));
    host.wait_synced("feed");
    host.wait_log(&["watch failed"]);
    let answer = host.get("/readyz");
    assert_eq!((answer.status, &*answer.body), (503, "not synced: dns\n"));
    assert_eq!(host.get("/healthz").status, 200);

    server.heal();
    host.wait_eq(|| host.get("/readyz").status, 200);
    assert_eq!(hosts(&dir), ["10.0.0.1 a"]);
}

#[test]
fn a_host_whose_first_commit_fails_is_not_ready() {
    let (_server, dir) = scripted([node("a", "10.0.0.1")]);
    dir.write("out/hosts/in-the-way", "");
    let host = dir.start(DNS);
    host.wait_until("the failure", || {
        !host.logs_with(&["warn", "dns", "hosts"]).is_empty()
    });
    assert_eq!(host.get("/readyz").status, 503);
    assert_eq!(host.get("/healthz").status, 200);

    fs::remove_dir_all(dir.path("out/hosts")).unwrap();
    host.wait_eq(|| host.get("/readyz").status, 200);
    assert_eq!(hosts(&dir), ["10.0.0.1 a"]);
}

#[test]
fn a_synced_host_stays_healthy_and_ready_while_the_server_is_away() {
    let (server, dir) = scripted([node("a", "10.0.0.1")]);
    let host = dir.start(DNS);
    host.wait_ready();
    server.wait_watched("Node");
    server.always(|_| true, unavailable());
    server.end_watches();
    host.wait_eq(|| host.status()["watches"][0]["state"].take(), "failing");
    for path in ["/healthz", "/readyz"] {
        assert_eq!(host.get(path).status, 200, "{path}");
    }
    assert_eq!(host.get("/elsewhere").status, 404);
}
