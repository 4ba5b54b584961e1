//! Requests to the API server, each with a deadline.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;
use http::header::ACCEPT;
use kube::api::GetParams;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::OnceCell;
use tokio::time::timeout;

use super::access::Session;
use super::body::Body;
use super::encoding::JSON;
use super::{ApiError, Kubeconfig, forbidden, wire};
use crate::base::headers::retry_after;
use crate::base::task;
use crate::model::projection::protobuf::Release;
use crate::model::{Resource, Tenant};

/// A request as kube's builders make it. Its URL is a path and a query.
pub type Request = http::Request<Vec<u8>>;

/// Builds the requests for the objects of one kind, in one namespace or in all.
pub type Objects = kube::core::Request;

pub fn objects_of(resource: &Resource, namespace: Option<&str>) -> Objects {
    Objects::new(resource.path(namespace))
}

#[derive(Clone)]
pub struct Cluster {
    session: Arc<Session>,
    /// Who each request impersonates. Nothing leads from a tenant's `Cluster` back to the host's.
    tenant: Option<Arc<Tenant>>,
    /// How long the server may be silent in a request.
    pub timeout: Duration,
    /// Lists and watches ask for whole objects in JSON, whatever they need.
    pub forces_json: bool,
    release: Arc<OnceCell<Option<Release>>>,
    uid: Arc<OnceCell<Option<String>>>,
}

fn get_request(path: &str) -> Result<Request, ApiError> {
    let request = http::Request::get(path).body(Vec::new());
    request.map_err(|error| ApiError::Transport(error.to_string()))
}

impl Cluster {
    /// Reads the credentials, and sends nothing yet.
    pub async fn connect(kubeconfig: &Kubeconfig, timeout: Duration) -> anyhow::Result<Self> {
        let session = Arc::new(Session::open(kubeconfig, timeout).await?);
        Ok(Self {
            session,
            tenant: None,
            timeout,
            forces_json: false,
            release: Arc::default(),
            uid: Arc::default(),
        })
    }

    /// The same server and connections, where every request impersonates the tenant's ServiceAccount.
    pub fn acting_as(&self, tenant: &Tenant) -> Self {
        Self {
            tenant: Some(Arc::new(tenant.clone())),
            uid: Arc::default(),
            ..self.clone()
        }
    }

    /// For the requests of a pipeline, which may be a tenant's.
    pub fn for_pipeline(&self, tenant: Option<&Tenant>) -> Self {
        tenant.map_or_else(|| self.clone(), |tenant| self.acting_as(tenant))
    }

    /// Who it acts as, if not the host.
    pub fn tenant(&self) -> Option<&Tenant> {
        self.tenant.as_deref()
    }

    /// `; add the rule …`, if this is a tenant's and the server's `message` says that it lacks a right, and
    /// else nothing. If the refused verb is one of `together`, the rule has them all.
    pub fn rule_for(&self, message: &str, together: &[&str]) -> String {
        let rule = self
            .tenant()
            .and_then(|it| forbidden::missing_rule(it, message, together));
        rule.map_or_else(String::new, |rule| format!("; {rule}"))
    }

    /// A client for kube's own helpers. It has no limit on the size of an answer, and its errors quote
    /// that. So only what can hold no Secret may use it. Each starts a task, so keep it, and call this
    /// inside the async runtime.
    pub fn client(&self) -> kube::Client {
        self.session.clone().client(self.tenant.clone())
    }

    /// That of the kubeconfig's context, or of the Pod.
    pub fn namespace(&self) -> &str {
        &self.session.namespace
    }

    /// The server's URL, without any credentials.
    pub fn address(&self) -> &str {
        &self.session.address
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
    pub(super) async fn stream(
        &self,
        mut request: Request,
        accept: &'static str,
        longest_silence: Duration,
    ) -> Result<Body, ApiError> {
        let accept = HeaderValue::from_static(accept);
        request.headers_mut().insert(ACCEPT, accept);
        let request = request.map(Into::into);
        let response = self.session.send(request, self.tenant()).await?;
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
        let mut error = ApiError::from_status(&status, code, wait);
        if let (Some(tenant), ApiError::Status { message, .. }) = (self.tenant(), &mut error) {
            *message = forbidden::for_tenant(tenant, message);
        }
        Err(error)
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
        let request = get_request("/version")?;
        let body = match self.stream(request, JSON, self.timeout).await {
            // The answer is kept for all, and a tenant's refusal says nothing of anyone else's.
            Err(error) if error.code() == Some(403) && self.tenant.is_some() => return Err(error),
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

    /// `accept` must ask for some form of JSON.
    pub(super) async fn request_as<T: DeserializeOwned>(
        &self,
        request: Request,
        accept: &'static str,
    ) -> Result<T, ApiError> {
        let cluster = self.clone();
        let body = task::on_network_thread(async move {
            let body = cluster.stream(request, accept, cluster.timeout).await?;
            body.collect().await
        });
        serde_json::from_slice(&body.await?).map_err(|_| {
            ApiError::Transport("the server's answer is not the JSON that was expected".to_owned())
        })
    }

    pub async fn request<T: DeserializeOwned>(&self, request: Request) -> Result<T, ApiError> {
        self.request_as(request, JSON).await
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, ApiError> {
        self.request(get_request(path)?).await
    }

    /// `None` if there is no such object.
    pub async fn read<T: DeserializeOwned>(
        &self,
        objects: &Objects,
        name: &str,
    ) -> Result<Option<T>, ApiError> {
        let request = objects.get(name, &GetParams::default())?;
        ApiError::unless_missing(self.request(request).await)
    }
}
