//! Sending a patch to one URL, and only to a state of its object that has been checked.

use std::collections::BTreeSet;

use serde_json::value::RawValue;
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::server::{Body, Failed, Server};
use super::{Method, Patch, Target, operations};
use crate::base::text;
use crate::cluster::ApiError;
use crate::effect::Refusal;
use crate::engine::pipeline::Answer;
use crate::model::patch::{Fault, confine};
use crate::model::{FieldPath, builtin, managed_fields};

/// How often a patch names a resourceVersion before it tries to do without.
const TRIES_BY_VERSION: usize = 2;
/// How often it is sent in all, while others keep changing the object.
const TRIES: usize = 6;

/// A patch on its way to the object's own URL, or to that of its status.
pub(super) struct Delivery<'a> {
    pub server: &'a Server,
    pub target: &'a Target,
    pub patch: &'a Patch,
    pub subresource: Option<&'static str>,
}

/// The managers whose fields an apply would have changed, if that is why it failed.
fn conflicting_managers(error: &ApiError) -> Vec<&str> {
    let causes = error.causes().iter();
    let quoted = causes.filter_map(|cause| cause.message.strip_prefix("conflict with \""));
    quoted.filter_map(|rest| rest.split('"').next()).collect()
}

/// Whether the server says that the object with the write's UID no longer exists.
pub(super) fn is_gone(error: &ApiError) -> bool {
    error.code() == Some(404)
        || error.says(409, "uid mismatch")
        || error.says(409, "UID in ")
        || error.says(422, "metadata.uid: Invalid value")
}

fn served(refusal: Refusal) -> Failed {
    (refusal, Answer::Served)
}

impl Delivery<'_> {
    /// It differs from that of `apply`, so that a patch never passes for having created an object.
    ///
    /// An apply removes what its manager applied before. So each set of granted paths has a manager of
    /// its own, which cannot remove what was applied under a wider grant.
    pub fn manager(&self) -> String {
        let manager = self.server.manager_of("patch");
        if !self.patch.is_apply() {
            return manager;
        }
        let paths = json!(BTreeSet::from_iter(&self.patch.granted)).to_string();
        format!("{manager}-{:016x}", xxh3_64(paths.as_bytes()))
    }

    /// `checked` is a state of the object that [`Delivery::check`] would pass.
    pub async fn send(&self, checked: Option<&Value>) -> Result<Box<RawValue>, Failed> {
        if !self.needs_check() {
            match self.send_as_it_is(&Value::Null).await {
                Err(error) if self.conflicts_only_with_itself(&error) => {}
                patched => return self.judge(patched).await,
            }
        }
        let mut version = checked.map_or(&Value::Null, |it| &it["metadata"]["resourceVersion"]);
        for tries in 0..TRIES {
            let sent = if version.is_null() {
                let live = self.server.read(self.target, self.patch.uid()).await?;
                self.check(&live)?;
                self.send_to_state(&live, tries < TRIES_BY_VERSION).await
            } else {
                self.send_to_version(version).await
            };
            version = &Value::Null;
            match sent {
                Err(error) if self.may_pass_on_a_newer_state(&error) => {}
                patched => return self.judge(patched).await,
            }
        }
        Err(served(self.target.keeps_changing()))
    }

    /// The status subresource of a custom kind ignores the UID in a patch, so there a resourceVersion
    /// must tell the object from a later one of its name.
    fn ignores_uid(&self) -> bool {
        self.subresource.is_some() && !builtin::has_group(&self.target.resource.api_version)
    }

    fn needs_check(&self) -> bool {
        self.subresource.is_some() || !self.patch.lists.is_empty() || self.depends_on_shape()
    }

    /// Whether the patch passes through a parent that it may not replace, and that could be a list or a
    /// scalar. The server knows the types of `metadata` and of built-in kinds, and refuses a map there.
    fn depends_on_shape(&self) -> bool {
        let changes = self.patch.changes.as_object();
        let mut tops = changes.into_iter().flat_map(|it| it.keys());
        let is_granted_whole = |top: &String| {
            let mut granted = self.patch.granted.iter();
            granted.any(|path| std::slice::from_ref(top).starts_with(path))
        };
        !builtin::has_group(&self.target.resource.api_version)
            && tops.any(|top| top != "metadata" && !is_granted_whole(top))
    }

    /// Fails if the patch would do more to `live` than to the state that the plugin was shown.
    pub fn check(&self, live: &Value) -> Result<(), Failed> {
        let (patch, name) = (self.patch, &self.target.name);
        let spelt = |keys| text::message(&FieldPath { keys }.to_string());
        if let Err(Fault::NotGranted(keys)) = confine(patch.changes.clone(), live, &patch.granted) {
            return Err(served(Refusal::denied(format!(
                "the patch would replace all of {} in {name}, and only a part is granted",
                spelt(keys)
            ))));
        }
        for keys in &patch.hidden_lists {
            let mut managers = managed_fields::managers_of(live, keys);
            if let Some(other) = managers.find(|it| !self.server.is_own_manager(it)) {
                let (path, other) = (spelt(keys.clone()), text::message(other));
                return Err(served(Refusal::conflict(format!(
                    "the patch would replace {path} of {name}, which {other:?} has set and the plugin \
                     is not shown; add {path} to the watch's `fields`"
                ))));
            }
        }
        let checked = patch.check_lists(self.target, &patch.seen, live);
        checked.map_err(served)
    }

    /// Once others have got in between a read and its write, the write does without a resourceVersion
    /// if something else guards its lists. For an unforced apply, their managers do.
    async fn send_to_state(&self, live: &Value, is_early: bool) -> Result<Box<RawValue>, ApiError> {
        let version = &live["metadata"]["resourceVersion"];
        match self.patch.method {
            Method::Merge if !is_early => {
                let operations = operations::encode(&self.patch.changes, live);
                self.request(Body::Operations(operations)).await
            }
            Method::Apply if !is_early && !self.ignores_uid() => {
                match self.send_as_it_is(&Value::Null).await {
                    Err(error) if self.conflicts_only_with_itself(&error) => {
                        self.send_to_version(version).await
                    }
                    patched => patched,
                }
            }
            _ => self.send_to_version(version).await,
        }
    }

    /// A field that the pipeline has set under another of its managers is its own, and is taken over.
    /// Since both requests name one version, the second takes nothing that the first did not report.
    async fn send_to_version(&self, version: &Value) -> Result<Box<RawValue>, ApiError> {
        match self.send_as_it_is(version).await {
            Err(error) if self.conflicts_only_with_itself(&error) => {
                let object = &self.body(version);
                self.request(Body::ForcedApply(object)).await
            }
            patched => patched,
        }
    }

    async fn send_as_it_is(&self, version: &Value) -> Result<Box<RawValue>, ApiError> {
        let body = &self.body(version);
        self.request(match self.patch.method {
            Method::Merge => Body::Merge(body),
            Method::Apply => Body::Apply(body),
            Method::ForcedApply => Body::ForcedApply(body),
        })
        .await
    }

    /// The changes, for the object with the patch's UID, and with `version` unless that is null.
    pub fn body(&self, version: &Value) -> Value {
        let mut body = self.patch.changes.clone();
        if let Some(uid) = self.patch.uid() {
            body["metadata"]["uid"] = uid.into();
        }
        if !version.is_null() {
            body["metadata"]["resourceVersion"] = version.clone();
        }
        if self.patch.is_apply() {
            body["apiVersion"] = self.target.resource.api_version.as_str().into();
            body["kind"] = self.target.resource.kind.as_str().into();
            body["metadata"]["name"] = self.target.bare_name().into();
        }
        body
    }

    async fn request(&self, body: Body<'_>) -> Result<Box<RawValue>, ApiError> {
        let params = self.server.params(&self.manager());
        let (target, subresource) = (self.target, self.subresource);
        self.server.patch(target, subresource, params, body).await
    }

    fn conflicts_only_with_itself(&self, error: &ApiError) -> bool {
        let managers = conflicting_managers(error);
        !managers.is_empty() && managers.iter().all(|it| self.server.is_own_manager(it))
    }

    fn may_pass_on_a_newer_state(&self, error: &ApiError) -> bool {
        (error.code() == Some(409) && conflicting_managers(error).is_empty())
            || operations::is_failed_test(error)
    }

    /// The server reports a conflict of managers before it looks at the UID.
    async fn judge(
        &self,
        patched: Result<Box<RawValue>, ApiError>,
    ) -> Result<Box<RawValue>, Failed> {
        if let Err(error) = &patched
            && !conflicting_managers(error).is_empty()
        {
            self.server.read(self.target, self.patch.uid()).await?;
        }
        patched.map_err(|error| self.failed(&error))
    }

    pub fn failed(&self, error: &ApiError) -> Failed {
        let mut managers = conflicting_managers(error);
        if !managers.is_empty() {
            let why = if self.server.withholds_words_on(self.target) {
                managers.dedup();
                format!("it would change fields of {}", managers.join(", "))
            } else {
                error.to_string()
            };
            let name = &self.target.name;
            let message = format!("cannot patch {name}: {why}; to take a field over, use `force`");
            return served(Refusal::conflict(message));
        }
        if is_gone(error) {
            return served(self.target.gone());
        }
        self.server.failed("patch", self.target, error)
    }
}
