//! A catalog that is kept with PUT and DELETE by path.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use informlet_tests::prelude::*;
use informlet_tests::server::Request;

use super::local_example;
use crate::outputs::endpoint::{Endpoint, body};
use crate::site::Site;

/// By path.
type Entries = BTreeMap<String, Value>;

/// Returns the status of the answer.
fn serve(entries: &mut Entries, request: &Request) -> u16 {
    match (request.method.as_str(), request.body.is_empty()) {
        ("PUT", false) => {
            entries.insert(request.path.clone(), body(request));
            200
        }
        ("DELETE", true) => entries.remove(&request.path).map_or(404, |_| 204),
        _ => 400,
    }
}

/// What the catalog should hold, by the API server.
fn entries_of(site: &Site) -> Entries {
    let namespace = &site.namespace;
    let list = format!("/api/v1/namespaces/{namespace}/services?labelSelector=team");
    let list = site.cluster.client().get(&list).unwrap().json();
    let entries = list["items"].as_array().unwrap().iter().map(|service| {
        let text = |pointer| service.pointer(pointer).unwrap().as_str().unwrap();
        let (team, name) = (text("/metadata/labels/team"), text("/metadata/name"));
        let port = &service["spec"]["ports"][0]["port"];
        let entry = json!({"host": format!("{name}.{namespace}.svc"), "ports": [port]});
        (format!("/v1/services/{team}/{namespace}/{name}"), entry)
    });
    entries.collect()
}

/// It is headless, so that it takes none of the cluster's addresses.
fn put(site: &Site, name: &str, team: Option<&str>, port: u16) {
    let labels = team.map_or(json!({}), |team| json!({"team": team}));
    let service = service(name).with("spec.clusterIP", "None");
    site.apply(
        service
            .with("metadata.labels", labels)
            .with("spec.ports.0.port", port),
    );
}

/// Creates, edits, relabels and deletes some Services.
fn churn(site: &Site, random: &mut fastrand::Rng) {
    for _ in 0..40 {
        let name = format!("web-{}", random.u8(..8));
        if random.u8(..4) == 0 && site.get("Service", &name).is_some() {
            site.delete("Service", &name);
        } else {
            let team = random.choice([Some("red"), Some("blue"), None]).unwrap();
            put(site, &name, team, random.u16(80..83));
        }
    }
}

fn stays_equal_to_the_cluster(edits: &[(&str, &str)]) {
    let (site, entries) = (Site::new(), Arc::new(Mutex::new(Entries::new())));
    let served = entries.clone();
    let catalog =
        Endpoint::with_status(move |request, _| serve(&mut served.lock().unwrap(), request));
    let url = catalog.url();
    let connected = [
        ("http://127.0.0.1:8099", url.as_str()),
        ("{ fromEnv: CATALOG_AUTH }", "secret"),
    ];
    let config = local_example("rest-catalog", &[&connected, edits].concat());
    let wait_equal =
        |host: &Host| host.wait_eq(|| entries.lock().unwrap().clone(), entries_of(&site));
    let mut random = fastrand::Rng::with_seed(1);

    for name in ["forgotten", "gone", "moved"] {
        put(&site, name, Some("red"), 80);
    }
    let host = site.start(&config);
    churn(&site, &mut random);
    wait_equal(&host);
    host.stop();

    site.delete("Service", "gone");
    put(&site, "moved", Some("blue"), 80);
    churn(&site, &mut random);
    let host = site.start(&config);
    wait_equal(&host);

    // A DELETE that finds nothing is believed, so the next Service of that name gets its turn.
    (entries.lock().unwrap()).retain(|path, _| !path.ends_with("forgotten"));
    let earlier = catalog.count();
    site.delete("Service", "forgotten");
    catalog.wait_requests(&host, earlier + 1);
    put(&site, "forgotten", Some("blue"), 80);
    put(&site, "new", Some("red"), 80);
    wait_equal(&host);
    assert_eq!(host.logs_with(&["dead letter"]), [Value::Null; 0]);
}

#[test]
fn a_rest_catalog_equals_the_cluster_after_churn_and_after_downtime() {
    stays_equal_to_the_cluster(&[]);
}

#[test]
fn a_rest_catalog_equals_the_cluster_with_batches_too() {
    stays_equal_to_the_cluster(&[
        ("      webhook:", "      batch: 50\n      webhook:"),
        ("        if .type", "        .[0] | if .type"),
    ]);
}

#[test]
fn no_text_of_an_object_takes_a_request_out_of_its_segment_or_its_parameter() {
    let (site, catalog) = (Site::new(), Endpoint::healthy());
    let config = json!({"webhook": "catalog", "method": "PUT", "path": "items/${.object.data.value}?name=${.object.data.value}"});
    let pipeline = json!({
        "plugin": "changes", "watch": [{"kind": "ConfigMap", "namespaces": ["."]}], "config": config,
        "allow": {"http": {"catalog": {"url": format!("{}/v1?token=t", catalog.url())}}},
    });
    let refused = ["", ".", "..", "../admin", "%2e%2e", "a\\b"];
    let sent = "é?token=x&y#z";
    for (number, value) in refused.iter().chain([&sent]).enumerate() {
        site.apply(config_map(&format!("text-{number}"), value));
    }
    let host = site.start(&json!({"pipelines": {"feed": pipeline}}).to_string());
    host.wait_eq(
        || host.logs_with(&["dead letter", "`path` failed"]).len(),
        refused.len(),
    );
    let [request] = &catalog.wait_requests(&host, 1)[..] else {
        panic!("{:?}", catalog.requests());
    };
    assert_eq!(request.path, "/v1/items/%C3%A9%3Ftoken%3Dx%26y%23z");
    assert_eq!(json!(request.query), json!({"token": "t", "name": sent}));
}
