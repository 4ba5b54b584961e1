//! The configuration file. The comments here are its JSON Schema's descriptions.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::Lease;
use crate::base::units::{Size, Span};
use crate::grant::http::BasicAuth;
use crate::grant::route::{Rate, Tls};
use crate::grant::{Allow, Text};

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
    pub registries: Option<Vec<Registry>>,
}

/// For the oci:// plugins under a prefix. Each setting comes from the longest prefix that has it.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Registry {
    /// A host, or a host and the first parts of a repository, like registry.example.com/acme/.
    pub prefix: String,
    /// A file of cosign public keys. What is pulled must be signed with one of them.
    pub key: Option<PathBuf>,
    /// Whether these plugins need no signature. Default: only while no entry has a key.
    pub unsigned: Option<bool>,
    /// Whether a dropped file may name these plugins. Default: false.
    pub drop_ins: Option<bool>,
    /// Default: only on loopback.
    pub plain_http: Option<bool>,
    pub tls: Option<Tls>,
}

/// The xDS server for gRPC clients.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Xds {
    /// An IP address and a port.
    pub listen: SocketAddr,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(rename = "Pipeline")]
pub struct PipelineConfig {
    /// A bundled plugin's name, a path, or oci://HOST/REPOSITORY:TAG.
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
    pub check: Option<Check>,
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
    /// Calls in flight, for a stateless plugin. Default: 1, or 8 if it reconciles.
    pub concurrency: Option<usize>,
    /// For a dropped file: the `concurrency` that its entry in `dropIns` allows.
    #[serde(skip)]
    pub allowed_concurrency: Option<usize>,
    #[serde(default)]
    pub limits: Limits,
    /// Which replicas run it. Default: `leader` for a pipeline that acts in a Pod, and else `all`.
    pub run_on: Option<RunOn>,
    /// Where to save what was delivered, so that a restart delivers only what changed. Default, for a
    /// pipeline that acts and does not reconcile: `cluster` in a Pod, and else a folder under
    /// $XDG_STATE_HOME/informlet.
    pub state: Option<State>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "expected `cluster`, `none` or {dir: PATH}"
)]
pub enum State {
    /// In Secrets beside the Lease. It implies `runOn: leader`.
    Cluster(InCluster),
    /// No state. It changes nothing about who runs the pipeline.
    Off(NoState),
    Folder {
        /// A private folder, which no grant may reach.
        dir: PathBuf,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum InCluster {
    Cluster,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum NoState {
    None,
}

impl State {
    pub fn dir(&self) -> Option<&Path> {
        match self {
            Self::Folder { dir } => Some(dir),
            Self::Cluster(_) | Self::Off(_) => None,
        }
    }
}

/// What only the operator may give to a dropped plugin.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DropIn {
    pub allow: Allow,
    pub check: Option<Check>,
    pub reload: Option<Reload>,
    pub limits: Limits,
    pub state: Option<State>,
    /// The most calls in flight, and the default for a stateless plugin. Default: 1.
    pub concurrency: Option<usize>,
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
    /// Only the namespaces with these labels, followed as they change.
    pub namespace_selector: Option<String>,
    pub label_selector: Option<String>,
    pub field_selector: Option<String>,
    /// Dotted paths. Default: the whole object less metadata.managedFields.
    pub fields: Option<Vec<String>>,
    /// A name like example.com/cleanup. It holds each object until its `deleted` is acknowledged.
    pub finalizer: Option<String>,
    /// A custom kind's plural, for commands that ask no cluster.
    pub resource: Option<String>,
    /// Whether a custom kind has namespaces, for commands that ask no cluster.
    pub namespaced: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    /// A bundled plugin's name, a path, or oci://HOST/REPOSITORY:TAG.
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
    /// How many metric series the pipeline's plugins may have. Default: 1000.
    pub series: Option<usize>,
}

/// Is run on each changed file before any is published. If it fails, the old files stay.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Check {
    /// A program and its arguments, in which "{file}" is the new content. No shell is used.
    pub command: Vec<String>,
    /// Default: 30s.
    pub timeout: Option<Span>,
}

/// Tells the consumer that a file changed: by a request to `url`, a signal to `pidFile`'s process, or
/// a `command`.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Reload {
    pub url: Option<Text>,
    /// Default: POST.
    pub method: Option<Text>,
    #[serde(default)]
    pub headers: BTreeMap<String, Text>,
    pub basic_auth: Option<BasicAuth>,
    #[serde(default)]
    pub tls: Tls,
    /// `env` for HTTPS_PROXY and the like, or a proxy's URL. Default: none.
    pub proxy: Option<Text>,
    pub pid_file: Option<Text>,
    /// Default: HUP.
    pub signal: Option<Text>,
    /// A program and its arguments. No shell is used.
    pub command: Option<Vec<String>>,
    /// For the request or the command. Default: 30s.
    pub timeout: Option<Span>,
    /// The most reloads a second.
    pub per_second: Option<Rate>,
}
