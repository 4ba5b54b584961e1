//! A pipeline that resumes from its state on a host whose watch may be behind the last holder's.

use informlet_tests::prelude::*;

use crate::common::*;
use crate::posting::*;

const STATE: &str = "    state: {dir: ./state}\n";
/// It shares the cache of [`posting_to`], and needs the same fields.
const NEIGHBOUR: &str = "  neighbour:
    plugin: changes
    delivery: every
    watch: [{kind: ConfigMap, namespaces: ['.'], fields: [data]}]
";

fn start_neighbour(server: &ScriptedServer, dir: &Workdir) -> Host {
    let host = dir.start(&format!("pipelines:\n{NEIGHBOUR}"));
    host.wait_synced("neighbour");
    server.wait_watched("ConfigMap");
    host
}

/// A name, and its new value or `None` for a delete.
type Change = (&'static str, Option<&'static str>);

/// The last holder delivers `changes`, which no watch has brought when the next one takes over.
fn take_over_after(changes: &[Change], shares_its_cache: bool) {
    let (server, dir) = scripted(["a", "b"].map(|name| config_map(name, "1")));
    let catalog = Catalog::start();
    let config = posting_to(&catalog) + STATE;
    dir.write("holder.yaml", &config);
    let hold = || dir.run("run -c holder.yaml --once").exits(0);
    hold();
    let running = shares_its_cache.then(|| start_neighbour(&server, &dir));

    server.set_lagging(true);
    for (name, value) in changes {
        match value {
            Some(value) => drop(server.apply(config_map(name, value))),
            None => server.delete("ConfigMap", &format!("default/{name}")),
        }
        hold();
    }
    assert_eq!(catalog.take_posts().len(), 2 + changes.len());

    dir.write("informlet.yaml", config + NEIGHBOUR);
    let host = running.unwrap_or_else(|| dir.informlet("run -c informlet.yaml").start());
    wait_idle(&host);
    server.set_lagging(false);
    server.apply(config_map("end", "1"));
    host.wait_until("the last change", || catalog.objects().contains_key("end"));
    let records = Vec::from_iter(catalog.posts().into_iter().map(|post| post.record));
    assert_eq!(summaries(&records, &["type", "name"]), ["added end"]);
    host.wait_record("neighbour", json!({"name": "end"}));
}

#[test]
fn a_takeover_under_a_lagging_watch_undoes_nothing_that_was_delivered() {
    for shares_its_cache in [false, true] {
        let changes = [("new", Some("1")), ("a", Some("2")), ("b", None)];
        take_over_after(&changes, shares_its_cache);
    }
}

#[test]
fn a_takeover_under_a_lagging_watch_does_not_bring_back_an_object_that_came_and_went() {
    take_over_after(&[("brief", Some("1")), ("brief", None)], true);
}

#[test]
fn a_takeover_under_a_lagging_watch_does_not_repeat_a_change_that_was_taken_back() {
    take_over_after(&[("a", Some("2")), ("a", Some("1"))], true);
}

#[test]
fn pipelines_that_arrive_together_share_one_list_and_cost_their_neighbour_no_state() {
    let (server, dir) = scripted([config_map("a", "0")]);
    let host = start_neighbour(&server, &dir);
    let busy = Reply::Failure(503, "ServiceUnavailable", "busy");
    server.always(|request| request.lists("ConfigMap"), busy);
    let names = ["first", "second", "third"];
    let arriving = names.map(|name| NEIGHBOUR.replace("neighbour", name) + STATE);
    dir.write(
        "informlet.yaml",
        format!("pipelines:\n{NEIGHBOUR}{}", arriving.concat()),
    );
    for name in names {
        host.wait_until("the pipeline to wait for a list", || {
            host.pipeline(name)["detail"].to_string().contains("busy")
        });
    }
    for value in ["1", "2"] {
        server.apply(config_map("a", value));
    }
    server.apply(config_map("brief", "1"));
    server.delete("ConfigMap", "default/brief");
    server.heal();
    for name in names {
        host.wait_synced(name);
    }
    host.wait_eq(
        || summaries(&host.records("neighbour")[1..], &["type", "name", "cause"]),
        [
            "updated a live",
            "updated a live",
            "added brief live",
            "deleted brief live",
        ],
    );
    assert_eq!(host.status()["watches"][0]["lists"], 2);
}
