//! Requests to the API server, each with a deadline.

use std::time::Duration;

use anyhow::anyhow;
use http::Method;
use serde::de::DeserializeOwned;

use super::body::Body;
use super::{ApiError, Kubeconfig};
use crate::base::http_client::{USER_AGENT, retry_after};

#[derive(Clone)]
pub struct Cluster {
    client: kube::Client,
    /// That of the kubeconfig's context, or of the Pod.
    pub namespace: String,
    /// How long the server may be silent in a request.
    pub timeout: Duration,
}

impl Cluster {
    /// Reads the credentials, and sends nothing yet.
    pub async fn connect(kubeconfig: &Kubeconfig, timeout: Duration) -> anyhow::Result<Self> {
        let mut config = kubeconfig.load().await?;
        // Deadlines and retries are ours.
        config.read_timeout = None;
        config.default_retry = false;
        let namespace = config.default_namespace.clone();
        let client = kube::Client::try_from(config).map_err(|error| {
            anyhow!("cannot set up the client: {}", ApiError::of_client(&error))
        })?;
        Ok(Self {
            client,
            namespace,
            timeout,
        })
    }

    /// Returns the body of a successful response, which may then be silent for `longest_silence`.
    async fn send(
        &self,
        method: Method,
        path: &str,
        content: Option<(&str, Vec<u8>)>,
        longest_silence: Duration,
    ) -> Result<Body, ApiError> {
        let request = http::Request::builder()
            .method(method)
            .uri(path)
            .header("accept", "application/json")
            .header("user-agent", USER_AGENT);
        let request = match content {
            Some((content_type, bytes)) => request
                .header("content-type", content_type)
                .body(bytes.into()),
            None => request.body(kube::client::Body::empty()),
        };
        let request = request.map_err(|error| ApiError::Transport(error.to_string()))?;
        let response = tokio::time::timeout(self.timeout, self.client.send(request))
            .await
            .map_err(|_| ApiError::silent_for(self.timeout))?
            .map_err(|error| ApiError::of_client(&error))?;
        let (head, frames) = response.into_parts();
        if head.status.is_success() {
            return Ok(Body::new(frames, longest_silence));
        }
        let status = Body::new(frames, self.timeout)
            .collect()
            .await
            .unwrap_or_default();
        Err(ApiError::from_status(
            &status,
            head.status.as_u16(),
            retry_after(&head.headers),
        ))
    }

    pub(super) async fn stream(
        &self,
        path: &str,
        longest_silence: Duration,
    ) -> Result<Body, ApiError> {
        self.send(Method::GET, path, None, longest_silence).await
    }

    /// `content` is a content type and the body.
    pub async fn request<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        content: Option<(&str, Vec<u8>)>,
    ) -> Result<T, ApiError> {
        let body = self.send(method, path, content, self.timeout).await?;
        serde_json::from_slice(&body.collect().await?).map_err(|_| {
            ApiError::Transport("the server's answer is not the JSON that was expected".to_owned())
        })
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, ApiError> {
        self.request(Method::GET, path, None).await
    }
}
