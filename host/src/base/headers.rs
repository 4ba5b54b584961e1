//! HTTP headers that requests to any server share.

use std::time::Duration;

use base64::prelude::*;
use http::{HeaderMap, HeaderValue};

pub const USER_AGENT: &str = concat!("informlet/", env!("CARGO_PKG_VERSION"));
pub const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

/// The value of `Authorization` for a user and a password.
pub fn basic_login(user: &str, password: &str) -> HeaderValue {
    let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
    let mut header = HeaderValue::try_from(format!("Basic {encoded}")).expect("it is ASCII");
    header.set_sensitive(true);
    header
}

/// The wait that a `Retry-After` header asks for, in seconds or as a date. An hour at most.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(http::header::RETRY_AFTER)?;
    let value = value.to_str().ok()?.trim();
    let wait = match value.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => {
            let dates = jiff::fmt::rfc2822::DateTimeParser::new();
            let at = dates.parse_timestamp(value).ok()?;
            Duration::try_from(at.duration_since(jiff::Timestamp::now())).ok()?
        }
    };
    Some(wait.min(LONGEST_RETRY_AFTER))
}
