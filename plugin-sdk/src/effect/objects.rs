use std::fmt::Display;

use serde::Serialize;
use serde_json::json;

use super::to_json;
use crate::{Context, Result, imports};

/// The type of a Kubernetes Event.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum EventType {
    /// All is as it should be.
    Normal,
    /// Something needs attention.
    Warning,
}

/// Writes to objects in the pipeline's own view. One that is not in it, or that has been deleted or
/// replaced meanwhile, fails with the code `gone`.
impl Context<'_> {
    /// A JSON merge patch, in which `null` removes a key. It needs [`Grant::Patch`](crate::Grant::Patch)
    /// for each path that it touches. One that would change nothing is not sent.
    ///
    /// A merge patch replaces a list whole. So one that sets a list fails with the code `unavailable`,
    /// which means retry, if someone else has changed that list since the plugin was shown it.
    ///
    /// ```
    /// # use informlet_sdk::prelude::*;
    /// # fn mark(cx: &mut Context) -> Result<()> {
    /// cx.patch(cx.watch(), cx.key(), json!({ "metadata": { "labels": { "seen": "true" } } }))
    /// # }
    /// ```
    pub fn patch(&mut self, watch: &str, key: &str, patch: impl Serialize) -> Result<()> {
        imports::patch(watch, key, &to_json(&patch)?, None)
    }

    /// As [`patch`](Self::patch), by server-side apply. It merges lists by their keys, and removes
    /// what only the pipeline's last such patch had set. To change a field that another manager has
    /// set fails with the code `conflict`.
    pub fn apply_fields(&mut self, watch: &str, key: &str, fields: impl Serialize) -> Result<()> {
        let options = r#"{"type":"apply"}"#;
        imports::patch(watch, key, &to_json(&fields)?, Some(options))
    }

    /// As [`apply_fields`](Self::apply_fields), but takes the fields from their other managers.
    pub fn force_fields(&mut self, watch: &str, key: &str, fields: impl Serialize) -> Result<()> {
        let options = r#"{"type":"apply","force":true}"#;
        imports::patch(watch, key, &to_json(&fields)?, Some(options))
    }

    /// Deletes the object, whoever made it. It needs [`Grant::Delete`](crate::Grant::Delete).
    ///
    /// If the object has changed since the plugin was shown it, this fails with the code `unavailable`,
    /// and the retry shows the change.
    pub fn delete_watched(&mut self, watch: &str, key: &str) -> Result<()> {
        imports::delete_watched(watch, key, None)
    }

    /// As [`delete_watched`](Self::delete_watched), and tells whether this call has deleted the object.
    /// It has not if that was gone or terminating already.
    pub fn try_delete_watched(&mut self, watch: &str, key: &str) -> Result<bool> {
        match imports::delete_watched(watch, key, Some(r#"{"mustExist":true}"#)) {
            Err(error) if error.code() == Some("gone") => Ok(false),
            deleted => deleted.map(|()| true),
        }
    }

    /// Records a Kubernetes Event about this event's object, unless that is gone. `reason` is one
    /// word, like `Created`. It needs [`Grant::Events`](crate::Grant::Events).
    pub fn event(&mut self, r#type: EventType, reason: &str, message: impl Display) -> Result<()> {
        let event = self.current_event("an Event")?;
        unless_gone(self.event_about(&event.watch, &event.key, r#type, reason, message))
    }

    /// As [`event`](Self::event), about any object in the view.
    pub fn event_about(
        &mut self,
        watch: &str,
        key: &str,
        r#type: EventType,
        reason: &str,
        message: impl Display,
    ) -> Result<()> {
        let event = json!({ "type": r#type, "reason": reason, "message": message.to_string() });
        imports::event(watch, key, &event.to_string())
    }
}

/// There is nothing left to report on an object that is gone, and its `deleted` will follow.
pub(crate) fn unless_gone(result: Result<()>) -> Result<()> {
    match result {
        Err(error) if error.code() == Some("gone") => Ok(()),
        result => result,
    }
}
