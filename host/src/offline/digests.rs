//! A recording has digests in place of the values of Secrets. A pipeline that is granted the values
//! would take the digests for them.

use anyhow::bail;
use serde_json::Value;

use super::input::Input;
use crate::base::text;
use crate::engine::RunMode;
use crate::model::secret::find_digest;
use crate::plan::Plan;

/// Fails if the pipeline would be shown a digest as a value, and could write, send or apply it.
pub fn check_no_digest_as_value(plan: &Plan, input: &Input, mode: RunMode) -> anyhow::Result<()> {
    let allow = &plan.spec().config.allow;
    let writes = mode.writes_files() && allow.dir.is_some();
    let sends = mode.sends_requests() && allow.may_send();
    if !plan.grants.sees_secret_values() || !(writes || sends) {
        return Ok(());
    }
    let feeds = plan.caches.iter().flat_map(|cache| &cache.feeds);
    let feeds = Vec::from_iter(feeds.filter(|feed| feed.resource.is_secret()));
    let is_watched = |object: &Value| feeds.iter().any(|feed| feed.matches(object));
    let mut objects = input.initial().chain(input.events().map(|it| it.object));
    let Some(secret) = objects.find(|it| is_watched(it) && find_digest(it).is_some()) else {
        return Ok(());
    };
    let [namespace, name] = ["namespace", "name"]
        .map(|key| text::message(secret["metadata"][key].as_str().unwrap_or_default()));
    bail!(
        "the Secret {namespace}/{name} of the input has digests in place of its values, as in a recording, and pipeline {:?} would write or send them as the values\n\
         help: give --dry-run, or input with the real values, such as that of `kubectl get secrets -o json`",
        plan.name()
    )
}
