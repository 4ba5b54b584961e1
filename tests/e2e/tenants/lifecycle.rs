//! A Pipeline from its creation on: what its status says, and what applies live.

use informlet_tests::catalog::Answer;
use informlet_tests::prelude::*;
use informlet_tests::tenants::{Install, Team};

pub const FEED: &str = "{plugin: changes, watch: [{kind: ConfigMap}]}";

/// A `changes` that posts to `url`, which is YAML.
pub fn posting(url: &str) -> String {
    format!(
        "{{plugin: changes, watch: [{{kind: ConfigMap}}], config: {{webhook: sink}}, allow: {{http: {{sink: {{url: {url}}}}}}}}}"
    )
}

pub fn urls(sinks: &[&Catalog]) -> String {
    format!(
        "urls: {}",
        json!(Vec::from_iter(sinks.iter().map(|it| it.url())))
    )
}

/// What the sink has taken, like `added a`.
pub fn taken(sink: &Catalog) -> Vec<String> {
    let records = Vec::from_iter(sink.accepted().into_iter().map(|it| it.record));
    summaries(&records, &["type", "name"])
}

/// Edits a Pipeline that posts, so that its records have this `mark`.
fn mark(team: &Team, name: &str, mark: usize) {
    team.edit(
        name,
        json!({"config": {"body": format!(". + {{mark: {mark}}}")}}),
    );
}

fn marks(sink: &Catalog) -> Vec<String> {
    let line = |record: Value| format!("{} {}", record["name"].as_str().unwrap(), record["mark"]);
    Vec::from_iter(sink.accepted().into_iter().map(|it| line(it.record)))
}

pub fn put(team: &Team, name: &str) {
    team.create(config_map(name, "1"));
}

#[test]
fn kubectl_waits_for_a_pipeline_and_shows_its_objects_and_its_replica() {
    let install = Install::new();
    install.configure("", "");
    let host = install.command().env("POD_NAME", "first").start();
    let team = install.reading_team();
    put(&team, "a");
    put(&team, "b");
    team.apply("feed", FEED);

    team.kubectl("wait pipeline/feed --for condition=Ready --timeout 60s")
        .exits(0);
    let table = team.kubectl("get pipelines").exits(0).stdout;
    let row = Vec::from_iter(table.lines().nth(1).unwrap().split_whitespace());
    for cell in ["feed", "True", "2", "0", "first"] {
        assert!(row.contains(&cell), "{table}");
    }
    assert!(
        team.status("feed")["digest"]
            .as_str()
            .unwrap()
            .starts_with("sha256:")
    );
    host.wait_record(&team.key("feed"), json!({"type": "added", "name": "b"}));
    let ask = format!(
        "status --addr {} --pipeline {}",
        host.addr(),
        team.key("feed")
    );
    install
        .dir
        .run(&ask)
        .exits(0)
        .prints(&[&team.key("feed"), "running"]);

    put(&team, "c");
    host.wait_eq(|| team.status("feed")["objects"].clone(), 3);
}

#[test]
fn describe_explains_a_typo_and_a_missing_role_and_each_is_mended_live() {
    let install = Install::new();
    let host = install.start("", "");
    let team = install.team();
    team.apply(
        "feed",
        "{plugin: changes, watch: [{kind: ConfigMap}], config: {typs: [added]}}",
    );
    team.wait_not_ready("feed", &["Refused", "typs", "types"]);
    assert_eq!(team.wait_event("feed", &["typs"])["type"], "Warning");
    team.kubectl("describe pipeline feed")
        .prints(&["typs", "spec.config"]);

    team.apply("feed", FEED);
    let rule = "resources: [configmaps], verbs: [list, watch]";
    team.wait_not_ready("feed", &["Waiting", rule]);
    team.wait_event("feed", &[rule]);
    host.wait_ready();

    team.allow("list watch", "configmaps");
    team.wait_ready("feed");
}

#[test]
fn describe_explains_a_failing_webhook_and_a_call_that_times_out() {
    let (install, sink) = (Install::new(), Catalog::start());
    let _host = install.start(&urls(&[&sink]), "");
    let team = install.reading_team();
    team.apply("post", posting(&sink.url()));
    team.apply("spin", posting(&sink.url()));
    let config = json!({"body": "until(false; .)"});
    team.edit(
        "spin",
        json!({"config": config, "limits": {"timeout": "1s"}, "retries": 0}),
    );
    team.wait_ready("post");
    team.wait_ready("spin");

    sink.set_status(503);
    put(&team, "a");
    team.wait_event("post", &["/a is being retried", "503"]);
    team.wait_event("spin", &["/a is a dead letter", "1s"]);
    team.kubectl("describe pipeline post").prints(&["503"]);
    assert_eq!(team.status("spin")["deadLetters"], 1);

    team.wait_not_ready("post", &["Failing", "503"]);

    sink.set_status(200);
    team.wait_ready("post");
    wait_until("the warning to go", || {
        team.status("post")["warnings"][0].is_null()
    });
    assert_eq!(taken(&sink), ["added a"]);
}

#[test]
fn an_edit_applies_live_and_a_refused_one_leaves_the_last_version_running() {
    let (install, sink) = (Install::new(), Catalog::start());
    let host = install.start(&urls(&[&sink]), "");
    let team = install.reading_team();
    team.apply("post", posting(&sink.url()));
    team.wait_ready("post");

    mark(&team, "post", 1);
    team.wait_ready("post");
    put(&team, "a");
    host.wait_eq(|| marks(&sink), ["a 1"]);

    team.edit("post", json!({"plugin": "chnges"}));
    team.wait_not_ready("post", &["Refused", "chnges", "still runs"]);
    put(&team, "b");
    host.wait_eq(|| marks(&sink), ["a 1", "b 1"]);
}

#[test]
fn a_suspended_pipeline_sends_nothing_and_then_sends_what_it_missed() {
    let (install, sink) = (Install::new(), Catalog::start());
    let host = install.start(&urls(&[&sink]), "");
    let team = install.reading_team();
    put(&team, "a");
    team.apply("post", posting(&sink.url()));
    team.wait_ready("post");

    team.edit("post", json!({"suspend": true}));
    team.wait_not_ready("post", &["Suspended"]);
    assert_eq!(host.status()["watches"], json!([]));
    install.cluster.delete("ConfigMap", &team.key("a"));

    team.edit("post", json!({"suspend": false}));
    team.wait_ready("post");
    host.wait_eq(|| taken(&sink), ["added a", "deleted a"]);
}

#[test]
fn a_secret_applies_when_it_comes_and_when_it_is_rotated_and_stops_the_flow_when_it_goes() {
    let (install, old, new) = (Install::new(), Catalog::start(), Catalog::start());
    let host = install.start(&urls(&[&old, &new]), "");
    let team = install.reading_team();
    let set_url = |sink: &Catalog| {
        let url = format!("{}/hunter2\n", sink.url().trim_end_matches('/'));
        team.create(object("Secret", "sink").with("data.url", base64(url)));
    };
    team.apply("post", posting("{fromSecret: {name: sink, key: url}}"));
    team.wait_not_ready(
        "post",
        &["resources: [secrets], resourceNames: [sink], verbs: [get]"],
    );
    team.allow("get", "secrets");
    team.wait_not_ready("post", &["has no Secret sink"]);

    set_url(&old);
    put(&team, "a");
    host.wait_eq(|| taken(&old), ["added a"]);
    set_url(&new);
    host.wait_log(&["pipeline replaced"]);
    put(&team, "b");
    host.wait_eq(|| taken(&new), ["added b"]);

    install.cluster.delete("Secret", &team.key("sink"));
    team.wait_not_ready("post", &["has no Secret sink"]);
    assert_eq!(host.pipeline(&team.key("post"))["state"], "stopped");
    assert_eq!(taken(&old), ["added a"]);
    let shown = json!([
        team.status("post"),
        team.events("post"),
        host.status(),
        host.logs_with(&[])
    ]);
    assert!(!shown.to_string().contains("hunter2"), "{shown}");
}

#[test]
fn a_pipeline_is_ready_with_a_rejected_object_unless_it_has_no_other() {
    let (install, sink) = (Install::new(), Catalog::start());
    let host = install.start(&urls(&[&sink]), "");
    let team = install.reading_team();
    sink.set_rule(|_, record| {
        if record["name"] == "bad" {
            Answer::Refuse(422)
        } else {
            Answer::Accept
        }
    });
    put(&team, "bad");
    team.apply("post", posting(&sink.url()));
    team.wait_not_ready("post", &["Failing", "/bad is a dead letter", "422"]);
    put(&team, "good");
    assert_eq!(team.wait_ready("post")["deadLetters"], 1);
    host.wait_eq(|| taken(&sink), ["added good"]);
}

#[test]
fn a_secret_in_the_settings_that_may_no_longer_be_read_stops_the_pipeline() {
    let install = Install::new();
    let host = install.start("", "");
    let team = install.reading_team();
    team.allow("get", "secrets");
    team.create(object("Secret", "vars").with("data.a", base64("empty")));
    let config = "{at: {fromSecret: {name: vars, key: a}}}";
    team.apply(
        "feed",
        format!("{{plugin: changes, watch: [{{kind: ConfigMap}}], config: {config}}}"),
    );
    team.wait_ready("feed");
    team.disallow("get", "secrets");
    team.wait_not_ready("feed", &["Refused", "resourceNames: [vars]"]);
    host.wait_eq(
        || host.pipeline(&team.key("feed"))["state"].clone(),
        "stopped",
    );
}

#[test]
fn a_lowered_limit_stops_a_version_that_runs_on_behind_a_refused_edit() {
    let install = Install::new();
    let host = install.start("", "");
    let team = install.reading_team();
    team.apply("feed", FEED);
    team.wait_ready("feed");
    team.edit("feed", json!({"plugin": "chnges"}));
    team.wait_not_ready("feed", &["chnges", "still runs"]);
    install.configure("limits: {state: 1Mi}", "");
    host.wait_eq(
        || host.pipeline(&team.key("feed"))["state"].clone(),
        "stopped",
    );
}

#[test]
fn a_url_that_the_administrator_takes_away_stops_the_flow() {
    let (install, sink) = (Install::new(), Catalog::start());
    let host = install.start(&urls(&[&sink]), "");
    let team = install.reading_team();
    team.apply("post", posting(&sink.url()));
    team.wait_ready("post");

    install.configure("", "");
    let refused = team.wait_not_ready("post", &["Refused", "sink"]);
    assert!(!refused.to_string().contains("still runs"), "{refused}");
    assert_eq!(host.pipeline(&team.key("post"))["state"], "stopped");
    put(&team, "a");

    install.configure(&urls(&[&sink]), "");
    host.wait_eq(|| taken(&sink), ["added a"]);
}

#[test]
fn a_pipeline_that_is_edited_in_a_loop_is_slowed_and_told_and_its_last_edit_counts() {
    let (install, sink) = (Install::new(), Catalog::start());
    let host = install.start(&format!("{}, limits: {{pipelines: 1}}", urls(&[&sink])), "");
    let (team, neighbour) = (install.reading_team(), install.reading_team());
    team.apply("post", posting(&sink.url()));
    team.wait_ready("post");

    let mut edits = 0;
    host.wait_until("it to be told", || {
        for _ in 0..5 {
            edits += 1;
            mark(&team, "post", edits);
        }
        team.status("post")["warnings"]
            .to_string()
            .contains("too often")
    });
    neighbour.apply("feed", FEED);
    assert!(neighbour.wait_ready("feed")["warnings"][0].is_null());
    team.wait_ready("post");
    put(&team, "a");
    host.wait_eq(|| marks(&sink), [format!("a {edits}")]);
    assert!(host.logs("pipeline replaced").len() < edits);
}

#[test]
fn a_pipeline_that_no_parser_would_take_is_refused_alone() {
    let install = Install::new();
    let team = install.reading_team();
    let deep = format!("{}1{}", "{a: ".repeat(300), "}".repeat(300));
    // The tests' own client could not read these objects back.
    for (name, config) in [
        ("deep", deep),
        ("large", format!("{{a: {}}}", "a".repeat(900_000))),
    ] {
        let answer = team.try_apply(name, format!("{{plugin: changes, config: {config}}}"));
        assert_eq!(answer.status, 201, "{}", answer.body);
    }
    team.apply("feed", FEED);
    let host = install.start("", "");
    team.wait_ready("feed");
    team.wait_event("deep", &["Refused", "levels"]);
    team.wait_event("large", &["Refused", "limit"]);
    assert_eq!(host.status()["warnings"], json!([]));
}
