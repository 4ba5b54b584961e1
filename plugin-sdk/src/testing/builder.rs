use std::collections::BTreeSet;
use std::marker::PhantomData;

use serde_json::{Value, json};

use super::Harness;
use super::host::Host;
use crate::{Grant, Handler, Result, Watch};

/// What an operator would write for the pipeline.
pub(super) struct Settings {
    pub config: Value,
    pub namespace: String,
    /// The grants given, written as by `Grant::need`. It includes implied ones: `http:NAME` brings
    /// `http`.
    pub grants: BTreeSet<String>,
    pub watches: Vec<Watch>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            config: json!({}),
            namespace: "default".to_owned(),
            grants: BTreeSet::new(),
            watches: Vec::new(),
        }
    }
}

impl Settings {
    /// The JSON that the host passes with each call, from which a `Pipeline` is parsed.
    pub fn context(&self) -> String {
        let has = |grant: Grant<'_>| self.grants.contains(&grant.need());
        let http: Vec<&str> = self
            .grants
            .iter()
            .filter_map(|grant| grant.strip_prefix("http:"))
            .collect();
        let secrets = if has(Grant::SecretValues) {
            "values"
        } else {
            "redacted"
        };
        let grants = json!({
            "dir": has(Grant::Dir),
            "xds": has(Grant::Xds),
            "http": http,
            "apply": has(Grant::Apply),
            "secrets": has(Grant::Secrets).then_some(secrets),
        });
        json!({ "pipeline": "test", "namespace": self.namespace, "grants": grants }).to_string()
    }
}

/// Sets up a [`Harness`]. The pipeline is named `test`.
#[must_use]
pub struct Builder<H> {
    settings: Settings,
    host: Host,
    handler: PhantomData<H>,
}

impl<H: Handler> Builder<H> {
    pub(super) fn new() -> Self {
        Self {
            settings: Settings::default(),
            host: Host::default(),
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
            Grant::SecretValues => Grant::Secrets,
            other => other,
        };
        self.settings.grants.extend([grant.need(), implied.need()]);
        self
    }

    /// Adds a watch as an operator would, for a plugin that leaves the kind to them.
    pub fn watch(mut self, api_version: impl Into<String>, kind: impl Into<String>) -> Self {
        self.settings
            .watches
            .push(Watch::new(api_version.into(), kind.into()));
        self
    }

    /// Adds objects that exist before the pipeline starts. They come with cause `initial`.
    pub fn objects(mut self, objects: impl IntoIterator<Item = Value>) -> Self {
        for object in objects {
            self.host.cluster.put(object);
        }
        self
    }

    /// Starts the plugin and syncs. Fails as the host would: on bad settings, a missing grant or
    /// no watch.
    pub fn start(self) -> Result<Harness<H>> {
        Harness::start(self.settings, self.host)
    }
}
