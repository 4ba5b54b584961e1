//! The connection to the API server: credentials as kubectl finds them, deadlines, and errors that
//! never quote an object.

use std::path::PathBuf;
use std::task::Poll;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use bytes::Bytes;
use http_body_util::BodyExt;
use kube::client::Body;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::{limits, text};

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterArgs {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or in-cluster credentials]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
    /// How long the server may be silent in a list; a watch gets 2.5 times as long
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = crate::config::units::positive_duration)]
    pub request_timeout: Duration,
}

#[derive(Clone, Debug)]
pub enum ApiError {
    Status {
        code: u16,
        message: String,
        retry_after: Option<Duration>,
    },
    /// No answer, or one that broke off or made no sense.
    Transport(String),
}

impl ApiError {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Status { code, .. } => Some(*code),
            Self::Transport(_) => None,
        }
    }

    /// From the JSON of a `Status`. Anything else is not quoted: it may be an object.
    pub fn from_status(json: &[u8], code: u16, retry_after: Option<Duration>) -> Self {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Details {
            retry_after_seconds: Option<u32>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Status {
            code: Option<u16>,
            message: String,
            details: Option<Details>,
        }
        let status: Status = serde_json::from_slice(json).unwrap_or_default();
        let asked = status
            .details
            .and_then(|details| details.retry_after_seconds)
            .map(|seconds| Duration::from_secs(seconds.into()));
        Self::Status {
            code: status.code.unwrap_or(code),
            message: text::message(&status.message),
            retry_after: retry_after.or(asked),
        }
    }
}

impl std::fmt::Display for ApiError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Transport(message) => f.write_str(message),
            Self::Status { code, message, .. } => {
                let reason = http::StatusCode::from_u16(*code)
                    .ok()
                    .and_then(|status| status.canonical_reason());
                write!(
                    f,
                    "{code} {}{}{message}",
                    reason.unwrap_or("from the server"),
                    if message.is_empty() { "" } else { ": " }
                )
            }
        }
    }
}

/// A `Retry-After` header, in seconds or as a date. An hour at most.
pub fn retry_after(headers: &http::HeaderMap) -> Option<Duration> {
    let value = headers
        .get(http::header::RETRY_AFTER)?
        .to_str()
        .ok()?
        .trim();
    let from_date = || {
        let at = jiff::fmt::rfc2822::DateTimeParser::new()
            .parse_timestamp(value)
            .ok()?;
        Duration::try_from(at.duration_since(jiff::Timestamp::now())).ok()
    };
    value
        .parse()
        .map(Duration::from_secs)
        .ok()
        .or_else(from_date)
        .map(|wait| wait.min(Duration::from_secs(3600)))
}

#[derive(Clone)]
pub struct Cluster {
    client: kube::Client,
    pub namespace: String,
    pub timeout: Duration,
}

/// The parser's own message quotes the file, credentials and all.
fn kubeconfig_error(error: KubeconfigError) -> anyhow::Error {
    match error {
        KubeconfigError::Parse(error) => {
            let line = error
                .location()
                .map(|at| format!(" at line {}", at.line()))
                .unwrap_or_default();
            anyhow!("the kubeconfig is not valid{line}")
        }
        other => anyhow!(text::chain(&other)),
    }
}

impl ClusterArgs {
    /// Every file that may be a kubeconfig.
    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
        let listed = Vec::from_iter(std::env::split_paths(&listed));
        let default = std::env::home_dir().map(|home| home.join(".kube/config"));
        self.kubeconfig
            .clone()
            .into_iter()
            .chain(listed)
            .chain(default)
    }

    /// `None` if nothing names a cluster.
    async fn config(&self) -> anyhow::Result<Option<kube::Config>> {
        let from_env = std::env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty());
        let mut paths: Vec<PathBuf> = match (&self.kubeconfig, from_env) {
            (Some(path), _) => vec![path.clone()],
            (None, Some(paths)) => std::env::split_paths(&paths).collect(),
            (None, None) => std::env::home_dir()
                .map(|home| home.join(".kube/config"))
                .into_iter()
                .collect(),
        };
        paths.retain(|path| self.kubeconfig.is_some() || path.exists());
        let mut merged = Kubeconfig::default();
        for path in paths {
            let read = Kubeconfig::read_from(&path).and_then(|next| merged.merge(next));
            merged = read
                .map_err(kubeconfig_error)
                .with_context(|| path.display().to_string())?;
        }
        if merged.contexts.is_empty() && self.context.is_none() {
            let in_cluster =
                std::env::var_os("KUBERNETES_SERVICE_HOST").is_some_and(|host| !host.is_empty());
            return in_cluster
                .then(kube::Config::incluster)
                .transpose()
                .context("cannot use the in-cluster credentials");
        }
        let options = KubeConfigOptions {
            context: self.context.clone(),
            ..KubeConfigOptions::default()
        };
        Ok(Some(
            kube::Config::from_custom_kubeconfig(merged, &options)
                .await
                .map_err(kubeconfig_error)?,
        ))
    }

    pub async fn connect(&self) -> anyhow::Result<Cluster> {
        let Some(mut config) = self.config().await? else {
            bail!(
                "no cluster is configured: there is no kubeconfig, and this is not a Pod\n\
                 help: set KUBECONFIG, read objects from a file with `--from PATH`, or try `informlet demo`"
            );
        };
        // Deadlines and retries are ours.
        (config.read_timeout, config.default_retry) = (None, false);
        let namespace = config.default_namespace.clone();
        let client = kube::Client::try_from(config)
            .map_err(|error| anyhow!("cannot set up the client: {}", client_error(&error)))?;
        Ok(Cluster {
            client,
            namespace,
            timeout: self.request_timeout,
        })
    }
}

fn client_error(error: &kube::Error) -> String {
    match error {
        // Its text has the output of the credential plugin, which may be a token.
        kube::Error::Auth(kube::client::AuthError::AuthExecRun { .. }) => {
            "the kubeconfig's credential plugin failed".to_owned()
        }
        other => text::chain(other),
    }
}

/// How much of a list is read at once, and how long it is left to gather.
const BATCH_BYTES: usize = 120 * 1024;
const GATHER: Duration = Duration::from_millis(2);

/// A response body that may not fall silent for long.
pub struct Stream {
    body: Body,
    silence: Duration,
    ended: bool,
    /// The last batch was all that had arrived.
    ran_dry: bool,
}

impl Stream {
    async fn read(&mut self) -> Result<Option<Bytes>, ApiError> {
        while !self.ended
            && let Some(frame) = self.body.frame().await
        {
            if let Ok(data) = frame
                .map_err(|error| ApiError::Transport(client_error(&error)))?
                .into_data()
            {
                return Ok(Some(data));
            }
        }
        self.ended = true;
        Ok(None)
    }

    pub async fn next(&mut self) -> Result<Option<Bytes>, ApiError> {
        let silence = self.silence;
        tokio::time::timeout(silence, self.read())
            .await
            .map_err(|_| silent(silence))?
    }

    /// The next chunk, if it has arrived already.
    pub async fn next_if_ready(&mut self) -> Option<Result<Option<Bytes>, ApiError>> {
        let mut next = std::pin::pin!(self.read());
        let mut connection_has_run = false;
        std::future::poll_fn(|context| match next.as_mut().poll(context) {
            Poll::Ready(chunk) => Poll::Ready(Some(chunk)),
            Poll::Pending if std::mem::replace(&mut connection_has_run, true) => Poll::Ready(None),
            // The connection is a task of its own, which needs a turn to pass on what it has read.
            Poll::Pending => {
                context.waker().wake_by_ref();
                Poll::Pending
            }
        })
        .await
    }

    /// For a list, which a server writes item by item. Waking for each would cost more than reading
    /// it, so this lets some gather first. The thread must really sleep: waiting on the runtime, it
    /// would still be woken by each packet.
    pub async fn next_batch(&mut self) -> Result<Option<Bytes>, ApiError> {
        if std::mem::take(&mut self.ran_dry) {
            std::thread::sleep(GATHER);
        }
        let first = match self.next().await? {
            Some(chunk) if chunk.len() < BATCH_BYTES / 2 => chunk,
            large_or_none => return Ok(large_or_none),
        };
        let mut batch = Vec::with_capacity(BATCH_BYTES);
        batch.extend_from_slice(&first);
        while batch.len() + 2 * first.len() < BATCH_BYTES && !self.ended && !self.ran_dry {
            match self.next_if_ready().await.transpose()? {
                Some(chunk) => batch.extend_from_slice(&chunk.unwrap_or_default()),
                None => self.ran_dry = true,
            }
        }
        Ok(Some(batch.into()))
    }

    async fn collect(mut self) -> Result<Vec<u8>, ApiError> {
        let mut all = Vec::new();
        while let Some(chunk) = self.next().await? {
            all.extend_from_slice(&chunk);
            if all.len() > limits::OBJECT_BYTES {
                return Err(ApiError::Transport(format!(
                    "the answer is over the limit of {}",
                    text::size(limits::OBJECT_BYTES)
                )));
            }
        }
        Ok(all)
    }
}

fn silent(time: Duration) -> ApiError {
    ApiError::Transport(format!("timed out: the server sent nothing for {time:?}"))
}

impl Cluster {
    async fn open(
        &self,
        method: http::Method,
        path: &str,
        body: Option<(&str, Vec<u8>)>,
        silence: Duration,
    ) -> Result<Stream, ApiError> {
        let mut request = http::Request::builder()
            .method(method)
            .uri(path)
            .header("accept", "application/json");
        request = request.header(
            "user-agent",
            concat!("informlet/", env!("CARGO_PKG_VERSION")),
        );
        let request = match body {
            Some((content_type, body)) => request
                .header("content-type", content_type)
                .body(Body::from(body)),
            None => request.body(Body::empty()),
        };
        let request = request.map_err(|error| ApiError::Transport(error.to_string()))?;
        let response = tokio::time::timeout(self.timeout, self.client.send(request))
            .await
            .map_err(|_| silent(self.timeout))?;
        let (head, body) = response
            .map_err(|error| ApiError::Transport(client_error(&error)))?
            .into_parts();
        if head.status.is_success() {
            return Ok(Stream {
                body,
                silence,
                ended: false,
                ran_dry: false,
            });
        }
        let status = Stream {
            body,
            silence: self.timeout,
            ended: false,
            ran_dry: false,
        }
        .collect()
        .await
        .unwrap_or_default();
        Err(ApiError::from_status(
            &status,
            head.status.as_u16(),
            retry_after(&head.headers),
        ))
    }

    pub async fn stream(&self, path: &str, silence: Duration) -> Result<Stream, ApiError> {
        self.open(http::Method::GET, path, None, silence).await
    }

    /// `body` is a content type and the content.
    pub async fn request<T: DeserializeOwned>(
        &self,
        method: http::Method,
        path: &str,
        body: Option<(&str, Vec<u8>)>,
    ) -> Result<T, ApiError> {
        let answer = self
            .open(method, path, body, self.timeout)
            .await?
            .collect()
            .await?;
        serde_json::from_slice(&answer).map_err(|_| {
            ApiError::Transport("the server's answer is not the JSON that was expected".to_owned())
        })
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, ApiError> {
        self.request(http::Method::GET, path, None).await
    }
}
