//! Credentials as they are now, and the connections that present them.

use std::io::{ErrorKind, IsTerminal};
use std::sync::Arc;

use base64::prelude::*;
use bytes::Bytes;
use futures_util::future::Either;
use http::header::AUTHORIZATION;
use http::{HeaderValue, Request, Response};
use http_body_util::Full;
use hyper::body::Incoming;
use jiff::Timestamp;
use kube::Config;
use kube::client::{AuthError, ConfigExt};
use kube::config::{AuthInfo, ExecInteractiveMode};
use rustls::client::ResolvesClientCert;
use secrecy::ExposeSecret;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, Layer, ServiceBuilder, ServiceExt};

use super::context::Context;
use crate::base::tls::{Identity, Trust};
use crate::base::transport::{self, Tls};
use crate::base::{task, text};

pub const IMPERSONATE_USER: &str = "impersonate-user";

const UNFIT_TOKEN: &str = "the token has a character that a header cannot hold";

pub type Connections = BoxCloneSyncService<Request<Full<Bytes>>, Response<Incoming>, BoxError>;

#[derive(Clone)]
pub struct Login {
    pub config: Config,
    /// When the certificate that a plugin gave expires.
    pub valid_until: Option<Timestamp>,
    /// They add the server's address and the kubeconfig's impersonation to a request, but no token.
    pub connections: Connections,
    /// What the kubeconfig or the Pod gave for those connections.
    certificates: (Trust, Option<Identity>),
    /// kube's layer, which adds the token and keeps it fresh, around [`echo`].
    authorizer: BoxCloneSyncService<Request<String>, Response<Option<HeaderValue>>, BoxError>,
}

/// Stands in for the server, and answers with the header that it was sent. So a token can be fetched
/// apart from any request, which may not be sent once its caller has given up.
async fn echo(request: Request<String>) -> Result<Response<Option<HeaderValue>>, BoxError> {
    Ok(Response::new(request.headers().get(AUTHORIZATION).cloned()))
}

impl Login {
    /// Reads files and runs any credential plugin, so it blocks. The connections of an `old` login,
    /// which must have no plugin, stay if the certificates are the same.
    pub fn new(context: &Context, old: Option<&Self>) -> Result<Self, String> {
        let mut config = context.config()?;
        read_token(&mut config.auth_info)?;
        if let Some(plugin) = &mut config.auth_info.exec {
            // kube gives a plugin our stdin and stderr together, or neither. What it prints there may be a
            // token, which no log may get, or a prompt, which a person needs even under `Never`.
            let has_person = std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
            plugin.interactive_mode = Some(match has_person {
                true => ExecInteractiveMode::IfAvailable,
                false => ExecInteractiveMode::Never,
            });
        }
        let token_layer = task::catch_panic(|| config.auth_layer()).ok_or(UNFIT_TOKEN)?;
        let token_layer = token_layer.map_err(|error| match error {
            kube::Error::Auth(error) => explain(&config, &error),
            _ => "kube cannot log in with them".to_owned(),
        })?;
        let certificates = (trust_of(&config)?, identity_of(&config.auth_info)?);
        let (mut valid_until, mut issued) = (None, None);
        if config.auth_info.exec.is_some() && token_layer.is_none() {
            valid_until = expiry_of_certificate(&config);
            issued = Some(certificate_of_plugin(&config)?);
        }
        let connections = match old {
            Some(old) if old.certificates == certificates => old.connections.clone(),
            _ => connect(context, &config, &certificates, issued)?,
        };
        let authorizer = ServiceBuilder::new().option_layer(token_layer);
        Ok(Self {
            config,
            valid_until,
            certificates,
            connections,
            authorizer: BoxCloneSyncService::new(authorizer.service_fn(echo)),
        })
    }

    /// The value of `Authorization`. kube first gets a new token if this one is about to expire.
    pub async fn authorization(&self) -> Result<Option<HeaderValue>, String> {
        let answer = self.authorizer.clone().oneshot(Request::default()).await;
        match answer.map(Response::into_body) {
            Ok(Some(value)) if value == "Bearer " => Err(of_plugin(&self.config, "gave no token")),
            Ok(value) => Ok(value),
            Err(error) => {
                let error = error.downcast_ref().unwrap_or(&AuthError::ExecPluginFailed);
                Err(explain(&self.config, error))
            }
        }
    }
}

/// It opens no connection yet. `issued` is the certificate that a credential plugin gave.
fn connect(
    context: &Context,
    config: &Config,
    (trust, identity): &(Trust, Option<Identity>),
    issued: Option<Arc<dyn ResolvesClientCert>>,
) -> Result<Connections, String> {
    // The host's TLS, and not kube's, which refuses the client certificates that MicroK8s issues
    // (X.509 version 1) and a server whose own certificate is the trusted one.
    let mut tls = Tls::new(trust, identity.as_ref(), config.tls_server_name.as_deref())?;
    if let Some(certificate) = issued {
        tls = tls.presenting(certificate);
    }
    let transport = match &context.proxy {
        None => transport::direct(&tls),
        // As in Go, the proxy is verified by the settings of the cluster.
        Some(proxy) => transport::tunnelled(&tls, proxy, &tls),
    };
    let impersonation = config
        .extra_headers_layer()
        .map_err(|_| "`as`, `as-uid`, `as-groups` and `as-user-extra` must be printable ASCII")?;
    let plain = tower::service_fn(move |request: Request<Full<Bytes>>| transport(request));
    let as_configured = impersonation.layer(plain.clone());
    // A tenant's request names its own user, and must not get the groups of the kubeconfig's.
    let send = move |request: Request<Full<Bytes>>| {
        if request.headers().contains_key(IMPERSONATE_USER) {
            Either::Left(plain.clone().oneshot(request))
        } else {
            Either::Right(as_configured.clone().oneshot(request))
        }
    };
    let connections = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .service_fn(send);
    Ok(BoxCloneSyncService::new(
        connections.map_err(BoxError::from),
    ))
}

/// It leaves out the path, since people paste the credential itself there by mistake.
fn unreadable(key: &str, error: &std::io::Error) -> String {
    format!("cannot read the file that `{key}` names: {error}")
}

/// kube would send the line break at the end of a file, and would prefer `token` to `tokenFile`.
fn read_token(user: &mut AuthInfo) -> Result<(), String> {
    if let Some(path) = user.token_file.take() {
        let token = std::fs::read_to_string(path).map_err(|it| unreadable("tokenFile", &it))?;
        if token.trim().is_empty() {
            return Err("the file that `tokenFile` names is empty".to_owned());
        }
        user.token = Some(token.into());
    }
    user.token = user.token.take().map(|it| it.expose_secret().trim().into());
    Ok(())
}

/// The content of a key such as `client-key`, which is given in base64 or as a path.
fn data_or_file(key: &str, data: Option<&str>, path: Option<&str>) -> Result<Vec<u8>, String> {
    match (data, path) {
        (Some(data), _) => BASE64_STANDARD
            .decode(data.replace(['\r', '\n'], ""))
            .map_err(|_| format!("`{key}-data` is not base64")),
        (None, Some(path)) => std::fs::read(path).map_err(|it| unreadable(key, &it)),
        (None, None) => Err(format!("the kubeconfig has no `{key}`")),
    }
}

fn identity_of(user: &AuthInfo) -> Result<Option<Identity>, String> {
    let data = user.client_certificate_data.as_deref();
    let path = user.client_certificate.as_deref();
    if data.is_none() && path.is_none() {
        return Ok(None);
    }
    let key_data = user.client_key_data.as_ref().map(|it| it.expose_secret());
    Ok(Some(Identity {
        certificates: data_or_file("client-certificate", data, path)?,
        key: data_or_file("client-key", key_data, user.client_key.as_deref())?,
    }))
}

fn trust_of(config: &Config) -> Result<Trust, &'static str> {
    Ok(match &config.root_cert {
        _ if config.accept_invalid_certs => Trust::Anyone,
        None => Trust::Machine,
        Some(roots) if roots.is_empty() => {
            return Err("the certificate-authority is not a certificate in PEM");
        }
        Some(roots) => Trust::Certificates(roots.iter().cloned().map(Into::into).collect()),
    })
}

/// kube tells that only of a whole client, for which it runs the plugin again.
fn expiry_of_certificate(config: &Config) -> Option<Timestamp> {
    let mut config = config.clone();
    config.proxy_url = None;
    *kube::Client::try_from(config).ok()?.valid_until()
}

fn certificate_of_plugin(config: &Config) -> Result<Arc<dyn ResolvesClientCert>, String> {
    let tls = config.rustls_client_config().ok();
    let certificate = tls.map(|tls| tls.client_auth_cert_resolver);
    certificate.filter(|it| it.has_certs()).ok_or_else(|| {
        let what = "gave neither a token nor a usable certificate (X.509 version 3) with its key";
        of_plugin(config, what)
    })
}

fn of_plugin(config: &Config, what: &str) -> String {
    let plugin = config.auth_info.exec.as_ref();
    let command = plugin.and_then(|it| it.command.as_deref());
    let command = command.unwrap_or_default();
    text::message(&format!("the credential plugin {command} {what}"))
}

fn explain(config: &Config, error: &AuthError) -> String {
    if let Some(provider) = &config.auth_info.auth_provider {
        let name = text::message(&provider.name);
        return format!("the auth-provider {name} gave no token; kubectl can tell why");
    }
    let plugin = config.auth_info.exec.as_ref();
    let hint = plugin.and_then(|it| it.install_hint.as_deref());
    let what = match error {
        AuthError::InvalidBearerToken(_) => return UNFIT_TOKEN.to_owned(),
        AuthError::MissingCommand => "has no `command`".to_owned(),
        AuthError::AuthExecStart(error) if error.kind() == ErrorKind::NotFound => {
            format!("is not installed. {}", hint.unwrap_or_default())
        }
        AuthError::AuthExecStart(error) => format!("cannot be started: {error}"),
        AuthError::AuthExecRun { out, .. } => {
            format!(
                "failed ({}); its own messages show only in a terminal",
                out.status
            )
        }
        AuthError::MalformedTokenExpirationDate(_) => {
            "gave an `expirationTimestamp` that is not a time".to_owned()
        }
        AuthError::UnrefreshableTokenResponse => "gave no token that expires".to_owned(),
        _ => "must print one ExecCredential, and nothing else".to_owned(),
    };
    of_plugin(config, what.trim())
}
