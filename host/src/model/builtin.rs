//! The kinds that every cluster serves, so that they need no discovery and work offline.

use super::resource::{KindRef, Resource, group_of};

/// By apiVersion. An entry is `Kind`, then `/plural` where that is irregular and `:short` where it
/// has a short name. `*` marks a kind that has no namespace.
const KINDS: &[(&str, &str)] = &[
    (
        "v1",
        "ConfigMap:cm Endpoints/endpoints:ep Event:ev LimitRange:limits *Namespace:ns *Node:no PersistentVolumeClaim:pvc \
         *PersistentVolume:pv Pod:po PodTemplate ReplicationController:rc ResourceQuota:quota Secret ServiceAccount:sa Service:svc",
    ),
    (
        "apps/v1",
        "ControllerRevision DaemonSet:ds Deployment:deploy ReplicaSet:rs StatefulSet:sts",
    ),
    (
        "admissionregistration.k8s.io/v1",
        "*MutatingWebhookConfiguration *ValidatingAdmissionPolicy *ValidatingAdmissionPolicyBinding *ValidatingWebhookConfiguration",
    ),
    (
        "apiextensions.k8s.io/v1",
        "*CustomResourceDefinition:crd:crds",
    ),
    ("apiregistration.k8s.io/v1", "*APIService"),
    ("autoscaling/v2", "HorizontalPodAutoscaler:hpa"),
    ("autoscaling/v1", "HorizontalPodAutoscaler:hpa"),
    ("batch/v1", "CronJob:cj Job"),
    ("certificates.k8s.io/v1", "*CertificateSigningRequest:csr"),
    ("coordination.k8s.io/v1", "Lease"),
    ("discovery.k8s.io/v1", "EndpointSlice"),
    ("events.k8s.io/v1", "Event:ev"),
    (
        "flowcontrol.apiserver.k8s.io/v1",
        "*FlowSchema *PriorityLevelConfiguration",
    ),
    (
        "networking.k8s.io/v1",
        "*IngressClass Ingress:ing *IPAddress:ip NetworkPolicy:netpol *ServiceCIDR",
    ),
    ("node.k8s.io/v1", "*RuntimeClass"),
    ("policy/v1", "PodDisruptionBudget:pdb"),
    (
        "rbac.authorization.k8s.io/v1",
        "*ClusterRoleBinding *ClusterRole RoleBinding Role",
    ),
    (
        "resource.k8s.io/v1",
        "*DeviceClass ResourceClaim ResourceClaimTemplate *ResourceSlice",
    ),
    ("scheduling.k8s.io/v1", "*PriorityClass:pc"),
    (
        "storage.k8s.io/v1",
        "*CSIDriver *CSINode CSIStorageCapacity *StorageClass:sc *VolumeAttachment *VolumeAttributesClass:vac",
    ),
];

/// One entry of [`KINDS`], taken apart.
struct Entry {
    api_version: &'static str,
    kind: &'static str,
    irregular_plural: Option<&'static str>,
    short_names: Vec<&'static str>,
    namespaced: bool,
}

impl Entry {
    fn parse(api_version: &'static str, text: &'static str) -> Self {
        let mut parts = text.trim_start_matches('*').split(':');
        let name = parts.next().unwrap_or_default();
        let (kind, irregular_plural) = match name.split_once('/') {
            Some((kind, plural)) => (kind, Some(plural)),
            None => (name, None),
        };
        Self {
            api_version,
            kind,
            irregular_plural,
            short_names: parts.collect(),
            namespaced: !text.starts_with('*'),
        }
    }

    fn resource(&self) -> Resource {
        let mut resource = Resource::guessed(self.api_version, self.kind, self.namespaced);
        if let Some(plural) = self.irregular_plural {
            resource.plural = plural.to_owned();
        }
        resource
    }
}

fn entries(api_version: &'static str, kinds: &'static str) -> impl Iterator<Item = Entry> {
    kinds
        .split_whitespace()
        .map(move |text| Entry::parse(api_version, text))
}

pub fn kinds<'a>() -> impl Iterator<Item = &'a str> {
    KINDS
        .iter()
        .flat_map(|&(api_version, kinds)| entries(api_version, kinds))
        .map(|entry| -> &'a str { entry.kind })
}

/// Where several kinds match, the first in the table wins. So `Event` is the core one, as in kubectl.
pub fn find(wanted: &KindRef) -> Option<Resource> {
    for &(api_version, kinds) in KINDS {
        if !wanted.may_be_in(api_version) {
            continue;
        }
        for entry in entries(api_version, kinds) {
            let resource = entry.resource();
            if wanted.matches(&resource, &entry.short_names) {
                return Some(resource);
            }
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

/// Whether the group of `api_version` is built in, so that no CRD can add a kind to it.
pub fn has_group(api_version: &str) -> bool {
    KINDS
        .iter()
        .any(|(known, _)| group_of(known) == group_of(api_version))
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
