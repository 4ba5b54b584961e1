//! The client for every request that does not go to the API server.
//!
//! A request goes only where its URL says: no proxy is used, and no redirect is followed. A URL may
//! be a credential, so no error holds any part of it.

use std::error::Error as _;
use std::sync::LazyLock;
use std::time::Duration;

use http::{HeaderMap, StatusCode};
pub use reqwest::Request;

use super::tls::{self, Trust};
use super::{limits, text};

pub const USER_AGENT: &str = concat!("informlet/", env!("CARGO_PKG_VERSION"));
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

static CLIENT: LazyLock<reqwest::Client> = LazyLock::new(|| {
    // A machine that has no CA roots can still speak plain HTTP.
    let tls = tls::client_config(&Trust::Machine, None).expect("there is no identity to refuse");
    reqwest::Client::builder()
        .tls_backend_preconfigured(tls)
        .user_agent(USER_AGENT)
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .build()
        .expect("reqwest takes the settings of the rustls that it is linked with")
});

pub struct Response {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

#[derive(Debug)]
pub enum Error {
    /// There was no answer, or it broke off.
    Failed(String),
    TimedOut,
    TooLarge {
        status: StatusCode,
        limit: usize,
    },
}

impl std::error::Error for Error {}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Failed(why) => write!(f, "the request failed: {why}"),
            Self::TimedOut => write!(
                f,
                "the request timed out after {:.0?}",
                limits::REQUEST_TIME
            ),
            Self::TooLarge { status, limit } => {
                let limit = text::size(*limit);
                write!(f, "the response ({status}) is over the limit of {limit}")
            }
        }
    }
}

/// Sends `request`, and reads a response of at most `body_limit` bytes.
pub async fn send(request: Request, body_limit: usize) -> Result<Response, Error> {
    tokio::time::timeout(limits::REQUEST_TIME, exchange(request, body_limit))
        .await
        .unwrap_or(Err(Error::TimedOut))
}

async fn exchange(request: Request, body_limit: usize) -> Result<Response, Error> {
    let host = request.url().host_str().unwrap_or_default().to_owned();
    let failed = |error: reqwest::Error| {
        let error = error.without_url();
        // reqwest's own words, such as "error sending request", add nothing to those of the cause.
        let cause = error.source().unwrap_or(&error);
        // An error about a certificate names the host.
        Error::Failed(text::chain(cause).replace(&host, "the host"))
    };
    let mut response = CLIENT.execute(request).await.map_err(failed)?;
    let status = response.status();
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        body.extend_from_slice(&chunk);
        if body.len() > body_limit {
            return Err(Error::TooLarge {
                status,
                limit: body_limit,
            });
        }
    }
    Ok(Response {
        status,
        headers: std::mem::take(response.headers_mut()),
        body,
    })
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
