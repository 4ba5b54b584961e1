//! A join: keeps `zones.json`, the zone of each Pod's Node, and a gauge of Pods per zone.

use std::collections::BTreeMap;

use informlet_sdk::prelude::*;

const ZONE: &str = "topology.kubernetes.io/zone";

// The SDK picks the variant by the watch's name, which is its kind.
#[derive(Deserialize)]
enum Object {
    Pod { spec: Option<Spec> },
    Node(Box<Metadata>),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    node_name: String,
}

struct Place {
    node: String,
    zone: Option<String>,
}

#[derive(Default)]
struct PodZones {
    pods: BTreeMap<String, Place>,
    counts: BTreeMap<String, u32>,
}

impl Handler for PodZones {
    type Config = NoConfig;
    type Object = Object;
    const NEEDS: &[Grant<'_>] = &[Grant::Dir];

    fn init(_: NoConfig, watches: &mut Watches) -> Result<Self> {
        watches.add("v1", "Pod").fields(["spec.nodeName"]);
        watches
            .add("v1", "Node")
            .fields([format!("metadata.labels.\"{ZONE}\"")]);
        Ok(Self::default())
    }

    fn added(&mut self, cx: &mut Context, object: Object) -> Result<()> {
        match object {
            Object::Pod { spec: Some(spec) } => {
                let node: Option<Metadata> = cx.get("Node", &spec.node_name)?;
                let zone = node.and_then(|node| Some(node.label(ZONE)?.to_owned()));
                self.pods.insert(
                    cx.key().to_owned(),
                    Place {
                        node: spec.node_name,
                        zone,
                    },
                );
                Ok(())
            }
            Object::Pod { spec: None } => self.deleted(cx, object),
            Object::Node(node) => self.wake_pods(cx, node.name()),
        }
    }

    fn deleted(&mut self, cx: &mut Context, object: Object) -> Result<()> {
        if let Object::Node(node) = object {
            return self.wake_pods(cx, node.name());
        }
        self.pods.remove(cx.key());
        Ok(())
    }

    fn flush(&mut self, cx: &mut Context) -> Result<()> {
        let zones: BTreeMap<_, _> = self
            .pods
            .iter()
            .map(|(pod, place)| (pod, &place.zone))
            .collect();
        // A zone that empties keeps its series, at zero.
        self.counts.values_mut().for_each(|count| *count = 0);
        for zone in zones.values().copied().flatten() {
            *self.counts.entry(zone.clone()).or_default() += 1;
        }
        for (zone, count) in &self.counts {
            cx.set_gauge(
                Series::new("pods")
                    .label("zone", zone)
                    .help("Pods per zone."),
                f64::from(*count),
            )?;
        }
        cx.write_file("zones.json", serde_json::to_string_pretty(&zones)? + "\n")
    }
}

impl PodZones {
    /// Each Pod on the node comes back to `added`, and looks its zone up again.
    fn wake_pods(&self, cx: &mut Context, node: &str) -> Result<()> {
        let mut on_node = self.pods.iter().filter(|(_, place)| place.node == node);
        on_node.try_for_each(|(pod, _)| cx.enqueue("Pod", pod))
    }
}

export_handler!(PodZones);

#[cfg(test)]
mod tests {
    use informlet_sdk::testing::Harness;

    use super::*;

    #[test]
    fn a_pod_follows_its_nodes_zone() -> Result<()> {
        let mut host = Harness::<PodZones>::builder().allow(Grant::Dir).start()?;
        host.put(json!({ "kind": "Pod", "metadata": { "namespace": "shop", "name": "web" }, "spec": { "nodeName": "n" } }));
        for zone in ["a", "b"] {
            host.put(
                json!({ "kind": "Node", "metadata": { "name": "n", "labels": { ZONE: zone } } }),
            );
        }
        assert_eq!(
            host.file("zones.json").unwrap(),
            "{\n  \"shop/web\": \"b\"\n}\n"
        );
        assert_eq!(host.metric("pods", &[("zone", "a")]), Some(0.0));
        assert_eq!(host.metric("pods", &[("zone", "b")]), Some(1.0));
        Ok(())
    }
}
