//! The pipelines that post the inventory to catalogs.

use informlet_tests::prelude::*;

use crate::inventory::NAMESPACE;

/// One pipeline, and the catalog that it feeds.
pub struct Feed {
    pub name: String,
    pub catalog: Catalog,
}

impl Feed {
    pub fn new(name: &str) -> Self {
        let (name, catalog) = (name.to_owned(), Catalog::start());
        Self { name, catalog }
    }

    /// Its entry under `pipelines`. It names no `state` and no `runOn`, and so gets the defaults.
    pub fn config(&self) -> String {
        let (name, watch, url) = (&self.name, Self::watch(), self.catalog.url());
        format!(
            "  {name}:
    plugin: changes
    watch: {watch}
    config: {{webhook: catalog}}
    allow: {{http: {{catalog: {{url: '{url}'}}}}}}
"
        )
    }

    /// A pipeline that runs on every replica, so that a feed that arrives finds its watch running.
    pub fn onlooker() -> String {
        let watch = Self::watch();
        format!("  onlooker: {{plugin: changes, watch: {watch}, runOn: all}}\n")
    }

    fn watch() -> String {
        format!("[{{kind: ConfigMap, namespaces: [{NAMESPACE}], fields: [data]}}]")
    }

    pub fn runs_on(&self, host: &Host) -> bool {
        host.pipeline(&self.name)["state"] == "running"
    }

    /// Whether it runs on `host`, and has nothing left to deliver.
    pub fn is_idle_on(&self, host: &Host) -> bool {
        let keys = ["state", "queued", "retrying", "deadLetterCount"];
        summaries(&[host.pipeline(&self.name)], &keys) == ["running 0 0 0"]
    }
}
