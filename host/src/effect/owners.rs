//! Refusing an owner that Kubernetes would not honour, or that is giving up its objects.
//!
//! A reference has no namespace, so the garbage collector looks for the owner beside the object. It
//! deletes an object whose owner is in another namespace, and never deletes one that is in none.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::write::Target;
use super::{Call, Refusal};
use crate::base::text;
use crate::engine::pipeline::View;
use crate::engine::queue::Key;
use crate::model::{KindRef, Lifecycle, Object, OwnerReference, builtin};

/// The server refuses a reference of another shape.
fn owners_of(object: &Value) -> impl Iterator<Item = OwnerReference> {
    let references = object["metadata"]["ownerReferences"].as_array();
    let references = references.into_iter().flatten();
    references.filter_map(|it| OwnerReference::deserialize(it).ok())
}

/// The indexes of the watches of the owner's kind.
fn watches_of(view: &View, owner: &OwnerReference) -> impl Iterator<Item = usize> {
    let watches = view.watches().iter().enumerate();
    watches.filter_map(|(index, it)| owner.is_of(&it.resource).then_some(index))
}

/// Going by the kinds that are watched or built in.
fn is_namespaced(view: &View, owner: &OwnerReference) -> bool {
    match watches_of(view, owner).next() {
        Some(watch) => view.watches()[watch].resource.namespaced,
        None => builtin::find(&KindRef::new(&Some(owner.api_version.clone()), &owner.kind))
            .is_some_and(|resource| resource.namespaced),
    }
}

/// The owner, in whichever namespace, if the pipeline knows it.
fn find(view: &View, call: &Call, owner: &OwnerReference) -> Option<Arc<Object>> {
    let of_events = call.events.iter().map(|event| event.object.clone());
    let of_its_name = watches_of(view, owner).flat_map(|watch| view.named(watch, &owner.name));
    of_events
        .chain(of_its_name)
        .find(|it| it.has_uid(&owner.uid))
}

/// Refuses a write while the garbage collector deletes or orphans the dependents of an owner. The write
/// would undo that: the owner would wait for a new object, or take an orphan with it.
pub(super) fn check_none_is_leaving(
    view: &View,
    target: &Target,
    object: &Value,
) -> Result<(), Refusal> {
    for owner in owners_of(object) {
        for watch in watches_of(view, &owner) {
            let name = owner
                .key(&view.watches()[watch].resource, &target.key)
                .into();
            let is_leaving = |it: Arc<Object>| {
                it.has_uid(&owner.uid) && Lifecycle::of(&it).is_giving_up_dependents()
            };
            if view.newest(&Key { watch, name }).is_some_and(is_leaving) {
                let message = format!("the owner of {} is being deleted", target.name);
                return Err(Refusal::gone(message));
            }
        }
    }
    Ok(())
}

pub(super) fn check(
    view: &View,
    call: &Call,
    target: &Target,
    object: &Value,
) -> Result<(), Refusal> {
    for owner in owners_of(object) {
        if !is_namespaced(view, &owner) {
            continue;
        }
        let (key, why) = match &target.namespace {
            None => (owner.name.clone(), "is in none, so it would outlive"),
            Some(namespace) => match find(view, call, &owner).map(|it| it.key().to_string()) {
                Some(key) if key.split('/').next() != Some(namespace.as_str()) => {
                    (key, "is in another, so it would be deleted for lack of")
                }
                _ => continue,
            },
        };
        return Err(Refusal::invalid(format!(
            "{} is in a namespace and {} {why} that owner; leave the owner out, and delete the \
             object in a finalizer",
            text::message(&format!("{} {key}", owner.kind)),
            target.name
        )));
    }
    Ok(())
}
