use std::collections::BTreeSet;
use std::marker::PhantomData;
use std::time::Duration;

use serde_json::{Value, json};

use super::Harness;
use super::projection::split_path;
use crate::{Grant, Handler, Result, Time, Watch};

/// What an operator would write for the pipeline.
pub(super) struct Settings {
    pub config: Value,
    pub namespace: String,
    /// The grants given, written as by `Grant::need`. It includes implied ones: `http:NAME` brings
    /// `http`.
    pub grants: BTreeSet<String>,
    pub watches: Vec<Watch>,
    /// The paths that may be patched, by kind. With none, `Grant::Patch` covers all.
    pub patch_paths: Vec<(String, Vec<String>)>,
    /// When the fake clock starts.
    pub start: Time,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            config: json!({}),
            namespace: "default".to_owned(),
            grants: BTreeSet::new(),
            watches: Vec::new(),
            patch_paths: Vec::new(),
            start: "2026-01-01T00:00:00Z".parse().expect("it is a time"),
        }
    }
}

impl Settings {
    /// The JSON that the host passes with a call, once this much time has `passed`.
    pub fn context(&self, passed: Duration) -> String {
        let has = |grant: Grant<'_>| self.grants.contains(&grant.need());
        let names_after = |prefix: &str| {
            Vec::from_iter(self.grants.iter().filter_map(|it| it.strip_prefix(prefix)))
        };
        let secrets = if has(Grant::SecretValues) {
            "values"
        } else {
            "redacted"
        };
        let grants = json!({
            "dir": has(Grant::Dir),
            "xds": has(Grant::Xds),
            "http": names_after("http:"),
            "apply": has(Grant::Apply),
            "adopt": has(Grant::Adopt),
            "patch": has(Grant::Patch),
            "delete": has(Grant::Delete),
            "finalize": has(Grant::Finalize),
            "events": has(Grant::Events),
            "secrets": has(Grant::Secrets).then_some(secrets),
            "secretAnnotations": names_after("secretAnnotations:"),
        });
        let now = (self.start + passed).to_precise_string();
        json!({ "pipeline": "test", "namespace": self.namespace, "grants": grants, "now": now })
            .to_string()
    }
}

/// Sets up a [`Harness`]. The pipeline is named `test`.
#[must_use]
pub struct Builder<H> {
    settings: Settings,
    objects: Vec<Value>,
    handler: PhantomData<H>,
}

impl<H: Handler> Builder<H> {
    pub(super) fn new() -> Self {
        Self {
            settings: Settings::default(),
            objects: Vec::new(),
            handler: PhantomData,
        }
    }

    /// Sets the plugin's settings. The default is `{}`.
    pub fn config(mut self, config: Value) -> Self {
        self.settings.config = config;
        self
    }

    /// Sets the current namespace. The default is `default`.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.settings.namespace = namespace.into();
        self
    }

    /// Gives a grant. There are none by default.
    pub fn allow(mut self, grant: Grant<'_>) -> Self {
        let implied = match grant {
            Grant::Http(_) => Grant::AnyHttp,
            Grant::SecretValues | Grant::SecretAnnotation(_) => Grant::Secrets,
            Grant::Adopt => Grant::Apply,
            other => other,
        };
        self.settings.grants.extend([grant.need(), implied.need()]);
        self
    }

    /// Gives [`Grant::Patch`] for only these fields of this kind, as an operator would.
    pub fn allow_patch<'f>(
        mut self,
        kind: &str,
        fields: impl IntoIterator<Item = &'f str>,
    ) -> Self {
        let paths = fields
            .into_iter()
            .map(|it| (kind.to_owned(), split_path(it)));
        self.settings.patch_paths.extend(paths);
        self.allow(Grant::Patch)
    }

    /// Sets when the fake clock starts. The default is 2026-01-01T00:00:00Z.
    pub fn now(mut self, start: Time) -> Self {
        self.settings.start = start;
        self
    }

    /// Adds a watch as an operator would, for a plugin that leaves the kind to them.
    pub fn watch(mut self, api_version: impl Into<String>, kind: impl Into<String>) -> Self {
        self.settings
            .watches
            .push(Watch::new(api_version.into(), kind.into()));
        self
    }

    /// As [`watch`](Self::watch), with the operator's `fields`.
    pub fn watch_fields<'f>(
        mut self,
        api_version: impl Into<String>,
        kind: impl Into<String>,
        fields: impl IntoIterator<Item = &'f str>,
    ) -> Self {
        let watch = Watch::new(api_version.into(), kind.into());
        self.settings.watches.push_mut(watch).fields(fields);
        self
    }

    /// Adds objects that exist before the pipeline starts. They come with cause `initial`.
    pub fn objects(mut self, objects: impl IntoIterator<Item = Value>) -> Self {
        self.objects.extend(objects);
        self
    }

    /// Starts the plugin and syncs. Fails as the host would: on bad settings, a missing grant or
    /// no watch.
    pub fn start(self) -> Result<Harness<H>> {
        Harness::start(self.settings, self.objects)
    }
}
