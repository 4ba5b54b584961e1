//! Plugins that act on the cluster, against a real API server and its controllers.

mod alerts;
mod applied;
mod calm;
mod children;
mod concurrency;
mod configuration;
pub mod database;
mod deletes;
mod derived_crds;
mod descriptions;
mod drain;
mod events;
mod examples;
mod expire;
mod fields;
mod finalizers;
mod generate;
mod lists;
mod ownership;
mod pasted;
mod policy;
mod reads;
mod restarts;
mod rollout;
mod scenarios;
pub mod schedule;
mod simulation;
mod subresources;

use std::cell::Cell;
use std::ops::Deref;
use std::sync::Arc;

use informlet_tests::audit::{Asked, Audit};
use informlet_tests::prelude::*;
use informlet_tests::shared::Shared;

use crate::production::tenancy::{Tenancy, text};
use crate::site::Site;

/// A control plane that has the kind Foo, collects garbage, keeps disruption budgets, and runs
/// Deployments and Jobs as far as their Pods.
struct ControlPlane {
    cluster: Arc<Cluster>,
    audit: Audit,
}

static CONTROL_PLANE: Shared<ControlPlane> = Shared::new(|| {
    let audit = Audit::default();
    let mut cluster = Cluster::start_with(audit.flags());
    // The garbage collector is slow to notice a kind that comes after it.
    cluster.install_foo();
    cluster.start_controllers(&[
        "garbage-collector-controller",
        "deployment-controller",
        "disruption-controller",
        "job-controller",
        "replicaset-controller",
    ]);
    let cluster = Arc::new(cluster);
    ControlPlane { cluster, audit }
});

/// A namespace there, whose hosts run as its ServiceAccount `informlet`.
pub struct Stage {
    tenancy: Tenancy,
    plane: Arc<ControlPlane>,
    /// The hosts' folder.
    pub home: Workdir,
    orders: Cell<u32>,
}

impl Deref for Stage {
    type Target = Tenancy;

    fn deref(&self) -> &Tenancy {
        &self.tenancy
    }
}

/// The ConfigMap that gives the fixture `actor` an order.
pub fn order(number: u32, order: &Value) -> Value {
    config_map("order", &order.to_string()).with("data.number", number.to_string())
}

/// One entry of the actor's `watches`.
pub fn watch(kind: &str) -> Value {
    json!({"apiVersion": object(kind, "any")["apiVersion"], "kind": kind})
}

/// The pipeline `actor`, with its settings and grants.
pub fn actor(config: Value, allow: Value) -> Value {
    json!({"plugin": "./actor.wasm", "config": config, "allow": allow})
}

/// What `rbac` must be told of the kind Foo.
pub fn foo_grant() -> Value {
    watch("Foo")
        .with("resource", "foos")
        .with("namespaced", true)
}

/// A PodDisruptionBudget that keeps one Pod with this label `app`.
pub fn budget(app: &str) -> Value {
    let spec = json!({"minAvailable": 1, "selector": {"matchLabels": {"app": app}}});
    object("PodDisruptionBudget", app).with("spec", spec)
}

pub fn finalizers(object: Option<Value>) -> Value {
    object.map_or("gone".into(), |mut it| it["metadata"]["finalizers"].take())
}

impl Stage {
    pub fn new() -> Self {
        let plane = CONTROL_PLANE.get();
        let tenancy = Tenancy(Site::on(plane.cluster.clone(), json!({})));
        let stage = Self {
            home: tenancy.dir_of("informlet"),
            tenancy,
            plane,
            orders: Cell::new(0),
        };
        stage.add_file("actor.wasm", &plugins::fixture("actor"));
        stage
    }

    pub fn add_file(&self, path: &str, content: &[u8]) {
        self.home.write(path, content);
        self.dir.write(path, content);
    }

    /// Gives the ServiceAccount exactly what `informlet rbac` prints for `config`.
    #[track_caller]
    pub fn permit(&self, config: &str) {
        self.grant("informlet", config);
        self.home.write("informlet.yaml", config);
    }

    /// Installs CustomResourceDefinitions, and waits until they are served.
    #[track_caller]
    pub fn define(&self, manifests: &str) {
        for crd in self.install(manifests) {
            let spec = &crd["spec"];
            let parts = [
                &spec["group"],
                &spec["versions"][0]["name"],
                &spec["names"]["plural"],
            ];
            let [group, version, plural] = parts.map(text);
            let root = format!("/apis/{group}/{version}");
            let get = |path: &str| self.cluster.client().get(path).unwrap();
            wait_until("a custom kind to be served", || {
                get(&root).body.contains(plural) && get(&format!("{root}/{plural}")).status == 200
            });
        }
    }

    /// Starts a host under those rules, and waits until it is ready.
    #[track_caller]
    pub fn run(&self, config: &str) -> Host {
        self.permit(config);
        let host = self.home.start(config);
        host.wait_ready();
        host
    }

    #[track_caller]
    pub fn run_actor(&self, pipeline: &Value) -> Host {
        self.run(&json!({"pipelines": {"actor": pipeline}}).to_string())
    }

    /// Gives the actor an order, and returns the number to wait for its result by.
    pub fn give(&self, wanted: &Value) -> Value {
        self.orders.set(self.orders.get() + 1);
        self.apply(order(self.orders.get(), wanted));
        json!({"order": self.orders.get().to_string()})
    }

    /// Gives the actor an order, and waits for its result.
    #[track_caller]
    pub fn tell(&self, host: &Host, wanted: Value) -> Value {
        host.wait_record("actor", self.give(&wanted))["result"].take()
    }

    /// A merge patch by an administrator.
    #[track_caller]
    pub fn edit(&self, kind: &str, name: &str, patch: Value) {
        self.cluster.patch(kind, &self.key(name), &patch);
    }

    /// What is at a JSON pointer in an object, or null.
    pub fn at(&self, kind: &str, name: &str, pointer: &str) -> Value {
        let object = self.get(kind, name).unwrap_or_default();
        object.pointer(pointer).cloned().unwrap_or_default()
    }

    /// All that its hosts have asked.
    pub fn requests(&self) -> Vec<Asked> {
        let user = format!("system:serviceaccount:{}:informlet", self.namespace);
        let mut requests = self.plane.audit.requests();
        requests.retain(|it| it.user == user);
        requests
    }

    /// The writes that its hosts have sent, like `patch foos/status web`.
    pub fn writes(&self) -> Vec<String> {
        let is_write = |it: &Asked| it.is_write() && it.resource != "selfsubjectaccessreviews";
        let writes = self.requests().into_iter().filter(is_write);
        let line = |it: Asked| format!("{} {} {}", it.verb, it.resource, it.name);
        writes.map(|it| line(it).trim().to_owned()).collect()
    }
}
