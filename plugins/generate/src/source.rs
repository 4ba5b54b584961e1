//! The object that children are made for.

use informlet_sdk::prelude::*;
use informlet_sdk::{Pipeline, ResolvedWatch};
use serde::de::IgnoredAny;

use crate::identity::{Id, is_namespace, is_of_kind};

/// The label that the host puts on whatever a pipeline applies.
const PIPELINE_LABEL: &str = "informlet.dev/pipeline";

/// Whether the source with this key has been deleted, or has left the watch's selectors or a filter. Of one
/// in a namespace that is not watched, nothing is known.
pub fn is_gone(cx: &Context, sources: &ResolvedWatch, key: &str) -> Result<bool> {
    let is_watched = key
        .split_once('/')
        .is_none_or(|(namespace, _)| sources.covers(namespace));
    Ok(is_watched && cx.get::<IgnoredAny>(&sources.name, key)?.is_none())
}

pub struct Source {
    pub id: Id,
    object: Metadata,
}

impl Source {
    pub fn parse(key: &str, json: &str) -> Result<Self> {
        let object: Metadata = serde_json::from_str(json)
            .map_err(|_| Error::reject("the object's `metadata` is not valid"))?;
        let id = Id::new(&object.api_version, &object.kind, key);
        Ok(Self { id, object })
    }

    pub fn is_terminating(&self) -> bool {
        self.object.metadata.is_terminating()
    }

    pub fn is_child_of(&self, pipeline: &Pipeline, children: &[ResolvedWatch]) -> bool {
        let is_its_kind = |it| is_of_kind(it, &self.object.api_version, &self.object.kind);
        self.object.label(PIPELINE_LABEL) == Some(pipeline.name())
            && children.iter().any(is_its_kind)
    }

    pub fn uid(&self) -> Option<&str> {
        self.object.metadata.uid.as_deref()
    }

    /// The namespace of a child that names none.
    pub fn home(&self) -> Option<&str> {
        if is_namespace(&self.object.api_version, &self.object.kind) {
            Some(self.object.name())
        } else {
            self.object.namespace()
        }
    }

    /// The entry of `ownerReferences` for a child in `namespace`, if Kubernetes would honour it there.
    pub fn reference_from(&self, namespace: Option<&str>) -> Option<Value> {
        let own = self.object.namespace();
        let uid = self.uid().filter(|_| own.is_none() || own == namespace)?;
        Some(json!({
            "apiVersion": self.object.api_version,
            "kind": self.object.kind,
            "name": self.object.name(),
            "uid": uid,
            "controller": true,
        }))
    }
}
