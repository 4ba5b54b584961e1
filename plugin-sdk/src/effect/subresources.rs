use std::fmt::Display;

use serde::Serialize;
use serde_json::json;

use super::{to_json, to_value};
use crate::{Context, Result, imports};

/// Writes to the subresources of objects in the pipeline's own view. Each needs
/// [`Grant::Subresources`](crate::Grant::Subresources), for that kind and that subresource.
impl Context<'_> {
    /// Evicts a Pod, through `eviction`. While a disruption budget refuses, this fails with the code
    /// `unavailable`. A Pod that has just been deleted is fine.
    pub fn evict(&mut self, watch: &str, key: &str) -> Result<()> {
        self.subresource(watch, key, "eviction", json!({}))
    }

    /// Sets the replicas of a Deployment, or of anything else that has the subresource `scale`.
    pub fn scale(&mut self, watch: &str, key: &str, replicas: u32) -> Result<()> {
        self.subresource(watch, key, "scale", json!({ "replicas": replicas }))
    }

    /// Approves a CertificateSigningRequest, through `approval`. `reason` is one word.
    pub fn approve(
        &mut self,
        watch: &str,
        key: &str,
        reason: &str,
        message: impl Display,
    ) -> Result<()> {
        let body = json!({ "type": "Approved", "reason": reason, "message": message.to_string() });
        self.subresource(watch, key, "approval", body)
    }

    /// Denies a CertificateSigningRequest, through `approval`. `reason` is one word.
    pub fn deny(
        &mut self,
        watch: &str,
        key: &str,
        reason: &str,
        message: impl Display,
    ) -> Result<()> {
        let body = json!({ "type": "Denied", "reason": reason, "message": message.to_string() });
        self.subresource(watch, key, "approval", body)
    }

    /// Changes the `resources` of one container of a running Pod, through `resize`.
    ///
    /// ```
    /// # use informlet_sdk::prelude::*;
    /// # fn grow(cx: &mut Context) -> Result<()> {
    /// cx.resize("Pod", "shop/web", "main", json!({ "requests": { "cpu": "500m" } }))
    /// # }
    /// ```
    pub fn resize(
        &mut self,
        watch: &str,
        key: &str,
        container: &str,
        resources: impl Serialize,
    ) -> Result<()> {
        let containers = json!([{ "name": container, "resources": to_value(&resources)? }]);
        self.subresource(watch, key, "resize", json!({ "containers": containers }))
    }

    /// Any of the above, with the `body` that the plugin contract gives for `name`. It serves for an
    /// eviction with a grace period, or a resize of several containers at once.
    pub fn subresource(
        &mut self,
        watch: &str,
        key: &str,
        name: &str,
        body: impl Serialize,
    ) -> Result<()> {
        imports::subresource(watch, key, name, &to_json(&body)?)
    }
}
