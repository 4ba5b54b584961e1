//! A plugin's own series on `/metrics`.

use informlet_tests::prelude::*;

use crate::site::{Site, assert_refused};

fn started() -> (Site, Host) {
    let site = Site::new();
    let host = site.start(&site.effector(""));
    (site, host)
}

/// The values of the plugin's series whose name starts with `name`, and that have each of `labels`.
fn values(host: &Host, name: &str, labels: &[&str]) -> Vec<f64> {
    let (text, prefix) = (
        host.get("/metrics").body,
        format!("informlet_plugin_{name}"),
    );
    let lines = text
        .lines()
        .filter(|line| line.starts_with(&prefix) && mentions(line, labels));
    Vec::from_iter(lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()))
}

#[test]
fn counters_add_up_and_gauges_are_set_and_removed() {
    let (site, host) = started();
    for order in [
        json!({"add": ["orders", {}, 2]}),
        json!({"add": ["orders", {}, 0.5]}),
        json!({"set": ["stock", {"zone": "a"}, 7]}),
        json!({"set": ["stock", {"zone": "b"}, 1]}),
        json!({"set": ["stock", {"zone": "a"}, -3]}),
    ] {
        assert_eq!(site.ask(&host, order), "ok");
    }
    assert_eq!(values(&host, "orders", &[r#"pipeline="effector""#]), [2.5]);
    assert_eq!(values(&host, "stock", &[r#"zone="a""#]), [-3.0]);
    let text = host.get("/metrics").body;
    for (kind, name, rest) in [
        ("TYPE", "orders", "counter"),
        ("TYPE", "stock", "gauge"),
        ("HELP", "stock", "Set by order."),
    ] {
        let start = format!("# {kind} informlet_plugin_{name}");
        let lines = text
            .lines()
            .filter(|line| line.starts_with(&start) && line.contains(rest));
        assert_eq!(lines.count(), 1, "{start} in {text}");
    }

    site.ask(&host, json!({"remove": ["stock", {"zone": "a"}]}));
    assert_eq!(values(&host, "stock", &[]), [1.0]);
}

#[test]
fn two_pipelines_keep_their_own_series_of_one_name() {
    let site = Site::new();
    site.order(json!({"add": ["orders", {}, 1]}));
    let host = site.start(&(site.effector("") + "  twin: {plugin: ./effector.wasm}\n"));
    for pipeline in [r#"pipeline="effector""#, r#"pipeline="twin""#] {
        assert_eq!(values(&host, "orders", &[pipeline]), [1.0]);
    }
    // Prometheus refuses a page that declares a metric twice.
    let text = host.get("/metrics").body;
    assert_eq!(text.matches("# TYPE informlet_plugin_orders").count(), 1);
}

#[test]
fn a_pipeline_of_few_objects_has_at_most_a_thousand_series() {
    let (site, host) = started();
    assert_refused(
        &site.ask(&host, json!({"setMany": 1001})),
        "limit",
        &["series"],
    );
    assert_eq!(values(&host, "many", &[]).len(), 1000);
    let another = json!({"add": ["another", {}, 1]});
    assert_refused(&site.ask(&host, another.clone()), "limit", &["series"]);
    assert_eq!(
        site.ask(&host, json!({"set": ["many", {"index": "0"}, 2]})),
        "ok"
    );

    site.ask(&host, json!({"remove": ["many", {"index": "0"}]}));
    assert_eq!(site.ask(&host, another), "ok");
}

#[test]
fn the_limit_on_series_can_be_raised() {
    let site = Site::new();
    let host = site.start(&site.effector("limits: {series: 1200}"));
    let refused = site.ask(&host, json!({"setMany": 1201}));
    assert_refused(&refused, "limit", &["limits.series"]);
    assert_eq!(values(&host, "many", &[]).len(), 1200);
}

#[test]
fn a_bad_series_is_refused_and_a_label_value_forges_no_line() {
    let (site, host) = started();
    site.ask(&host, json!({"add": ["orders", {}, 1]}));
    for order in [
        json!({"add": ["orders", {}, -1]}),
        json!({"set": ["orders", {}, 5]}),
        json!({"set": ["two words", {}, 1]}),
        json!({"set": ["", {}, 1]}),
        json!({"set": ["stock", {"a\"b": "c"}, 1]}),
        json!({"set": ["stock", {"pipeline": "other"}, 1]}),
    ] {
        let result = site.ask(&host, order.clone());
        assert!(
            result["code"] == "invalid" || result["code"] == "conflict",
            "{order}: {result}"
        );
    }
    assert_eq!(values(&host, "orders", &[]), [1.0]);

    let text = "\\\"} 1\ninformlet_plugin_forged 1";
    assert_eq!(
        site.ask(&host, json!({"set": ["stock", {"zone": text}, 2]})),
        "ok"
    );
    let escaped = r#"zone="\\\"} 1\ninformlet_plugin_forged 1""#;
    assert_eq!(values(&host, "stock", &[escaped]), [2.0]);
    assert!(values(&host, "forged", &[]).is_empty());
}

#[test]
fn a_replay_counts_nothing_twice() {
    let (site, host) = started();
    site.ask(&host, json!({"add": ["orders", {}, 1]}));
    site.ask(&host, json!({"set": ["stock", {}, 7]}));
    site.trap_after(&host, json!({"setMany": 0}));
    assert_eq!(values(&host, "orders", &[]), [1.0]);
    assert_eq!(values(&host, "stock", &[]), [7.0]);
}
