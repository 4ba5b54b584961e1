//! Refusing an owner that Kubernetes would not honour, or that is giving up its objects.
//!
//! A reference has no namespace, so the garbage collector looks for the owner beside the object. It
//! deletes an object whose owner is in another namespace, and never deletes one that is in none.

use std::sync::Arc;

use serde_json::Value;

use super::write::Target;
use super::{Call, Refusal};
use crate::base::text;
use crate::engine::pipeline::View;
use crate::engine::queue::Key;
use crate::model::{KindRef, Lifecycle, Object, Resource, builtin, group_of};

struct Owner<'a> {
    api_version: &'a str,
    kind: &'a str,
    name: &'a str,
    uid: &'a str,
}

impl Owner<'_> {
    fn is_of(&self, resource: &Resource) -> bool {
        self.kind == resource.kind && group_of(self.api_version) == resource.group()
    }

    /// Going by the kinds that are watched or built in.
    fn is_namespaced(&self, view: &View) -> bool {
        match view.watches().iter().find(|it| self.is_of(&it.resource)) {
            Some(watch) => watch.resource.namespaced,
            None => builtin::find(&KindRef::new(&Some(self.api_version.to_owned()), self.kind))
                .is_some_and(|resource| resource.namespaced),
        }
    }

    /// Its key, if the pipeline knows it. It is looked for first where it is likely to be.
    fn find(&self, view: &View, call: &Call, namespace: &str) -> Option<String> {
        let key_if_it_is = |it: &Object| it.has_uid(self.uid).then(|| it.key().to_string());
        if let Some(key) = call.events.iter().find_map(|it| key_if_it_is(&it.object)) {
            return Some(key);
        }
        let watches = view.watches().iter().enumerate();
        let watches = watches.filter_map(|(index, it)| self.is_of(&it.resource).then_some(index));
        let beside = format!("{namespace}/{}", self.name);
        let mut likely = watches.clone().filter_map(|watch| view.get(watch, &beside));
        let mut anywhere = watches.filter_map(|watch| view.find(watch, |it| it.has_uid(self.uid)));
        let found = likely.find_map(|it| key_if_it_is(&it));
        found.or_else(|| anywhere.find_map(|it| key_if_it_is(&it)))
    }
}

fn owners_of(object: &Value) -> impl Iterator<Item = Owner<'_>> {
    let references = object["metadata"]["ownerReferences"].as_array();
    references.into_iter().flatten().map(|reference| {
        let text = |key| reference[key].as_str().unwrap_or_default();
        Owner {
            api_version: text("apiVersion"),
            kind: text("kind"),
            name: text("name"),
            uid: text("uid"),
        }
    })
}

/// Refuses a write while the garbage collector deletes or orphans the dependents of an owner. The write
/// would undo that: the owner would wait for a new object, or take an orphan with it.
pub(super) fn check_none_is_leaving(
    view: &View,
    target: &Target,
    object: &Value,
) -> Result<(), Refusal> {
    for owner in owners_of(object) {
        let watches = view.watches().iter().enumerate();
        for (watch, of_kind) in watches.filter(|(_, it)| owner.is_of(&it.resource)) {
            let name = match &target.namespace {
                Some(namespace) if of_kind.resource.namespaced => {
                    format!("{namespace}/{}", owner.name).into()
                }
                _ => owner.name.into(),
            };
            let is_leaving = |it: Arc<Object>| {
                it.has_uid(owner.uid) && Lifecycle::of(&it).is_giving_up_dependents()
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
        if !owner.is_namespaced(view) {
            continue;
        }
        let (key, why) = match &target.namespace {
            None => (owner.name.to_owned(), "is in none, so it would outlive"),
            Some(namespace) => match owner.find(view, call, namespace) {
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
