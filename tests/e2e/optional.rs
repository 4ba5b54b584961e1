//! An optional watch whose rights come and go. `endpoints` has one of Services.

use informlet_tests::prelude::*;
use informlet_tests::server::Request;

use crate::common::*;

const FORBIDDEN: Reply = Reply::Failure(403, "Forbidden", "no");

fn of_services(request: &Request) -> bool {
    request.path.ends_with("/services")
}

fn start(dir: &Workdir) -> Host {
    let host = dir
        .informlet("run endpoints --set targets=[web] --request-timeout 1s")
        .start();
    host.wait_ready();
    host
}

/// The state of the watch of Services, and how many it holds.
fn services(host: &Host) -> String {
    let mut watches = host.status()["watches"].as_array().unwrap().clone();
    watches.retain(|watch| watch["kind"] == "Service");
    summaries(&watches, &["state", "objects"]).concat()
}

fn refusals(server: &ScriptedServer) -> usize {
    server.requests(of_services).len()
}

#[test]
fn a_refusal_that_outlasts_a_request_deletes_nothing() {
    let (server, dir) = scripted([service("web")]);
    let host = start(&dir);
    server.wait_watched("Service");
    let before = refusals(&server);
    server.always(of_services, FORBIDDEN);
    server.end_watches();
    host.wait_until("a few refusals", || refusals(&server) > before + 5);
    assert_eq!(services(&host), "forbidden 1");
    wait_warning(
        &host,
        "endpoints",
        &["forbidden", "objects stay", "informlet rbac"],
    );
    server.heal();
    host.wait_eq(|| services(&host), "watching 1");
    assert!(!has_warning(&host, "endpoints", &["forbidden"]));
}

#[test]
fn what_may_be_listed_and_not_watched_is_polled_with_one_warning() {
    let (server, dir) = scripted([]);
    server.always(|request| request.watches("Service"), FORBIDDEN);
    let host = start(&dir);
    host.wait_until("a few lists", || server.lists("Service") > 2);
    server.apply(service("web"));
    host.wait_eq(|| services(&host), "forbidden 1");
    wait_warning(&host, "endpoints", &["forbidden", "polled"]);
    assert_eq!(host.logs("watch failed"), NONE);
}

#[test]
fn a_pipeline_that_wants_one_more_field_of_a_forbidden_watch_starts_and_nothing_is_deleted() {
    let pipeline = "plugin: endpoints, config: {targets: [web]}";
    let first = format!("pipelines:\n  first: {{{pipeline}}}\n");
    let wider = "watch: [{kind: Service, fields: [metadata.annotations]}]";
    // The server lets a watch go on after its role is taken away.
    for has_watch_ended in [false, true] {
        let (server, dir) = scripted([service("web")]);
        let host = dir.start(&first);
        host.wait_ready();
        server.wait_watched("Service");
        server.always(of_services, FORBIDDEN);
        if has_watch_ended {
            server.end_watches();
            wait_warning(&host, "first", &["objects stay"]);
        }
        let both = format!("{first}  second: {{{pipeline}, {wider}}}\n");
        dir.write("informlet.yaml", both);
        host.wait_synced("second");
        wait_warning(&host, "second", &["only the fields that were read"]);
        assert_eq!(services(&host), "forbidden 1");
        server.heal();
        host.wait_eq(|| services(&host), "watching 1");
    }
}

#[test]
fn what_a_state_has_saved_of_a_forbidden_watch_stays_until_a_list_works() {
    let pipeline =
        "plugin: endpoints, config: {targets: [gone-before, gone-after, new-1, new-2, web]}";
    let config = format!("pipelines:\n  feed: {{{pipeline}, state: {{dir: ./state}}}}\n");
    // A neighbour's cache still has the Service whose delete the last holder has seen.
    let neighbour = format!("  neighbour: {{{pipeline}}}\n");
    let (server, dir) = scripted(["gone-before", "gone-after", "web"].map(service));
    let host = dir.start(&format!("pipelines:\n{neighbour}"));
    host.wait_synced("neighbour");
    server.wait_watched("Service");
    server.set_lagging(true);
    server.delete("Service", "default/gone-before");
    server.apply_all(["new-1", "new-2"].map(service));
    dir.write("holder.yaml", &config);
    dir.run("run -c holder.yaml --once").exits(0);

    server.always(of_services, FORBIDDEN);
    server.delete("Service", "default/gone-after");
    dir.run("run -c holder.yaml --once").exits(0);
    let view = || summaries(&[host.pipeline("feed")], &["state", "objects", "queued"]);
    dir.write("informlet.yaml", format!("{config}{neighbour}"));
    host.wait_eq(view, ["running 4 0"]);

    server.set_lagging(false);
    server.heal();
    host.wait_eq(view, ["running 3 0"]);
}

#[test]
fn what_a_state_has_saved_of_an_optional_watch_stays_while_its_namespaces_are_forbidden() {
    let selected = object("Namespace", "default").with("metadata.labels.team", "shop");
    let (server, dir) = scripted([selected, service("web")]);
    let config = "pipelines: {feed: {plugin: endpoints, config: {targets: [web]}, state: {dir: ./state}, \
                  watch: [{kind: Service, namespaceSelector: team}]}}";
    let objects = |host: Host| {
        host.wait_synced("feed");
        let objects = host.pipeline("feed")["objects"].clone();
        host.stop();
        objects
    };
    assert_eq!(objects(dir.start(config)), 1);

    server.always(|request| request.path.ends_with("/namespaces"), FORBIDDEN);
    assert_eq!(objects(dir.start(config)), 1);
}

#[test]
fn a_saved_object_of_a_forbidden_watch_is_not_deleted_by_a_list_that_cannot_read_it() {
    let keys = "plugin: endpoints, config: {targets: [gone, web]}";
    let config = format!("pipelines:\n  feed: {{{keys}, state: {{dir: ./state}}}}\n");
    let (server, dir) = scripted(["gone", "web"].map(service));
    dir.write("informlet.yaml", &config);
    dir.run("run -c informlet.yaml --once").exits(0);

    server.always(of_services, FORBIDDEN);
    server.delete("Service", "default/gone");
    server.apply(service("web").with("spec.large", "x".repeat(17 << 20)));
    let host = dir.start(&config);
    let view = || summaries(&[host.pipeline("feed")], &["state", "objects", "queued"]);
    host.wait_eq(view, ["running 2 0"]);
    server.heal();
    host.wait_log(&["default/web", "skipped an object"]);
    host.wait_eq(view, ["running 1 0"]);
}
