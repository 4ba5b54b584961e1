//! What the Rust SDK derives from types, as a real API server takes it.

#![expect(dead_code, reason = "the types are only described")]

use std::collections::{BTreeMap, BTreeSet};

use informlet_sdk::prelude::{Condition, Description, JsonSchema, Time, schemars};
use informlet_tests::prelude::*;

use super::Stage;

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase", deny_unknown_fields)]
struct Spec {
    /// What it is called.
    name: String,
    #[schemars(default = "three")]
    copies: u8,
    size: Option<u32>,
    offset: Option<isize>,
    ratio: Option<f64>,
    since: Option<Time>,
    speed: Option<Speed>,
    port: Option<Port>,
    source: Option<Source>,
    sink: Option<Sink>,
    #[schemars(default)]
    tags: BTreeSet<String>,
    limits: Option<BTreeMap<String, Option<i64>>>,
    by_code: Option<BTreeMap<u16, String>>,
    /// Anything.
    #[schemars(default)]
    values: Value,
    open: Option<Open>,
    flat: Option<Flat>,
}

fn three() -> u8 {
    3
}

#[derive(JsonSchema)]
enum Speed {
    /// A variant with a comment has a schema of its own.
    Slow,
    Fast,
}

#[derive(JsonSchema)]
#[schemars(untagged)]
enum Port {
    Number(u16),
    Name(String),
}

#[derive(JsonSchema)]
#[schemars(tag = "type")]
enum Source {
    Nothing,
    Git { url: String, branch: Option<String> },
    Image { url: String },
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
enum Sink {
    File(String),
    Bucket { name: String },
}

#[derive(JsonSchema)]
struct Open {
    known: bool,
    #[schemars(flatten)]
    rest: BTreeMap<String, Value>,
}

#[derive(JsonSchema)]
struct Flat {
    weight: i32,
    #[schemars(flatten)]
    sink: Sink,
}

#[derive(JsonSchema)]
struct Status {
    count: u64,
    history: Vec<Condition>,
}

#[test]
fn the_server_takes_a_derived_crd_keeps_what_fits_its_types_and_refuses_the_rest() {
    let stage = Stage::new();
    let mut plugin = Description::default();
    plugin
        .crd::<Spec>("derived.example.com/v1", "Gadget", "gadgets")
        .status::<Status>()
        .short_name("gg")
        .rule("self.name != 'root'", "root is taken")
        .column("Copies", ".spec.copies")
        .condition_column("Ready");
    plugin
        .crd::<Value>("derived.example.com/v1", "Blob", "blobs")
        .status::<Value>()
        .cluster_scoped();
    for crd in plugin.definitions().unwrap() {
        stage.define(&crd.to_string());
    }
    let gadget = |spec: &Value| {
        let metadata = json!({"name": "a"});
        json!({"apiVersion": "derived.example.com/v1", "kind": "Gadget", "metadata": metadata, "spec": spec})
    };

    let spec = json!({
        "name": "a", "size": u32::MAX, "offset": -1, "ratio": 0.5, "since": "2026-01-01T00:00:00Z",
        "speed": "Slow", "port": "http", "source": {"type": "Git", "url": "u"},
        "sink": {"bucket": {"name": "b"}}, "tags": ["x", "y"], "limits": {"cpu": 1, "gpu": null},
        "byCode": {"404": "gone"}, "values": [{"any": {"thing": 1}}, "else"],
        "open": {"known": true, "more": {"a": 1}}, "flat": {"weight": 1, "file": "f"},
    });
    let create = |spec: &Value| {
        let args = "create --dry-run=server --validate=strict -o json -f -";
        stage.kubectl(args, &gadget(spec).to_string())
    };
    let nulls = json!({"name": "a", "tags": [], "port": null, "source": null});
    let others = spec
        .clone()
        .with("port", 80)
        .with("source", json!({"type": "Nothing"}));
    for spec in [&spec, &nulls, &others] {
        let stored: Value = create(spec).exits(0).stdout.parse().unwrap();
        assert_eq!(stored["spec"], spec.clone().with("copies", 3));
    }
    create(&nulls.with("speed", Value::Null)).exits(0);
    for (field, value, complaint) in [
        ("name", json!("root"), "root is taken"),
        ("copies", json!(256), "spec.copies"),
        ("size", json!(-1), "spec.size"),
        ("size", json!(1_u64 << 32), "spec.size"),
        ("since", json!("2026-01-01T00:00:00+01:00"), "spec.since"),
        ("speed", json!("Warp"), "spec.speed"),
        ("port", json!(true), "spec.port"),
        ("source", json!({"type": "Git"}), "spec.source"),
        (
            "sink",
            json!({"file": "f", "bucket": {"name": "b"}}),
            "spec.sink",
        ),
        ("tags", json!(["x", "x"]), "spec.tags"),
        ("flat", json!({"weight": 1}), "spec.flat"),
    ] {
        let refused = create(&spec.clone().with(field, value));
        refused.exits(1).complains(&[complaint]);
    }

    stage
        .kubectl("create -f -", &gadget(&spec).to_string())
        .exits(0);
    let status = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
    let args = format!("patch gadget a --subresource status --type merge -p {status}");
    stage.kubectl(&args, "").exits(0);
    let table = stage.kubectl("get gg", "").exits(0).stdout;
    let cells = Vec::from_iter(table.split_whitespace().take(7));
    assert_eq!(
        cells,
        ["NAME", "COPIES", "READY", "AGE", "a", "3", "Unknown"]
    );
    let schema = stage.kubectl("get crd gadgets.derived.example.com -o json", "");
    schema.exits(0).prints(&["What it is called."]);
}
