//! Finding, adding and removing one finalizer.

use std::sync::Arc;

use kube::api::{ListParams, Patch, PatchParams};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::encoding::JSON;
use super::wire::json::{Framer, Page};
use super::{ApiError, Cluster, Objects, objects_of};
use crate::base::text::short_digest;
use crate::model::projection::{Projected, Projector};
use crate::model::{Feed, Fields, Resource, Selectors};

/// How often a change is tried while others keep changing the list.
const TRIES: usize = 4;

/// Whose a finalizer is. The server records that on the object, as a field manager.
pub struct Holder {
    pub pipeline: String,
    /// `None` on a finalizer from informlet 1.1.
    digests: Option<Digests>,
}

/// What tells apart two pipelines of one name.
struct Digests {
    replica_group: String,
    selectors: String,
}

impl Holder {
    /// `replica_group` is what the hosts that run the pipeline have in common. The `selectors` are the watch's.
    pub fn new(pipeline: &str, replica_group: &str, selectors: &Selectors) -> Self {
        let (labels, fields) = (selectors.label_selector(), selectors.field_selector());
        Self {
            pipeline: pipeline.to_owned(),
            digests: Some(Digests {
                replica_group: short_digest(replica_group),
                selectors: short_digest(format!("{labels} {fields}")),
            }),
        }
    }

    /// The one that put the finalizer `name` on `object`, if a pipeline did.
    pub fn of(object: &Value, name: &str) -> Option<Self> {
        let member = format!("v:{}", Value::from(name));
        let mut entries = object["metadata"]["managedFields"].as_array()?.iter();
        entries.find_map(|entry| {
            entry["fieldsV1"]["f:metadata"]["f:finalizers"].get(&member)?;
            let manager = entry["manager"].as_str()?.strip_prefix("informlet-")?;
            let (pipeline, rest) = manager.rsplit_once("/finalizer")?;
            let digests = rest.strip_prefix('-').and_then(|it| it.split_once('-'));
            Some(Self {
                pipeline: pipeline.to_owned(),
                digests: digests.map(|(replica_group, selectors)| Digests {
                    replica_group: replica_group.to_owned(),
                    selectors: selectors.to_owned(),
                }),
            })
        })
    }

    pub fn manager(&self) -> String {
        let digests = self.digests.as_ref();
        let suffix = digests.map_or_else(String::new, |it| {
            format!("-{}-{}", it.replica_group, it.selectors)
        });
        format!("informlet-{}/finalizer{suffix}", self.pipeline)
    }

    /// Whether `ours`, a pipeline of the same name, must leave alone an object that this one holds.
    /// `is_selected` says whether the selectors of `ours` match the object.
    pub fn keeps_from(&self, ours: &Self, is_selected: bool) -> bool {
        let (Some(theirs), Some(ours)) = (&self.digests, &ours.digests) else {
            return false;
        };
        // An object that has left the selectors under which it was held is due, whichever hosts held it.
        // So a pipeline that has moved still lets go of its objects.
        let has_left_its_selectors = theirs.selectors == ours.selectors && !is_selected;
        theirs.replica_group != ours.replica_group && !has_left_its_selectors
    }
}

pub fn names_on(object: &Value) -> Vec<String> {
    serde_json::from_value(object["metadata"]["finalizers"].clone()).unwrap_or_default()
}

/// What it takes to remove a finalizer from an object.
pub struct HeldObject {
    pub namespace: Option<String>,
    pub name: String,
    uid: Option<String>,
    finalizers: Vec<String>,
}

impl HeldObject {
    pub fn of(object: &Value) -> Self {
        let text_at = |key: &str| object["metadata"][key].as_str().map(str::to_owned);
        Self {
            namespace: text_at("namespace"),
            name: text_at("name").unwrap_or_default(),
            uid: text_at("uid"),
            finalizers: names_on(object),
        }
    }

    pub async fn release(
        &self,
        cluster: &Cluster,
        resource: &Resource,
        finalizer: &str,
        holder: &Holder,
    ) -> Result<(), ApiError> {
        let objects = objects_of(resource, self.namespace.as_deref());
        let edit = Edit {
            name: finalizer.to_owned(),
            is_wanted: false,
            manager: holder.manager(),
            uid: self.uid.clone(),
            last_seen: Some(self.finalizers.clone()),
        };
        let params = PatchParams::apply(&edit.manager);
        edit.send(cluster, &objects, &self.name, &params)
            .await
            .map(drop)
    }
}

impl std::fmt::Display for HeldObject {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{namespace}/{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

/// What `keep` makes of each object of the feed's kind and namespace that has the finalizer, whatever its
/// selectors. Only one whole object is in memory at a time.
pub async fn list_held<T>(
    cluster: &Cluster,
    feed: &Feed,
    name: &str,
    keep: impl Fn(Value) -> Option<T>,
) -> Result<Vec<T>, ApiError> {
    let managed_fields = Fields::parse(["metadata.managedFields"]).expect("the path is valid");
    let fields = Arc::new(Fields::whole().union(&managed_fields));
    let resource = &feed.resource;
    let mut projector = Projector::new(&resource.api_version, &resource.kind, fields);
    let held = Mutex::new(Vec::new());
    let keep_if_held = |object: &Projected| {
        if memchr::memmem::find(&object.json, name.as_bytes()).is_some()
            && let Ok(object) = serde_json::from_slice(&object.json)
            && names_on(&object).iter().any(|other| other == name)
        {
            held.lock().extend(keep(object));
        }
    };
    let malformed = || ApiError::Transport("the server's answer is not a list".to_owned());
    let objects = objects_of(resource, feed.namespace.as_deref());
    let mut params = ListParams::default().limit(500);
    // The role for a watch of one name allows no wider list.
    let only_name = feed.selectors.only_name();
    params.field_selector = only_name.map(|name| format!("metadata.name={name}"));
    loop {
        let request = objects.list(&params)?;
        let mut body = cluster.stream(request, JSON, cluster.timeout).await?;
        let mut framer = Framer::default();
        let mut page = Page::new(&mut projector, &keep_if_held);
        while let Some(chunk) = body.next_joined().await? {
            framer.feed(&chunk, &mut page).map_err(|_| malformed())?;
        }
        let end = page.finish().ok_or_else(malformed)?;
        params.continue_token = end.r#continue.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(held.into_inner());
        }
    }
}

/// Adding or removing a finalizer. The other finalizers stay as they are.
pub struct Edit {
    pub name: String,
    pub is_wanted: bool,
    /// The field manager to send it as.
    pub manager: String,
    pub uid: Option<String>,
    /// The object's finalizers as they were last seen, which may save a read.
    pub last_seen: Option<Vec<String>>,
}

impl Edit {
    /// Returns the object, which is called `name`, if it was changed. One that is gone, or that is
    /// terminating and so takes no new finalizer, is no error.
    pub async fn send(
        &self,
        cluster: &Cluster,
        objects: &Objects,
        name: &str,
        params: &PatchParams,
    ) -> Result<Option<Value>, ApiError> {
        let mut known = self.last_seen.clone().filter(|names| !self.is_done(names));
        let mut tries = 0;
        loop {
            if known.is_none() {
                let live = cluster.read(objects, name).await?;
                known = live.and_then(|live| self.names_to_edit(&live));
            }
            let Some(names) = known.take() else {
                return Ok(None);
            };
            let request = objects.patch(name, params, &self.patch(names))?;
            let result = ApiError::unless_missing(cluster.request(request).await);
            tries += 1;
            match result {
                // That is how the server answers when a test of the patch fails.
                Err(error) if error.code() == Some(422) && tries < TRIES => {}
                result => return result,
            }
        }
    }

    fn is_done(&self, names: &[String]) -> bool {
        names.contains(&self.name) == self.is_wanted
    }

    /// The finalizers of `live`, unless there is nothing to do.
    fn names_to_edit(&self, live: &Value) -> Option<Vec<String>> {
        let metadata = &live["metadata"];
        let is_another = self.uid.as_ref().is_some_and(|uid| metadata["uid"] != *uid);
        let is_too_late = self.is_wanted && !metadata["deletionTimestamp"].is_null();
        Some(names_on(live)).filter(|names| !is_another && !is_too_late && !self.is_done(names))
    }

    /// It fails unless the object still has exactly the `old` finalizers.
    fn patch(&self, old: Vec<String>) -> Patch<()> {
        let mut new = old.clone();
        new.retain(|other| *other != self.name);
        if self.is_wanted {
            new.push(self.name.clone());
        }
        let mut operations = Vec::new();
        if let Some(uid) = &self.uid {
            operations.push(json!({ "op": "test", "path": "/metadata/uid", "value": uid }));
        }
        let old = (!old.is_empty()).then_some(old);
        operations.push(json!({ "op": "test", "path": "/metadata/finalizers", "value": old }));
        operations.push(json!({ "op": "add", "path": "/metadata/finalizers", "value": new }));
        Patch::Json(serde_json::from_value(operations.into()).expect("it is a JSON patch"))
    }
}
