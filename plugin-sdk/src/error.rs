use std::fmt;
use std::time::Duration;

/// A result whose error is this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an event, a flush or `init` failed, and whether another try may help.
///
/// `?` on any standard error means *retry*. An error from the host means *reject* if its
/// [code](Error::code) is `denied`, `invalid`, `conflict`, `rejected` or `limit`, and otherwise
/// (`unavailable`, `gone`, `exists`) *retry*. The message is logged, so keep secrets out of it.
///
/// In a plugin that [reconciles](crate::Watches::reconciles), every error from the host means *retry*:
/// what refuses a write today, such as a policy or a quota, can pass with no change to the object.
///
/// ```
/// use informlet_sdk::prelude::*;
///
/// fn port(text: &str) -> Result<u16> {
///     text.parse().map_err(|_| Error::reject("the port is not a number"))
/// }
/// assert!(port("http").unwrap_err().is_rejection());
/// ```
#[derive(Debug, Clone)]
pub struct Error {
    pub(crate) message: String,
    pub(crate) next: Next,
    code: Option<String>,
    pub(crate) status: Option<u16>,
}

/// What the host does next with an event that failed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Next {
    /// Tries again with back-off, and no sooner than the delay if there is one.
    Retry(Option<Duration>),
    /// Makes the event a dead letter.
    Reject,
}

impl Error {
    /// A failure that may pass. The event is tried again, with back-off.
    pub fn retry(message: impl fmt::Display) -> Self {
        Self::new(message.to_string(), Next::Retry(None))
    }

    /// As [`retry`](Self::retry), but no sooner than `delay`.
    pub fn retry_after(delay: Duration, message: impl fmt::Display) -> Self {
        Self::new(message.to_string(), Next::Retry(Some(delay)))
    }

    /// A failure that waiting will not mend. The event is a dead letter until its object changes.
    pub fn reject(message: impl fmt::Display) -> Self {
        Self::new(message.to_string(), Next::Reject)
    }

    /// Puts `what: ` before the message.
    #[must_use]
    pub fn context(mut self, what: impl fmt::Display) -> Self {
        self.message = format!("{what}: {}", self.message);
        self
    }

    /// The host's code, such as `conflict`, if this error came from the host.
    pub fn code(&self) -> Option<&str> {
        self.code.as_deref()
    }

    /// The HTTP status, if this error is a server's answer to [`send`](crate::Context::send).
    pub fn status(&self) -> Option<u16> {
        self.status
    }

    /// Whether the event becomes a dead letter at once, instead of being retried. A plugin that
    /// reconciles is retried anyway if the error has a [code](Self::code).
    pub fn is_rejection(&self) -> bool {
        self.next == Next::Reject
    }

    pub(crate) fn from_host(code: &str, message: impl Into<String>) -> Self {
        let next = match code {
            "denied" | "invalid" | "conflict" | "rejected" | "limit" => Next::Reject,
            _ => Next::Retry(None),
        };
        Self {
            code: Some(code.to_owned()),
            ..Self::new(message.into(), next)
        }
    }

    /// The error as a plugin that reconciles passes it on.
    pub(crate) fn retried_if_from_host(mut self) -> Self {
        if self.code.is_some() && self.is_rejection() {
            self.next = Next::Retry(None);
        }
        self
    }

    fn new(message: String, next: Next) -> Self {
        Self {
            message,
            next,
            code: None,
            status: None,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

// `Error` cannot itself be a `std::error::Error`: this impl would then overlap with the standard
// `From<T> for T`.
impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        let mut message = error.to_string();
        for source in std::iter::successors(error.source(), |source| source.source()) {
            message = format!("{message}: {source}");
        }
        Self::new(message, Next::Retry(None))
    }
}
