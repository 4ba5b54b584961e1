//! Sends requests with a login, and makes a new one when that is old or was refused.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::anyhow;
use bytes::Bytes;
use http::header::{AUTHORIZATION, USER_AGENT};
use http::{HeaderValue, Request, Response, StatusCode};
use http_body_util::Full;
use hyper::body::Incoming;
use jiff::Timestamp;
use tokio::sync::Mutex;
use tokio::time::timeout;
use tower::ServiceExt;

use super::context::{Context, address_of};
use super::kubeconfig::Kubeconfig;
use super::login::Login;
use crate::base::{headers, task, text};
use crate::cluster::ApiError;

/// How long tokens and certificates from files are used before they are read again.
const REREAD_AFTER: Duration = Duration::from_secs(10);
/// How long a renewal may take, which leaves a person time to log in again.
const RENEWAL_TIME: Duration = Duration::from_secs(180);

/// The login that is in use.
struct Current {
    login: Login,
    since: Instant,
    has_failed: AtomicBool,
}

impl Current {
    fn new(login: Login) -> Arc<Self> {
        Arc::new(Self {
            login,
            since: Instant::now(),
            has_failed: AtomicBool::new(false),
        })
    }

    async fn log_in(context: Arc<Context>) -> Result<Arc<Self>, String> {
        task::blocking(move || Login::new(&context).map(Self::new)).await
    }

    /// `self`, or a new login if one is due.
    async fn renewed(self: Arc<Self>, context: Arc<Context>) -> Result<Arc<Self>, String> {
        let user = &self.login.config.auth_info;
        let has_failed = self.has_failed.load(Ordering::Relaxed);
        let has_expired = (self.login.valid_until).is_some_and(|end| end <= Timestamp::now());
        match (&user.auth_provider, &user.exec) {
            (None, Some(_)) if has_failed || has_expired => Self::log_in(context).await,
            // A file may be half written, or have been removed on purpose once it was read.
            (None, None) if has_failed || self.since.elapsed() > REREAD_AFTER => {
                let reread = move || self.login.reread(&context).map_or(self, Self::new);
                Ok(task::blocking(reread).await)
            }
            // A provider's login is never made anew, since it alone has the latest refresh token.
            _ => Ok(self),
        }
    }
}

pub struct Session {
    context: Arc<Context>,
    /// Locked for the whole of a renewal, so that many requests run a plugin once.
    current: Arc<Mutex<Arc<Current>>>,
    /// How long a request waits for its credentials, and again for the head of the response.
    patience: Duration,
    /// The server's URL, without any credentials.
    pub address: String,
    /// That of the kubeconfig's context, or of the Pod.
    pub namespace: String,
    /// The SHA-256 of each CA certificate that the kubeconfig or the Pod gave at the start.
    pub authorities: Vec<[u8; 32]>,
}

fn sha256(bytes: &[u8]) -> [u8; 32] {
    let digest = ring::digest::digest(&ring::digest::SHA256, bytes);
    digest.as_ref().try_into().expect("a SHA-256 has 32 bytes")
}

impl Session {
    /// Reads the credentials, and sends nothing yet.
    pub async fn open(kubeconfig: &Kubeconfig, patience: Duration) -> anyhow::Result<Self> {
        let unusable = |why| anyhow!("cannot use the cluster's credentials: {why}");
        let context = Arc::new(kubeconfig.load()?);
        let current = Current::log_in(context.clone()).await.map_err(unusable)?;
        current.login.authorization().await.map_err(unusable)?;
        let config = &current.login.config;
        let authorities = config.root_cert.iter().flatten();
        Ok(Self {
            context,
            patience,
            address: address_of(&config.cluster_url),
            namespace: config.default_namespace.clone(),
            authorities: authorities.map(|it| sha256(it)).collect(),
            current: Arc::new(Mutex::new(current)),
        })
    }

    /// A client whose requests all go through this session. Call it inside the async runtime.
    pub fn client(self: Arc<Self>) -> kube::Client {
        let namespace = self.namespace.clone();
        let send = move |request| self.clone().send(request);
        kube::Client::new(tower::service_fn(send), namespace)
    }

    /// A 401 is how we learn that a token or a certificate was replaced. The server has done
    /// nothing then, so the request is sent once more, with a new login.
    async fn send(
        self: Arc<Self>,
        request: Request<kube::client::Body>,
    ) -> Result<Response<Incoming>, ApiError> {
        let (head, body) = request.into_parts();
        let body = body.collect_bytes().await?;
        let mut request = Request::from_parts(head, Full::from(body));
        let agent = HeaderValue::from_static(headers::USER_AGENT);
        request.headers_mut().insert(USER_AGENT, agent);
        let response = self.send_once(request.clone()).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            return self.send_once(request).await;
        }
        Ok(response)
    }

    async fn send_once(
        &self,
        mut request: Request<Full<Bytes>>,
    ) -> Result<Response<Incoming>, ApiError> {
        let (current, authorization) = timeout(self.patience, self.credentials())
            .await
            .unwrap_or_else(|_| Err("the credential plugin has not answered yet".to_owned()))
            .map_err(|why| ApiError::Transport(format!("cannot renew the credentials: {why}")))?;
        let header = authorization.map(|value| (AUTHORIZATION, value));
        request.headers_mut().extend(header);
        let sending = current.login.connections.clone().oneshot(request);
        let response = timeout(self.patience, sending)
            .await
            .map_err(|_| ApiError::silent_for(self.patience))?
            .map_err(|error| self.transport_error(&*error))?;
        if response.status() == StatusCode::UNAUTHORIZED {
            current.has_failed.store(true, Ordering::Relaxed);
        }
        Ok(response)
    }

    /// A login that is fit for use, and its value of `Authorization`.
    async fn credentials(&self) -> Result<(Arc<Current>, Option<HeaderValue>), String> {
        let mut current = self.current.clone().lock_owned().await;
        let context = self.context.clone();
        let renewal = async move {
            *current = current.clone().renewed(context).await?;
            let authorization = current.login.authorization().await;
            let has_failed = &current.has_failed;
            has_failed.fetch_or(authorization.is_err(), Ordering::Relaxed);
            Ok((current.clone(), authorization?))
        };
        // A task of its own, so that a slow plugin can finish although this request gives up.
        match tokio::spawn(timeout(RENEWAL_TIME, renewal)).await {
            Ok(Ok(credentials)) => credentials,
            _ => Err(format!("nothing came within {RENEWAL_TIME:?}")),
        }
    }

    fn transport_error(&self, error: &dyn std::error::Error) -> ApiError {
        let why = text::chain(error);
        ApiError::Transport(match &self.context.proxy {
            Some(proxy) => format!("{why} (through the proxy {})", proxy.address),
            None => why,
        })
    }
}
