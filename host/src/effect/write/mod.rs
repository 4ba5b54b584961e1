//! Carrying out a write that a grant has allowed: on the API server, in a preview, or in the cluster
//! of a simulation.

mod applied;
mod body;
mod conditional;
mod deleting;
mod deletion;
mod kinds;
mod lists;
mod operations;
mod own;
mod owner_rights;
mod patch;
mod printed;
mod reach;
mod server;
mod simulated;
mod statuses;
mod subresources;
mod target;
mod watched;
mod withheld;

use std::sync::Arc;

pub use applied::{APPLIED_ANNOTATION, Applied};
pub use deletion::Deletion;
use kinds::Left;
pub use kinds::{Presence, Write};
use parking_lot::Mutex;
pub use patch::{Method, Patch};
use serde_json::Value;
use serde_json::value::RawValue;
use server::Server;
pub use target::Target;

use super::findings::Finding;
use super::{Backends, Call, Gate, Printer, Refusal};
use crate::base::{limits, text};
use crate::engine::pipeline::{View, Writing};
use crate::engine::queue::Watch;
use crate::grant::Grants;
use crate::model::Object;
use crate::model::mock_cluster::MockCluster;
use crate::model::projection::Projector;

const MAX_OBJECT_BYTES: usize = 4 * limits::MIB;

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
            feed.covers(target.namespace.as_deref())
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

impl Writer {
    pub(super) fn new(grants: &Grants, backends: &Backends, gate: &Arc<Gate>, view: View) -> Self {
        let printer = Printer::new(grants, backends);
        let is_dry_run = !backends.mode.sends_requests();
        let server = backends.cluster_for(grants);
        let server =
            server.map(|cluster| Server::new(cluster, grants, &printer, gate.clone(), is_dry_run));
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

    /// Whether the plugin is shown Secret values, and so may put one into any write.
    pub fn sees_secret_values(&self) -> bool {
        self.printer.hides_content
    }

    pub fn is_simulated(&self) -> bool {
        matches!(self.backend, Backend::Simulated(_))
    }

    /// Whether this is a simulation, in which applying `object` would change nothing.
    pub fn is_as_simulated(&self, object: &Value) -> bool {
        matches!(&self.backend, Backend::Simulated(cluster) if cluster.lock().is_as_applied(object))
    }

    /// `bytes` is the size of what the plugin has passed.
    pub async fn perform(
        &self,
        call: &mut Call,
        target: &Target,
        write: Write,
        bytes: usize,
    ) -> Result<(), Refusal> {
        self.perform_for_answer(call, target, write, bytes)
            .await
            .map(drop)
    }

    /// Returns the object that the write has left, if that is known.
    pub async fn perform_for_answer(
        &self,
        call: &mut Call,
        target: &Target,
        write: Write,
        bytes: usize,
    ) -> Result<Option<Box<RawValue>>, Refusal> {
        call.count_request(bytes)?;
        if call.is_replay {
            // A plugin must not believe that what it has made up this time is what the object holds.
            let is_create = matches!(write, Write::Create { .. });
            return if is_create {
                Err(target.exists())
            } else {
                Ok(None)
            };
        }
        let print =
            |finding| printed::print(&self.printer, target, &write, bytes, finding).map(|()| None);
        if let Err(refusal) = write.check_holds_no_digest(target) {
            return match self.backend {
                Backend::Preview(_) => print(Some((Finding::Refused, refusal))),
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
                let is_delete = matches!(write, Write::Delete(_));
                return match finding {
                    Some((_, refusal)) if refusal == target.exists() => Err(refusal),
                    Some((_, refusal)) if is_delete && refusal == target.gone() => Err(refusal),
                    finding => print(finding),
                };
            }
            Backend::Simulated(cluster) => {
                let now = self.view.clock().wall_time();
                let left = simulated::perform(&mut cluster.lock(), target, &write, now)?;
                print(None)?;
                left
            }
        };
        self.tell_watches(&writing, target, &write, &left);
        Ok(match left {
            Left::Object(object) => Some(object),
            Left::Unchanged | Left::Nothing => None,
        })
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
}
