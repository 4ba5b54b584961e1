use std::borrow::Cow;
use std::fmt::Display;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::objects::unless_gone;
use super::{to_json, to_value};
use crate::staged_status::StatusWrite;
use crate::{Context, Error, Result, Time, decode, imports};

/// One entry of `status.conditions`, for structs of your own.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Condition {
    /// Such as `Ready`.
    pub r#type: String,
    /// `True`, `False` or `Unknown`.
    pub status: String,
    /// One word for why.
    pub reason: String,
    /// The same for people.
    pub message: String,
    /// When `status` last changed.
    pub last_transition_time: Option<Time>,
    /// The `metadata.generation` that it was set for.
    pub observed_generation: Option<i64>,
}

impl Condition {
    /// Whether its status is `True`.
    pub fn is_true(&self) -> bool {
        self.status == "True"
    }
}

impl JsonSchema for Condition {
    fn schema_name() -> Cow<'static, str> {
        "Condition".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "object",
            "required": ["type", "status"],
            "properties": {
                "type": { "type": "string" },
                "status": { "type": "string", "enum": ["True", "False", "Unknown"] },
                "reason": { "type": "string" },
                "message": { "type": "string" },
                "lastTransitionTime": generator.subschema_for::<Option<Time>>(),
                "observedGeneration": generator.subschema_for::<Option<i64>>(),
            },
        })
    }
}

/// As much of an object as setting a condition reads.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Conditioned {
    metadata: Generation,
    status: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Generation {
    generation: Option<i64>,
}

/// The status of this event's object. All that is set goes in one write when the handler returns, even
/// with an error, and only if it changes something. It needs [`Grant::Patch`](crate::Grant::Patch) for
/// `status`.
impl Context<'_> {
    /// Merges `status`, a JSON object, into the present one. A key that is `null` is removed.
    pub fn set_status(&mut self, status: impl Serialize) -> Result<()> {
        self.current_event("a status")?;
        self.status.merge(fields_of(&status)?);
        Ok(())
    }

    /// Makes `status`, a JSON object, the whole status: what it leaves out is removed. If the event
    /// also [sets a condition](Self::set_condition), before or after, the conditions go with it.
    pub fn replace_status(&mut self, status: impl Serialize) -> Result<()> {
        self.current_event("a status")?;
        self.status.replace(fields_of(&status)?);
        Ok(())
    }

    /// As [`replace_status`](Self::replace_status), for any object in the view. It is sent at once.
    pub fn replace_status_of(
        &mut self,
        watch: &str,
        key: &str,
        status: impl Serialize,
    ) -> Result<()> {
        imports::replace_status(watch, key, &to_json(&status)?)
    }

    /// Sets one of `status.conditions`, and keeps the others. `status` is a `bool`, or `None` for
    /// `Unknown`. `lastTransitionTime` moves only if that changes, and `observedGeneration` is the
    /// generation of the object as it was delivered.
    pub fn set_condition(
        &mut self,
        r#type: &str,
        status: impl Into<Option<bool>>,
        reason: &str,
        message: impl Display,
    ) -> Result<()> {
        let event = self.current_event("a condition")?;
        // The list is replaced whole, so the conditions that the plugin cannot see would be lost.
        if !self.pipeline().shows_conditions(&event.watch) {
            let message = "to set a condition, add `status.conditions` to the watch's fields";
            return Err(Error::reject(message));
        }
        let object: Conditioned = decode::plain(event.change.object())?;
        let status = match status.into() {
            Some(true) => "True",
            Some(false) => "False",
            None => "Unknown",
        };
        // The view may have newer conditions than the event.
        let in_view: Option<Conditioned> = self.get(&event.watch, &event.key)?;
        let present = &in_view.as_ref().unwrap_or(&object).status["conditions"];
        let mut before = present.as_array().into_iter().flatten();
        let unchanged = before.find(|it| it["type"] == r#type && it["status"] == status);
        let since = unchanged.and_then(|condition| condition["lastTransitionTime"].as_str());
        let mut condition = json!({
            "type": r#type,
            "status": status,
            "reason": reason,
            "message": message.to_string(),
            "lastTransitionTime": since.map_or_else(|| self.now().to_string(), str::to_owned),
        });
        if let Some(generation) = object.metadata.generation {
            condition["observedGeneration"] = generation.into();
        }
        let present = present.as_array().cloned().unwrap_or_default();
        self.status.set_condition(condition, present);
        Ok(())
    }

    pub(crate) fn send_status(&mut self) -> Result<()> {
        let (watch, key) = (self.watch(), self.key());
        unless_gone(match std::mem::take(&mut self.status).into_write() {
            Some(StatusWrite::Merge(status)) => self.patch(watch, key, json!({ "status": status })),
            Some(StatusWrite::Replace(status)) => self.replace_status_of(watch, key, status),
            None => Ok(()),
        })
    }
}

fn fields_of(status: &impl Serialize) -> Result<Map<String, Value>> {
    match to_value(status)? {
        Value::Object(fields) => Ok(fields),
        _ => Err(Error::reject("a status must be a JSON object")),
    }
}
