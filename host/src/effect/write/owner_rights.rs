//! The rights that an owner reference needs. With one, the garbage collector deletes an object, and with
//! `blockOwnerDeletion` the object holds up a foreground delete of its owner.
//!
//! Only clusters with the admission plugin OwnerReferencesPermissionEnforcement ask for those rights. Elsewhere a
//! tenant could delete what it may only patch, and hold up what it may only read. So the host asks for it.

use std::collections::{BTreeMap, HashMap};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::Value;
use tracing::warn;

use super::Target;
use crate::cluster::{ApiError, Cluster, Right, discover, rule_to_add};
use crate::model::{KindRef, Lookup, Resource, TENANT_ACCOUNT};

pub(super) const NEEDS_DELETE: &str =
    "an owner reference needs the right to delete the object that has it";
const BLOCK: &str = "blockOwnerDeletion";
/// How long the server's answer is believed.
const ANSWER_TIME: Duration = Duration::from_secs(10);

pub(super) struct OwnerRights {
    cluster: Cluster,
    pipeline: String,
    /// Whether the tenant has each, and when the server said so.
    answers: Mutex<BTreeMap<Right, (bool, Instant)>>,
    /// The kinds of owners that have been looked up.
    kinds: Mutex<HashMap<KindRef, Resource>>,
    warning: OnceLock<()>,
}

pub(super) fn has_owners(object: &Value) -> bool {
    let references = object["metadata"]["ownerReferences"].as_array();
    references.is_some_and(|it| !it.is_empty())
}

fn references_of(object: &mut Value) -> impl Iterator<Item = &mut Value> {
    let references = object["metadata"].get_mut("ownerReferences");
    references
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
}

/// Has `object` block its controller, unless it says otherwise.
pub(super) fn block_controller(object: &mut Value) {
    for reference in references_of(object) {
        if reference["controller"] == true && reference[BLOCK].is_null() {
            reference[BLOCK] = true.into();
        }
    }
}

impl OwnerRights {
    pub fn new(cluster: Cluster, pipeline: &str) -> Self {
        Self {
            cluster,
            pipeline: pipeline.to_owned(),
            answers: Mutex::default(),
            kinds: Mutex::default(),
            warning: OnceLock::new(),
        }
    }

    /// Refuses a tenant's `object`, or patch, that gives owners to what the tenant may not delete. Unblocks each
    /// owner that it may not block.
    pub async fn confine(&self, target: &Target, object: &mut Value) -> Result<(), ApiError> {
        let Some(tenant) = self.cluster.tenant().filter(|_| has_owners(object)) else {
            return Ok(());
        };
        let delete = Right {
            verb: "delete",
            resource: target.resource.clone(),
            namespace: target.namespace.clone(),
            name: None,
        };
        if !self.has(delete).await? {
            let namespace = target.namespace.as_deref();
            let rule = rule_to_add(tenant, &["delete"], &target.resource, namespace, None);
            return Err(ApiError::Status {
                code: 403,
                message: format!("{NEEDS_DELETE}; {rule}"),
                retry_after: None,
                causes: Vec::new(),
            });
        }
        for reference in Vec::from_iter(references_of(object)) {
            if reference[BLOCK] == true && !self.may_block(target, reference).await? {
                self.unblock(target, reference);
            }
        }
        Ok(())
    }

    /// For when the server has refused that.
    pub fn block_none(&self, target: &Target, object: &mut Value) {
        references_of(object).for_each(|reference| self.unblock(target, reference));
    }

    fn unblock(&self, target: &Target, reference: &mut Value) {
        if let Some(reference) = reference.as_object_mut() {
            reference.remove(BLOCK);
        }
        self.warning.get_or_init(|| {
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
        let text = |key: &str| reference[key].as_str().unwrap_or_default();
        let kind = KindRef::new(&Some(text("apiVersion").to_owned()), text("kind"));
        let known = self.kinds.lock().get(&kind).cloned();
        let owner = match known {
            Some(owner) => owner,
            None => {
                let Lookup::Found(owner) = discover(&self.cluster, &kind).await else {
                    return Ok(false);
                };
                self.kinds.lock().insert(kind, owner.clone());
                owner
            }
        };
        let update = Right {
            verb: "update",
            namespace: target.namespace.clone().filter(|_| owner.namespaced),
            resource: owner.subresource("finalizers"),
            name: None,
        };
        self.has(update).await
    }

    async fn has(&self, right: Right) -> Result<bool, ApiError> {
        let known = {
            let mut answers = self.answers.lock();
            answers.retain(|_, (_, at)| at.elapsed() < ANSWER_TIME);
            answers.get(&right).map(|(has, _)| *has)
        };
        if let Some(has) = known {
            return Ok(has);
        }
        let has = right.is_granted(&self.cluster).await?;
        let mut answers = self.answers.lock();
        answers.insert(right, (has, Instant::now()));
        Ok(has)
    }
}
