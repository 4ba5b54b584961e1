//! What a pipeline may do: a module per grant.
//!
//! [`Allow`] is the `allow` key as it was written, and answers what must be known before any kind is
//! looked up. [`Grants`] is resolved from it once, and is all that effects and RBAC are given. This
//! file only lists the grants; each module has its grant's rules and the text of its denial.

pub mod apply;
mod asked;
mod denial;
pub mod files;
pub mod http;
mod kinds;
pub mod nats;
pub mod objects;
mod rbac;
pub mod roles;
pub mod route;
pub mod secrets;
pub mod subresources;
mod value;
pub mod watch;
mod withdrawn;
pub mod xds;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use self::http::HttpGrant;
use self::nats::NatsGrant;
use apply::{ApplyEntry, ApplyGrant};
pub use asked::Asked;
pub use denial::{DefinedIn, Grantee, Missing};
use files::FilesGrant;
pub use kinds::{KindGrant, KindScope, Namespaces, Resolver};
use objects::{ObjectGrants, PatchEntry};
pub use rbac::{Rules, Subject};
use schemars::JsonSchema;
use secrets::Secrets;
use serde::Deserialize;
use serde_json::{Value, json};
use subresources::SubresourceEntry;
pub use value::{STAND_IN, Text, without_line_break};
use watch::WatchGrant;
pub use withdrawn::Withdrawn;

use crate::base::diagnostic::{Diagnostics, Origin};
use crate::model::secret::Redaction;
use crate::model::{Feed, Resource};

/// A pipeline's grants: what its plugin may do besides reading objects and printing.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Allow {
    /// Lets the plugin write files in this folder, which the host creates if it is missing.
    /// Example: `./out`
    pub dir: Option<PathBuf>,
    /// Lets the plugin replace files in `dir` that it did not write.
    #[serde(default)]
    pub adopt_files: bool,
    /// Lets the plugin send requests to these URLs, and to paths below them. The plugin knows each only by
    /// its name.
    /// Example: `{chat: {url: {fromEnv: CHAT_URL}}}`
    #[serde(default)]
    pub http: BTreeMap<String, HttpGrant>,
    /// Lets the plugin publish messages to these subjects of NATS JetStream. The plugin knows each server only
    /// by its name.
    /// Example: `{main: {url: "nats://nats:4222", subjects: ["k8s.>"]}}`
    #[serde(default)]
    pub nats: BTreeMap<String, NatsGrant>,
    /// Lets the plugin publish addresses to gRPC clients through the host's xDS server.
    #[serde(default)]
    pub xds: bool,
    /// Lets the plugin create objects of these kinds by server-side apply, and change and delete those that
    /// it created.
    /// Example: `[{kind: ConfigMap, namespaces: ["*"]}]`
    #[serde(default)]
    pub apply: Vec<ApplyEntry>,
    /// Lets the plugin change the listed fields of objects that it watches.
    /// Example: `[{kind: Deployment, fields: [spec.replicas]}]`
    #[serde(default)]
    pub patch: Vec<PatchEntry>,
    /// Lets the plugin evict, scale, approve or resize objects that it watches.
    /// Example: `[{kind: Pod, namespaces: ["*"], names: [eviction]}]`
    #[serde(default)]
    pub subresources: Vec<SubresourceEntry>,
    /// Lets the plugin delete objects of these kinds that it watches.
    /// Example: `[{kind: Job, namespaces: [ci]}]`
    #[serde(default)]
    pub delete: Vec<KindGrant>,
    /// Lets the host put a watch's `finalizer` on objects of these kinds.
    #[serde(default)]
    pub finalize: Vec<KindGrant>,
    /// Lets the plugin record Kubernetes Events about objects that it watches.
    #[serde(default)]
    pub events: bool,
    /// Lets the plugin watch Secrets. With `redacted` it gets a digest in place of each value and
    /// annotation. With `values` it gets them as they are.
    pub secrets: Option<Secrets>,
    /// The annotations of a Secret that the plugin may read under `secrets: redacted`.
    /// Example: `[cert-manager.io/issuer-name]`
    #[serde(default)]
    pub secret_annotations: Vec<String>,
    /// Limits what the plugin may read to these kinds and namespaces.
    /// Default: every kind but Secrets; a dropped pipeline gets less.
    /// Example: `[{kind: Pod, namespaces: [shop]}]`
    pub watch: Option<Vec<KindGrant>>,
}

/// Why one of a plugin's `needs` is not met.
pub enum UnmetNeed {
    /// This host has no such grant.
    Unknown,
    Missing(Missing),
}

// Each method names every key, so that a new one does not compile until each has an answer for it.
impl Allow {
    /// Makes every path relative to `folder`.
    pub fn anchor(&mut self, folder: &Path) {
        let Self {
            dir,
            adopt_files: _,
            http,
            nats,
            xds: _,
            apply: _,
            patch: _,
            subresources: _,
            delete: _,
            finalize: _,
            events: _,
            secrets: _,
            secret_annotations: _,
            watch: _,
        } = self;
        *dir = dir.take().map(|dir| folder.join(dir));
        for grant in http.values_mut() {
            grant.anchor(folder);
        }
        for grant in nats.values_mut() {
            grant.anchor(folder);
        }
    }

    /// Every entry that names a kind.
    pub fn kinds(&self) -> impl Iterator<Item = &KindGrant> {
        let Self {
            dir: _,
            adopt_files: _,
            http: _,
            nats: _,
            xds: _,
            apply,
            patch,
            subresources,
            delete,
            finalize,
            events: _,
            secrets: _,
            secret_annotations: _,
            watch,
        } = self;
        let applied = apply.iter().map(|entry| &entry.kind);
        let patched = patch.iter().map(|entry| &entry.kind);
        let patched = patched.chain(subresources.iter().map(|entry| &entry.kind));
        let written = applied.chain(patched).chain(delete).chain(finalize);
        written.chain(watch.iter().flatten())
    }

    /// Whether any effect is a request, to the cluster or elsewhere.
    pub fn may_send(&self) -> bool {
        self.writes_to_cluster() || !self.http.is_empty() || !self.nats.is_empty()
    }

    /// Whether any effect is a write to the cluster.
    pub fn writes_to_cluster(&self) -> bool {
        let Self {
            dir: _,
            adopt_files: _,
            http: _,
            nats: _,
            xds: _,
            apply,
            patch,
            subresources,
            delete,
            finalize,
            events,
            secrets: _,
            secret_annotations: _,
            watch: _,
        } = self;
        !apply.is_empty()
            || !patch.is_empty()
            || !subresources.is_empty()
            || !delete.is_empty()
            || !finalize.is_empty()
            || *events
    }

    /// The `grants` of the context that a plugin is given.
    pub fn context(&self, grantee: &Grantee) -> Value {
        let Self {
            dir,
            adopt_files: _,
            http,
            nats,
            xds,
            apply,
            patch,
            subresources,
            delete,
            finalize,
            events,
            secrets,
            secret_annotations,
            watch: _,
        } = self;
        json!({
            "dir": FilesGrant::new(dir.as_deref(), grantee).is_some(),
            "http": Vec::from_iter(http.keys()),
            "nats": Vec::from_iter(nats.keys()),
            "xds": xds,
            "apply": !apply.is_empty(),
            "adopt": apply.iter().any(|entry| entry.adopt),
            "patch": !patch.is_empty(),
            "delete": !delete.is_empty(),
            "finalize": !finalize.is_empty(),
            "subresources": !subresources.is_empty(),
            "events": events,
            "secrets": secrets,
            "secretAnnotations": secret_annotations,
        })
    }

    /// Checks one of a plugin's `needs`, such as `dir` or `http:NAME`.
    pub fn check_need(&self, need: &str, grantee: &Grantee) -> Result<(), UnmetNeed> {
        let Self {
            dir,
            adopt_files: _,
            http,
            nats,
            xds,
            apply,
            patch,
            subresources,
            delete,
            finalize,
            events,
            secrets,
            secret_annotations,
            watch: _,
        } = self;
        let checked = match need.split_once(':').unwrap_or((need, "")) {
            ("dir", "") => files::check_need(dir.as_deref(), grantee),
            ("http", name) => http::check_need(http, name),
            ("nats", name) => nats::check_need(nats, name),
            ("xds", "") => xds::check_need(*xds),
            ("apply", "") => apply::check_need(apply),
            ("apply", "adopt") => apply::check_adopt_need(apply),
            ("patch", "") => objects::check_patch_need(patch),
            ("subresources", "") => subresources::check_need(subresources),
            ("delete", "") => objects::check_need("delete", delete),
            ("finalize", "") => objects::check_need("finalize", finalize),
            ("events", "") => objects::check_events(*events),
            ("secrets", "") => Secrets::Redacted.check_need(*secrets),
            ("secrets", "values") => Secrets::Values.check_need(*secrets),
            ("secretAnnotations", key) => {
                secrets::check_annotation_need(*secrets, secret_annotations, key)
            }
            _ => return Err(UnmetNeed::Unknown),
        };
        checked.map_err(UnmetNeed::Missing)
    }
}

/// All that one pipeline may do, with its kinds and namespaces looked up.
#[derive(Clone, Debug)]
pub struct Grants {
    pub grantee: Grantee,
    pub files: Option<FilesGrant>,
    pub http: BTreeMap<String, HttpGrant>,
    pub nats: BTreeMap<String, NatsGrant>,
    pub xds: bool,
    pub apply: ApplyGrant,
    pub objects: ObjectGrants,
    pub secrets: Option<Secrets>,
    pub secret_annotations: BTreeSet<String>,
    pub watch: WatchGrant,
    /// What these were resolved from.
    written: Allow,
    /// What `.` stood for.
    current_namespace: String,
}

impl Grants {
    /// `origin` is where `allow` was written. Every error is added to `errors`. A grant with an error
    /// grants nothing, and the result is `None` only if no watch could be checked against it.
    pub fn resolve(
        allow: &Allow,
        grantee: &Grantee,
        origin: &Origin,
        resolver: &Resolver<'_>,
        errors: &mut Diagnostics,
    ) -> Option<Self> {
        let Allow {
            dir,
            adopt_files: _,
            http,
            nats,
            xds,
            apply,
            patch: _,
            subresources: _,
            delete: _,
            finalize: _,
            events: _,
            secrets,
            secret_annotations,
            watch,
        } = allow;
        let apply = ApplyGrant::resolve(apply, &origin.get("apply"), resolver);
        let objects = ObjectGrants::resolve(allow, origin, resolver);
        let watch = WatchGrant::resolve(watch.as_deref(), &origin.get("watch"), resolver);
        let annotations_origin = origin.get("secretAnnotations");
        let annotations =
            secrets::resolve_annotations(*secrets, secret_annotations, &annotations_origin);
        Some(Self {
            grantee: grantee.clone(),
            files: FilesGrant::new(dir.as_deref(), grantee),
            http: http.clone(),
            nats: nats.clone(),
            xds: *xds,
            apply: errors.collect(apply).unwrap_or_default(),
            objects: errors.collect(objects).unwrap_or_default(),
            secrets: *secrets,
            secret_annotations: errors.collect(annotations).unwrap_or_default(),
            watch: errors.collect(watch)?,
            written: allow.clone(),
            current_namespace: resolver.current_namespace.to_owned(),
        })
    }

    pub fn sees_secret_values(&self) -> bool {
        self.secrets == Some(Secrets::Values)
    }

    /// What is swapped for digests before the plugin is shown an object of this kind.
    pub fn redaction_of(&self, resource: &Resource) -> Option<Redaction> {
        let is_redacted = resource.is_secret() && !self.sees_secret_values();
        is_redacted.then(|| Redaction::except(&self.secret_annotations))
    }

    /// Whether any object of this kind may be written to.
    pub fn may_write(&self, resource: &Resource) -> bool {
        let mut scopes = self.objects.scopes();
        scopes.any(|(_, _, scope)| scope.resource.is(resource))
            || self.applied_resources().any(|other| other.is(resource))
    }

    pub fn applied_resources(&self) -> impl Iterator<Item = &Resource> {
        self.apply.scopes.iter().map(|scope| &scope.resource)
    }

    /// Adds the rules that the host needs to carry out what is granted.
    pub fn add_rbac(&self, rules: &mut Rules) {
        self.apply.add_rbac(rules);
    }

    /// Adds the rules for what is granted on the objects of one of the pipeline's feeds.
    pub fn add_rbac_for_feed(&self, feed: &Feed, has_finalizer: bool, rules: &mut Rules) {
        self.objects.add_rbac(feed, has_finalizer, rules);
    }
}
