//! Patching, on the API server, an object that the pipeline watches: which part goes to which URL.

use serde_json::Value;
use serde_json::value::RawValue;

use super::conditional::Delivery;
use super::owner_rights::has_owners;
use super::server::{Failed, Server};
use super::{Left, Patch, Target, reach, statuses, tree};
use crate::effect::Refusal;
use crate::engine::pipeline::Answer;

impl Server {
    /// An SDK puts `observedGeneration` into each condition, and some kinds have no such field. Only the
    /// server knows which.
    pub(super) async fn patch_watched(
        &self,
        target: &Target,
        patch: &Patch,
    ) -> Result<Left, Failed> {
        // An apply without one could create the object.
        if patch.is_apply() && patch.uid().is_none() {
            let name = &target.name;
            let message = format!("{name} has no UID in the input, which an apply needs");
            return Err((Refusal::invalid(message), Answer::Served));
        }
        let mut confined;
        let mut patch = patch;
        if has_owners(&patch.changes) {
            confined = patch.clone();
            let checked = self
                .owner_rights
                .confine(target, &mut confined.changes)
                .await;
            checked.map_err(|error| self.failed("patch", target, &error))?;
            patch = &confined;
        }
        if !self.statuses.has_plain_conditions(&target.resource) {
            match self.patch_in_parts(target, patch).await {
                Err((refusal, _)) if statuses::is_for_generation_of_condition(&refusal.message) => {
                    self.statuses.note_plain_conditions(&target.resource);
                }
                patched => return patched,
            }
        }
        match statuses::with_plain_conditions(patch) {
            Some(plain) => self.patch_in_parts(target, &plain).await,
            None => Ok(Left::Unchanged),
        }
    }

    async fn patch_in_parts(&self, target: &Target, patch: &Patch) -> Result<Left, Failed> {
        let resource = &target.resource;
        let mut has_status_part = false;
        if patch.changes.get("status").is_some() {
            let asked = self.statuses.has_subresource(&self.cluster, resource).await;
            has_status_part = asked.map_err(|error| self.failed("patch", target, &error))?;
            if !has_status_part && statuses::only_follows_generation(patch) {
                self.statuses
                    .warn_of_missing_subresource(&self.pipeline, resource);
                return Ok(Left::Unchanged);
            }
        }
        let patched = if !has_status_part {
            self.send_part(target, patch, None, None).await
        } else if patch.changes.as_object().is_some_and(|it| it.len() == 1) {
            self.send_part(target, patch, Some("status"), None).await
        } else {
            let (rest, status) = patch.split_off_status();
            let left = tree(&self.send_part(target, &rest, None, None).await?);
            self.send_part(target, &status, Some("status"), Some(&left))
                .await
        };
        patched.map(Left::Object)
    }

    /// `live` is the whole object, if the server has just answered with it.
    async fn send_part(
        &self,
        target: &Target,
        patch: &Patch,
        subresource: Option<&'static str>,
        live: Option<&Value>,
    ) -> Result<Box<RawValue>, Failed> {
        let delivery = Delivery {
            server: self,
            target,
            patch,
            subresource,
        };
        reach::check(&delivery).await?;
        if let Some(live) = live {
            delivery.check(live)?;
        }
        // The cache does not say who has set a list, so for a hidden one the object must be read.
        let seen = patch.hidden_lists.is_empty().then_some(&patch.seen);
        delivery.send(live.or(seen)).await
    }
}
