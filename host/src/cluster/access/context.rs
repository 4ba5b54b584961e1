//! One server, and who we are to it: a kubeconfig's context, or what Kubernetes gives a Pod.

use anyhow::{Context as _, bail, ensure};
use http::Uri;
use kube::Config;
use kube::config::{AuthInfo, Cluster, Kubeconfig as File};
use secrecy::ExposeSecret;
use tracing::warn;

use crate::base::proxy::{self, Proxy};

pub struct Context {
    /// Its current context is the chosen one. `None` in a Pod.
    kubeconfig: Option<File>,
    pub proxy: Option<Proxy>,
}

impl Context {
    /// Unlike client-go it uses no proxy: one for the world outside seldom reaches a Service's address.
    pub fn of_pod() -> Self {
        Self {
            kubeconfig: None,
            proxy: None,
        }
    }

    pub fn named(name: &str, mut file: File) -> anyhow::Result<Self> {
        let context = file.contexts.iter_mut().find(|it| it.name == name);
        let Some(context) = context.and_then(|it| it.context.as_mut()) else {
            bail!("the kubeconfig has no context {name:?}");
        };
        context.namespace.take_if(|it| it.is_empty());
        let (mut no_cluster, mut no_user) = (Cluster::default(), AuthInfo::default());
        let mut clusters = file.clusters.iter_mut();
        let cluster = clusters.find(|it| it.name == context.cluster);
        let cluster = cluster.and_then(|it| it.cluster.as_mut());
        let cluster = cluster.unwrap_or(&mut no_cluster);
        let mut users = file.auth_infos.iter_mut();
        let user = users.find(|it| Some(&it.name) == context.user.as_ref());
        let user = user.and_then(|it| it.auth_info.as_mut());
        let user = user.unwrap_or(&mut no_user);
        clear_empty_values(cluster, user);
        check_unambiguous(cluster, user)?;
        prefer_written_credentials(user);

        let server = cluster.server.as_deref().with_context(|| {
            let name = &context.cluster;
            format!("the kubeconfig has no server for the cluster {name:?}")
        })?;
        let url = parse_server(server)?;
        // A `proxy-url` holds for any server. Without one, the environment decides.
        let proxy = match &cluster.proxy_url {
            Some(proxy) => Proxy::parse(proxy, "the kubeconfig's `proxy-url`").map(Some),
            None => Proxy::from_environment(&[proxy::variable_for(&url)], &url),
        };
        let proxy = proxy.map_err(anyhow::Error::msg)?;
        let address = address_of(&url);
        if !is_private(&url, proxy.as_ref()) && remove_credentials(user) {
            warn!(
                "the kubeconfig's credentials are not sent to {address}, which is plain HTTP; \
                 to log in, give `server` an https:// address"
            );
        }
        cluster.server = Some(address);
        file.current_context = Some(name.to_owned());
        Ok(Self {
            kubeconfig: Some(file),
            proxy,
        })
    }

    /// It reads the file of the certificate authority anew.
    pub fn config(&self) -> Result<Config, String> {
        if let Some(file) = &self.kubeconfig {
            return Config::try_from(file.clone()).map_err(|error| error.to_string());
        }
        let mut config = Config::incluster().map_err(|error| format!("in this Pod, {error}"))?;
        let named = std::env::var("POD_NAMESPACE").ok();
        let namespace = named.filter(|it| !it.is_empty());
        let namespace = namespace.unwrap_or(config.default_namespace);
        config.default_namespace = namespace.trim().to_owned();
        Ok(config)
    }
}

/// To kubectl an empty string is no value, and tools write many. To kube it is a value.
fn clear_empty_values(cluster: &mut Cluster, user: &mut AuthInfo) {
    for text in [
        &mut cluster.server,
        &mut cluster.proxy_url,
        &mut cluster.tls_server_name,
        &mut cluster.certificate_authority_data,
        &mut user.client_certificate_data,
        &mut user.username,
        &mut user.impersonate,
        &mut user.impersonate_uid,
    ] {
        text.take_if(|it| it.is_empty());
    }
    for secret in [&mut user.token, &mut user.client_key_data] {
        secret.take_if(|it| it.expose_secret().is_empty());
    }
    // kube has put the kubeconfig's folder before each path.
    for path in [
        &mut cluster.certificate_authority,
        &mut user.client_certificate,
        &mut user.client_key,
        &mut user.token_file,
    ] {
        path.take_if(|it| it.ends_with('/'));
    }
    // As `base64` prints it, with line breaks.
    if let Some(data) = &mut cluster.certificate_authority_data {
        data.retain(|c| !c.is_whitespace());
    }
}

/// Refuses keys that contradict each other, since the wrong one could be obeyed.
fn check_unambiguous(cluster: &Cluster, user: &AuthInfo) -> anyhow::Result<()> {
    let has_file = cluster.certificate_authority.is_some();
    let has_data = cluster.certificate_authority_data.is_some();
    for (has_both, keys) in [
        (
            (has_file || has_data) && cluster.insecure_skip_tls_verify == Some(true),
            "a certificate authority and `insecure-skip-tls-verify`",
        ),
        (
            has_file && has_data,
            "`certificate-authority` and `certificate-authority-data`",
        ),
        (
            user.client_certificate.is_some() && user.client_certificate_data.is_some(),
            "`client-certificate` and `client-certificate-data`",
        ),
        (
            user.client_key.is_some() && user.client_key_data.is_some(),
            "`client-key` and `client-key-data`",
        ),
        (
            user.token.is_some() && user.username.is_some(),
            "`token` and `username`",
        ),
        (
            user.exec.is_some() && user.auth_provider.is_some(),
            "`exec` and `auth-provider`",
        ),
    ] {
        ensure!(!has_both, "the kubeconfig has both {keys}; remove one");
    }
    Ok(())
}

/// As kubectl does. kube would run a program first.
fn prefer_written_credentials(user: &mut AuthInfo) {
    if user.username.is_some() {
        user.password.get_or_insert_default();
    }
    if user.token.is_some() || user.token_file.is_some() || user.username.is_some() {
        (user.exec, user.auth_provider) = (None, None);
    }
    if user.client_certificate.is_some() || user.client_certificate_data.is_some() {
        user.exec = None;
    }
}

fn parse_server(server: &str) -> anyhow::Result<Uri> {
    match server.parse::<Uri>() {
        Ok(url) if matches!(url.scheme_str(), Some("http" | "https")) => Ok(url),
        _ => bail!("the kubeconfig's `server` must be a URL that starts with https:// or http://"),
    }
}

/// With no login, query or final slash.
pub fn address_of(url: &Uri) -> String {
    let authority = url.authority().map_or("", |authority| authority.as_str());
    let host_and_port = authority.rsplit('@').next().unwrap_or_default();
    let scheme = url.scheme_str().unwrap_or_default();
    let path = url.path().trim_end_matches('/');
    format!("{scheme}://{host_and_port}{path}")
}

/// Whether no network between here and the server can read a request.
fn is_private(url: &Uri, proxy: Option<&Proxy>) -> bool {
    let host = url.host().unwrap_or_default();
    url.scheme_str() == Some("https") || (proxy::is_loopback(host) && proxy.is_none())
}

/// Returns whether there were any. Impersonation stays, or a proxy that logs in for us would give us
/// all its rights.
fn remove_credentials(user: &mut AuthInfo) -> bool {
    let were_there = [
        user.token.take().is_some(),
        user.token_file.take().is_some(),
        user.username.take().is_some(),
        user.client_certificate.take().is_some(),
        user.client_certificate_data.take().is_some(),
        user.exec.take().is_some(),
        user.auth_provider.take().is_some(),
    ];
    were_there.contains(&true)
}
