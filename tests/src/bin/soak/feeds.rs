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
        let (name, url) = (&self.name, self.catalog.url());
        format!(
            "  {name}:
    plugin: changes
    watch: [{{kind: ConfigMap, namespaces: [{NAMESPACE}], fields: [data]}}]
    config: {{webhook: catalog}}
    allow: {{http: {{catalog: {{url: '{url}'}}}}}}
"
        )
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
