//! Carrying out a write that a grant has allowed: on the API server, in a preview, or in the cluster
//! of a simulation.

mod body;
mod own;
mod server;
mod simulated;
mod target;
mod watched;

use std::sync::Arc;

pub use own::{APPLIED_ANNOTATION, Applied};
use parking_lot::Mutex;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use server::Server;
pub use target::Target;

use super::findings::Finding;
use super::preview::size_only;
use super::{Backends, Call, Gate, Printer, Refusal};
use crate::base::{limits, text};
use crate::cluster::finalizers;
use crate::engine::pipeline::{Content, GrantName, View, Writing};
use crate::engine::queue::Watch;
use crate::grant::Grants;
use crate::model::mock_cluster::MockCluster;
use crate::model::projection::Projector;
use crate::model::{Object, secret};

const MAX_OBJECT_BYTES: usize = 4 * limits::MIB;

pub enum Write {
    /// Server-side apply of a whole object.
    Apply {
        object: Value,
        /// It is deleted first, if the server would accept the new one.
        recreate: bool,
        may_adopt: bool,
        presence: Presence,
    },
    /// Of an object that the pipeline created.
    DeleteOwn,
    Patch(Patch),
    Delete {
        uid: Option<String>,
    },
    Finalizer(finalizers::Edit),
}

/// What a watch says of an object that is to be applied, which may save asking the server.
pub enum Presence {
    Unknown,
    Absent,
    Ours { uid: Value },
}

pub struct Patch {
    pub changes: Value,
    /// Server-side apply, and not a merge patch.
    pub is_apply: bool,
    /// The object as the pipeline last saw it, with all the granted fields.
    pub seen: Value,
    /// The paths that the grant allows.
    pub granted: Vec<Vec<String>>,
}

impl Patch {
    /// Only an object from a file may have none.
    fn uid(&self) -> Option<&str> {
        self.seen["metadata"]["uid"].as_str()
    }

    /// Fails if a list of the status that the patch sets, such as its conditions, is not the same in
    /// `other_state` as it was seen. A merge patch replaces a list whole, and would undo that change.
    pub fn check_lists(&self, target: &Target, other_state: &Value) -> Result<(), Refusal> {
        let mut members = self.changes["status"].as_object().into_iter().flatten();
        let has_changed = |(key, value): (&String, &Value)| {
            value.is_array() && other_state["status"][key] != self.seen["status"][key]
        };
        if !self.is_apply && members.any(has_changed) {
            return Err(target.status_has_changed());
        }
        Ok(())
    }
}

/// What a write has left of its object.
enum Left {
    Object(Box<RawValue>),
    Nothing,
    /// Nothing was written.
    Unchanged,
}

impl Left {
    fn of(object: &Value) -> Self {
        Self::Object(to_raw_value(object).expect("a Value is JSON"))
    }
}

enum Backend {
    Server(Server),
    /// It prints each write. If there is a server, that is asked whether it would take it.
    Preview(Option<Server>),
    /// It prints each write too.
    Simulated(Arc<Mutex<MockCluster>>),
}

pub struct Writer {
    backend: Backend,
    printer: Printer,
    view: View,
}

/// Reads JSON that a plugin wants written. `what` names it in an error.
pub fn parse(json: &str, what: &str) -> Result<Value, Refusal> {
    if json.len() > MAX_OBJECT_BYTES {
        let limit = text::size(MAX_OBJECT_BYTES);
        return Err(Refusal::limit(format!(
            "over the limit of {limit} for an applied object or a patch"
        )));
    }
    serde_json::from_str(json).map_err(|_| Refusal::invalid(format!("{what} is not valid JSON")))
}

/// An answer of the server as a tree. Most answers are only projected, which is far cheaper.
fn tree(answer: &RawValue) -> Value {
    serde_json::from_str(answer.get()).unwrap_or_default()
}

/// Whether `watch` shows the `object` that a write to `target` has left.
fn is_shown(watch: &Watch, target: &Target, object: &RawValue) -> bool {
    watch.feeds.iter().any(|feed| {
        if feed.selectors.is_empty() {
            feed.namespace.is_none() || feed.namespace == target.namespace
        } else {
            feed.matches(&tree(object))
        }
    })
}

/// The object `json` as the cache of `watch` would hold it.
pub fn as_cached(json: &str, watch: &Watch) -> Option<Arc<Object>> {
    let (resource, fields) = (&watch.resource, watch.cached_fields.clone());
    let redaction = watch.feeds.iter().find_map(|feed| feed.redaction.clone());
    let mut projector =
        Projector::new(&resource.api_version, &resource.kind, fields).redacting(redaction);
    let projected = projector.project(json.as_bytes()).ok()?;
    let object = Object::new(projected.key.as_str().into(), projected);
    object.ok().map(Arc::new)
}

impl Write {
    fn grant(&self) -> GrantName {
        match self {
            Self::Apply { .. } | Self::DeleteOwn => GrantName::Apply,
            Self::Patch(_) => GrantName::Patch,
            Self::Delete { .. } => GrantName::Delete,
            Self::Finalizer(_) => GrantName::Finalize,
        }
    }

    fn content(&self) -> Content<'_> {
        match self {
            Self::Apply { object, .. } => Content::Apply(object),
            Self::Patch(patch) if patch.is_apply => Content::Apply(&patch.changes),
            Self::Patch(patch) => Content::MergePatch(&patch.changes),
            Self::DeleteOwn | Self::Delete { .. } => Content::Other(json!("delete")),
            Self::Finalizer(edit) => Content::Other(json!([edit.name, edit.is_wanted])),
        }
    }

    /// Refuses to put a digest in the place of a Secret's value. That would come from a plugin that
    /// writes back what it was shown, or from a recording.
    fn check_holds_no_digest(&self, target: &Target) -> Result<(), Refusal> {
        let content = match self {
            _ if !target.resource.is_secret() => return Ok(()),
            Self::Apply { object, .. } => object,
            Self::Patch(patch) => &patch.changes,
            Self::DeleteOwn | Self::Delete { .. } | Self::Finalizer(_) => return Ok(()),
        };
        match secret::find_digest(content) {
            None => Ok(()),
            Some(path) => Err(Refusal::invalid(format!(
                "{} is left as it is, since {} would be a digest and not its value; leave that out of the write, or let the plugin read it with `allow.secretAnnotations` or `secrets: values`",
                target.name,
                text::message(&path)
            ))),
        }
    }
}

impl Writer {
    pub(super) fn new(grants: &Grants, backends: &Backends, gate: &Arc<Gate>, view: View) -> Self {
        let printer = Printer::new(grants, backends);
        let is_dry_run = !backends.mode.sends_requests();
        let server = backends.cluster.clone();
        let server = server.map(|cluster| Server::new(cluster, &printer, gate.clone(), is_dry_run));
        let backend = match (&backends.simulated, server) {
            (Some(cluster), _) => Backend::Simulated(cluster.clone()),
            (None, Some(server)) if !is_dry_run => Backend::Server(server),
            (None, server) => Backend::Preview(server),
        };
        Self {
            backend,
            printer,
            view,
        }
    }

    pub fn view(&self) -> &View {
        &self.view
    }

    /// Whether a write to `target` may hold Secret values, which nothing may show.
    pub fn is_sensitive(&self, target: &Target) -> bool {
        target.resource.is_secret() || self.printer.hides_content
    }

    /// In a simulation: whether applying `object` would change nothing.
    pub fn is_as_simulated(&self, object: &Value) -> Option<bool> {
        match &self.backend {
            Backend::Simulated(cluster) => Some(cluster.lock().is_as_applied(object)),
            Backend::Server(_) | Backend::Preview(_) => None,
        }
    }

    /// `bytes` is the size of what the plugin has passed.
    pub async fn perform(
        &self,
        call: &mut Call,
        target: &Target,
        write: Write,
        bytes: usize,
    ) -> Result<(), Refusal> {
        call.count_request(bytes)?;
        if call.is_replay {
            return Ok(());
        }
        if let Err(refusal) = write.check_holds_no_digest(target) {
            return match self.backend {
                Backend::Preview(_) => {
                    self.print(target, &write, bytes, Some((Finding::Refused, refusal)))
                }
                Backend::Server(_) | Backend::Simulated(_) => Err(refusal),
            };
        }
        let writing = self
            .view
            .begin_write(&call.events, &target.resource, &target.key);
        let left = match &self.backend {
            Backend::Server(server) => server.send(call, target, &write).await?,
            Backend::Preview(server) => {
                let finding = match server {
                    Some(server) => server.rehearse(target, &write).await,
                    None => None,
                };
                return self.print(target, &write, bytes, finding);
            }
            Backend::Simulated(cluster) => {
                let now = self.view.clock().wall_time();
                let left = simulated::perform(&mut cluster.lock(), target, &write, now)?;
                self.print(target, &write, bytes, None)?;
                left
            }
        };
        self.tell_watches(&writing, target, &write, &left);
        Ok(())
    }

    /// Has the keys of the call wait until each watch of the object has shown the write.
    fn tell_watches(&self, writing: &Writing<'_>, target: &Target, write: &Write, left: &Left) {
        for (index, watch) in self.view.watches().iter().enumerate() {
            if watch.resource != target.resource {
                continue;
            }
            let result = match left {
                Left::Unchanged => return,
                Left::Object(object)
                    if is_shown(watch, target, object) && self.view.selects(index, &target.key) =>
                {
                    as_cached(object.get(), watch)
                }
                Left::Object(_) | Left::Nothing => None,
            };
            writing.end(index, &write.content(), result);
        }
    }

    fn print(
        &self,
        target: &Target,
        write: &Write,
        bytes: usize,
        finding: Option<(Finding, Refusal)>,
    ) -> Result<(), Refusal> {
        let shown = |content: &Value| {
            if self.is_sensitive(target) {
                size_only(bytes)
            } else {
                content.clone()
            }
        };
        let mut details = json!({ "target": target.name });
        if let Some((finding, refusal)) = finding {
            self.printer.findings.note(finding, &self.printer.pipeline);
            details[finding.key()] = refusal.message.into();
        }
        let effect = match write {
            Write::Apply {
                object, recreate, ..
            } => {
                if *recreate {
                    self.printer.print("delete", &details)?;
                }
                details["object"] = shown(object);
                "apply"
            }
            Write::DeleteOwn | Write::Delete { .. } => "delete",
            Write::Patch(patch) => {
                details["patch"] = shown(&patch.changes);
                details["type"] = if patch.is_apply { "apply" } else { "merge" }.into();
                "patch"
            }
            Write::Finalizer(edit) => {
                let verb = if edit.is_wanted { "add" } else { "remove" };
                details[verb] = edit.name.as_str().into();
                "finalizer"
            }
        };
        self.printer.print(effect, &details)
    }
}
