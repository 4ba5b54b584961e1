//! What the server has said of each kind's status, and what follows for `observedGeneration`.

use std::collections::HashMap;

use std::time::{Duration, Instant};

use parking_lot::{Mutex, Once};
use serde_json::Value;
use tracing::warn;

use super::Patch;
use crate::cluster::{ApiError, Cluster, has_status_subresource};
use crate::model::Resource;
use crate::model::patch::changes_nothing;

/// For how long the server's word is taken. A custom kind may change.
const KEPT_FOR: Duration = Duration::from_secs(60);
const GENERATION: &str = "observedGeneration";
/// Stands for a message that [`is_for_generation_of_condition`], and is one.
pub const GENERATION_OF_CONDITION: &str =
    r#"unknown field "status.conditions[].observedGeneration""#;

#[derive(Default)]
pub(super) struct Statuses {
    /// Whether each kind has a subresource for its status, and when the server said so. It is locked
    /// while the server is asked, so that calls in flight ask once.
    has_subresource: tokio::sync::Mutex<HashMap<Resource, (bool, Instant)>>,
    /// When the server last refused an `observedGeneration` in a condition of each kind.
    plain_conditions: Mutex<HashMap<Resource, Instant>>,
    subresource_warning: Once,
}

impl Statuses {
    pub async fn has_subresource(
        &self,
        cluster: &Cluster,
        resource: &Resource,
    ) -> Result<bool, ApiError> {
        let mut known = self.has_subresource.lock().await;
        if let Some((has_it, since)) = known.get(resource)
            && since.elapsed() < KEPT_FOR
        {
            return Ok(*has_it);
        }
        let has_it = has_status_subresource(cluster, resource).await?;
        known.insert(resource.clone(), (has_it, Instant::now()));
        Ok(has_it)
    }

    pub fn warn_of_missing_subresource(&self, pipeline: &str, resource: &Resource) {
        self.subresource_warning.call_once(|| {
            warn!(
                pipeline,
                kind = resource.kind,
                "the kind has no status subresource, so `observedGeneration` cannot be kept current; \
                 add `subresources: {{ status: {{}} }}` to its CustomResourceDefinition"
            );
        });
    }

    /// Whether the kind's conditions are known to have no `observedGeneration`.
    pub fn has_plain_conditions(&self, resource: &Resource) -> bool {
        let known = self.plain_conditions.lock();
        known
            .get(resource)
            .is_some_and(|it| it.elapsed() < KEPT_FOR)
    }

    pub fn note_plain_conditions(&self, resource: &Resource) {
        let mut known = self.plain_conditions.lock();
        known.insert(resource.clone(), Instant::now());
    }
}

/// Whether the server has refused a patch for an `observedGeneration` in a condition. It has one wording
/// for a merge patch, and one for an apply.
pub fn is_for_generation_of_condition(message: &str) -> bool {
    let endings = [
        r#"].observedGeneration""#,
        "].observedGeneration: field not declared",
    ];
    let says = |words: &&str| message.contains(words);
    says(&"status.conditions[") && endings.iter().any(says)
}

fn edit_conditions(object: &mut Value, keeps: impl Fn(&str, &Value) -> bool) {
    let conditions = object.pointer_mut("/status/conditions");
    let conditions = conditions.and_then(Value::as_array_mut).into_iter();
    for condition in conditions.flatten().filter_map(Value::as_object_mut) {
        condition.retain(|key, value| keeps(key, value));
    }
}

/// `patch` with no `observedGeneration` in its conditions, or `None` if it then changes nothing.
pub fn with_plain_conditions(patch: &Patch) -> Option<Patch> {
    let mut plain = patch.clone();
    edit_conditions(&mut plain.changes, |key, _| key != GENERATION);
    // The server adds a time that a condition lacks as null, and leaves out an empty text.
    let [seen, changes] = [&patch.seen, &plain.changes].map(|object| {
        let mut object = object.clone();
        edit_conditions(&mut object, |_, value| !value.is_null() && value != "");
        object
    });
    (plain.is_apply() || !changes_nothing(&seen, &changes)).then_some(plain)
}

fn forget_generations(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.remove(GENERATION);
            members.values_mut().for_each(forget_generations);
        }
        Value::Array(items) => items.iter_mut().for_each(forget_generations),
        _ => {}
    }
}

/// Whether the patch would change nothing but an `observedGeneration` in the status. With no
/// subresource, writing that raises the generation, and the plugin would write again for ever.
pub fn only_follows_generation(patch: &Patch) -> bool {
    let (mut seen, mut changes) = (patch.seen.clone(), patch.changes.clone());
    forget_generations(&mut seen["status"]);
    forget_generations(&mut changes["status"]);
    changes != patch.changes && changes_nothing(&seen, &changes)
}
