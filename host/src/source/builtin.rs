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

fn entries() -> impl Iterator<Item = (&'static str, &'static str)> {
    KINDS.iter().flat_map(|(api_version, kinds)| {
        kinds
            .split_whitespace()
            .map(move |entry| (*api_version, entry))
    })
}

pub fn kinds<'a>() -> impl Iterator<Item = &'a str> {
    entries().filter_map(|(_, entry)| entry.trim_start_matches('*').split([':', '/']).next())
}

/// The first that matches, so `Event` is the core one, as in kubectl.
pub fn find(wanted: &KindRef) -> Option<Resource> {
    entries()
        .filter(|(api_version, _)| wanted.may_be_in(api_version))
        .find_map(|(api_version, entry)| {
            let mut parts = entry.trim_start_matches('*').split(':');
            let name = parts.next()?;
            let (kind, plural) = name
                .split_once('/')
                .map_or((name, None), |(kind, plural)| (kind, Some(plural)));
            let mut resource = Resource::guessed(api_version, kind, !entry.starts_with('*'));
            resource.plural = plural.map_or(resource.plural, str::to_owned);
            wanted
                .matches(&resource, &parts.collect::<Vec<_>>())
                .then_some(resource)
        })
}

pub fn by_kind(kind: &str) -> Option<Resource> {
    find(&KindRef {
        api_version: None,
        kind: kind.to_owned(),
    })
}

/// Whether no CRD can ever add a kind at `api_version`.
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
