//! Why an effect was refused or failed.

use serde::de::DeserializeOwned;

/// `failure` in the WIT, which says what each code means to a plugin.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub code: &'static str,
    pub message: String,
}

impl Refusal {
    fn new(code: &'static str, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { code, message }
    }

    pub fn denied(message: impl Into<String>) -> Self {
        Self::new("denied", message)
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new("invalid", message)
    }

    pub fn limit(message: impl Into<String>) -> Self {
        Self::new("limit", message)
    }

    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new("conflict", message)
    }

    pub fn exists(message: impl Into<String>) -> Self {
        Self::new("exists", message)
    }

    pub fn gone(message: impl Into<String>) -> Self {
        Self::new("gone", message)
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new("unavailable", message)
    }

    pub fn is_unavailable(&self) -> bool {
        self.code == "unavailable"
    }

    pub fn rejected(message: impl Into<String>) -> Self {
        Self::new("rejected", message)
    }
}

/// Reads the `options` of an import. Unknown keys are refused, so that a later host can give them
/// a meaning.
pub(super) fn parse_options<T: DeserializeOwned + Default>(
    json: Option<&str>,
) -> Result<T, Refusal> {
    let Some(json) = json else {
        return Ok(T::default());
    };
    serde_json::from_str(json).map_err(|error| Refusal::invalid(format!("bad options: {error}")))
}

/// For an import that has no options yet.
#[derive(Default, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NoOptions {}
