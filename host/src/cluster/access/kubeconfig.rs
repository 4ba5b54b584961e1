//! Finding and merging kubeconfig files, and choosing a context.
//!
//! As in Go, a string that is empty is the same as one that is not there.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, anyhow, bail, ensure};
use http::Uri;
use serde::Deserialize;
use serde_json::Value;
use tracing::warn;

use super::exec::ExecPlugin;
use super::{document, in_cluster};
use crate::base::proxy::{self, Proxy};
use crate::model::DEFAULT_NAMESPACE;

/// What the flags `--kubeconfig` and `--context` choose.
#[derive(Clone, Debug, Default)]
pub struct Kubeconfig {
    pub file: Option<PathBuf>,
    pub context: Option<String>,
}

/// One server, and who we are to it.
pub struct Access {
    pub server: Server,
    pub user: User,
    pub namespace: String,
    /// With a scheme, and with no credentials, query or final slash.
    pub address: String,
    pub proxy: Option<Proxy>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Server {
    pub server: String,
    pub tls_server_name: String,
    pub insecure_skip_tls_verify: bool,
    pub certificate_authority: String,
    pub certificate_authority_data: String,
    pub proxy_url: String,
    pub disable_compression: bool,
    pub extensions: Vec<Extension>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Extension {
    pub name: String,
    pub extension: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct User {
    pub client_certificate: String,
    pub client_certificate_data: String,
    pub client_key: String,
    pub client_key_data: String,
    pub token: String,
    #[serde(rename = "tokenFile")]
    pub token_file: String,
    pub username: String,
    pub password: String,
    #[serde(rename = "as")]
    pub as_user: String,
    pub as_uid: String,
    pub as_groups: Vec<String>,
    pub as_user_extra: BTreeMap<String, Vec<String>>,
    pub auth_provider: Option<kube::config::AuthProviderConfig>,
    pub exec: Option<ExecPlugin>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Context {
    cluster: String,
    user: String,
    namespace: String,
}

/// An entry of `clusters`, `users` or `contexts`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Named<T> {
    name: String,
    #[serde(rename = "cluster", alias = "user", alias = "context")]
    value: T,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct File {
    current_context: String,
    clusters: Vec<Named<Server>>,
    users: Vec<Named<User>>,
    contexts: Vec<Named<Context>>,
}

/// Of entries with one name, that of the first file counts.
fn take_named<T>(entries: Vec<Named<T>>, name: &str) -> Option<T> {
    let entry = entries.into_iter().find(|entry| entry.name == name)?;
    Some(entry.value)
}

/// A kubeconfig's `proxy_url` holds for any server. Without one, the environment decides.
fn choose_proxy(proxy_url: &str, server: &Uri) -> Result<Option<Proxy>, String> {
    if proxy_url.is_empty() {
        Proxy::from_environment(&[proxy::variable_for(server)], server)
    } else {
        Proxy::parse(proxy_url, "the kubeconfig's `proxy-url`").map(Some)
    }
}

fn check_unique<T>(list: &str, entries: &[Named<T>]) -> anyhow::Result<()> {
    let mut names = BTreeSet::new();
    match entries.iter().find(|entry| !names.insert(&entry.name)) {
        Some(Named { name, .. }) => bail!("`{list}` has the name {name:?} twice; remove one"),
        None => Ok(()),
    }
}

/// Refuses keys that contradict each other, since the wrong one could be obeyed.
fn check_unambiguous(server: &Server, user: &User) -> anyhow::Result<()> {
    let has = |text: &str| !text.is_empty();
    let has_file = has(&server.certificate_authority);
    let has_data = has(&server.certificate_authority_data);
    for (has_both, keys) in [
        (
            (has_file || has_data) && server.insecure_skip_tls_verify,
            "a certificate authority and `insecure-skip-tls-verify`",
        ),
        (
            has_file && has_data,
            "`certificate-authority` and `certificate-authority-data`",
        ),
        (
            has(&user.client_certificate) && has(&user.client_certificate_data),
            "`client-certificate` and `client-certificate-data`",
        ),
        (
            has(&user.client_key) && has(&user.client_key_data),
            "`client-key` and `client-key-data`",
        ),
        (
            has(&user.token) && has(&user.username),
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

/// Whether no network between here and the server can read a request.
fn is_private(url: &Uri, proxy: Option<&Proxy>) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    url.scheme_str() == Some("https") || (proxy::is_loopback(host) && proxy.is_none())
}

impl User {
    fn has_credentials(&self) -> bool {
        let texts = [
            &self.token,
            &self.token_file,
            &self.username,
            &self.client_certificate,
            &self.client_certificate_data,
        ];
        texts.iter().any(|text| !text.is_empty())
            || self.exec.is_some()
            || self.auth_provider.is_some()
    }

    /// Impersonation stays, or a proxy that logs in for us would give us all its rights.
    fn without_credentials(self) -> Self {
        Self {
            as_user: self.as_user,
            as_uid: self.as_uid,
            as_groups: self.as_groups,
            as_user_extra: self.as_user_extra,
            ..Self::default()
        }
    }
}

impl File {
    /// Makes its paths relative to `folder`, the one that it was read from.
    fn resolve_paths(&mut self, folder: &Path) {
        let resolve = |path: &mut String| {
            if !path.is_empty() {
                *path = folder.join(&path).to_string_lossy().into_owned();
            }
        };
        for Named { value: server, .. } in &mut self.clusters {
            resolve(&mut server.certificate_authority);
        }
        for Named { value: user, .. } in &mut self.users {
            resolve(&mut user.client_certificate);
            resolve(&mut user.client_key);
            resolve(&mut user.token_file);
            // A bare name is looked for on the PATH.
            if let Some(plugin) = &mut user.exec
                && plugin.command.contains('/')
            {
                resolve(&mut plugin.command);
            }
        }
    }

    fn append(&mut self, later: File) {
        if self.current_context.is_empty() {
            self.current_context = later.current_context;
        }
        self.clusters.extend(later.clusters);
        self.users.extend(later.users);
        self.contexts.extend(later.contexts);
    }

    fn choose(self, context_name: &str) -> anyhow::Result<Access> {
        let Some(context) = take_named(self.contexts, context_name) else {
            bail!("the kubeconfig has no context {context_name:?}");
        };
        let server = take_named(self.clusters, &context.cluster).unwrap_or_default();
        if server.server.is_empty() {
            let cluster = context.cluster;
            bail!("the kubeconfig has no server for the cluster {cluster:?}");
        }
        let url = parse_server(&server.server)?;
        let proxy = choose_proxy(&server.proxy_url, &url).map_err(anyhow::Error::msg)?;
        let address = address_of(&url);
        let mut user = take_named(self.users, &context.user).unwrap_or_default();
        check_unambiguous(&server, &user)?;
        // A server with no scheme is reached in plain HTTP, which may well be a slip.
        let may_log_in = server.server.contains("://") && is_private(&url, proxy.as_ref());
        if user.has_credentials() && !may_log_in {
            warn!(
                "the kubeconfig's credentials are not sent to {address}, which is plain HTTP; \
                 to log in, give `server` an https:// address"
            );
            user = user.without_credentials();
        }
        let mut namespace = context.namespace;
        if namespace.is_empty() {
            DEFAULT_NAMESPACE.clone_into(&mut namespace);
        }
        Ok(Access {
            address,
            proxy,
            server,
            user,
            namespace,
        })
    }
}

fn parse_server(server: &str) -> anyhow::Result<http::Uri> {
    let scheme = if server.contains("://") {
        ""
    } else {
        "http://"
    };
    match format!("{scheme}{server}").parse::<http::Uri>() {
        Ok(url) if matches!(url.scheme_str(), Some("http" | "https")) => Ok(url),
        _ => bail!("the kubeconfig's `server` is not an http or https URL"),
    }
}

fn address_of(url: &http::Uri) -> String {
    let authority = url.authority().map_or("", |authority| authority.as_str());
    let host_and_port = authority.rsplit('@').next().unwrap_or_default();
    let scheme = url.scheme_str().unwrap_or_default();
    let path = url.path().trim_end_matches('/');
    format!("{scheme}://{host_and_port}{path}")
}

fn read_file(path: &Path) -> anyhow::Result<File> {
    let documents: Vec<File> = document::read(std::fs::read(path)?).map_err(|why| anyhow!(why))?;
    if documents.len() > 1 {
        let path = path.display();
        warn!(
            "as in kubectl, only the first document of {path} counts; \
             put each in a file of its own, and list those in KUBECONFIG"
        );
    }
    let mut file = documents.into_iter().next().unwrap_or_default();
    check_unique("clusters", &file.clusters)?;
    check_unique("users", &file.users)?;
    check_unique("contexts", &file.contexts)?;
    let path = std::path::absolute(path)?;
    file.resolve_paths(path.parent().unwrap_or(&path));
    Ok(file)
}

fn paths_from_environment() -> Vec<PathBuf> {
    match std::env::var_os("KUBECONFIG") {
        Some(list) if !list.is_empty() => std::env::split_paths(&list).collect(),
        _ => Vec::new(),
    }
}

fn default_path() -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(".kube/config"))
}

impl Kubeconfig {
    /// Every file that may be a kubeconfig, whether or not this run reads it.
    pub fn candidate_files(&self) -> Vec<PathBuf> {
        let mut files = paths_from_environment();
        files.extend(self.file.clone());
        files.extend(default_path());
        files
    }

    /// Only a file that the flag names must exist.
    fn files_to_read(&self) -> Vec<PathBuf> {
        if let Some(file) = &self.file {
            return vec![file.clone()];
        }
        let mut files = paths_from_environment();
        if files.is_empty() {
            files.extend(default_path().filter(|file| file.exists()));
        }
        // To pass over a file in a closed folder would choose the next one's cluster.
        files.retain(|file| file.try_exists().unwrap_or(true));
        files
    }

    pub(super) fn load(&self) -> anyhow::Result<Access> {
        let mut merged = File::default();
        for path in self.files_to_read() {
            let failed = || format!("cannot read the kubeconfig {}", path.display());
            merged.append(read_file(&path).with_context(failed)?);
        }
        let from_flag = self.context.clone().filter(|name| !name.is_empty());
        let context = from_flag.unwrap_or_else(|| merged.current_context.clone());
        if !context.is_empty() {
            return merged.choose(&context);
        }
        if let Some(access) = in_cluster::access()? {
            return Ok(access);
        }
        if !merged.contexts.is_empty() {
            bail!("the kubeconfig has no current context\nhelp: choose one with --context");
        }
        bail!(
            "no cluster is configured: there is no kubeconfig, and this is not a Pod\n\
             help: set KUBECONFIG, read objects from a file with `--from PATH`, or try `informlet demo`"
        )
    }
}
