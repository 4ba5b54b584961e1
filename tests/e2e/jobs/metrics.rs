//! The `metrics` plugin: scraped by real Prometheus, with many objects, and printed.

use informlet_tests::client::Client;
use informlet_tests::prelude::*;
use informlet_tests::{Process, free_port};

use super::copy_example;
use crate::common::{NONE, dead_letters, scripted};
use crate::site::{Site, example};

const EXPIRY: &str = "informlet_plugin_certificate_expiry_seconds";
const CONDITION: &str = "informlet_plugin_certificate_condition";

struct Prometheus {
    client: Client,
    _process: Process,
}

impl Prometheus {
    /// It scrapes `host` as the chart's ServiceMonitor would a Pod in the namespace `informlet`.
    fn start(site: &Site, host: &Host) -> Self {
        copy_example(site, "metrics", "alerts.yaml", &[]);
        let target = json!({"targets": [host.addr()], "labels": {"namespace": "informlet"}});
        let job =
            json!({"job_name": "informlet", "honor_labels": true, "static_configs": [target]});
        let config = json!({
            "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
            "rule_files": ["alerts.yaml"],
            "scrape_configs": [job],
        });
        site.dir.write("prometheus.yml", config.to_string());
        let address = format!("127.0.0.1:{}", free_port());
        let prometheus = site.dir.program("prometheus").args([
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            &format!("--web.listen-address={address}"),
        ]);
        let process = Process::spawn_logged(prometheus.0, &site.dir.path("prometheus.log"));
        let client = Client::new(&format!("http://{address}"));
        wait_until("Prometheus", || {
            client.get("/-/ready").is_ok_and(|it| it.status == 200)
        });
        Self {
            client,
            _process: process,
        }
    }

    /// For each series that has this name now, its `labels` and its value. An absent label is `-`.
    fn series(&self, name: &str, labels: &[&str]) -> Vec<String> {
        let answer = self.client.get(&format!("/api/v1/query?query={name}"));
        let answer = answer.unwrap().json();
        let line = |series: &Value| {
            let labels = labels.iter().map(|label| &series["metric"][label]);
            let words = labels.chain([&series["value"][1]]);
            Vec::from_iter(words.map(|word| word.as_str().unwrap_or("-"))).join(" ")
        };
        let mut lines = Vec::from_iter(
            answer["data"]["result"]
                .as_array()
                .unwrap()
                .iter()
                .map(line),
        );
        lines.sort();
        lines
    }
}

fn certificate_crd() -> Value {
    let names = json!({"kind": "Certificate", "plural": "certificates"});
    widget_crd()
        .with("metadata.name", "certificates.cert-manager.io")
        .with("spec.group", "cert-manager.io")
        .with("spec.names", names)
}

fn certificate(name: &str, issuer: &str, status: Value) -> Value {
    object("Certificate", name)
        .with("metadata.labels.measured", "yes")
        .with("spec.issuerRef.name", issuer)
        .with("status", status)
}

fn ready(status: &str) -> Value {
    json!({"conditions": [{"type": "Ready", "status": status}]})
}

#[test]
fn prometheus_has_the_fields_and_conditions_of_a_custom_resource_for_as_long_as_that_does() {
    let site = Site::new();
    site.cluster.apply(&certificate_crd());
    let issued = |time: &str| ready("True").with("notAfter", time);
    site.apply(certificate("web", "public", issued("2001-09-09T01:46:40Z")));
    site.apply(certificate("api", "public", ready("Unknown")));
    let narrowed = "cert-manager.io/v1, namespaces: ['.'], labelSelector: measured";
    let config = example(
        "metrics/informlet.yaml",
        &[("cert-manager.io/v1", narrowed)],
    );
    // It has a kind with no namespace, and a gauge whose name the other pipeline has too.
    let namesake = format!(
        "  namesake:
    plugin: metrics
    watch: [{{kind: Namespace, fieldSelector: metadata.name={}}}]
    config: {{gauges: {{certificate_condition: {{value: 7}}}}}}\n",
        site.namespace
    );
    let host = site.start(&format!("{config}{namesake}"));
    let prometheus = Prometheus::start(&site, &host);
    let expiries = || prometheus.series(EXPIRY, &["name", "issuer"]);
    let conditions = || prometheus.series(CONDITION, &["name", "type"]);
    let of_namesake = format!("{} - 7", site.namespace);

    host.wait_eq(expiries, ["web public 1000000000"]);
    assert_eq!(conditions(), ["api Ready 0", &of_namesake, "web Ready 1"]);
    let namespaces = prometheus.series(CONDITION, &["namespace"]);
    let own = |value| format!("{} {value}", site.namespace);
    assert_eq!(namespaces, ["- 7".to_owned(), own(0), own(1)]);
    host.wait_eq(
        || prometheus.series("ALERTS", &["alertname", "name"]),
        ["CertificateExpiresSoon web 1", "CertificateNotReady api 1"],
    );

    let odd = "a\\\"} 1\nup 0 é";
    site.apply(certificate("web", odd, issued("2033-05-18T03:33:20Z")));
    host.wait_eq(expiries, [format!("web {odd} 2000000000")]);

    site.apply(certificate(
        "web",
        "public",
        ready("False").with("notAfter", "soon"),
    ));
    host.wait_eq(conditions, ["api Ready 0", &of_namesake, "web Ready 0"]);
    assert_eq!(expiries(), NONE);
    let letter = host.pipeline("certificates")["deadLetters"][0].to_string();
    let setting = "`gauges.certificate_expiry_seconds.value` failed";
    assert!(mentions(&letter, &["/web", setting]), "{letter}");

    let renamed = config.replace("type: ", "condition: ");
    site.dir.write("informlet.yaml", renamed);
    let conditions = || prometheus.series(CONDITION, &["name", "condition"]);
    host.wait_eq(conditions, ["api Ready 0", "web Ready 0"]);
    assert_eq!(expiries(), NONE);

    site.delete("Certificate", "web");
    host.wait_eq(conditions, ["api Ready 0"]);
    let unlabelled = json!({"metadata": {"labels": {"measured": null}}});
    (site.cluster).patch("Certificate", &site.key("api"), &unlabelled);
    host.wait_eq(conditions, NONE);
    assert_eq!(dead_letters(&host, "certificates"), NONE);
    assert_eq!(prometheus.series("up", &["namespace"]), ["informlet 1"]);
}

/// A series for each number below a ConfigMap's `data.value`.
fn counting(gauge: &str) -> String {
    let each = "range(.data.value | tonumber)";
    let gauges = json!({gauge: {"each": each, "value": "$item", "labels": {"item": "${$item}"}}});
    let watch = json!([{"kind": "ConfigMap"}]);
    let pipeline = json!({"plugin": "metrics", "watch": watch, "config": {"gauges": gauges}});
    json!({"pipelines": {"count": pipeline}}).to_string()
}

fn count_of(page: &str, gauge: &str) -> usize {
    page.matches(&format!("\ninformlet_plugin_{gauge}{{"))
        .count()
}

#[test]
fn ten_thousand_objects_need_no_raised_limit_and_no_scrape_sees_half_of_them() {
    let objects = (0..10_000).map(|index| config_map(&format!("map-{index}"), "4"));
    let (_server, dir) = scripted(objects);
    let host = dir.start(&counting("first"));
    let scrape = || {
        let page = host.get("/metrics").body;
        ["first", "second"].map(|gauge| count_of(&page, gauge))
    };
    let wait_for_swap = |before: [usize; 2], after: [usize; 2]| {
        host.wait_until("the new gauges", || {
            let counts = scrape();
            assert!(counts == before || counts == after, "{counts:?}");
            counts == after
        });
    };
    wait_for_swap([0, 0], [40_000, 0]);
    dir.write("informlet.yaml", counting("second"));
    wait_for_swap([40_000, 0], [0, 40_000]);
}

#[test]
fn past_the_limit_an_object_is_reported_until_it_fits() {
    let (server, dir) = scripted([config_map("large", "1001")]);
    let host = dir.start(&counting("item"));
    let count = || count_of(&host.get("/metrics").body, "item");
    let complaint = ["default/large", "limit of 1000 metric", "limits.series"];
    host.wait_until("the complaint", || {
        mentions(&host.status().to_string(), &complaint)
    });
    host.wait_eq(count, 1000);

    server.apply(config_map("large", "3"));
    host.wait_eq(count, 3);
    host.wait_eq(|| host.pipeline("count")["retrying"].take(), 0);
}

#[test]
fn a_run_that_serves_no_gauges_prints_them_and_their_changes() {
    let (_server, dir) = scripted([config_map("a", "2")]);
    dir.write("informlet.yaml", counting("item"));
    let printed = |flags: &str| {
        let run = dir.run(&format!("run -c informlet.yaml {flags}")).exits(0);
        let lines = run.records().into_iter();
        Vec::from_iter(lines.map(|it| json!([it["labels"]["item"], it["value"]]).to_string()))
    };
    let listed = [r#"["0",0]"#, r#"["1",1]"#];
    assert_eq!(printed("--once"), listed);
    assert_eq!(printed("--once --dry-run"), listed);

    let shrunk = event("MODIFIED", config_map("a", "1"));
    dir.write("a.json", json_lines([list([config_map("a", "2")]), shrunk]));
    assert_eq!(
        printed("--from a.json"),
        [listed[0], listed[1], r#"["1",null]"#]
    );
}
