//! Which fields the server can select a kind by.

use crate::model::{Resource, builtin};

/// Whether a server takes a field selector. Each but the first says why not.
#[derive(Debug, PartialEq)]
pub enum Selectable {
    Yes,
    /// Only the server knows, as for a custom kind.
    Perhaps(String),
    /// It does not. Release 1.0 started with such a selector, so the host still must.
    NoButTolerated(String),
    No(String),
}

/// The fields beyond name and namespace, for the kinds whose selectors are refused at load.
fn checked_at_load(resource: &Resource) -> Option<&'static str> {
    Some(match (resource.group(), resource.kind.as_str()) {
        ("", "Pod") => {
            "spec.nodeName spec.restartPolicy spec.schedulerName spec.serviceAccountName spec.hostNetwork spec.host \
             status.phase status.podIP status.podIPs status.nominatedNodeName"
        }
        ("", "Node") => "spec.unschedulable",
        ("", "Namespace") => "status.phase",
        ("", "Secret") => "type",
        ("", "Service") => "spec.clusterIP spec.type",
        ("", "ConfigMap" | "Endpoints")
        | ("apps", "Deployment" | "DaemonSet")
        | ("discovery.k8s.io", _) => "",
        _ => return None,
    })
}

/// The same for the other built-in kinds.
fn of_other_builtin(resource: &Resource) -> Option<&'static str> {
    builtin::by_kind(&resource.qualified())?;
    Some(match (resource.group(), resource.kind.as_str()) {
        ("", "Event") => {
            "involvedObject.kind involvedObject.namespace involvedObject.name involvedObject.uid \
             involvedObject.apiVersion involvedObject.resourceVersion involvedObject.fieldPath \
             reason reportingComponent source type"
        }
        ("events.k8s.io", "Event") => {
            "regarding.kind regarding.namespace regarding.name regarding.uid regarding.apiVersion \
             regarding.resourceVersion regarding.fieldPath reason reportingController type"
        }
        ("", "ReplicationController") => "status.replicas",
        ("batch", "Job") => "status.successful",
        ("certificates.k8s.io", "CertificateSigningRequest") => "spec.signerName",
        ("resource.k8s.io", "ResourceSlice") => "spec.nodeName spec.driver",
        _ => "",
    })
}

pub(super) fn judge(path: &str, resource: &Resource) -> Selectable {
    let kind = &resource.kind;
    let strict = checked_at_load(resource);
    let own_fields = strict.or_else(|| of_other_builtin(resource));
    let mut known = vec!["metadata.name"];
    // A kind with no namespace takes that field too, unless it has fields of its own.
    if resource.namespaced || own_fields.is_none_or(str::is_empty) {
        known.push("metadata.namespace");
    }
    known.extend(own_fields.unwrap_or_default().split_whitespace());
    if known.contains(&path) {
        return Selectable::Yes;
    }
    if own_fields.is_none() {
        return Selectable::Perhaps(format!(
            "a server selects a {kind} by {path} only if its definition lists that under `selectableFields`"
        ));
    }
    let why = format!(
        "a {kind} cannot be selected by {path}, only by {}",
        known.join(", ")
    );
    if strict.is_some() && path != "metadata.namespace" {
        Selectable::No(why)
    } else {
        Selectable::NoButTolerated(why)
    }
}
