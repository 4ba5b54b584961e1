//! A pipeline that posts each change to a [`Catalog`].

use informlet_tests::prelude::*;

/// The pipeline `feed`, on the ConfigMaps of the current namespace. More of its keys may be appended.
pub fn posting_to(catalog: &Catalog) -> String {
    format!(
        "pipelines:
  feed:
    plugin: changes
    watch: [{{kind: ConfigMap, namespaces: ['.'], fields: [data]}}]
    config: {{webhook: hook}}
    allow: {{http: {{hook: {{url: '{}'}}}}}}
",
        catalog.url()
    )
}

/// Waits until `feed` runs, and has nothing left to do.
#[track_caller]
pub fn wait_idle(host: &Host) {
    let keys = ["state", "queued", "retrying", "deadLetterCount"];
    host.wait_eq(
        || summaries(&[host.pipeline("feed")], &keys),
        ["running 0 0 0"],
    );
}

/// ConfigMaps named `PREFIX-NUMBER`.
pub fn numbered(prefix: &str, count: usize) -> impl Iterator<Item = Value> {
    (0..count).map(move |number| config_map(&format!("{prefix}-{number}"), "1"))
}
