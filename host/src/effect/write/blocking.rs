//! `blockOwnerDeletion`, by which an applied object holds up a foreground delete of its owner.
//!
//! Only some clusters ask for a right to the owner. Elsewhere a tenant could hold up the delete of any object
//! whose UID it knows. So for a tenant the host puts the question that those clusters put.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::Value;
use tracing::warn;

use super::Target;
use super::server::Server;
use crate::cluster::{ApiError, Right, discover};
use crate::model::{KindRef, Lookup, TENANT_ACCOUNT};

const BLOCK: &str = "blockOwnerDeletion";
/// How long the server's answer is believed.
const ANSWER_TIME: Duration = Duration::from_secs(60);

/// The owners of one kind, for the objects of one namespace.
#[derive(PartialEq, Eq, Hash)]
struct Owners {
    api_version: String,
    kind: String,
    namespace: Option<String>,
}

#[derive(Default)]
pub(super) struct Blocking {
    /// Whether the tenant may block them, and when the server said so.
    answers: Mutex<HashMap<Owners, (bool, Instant)>>,
    warning: OnceLock<()>,
}

fn references_of(object: &mut Value) -> impl Iterator<Item = &mut Value> {
    let references = object["metadata"].get_mut("ownerReferences");
    references
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
}

impl Server {
    /// Has `object` block its controller. Of a tenant's object, it unblocks each owner that the tenant may not block.
    pub(super) async fn block_owners(
        &self,
        target: &Target,
        object: &mut Value,
    ) -> Result<(), ApiError> {
        let references = Vec::from_iter(references_of(object));
        for reference in references {
            if reference["controller"] == true && reference[BLOCK].is_null() {
                reference[BLOCK] = true.into();
            }
            if reference[BLOCK] == true
                && self.cluster.tenant().is_some()
                && !self.may_block(target, reference).await?
            {
                self.unblock(target, reference);
            }
        }
        Ok(())
    }

    /// For when the server has refused that.
    pub(super) fn block_no_owner(&self, target: &Target, object: &mut Value) {
        references_of(object).for_each(|reference| self.unblock(target, reference));
    }

    fn unblock(&self, target: &Target, reference: &mut Value) {
        if let Some(reference) = reference.as_object_mut() {
            reference.remove(BLOCK);
        }
        self.blocking.warning.get_or_init(|| {
            let who = self.cluster.tenant().map_or("the host", |_| TENANT_ACCOUNT);
            warn!(
                pipeline = self.pipeline,
                object = target.name,
                "the cluster forbids `blockOwnerDeletion`, so a foreground delete of an owner does not \
                 wait for its objects; let {who} `update` the subresource `finalizers` of the owner's kind"
            );
        });
    }

    async fn may_block(&self, target: &Target, reference: &Value) -> Result<bool, ApiError> {
        let text = |key: &str| reference[key].as_str().unwrap_or_default().to_owned();
        let owners = Owners {
            api_version: text("apiVersion"),
            kind: text("kind"),
            namespace: target.namespace.clone(),
        };
        let known = {
            let mut answers = self.blocking.answers.lock();
            answers.retain(|_, (_, at)| at.elapsed() < ANSWER_TIME);
            answers.get(&owners).map(|(may, _)| *may)
        };
        if let Some(may) = known {
            return Ok(may);
        }
        let kind = KindRef::new(&Some(owners.api_version.clone()), &owners.kind);
        let may = match discover(&self.cluster, &kind).await {
            Lookup::Found(resource) => {
                let right = Right {
                    verb: "update",
                    resource: resource.subresource("finalizers"),
                    namespace: owners.namespace.clone().filter(|_| resource.namespaced),
                    name: None,
                };
                right.is_granted(&self.cluster).await?
            }
            Lookup::Later(_) | Lookup::Unknown { .. } => false,
        };
        self.blocking
            .answers
            .lock()
            .insert(owners, (may, Instant::now()));
        Ok(may)
    }
}
