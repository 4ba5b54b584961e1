use informlet_sdk::prelude::*;

const TAINT: &str = "example.com/drain";
/// Marks a Pod that only shows what a kubelet runs from a file.
const MIRROR: &str = "kubernetes.io/config.mirror";

/// A NodeDrain has the name of its node, so a node has at most one.
#[derive(Deserialize)]
struct NodeDrain {
    spec: Spec,
}

#[derive(Deserialize, JsonSchema)]
struct Spec {
    /// Why, as the value of the node's taint: `kernel-upgrade`.
    #[schemars(length(max = 63), pattern("^[a-z0-9]+(-[a-z0-9]+)*$"))]
    reason: String,
}

#[derive(Serialize, JsonSchema)]
struct Status {
    /// The Pods that have yet to go.
    pods: Vec<String>,
}

#[derive(Deserialize)]
struct Node {
    #[serde(default)]
    spec: NodeSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeSpec {
    unschedulable: bool,
    taints: Vec<Value>,
}

struct Drainer;

impl Reconciler for Drainer {
    type Config = NoConfig;
    type Object = NodeDrain;

    fn describe(plugin: &mut Description) {
        plugin
            .crd::<Spec>("example.com/v1", "NodeDrain", "nodedrains")
            .cluster_scoped()
            .status::<Status>()
            .column("Reason", ".spec.reason")
            .condition_column("Drained");
        plugin.allow(json!({
            "patch": [
                { "apiVersion": "example.com/v1", "kind": "NodeDrain", "fields": ["status"] },
                { "apiVersion": "v1", "kind": "Node", "fields": ["spec.taints", "spec.unschedulable"] },
            ],
            "subresources": [{ "apiVersion": "v1", "kind": "Pod", "names": ["eviction"] }],
        }));
    }

    fn init(_: NoConfig, watches: &mut Watches) -> Result<Self> {
        watches.add("example.com/v1", "NodeDrain").finalizer(TAINT);
        let nodes = watches.add("v1", "Node").lookup();
        nodes.fields(["spec.taints", "spec.unschedulable"]);
        watches.add("v1", "Pod").lookup().fields([
            "spec.nodeName",
            "metadata.ownerReferences",
            "metadata.deletionTimestamp",
            &format!("metadata.annotations.\"{MIRROR}\""),
        ]);
        Ok(Self)
    }

    fn reconcile(&self, cx: &mut Context, drain: NodeDrain) -> Result<()> {
        let name = cx.key();
        let Some(Node { spec: mut node }) = cx.get("Node", name)? else {
            cx.replace_status(Status { pods: Vec::new() })?;
            return cx.set_condition("Drained", false, "NoNode", "There is no node of this name");
        };
        let taint = json!({ "key": TAINT, "value": drain.spec.reason, "effect": "NoSchedule" });
        if !node.taints.contains(&taint) {
            node.taints.retain(|other| other["key"] != TAINT);
            node.taints.push(taint);
            // If someone else has changed the taints meanwhile, this fails, and the event is retried.
            cx.patch("Node", name, json!({ "spec": { "taints": node.taints } }))?;
        }
        if !node.unschedulable {
            cx.apply_fields("Node", name, json!({ "spec": { "unschedulable": true } }))?;
        }

        let (mut pods, mut refusal) = (Vec::new(), None);
        for entry in cx.list::<Metadata>("Pod").field("spec.nodeName", name) {
            let (key, Metadata { metadata: pod, .. }) = entry?;
            let is_daemon = pod.controller().is_some_and(|it| it.kind == "DaemonSet");
            if is_daemon || pod.annotation(MIRROR).is_some() {
                continue;
            }
            // One Pod that must stay for now does not hold up the others.
            if !pod.is_terminating() {
                refusal = refusal.or(cx.evict("Pod", &key).err());
            }
            pods.push(key);
        }
        let (reason, message) = match &refusal {
            Some(error) => ("Refused", error.to_string()),
            None => ("Evictions", format!("Pods left: {}", pods.len())),
        };
        cx.set_condition("Drained", pods.is_empty(), reason, message)?;
        cx.replace_status(Status { pods })?;
        refusal.map_or(Ok(()), Err)
    }

    fn finalize(&self, cx: &mut Context, _: NodeDrain) -> Result<()> {
        let name = cx.key();
        let Some(Node { spec: mut node }) = cx.get("Node", name)? else {
            return Ok(());
        };
        node.taints.retain(|other| other["key"] != TAINT);
        cx.patch("Node", name, json!({ "spec": { "taints": node.taints } }))?;
        // This takes back what the plugin has applied. A node that someone else cordoned stays so.
        cx.apply_fields("Node", name, json!({}))
    }
}

export_handler!(Drainer);

#[test]
fn a_node_is_drained_once_its_budget_allows_and_is_given_back() {
    let builder = informlet_sdk::testing::Harness::<Drainer>::builder();
    let mut host = builder.allow_described().start().unwrap();
    let web = json!({ "namespace": "shop", "name": "web", "labels": { "app": "web" } });
    host.put_all([
        json!({ "kind": "Node", "metadata": { "name": "a" }, "spec": {} }),
        json!({ "kind": "Pod", "metadata": web, "spec": { "nodeName": "a" } }),
        json!({
            "kind": "PodDisruptionBudget",
            "metadata": web,
            "spec": { "selector": { "matchLabels": { "app": "web" } } },
            "status": { "disruptionsAllowed": 0 },
        }),
        json!({ "kind": "NodeDrain", "metadata": { "name": "a" }, "spec": { "reason": "test" } }),
    ]);
    host.advance(Duration::from_secs(3600));
    assert_eq!(
        host.object("Node", "a").unwrap()["spec"]["unschedulable"],
        true
    );
    assert_eq!(
        host.object("NodeDrain", "a").unwrap()["status"]["pods"][0],
        "shop/web"
    );

    let allowing = json!({ "status": { "disruptionsAllowed": 1 } });
    host.patch("PodDisruptionBudget", "shop/web", allowing);
    host.advance(Duration::from_secs(60));
    let status = &host.object("NodeDrain", "a").unwrap()["status"];
    assert_eq!(status["conditions"][0]["status"], "True");

    host.delete("NodeDrain", "a");
    assert_eq!(
        host.object("Node", "a").unwrap()["spec"],
        json!({ "taints": [] })
    );
}
