//! A job for each bundled plugin that only reads the cluster, at any size, and what it must give.

use anyhow::{Context, Result, ensure};
use informlet_tests::objects::{With, address, object, slice};
use serde_json::{Value, json};

use crate::config_maps::{feed, name, random_text, with_random_value};
use crate::objects::{Kind, TARGETS, World, target};
use crate::run::Run;

pub const PORTS: usize = 5;
pub const ADDRESSES: usize = 10;
/// An `at` that gives the year 2023 for an object with an even number, and the year 2100 for the others.
pub const HALF_ARE_DUE: &str =
    r#"if .metadata.name | test("[02468]$") then 1700000000 else 4102444800 end"#;

#[derive(Clone, Copy)]
pub enum Load {
    Hosts,
    /// Services with [`PORTS`] and [`ADDRESSES`], as records and over xDS.
    Endpoints,
    Pods,
    Changes,
    /// `changes` behind a filter that keeps every other object.
    Filter,
    /// `changes` with an `at` that has passed for every other object, and sets a timer for the rest.
    Due,
    /// Two gauges for each Pod, one of them with a series for each condition.
    Metrics,
    /// ConfigMaps with one dashboard of this many bytes.
    Files(usize),
    /// A line for each Pod, from whole objects.
    Template,
}

/// JSON as Grafana saves it, whose quotes and line breaks are escaped in a ConfigMap's own JSON.
fn dashboard(bytes: usize) -> String {
    let mut text = String::new();
    while text.len() < bytes {
        let query = format!("sum(rate({}_total[5m])) by (pod)", random_text(12));
        let panel = json!({
            "gridPos": {"h": 8, "w": 12, "x": fastrand::u8(..), "y": fastrand::u8(..)},
            "targets": [{"expr": query, "refId": "A"}],
            "title": random_text(20),
            "type": "timeseries",
        });
        text += &format!("{panel:#},\n").replace('\n', "\n    ");
    }
    text.truncate(bytes);
    text
}

fn slice_of(service: usize) -> Value {
    let addresses = Vec::from_iter((0..ADDRESSES).map(|at| address(service * ADDRESSES + at)));
    let addresses = Vec::from_iter(addresses.iter().map(String::as_str));
    let port = |at| json!({"name": format!("port-{at}"), "port": 8080 + at});
    let name = format!("service-{service}");
    slice(&name, &name, &addresses).with("ports", Value::from_iter((0..PORTS).map(port)))
}

impl Load {
    pub fn pipeline(self) -> Value {
        let files = json!({"dir": "out"});
        match self {
            Self::Hosts => json!({"plugin": "hosts", "allow": files}),
            Self::Endpoints => {
                json!({"plugin": "endpoints", "config": {"targets": ["*.default"]}, "allow": {"xds": true}})
            }
            Self::Pods => {
                let targets = Vec::from_iter((0..TARGETS).map(target));
                json!({"plugin": "pods", "config": {"targets": targets}})
            }
            Self::Changes => feed(),
            Self::Filter => {
                let includes = [r#".metadata.name | test("[02468]$")"#];
                let filter = json!({"plugin": "filter", "config": {"includes": includes}});
                feed().with("filters", json!([filter]))
            }
            Self::Due => feed().with("config.at", HALF_ARE_DUE),
            Self::Metrics => {
                let labels = json!({"type": "${$item.type}"});
                let gauges = json!({
                    "containers": {"value": ".spec.containers | length", "labels": {"ip": "${.status.podIP}"}},
                    "condition": {"each": ".status.conditions", "value": "$item.status", "labels": labels},
                });
                json!({"plugin": "metrics", "watch": [{"kind": "Pod"}], "config": {"gauges": gauges}})
            }
            Self::Files(_) => json!({"plugin": "files", "allow": files}),
            Self::Template => {
                let template = "{% for pod in objects %}{{ pod.status.podIP }} {{ pod.spec.containers[0].image }}\n{% endfor %}";
                let config = json!({"file": "pods", "template": template});
                json!({"plugin": "template", "watch": [{"kind": "Pod"}], "config": config, "allow": files})
            }
        }
    }

    pub fn objects(self, count: usize) -> impl Iterator<Item = Value> {
        let kind = if matches!(self, Self::Hosts) {
            Kind::Node
        } else {
            Kind::Pod
        };
        let world = World::new(kind, count);
        (0..count).map(move |index| match self {
            Self::Hosts | Self::Pods | Self::Template | Self::Metrics => world.object(index),
            Self::Endpoints => slice_of(index),
            Self::Changes | Self::Filter | Self::Due => with_random_value(index, 200),
            Self::Files(bytes) => {
                let data = json!({name(index): dashboard(bytes)});
                object("ConfigMap", &name(index)).with("data", data)
            }
        })
    }

    /// `run` has synced `count` objects.
    pub fn check_output(self, run: &Run, count: usize) -> Result<()> {
        match self {
            Self::Hosts => run.wait_for_hosts(&World::new(Kind::Node, count).hosts())?,
            Self::Pods => run.wait_for_sets(&World::new(Kind::Pod, count).sets())?,
            // Each set has a `reset`, and an `add` for each address.
            Self::Endpoints => drop(run.take_records(count * PORTS * (1 + ADDRESSES))?),
            Self::Changes => drop(run.take_records(count)?),
            Self::Filter | Self::Due => drop(run.take_records(count.div_ceil(2))?),
            Self::Metrics => {
                let pods = run.series("plugin_containers")?.len();
                let conditions = run.series("plugin_condition")?.len();
                ensure!(
                    pods == count && conditions >= count,
                    "wrong output: series are missing"
                );
            }
            Self::Files(bytes) => {
                for file in (0..count).map(name) {
                    let size = run.output(&file).map(|text| text.len());
                    ensure!(
                        size == Some(bytes),
                        "wrong output: {file} has {size:?} bytes"
                    );
                }
            }
            Self::Template => {
                let text = run.output("pods").context("wrong output: no file")?;
                let lines = text.lines().filter(|line| line.starts_with("10."));
                ensure!(lines.count() == count, "wrong output: Pods are missing");
            }
        }
        Ok(())
    }
}
