//! The kinds that every cluster serves, so that they need no discovery and work offline.

use Scope::{Cluster, Namespaced};

use super::resource::{KindRef, Resource, group_of};
use crate::base::text;

#[derive(PartialEq)]
enum Scope {
    Namespaced,
    Cluster,
}

/// The apiVersion, the kind, its plural, its short names and its scope.
struct Kind(
    &'static str,
    &'static str,
    &'static str,
    &'static [&'static str],
    Scope,
);

#[rustfmt::skip]
const KINDS: &[Kind] = &[
    Kind("v1", "ConfigMap", "configmaps", &["cm"], Namespaced),
    Kind("v1", "Endpoints", "endpoints", &["ep"], Namespaced),
    Kind("v1", "Event", "events", &["ev"], Namespaced),
    Kind("v1", "LimitRange", "limitranges", &["limits"], Namespaced),
    Kind("v1", "Namespace", "namespaces", &["ns"], Cluster),
    Kind("v1", "Node", "nodes", &["no"], Cluster),
    Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims", &["pvc"], Namespaced),
    Kind("v1", "PersistentVolume", "persistentvolumes", &["pv"], Cluster),
    Kind("v1", "Pod", "pods", &["po"], Namespaced),
    Kind("v1", "PodTemplate", "podtemplates", &[], Namespaced),
    Kind("v1", "ReplicationController", "replicationcontrollers", &["rc"], Namespaced),
    Kind("v1", "ResourceQuota", "resourcequotas", &["quota"], Namespaced),
    Kind("v1", "Secret", "secrets", &[], Namespaced),
    Kind("v1", "ServiceAccount", "serviceaccounts", &["sa"], Namespaced),
    Kind("v1", "Service", "services", &["svc"], Namespaced),
    Kind("apps/v1", "ControllerRevision", "controllerrevisions", &[], Namespaced),
    Kind("apps/v1", "DaemonSet", "daemonsets", &["ds"], Namespaced),
    Kind("apps/v1", "Deployment", "deployments", &["deploy"], Namespaced),
    Kind("apps/v1", "ReplicaSet", "replicasets", &["rs"], Namespaced),
    Kind("apps/v1", "StatefulSet", "statefulsets", &["sts"], Namespaced),
    Kind("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "mutatingwebhookconfigurations", &[], Cluster),
    Kind("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", "validatingadmissionpolicies", &[], Cluster),
    Kind("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings", &[], Cluster),
    Kind("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "validatingwebhookconfigurations", &[], Cluster),
    Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", &["crd", "crds"], Cluster),
    Kind("apiregistration.k8s.io/v1", "APIService", "apiservices", &[], Cluster),
    Kind("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers", &["hpa"], Namespaced),
    Kind("autoscaling/v1", "HorizontalPodAutoscaler", "horizontalpodautoscalers", &["hpa"], Namespaced),
    Kind("batch/v1", "CronJob", "cronjobs", &["cj"], Namespaced),
    Kind("batch/v1", "Job", "jobs", &[], Namespaced),
    Kind("certificates.k8s.io/v1", "CertificateSigningRequest", "certificatesigningrequests", &["csr"], Cluster),
    Kind("coordination.k8s.io/v1", "Lease", "leases", &[], Namespaced),
    Kind("discovery.k8s.io/v1", "EndpointSlice", "endpointslices", &[], Namespaced),
    Kind("events.k8s.io/v1", "Event", "events", &["ev"], Namespaced),
    Kind("flowcontrol.apiserver.k8s.io/v1", "FlowSchema", "flowschemas", &[], Cluster),
    Kind("flowcontrol.apiserver.k8s.io/v1", "PriorityLevelConfiguration", "prioritylevelconfigurations", &[], Cluster),
    Kind("networking.k8s.io/v1", "IngressClass", "ingressclasses", &[], Cluster),
    Kind("networking.k8s.io/v1", "Ingress", "ingresses", &["ing"], Namespaced),
    Kind("networking.k8s.io/v1", "IPAddress", "ipaddresses", &["ip"], Cluster),
    Kind("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies", &["netpol"], Namespaced),
    Kind("networking.k8s.io/v1", "ServiceCIDR", "servicecidrs", &[], Cluster),
    Kind("node.k8s.io/v1", "RuntimeClass", "runtimeclasses", &[], Cluster),
    Kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", &["pdb"], Namespaced),
    Kind("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "clusterrolebindings", &[], Cluster),
    Kind("rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles", &[], Cluster),
    Kind("rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings", &[], Namespaced),
    Kind("rbac.authorization.k8s.io/v1", "Role", "roles", &[], Namespaced),
    Kind("resource.k8s.io/v1", "DeviceClass", "deviceclasses", &[], Cluster),
    Kind("resource.k8s.io/v1", "ResourceClaim", "resourceclaims", &[], Namespaced),
    Kind("resource.k8s.io/v1", "ResourceClaimTemplate", "resourceclaimtemplates", &[], Namespaced),
    Kind("resource.k8s.io/v1", "ResourceSlice", "resourceslices", &[], Cluster),
    Kind("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", &["pc"], Cluster),
    Kind("storage.k8s.io/v1", "CSIDriver", "csidrivers", &[], Cluster),
    Kind("storage.k8s.io/v1", "CSINode", "csinodes", &[], Cluster),
    Kind("storage.k8s.io/v1", "CSIStorageCapacity", "csistoragecapacities", &[], Namespaced),
    Kind("storage.k8s.io/v1", "StorageClass", "storageclasses", &["sc"], Cluster),
    Kind("storage.k8s.io/v1", "VolumeAttachment", "volumeattachments", &[], Cluster),
    Kind("storage.k8s.io/v1", "VolumeAttributesClass", "volumeattributesclasses", &["vac"], Cluster),
];

pub fn kinds<'a>() -> impl Iterator<Item = &'a str> {
    KINDS.iter().map(|Kind(_, kind, ..)| *kind)
}

/// Where several kinds match, the first in the table wins. So `Event` is the core one, as in kubectl.
pub fn find(wanted: &KindRef) -> Option<Resource> {
    for Kind(api_version, kind, plural, short_names, scope) in KINDS {
        if !wanted.may_be_in(api_version) {
            continue;
        }
        let resource = Resource {
            api_version: (*api_version).to_owned(),
            kind: (*kind).to_owned(),
            plural: (*plural).to_owned(),
            namespaced: *scope == Namespaced,
        };
        if wanted.matches(&resource, short_names) {
            return Some(resource);
        }
    }
    None
}

pub fn by_kind(kind: &str) -> Option<Resource> {
    find(&KindRef {
        api_version: None,
        kind: kind.to_owned(),
    })
}

impl KindRef {
    /// A question that names the built-in kind of which this may be a misspelling.
    pub fn likely_builtin(&self) -> Option<String> {
        let near = by_kind(text::nearest(self.name(), kinds())?)?;
        Some(format!(
            "did you mean {} in {}?",
            near.kind, near.api_version
        ))
    }
}

/// Whether the group of `api_version` is built in, so that no CRD can add a kind to it.
pub fn has_group(api_version: &str) -> bool {
    KINDS
        .iter()
        .any(|Kind(known, ..)| group_of(known) == group_of(api_version))
}

/// Whether the group of `api_version` has this built-in kind, in any version.
pub fn has_kind(api_version: &str, kind: &str) -> bool {
    let is_it = |known: &Kind| known.1 == kind && group_of(known.0) == group_of(api_version);
    KINDS.iter().any(is_it)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kinds_are_found_as_kubectl_spells_them() {
        for spelling in [
            "Deployment",
            "deployments",
            "deploy",
            "deployments.apps",
            "deployment.v1.apps",
        ] {
            assert_eq!(
                by_kind(spelling).unwrap().path(Some("a")),
                "/apis/apps/v1/namespaces/a/deployments"
            );
        }
        for (spelling, path) in [
            ("ep", "/api/v1/endpoints"),
            ("netpol", "/apis/networking.k8s.io/v1/networkpolicies"),
            ("events", "/api/v1/events"),
        ] {
            assert_eq!(by_kind(spelling).unwrap().path(None), path);
        }
        assert!(!by_kind("no").unwrap().namespaced);
        assert_eq!(by_kind("deployments.example.com"), None);
    }
}
