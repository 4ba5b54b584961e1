//! Which fields the server can select a kind by.

use super::{Resource, Selectors, builtin};

/// Whether a server takes a field selector. Each but the first says why not.
#[derive(Debug, PartialEq)]
pub enum Selectable {
    Yes,
    /// Only the server knows, as for a custom kind.
    Perhaps(String),
    No(String),
}

impl Selectable {
    /// A verdict for each field that `selectors` select by.
    pub fn of_each(selectors: &Selectors, resource: &Resource) -> impl Iterator<Item = Self> {
        selectors.field_paths().map(|path| judge(path, resource))
    }
}

/// The fields beyond name and namespace. `None` for a kind that is not built in.
fn own_fields(resource: &Resource) -> Option<&'static str> {
    builtin::by_kind(&resource.qualified())?;
    Some(match (resource.group(), resource.kind.as_str()) {
        ("", "Pod") => {
            "spec.nodeName spec.restartPolicy spec.schedulerName spec.serviceAccountName spec.hostNetwork spec.host \
             status.phase status.podIP status.podIPs status.nominatedNodeName"
        }
        ("", "Node") => "spec.unschedulable",
        ("", "Namespace") => "status.phase",
        ("", "Secret") => "type",
        ("", "Service") => "spec.clusterIP spec.type",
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

fn judge(path: &str, resource: &Resource) -> Selectable {
    let kind = &resource.kind;
    let own_fields = own_fields(resource);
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
    Selectable::No(format!(
        "a {kind} cannot be selected by {path}, only by {}",
        known.join(", ")
    ))
}
