//! The configuration file. The comments here are its JSON Schema's descriptions.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::units::{Size, Span};

/// informlet's configuration.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(rename = "informlet")]
pub struct ConfigFile<P, D> {
    /// The pipelines, by name.
    pub pipelines: Option<BTreeMap<String, P>>,
    /// What the pipelines from --plugin-dir are granted, by name.
    pub drop_ins: Option<BTreeMap<String, D>>,
    pub xds: Option<Xds>,
    #[serde(default)]
    pub lease: Lease,
}

/// The xDS server for gRPC clients.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Xds {
    /// An IP address and a port.
    pub listen: SocketAddr,
}

/// Where the Leases for `runOn: leader` live.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Lease {
    /// "." is the current namespace.
    pub namespace: String,
    /// A pipeline's Lease is named PREFIX-PIPELINE.
    pub prefix: String,
}

impl Lease {
    /// A pipeline's name may have characters that a Lease's may not. A digest keeps such names apart.
    pub fn name(&self, pipeline: &str) -> String {
        let plain = pipeline.to_lowercase().replace(['_', '.'], "-");
        if plain == pipeline {
            return format!("{}-{plain}", self.prefix);
        }
        let digest = xxhash_rust::xxh3::xxh3_64(pipeline.as_bytes()) as u32;
        format!("{}-{plain}-{digest:08x}", self.prefix)
    }
}

impl Default for Lease {
    fn default() -> Self {
        Self {
            namespace: ".".to_owned(),
            prefix: "informlet".to_owned(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Pipeline {
    /// A bundled plugin's name, or a path.
    pub plugin: String,
    /// The plugin's own settings.
    pub config: Option<Value>,
    /// Narrows the plugin's watches, or adds to them.
    #[serde(default)]
    pub watch: Vec<Watch>,
    #[serde(default)]
    pub filters: Vec<Filter>,
    #[serde(default)]
    pub allow: Allow,
    pub reload: Option<Reload>,
    /// How often every object is delivered again.
    pub resync: Option<Span>,
    /// How long changes are gathered, counted from the first.
    pub debounce: Option<Span>,
    /// How often a failed event is retried before it is a dead letter. Default: 15.
    pub retries: Option<u32>,
    pub delivery: Option<Delivery>,
    /// With `delivery: every`, how many states may wait. Default: 10000.
    pub backlog: Option<usize>,
    #[serde(default)]
    pub limits: Limits,
    pub run_on: Option<RunOn>,
}

impl Pipeline {
    /// Every entry that names a kind: the watches, and the grants written as watches.
    pub fn kinds(&self) -> impl Iterator<Item = Watch> {
        let grants = self
            .allow
            .apply
            .iter()
            .chain(self.allow.watch.iter().flatten());
        self.watch
            .iter()
            .cloned()
            .chain(grants.cloned().map(|grant| Watch {
                api_version: grant.api_version,
                kind: grant.kind,
                resource: grant.resource,
                namespaced: grant.namespaced,
                ..Watch::default()
            }))
    }
}

/// What only the operator may give to a dropped plugin.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DropIn {
    pub allow: Allow,
    pub reload: Option<Reload>,
    pub limits: Limits,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Watch {
    /// Optional where the kind is unambiguous.
    pub api_version: Option<String>,
    /// As kubectl takes it: Deployment, deployments, deploy.
    pub kind: String,
    /// Default: all. "." is the current one.
    pub namespaces: Option<Vec<String>>,
    pub label_selector: Option<String>,
    pub field_selector: Option<String>,
    /// Dotted paths. Default: the whole object less metadata.managedFields.
    pub fields: Option<Vec<String>>,
    /// A custom kind's plural, for commands that ask no cluster.
    pub resource: Option<String>,
    /// Whether a custom kind has namespaces, for commands that ask no cluster.
    pub namespaced: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    /// A bundled plugin's name, or a path.
    pub plugin: String,
    /// Default: every watch.
    pub kinds: Option<Vec<String>>,
    pub config: Option<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Delivery {
    Latest,
    Every,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RunOn {
    All,
    Leader,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    /// For one instance. Default: 128Mi.
    pub memory: Option<Size>,
    /// For one call. Default: 5s.
    pub timeout: Option<Span>,
}

/// The grants.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Allow {
    /// Files under this folder.
    pub dir: Option<PathBuf>,
    /// Requests below a URL, by name.
    #[serde(default)]
    pub http: BTreeMap<String, HttpGrant>,
    /// Publishing address sets.
    #[serde(default)]
    pub xds: bool,
    /// Server-side apply and delete of objects that the pipeline created.
    #[serde(default)]
    pub apply: Vec<KindGrant>,
    /// Watching Secrets.
    pub secrets: Option<Secrets>,
    /// Narrows what the plugin may read to these.
    pub watch: Option<Vec<KindGrant>>,
}

impl Allow {
    /// Whether nothing that `earlier` granted is gone.
    pub fn keeps(&self, earlier: &Allow) -> bool {
        let keeps_url = |(name, grant): (&String, &HttpGrant)| {
            self.http.get(name).is_some_and(|now| now.url == grant.url)
        };
        self.keeps_reading(earlier)
            && (earlier.dir.is_none() || self.dir == earlier.dir)
            && self.xds >= earlier.xds
            && earlier.http.iter().all(keeps_url)
            && earlier.apply.iter().all(|grant| self.apply.contains(grant))
    }

    /// Whether the plugin may still see all that it could.
    pub fn keeps_reading(&self, earlier: &Allow) -> bool {
        let keeps_kinds = |now: &Vec<KindGrant>| {
            earlier
                .watch
                .as_ref()
                .is_some_and(|then| then.iter().all(|grant| now.contains(grant)))
        };
        self.secrets >= earlier.secrets && self.watch.as_ref().is_none_or(keeps_kinds)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Secrets {
    Redacted,
    Values,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct KindGrant {
    pub api_version: Option<String>,
    pub kind: String,
    /// "*" is all and "." the current one. Default: all for `watch`, the current one for `apply`.
    pub namespaces: Option<Vec<String>>,
    /// A custom kind's plural, for commands that ask no cluster.
    pub resource: Option<String>,
    /// Whether a custom kind has namespaces, for commands that ask no cluster.
    pub namespaced: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct HttpGrant {
    pub url: Text,
    #[serde(default)]
    pub headers: BTreeMap<String, Text>,
    pub basic_auth: Option<BasicAuth>,
}

impl HttpGrant {
    pub fn texts(&mut self) -> impl Iterator<Item = &mut Text> {
        let login = self
            .basic_auth
            .iter_mut()
            .flat_map(|login| [&mut login.username, &mut login.password]);
        [&mut self.url]
            .into_iter()
            .chain(self.headers.values_mut())
            .chain(login)
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BasicAuth {
    pub username: Text,
    pub password: Text,
}

/// Tells the consumer that a file changed: by a request to `url`, or a signal to `pidFile`'s process.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Reload {
    pub url: Option<Text>,
    /// Default: POST.
    pub method: Option<Text>,
    #[serde(default)]
    pub headers: BTreeMap<String, Text>,
    pub basic_auth: Option<BasicAuth>,
    pub pid_file: Option<Text>,
    /// Default: HUP.
    pub signal: Option<Text>,
}

/// A string, or where to read one.
#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "expected a string, {fromEnv: NAME} or {fromFile: PATH}"
)]
pub enum Text {
    Plain(String),
    Env {
        #[serde(rename = "fromEnv")]
        name: String,
    },
    File {
        #[serde(rename = "fromFile")]
        path: PathBuf,
    },
}

/// It may be a credential.
impl std::fmt::Debug for Text {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Text")
    }
}

impl Text {
    /// Reads it afresh. A file of one line, such as a token, loses its line break.
    pub fn read(&self) -> Result<String, String> {
        match self {
            Self::Plain(text) => Ok(text.clone()),
            Self::Env { name } => std::env::var(name).map_err(|_| {
                format!("the environment variable {name} is not set, or is not UTF-8")
            }),
            Self::File { path } => super::read_text(path).map(|text| {
                let line = text.trim_end_matches(['\r', '\n']);
                if line.contains('\n') {
                    text
                } else {
                    line.to_owned()
                }
            }),
        }
    }

    /// Makes a file's path relative to `folder`, and returns it.
    pub fn anchor(&mut self, folder: &Path) -> Option<PathBuf> {
        let Self::File { path } = self else {
            return None;
        };
        *path = folder.join(&path);
        Some(path.clone())
    }
}
