//! Requests to the API server, each with a deadline.

use std::sync::Arc;
use std::time::Duration;

use http::Method;
use http_body_util::Full;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::OnceCell;
use tokio::time::timeout;

use super::access::Session;
use super::body::Body;
use super::encoding::{JSON, METADATA_IN_JSON};
use super::{ApiError, Kubeconfig, wire};
use crate::base::http_client::{USER_AGENT, retry_after};
use crate::model::projection::protobuf::Release;

#[derive(Clone)]
pub struct Cluster {
    session: Arc<Session>,
    /// How long the server may be silent in a request.
    pub timeout: Duration,
    /// Lists and watches ask for whole objects in JSON, whatever they need.
    pub forces_json: bool,
    release: Arc<OnceCell<Option<Release>>>,
    uid: Arc<OnceCell<Option<String>>>,
}

async fn parse<T: DeserializeOwned>(body: Body) -> Result<T, ApiError> {
    serde_json::from_slice(&body.collect().await?).map_err(|_| {
        ApiError::Transport("the server's answer is not the JSON that was expected".to_owned())
    })
}

impl Cluster {
    /// Reads the credentials, and sends nothing yet.
    pub async fn connect(kubeconfig: &Kubeconfig, timeout: Duration) -> anyhow::Result<Self> {
        Ok(Self {
            session: Arc::new(Session::open(kubeconfig).await?),
            timeout,
            forces_json: false,
            release: Arc::default(),
            uid: Arc::default(),
        })
    }

    /// That of the kubeconfig's context, or of the Pod.
    pub fn namespace(&self) -> &str {
        self.session.namespace()
    }

    /// The server's URL, without any credentials.
    pub fn address(&self) -> &str {
        self.session.address()
    }

    /// The SHA-256 of each CA certificate that the kubeconfig or the Pod gives.
    pub fn authorities(&self) -> &[[u8; 32]] {
        &self.session.authorities
    }

    /// The UID of the namespace kube-system, which stands for the cluster's own. `None` if the host may
    /// not read it. The server is asked until it has answered once.
    pub async fn uid(&self) -> Result<Option<String>, ApiError> {
        let ask = || async {
            match self.get::<Value>("/api/v1/namespaces/kube-system").await {
                Ok(namespace) => Ok(namespace["metadata"]["uid"].as_str().map(str::to_owned)),
                Err(error) if matches!(error.code(), Some(403 | 404)) => Ok(None),
                Err(error) => Err(error),
            }
        };
        self.uid.get_or_try_init(ask).await.cloned()
    }

    /// Returns the body of a successful response, which may then be silent for `longest_silence`.
    async fn send(
        &self,
        method: Method,
        path: &str,
        accept: &str,
        content: Option<(&str, Vec<u8>)>,
        longest_silence: Duration,
    ) -> Result<Body, ApiError> {
        let request = http::Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.address()))
            .header("accept", accept)
            .header("user-agent", USER_AGENT);
        let request = match content {
            Some((content_type, bytes)) => request
                .header("content-type", content_type)
                .body(Full::from(bytes)),
            None => request.body(Full::default()),
        };
        let request = request.map_err(|error| ApiError::Transport(error.to_string()))?;
        let response = self.session.send(request, self.timeout).await?;
        if response.status().is_success() {
            return Ok(Body::new(response, longest_silence));
        }
        let (code, wait) = (response.status().as_u16(), retry_after(response.headers()));
        let body = Body::new(response, self.timeout);
        let is_protobuf = body.is_protobuf;
        let mut status = body.collect().await.unwrap_or_default();
        if is_protobuf {
            status = wire::protobuf::status_json(&status).unwrap_or_default();
        }
        Err(ApiError::from_status(&status, code, wait))
    }

    pub(super) async fn stream(
        &self,
        path: &str,
        accept: &str,
        longest_silence: Duration,
    ) -> Result<Body, ApiError> {
        self.send(Method::GET, path, accept, None, longest_silence)
            .await
    }

    /// Asks the server for its version, unless it has answered that before. It fails only if the server
    /// cannot be reached.
    pub(super) async fn learn_release(&self) -> Result<(), ApiError> {
        // Callers take turns until one has an answer, so each needs a deadline of its own. It is
        // that of a request's three waits together: for credentials, the head and the body.
        let patience = 3 * self.timeout;
        let learnt = timeout(
            patience,
            self.release.get_or_try_init(|| self.ask_release()),
        )
        .await;
        match learnt.map_err(|_| ApiError::silent_for(patience))? {
            // The request that follows meets the same trouble, if it is more than this path's.
            Ok(_) | Err(ApiError::Status { .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }

    async fn ask_release(&self) -> Result<Option<Release>, ApiError> {
        let body = match self.stream("/version", JSON, self.timeout).await {
            Err(error) if matches!(error.code(), Some(403 | 404)) => return Ok(None),
            answer => answer?.collect().await?,
        };
        let version: Value = serde_json::from_slice(&body).unwrap_or_default();
        // Some providers add to the number, as in `34+`.
        let minor = version["minor"].as_str().map(|it| it.trim_end_matches('+'));
        Ok(minor.and_then(|minor| minor.parse().ok()).map(Release))
    }

    /// The server's version, if it has told that.
    pub(super) fn release(&self) -> Option<Release> {
        self.release.get().copied().flatten()
    }

    /// `content` is a content type and the body.
    pub async fn request<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        content: Option<(&str, Vec<u8>)>,
    ) -> Result<T, ApiError> {
        parse(self.send(method, path, JSON, content, self.timeout).await?).await
    }

    /// Lists the objects at `path`, with only their `metadata`.
    pub(super) async fn list_metadata<T: DeserializeOwned>(
        &self,
        path: &str,
    ) -> Result<T, ApiError> {
        parse(self.stream(path, METADATA_IN_JSON, self.timeout).await?).await
    }

    /// A client of the `kube` crate that has this one's credentials and connections. Call it inside the
    /// async runtime.
    pub fn kube_client(&self) -> kube::Client {
        let cluster = self.clone();
        let send = move |request: http::Request<kube::client::Body>| {
            let cluster = cluster.clone();
            async move {
                let (mut head, body) = request.into_parts();
                head.uri = format!("{}{}", cluster.address(), head.uri).parse()?;
                head.headers.insert("user-agent", USER_AGENT.parse()?);
                let body = Full::from(body.collect_bytes().await?);
                let request = http::Request::from_parts(head, body);
                let response = cluster.session.send(request, cluster.timeout).await;
                response.map_err(|error| tower::BoxError::from(error.to_string()))
            }
        };
        kube::Client::new(tower::service_fn(send), self.namespace())
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, ApiError> {
        self.request(Method::GET, path, None).await
    }
}
