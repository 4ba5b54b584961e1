//! `fromSecret`: a value that the Pipeline takes from a Secret in its own namespace.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::model::is_dns_name;

pub(super) const FROM_SECRET: &str = "fromSecret";
const LONGEST_KEY: usize = 253;

/// Takes the value from a Secret in the Pipeline's namespace, which the ServiceAccount informlet-tenant must be
/// able to read. A value of one line loses its line break.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SecretKey {
    /// The Secret's name.
    pub name: String,
    /// The key in the Secret's `data`.
    pub key: String,
}

impl SecretKey {
    /// `written` is what follows `fromSecret`. The name becomes part of a request's path.
    pub(super) fn parse(written: &Value) -> Result<Self, &'static str> {
        let parsed = written.is_object().then(|| Self::deserialize(written).ok());
        let Some(parsed) = parsed.flatten() else {
            return Err(
                "`fromSecret` takes the `name` of a Secret in the Pipeline's namespace, and a `key`",
            );
        };
        if !is_dns_name(&parsed.name) {
            return Err(
                "`fromSecret.name` is not the name of a Secret in the Pipeline's namespace",
            );
        }
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        if !(1..=LONGEST_KEY).contains(&parsed.key.len()) || !parsed.key.chars().all(is_allowed) {
            return Err("`fromSecret.key` is not a key that a Secret can have");
        }
        Ok(parsed)
    }
}
