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
use tracing::warn;

use super::context::{Context, address_of};
use super::kubeconfig::Kubeconfig;
use super::login::{IMPERSONATE_USER, Login};
use crate::base::{headers, task, text};
use crate::cluster::ApiError;
use crate::model::Tenant;

/// How long credentials are used before files are read again, or kube is asked for its token.
const RENEW_AFTER: Duration = Duration::from_secs(10);
/// How long a login may take, which leaves a person time to answer a credential plugin.
const LOGIN_TIME: Duration = Duration::from_secs(180);
/// A login that takes longer than this is logged.
const QUICK_LOGIN_TIME: Duration = Duration::from_secs(3);

/// kube cannot end a credential plugin, so one that hangs is left behind. Each time in a row that this
/// happens, the next gets twice as long, so that few pile up.
async fn in_time<T>(
    login: impl Future<Output = Result<T, String>>,
    hangs: &mut u32,
) -> Result<T, String> {
    let limit = LOGIN_TIME * 2_u32.saturating_pow(*hangs);
    let mut login = std::pin::pin!(timeout(limit, login));
    let ended = match timeout(QUICK_LOGIN_TIME, &mut login).await {
        Ok(ended) => ended,
        Err(_) => {
            warn!(
                "waiting for the cluster's credentials; a credential plugin can prompt only in a terminal"
            );
            login.await
        }
    };
    *hangs = if ended.is_ok() { 0 } else { *hangs + 1 };
    ended.map_err(|_| format!("the credential plugin did not answer within {limit:?}"))?
}

/// A login, with the value of `Authorization` that it gave.
struct Credentials {
    login: Login,
    authorization: Option<HeaderValue>,
    since: Instant,
    was_refused: AtomicBool,
}

impl Credentials {
    fn new(login: Login, authorization: Option<HeaderValue>) -> Arc<Self> {
        Arc::new(Self {
            login,
            authorization,
            since: Instant::now(),
            was_refused: AtomicBool::new(false),
        })
    }

    /// `log_in` may block.
    async fn get(
        log_in: impl FnOnce() -> Result<Login, String> + Send + 'static,
    ) -> Result<Arc<Self>, String> {
        let login = task::blocking(log_in).await?;
        let authorization = login.authorization().await?;
        Ok(Self::new(login, authorization))
    }

    fn are_spent(&self) -> bool {
        let has_come = |end| end <= Timestamp::now();
        self.was_refused.load(Ordering::Relaxed) || self.login.valid_until.is_some_and(has_come)
    }

    async fn renewed(&self, context: Arc<Context>) -> Result<Arc<Self>, String> {
        let (login, are_spent) = (self.login.clone(), self.are_spent());
        let user = &self.login.config.auth_info;
        let renewed = match (&user.auth_provider, &user.exec) {
            (None, None) => Self::get(move || Login::new(&context, Some(&login))).await,
            (None, Some(_)) if are_spent => Self::get(move || Login::new(&context, None)).await,
            // A provider's login is never made anew, since it alone has the latest refresh token.
            _ => Self::get(move || Ok(login)).await,
        };
        match renewed {
            // A file may be half written, or a plugin's server away. The old ones may still be taken.
            Err(_) if !are_spent => Ok(Self::new(self.login.clone(), self.authorization.clone())),
            renewed => renewed,
        }
    }
}

struct Current {
    credentials: Arc<Credentials>,
    /// How many renewals in a row have run out of time.
    hangs: u32,
}

pub struct Session {
    context: Arc<Context>,
    /// Locked for the whole of a renewal, so that many requests run a plugin once.
    current: Arc<Mutex<Current>>,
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
        let first = context.clone();
        let credentials = Credentials::get(move || Login::new(&first, None));
        let credentials = in_time(credentials, &mut 0).await.map_err(unusable)?;
        let config = &credentials.login.config;
        let authorities = config.root_cert.iter().flatten();
        Ok(Self {
            context,
            patience,
            address: address_of(&config.cluster_url),
            namespace: config.default_namespace.clone(),
            authorities: authorities.map(|it| sha256(it)).collect(),
            current: Arc::new(Mutex::new(Current {
                credentials,
                hangs: 0,
            })),
        })
    }

    /// A client whose requests all go through this session. Call it inside the async runtime.
    pub fn client(self: Arc<Self>, tenant: Option<Arc<Tenant>>) -> kube::Client {
        let namespace = self.namespace.clone();
        let send = move |request: Request<kube::client::Body>| {
            let (session, tenant) = (self.clone(), tenant.clone());
            async move {
                let (head, body) = request.into_parts();
                let body = body.collect_bytes().await;
                let body = body.map_err(|error| ApiError::Transport(error.to_string()))?;
                let request = Request::from_parts(head, body.into());
                session.send(request, tenant.as_deref()).await
            }
        };
        kube::Client::new(tower::service_fn(send), namespace)
    }

    /// Sends it as `tenant`, or with none as the host.
    ///
    /// A 401 is how we learn that a token or a certificate was replaced. The server has done
    /// nothing then, so the request is sent once more, with a new login.
    pub async fn send(
        &self,
        mut request: Request<Full<Bytes>>,
        tenant: Option<&Tenant>,
    ) -> Result<Response<Incoming>, ApiError> {
        if let Some(tenant) = tenant {
            // The server adds the groups of a ServiceAccount by itself.
            let user = HeaderValue::try_from(tenant.user());
            let user = user.map_err(|error| ApiError::Transport(error.to_string()))?;
            request.headers_mut().insert(IMPERSONATE_USER, user);
        }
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
        let credentials = timeout(self.patience, self.credentials())
            .await
            .unwrap_or_else(|_| Err("the credential plugin has not answered yet".to_owned()))
            .map_err(|why| ApiError::Transport(format!("cannot renew the credentials: {why}")))?;
        if let Some(value) = &credentials.authorization {
            request.headers_mut().insert(AUTHORIZATION, value.clone());
        }
        let sending = credentials.login.connections.clone().oneshot(request);
        let response = timeout(self.patience, sending)
            .await
            .map_err(|_| ApiError::silent_for(self.patience))?
            .map_err(|error| self.transport_error(&*error))?;
        if response.status() == StatusCode::UNAUTHORIZED {
            credentials.was_refused.store(true, Ordering::Relaxed);
        }
        Ok(response)
    }

    /// Renews them first if that is due.
    async fn credentials(&self) -> Result<Arc<Credentials>, String> {
        let mut current = self.current.clone().lock_owned().await;
        let old = current.credentials.clone();
        if !old.are_spent() && old.since.elapsed() < RENEW_AFTER {
            return Ok(old);
        }
        let context = self.context.clone();
        // A task of its own, so that a slow plugin can finish although this request gives up.
        let renewal = tokio::spawn(async move {
            current.credentials = in_time(old.renewed(context), &mut current.hangs).await?;
            Ok(current.credentials.clone())
        });
        renewal.await.unwrap_or_else(|error| Err(error.to_string()))
    }

    fn transport_error(&self, error: &dyn std::error::Error) -> ApiError {
        let why = text::chain(error);
        ApiError::Transport(match &self.context.proxy {
            Some(proxy) => format!("{why} (through the proxy {})", proxy.address),
            None => why,
        })
    }
}
