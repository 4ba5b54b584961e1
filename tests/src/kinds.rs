//! The kinds that the tests use, and their URLs.

use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind {
    pub api_version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
    pub namespaced: bool,
}

const fn kind(
    api_version: &'static str,
    kind: &'static str,
    plural: &'static str,
    namespaced: bool,
) -> Kind {
    Kind {
        api_version,
        kind,
        plural,
        namespaced,
    }
}

const RBAC: &str = "rbac.authorization.k8s.io/v1";

pub const BUILT_IN: &[Kind] = &[
    kind("v1", "ConfigMap", "configmaps", true),
    kind("v1", "Endpoints", "endpoints", true),
    kind("v1", "Event", "events", true),
    kind("v1", "Namespace", "namespaces", false),
    kind("v1", "Node", "nodes", false),
    kind(
        "v1",
        "PersistentVolumeClaim",
        "persistentvolumeclaims",
        true,
    ),
    kind("v1", "Pod", "pods", true),
    kind("v1", "ResourceQuota", "resourcequotas", true),
    kind("v1", "Secret", "secrets", true),
    kind("v1", "Service", "services", true),
    kind("v1", "ServiceAccount", "serviceaccounts", true),
    kind("apps/v1", "Deployment", "deployments", true),
    kind(
        "admissionregistration.k8s.io/v1",
        "MutatingWebhookConfiguration",
        "mutatingwebhookconfigurations",
        false,
    ),
    kind(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "customresourcedefinitions",
        false,
    ),
    kind("batch/v1", "Job", "jobs", true),
    kind("coordination.k8s.io/v1", "Lease", "leases", true),
    kind(
        "discovery.k8s.io/v1",
        "EndpointSlice",
        "endpointslices",
        true,
    ),
    kind("networking.k8s.io/v1", "Ingress", "ingresses", true),
    kind(
        "networking.k8s.io/v1",
        "NetworkPolicy",
        "networkpolicies",
        true,
    ),
    kind(
        "policy/v1",
        "PodDisruptionBudget",
        "poddisruptionbudgets",
        true,
    ),
    kind(RBAC, "ClusterRole", "clusterroles", false),
    kind(RBAC, "ClusterRoleBinding", "clusterrolebindings", false),
    kind(RBAC, "Role", "roles", true),
    kind(RBAC, "RoleBinding", "rolebindings", true),
];

/// The custom resource of [`crate::objects::widget_crd`].
pub const WIDGET: Kind = kind("example.com/v1", "Widget", "widgets", true);
/// That of `foo.yaml`, which has a subresource for its status.
pub const FOO: Kind = kind("example.com/v1", "Foo", "foos", true);
pub const PIPELINE: Kind = kind("informlet.dev/v1alpha1", "Pipeline", "pipelines", true);
/// Those that the examples describe or watch.
const OF_EXAMPLES: [Kind; 5] = [
    kind("cert-manager.io/v1", "Certificate", "certificates", true),
    kind("example.com/v1", "Database", "databases", true),
    kind("example.com/v1", "NodeDrain", "nodedrains", false),
    kind("example.com/v1", "Schedule", "schedules", true),
    kind("example.com/v1", "WebApp", "webapps", true),
];

impl Kind {
    #[track_caller]
    pub fn named(name: &str) -> Self {
        let known = BUILT_IN
            .iter()
            .chain([&WIDGET, &FOO, &PIPELINE])
            .chain(&OF_EXAMPLES)
            .find(|kind| kind.kind == name);
        *known.unwrap_or_else(|| panic!("add {name:?} to tests/src/kinds.rs"))
    }

    /// `/api/v1` or `/apis/GROUP/VERSION`.
    pub fn root(&self) -> String {
        let api = if self.api_version.contains('/') {
            "apis"
        } else {
            "api"
        };
        format!("/{api}/{}", self.api_version)
    }

    /// The path of the object with this key. The empty key gives the whole collection, and
    /// `namespace/` that of one namespace.
    pub fn path(&self, key: &str) -> String {
        let path = match key.split_once('/') {
            Some((namespace, name)) => format!("namespaces/{namespace}/{}/{name}", self.plural),
            None => format!("{}/{key}", self.plural),
        };
        format!("{}/{}", self.root(), path.trim_end_matches('/'))
    }
}

/// An object's kind and key.
#[track_caller]
pub fn identify(object: &Value) -> (Kind, String) {
    let kind = Kind::named(object["kind"].as_str().expect("a kind"));
    let name = object["metadata"]["name"].as_str().expect("a name");
    let namespace = object["metadata"]["namespace"]
        .as_str()
        .unwrap_or("default");
    if kind.namespaced {
        (kind, format!("{namespace}/{name}"))
    } else {
        (kind, name.to_owned())
    }
}
