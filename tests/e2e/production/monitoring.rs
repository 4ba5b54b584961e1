//! `/metrics`, and the alerts and the dashboard that read it.

use std::fs;

use informlet_tests::prelude::*;

use super::questions::Troubled;
use super::tenancy::{items, text};

fn deployed(name: &str) -> String {
    fs::read_to_string(repository("deploy").join(name)).unwrap()
}

/// The value of the first series that starts so.
#[track_caller]
fn value(metrics: &str, series: &str) -> f64 {
    let line = metrics.lines().find(|line| line.starts_with(series));
    let line = line.unwrap_or_else(|| panic!("no {series} in\n{metrics}"));
    line.rsplit(' ').next().unwrap().parse().unwrap()
}

#[test]
fn the_metrics_count_what_happened_and_have_all_that_alerts_and_panels_read() {
    let Troubled {
        host, server, dir, ..
    } = &Troubled::start();
    server.outage(|| server.delete("ConfigMap", "default/good"));
    host.wait_record("feed", json!({"type": "deleted"}));
    let deleted = r#"informlet_events_total{pipeline="feed",type="deleted",cause="relist"}"#;
    let metrics = host.get("/metrics").body;
    for (series, expected) in [
        (deleted, 1.0),
        ("informlet_dead_letters", 1.0),
        ("informlet_relists_total", 1.0),
        ("informlet_cache_objects", 3.0),
        ("informlet_pipeline_synced", 1.0),
        ("informlet_queue_depth", 0.0),
        ("informlet_traps_total", 0.0),
    ] {
        assert_eq!(value(&metrics, series), expected, "{series}");
    }
    for series in [
        "retries_total",
        "cache_bytes",
        "handler_seconds_sum",
        "queue_wait_seconds_count",
    ] {
        assert!(
            value(&metrics, &format!("informlet_{series}")) > 0.0,
            "{series}"
        );
    }
    let promtool = dir.program("promtool").args(["check", "metrics"]);
    promtool.stdin(&metrics).finish().exits(0);

    let readers = deployed("alerts.yaml") + &deployed("dashboard.json");
    let words = readers.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    // These need a state in the cluster, a stream, and tenants. The tests of sharing, of the history and of the
    // chart's tenants look for them.
    let elsewhere = ["informlet_state_fullness_ratio", "informlet_messages_total"];
    let words =
        words.filter(|word| !elsewhere.contains(word) && !word.starts_with("informlet_tenants_"));
    for name in words.filter(|word| word.starts_with("informlet_")) {
        let mut names = metrics
            .lines()
            .filter_map(|line| line.split(['{', ' ']).next());
        assert!(names.any(|known| known == name), "no {name} in\n{metrics}");
    }
}

#[test]
fn the_alerts_fire_when_they_should() {
    let dir = Workdir::new();
    let promtool = |args: [&str; 2], file| {
        let promtool = dir.program("promtool").args(args);
        promtool.args([repository(file)]).finish().exits(0)
    };
    promtool(["check", "rules"], "deploy/alerts.yaml");
    promtool(["test", "rules"], "tests/e2e/production/alerts.yaml");
}

#[test]
fn the_dashboards_queries_are_promql() {
    let dashboard: Value = deployed("dashboard.json").parse().unwrap();
    let targets = items(&dashboard["panels"])
        .iter()
        .flat_map(|panel| items(&panel["targets"]));
    let rules = Vec::from_iter(targets.enumerate().map(|(index, target)| {
        let expr = text(&target["expr"]).replace("$__rate_interval", "1m");
        json!({"record": format!("panel:{index}"), "expr": expr})
    }));
    assert!(rules.len() > 10);
    let dir = Workdir::new();
    dir.write(
        "rules.yaml",
        json!({"groups": [{"name": "panels", "rules": rules}]}).to_string(),
    );
    let promtool = dir
        .program("promtool")
        .args(["check", "rules", "rules.yaml"]);
    promtool.finish().exits(0);
}
