use serde::Serialize;
use serde_json::{Value, json};

use super::{to_json, to_value};
use crate::error::Next;
use crate::{Context, Error, Result, imports};

/// Writes to the cluster. These need [`Grant::Apply`](crate::Grant::Apply). An object that this
/// pipeline did not create fails with the code `conflict`, unless the grant has `adopt`.
impl Context<'_> {
    /// Creates or updates `object` by server-side apply. It has `apiVersion`, `kind`,
    /// `metadata.name` and, if its kind is namespaced, `metadata.namespace`.
    pub fn apply(&mut self, object: impl Serialize) -> Result<()> {
        imports::apply(&to_json(&object)?)
    }

    /// As [`apply`](Self::apply), with this event's object as the controller, so that the cluster
    /// deletes `object` after it. The name and the namespace default to the owner's. Nothing is applied
    /// for an owner that is terminating. While someone else's object has that name, the event is retried.
    ///
    /// An object that has another controller is a `conflict`. An owner that Kubernetes would not honour,
    /// such as a namespaced one for a ClusterRole, is `invalid`. If a watch
    /// [owns](crate::Watch::owns) the kind, an apply that would change nothing is not sent.
    pub fn apply_owned(&mut self, object: impl Serialize) -> Result<()> {
        let Some(object) = self.owned(to_value(&object)?)? else {
            return Ok(());
        };
        self.apply(object).map_err(|mut error| {
            // Someone else's object of that name may go, which would not enqueue this owner.
            if error.code() == Some("conflict") {
                error.next = Next::Retry(None);
            }
            error
        })
    }

    /// Makes `object` once. If there is one of that name, whoever made it, this fails with the code
    /// `exists` and changes nothing. Use it for what must never be made anew, such as a password.
    ///
    /// ```
    /// # use informlet_sdk::prelude::*;
    /// # fn ensure(cx: &mut Context, secret: Value) -> Result<()> {
    /// match cx.create(secret) {
    ///     Err(error) if error.code() == Some("exists") => Ok(()),
    ///     result => result,
    /// }
    /// # }
    /// ```
    pub fn create(&mut self, object: impl Serialize) -> Result<()> {
        imports::create(&to_json(&object)?)
    }

    /// As [`create`](Self::create), with the owner and the defaults of
    /// [`apply_owned`](Self::apply_owned). Nothing is made for an owner that is terminating.
    pub fn create_owned(&mut self, object: impl Serialize) -> Result<()> {
        match self.owned(to_value(&object)?)? {
            Some(object) => self.create(object),
            None => Ok(()),
        }
    }

    /// `object` with this event's object as its controller, unless that is terminating.
    fn owned(&self, mut object: Value) -> Result<Option<Value>> {
        let owner = self.event_metadata("an owned object")?;
        if owner.metadata.is_terminating() {
            return Ok(None);
        }
        let Some(members) = object.as_object_mut() else {
            return Err(Error::reject("an owned object must be a JSON object"));
        };
        let metadata = members.entry("metadata").or_insert_with(|| json!({}));
        if !metadata.is_object() {
            return Err(Error::reject("`metadata` is not an object"));
        }
        if metadata["name"].as_str().is_none_or(str::is_empty) {
            metadata["name"] = owner.name().into();
        }
        if let Some(namespace) = owner.namespace() {
            // The garbage collector would find no such owner there, and delete the object.
            if metadata["namespace"]
                .as_str()
                .is_some_and(|it| it != namespace)
            {
                return Err(Error::reject(
                    "an owned object must be in its owner's namespace",
                ));
            }
            metadata["namespace"] = namespace.into();
        }
        let mut owners = metadata["ownerReferences"]
            .as_array()
            .cloned()
            .unwrap_or_default();
        owners.retain(|other| other["controller"] != true);
        owners.push(json!({
            "apiVersion": owner.api_version,
            "kind": owner.kind,
            "name": owner.name(),
            "uid": owner.metadata.uid,
            "controller": true,
        }));
        metadata["ownerReferences"] = owners.into();
        Ok(Some(object))
    }

    /// Deletes the object and applies it anew, for a change that an apply cannot make. If the server
    /// would refuse the new object, the old one stays.
    pub fn recreate(&mut self, object: impl Serialize) -> Result<()> {
        imports::recreate(&to_json(&object)?)
    }

    /// Deletes the object with the `apiVersion`, `kind`, name and namespace of `object`. A missing
    /// object is fine.
    pub fn delete(&mut self, object: impl Serialize) -> Result<()> {
        imports::delete(&to_json(&object)?)
    }
}
