//! What a pipeline's writes to the cluster need of its watches.

use super::{Plan, PlannedWatch};
use crate::base::diagnostic::Diagnostic;
use crate::grant::{Grants, KindScope};
use crate::model::{Feed, Fields, builtin};

/// Enough to tell whether all that the pipeline applied to an object still stands.
const OF_OWNED: [&str; 6] = [
    "metadata.ownerReferences",
    r#"metadata.annotations."informlet.dev/applied""#,
    "metadata.managedFields.manager",
    "metadata.managedFields.operation",
    "metadata.managedFields.subresource",
    "metadata.managedFields.fieldsV1",
];
/// Where no annotation has a digest of what was applied, the values themselves are compared.
const OF_OWNED_WITHOUT_DIGEST: [&str; 5] = [
    "metadata.labels",
    "metadata.annotations",
    "spec",
    "data",
    "binaryData",
];
const OF_FINALIZED: [&str; 2] = ["metadata.finalizers", "metadata.deletionTimestamp"];

/// Whether another watch names this one as its `owner`.
pub(super) fn is_owner(watches: &[PlannedWatch], index: usize) -> bool {
    watches.iter().any(|watch| watch.owner == Some(index))
}

/// The fields that the host itself reads. The handler is not shown them, unless it asks for them.
pub(super) fn host_fields(watches: &[PlannedWatch], index: usize, grants: &Grants) -> Fields {
    let watch = &watches[index];
    let mut named = Vec::new();
    if watch.owner.is_some() || watch.applied {
        named.extend(OF_OWNED);
        if grants.sees_secret_values() && !watch.resource.is_secret() {
            named.extend(OF_OWNED_WITHOUT_DIGEST);
        }
        // The server's record does not show every edit inside a free-form map.
        if !builtin::has_group(&watch.resource.api_version) {
            named.push("spec");
        }
    }
    if watch.finalizer.is_some() || is_owner(watches, index) {
        named.extend(OF_FINALIZED);
    }
    let mut deleted = grants.objects.delete.iter();
    if deleted.any(|scope| scope.resource.is(&watch.resource)) {
        named.push("metadata.deletionTimestamp");
    }
    for entry in &grants.objects.subresources {
        if entry.scope.resource.is(&watch.resource) {
            named.extend(entry.names.iter().map(|name| name.field()));
        }
    }
    // With these it can tell that a patch would change nothing.
    let mut paths = Vec::new();
    for entry in &grants.objects.patch {
        if entry.scope.resource.is(&watch.resource) {
            paths.extend(entry.paths.iter().cloned());
        }
    }
    // A custom kind may have a list or a scalar above a granted path, which a patch would replace.
    // The path alone would not show that.
    if !builtin::has_group(&watch.resource.api_version) {
        for path in paths
            .iter_mut()
            .filter(|it| it.first().is_some_and(|top| top != "metadata"))
        {
            path.truncate(1);
        }
    }
    let patched = Fields::from_keys(&paths).expect("the paths were checked");
    patched.union(&Fields::parse(named).expect("the paths are valid"))
}

/// A kind and a finalizer that two watches have in one namespace.
fn shared_finalizer(plan: &Plan) -> Option<(&str, &str)> {
    let mut seen: Vec<(&Feed, &str)> = Vec::new();
    for (watch, cache) in plan.watches.iter().zip(&plan.caches) {
        let Some(finalizer) = watch.finalizer.as_deref() else {
            continue;
        };
        for feed in &cache.feeds {
            let collides = |(other, name): &(&Feed, &str)| {
                let namespaces = feed.namespace.as_ref().zip(other.namespace.as_ref());
                *name == finalizer
                    && other.resource.is(&feed.resource)
                    && namespaces.is_none_or(|(one, other)| one == other)
            };
            if seen.iter().any(collides) {
                return Some((&watch.resource.kind, finalizer));
            }
            seen.push((feed, finalizer));
        }
    }
    None
}

/// Whether that entry of `allow` names no namespaces, and so misses some of a watch's.
fn is_narrow_by_default(plan: &Plan, key: &str, index: usize, scope: &KindScope) -> bool {
    let allow = &plan.spec().config.allow;
    let written = match key {
        "patch" => &allow.patch[index].kind,
        "subresources" => &allow.subresources[index].kind,
        "delete" => &allow.delete[index],
        _ => return false,
    };
    let is_missed = |feed: &Feed| {
        feed.resource.is(&scope.resource)
            && !scope.covers(&feed.resource, feed.namespace.as_deref())
    };
    let mut feeds = plan.caches.iter().flat_map(|cache| &cache.feeds);
    written.namespaces.is_none() && feeds.any(is_missed)
}

/// Refuses a finalizer that is not one watch's alone.
pub(super) fn check_finalizers(plan: &Plan) -> Result<(), Diagnostic> {
    let Some((kind, finalizer)) = shared_finalizer(plan) else {
        return Ok(());
    };
    let message = format!(
        "two watches of {kind} have the finalizer {finalizer}, and each would take it off the other's objects"
    );
    let help = "use one watch, or give each a finalizer of its own".to_owned();
    Err(plan.spec().origin.error(message).help(help))
}

/// Warns of a grant that no watch can use, or that misses some of a watch's namespaces by default.
pub(super) fn warn_of_idle_grants(plan: &mut Plan) {
    let spec = &plan.definition.spec;
    for (key, index, scope) in plan.grants.objects.scopes() {
        let uses = |watch: &PlannedWatch| {
            watch.resource.is(&scope.resource) && (key != "finalize" || watch.finalizer.is_some())
        };
        let kind = &scope.resource.kind;
        let is_used = plan.watches.iter().any(uses);
        let message = match key {
            _ if is_used && !is_narrow_by_default(plan, key, index, scope) => continue,
            _ if is_used => format!(
                "with no `namespaces` this grants only the current one, and the pipeline watches {kind} in others"
            ),
            "finalize" => format!("no watch of {kind} has a `finalizer`, so this grants nothing"),
            _ => format!("the pipeline does not watch {kind}, so this grants nothing"),
        };
        let origin = spec.origin.get("allow").get(key).get(index);
        plan.warnings.push(origin.error(message));
    }
}
