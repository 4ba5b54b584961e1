//! Why a request to the API server failed. No message quotes an object or a credential.

use std::time::Duration;

use serde::Deserialize;

use crate::base::headers::LONGEST_RETRY_AFTER;
use crate::base::text;

#[derive(Clone, Debug)]
pub enum ApiError {
    Status {
        code: u16,
        message: String,
        retry_after: Option<Duration>,
        causes: Vec<Cause>,
    },
    /// No answer, or one that broke off or made no sense.
    Transport(String),
}

/// One of the faults that a `Status` lists.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Cause {
    pub reason: String,
    pub field: String,
    pub message: String,
}

/// The server quotes the whole patched object when that does not fit its schema.
fn without_quoted_object(message: &str) -> String {
    let parts = message.split_once(r#"Invalid value: "{"#);
    let parts = parts.and_then(|(before, rest)| Some((before, rest.rsplit_once(r#"}": "#)?.1)));
    match parts {
        Some((before, cause)) => format!("{before}{cause}"),
        None => message.to_owned(),
    }
}

impl ApiError {
    /// Makes a 404 `None`.
    pub(super) fn unless_missing<T>(answer: Result<T, Self>) -> Result<Option<T>, Self> {
        match answer {
            Err(error) if error.code() == Some(404) => Ok(None),
            answer => answer.map(Some),
        }
    }

    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Status { code, .. } => Some(*code),
            Self::Transport(_) => None,
        }
    }

    /// Whether it is an answer with this code, whose message has these `words`.
    pub fn says(&self, wanted: u16, words: &str) -> bool {
        matches!(self, Self::Status { code, message, .. } if *code == wanted && message.contains(words))
    }

    /// Whether its message or a cause's has these `words`.
    pub fn mentions(&self, words: &str) -> bool {
        matches!(self, Self::Status { message, .. } if message.contains(words))
            || self.causes().iter().any(|it| it.message.contains(words))
    }

    pub fn causes(&self) -> &[Cause] {
        match self {
            Self::Status { causes, .. } => causes,
            Self::Transport(_) => &[],
        }
    }

    /// How long the server has asked us to wait, which may be not at all.
    pub fn retry_after(&self) -> Duration {
        match self {
            Self::Status { retry_after, .. } => retry_after.unwrap_or_default(),
            Self::Transport(_) => Duration::ZERO,
        }
    }

    pub(super) fn silent_for(time: Duration) -> Self {
        Self::Transport(format!("timed out: the server sent nothing for {time:?}"))
    }

    /// From the JSON of a `Status`. Anything else is not quoted: it may be an object.
    pub fn from_status(json: &[u8], code: u16, retry_after: Option<Duration>) -> Self {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Details {
            retry_after_seconds: Option<u32>,
            causes: Vec<Cause>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Status {
            code: Option<u16>,
            message: String,
            details: Option<Details>,
        }
        let status: Status = serde_json::from_slice(json).unwrap_or_default();
        let details = status.details.unwrap_or_default();
        let causes = details.causes.into_iter().map(|it| Cause {
            field: text::message(&it.field),
            message: text::message(&it.message),
            reason: it.reason,
        });
        let asked = details
            .retry_after_seconds
            .map(|seconds| Duration::from_secs(seconds.into()).min(LONGEST_RETRY_AFTER));
        Self::Status {
            code: status.code.unwrap_or(code),
            message: text::message(&without_quoted_object(&status.message)),
            retry_after: retry_after.or(asked),
            causes: causes.collect(),
        }
    }
}

/// kube refuses a request that the server would refuse, such as one for an object with no name.
impl From<kube::core::request::Error> for ApiError {
    fn from(error: kube::core::request::Error) -> Self {
        Self::Status {
            code: 400,
            message: error.to_string(),
            retry_after: None,
            causes: Vec::new(),
        }
    }
}

impl std::error::Error for ApiError {}

impl std::fmt::Display for ApiError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Transport(message) => f.write_str(message),
            Self::Status { code, message, .. } => {
                let status = http::StatusCode::from_u16(*code).ok();
                let reason = status.and_then(|status| status.canonical_reason());
                write!(f, "{code} {}", reason.unwrap_or("from the server"))?;
                if !message.is_empty() {
                    write!(f, ": {message}")?;
                }
                Ok(())
            }
        }
    }
}
