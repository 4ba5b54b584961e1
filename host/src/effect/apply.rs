//! The `apply` import: creating objects, and applying and deleting those that the pipeline itself created.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::fingerprint;
use super::write::{self, APPLIED_ANNOTATION, Applied, Presence, Target, Write, Writer};
use super::{Call, NoOptions, Refusal, owners, parse_options};
use crate::engine::queue::Key;
use crate::grant::apply::{ApplyGrant, NotCovered};
use crate::grant::{Grantee, Grants, roles};
use crate::model::secret::{STATE_SECRET_TYPE, fold_string_data};
use crate::model::{PIPELINE_LABEL, builtin, managed_fields};

/// The server sets these, so they are left out of an object that was copied from it.
const SERVER_METADATA: [&str; 4] = [
    "uid",
    "resourceVersion",
    "managedFields",
    "creationTimestamp",
];

pub struct Apply {
    grantee: Grantee,
    label: String,
    grant: ApplyGrant,
    writer: Arc<Writer>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ApplyOptions {
    /// The object is deleted first, if the server would accept the new one.
    recreate: bool,
}

/// How an object that is to be applied compares with what its watch shows.
enum Comparison {
    Unchanged,
    MayDiffer(Presence),
}

/// Where the digest of what was last applied to an object is kept.
#[derive(Clone, Copy)]
enum Digest {
    /// A Secret has none, and each apply of it is sent.
    None,
    InAnnotation,
    /// The object may hold a Secret value, and whoever saw its digest could test guesses.
    InMemory,
}

/// The text at a dotted path, unless it is missing or empty.
fn text_at<'a>(object: &'a Value, path: &str) -> Option<&'a str> {
    let value = path.split('.').fold(object, |value, key| &value[key]);
    value.as_str().filter(|text| !text.is_empty())
}

fn lacks(path: &str) -> Refusal {
    Refusal::invalid(format!("the object has no `{path}`"))
}

/// Sets one entry of `metadata.labels` or `metadata.annotations`.
fn mark(object: &mut Value, map: &str, key: &str, value: &str) -> Result<(), Refusal> {
    let entries = &mut object["metadata"][map];
    if !entries.is_null() && !entries.is_object() {
        let message = format!("`metadata.{map}` is not an object");
        return Err(Refusal::invalid(message));
    }
    entries[key] = json!(value);
    Ok(())
}

impl Apply {
    pub(super) fn new(grants: &Grants, writer: Arc<Writer>) -> Self {
        Self {
            grantee: grants.grantee.clone(),
            label: grants.grantee.label(),
            grant: grants.apply.clone(),
            writer,
        }
    }

    pub async fn apply(
        &self,
        call: &mut Call,
        json: &str,
        options: Option<&str>,
    ) -> Result<(), Refusal> {
        let ApplyOptions { recreate } = parse_options(options)?;
        let (target, mut object) = self.prepare(json)?;
        self.check_role(&target, &object)?;
        let view = self.writer.view();
        owners::check(view, call, &target, &object)?;
        let (mut presence, mut remembered) = (Presence::Unknown, None);
        if let Some(key) = self.key_if_owned(&target) {
            if !recreate {
                let digest = self.digest(&target, &key, &mut object)?;
                match self.compare(&target, &key, &object, digest)? {
                    Comparison::Unchanged => return Ok(()),
                    Comparison::MayDiffer(known) => presence = known,
                }
                if let Digest::InMemory = digest {
                    remembered = Some((key.clone(), object.clone()));
                }
            }
            // A write that fails may still have been made.
            view.note_applied(&key, None);
        }
        owners::check_none_is_leaving(view, &target, &object)?;
        let namespace = target.namespace.as_deref();
        let write = Write::Apply {
            object,
            recreate,
            may_adopt: self.grant.may_adopt(&target.resource, namespace),
            presence,
        };
        let answer = self
            .writer
            .perform_for_answer(call, &target, write, json.len())
            .await?;
        if let Some(((key, object), answer)) = remembered.zip(answer) {
            let digest = fingerprint::of(&object, answer.get(), &self.label);
            view.note_applied(&key, Some(digest));
        }
        Ok(())
    }

    pub async fn create(
        &self,
        call: &mut Call,
        json: &str,
        options: Option<&str>,
    ) -> Result<(), Refusal> {
        parse_options::<NoOptions>(options)?;
        let (target, object) = self.prepare(json)?;
        self.check_role(&target, &object)?;
        let view = self.writer.view();
        owners::check(view, call, &target, &object)?;
        let mut keys = self.keys_in_watches(&target);
        if keys.any(|key| view.newest(&key).is_some()) {
            return Err(target.exists());
        }
        owners::check_none_is_leaving(view, &target, &object)?;
        let write = Write::Create { object };
        self.writer.perform(call, &target, write, json.len()).await
    }

    pub async fn delete(
        &self,
        call: &mut Call,
        json: &str,
        options: Option<&str>,
    ) -> Result<(), Refusal> {
        parse_options::<NoOptions>(options)?;
        let (target, _) = self.prepare(json)?;
        let write = Write::DeleteOwn;
        self.writer.perform(call, &target, write, json.len()).await
    }

    /// Checks the plugin's object against the grant and the limits, and marks it as the pipeline's.
    fn prepare(&self, json: &str) -> Result<(Target, Value), Refusal> {
        let mut object = write::parse(json, "the object")?;
        let target = self.target_of(&object)?;
        if target.resource.is_secret() && object["type"] == STATE_SECRET_TYPE {
            return Err(Refusal::denied(format!(
                "Secrets of the type {STATE_SECRET_TYPE} are the host's own"
            )));
        }
        // The server would not remove a key that a later apply leaves out of `stringData`.
        if target.resource.is_secret() {
            fold_string_data(&mut object).map_err(Refusal::invalid)?;
        }
        if let Some(metadata) = object["metadata"].as_object_mut() {
            metadata
                .retain(|key, value| !value.is_null() && !SERVER_METADATA.contains(&key.as_str()));
            if target.namespace.is_none() {
                metadata.remove("namespace");
            }
        }
        mark(&mut object, "labels", PIPELINE_LABEL, &self.label)?;
        Ok((target, object))
    }

    fn target_of(&self, object: &Value) -> Result<Target, Refusal> {
        let required = |path| text_at(object, path).ok_or_else(|| lacks(path));
        let (api_version, kind) = (required("apiVersion")?, required("kind")?);
        let name = required("metadata.name")?;
        let namespace = text_at(object, "metadata.namespace");
        match self.grant.resource_for(api_version, kind, namespace) {
            Ok(resource) => Target::new(resource, namespace, name),
            Err(NotCovered::NoNamespace) => Err(lacks("metadata.namespace")),
            Err(NotCovered::Missing(missing)) => {
                Err(Refusal::denied(self.grantee.denial(&missing)))
            }
        }
    }

    fn check_role(&self, target: &Target, object: &Value) -> Result<(), Refusal> {
        if !roles::is_binding(&target.resource) {
            return Ok(());
        }
        let part = |path| text_at(object, path).unwrap_or_default();
        let role = format!("{}/{}", part("roleRef.kind"), part("roleRef.name"));
        let namespace = target.namespace.as_deref();
        roles::check(&self.grant.binding, &target.resource, namespace, &role)
            .map_err(|missing| Refusal::denied(self.grantee.denial(&missing)))
    }

    /// The target's key in each watch of its kind.
    fn keys_in_watches(&self, target: &Target) -> impl Iterator<Item = Key> {
        let watches = self.writer.view().watches().iter().enumerate();
        let of_kind = watches.filter(|(_, it)| it.resource == target.resource);
        of_kind.map(|(watch, _)| Key {
            watch,
            name: target.key.as_str().into(),
        })
    }

    /// The target's key in a watch of owned or applied objects, whose cache holds the server's `managedFields`.
    fn key_if_owned(&self, target: &Target) -> Option<Key> {
        let watches = self.writer.view().watches();
        let mut keys = self.keys_in_watches(target);
        keys.find(|key| watches[key.watch].owner.is_some() || watches[key.watch].is_applied)
    }

    /// Marks the object with its digest, if that is where it belongs.
    fn digest(&self, target: &Target, key: &Key, object: &mut Value) -> Result<Digest, Refusal> {
        if target.resource.is_secret() || self.writer.is_simulated() {
            return Ok(Digest::None);
        }
        if self.writer.sees_secret_values() {
            let cached = &self.writer.view().watches()[key.watch].cached_fields;
            let is_cached = fingerprint::can_be_taken(object, cached);
            return Ok(if is_cached {
                Digest::InMemory
            } else {
                Digest::None
            });
        }
        let digest = format!("{:016x}", xxh3_64(object.to_string().as_bytes()));
        mark(object, "annotations", APPLIED_ANNOTATION, &digest)?;
        Ok(Digest::InAnnotation)
    }

    /// Compares the object with the watch's. An apply changes nothing if the digests are equal and the
    /// pipeline still manages every field: whoever changes one takes it over.
    fn compare(
        &self,
        target: &Target,
        key: &Key,
        object: &Value,
        digest: Digest,
    ) -> Result<Comparison, Refusal> {
        if self.writer.is_as_simulated(object) {
            return Ok(Comparison::Unchanged);
        }
        let view = self.writer.view();
        let Some(newest) = view.newest(key) else {
            return Ok(Comparison::MayDiffer(Presence::Absent));
        };
        let live = Applied::of(newest.json());
        let is_claimed = live.is_claimed_by(target, object)?;
        let Some(managed) = live.fields_of(&self.label).filter(|_| !is_claimed) else {
            return Ok(Comparison::MayDiffer(Presence::Unknown));
        };
        let has_same_digest = match digest {
            Digest::None => false,
            Digest::InMemory => {
                let digest = fingerprint::of(object, newest.json(), &self.label);
                view.last_applied(key) == Some(digest)
            }
            Digest::InAnnotation => {
                let annotations = &object["metadata"]["annotations"];
                live.annotations[APPLIED_ANNOTATION] == annotations[APPLIED_ANNOTATION]
            }
        };
        if has_same_digest {
            let is_custom = !builtin::has_group(&target.resource.api_version);
            let whole = is_custom.then(|| serde_json::from_str(newest.json()).unwrap_or_default());
            let is_taken = |theirs| managed_fields::takes_an_empty_list(&theirs, object);
            if managed_fields::cover(&managed, object, whole.as_ref())
                && !live.fields_besides(&self.label).any(is_taken)
            {
                return Ok(Comparison::Unchanged);
            }
        }
        Ok(Comparison::MayDiffer(Presence::Ours { uid: live.uid }))
    }
}
