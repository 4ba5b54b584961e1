use informlet_sdk::prelude::*;

#[derive(Deserialize)]
struct Foo {
    metadata: ObjectMeta,
    spec: Spec,
}

#[derive(Deserialize, JsonSchema)]
struct Spec {
    /// The container image to run.
    image: String,
    /// How many Pods run it.
    #[serde(default = "one")]
    replicas: u32,
}

fn one() -> u32 {
    1
}

#[derive(Deserialize)]
struct Deployment {
    #[serde(default)]
    status: Status,
}

// A Foo copies this from its Deployment.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    available_replicas: u32,
}

struct Foos;

impl Reconciler for Foos {
    type Config = NoConfig;
    type Object = Foo;

    fn describe(plugin: &mut Description) {
        plugin
            .crd::<Spec>("example.com/v1", "Foo", "foos")
            .rule("!self.image.endsWith(':latest')", "name a version")
            .status::<Status>()
            .condition_column("Ready");
        plugin.allow(json!({
            "apply": [{ "apiVersion": "apps/v1", "kind": "Deployment" }],
            "patch": [{ "apiVersion": "example.com/v1", "kind": "Foo", "fields": ["status"] }],
            "events": true,
        }));
    }

    fn init(_: NoConfig, watches: &mut Watches) -> Result<Self> {
        watches
            .add("example.com/v1", "Foo")
            .owns("apps/v1", "Deployment");
        Ok(Self)
    }

    fn reconcile(&self, cx: &mut Context, Foo { metadata, spec }: Foo) -> Result<()> {
        let owned: Option<Deployment> = cx.get("Deployment", cx.key())?;
        let labels = json!({ "example.com/foo": metadata.name });
        let pod = json!({ "containers": [{ "name": "main", "image": spec.image }] });
        cx.apply_owned(json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "spec": {
                "replicas": spec.replicas,
                "selector": { "matchLabels": labels },
                "template": { "metadata": { "labels": labels }, "spec": pod },
            },
        }))?;
        if owned.is_none() {
            cx.event(EventType::Normal, "Created", "Created the Deployment")?;
        }

        let available = owned.map_or(0, |it| it.status.available_replicas);
        let message = format!("{available} of {} replicas are available", spec.replicas);
        cx.set_condition("Ready", available >= spec.replicas, "Replicas", message)?;
        cx.set_status(json!({ "availableReplicas": available }))
    }
}

export_handler!(Foos);
