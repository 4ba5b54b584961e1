//! The configuration file. The comments here are its JSON Schema's descriptions, and so the text of
//! `docs/reference/keys.md`. One may end with `Default: …` and then `Example: …`.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Lease, Tenants};
use crate::base::units::{Size, Span};
use crate::grant::http::BasicAuth;
use crate::grant::route::{Rate, Tls};
use crate::grant::{Allow, Text};

/// The keys at the top of informlet's configuration file.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(rename = "informlet")]
pub struct ConfigFile<P, D> {
    /// The pipelines, by name. A name has up to 63 letters, digits, `-`, `_` and `.`.
    /// Example: `{feed: {plugin: changes, watch: [{kind: Pod}]}}`
    pub pipelines: Option<BTreeMap<String, P>>,
    /// Grants and limits for the pipelines in the `--plugin-dir` folder, by name. A name may be a pattern
    /// with `*` and `?`.
    /// Example: `{"team-*": {limits: {memory: 32Mi}}}`
    pub drop_ins: Option<BTreeMap<String, D>>,
    /// Starts an xDS server, from which gRPC clients learn the addresses of Services and Pods.
    pub xds: Option<Xds>,
    /// Where the host keeps its Leases and states in the cluster, and what it calls them.
    #[serde(default)]
    pub lease: Lease,
    /// Signing keys and connection settings for the plugins that are pulled from OCI registries.
    pub registries: Option<Vec<Registry>>,
    /// Lets teams add pipelines as Pipeline objects. Without it, the host reads none.
    pub tenants: Option<Tenants>,
}

/// An entry of `registries`: settings for the `oci://` plugins under one prefix. If several entries match a
/// plugin, each setting comes from the longest prefix that has it.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Registry {
    /// A registry's host, optionally with the first parts of a repository. Only whole parts match, so
    /// `acme` does not cover `acme-labs`.
    /// Example: `registry.example.com/acme/`
    pub prefix: String,
    /// A file of one or more cosign public keys. The plugins must be signed with one of them.
    /// Example: `./cosign.pub`
    pub key: Option<PathBuf>,
    /// Lets these plugins run without a signature.
    /// Default: `true` until any entry has a `key`.
    pub unsigned: Option<bool>,
    /// Lets the files in the `--plugin-dir` folder name these plugins.
    /// Default: `false`.
    pub drop_ins: Option<bool>,
    /// Lets Pipeline objects name these plugins. The host pulls them with its own login.
    /// Default: `false`.
    pub tenants: Option<bool>,
    /// Connects to the registry without TLS.
    /// Default: `true` only for a registry on loopback that has no `tls`.
    pub plain_http: Option<bool>,
    /// The certificates for connecting to the registry.
    pub tls: Option<Tls>,
}

/// The xDS server for gRPC clients. It has no TLS and no authentication.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Xds {
    /// The IP address and port that it listens on.
    /// Example: `"127.0.0.1:18000"`
    pub listen: SocketAddr,
}

/// An entry of `pipelines`: one plugin, with the objects that it watches and the things that it may do.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(rename = "Pipeline")]
pub struct PipelineConfig {
    /// The plugin to run: the name of a bundled one, the path of a .wasm file, or
    /// `oci://HOST/REPOSITORY:TAG`.
    /// Example: `./crashloop.wasm`
    pub plugin: String,
    /// The plugin's own settings. `informlet plugin inspect PLUGIN` lists them.
    pub config: Option<Value>,
    /// What to watch. An entry for a kind that the plugin already watches narrows that watch, and any other
    /// entry adds one.
    /// Example: `[{kind: Deployment, namespaces: [shop]}]`
    #[serde(default)]
    pub watch: Vec<Watch>,
    /// Filter plugins, which decide which objects the pipeline's plugin sees. An object must pass them all.
    #[serde(default)]
    pub filters: Vec<Filter>,
    /// What the plugin may do besides reading objects and printing.
    /// Example: `{dir: ./out}`
    #[serde(default)]
    pub allow: Allow,
    /// A command that must accept each changed file before the host replaces the old one.
    pub check: Option<Check>,
    /// How to tell another program that the pipeline's files have changed.
    pub reload: Option<Reload>,
    /// How often the plugin is given every object again, even if nothing has changed.
    /// Default: never.
    /// Example: `1h`
    pub resync: Option<Span>,
    /// How long the host waits after a change, so that it can deliver further changes together with it. The
    /// wait counts from the first change.
    /// Default: no wait.
    /// Example: `1s`
    pub debounce: Option<Span>,
    /// How many times a failed event is retried before it is set aside as a dead letter. A plugin that
    /// reconciles is retried for ever, and after this many retries nothing waits for that object any more.
    /// Default: `15`.
    pub retries: Option<u32>,
    /// What the plugin gets when an object changes several times before its turn: only the `latest` state,
    /// or `every` change.
    /// Default: what the plugin asks for, or else `latest`.
    pub delivery: Option<Delivery>,
    /// With `delivery: every`, how many changes may wait for a slow plugin or webhook. Past that, further
    /// changes to an object are merged into its latest state.
    /// Default: `10000`.
    pub backlog: Option<usize>,
    /// How many calls to the plugin may run at once, up to 256. More than one needs a plugin that says it
    /// is stateless.
    /// Default: `1`, or `8` for a plugin that reconciles.
    pub concurrency: Option<usize>,
    /// For a dropped file: the `concurrency` that its entry in `dropIns` allows.
    #[serde(skip)]
    pub allowed_concurrency: Option<usize>,
    /// How much memory and time the plugin may use.
    #[serde(default)]
    pub limits: Limits,
    /// Which replicas run the pipeline: `all` of them, or one `leader` at a time.
    /// Default: `leader` with `state: cluster`, and `all` with a state in a folder. Otherwise, in a Pod, `leader`
    /// if the pipeline sends requests or messages, writes to the cluster or has `delivery: every`; else `all`.
    pub run_on: Option<RunOn>,
    /// Where the host remembers what it has delivered, so that after a restart it delivers only what
    /// changed.
    /// Default: `cluster` wherever `runOn` is `leader`. Outside a Pod, a folder under
    /// `~/.local/state/informlet` if the pipeline sends requests or messages, or writes to the cluster. `none`
    /// otherwise, and for a plugin that reconciles.
    /// Example: `{dir: ./state}`
    pub state: Option<State>,
}

/// Where a pipeline's state is kept. `cluster` keeps it in Secrets, and implies `runOn: leader`. `none`
/// keeps no state. A mapping names a folder.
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
        /// The folder for the state. It may not be inside a folder that a plugin can write to.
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

/// An entry of `dropIns`: what a dropped pipeline gets from the configuration file, because its own file
/// may not set it.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DropIn {
    /// What the plugin may do, and which kinds and namespaces it may read.
    pub allow: Allow,
    /// A command that must accept each changed file before the host replaces the old one.
    pub check: Option<Check>,
    /// How to tell another program that the pipeline's files have changed.
    pub reload: Option<Reload>,
    /// How much memory and time the plugin may use.
    pub limits: Limits,
    /// Where the host remembers what it has delivered.
    /// Default: as for any pipeline.
    pub state: Option<State>,
    /// How many calls to a stateless plugin may run at once. The dropped file may ask for fewer.
    /// Default: `1`.
    pub concurrency: Option<usize>,
}

/// An entry of a pipeline's `watch`: one kind of object to watch.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Watch {
    /// The kind's API group and version. Give it for a custom kind, so that `validate` knows the kind and a
    /// host waits for its CRD.
    /// Example: `example.com/v1`
    pub api_version: Option<String>,
    /// The kind, in any form that kubectl takes: `Deployment`, `deployments`, `deploy` or
    /// `widgets.example.com`.
    pub kind: String,
    /// The namespaces to watch. `"."` is the current one.
    /// Default: those that the plugin asks for, or else all.
    /// Example: `[shop, "."]`
    pub namespaces: Option<Vec<String>>,
    /// Watches only the namespaces with these labels, and follows them as their labels change.
    /// Example: `team=shop`
    pub namespace_selector: Option<String>,
    /// Watches only the objects with these labels, written as for `kubectl -l`.
    /// Example: `tier=web,!canary`
    pub label_selector: Option<String>,
    /// Watches only the objects that match, written as for `kubectl --field-selector`.
    /// Example: `status.phase=Running`
    pub field_selector: Option<String>,
    /// The parts of each object that the plugin gets, as dotted paths. A change to any other part causes no
    /// event.
    /// Default: those that the plugin asks for, or else all but `metadata.managedFields`.
    /// Example: `[spec.replicas, spec.template.spec.containers.image]`
    pub fields: Option<Vec<String>>,
    /// Makes it a watch that the plugin only reads. Its objects cause no events.
    /// Default: `false`.
    #[serde(default)]
    pub lookup: bool,
    /// A finalizer that the host puts on each object, so that the object stays until the plugin has handled
    /// its deletion. It needs `allow.finalize`.
    /// Example: `example.com/catalog`
    pub finalizer: Option<String>,
    /// The plural name of a custom kind. `informlet rbac` needs it, because it asks no cluster.
    /// Example: `widgets`
    pub resource: Option<String>,
    /// Whether a custom kind's objects are in namespaces. It is for `rbac` and `validate`, which ask no
    /// cluster.
    pub namespaced: Option<bool>,
}

/// An entry of a pipeline's `filters`: a plugin that decides which objects the main plugin sees.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    /// The filter to run: the bundled `filter`, the path of a .wasm file, or `oci://HOST/REPOSITORY:TAG`.
    pub plugin: String,
    /// The kinds that the filter judges. Objects of other kinds pass.
    /// Default: every watch, except those that the plugin marks as optional or owned, and those with `lookup`.
    /// Example: `[Pod]`
    pub kinds: Option<Vec<String>>,
    /// The filter's own settings.
    /// Example: `{excludeNamespaces: ["kube-*"]}`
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

/// The limits on a pipeline's plugins. A call that exceeds the limit on memory or time is stopped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    /// The most memory that one instance of a plugin may use.
    /// Default: `128Mi`.
    pub memory: Option<Size>,
    /// How long one call to a plugin may take. Waiting for a request or a message does not count.
    /// Default: `5s`.
    pub timeout: Option<Span>,
    /// How many metric series the pipeline's plugins may have.
    /// Default: 100 for each of the pipeline's objects, and at least 1,000.
    pub series: Option<usize>,
}

/// A command that the host runs on each changed file. If it fails for any, all the old files stay.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Check {
    /// The program and its arguments. `"{file}"` stands for the path of a file with the new content. No
    /// shell is used.
    /// Example: `[nginx, -t, -c, "{file}"]`
    pub command: Vec<String>,
    /// How long the command may run before it is killed.
    /// Default: `30s`.
    pub timeout: Option<Span>,
}

/// How the host tells another program that a file has changed. Give one of `url`, `pidFile` and `command`.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Reload {
    /// The URL to send a request to. The request has no body.
    /// Example: `http://127.0.0.1:9090/-/reload`
    pub url: Option<Text>,
    /// The request's HTTP method.
    /// Default: `POST`.
    pub method: Option<Text>,
    /// The request's headers, by name.
    #[serde(default)]
    pub headers: BTreeMap<String, Text>,
    /// A user name and password for the request.
    pub basic_auth: Option<BasicAuth>,
    /// The certificates for an `https` URL.
    #[serde(default)]
    pub tls: Tls,
    /// A proxy for the request, written as in an `http` grant.
    /// Default: no proxy.
    pub proxy: Option<Text>,
    /// A file with the id of the process to send a signal to.
    /// Example: `/run/haproxy.pid`
    pub pid_file: Option<Text>,
    /// The signal to send: `HUP`, `USR1`, `USR2`, `INT`, `TERM`, `QUIT` or `WINCH`.
    /// Default: `HUP`.
    pub signal: Option<Text>,
    /// A program to run, and its arguments. No shell is used.
    /// Example: `[nginx, -s, reload]`
    pub command: Option<Vec<String>>,
    /// How long the request or the command may take.
    /// Default: `30s`.
    pub timeout: Option<Span>,
    /// The most reloads in a second. `0.2` allows one every five seconds.
    /// Default: no limit.
    pub per_second: Option<Rate>,
}
