//! Any string reaches the cluster and the disk unchanged.

use std::collections::BTreeMap;
use std::fs;

use informlet_tests::prelude::*;

use crate::site::Site;

/// What YAML, JSON or a line reader may act on.
const AWKWARD: &[&str] = &[
    "\u{85}",
    "\u{7f}",
    "\u{a0}",
    "\u{2028}",
    "\u{2029}",
    "\u{feff}",
    "\u{fffd}",
    "\u{fffe}",
    "\u{ffff}",
    "\u{1f600}",
    "\u{10ffff}",
    "\0",
    "\r\n",
    "\n---\n",
    "\n...\n",
    "\t",
    "  ",
    "\\",
    "\\u0041",
    "\\/",
    "\"",
    "'",
    ": ",
    " #",
    "<<",
    "&a",
    "*a",
    "!!binary",
    "? ",
    "{",
    "]",
    "%",
    "null",
    "~",
    "yes",
    "0644",
    "1e3",
    "2001-01-01",
];

/// Each awkward string alone, seeded mixtures, and every character of the first plane.
fn strings() -> Vec<String> {
    let mut strings = Vec::from_iter(AWKWARD.iter().map(|text| (*text).to_owned()));
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let piece = |_| match random.u8(..4) {
            0 => random.char(..).to_string(),
            1 => random.char('\0'..='\u{ff}').to_string(),
            _ => (*random.choice(AWKWARD).unwrap()).to_owned(),
        };
        strings.push((0..strings.len() % 12).map(piece).collect());
    }
    strings.push(('\0'..='\u{ffff}').collect());
    strings
}

/// Creates by a POST of JSON, since the test's own apply would be read as YAML too.
fn create(site: &Site, plural: &str, object: Value) {
    let path = format!("/api/v1/namespaces/{}/{plural}", site.namespace);
    let client = site.cluster.client();
    client
        .send("POST", &path, "application/json", &object.to_string())
        .unwrap()
        .json();
}

#[test]
fn any_value_survives_replicate_and_files() {
    let (site, other) = (Site::new(), Site::new());
    let numbered = strings().into_iter().enumerate();
    let data = BTreeMap::from_iter(numbered.map(|(index, text)| (format!("k{index}"), text)));
    let binary = Vec::from_iter(0..=u8::MAX);
    let source = object("ConfigMap", "source")
        .with("data", json!(data))
        .with("binaryData.bin", base64(&binary));
    create(&site, "configmaps", site.local(source));
    let config = json!({"pipelines": {
        "copy": {
            "plugin": "replicate",
            "config": {"source": "./source", "namespaceSelector": format!("kubernetes.io/metadata.name={}", other.namespace)},
            "allow": {"apply": [{"kind": "ConfigMap", "namespaces": [other.namespace]}]},
        },
        "files": {"plugin": "files", "config": {"namespaces": [other.namespace]}, "allow": {"dir": "out"}},
    }});
    let host = site.start(&config.to_string());
    let copy = host.wait_for("the copy", || other.get("ConfigMap", "source"));
    host.wait_until("the files", || host.logs("wrote file").len() > data.len());
    for (key, text) in &data {
        assert_eq!(copy["data"][key], *text, "{key}");
        assert_eq!(
            site.dir.read(&format!("out/{key}")).as_ref(),
            Some(text),
            "{key}"
        );
    }
    assert_eq!(fs::read(site.dir.path("out/bin")).unwrap(), binary);
}

#[test]
fn any_key_survives_an_apply() {
    let site = Site::new();
    site.cluster.apply(&widget_crd());
    site.apply(widget("first", 1));
    let host =
        site.start(&site.effector("allow: {apply: [{kind: Widget, apiVersion: example.com/v1}]}"));
    let mut keys = strings();
    keys.pop();
    keys.extend([998, 1000, 1030, 5000].map(|length| "k".repeat(length)));
    let spec = Value::from_iter(
        keys.into_iter()
            .map(|key| (key.clone(), json!([key, 1.5, -1, true]))),
    );
    let order = json!({"apply": site.local(widget("odd", 1)).with("spec", spec.clone())});
    let holder = config_map("order", &order.to_string()).with("metadata.labels.order", "yes");
    create(&site, "configmaps", site.local(holder));
    assert_eq!(host.wait_record("effector", json!({}))["result"], "ok");
    assert_eq!(site.get("Widget", "odd").unwrap()["spec"], spec);
}
